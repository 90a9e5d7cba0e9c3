// The steps that are one loop nest each: elementwise work and reductions, concat, scatter and scan.
#include "targets/cpu/schedule/schedule.h"

#include <string.h>

// About what a thread has to spare at the end of a step.
static constexpr int64_t mostEarlyCycles = 32000;
static constexpr double leastTurnedElements = 16384;
static constexpr size_t leastSharedLoads = 9;
// The sums of a run and what they share fit into 16 registers.
static constexpr int64_t longestRun = 7;

static void openAxes(ArrayNest *nest, const ArrayNode *node, FxSize *index) {
  for (size_t i = 0; i < node->rank; i++)
    index[i] = arrayOpenAxis(nest, &nest->groups[ARRAY_BATCH], node, i, node->shape[i]);
}

void cpuAddMap(CpuSchedule *schedule, ArrayNest *nest, ArrayLoopSet ordered) {
  cpuArrangeMap(nest, schedule->machine, ordered);
  int64_t granule = 1;
  bool isInStrips = false;
  // A kernel may assume that it has something to store.
  FxSize positions = fxNumber(1), others = fxNumber(1);
  FX_EACH (level, nest->levels) {
    bool isShared = level->range == ARRAY_BATCH;
    granule = isShared ? level->granule : granule;
    isInStrips |= isShared && level != nest->levels.items;
    FxSize *product = isShared ? &positions : &others;
    for (size_t i = 0; i < level->count; i++)
      *product = fxSizeMul(*product, level->loops[i]->extent);
  }
  FxSize cycles = cpuCycles(nest, schedule->machine);
  bool isEarly =
      !cycles.terms && cycles.constant <= mostEarlyCycles && cpuAllowEarlyStart(schedule, nest);
  cpuAddStep(schedule,
             (CpuStep){CPU_STEP_MAP, cpuWord(schedule, positions), cpuWord(schedule, others),
                       cpuAddCall(schedule, nest), .mayStartEarly = isEarly,
                       .map = {granule, cpuWord(schedule, cycles), isInStrips}});
}

// Is 0 for a nest with a reduction.
static size_t countLoads(const ArrayNest *nest) {
  size_t count = 0;
  FX_EACH (expr, nest->exprs) {
    if ((*expr)->loops)
      return 0;
    count += (*expr)->op == ARRAY_LOAD;
  }
  return count;
}

// A nest that stores `node` at `index`.
typedef struct Stored {
  ArrayNest *nest;
  const ArrayNode *node;
  const ArrayTensor *into;
  const FxSize *index;
} Stored;

