#include "targets/opencl/blas.h"

#include "support/error.h"

#include <clblast_c.h>

// All devices share CLBlast's caches. Before 1.6.1 it fails if two threads fill one at once.
static pthread_mutex_t caches = PTHREAD_MUTEX_INITIALIZER;

// The arguments that CLBlast's functions start with.
#define SHAPE(product)                                                                             \
  CLBlastLayoutRowMajor, transposition(product, 0), transposition(product, 1), (product)->rows,    \
      (product)->columns, (product)->depth
#define MATRIX(product, which) (product)->operands[which].offset, (product)->operands[which].leading

static CLBlastTranspose transposition(const OclProduct *product, size_t which) {
  return product->operands[which].isTransposed ? CLBlastTransposeYes : CLBlastTransposeNo;
}

// CLBlast's kernels index with an int.
static bool checkIndexable(size_t bytes, bool isF64, FxError *error) {
  return bytes / (isF64 ? sizeof(cl_double) : sizeof(cl_float)) <= INT32_MAX ||
         fxFail(error, FX_ERROR_FAILED, "CLBlast cannot index a tensor of 2^31 elements");
}

// CLBlast may pad or transpose its operands, for which the pool gives it room.
static bool multiplyOne(OclDevice *device, bool isF64, const OclProduct *product,
                        OclMemory *const *memory, FxError *error) {
  size_t bytes = 0;
  cl_int status = (isF64 ? CLBlastDGemmTempBufferSize : CLBlastSGemmTempBufferSize)(
      SHAPE(product), MATRIX(product, 0), MATRIX(product, 1), 0, product->columns, &device->queue,
      &bytes);
  bool ok = oclCheck(status, "CLBlast", error) && checkIndexable(bytes, isF64, error);
  OclMemory *room = ok ? oclAllocate(device, bytes, error) : nullptr;
  if (!room)
    return false;
#define GEMM(function)                                                                             \
  function(SHAPE(product), 1, memory[0]->handle, MATRIX(product, 0), memory[1]->handle,            \
           MATRIX(product, 1), 0, memory[2]->handle, 0, product->columns, &device->queue, nullptr, \
           room->handle)
  status = isF64 ? GEMM(CLBlastDgemmWithTempBuffer) : GEMM(CLBlastSgemmWithTempBuffer);
  oclRelease(device, room);
  return oclCheck(status, "CLBlast", error);
}

static bool multiplyBatch(OclDevice *device, bool isF64, const OclProduct *product,
                          OclMemory *const *memory, FxError *error) {
#define BATCHED(function)                                                                          \
  function(SHAPE(product), 1, memory[0]->handle, MATRIX(product, 0), product->operands[0].stride,  \
           memory[1]->handle, MATRIX(product, 1), product->operands[1].stride, 0,                  \
           memory[2]->handle, 0, product->columns, product->rows * product->columns,               \
           product->batch, &device->queue, nullptr)
  return oclCheck(isF64 ? BATCHED(CLBlastDgemmStridedBatched) : BATCHED(CLBlastSgemmStridedBatched),
                  "CLBlast", error);
}

bool oclMultiply(OclDevice *device, bool isF64, const OclProduct *product, OclMemory *const *memory,
                 FxError *error) {
  if (!product->batch || !product->rows || !product->columns)
    return true;
  if (!product->depth)
    return oclZero(device, memory[2], error);
  for (size_t i = 0; i < 3; i++)
    if (!checkIndexable(memory[i]->bytes, isF64, error))
      return false;
  pthread_mutex_lock(&caches);
  bool ok =
      (product->batch == 1 ? multiplyOne : multiplyBatch)(device, isF64, product, memory, error);
  pthread_mutex_unlock(&caches);
  return ok;
}

void oclForgetBlasKernels() {
  pthread_mutex_lock(&caches);
  CLBlastClearCache();
  pthread_mutex_unlock(&caches);
}
