// Runs a matmul. A thread packs a block of lanes into panels, which stay in its second-level cache,
// and passes over them with one group of rows after another. The sums of a group gather in its
// scratch, and go straight to the epilogue. Where the whole depth does not fit, a block of rows
// takes one block of depth at a time. Meanwhile the tiles fetch what comes next of the larger
// operand.
#include "targets/cpu/run/tiles.h"

// A group takes so few more rows along rather than leave them to a group of their own.
static constexpr int64_t mostExtraRows = 8;
// A matrix whose lanes are contiguous is packed this many steps of depth at a time.
static constexpr int64_t slicedDepth = 16;

// A block of lanes of one matrix of the batch.
typedef struct Block {
  const CpuStep *step;
  const CpuWork *work;
  CpuWorker *worker;
  int64_t batch;
  CpuRange panels, lanes;
  int64_t starts[cpuMostPanels + 1]; // The first lane of each panel, and the end of the last.
  CpuAhead ahead;
} Block;

static bool hasLeftovers(const Block *block) {
  return block->work->leftovers && block->lanes.end == block->step->lanes;
}

// A partial vector is always packed: in place it would read past the end.
static bool isPacked(const Block *block, CpuRange lanes) {
  return !block->work->isInPlace || lanes.end & (block->step->matmul.product.tiles.unit - 1);
}

static void pack(const Block *block, CpuRange depth) {
  auto matmul = &block->step->matmul;
  const CpuPack *pack = &matmul->pack;
  int64_t pitch = block->work->packedPitch, bytes = matmul->elementBytes;
  // The source is read in its own order, as nearly as the panels allow.
  bool isSliced =
      pack->isCopy && pack->pitch == pack->matrix.depthStride && cpuLength(block->panels) > 1;
  int64_t slice = isSliced ? slicedDepth : cpuLength(depth);
  int64_t first = block->work->isInPlace ? cpuLength(block->panels) - 1 : 0;
  for (int64_t k = depth.begin; k < depth.end; k += slice)
    for (int64_t i = first; i < cpuLength(block->panels); i++) {
      CpuRange lanes = {block->starts[i], block->starts[i + 1]};
      char *memory = block->worker->scratch[CPU_PACKED] + i * block->work->panelBytes +
                     (k - depth.begin) * pitch * bytes;
      if (isPacked(block, lanes))
        cpuPackPanel(block->worker, pack, (CpuPanel){memory, pitch, bytes}, lanes,
                     (CpuRange){k, cpuMin(depth.end, k + slice)});
    }
}

static void listOffsets(const CpuWalk *walk, CpuRange positions, int64_t *offsets) {
  for (int64_t position = positions.begin, run = cpuMax(1, walk->extents[0]);
       position < positions.end;) {
    int64_t offset = cpuWalkOffset(walk, position);
    int64_t end = cpuMin(positions.end, cpuRoundUp(position + 1, run));
    for (; position < end; position++, offset += walk->strides[0])
      *offsets++ = offset;
  }
}

static int64_t tileCount(const Block *block, int64_t rows) {
  const CpuTiles *tiles = &block->step->matmul.product.tiles;
  int64_t height = tiles->tall[block->work->packedPitch / tiles->unit].rows;
  return height ? cpuLength(block->panels) * cpuCeilDiv(rows, height) : 0;
}

// What is packed after `depth` of this block: more of its depth, or the start of the next block.
static CpuAhead nextLanes(const Block *block, int64_t rows, CpuRange depth) {
  auto matmul = &block->step->matmul;
  bool isLast = depth.end == matmul->product.depth;
  const char *start =
      cpuMatrixAt(block->worker, &matmul->pack.matrix, block->batch,
                  isLast ? block->lanes.end : block->lanes.begin, isLast ? 0 : depth.end);
  int64_t lanes =
      cpuMin(cpuLength(block->lanes), block->step->lanes - (isLast ? block->lanes.end : 0));
  return cpuAhead(&matmul->pack.matrix, start, lanes, cpuLength(depth), tileCount(block, rows),
                  cpuLength(depth));
}

// The group after `rows`, which are of the block `all`.
static CpuAhead nextRows(const Block *block, CpuRange all, CpuRange rows, CpuRange depth) {
  const CpuProduct *product = &block->step->matmul.product;
  bool turns = rows.end == all.end && depth.end < product->depth;
  int64_t row = turns ? all.begin : rows.end;
  int64_t k = turns ? depth.end : rows.end == all.end ? 0 : depth.begin;
  return cpuAhead(&product->matrix,
                  cpuMatrixAt(block->worker, &product->matrix, block->batch, row, k),
                  cpuMin(cpuLength(rows), product->rows - row), cpuLength(depth),
                  tileCount(block, cpuLength(rows)), cpuLength(depth));
}

