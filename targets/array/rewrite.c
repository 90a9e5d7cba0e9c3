// The larger device ops in terms of nodes.
#include "targets/array/graph.h"

#include <math.h>
#include <string.h>

// A longer reduction runs in stages, which gives threads their shares and keeps sums accurate.
static constexpr double longestReduction = 32768;
static constexpr int64_t reductionChunk = 4096;
// Windows with up to this many elements are unrolled.
static constexpr int64_t largestUnrolledWindow = 49;
// A matrix with up to this many multiplications would spend its time on starting a tile.
static constexpr double largestUntiledProduct = 512;
// For cutting up the depth of a product that is otherwise small.
static constexpr double leastPieceDepth = 1024;
static constexpr double mostPieces = 256;

static ArrayNode *reduceAtOnce(ArrayGraph *graph, ArrayNode *x, ArrayOpcode combine, size_t count,
                               const int64_t *axes, bool isUnrolled) {
  FxSize shape[arrayMostAxes];
  ArrayNode node = {ARRAY_REDUCE,   combine,           x->dtype,           .isUnrolled = isUnrolled,
                    .shape = shape, .operandCount = 1, .axisCount = count, .operands = &x,
                    .axes = axes};
  for (size_t i = 0; i < x->rank; i++)
    if (!arrayHasAxis(&node, i))
      shape[node.rank++] = x->shape[i];
  return arrayNode(graph, node);
}

// Views `axis` of `x` as `outer` runs of `inner`, which together must be as long.
static ArrayNode *splitAxis(ArrayGraph *graph, ArrayNode *x, size_t axis, FxSize outer,
                            FxSize inner) {
  FxSize shape[arrayMostAxes];
  for (size_t i = 0; i < x->rank; i++)
    shape[i + (i > axis)] = x->shape[i];
  shape[axis] = outer;
  shape[axis + 1] = inner;
  return arrayReshape(graph, x, x->rank + 1, shape);
}

// Shortens `axis` of `x` by reducing chunks of it.
static ArrayNode *reduceChunks(ArrayGraph *graph, ArrayNode *x, ArrayOpcode combine, int64_t axis) {
  FxSize shape[arrayMostAxes], low[arrayMostAxes] = {}, chunk = fxNumber(reductionChunk);
  FxSize chunks = fxSizeCeilDiv(x->shape[axis], reductionChunk);
  memcpy(shape, x->shape, x->rank * sizeof *shape);
  shape[axis] = fxSizeMul(chunks, chunk);
  ArrayNode *padded =
      arrayPad(graph, x, arrayNode(graph, arrayIdentity(combine, x->dtype)), shape, low);
  return reduceAtOnce(graph, splitAxis(graph, padded, axis, chunks, chunk), combine, 1,
                      &(int64_t){axis + 1}, false);
}

ArrayNode *arrayReduce(ArrayGraph *graph, ArrayNode *x, ArrayOpcode combine, size_t count,
                       const int64_t *axes) {
  if (!count)
    return x;
  double length = 1, inner = 1;
  size_t outerCount = count;
  for (size_t i = count; i--;) {
    length *= arrayEstimate(x->shape[axes[i]]);
    if (inner < reductionChunk / 16.0) {
      inner = length;
      outerCount = i;
    }
  }
  FxSize longest = x->shape[axes[outerCount]];
  // A symbolic size may be any length; where it leaves few results, nothing else would be shared.
  bool mayBeLong = longest.terms && arrayElements(x) < 4 * length;
  if (length <= longestReduction && !mayBeLong)
    return reduceAtOnce(graph, x, combine, count, axes, false);

  bool isChunked = arrayEstimate(longest) > longestReduction || (mayBeLong && !outerCount);
  size_t left = outerCount + (isChunked || !outerCount);
  ArrayNode *partial = isChunked ? reduceChunks(graph, x, combine, axes[outerCount]) : x;
  if (left < count)
    partial = reduceAtOnce(graph, partial, combine, count - left, axes + left, false);
  partial->isStored |= partial != x;
  return reduceAtOnce(graph, partial, combine, left, axes, false);
}