// The axis whose loop has `depth` others inside it, or the rank if no axis has just that loop.
static size_t axisAtDepth(Stored stored, size_t depth) {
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
static ArrayNest *storeRuns(Stored single, size_t axis, int64_t length) {
  const ArrayNode *node = single.node;
  FxSize shape[arrayMostAxes], index[arrayMostAxes];
  memcpy(shape, node->shape, node->rank * sizeof *shape);
  shape[axis] = fxSizeCeilDiv(shape[axis], length);
  bool isWhole = fxSizeDivides(fxNumber(length), node->shape[axis], &(FxSize){});
  ArrayNode runs = {.rank = node->rank, .shape = shape};
  ArrayNest *nest = arrayNest(single.nest->graph);
  do {
    openAxes(nest, &runs, index);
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

// Neighbouring windows share loads, so they are best computed together: in long runs where they
// share most, and otherwise in pairs. A run across the rows of an image leaves each row a stream
// that the processor follows, which one along a row does not.
static ArrayNest *shareLoads(Stored single) {
  size_t loads = countLoads(single.nest);
  for (int isPair = 0; isPair < 2 && loads >= leastSharedLoads; isPair++)
    for (size_t depth = 2; depth; depth--) {
      size_t axis = axisAtDepth(single, depth);
      if (axis == single.node->rank)
        continue;
      int64_t length = runLength(single.node->shape[axis], isPair ? 2 : 3, isPair ? 2 : longestRun);
      ArrayNest *runs = length ? storeRuns(single, axis, length) : nullptr;
      size_t mostLoads = isPair ? 3 * loads / 2 : 9 * loads * cpuMin(length, 5) / 20;
      if (runs && countLoads(runs) <= mostLoads)
        return runs;
    }
  return single.nest;
}

// Makes the root of a nest the value of `node`, and sets the index that it has along its loops.
static ArrayNest *evaluate(ArrayGraph *graph, const ArrayNode *node, FxSize *index) {
  ArrayNest *nest = arrayNest(graph);
  do {
    openAxes(nest, node, index);
    nest->root = arrayEvaluate(nest, node, index, nullptr);
  } while (arrayRefine(nest));
  return nest;
}

// The loop that vectors should run along, where nothing but its accesses decides that. Or null.
static const ArrayLoop *denseLoop(ArrayNest *nest, const ArrayTensor *into, const FxSize *index) {
  ArrayLoops loops = nest->groups[ARRAY_BATCH];
  arraySortLoops(nest, &loops);
  for (size_t i = countLoads(nest) ? loops.count : 0; i--;)
    if (!into || arrayIsContiguous(nest, arrayOffset(into, index), loops.items[i]))
      return loops.items[i];
  return nullptr;
}

// Computes `node` at `offset` along `axis` of a tensor for `whole`.
static const ArrayTensor *computePart(CpuSchedule *schedule, const ArrayNode *node,
                                      const ArrayNode *whole, const ArrayTensor *into, size_t axis,
                                      FxSize offset) {
  FxSize index[arrayMostAxes] = {};
  ArrayNest *nest = evaluate(schedule->graph, node, index);
  const ArrayLoop *dense = denseLoop(nest, into, index);
  CpuSwaps swaps = dense ? cpuTransposeOperands(schedule, nest, dense) : (CpuSwaps){};
  if (swaps.count)
    nest = evaluate(schedule->graph, node, index);
  index[axis] = fxSizeAdd(index[axis], offset);
  if (into)
    arrayStore(nest, into, index, nest->root, nullptr);
  arraySortLoops(nest, &nest->groups[ARRAY_BATCH]);
  if (!into)
    into = cpuAllocateAlong(schedule, nest, &nest->groups[ARRAY_BATCH], whole, index);
  nest->root = arrayStore(nest, into, index, nest->root, nullptr);
  cpuAddMap(schedule, node == whole ? shareLoads((Stored){nest, node, into, index}) : nest, 0);
  cpuUndoSwaps(swaps);
  return into;
}

const ArrayTensor *cpuScheduleMap(CpuSchedule *schedule, const ArrayNode *node,
                                  const ArrayTensor *into) {
  // With one axis there is no choice of layout, so what lies across it has to be transposed.
  if (!into && node->rank == 1 && arrayElements(node) >= leastTurnedElements)
    into = cpuAllocate(schedule, node, nullptr);
  return computePart(schedule, node, node, into, 0, fxNumber(0));
}

const ArrayTensor *cpuScheduleConcat(CpuSchedule *schedule, const ArrayNode *node,
                                     const ArrayTensor *into) {
  // The largest piece goes first, and so chooses the layout.
  size_t first = 0;
  for (size_t i = 0; i < node->operandCount; i++)
    first = arrayElements(node->operands[i]) > arrayElements(node->operands[first]) ? i : first;
  for (size_t n = 0; n < node->operandCount; n++) {
    size_t i = (first + n) % node->operandCount;
    if (arrayElements(node->operands[i]))
      into = computePart(schedule, node->operands[i], node, into, *node->axes, node->starts[i]);
  }
  return into;
}

const ArrayTensor *cpuScheduleScatter(CpuSchedule *schedule, const ArrayNode *node,
                                      const ArrayTensor *into) {
  const ArrayNode *base = node->operands[0], *updates = node->operands[1];
  if (!into || into != base->tensor)
    into = cpuScheduleMap(schedule, base, into);
  ArrayNest *nest = arrayNest(schedule->graph);
  FxSize index[arrayMostAxes], place[arrayMostAxes];
  do {
    openAxes(nest, updates, index);
    ArrayExpr *isValid = arrayLookUp(nest, node, index, nullptr, place);
    ArrayExpr *value = arrayEvaluate(nest, updates, index, nullptr);
    if (node->combine != ARRAY_SELECT) {
      ArrayExpr before = {ARRAY_LOAD,
                          .dtype = node->dtype,
                          .operands = {isValid},
                          .size = arrayOffset(into, place),
                          .buffer = into->buffer,
                          .uses = arrayLoopSet(&nest->groups[ARRAY_BATCH])};
      value = arrayApply(nest, node->combine, arrayExpr(nest, before), value);
    }
    nest->root = arrayStore(nest, into, place, value, isValid);
  } while (arrayRefine(nest));
  // Updates cannot meet along an axis whose index is also a part of their place.
  ArrayLoopSet ordered = arrayLoopSet(&nest->groups[ARRAY_BATCH]);
  for (size_t i = 0; i < updates->rank; i++)
    for (size_t axis = 0; axis < node->rank; axis++)
      ordered &= fxSizeEqual(index[i], place[axis]) ? ~arrayUses(nest, index[i]) : ordered;
  cpuAddMap(schedule, nest, ordered);
  return into;
}

const ArrayTensor *cpuScheduleScan(CpuSchedule *schedule, const ArrayNode *node,
                                   const ArrayTensor *into) {
  into = into ? into : cpuAllocate(schedule, node, nullptr);
  ArrayNest *nest = arrayNest(schedule->graph);
  do {
    FxSize index[arrayMostAxes];
    ArrayLoops *along = FX_NEW(schedule->graph->arena, ArrayLoops, 1);
    for (size_t i = 0; i < node->rank; i++)
      index[i] = arrayOpenAxis(nest, arrayHasAxis(node, i) ? along : &nest->groups[ARRAY_BATCH],
                               node, i, node->shape[i]);
    ArrayExpr *value = arrayEvaluate(nest, node->operands[0], index, nullptr);
    nest->root = arrayExpr(nest, (ArrayExpr){ARRAY_SCAN,
                                             node->combine,
                                             node->dtype,
                                             {value},
                                             arrayOffset(into, index),
                                             .buffer = into->buffer,
                                             .loops = along});
  } while (arrayRefine(nest));
  cpuAddMap(schedule, nest, 0);
  return into;
}

static const ArrayNode *onlyUser(const ArrayGraph *graph, const ArrayNode *node) {
  for (size_t id = node->id + 1; node->userCount == 1 && !node->isResult; id++) {
    const ArrayNode *user = graph->nodes.items[id];
    for (size_t i = 0; i < user->operandCount; i++)
      if (user->operands[i] == node)
        return user;
  }
  return nullptr;
}

// The positions along `axis` of `node` that are read. All, unless only a slice of them is.
static CpuRange readRange(CpuSchedule *schedule, const ArrayNode *node, size_t axis) {
  const ArrayNode *view = onlyUser(schedule->graph, node);
  for (size_t i = 0; view && view->op == ARRAY_VIEW && i < view->rank; i++) {
    if (view->axes[i] != (int64_t)axis || view->steps[i] != 1)
      continue;
    if (arrayIsReordering(view))
      return readRange(schedule, view, i);
    size_t walks = 0; // A window walks an axis twice.
    for (size_t j = 0; j < view->rank; j++)
      walks += view->axes[j] == (int64_t)axis;
    if (walks == 1)
      return (CpuRange){cpuWord(schedule, view->starts[axis]),
                        cpuWord(schedule, fxSizeAdd(view->starts[axis], view->shape[i]))};
  }
  return (CpuRange){0, cpuWord(schedule, node->shape[axis])};
}

const ArrayTensor *cpuScheduleArgsort(CpuSchedule *schedule, const ArrayNode *node,
                                      const ArrayTensor *into) {
  const ArrayNode *x = node->operands[0];
  const ArrayTensor *keys = cpuScheduleMap(schedule, x, cpuAllocate(schedule, x, nullptr));
  ArrayNode sorted = *node;
  sorted.tensor = cpuAllocate(schedule, node, nullptr);
  FxSize words[] = {fxSizeProduct(x->shape, x->rank), fxNumber(cpuSortWords)};
  ArrayNode room = {.dtype = FX_I64, .rank = 2, .shape = words};
  cpuAddStep(schedule,
             (CpuStep){CPU_STEP_ARGSORT, cpuWord(schedule, fxSizeProduct(x->shape, x->rank - 1)),
                       cpuWord(schedule, x->shape[x->rank - 1]),
                       .argsort = {cpuTouch(schedule, keys->buffer), sorted.tensor->buffer,
                                   fxDtypeIsFloat(x->dtype), node->integer,
                                   cpuAllocate(schedule, &room, nullptr)->buffer,
                                   readRange(schedule, node, node->rank - 1)}});
  return into ? cpuScheduleMap(schedule, &sorted, into) : sorted.tensor;
}
