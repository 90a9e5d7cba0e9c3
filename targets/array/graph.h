// The built-in targets share this folder, which knows no machine.
//
// A launch as a graph of few kinds of node. Transposes, broadcasts, slices and windows are all one
// kind of view; a convolution is a matmul of such views.
#pragma once

#include "fxmlir/target.h"
#include "support/size.h"
#include "support/vector.h"

// The most axes of an op that the target takes, and of a node, which may have windows as well.
constexpr size_t arrayMostOpAxes = 12;
constexpr size_t arrayMostAxes = 2 * arrayMostOpAxes + 1;

typedef enum ArrayOpcode {
  // clang-format off
  // Elementwise, the costly ones first.
  ARRAY_EXP, ARRAY_EXPM1, ARRAY_LOG, ARRAY_LOG1P, ARRAY_SIN, ARRAY_COS, ARRAY_TAN, ARRAY_ASIN, ARRAY_ACOS, ARRAY_ATAN,
  ARRAY_SINH, ARRAY_COSH, ARRAY_TANH, ARRAY_ASINH, ARRAY_ACOSH, ARRAY_ATANH, ARRAY_ERF, ARRAY_ERFC, ARRAY_POW,
  ARRAY_ATAN2, ARRAY_REM, ARRAY_SQRT, ARRAY_RSQRT, ARRAY_DIV, ARRAY_FLOOR, ARRAY_CEIL, ARRAY_ROUND, ARRAY_TRUNC,
  ARRAY_NEG, ARRAY_ABS, ARRAY_NOT, ARRAY_ADD, ARRAY_SUB, ARRAY_MUL, ARRAY_MAX, ARRAY_MIN, ARRAY_COPYSIGN, ARRAY_AND,
  ARRAY_OR, ARRAY_XOR, ARRAY_SHL, ARRAY_SHR, ARRAY_EQ, ARRAY_NE, ARRAY_LT, ARRAY_LE, ARRAY_GT, ARRAY_GE, ARRAY_SELECT,
  ARRAY_CAST, ARRAY_MULADD,
  // Without operands.
  ARRAY_INPUT,    // Input number `integer` of the launch.
  ARRAY_DATA,     // Row-major `data`.
  ARRAY_CONSTANT, // `integer` or `real` everywhere.
  ARRAY_INDEX,    // `starts[0]`, plus the position along `axes[0]` if there is one.
  // Moving elements.
  ARRAY_VIEW, // Axis i walks axis `axes[i]` (or -1) of the operand by `steps[i]`, from `starts`.
  ARRAY_RESHAPE,
  ARRAY_PAD, // The operand placed at `starts`, and the second operand around it.
  ARRAY_CONCAT,
  ARRAY_GATHER,
  ARRAY_SCATTER, // `combine` is ARRAY_SELECT where updates replace.
  // Combining elements.
  ARRAY_REDUCE,
  ARRAY_SCAN, // Its total has the dtype of the operand, and is cast to its own where it is stored.
  ARRAY_ARGSORT, // Along the last axis of f64 or i64 keys; descending if `integer`.
  ARRAY_MATMUL,
  ARRAY_ATTENTION, // Scaled by `real`; causal if `integer`. Every operand has the query's heads.
  // Only in a loop nest.
  ARRAY_LOAD, ARRAY_STORE, ARRAY_WITHIN, ARRAY_CHECK, ARRAY_AFTER,
  // clang-format on
} ArrayOpcode;

static inline bool arrayIsElementwise(ArrayOpcode op) { return op <= ARRAY_MULADD; }
static inline bool arrayIsContraction(ArrayOpcode op) {
  return op == ARRAY_MATMUL || op == ARRAY_ATTENTION;
}
// The name of an elementwise op, which is also that of its C function, if it has one.
const char *arrayOpcodeName(ArrayOpcode op);
// Returns ARRAY_INPUT if no elementwise op has that name.
ArrayOpcode arrayOpcodeNamed(const char *name);
// Roughly how many instructions an elementwise op takes.
static inline int arrayOpcodeCost(ArrayOpcode op) {
  return op <= ARRAY_REM ? 12 : op <= ARRAY_DIV ? 4 : 1;
}

typedef struct ArrayNode {
  ArrayOpcode op, combine;
  FxDtype dtype;
  bool isStored;   // Has a buffer of its own; otherwise it is computed where it is used.
  bool isUnrolled; // A reduction over a small window.
  size_t rank, operandCount, axisCount;
  int64_t integer;
  double real;
  const void *data;
  // What comes above, and what these point at, identifies a node.
  const FxSize *shape, *starts;
  struct ArrayNode *const *operands;
  const int64_t *axes, *steps;

  size_t id;
  const struct ArrayConvolution *convolution; // For the matmul of weights and windows.
  size_t userCount;
  bool isResult;
  // For a stored node, the contraction that computes it as its epilogue, and the way from there.
  const struct ArrayPath *fused;
  const struct ArrayTensor *tensor; // Where a stored node is, once it has been scheduled.
} ArrayNode;

