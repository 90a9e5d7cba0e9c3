// Reductions and scans.
#include "passes/aten/rule.h"

#include "dialect/expansions.h"

#include <math.h>

// No axes means all of them.
static FxAxes reducedAxes(const FxAtenCall *call, FxExpr x) {
  FxAxes axes = fxAxesArg(call, "dim", x);
  return axes ? axes : fxAllAxes(x);
}

static FxExpr lowerReduce(FxAtenCall *call) {
  FxExpr x = fxWideArg(call, "self");
  return fxReduce(call->variant, x, reducedAxes(call, x));
}

static FxExpr lowerMean(FxAtenCall *call) {
  FxExpr x = fxWideArg(call, "self");
  return fxMean(x, reducedAxes(call, x));
}

// any and all, for which an empty list does mean no axes.
static FxExpr lowerTruth(FxAtenCall *call) {
  FxExpr x = fxCast(fxTensorArg(call, "self"), FX_BOOL);
  return fxReduce(call->variant, x,
                  fxHasArg(call, "dim") ? fxAxesArg(call, "dim", x) : fxAllAxes(x));
}

// Where `x` is `extreme`, which is NaN if any element is.
static FxExpr reaches(FxExpr x, FxExpr extreme) {
  FxExpr isEqual = fxEq(x, extreme);
  return fxDtypeIsFloat(x->dtype) ? fxOr(isEqual, fxIsNan(x)) : isEqual;
}

// max.dim and min.dim: the extreme, and where it first occurs.
static FxExpr lowerExtreme(FxAtenCall *call) {
  FxExpr x =
      fxHasArg(call, "dim") ? fxVectorArg(call, "self") : fxFlatten(fxTensorArg(call, "self"));
  int axis = fxHasArg(call, "dim") ? fxAxisArg(call, "dim", x) : 0;
  FxExpr extreme = fxReduce(call->variant, x, fxAxis(axis));
  FxExpr candidates = fxWhere(reaches(x, fxSpread(extreme, x, fxAxis(axis))),
                              fxIota(call->builder, x->shape, axis), fxExtent(x, axis));
  call->results[1] = fxReduce(FX_OP_MIN, candidates, fxAxis(axis));
  return extreme;
}

static FxExpr lowerArgExtreme(FxAtenCall *call) {
  lowerExtreme(call);
  return call->results[1];
}

// PyTorch keeps a running mean here, which is NaN from the element after an infinity on.
static FxExpr runningMean(FxExpr x, FxExpr mean, FxAxes axes) {
  FxExpr isLast = fxCast(fxLike(x, 1), FX_BOOL);
  for (int axis = 0; axis < fxRank(x); axis++)
    if (fxAxesHave(axes, axis))
      isLast = fxAnd(isLast, fxEq(fxAdd(fxIota(x->builder, x->shape, axis), 1), fxExtent(x, axis)));
  return fxAdd(mean, fxSum(fxWhere(isLast, 0, fxSub(x, x)), axes));
}

// The variant is set for the standard deviation. The second result is the mean.
static FxExpr lowerVariance(FxAtenCall *call) {
  FxExpr x = fxWideArg(call, "self");
  FxAxes axes = reducedAxes(call, x);
  double correction = fxHasArg(call, "correction") ? fxRealArg(call, "correction") : 1;
  if (fxHasArg(call, "unbiased"))
    correction = fxFlagArg(call, "unbiased");
  FxMoments moments = fxMoments(x, axes);
  FxSize count = fxElementCount(x, axes);
  FxOperand freedom = fxRealOperand(fmax((double)count.constant - correction, 0));
  if (!fxSizeIsNumber(count))
    freedom.tensor =
        fxMax(fxSub(fxConvert(call->builder, fxSizeOperand(count), x->dtype), correction), 0);
  FxExpr variance = fxDiv(fxSum(fxSquare(moments.centred), axes), freedom);
  call->results[1] = runningMean(x, moments.mean, axes);
  return call->variant ? fxSqrt(variance) : variance;
}

static FxExpr lowerLogSumExp(FxAtenCall *call) {
  FxExpr x = fxWideArg(call, "self");
  FxExponentials e = fxExponentials(x, reducedAxes(call, x));
  return fxAdd(fxLog(e.total), e.peak);
}

