// A loaded plan, and its instances: the plan with the numbers of one shape filled in.
#include "support/error.h"
#include "support/size_table.h"
#include "targets/cpu/run/run.h"

#include <pthread.h>
#include <string.h>

// The most recently used instances are kept. Making one takes microseconds, and no code.
static constexpr size_t keptInstances = 8;

// Belongs to one call at a time.
typedef struct Instance {
  FxArena arena;
  struct Instance *next;
  const int64_t *sizes;
  unsigned threads;
  CpuStep *steps;
  CpuWork *work;
  CpuBuffer *buffers;
  char **addresses;
  int64_t bufferBytes, scratchOffsets[CPU_SCRATCHES + 1];
  bool isParallel;
} Instance;

struct CpuExecutable {
  FxArena arena;
  const CpuMachine *machine;
  const CpuHeader *header;
  const char *sections[CPU_SECTIONS];
  size_t stepCount, bufferCount;
  FxSizeTable sizes;
  CpuCode code;
  pthread_mutex_t lock;
  Instance *idle;
};

CpuExecutable *cpuLoadPlan(const CpuMachine *machine, const void *bytes, FxError *error) {
  FxArena arena = {};
  CpuExecutable *executable = FX_NEW(&arena, CpuExecutable, 1);
  const CpuHeader *header = bytes;
  *executable = (CpuExecutable){arena,
                                machine,
                                header,
                                .stepCount = header->bytes[CPU_STEPS] / sizeof(CpuStep),
                                .bufferCount = header->bytes[CPU_BUFFERS] / sizeof(CpuBuffer),
                                .lock = PTHREAD_MUTEX_INITIALIZER};
  const char *next = (const char *)(header + 1);
  for (size_t i = 0; i < CPU_SECTIONS; next += cpuRoundUp(header->bytes[i++], 16))
    executable->sections[i] = next;
  cpuHoldPool();
  bool isRead =
      fxSizeTableRead(&executable->sizes, &executable->arena, executable->sections[CPU_SIZES],
                      header->bytes[CPU_SIZES], header->launchSizeCount) ||
      fxFail(error, FX_ERROR_FAILED, "a size is too complex");
  if (isRead &&
      cpuLinkCode(&executable->arena, machine, executable->sections[CPU_OBJECTS],
                  header->bytes[CPU_OBJECTS], (const int64_t *)executable->sections[CPU_SYMBOLS],
                  header->bytes[CPU_SYMBOLS] / (int64_t)sizeof(int64_t), &executable->code, error))
    return executable;
  cpuUnloadPlan(executable);
  return nullptr;
}

// An arena that holds the struct it is in must be moved out first.
static void freeOwn(FxArena arena) { fxArenaFree(&arena); }

static void freeInstances(Instance *instance) {
  while (instance) {
    Instance *next = instance->next;
    freeOwn(instance->arena);
    instance = next;
  }
}

void cpuUnloadPlan(CpuExecutable *executable) {
  freeInstances(executable->idle);
  cpuUnlinkCode(&executable->code);
  cpuReleasePool();
  freeOwn(executable->arena);
}

static void *specialize(const CpuExecutable *executable, CpuSection section, const int64_t *values,
                        FxArena *arena) {
  int64_t bytes = executable->header->bytes[section];
  int64_t *words = fxArenaCopy(arena, executable->sections[section], bytes);
  for (size_t i = 0; i < bytes / sizeof *words; i++)
    if (words[i] < cpuFirstLiteral && (size_t)(words[i] - INT64_MIN) < executable->sizes.count)
      words[i] = values[words[i] - INT64_MIN];
  return words;
}

static void divideSteps(const CpuExecutable *executable, Instance *instance) {
  int64_t tasks = 0, scratch[CPU_SCRATCHES] = {};
  CpuWork *lastProduct = &(CpuWork){}, *leader = nullptr;
  instance->work = FX_NEW(&instance->arena, CpuWork, executable->stepCount);
  for (size_t i = 0; i < executable->stepCount; i++) {
    const CpuStep *step = &instance->steps[i];
    CpuWork *work = &instance->work[i];
    if (step->batch > 0 && step->lanes > 0)
      *work = cpuRunner(step)->divide(step, executable->machine, instance->threads);
    cpuReusePanels(step, work, lastProduct);
    if (step->kind == CPU_STEP_MATMUL && work->taskCount && !step->backsUp)
      lastProduct->next = (typeof(work->next)){step, work};
    lastProduct =
        step->kind == CPU_STEP_MAP || step->kind == CPU_STEP_TRANSPOSE ? lastProduct : work;
    work->firstTask = tasks;
    tasks += work->taskCount;
    bool isShared = work->taskCount > 1 && instance->threads > 1;
    instance->isParallel |= isShared;
    if (!step->mayStartEarly)
      leader = isShared ? work : nullptr;
    else if (step->backsUp)
      leader = nullptr;
    else if (leader)
      leader->followers++;
    for (size_t slot = 0; slot < CPU_SCRATCHES; slot++)
      scratch[slot] = cpuMax(scratch[slot], work->scratchBytes[slot]);
  }
  for (size_t slot = 0; slot < CPU_SCRATCHES; slot++)
    instance->scratchOffsets[slot + 1] =
        instance->scratchOffsets[slot] + cpuRoundUp(scratch[slot], 128);
}

