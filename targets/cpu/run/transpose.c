// Runs a step that transposes a batch of matrices, in blocks that stay in the first-level cache.
#include "targets/cpu/run/tiles.h"

static constexpr int64_t side = 64;

static int64_t blockCount(const CpuStep *step) {
  return step->batch * cpuCeilDiv(step->transpose.rows, side) * cpuCeilDiv(step->lanes, side);
}

static CpuWork divide(const CpuStep *step, const CpuMachine *, int64_t threads) {
  double cycles = (double)step->batch * (double)step->transpose.rows * (double)step->lanes / 2;
  return (CpuWork){.taskCount = cpuTaskCount(cycles, blockCount(step), threads)};
}

static void run(const CpuStep *step, const CpuWork *work, int64_t task, CpuWorker *worker) {
  auto transpose = &step->transpose;
  int64_t down = cpuCeilDiv(transpose->rows, side), across = cpuCeilDiv(step->lanes, side);
  CpuRange blocks = cpuShare(blockCount(step), 1, task, work->taskCount);
  for (int64_t block = blocks.begin; block < blocks.end; block++) {
    int64_t batch = block / across / down, row = block / across % down * side,
            lane = block % across * side;
    CpuCopy copy = {cpuMatrixAt(worker, &transpose->from, batch, lane, row),
                    (char *)cpuMatrixAt(worker, &transpose->to, batch, lane, row),
                    transpose->from.stride,
                    transpose->to.depthStride,
                    cpuMin(side, transpose->rows - row),
                    cpuMin(side, step->lanes - lane)};
    ((CpuCopyKernel *)worker->code->kernels[step->call.kernel])(&copy);
  }
}

const CpuStepRunner cpuTransposeRunner = {divide, run};
