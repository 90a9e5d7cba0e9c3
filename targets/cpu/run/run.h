// Runs plans. A launch is one parallel region, in which threads take the tasks of one step after
// another.
#pragma once

#include "support/arena.h"
#include "targets/cpu/machine.h"
#include "targets/cpu/plan.h"

typedef struct CpuExecutable CpuExecutable;

// executable.c
CpuExecutable *cpuLoadPlan(const CpuMachine *machine, const void *bytes, FxError *error);
void cpuUnloadPlan(CpuExecutable *executable);
bool cpuLaunch(CpuExecutable *executable, const FxLaunchCall *call, FxError *error);

// code.c
typedef struct CpuCode {
  struct LLVMOrcOpaqueLLJIT *jit;
  void (**kernels)();
} CpuCode;

bool cpuLinkCode(FxArena *arena, const CpuMachine *machine, const char *objects, int64_t bytes,
                 const int64_t *symbols, int64_t kernelCount, CpuCode *code, FxError *error);
void cpuUnlinkCode(CpuCode *code);

// workspace.c
// Gives each workspace buffer its place. Returns the bytes that they take, or -1 on overflow.
int64_t cpuPlaceBuffers(CpuBuffer *buffers, size_t count);

typedef struct CpuWorkspace {
  char *memory;
  int64_t bytes;
} CpuWorkspace;

// Workspaces are kept for reuse by all executables, as long as one holds the pool.
void cpuHoldPool();
void cpuReleasePool();
bool cpuTakeWorkspace(int64_t bytes, CpuWorkspace *workspace, FxError *error);
void cpuReturnWorkspace(CpuWorkspace workspace);

// How a step is cut into tasks, for one shape and number of threads.
typedef struct CpuWork {
  int64_t firstTask, taskCount; // Tasks are numbered through the launch.
  int64_t scratchBytes[CPU_SCRATCHES];
  int64_t followers;  // So many later steps go to the thread that ends its own tasks first.
  int64_t setupBytes; // What a thread must fetch before it can help with another's tasks.
  // For a contraction. Lanes come in blocks of panels, and rows in chunks of blocks.
  int64_t units, leftovers, panels, laneBlocks;
  int64_t rowBlock, rowChunks, rowGranule, bands, depthBlock;
  int64_t packedPitch, sumsPitch; // In elements.
  int64_t panelBytes;
  const CpuStep *packer; // The first of a row of steps that pack the same panels.
  struct {
    const CpuStep *step;
    const struct CpuWork *work;
  } next; // The matmul whose weights tiles start to fetch, as they run out of their own.
  bool isInPlace;
  bool isResident;   // The panels of a block are packed over the whole depth.
  bool fetchesLanes; // Tiles fetch what will be packed.
  bool fetchesRows;  // Or else the next rows, if they have no lanes to see to.
  bool carries;      // Tiles pack the next block, into the other half of the scratch.
} CpuWork;

// The panels that tiles pack for later, as bits.
typedef struct CpuCarried {
  const CpuStep *step;
  int64_t number;
  uint64_t panels;
} CpuCarried;

// One thread of a launch.
typedef struct CpuWorker {
  CpuFrame frame;
  const CpuCode *code;
  const int64_t *arguments;
  int64_t member, teamSize;
  char *scratch[CPU_SCRATCHES];
  const CpuStep *packedStep; // Which step's block is in the scratch CPU_PACKED.
  int64_t packedBlock;
  CpuCarried carried;
  bool isInSecondHalf; // Of that scratch, where tiles carry.
} CpuWorker;

static inline void cpuCallKernel(CpuWorker *worker, CpuCall call) {
  worker->frame.arguments = worker->arguments + call.arguments;
  ((CpuKernel *)worker->code->kernels[call.kernel])(&worker->frame);
}

static inline int64_t cpuLength(CpuRange range) { return range.end - range.begin; }

// Part `part` of `parts` nearly equal ones, of `count` things in whole `granule`s.
static inline CpuRange cpuShare(int64_t count, int64_t granule, int64_t part, int64_t parts) {
  int64_t granules = cpuCeilDiv(count, granule);
  return (CpuRange){cpuMin(count, granules * part / parts * granule),
                    cpuMin(count, granules * (part + 1) / parts * granule)};
}

// The run of tasks that is a thread's own.
static inline CpuRange cpuOwnTasks(const CpuWork *work, int64_t member, int64_t teamSize) {
  return cpuShare(work->taskCount, 1, member, teamSize);
}

// What each kind of step does.
typedef struct CpuStepRunner {
  CpuWork (*divide)(const CpuStep *step, const CpuMachine *machine, int64_t threads);
  void (*run)(const CpuStep *step, const CpuWork *work, int64_t task, CpuWorker *worker);
} CpuStepRunner;

extern const CpuStepRunner cpuMapRunner, cpuMatmulRunner, cpuDotsRunner, cpuWinogradRunner,
    cpuAttentionRunner, cpuArgsortRunner, cpuTransposeRunner;

// blocks.c
constexpr int64_t cpuMostPanels = 64; // In a block.
CpuWork cpuDivideMatmul(const CpuStep *step, const CpuMachine *machine, int64_t threads);
// Lets `step` use the panels that `before` has left, if they are the ones that it would pack.
void cpuReusePanels(const CpuStep *step, CpuWork *work, const CpuWork *before);

// team.c
const CpuStepRunner *cpuRunner(const CpuStep *step);
// How many tasks are worth making of work that takes `cycles` and has `most` parts.
int64_t cpuTaskCount(double cycles, int64_t most, int64_t threads);

typedef struct CpuRun {
  const CpuStep *steps;
  const CpuWork *work;
  size_t stepCount;
  CpuWorker worker;     // What each thread starts from; `scratch` is the first thread's.
  int64_t scratchBytes; // From one thread's scratch to the next's.
} CpuRun;

// Returns 0, or the FxErrorKind that a kernel failed with.
int64_t cpuRunSteps(const CpuRun *run, FxParallel *parallel, unsigned threads);
