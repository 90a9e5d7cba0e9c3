// A launch as a graph of few kinds of node. Transposes, broadcasts, slices and windows are all one
// kind of view; a convolution is a matmul of such views.
#pragma once

#include "fxmlir/target.h"
#include "support/size.h"
#include "support/vector.h"

// The most axes of an op that the target takes, and of a node, which may have windows as well.
constexpr size_t cpuMostOpAxes = 12;
constexpr size_t cpuMostAxes = 2 * cpuMostOpAxes + 1;

typedef enum CpuOpcode {
  // clang-format off
  // Elementwise, the costly ones first.
  CPU_EXP, CPU_EXPM1, CPU_LOG, CPU_LOG1P, CPU_SIN, CPU_COS, CPU_TAN, CPU_ASIN, CPU_ACOS, CPU_ATAN,
  CPU_SINH, CPU_COSH, CPU_TANH, CPU_ASINH, CPU_ACOSH, CPU_ATANH, CPU_ERF, CPU_ERFC, CPU_POW,
  CPU_ATAN2, CPU_REM, CPU_SQRT, CPU_RSQRT, CPU_DIV, CPU_FLOOR, CPU_CEIL, CPU_ROUND, CPU_TRUNC,
  CPU_NEG, CPU_ABS, CPU_NOT, CPU_ADD, CPU_SUB, CPU_MUL, CPU_MAX, CPU_MIN, CPU_COPYSIGN, CPU_AND,
  CPU_OR, CPU_XOR, CPU_SHL, CPU_SHR, CPU_EQ, CPU_NE, CPU_LT, CPU_LE, CPU_GT, CPU_GE, CPU_SELECT,
  CPU_CAST, CPU_MULADD,
  // Without operands.
  CPU_INPUT,    // Input number `integer` of the launch.
  CPU_DATA,     // Row-major `data`.
  CPU_CONSTANT, // `integer` or `real` everywhere.
  CPU_INDEX,    // `starts[0]`, plus the position along `axes[0]` if there is one.
  // Moving elements.
  CPU_VIEW, // Axis i walks axis `axes[i]` (or -1) of the operand by `steps[i]`, from `starts`.
  CPU_RESHAPE,
  CPU_PAD, // The operand placed at `starts`, and the second operand around it.
  CPU_CONCAT,
  CPU_GATHER,
  CPU_SCATTER, // `combine` is CPU_SELECT where updates replace.
  // Combining elements.
  CPU_REDUCE,
  CPU_SCAN,
  CPU_ARGSORT, // Along the last axis of f64 or i64 keys; descending if `integer`.
  CPU_MATMUL,
  CPU_ATTENTION, // Scaled by `real`; causal if `integer`. Every operand has the query's heads.
  // Only in a loop nest.
  CPU_LOAD, CPU_STORE, CPU_WITHIN, CPU_CHECK, CPU_AFTER,
  // clang-format on
} CpuOpcode;

static inline bool cpuIsElementwise(CpuOpcode op) { return op <= CPU_MULADD; }
static inline bool cpuIsContraction(CpuOpcode op) {
  return op == CPU_MATMUL || op == CPU_ATTENTION;
}
// The name of an elementwise op, which is also that of its C function, if it has one.
const char *cpuOpcodeName(CpuOpcode op);
// Returns CPU_INPUT if no elementwise op has that name.
CpuOpcode cpuOpcodeNamed(const char *name);
// Roughly how many instructions an elementwise op takes.
static inline int cpuOpcodeCost(CpuOpcode op) { return op <= CPU_REM ? 12 : op <= CPU_DIV ? 4 : 1; }

typedef struct CpuNode {
  CpuOpcode op, combine;
  FxDtype dtype;
  bool isStored;   // Has a buffer of its own; otherwise it is computed where it is used.
  bool isUnrolled; // A reduction over a small window.
  size_t rank, operandCount, axisCount;
  int64_t integer;
  double real;
  const void *data;
  // What comes above, and what these point at, identifies a node.
  const FxSize *shape, *starts;
  struct CpuNode *const *operands;
  const int64_t *axes, *steps;

  size_t id;
  const struct CpuConvolution *convolution; // For the matmul of weights and windows.
  size_t userCount;
  bool isResult;
  // For a stored node, the contraction that computes it as its epilogue, and the way from there.
  const struct CpuPath *fused;
  const struct CpuTensor *tensor; // Where a stored node is, once it has been scheduled.
} CpuNode;

