// A matmul's block of lanes, as panels in a thread's scratch.
#pragma once

#include "targets/cpu/run/tiles.h"

// A block of lanes of one matrix of the batch.
typedef struct CpuBlock {
  const CpuStep *step;
  const CpuWork *work;
  CpuWorker *worker;
  int64_t lastRow; // Where this thread expects the step to end for it, or 0 if not in this block.
  int64_t number, batch;
  CpuRange panels, lanes;
  int64_t starts[cpuMostPanels + 1]; // The first lane of each panel, and the end of the last.
} CpuBlock;

// Sets the fields from `number` on.
void cpuOpenBlock(CpuBlock *block, int64_t number);

static inline CpuRange cpuPanelLanes(const CpuBlock *block, int64_t panel) {
  return (CpuRange){block->starts[panel], block->starts[panel + 1]};
}

// Packs the panels that no tiles have carried in.
void cpuPackBlock(const CpuBlock *block, CpuRange depth);
// Points `tile` at the lanes of a panel.
void cpuAimAtPanel(const CpuBlock *block, int64_t panel, CpuRange depth, CpuTile *tile);

// What tiles pack as they work: some depth of a block, of which this pass of rows takes a part.
typedef struct CpuCargo {
  CpuBlock block;
  CpuRange depth;
  int64_t rate, begin, end;
} CpuCargo;

// Chooses what follows `rows` and `depth` of `block`. Returns false if nothing is to be carried.
bool cpuChooseCargo(const CpuBlock *block, CpuRange rows, CpuRange depth, CpuCargo *cargo);
// Gives the tiles of one panel their part of `cargo`. Panels take their turns in order.
void cpuLoadCargo(CpuCargo *cargo, int64_t panel, CpuTile *tile);
