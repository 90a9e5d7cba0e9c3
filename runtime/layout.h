// Where the elements of a tensor lie.
#pragma once

#include "fxmlir/fxmlir.h"
#include "support/size.h"

enum { FX_LAYOUT_MAX_RANK = 64 };

// A tensor's type and strides, in terms of the program's symbols.
typedef struct FxLayout {
  FxDtype dtype;
  size_t rank;
  const FxSize *shape, *strides;
} FxLayout;

// A layout in numbers. `tensor` points into the struct, which therefore must not move.
typedef struct FxResolved {
  FxTensor tensor;
  size_t bytes; // From the first element to the end of the last.
  int64_t shape[FX_LAYOUT_MAX_RANK], strides[FX_LAYOUT_MAX_RANK];
} FxResolved;

bool fxEvaluateSizes(const FxSize *sizes, size_t count, const int64_t *symbols, int64_t *values,
                     FxError *error);
// Leaves `data` null.
bool fxLayoutResolve(const FxLayout *layout, const int64_t *symbols, FxResolved *resolved,
                     FxError *error);

// Fails on a negative size or stride, and on overflow.
bool fxTensorSpan(const FxTensor *tensor, size_t *bytes, FxError *error);
// Fails unless `actual` has the dtype and shape of `expected`.
bool fxTensorExpect(const FxTensor *actual, const FxTensor *expected, FxError *error);
// Whether two tensors of one shape put each element at the same offset.
bool fxTensorSameOrder(const FxTensor *a, const FxTensor *b);
// Copies between tensors of one dtype and shape that do not overlap.
void fxTensorCopy(const FxTensor *to, const FxTensor *from);
// The size of the elements together. Only for a tensor whose span is valid.
size_t fxTensorBytes(const FxTensor *tensor);
