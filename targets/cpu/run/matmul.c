// Runs a matmul. A thread packs a block of lanes over the whole depth, and keeps it while it goes
// down the rows. The sums of a block of rows gather in its scratch, and go straight to the
// epilogue.
#include "targets/cpu/run/tiles.h"

static constexpr int64_t cacheLine = 64;
// With more rows than this, packing a panel pays even where tiles could read it in place.
static constexpr int64_t mostRowsInPlace = 96;

static int64_t roundDown(int64_t count, int64_t multiple) {
  return cpuMax(1, count / multiple) * multiple;
}

// Cuts `count` into equal blocks of at most about `most`.
static int64_t evenBlock(int64_t count, int64_t most) {
  return cpuRoundUp(cpuCeilDiv(count + !count, cpuCeilDiv(count + !count, most)),
                    cpuPrefetchPeriod);
}

// Sets the blocks of rows and depth, and returns how many panels a block of lanes should have.
static int64_t chooseBlocks(const CpuStep *step, const CpuMachine *machine, CpuWork *work) {
  auto matmul = &step->matmul;
  int64_t rows = matmul->product.rows, depth = matmul->product.depth;
  int64_t panelBytes = cpuMax(1, cpuCeilDiv(work->units, work->panels + !work->panels)) *
                       matmul->product.tiles.unit * matmul->elementBytes;
  if (work->isInPlace) {
    // Short blocks of depth go along the operand's own rows, as its memory does.
    work->rowBlock = cpuRoundUp(rows, cpuRowBlock);
    work->depthBlock = cpuMin(128, cpuRoundUp(4 * rows, cpuPrefetchPeriod));
    return cpuMax(1, machine->level2Bytes / 8 / (cpuRoundUp(rows, 8) * panelBytes));
  }
  // Dot tiles keep their lanes in the first-level cache, and outer tiles in the second.
  int64_t room = matmul->isDot
                     ? machine->level2Bytes / 4 / step->lanes * matmul->product.tiles.mostUnits
                     : machine->level2Bytes / 4;
  work->depthBlock = evenBlock(depth, roundDown(room / panelBytes, cpuPrefetchPeriod));
  work->rowBlock = work->depthBlock < depth ? 4 * cpuRowBlock : matmul->rowGranule;
  if (matmul->isDot)
    return work->panels;
  // Where sums are shallow, wider blocks let the epilogue write longer runs.
  return cpuMax(1, cpuMin(4, machine->level1Bytes / 2 / (cpuMax(1, depth) * panelBytes)));
}

static void sizeScratch(const CpuStep *step, CpuWork *work) {
  auto matmul = &step->matmul;
  int64_t unit = matmul->product.tiles.unit, bytes = matmul->elementBytes;
  int64_t depth = matmul->product.depth, line = cacheLine / bytes;
  int64_t widest = work->panels ? cpuCeilDiv(work->units, work->panels) * unit : 0;
  int64_t lanes =
      cpuCeilDiv(work->panels, work->laneBlocks) * widest + cpuRoundUp(work->leftovers, unit);
  if (matmul->isDot) {
    work->packedPitch = cpuRoundUp(depth, line) | line;
    work->sumsPitch = work->rowBlock;
    work->scratchBytes[CPU_PACKED] = step->lanes * work->packedPitch * bytes;
    work->scratchBytes[CPU_SUMS] = step->lanes * work->sumsPitch * bytes;
    return;
  }
  // An odd number of lines spreads the rows of a wide block over the cache's sets.
  work->sumsPitch = lanes > 4 * line ? cpuRoundUp(lanes, line) | line : lanes;
  work->packedPitch = work->isInPlace ? widest : work->sumsPitch;
  work->scratchBytes[CPU_PACKED] = depth * work->packedPitch * bytes;
  work->scratchBytes[CPU_SUMS] = (work->rowBlock + cpuRowBlock) * work->sumsPitch * bytes;
  work->scratchBytes[CPU_SCORES] = work->leftovers * cpuRoundUp(depth, line) * bytes;
  work->scratchBytes[CPU_TOTALS] = work->leftovers * work->rowBlock * bytes;
}