// Reduces the last `count` axes, which are those of a window.
static ArrayNode *reduceWindow(ArrayGraph *graph, ArrayNode *x, ArrayOpcode combine, size_t count) {
  int64_t axes[arrayMostAxes];
  for (size_t i = 0; i < count; i++)
    axes[i] = (int64_t)(x->rank - count + i);
  FxSize elements = fxSizeProduct(x->shape + x->rank - count, count);
  bool isUnrolled = !elements.terms && elements.constant <= largestUnrolledWindow;
  return reduceAtOnce(graph, x, combine, count, axes, isUnrolled);
}

// Slides a window over the axes from `first` on. They come out as `positions`, then the window's.
static ArrayNode *slideWindow(ArrayGraph *graph, ArrayNode *x, ArrayNode *outside, size_t first,
                              const FxSize *positions, ArrayWindow window) {
  FxSize reach[arrayMostAxes], low[arrayMostAxes] = {}, shape[arrayMostAxes];
  int64_t axes[arrayMostAxes], steps[arrayMostAxes];
  size_t count = x->rank - first;
  for (size_t i = 0; i < x->rank; i++) {
    reach[i] = shape[i] = x->shape[i];
    axes[i] = (int64_t)i;
    steps[i] = 1;
  }
  for (size_t i = 0; i < count; i++) {
    size_t position = first + i, offset = x->rank + i;
    shape[position] = positions[i];
    shape[offset] = window.extents[i];
    axes[offset] = (int64_t)position;
    steps[position] = window.strides[i];
    steps[offset] = window.dilations[i];
    low[position] = window.low[i];
    FxSize last = fxSizeAdd(fxSizeMul(positions[i], fxNumber(window.strides[i])),
                            fxSizeMul(window.extents[i], fxNumber(window.dilations[i])));
    reach[position] = fxSizeAdd(last, fxNumber(1 - window.strides[i] - window.dilations[i]));
  }
  ArrayNode *padded = arrayPad(graph, x, outside, reach, low);
  return arrayView(graph, padded, x->rank + count, shape, axes, steps, nullptr);
}

ArrayNode *arrayWindowReduce(ArrayGraph *graph, ArrayNode *x, ArrayOpcode combine,
                             const FxSize *shape, ArrayWindow window) {
  ArrayNode *identity = arrayNode(graph, arrayIdentity(combine, x->dtype));
  return reduceWindow(graph, slideWindow(graph, x, identity, 0, shape, window), combine, x->rank);
}

// Multiplies two operands, each viewed as `shape` along its own `axes`.
static ArrayNode *multiplyViews(ArrayGraph *graph, FxDtype dtype, size_t rank, const FxSize *shape,
                                ArrayNode *a, const int64_t *axesOfA, ArrayNode *b,
                                const int64_t *axesOfB) {
  a = arrayCast(graph, arrayView(graph, a, rank, shape, axesOfA, nullptr, nullptr), dtype);
  b = arrayCast(graph, arrayView(graph, b, rank, shape, axesOfB, nullptr, nullptr), dtype);
  return arrayBinary(graph, dtype == FX_BOOL ? ARRAY_AND : ARRAY_MUL, a, b);
}

// A matmul as a plain reduction.
static ArrayNode *sumProducts(ArrayGraph *graph, ArrayNode *a, ArrayNode *b, FxDtype dtype) {
  int64_t last = (int64_t)a->rank - 1, axesOfA[arrayMostAxes], axesOfB[arrayMostAxes];
  FxSize shape[arrayMostAxes];
  memcpy(shape, a->shape, a->rank * sizeof *shape);
  shape[last] = b->shape[last];
  shape[last + 1] = a->shape[last];
  for (int64_t i = 0; i <= last; i++)
    axesOfA[i] = axesOfB[i] = i;
  axesOfA[last] = axesOfB[last - 1] = -1;
  axesOfA[last + 1] = last;
  axesOfB[last + 1] = last - 1;
  ArrayNode *products = multiplyViews(graph, dtype, a->rank + 1, shape, a, axesOfA, b, axesOfB);
  return arrayReduce(graph, products, dtype == FX_BOOL ? ARRAY_OR : ARRAY_ADD, 1,
                     &(int64_t){last + 1});
}

