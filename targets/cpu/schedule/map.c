// The steps for elementwise work and reductions, which are one loop nest each, and for sorting.
#include "targets/cpu/schedule/schedule.h"

// About what a thread has to spare at the end of a step.
static constexpr int64_t mostEarlyCycles = 32000;
static constexpr double leastTurnedElements = 16384;

void cpuOpenAxes(ArrayNest *nest, const ArrayNode *node, FxSize *index) {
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

ArrayNest *cpuEvaluate(ArrayGraph *graph, const ArrayNode *node, FxSize *index) {
  ArrayNest *nest = arrayNest(graph);
  do {
    cpuOpenAxes(nest, node, index);
    nest->root = arrayEvaluate(nest, node, index, nullptr);
  } while (arrayRefine(nest));
  return nest;
}

// The loop that vectors should run along, where nothing but its accesses decides that. Or null.
static const ArrayLoop *denseLoop(ArrayNest *nest, const ArrayTensor *into, const FxSize *index) {
  ArrayLoops loops = nest->groups[ARRAY_BATCH];
  arraySortLoops(nest, &loops);
  for (size_t i = cpuCountLoads(nest) ? loops.count : 0; i--;)
    if (!into || arrayIsContiguous(nest, arrayOffset(into, index), loops.items[i]))
      return loops.items[i];
  return nullptr;
}

// Computes `node` at `offset` along `axis` of a tensor for `whole`.
static const ArrayTensor *computePart(CpuSchedule *schedule, const ArrayNode *node,
                                      const ArrayNode *whole, const ArrayTensor *into, size_t axis,
                                      FxSize offset) {
  FxSize index[arrayMostAxes] = {};
  ArrayNest *nest = cpuEvaluate(schedule->graph, node, index);
  CpuSwaps swaps = cpuTransposeOperands(schedule, nest, denseLoop(nest, into, index));
  if (swaps.count)
    nest = cpuEvaluate(schedule->graph, node, index);
  index[axis] = fxSizeAdd(index[axis], offset);
  if (into)
    arrayStore(nest, into, index, nest->root, nullptr);
  arraySortLoops(nest, &nest->groups[ARRAY_BATCH]);
  if (!into)
    into = cpuAllocateAlong(schedule, nest, &nest->groups[ARRAY_BATCH], whole, index);
  nest->root = arrayStore(nest, into, index, nest->root, nullptr);
  cpuAddMap(schedule, node == whole ? cpuShareLoads((CpuStored){nest, node, into, index}) : nest,
            0);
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
