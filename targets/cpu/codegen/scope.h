// The state of emitting one nest, shared by its loops and its expressions.
#pragma once

#include "targets/cpu/codegen/emit.h"

typedef struct CpuScope {
  CpuEmitter *e;
  const ArrayNest *nest;
  CpuArguments buffers;
  LLVMBasicBlockRef entry, body; // The first reads the frame. It is closed last.
  FxMap symbols, bases;          // What it has read so far.

  ArrayLoopSet bound;
  Value indices[arrayMostLoops]; // For the vector loop, that of its first lane.
  const ArrayLoop *vector;
  Value mask; // The lanes inside the vector loop's range; null if all are.

  Value *values;              // By expression.
  Value *aimed;               // By load: where it reads at the vector loop's index 0, if known.
  FX_VECTOR(size_t) computed; // In order, so that leaving a loop can forget those inside.
  size_t *visits, visit;
} CpuScope;

// values.c
Value cpuValue(CpuScope *scope, const ArrayExpr *expr);
// A size that is the same in all lanes, or else its value in the first.
Value cpuSize(CpuScope *scope, FxSize size);
// Where a load or store has its first lane.
Value cpuFirstElement(CpuScope *scope, const ArrayExpr *access);
// Before the vector loop `loop`: settles the guards that are the same all through it.
void cpuAimGuardedLoads(CpuScope *scope, const ArrayLoop *loop);
void cpuEmitStore(CpuScope *scope, const ArrayExpr *access, Value value, Value guard);
// prefetch.c
// For an access whose lanes lie side by side from `first` on.
void cpuFetchAhead(CpuScope *scope, const ArrayExpr *access, Value first, bool isLoad);
// Before the vector loop `lanes`, which starts at `begin`.
void cpuFetchRows(CpuScope *scope, const ArrayLoop *lanes, Value begin);
// loops.c
Value cpuEmitReduction(CpuScope *scope, const ArrayExpr *reduction);
