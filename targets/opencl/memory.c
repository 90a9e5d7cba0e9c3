// Device memory. Released buffers wait in a pool, so a warm call asks the driver for none.
#include "support/error.h"
#include "targets/opencl/device.h"

#include <stdio.h>
#include <stdlib.h>

// Sizes go up in steps of at most a sixteenth, so that similar shapes share their buffers.
static size_t sizeClass(size_t bytes) {
  size_t step = 256;
  while (step < bytes / 32)
    step *= 2;
  return bytes ? (bytes + step - 1) / step * step : step;
}

// Frees the idle buffers that come after the latest `keptBytes`.
static void trim(OclPool *pool, size_t keptBytes) {
  OclMemory **link = &pool->idle;
  for (; *link && (*link)->bytes <= keptBytes; link = &(*link)->next)
    keptBytes -= (*link)->bytes;
  while (*link) {
    OclMemory *dropped = *link;
    *link = dropped->next;
    clReleaseMemObject(dropped->handle);
    free(dropped);
  }
}

static OclMemory *reuse(OclPool *pool, size_t bytes) {
  OclMemory **link = &pool->idle;
  while (*link && (*link)->bytes != bytes)
    link = &(*link)->next;
  OclMemory *found = *link;
  if (found)
    *link = found->next;
  return found;
}

// Buffers of many sizes take turns within one call, so the idle ones may outweigh the live ones.
static constexpr size_t idleToPeak = 4;

// A driver may put an allocation off until the buffer's first use, where a failure could not be
// mended by emptying the pool. Moving the buffer to the device is such a use.
static cl_int createBuffer(OclDevice *device, size_t bytes, cl_mem *handle) {
  cl_int status;
  *handle = clCreateBuffer(device->context, CL_MEM_READ_WRITE, bytes, nullptr, &status);
  if (status != CL_SUCCESS)
    return status;
  status = clEnqueueMigrateMemObjects(device->queue, 1, handle,
                                      CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, nullptr, nullptr);
  if (status != CL_SUCCESS)
    clReleaseMemObject(*handle);
  return status;
}

static OclMemory *create(OclDevice *device, size_t bytes, FxError *error) {
  OclMemory *memory = malloc(sizeof *memory);
  if (!memory) {
    fxFail(error, FX_ERROR_MEMORY, "out of memory");
    return nullptr;
  }
  memory->bytes = bytes;
  trim(&device->pool, idleToPeak * device->pool.peakBytes);
  cl_int status = createBuffer(device, bytes, &memory->handle);
  if (status != CL_SUCCESS) {
    trim(&device->pool, 0);
    clFinish(device->queue); // A buffer is not freed while queued work uses it.
    status = createBuffer(device, bytes, &memory->handle);
  }
  if (status == CL_SUCCESS)
    return memory;
  free(memory);
  char action[64];
  snprintf(action, sizeof action, "asking for %zu bytes", bytes);
  oclCheck(status, action, error);
  error->kind = FX_ERROR_MEMORY;
  return nullptr;
}

OclMemory *oclAllocate(OclDevice *device, size_t bytes, FxError *error) {
  OclPool *pool = &device->pool;
  if (bytes > pool->largestBuffer) {
    fxFail(error, FX_ERROR_MEMORY, "asking for %zu bytes, but the device's largest buffer has %zu",
           bytes, (size_t)pool->largestBuffer);
    return nullptr;
  }
  bytes = sizeClass(bytes) < pool->largestBuffer ? sizeClass(bytes) : pool->largestBuffer;
  pthread_mutex_lock(&pool->lock);
  OclMemory *memory = reuse(pool, bytes);
  memory = memory ? memory : create(device, bytes, error);
  pool->liveBytes += memory ? bytes : 0;
  pool->peakBytes = pool->liveBytes > pool->peakBytes ? pool->liveBytes : pool->peakBytes;
  pthread_mutex_unlock(&pool->lock);
  return memory;
}

void oclRelease(OclDevice *device, OclMemory *memory) {
  if (!memory)
    return;
  OclPool *pool = &device->pool;
  pthread_mutex_lock(&pool->lock);
  pool->liveBytes -= memory->bytes;
  memory->next = pool->idle;
  pool->idle = memory;
  if (!pool->holders)
    trim(pool, 0);
  pthread_mutex_unlock(&pool->lock);
}

void oclHoldPool(OclDevice *device) {
  pthread_mutex_lock(&device->pool.lock);
  device->pool.holders++;
  pthread_mutex_unlock(&device->pool.lock);
}

void oclLetGoOfPool(OclDevice *device) {
  OclPool *pool = &device->pool;
  pthread_mutex_lock(&pool->lock);
  pool->holders--;
  pool->peakBytes = pool->liveBytes;
  trim(pool, 0);
  pthread_mutex_unlock(&pool->lock);
}

bool oclUpload(OclDevice *device, OclMemory *to, const void *from, size_t bytes, FxError *error) {
  return oclCheck(
      clEnqueueWriteBuffer(device->queue, to->handle, false, 0, bytes, from, 0, nullptr, nullptr),
      "writing a buffer", error);
}

bool oclDownload(OclDevice *device, OclMemory *from, void *to, size_t bytes, FxError *error) {
  return oclCheck(
      clEnqueueReadBuffer(device->queue, from->handle, true, 0, bytes, to, 0, nullptr, nullptr),
      "reading a buffer", error);
}

bool oclZero(OclDevice *device, OclMemory *memory, FxError *error) {
  static const cl_int zero = 0;
  return oclCheck(clEnqueueFillBuffer(device->queue, memory->handle, &zero, sizeof zero, 0,
                                      memory->bytes, 0, nullptr, nullptr),
                  "clearing a buffer", error);
}

bool oclWait(OclDevice *device, FxError *error) {
  return oclCheck(clFinish(device->queue), "waiting for the queue", error);
}
