// The register tiles that all products run on. See CpuTile for what they compute.
#include "targets/cpu/codegen/emit.h"

// One step at a time, counting would take a sixth of the instructions. That shows where a core
// runs two threads.
static constexpr int64_t unrolledSteps = 4;

typedef struct Tile {
  CpuEmitter *e;
  CpuTileShape shape;
  unsigned width;
  Value rowNumbers[cpuMostCarried], rows[cpuMostCarried], lanes, lanePitch, depth;
  Value sums[cpuMostCarried]; // By row, then unit.
  size_t sumCount;
} Tile;

static Value strideField(CpuEmitter *e, int64_t known, size_t offset) {
  return known ? cpuIndex(e, known) : cpuField(e, offset);
}

static void prefetchPeriod(CpuEmitter *e, Value line) {
  Value stride = cpuField(e, offsetof(CpuTile, prefetchStride));
  Value count = cpuField(e, offsetof(CpuTile, prefetchLines));
  CpuFor lines = cpuBeginFor(e, cpuIndex(e, 0), count, &line, 1);
  cpuPrefetch(e, line, CPU_FOR_LATER);
  line = cpuAdvance(e, line, stride);
  cpuEndFor(e, &lines, cpuIndex(e, 1));
}

static void prefetchLanes(const Tile *tile, Value first) {
  CpuEmitter *e = tile->e;
  for (int64_t at = 0; at < tile->shape.units * e->machine->vectorBytes; at += cpuCacheLine)
    cpuPrefetch(e, cpuAdvance(e, first, cpuIndex(e, at)), CPU_FOR_LATER);
}

// What the loop over periods updates beside the sums.
enum { PREFETCH, CARRY_FROM, CARRIED, PERIOD_VALUES };

// Packs one period's share.
static void carryPeriod(const Tile *tile, Value *values) {
  CpuEmitter *e = tile->e;
  FxDtype dtype = tile->shape.dtype;
  Value begin = values[CARRIED], *from = &values[CARRY_FROM];
  Value end = cpuOp(e, LLVMAdd, begin, cpuField(e, offsetof(CpuTile, carryRate)));
  end = cpuIntrinsic(e, "llvm.smin", end, cpuField(e, offsetof(CpuTile, carryEnd)), nullptr);
  values[CARRIED] = end;
  CpuFor rows = cpuBeginFor(e, begin, end, from, 1);
  Value to = cpuAdvance(e, cpuPointerField(e, offsetof(CpuTile, carryTo)), rows.index);
  prefetchLanes(tile, cpuAdvance(e, *from, cpuField(e, offsetof(CpuTile, carryAhead))));
  for (int64_t unit = 0; unit < tile->shape.units; unit++) {
    Value offset = cpuIndex(e, unit * tile->width), source = cpuElement(e, dtype, *from, offset);
    cpuWrite(e, dtype, cpuRead(e, dtype, tile->width, source, nullptr),
             cpuElement(e, dtype, to, offset), nullptr);
  }
  *from = cpuAdvance(e, *from, cpuField(e, offsetof(CpuTile, carryPitch)));
  cpuEndFor(e, &rows, tile->lanePitch);
}

// How the depth is walked: by a stride, or by a table.
static Value alongDepth(const Tile *tile) {
  return tile->shape.hasWindows
             ? cpuPointerField(tile->e, offsetof(CpuTile, depthOffsets))
             : strideField(tile->e, tile->shape.depthStride, offsetof(CpuTile, depthStride));
}

// The offset of position `index` along the rows or the depth. `along` is a stride or a table.
static Value offsetOf(const Tile *tile, Value along, Value index) {
  CpuEmitter *e = tile->e;
  return tile->shape.hasWindows
             ? cpuRead(e, FX_I64, 1, cpuElement(e, FX_I64, along, index), nullptr)
             : cpuOp(e, LLVMMul, index, along);
}

static void accumulate(Tile *tile, int64_t row, Value factor, const Value *units) {
  int64_t count = (int64_t)tile->sumCount / tile->shape.rows;
  for (int64_t unit = 0; unit < count; unit++) {
    Value *sum = &tile->sums[row * count + unit];
    *sum = cpuIntrinsic(tile->e, "llvm.fmuladd", factor, units[unit], *sum);
  }
}

