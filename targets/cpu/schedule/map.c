// The steps that are one loop nest each: elementwise work and reductions, concat, scatter and scan.
#include "targets/cpu/schedule/schedule.h"

static void openAxes(CpuNest *nest, const CpuNode *node, FxSize *index) {
  for (size_t i = 0; i < node->rank; i++)
    index[i] = cpuOpenAxis(nest, &nest->groups[CPU_BATCH], node, i, node->shape[i]);
}

void cpuAddMap(CpuSchedule *schedule, CpuNest *nest, bool isOrdered) {
  cpuArrangeMap(nest, isOrdered);
  CpuLevel shared = {.granule = 1};
  if (nest->levels.count && nest->levels.items->range == CPU_BATCH)
    shared = *nest->levels.items;
  // A kernel may assume that it has something to store.
  FxSize positions = fxNumber(1), others = fxNumber(1);
  for (size_t i = 0; i < nest->groups[CPU_BATCH].count; i++) {
    FxSize *product = i < shared.count ? &positions : &others;
    *product = fxSizeMul(*product, nest->groups[CPU_BATCH].items[i]->extent);
  }
  cpuAddStep(schedule, (CpuStep){CPU_STEP_MAP, cpuWord(schedule, positions),
                                 cpuWord(schedule, others), cpuAddCall(schedule, nest),
                                 .map = {shared.granule, cpuWord(schedule, cpuCycles(nest))}});
}

// Computes `node` at `offset` along `axis` of a tensor for `whole`.
static const CpuTensor *computePart(CpuSchedule *schedule, const CpuNode *node,
                                    const CpuNode *whole, const CpuTensor *into, size_t axis,
                                    FxSize offset) {
  CpuNest *nest = cpuNest(schedule->graph, schedule->machine);
  FxSize index[cpuMostAxes] = {};
  CpuExpr *value;
  do {
    openAxes(nest, node, index);
    value = cpuEvaluate(nest, node, index, nullptr);
  } while (cpuRefine(nest));
  index[axis] = fxSizeAdd(index[axis], offset);
  if (into)
    cpuStore(nest, into, index, value, nullptr);
  cpuSortLoops(nest, &nest->groups[CPU_BATCH]);
  if (!into)
    into = cpuAllocateAlong(schedule, nest, &nest->groups[CPU_BATCH], whole, index);
  nest->root = cpuStore(nest, into, index, value, nullptr);
  cpuAddMap(schedule, nest, false);
  return into;
}

const CpuTensor *cpuScheduleMap(CpuSchedule *schedule, const CpuNode *node, const CpuTensor *into) {
  return computePart(schedule, node, node, into, 0, fxNumber(0));
}

const CpuTensor *cpuScheduleConcat(CpuSchedule *schedule, const CpuNode *node,
                                   const CpuTensor *into) {
  // The largest piece goes first, and so chooses the layout.
  size_t first = 0;
  for (size_t i = 0; i < node->operandCount; i++)
    first = cpuElements(node->operands[i]) > cpuElements(node->operands[first]) ? i : first;
  for (size_t n = 0; n < node->operandCount; n++) {
    size_t i = (first + n) % node->operandCount;
    if (cpuElements(node->operands[i]))
      into = computePart(schedule, node->operands[i], node, into, *node->axes, node->starts[i]);
  }
  return into;
}

const CpuTensor *cpuScheduleScatter(CpuSchedule *schedule, const CpuNode *node,
                                    const CpuTensor *into) {
  const CpuNode *base = node->operands[0], *updates = node->operands[1];
  if (!into || into != base->tensor)
    into = cpuScheduleMap(schedule, base, into);
  CpuNest *nest = cpuNest(schedule->graph, schedule->machine);
  do {
    FxSize index[cpuMostAxes], place[cpuMostAxes];
    openAxes(nest, updates, index);
    CpuExpr *isValid = cpuLookUp(nest, node, index, nullptr, place);
    CpuExpr *value = cpuEvaluate(nest, updates, index, nullptr);
    if (node->combine != CPU_SELECT) {
      CpuExpr before = {CPU_LOAD,
                        .dtype = node->dtype,
                        .operands = {isValid},
                        .size = cpuOffset(into, place),
                        .buffer = into->buffer,
                        .uses = cpuLoopSet(&nest->groups[CPU_BATCH])};
      value = cpuApply(nest, node->combine, cpuExpr(nest, before), value);
    }
    nest->root = cpuStore(nest, into, place, value, isValid);
  } while (cpuRefine(nest));
  cpuAddMap(schedule, nest, true);
  return into;
}

const CpuTensor *cpuScheduleScan(CpuSchedule *schedule, const CpuNode *node,
                                 const CpuTensor *into) {
  into = into ? into : cpuAllocate(schedule, node, nullptr);
  CpuNest *nest = cpuNest(schedule->graph, schedule->machine);
  do {
    FxSize index[cpuMostAxes];
    CpuLoops *along = FX_NEW(schedule->graph->arena, CpuLoops, 1);
    for (size_t i = 0; i < node->rank; i++)
      index[i] = cpuOpenAxis(nest, cpuHasAxis(node, i) ? along : &nest->groups[CPU_BATCH], node, i,
                             node->shape[i]);
    CpuExpr *value = cpuEvaluate(nest, node->operands[0], index, nullptr);
    nest->root = cpuExpr(nest, (CpuExpr){CPU_SCAN,
                                         node->combine,
                                         node->dtype,
                                         {value},
                                         cpuOffset(into, index),
                                         .buffer = into->buffer,
                                         .loops = along});
  } while (cpuRefine(nest));
  cpuAddMap(schedule, nest, false);
  return into;
}

const CpuTensor *cpuScheduleArgsort(CpuSchedule *schedule, const CpuNode *node,
                                    const CpuTensor *into) {
  const CpuNode *x = node->operands[0];
  const CpuTensor *keys = cpuScheduleMap(schedule, x, cpuAllocate(schedule, x, nullptr));
  CpuNode sorted = *node;
  sorted.tensor = cpuAllocate(schedule, node, nullptr);
  cpuAddStep(schedule,
             (CpuStep){CPU_STEP_ARGSORT, cpuWord(schedule, fxSizeProduct(x->shape, x->rank - 1)),
                       cpuWord(schedule, x->shape[x->rank - 1]),
                       .argsort = {cpuTouch(schedule, keys->buffer), sorted.tensor->buffer,
                                   fxDtypeIsFloat(x->dtype), node->integer}});
  return into ? cpuScheduleMap(schedule, &sorted, into) : sorted.tensor;
}
