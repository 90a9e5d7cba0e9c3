// Runs a matmul with too few lanes to fill a vector, as dot products.
#include "targets/cpu/run/tiles.h"

// An odd number of lines spreads the lanes over the cache's sets.
static int64_t packedPitch(const CpuStep *step) {
  int64_t line = cpuCacheLine / step->matmul.elementBytes;
  return cpuRoundUp(step->matmul.product.depth, line) | line;
}

void cpuSizeDots(const CpuStep *step, int64_t lanes, CpuWork *work) {
  int64_t bytes = cpuRoundUp(lanes, cpuTransposedRows) * step->matmul.elementBytes;
  work->scratchBytes[CPU_SCORES] = packedPitch(step) * bytes;
  work->scratchBytes[CPU_TOTALS] = cpuDotSums * bytes;
}

void cpuPackDots(CpuWorker *worker, const CpuStep *step, CpuRange lanes) {
  CpuPanel panel = {worker->scratch[CPU_SCORES], packedPitch(step), step->matmul.elementBytes,
                    true};
  cpuPackPanel(worker, &step->matmul.dotPack, panel, lanes,
               (CpuRange){0, step->matmul.product.depth});
}

void cpuRunDots(const CpuWorker *worker, const CpuStep *step, int64_t lanes, CpuRange rows) {
  auto matmul = &step->matmul;
  const CpuMatrix *matrix = &matmul->product.matrix;
  const char *first =
      cpuMatrixAt(worker, matrix, worker->frame.ranges[ARRAY_BATCH].begin, rows.begin, 0);
  CpuTile tile = {.depth = matmul->product.depth,
                  .rowStride = matrix->stride,
                  .lanePitch = packedPitch(step) * matmul->elementBytes,
                  .sumPitch = cpuDotSums * matmul->elementBytes,
                  .prefetchStride = 2 * cpuDotRows * matrix->stride};
  int64_t rowOffsets[cpuDotSums];
  if (matmul->hasWindows) {
    cpuListOffsets(&matmul->rowWalk, rows, rowOffsets);
    tile.depthOffsets = (const int64_t *)worker->scratch[CPU_PACKED];
  }
  for (int64_t panels = cpuCeilDiv(lanes, matmul->dots.mostUnits), panel = 0; panel < panels;
       panel++) {
    CpuRange part = cpuShare(lanes, 1, panel, panels);
    auto kernel = (CpuTileKernel *)worker->code->kernels[matmul->dots.tall[cpuLength(part)].kernel];
    tile.rows = first;
    tile.lanes = worker->scratch[CPU_SCORES] + part.begin * tile.lanePitch;
    tile.sums = worker->scratch[CPU_TOTALS] + part.begin * tile.sumPitch;
    for (tile.rowCount = cpuLength(rows); tile.rowCount > 0; tile.rowCount -= cpuDotRows) {
      tile.rowOffsets = rowOffsets + cpuLength(rows) - tile.rowCount;
      kernel(&tile);
      tile.rows += cpuDotRows * tile.rowStride;
      tile.sums += cpuDotRows * matmul->elementBytes;
    }
  }
}

static CpuWork divide(const CpuStep *step, const CpuMachine *machine, int64_t threads) {
  const CpuProduct *product = &step->matmul.product;
  // The matrix has to be read, however few the lanes.
  double cycles = (double)step->batch * (double)(product->rows + 4) * (double)(product->depth + 8) *
                  (double)(step->lanes + 4) / (double)(2 * cpuLanes(machine, FX_F32));
  int64_t granules = cpuCeilDiv(product->rows, cpuRowGranule);
  CpuWork work = {.taskCount = cpuTaskCount(cycles, step->batch * granules, threads)};
  work.rowChunks = cpuCeilDiv(work.taskCount, step->batch);
  cpuSizeDots(step, step->lanes, &work);
  work.scratchBytes[CPU_PACKED] =
      step->matmul.hasWindows * product->depth * (int64_t)sizeof(int64_t);
  return work;
}

static void run(const CpuStep *step, const CpuWork *work, int64_t task, CpuWorker *worker) {
  auto matmul = &step->matmul;
  CpuFrame *frame = &worker->frame;
  CpuRange chunks = cpuShare(step->batch * work->rowChunks, 1, task, work->taskCount);
  CpuPanel sums = {worker->scratch[CPU_TOTALS], cpuDotSums, matmul->elementBytes, true};
  for (int64_t chunk = chunks.begin; chunk < chunks.end; chunk++) {
    int64_t batch = chunk / work->rowChunks;
    frame->ranges[ARRAY_BATCH] = (CpuRange){batch, batch + 1};
    frame->ranges[ARRAY_LANES] = (CpuRange){0, step->lanes};
    cpuListDepth(worker, step, CPU_PACKED);
    if (!cpuHasPacked(worker, step, batch))
      cpuPackDots(worker, step, frame->ranges[ARRAY_LANES]);
    CpuRange rows =
        cpuShare(matmul->product.rows, cpuRowGranule, chunk % work->rowChunks, work->rowChunks);
    for (int64_t row = rows.begin; row < rows.end; row += 2 * cpuRowGroup) {
      frame->ranges[ARRAY_ROWS] = (CpuRange){row, cpuMin(rows.end, row + 2 * cpuRowGroup)};
      cpuRunDots(worker, step, step->lanes, frame->ranges[ARRAY_ROWS]);
      cpuFinishSums(worker, step, sums);
    }
  }
}

const CpuStepRunner cpuDotsRunner = {divide, run};