static void zipPair(CpuEmitter *e, Value *pair) {
  Value low = cpuZip(e, pair[0], pair[1], 1, 0);
  pair[1] = cpuZip(e, pair[0], pair[1], 1, 1);
  pair[0] = low;
}

// Takes steps `k` and `k + 1`. Each row has two vectors of sums, in which the steps alternate.
static void emitPairOfSteps(Tile *tile, Value k) {
  CpuEmitter *e = tile->e;
  Value lanes = cpuAdvanceBy(e, tile->lanes, k, tile->lanePitch);
  Value pair[] = {cpuRead(e, FX_F32, tile->width, lanes, nullptr),
                  cpuRead(e, FX_F32, tile->width, cpuAdvance(e, lanes, tile->lanePitch), nullptr)};
  zipPair(e, pair);
  for (int64_t row = 0; row < tile->shape.rows; row++) {
    Value both =
        cpuReadRepeated(e, FX_F64, tile->width / 2, cpuElement(e, FX_F32, tile->rows[row], k));
    accumulate(tile, row, LLVMBuildBitCast(e->builder, both, LLVMTypeOf(pair[0]), ""), pair);
  }
}

// Leaves each row one vector of sums.
static void addPairs(Tile *tile) {
  tile->sumCount = tile->shape.rows;
  for (size_t row = 0; row < tile->sumCount; row++) {
    Value *pair = &tile->sums[2 * row];
    zipPair(tile->e, pair); // Twice more undoes the first time.
    zipPair(tile->e, pair);
    tile->sums[row] = cpuOp(tile->e, LLVMFAdd, pair[0], pair[1]);
  }
}

static void emitOuterStep(Tile *tile, Value k, Value along) {
  CpuEmitter *e = tile->e;
  CpuTileShape shape = tile->shape;
  Value lanes = cpuAdvanceBy(e, tile->lanes, k, tile->lanePitch), units[cpuMostUnits];
  for (int64_t unit = 0; unit < shape.units; unit++)
    units[unit] =
        cpuRead(e, shape.dtype, tile->width,
                cpuElement(e, shape.dtype, lanes, cpuIndex(e, unit * tile->width)), nullptr);
  if (shape.supply == CPU_STREAMED)
    prefetchLanes(tile, cpuAdvanceBy(e, lanes, tile->depth, tile->lanePitch));
  Value offset = offsetOf(tile, along, k);
  for (int64_t row = 0; row < shape.rows; row++) {
    Value element =
        cpuReadRepeated(e, shape.rowDtype, tile->width, cpuAdvance(e, tile->rows[row], offset));
    accumulate(tile, row, cpuEmitCast(e, shape.rowDtype, shape.dtype, element), units);
  }
}

static void emitEpilogue(Tile *tile, Value frame, const Value *results) {
  CpuEmitter *e = tile->e;
  Value rows[cpuMostCarried];
  for (int64_t row = 0; row < tile->shape.rows; row++)
    rows[row] = cpuOp(e, LLVMAdd, cpuField(e, offsetof(CpuTile, row)), tile->rowNumbers[row]);
  CpuSums sums = {results, rows, cpuField(e, offsetof(CpuTile, lane)), tile->shape.rows,
                  tile->shape.units};
  CpuEmitter inFrame = *e;
  inFrame.argument = frame;
  cpuEmitEpilogue(&inFrame, tile->shape.epilogue, sums);
}

// Adds what earlier blocks of depth have left at `addresses`, if there were any.
static void addEarlierSums(Tile *tile, Value *results, const Value *addresses, size_t count) {
  CpuEmitter *e = tile->e;
  Value times = cpuField(e, offsetof(CpuTile, accumulates));
  CpuFor once = cpuBeginFor(e, cpuIndex(e, 0), times, results, count);
  for (size_t i = 0; i < count; i++) {
    Value earlier = cpuRead(e, tile->shape.dtype, cpuWidth(results[i]), addresses[i], nullptr);
    results[i] = cpuOp(e, LLVMFAdd, results[i], earlier);
  }
  cpuEndFor(e, &once, times);
}

