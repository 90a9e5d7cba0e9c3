// Scatters and scans: the steps that must walk some of their axes in order.
#include "targets/cpu/schedule/schedule.h"

// The updates of a scatter in a nest, which does not store them yet.
typedef struct Updates {
  ArrayNest *nest;
  ArrayExpr *value, *isValid;
  FxSize place[arrayMostAxes];
  ArrayLoopSet ordered; // Updates may meet along these.
} Updates;

static Updates evaluateUpdates(ArrayGraph *graph, const ArrayNode *scatter) {
  const ArrayNode *node = scatter->operands[1];
  ArrayNest *nest = arrayNest(graph);
  ArrayLoops *loops = &nest->groups[ARRAY_BATCH];
  Updates updates = {nest};
  FxSize index[arrayMostAxes];
  do {
    cpuOpenAxes(nest, node, index);
    updates.isValid = arrayLookUp(nest, scatter, index, nullptr, updates.place);
    updates.value = arrayEvaluate(nest, node, index, nullptr);
    arrayNoteIndex(nest, updates.place, scatter->rank);
  } while (arrayRefine(nest));
  // They cannot meet along an axis whose index is also a part of their place.
  updates.ordered = arrayLoopSet(loops);
  for (size_t i = 0; i < node->rank; i++)
    for (size_t axis = 0; axis < scatter->rank; axis++)
      if (fxSizeEqual(index[i], updates.place[axis]))
        updates.ordered &= ~arrayUses(nest, index[i]);
  return updates;
}

// Sorts the loops, but leaves those in `ordered` in their order among themselves.
static void sortUnordered(ArrayNest *nest, ArrayLoopSet ordered) {
  ArrayLoops *loops = &nest->groups[ARRAY_BATCH];
  arraySortLoops(nest, loops);
  for (size_t i = 0; i < loops->count; i++)
    if (loops->items[i]->bit & ordered)
      loops->items[i] = nullptr;
  for (size_t i = 0; i < loops->count; i++)
    if (!loops->items[i]) {
      loops->items[i] = &nest->loops[__builtin_ctzll(ordered)];
      ordered &= ordered - 1;
    }
}

// Whether no other node reads the workspace that `node` lies in.
static bool isSpare(const ArrayNode *node) {
  return node->tensor && node->operandCount && node->userCount == 1 && !node->isResult;
}

const ArrayTensor *cpuScheduleScatter(CpuSchedule *schedule, const ArrayNode *node,
                                      const ArrayTensor *into) {
  const ArrayNode *base = node->operands[0];
  Updates updates = evaluateUpdates(schedule->graph, node);
  ArrayNest *nest = updates.nest;
  ArrayLoops *loops = &nest->groups[ARRAY_BATCH];
  if (!into && isSpare(base)) {
    into = base->tensor;
  } else if (!into && !base->tensor) {
    sortUnordered(nest, updates.ordered);
    into = cpuAllocateAlong(schedule, nest, loops, node, updates.place);
  }
  if (!into || into != base->tensor)
    into = cpuScheduleMap(schedule, base, into);
  if (node->combine != ARRAY_SELECT) {
    ArrayExpr before = {ARRAY_LOAD,
                        .dtype = node->dtype,
                        .operands = {updates.isValid},
                        .size = arrayOffset(into, updates.place),
                        .buffer = into->buffer,
                        .uses = arrayLoopSet(loops)};
    updates.value = arrayApply(nest, node->combine, arrayExpr(nest, before), updates.value);
  }
  nest->root = arrayStore(nest, into, updates.place, updates.value, updates.isValid);
  sortUnordered(nest, updates.ordered);
  cpuAddMap(schedule, nest, updates.ordered);
  return into;
}

const ArrayTensor *cpuScheduleScan(CpuSchedule *schedule, const ArrayNode *node,
                                   const ArrayTensor *into) {
  FxSize index[arrayMostAxes];
  ArrayNest *nest = cpuEvaluate(schedule->graph, node->operands[0], index);
  ArrayLoops *loops = &nest->groups[ARRAY_BATCH];
  ArrayLoopSet scanned = arrayUses(nest, index[*node->axes]);
  sortUnordered(nest, scanned);
  into = into ? into : cpuAllocateAlong(schedule, nest, loops, node, index);
  ArrayLoops *along = FX_NEW(schedule->graph->arena, ArrayLoops, 1), all = *loops;
  loops->count = 0;
  for (size_t i = 0; i < all.count; i++) {
    ArrayLoops *group = all.items[i]->bit & scanned ? along : loops;
    group->items[group->count++] = all.items[i];
  }
  nest->root = arrayExpr(nest, (ArrayExpr){ARRAY_SCAN,
                                           node->combine,
                                           node->dtype,
                                           {nest->root},
                                           arrayOffset(into, index),
                                           .buffer = into->buffer,
                                           .loops = along});
  cpuAddMap(schedule, nest, 0);
  return into;
}
