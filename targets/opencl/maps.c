// The steps that are generated kernels: elementwise work and reductions, concat, scatter, scan and
// sort.
#include "targets/opencl/schedule.h"

// OpenCL promises 1024 bytes of parameters.
static constexpr size_t mostParameters = 1024 / 8;

// A kernel that runs over the elements of `values`.
typedef struct Map {
  const ArrayNode *values;
  const ArrayTensor *into;
  const ArrayNode *owner; // The scatter or scan that takes the values, or null.
} Map;

static bool isScatter(Map map) { return map.owner && map.owner->op == ARRAY_SCATTER; }

// Whether updates that differ along `axis` never meet: it is itself a coordinate of their places.
static bool keepsApart(const ArrayNode *scatter, const FxSize *place, FxSize index) {
  for (size_t i = 0; i < scatter->rank; i++)
    if (fxSizeEqual(place[i], index))
      return true;
  return false;
}

// Moves the loops whose order matters out of the parallel ones.
static void orderLoops(ArrayNest *nest, Map map, const FxSize *index, const FxSize *place) {
  ArrayLoopSet ordered = 0;
  for (size_t i = 0; map.owner && i < map.values->rank; i++)
    if (isScatter(map) ? !keepsApart(map.owner, place, index[i]) : arrayHasAxis(map.owner, i))
      ordered |= arrayUses(nest, index[i]);
  ArrayLoops all = nest->groups[oclParallel];
  nest->groups[oclParallel].count = 0;
  for (size_t i = 0; i < all.count; i++) {
    ArrayLoops *group = &nest->groups[all.items[i]->bit & ordered ? oclOrdered : oclParallel];
    group->items[group->count++] = all.items[i];
  }
}

static OclKernel makeKernel(OclSchedule *schedule, Map map) {
  ArrayNest *nest = arrayNest(schedule->graph);
  FxSize index[arrayMostAxes], found[arrayMostAxes], *place = isScatter(map) ? found : index;
  do {
    for (size_t i = 0; i < map.values->rank; i++)
      index[i] =
          arrayOpenAxis(nest, &nest->groups[oclParallel], map.values, i, map.values->shape[i]);
    ArrayExpr *isValid =
        isScatter(map) ? arrayLookUp(nest, map.owner, index, nullptr, found) : nullptr;
    ArrayExpr *value = arrayEvaluate(nest, map.values, index, nullptr);
    nest->root = arrayStore(nest, map.into, place, value, isValid);
  } while (arrayRefine(nest));
  nest->root->combine = map.owner ? map.owner->combine : ARRAY_SELECT;
  orderLoops(nest, map, index, place);
  return oclPrintKernel(nest, map.owner && !isScatter(map), schedule->features);
}

static void addMap(OclSchedule *schedule, Map map) {
  if (fxSizeIs(fxSizeProduct(map.values->shape, map.values->rank), 0))
    return;
  OclKernel kernel = makeKernel(schedule, map);
  if (kernel.buffers.count + kernel.sizes.count > mostParameters) {
    const ArrayNode *top = map.owner ? map.owner : map.values;
    for (size_t i = isScatter(map); i < top->operandCount; i++)
      if (!top->operands[i]->tensor)
        top->operands[i]->tensor = oclStore(schedule, top->operands[i]);
    kernel = makeKernel(schedule, map);
  }
  oclAddStep(schedule, OCL_KERNEL, kernel);
}

void oclScheduleMap(OclSchedule *schedule, const ArrayNode *node, const ArrayTensor *into) {
  addMap(schedule, (Map){node, into});
}

const ArrayTensor *oclStore(OclSchedule *schedule, const ArrayNode *node) {
  const ArrayTensor *tensor = oclNewTensor(schedule, node, OCL_TEMPORARY, 0);
  oclScheduleMap(schedule, node, tensor);
  return tensor;
}

void oclScheduleConcat(OclSchedule *schedule, const ArrayNode *node, const ArrayTensor *into) {
  for (size_t i = 0; i < node->operandCount; i++) {
    ArrayTensor part = *into;
    part.offset = fxSizeMul(node->starts[i], into->strides[*node->axes]);
    oclScheduleMap(schedule, node->operands[i], &part);
  }
}

void oclScheduleScatter(OclSchedule *schedule, const ArrayNode *node, const ArrayTensor *into) {
  oclScheduleMap(schedule, node->operands[0], into);
  addMap(schedule, (Map){node->operands[1], into, node});
}

void oclScheduleScan(OclSchedule *schedule, const ArrayNode *node, const ArrayTensor *into) {
  addMap(schedule, (Map){node->operands[0], into, node});
}

void oclScheduleArgsort(OclSchedule *schedule, const ArrayNode *node, const ArrayTensor *into) {
  FxArena *arena = schedule->graph->arena;
  const ArrayNode *x = node->operands[0];
  const ArrayTensor *keys = x->tensor ? x->tensor : oclStore(schedule, x);
  const ArrayTensor *spare = oclNewTensor(schedule, node, OCL_TEMPORARY, 0);
  const char *text = fxArenaFormat(
      arena,
      "(global %s *keys, global long *to, global long *from, long count, long length, long run) {\n"
      "  MERGE_RUNS(%s)\n}\n",
      oclType(x->dtype), node->integer ? "DESCENDING" : "ASCENDING");
  int64_t size = schedule->features.groupSize;
  FxSize count = fxSizeProduct(node->shape, node->rank);
  int64_t buffers[] = {keys->buffer, into->buffer, spare->buffer};
  FxSize sizes[] = {fxSizeCeilDiv(count, size), count, node->shape[node->rank - 1]};
  oclAddStep(schedule, OCL_SORT,
             (OclKernel){text, size, {buffers, FX_COUNT(buffers)}, {sizes, FX_COUNT(sizes)}});
}
