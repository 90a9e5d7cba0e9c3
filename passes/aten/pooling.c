// Pooling over the last axes. The variant is how many.
#include "passes/aten/rule.h"

static int firstPooledAxis(const FxAtenCall *call, FxExpr x) {
  if (fxRank(x) != call->shape.rank)
    fxRefuse(call->builder, "its result has another rank than its input");
  return fxWrapAxis(call->builder, -call->variant, fxRank(x));
}

// A list for every axis of `x`, which holds `unpooled` before the pooled ones.
static FxInts axisList(const FxAtenCall *call, FxExpr x, const char *name, int64_t unpooled) {
  FxInts list = fxRepeatInt(call->builder, fxRank(x), unpooled);
  if (fxHasArg(call, name)) {
    FxInts pooled = fxIntsArg(call, name, call->variant);
    for (int i = 0; i < pooled.count; i++)
      list.items[firstPooledAxis(call, x) + i] = pooled.items[i];
  }
  return list;
}

static FxExpr slide(const FxAtenCall *call, FxOpcode combine, FxExpr x, FxShape shape) {
  const char *stride = fxSizesArg(call, "stride").rank ? "stride" : "kernel_size";
  return fxMake((FxNode){FX_OP_WINDOW_REDUCE, .shape = shape, FX_OPERANDS(x), .combine = combine,
                         .window = axisList(call, x, "kernel_size", 1),
                         .strides = axisList(call, x, stride, 1),
                         .dilations = axisList(call, x, "dilation", 1),
                         .low = axisList(call, x, "padding", 0), .builder = call->builder});
}

// The positions along one axis that each window covers, as `[windows, length]`.
typedef struct Windows {
  FxExpr positions; // One that falls outside is moved to the edge.
  FxExpr isInside;
} Windows;

static Windows slidingWindows(FxExpr pool, int axis) {
  FxShape shape = FX_SHAPE(fxExtent(pool, axis), fxNumber(pool->window.items[axis]));
  int64_t dilation = pool->dilations.items[axis];
  FxShape strides = FX_SHAPE(fxNumber(pool->strides.items[axis]), fxNumber(dilation));
  FxExpr positions =
      fxStridedPositions(pool->builder, shape, strides, fxNumber(-pool->low.items[axis]));
  FxSize last = fxSizeSub(fxExtent(pool->operands[0], axis), fxNumber(1));
  FxExpr clamped = fxMin(fxMax(positions, 0), last);
  return (Windows){clamped, fxEq(clamped, positions)};
}

static Windows adaptiveWindows(FxBuilder *builder, FxSize extent, FxSize count) {
  FxSize length = fxSizeAdd(fxSizeFloorDiv(extent, count), fxNumber(2));
  FxShape shape = FX_SHAPE(count, fxSizeMin(length, extent));
  FxExpr scaled = fxMul(fxIota(builder, shape, 0), extent);
  FxExpr last = fxDiv(fxAdd(scaled, fxSizeSub(extent, fxNumber(1))), count);
  FxExpr positions = fxAdd(fxDiv(scaled, count), fxIota(builder, shape, 1));
  return (Windows){fxMin(positions, last), fxLe(positions, last)};
}

// The maximum of each window. The second result says where in the flattened pooled axes it is: at
// the last NaN, or else at the first maximum.
static FxExpr findMaxima(FxAtenCall *call, FxExpr x, const Windows *windows, FxExpr maxima) {
  int first = firstPooledAxis(call, x);
  FxExpr patches = x;
  FxAxes within = 0;
  for (int i = 0; i < call->variant; i++) {
    patches = fxTake(patches, first + (2 * i), windows[i].positions);
    within |= fxAxis(first + (2 * i) + 1);
  }
  FxExpr place = fxCast(fxLike(patches, 0), FX_I64), isInside = fxCast(fxLike(patches, 1), FX_BOOL);
  for (int i = 0; i < call->variant; i++) {
    FxAxes pair = fxAxisRange(first + (2 * i), first + (2 * i) + 2);
    place = fxAdd(i ? fxMul(place, fxExtent(x, first + i)) : place,
                  fxBroadcast(windows[i].positions, patches->shape, pair));
    isInside = fxAnd(isInside, fxBroadcast(windows[i].isInside, patches->shape, pair));
  }
  maxima = maxima ? maxima : fxReduce(FX_OP_MAX, patches, within);
  // The places of NaNs are made negative, so that one minimum finds the last of them.
  FxExpr key = fxWhere(fxEq(patches, fxSpread(maxima, patches, within)), place, INT64_MAX);
  key = fxWhere(isInside, fxWhere(fxIsNan(patches), fxNot(place), key), INT64_MAX);
  FxExpr best = fxReduce(FX_OP_MIN, key, within);
  call->results[1] = fxWhere(fxLt(best, 0), fxNot(best), best);
  return maxima;
}