static ArrayNode *multiply(ArrayGraph *graph, ArrayNode *a, ArrayNode *b, FxDtype dtype) {
  size_t last = a->rank - 1;
  FxSize shape[arrayMostAxes];
  memcpy(shape, a->shape, a->rank * sizeof *shape);
  shape[last] = b->shape[last];
  double depth = arrayEstimate(a->shape[last]);
  double sums = arrayEstimate(shape[last - 1]) * arrayEstimate(shape[last]);
  if ((dtype != FX_F32 && dtype != FX_F64) || !fxDtypeIsFloat(a->dtype) || depth <= 1 ||
      sums <= 1 || depth * sums <= largestUntiledProduct)
    return sumProducts(graph, a, b, dtype);
  return arrayNode(graph, (ArrayNode){ARRAY_MATMUL, .dtype = dtype, .rank = a->rank, .shape = shape,
                                      .operandCount = 2, .operands = (ArrayNode *[]){a, b}});
}

// Into how many pieces to cut a depth that starts with the axes `outer` and `next`.
static int64_t pieceCount(FxSize depth, FxSize outer, FxSize next) {
  if (depth.terms || outer.terms || next.terms || !outer.constant)
    return 1;
  int64_t count = (int64_t)fmin(arrayEstimate(depth) / leastPieceDepth, mostPieces);
  while (count > 1 && outer.constant % count &&
         (count % outer.constant || next.constant % (count / outer.constant)))
    count--;
  return count;
}

// Sums the products of pieces of the depth. Each fits the cache, and threads can share them.
static ArrayNode *multiplyInPieces(ArrayGraph *graph, ArrayNode *a, ArrayNode *b, FxDtype dtype,
                                   int64_t count) {
  if (count < 4)
    return multiply(graph, a, b, dtype);
  int64_t last = (int64_t)a->rank - 1, order[arrayMostAxes];
  FxSize pieces = fxNumber(count), depth = fxSizeFloorDiv(a->shape[last], pieces);
  for (int64_t i = 0; i <= last + 1; i++)
    order[i] = i == last - 1 ? last : i == last ? last - 1 : i;
  a = arrayTranspose(graph, splitAxis(graph, a, last, pieces, depth), order);
  b = splitAxis(graph, b, last - 1, pieces, depth);
  return arrayReduce(graph, multiply(graph, a, b, dtype), ARRAY_ADD, 1, &(int64_t){last - 1});
}

ArrayNode *arrayMatmul(ArrayGraph *graph, ArrayNode *a, ArrayNode *b, FxDtype dtype) {
  FxSize depth = a->shape[a->rank - 1];
  double side = fmax(arrayEstimate(a->shape[a->rank - 2]), arrayEstimate(b->shape[a->rank - 1]));
  bool isDeep = fxDtypeIsFloat(dtype) && 16 * side <= arrayEstimate(depth);
  return multiplyInPieces(graph, a, b, dtype, isDeep ? pieceCount(depth, depth, fxNumber(1)) : 1);
}

// `x`, read from a row-major copy.
static ArrayNode *storeInOrder(ArrayGraph *graph, ArrayNode *x) {
  FxSize count = fxSizeProduct(x->shape, x->rank);
  ArrayNode *flat = arrayReshape(graph, x, 1, &count);
  flat->isStored = true;
  return arrayReshape(graph, flat, x->rank, x->shape);
}

// With one channel to a group there is nothing to tile. `patches` is [N, G, positions, window].
static ArrayNode *convolveDepthwise(ArrayGraph *graph, ArrayNode *patches, ArrayNode *weight,
                                    FxDtype dtype, FxSize outputsPerGroup) {
  size_t spatial = weight->rank - 2, rank = 3 + 2 * spatial;
  FxSize shape[arrayMostAxes] = {patches->shape[0], patches->shape[1], outputsPerGroup};
  int64_t patchAxes[arrayMostAxes] = {0, 1, -1}, order[arrayMostAxes];
  int64_t weightAxes[arrayMostAxes] = {-1, (int64_t)spatial, (int64_t)spatial + 1};
  for (size_t i = 3; i < rank; i++) {
    shape[i] = patches->shape[i - 1];
    patchAxes[i] = (int64_t)i - 1;
    weightAxes[i] = i < 3 + spatial ? -1 : (int64_t)(i - spatial - 3);
  }
  for (size_t i = 0; i < spatial + 2; i++)
    order[i] = (int64_t)((i + 2) % (spatial + 2));
  // The weights are copied with their channels last, so that vectors can run along those.
  FxSize split[arrayMostAxes] = {shape[1], outputsPerGroup};
  memcpy(split + 2, weight->shape + 2, spatial * sizeof *split);
  weight = arrayTranspose(graph, arrayReshape(graph, weight, spatial + 2, split), order);
  weight = storeInOrder(graph, weight);
  ArrayNode *products =
      multiplyViews(graph, dtype, rank, shape, patches, patchAxes, weight, weightAxes);
  return reduceWindow(graph, products, ARRAY_ADD, spatial);
}