// Finishes or stores `count` vectors, of which `perRow` go to each pitch.
static void emitResults(Tile *tile, Value *results, size_t count, int64_t perRow) {
  CpuEmitter *e = tile->e;
  FxDtype dtype = tile->shape.dtype;
  Value sums = cpuPointerField(e, offsetof(CpuTile, sums)), addresses[cpuMostCarried];
  Value pitch = cpuField(e, offsetof(CpuTile, sumPitch));
  for (int64_t i = 0; i < (int64_t)count; i++)
    addresses[i] = cpuElement(e, dtype, cpuAdvanceBy(e, sums, cpuIndex(e, i / perRow), pitch),
                              cpuIndex(e, i % perRow * cpuWidth(results[0])));
  addEarlierSums(tile, results, addresses, count);
  if (tile->shape.epilogue) {
    LLVMBasicBlockRef finishes = cpuBlock(e), stores = cpuBlock(e);
    Value frame = cpuPointerField(e, offsetof(CpuTile, frame));
    LLVMBuildCondBr(e->builder, LLVMBuildIsNull(e->builder, frame, ""), stores, finishes);
    LLVMPositionBuilderAtEnd(e->builder, finishes);
    emitEpilogue(tile, frame, results);
    LLVMPositionBuilderAtEnd(e->builder, stores);
  }
  for (size_t i = 0; i < count; i++)
    cpuWrite(e, dtype, results[i], addresses[i], nullptr);
  LLVMBuildRetVoid(e->builder);
}

static void emitOuterSteps(Tile *tile, Value begin, Value end, int64_t atOnce, Value along) {
  CpuEmitter *e = tile->e;
  CpuFor steps = cpuBeginFor(e, begin, end, tile->sums, tile->sumCount);
  bool inPairs = tile->shape.takesPairs && atOnce > 1;
  for (int64_t i = 0; i < atOnce; i += 1 + inPairs) {
    Value k = cpuOp(e, LLVMAdd, steps.index, cpuIndex(e, i));
    if (inPairs)
      emitPairOfSteps(tile, k);
    else
      emitOuterStep(tile, k, along);
  }
  cpuEndFor(e, &steps, cpuIndex(e, atOnce));
}

static void emitOuter(Tile *tile) {
  CpuEmitter *e = tile->e;
  Value period = cpuIndex(e, cpuPrefetchPeriod);
  Value along = alongDepth(tile);
  int64_t atOnce = tile->shape.hasWindows || tile->shape.depthStride ? unrolledSteps : 1;
  Value whole = cpuOp(e, LLVMAnd, tile->depth, cpuIndex(e, -atOnce));
  bool carries = tile->shape.supply == CPU_CARRIED;
  Value *values = &tile->sums[tile->sumCount];
  values[PREFETCH] = cpuPointerField(e, offsetof(CpuTile, prefetch));
  values[CARRY_FROM] = cpuPointerField(e, offsetof(CpuTile, carryFrom));
  values[CARRIED] = cpuField(e, offsetof(CpuTile, carried));
  CpuFor periods = cpuBeginFor(e, cpuIndex(e, 0), tile->depth, tile->sums,
                               tile->sumCount + (carries ? PERIOD_VALUES : 1));
  prefetchPeriod(e, values[PREFETCH]);
  values[PREFETCH] =
      cpuAdvance(e, values[PREFETCH], cpuField(e, offsetof(CpuTile, prefetchAdvance)));
  if (carries)
    carryPeriod(tile, values);
  Value end =
      cpuIntrinsic(e, "llvm.smin", cpuOp(e, LLVMAdd, periods.index, period), whole, nullptr);
  emitOuterSteps(tile, periods.index, end, atOnce, along);
  cpuEndFor(e, &periods, period);
  if (carries) { // The next tile goes on from there.
    cpuSetField(e, offsetof(CpuTile, carryFrom), values[CARRY_FROM]);
    cpuSetField(e, offsetof(CpuTile, carried), values[CARRIED]);
  }
  if (tile->shape.takesPairs)
    addPairs(tile);
  if (atOnce > 1)
    emitOuterSteps(tile, whole, tile->depth, 1, along);
  emitResults(tile, tile->sums, tile->sumCount, tile->shape.units);
}

