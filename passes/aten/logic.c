// Comparisons, and ops that choose by a condition.
#include "passes/aten/rule.h"

#include <math.h>

static FxExpr lowerCompare(FxAtenCall *call) {
  FxDtype dtype = fxCommonDtype(call, "self", "other");
  FxExpr x = fxConvert(call->builder, fxOperandArg(call, "self"), dtype);
  FxExpr y = fxConvert(call->builder, fxOperandArg(call, "other"), dtype);
  return fxCompare(call->variant, fxTensorOperand(x), fxTensorOperand(y));
}

static FxExpr truthArg(const FxAtenCall *call, const char *name) {
  return fxCast(fxTensorArg(call, name), FX_BOOL);
}

static FxExpr lowerLogical(FxAtenCall *call) {
  return fxBinary(call->variant, fxTensorOperand(truthArg(call, "self")),
                  fxTensorOperand(truthArg(call, "other")));
}

static FxExpr lowerLogicalNot(FxAtenCall *call) { return fxNot(truthArg(call, "self")); }
static FxExpr lowerIsNan(FxAtenCall *call) { return fxIsNan(fxTensorArg(call, "self")); }

static FxExpr lowerIsInf(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "self");
  return fxDtypeIsFloat(x->dtype) ? fxEq(fxAbs(x), INFINITY) : fxNe(x, x);
}

static FxExpr lowerWhere(FxAtenCall *call) {
  return fxWhere(truthArg(call, "condition"), fxPromotedArg(call, "self"),
                 fxPromotedArg(call, "other"));
}

static FxExpr lowerMaskedFill(FxAtenCall *call) {
  return fxWhere(truthArg(call, "mask"), fxPromotedArg(call, "value"), fxTensorArg(call, "self"));
}

// The variant says how a kept element's column, less its row, compares with `diagonal`.
static FxExpr lowerTriangle(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "self");
  FxShape matrix = FX_SHAPE(fxExtent(x, -2), fxExtent(x, -1));
  FxExpr offset = fxSub(fxIota(call->builder, matrix, 1), fxIota(call->builder, matrix, 0));
  FxOperand diagonal = fxSizeOperand(fxSizeArg(call, "diagonal"));
  return fxWhere(fxCompare(call->variant, fxTensorOperand(offset), diagonal), x, 0);
}

const FxRule fxLogicRules[] = {
    {"eq.Tensor eq.Scalar", "self, other", lowerCompare, FX_EQ},
    {"ne.Tensor ne.Scalar", "self, other", lowerCompare, FX_NE},
    {"lt.Tensor lt.Scalar", "self, other", lowerCompare, FX_LT},
    {"le.Tensor le.Scalar", "self, other", lowerCompare, FX_LE},
    {"gt.Tensor gt.Scalar", "self, other", lowerCompare, FX_GT},
    {"ge.Tensor ge.Scalar", "self, other", lowerCompare, FX_GE},
    {"logical_and", "self, other", lowerLogical, FX_OP_AND},
    {"logical_or", "self, other", lowerLogical, FX_OP_OR},
    {"logical_xor", "self, other", lowerLogical, FX_OP_XOR},
    {"logical_not", "self", lowerLogicalNot},
    {"isnan", "self", lowerIsNan},
    {"isinf", "self", lowerIsInf},
    {"where.self", "condition, self, other", lowerWhere},
    {"masked_fill.Scalar masked_fill.Tensor", "self, mask, value", lowerMaskedFill},
    {"tril", "self, diagonal=0", lowerTriangle, FX_LE},
    {"triu", "self, diagonal=0", lowerTriangle, FX_GE},
    {},
};
