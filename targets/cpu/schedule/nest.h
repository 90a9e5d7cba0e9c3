// A kernel: expressions over the indices of some loops. An expression has no place of its own; it
// is computed in the outermost loop that binds all the indices it uses. A reduction is an
// expression with loops inside, so a layer norm finds its mean once a row without being told to.
//
// A nest is built by `do { open axes; evaluate; } while (cpuRefine(nest))`, and then arranged.
#pragma once

#include "targets/cpu/graph/graph.h"
#include "targets/cpu/machine.h"
#include "targets/cpu/plan.h"

constexpr size_t cpuMostLoops = 64;
typedef uint64_t CpuLoopSet;

typedef struct CpuTensor {
  int64_t buffer;
  FxDtype dtype;
  size_t rank;
  const FxSize *strides;
  FxSize offset;
} CpuTensor;

typedef struct CpuLoop {
  const FxAtom *atom;
  FxSize extent;
  CpuLoopSet bit;
  int64_t width; // How many positions a step covers, as a vector.
  struct CpuPieces *axis;
  size_t piece;
} CpuLoop;

// Loops from the outside in.
typedef struct CpuLoops {
  CpuLoop *items[cpuMostLoops];
  size_t count;
} CpuLoops;

// CPU_LOAD(guard) and CPU_STORE(value, guard) are at `size` in `buffer`; a false guard skips them.
// CPU_INDEX is `size`, and CPU_WITHIN whether `0 <= size < limit`.
// CPU_CHECK(condition, guard) is the condition, and fails where that is false: as a bad index, or
// with `integer` if that is not 0.
// CPU_AFTER(value, other) is the value, once the other has been computed too.
// CPU_REDUCE(value) runs over `loops`; combining by CPU_GT is a maximum that passes over NaN.
// CPU_SCAN also stores each partial result.
// A guard may be null.
typedef struct CpuExpr {
  CpuOpcode op, combine;
  FxDtype dtype;
  struct CpuExpr *operands[3];
  FxSize size, limit;
  int64_t buffer, integer;
  double real;
  CpuLoops *loops;
  // What comes above identifies an expression.
  size_t id;
  CpuLoopSet uses; // Whoever makes an expression may add loops that it must stay inside.
} CpuExpr;

// One loop, or several that run over a range of their flattened positions.
typedef struct CpuLevel {
  CpuLoop *const *loops;
  size_t count;
  CpuGroup range;  // CPU_GROUPS for a whole loop.
  int64_t granule; // What the range's ends are multiples of, short of the last position.
} CpuLevel;

typedef struct CpuNest {
  CpuGraph *graph;
  const CpuMachine *machine;
  FxMap pieces; // How each axis is split into loops. It alone outlasts `cpuRefine`.
  CpuLoop loops[cpuMostLoops];
  size_t loopCount;
  CpuLoops groups[CPU_GROUPS];
  CpuLoopSet merged; // Loops that are always at 0, because the next one took over their range.
  FX_VECTOR(CpuExpr *) exprs; // Each after its operands.
  FX_VECTOR(FxSize) noted;
  FxMap known, evaluated, bindings;
  const CpuNode *given; // The contraction under an epilogue, which is `givenValue`.
  CpuExpr *givenValue, *root;
  FX_VECTOR(CpuLevel) levels;
} CpuNest;

// nest.c
CpuNest *cpuNest(CpuGraph *graph, const CpuMachine *machine);
// Adds the loops for an axis, known by `owner` and `axis`, to `loops` and returns its index.
FxSize cpuOpenAxis(CpuNest *nest, CpuLoops *loops, const void *owner, size_t axis, FxSize extent);
// Has `cpuRefine` consider an index that no expression holds yet.
void cpuNoteIndex(CpuNest *nest, const FxSize *index, size_t rank);
// Splits loops whose index is divided, so that it need not be. If it did, it empties the nest.
bool cpuRefine(CpuNest *nest);
CpuExpr *cpuExpr(CpuNest *nest, CpuExpr expr);
CpuExpr *cpuApply(CpuNest *nest, CpuOpcode op, CpuExpr *a, CpuExpr *b);
CpuExpr *cpuSelect(CpuNest *nest, CpuExpr *condition, CpuExpr *a, CpuExpr *b);
CpuExpr *cpuConvert(CpuNest *nest, CpuExpr *x, FxDtype dtype);
CpuExpr *cpuLoad(CpuNest *nest, const CpuTensor *tensor, const FxSize *index, CpuExpr *guard);
CpuExpr *cpuStore(CpuNest *nest, const CpuTensor *tensor, const FxSize *index, CpuExpr *value,
                  CpuExpr *guard);
FxSize cpuOffset(const CpuTensor *tensor, const FxSize *index);
// A symbol that kernels read from their frame.
FxSize cpuParameter(CpuGraph *graph, CpuParameter parameter);
CpuLoopSet cpuUses(const CpuNest *nest, FxSize size);
CpuLoopSet cpuLoopSet(const CpuLoops *loops);
// Whether `size` is linear in the index of `loop`, and then by how much it moves a step.
bool cpuStride(const CpuNest *nest, FxSize size, const CpuLoop *loop, FxSize *stride);
static inline bool cpuIsAccess(const CpuExpr *expr) {
  return expr->op == CPU_LOAD || expr->op == CPU_STORE || expr->op == CPU_SCAN;
}

// evaluate.c
// The value of `node` at `index`. Where `guard` is false, the index may be out of range.
CpuExpr *cpuEvaluate(CpuNest *nest, const CpuNode *node, const FxSize *index, CpuExpr *guard);
// Finds the element of its first operand that `index` of a gather or scatter means. Returns
// whether there is one; if not, the launch fails.
CpuExpr *cpuLookUp(CpuNest *nest, const CpuNode *node, const FxSize *index, CpuExpr *guard,
                   FxSize *operandIndex);
// Null stands for true, as an argument and as the result.
CpuExpr *cpuWithin(CpuNest *nest, CpuExpr *guard, FxSize index, FxSize limit);

// order.c
// Orders `loops` as the memory that they walk is ordered.
void cpuSortLoops(const CpuNest *nest, CpuLoops *loops);
// Merges neighbours in the groups and in reductions that every expression walks as one loop.
void cpuMergeLoops(CpuNest *nest);
// Arranges the loops of group CPU_BATCH. Threads share the first level, unless `isOrdered`.
void cpuArrangeMap(CpuNest *nest, bool isOrdered);
// Arranges two loops of group CPU_BATCH: a range of the first, and all of the second in vectors.
void cpuArrangeRows(CpuNest *nest);
// Arranges a kernel that a contraction calls for ranges of lanes, and of rows unless `rowGranule`
// is 0. Returns whether the rows are in vectors.
bool cpuArrangeBlock(CpuNest *nest, int64_t laneGranule, int64_t rowGranule);

// vectorize.c
// Gives a width to the best of `candidates`, which it returns, or to none; and to reductions.
CpuLoop *cpuVectorize(CpuNest *nest, CpuLoopSet candidates);
// Roughly how long the whole nest takes.
FxSize cpuCycles(const CpuNest *nest);
// The largest stride that is loaded as whole vectors and shuffled.
constexpr int64_t cpuWidestShuffle = 4;
