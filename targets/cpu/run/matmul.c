// Runs a matmul. A thread packs a block of lanes into panels, which stay in its second-level cache,
// and passes over them with one group of rows after another. The sums of a group gather in its
// scratch, and go straight to the epilogue. Where the whole depth does not fit, a block of rows
// takes one block of depth at a time. Meanwhile the tiles fetch what comes next of the larger
// operand.
#include "targets/cpu/run/panels.h"

// A group takes so few more rows along rather than leave them to a group of their own.
static constexpr int64_t mostExtraRows = 8;

static bool hasLeftovers(const CpuBlock *block) {
  return block->work->leftovers && block->lanes.end == block->step->lanes;
}

static int64_t tileCount(const CpuBlock *block, int64_t rows) {
  const CpuTiles *tiles = &block->step->matmul.product.tiles;
  int64_t height = tiles->tall[block->work->packedPitch / tiles->unit].rows;
  return height ? cpuLength(block->panels) * cpuCeilDiv(rows, height) : 0;
}

static CpuRange chunksOf(const CpuStep *step, const CpuWork *work, int64_t task) {
  return cpuShare(step->batch * work->laneBlocks * work->rowChunks, 1, task, work->taskCount);
}

static CpuRange rowsOf(const CpuStep *step, const CpuWork *work, int64_t chunk) {
  return cpuShare(step->matmul.product.rows, work->rowGranule, chunk % work->rowChunks,
                  work->rowChunks);
}

// The weights that this thread reads first in the next matmul.
static CpuAhead nextStep(const CpuBlock *block, int64_t rows, CpuRange depth) {
  auto next = block->work->next;
  CpuWorker *worker = block->worker;
  auto matmul = &next.step->matmul;
  int64_t task = cpuOwnTasks(next.work, worker->member, worker->teamSize).begin;
  int64_t chunk = chunksOf(next.step, next.work, task).begin;
  CpuBlock first = {next.step, next.work, worker};
  cpuOpenBlock(&first, chunk / next.work->rowChunks);
  const CpuMatrix *matrix = &matmul->pack.matrix;
  CpuRange part = first.lanes;
  if (!matmul->areLanesInput || !matmul->pack.isCopy) {
    if (matmul->hasWindows)
      return (CpuAhead){};
    matrix = &matmul->product.matrix;
    part = rowsOf(next.step, next.work, chunk);
    part.end = cpuMin(part.end, part.begin + matmul->rowGroup);
  }
  return cpuAhead(matrix, cpuMatrixAt(worker, matrix, first.batch, part.begin, 0), cpuLength(part),
                  next.work->depthBlock, tileCount(block, rows), cpuLength(depth));
}

// What is packed after `depth` of this block: more of its depth, or the start of the next block.
static CpuAhead nextLanes(const CpuBlock *block, int64_t rows, CpuRange depth) {
  auto matmul = &block->step->matmul;
  bool isLast = depth.end == matmul->product.depth;
  if (isLast && block->lastRow)
    return nextStep(block, rows, depth);
  const char *start =
      cpuMatrixAt(block->worker, &matmul->pack.matrix, block->batch,
                  isLast ? block->lanes.end : block->lanes.begin, isLast ? 0 : depth.end);
  int64_t lanes =
      cpuMin(cpuLength(block->lanes), block->step->lanes - (isLast ? block->lanes.end : 0));
  return cpuAhead(&matmul->pack.matrix, start, lanes, cpuLength(depth), tileCount(block, rows),
                  cpuLength(depth));
}

// The group after `rows`, which are of the block `all`.
static CpuAhead nextRows(const CpuBlock *block, CpuRange all, CpuRange rows, CpuRange depth) {
  const CpuProduct *product = &block->step->matmul.product;
  if (rows.end == block->lastRow && depth.end == product->depth)
    return nextStep(block, cpuLength(rows), depth);
  bool turns = rows.end == all.end && depth.end < product->depth;
  int64_t row = turns ? all.begin : rows.end;
  int64_t k = turns ? depth.end : rows.end == all.end ? 0 : depth.begin;
  return cpuAhead(&product->matrix,
                  cpuMatrixAt(block->worker, &product->matrix, block->batch, row, k),
                  cpuMin(cpuLength(rows), product->rows - row), cpuLength(depth),
                  tileCount(block, cpuLength(rows)), cpuLength(depth));
}

