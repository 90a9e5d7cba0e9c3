#include "runtime/layout.h"

#include "support/error.h"
#include "support/vector.h"

#include <inttypes.h>
#include <stdckdint.h>
#include <string.h>

static bool overflow(FxError *error) {
  return fxFail(error, FX_ERROR_MEMORY, "the size of a tensor overflows 64 bits");
}

bool fxEvaluateSizes(const FxSize *sizes, size_t count, const int64_t *symbols, int64_t *values,
                     FxError *error) {
  for (size_t i = 0; i < count; i++) {
    values[i] = sizes[i].constant;
    if (!fxSizeIsNumber(sizes[i]) && !fxSizeEvaluate(sizes[i], symbols, &values[i]))
      return overflow(error);
  }
  return true;
}

bool fxLayoutResolve(const FxLayout *layout, const int64_t *symbols, FxResolved *resolved,
                     FxError *error) {
  resolved->tensor =
      (FxTensor){layout->dtype, layout->rank, resolved->shape, resolved->strides, nullptr};
  return fxEvaluateSizes(layout->shape, layout->rank, symbols, resolved->shape, error) &&
         fxEvaluateSizes(layout->strides, layout->rank, symbols, resolved->strides, error) &&
         fxTensorSpan(&resolved->tensor, &resolved->bytes, error);
}

bool fxTensorSpan(const FxTensor *tensor, size_t *bytes, FxError *error) {
  int64_t element = (int64_t)fxDtypeBytes(tensor->dtype), span = 1, all = element;
  bool overflows = false, isEmpty = false;
  for (size_t axis = 0; axis < tensor->rank; axis++) {
    int64_t size = tensor->shape[axis], stride = tensor->strides[axis], reach;
    if (size < 0 || stride < 0)
      return fxFail(error, FX_ERROR_FAILED,
                    "axis %zu of a tensor has size %" PRId64 " and stride %" PRId64
                    "; neither may be negative",
                    axis, size, stride);
    isEmpty |= size == 0;
    overflows |= ckd_mul(&reach, size - 1, stride) || ckd_add(&span, span, reach) ||
                 ckd_mul(&all, all, size);
  }
  overflows |= ckd_mul(&span, span, element);
  *bytes = isEmpty ? 0 : (size_t)span;
  return isEmpty || !overflows || overflow(error);
}

size_t fxTensorBytes(const FxTensor *tensor) {
  size_t bytes = fxDtypeBytes(tensor->dtype);
  for (size_t axis = 0; axis < tensor->rank; axis++)
    bytes *= (size_t)tensor->shape[axis];
  return bytes;
}

static const char *printType(FxArena *arena, const FxTensor *tensor) {
  static const char *const names[] = {"i1",  "ui8", "i8",   "i16", "i32",
                                      "i64", "f16", "bf16", "f32", "f64"};
  if ((size_t)tensor->dtype >= FX_COUNT(names))
    return "a tensor that is not plain, dense and in host memory";
  FxText text = {};
  fxTextFormat(arena, &text, "tensor<");
  for (size_t axis = 0; axis < tensor->rank; axis++)
    fxTextFormat(arena, &text, "%" PRId64 "x", tensor->shape[axis]);
  fxTextFormat(arena, &text, "%s>", names[tensor->dtype]);
  return text.items;
}

bool fxTensorExpect(const FxTensor *actual, const FxTensor *expected, FxError *error) {
  bool same = actual->dtype == expected->dtype && actual->rank == expected->rank;
  for (size_t axis = 0; same && axis < actual->rank; axis++)
    same = actual->shape[axis] == expected->shape[axis];
  if (same)
    return true;
  FxArena arena = {};
  fxFail(error, FX_ERROR_FAILED, "expected %s, but got %s", printType(&arena, expected),
         printType(&arena, actual));
  fxArenaFree(&arena);
  return false;
}

bool fxTensorSameOrder(const FxTensor *a, const FxTensor *b) {
  for (size_t axis = 0; axis < a->rank; axis++)
    if (a->strides[axis] != b->strides[axis] && a->shape[axis] != 1)
      return fxTensorBytes(a) == 0;
  return true;
}

// With a constant `width`, each `memcpy` becomes one move.
[[gnu::always_inline]] static inline void copyEach(char *to, int64_t toStride, const char *from,
                                                   int64_t fromStride, int64_t count,
                                                   int64_t width) {
  for (int64_t i = 0; i < count; i++)
    memcpy(to + i * toStride * width, from + i * fromStride * width, (size_t)width);
}

static void copyRow(char *to, int64_t toStride, const char *from, int64_t fromStride, int64_t count,
                    int64_t width) {
  if (toStride == 1 && fromStride == 1)
    memcpy(to, from, (size_t)(count * width));
  else if (width == 4)
    copyEach(to, toStride, from, fromStride, count, 4);
  else
    copyEach(to, toStride, from, fromStride, count, width);
}

static void copyFromAxis(const FxTensor *to, char *target, const FxTensor *from, const char *source,
                         size_t axis) {
  int64_t width = (int64_t)fxDtypeBytes(to->dtype);
  if (axis == to->rank)
    memcpy(target, source, (size_t)width);
  else if (axis + 1 == to->rank)
    copyRow(target, to->strides[axis], source, from->strides[axis], to->shape[axis], width);
  else
    for (int64_t i = 0; i < to->shape[axis]; i++)
      copyFromAxis(to, target + i * to->strides[axis] * width, from,
                   source + i * from->strides[axis] * width, axis + 1);
}

void fxTensorCopy(const FxTensor *to, const FxTensor *from) {
  if (fxTensorBytes(to))
    copyFromAxis(to, to->data, from, from->data, 0);
}
