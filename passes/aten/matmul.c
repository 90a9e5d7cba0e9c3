// Matrix products. Halves accumulate in f32 and are rounded once, after any bias.
#include "passes/aten/rule.h"

// As `torch.matmul`, except that a vector stays a matrix of one row or column.
static FxExpr multiply(const FxAtenCall *call, int firstParameter) {
  FxExpr x = fxTensorArg(call, fxArgName(call, firstParameter));
  FxExpr y = fxTensorArg(call, fxArgName(call, firstParameter + 1));
  if (fxDtypeBytes(call->dtype) > fxDtypeBytes(x->dtype)) {
    x = fxCast(x, call->dtype);
    y = fxCast(y, call->dtype);
  }
  return fxMatmul(fxRank(x) == 1 ? fxUnsqueeze(x, 0) : x, fxRank(y) == 1 ? fxUnsqueeze(y, 1) : y);
}

static FxExpr lowerProduct(FxAtenCall *call) { return multiply(call, 0); }

// beta * self + alpha * product. The variant is set for addbmm, which sums over the batch.
static FxExpr lowerAddProduct(FxAtenCall *call) {
  FxExpr product = multiply(call, 1);
  product = fxReshape(call->variant ? fxSum(product, fxAxis(0)) : product, call->shape);
  FxOperand alpha = fxOperandArg(call, "alpha"), beta = fxOperandArg(call, "beta");
  FxExpr scaled = fxMul(product, alpha);
  if (fxOperandIs(beta, 0))
    return scaled; // PyTorch ignores `self` here, even a NaN in it.
  return fxAdd(scaled, fxMul(fxWideArg(call, "self"), beta));
}

FxExpr fxLinear(FxExpr x, FxExpr weight, FxExpr bias) {
  FxSize depth = fxExtent(x, -1), rows = fxElementCount(x, fxAxisRange(0, fxRank(x) - 1));
  FxExpr product = fxMatmul(fxReshape(x, FX_SHAPE(rows, depth)), fxSwapAxes(weight, 0, 1));
  if (bias)
    product = fxAdd(product, fxWiden(bias));
  return fxReshape(product, fxResized(x, -1, fxExtent(weight, 0)));
}

static FxExpr lowerLinear(FxAtenCall *call) {
  FxExpr weight = fxTensorArg(call, "weight");
  return fxLinear(fxTensorArg(call, "input"), fxRank(weight) == 1 ? fxUnsqueeze(weight, 0) : weight,
                  fxOptionalArg(call, "bias"));
}

const FxRule fxMatmulRules[] = {
    {"mm bmm _int_mm", "self, mat2", lowerProduct},
    {"mv", "self, vec", lowerProduct},
    {"dot", "self, tensor", lowerProduct},
    {"vdot", "self, other", lowerProduct},
    {"addmm", "self, mat1, mat2, beta=1, alpha=1", lowerAddProduct},
    {"addmv", "self, mat, vec, beta=1, alpha=1", lowerAddProduct},
    {"baddbmm", "self, batch1, batch2, beta=1, alpha=1", lowerAddProduct},
    {"addbmm", "self, batch1, batch2, beta=1, alpha=1", lowerAddProduct, true},
    {"linear", "input, weight, bias=none", lowerLinear},
    {},
};
