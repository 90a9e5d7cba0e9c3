// The steps that are generated kernels: elementwise work and reductions, concat, scatter, scan and
// sort.
#include "targets/opencl/schedule.h"

// OpenCL promises 1024 bytes of parameters.
static constexpr size_t mostParameters = 1024 / 8;

// A kernel that runs over the elements of `values`.
typedef struct Map {
  const CpuNode *values;
  const CpuTensor *into;
  const CpuNode *owner; // The scatter or scan that takes the values, or null.
} Map;

static bool isScatter(Map map) { return map.owner && map.owner->op == CPU_SCATTER; }

// Whether updates that differ along `axis` never meet: it is itself a coordinate of their places.
static bool keepsApart(const CpuNode *scatter, const FxSize *place, FxSize index) {
  for (size_t i = 0; i < scatter->rank; i++)
    if (fxSizeEqual(place[i], index))
      return true;
  return false;
}

// Moves the loops whose order matters out of the parallel ones.
static void orderLoops(CpuNest *nest, Map map, const FxSize *index, const FxSize *place) {
  CpuLoopSet ordered = 0;
  for (size_t i = 0; map.owner && i < map.values->rank; i++)
    if (isScatter(map) ? !keepsApart(map.owner, place, index[i]) : cpuHasAxis(map.owner, i))
      ordered |= cpuUses(nest, index[i]);
  CpuLoops all = nest->groups[oclParallel];
  nest->groups[oclParallel].count = 0;
  for (size_t i = 0; i < all.count; i++) {
    CpuLoops *group = &nest->groups[all.items[i]->bit & ordered ? oclOrdered : oclParallel];
    group->items[group->count++] = all.items[i];
  }
}

static OclKernel makeKernel(OclSchedule *schedule, Map map) {
  CpuNest *nest = cpuNest(schedule->graph, nullptr);
  FxSize index[cpuMostAxes], found[cpuMostAxes], *place = isScatter(map) ? found : index;
  do {
    for (size_t i = 0; i < map.values->rank; i++)
      index[i] = cpuOpenAxis(nest, &nest->groups[oclParallel], map.values, i, map.values->shape[i]);
    CpuExpr *isValid = isScatter(map) ? cpuLookUp(nest, map.owner, index, nullptr, found) : nullptr;
    CpuExpr *value = cpuEvaluate(nest, map.values, index, nullptr);
    nest->root = cpuStore(nest, map.into, place, value, isValid);
  } while (cpuRefine(nest));
  nest->root->combine = map.owner ? map.owner->combine : CPU_SELECT;
  orderLoops(nest, map, index, place);
  return oclPrintKernel(nest, map.owner && !isScatter(map), schedule->features);
}

static void addMap(OclSchedule *schedule, Map map) {
  if (fxSizeIs(fxSizeProduct(map.values->shape, map.values->rank), 0))
    return;
  OclKernel kernel = makeKernel(schedule, map);
  if (kernel.buffers.count + kernel.sizes.count > mostParameters) {
    const CpuNode *top = map.owner ? map.owner : map.values;
    for (size_t i = isScatter(map); i < top->operandCount; i++)
      if (!top->operands[i]->tensor)
        top->operands[i]->tensor = oclStore(schedule, top->operands[i]);
    kernel = makeKernel(schedule, map);
  }
  oclAddStep(schedule, OCL_KERNEL, kernel);
}

void oclScheduleMap(OclSchedule *schedule, const CpuNode *node, const CpuTensor *into) {
  addMap(schedule, (Map){node, into});
}

const CpuTensor *oclStore(OclSchedule *schedule, const CpuNode *node) {
  const CpuTensor *tensor = oclNewTensor(schedule, node, OCL_TEMPORARY, 0);
  oclScheduleMap(schedule, node, tensor);
  return tensor;
}

void oclScheduleConcat(OclSchedule *schedule, const CpuNode *node, const CpuTensor *into) {
  for (size_t i = 0; i < node->operandCount; i++) {
    CpuTensor part = *into;
    part.offset = fxSizeMul(node->starts[i], into->strides[*node->axes]);
    oclScheduleMap(schedule, node->operands[i], &part);
  }
}

void oclScheduleScatter(OclSchedule *schedule, const CpuNode *node, const CpuTensor *into) {
  oclScheduleMap(schedule, node->operands[0], into);
  addMap(schedule, (Map){node->operands[1], into, node});
}

void oclScheduleScan(OclSchedule *schedule, const CpuNode *node, const CpuTensor *into) {
  addMap(schedule, (Map){node->operands[0], into, node});
}

void oclScheduleArgsort(OclSchedule *schedule, const CpuNode *node, const CpuTensor *into) {
  FxArena *arena = schedule->graph->arena;
  const CpuNode *x = node->operands[0];
  const CpuTensor *keys = x->tensor ? x->tensor : oclStore(schedule, x);
  const CpuTensor *spare = oclNewTensor(schedule, node, OCL_TEMPORARY, 0);
  const char *text = fxArenaFormat(
      arena,
      "(global %s *keys, global long *to, global long *from, long count, long length, long run) {\n"
      "  MERGE_RUNS(%s)\n}\n",
      oclType(x->dtype), node->integer ? "DESCENDING" : "ASCENDING");
  int64_t size = schedule->features.groupSize;
  FxSize count = fxSizeProduct(node->shape, node->rank);
  FxSize groups = fxSizeFloorDiv(fxSizeAdd(count, fxNumber(size - 1)), fxNumber(size));
  int64_t buffers[] = {keys->buffer, into->buffer, spare->buffer};
  FxSize sizes[] = {groups, count, node->shape[node->rank - 1]};
  oclAddStep(schedule, OCL_SORT,
             (OclKernel){text, size, {buffers, FX_COUNT(buffers)}, {sizes, FX_COUNT(sizes)}});
}
