// A 3x3 convolution by Winograd's method, which makes a square of 4x4 outputs with 36 products for
// each pair of channels in place of 144. Patches and filters are read as polynomials, and evaluated
// at 0, +-p, +-1/p and infinity. With p*p = 2 the rounding error is least.
//
// The transforms mix all values of a patch, so an infinity would spread as NaN. Any output that is
// not finite therefore asks for a retry, and the direct convolution runs as the backup.
#include "targets/cpu/schedule/schedule.h"

#include <math.h>

static constexpr double points[] = {M_SQRT1_2, M_SQRT2};
static constexpr int64_t taps = 3;
// With fewer channels, the transforms take longer than the products that they save.
static constexpr double leastChannels = 32;

typedef ArrayExpr *Square[cpuPatch][cpuPatch];
typedef void Transform(ArrayNest *nest, ArrayExpr *const *from, ArrayExpr **to);

static ArrayExpr *real(ArrayNest *nest, double value) {
  return arrayExpr(nest, (ArrayExpr){ARRAY_CONSTANT, .dtype = FX_F32, .real = value});
}

// `factor * x + y`, where a null `y` is nothing.
static ArrayExpr *addScaled(ArrayNest *nest, double factor, ArrayExpr *x, ArrayExpr *y) {
  return y ? arrayExpr(nest, (ArrayExpr){ARRAY_MULADD, .dtype = FX_F32,
                                         .operands = {x, real(nest, factor), y}})
           : arrayApply(nest, ARRAY_MUL, x, real(nest, factor));
}

static double squared(double x) { return x * x; }

static void transformPatch(ArrayNest *nest, ArrayExpr *const *from, ArrayExpr **to) {
  for (size_t i = 0; i < 2; i++) {
    to[5 * i] = addScaled(nest, -squared(points[0]) - squared(points[1]), from[2 + i],
                          arrayApply(nest, ARRAY_ADD, from[i], from[4 + i]));
    ArrayExpr *even = addScaled(nest, -squared(points[1 - i]), from[2], from[4]);
    ArrayExpr *odd = addScaled(nest, -squared(points[1 - i]), from[1], from[3]);
    to[1 + 2 * i] = addScaled(nest, points[i], odd, even);
    to[2 + 2 * i] = addScaled(nest, -points[i], odd, even);
  }
}

static void transformFilter(ArrayNest *nest, ArrayExpr *const *from, ArrayExpr **to) {
  for (size_t i = 0; i < 2; i++) {
    to[5 * i] = from[2 * i];
    ArrayExpr *even = addScaled(nest, squared(points[i]), from[2], from[0]);
    to[1 + 2 * i] = addScaled(nest, points[i], from[1], even);
    to[2 + 2 * i] = addScaled(nest, -points[i], from[1], even);
  }
}

static void transformBack(ArrayNest *nest, ArrayExpr *const *from, ArrayExpr **to) {
  for (size_t power = 0; power < cpuSquare; power++) {
    to[power] = power == 0 ? from[0] : power == cpuSquare - 1 ? from[5] : nullptr;
    for (size_t i = 0; i < 2; i++) {
      double p = points[i], divisor = 2 * p * p * (p * p - squared(points[1 - i]));
      ArrayExpr *pair =
          arrayApply(nest, power % 2 ? ARRAY_SUB : ARRAY_ADD, from[1 + 2 * i], from[2 + 2 * i]);
      to[power] = addScaled(nest, pow(p, (double)power) / divisor, pair, to[power]);
    }
  }
}

// Reads a square whose side is `fromSide`, transforms it both ways, and stores one of `toSide`. The
// last two indices are the place in the square. Returns the sum of what it stores.
static ArrayExpr *storeTransformed(ArrayNest *nest, Transform *transform, Square from,
                                   size_t fromSide, size_t toSide, const ArrayTensor *into,
                                   FxSize *index) {
  Square half, turned;
  for (size_t y = 0; y < fromSide; y++) {
    transform(nest, from[y], half[y]);
    for (size_t x = 0; x < toSide; x++)
      turned[x][y] = half[y][x];
  }
  ArrayExpr *sum = nullptr, *column[cpuPatch];
  for (size_t x = 0; x < toSide; x++) {
    transform(nest, turned[x], column);
    for (size_t y = 0; y < toSide; y++) {
      index[into->rank - 2] = fxNumber((int64_t)y);
      index[into->rank - 1] = fxNumber((int64_t)x);
      ArrayExpr *store = arrayStore(nest, into, index, column[y], nullptr);
      nest->root = nest->root ? arrayApply(nest, ARRAY_AFTER, nest->root, store) : store;
      sum = sum ? arrayApply(nest, ARRAY_ADD, sum, column[y]) : column[y];
    }
  }
  return sum;
}