static void multiply(Block *block, CpuRange rows, CpuRange depth, char *sums) {
  auto matmul = &block->step->matmul;
  const CpuMatrix *matrix = &matmul->product.matrix, *source = &matmul->pack.matrix;
  const CpuWork *work = block->work;
  const CpuWorker *worker = block->worker;
  int64_t bytes = matmul->elementBytes, rowOffsets[3 * cpuRowGroup];
  const char *first = cpuMatrixAt(worker, matrix, block->batch, rows.begin, depth.begin);
  CpuTile tile = {.depth = cpuLength(depth),
                  .accumulates = depth.begin,
                  .rowStride = matrix->stride,
                  .depthStride = matrix->depthStride,
                  .sumPitch = work->sumsPitch * bytes};
  if (matmul->hasWindows) {
    listOffsets(&matmul->rowWalk, rows, rowOffsets);
    tile.depthOffsets = (const int64_t *)worker->scratch[CPU_SCORES] + depth.begin;
  }
  for (int64_t i = 0; i < cpuLength(block->panels); i++) {
    CpuRange lanes = {block->starts[i], block->starts[i + 1]};
    tile.rows = first;
    tile.rowOffsets = matmul->hasWindows ? rowOffsets : nullptr;
    tile.rowCount = cpuLength(rows);
    tile.sums = sums + (lanes.begin - block->lanes.begin) * bytes;
    if (isPacked(block, lanes)) {
      tile.lanes = worker->scratch[CPU_PACKED] + i * work->panelBytes;
      tile.lanePitch = work->packedPitch * bytes;
    } else {
      tile.lanes = cpuMatrixAt(worker, source, block->batch, lanes.begin, depth.begin);
      tile.lanePitch = source->depthStride;
    }
    const CpuTiles *tiles = &matmul->product.tiles;
    cpuRunTiles(worker, tiles, cpuCeilDiv(cpuLength(lanes), tiles->unit), &tile, &block->ahead);
  }
}

// Has dot tiles compute the last lanes, and puts their sums beside the others.
static void addLeftovers(const Block *block, CpuRange rows, char *sums) {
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

static void finish(const Block *block, CpuRange rows, char *sums) {
  CpuWorker *worker = block->worker;
  if (hasLeftovers(block))
    addLeftovers(block, rows, sums);
  worker->frame.ranges[ARRAY_ROWS] = rows;
  worker->frame.ranges[ARRAY_LANES] = block->lanes;
  int64_t first = rows.begin * block->work->sumsPitch + block->lanes.begin;
  cpuAimScratch(worker, CPU_SUMS, sums, first * block->step->matmul.elementBytes);
  cpuCallKernel(worker, block->step->call);
}

// The first `count` of the rows from `row` up to `end`.
static CpuRange takeRows(int64_t row, int64_t end, int64_t count) {
  return (CpuRange){row, end - row <= count + mostExtraRows ? end : row + count};
}

static void runRowBlock(Block *block, CpuRange all) {
  auto matmul = &block->step->matmul;
  const CpuWork *work = block->work;
  int64_t whole = matmul->product.depth;
  for (int64_t k = 0; k < whole + !whole; k += work->depthBlock) {
    CpuRange depth = {k, cpuMin(whole, k + work->depthBlock)};
    if (!work->isResident)
      pack(block, depth);
    if (!work->isResident && work->fetchesLanes && !work->isInPlace)
      block->ahead = nextLanes(block, cpuLength(all), depth);
    for (CpuRange rows = {.end = all.begin}; rows.end < all.end;) {
      rows = takeRows(rows.end, all.end, matmul->rowGroup);
      if (!work->fetchesLanes && !matmul->hasWindows)
        block->ahead = nextRows(block, all, rows, depth);
      char *sums = block->worker->scratch[CPU_SUMS] +
                   (rows.begin - all.begin) * work->sumsPitch * matmul->elementBytes;
      multiply(block, rows, depth, sums);
      if (depth.end == whole)
        finish(block, rows, sums);
    }
  }
}

// Fills the scratch with what serves all rows.
static void prepare(const Block *block) {
  if (block->work->isResident)
    pack(block, (CpuRange){0, block->step->matmul.product.depth});
  if (hasLeftovers(block))
    cpuPackDots(block->worker, block->step,
                (CpuRange){block->lanes.end - block->work->leftovers, block->lanes.end});
}

static void runChunk(const CpuStep *step, const CpuWork *work, int64_t chunk, CpuWorker *worker) {
  const CpuProduct *product = &step->matmul.product;
  int64_t number = chunk / work->rowChunks;
  Block block = {step, work, worker, number / work->laneBlocks,
                 cpuShare(work->panels, 1, number % work->laneBlocks, work->laneBlocks)};
  for (int64_t i = 0; work->panels && i <= cpuLength(block.panels); i++)
    block.starts[i] = cpuShare(step->lanes - work->leftovers, product->tiles.unit,
                               block.panels.begin + i, work->panels)
                          .begin;
  block.lanes.begin = block.starts[0];
  block.lanes.end =
      block.panels.end < work->panels ? block.starts[cpuLength(block.panels)] : step->lanes;
  worker->frame.ranges[ARRAY_BATCH] = (CpuRange){block.batch, block.batch + 1};
  if (step->matmul.hasWindows && worker->packedStep != step)
    listOffsets(&step->matmul.depthWalk, (CpuRange){0, product->depth},
                (int64_t *)worker->scratch[CPU_SCORES]);
  if (!cpuHasPacked(worker, work->packer, number))
    prepare(&block);

  CpuRange rows =
      cpuShare(product->rows, work->rowGranule, chunk % work->rowChunks, work->rowChunks);
  if (work->isResident && work->fetchesLanes)
    block.ahead = nextLanes(&block, cpuLength(rows), (CpuRange){0, product->depth});
  for (CpuRange part = {.end = rows.begin}; part.end < rows.end;) {
    part = takeRows(part.end, rows.end, work->rowBlock);
    runRowBlock(&block, part);
  }
}

static void run(const CpuStep *step, const CpuWork *work, int64_t task, CpuWorker *worker) {
  worker->frame.parameters[CPU_SUMS_PITCH] = work->sumsPitch;
  CpuRange chunks =
      cpuShare(step->batch * work->laneBlocks * work->rowChunks, 1, task, work->taskCount);
  for (int64_t chunk = chunks.begin; chunk < chunks.end; chunk++)
    runChunk(step, work, chunk, worker);
}

const CpuStepRunner cpuMatmulRunner = {cpuDivideMatmul, run};
