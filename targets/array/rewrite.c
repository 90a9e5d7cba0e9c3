// The larger device ops in terms of nodes.
#include "targets/array/rewrite.h"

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

ArrayNode *arraySplitAxis(ArrayGraph *graph, ArrayNode *x, size_t axis, FxSize outer,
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
  return reduceAtOnce(graph, arraySplitAxis(graph, padded, axis, chunks, chunk), combine, 1,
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

ArrayNode *arrayReduceWindow(ArrayGraph *graph, ArrayNode *x, ArrayOpcode combine, size_t count) {
  int64_t axes[arrayMostAxes];
  for (size_t i = 0; i < count; i++)
    axes[i] = (int64_t)(x->rank - count + i);
  FxSize elements = fxSizeProduct(x->shape + x->rank - count, count);
  bool isUnrolled = !elements.terms && elements.constant <= largestUnrolledWindow;
  return reduceAtOnce(graph, x, combine, count, axes, isUnrolled);
}

ArrayNode *arrayPadForWindow(ArrayGraph *graph, ArrayNode *x, ArrayNode *outside, size_t first,
                             const FxSize *positions, ArrayWindow window) {
  FxSize reach[arrayMostAxes], low[arrayMostAxes] = {};
  memcpy(reach, x->shape, first * sizeof *reach);
  for (size_t i = 0; first + i < x->rank; i++) {
    low[first + i] = window.low[i];
    FxSize last = fxSizeAdd(fxSizeMul(positions[i], fxNumber(window.strides[i])),
                            fxSizeMul(window.extents[i], fxNumber(window.dilations[i])));
    reach[first + i] = fxSizeAdd(last, fxNumber(1 - window.strides[i] - window.dilations[i]));
  }
  return arrayPad(graph, x, outside, reach, low);
}

ArrayNode *arraySlideWindow(ArrayGraph *graph, ArrayNode *padded, size_t first,
                            const FxSize *positions, ArrayWindow window) {
  FxSize shape[arrayMostAxes];
  int64_t axes[arrayMostAxes], steps[arrayMostAxes];
  size_t count = padded->rank - first;
  for (size_t i = 0; i < padded->rank; i++) {
    shape[i] = i < first ? padded->shape[i] : positions[i - first];
    axes[i] = (int64_t)i;
    steps[i] = i < first ? 1 : window.strides[i - first];
  }
  for (size_t i = 0; i < count; i++) {
    shape[padded->rank + i] = window.extents[i];
    axes[padded->rank + i] = (int64_t)(first + i);
    steps[padded->rank + i] = window.dilations[i];
  }
  return arrayView(graph, padded, padded->rank + count, shape, axes, steps, nullptr);
}

ArrayNode *arrayWindowReduce(ArrayGraph *graph, ArrayNode *x, ArrayOpcode combine,
                             const FxSize *shape, ArrayWindow window) {
  ArrayNode *identity = arrayNode(graph, arrayIdentity(combine, x->dtype));
  ArrayNode *padded = arrayPadForWindow(graph, x, identity, 0, shape, window);
  return arrayReduceWindow(graph, arraySlideWindow(graph, padded, 0, shape, window), combine,
                           x->rank);
}

ArrayNode *arrayMultiplyViews(ArrayGraph *graph, FxDtype dtype, size_t rank, const FxSize *shape,
                              ArrayNode *a, const int64_t *axesOfA, ArrayNode *b,
                              const int64_t *axesOfB) {
  a = arrayCast(graph, arrayView(graph, a, rank, shape, axesOfA, nullptr, nullptr), dtype);
  b = arrayCast(graph, arrayView(graph, b, rank, shape, axesOfB, nullptr, nullptr), dtype);
  return arrayBinary(graph, dtype == FX_BOOL ? ARRAY_AND : ARRAY_MUL, a, b);
}

ArrayNode *arraySumProducts(ArrayGraph *graph, ArrayNode *a, ArrayNode *b, FxDtype dtype) {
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
  ArrayNode *products =
      arrayMultiplyViews(graph, dtype, a->rank + 1, shape, a, axesOfA, b, axesOfB);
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
    return arraySumProducts(graph, a, b, dtype);
  return arrayNode(graph, (ArrayNode){ARRAY_MATMUL, .dtype = dtype, .rank = a->rank, .shape = shape,
                                      .operandCount = 2, .operands = (ArrayNode *[]){a, b}});
}

int64_t arrayPieceCount(FxSize depth, FxSize outer, FxSize next) {
  if (depth.terms || outer.terms || next.terms || !outer.constant)
    return 1;
  int64_t count = (int64_t)fmin(arrayEstimate(depth) / leastPieceDepth, mostPieces);
  while (count > 1 && outer.constant % count &&
         (count % outer.constant || next.constant % (count / outer.constant)))
    count--;
  return count;
}

ArrayNode *arrayMultiplyInPieces(ArrayGraph *graph, ArrayNode *a, ArrayNode *b, FxDtype dtype,
                                 int64_t count) {
  if (count < 4)
    return multiply(graph, a, b, dtype);
  int64_t last = (int64_t)a->rank - 1, order[arrayMostAxes];
  FxSize pieces = fxNumber(count), depth = fxSizeFloorDiv(a->shape[last], pieces);
  for (int64_t i = 0; i <= last + 1; i++)
    order[i] = i == last - 1 ? last : i == last ? last - 1 : i;
  a = arrayTranspose(graph, arraySplitAxis(graph, a, last, pieces, depth), order);
  b = arraySplitAxis(graph, b, last - 1, pieces, depth);
  return arrayReduce(graph, multiply(graph, a, b, dtype), ARRAY_ADD, 1, &(int64_t){last - 1});
}

ArrayNode *arrayMatmul(ArrayGraph *graph, ArrayNode *a, ArrayNode *b, FxDtype dtype) {
  FxSize depth = a->shape[a->rank - 1];
  double side = fmax(arrayEstimate(a->shape[a->rank - 2]), arrayEstimate(b->shape[a->rank - 1]));
  bool isDeep = fxDtypeIsFloat(dtype) && 16 * side <= arrayEstimate(depth);
  return arrayMultiplyInPieces(graph, a, b, dtype,
                               isDeep ? arrayPieceCount(depth, depth, fxNumber(1)) : 1);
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
