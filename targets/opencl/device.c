// Finds the device that the user means, and opens it.
#include "targets/opencl/device.h"

#include "support/error.h"
#include "support/vector.h"
#include "targets/opencl/blas.h"

#include <stdlib.h>
#include <string.h>

static constexpr int64_t largestGroup = 64;

static bool isForked;
static void noteFork() { isForked = true; }
static void watchForks() { pthread_atfork(nullptr, nullptr, noteFork); }

bool oclMayCallDriver(FxError *error) {
  if (isForked && error)
    fxFail(error, FX_ERROR_FAILED,
           "OpenCL does not work in a fork of a process that has used it; start workers with "
           "multiprocessing's 'spawn' or 'forkserver'");
  return !isForked;
}

bool oclCheck(cl_int status, const char *action, FxError *error) {
  // clang-format off
#define STATUS(name, kind) {name, kind, #name}
  // clang-format on
  static const struct {
    cl_int status;
    FxErrorKind kind;
    const char *name;
  } known[] = {
      STATUS(CL_MEM_OBJECT_ALLOCATION_FAILURE, FX_ERROR_MEMORY),
      STATUS(CL_OUT_OF_HOST_MEMORY, FX_ERROR_MEMORY),
      STATUS(CL_INVALID_BUFFER_SIZE, FX_ERROR_MEMORY),
      STATUS(CL_OUT_OF_RESOURCES, FX_ERROR_FAILED),
      STATUS(CL_DEVICE_NOT_AVAILABLE, FX_ERROR_FAILED),
      STATUS(CL_COMPILER_NOT_AVAILABLE, FX_ERROR_FAILED),
      STATUS(CL_BUILD_PROGRAM_FAILURE, FX_ERROR_FAILED),
      STATUS(CL_INVALID_COMMAND_QUEUE, FX_ERROR_FAILED),
      STATUS(CL_INVALID_WORK_GROUP_SIZE, FX_ERROR_FAILED),
      STATUS(CL_INVALID_GLOBAL_WORK_SIZE, FX_ERROR_FAILED),
  };
  for (size_t i = 0; status != CL_SUCCESS && i < FX_COUNT(known); i++)
    if (known[i].status == status)
      return fxFail(error, known[i].kind, "%s gave %s", action, known[i].name);
  return status == CL_SUCCESS ||
         fxFail(error, FX_ERROR_FAILED, "%s gave the status %d", action, status);
}

typedef struct Candidate {
  cl_platform_id platform;
  cl_device_id id;
  cl_device_type type;
  const char *name; // With its platform's.
} Candidate;

typedef FX_VECTOR(Candidate) Candidates;

// A platform that cannot list its devices has none to offer.
static void listPlatform(FxArena *arena, cl_platform_id platform, Candidates *candidates) {
  cl_uint count = 0;
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count);
  cl_device_id *ids = FX_NEW(arena, cl_device_id, count);
  if (!count || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, ids, nullptr) != CL_SUCCESS)
    return;
  char platformName[1024] = {};
  clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof platformName, platformName, nullptr);
  for (cl_uint i = 0; i < count; i++) {
    char name[1024] = {};
    Candidate candidate = {platform, ids[i]};
    clGetDeviceInfo(ids[i], CL_DEVICE_NAME, sizeof name, name, nullptr);
    clGetDeviceInfo(ids[i], CL_DEVICE_TYPE, sizeof candidate.type, &candidate.type, nullptr);
    candidate.name = fxArenaFormat(arena, "%s (%s)", name, platformName);
    FX_PUSH(arena, *candidates, candidate);
  }
}

static Candidates listDevices(FxArena *arena) {
  Candidates candidates = {};
  cl_uint count = 0;
  clGetPlatformIDs(0, nullptr, &count);
  cl_platform_id *platforms = FX_NEW(arena, cl_platform_id, count);
  if (count && clGetPlatformIDs(count, platforms, nullptr) == CL_SUCCESS)
    for (cl_uint i = 0; i < count; i++)
      listPlatform(arena, platforms[i], &candidates);
  return candidates;
}

