// Normalisations. One whose statistics have no users becomes a named op.
#include "passes/aten/rule.h"

#include "dialect/expansions.h"

#include <float.h>
#include <math.h>

// A named norm of `x`. A missing parameter is filled with its entry of `defaults`.
static FxExpr makeNorm(FxNode norm, FxShape parameterShape, const int *defaults) {
  FxExpr *operands = norm.operands;
  FxDtype dtype = operands[0]->dtype;
  for (int i = 1; i < norm.operandCount; i++)
    if (operands[i] && operands[i]->dtype != dtype)
      dtype = fxDtypeWiden(dtype);
  norm.builder = operands[0]->builder;
  operands[0] = fxCast(operands[0], dtype);
  for (int i = 1; i < norm.operandCount; i++) {
    FxOperand given =
        operands[i] ? fxTensorOperand(operands[i]) : fxIntegerOperand(defaults[i - 1]);
    operands[i] = fxExpand(fxConvert(norm.builder, given, dtype), parameterShape);
  }
  return fxMake(norm);
}

static FxAxes lastAxes(FxExpr x, int count) {
  return fxAxisRange(fxWrapAxis(x->builder, -count, fxRank(x)), fxRank(x));
}

static FxShape lastExtents(FxExpr x, int count) {
  return fxShapePick(&x->builder->arena, (FxShape){}, x->shape, lastAxes(x, count));
}

FxExpr fxLayerNorm(FxExpr x, int rank, FxExpr weight, FxExpr bias, double epsilon) {
  return makeNorm((FxNode){FX_OP_LAYER_NORM, FX_OPERANDS(x, weight, bias), .epsilon = epsilon},
                  lastExtents(x, rank), (int[]){1, 0});
}

// The mean and the inverse deviation, which it returns, are the second and third results.
static FxExpr saveStatistics(FxAtenCall *call, FxMoments moments) {
  call->results[1] = moments.mean;
  return call->results[2] = fxRsqrt(fxAdd(moments.variance, fxRealArg(call, "eps")));
}

static FxExpr normalise(FxAtenCall *call, FxMoments moments, FxAxes axes) {
  return fxMul(moments.centred, fxSpread(saveStatistics(call, moments), moments.centred, axes));
}

// PyTorch's layer and group norms keep a running mean, which an infinity turns into NaN.
static FxMoments asIfRunning(FxMoments moments) {
  moments.mean = fxWhere(fxIsNan(moments.variance), NAN, moments.mean);
  return moments;
}

static FxExpr applyAffine(const FxAtenCall *call, FxExpr x, FxAxes axes) {
  return fxAffine(x, fxOptionalArg(call, "weight"), fxOptionalArg(call, "bias"), axes);
}

static FxExpr lowerLayerNorm(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "input");
  int rank = fxSizesArg(call, "normalized_shape").rank;
  if (!fxResultIsUsed(call, 1) && !fxResultIsUsed(call, 2))
    return fxLayerNorm(x, rank, fxOptionalArg(call, "weight"), fxOptionalArg(call, "bias"),
                       fxRealArg(call, "eps"));
  FxAxes axes = lastAxes(x, rank);
  FxExpr normalised = normalise(call, asIfRunning(fxMoments(fxWiden(x), axes)), axes);
  if (fxSizeIs(fxElementCount(x, axes), 0))
    call->results[1] = fxLike(call->results[1], 0);
  return applyAffine(call, normalised, axes);
}

static FxExpr lowerRmsNorm(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "input");
  double epsilon = x->dtype == FX_F64 ? DBL_EPSILON : FLT_EPSILON;
  FxNode norm = {FX_OP_RMS_NORM, FX_OPERANDS(x, fxOptionalArg(call, "weight")),
                 .epsilon = fxHasArg(call, "eps") ? fxRealArg(call, "eps") : epsilon};
  return makeNorm(norm, lastExtents(x, fxSizesArg(call, "normalized_shape").rank), (int[]){1});
}

// These two go by way of the channels, so that a target can run along all of those at once.
static FxExpr meanByChannel(FxExpr x, FxShape groups) {
  return fxMean(fxRegroup(fxMean(x, fxAxisRange(2, fxRank(x))), 1, 1, groups), fxAxis(2));
}

static FxExpr spreadByChannel(FxExpr statistic, FxExpr x, FxShape groups) {
  FxShape shape = FX_SHAPE(fxExtent(x, 0), groups.sizes[0], groups.sizes[1]);
  FxExpr repeated = fxBroadcast(statistic, shape, fxAxisRange(0, 2));
  return fxBroadcast(fxRegroup(repeated, 1, 2, FX_SHAPE(fxExtent(x, 1))), x->shape,
                     fxAxisRange(0, 2));
}