static void emitDotSteps(Tile *tile, Value begin, Value end, bool isMasked) {
  CpuEmitter *e = tile->e;
  CpuTileShape shape = tile->shape;
  Value ahead = cpuField(e, offsetof(CpuTile, prefetchStride)), units[cpuMostUnits];
  Value along = alongDepth(tile);
  CpuFor steps = cpuBeginFor(e, begin, end, tile->sums, tile->sumCount);
  Value k = steps.index;
  Value mask = isMasked ? cpuFirstLanes(e, cpuOp(e, LLVMSub, end, k), tile->width) : nullptr;
  for (int64_t unit = 0; unit < shape.units; unit++) {
    Value lane = cpuAdvanceBy(e, tile->lanes, cpuIndex(e, unit), tile->lanePitch);
    units[unit] = cpuRead(e, shape.dtype, tile->width, cpuElement(e, shape.dtype, lane, k), mask);
  }
  Value offset = offsetOf(tile, along, k);
  for (int64_t row = 0; row < shape.rows; row++) {
    Value address = cpuAdvance(e, tile->rows[row], offset);
    if (!isMasked && !shape.hasWindows)
      cpuPrefetch(e, cpuAdvance(e, address, ahead), CPU_FOR_LATER);
    Value elements = cpuRead(e, shape.rowDtype, tile->width, address, mask);
    accumulate(tile, row, cpuEmitCast(e, shape.rowDtype, shape.dtype, elements), units);
  }
  cpuEndFor(e, &steps, cpuIndex(e, tile->width));
}

static void emitDot(Tile *tile) {
  static_assert(cpuDotRows == 4);
  CpuEmitter *e = tile->e;
  Value whole = cpuOp(e, LLVMAnd, tile->depth, cpuIndex(e, -(int64_t)tile->width));
  emitDotSteps(tile, cpuIndex(e, 0), whole, false);
  emitDotSteps(tile, whole, tile->depth, true);
  // Adding neighbours folds the vectors of all rows at once.
  Value results[cpuMostUnits];
  int64_t units = tile->shape.units;
  for (int64_t unit = 0; unit < units; unit++) {
    const Value *sums = tile->sums + unit;
    Value low = cpuJoin(e, sums[0], sums[units]);
    Value all = cpuJoin(e, low, cpuJoin(e, sums[2 * units], sums[3 * units]));
    for (unsigned half = cpuWidth(all) / 2; half >= cpuDotRows; half /= 2) {
      Value even = cpuShuffle(e, all, half, 0, 2);
      all = cpuOp(e, LLVMFAdd, even, cpuShuffle(e, all, half, 1, 2));
    }
    results[unit] = all;
  }
  emitResults(tile, results, units, 1);
}

void cpuEmitTile(CpuEmitter *e, CpuTileShape shape) {
  Tile tile = {e, shape, cpuLanes(e->machine, shape.dtype),
               .sumCount = shape.rows * (shape.units + shape.takesPairs)};
  tile.lanes = cpuPointerField(e, offsetof(CpuTile, lanes));
  tile.lanePitch = strideField(e, shape.lanePitch, offsetof(CpuTile, lanePitch));
  tile.depth = cpuField(e, offsetof(CpuTile, depth));
  Value first = cpuPointerField(e, offsetof(CpuTile, rows));
  Value along = shape.hasWindows ? cpuPointerField(e, offsetof(CpuTile, rowOffsets))
                                 : strideField(e, shape.rowStride, offsetof(CpuTile, rowStride));
  Value last = cpuOp(e, LLVMSub, cpuField(e, offsetof(CpuTile, rowCount)), cpuIndex(e, 1));
  for (int64_t row = 0; row < shape.rows; row++) {
    Value index = cpuIndex(e, row);
    if (row && !shape.isFull)
      index = cpuIntrinsic(e, "llvm.smin", index, last, nullptr);
    tile.rowNumbers[row] = index;
    tile.rows[row] = cpuAdvance(e, first, offsetOf(&tile, along, index));
    // If LLVM sees how the rows are related, it computes each from the last in every step.
    if (!shape.rowStride)
      tile.rows[row] = LLVMBuildFreeze(e->builder, tile.rows[row], "");
  }
  for (size_t i = 0; i < tile.sumCount; i++)
    tile.sums[i] = LLVMConstNull(cpuType(e, shape.dtype, tile.width));
  (shape.kind == CPU_DOT ? emitDot : emitOuter)(&tile);
}