static FxExpr lowerMaxPool(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "self"), pool = slide(call, FX_OP_MAX, x, call->shape);
  Windows windows[3];
  for (int i = 0; i < call->variant; i++)
    windows[i] = slidingWindows(pool, firstPooledAxis(call, x) + i);
  return findMaxima(call, x, windows, pool);
}

static FxExpr lowerAdaptiveMaxPool(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "self");
  Windows windows[3];
  for (int i = 0; i < call->variant; i++) {
    int axis = firstPooledAxis(call, x) + i;
    windows[i] = adaptiveWindows(call->builder, fxExtent(x, axis), call->shape.sizes[axis]);
  }
  return findMaxima(call, x, windows, nullptr);
}

// Merges the axes before the pooled ones, and the pooled ones.
static FxExpr asPlanes(const FxAtenCall *call, FxExpr x) {
  FxAxes before = fxAxisRange(0, firstPooledAxis(call, x));
  return fxReshape(x, FX_SHAPE(fxElementCount(x, before), fxElementCount(x, ~before)));
}

static FxExpr lowerMaxPoolBackward(FxAtenCall *call) {
  FxExpr places = asPlanes(call, fxTensorArg(call, "indices"));
  FxExpr indices[] = {fxIota(call->builder, places->shape, 0), places};
  FxExpr zeros = asPlanes(call, fxLike(fxWideArg(call, "self"), 0));
  FxExpr gradient = asPlanes(call, fxWideArg(call, "grad_output"));
  return fxReshape(fxScatter(zeros, fxAxisRange(0, 2), indices, gradient, FX_OP_ADD), call->shape);
}

// What each sum of `pool` is divided by.
static FxExpr averageDivisor(const FxAtenCall *call, FxExpr pool) {
  if (fxHasArg(call, "divisor_override"))
    return fxLike(pool, fxSizeArg(call, "divisor_override"));
  FxSize fixed = fxNumber(1);
  FxExpr divisor = fxLike(pool, 1);
  for (int axis = firstPooledAxis(call, pool); axis < fxRank(pool); axis++) {
    int64_t window = pool->window.items[axis], low = pool->low.items[axis];
    int64_t margin = fxFlagArg(call, "count_include_pad") ? low : 0;
    if (margin == low && !fxFlagArg(call, "ceil_mode")) {
      fixed = fxSizeMul(fixed, fxNumber(window));
      continue;
    }
    FxExpr windows = fxPositions(call->builder, fxExtent(pool, axis));
    FxExpr start = fxSub(fxMul(windows, pool->strides.items[axis]), low);
    FxSize limit = fxSizeAdd(fxExtent(pool->operands[0], axis), fxNumber(margin));
    FxExpr count = fxSub(fxMin(fxAdd(start, window), limit), fxMax(start, -margin));
    divisor = fxMul(divisor, fxAlong(fxCast(count, pool->dtype), pool, axis));
  }
  return fxMul(divisor, fixed);
}

static FxExpr lowerAveragePool(FxAtenCall *call) {
  FxExpr sums = slide(call, FX_OP_ADD, fxWideArg(call, "self"), call->shape);
  return fxDiv(sums, averageDivisor(call, sums));
}

// Spreads the gradient a stride apart, and sums over the mirrored window.
static FxExpr lowerAveragePoolBackward(FxAtenCall *call) {
  FxExpr gradient = fxWideArg(call, "grad_output");
  FxExpr forward = slide(call, FX_OP_ADD, fxWideArg(call, "self"), gradient->shape);
  gradient = fxDiv(gradient, averageDivisor(call, forward));
  FxOperand zero = fxTensorOperand(fxConvert(call->builder, fxIntegerOperand(0), gradient->dtype));
  FxNode backward = *forward;
  backward.shape = call->shape;
  backward.strides = fxRepeatInt(call->builder, fxRank(gradient), 1);
  backward.low = fxRepeatInt(call->builder, fxRank(gradient), 0);
  for (int axis = firstPooledAxis(call, gradient); axis < fxRank(gradient); axis++) {
    int64_t stride = forward->strides.items[axis];
    gradient = fxPad(gradient, zero, axis, fxNumber(0), stride,
                     fxSizeMul(fxExtent(gradient, axis), fxNumber(stride)));
    backward.low.items[axis] = forward->window.items[axis] - 1 - forward->low.items[axis];
  }
  backward.operands = &gradient;
  return fxMake(backward);
}

