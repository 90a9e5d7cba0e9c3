// Counts what the opencl target asks of the driver, and changes the answers as the environment
// variable FX_TEST_DRIVER says.
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Tests find these with `dlsym`.
_Atomic long driverLiveBuffers, driverLivePrograms, driverBuffersMade, driverKernelRuns, driverRoom;
char driverSource[1 << 16];

static bool is(const char *mode) {
  const char *chosen = getenv("FX_TEST_DRIVER");
  return chosen && !strcmp(chosen, mode);
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names.
#define WRAP(function)                                                                             \
  typeof(function) __real_##function;                                                              \
  typeof(function) __wrap_##function
WRAP(clGetPlatformIDs);
WRAP(clGetDeviceInfo);
WRAP(clCreateProgramWithSource);
WRAP(clReleaseProgram);
WRAP(clCreateBuffer);
WRAP(clReleaseMemObject);
WRAP(clEnqueueMigrateMemObjects);
WRAP(clEnqueueNDRangeKernel);

cl_int __wrap_clGetPlatformIDs(cl_uint room, cl_platform_id *platforms, cl_uint *count) {
  return is("no-device") ? CL_INVALID_VALUE : __real_clGetPlatformIDs(room, platforms, count);
}

cl_int __wrap_clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void *value,
                              size_t *bytes) {
  cl_int status = __real_clGetDeviceInfo(device, name, room, value, bytes);
  if (is("no-doubles") && name == CL_DEVICE_DOUBLE_FP_CONFIG)
    *(cl_device_fp_config *)value = 0;
  if (is("gpu") && name == CL_DEVICE_TYPE)
    *(cl_device_type *)value = CL_DEVICE_TYPE_GPU;
  if (is("old") && name == CL_DEVICE_VERSION)
    snprintf(value, room, "OpenCL 1.1 Mesa");
  if (is("small") && name == CL_DEVICE_MAX_MEM_ALLOC_SIZE)
    *(cl_ulong *)value = 4000;
  return status;
}

cl_program __wrap_clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts,
                                            const size_t *lengths, cl_int *status) {
  snprintf(driverSource, sizeof driverSource, "%.*s", (int)lengths[count - 1], texts[count - 1]);
  driverLivePrograms++;
  const char *broken = "#error a planted fault\n";
  return is("compile") ? __real_clCreateProgramWithSource(context, 1, &broken, nullptr, status)
                       : __real_clCreateProgramWithSource(context, count, texts, lengths, status);
}

cl_int __wrap_clReleaseProgram(cl_program program) {
  driverLivePrograms--;
  return __real_clReleaseProgram(program);
}

cl_mem __wrap_clCreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void *host,
                             cl_int *status) {
  *status = CL_MEM_OBJECT_ALLOCATION_FAILURE;
  bool fails = is("allocate") || (is("small") && bytes > 4000);
  cl_mem memory = fails ? nullptr : __real_clCreateBuffer(context, flags, bytes, host, status);
  driverLiveBuffers += memory != nullptr;
  driverBuffersMade++;
  return memory;
}

cl_int __wrap_clReleaseMemObject(cl_mem memory) {
  driverLiveBuffers--;
  return __real_clReleaseMemObject(memory);
}

// As a driver that allocates at a buffer's first use, and has room for `driverRoom` buffers.
cl_int __wrap_clEnqueueMigrateMemObjects(cl_command_queue queue, cl_uint count,
                                         const cl_mem *memory, cl_mem_migration_flags flags,
                                         cl_uint waitCount, const cl_event *waits,
                                         cl_event *event) {
  return is("allocate-late") && driverLiveBuffers > driverRoom
             ? CL_MEM_OBJECT_ALLOCATION_FAILURE
             : __real_clEnqueueMigrateMemObjects(queue, count, memory, flags, waitCount, waits,
                                                 event);
}

cl_int __wrap_clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                                     const size_t *offset, const size_t *items, const size_t *group,
                                     cl_uint waitCount, const cl_event *waits, cl_event *event) {
  driverKernelRuns++;
  return is("launch") ? CL_OUT_OF_RESOURCES
                      : __real_clEnqueueNDRangeKernel(queue, kernel, rank, offset, items, group,
                                                      waitCount, waits, event);
}
// NOLINTEND(bugprone-reserved-identifier)
