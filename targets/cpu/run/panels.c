// Fills the panels of a block. A plain copy waits for memory while the multipliers idle, so where
// blocks follow each other, the tiles of one carry the next into the other half of the scratch.
#include "targets/cpu/run/panels.h"

// A matrix whose lanes are contiguous is packed this many steps of depth at a time.
static constexpr int64_t slicedDepth = 16;

void cpuOpenBlock(CpuBlock *block, int64_t number) {
  const CpuStep *step = block->step;
  const CpuWork *work = block->work;
  block->number = number;
  block->batch = number / work->laneBlocks;
  block->panels = cpuShare(work->panels, 1, number % work->laneBlocks, work->laneBlocks);
  // Blocks with fewer panels come first, and so do wider panels, which evens the blocks out.
  for (int64_t i = 0; work->panels && i <= cpuLength(block->panels); i++) {
    int64_t units = cpuCeilDiv(work->units * (block->panels.begin + i), work->panels);
    block->starts[i] =
        cpuMin(step->lanes - work->leftovers, units * step->matmul.product.tiles.unit);
  }
  block->lanes.begin = work->panels ? block->starts[0] : 0;
  block->lanes.end =
      block->panels.end < work->panels ? block->starts[cpuLength(block->panels)] : step->lanes;
}

static char *panelMemory(const CpuBlock *block, int64_t panel, bool isNext) {
  const CpuWork *work = block->work;
  bool isSecond = work->carries && block->worker->isInSecondHalf != isNext;
  return block->worker->scratch[CPU_PACKED] + panel * work->panelBytes +
         (isSecond ? work->scratchBytes[CPU_PACKED] / 2 : 0);
}

// A partial vector is always packed: in place it would read past the end.
static bool isPacked(const CpuBlock *block, CpuRange lanes) {
  return !block->work->isInPlace || lanes.end & (block->step->matmul.product.tiles.unit - 1);
}

static int64_t cargoNumber(const CpuBlock *block, CpuRange depth) {
  return block->number * block->step->matmul.product.depth + depth.begin;
}

// Returns the panels that tiles have packed, and turns to the half that has them.
static uint64_t unload(const CpuBlock *block, CpuRange depth) {
  CpuWorker *worker = block->worker;
  bool isThere =
      worker->carried.step == block->step && worker->carried.number == cargoNumber(block, depth);
  worker->carried.step = nullptr;
  worker->isInSecondHalf ^= isThere;
  return isThere ? worker->carried.panels : 0;
}

void cpuPackBlock(const CpuBlock *block, CpuRange depth) {
  auto matmul = &block->step->matmul;
  const CpuPack *pack = &matmul->pack;
  int64_t pitch = block->work->packedPitch, bytes = matmul->elementBytes;
  uint64_t carried = unload(block, depth);
  // The source is read in its own order, as nearly as the panels allow.
  bool isSliced = pack->isCopy && pack->pitch == pack->matrix.depthStride &&
                  cpuLength(block->panels) > 1 && !carried;
  int64_t slice = isSliced ? slicedDepth : cpuLength(depth);
  int64_t first = block->work->isInPlace ? cpuLength(block->panels) - 1 : 0;
  for (int64_t k = depth.begin; k < depth.end; k += slice)
    for (int64_t i = first; i < cpuLength(block->panels); i++) {
      CpuRange lanes = cpuPanelLanes(block, i);
      char *memory = panelMemory(block, i, false) + (k - depth.begin) * pitch * bytes;
      if (isPacked(block, lanes) && !(carried >> i & 1))
        cpuPackPanel(block->worker, pack, (CpuPanel){memory, pitch, bytes}, lanes,
                     (CpuRange){k, cpuMin(depth.end, k + slice)});
    }
}

