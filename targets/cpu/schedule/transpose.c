// A vector that lies across a tensor is gathered an element at a time. Where a nest would read most
// of a tensor that way, a step first transposes it, and the nest reads the copy.
#include "targets/cpu/schedule/schedule.h"

// Below these, a step of its own would not pay.
static constexpr double leastElements = 4096;
static constexpr double leastSide = 7;

static FxSize roundUp(FxSize size, int64_t granule) {
  return fxSizeMul(fxSizeCeilDiv(size, granule), fxNumber(granule));
}

// Copies `node` so that `axis` is contiguous. The axes that lay inside it become the rows, with any
// gaps between them, and the others the batch. Returns null if it is not that kind of matrix.
static const ArrayTensor *transpose(CpuSchedule *schedule, const ArrayNode *node, size_t axis) {
  const ArrayTensor *from = node->tensor;
  FxSize bytes = fxNumber((int64_t)fxDtypeBytes(node->dtype));
  FxSize rows = fxNumber(1), batch = rows, lanes = node->shape[axis];
  size_t outer[arrayMostAxes], outerCount = 0;
  for (size_t i = 0; i < node->rank; i++) {
    if (i == axis || fxSizeIs(node->shape[i], 1))
      continue;
    if (arrayEstimate(from->strides[i]) >= arrayEstimate(from->strides[axis]))
      outer[outerCount++] = i;
    else
      rows = fxSizeAdd(rows, fxSizeMul(fxSizeSub(node->shape[i], fxNumber(1)), from->strides[i]));
  }
  for (size_t i = 0; i < outerCount; i++)
    batch = fxSizeMul(batch, node->shape[outer[i]]);
  double copied = arrayEstimate(batch) * arrayEstimate(rows) * arrayEstimate(lanes);
  if (outerCount > cpuMostWalkedAxes || arrayEstimate(rows) < leastSide ||
      arrayEstimate(lanes) < leastSide || copied > 2 * arrayElements(node))
    return nullptr;

  // An empty tensor has no rows, whatever its strides say.
  rows = fxSizeMul(rows, fxSizeMin(fxSizeProduct(node->shape, node->rank), fxNumber(1)));
  FxSize pitch = cpuSpreadPitch(roundUp(lanes, cpuLanes(schedule->machine, node->dtype)));
  FxSize *strides = FX_NEW(schedule->graph->arena, FxSize, node->rank);
  FxSize elements = fxSizeMul(roundUp(rows, cpuTransposedRows), pitch);
  for (size_t i = 0; i < node->rank; i++)
    strides[i] = i == axis ? fxNumber(1) : fxSizeMul(from->strides[i], pitch);
  CpuMatrix source = {cpuTouch(schedule, from->buffer),
                      cpuWord(schedule, fxSizeMul(from->offset, bytes)),
                      cpuWord(schedule, fxSizeMul(from->strides[axis], bytes)), bytes.constant};
  CpuMatrix target = {.stride = bytes.constant, cpuWord(schedule, fxSizeMul(pitch, bytes))};
  for (size_t i = 0; i < outerCount; i++) {
    size_t along = outer[outerCount - 1 - i];
    strides[along] = elements;
    source.batch.extents[i] = target.batch.extents[i] = cpuWord(schedule, node->shape[along]);
    source.batch.strides[i] = cpuWord(schedule, fxSizeMul(from->strides[along], bytes));
    target.batch.strides[i] = cpuWord(schedule, fxSizeMul(elements, bytes));
    elements = fxSizeMul(elements, node->shape[along]);
  }
  ArrayNode all = {.dtype = node->dtype, .rank = 1, .shape = &elements};
  target.buffer = cpuAllocate(schedule, &all, nullptr)->buffer;
  CpuCopyShape shape = {node->dtype, node->dtype, true};
  cpuAddStep(schedule, (CpuStep){CPU_STEP_TRANSPOSE,
                                 cpuWord(schedule, batch),
                                 cpuWord(schedule, lanes),
                                 {cpuAddCopyKernel(schedule->kernels, shape)},
                                 .transpose = {source, target, cpuWord(schedule, rows)}});
  ArrayTensor copy = {target.buffer, node->dtype, node->rank, strides};
  return fxArenaCopy(schedule->graph->arena, &copy, sizeof copy);
}

static double positionCount(const ArrayNest *nest, ArrayLoopSet loops) {
  double count = 1;
  for (size_t i = 0; i < nest->loopCount; i++)
    count *= loops & nest->loops[i].bit ? arrayEstimate(nest->loops[i].extent) : 1;
  return count;
}

static bool paysToTranspose(const CpuSchedule *schedule, const ArrayNest *nest,
                            const ArrayNode *node) {
  double reads = 0;
  FX_EACH (expr, nest->exprs)
    if ((*expr)->op == ARRAY_LOAD && (*expr)->buffer == node->tensor->buffer)
      reads += positionCount(nest, (*expr)->uses);
  return fxDtypeIsFloat(node->dtype) && cpuCanTranspose(schedule, node->dtype) &&
         arrayElements(node) >= leastElements && 2 * reads >= arrayElements(node);
}

CpuSwaps cpuTransposeOperands(CpuSchedule *schedule, const ArrayNest *nest, const ArrayLoop *loop) {
  CpuSwaps swaps = {};
  if (!loop)
    return swaps;
  FX_EACH (item, nest->exprs) {
    const ArrayExpr *load = *item;
    ArrayNode *node = load->op == ARRAY_LOAD && load->buffer >= 0
                          ? schedule->owners.items[load->buffer]
                          : nullptr;
    FxSize stride;
    if (!node || node->tensor->buffer != load->buffer ||
        !arrayStride(nest, load->size, loop, &stride) ||
        arrayEstimate(stride) <= cpuWidestShuffle || !paysToTranspose(schedule, nest, node))
      continue;
    size_t axis = 0;
    while (axis < node->rank &&
           (fxSizeIs(node->shape[axis], 1) || !fxSizeEqual(node->tensor->strides[axis], stride)))
      axis++;
    const ArrayTensor *copy = axis < node->rank ? transpose(schedule, node, axis) : nullptr;
    if (copy) {
      FX_PUSH(schedule->graph->arena, swaps, (CpuSwap){node, node->tensor});
      node->tensor = copy;
    }
  }
  return swaps;
}

void cpuUndoSwaps(CpuSwaps swaps) {
  FX_EACH (swap, swaps)
    swap->node->tensor = swap->before;
}