static Instance *instantiate(const CpuExecutable *executable, const FxLaunchCall *call) {
  FxArena first = {};
  Instance *instance = FX_NEW(&first, Instance, 1);
  *instance = (Instance){first, .threads = call->threads};
  FxArena *arena = &instance->arena;
  instance->sizes = fxSizeTableEvaluate(&executable->sizes, call->sizes, arena);
  if (instance->sizes) {
    instance->steps = specialize(executable, CPU_STEPS, instance->sizes, arena);
    instance->buffers = specialize(executable, CPU_BUFFERS, instance->sizes, arena);
    instance->addresses = FX_NEW(arena, char *, executable->bufferCount);
    instance->bufferBytes = cpuPlaceBuffers(instance->buffers, executable->bufferCount);
  }
  if (!instance->sizes || instance->bufferBytes < 0) {
    freeInstances(instance);
    return nullptr;
  }
  divideSteps(executable, instance);
  return instance;
}

static Instance *takeInstance(CpuExecutable *executable, const FxLaunchCall *call) {
  size_t bytes = executable->header->launchSizeCount * sizeof(int64_t);
  pthread_mutex_lock(&executable->lock);
  Instance **link = &executable->idle;
  while (*link && ((*link)->threads != call->threads ||
                   (bytes && memcmp((*link)->sizes, call->sizes, bytes) != 0)))
    link = &(*link)->next;
  Instance *found = *link;
  if (found)
    *link = found->next;
  pthread_mutex_unlock(&executable->lock);
  return found ? found : instantiate(executable, call);
}

static void returnInstance(CpuExecutable *executable, Instance *instance) {
  pthread_mutex_lock(&executable->lock);
  instance->next = executable->idle;
  executable->idle = instance;
  for (size_t kept = 1; instance->next && kept < keptInstances; kept++)
    instance = instance->next;
  freeInstances(instance->next);
  instance->next = nullptr;
  pthread_mutex_unlock(&executable->lock);
}

static bool runInstance(const CpuExecutable *executable, Instance *instance,
                        const FxLaunchCall *call, char *workspace, FxError *error) {
  for (size_t i = 0; i < executable->bufferCount; i++) {
    CpuBuffer buffer = instance->buffers[i];
    instance->addresses[i] = buffer.kind == CPU_BUFFER_INPUT    ? call->inputs[buffer.place]
                             : buffer.kind == CPU_BUFFER_RESULT ? call->results[buffer.place]
                             : buffer.kind == CPU_BUFFER_DATA
                                 ? (char *)executable->sections[CPU_DATA_SECTION] + buffer.place
                                 : workspace + buffer.place;
  }
  alignas(64) static char zeros[cpuZeroBytes];
  CpuRun run = {instance->steps,
                instance->work,
                executable->stepCount,
                {{instance->addresses, .sizes = call->sizes, .zeros = zeros},
                 &executable->code,
                 (const int64_t *)executable->sections[CPU_ARGUMENTS]},
                instance->scratchOffsets[CPU_SCRATCHES]};
  for (size_t slot = 0; slot < CPU_SCRATCHES; slot++)
    run.worker.scratch[slot] = workspace + instance->bufferBytes + instance->scratchOffsets[slot];
  int64_t failure = cpuRunSteps(&run, call->parallel, instance->isParallel ? call->threads : 1);
  return !failure ||
         fxFail(error, failure, "%s",
                failure == FX_ERROR_INDEX ? "index out of range" : "integer division by zero");
}

bool cpuLaunch(CpuExecutable *executable, const FxLaunchCall *call, FxError *error) {
  Instance *instance = takeInstance(executable, call);
  if (!instance)
    return fxFail(error, FX_ERROR_MEMORY, "the size of a tensor overflows");
  CpuWorkspace workspace;
  int64_t scratch =
      instance->scratchOffsets[CPU_SCRATCHES] * (instance->isParallel ? call->threads : 1);
  bool succeeded = cpuTakeWorkspace(instance->bufferBytes + scratch, &workspace, error);
  if (succeeded) {
    succeeded = runInstance(executable, instance, call, workspace.memory, error);
    cpuReturnWorkspace(workspace);
  }
  returnInstance(executable, instance);
  return succeeded;
}
