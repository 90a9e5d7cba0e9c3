// A convolution as a matmul of its weight and its windows, or as plain sums where that is too small
// to tile.
#include "targets/array/rewrite.h"

#include <string.h>

// The narrowest vectors that matter have so many lanes.
static constexpr int64_t vector = 8;
// A result with up to this many positions may be the gradient of a weight.
static constexpr double largestWeight = 49;

// The operands of a convolution, and its result.
typedef struct Convolution {
  ArrayGraph *graph;
  ArrayNode *padded, *weight;
  ArrayWindow window;
  size_t spatial;
  FxSize groups, channels, outputs; // The last two of each group.
  FxDtype dtype;
  const FxSize *shape;
} Convolution;

// `x`, read from a row-major copy.
static ArrayNode *storeInOrder(ArrayGraph *graph, ArrayNode *x) {
  FxSize count = fxSizeProduct(x->shape, x->rank);
  ArrayNode *flat = arrayReshape(graph, x, 1, &count);
  flat->isStored = true;
  return arrayReshape(graph, flat, x->rank, x->shape);
}

// Is [N, G, C, positions, window].
static ArrayNode *patchesOf(const Convolution *conv) {
  ArrayNode *patches =
      arraySlideWindow(conv->graph, conv->padded, 2, conv->shape + 2, conv->window);
  return arraySplitAxis(conv->graph, patches, 1, conv->groups, conv->channels);
}

// With one channel to a group there is nothing to tile. The products have the shape
// [N, G, outputs, positions, window].
static ArrayNode *convolveDepthwise(Convolution *conv) {
  ArrayGraph *graph = conv->graph;
  int64_t spatial = (int64_t)conv->spatial, rank = 3 + 2 * spatial;
  ArrayNode *patches = patchesOf(conv);
  FxSize shape[arrayMostAxes];
  int64_t patchAxes[arrayMostAxes], order[arrayMostAxes];
  int64_t weightAxes[arrayMostAxes] = {-1, spatial + 1, spatial + 2};
  for (int64_t i = 0; i < rank; i++) {
    shape[i] = i == 2 ? conv->outputs : patches->shape[i];
    patchAxes[i] = i == 2 ? -1 : i;
    weightAxes[i] = i < 3 ? weightAxes[i] : i < 3 + spatial ? -1 : i - 2 - spatial;
  }
  for (int64_t i = 0; i < spatial + 3; i++)
    order[i] = (i + 2) % (spatial + 3);
  // The weights are copied with their channels last, so that vectors can run along those.
  ArrayNode *weight = arraySplitAxis(graph, conv->weight, 0, conv->groups, conv->outputs);
  weight = storeInOrder(graph, arrayTranspose(graph, weight, order));
  ArrayNode *products =
      arrayMultiplyViews(graph, conv->dtype, rank, shape, patches, patchAxes, weight, weightAxes);
  return arrayReduceWindow(graph, products, ARRAY_ADD, spatial);
}

// Where the outputs of a group are too few to fill a vector, its input channels may.
static bool wantsChannelsInside(const Convolution *conv) {
  return conv->spatial <= 3 && !fxSizeIs(fxSizeProduct(conv->window.extents, conv->spatial), 1) &&
         !conv->outputs.terms && conv->outputs.constant < vector && !conv->channels.terms &&
         conv->channels.constant % vector == 0;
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

static bool isPlain3x3(const Convolution *conv) {
  bool isPlain = conv->spatial == 2 && fxSizeIs(conv->groups, 1);
  for (size_t i = 0; i < conv->spatial; i++)
    isPlain &= fxSizeIs(conv->window.extents[i], 3) && conv->window.strides[i] == 1 &&
               conv->window.dilations[i] == 1;
  return isPlain;
}

// Gives [N, G * outputs, all positions].
static ArrayNode *convolveByMatmul(Convolution *conv) {
  ArrayGraph *graph = conv->graph;
  FxSize depth = fxSizeProduct(conv->weight->shape + 1, conv->spatial + 1);
  FxSize pixels = fxSizeProduct(conv->shape + 2, conv->spatial), batch = conv->shape[0];
  bool isSmall = arrayEstimate(pixels) <= largestWeight;
  // The gradient of a depthwise weight. Its long sums are quickest without edges, and along rows.
  bool isUntiled = isSmall && !fxSizeIs(conv->groups, 1) && fxSizeIs(conv->outputs, 1);
  if (isUntiled) {
    conv->padded = storeInOrder(graph, conv->padded);
    conv->weight = storeInOrder(graph, conv->weight);
  }
  int64_t inner = !isSmall && wantsChannelsInside(conv) ? conv->channels.constant : 0;
  ArrayNode *patches = patchesOf(conv), *weight = conv->weight;
  orderDepth(graph, &patches, &weight, inner);
  patches =
      arrayReshape(graph, patches, 3, (FxSize[]){conv->groups, depth, fxSizeMul(batch, pixels)});
  weight = arrayReshape(graph, weight, 3, (FxSize[]){conv->groups, conv->outputs, depth});
  // Few positions of a large window are the mark of a weight's gradient.
  bool isDeep =
      isSmall && arrayEstimate(fxSizeProduct(conv->window.extents, conv->spatial)) > largestWeight;
  int64_t pieces = isDeep ? arrayPieceCount(depth, conv->channels, *conv->window.extents) : 1;
  ArrayNode *product = isUntiled
                           ? arraySumProducts(graph, weight, patches, conv->dtype)
                           : arrayMultiplyInPieces(graph, weight, patches, conv->dtype, pieces);
  ArrayNode *matmul = product->op == ARRAY_REDUCE ? product->operands[0] : product;
  ArrayConvolution facts = {conv->padded, !inner && isPlain3x3(conv), inner};
  if (matmul->op == ARRAY_MATMUL)
    matmul->convolution = fxArenaCopy(graph->arena, &facts, sizeof facts);
  product = arrayReshape(graph, product, 3, (FxSize[]){conv->shape[1], batch, pixels});
  return arrayTranspose(graph, product, (int64_t[]){1, 0, 2});
}

ArrayNode *arrayConv(ArrayGraph *graph, ArrayNode *x, ArrayNode *weight, FxDtype dtype,
                     const FxSize *shape, int64_t groups, ArrayWindow window) {
  ArrayNode *zero = arrayConstant(graph, x->dtype, 0);
  Convolution conv = {graph,
                      arrayPadForWindow(graph, x, zero, 2, shape + 2, window),
                      weight,
                      window,
                      x->rank - 2,
                      fxNumber(groups),
                      weight->shape[1],
                      fxSizeFloorDiv(shape[1], fxNumber(groups)),
                      dtype,
                      shape};
  bool isDepthwise = groups > 1 && fxSizeIs(conv.channels, 1);
  ArrayNode *sums = (isDepthwise ? convolveDepthwise : convolveByMatmul)(&conv);
  return arrayReshape(graph, sums, x->rank, shape);
}