// The lane up to which tiles run the epilogue themselves.
static int64_t finishedLanes(const CpuBlock *block) {
  auto matmul = &block->step->matmul;
  int64_t panels = cpuLength(block->panels);
  if (!matmul->finishesInTiles || !panels)
    return block->lanes.begin;
  bool isPartial = block->starts[panels] & (matmul->product.tiles.unit - 1);
  return block->starts[panels - isPartial];
}

static void multiply(const CpuBlock *block, CpuRange rows, CpuRange depth, char *sums,
                     CpuAhead *ahead, CpuCargo *cargo) {
  auto matmul = &block->step->matmul;
  const CpuMatrix *matrix = &matmul->product.matrix;
  const CpuWork *work = block->work;
  CpuWorker *worker = block->worker;
  int64_t bytes = matmul->elementBytes, rowOffsets[3 * cpuRowGroup];
  int64_t finished = depth.end == matmul->product.depth ? finishedLanes(block) : 0;
  const char *first = cpuMatrixAt(worker, matrix, block->batch, rows.begin, depth.begin);
  CpuTile tile = {.depth = cpuLength(depth),
                  .accumulates = depth.begin,
                  .rowStride = matrix->stride,
                  .depthStride = matrix->depthStride,
                  .sumPitch = work->sumsPitch * bytes};
  worker->frame.arguments = worker->arguments + block->step->call.arguments;
  if (matmul->hasWindows) {
    cpuListOffsets(&matmul->rowWalk, rows, rowOffsets);
    tile.depthOffsets = (const int64_t *)worker->scratch[CPU_SCORES] + depth.begin;
  }
  for (int64_t i = 0; i < cpuLength(block->panels); i++) {
    CpuRange lanes = cpuPanelLanes(block, i);
    tile.rows = first;
    tile.row = rows.begin;
    tile.lane = lanes.begin;
    tile.frame = lanes.end <= finished ? &worker->frame : nullptr;
    tile.rowOffsets = matmul->hasWindows ? rowOffsets : nullptr;
    tile.rowCount = cpuLength(rows);
    tile.sums = sums + (lanes.begin - block->lanes.begin) * bytes;
    cpuAimAtPanel(block, i, depth, &tile);
    if (cargo)
      cpuLoadCargo(cargo, i, &tile);
    const CpuTiles *tiles = &matmul->product.tiles;
    cpuRunTiles(worker, tiles, cpuCeilDiv(cpuLength(lanes), tiles->unit), &tile, ahead);
  }
}

// Has dot tiles compute the last lanes, and puts their sums beside the others.
static void addLeftovers(const CpuBlock *block, CpuRange rows, char *sums) {
  const CpuWork *work = block->work;
  const char *dots = block->worker->scratch[CPU_TOTALS];
  cpuRunDots(block->worker, block->step, work->leftovers, rows);
  for (int64_t lane = 0; lane < work->leftovers; lane++)
    for (int64_t row = 0; row < cpuLength(rows); row++) {
      int64_t to = row * work->sumsPitch + cpuLength(block->lanes) - work->leftovers + lane;
      if (block->step->matmul.elementBytes == sizeof(float))
        ((float *)sums)[to] = ((const float *)dots)[lane * cpuDotSums + row];
      else
        ((double *)sums)[to] = ((const double *)dots)[lane * cpuDotSums + row];
    }
}