typedef struct CpuConvolution {
  CpuNode *input;  // With its padding.
  bool isPlain3x3; // In two dimensions, with no stride, dilation or groups.
} CpuConvolution;

// A node, and the chain of its users up to a stored one.
typedef struct CpuPath {
  const CpuNode *node;
  const struct CpuPath *user;
} CpuPath;

typedef struct CpuGraph {
  FxArena *arena;
  FxSizePool pool;
  FxSize *sizes;              // The launch's table.
  FX_VECTOR(CpuNode *) nodes; // Each after its operands.
  FxMap known;
  CpuNode **results;
} CpuGraph;

// import.c
const char *cpuRefusal(const FxOp *op);
bool cpuImport(CpuGraph *graph, const FxLaunch *launch, FxError *error);
const FxSize *cpuExtents(CpuGraph *graph, const FxExtent *extents, size_t count);

// node.c. Arrays are copied, and equal nodes are one node.
CpuNode *cpuNode(CpuGraph *graph, CpuNode node);
CpuNode *cpuConstant(CpuGraph *graph, FxDtype dtype, double value);
// What `combine` leaves unchanged, as the fields of a constant node.
CpuNode cpuIdentity(CpuOpcode combine, FxDtype dtype);
CpuNode *cpuCast(CpuGraph *graph, CpuNode *x, FxDtype dtype);
CpuNode *cpuBinary(CpuGraph *graph, CpuOpcode op, CpuNode *a, CpuNode *b);
CpuNode *cpuReshape(CpuGraph *graph, CpuNode *x, size_t rank, const FxSize *shape);
// Null `steps` are ones, and null `starts` zeros.
CpuNode *cpuView(CpuGraph *graph, CpuNode *x, size_t rank, const FxSize *shape, const int64_t *axes,
                 const int64_t *steps, const FxSize *starts);
CpuNode *cpuTranspose(CpuGraph *graph, CpuNode *x, const int64_t *permutation);
CpuNode *cpuPad(CpuGraph *graph, CpuNode *x, CpuNode *value, const FxSize *shape,
                const FxSize *low);
bool cpuHasAxis(const CpuNode *node, size_t axis);
// A guess at a size, for choosing between schedules.
double cpuEstimate(FxSize size);
double cpuElements(const CpuNode *node);

// rewrite.c
typedef struct CpuWindow {
  const int64_t *strides, *dilations;
  const FxSize *extents, *low;
} CpuWindow;

CpuNode *cpuReduce(CpuGraph *graph, CpuNode *x, CpuOpcode combine, size_t count,
                   const int64_t *axes);
CpuNode *cpuWindowReduce(CpuGraph *graph, CpuNode *x, CpuOpcode combine, const FxSize *shape,
                         CpuWindow window);
CpuNode *cpuMatmul(CpuGraph *graph, CpuNode *a, CpuNode *b, FxDtype dtype);
CpuNode *cpuConv(CpuGraph *graph, CpuNode *x, CpuNode *weight, FxDtype dtype, const FxSize *shape,
                 int64_t groups, CpuWindow window);
CpuNode *cpuDilate(CpuGraph *graph, CpuNode *x, CpuNode *value, const int64_t *dilations);
CpuNode *cpuArgsort(CpuGraph *graph, CpuNode *x, int64_t axis, bool descending);
CpuNode *cpuAttention(CpuGraph *graph, CpuNode attention);

// index.c
// Where element `index` of `node` reads operand number `which`. `extra` has one entry for each of
// the axes that a gather indexes or a reduction runs over.
void cpuOperandIndex(const CpuNode *node, size_t which, const FxSize *index, const FxSize *extra,
                     FxSize *operandIndex);
// Whether `node` only reorders the elements of its operand.
bool cpuIsReordering(const CpuNode *node);
// Turns an index of the first node of `path`, which is elementwise or reorders, into one of its
// last.
void cpuFollowPath(const CpuPath *path, FxSize *index);
FxSize cpuFlatten(const FxSize *index, const FxSize *shape, size_t rank);

// fusion.c: decides which nodes are stored.
void cpuFuse(CpuGraph *graph);
