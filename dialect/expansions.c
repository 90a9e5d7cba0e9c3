#include "dialect/expansions.h"

#include <math.h>

FxMoments fxMoments(FxExpr x, FxAxes axes) {
  FxExpr mean = fxMean(x, axes), centred = fxSub(x, fxSpread(mean, x, axes));
  return (FxMoments){mean, fxMean(fxSquare(centred), axes), centred};
}

FxExpr fxAffine(FxExpr x, FxExpr weight, FxExpr bias, FxAxes axes) {
  if (weight)
    x = fxMul(x, fxBroadcast(fxCast(weight, x->dtype), x->shape, axes));
  if (bias && !fxOperandIs(fxTensorOperand(bias), 0))
    x = fxAdd(x, fxBroadcast(fxCast(bias, x->dtype), x->shape, axes));
  return x;
}

static FxExponentials exponentiate(FxExpr x, FxExpr peak, FxAxes axes) {
  FxExpr exponentials = fxExp(fxSub(x, fxSpread(peak, x, axes)));
  return (FxExponentials){peak, exponentials, fxSum(exponentials, axes)};
}

FxExponentials fxExponentials(FxExpr x, FxAxes axes) {
  FxExpr peak = fxReduce(FX_OP_MAX, x, axes);
  return exponentiate(x, fxWhere(fxEq(fxAbs(peak), INFINITY), 0, peak), axes);
}

FxExpr fxSafeSoftmax(FxExpr x, FxAxes axes) {
  FxExpr peak = fxReduce(FX_OP_MAX, x, axes), isBlocked = fxEq(peak, -INFINITY);
  FxExponentials e = exponentiate(x, fxWhere(isBlocked, 0, peak), axes);
  return fxMul(e.exponentials, fxSpread(fxWhere(isBlocked, 0, fxDiv(1, e.total)), x, axes));
}

FxExpr fxRepeatHeads(FxExpr x, FxSize heads) {
  if (fxSizeEqual(fxExtent(x, 1), heads))
    return x;
  FxShape shared = fxResized(fxUnsqueeze(x, 2), 2, fxSizeFloorDiv(heads, fxExtent(x, 1)));
  return fxRegroup(fxBroadcast(x, shared, fxAxisRange(0, shared.rank) & ~fxAxis(2)), 1, 2,
                   FX_SHAPE(heads));
}

FxExpr fxAttentionScores(FxExpr attention) {
  FxExpr query = attention->operands[0];
  FxExpr key = fxRepeatHeads(attention->operands[1], fxExtent(query, 1));
  FxExpr scores = fxMul(fxMatmul(query, fxSwapAxes(key, 2, 3)), attention->scale);
  if (attention->operandCount == 4)
    scores = fxAdd(scores, fxCast(attention->operands[3], scores->dtype));
  if (!attention->causal)
    return scores;
  FxShape square = {2, scores->shape.sizes + 2};
  FxExpr isSeen = fxLe(fxIota(query->builder, square, 1), fxIota(query->builder, square, 0));
  return fxWhere(isSeen, scores, -INFINITY);
}

static FxExpr expandAttention(FxExpr op) {
  FxExpr weights = fxSafeSoftmax(fxAttentionScores(op), fxAxis(3));
  return fxMatmul(fxCast(weights, op->dtype), fxRepeatHeads(op->operands[2], fxExtent(op, 1)));
}

static FxExpr expandGelu(FxExpr x, bool approximate) {
  if (!approximate)
    return fxMul(x, fxMul(fxAdd(fxUnary(FX_OP_ERF, fxMul(x, sqrt(0.5))), 1), 0.5));
  FxExpr cubic = fxMul(x, fxAdd(fxMul(fxSquare(x), 0.044715), 1));
  return fxMul(fxMul(x, 0.5), fxAdd(fxTanh(fxMul(cubic, 0.7978845608028654)), 1));
}

static FxExpr expandSoftmax(FxExpr x, FxAxes axes) {
  FxExponentials e = exponentiate(x, fxReduce(FX_OP_MAX, x, axes), axes);
  return fxMul(e.exponentials, fxSpread(fxDiv(1, e.total), x, axes));
}

static FxExpr expandTrailingNorm(FxExpr op, FxExpr x) {
  FxExpr weight = op->operands[1];
  FxAxes axes = fxAxisRange(fxRank(x) - fxRank(weight), fxRank(x));
  bool centres = op->opcode == FX_OP_LAYER_NORM;
  FxMoments moments = centres ? fxMoments(x, axes)
                              : (FxMoments){.variance = fxMean(fxSquare(x), axes), .centred = x};
  FxExpr scale = fxSpread(fxRsqrt(fxAdd(moments.variance, op->epsilon)), x, axes);
  return fxAffine(fxMul(moments.centred, scale), weight, centres ? op->operands[2] : nullptr, axes);
}

// One product and one sum for each element, as in PyTorch.
static FxExpr expandBatchNorm(FxExpr op, FxExpr x) {
  FxExpr mean = fxWiden(op->operands[1]), variance = fxWiden(op->operands[2]);
  FxExpr scale = fxMul(fxRsqrt(fxAdd(variance, op->epsilon)), fxWiden(op->operands[3]));
  return fxAffine(x, scale, fxSub(fxWiden(op->operands[4]), fxMul(mean, scale)), fxAxis(1));
}

static FxExpr expandWide(FxExpr op, FxExpr x) {
  switch (op->opcode) {
  case FX_OP_SIGMOID:
    return fxDiv(1, fxAdd(fxExp(fxNeg(x)), 1));
  case FX_OP_SILU:
    return fxDiv(x, fxAdd(fxExp(fxNeg(x)), 1));
  case FX_OP_GELU:
    return expandGelu(x, op->approximate);
  case FX_OP_SOFTMAX:
    return expandSoftmax(x, fxAxis((int)op->axis));
  case FX_OP_LAYER_NORM:
  case FX_OP_RMS_NORM:
    return expandTrailingNorm(op, x);
  case FX_OP_BATCH_NORM:
    return expandBatchNorm(op, x);
  default:
    return expandAttention(op);
  }
}

FxExpr fxExpandNamed(FxExpr x) {
  return fxAssumeShape(fxCast(expandWide(x, fxWiden(x->operands[0])), x->dtype), x->shape);
}
