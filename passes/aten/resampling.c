// Upsampling, one spatial axis at a time. Along an axis each output is a weighted sum of a few
// inputs, its taps; the gradient sends each output back through the same taps.
#include "passes/aten/rule.h"

enum { NEAREST, NEAREST_EXACT, LINEAR, CUBIC };

typedef struct Taps {
  int count;
  FxExpr positions[4];
  FxExpr weights[4]; // Null for a lone tap.
} Taps;

// How far the input advances for each output, computed as PyTorch does.
static FxExpr stepOf(const FxAtenCall *call, const char *scale, FxSize from, FxSize to,
                     FxDtype dtype) {
  FxBuilder *builder = call->builder;
  if (fxFlagArg(call, "align_corners")) {
    from = fxSizeSub(from, fxNumber(1));
    to = fxSizeMax(fxSizeSub(to, fxNumber(1)), fxNumber(1));
  } else if (fxHasArg(call, scale) && fxRealArg(call, scale) > 0) {
    return fxConvert(builder, fxRealOperand(1 / fxRealArg(call, scale)), dtype);
  }
  return fxDiv(fxConvert(builder, fxSizeOperand(from), dtype), to);
}

// Keys' cubic kernel, at a distance below 1 or, if `isFar`, from 1 to 2.
static FxExpr cubicWeight(FxExpr x, bool isFar) {
  constexpr double a = -0.75;
  if (isFar)
    return fxSub(fxMul(fxAdd(fxMul(fxSub(fxMul(x, a), 5 * a), x), 8 * a), x), 4 * a);
  return fxAdd(fxMul(fxSub(fxMul(x, a + 2), a + 3), fxSquare(x)), 1);
}

static Taps findTaps(const FxAtenCall *call, const char *scale, FxSize from, FxSize to) {
  FxDtype dtype = call->dtype == FX_F64 && call->variant >= LINEAR ? FX_F64 : FX_F32;
  FxExpr step = stepOf(call, scale, from, to, dtype);
  FxExpr outputs = fxCast(fxPositions(call->builder, to), dtype);
  bool isCentred = call->variant != NEAREST && !fxFlagArg(call, "align_corners");
  FxExpr source = fxMul(isCentred ? fxAdd(outputs, 0.5) : outputs, step);
  if (isCentred && call->variant >= LINEAR)
    source = fxSub(source, 0.5);
  if (call->variant == LINEAR)
    source = fxMax(source, 0);
  FxSize last = fxSizeSub(from, fxNumber(1));
  FxExpr below = fxMin(fxCast(fxFloor(source), FX_I64), last);
  if (call->variant < LINEAR)
    return (Taps){1, {below}};

  FxExpr fraction = fxMin(fxSub(source, fxCast(below, dtype)), 1), rest = fxSub(1, fraction);
  if (call->variant == LINEAR)
    return (Taps){2, {below, fxMin(fxAdd(below, 1), last)}, {rest, fraction}};
  Taps taps = {4, .weights = {cubicWeight(fxAdd(fraction, 1), true), cubicWeight(fraction, false),
                              cubicWeight(rest, false), cubicWeight(fxAdd(rest, 1), true)}};
  for (int i = 0; i < taps.count; i++)
    taps.positions[i] = fxMin(fxMax(fxAdd(below, i - 1), 0), last);
  return taps;
}

static FxExpr weigh(FxExpr x, int axis, FxExpr weights) {
  return weights ? fxMul(x, fxAlong(weights, x, axis)) : x;
}

static FxExpr applyTaps(FxExpr x, int axis, Taps taps) {
  FxExpr sum = nullptr;
  for (int i = 0; i < taps.count; i++) {
    FxExpr term = weigh(fxTake(x, axis, taps.positions[i]), axis, taps.weights[i]);
    sum = sum ? fxAdd(sum, term) : term;
  }
  return sum;
}