static FxExpr vectorNorm(FxExpr x, FxAxes axes, double order) {
  if (order == 0)
    return fxSum(fxCast(fxNe(x, 0), x->dtype), axes);
  if (order == 1 || fxSizeIs(fxElementCount(x, axes), 1))
    return fxSum(fxAbs(x), axes);
  if (order == 2)
    return fxSqrt(fxSum(fxSquare(x), axes));
  if (isinf(order))
    return fxReduce(order > 0 ? FX_OP_MAX : FX_OP_MIN, fxAbs(x), axes);
  return fxPow(fxSum(fxPow(fxAbs(x), order), axes), 1 / order);
}

static FxExpr lowerVectorNorm(FxAtenCall *call) {
  FxExpr x = fxWideArg(call, "self");
  return vectorNorm(x, reducedAxes(call, x), fxRealArg(call, "ord"));
}

// Along the last axis. Unlike a norm of order 0, this one lets a NaN through.
static FxExpr distance(const FxAtenCall *call, FxExpr x, FxExpr y) {
  FxExpr gap = fxSub(x, y);
  FxAxes last = fxAxis(fxWrapAxis(call->builder, -1, fxRank(gap)));
  double order = fxRealArg(call, "p");
  if (fxSizeIs(fxExtent(gap, -1), 0))
    return fxSum(gap, last);
  if (order == 0)
    return fxSum(fxMin(fxUnary(FX_OP_CEIL, fxAbs(gap)), 1), last);
  return vectorNorm(gap, last, order);
}

static FxExpr lowerCrossDistances(FxAtenCall *call) {
  return distance(call, fxUnsqueeze(fxWideArg(call, "x1"), -2),
                  fxUnsqueeze(fxWideArg(call, "x2"), -3));
}

// Counted from the last, the pairs of the row that has r others after it start at r (r - 1) / 2.
static FxExpr lowerPairDistances(FxAtenCall *call) {
  FxExpr x = fxWideArg(call, "self");
  FxSize lastRow = fxSizeSub(fxExtent(x, 0), fxNumber(1));
  FxExpr pair = fxFlip(fxIota(call->builder, call->shape, 0), fxAxis(0));
  FxExpr root = fxSqrt(fxCast(fxAdd(fxMul(pair, 8), 1), FX_F64));
  FxExpr others = fxDiv(fxAdd(fxCast(root, FX_I64), 1), 2);
  FxExpr partner = fxSub(pair, fxDiv(fxMul(others, fxSub(others, 1)), 2));
  return distance(call, fxTake(x, 0, fxSub(lastRow, others)),
                  fxTake(x, 0, fxSub(lastRow, partner)));
}

static FxExpr lowerHistogram(FxAtenCall *call) {
  double low = fxRealArg(call, "min"), high = fxRealArg(call, "max");
  if (low >= high || !isfinite(high - low) || fxDtypeIsHalf(call->dtype))
    fxRefuse(call->builder, "it has no given range, or counts in a half float");
  FxExpr x = fxFlatten(fxTensorArg(call, "self"));
  FxSize bins = fxSizeArg(call, "bins");
  FxExpr isInside = fxAnd(fxGe(x, low), fxLe(x, high));
  FxExpr place = fxDiv(fxMul(fxSub(x, low), bins), fxSub(fxLike(x, high), low));
  FxExpr bin = fxMin(fxCast(fxWhere(isInside, place, 0), FX_I64), fxSizeSub(bins, fxNumber(1)));
  return fxPutIntoZeros(fxCast(isInside, FX_I64), 0, bin, bins);
}

static FxExpr lowerScan(FxAtenCall *call) {
  FxExpr x = fxCast(fxVectorArg(call, "self"), call->dtype);
  // PyTorch accumulates f32 in f64 here.
  x = x->dtype == FX_F32 ? fxCast(x, FX_F64) : fxWiden(x);
  return fxScan(call->variant, x, fxAxisArg(call, "dim", x));
}

