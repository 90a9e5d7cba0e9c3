// The register tiles that all products run on. See CpuTile for what they compute.
#include "targets/cpu/codegen/emit.h"

typedef struct Tile {
  CpuEmitter *e;
  CpuTileShape shape;
  unsigned width;
  Value rows[cpuMostCarried], lanes, lanePitch, depth;
  Value sums[cpuMostCarried]; // By row, then unit.
  size_t sumCount;
} Tile;

// Into the second-level cache: the line is for a later tile, and must not crowd out this one's.
static void prefetch(CpuEmitter *e, Value line) {
  LLVMTypeRef type = LLVMTypeOf(line), i32 = cpuType(e, FX_I32, 1);
  Value arguments[] = {line, LLVMConstInt(i32, 0, false), LLVMConstInt(i32, 2, false),
                       LLVMConstInt(i32, 1, false)};
  cpuCallIntrinsic(e, "llvm.prefetch", &type, 1, arguments, FX_COUNT(arguments));
}

static void prefetchPeriod(CpuEmitter *e, Value line) {
  Value stride = cpuField(e, offsetof(CpuTile, prefetchStride));
  Value count = cpuField(e, offsetof(CpuTile, prefetchLines));
  CpuFor lines = cpuBeginFor(e, cpuIndex(e, 0), count, &line, 1);
  prefetch(e, line);
  line = cpuAdvance(e, line, stride);
  cpuEndFor(e, &lines, cpuIndex(e, 1));
}

// The offset of position `index` along the rows or the depth. `along` is a stride or a table.
static Value offsetOf(const Tile *tile, Value along, Value index) {
  CpuEmitter *e = tile->e;
  return tile->shape.kind == CPU_WINDOWS
             ? cpuRead(e, FX_I64, 1, cpuElement(e, FX_I64, along, index), nullptr)
             : cpuOp(e, LLVMMul, index, along);
}

