// Queues the steps of a plan. Only a plan that can fault waits for them.
#include "support/error.h"
#include "targets/opencl/blas.h"
#include "targets/opencl/executable.h"

typedef struct Run {
  FxArena arena;
  OclDevice *device;
  const OclExecutable *executable;
  const int64_t *sizes;
  OclMemory **memory; // For each buffer; null while a temporary does not live.
  OclMemory *fault;
  FxError *error;
} Run;

static OclMemory *findMemory(Run *run, const FxLaunchCall *call, int64_t number) {
  const OclBuffer *buffer = &run->executable->buffers[number];
  if (buffer->kind == OCL_INPUT || buffer->kind == OCL_RESULT)
    return (buffer->kind == OCL_INPUT ? call->inputs : call->results)[buffer->place];
  if (buffer->kind == OCL_CONSTANT)
    return run->executable->constants[number];
  if (run->memory[number])
    return run->memory[number];
  OclMemory *memory = oclAllocate(run->device, (size_t)run->sizes[buffer->bytes], run->error);
  run->memory[number] = memory;
  if (!memory || buffer->kind != OCL_FAULT)
    return memory;
  run->fault = memory;
  return oclZero(run->device, memory, run->error) ? memory : nullptr;
}

static bool runKernel(Run *run, const OclStep *step, OclMemory *const *memory, const int64_t *sizes,
                      int64_t sizeCount) {
  if (sizes[0] <= 0)
    return true;
  cl_kernel kernel = run->executable->kernels[step->kernel];
  cl_int status = CL_SUCCESS;
  cl_uint place = 0;
  for (int64_t i = 0; status == CL_SUCCESS && i < step->bufferCount; i++)
    status = clSetKernelArg(kernel, place++, sizeof(cl_mem), (const void *)&memory[i]->handle);
  for (int64_t i = 1; status == CL_SUCCESS && i < sizeCount; i++)
    status = clSetKernelArg(kernel, place++, sizeof(cl_long), &sizes[i]);
  size_t group = (size_t)step->groupSize, items = (size_t)sizes[0] * group;
  if (status == CL_SUCCESS)
    status = clEnqueueNDRangeKernel(run->device->queue, kernel, 1, nullptr, &items, &group, 0,
                                    nullptr, nullptr);
  return oclCheck(status, "starting a kernel", run->error);
}

// The passes write the result and the spare in turn, and the last one writes the result.
static bool runSort(Run *run, const OclStep *step, OclMemory *const *memory, const int64_t *sizes) {
  int passes = 1;
  while (1LL << passes < sizes[2])
    passes++;
  for (int pass = 0; pass < passes; pass++) {
    int to = (passes - pass) % 2 ? 1 : 2;
    if (!runKernel(run, step, (OclMemory *[]){memory[0], memory[to], memory[3 - to]},
                   (int64_t[]){sizes[0], sizes[1], sizes[2], 1LL << pass}, 4))
      return false;
  }
  return true;
}

static bool runStep(Run *run, const FxLaunchCall *call, const OclStep *step) {
  const int64_t *arguments = run->executable->arguments + step->firstArgument;
  OclMemory **memory = FX_NEW(&run->arena, OclMemory *, step->bufferCount);
  int64_t *sizes = FX_NEW(&run->arena, int64_t, step->sizeCount);
  for (int64_t i = 0; i < step->bufferCount; i++)
    if (!(memory[i] = findMemory(run, call, arguments[i])))
      return false;
  for (int64_t i = 0; i < step->sizeCount; i++)
    sizes[i] = run->sizes[arguments[step->bufferCount + i]];

  bool ok = step->kind == OCL_KERNEL ? runKernel(run, step, memory, sizes, step->sizeCount)
            : step->kind == OCL_SORT ? runSort(run, step, memory, sizes)
                                     : oclMultiply(run->device, step->kind == OCL_PRODUCT_F64,
                                                   (const OclProduct *)sizes, memory, run->error);
  for (int64_t i = 0; i < step->bufferCount; i++) {
    const OclBuffer *buffer = &run->executable->buffers[arguments[i]];
    if (buffer->kind == OCL_TEMPORARY && buffer->lastStep == step - run->executable->steps) {
      oclRelease(run->device, run->memory[arguments[i]]);
      run->memory[arguments[i]] = nullptr;
    }
  }
  return ok;
}

static bool checkFault(const Run *run) {
  cl_int fault = 0;
  if (run->fault && !oclDownload(run->device, run->fault, &fault, sizeof fault, run->error))
    return false;
  return !fault ||
         fxFail(run->error, (FxErrorKind)fault, "%s",
                fault == FX_ERROR_INDEX ? "index out of range" : "integer division by zero");
}

bool oclLaunch(OclDevice *device, const OclExecutable *executable, const FxLaunchCall *call,
               FxError *error) {
  Run run = {.device = device, .executable = executable, .error = error};
  run.memory = FX_NEW(&run.arena, OclMemory *, executable->bufferCount);
  run.sizes = fxSizeTableEvaluate(&executable->sizes, call->sizes, &run.arena);
  bool ok = run.sizes || fxFail(error, FX_ERROR_MEMORY, "the size of a tensor overflows");
  pthread_mutex_lock(&device->launching);
  for (size_t i = 0; ok && i < executable->stepCount; i++)
    ok = runStep(&run, call, &executable->steps[i]);
  pthread_mutex_unlock(&device->launching);
  ok = ok && checkFault(&run);
  for (size_t i = 0; i < executable->bufferCount; i++)
    oclRelease(device, run.memory[i]);
  fxArenaFree(&run.arena);
  return ok;
}