static void finish(const CpuBlock *block, CpuRange rows, char *sums) {
  CpuWorker *worker = block->worker;
  CpuRange lanes = {finishedLanes(block), block->lanes.end};
  if (!cpuLength(lanes))
    return;
  if (hasLeftovers(block))
    addLeftovers(block, rows, sums);
  worker->frame.ranges[ARRAY_ROWS] = rows;
  worker->frame.ranges[ARRAY_LANES] = lanes;
  int64_t bytes = block->step->matmul.elementBytes;
  char *first = sums + (lanes.begin - block->lanes.begin) * bytes;
  cpuFinishSums(worker, block->step, (CpuPanel){first, block->work->sumsPitch, bytes});
}

// The first `count` of the rows from `row` up to `end`.
static CpuRange takeRows(int64_t row, int64_t end, int64_t count) {
  return (CpuRange){row, end - row <= count + mostExtraRows ? end : row + count};
}

static void runRowBlock(const CpuBlock *block, CpuRange all, CpuAhead *ahead) {
  auto matmul = &block->step->matmul;
  const CpuWork *work = block->work;
  int64_t whole = matmul->product.depth;
  for (int64_t k = 0; k < whole + !whole; k += work->depthBlock) {
    CpuRange depth = {k, cpuMin(whole, k + work->depthBlock)};
    if (!work->isResident)
      cpuPackBlock(block, depth);
    if (!work->isResident && work->fetchesLanes)
      *ahead = nextLanes(block, cpuLength(all), depth);
    CpuCargo cargo;
    bool carries = cpuChooseCargo(block, all, depth, &cargo);
    for (CpuRange rows = {.end = all.begin}; rows.end < all.end;) {
      rows = takeRows(rows.end, all.end, matmul->rowGroup);
      if (work->fetchesRows)
        *ahead = nextRows(block, all, rows, depth);
      char *sums = block->worker->scratch[CPU_SUMS] +
                   (rows.begin - all.begin) * work->sumsPitch * matmul->elementBytes;
      multiply(block, rows, depth, sums, ahead, carries ? &cargo : nullptr);
      if (depth.end == whole)
        finish(block, rows, sums);
    }
  }
}

// Fills the scratch with what serves all rows.
static void prepare(const CpuBlock *block) {
  if (block->work->isResident)
    cpuPackBlock(block, (CpuRange){0, block->step->matmul.product.depth});
  if (hasLeftovers(block))
    cpuPackDots(block->worker, block->step,
                (CpuRange){block->lanes.end - block->work->leftovers, block->lanes.end});
}

static void runChunk(const CpuStep *step, const CpuWork *work, int64_t chunk, bool isLast,
                     CpuWorker *worker) {
  const CpuProduct *product = &step->matmul.product;
  int64_t number = chunk / work->rowChunks;
  CpuRange rows = rowsOf(step, work, chunk);
  CpuBlock block = {step, work, worker, isLast ? rows.end : 0};
  cpuOpenBlock(&block, number);
  worker->frame.ranges[ARRAY_BATCH] = (CpuRange){block.batch, block.batch + 1};
  cpuListDepth(worker, step, CPU_SCORES);
  if (!cpuHasPacked(worker, work->packer, number))
    prepare(&block);

  CpuAhead ahead = {};
  if (work->isResident && work->fetchesLanes)
    ahead = nextLanes(&block, cpuLength(rows), (CpuRange){0, product->depth});
  for (CpuRange part = {.end = rows.begin}; part.end < rows.end;) {
    part = takeRows(part.end, rows.end, work->rowBlock);
    runRowBlock(&block, part, &ahead);
  }
}

static void run(const CpuStep *step, const CpuWork *work, int64_t task, CpuWorker *worker) {
  CpuRange chunks = chunksOf(step, work, task);
  bool isLast =
      work->next.step && task + 1 == cpuOwnTasks(work, worker->member, worker->teamSize).end;
  for (int64_t chunk = chunks.begin; chunk < chunks.end; chunk++)
    runChunk(step, work, chunk, isLast && chunk + 1 == chunks.end, worker);
}

const CpuStepRunner cpuMatmulRunner = {cpuDivideMatmul, run};
