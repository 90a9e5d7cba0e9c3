// Runs a map: a kernel over ranges of positions.
#include "targets/cpu/run/run.h"

static CpuWork divide(const CpuStep *step, const CpuMachine *, int64_t threads) {
  int64_t granules = cpuCeilDiv(step->batch, step->map.granule);
  int64_t most = step->map.isInStrips ? cpuMin(granules, threads) : granules;
  return (CpuWork){.taskCount = cpuTaskCount((double)step->map.cycles, most, threads)};
}

static void run(const CpuStep *step, const CpuWork *work, int64_t task, CpuWorker *worker) {
  worker->frame.ranges[ARRAY_BATCH] =
      cpuShare(step->batch, step->map.granule, task, work->taskCount);
  cpuCallKernel(worker, step->call);
}

const CpuStepRunner cpuMapRunner = {divide, run};