// Each round doubles how many elements every position has taken in, as `total * exp(peak)`.
static FxExpr lowerLogCumSumExp(FxAtenCall *call) {
  FxExpr peak = fxWiden(fxVectorArg(call, "self"));
  int axis = fxAxisArg(call, "dim", peak);
  FxSize extent = fxExtent(peak, axis);
  if (!fxSizeIsNumber(extent) || extent.constant > INT32_MAX)
    fxRefuse(call->builder, "the length of its axis is not known when compiling");
  FxExpr total = fxLike(peak, 1);
  for (int64_t reach = 1; reach < extent.constant; reach *= 2) {
    FxExpr earlier = fxPad(peak, fxRealOperand(-INFINITY), axis, fxNumber(reach), 1, extent);
    FxExpr carried = fxPad(total, fxRealOperand(0), axis, fxNumber(reach), 1, extent);
    FxExpr ratio = fxExp(fxWhere(fxEq(peak, earlier), 0, fxNeg(fxAbs(fxSub(peak, earlier)))));
    total = fxWhere(fxLt(peak, earlier), fxAdd(fxMul(total, ratio), carried),
                    fxAdd(fxMul(carried, ratio), total));
    peak = fxMax(peak, earlier);
  }
  return fxAdd(peak, fxLog(total));
}

// cummax and cummin: the extreme so far, and where it last occurred.
static FxExpr lowerRunningExtreme(FxAtenCall *call) {
  FxExpr x = fxVectorArg(call, "self");
  int axis = fxAxisArg(call, "dim", x);
  FxExpr extreme = fxScan(call->variant, x, axis);
  FxExpr candidates = fxWhere(reaches(x, extreme), fxIota(call->builder, x->shape, axis), 0);
  call->results[1] = fxScan(FX_OP_MAX, candidates, axis);
  return extreme;
}

static const char varianceParameters[] = "self, dim=none, correction=none, keepdim=false";

const FxRule fxReductionRules[] = {
    {"sum", "self", lowerReduce, FX_OP_ADD},
    {"sum.dim_IntList", "self, dim, keepdim=false", lowerReduce, FX_OP_ADD},
    {"prod", "self", lowerReduce, FX_OP_MUL},
    {"prod.dim_int", "self, dim, keepdim=false", lowerReduce, FX_OP_MUL},
    {"max", "self", lowerReduce, FX_OP_MAX},
    {"min", "self", lowerReduce, FX_OP_MIN},
    {"amax", "self, dim=[], keepdim=false", lowerReduce, FX_OP_MAX},
    {"amin", "self, dim=[], keepdim=false", lowerReduce, FX_OP_MIN},
    {"mean", "self", lowerMean},
    {"mean.dim", "self, dim, keepdim=false", lowerMean},
    {"any", "self", lowerTruth, FX_OP_OR},
    {"any.dim", "self, dim, keepdim=false", lowerTruth, FX_OP_OR},
    {"any.dims", "self, dim=none, keepdim=false", lowerTruth, FX_OP_OR},
    {"all", "self", lowerTruth, FX_OP_AND},
    {"all.dim", "self, dim, keepdim=false", lowerTruth, FX_OP_AND},
    {"all.dims", "self, dim=none, keepdim=false", lowerTruth, FX_OP_AND},
    {"max.dim", "self, dim, keepdim=false", lowerExtreme, FX_OP_MAX},
    {"min.dim", "self, dim, keepdim=false", lowerExtreme, FX_OP_MIN},
    {"argmax", "self, dim=none, keepdim=false", lowerArgExtreme, FX_OP_MAX},
    {"argmin", "self, dim=none, keepdim=false", lowerArgExtreme, FX_OP_MIN},
    {"var.correction var_mean.correction", varianceParameters, lowerVariance},
    {"std.correction std_mean.correction", varianceParameters, lowerVariance, true},
    {"var.dim", "self, dim, unbiased=true, keepdim=false", lowerVariance},
    {"logsumexp", "self, dim, keepdim=false", lowerLogSumExp},
    {"linalg_vector_norm", "self, ord=2, dim=none, keepdim=false", lowerVectorNorm},
    {"_cdist_forward", "x1, x2, p, compute_mode", lowerCrossDistances},
    {"_pdist_forward", "self, p=2.0", lowerPairDistances},
    {"histc", "self, bins=100, min=0, max=0", lowerHistogram,
     .limits = "With a given range, and not f16 or bf16."},
    {"logcumsumexp", "self, dim", lowerLogCumSumExp,
     .limits = "The length of the axis is known when compiling."},
    {"cumsum", "self, dim", lowerScan, FX_OP_ADD},
    {"cumprod", "self, dim", lowerScan, FX_OP_MUL},
    {"cummax", "self, dim", lowerRunningExtreme, FX_OP_MAX},
    {"cummin", "self, dim", lowerRunningExtreme, FX_OP_MIN},
    {},
};