static FxExpr applyTapsBackward(FxExpr gradient, int axis, Taps taps, FxSize extent) {
  FxExpr sum =
      fxPutIntoZeros(weigh(gradient, axis, taps.weights[0]), axis, taps.positions[0], extent);
  for (int i = 1; i < taps.count; i++)
    sum = fxPut(sum, axis, taps.positions[i], weigh(gradient, axis, taps.weights[i]), FX_OP_ADD);
  return sum;
}

static FxExpr lowerUpsample(FxAtenCall *call) {
  bool isBackward = fxHasArg(call, "grad_output");
  FxExpr x = fxTensorArg(call, fxArgName(call, 0));
  if (isBackward || call->variant >= LINEAR)
    x = fxWiden(x);
  if (call->variant >= LINEAR && !fxDtypeIsFloat(x->dtype))
    fxRefuse(call->builder, "it interpolates integers");
  int count = fxSizesArg(call, "output_size").rank;
  if (call->shape.rank != count + 2 || count > 3 || count >= (int)call->parameters.count)
    fxRefuse(call->builder, "it needs an output size for each spatial axis");
  for (int axis = call->shape.rank - 1; axis >= 2; axis--) {
    // The scales are the last parameters.
    const char *scale = fxArgName(call, (int)call->parameters.count - (call->shape.rank - axis));
    FxSize extent = call->shape.sizes[axis];
    if (fxSizeEqual(extent, fxExtent(x, axis)) &&
        (call->variant == LINEAR || !fxHasArg(call, scale)))
      continue;
    x = isBackward
            ? applyTapsBackward(x, axis, findTaps(call, scale, extent, fxExtent(x, axis)), extent)
            : applyTaps(x, axis, findTaps(call, scale, fxExtent(x, axis), extent));
  }
  return x;
}

#define SCALES_1D "scales=none"
#define SCALES_2D "scales_h=none, scales_w=none"
#define SCALES_3D "scales_d=none, " SCALES_2D
#define FORWARD "self, output_size, "
#define BACKWARD "grad_output, output_size, input_size, "
#define ALIGNED "align_corners, "

static const char floatsOnly[] = "Floats only.";

const FxRule fxResamplingRules[] = {
    {"upsample_nearest1d", FORWARD SCALES_1D, lowerUpsample, NEAREST},
    {"upsample_nearest2d", FORWARD SCALES_2D, lowerUpsample, NEAREST},
    {"upsample_nearest3d", FORWARD SCALES_3D, lowerUpsample, NEAREST},
    {"_upsample_nearest_exact1d", FORWARD SCALES_1D, lowerUpsample, NEAREST_EXACT},
    {"_upsample_nearest_exact2d", FORWARD SCALES_2D, lowerUpsample, NEAREST_EXACT},
    {"_upsample_nearest_exact3d", FORWARD SCALES_3D, lowerUpsample, NEAREST_EXACT},
    {"upsample_linear1d", FORWARD ALIGNED SCALES_1D, lowerUpsample, LINEAR, floatsOnly},
    {"upsample_bilinear2d", FORWARD ALIGNED SCALES_2D, lowerUpsample, LINEAR, floatsOnly},
    {"upsample_trilinear3d", FORWARD ALIGNED SCALES_3D, lowerUpsample, LINEAR, floatsOnly},
    {"upsample_bicubic2d", FORWARD ALIGNED SCALES_2D, lowerUpsample, CUBIC, floatsOnly},
    {"upsample_nearest1d_backward", BACKWARD SCALES_1D, lowerUpsample, NEAREST},
    {"upsample_nearest2d_backward", BACKWARD SCALES_2D, lowerUpsample, NEAREST},
    {"upsample_nearest3d_backward", BACKWARD SCALES_3D, lowerUpsample, NEAREST},
    {"upsample_linear1d_backward", BACKWARD ALIGNED SCALES_1D, lowerUpsample, LINEAR},
    {"upsample_bilinear2d_backward", BACKWARD ALIGNED SCALES_2D, lowerUpsample, LINEAR},
    {"upsample_trilinear3d_backward", BACKWARD ALIGNED SCALES_3D, lowerUpsample, LINEAR},
    {"upsample_bicubic2d_backward", BACKWARD ALIGNED SCALES_2D, lowerUpsample, CUBIC},
    {},
};
