// Describes a matmul to CLBlast. An operand is read where it lies if BLAS can walk it, as it can a
// transposed weight or the heads of a projection. Otherwise a kernel makes it dense first.
#include "targets/opencl/schedule.h"

// An operand of an OclProduct, and its buffer.
typedef struct Matrices {
  FxSize isTransposed, offset, leading, stride;
  int64_t buffer;
} Matrices;

// Finds the stride of each axis of `node`, if it only reads memory at evenly spaced places.
static const ArrayExpr *findStrides(ArrayGraph *graph, const ArrayNode *node, FxSize *strides,
                                    FxSize *offset) {
  ArrayNest *nest = arrayNest(graph);
  ArrayLoops loops = {};
  FxSize index[arrayMostAxes];
  for (size_t i = 0; i < node->rank; i++)
    index[i] = arrayOpenAxis(nest, &loops, node, i, node->shape[i]);
  const ArrayExpr *load = arrayEvaluate(nest, node, index, nullptr);
  if (load->op != ARRAY_LOAD || nest->exprs.count > 1)
    return nullptr;
  *offset = load->size;
  for (size_t i = 0, loop = 0; i < node->rank; i++) {
    strides[i] = fxNumber(0);
    if (!fxSizeIs(node->shape[i], 1) &&
        !arrayStride(nest, load->size, loops.items[loop++], &strides[i]))
      return nullptr;
    *offset = fxSizeSub(*offset, fxSizeMul(index[i], strides[i]));
  }
  return load;
}

// Whether one stride, which may be 0, walks all the axes before the last two.
static bool findBatchStride(const ArrayNode *node, const FxSize *strides, FxSize *stride) {
  FxSize inner = fxNumber(1);
  for (size_t i = node->rank - 2; i--; inner = fxSizeMul(inner, node->shape[i])) {
    if (fxSizeIs(inner, 1))
      *stride = strides[i];
    else if (!fxSizeIs(node->shape[i], 1) && !fxSizeEqual(strides[i], fxSizeMul(*stride, inner)))
      return false;
  }
  return fxSizeAtMost(fxNumber(0), *stride);
}

static bool describe(ArrayGraph *graph, const ArrayNode *node, Matrices *matrices) {
  FxSize strides[arrayMostAxes];
  *matrices = (Matrices){};
  const ArrayExpr *load = findStrides(graph, node, strides, &matrices->offset);
  if (!load || !findBatchStride(node, strides, &matrices->stride))
    return false;
  matrices->buffer = load->buffer;
  for (size_t isTransposed = 0; isTransposed < 2; isTransposed++) {
    size_t along = node->rank - 1 - isTransposed, across = node->rank - 2 + isTransposed;
    matrices->isTransposed = fxNumber((int64_t)isTransposed);
    matrices->leading = fxSizeIs(node->shape[across], 1) ? node->shape[along] : strides[across];
    if ((fxSizeIs(strides[along], 1) || fxSizeIs(node->shape[along], 1)) &&
        fxSizeAtMost(node->shape[along], matrices->leading))
      return true;
  }
  return false;
}

static Matrices place(OclSchedule *schedule, ArrayNode *operand, FxDtype dtype) {
  Matrices matrices;
  if (operand->dtype == dtype && describe(schedule->graph, operand, &matrices))
    return matrices;
  const FxSize *last = operand->shape + operand->rank - 1;
  return (Matrices){.leading = *last,
                    .stride = fxSizeMul(last[-1], *last),
                    .buffer =
                        oclStore(schedule, arrayCast(schedule->graph, operand, dtype))->buffer};
}

void oclScheduleMatmul(OclSchedule *schedule, const ArrayNode *node, const ArrayTensor *into) {
  Matrices a = place(schedule, node->operands[0], node->dtype);
  Matrices b = place(schedule, node->operands[1], node->dtype);
  size_t last = node->rank - 1;
  int64_t buffers[] = {a.buffer, b.buffer, into->buffer};
  // clang-format off
  FxSize sizes[] = {
      fxSizeProduct(node->shape, last - 1),
      node->shape[last - 1], node->shape[last], node->operands[0]->shape[last],
      a.isTransposed, a.offset, a.leading, a.stride,
      b.isTransposed, b.offset, b.leading, b.stride};
  // clang-format on
  static_assert(FX_COUNT(sizes) * sizeof(int64_t) == sizeof(OclProduct));
  oclAddStep(
      schedule, node->dtype == FX_F64 ? OCL_PRODUCT_F64 : OCL_PRODUCT_F32,
      (OclKernel){.buffers = {buffers, FX_COUNT(buffers)}, .sizes = {sizes, FX_COUNT(sizes)}});
}
