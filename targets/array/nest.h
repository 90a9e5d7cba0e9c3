// A kernel: expressions over the indices of some loops. An expression has no place of its own; it
// is computed in the outermost loop that binds all the indices it uses. A reduction is an
// expression with loops inside, so a layer norm finds its mean once a row without being told to.
//
// A nest is built by `do { open axes; evaluate; } while (arrayRefine(nest))`, and then arranged.
#pragma once

#include "targets/array/graph.h"
#include "targets/array/group.h"

constexpr size_t arrayMostLoops = 64;
typedef uint64_t ArrayLoopSet;

typedef struct ArrayTensor {
  int64_t buffer;
  FxDtype dtype;
  size_t rank;
  const FxSize *strides;
  FxSize offset;
} ArrayTensor;

typedef struct ArrayLoop {
  const FxAtom *atom;
  FxSize extent;
  ArrayLoopSet bit;
  int64_t width; // How many positions a step covers, as a vector.
  int64_t jam;   // If above 1, so many steps are interleaved.
  struct ArrayPieces *axis;
  size_t piece;
} ArrayLoop;

// Loops from the outside in.
typedef struct ArrayLoops {
  ArrayLoop *items[arrayMostLoops];
  size_t count;
} ArrayLoops;

// ARRAY_LOAD(guard) and ARRAY_STORE(value, guard) are at `size` in `buffer`; a false guard skips
// them. ARRAY_INDEX is `size`, and ARRAY_WITHIN whether `0 <= size < limit`. ARRAY_CHECK(condition,
// guard) is the condition, and fails where that is false: as a bad index, or with `integer` if that
// is not 0. ARRAY_AFTER(value, other) is the value, once the other has been computed too.
// ARRAY_REDUCE(value) runs over `loops`; combining by ARRAY_GT is a maximum that passes over NaN.
// ARRAY_SCAN also stores each partial result, cast to its own dtype. ARRAY_EXP with `integer` set
// has no positive operand, and may give 0 for a denormal. A guard may be null.
typedef struct ArrayExpr {
  ArrayOpcode op, combine;
  FxDtype dtype;
  struct ArrayExpr *operands[3];
  FxSize size, limit;
  int64_t buffer, integer;
  double real;
  ArrayLoops *loops;
  // What comes above identifies an expression.
  size_t id;
  ArrayLoopSet uses; // Whoever makes an expression may add loops that it must stay inside.
} ArrayExpr;

// Null if there is none.
static inline ArrayLoop *arrayInnermost(const ArrayLoops *loops) {
  return loops->count ? loops->items[loops->count - 1] : nullptr;
}

// One loop, or several that run over a range of their flattened positions.
typedef struct ArrayLevel {
  ArrayLoop *const *loops;
  size_t count;
  ArrayGroup range; // ARRAY_GROUPS for a whole loop.
  int64_t granule;  // What the range's ends are multiples of, short of the last position.
} ArrayLevel;

typedef struct ArrayNest {
  ArrayGraph *graph;
  FxMap pieces; // How each axis is split into loops. It alone outlasts `arrayRefine`.
  ArrayLoop loops[arrayMostLoops];
  size_t loopCount;
  ArrayLoops groups[ARRAY_GROUPS];
  ArrayLoopSet merged; // Loops that are always at 0, because the next one took over their range.
  FX_VECTOR(ArrayExpr *) exprs; // Each after its operands.
  FX_VECTOR(FxSize) noted;
  FxMap known, evaluated, bindings;
  const ArrayNode *given; // The contraction under an epilogue, which is `givenValue`.
  ArrayExpr *givenValue, *root;
  FX_VECTOR(ArrayLevel) levels;
  bool interleavesStores; // It has several, whose values are long chains.
  // Stores, and loads too if `fetchesLoads`, fetch what they will touch `steps` on in `loop`.
  struct {
    const ArrayLoop *loop;
    int64_t steps;
    bool fetchesLoads;
    const ArrayLoop *rows; // Around the vector loop. Rows that an index picks are fetched along it.
  } ahead;
} ArrayNest;

// nest.c
ArrayNest *arrayNest(ArrayGraph *graph);
// Adds the loops for an axis, known by `owner` and `axis`, to `loops` and returns its index.
FxSize arrayOpenAxis(ArrayNest *nest, ArrayLoops *loops, const void *owner, size_t axis,
                     FxSize extent);
// Has `arrayRefine` consider an index that no expression holds yet.
void arrayNoteIndex(ArrayNest *nest, const FxSize *index, size_t rank);
// Splits loops whose index is divided, so that it need not be. If it did, it empties the nest.
bool arrayRefine(ArrayNest *nest);
ArrayExpr *arrayExpr(ArrayNest *nest, ArrayExpr expr);
ArrayExpr *arrayApply(ArrayNest *nest, ArrayOpcode op, ArrayExpr *a, ArrayExpr *b);
ArrayExpr *arraySelect(ArrayNest *nest, ArrayExpr *condition, ArrayExpr *a, ArrayExpr *b);
ArrayExpr *arrayConvert(ArrayNest *nest, ArrayExpr *x, FxDtype dtype);
ArrayExpr *arrayLoad(ArrayNest *nest, const ArrayTensor *tensor, const FxSize *index,
                     ArrayExpr *guard);
ArrayExpr *arrayStore(ArrayNest *nest, const ArrayTensor *tensor, const FxSize *index,
                      ArrayExpr *value, ArrayExpr *guard);
FxSize arrayOffset(const ArrayTensor *tensor, const FxSize *index);
ArrayLoopSet arrayUses(const ArrayNest *nest, FxSize size);
ArrayLoopSet arrayLoopSet(const ArrayLoops *loops);
// Whether `size` is linear in the index of `loop`, and then by how much it moves a step.
bool arrayStride(const ArrayNest *nest, FxSize size, const ArrayLoop *loop, FxSize *stride);
// Whether `size` moves by one for each step of `loop`.
bool arrayIsContiguous(const ArrayNest *nest, FxSize size, const ArrayLoop *loop);
static inline bool arrayIsAccess(const ArrayExpr *expr) {
  return expr->op == ARRAY_LOAD || expr->op == ARRAY_STORE || expr->op == ARRAY_SCAN;
}

// evaluate.c
// The value of `node` at `index`. Where `guard` is false, the index may be out of range.
ArrayExpr *arrayEvaluate(ArrayNest *nest, const ArrayNode *node, const FxSize *index,
                         ArrayExpr *guard);
// Finds the element of its first operand that `index` of a gather or scatter means. Returns
// whether there is one; if not, the launch fails.
ArrayExpr *arrayLookUp(ArrayNest *nest, const ArrayNode *node, const FxSize *index,
                       ArrayExpr *guard, FxSize *operandIndex);
// Null stands for true, as an argument and as the result.
ArrayExpr *arrayWithin(ArrayNest *nest, ArrayExpr *guard, FxSize index, FxSize limit);

// order.c
// Orders `loops` as the memory that they walk is ordered.
void arraySortLoops(const ArrayNest *nest, ArrayLoops *loops);
// Merges neighbours in the groups and in reductions that every expression walks as one loop.
void arrayMergeLoops(ArrayNest *nest);
// Moves the loops in `set` to the end, in their order.
void arrayMoveInside(ArrayLoops *loops, ArrayLoopSet set);