static FxExpr lowerGroupNorm(FxAtenCall *call) {
  FxExpr x = fxWideArg(call, "input");
  FxSize count = fxSizeArg(call, "group");
  FxShape groups = FX_SHAPE(count, fxSizeFloorDiv(fxExtent(x, 1), count));
  FxExpr mean = meanByChannel(x, groups);
  FxExpr centred = fxSub(x, spreadByChannel(mean, x, groups));
  FxExpr variance = meanByChannel(fxSquare(centred), groups);
  FxExpr scale = saveStatistics(call, asIfRunning((FxMoments){mean, variance}));
  return applyAffine(call, fxMul(centred, spreadByChannel(scale, x, groups)), fxAxis(1));
}

static FxExpr normaliseByRunning(FxAtenCall *call, FxExpr x) {
  FxExpr mean = fxTensorArg(call, "running_mean"), variance = fxTensorArg(call, "running_var");
  // Nothing is saved for the backward pass, and the statistics stay as they are.
  for (int i = 1; i <= 2; i++)
    if (fxResultIsUsed(call, i))
      call->results[i] =
          fxExpand(fxConvert(call->builder, fxIntegerOperand(0), x->dtype), fxResultShape(call, i));
  call->results[3] = mean;
  call->results[4] = variance;
  FxNode norm = {
      FX_OP_BATCH_NORM,
      FX_OPERANDS(x, mean, variance, fxOptionalArg(call, "weight"), fxOptionalArg(call, "bias")),
      .epsilon = fxRealArg(call, "eps")};
  return makeNorm(norm, FX_SHAPE(fxExtent(x, 1)), (int[]){0, 1, 1, 0});
}

static FxExpr updateRunning(const FxAtenCall *call, const char *name, FxExpr observed) {
  double momentum = fxRealArg(call, "momentum");
  FxExpr running = fxCast(fxTensorArg(call, name), observed->dtype);
  return fxAdd(fxMul(observed, momentum), fxMul(running, 1 - momentum));
}

// For the ops that return the new running statistics, the variant is the place of those results.
static FxExpr lowerBatchNorm(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "input");
  if (fxHasArg(call, "training") ? !fxFlagArg(call, "training") : !call->variant)
    return normaliseByRunning(call, x);
  if (!call->variant && fxHasArg(call, "running_mean"))
    fxRefuse(call->builder, "it updates its running statistics in place");
  FxAxes axes = fxAllAxes(x) & ~fxAxis(1);
  FxMoments moments = fxMoments(fxWiden(x), axes);
  if (call->variant) {
    FxSize count = fxElementCount(x, axes);
    FxExpr unbiased = fxDiv(fxMul(moments.variance, count), fxSizeSub(count, fxNumber(1)));
    // Where the statistics come one place later, an empty reserve is before them.
    call->results[3] = fxSlice(moments.mean, 0, fxNumber(0), fxNumber(0), 1);
    call->results[call->variant] = updateRunning(call, "running_mean", moments.mean);
    call->results[call->variant + 1] = updateRunning(call, "running_var", unbiased);
  }
  return applyAffine(call, normalise(call, moments, axes), fxAxis(1));
}

static const char batchNormParameters[] =
    "input, weight, bias, running_mean, running_var, training, momentum, eps";

const FxRule fxNormRules[] = {
    {"native_layer_norm", "input, normalized_shape, weight, bias, eps", lowerLayerNorm},
    {"rms_norm", "input, normalized_shape, weight=none, eps=none", lowerRmsNorm},
    {"native_group_norm", "input, weight, bias, N, C, HxW, group, eps", lowerGroupNorm},
    {"native_batch_norm _native_batch_norm_legit", batchNormParameters, lowerBatchNorm,
     .limits = "No update of running statistics in place."},
    {"_native_batch_norm_legit_functional", batchNormParameters, lowerBatchNorm, 3},
    {"_batch_norm_with_update_functional",
     "input, weight, bias, running_mean, running_var, momentum, eps", lowerBatchNorm, 4},
    {"_native_batch_norm_legit.no_stats", "input, weight, bias, training, momentum, eps",
     lowerBatchNorm},
    {"_native_batch_norm_legit_no_training",
     "input, weight, bias, running_mean, running_var, momentum, eps", lowerBatchNorm},
    {},
};
