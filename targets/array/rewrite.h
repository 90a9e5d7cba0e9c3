// The parts of rewrite.c that convolutions are made of.
#pragma once

#include "targets/array/graph.h"

// Views `axis` of `x` as `outer` runs of `inner`, which together must be as long.
ArrayNode *arraySplitAxis(ArrayGraph *graph, ArrayNode *x, size_t axis, FxSize outer, FxSize inner);

// A window slides over the axes from `first` on. This pads or crops them to what it reaches.
ArrayNode *arrayPadForWindow(ArrayGraph *graph, ArrayNode *x, ArrayNode *outside, size_t first,
                             const FxSize *positions, ArrayWindow window);
// Those axes come out as `positions`, and then the window's.
ArrayNode *arraySlideWindow(ArrayGraph *graph, ArrayNode *padded, size_t first,
                            const FxSize *positions, ArrayWindow window);
// Reduces the last `count` axes, which are those of a window.
ArrayNode *arrayReduceWindow(ArrayGraph *graph, ArrayNode *x, ArrayOpcode combine, size_t count);

// Multiplies two operands, each viewed as `shape` along its own `axes`.
ArrayNode *arrayMultiplyViews(ArrayGraph *graph, FxDtype dtype, size_t rank, const FxSize *shape,
                              ArrayNode *a, const int64_t *axesOfA, ArrayNode *b,
                              const int64_t *axesOfB);
// A matmul as a plain reduction.
ArrayNode *arraySumProducts(ArrayGraph *graph, ArrayNode *a, ArrayNode *b, FxDtype dtype);
// Into how many pieces to cut a depth that starts with the axes `outer` and `next`.
int64_t arrayPieceCount(FxSize depth, FxSize outer, FxSize next);
// Sums the products of pieces of the depth. Each fits the cache, and threads can share them.
ArrayNode *arrayMultiplyInPieces(ArrayGraph *graph, ArrayNode *a, ArrayNode *b, FxDtype dtype,
                                 int64_t count);