// Zeroes what lies outside the windows at `axis` of `patches`, and divides the rest by their count.
static FxExpr weighWindows(FxExpr patches, int axis, Windows windows) {
  FxExpr counts = fxSum(fxCast(windows.isInside, patches->dtype), fxAxis(1));
  FxExpr isInside = fxBroadcast(windows.isInside, patches->shape, fxAxisRange(axis, axis + 2));
  return fxWhere(isInside, fxDiv(patches, fxAlong(counts, patches, axis)), 0);
}

static FxExpr lowerAdaptiveAveragePool(FxAtenCall *call) {
  FxExpr x = fxWideArg(call, "self");
  for (int axis = firstPooledAxis(call, x); axis < fxRank(x); axis++) {
    FxSize count = call->shape.sizes[axis], length;
    if (!fxSizeIs(count, 0) && fxSizeDivides(count, fxExtent(x, axis), &length)) {
      x = fxMean(fxRegroup(x, axis, 1, FX_SHAPE(count, length)), fxAxis(axis + 1));
    } else {
      Windows windows = adaptiveWindows(call->builder, fxExtent(x, axis), count);
      x = fxSum(weighWindows(fxTake(x, axis, windows.positions), axis, windows), fxAxis(axis + 1));
    }
  }
  return x;
}

static FxExpr lowerAdaptiveAveragePoolBackward(FxAtenCall *call) {
  FxExpr x = fxWideArg(call, "grad_output");
  for (int axis = firstPooledAxis(call, x); axis < fxRank(x); axis++) {
    FxSize extent = call->shape.sizes[axis];
    Windows windows = adaptiveWindows(call->builder, extent, fxExtent(x, axis));
    x = fxUnsqueeze(x, axis + 1);
    x = fxExpand(x, fxResized(x, axis + 1, fxExtent(windows.positions, 1)));
    x = fxPutIntoZeros(weighWindows(x, axis, windows), axis, windows.positions, extent);
  }
  return x;
}

static const char maxPool[] =
    "self, kernel_size, stride=[], padding=0, dilation=1, ceil_mode=false";
static const char maxPoolBackward[] =
    "grad_output, self, kernel_size, stride, padding, dilation, ceil_mode, indices";
static const char averagePool[] = "self, kernel_size, stride=[], padding=0, ceil_mode=false, "
                                  "count_include_pad=true, divisor_override=none";
static const char averagePoolBackward[] = "grad_output, self, kernel_size, stride, padding, "
                                          "ceil_mode, count_include_pad, divisor_override";
static const char staticWindow[] = "The window is known when compiling.";

const FxRule fxPoolingRules[] = {
    {"max_pool2d_with_indices max_pool2d", maxPool, lowerMaxPool, 2, staticWindow},
    {"max_pool3d_with_indices max_pool3d", maxPool, lowerMaxPool, 3, staticWindow},
    {"max_pool2d_with_indices_backward", maxPoolBackward, lowerMaxPoolBackward, 2},
    {"max_pool3d_with_indices_backward", maxPoolBackward, lowerMaxPoolBackward, 3},
    {"adaptive_max_pool2d", "self, output_size", lowerAdaptiveMaxPool, 2},
    {"adaptive_max_pool3d", "self, output_size", lowerAdaptiveMaxPool, 3},
    {"adaptive_max_pool2d_backward", "grad_output, self, indices", lowerMaxPoolBackward, 2},
    {"adaptive_max_pool3d_backward", "grad_output, self, indices", lowerMaxPoolBackward, 3},
    {"avg_pool1d",
     "self, kernel_size, stride=[], padding=0, ceil_mode=false, count_include_pad=true",
     lowerAveragePool, 1, staticWindow},
    {"avg_pool2d", averagePool, lowerAveragePool, 2, staticWindow},
    {"avg_pool3d", averagePool, lowerAveragePool, 3, staticWindow},
    {"avg_pool2d_backward", averagePoolBackward, lowerAveragePoolBackward, 2, staticWindow},
    {"avg_pool3d_backward", averagePoolBackward, lowerAveragePoolBackward, 3, staticWindow},
    {"adaptive_avg_pool1d", "self, output_size", lowerAdaptiveAveragePool, 1},
    {"_adaptive_avg_pool2d", "self, output_size", lowerAdaptiveAveragePool, 2},
    {"_adaptive_avg_pool3d", "self, output_size", lowerAdaptiveAveragePool, 3},
    {"_adaptive_avg_pool2d_backward", "grad_output, self", lowerAdaptiveAveragePoolBackward, 2},
    {"_adaptive_avg_pool3d_backward", "grad_output, self", lowerAdaptiveAveragePoolBackward, 3},
    {},
};