static FxSize squaresAlong(const ArrayNode *input, size_t axis) {
  return fxSizeFloorDiv(fxSizeAdd(input->shape[axis], fxNumber(cpuSquare - taps)),
                        fxNumber(cpuSquare));
}

// `extents` counts the images, the squares down and across, and the channels.
static ArrayNest *storePatches(ArrayGraph *graph, const ArrayNode *padded, const FxSize *extents,
                               const ArrayTensor *patches) {
  ArrayNest *nest = arrayNest(graph);
  do {
    FxSize index[6];
    for (size_t i = 0; i < 4; i++)
      index[i] = arrayOpenAxis(nest, &nest->groups[ARRAY_BATCH], padded, i, extents[i]);
    Square patch;
    for (int64_t y = 0; y < cpuPatch; y++)
      for (int64_t x = 0; x < cpuPatch; x++) {
        FxSize at[] = {index[0], index[3],
                       fxSizeAdd(fxSizeMul(index[1], fxNumber(cpuSquare)), fxNumber(y)),
                       fxSizeAdd(fxSizeMul(index[2], fxNumber(cpuSquare)), fxNumber(x))};
        patch[y][x] = arrayConvert(nest, arrayEvaluate(nest, padded, at, nullptr), FX_F32);
      }
    storeTransformed(nest, transformPatch, patch, cpuPatch, cpuPatch, patches, index);
  } while (arrayRefine(nest));
  return nest;
}

// Adds the step that transforms all patches. Returns a matrix for each point.
static CpuMatrix transformPatches(CpuSchedule *schedule, ArrayNode *input, FxSize *squares) {
  FxSize extents[] = {input->shape[0], squaresAlong(input, 2), squaresAlong(input, 3),
                      input->shape[1]};
  *squares = fxSizeProduct(extents, 3);
  FxSize pitch = cpuSpreadPitch(extents[3]), line = fxSizeMul(extents[2], pitch);
  FxSize plane = cpuSpreadPitch(fxSizeMul(*squares, pitch));
  ArrayNode all = {
      .dtype = FX_F32, .rank = 2, .shape = (FxSize[]){fxNumber(cpuPatch * cpuPatch), plane}};
  FxSize strides[] = {fxSizeMul(extents[1], line),          line, pitch, fxNumber(1),
                      fxSizeMul(plane, fxNumber(cpuPatch)), plane};
  ArrayTensor patches = {cpuAllocate(schedule, &all, nullptr)->buffer, FX_F32, FX_COUNT(strides),
                         strides};

  // The last squares may overhang.
  FxSize reach[] = {extents[0], extents[3], {}, {}}, low[4] = {};
  for (size_t i = 2; i < 4; i++)
    reach[i] = fxSizeAdd(fxSizeMul(extents[i - 1], fxNumber(cpuSquare)), fxNumber(taps - 1));
  ArrayNode zero = {ARRAY_CONSTANT, .dtype = input->dtype};
  ArrayNode padded = {ARRAY_PAD,
                      .dtype = input->dtype,
                      .rank = 4,
                      .operandCount = 2,
                      .shape = reach,
                      .starts = low,
                      .operands = (ArrayNode *[]){input, &zero}};
  ArrayNest *nest = storePatches(schedule->graph, &padded, extents, &patches);
  CpuSwaps swaps = cpuTransposeOperands(schedule, nest, arrayInnermost(&nest->groups[ARRAY_BATCH]));
  cpuAddMap(schedule,
            swaps.count ? storePatches(schedule->graph, &padded, extents, &patches) : nest, 0);
  cpuUndoSwaps(swaps);

  FxSize bytes = fxNumber(sizeof(float));
  return (CpuMatrix){cpuTouch(schedule, patches.buffer),
                     0,
                     cpuWord(schedule, fxSizeMul(pitch, bytes)),
                     bytes.constant,
                     {{cpuPatch * cpuPatch}, {cpuWord(schedule, fxSizeMul(plane, bytes))}}};
}

