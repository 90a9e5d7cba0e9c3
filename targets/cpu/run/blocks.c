// Cuts a matmul into blocks that the caches hold, and into tasks.
#include "targets/cpu/run/tiles.h"

#include <string.h>

// Less depth than this would spend too much on adding up the sums of the blocks.
static constexpr int64_t leastDepthBlock = 128;
// With a block of fewer vectors of lanes, the rows would arrive too slowly from beyond the cache.
static constexpr int64_t leastBlockUnits = 4;

// Threads that each have the whole of a small weight keep to their own rows from step to step.
static bool keepsRows(const CpuStep *step, const CpuMachine *machine, int64_t threads,
                      const CpuWork *work) {
  auto matmul = &step->matmul;
  return matmul->areLanesInput && matmul->product.rows >= 2 * cpuRowGroup * threads &&
         work->panels <= cpuMostPanels &&
         step->lanes * matmul->product.depth * matmul->elementBytes <= machine->level2Bytes / 2;
}

// Many rows that are read from end to end arrive best as one stream. Panels that are too large for
// the cache can come from the next level, one at a time.
static bool streamsRows(const CpuStep *step, const CpuMachine *machine, const CpuWork *work) {
  auto matmul = &step->matmul;
  const CpuProduct *product = &matmul->product;
  return !matmul->areLanesInput && product->matrix.depthStride < product->matrix.stride &&
         product->rows >= 8 * cpuRowGroup &&
         product->depth * work->packedPitch * matmul->elementBytes <= machine->level2Bytes;
}

static int64_t panelsOf(const CpuStep *step, int64_t units) {
  return cpuCeilDiv(units, step->matmul.product.tiles.mostUnits);
}

// Each of these sets the blocks of depth, and returns how many panels a block of lanes should have.

static int64_t keepResident(const CpuStep *step, int64_t panels, CpuWork *work) {
  work->isResident = true;
  work->depthBlock = cpuMax(1, step->matmul.product.depth);
  return panels;
}

// Short blocks of depth go along the operand's own rows, as its memory does.
static int64_t readInPlace(const CpuStep *step, const CpuMachine *machine, CpuWork *work) {
  work->isInPlace = true;
  work->depthBlock = step->matmul.product.rows <= 4 ? cpuPrefetchPeriod / 2 : cpuPrefetchPeriod;
  return machine->level1Bytes /
         (step->matmul.product.rows * work->packedPitch * step->matmul.elementBytes);
}

// For lanes whose whole depth does not fit into `room`. A block has at most `widest` panels.
static int64_t cutDepth(const CpuStep *step, const CpuMachine *machine, int64_t room,
                        int64_t widest, CpuWork *work) {
  auto matmul = &step->matmul;
  int64_t panelBytes = work->packedPitch * matmul->elementBytes;
  work->carries = matmul->supply == CPU_CARRIED;
  work->fetchesLanes &= !work->carries;
  // Blocks that are fetched are long in the direction that they lie in.
  bool isWide = work->fetchesLanes && matmul->pack.pitch == matmul->pack.matrix.depthStride;
  int64_t panels = isWide ? widest : panelsOf(step, 2 * leastBlockUnits);
  // So are those that few rows carry, as far as their sums stay in the first-level cache.
  int64_t near = machine->level1Bytes * 3 / 4 / (matmul->product.rows * panelBytes);
  bool isShallow = work->carries && near >= 2 * panels;
  // Otherwise, weights that are carried go best in narrow and deep blocks.
  if (work->carries && matmul->areLanesInput)
    panels = cpuCeilDiv(panels, 2);
  panels = cpuMin(work->panels, isShallow ? near : panels);
  int64_t most = (work->carries ? room / 2 : machine->level2Bytes / 4) / (panels * panelBytes);
  most = cpuMax(most, isShallow ? 2 * cpuPrefetchPeriod : leastDepthBlock);
  work->depthBlock = cpuEvenBlock(matmul->product.depth, most, cpuPrefetchPeriod);
  return panels;
}

