// An OpenCL device, with its one in-order queue and its memory.
#pragma once

#include "fxmlir/target.h"

#include <CL/cl.h>
#include <pthread.h>

// What generated code may depend on.
typedef struct OclFeatures {
  bool hasDoubles;
  bool roundsDivision; // Can divide floats and take their roots with one rounding.
  bool sharesRows;     // A work group is the way to use a compute unit, as on a GPU.
  int64_t groupSize;   // A power of 2.
} OclFeatures;

typedef struct OclMemory {
  cl_mem handle;
  size_t bytes;
  struct OclMemory *next;
} OclMemory;

typedef struct OclPool {
  pthread_mutex_t lock;
  OclMemory *idle; // The latest to be released comes first.
  size_t liveBytes, peakBytes;
  size_t holders;
  cl_ulong largestBuffer;
} OclPool;

typedef struct OclDevice {
  cl_device_id id;
  cl_context context;
  cl_command_queue queue;
  OclFeatures features;
  OclPool pool;
  pthread_mutex_t launching; // A kernel has one set of arguments.
} OclDevice;

// device.c
// `choice` is a position among all devices, "cpu", "gpu" or part of a name. Null prefers a GPU.
OclDevice *oclOpen(const char *choice, FxError *error);
void oclClose(OclDevice *device);
// A driver's threads and mappings do not survive `fork`, so a child of a process that has opened a
// device must make no call to it. Fills in `error`, if that is not null, and returns false there.
bool oclMayCallDriver(FxError *error);
// Returns whether `status`, of OpenCL or CLBlast, is a success. `action` says what gave it.
bool oclCheck(cl_int status, const char *action, FxError *error);

// memory.c. Memory may be released while queued work uses it, because its next user queues later.
OclMemory *oclAllocate(OclDevice *device, size_t bytes, FxError *error);
// Does nothing for null.
void oclRelease(OclDevice *device, OclMemory *memory);
// Released memory is kept for reuse only while the pool is held. Letting go frees what is idle.
void oclHoldPool(OclDevice *device);
void oclLetGoOfPool(OclDevice *device);
bool oclUpload(OclDevice *device, OclMemory *to, const void *from, size_t bytes, FxError *error);
// Returns when the bytes have arrived.
bool oclDownload(OclDevice *device, OclMemory *from, void *to, size_t bytes, FxError *error);
bool oclZero(OclDevice *device, OclMemory *memory, FxError *error);
bool oclWait(OclDevice *device, FxError *error);
