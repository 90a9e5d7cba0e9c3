// Upsampling and sampling on a grid, one spatial axis at a time. Along an axis each output is a
// weighted sum of a few inputs, its taps; the gradient sends each output back through the same
// taps.
#include "passes/aten/rule.h"

#include <math.h>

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
static FxExpr cubicWeight(FxExpr x, bool isFar, double a) {
  if (isFar)
    return fxSub(fxMul(fxAdd(fxMul(fxSub(fxMul(x, a), 5 * a), x), 8 * a), x), 4 * a);
  return fxAdd(fxMul(fxSub(fxMul(x, a + 2), a + 3), fxSquare(x)), 1);
}

// The weights of the inputs around a point that lies `fraction` past one of them.
static Taps weighTaps(int kind, FxExpr fraction) {
  constexpr double a = -0.75;
  FxExpr rest = fxSub(1, fraction);
  if (kind == LINEAR)
    return (Taps){2, .weights = {rest, fraction}};
  return (Taps){4, .weights = {cubicWeight(fxAdd(fraction, 1), true, a),
                               cubicWeight(fraction, false, a), cubicWeight(rest, false, a),
                               cubicWeight(fxAdd(rest, 1), true, a)}};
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

  Taps taps = weighTaps(call->variant, fxMin(fxSub(source, fxCast(below, dtype)), 1));
  for (int i = 0; i < taps.count; i++)
    taps.positions[i] = fxMin(fxMax(fxAdd(below, i + 1 - (taps.count / 2)), 0), last);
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

// When it shrinks an axis, the kernel widens by the same factor.
static FxExpr smooth(const FxAtenCall *call, FxExpr x, int axis, const char *scale) {
  FxSize from = fxExtent(x, axis), to = call->shape.sizes[axis], one = fxNumber(1);
  int radius = call->variant == LINEAR ? 1 : 2;
  FxSize mostSteps = fxSizeAdd(fxSizeFloorDiv(from, fxSizeMax(fxSizeSub(to, one), one)), one);
  FxShape shape = FX_SHAPE(to, fxSizeMin(fxSizeMul(mostSteps, fxNumber(2L * radius)), from));
  FxExpr step = stepOf(call, scale, from, to, x->dtype), width = fxMax(step, 1);
  FxExpr centre = fxMul(fxAdd(fxCast(fxIota(call->builder, shape, 0), x->dtype), 0.5), step);
  FxExpr first = fxCast(fxAdd(fxSub(centre, fxMul(width, radius)), 0.5), FX_I64);
  FxExpr end = fxMin(fxCast(fxAdd(fxAdd(centre, fxMul(width, radius)), 0.5), FX_I64), from);
  FxExpr positions = fxAdd(fxMax(first, 0), fxIota(call->builder, shape, 1));
  FxExpr gap = fxAbs(fxDiv(fxAdd(fxSub(fxCast(positions, x->dtype), centre), 0.5), width));
  FxExpr weights = radius == 1 ? fxSub(1, gap)
                               : fxWhere(fxLt(gap, 1), cubicWeight(gap, false, -0.5),
                                         cubicWeight(gap, true, -0.5));
  FxExpr isInside = fxLt(positions, end);
  weights = fxWhere(fxAnd(isInside, fxLt(gap, radius)), weights, 0);
  FxExpr total = fxSpread(fxSum(weights, fxAxis(1)), weights, fxAxis(1));
  weights = fxWhere(fxEq(total, 0), 0, fxDiv(weights, total));
  FxExpr taken = fxTake(x, axis, fxWhere(isInside, positions, 0));
  FxAxes pair = fxAxisRange(axis, axis + 2);
  FxExpr terms = fxMul(taken, fxBroadcast(weights, taken->shape, pair));
  return fxSum(fxWhere(fxBroadcast(isInside, taken->shape, pair), terms, 0), fxAxis(axis + 1));
}

static FxExpr lowerAntialiased(FxAtenCall *call) {
  FxExpr x = fxWideArg(call, "self");
  if (!fxDtypeIsFloat(x->dtype) || fxRank(x) != 4 || call->shape.rank != 4)
    fxRefuse(call->builder, "it does not interpolate images of floats");
  // The width is gathered element by element, so its turn comes when there are fewer rows.
  bool isWidthFirst = fxSizeAtMost(fxExtent(x, 2), call->shape.sizes[2]);
  for (int turn = 0; turn < 2; turn++) {
    int axis = isWidthFirst ? 3 - turn : 2 + turn;
    if (!fxSizeEqual(fxExtent(x, axis), call->shape.sizes[axis]))
      x = smooth(call, x, axis, axis == 3 ? "scales_w" : "scales_h");
  }
  return x;
}

enum { GRID_LINEAR, GRID_NEAREST, GRID_CUBIC };
enum { PAD_ZEROS, PAD_BORDER, PAD_REFLECTION };

// Brings a position into an axis of `extent`, as the call's padding mode says.
static FxExpr padPosition(const FxAtenCall *call, FxExpr position, FxSize extent) {
  int64_t mode = fxIntArg(call, "padding_mode");
  FxSize last = fxSizeSub(extent, fxNumber(1));
  if (mode == PAD_ZEROS)
    return position;
  if (mode == PAD_REFLECTION) {
    bool isAligned = fxFlagArg(call, "align_corners");
    double margin = isAligned ? 0 : 0.5;
    FxExpr period = fxMax(fxMul(fxLike(position, isAligned ? last : extent), 2), 1);
    FxExpr offset = fxAbs(fxAdd(position, margin));
    offset = fxSub(offset, fxMul(fxFloor(fxDiv(offset, period)), period));
    position = fxSub(fxMin(offset, fxSub(period, offset)), margin);
  }
  // PyTorch's two kernels send NaN to opposite ends.
  return fxWhere(fxIsNan(position), call->variant == 2 ? fxNumber(0) : last,
                 fxMin(fxMax(position, 0), last));
}

// The positions are still floats, and may lie outside.
static Taps findGridTaps(const FxAtenCall *call, FxExpr coordinate, FxSize extent) {
  int64_t mode = fxIntArg(call, "interpolation_mode");
  bool isAligned = fxFlagArg(call, "align_corners");
  FxExpr span = fxLike(coordinate, fxSizeSub(extent, fxNumber(isAligned)));
  FxExpr source = fxSub(fxMul(fxAdd(coordinate, 1), fxMul(span, 0.5)), isAligned ? 0 : 0.5);
  if (mode != GRID_CUBIC)
    source = padPosition(call, source, extent);
  if (mode == GRID_NEAREST)
    return (Taps){1, {fxUnary(FX_OP_ROUND, source)}};
  FxExpr below = fxFloor(source);
  Taps taps = weighTaps(mode == GRID_CUBIC ? CUBIC : LINEAR, fxSub(source, below));
  for (int i = 0; i < taps.count; i++)
    taps.positions[i] =
        mode == GRID_CUBIC ? padPosition(call, fxAdd(below, i - 1), extent) : fxAdd(below, i);
  return taps;
}

// One corner of the cell around each point, as `[N, points..., C]`. `choice` counts through them.
static FxExpr weighCorner(const FxAtenCall *call, FxExpr x, const Taps *taps, int choice) {
  FxExpr model = taps->positions[0], indices[4] = {fxIota(call->builder, model->shape, 0)};
  FxExpr weight = fxLike(model, 1), isInside = fxCast(weight, FX_BOOL);
  for (int i = 0; i < call->variant; i++, choice /= taps->count) {
    FxExpr position = taps[i].positions[choice % taps->count];
    FxExpr fits = fxAnd(fxGe(position, 0), fxLt(position, fxExtent(x, i + 2)));
    indices[i + 1] = fxWhere(fits, position, 0);
    isInside = fxAnd(isInside, fits);
    if (taps->count > 1)
      weight = fxMul(weight, taps[i].weights[choice % taps->count]);
  }
  if (call->variant == 3) // This kernel skips a corner outside, and the other multiplies zero.
    weight = fxWhere(isInside, weight, 0);
  FxExpr corner = fxGather(x, fxAllAxes(x) & ~fxAxis(1), indices);
  return fxMul(fxWhere(fxUnsqueeze(isInside, -1), corner, 0), fxUnsqueeze(weight, -1));
}

// The variant is how many spatial axes there are.
static FxExpr lowerGridSample(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "input"), grid = fxTensorArg(call, "grid");
  if (fxDtypeIsHalf(x->dtype))
    fxRefuse(call->builder, "PyTorch rounds its positions to half floats");
  Taps taps[3] = {};
  int corners = 1;
  for (int i = 0; i < call->variant; i++) {
    FxExpr coordinate = fxPick(grid, -1, fxNumber(call->variant - 1 - i));
    taps[i] = findGridTaps(call, coordinate, fxExtent(x, i + 2));
    corners *= taps[i].count;
  }
  FxExpr sum = weighCorner(call, x, taps, 0);
  for (int choice = 1; choice < corners; choice++)
    sum = fxAdd(sum, weighCorner(call, x, taps, choice));
  return fxMoveAxes(sum, -1, 1, 1);
}