// Where the outputs of a group are too few to fill a vector, its input channels may.
static bool wantsChannelsInside(const ArrayNode *weight, FxSize outputs) {
  constexpr int64_t vector = 8;
  size_t spatial = weight->rank - 2;
  FxSize channels = weight->shape[1];
  return spatial <= 3 && !fxSizeIs(fxSizeProduct(weight->shape + 2, spatial), 1) &&
         !outputs.terms && outputs.constant < vector && !channels.terms &&
         channels.constant % vector == 0;
}

// Turns `patches` from [N, G, C, positions, window] into [G, depth, N, positions], and `weight`
// into [outputs, depth]. The depth is C and then the window, or the window and then C.
static void orderDepth(ArrayGraph *graph, ArrayNode **patches, ArrayNode **weight,
                       bool areChannelsInside) {
  int64_t spatial = (int64_t)(*weight)->rank - 2, channels = areChannelsInside ? 1 + spatial : 1;
  int64_t ofPatches[arrayMostAxes] = {1}, ofWeight[arrayMostAxes] = {};
  ofPatches[channels] = 2;
  ofWeight[channels] = 1;
  for (int64_t i = 0; i < spatial; i++) {
    ofPatches[2 + i - areChannelsInside] = 3 + spatial + i;
    ofWeight[2 + i - areChannelsInside] = 2 + i;
    ofPatches[3 + spatial + i] = 3 + i;
  }
  *patches = arrayTranspose(graph, *patches, ofPatches);
  *weight = arrayTranspose(graph, *weight, ofWeight);
}

ArrayNode *arrayConv(ArrayGraph *graph, ArrayNode *x, ArrayNode *weight, FxDtype dtype,
                     const FxSize *shape, int64_t groups, ArrayWindow window) {
  size_t spatial = x->rank - 2;
  FxSize groupCount = fxNumber(groups), outputs = fxSizeFloorDiv(shape[1], groupCount);
  ArrayNode *patches =
      slideWindow(graph, x, arrayConstant(graph, x->dtype, 0), 2, shape + 2, window);
  ArrayConvolution convolution = {patches->operands ? patches->operands[0] : nullptr,
                                  spatial == 2 && groups == 1};
  for (size_t i = 0; i < spatial; i++)
    convolution.isPlain3x3 &=
        fxSizeIs(window.extents[i], 3) && window.strides[i] == 1 && window.dilations[i] == 1;
  if (groups > 1 && fxSizeIs(weight->shape[1], 1))
    return arrayReshape(graph, convolveDepthwise(graph, patches, weight, dtype, outputs), x->rank,
                        shape);

  FxSize depth = fxSizeProduct(weight->shape + 1, spatial + 1), channels = weight->shape[1];
  FxSize pixels = fxSizeProduct(shape + 2, spatial);
  bool isSmall = arrayEstimate(pixels) <= largestUnrolledWindow;
  // The gradient of a depthwise weight. Its long sums are quickest without edges, and along rows.
  bool isUntiled = isSmall && groups > 1 && fxSizeIs(outputs, 1);
  if (isUntiled && convolution.input) {
    patches = arrayView(graph, storeInOrder(graph, convolution.input), patches->rank,
                        patches->shape, patches->axes, patches->steps, nullptr);
    weight = storeInOrder(graph, weight);
  }
  if (!isSmall && wantsChannelsInside(weight, outputs)) {
    convolution.isPlain3x3 = false;
    convolution.innerChannels = channels.constant;
  }
  patches = splitAxis(graph, patches, 1, groupCount, channels);
  orderDepth(graph, &patches, &weight, convolution.innerChannels);
  patches =
      arrayReshape(graph, patches, 3, (FxSize[]){groupCount, depth, fxSizeMul(shape[0], pixels)});
  weight = arrayReshape(graph, weight, 3, (FxSize[]){groupCount, outputs, depth});
  // Few positions of a large window are the mark of a weight's gradient.
  bool isDeep =
      isSmall && arrayEstimate(fxSizeProduct(window.extents, spatial)) > largestUnrolledWindow;
  int64_t pieces = isDeep ? pieceCount(depth, channels, *window.extents) : 1;
  ArrayNode *product = isUntiled ? sumProducts(graph, weight, patches, dtype)
                                 : multiplyInPieces(graph, weight, patches, dtype, pieces);
  ArrayNode *matmul = product->op == ARRAY_REDUCE ? product->operands[0] : product;
  if (matmul->op == ARRAY_MATMUL && convolution.input)
    matmul->convolution = fxArenaCopy(graph->arena, &convolution, sizeof convolution);
  product = arrayReshape(graph, product, 3, (FxSize[]){shape[1], shape[0], pixels});
  return arrayReshape(graph, arrayTranspose(graph, product, (int64_t[]){1, 0, 2}), x->rank, shape);
}

