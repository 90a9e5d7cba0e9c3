// The parts of a plan: numbers, buffers, calls and steps.
#include "targets/cpu/schedule/schedule.h"

static constexpr int64_t lineElements = 16; // Of f32, in a line of the cache.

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

FxSize cpuParameter(ArrayGraph *graph, CpuParameter parameter) {
  return fxSizeSymbol(&graph->pool, (char[]){'@', (char)('0' + parameter), '\0'});
}

int64_t cpuAddBuffer(CpuSchedule *schedule, CpuBuffer buffer) {
  buffer.firstStep = buffer.lastStep = (int64_t)schedule->steps.count;
  FX_PUSH(schedule->graph->arena, schedule->buffers, buffer);
  FX_PUSH(schedule->graph->arena, schedule->owners, (ArrayNode *)nullptr);
  return (int64_t)schedule->buffers.count - 1;
}

int64_t cpuTouch(CpuSchedule *schedule, int64_t buffer) {
  schedule->buffers.items[buffer].lastStep = (int64_t)schedule->steps.count;
  return buffer;
}

const FxSize *cpuDenseStrides(ArrayGraph *graph, const ArrayNode *node, const size_t *order) {
  FxSize *strides = FX_NEW(graph->arena, FxSize, node->rank), stride = fxNumber(1);
  for (size_t i = node->rank; i--;) {
    size_t axis = order ? order[i] : i;
    strides[axis] = stride;
    stride = fxSizeMul(stride, node->shape[axis]);
  }
  return strides;
}

static const ArrayTensor *allocate(CpuSchedule *schedule, const ArrayNode *node,
                                   const FxSize *strides, FxSize elements) {
  FxSize bytes = fxSizeMul(elements, fxNumber((int64_t)fxDtypeBytes(node->dtype)));
  // Numbers wrap, so a size past the address space is capped, and fails when it is allocated.
  constexpr double addressSpace = 0x1p56;
  CpuBuffer buffer = {CPU_BUFFER_WORKSPACE, .bytes = cpuWord(schedule, bytes)};
  if (!bytes.terms && arrayElements(node) > addressSpace)
    buffer.bytes = (int64_t)addressSpace;
  ArrayTensor tensor = {cpuAddBuffer(schedule, buffer), node->dtype, node->rank, strides};
  return fxArenaCopy(schedule->graph->arena, &tensor, sizeof tensor);
}

const ArrayTensor *cpuAllocate(CpuSchedule *schedule, const ArrayNode *node, const size_t *order) {
  return allocate(schedule, node, cpuDenseStrides(schedule->graph, node, order),
                  fxSizeProduct(node->shape, node->rank));
}

// Rows that start on a line of the cache share none between threads, and split no vector. Those of
// a product do, and whatever is computed from them.
static FxSize pitchAlong(const ArrayNest *nest, const ArrayLoop *loop, bool startsRows,
                         FxSize dense) {
  FxSize lines =
      fxSizeFloorDiv(fxSizeAdd(dense, fxNumber(lineElements - 1)), fxNumber(lineElements));
  FxSize aligned = fxSizeMul(lines, fxNumber(lineElements)), stride;
  if (arrayEstimate(dense) < 2 * lineElements ||
      fxSizeDivides(fxNumber(lineElements), dense, &stride))
    return dense;
  FX_EACH (expr, nest->exprs)
    startsRows |= (*expr)->op == ARRAY_LOAD && arrayStride(nest, (*expr)->size, loop, &stride) &&
                  fxSizeEqual(stride, aligned);
  return startsRows ? aligned : dense;
}

const ArrayTensor *cpuAllocateAlong(CpuSchedule *schedule, const ArrayNest *nest,
                                    const ArrayLoops *loops, const ArrayNode *node,
                                    const FxSize *index) {
  // Each axis goes where the innermost loop that moves it is.
  FxSize *strides = FX_NEW(schedule->graph->arena, FxSize, node->rank), stride = fxNumber(1);
  ArrayLoopSet lanes = arrayLoopSet(&nest->groups[ARRAY_LANES]);
  bool isPlaced[arrayMostAxes] = {}, isInLanes = false;
  for (size_t i = loops->count + 1; i--;)
    for (size_t axis = node->rank; axis--;) {
      const ArrayLoop *loop = i ? loops->items[i - 1] : nullptr;
      if (isPlaced[axis] || (loop && !(arrayUses(nest, index[axis]) & loop->bit)))
        continue;
      isPlaced[axis] = true;
      if (loop) {
        stride = pitchAlong(nest, loop, isInLanes && !(loop->bit & lanes), stride);
        isInLanes = loop->bit & lanes;
      }
      strides[axis] = stride;
      stride = fxSizeMul(stride, node->shape[axis]);
    }
  return allocate(schedule, node, strides, stride);
}

FxSize cpuSpreadPitch(FxSize length) {
  return fxSizeDivides(fxNumber(8 * lineElements), length, &(FxSize){})
             ? fxSizeAdd(length, fxNumber(lineElements))
             : length;
}

int64_t cpuAddArguments(CpuSchedule *schedule, const ArrayNest *nest) {
  int64_t first = (int64_t)schedule->arguments.count;
  CpuArguments buffers = cpuNestBuffers(nest);
  FX_EACH (buffer, buffers)
    FX_PUSH(schedule->graph->arena, schedule->arguments, cpuTouch(schedule, *buffer));
  return first;
}

CpuCall cpuAddCall(CpuSchedule *schedule, const ArrayNest *nest) {
  return (CpuCall){cpuAddNestKernel(schedule->kernels, nest), cpuAddArguments(schedule, nest)};
}

static bool needsNoLeader(const CpuSchedule *schedule, const ArrayExpr *access) {
  CpuBufferKind kind = schedule->buffers.items[access->buffer].kind;
  if (kind == CPU_BUFFER_WORKSPACE)
    return access->buffer >= schedule->leader.bufferCount;
  // An input that has been updated in place has another owner.
  const ArrayNode *owner = schedule->owners.items[access->buffer];
  return access->op == ARRAY_LOAD && owner && !owner->operandCount && kind != CPU_BUFFER_RESULT;
}

bool cpuAllowEarlyStart(CpuSchedule *schedule, const ArrayNest *nest) {
  FX_EACH (expr, nest->exprs)
    if (arrayIsAccess(*expr) && !needsNoLeader(schedule, *expr))
      return false;
  // Buffers stay in the order of their first steps.
  for (size_t i = schedule->buffers.count;
       i-- && schedule->buffers.items[i].firstStep > schedule->leader.step;)
    schedule->buffers.items[i].firstStep = schedule->leader.step;
  return true;
}

void cpuAddStep(CpuSchedule *schedule, CpuStep step) {
  if (!step.mayStartEarly)
    schedule->leader =
        (CpuLeader){(int64_t)schedule->steps.count, (int64_t)schedule->buffers.count};
  FX_PUSH(schedule->graph->arena, schedule->steps, step);
}
