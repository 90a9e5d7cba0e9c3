// The steps that are one loop nest each: elementwise work and reductions, concat, scatter and scan.
#include "targets/cpu/schedule/schedule.h"

static void openAxes(ArrayNest *nest, const ArrayNode *node, FxSize *index) {
  for (size_t i = 0; i < node->rank; i++)
    index[i] = arrayOpenAxis(nest, &nest->groups[ARRAY_BATCH], node, i, node->shape[i]);
}

void cpuAddMap(CpuSchedule *schedule, ArrayNest *nest, bool isOrdered) {
  cpuArrangeMap(nest, schedule->machine, isOrdered);
  ArrayLevel shared = {.granule = 1};
  if (nest->levels.count && nest->levels.items->range == ARRAY_BATCH)
    shared = *nest->levels.items;
  // A kernel may assume that it has something to store.
  FxSize positions = fxNumber(1), others = fxNumber(1);
  for (size_t i = 0; i < nest->groups[ARRAY_BATCH].count; i++) {
    FxSize *product = i < shared.count ? &positions : &others;
    *product = fxSizeMul(*product, nest->groups[ARRAY_BATCH].items[i]->extent);
  }
  cpuAddStep(schedule, (CpuStep){CPU_STEP_MAP, cpuWord(schedule, positions),
                                 cpuWord(schedule, others), cpuAddCall(schedule, nest),
                                 .map = {shared.granule,
                                         cpuWord(schedule, cpuCycles(nest, schedule->machine))}});
}

// Computes `node` at `offset` along `axis` of a tensor for `whole`.
static const ArrayTensor *computePart(CpuSchedule *schedule, const ArrayNode *node,
                                      const ArrayNode *whole, const ArrayTensor *into, size_t axis,
                                      FxSize offset) {
  ArrayNest *nest = arrayNest(schedule->graph);
  FxSize index[arrayMostAxes] = {};
  ArrayExpr *value;
  do {
    openAxes(nest, node, index);
    value = arrayEvaluate(nest, node, index, nullptr);
  } while (arrayRefine(nest));
  index[axis] = fxSizeAdd(index[axis], offset);
  if (into)
    arrayStore(nest, into, index, value, nullptr);
  arraySortLoops(nest, &nest->groups[ARRAY_BATCH]);
  if (!into)
    into = cpuAllocateAlong(schedule, nest, &nest->groups[ARRAY_BATCH], whole, index);
  nest->root = arrayStore(nest, into, index, value, nullptr);
  cpuAddMap(schedule, nest, false);
  return into;
}

const ArrayTensor *cpuScheduleMap(CpuSchedule *schedule, const ArrayNode *node,
                                  const ArrayTensor *into) {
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
  do {
    FxSize index[arrayMostAxes], place[arrayMostAxes];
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
  cpuAddMap(schedule, nest, true);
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
  cpuAddMap(schedule, nest, false);
  return into;
}

const ArrayTensor *cpuScheduleArgsort(CpuSchedule *schedule, const ArrayNode *node,
                                      const ArrayTensor *into) {
  const ArrayNode *x = node->operands[0];
  const ArrayTensor *keys = cpuScheduleMap(schedule, x, cpuAllocate(schedule, x, nullptr));
  ArrayNode sorted = *node;
  sorted.tensor = cpuAllocate(schedule, node, nullptr);
  cpuAddStep(schedule,
             (CpuStep){CPU_STEP_ARGSORT, cpuWord(schedule, fxSizeProduct(x->shape, x->rank - 1)),
                       cpuWord(schedule, x->shape[x->rank - 1]),
                       .argsort = {cpuTouch(schedule, keys->buffer), sorted.tensor->buffer,
                                   fxDtypeIsFloat(x->dtype), node->integer}});
  return into ? cpuScheduleMap(schedule, &sorted, into) : sorted.tensor;
}