static int64_t fitToCaches(const CpuStep *step, const CpuMachine *machine, CpuWork *work) {
  auto matmul = &step->matmul;
  int64_t depth = matmul->product.depth, panelBytes = work->packedPitch * matmul->elementBytes;
  // Lanes that are the larger operand share the cache with those that are on their way.
  bool areLanesLarger = matmul->pack.isCopy && step->lanes > matmul->product.rows;
  int64_t room = machine->level2Bytes / (areLanesLarger ? 4 : 2);
  int64_t widest = cpuMax(1, machine->level1Bytes / 2 / (cpuRowGroup * panelBytes));
  int64_t fitting = room / (cpuMax(1, depth) * panelBytes);
  int64_t wanted = areLanesLarger ? widest : panelsOf(step, leastBlockUnits);
  // Weights that are transposed arrive as one stream if each panel takes the whole depth.
  if (areLanesLarger && matmul->pack.pitch == matmul->pack.matrix.stride)
    wanted = 1;
  bool fits =
      !matmul->pack.isCopy || fitting >= cpuMin(work->panels, wanted) || depth <= leastDepthBlock;
  if (!fits && streamsRows(step, machine, work))
    return keepResident(step, panelsOf(step, 2 * leastBlockUnits), work);
  work->fetchesLanes = areLanesLarger;
  return fits ? keepResident(step, cpuMax(1, cpuMin(widest, fitting)), work)
              : cutDepth(step, machine, room, widest, work);
}

// Threads take lanes or rows, whichever leaves each with less to read.
static void chooseChunks(const CpuStep *step, int64_t threads, bool maySplitLanes, CpuWork *work) {
  const CpuProduct *product = &step->matmul.product;
  double cycles = (double)step->batch * (double)(product->rows + 4) * (double)(product->depth + 8) *
                  (double)(work->units + 1) / 2;
  int64_t tasks = cpuTaskCount(cycles, INT64_MAX, threads);
  // Unless the panels stay, each chunk of rows packs them again.
  int64_t most = cpuMax(1, product->rows / (work->isResident ? cpuRowGroup : 8 * cpuRowGroup));
  // Few rows can be read again for nothing, so small blocks even the threads out.
  if (work->fetchesLanes && work->isResident && step->matmul.areLanesInput)
    work->laneBlocks = cpuMax(work->laneBlocks, cpuMin(work->panels, tasks / 4));
  if (maySplitLanes && step->batch * work->laneBlocks < tasks &&
      (step->lanes > product->rows || work->laneBlocks > 1 || most < threads ||
       work->units >= 2 * leastBlockUnits * threads))
    work->laneBlocks = cpuMax(1, cpuMin(work->panels, cpuRoundUp(work->laneBlocks, threads)));
  int64_t blocks = step->batch * work->laneBlocks;
  // Packing twice is better than leaving a thread idle.
  most = cpuMax(most, cpuMin(product->rows / cpuRowGroup, cpuCeilDiv(threads, blocks)));
  work->rowChunks = cpuMin(most, cpuCeilDiv(tasks, blocks));
  if (blocks % threads && work->rowChunks > threads)
    work->rowChunks -= work->rowChunks % threads;
  // Whole groups need no low tiles, but may leave the threads unequal shares.
  int64_t group = step->matmul.rowGroup, groups = cpuCeilDiv(product->rows, group);
  bool isEven =
      blocks % threads == 0 || groups >= 16 * threads || product->rows % (group * threads) == 0;
  work->rowGranule = isEven && groups >= work->rowChunks ? group : cpuRowGranule;
  work->taskCount = cpuMin(tasks == 1 ? 1 : 4 * tasks, blocks * work->rowChunks);
}