// Each element becomes the first of a padded run. What overhangs the end is for `arrayPad` to crop.
ArrayNode *arrayDilate(ArrayGraph *graph, ArrayNode *x, ArrayNode *value,
                       const int64_t *dilations) {
  FxSize single[arrayMostAxes], runs[arrayMostAxes], shape[arrayMostAxes], low[arrayMostAxes] = {};
  bool isDilated = false;
  for (size_t i = 0; i < x->rank; i++) {
    single[2 * i] = runs[2 * i] = x->shape[i];
    single[2 * i + 1] = fxNumber(1);
    runs[2 * i + 1] = fxNumber(dilations[i]);
    shape[i] = fxSizeMul(x->shape[i], runs[2 * i + 1]);
    isDilated |= dilations[i] != 1;
  }
  if (!isDilated)
    return x;
  ArrayNode *padded =
      arrayPad(graph, arrayReshape(graph, x, 2 * x->rank, single), value, runs, low);
  ArrayNode *spread = arrayReshape(graph, padded, x->rank, shape);
  spread->isStored = true;
  return spread;
}

ArrayNode *arrayArgsort(ArrayGraph *graph, ArrayNode *x, int64_t axis, bool descending) {
  int64_t swap[arrayMostAxes], last = (int64_t)x->rank - 1;
  for (int64_t i = 0; i <= last; i++)
    swap[i] = i == axis ? last : i == last ? axis : i;
  ArrayNode *keys = arrayTranspose(graph, x, swap);
  keys = arrayCast(graph, keys, fxDtypeIsFloat(x->dtype) ? FX_F64 : FX_I64);
  ArrayNode *order = arrayNode(graph, (ArrayNode){ARRAY_ARGSORT, .dtype = FX_I64, .rank = x->rank,
                                                  .shape = keys->shape, .operandCount = 1,
                                                  .operands = &keys, .integer = descending});
  return arrayTranspose(graph, order, swap);
}

static ArrayNode *repeatHeads(ArrayGraph *graph, ArrayNode *x, FxSize heads) {
  if (fxSizeEqual(heads, x->shape[1]))
    return x;
  const FxSize *from = x->shape;
  FxSize shape[] = {from[0], from[1], fxSizeFloorDiv(heads, from[1]), from[2], from[3]};
  ArrayNode *repeated =
      arrayView(graph, x, 5, shape, (int64_t[]){0, 1, -1, 2, 3}, nullptr, nullptr);
  return arrayReshape(graph, repeated, 4, (FxSize[]){from[0], heads, from[2], from[3]});
}

ArrayNode *arrayAttention(ArrayGraph *graph, ArrayNode attention) {
  ArrayNode *operands[4];
  for (size_t i = 0; i < attention.operandCount; i++)
    operands[i] = repeatHeads(graph, attention.operands[i], attention.shape[1]);
  attention.op = ARRAY_ATTENTION;
  attention.operands = operands;
  return arrayNode(graph, attention);
}