static void accumulate(Tile *tile, int64_t row, Value factor, const Value *units) {
  for (int64_t unit = 0; unit < tile->shape.units; unit++) {
    Value *sum = &tile->sums[row * tile->shape.units + unit];
    *sum = cpuIntrinsic(tile->e, "llvm.fmuladd", factor, units[unit], *sum);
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
  Value offset = offsetOf(tile, along, k);
  for (int64_t row = 0; row < shape.rows; row++) {
    Value element =
        cpuReadRepeated(e, shape.rowDtype, tile->width, cpuAdvance(e, tile->rows[row], offset));
    accumulate(tile, row, cpuEmitCast(e, shape.rowDtype, shape.dtype, element), units);
  }
}

static Value sumAddress(Tile *tile, int64_t outer, int64_t inner) {
  CpuEmitter *e = tile->e;
  Value sums = cpuPointerField(e, offsetof(CpuTile, sums));
  sums = cpuAdvanceBy(e, sums, cpuIndex(e, outer), cpuField(e, offsetof(CpuTile, sumPitch)));
  return cpuElement(e, tile->shape.dtype, sums, cpuIndex(e, inner));
}

// Stores `count` vectors, `perRow` of them to each pitch, or adds them to what is there.
static void emitResults(Tile *tile, const Value *results, size_t count, int64_t perRow) {
  CpuEmitter *e = tile->e;
  Value addresses[cpuMostCarried];
  unsigned width = cpuWidth(results[0]);
  for (int64_t i = 0; i < (int64_t)count; i++)
    addresses[i] = sumAddress(tile, i / perRow, i % perRow * width);
  LLVMBasicBlockRef blocks[] = {cpuBlock(e), cpuBlock(e)};
  Value isFirst =
      cpuCompare(e, LLVMIntEQ, cpuField(e, offsetof(CpuTile, accumulates)), cpuIndex(e, 0));
  LLVMBuildCondBr(e->builder, isFirst, blocks[0], blocks[1]);
  for (size_t adds = 0; adds < 2; adds++) {
    LLVMPositionBuilderAtEnd(e->builder, blocks[adds]);
    for (size_t i = 0; i < count; i++) {
      Value sum = results[i];
      if (adds)
        sum = cpuOp(e, LLVMFAdd, sum, cpuRead(e, tile->shape.dtype, width, addresses[i], nullptr));
      cpuWrite(e, tile->shape.dtype, sum, addresses[i], nullptr);
    }
    LLVMBuildRetVoid(e->builder);
  }
}

static void emitOuter(Tile *tile) {
  CpuEmitter *e = tile->e;
  Value stretch = cpuIndex(e, cpuPrefetchPeriod);
  Value along = tile->shape.kind == CPU_WINDOWS
                    ? cpuPointerField(e, offsetof(CpuTile, depthOffsets))
                    : cpuField(e, offsetof(CpuTile, depthStride));
  tile->sums[tile->sumCount] = cpuPointerField(e, offsetof(CpuTile, prefetch));
  CpuFor stretches = cpuBeginFor(e, cpuIndex(e, 0), tile->depth, tile->sums, tile->sumCount + 1);
  Value *ahead = &tile->sums[tile->sumCount];
  prefetchPeriod(e, *ahead);
  *ahead = cpuAdvance(e, *ahead, cpuField(e, offsetof(CpuTile, prefetchAdvance)));
  Value end = cpuOp(e, LLVMAdd, stretches.index, stretch);
  end = cpuIntrinsic(e, "llvm.smin", end, tile->depth, nullptr);
  CpuFor steps = cpuBeginFor(e, stretches.index, end, tile->sums, tile->sumCount);
  emitOuterStep(tile, steps.index, along);
  cpuEndFor(e, &steps, cpuIndex(e, 1));
  cpuEndFor(e, &stretches, stretch);
  emitResults(tile, tile->sums, tile->sumCount, tile->shape.units);
}

static void emitDotSteps(Tile *tile, Value begin, Value end, bool isMasked) {
  CpuEmitter *e = tile->e;
  CpuTileShape shape = tile->shape;
  Value ahead = cpuField(e, offsetof(CpuTile, prefetchStride)), units[cpuMostUnits];
  CpuFor steps = cpuBeginFor(e, begin, end, tile->sums, tile->sumCount);
  Value k = steps.index;
  Value mask = isMasked ? cpuFirstLanes(e, cpuOp(e, LLVMSub, end, k), tile->width) : nullptr;
  for (int64_t unit = 0; unit < shape.units; unit++) {
    Value lane = cpuAdvanceBy(e, tile->lanes, cpuIndex(e, unit), tile->lanePitch);
    units[unit] = cpuRead(e, shape.dtype, tile->width, cpuElement(e, shape.dtype, lane, k), mask);
  }
  for (int64_t row = 0; row < shape.rows; row++) {
    Value address = cpuElement(e, shape.rowDtype, tile->rows[row], k);
    if (!isMasked)
      prefetch(e, cpuAdvance(e, address, ahead));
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
  Tile tile = {e, shape, cpuLanes(e->machine, shape.dtype), .sumCount = shape.rows * shape.units};
  tile.lanes = cpuPointerField(e, offsetof(CpuTile, lanes));
  tile.lanePitch = cpuField(e, offsetof(CpuTile, lanePitch));
  tile.depth = cpuField(e, offsetof(CpuTile, depth));
  Value first = cpuPointerField(e, offsetof(CpuTile, rows));
  Value along = shape.kind == CPU_WINDOWS ? cpuPointerField(e, offsetof(CpuTile, rowOffsets))
                                          : cpuField(e, offsetof(CpuTile, rowStride));
  Value last = cpuOp(e, LLVMSub, cpuField(e, offsetof(CpuTile, rowCount)), cpuIndex(e, 1));
  for (int64_t row = 0; row < shape.rows; row++) {
    Value index =
        row ? cpuIntrinsic(e, "llvm.smin", cpuIndex(e, row), last, nullptr) : cpuIndex(e, 0);
    tile.rows[row] = cpuAdvance(e, first, offsetOf(&tile, along, index));
  }
  for (size_t i = 0; i < tile.sumCount; i++)
    tile.sums[i] = LLVMConstNull(cpuType(e, shape.dtype, tile.width));
  (shape.kind == CPU_DOT ? emitDot : emitOuter)(&tile);
}