static CpuWork divide(const CpuStep *step, const CpuMachine *machine, int64_t threads) {
  auto matmul = &step->matmul;
  const CpuProduct *product = &matmul->product;
  if (product->rows <= 0)
    return (CpuWork){};
  CpuWork work = {.isInPlace = matmul->isInPlace && product->rows <= mostRowsInPlace};
  work.leftovers = matmul->leftovers.unit ? cpuLeftovers(step->lanes, product->tiles.unit) : 0;
  work.units = cpuCeilDiv(step->lanes - work.leftovers, product->tiles.unit);
  work.panels = cpuCeilDiv(work.units, product->tiles.mostUnits);
  work.laneBlocks = cpuMax(1, cpuCeilDiv(work.panels, chooseBlocks(step, machine, &work)));

  // The matrix has to be read, however few the lanes.
  double vectors = matmul->isDot ? (double)(work.units + 4) / (double)cpuLanes(machine, FX_F32)
                                 : (double)(work.units + 1);
  double cycles = (double)step->batch * (double)(product->rows + 4) * (double)(product->depth + 8) *
                  vectors / 2;
  int64_t tasks = cpuTaskCount(cycles, INT64_MAX, threads);
  int64_t rowBlocks = cpuCeilDiv(product->rows, work.rowBlock);
  if (step->batch * work.laneBlocks * rowBlocks < tasks && !matmul->isDot)
    work.laneBlocks = cpuMax(1, cpuMin(work.panels, cpuRoundUp(work.laneBlocks, threads)));
  work.rowChunks = cpuMin(cpuCeilDiv(product->rows, matmul->rowGranule),
                          cpuCeilDiv(tasks, step->batch * work.laneBlocks));
  work.rowChunks = work.isInPlace ? 1 : work.rowChunks;
  work.taskCount =
      cpuMin(tasks == 1 ? 1 : 4 * tasks, step->batch * work.laneBlocks * work.rowChunks);
  sizeScratch(step, &work);
  return work;
}

// A block of lanes of one matrix of the batch.
typedef struct Block {
  const CpuStep *step;
  const CpuWork *work;
  CpuWorker *worker;
  const char *matrix, *laneMatrix;
  CpuRange panels, lanes;
} Block;

static CpuRange panelLanes(const Block *block, int64_t panel) {
  return cpuShare(block->step->lanes - block->work->leftovers,
                  block->step->matmul.product.tiles.unit, panel, block->work->panels);
}

// Copies a few columns of a matrix into rows, or back.
static void copyAcross(char *to, int64_t toLane, int64_t toStep, const char *from, int64_t fromLane,
                       int64_t fromStep, int64_t count, const Block *block) {
  for (int64_t lane = 0; lane < block->work->leftovers; lane++)
    if (block->step->matmul.elementBytes == sizeof(float))
      for (int64_t i = 0; i < count; i++)
        ((float *)to)[lane * toLane + i * toStep] =
            ((const float *)from)[lane * fromLane + i * fromStep];
    else
      for (int64_t i = 0; i < count; i++)
        ((double *)to)[lane * toLane + i * toStep] =
            ((const double *)from)[lane * fromLane + i * fromStep];
}

static bool hasLeftovers(const Block *block) {
  return block->work->leftovers && block->lanes.end == block->step->lanes;
}

static int64_t leftoverOffset(const Block *block) {
  return (block->lanes.end - block->work->leftovers - block->lanes.begin) *
         block->step->matmul.elementBytes;
}

static int64_t leftoverPitch(const Block *block) {
  return cpuRoundUp(block->step->matmul.product.depth,
                    cacheLine / block->step->matmul.elementBytes);
}

static void pack(const Block *block) {
  auto matmul = &block->step->matmul;
  CpuWorker *worker = block->worker;
  CpuRange lanes = block->lanes;
  if (block->work->isInPlace) {
    // Only a panel with a partial vector is packed: in place it would read past the end.
    lanes = panelLanes(block, block->panels.end - 1);
    if (lanes.end % matmul->product.tiles.unit == 0)
      return;
  }
  worker->frame.ranges[CPU_LANES] = lanes;
  cpuAimScratch(worker, CPU_PACKED, lanes.begin * matmul->elementBytes);
  cpuCallKernel(worker, matmul->pack);
  if (hasLeftovers(block))
    copyAcross(worker->scratch[CPU_SCORES], leftoverPitch(block), 1,
               worker->scratch[CPU_PACKED] + leftoverOffset(block), 1, block->work->packedPitch,
               matmul->product.depth, block);
}

// A tile for these rows and this depth, which fetches the rows that come next.
static CpuTile startTile(const Block *block, CpuRange rows, CpuRange depth) {
  const CpuMatrix *matrix = &block->step->matmul.product.matrix;
  CpuTile tile = {.rows = block->matrix + rows.begin * matrix->stride +
                          depth.begin * matrix->depthStride,
                  .rowCount = rows.end - rows.begin,
                  .depth = depth.end - depth.begin,
                  .accumulates = depth.begin,
                  .rowStride = matrix->stride,
                  .depthStride = matrix->depthStride,
                  .prefetchStride = matrix->stride,
                  .prefetchAdvance = cpuPrefetchPeriod * matrix->depthStride};
  tile.prefetch = tile.rows + cpuPrefetchLines * matrix->stride;
  return tile;
}