void cpuAimAtPanel(const CpuBlock *block, int64_t panel, CpuRange depth, CpuTile *tile) {
  auto matmul = &block->step->matmul;
  CpuRange lanes = cpuPanelLanes(block, panel);
  if (isPacked(block, lanes)) {
    tile->lanes = panelMemory(block, panel, false);
    tile->lanePitch = block->work->packedPitch * matmul->elementBytes;
  } else {
    tile->lanes =
        cpuMatrixAt(block->worker, &matmul->pack.matrix, block->batch, lanes.begin, depth.begin);
    tile->lanePitch = matmul->pack.matrix.depthStride;
  }
}

// How many periods the tiles of a panel have at least. The narrowest are the tallest.
static int64_t periodCount(const CpuBlock *block, int64_t rows, int64_t depth) {
  const CpuWork *work = block->work;
  int64_t height = block->step->matmul.product.tiles.tall[work->units / work->panels].rows;
  return cpuCeilDiv(rows, height) * cpuCeilDiv(depth, cpuPrefetchPeriod);
}

bool cpuChooseCargo(const CpuBlock *block, CpuRange rows, CpuRange depth, CpuCargo *cargo) {
  const CpuProduct *product = &block->step->matmul.product;
  bool isLast = depth.end == product->depth, turns = isLast && rows.end == product->rows;
  if (!block->work->carries ||
      (turns && block->number + 1 == block->step->batch * block->work->laneBlocks))
    return false;
  int64_t k = isLast ? 0 : depth.end;
  *cargo = (CpuCargo){*block, {k, cpuMin(product->depth, k + block->work->depthBlock)}, .end = k};
  cargo->rate =
      cpuCeilDiv(cpuLength(cargo->depth), periodCount(block, cpuLength(rows), cpuLength(depth)));
  const CpuBlock *next = &cargo->block;
  if (turns)
    cpuOpenBlock(&cargo->block, block->number + 1);
  // A tile moves as many whole vectors as it has itself.
  uint64_t panels = 0;
  for (int64_t i = 0; i < cpuMin(cpuLength(block->panels), cpuLength(next->panels)); i++)
    if (cpuLength(cpuPanelLanes(next, i)) ==
        cpuRoundUp(cpuLength(cpuPanelLanes(block, i)), product->tiles.unit))
      panels |= 1ULL << i;
  block->worker->carried = (CpuCarried){block->step, cargoNumber(next, cargo->depth), panels};
  return true;
}

void cpuLoadCargo(CpuCargo *cargo, int64_t panel, CpuTile *tile) {
  const CpuBlock *block = &cargo->block;
  const CpuWorker *worker = block->worker;
  auto matmul = &block->step->matmul;
  if (!panel) {
    cargo->begin = cargo->end;
    cargo->end =
        cpuMin(cargo->depth.end,
               cargo->begin + cargo->rate * periodCount(block, tile->rowCount, tile->depth));
  }
  tile->carried = tile->carryEnd = 0;
  if (!(worker->carried.panels >> panel & 1))
    return;
  const CpuMatrix *source = &matmul->pack.matrix;
  CpuRange lanes = cpuPanelLanes(block, panel);
  tile->carryFrom = cpuMatrixAt(worker, source, block->batch, lanes.begin, cargo->begin);
  tile->carryTo = panelMemory(block, panel, true);
  tile->carried = (cargo->begin - cargo->depth.begin) * tile->lanePitch;
  tile->carryEnd = (cargo->end - cargo->depth.begin) * tile->lanePitch;
  tile->carryRate = cargo->rate * tile->lanePitch;
  tile->carryPitch = source->depthStride;
  // The tiles fetch the part after theirs.
  int64_t lane = lanes.end, k = cargo->begin;
  if (panel + 1 == cpuLength(block->panels)) {
    bool isLast = cargo->end == matmul->product.depth;
    lane = isLast ? lane : block->lanes.begin;
    k = isLast ? 0 : cargo->end;
  }
  tile->carryAhead = cpuMatrixAt(worker, source, block->batch, lane, k) - tile->carryFrom;
}