#define SCALES_1D "scales=none"
#define SCALES_2D "scales_h=none, scales_w=none"
#define SCALES_3D "scales_d=none, " SCALES_2D
#define FORWARD "self, output_size, "
#define BACKWARD "grad_output, output_size, input_size, "
#define ALIGNED "align_corners, "

static const char floatsOnly[] = "Floats only.";
static const char noHalves[] = "Not f16 or bf16.";
static const char gridParameters[] = "input, grid, interpolation_mode, padding_mode, align_corners";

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
    {"_upsample_bilinear2d_aa", FORWARD ALIGNED SCALES_2D, lowerAntialiased, LINEAR, floatsOnly},
    {"_upsample_bicubic2d_aa", FORWARD ALIGNED SCALES_2D, lowerAntialiased, CUBIC, floatsOnly},
    {"grid_sampler_2d", gridParameters, lowerGridSample, 2, noHalves},
    {"grid_sampler_3d", gridParameters, lowerGridSample, 3, noHalves},
    {"upsample_nearest1d_backward", BACKWARD SCALES_1D, lowerUpsample, NEAREST},
    {"upsample_nearest2d_backward", BACKWARD SCALES_2D, lowerUpsample, NEAREST},
    {"upsample_nearest3d_backward", BACKWARD SCALES_3D, lowerUpsample, NEAREST},
    {"_upsample_nearest_exact1d_backward", BACKWARD SCALES_1D, lowerUpsample, NEAREST_EXACT},
    {"_upsample_nearest_exact2d_backward", BACKWARD SCALES_2D, lowerUpsample, NEAREST_EXACT},
    {"_upsample_nearest_exact3d_backward", BACKWARD SCALES_3D, lowerUpsample, NEAREST_EXACT},
    {"upsample_linear1d_backward", BACKWARD ALIGNED SCALES_1D, lowerUpsample, LINEAR},
    {"upsample_bilinear2d_backward", BACKWARD ALIGNED SCALES_2D, lowerUpsample, LINEAR},
    {"upsample_trilinear3d_backward", BACKWARD ALIGNED SCALES_3D, lowerUpsample, LINEAR},
    {"upsample_bicubic2d_backward", BACKWARD ALIGNED SCALES_2D, lowerUpsample, CUBIC},
    {},
};