static void runPanel(const Block *block, int64_t panel, CpuRange rows, CpuRange depth) {
  auto matmul = &block->step->matmul;
  const CpuWork *work = block->work;
  const CpuTiles *tiles = &matmul->product.tiles;
  int64_t bytes = matmul->elementBytes;
  CpuRange lanes = panelLanes(block, panel);
  int64_t first = lanes.begin - block->lanes.begin,
          units = cpuCeilDiv(lanes.end - lanes.begin, tiles->unit);
  CpuTile tile = startTile(block, rows, depth);
  tile.lanePitch = work->packedPitch * bytes;
  tile.sumPitch = work->sumsPitch * bytes;
  tile.lanes = block->worker->scratch[CPU_PACKED];
  tile.sums = block->worker->scratch[CPU_SUMS] + first * (matmul->isDot ? tile.sumPitch : bytes);
  int64_t prefetchStep = tile.rowStride;
  if (matmul->isDot) {
    tile.lanes += first * tile.lanePitch + depth.begin * bytes;
  } else if (!work->isInPlace || lanes.end % tiles->unit) {
    tile.lanes += depth.begin * tile.lanePitch + (work->isInPlace ? 0 : first * bytes);
  } else {
    tile.lanePitch = matmul->laneMatrix.depthStride;
    tile.lanes = block->laneMatrix + depth.begin * tile.lanePitch + lanes.begin * bytes;
    tile.prefetch = tile.lanes + (lanes.end - lanes.begin) * bytes;
    tile.prefetchStride = 2 * tile.lanePitch;
    tile.prefetchAdvance = cpuPrefetchPeriod * tile.lanePitch;
    prefetchStep = 0;
  }
  cpuRunTiles(block->worker, tiles, units, tile, matmul->isDot ? bytes : tile.sumPitch,
              prefetchStep);
}

static void runLeftovers(const Block *block, CpuRange rows) {
  auto matmul = &block->step->matmul;
  char *const *scratch = block->worker->scratch;
  CpuTile tile = startTile(block, rows, (CpuRange){0, matmul->product.depth});
  tile.lanes = scratch[CPU_SCORES];
  tile.lanePitch = leftoverPitch(block) * matmul->elementBytes;
  tile.sums = scratch[CPU_TOTALS];
  tile.sumPitch = block->work->rowBlock * matmul->elementBytes;
  cpuRunTiles(block->worker, &matmul->leftovers, block->work->leftovers, tile, matmul->elementBytes,
              tile.rowStride);
  copyAcross(scratch[CPU_SUMS] + leftoverOffset(block), 1, block->work->sumsPitch,
             scratch[CPU_TOTALS], block->work->rowBlock, 1, rows.end - rows.begin, block);
}

static void runRows(const Block *block, CpuRange rows) {
  auto matmul = &block->step->matmul;
  const CpuWork *work = block->work;
  int64_t depth = matmul->product.depth;
  for (int64_t k = 0; k < depth + !depth; k += work->depthBlock)
    for (int64_t panel = block->panels.begin; panel < block->panels.end; panel++)
      runPanel(block, panel, rows, (CpuRange){k, cpuMin(depth, k + work->depthBlock)});
  if (hasLeftovers(block))
    runLeftovers(block, rows);
  CpuWorker *worker = block->worker;
  worker->frame.ranges[CPU_ROWS] = rows;
  worker->frame.ranges[CPU_LANES] = block->lanes;
  int64_t first = matmul->isDot ? rows.begin : rows.begin * work->sumsPitch + block->lanes.begin;
  cpuAimScratch(worker, CPU_SUMS, first * matmul->elementBytes);
  cpuCallKernel(worker, block->step->call);
}

static void runChunk(const CpuStep *step, const CpuWork *work, int64_t chunk, CpuWorker *worker) {
  auto matmul = &step->matmul;
  int64_t number = chunk / work->rowChunks, batch = number / work->laneBlocks;
  Block block = {step,
                 work,
                 worker,
                 cpuMatrixAt(worker, &matmul->product.matrix, batch),
                 work->isInPlace ? cpuMatrixAt(worker, &matmul->laneMatrix, batch) : nullptr,
                 cpuShare(work->panels, 1, number % work->laneBlocks, work->laneBlocks),
                 {0, step->lanes}};
  if (block.panels.begin)
    block.lanes.begin = panelLanes(&block, block.panels.begin).begin;
  if (block.panels.end < work->panels)
    block.lanes.end = panelLanes(&block, block.panels.end).begin;
  worker->frame.ranges[CPU_BATCH] = (CpuRange){batch, batch + 1};
  if (worker->packedStep != step || worker->packedBlock != number)
    pack(&block);
  worker->packedStep = step;
  worker->packedBlock = number;

  CpuRange rows =
      cpuShare(matmul->product.rows, matmul->rowGranule, chunk % work->rowChunks, work->rowChunks);
  for (int64_t row = rows.begin; row < rows.end; row += work->rowBlock)
    runRows(&block, (CpuRange){row, cpuMin(rows.end, row + work->rowBlock)});
}

static void run(const CpuStep *step, const CpuWork *work, int64_t task, CpuWorker *worker) {
  worker->frame.parameters[CPU_PACKED_PITCH] = work->packedPitch;
  worker->frame.parameters[CPU_SUMS_PITCH] = work->sumsPitch;
  CpuRange chunks =
      cpuShare(step->batch * work->laneBlocks * work->rowChunks, 1, task, work->taskCount);
  for (int64_t chunk = chunks.begin; chunk < chunks.end; chunk++)
    runChunk(step, work, chunk, worker);
}

const CpuStepRunner cpuMatmulRunner = {divide, run};
