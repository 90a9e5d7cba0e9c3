// Ops that make a tensor of the traced type, or copy one into it.
#include "passes/aten/rule.h"

// The variant is the value. Tensors that PyTorch leaves uninitialised hold zeros.
static FxExpr lowerFilled(FxAtenCall *call) {
  return fxExpand(fxConvert(call->builder, fxIntegerOperand(call->variant), call->dtype),
                  call->shape);
}

// The variant is the place of the parameter that gives the elements.
static FxExpr lowerCopy(FxAtenCall *call) {
  FxExpr source = fxPromotedArg(call, fxArgName(call, call->variant));
  int spare = fxRank(source) - call->shape.rank;
  return fxExpand(spare > 0 ? fxRegroup(source, 0, spare, (FxShape){}) : source, call->shape);
}

static FxExpr lowerArange(FxAtenCall *call) {
  FxOperand start = fxHasArg(call, "start") ? fxOperandArg(call, "start") : fxIntegerOperand(0);
  FxOperand step = fxHasArg(call, "step") ? fxOperandArg(call, "step") : fxIntegerOperand(1);
  FxExpr positions = fxIota(call->builder, call->shape, 0);
  // PyTorch steps in f64, or for integers in i64 with truncated arguments.
  if (fxDtypeIsFloat(call->dtype) && (start.isReal || step.isReal))
    positions = fxCast(positions, FX_F64);
  FxExpr scaled = fxMul(positions, step);
  return fxOperandIs(start, 0) ? scaled : fxAdd(scaled, start);
}

// Each half counts from its own end. The ends are first rounded to the result's dtype.
static FxExpr lowerLinspace(FxAtenCall *call) {
  FxDtype dtype = fxDtypeIsFloat(call->dtype) ? fxDtypeWiden(call->dtype) : FX_F64;
  FxExpr start = fxCast(fxPromotedArg(call, "start"), dtype);
  FxExpr end = fxCast(fxPromotedArg(call, "end"), dtype);
  FxExpr positions = fxIota(call->builder, call->shape, 0);
  FxSize one = fxNumber(1), count = fxExtent(positions, 0), last = fxSizeSub(count, one);
  if (fxSizeAtMost(count, one))
    return fxExpand(start, call->shape);
  FxExpr step = fxDiv(fxSub(end, start), fxSizeMax(last, one));
  return fxWhere(fxLt(positions, fxSizeMax(fxSizeFloorDiv(count, fxNumber(2)), one)),
                 fxAdd(start, fxMul(step, fxCast(positions, dtype))),
                 fxSub(end, fxMul(step, fxCast(fxSub(last, positions), dtype))));
}

static FxExpr lowerEye(FxAtenCall *call) {
  return fxEq(fxIota(call->builder, call->shape, 0), fxIota(call->builder, call->shape, 1));
}

// It held when the graph was traced, and the types in IR do not change.
static FxExpr lowerTypeAssertion(FxAtenCall *) { return nullptr; }

const FxRule fxCreationRules[] = {
    {"zeros empty.memory_format _efficientzerotensor", "size", lowerFilled, 0},
    {"ones", "size", lowerFilled, 1},
    {"zeros_like empty_like zero", "self", lowerFilled, 0},
    {"ones_like", "self", lowerFilled, 1},
    {"new_zeros new_empty", "self, size", lowerFilled, 0},
    {"new_ones", "self, size", lowerFilled, 1},
    {"empty_strided", "size, stride", lowerFilled, 0},
    {"empty_permuted", "size, physical_layout", lowerFilled, 0},
    {"new_empty_strided", "self, size, stride", lowerFilled, 0},
    {"scalar_tensor", "s", lowerCopy, 0},
    {"full", "size, fill_value", lowerCopy, 1},
    {"full_like", "self, fill_value", lowerCopy, 1},
    {"new_full", "self, size, fill_value", lowerCopy, 2},
    {"fill.Scalar fill.Tensor", "self, value", lowerCopy, 1},
    {"_to_copy clone alias alias_copy detach detach_copy lift_fresh lift_fresh_copy", "self",
     lowerCopy, 0},
    {"copy copy_", "self, src, non_blocking=false", lowerCopy, 1},
    {"_assert_tensor_metadata", "a, size=none, stride=none, dtype=none", lowerTypeAssertion},
    {"arange", "end", lowerArange},
    {"arange.start", "start, end", lowerArange},
    {"arange.start_step", "start, end, step=1", lowerArange},
    {"linspace linspace.Tensor_Tensor linspace.Tensor_Scalar linspace.Scalar_Tensor",
     "start, end, steps", lowerLinspace},
    {"eye", "n", lowerEye},
    {"eye.m", "n, m", lowerEye},
    {},
};
