// What the runners of products share: packing lanes, running tiles, and fetching ahead.
#pragma once

#include "targets/cpu/run/run.h"

// Cuts `count` into equal blocks of at most about `most`.
static inline int64_t cpuEvenBlock(int64_t count, int64_t most, int64_t granule) {
  return cpuRoundUp(cpuCeilDiv(count + !count, cpuCeilDiv(count + !count, most)), granule);
}

static inline int64_t cpuWalkOffset(const CpuWalk *walk, int64_t position) {
  int64_t offset = 0;
  for (size_t i = 0; position; position /= walk->extents[i++])
    offset += position % walk->extents[i] * walk->strides[i];
  return offset;
}

// Matrix number `batch`, from `row` and `depth` on.
static inline const char *cpuMatrixAt(const CpuWorker *worker, const CpuMatrix *matrix,
                                      int64_t batch, int64_t row, int64_t depth) {
  return worker->frame.buffers[matrix->buffer] + matrix->offset +
         cpuWalkOffset(&matrix->batch, batch) + row * matrix->stride + depth * matrix->depthStride;
}

// Has kernels find the element at offset `firstByte` at `memory`.
static inline void cpuAimScratch(CpuWorker *worker, CpuScratch slot, char *memory,
                                 int64_t firstByte) {
  worker->frame.scratch[slot] = memory - firstByte;
}

// Whether the scratch already has what `step` packs for its block `number`; from now on it has.
static inline bool cpuHasPacked(CpuWorker *worker, const CpuStep *step, int64_t number) {
  bool has = worker->packedStep == step && worker->packedBlock == number;
  worker->packedStep = step;
  worker->packedBlock = number;
  return has;
}

// tiles.c

void cpuListOffsets(const CpuWalk *walk, CpuRange positions, int64_t *offsets);
// Lists the depth of a step's windows in the scratch `slot`, if this thread has packed nothing of
// it.
void cpuListDepth(CpuWorker *worker, const CpuStep *step, CpuScratch slot);

// Where some lanes go: with a row for each step of depth, or if `isDot` for each lane.
typedef struct CpuPanel {
  char *memory;
  int64_t pitch, elementBytes; // The pitch is in elements.
  bool isDot;
} CpuPanel;

// Packs from the matrix that the frame's batch is. Only a copy can take a part of the depth.
void cpuPackPanel(CpuWorker *worker, const CpuPack *pack, CpuPanel panel, CpuRange lanes,
                  CpuRange depth);

// A block of a matrix that tiles bring into the cache as they work, a share each.
typedef struct CpuAhead {
  const char *start;
  int64_t lines, lineStride, periods, periodStride;
  int64_t share, line; // How many lines each tile takes, and the next one's first.
} CpuAhead;

// For `count` rows and `depth` from `start`, in the course of `tiles` tiles of `tileDepth`.
CpuAhead cpuAhead(const CpuMatrix *matrix, const char *start, int64_t count, int64_t depth,
                  int64_t tiles, int64_t tileDepth);
// Runs outer tiles, `units` wide, down `tile->rowCount` rows. It uses `tile` up.
void cpuRunTiles(const CpuWorker *worker, const CpuTiles *tiles, int64_t units, CpuTile *tile,
                 CpuAhead *ahead);

// Runs the epilogue of `step` on the frame's rows and lanes, whose first sum is at `sums.memory`.
void cpuFinishSums(CpuWorker *worker, const CpuStep *step, CpuPanel sums);
// The scratch CPU_TURNED that this needs.
int64_t cpuTurnedBytes(const CpuStep *step, int64_t rows, int64_t lanes, int64_t elementBytes);

// dots.c: the dot tiles of a matmul step. They pack `lanes` into the scratch CPU_SCORES, and leave
// their sums in CPU_TOTALS, `cpuDotSums` to a lane.
constexpr int64_t cpuDotSums = 3 * cpuRowGroup;
void cpuSizeDots(const CpuStep *step, int64_t lanes, CpuWork *work);
void cpuPackDots(CpuWorker *worker, const CpuStep *step, CpuRange lanes);
void cpuRunDots(const CpuWorker *worker, const CpuStep *step, int64_t lanes, CpuRange rows);