typedef struct ArrayConvolution {
  ArrayNode *input;      // With its padding.
  bool isPlain3x3;       // In two dimensions, with no stride, dilation or groups.
  int64_t innerChannels; // How many channels come last in the depth, or 0 if they come first.
} ArrayConvolution;

// A node, and the chain of its users up to a stored one.
typedef struct ArrayPath {
  const ArrayNode *node;
  const struct ArrayPath *user;
} ArrayPath;

typedef struct ArrayGraph {
  FxArena *arena;
  FxSizePool pool;
  FxSize *sizes;                // The launch's table.
  FX_VECTOR(ArrayNode *) nodes; // Each after its operands.
  FxMap known;
  ArrayNode **results;
} ArrayGraph;

// import.c
const char *arrayRefusal(const FxOp *op);
bool arrayImport(ArrayGraph *graph, const FxLaunch *launch, FxError *error);
const FxSize *arrayExtents(ArrayGraph *graph, const FxExtent *extents, size_t count);

// node.c. Arrays are copied, and equal nodes are one node.
ArrayNode *arrayNode(ArrayGraph *graph, ArrayNode node);
ArrayNode *arrayConstant(ArrayGraph *graph, FxDtype dtype, double value);
// What `combine` leaves unchanged, as the fields of a constant node.
ArrayNode arrayIdentity(ArrayOpcode combine, FxDtype dtype);
ArrayNode *arrayCast(ArrayGraph *graph, ArrayNode *x, FxDtype dtype);
ArrayNode *arrayBinary(ArrayGraph *graph, ArrayOpcode op, ArrayNode *a, ArrayNode *b);
ArrayNode *arrayReshape(ArrayGraph *graph, ArrayNode *x, size_t rank, const FxSize *shape);
// Null `steps` are ones, and null `starts` zeros.
ArrayNode *arrayView(ArrayGraph *graph, ArrayNode *x, size_t rank, const FxSize *shape,
                     const int64_t *axes, const int64_t *steps, const FxSize *starts);
ArrayNode *arrayTranspose(ArrayGraph *graph, ArrayNode *x, const int64_t *permutation);
ArrayNode *arrayPad(ArrayGraph *graph, ArrayNode *x, ArrayNode *value, const FxSize *shape,
                    const FxSize *low);
bool arrayHasAxis(const ArrayNode *node, size_t axis);
// A guess at a size, for choosing between schedules.
double arrayEstimate(FxSize size);
double arrayElements(const ArrayNode *node);

// rewrite.c
typedef struct ArrayWindow {
  const int64_t *strides, *dilations;
  const FxSize *extents, *low;
} ArrayWindow;

ArrayNode *arrayReduce(ArrayGraph *graph, ArrayNode *x, ArrayOpcode combine, size_t count,
                       const int64_t *axes);
ArrayNode *arrayWindowReduce(ArrayGraph *graph, ArrayNode *x, ArrayOpcode combine,
                             const FxSize *shape, ArrayWindow window);
ArrayNode *arrayMatmul(ArrayGraph *graph, ArrayNode *a, ArrayNode *b, FxDtype dtype);
ArrayNode *arrayConv(ArrayGraph *graph, ArrayNode *x, ArrayNode *weight, FxDtype dtype,
                     const FxSize *shape, int64_t groups, ArrayWindow window);
ArrayNode *arrayDilate(ArrayGraph *graph, ArrayNode *x, ArrayNode *value, const int64_t *dilations);
ArrayNode *arrayArgsort(ArrayGraph *graph, ArrayNode *x, int64_t axis, bool descending);
ArrayNode *arrayAttention(ArrayGraph *graph, ArrayNode attention);

// index.c
// Where element `index` of `node` reads operand number `which`. `extra` has one entry for each of
// the axes that a gather indexes or a reduction runs over.
void arrayOperandIndex(const ArrayNode *node, size_t which, const FxSize *index,
                       const FxSize *extra, FxSize *operandIndex);
// Whether `node` only reorders the elements of its operand.
bool arrayIsReordering(const ArrayNode *node);
// Turns an index of the first node of `path`, which is elementwise or reorders, into one of its
// last.
void arrayFollowPath(const ArrayPath *path, FxSize *index);
FxSize arrayFlatten(const FxSize *index, const FxSize *shape, size_t rank);

// fusion.c: decides which nodes are stored.
void arrayFuse(ArrayGraph *graph);
