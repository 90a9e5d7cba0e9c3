// The kernels that pack a block of a plain matrix. See CpuCopy. They serve every shape.
#include "targets/cpu/codegen/emit.h"

typedef struct Copy {
  CpuEmitter *e;
  CpuCopyShape shape;
  unsigned width;
  Value from, to, fromPitch, toPitch;
  Value sources[cpuMostCarried]; // Where each column of a transposed strip starts.
} Copy;

// Moves the elements from `index` on along the contiguous axis of the source.
typedef void Move(const Copy *copy, Value index, Value mask);

static void emitMoves(const Copy *copy, Value count, unsigned step, Move *move) {
  CpuEmitter *e = copy->e;
  Value whole = cpuOp(e, LLVMAnd, count, cpuIndex(e, -(int64_t)step));
  CpuFor steps = cpuBeginFor(e, cpuIndex(e, 0), whole, nullptr, 0);
  move(copy, steps.index, nullptr);
  cpuEndFor(e, &steps, cpuIndex(e, step));
  steps = cpuBeginFor(e, whole, count, nullptr, 0);
  move(copy, steps.index, cpuFirstLanes(e, cpuOp(e, LLVMSub, count, whole), step));
  cpuEndFor(e, &steps, cpuIndex(e, step));
}

static Value read(const Copy *copy, Value first, Value index, unsigned width, Value mask) {
  CpuEmitter *e = copy->e;
  FxDtype from = copy->shape.from;
  Value elements = cpuRead(e, from, width, cpuElement(e, from, first, index), mask);
  return cpuEmitCast(e, from, copy->shape.to, elements);
}

static void moveVector(const Copy *copy, Value column, Value mask) {
  cpuWrite(copy->e, copy->shape.to, read(copy, copy->from, column, copy->width, mask),
           cpuElement(copy->e, copy->shape.to, copy->to, column), nullptr);
}

// Four elements each of `count` columns, which are four apart.
static Value gather(const Copy *copy, Value row, size_t first, size_t count, Value mask) {
  if (count == 1)
    return read(copy, copy->sources[first], row, cpuTransposedRows, mask);
  Value low = gather(copy, row, first, count / 2, mask);
  return cpuJoin(copy->e, low, gather(copy, row, first + 2 * count, count / 2, mask));
}

// The loads put each element into the right four lanes, so no shuffle has to cross them.
static void moveAcross(const Copy *copy, Value row, Value mask) {
  static_assert(cpuTransposedRows == 4);
  CpuEmitter *e = copy->e;
  Value loaded[4], pairs[4];
  for (size_t i = 0; i < 4; i++)
    loaded[i] = gather(copy, row, i, copy->width / 4, mask);
  for (unsigned i = 0; i < 4; i++)
    pairs[i] = cpuZip(e, loaded[i & 2], loaded[i | 1], 1, i % 2);
  Value to = cpuAdvanceBy(e, copy->to, row, copy->toPitch);
  for (unsigned i = 0; i < 4; i++, to = cpuAdvance(e, to, copy->toPitch))
    cpuWrite(e, copy->shape.to, cpuZip(e, pairs[i / 2], pairs[2 + i / 2], 2, i % 2), to, nullptr);
}

void cpuEmitCopy(CpuEmitter *e, CpuCopyShape shape) {
  Copy copy = {e,
               shape,
               cpuLanes(e->machine, shape.to),
               cpuPointerField(e, offsetof(CpuCopy, from)),
               cpuPointerField(e, offsetof(CpuCopy, to)),
               cpuField(e, offsetof(CpuCopy, fromPitch)),
               cpuField(e, offsetof(CpuCopy, toPitch))};
  Value rows = cpuField(e, offsetof(CpuCopy, rows));
  Value columns = cpuField(e, offsetof(CpuCopy, columns));
  CpuFor outer = cpuBeginFor(e, cpuIndex(e, 0), shape.transposes ? columns : rows, nullptr, 0);
  if (shape.transposes) {
    Value last = cpuOp(e, LLVMSub, columns, cpuIndex(e, 1));
    for (unsigned i = 0; i < copy.width; i++) {
      Value column = cpuOp(e, LLVMAdd, outer.index, cpuIndex(e, i));
      column = cpuIntrinsic(e, "llvm.smin", column, last, nullptr);
      copy.sources[i] = cpuAdvanceBy(e, copy.from, column, copy.fromPitch);
    }
    copy.to = cpuElement(e, shape.to, copy.to, outer.index);
    emitMoves(&copy, rows, cpuTransposedRows, moveAcross);
  } else {
    copy.from = cpuAdvanceBy(e, copy.from, outer.index, copy.fromPitch);
    copy.to = cpuAdvanceBy(e, copy.to, outer.index, copy.toPitch);
    emitMoves(&copy, columns, copy.width, moveVector);
  }
  cpuEndFor(e, &outer, cpuIndex(e, shape.transposes ? copy.width : 1));
  LLVMBuildRetVoid(e->builder);
}
