// Runs attention. A task takes some panels of queries, each of one head.
#include "targets/cpu/run/tiles.h"

static CpuWork divide(const CpuStep *step, const CpuMachine *, int64_t threads) {
  auto attention = &step->attention;
  const CpuTiles *tiles = &attention->scores.tiles;
  CpuWork work = {.units = cpuCeilDiv(step->lanes, tiles->unit)};
  work.panels = cpuCeilDiv(work.units, tiles->mostUnits);
  work.packedPitch = work.sumsPitch = cpuCeilDiv(work.units, work.panels) * tiles->unit;
  int64_t rowBytes = work.sumsPitch * attention->elementBytes;
  work.scratchBytes[CPU_PACKED] = (attention->scores.depth + cpuTransposedRows) * rowBytes;
  work.scratchBytes[CPU_SCORES] = (attention->scores.rows + cpuRowGroup) * rowBytes;
  work.scratchBytes[CPU_SUMS] = (attention->values.rows + cpuRowGroup) * rowBytes;
  work.scratchBytes[CPU_TOTALS] = rowBytes;
  work.scratchBytes[CPU_TURNED] =
      cpuTurnedBytes(step, attention->values.rows, work.sumsPitch, attention->elementBytes);
  double cycles = (double)(step->batch * work.units) * (double)attention->scores.rows *
                  (double)(attention->scores.depth + 16);
  work.taskCount = cpuTaskCount(cycles, step->batch * work.panels, threads);
  return work;
}

static void multiply(const CpuWorker *worker, const CpuProduct *product, int64_t batch,
                     int64_t units, CpuTile tile) {
  tile.rows = cpuMatrixAt(worker, &product->matrix, batch, 0, 0);
  tile.rowStride = product->matrix.stride;
  tile.depthStride = product->matrix.depthStride;
  cpuRunTiles(worker, &product->tiles, units, &tile, &(CpuAhead){});
}

static void runPanel(const CpuStep *step, const CpuWork *work, int64_t batch, int64_t panel,
                     CpuWorker *worker) {
  auto attention = &step->attention;
  int64_t unit = attention->scores.tiles.unit, pitch = work->sumsPitch * attention->elementBytes;
  CpuRange lanes = cpuShare(step->lanes, unit, panel, work->panels);
  int64_t units = cpuCeilDiv(lanes.end - lanes.begin, unit), keys = attention->scores.rows;
  keys = attention->isCausal ? cpuMin(keys, lanes.end) : keys;

  CpuFrame *frame = &worker->frame;
  frame->ranges[ARRAY_BATCH] = (CpuRange){batch, batch + 1};
  frame->ranges[ARRAY_ROWS] = (CpuRange){0, attention->values.rows};
  frame->ranges[ARRAY_LANES] = lanes;
  frame->parameters[CPU_SUMS_PITCH] = work->sumsPitch;
  frame->parameters[CPU_KEYS] = keys;
  char *const *scratch = worker->scratch;
  for (CpuScratch slot = 0; slot < CPU_SCRATCHES; slot++)
    cpuAimScratch(worker, slot, scratch[slot], lanes.begin * attention->elementBytes);

  CpuPanel queries = {scratch[CPU_PACKED], work->packedPitch, attention->elementBytes};
  cpuPackPanel(worker, &attention->pack, queries, lanes, (CpuRange){0, attention->scores.depth});
  multiply(worker, &attention->scores, batch, units,
           (CpuTile){.lanes = scratch[CPU_PACKED],
                     .sums = scratch[CPU_SCORES],
                     .rowCount = keys,
                     .depth = attention->scores.depth,
                     .lanePitch = pitch,
                     .sumPitch = pitch});
  cpuCallKernel(worker, attention->softmax);
  multiply(worker, &attention->values, batch, units,
           (CpuTile){.lanes = scratch[CPU_SCORES],
                     .sums = scratch[CPU_SUMS],
                     .rowCount = attention->values.rows,
                     .depth = keys,
                     .lanePitch = pitch,
                     .sumPitch = pitch});
  cpuFinishSums(worker, step,
                (CpuPanel){scratch[CPU_SUMS], work->sumsPitch, attention->elementBytes});
}

static void run(const CpuStep *step, const CpuWork *work, int64_t task, CpuWorker *worker) {
  CpuRange share = cpuShare(step->batch * work->panels, 1, task, work->taskCount);
  worker->packedStep = nullptr;
  for (int64_t i = share.begin; i < share.end; i++)
    runPanel(step, work, i / work->panels, i % work->panels, worker);
}

const CpuStepRunner cpuAttentionRunner = {divide, run};
