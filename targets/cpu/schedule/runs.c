// Neighbouring windows share loads, so they are best computed together: in long runs where they
// share most, and otherwise in pairs. A run across the rows of an image leaves each row a stream
// that the processor follows, which one along a row does not.
#include "targets/cpu/schedule/schedule.h"

#include <string.h>

static constexpr size_t leastSharedLoads = 9;
// The sums of a run and what they share fit into 16 registers.
static constexpr int64_t longestRun = 7;

size_t cpuCountLoads(const ArrayNest *nest) {
  size_t count = 0;
  FX_EACH (expr, nest->exprs) {
    if ((*expr)->loops)
      return 0;
    count += (*expr)->op == ARRAY_LOAD;
  }
  return count;
}

// The axis whose loop has `depth` others inside it, or the rank if no axis has just that loop.
static size_t axisAtDepth(CpuStored stored, size_t depth) {
  const ArrayLoops *loops = &stored.nest->groups[ARRAY_BATCH];
  for (size_t axis = 0; depth < loops->count && axis < stored.node->rank; axis++)
    if (fxSizeAsAtom(stored.index[axis]) == loops->items[loops->count - 1 - depth]->atom)
      return axis;
  return stored.node->rank;
}

// The longest run from `shortest` to `longest` that covers `extent` with little overlap, or 0.
static int64_t runLength(FxSize extent, int64_t shortest, int64_t longest) {
  for (int64_t length = longest; length >= shortest; length--)
    if (extent.terms
            ? fxSizeDivides(fxNumber(length), extent, &(FxSize){})
            : cpuRoundUp(extent.constant, length) - extent.constant <= extent.constant / 11)
      return length;
  return 0;
}

// The same nest in runs of `length` along `axis`. The last run may overlap the one before.
static ArrayNest *storeRuns(CpuStored single, size_t axis, int64_t length) {
  const ArrayNode *node = single.node;
  FxSize shape[arrayMostAxes], index[arrayMostAxes];
  memcpy(shape, node->shape, node->rank * sizeof *shape);
  shape[axis] = fxSizeCeilDiv(shape[axis], length);
  bool isWhole = fxSizeDivides(fxNumber(length), node->shape[axis], &(FxSize){});
  ArrayNode runs = {.rank = node->rank, .shape = shape};
  ArrayNest *nest = arrayNest(single.nest->graph);
  do {
    cpuOpenAxes(nest, &runs, index);
    FxSize first = fxSizeMul(index[axis], fxNumber(length));
    first = isWhole ? first : fxSizeMin(first, fxSizeSub(node->shape[axis], fxNumber(length)));
    for (int64_t i = 0; i < length; i++) {
      index[axis] = fxSizeAdd(first, fxNumber(i));
      ArrayExpr *value = arrayEvaluate(nest, node, index, nullptr);
      ArrayExpr *store = arrayStore(nest, single.into, index, value, nullptr);
      nest->root = i ? arrayApply(nest, ARRAY_AFTER, nest->root, store) : store;
    }
  } while (arrayRefine(nest));
  arraySortLoops(nest, &nest->groups[ARRAY_BATCH]);
  nest->interleavesStores = true;
  return nest;
}

ArrayNest *cpuShareLoads(CpuStored single) {
  size_t loads = cpuCountLoads(single.nest);
  for (int isPair = 0; isPair < 2 && loads >= leastSharedLoads; isPair++)
    for (size_t depth = 2; depth; depth--) {
      size_t axis = axisAtDepth(single, depth);
      if (axis == single.node->rank)
        continue;
      int64_t length = runLength(single.node->shape[axis], isPair ? 2 : 3, isPair ? 2 : longestRun);
      ArrayNest *runs = length ? storeRuns(single, axis, length) : nullptr;
      size_t mostLoads = isPair ? 3 * loads / 2 : 9 * loads * cpuMin(length, 5) / 20;
      if (runs && cpuCountLoads(runs) <= mostLoads)
        return runs;
    }
  return single.nest;
}
