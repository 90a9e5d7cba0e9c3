// Loads a plan: builds its kernels and uploads its constants.
#include "targets/opencl/executable.h"

#include "support/error.h"

#include <inttypes.h>
#include <stdlib.h>

static bool uploadConstants(OclDevice *device, OclExecutable *executable, const char *data,
                            FxError *error) {
  bool ok = true;
  for (size_t i = 0; ok && i < executable->bufferCount; i++) {
    const OclBuffer *buffer = &executable->buffers[i];
    if (buffer->kind != OCL_CONSTANT)
      continue;
    size_t bytes = (size_t)executable->sizes.sizes[buffer->bytes].constant;
    OclMemory *memory = executable->constants[i] = oclAllocate(device, bytes, error);
    ok = memory && oclUpload(device, memory, data + buffer->place, bytes, error);
  }
  FxError later; // The queue may read `data` until it has been waited for, even after a failure.
  return oclWait(device, ok ? error : &later) && ok;
}

static bool reportLog(const OclDevice *device, OclExecutable *executable, FxError *error) {
  size_t bytes = 0;
  clGetProgramBuildInfo(executable->program, device->id, CL_PROGRAM_BUILD_LOG, 0, nullptr, &bytes);
  char *log = FX_NEW(&executable->arena, char, bytes + 1);
  clGetProgramBuildInfo(executable->program, device->id, CL_PROGRAM_BUILD_LOG, bytes, log, nullptr);
  return fxFail(error, FX_ERROR_FAILED, "the driver cannot compile the kernels: %s", log);
}

static bool buildKernels(const OclDevice *device, OclExecutable *executable, const char *source,
                         FxError *error) {
  static const char prelude[] = {
#embed "prelude.cl"
  };
  FxArena *arena = &executable->arena;
  const char *texts[] = {prelude, source};
  size_t lengths[] = {sizeof prelude, (size_t)executable->header->bytes[OCL_SOURCE]};
  const char *flags = fxArenaFormat(
      arena, "-w%s%s", device->features.hasDoubles ? " -DHAS_DOUBLES" : "",
      device->features.roundsDivision ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
  cl_int status;
  executable->program = clCreateProgramWithSource(device->context, 2, texts, lengths, &status);
  if (status == CL_SUCCESS)
    status = clBuildProgram(executable->program, 1, &device->id, flags, nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE)
    return reportLog(device, executable, error);
  for (int64_t i = 0; status == CL_SUCCESS && i < executable->header->kernelCount; i++)
    executable->kernels[i] =
        clCreateKernel(executable->program, fxArenaFormat(arena, "k%" PRId64, i), &status);
  return oclCheck(status, "building the kernels", error);
}

OclExecutable *oclLoad(OclDevice *device, const void *bytes, FxError *error) {
  OclExecutable *executable = malloc(sizeof *executable);
  if (!executable) {
    fxFail(error, FX_ERROR_MEMORY, "out of memory");
    return nullptr;
  }
  const OclHeader *header = bytes;
  const void *sections[OCL_SECTIONS] = {header + 1};
  for (size_t i = 1; i < OCL_SECTIONS; i++)
    sections[i] = (const char *)sections[i - 1] + (header->bytes[i - 1] + 7) / 8 * 8;
  *executable = (OclExecutable){.header = header,
                                .steps = sections[OCL_STEPS],
                                .buffers = sections[OCL_BUFFERS],
                                .arguments = sections[OCL_ARGUMENTS],
                                .stepCount = header->bytes[OCL_STEPS] / sizeof(OclStep),
                                .bufferCount = header->bytes[OCL_BUFFERS] / sizeof(OclBuffer)};
  executable->constants = FX_NEW(&executable->arena, OclMemory *, executable->bufferCount);
  executable->kernels = FX_NEW(&executable->arena, cl_kernel, header->kernelCount);
  oclHoldPool(device);
  bool isRead = fxSizeTableRead(&executable->sizes, &executable->arena, sections[OCL_SIZES],
                                header->bytes[OCL_SIZES], header->launchSizeCount) ||
                fxFail(error, FX_ERROR_FAILED, "a size is too complex");
  if (isRead && uploadConstants(device, executable, sections[OCL_DATA], error) &&
      (!header->kernelCount || buildKernels(device, executable, sections[OCL_SOURCE], error)))
    return executable;
  oclUnload(device, executable);
  return nullptr;
}

void oclUnload(OclDevice *device, OclExecutable *executable) {
  for (int64_t i = 0; i < executable->header->kernelCount; i++)
    if (executable->kernels[i])
      clReleaseKernel(executable->kernels[i]);
  if (executable->program)
    clReleaseProgram(executable->program);
  for (size_t i = 0; i < executable->bufferCount; i++)
    oclRelease(device, executable->constants[i]);
  oclLetGoOfPool(device);
  fxArenaFree(&executable->arena);
  free(executable);
}
