// What the runners of matmul and attention share.
#pragma once

#include "targets/cpu/run/run.h"

static inline const char *cpuMatrixAt(const CpuWorker *worker, const CpuMatrix *matrix,
                                      int64_t batch) {
  const char *address = worker->frame.buffers[matrix->buffer] + matrix->offset;
  for (size_t i = 0; batch; batch /= matrix->batchExtents[i++])
    address += batch % matrix->batchExtents[i] * matrix->batchStrides[i];
  return address;
}

// Has kernels find the element at offset `first` at the start of a scratch.
static inline void cpuAimScratch(CpuWorker *worker, CpuScratch slot, int64_t firstByte) {
  worker->frame.scratch[slot] = worker->scratch[slot] - firstByte;
}

// Runs tiles `units` wide down `tile.rowCount` rows. `sumStep` is from a row's sums to the next's.
// After each tile, `tile.prefetch` moves on by `prefetchStep` for each of its rows.
static inline void cpuRunTiles(const CpuWorker *worker, const CpuTiles *tiles, int64_t units,
                               CpuTile tile, int64_t sumStep, int64_t prefetchStep) {
  CpuTileKernel *kernel = (CpuTileKernel *)worker->code->kernels[tiles->kernels[units]];
  for (int64_t rows = tiles->rows[units]; tile.rowCount > 0; tile.rowCount -= rows) {
    kernel(&tile);
    tile.rows += rows * tile.rowStride;
    tile.sums += rows * sumStep;
    tile.prefetch += rows * prefetchStep;
  }
}