static void sizeScratch(const CpuStep *step, const CpuMachine *machine, CpuWork *work) {
  auto matmul = &step->matmul;
  int64_t bytes = matmul->elementBytes, line = cpuCacheLine / bytes;
  int64_t panels = cpuCeilDiv(work->panels, work->laneBlocks);
  int64_t lanes =
      panels * work->packedPitch + cpuRoundUp(work->leftovers, matmul->product.tiles.unit);
  // An odd number of lines spreads the rows of a wide block over the cache's sets.
  work->sumsPitch = lanes > 4 * line ? cpuRoundUp(lanes, line) | line : lanes;
  int64_t rows = cpuCeilDiv(matmul->product.rows, work->rowChunks) + work->rowGranule;
  int64_t most = cpuMax(cpuRowGroup, machine->level2Bytes / 3 / (work->sumsPitch * bytes));
  work->rowBlock = work->isResident ? matmul->rowGroup : cpuEvenBlock(rows, most, matmul->rowGroup);
  work->panelBytes = cpuRoundUp(work->depthBlock, cpuTransposedRows) * work->packedPitch * bytes;
  work->scratchBytes[CPU_PACKED] = (1 + work->carries) * panels * work->panelBytes;
  if (work->isResident && work->rowChunks > 1 && step->batch * work->laneBlocks > 1)
    work->setupBytes = panels * work->panelBytes;
  work->scratchBytes[CPU_SUMS] = (work->rowBlock + cpuRowGroup) * work->sumsPitch * bytes;
  work->scratchBytes[CPU_TURNED] = cpuTurnedBytes(step, 3 * cpuRowGroup, lanes, bytes);
  cpuSizeDots(step, work->leftovers, work);
  if (matmul->hasWindows)
    work->scratchBytes[CPU_SCORES] = matmul->product.depth * (int64_t)sizeof(int64_t);
}

CpuWork cpuDivideMatmul(const CpuStep *step, const CpuMachine *machine, int64_t threads) {
  auto matmul = &step->matmul;
  const CpuProduct *product = &matmul->product;
  if (product->rows <= 0)
    return (CpuWork){};
  CpuWork work = {.packer = step};
  work.leftovers = matmul->dots.unit ? cpuLeftovers(step->lanes, product->tiles.unit) : 0;
  work.units = cpuCeilDiv(step->lanes - work.leftovers, product->tiles.unit);
  work.panels = cpuCeilDiv(work.units, product->tiles.mostUnits);
  work.packedPitch = (work.panels ? cpuCeilDiv(work.units, work.panels) : 1) * product->tiles.unit;
  // More panels of the same widths may share a weight out more evenly.
  int64_t even = cpuRoundUp(work.panels, threads);
  if (matmul->areLanesInput && work.panels && work.units / even == work.units / work.panels)
    work.panels = even;
  bool isWhole = keepsRows(step, machine, threads, &work);
  bool isInPlace = matmul->mayReadInPlace && product->rows <= cpuMostRowsInPlace;
  int64_t panels = isWhole     ? keepResident(step, cpuMostPanels, &work)
                   : isInPlace ? readInPlace(step, machine, &work)
                               : fitToCaches(step, machine, &work);
  work.fetchesRows = !work.fetchesLanes && !work.carries && !work.isInPlace && !matmul->hasWindows;
  work.laneBlocks = cpuMax(1, cpuCeilDiv(work.panels, cpuMin(cpuMostPanels, panels)));
  chooseChunks(step, threads, !isWhole, &work);
  sizeScratch(step, machine, &work);
  return work;
}

void cpuReusePanels(const CpuStep *step, CpuWork *work, const CpuWork *before) {
  const CpuStep *other = before->packer;
  if (!work->packer || !other || !work->isResident || !before->isResident)
    return;
  auto own = &step->matmul;
  auto theirs = &other->matmul;
  // An input may have been updated in place since.
  if (own->pack.isCopy && !own->areLanesInput &&
      !memcmp(&own->pack, &theirs->pack, sizeof own->pack) && !own->hasWindows &&
      !theirs->hasWindows && step->batch == other->batch && step->lanes == other->lanes &&
      own->product.depth == theirs->product.depth && work->panels == before->panels &&
      work->laneBlocks == before->laneBlocks && work->leftovers == before->leftovers)
    work->packer = other;
}
