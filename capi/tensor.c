// The C API's tensors, which are the objects of its host.
#include "capi/tensor.h"

#include "runtime/layout.h"
#include "support/error.h"

#include <stdckdint.h>
#include <stdlib.h>

constexpr size_t ALIGNMENT = 64;

typedef struct Counted {
  FxTensor tensor;
  _Atomic size_t references;
  _Atomic size_t watches; // All references together count as one. The struct lives while any do.
  void *owned;
  int64_t numbers[]; // The shape, then the strides.
} Counted;

static bool setLayout(Counted *counted, const int64_t *shape, const int64_t *strides, size_t *bytes,
                      FxError *error) {
  size_t rank = counted->tensor.rank;
  int64_t stride = 1;
  for (size_t axis = rank; axis-- > 0;) {
    counted->numbers[axis] = shape[axis];
    counted->numbers[rank + axis] = strides ? strides[axis] : stride;
    if (shape[axis] > 0 && ckd_mul(&stride, stride, shape[axis]))
      stride = INT64_MAX; // The span then overflows too.
  }
  return fxTensorSpan(&counted->tensor, bytes, error);
}

static Counted *describeNew(FxDtype dtype, size_t rank, const int64_t *shape,
                            const int64_t *strides, size_t *bytes, FxError *error) {
  if ((unsigned)dtype >= FX_FOREIGN || rank > FX_LAYOUT_MAX_RANK || (rank && !shape)) {
    fxFail(error, FX_ERROR_FAILED, "a tensor needs an FxDtype and a shape of rank %d at most",
           FX_LAYOUT_MAX_RANK);
    return nullptr;
  }
  Counted *counted = malloc(sizeof(Counted) + 2 * rank * sizeof(int64_t));
  if (!counted) {
    fxFail(error, FX_ERROR_MEMORY, "out of memory");
    return nullptr;
  }
  *counted =
      (Counted){{dtype, rank, counted->numbers, counted->numbers + rank, nullptr}, 1, 1, nullptr};
  if (setLayout(counted, shape, strides, bytes, error))
    return counted;
  free(counted);
  return nullptr;
}

FxTensor *fxTensorCreate(FxDtype dtype, size_t rank, const int64_t *shape, const int64_t *strides,
                         FxError *error) {
  size_t bytes = 0;
  Counted *counted = describeNew(dtype, rank, shape, strides, &bytes, error);
  if (!counted)
    return nullptr;
  counted->owned = aligned_alloc(ALIGNMENT, (bytes / ALIGNMENT + 1) * ALIGNMENT);
  counted->tensor.data = counted->owned;
  if (counted->owned)
    return &counted->tensor;
  free(counted);
  fxFail(error, FX_ERROR_MEMORY, "cannot allocate a tensor of %zu bytes", bytes);
  return nullptr;
}

FxTensor *fxTensorWrap(void *data, FxDtype dtype, size_t rank, const int64_t *shape,
                       const int64_t *strides, FxError *error) {
  size_t bytes = 0;
  Counted *counted = describeNew(dtype, rank, shape, strides, &bytes, error);
  if (!counted)
    return nullptr;
  counted->tensor.data = data;
  if (data || !bytes)
    return &counted->tensor;
  free(counted);
  fxFail(error, FX_ERROR_FAILED, "the data of a tensor with elements is null");
  return nullptr;
}

FxTensor *fxTensorRetain(FxTensor *tensor) {
  ((Counted *)tensor)->references++;
  return tensor;
}

static void unwatch(void *object) {
  if (!--((Counted *)object)->watches)
    free(object);
}

void fxTensorRelease(FxTensor *tensor) {
  Counted *counted = (Counted *)tensor;
  if (!counted || --counted->references)
    return;
  free(counted->owned);
  unwatch(counted);
}

static void *allocate(FxTensor *wanted, FxError *error) {
  FxTensor *tensor =
      fxTensorCreate(wanted->dtype, wanted->rank, wanted->shape, wanted->strides, error);
  if (tensor)
    wanted->data = tensor->data;
  return tensor;
}

static bool describe(void *object, bool, FxTensor *tensor, FxError *) {
  *tensor = *(FxTensor *)object;
  return true;
}

static bool readSize(void *object, int64_t *size, FxError *error) {
  const FxTensor *tensor = object;
  if (!fxTensorExpect(tensor, &(FxTensor){.dtype = FX_I64}, error))
    return false;
  *size = *(const int64_t *)tensor->data;
  return true;
}

static void retain(void *object) { fxTensorRetain(object); }
static void release(void *object) { fxTensorRelease(object); }

static void *watch(void *object, FxError *) {
  ((Counted *)object)->watches++;
  return object;
}

static bool isAlive(void *object) { return ((Counted *)object)->references; }

// A C caller has no lock to let go of, and no signals to poll.
static void *pause() { return nullptr; }
static void resume(void *) {}
static bool isInterrupted(FxError *) { return false; }

const FxHost fxTensorHost = {allocate, describe, readSize, retain, release,      watch,
                             isAlive,  unwatch,  pause,    resume, isInterrupted};