// A kernel that transforms rows of a panel, from the scratch CPU_SCORES to CPU_PACKED: filters into
// points, or points into lines of pixels.
static CpuCall transformPanel(CpuSchedule *schedule, bool isFilter) {
  int64_t width = cpuWinogradUnits * cpuLanes(schedule->machine, FX_F32);
  FxSize one = fxNumber(1), pitch = cpuParameter(schedule->graph, CPU_PACKED_PITCH);
  FxSize ofPoints[] = {fxNumber(width), one, fxSizeMul(pitch, fxNumber(cpuPatch)), pitch};
  FxSize ofFilters[] = {fxNumber(taps * taps * width), one, fxNumber(taps * width),
                        fxNumber(width)};
  FxSize ofPixels[] = {fxNumber(cpuSquare * width), one,
                       fxNumber(cpuTransformedSquares * cpuSquare * width), fxNumber(width)};
  ArrayTensor from = {~(int64_t)CPU_SCORES, FX_F32, 4, isFilter ? ofFilters : ofPoints};
  ArrayTensor into = {~(int64_t)CPU_PACKED, FX_F32, 4, isFilter ? ofPoints : ofPixels};
  ArrayNest *nest = arrayNest(schedule->graph);
  FxSize index[4] = {arrayOpenAxis(nest, &nest->groups[ARRAY_BATCH], nest, 0, pitch)};
  index[1] = arrayOpenAxis(nest, &nest->groups[ARRAY_BATCH], nest, 1, fxNumber(width));
  int64_t side = isFilter ? taps : cpuPatch;
  Square square;
  for (int64_t y = 0; y < side; y++)
    for (int64_t x = 0; x < side; x++)
      square[y][x] =
          arrayLoad(nest, &from, (FxSize[]){index[0], index[1], fxNumber(y), fxNumber(x)}, nullptr);
  ArrayExpr *sum = storeTransformed(nest, isFilter ? transformFilter : transformBack, square, side,
                                    isFilter ? cpuPatch : cpuSquare, &into, index);
  if (!isFilter) {
    ArrayExpr *isFinite = arrayExpr(
        nest,
        (ArrayExpr){ARRAY_LT, .dtype = FX_BOOL,
                    .operands = {arrayApply(nest, ARRAY_ABS, sum, nullptr), real(nest, INFINITY)}});
    ArrayExpr check = {ARRAY_CHECK, .dtype = FX_BOOL, .operands = {isFinite}, .integer = cpuRetry};
    nest->root = arrayApply(nest, ARRAY_AFTER, nest->root, arrayExpr(nest, check));
  }
  cpuArrangeRows(nest, schedule->machine);
  return cpuAddCall(schedule, nest);
}

// For each pair of channels, in the time of one product.
static bool isFaster(const ArrayNode *input, const ArrayNode *product) {
  constexpr double filterCost = 160;
  double squares = arrayEstimate(input->shape[0]) * arrayEstimate(squaresAlong(input, 2)) *
                   arrayEstimate(squaresAlong(input, 3));
  double inputs = arrayEstimate(input->shape[1]), outputs = arrayEstimate(product->shape[1]);
  double transforms = 250 / inputs + 250 / outputs;
  return fmin(inputs, outputs) >= leastChannels &&
         (cpuPatch * cpuPatch + transforms) * fmax(squares, 4) + filterCost <
             taps * taps * arrayEstimate(product->shape[2]);
}

bool cpuScheduleWinograd(CpuSchedule *schedule, CpuEpilogue *epilogue) {
  const ArrayNode *product = epilogue->sums.node;
  ArrayNode *input = product->convolution->input;
  CpuOperand filters = {product->operands[0], false};
  if (!product->convolution->isPlain3x3 || product->dtype != FX_F32 || !isFaster(input, product))
    return false;
  CpuPlacement ofFilters = cpuPlace(schedule, filters);
  ArrayNode copy = *filters.node;
  if (!ofFilters.isStrided || !fxSizeIs(ofFilters.depthStride, 1)) {
    copy.tensor = cpuScheduleMap(schedule, filters.node, cpuAllocate(schedule, &copy, nullptr));
    ofFilters = cpuPlace(schedule, (CpuOperand){&copy, false});
  }
  CpuSwaps swaps = cpuAlignEpilogue(schedule, epilogue);
  FxSize squares, panel = fxNumber(cpuWinogradUnits * cpuLanes(schedule->machine, FX_F32));
  CpuMatrix patches = transformPatches(schedule, input, &squares);
  epilogue->rowGranule = 1;
  CpuStep step = {CPU_STEP_WINOGRAD, 1, cpuWord(schedule, product->shape[1])};
  step.call = cpuAddCall(schedule, cpuEpilogue(schedule, epilogue, &step));
  step.winograd.product =
      (CpuProduct){patches, cpuWord(schedule, squares), cpuWord(schedule, input->shape[1]),
                   cpuTiles(schedule, (CpuTileShape){FX_F32, FX_F32, .depthStride = sizeof(float)},
                            squares, panel)};
  step.winograd.pack = cpuPack(schedule, ofFilters, FX_F32, false);
  step.winograd.filters = transformPanel(schedule, true);
  step.winograd.outputs = transformPanel(schedule, false);
  step.winograd.height = cpuWord(schedule, fxSizeSub(input->shape[2], fxNumber(taps - 1)));
  step.winograd.width = cpuWord(schedule, fxSizeSub(input->shape[3], fxNumber(taps - 1)));
  cpuAddStep(schedule, step);
  cpuUndoSwaps(swaps);
  return true;
}
