// The parts of a plan: sizes, buffers, kernels and steps.
#include "targets/opencl/schedule.h"

#include <inttypes.h>
#include <string.h>

// Numbers wrap, so a larger tensor is given this size, and fails when it is allocated.
static constexpr double addressSpace = 0x1p56;

// Returns the number that `key` has in `map`, which is `*count` if it is new.
static int64_t numberOf(FxArena *arena, FxMap *map, const void *key, size_t length,
                        const int64_t *count) {
  void **slot = fxMapSlotBytes(arena, map, key, length);
  if (!*slot)
    *slot = fxArenaCopy(arena, count, sizeof *count);
  return *(const int64_t *)*slot;
}

static int64_t addSize(OclSchedule *schedule, FxSize size) {
  FxArena *arena = schedule->graph->arena;
  int64_t number = numberOf(arena, &schedule->knownSizes, &size, sizeof size, &schedule->sizeCount);
  if (number == schedule->sizeCount) {
    fxTextFormat(arena, &schedule->sizes, "%s%c", fxSizePrint(arena, size), '\0');
    schedule->sizeCount++;
  }
  return number;
}

// A driver that is not told the size of the group may build a kernel that cannot run with it.
static int64_t addKernel(OclSchedule *schedule, const OclKernel *kernel) {
  FxArena *arena = schedule->graph->arena;
  const char *key = fxArenaFormat(arena, "%" PRId64 "%s", kernel->groupSize, kernel->text);
  int64_t number =
      numberOf(arena, &schedule->knownKernels, key, strlen(key), &schedule->kernelCount);
  if (number == schedule->kernelCount)
    fxTextFormat(arena, &schedule->source, "kernel GROUP_OF(%" PRId64 ") void k%" PRId64 "%s",
                 kernel->groupSize, schedule->kernelCount++, kernel->text);
  return number;
}

static int64_t addBuffer(OclSchedule *schedule, OclBufferKind kind, size_t place, FxSize bytes) {
  OclBuffer buffer = {kind, (int64_t)place, addSize(schedule, bytes)};
  FX_PUSH(schedule->graph->arena, schedule->buffers, buffer);
  return (int64_t)schedule->buffers.count - 1;
}

const ArrayTensor *oclNewTensor(OclSchedule *schedule, const ArrayNode *node, OclBufferKind kind,
                                size_t place) {
  FxArena *arena = schedule->graph->arena;
  FxSize *strides = FX_NEW(arena, FxSize, node->rank);
  for (size_t i = 0; i < node->rank; i++)
    strides[i] = fxSizeProduct(node->shape + i + 1, node->rank - i - 1);
  FxSize bytes = fxSizeMul(fxSizeProduct(node->shape, node->rank),
                           fxNumber((int64_t)fxDtypeBytes(node->dtype)));
  if (!bytes.terms && arrayElements(node) > addressSpace)
    bytes = fxNumber((int64_t)addressSpace);
  ArrayTensor tensor = {addBuffer(schedule, kind, place, bytes), node->dtype, node->rank, strides};
  return fxArenaCopy(arena, &tensor, sizeof tensor);
}

void oclAddStep(OclSchedule *schedule, OclStepKind kind, OclKernel kernel) {
  FxArena *arena = schedule->graph->arena;
  OclStep step = {kind,
                  kernel.text ? addKernel(schedule, &kernel) : 0,
                  kernel.groupSize,
                  (int64_t)schedule->arguments.count,
                  (int64_t)kernel.buffers.count,
                  (int64_t)kernel.sizes.count};
  FX_EACH (named, kernel.buffers) {
    if (*named == oclFaultBuffer && schedule->faultBuffer == oclFaultBuffer)
      schedule->faultBuffer = addBuffer(schedule, OCL_FAULT, 0, fxNumber(sizeof(cl_int)));
    int64_t buffer = *named == oclFaultBuffer ? schedule->faultBuffer : *named;
    schedule->buffers.items[buffer].lastStep = (int64_t)schedule->steps.count;
    FX_PUSH(arena, schedule->arguments, buffer);
  }
  FX_EACH (size, kernel.sizes)
    FX_PUSH(arena, schedule->arguments, addSize(schedule, *size));
  FX_PUSH(arena, schedule->steps, step);
}