static bool matches(const char *choice, const Candidate *candidate, size_t position) {
  char *end;
  unsigned long number = strtoul(choice, &end, 10);
  if (*choice && !*end)
    return number == position;
  if (!strcasecmp(choice, "gpu"))
    return candidate->type & CL_DEVICE_TYPE_GPU;
  if (!strcasecmp(choice, "cpu"))
    return candidate->type & CL_DEVICE_TYPE_CPU;
  return strcasestr(candidate->name, choice);
}

static const Candidate *choose(FxArena *arena, const char *choice, FxError *error) {
  Candidates all = listDevices(arena);
  if (!all.count) {
    fxFail(error, FX_ERROR_FAILED,
           "there is no OpenCL device; install a driver for yours, or PoCL for the processor");
    return nullptr;
  }
  FxText names = {};
  for (size_t i = 0; i < all.count; i++) {
    if (matches(choice ? choice : "gpu", &all.items[i], i))
      return &all.items[i];
    fxTextFormat(arena, &names, "%s%zu: %s", i ? ", " : "", i, all.items[i].name);
  }
  if (!choice)
    return all.items;
  fxFail(error, FX_ERROR_FAILED, "no OpenCL device matches '%s'; there are %s", choice,
         names.items);
  return nullptr;
}

static OclFeatures readFeatures(const Candidate *chosen) {
  cl_device_fp_config singles = 0, doubles = 0;
  size_t mostItems = 1;
  clGetDeviceInfo(chosen->id, CL_DEVICE_SINGLE_FP_CONFIG, sizeof singles, &singles, nullptr);
  clGetDeviceInfo(chosen->id, CL_DEVICE_DOUBLE_FP_CONFIG, sizeof doubles, &doubles, nullptr);
  clGetDeviceInfo(chosen->id, CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof mostItems, &mostItems, nullptr);
  OclFeatures features = {doubles, singles & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT,
                          !(chosen->type & CL_DEVICE_TYPE_CPU), largestGroup};
  while (features.groupSize > 1 && (size_t)features.groupSize > mostItems)
    features.groupSize /= 2;
  return features;
}

// An older driver lacks functions that the target calls, and the loader would jump to null.
static bool checkVersion(const Candidate *chosen, FxError *error) {
  char version[1024] = {};
  clGetDeviceInfo(chosen->id, CL_DEVICE_VERSION, sizeof version, version, nullptr);
  return strverscmp(version, "OpenCL 1.2") >= 0 ||
         fxFail(error, FX_ERROR_FAILED, "%s has '%s', but the target needs OpenCL 1.2",
                chosen->name, version);
}

static OclDevice *start(const Candidate *chosen, FxError *error) {
  OclDevice *device = malloc(sizeof *device);
  if (!device) {
    fxFail(error, FX_ERROR_MEMORY, "out of memory");
    return nullptr;
  }
  *device =
      (OclDevice){chosen->id, .features = readFeatures(chosen), .pool = {PTHREAD_MUTEX_INITIALIZER},
                  .launching = PTHREAD_MUTEX_INITIALIZER};
  clGetDeviceInfo(device->id, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof device->pool.largestBuffer,
                  &device->pool.largestBuffer, nullptr);
  cl_context_properties platform[] = {CL_CONTEXT_PLATFORM, (intptr_t)chosen->platform, 0};
  cl_int status;
  device->context = clCreateContext(platform, 1, &device->id, nullptr, nullptr, &status);
  if (status == CL_SUCCESS)
    device->queue = clCreateCommandQueue(device->context, device->id, 0, &status);
  if (oclCheck(status, chosen->name, error))
    return device;
  oclClose(device);
  return nullptr;
}

OclDevice *oclOpen(const char *choice, FxError *error) {
  static pthread_once_t watching = PTHREAD_ONCE_INIT;
  pthread_once(&watching, watchForks);
  FxArena arena = {};
  const Candidate *chosen = choose(&arena, choice, error);
  OclDevice *device = chosen && checkVersion(chosen, error) ? start(chosen, error) : nullptr;
  fxArenaFree(&arena);
  return device;
}

void oclClose(OclDevice *device) {
  if (device->queue) {
    clFinish(device->queue);
    oclForgetBlasKernels();
    clReleaseCommandQueue(device->queue);
  }
  if (device->context)
    clReleaseContext(device->context);
  free(device);
}
