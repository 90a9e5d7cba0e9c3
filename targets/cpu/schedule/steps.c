// The parts of a plan: numbers, buffers, calls and steps.
#include "targets/cpu/schedule/schedule.h"

int64_t cpuWord(CpuSchedule *schedule, FxSize size) {
  if (!size.terms)
    return size.constant;
  FxArena *arena = schedule->graph->arena;
  void **slot = fxMapSlotBytes(arena, &schedule->numbers, &size, sizeof size);
  if (!*slot) {
    *slot = fxArenaCopy(arena, &(int64_t){INT64_MIN + schedule->sizeCount++}, sizeof(int64_t));
    fxTextFormat(arena, &schedule->sizes, "%s%c", fxSizePrint(arena, size), '\0');
  }
  return *(const int64_t *)*slot;
}

int64_t cpuAddBuffer(CpuSchedule *schedule, CpuBuffer buffer) {
  buffer.firstStep = buffer.lastStep = (int64_t)schedule->steps.count;
  FX_PUSH(schedule->graph->arena, schedule->buffers, buffer);
  return (int64_t)schedule->buffers.count - 1;
}

int64_t cpuTouch(CpuSchedule *schedule, int64_t buffer) {
  schedule->buffers.items[buffer].lastStep = (int64_t)schedule->steps.count;
  return buffer;
}

const FxSize *cpuDenseStrides(CpuGraph *graph, const CpuNode *node, const size_t *order) {
  FxSize *strides = FX_NEW(graph->arena, FxSize, node->rank), stride = fxNumber(1);
  for (size_t i = node->rank; i--;) {
    size_t axis = order ? order[i] : i;
    strides[axis] = stride;
    stride = fxSizeMul(stride, node->shape[axis]);
  }
  return strides;
}

const CpuTensor *cpuAllocate(CpuSchedule *schedule, const CpuNode *node, const size_t *order) {
  FxSize bytes = fxNumber((int64_t)fxDtypeBytes(node->dtype));
  bytes = fxSizeMul(bytes, fxSizeProduct(node->shape, node->rank));
  // Numbers wrap, so a size past the address space is capped, and fails when it is allocated.
  constexpr double addressSpace = 0x1p56;
  CpuBuffer buffer = {CPU_BUFFER_WORKSPACE, .bytes = cpuWord(schedule, bytes)};
  if (!bytes.terms && cpuElements(node) > addressSpace)
    buffer.bytes = (int64_t)addressSpace;
  CpuTensor tensor = {cpuAddBuffer(schedule, buffer), node->dtype, node->rank,
                      cpuDenseStrides(schedule->graph, node, order)};
  return fxArenaCopy(schedule->graph->arena, &tensor, sizeof tensor);
}

const CpuTensor *cpuAllocateAlong(CpuSchedule *schedule, const CpuNest *nest, const CpuLoops *loops,
                                  const CpuNode *node, const FxSize *index) {
  // Each axis goes where the innermost loop that moves it is.
  size_t order[cpuMostAxes], count = node->rank;
  bool isPlaced[cpuMostAxes] = {};
  for (size_t i = loops->count + 1; i--;)
    for (size_t axis = node->rank; axis--;)
      if (!isPlaced[axis] && (!i || cpuUses(nest, index[axis]) & loops->items[i - 1]->bit)) {
        isPlaced[axis] = true;
        order[--count] = axis;
      }
  return cpuAllocate(schedule, node, order);
}

FxSize cpuSpreadPitch(FxSize length) {
  constexpr int64_t line = 16;
  return fxSizeDivides(fxNumber(8 * line), length, &(FxSize){}) ? fxSizeAdd(length, fxNumber(line))
                                                                : length;
}

CpuCall cpuAddCall(CpuSchedule *schedule, const CpuNest *nest) {
  CpuArguments buffers = {};
  CpuCall call = {cpuAddNestKernel(schedule->kernels, nest, &buffers),
                  (int64_t)schedule->arguments.count};
  FX_EACH (buffer, buffers)
    FX_PUSH(schedule->graph->arena, schedule->arguments, cpuTouch(schedule, *buffer));
  return call;
}

void cpuAddStep(CpuSchedule *schedule, CpuStep step) {
  FX_PUSH(schedule->graph->arena, schedule->steps, step);
}
