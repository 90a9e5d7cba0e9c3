// The `device` compute ops as plain C values. The verifier, the builder and the conversion to
// linalg all work on an FxNode, so an op's attributes and type rule are each written once.
#pragma once

#include "fxmlir/target.h"

#include "support/size.h"

#include <mlir-c/IR.h>

// In the order of DeviceCompute.td, which says what each means.
// clang-format off
typedef enum FxOpcode {
  FX_OP_NONE, // A value that exists already. As a scatter's `combine`: overwrite.
  FX_OP_EXP, FX_OP_EXPM1, FX_OP_LOG, FX_OP_LOG1P, FX_OP_SQRT, FX_OP_RSQRT, FX_OP_SIN, FX_OP_COS,
  FX_OP_TAN, FX_OP_ASIN, FX_OP_ACOS, FX_OP_ATAN, FX_OP_SINH, FX_OP_COSH, FX_OP_TANH, FX_OP_ASINH,
  FX_OP_ACOSH, FX_OP_ATANH, FX_OP_ERF, FX_OP_ERFC, FX_OP_FLOOR, FX_OP_CEIL, FX_OP_ROUND,
  FX_OP_TRUNC, FX_OP_NEG, FX_OP_ABS, FX_OP_NOT,
  FX_OP_ADD, FX_OP_SUB, FX_OP_MUL, FX_OP_DIV, FX_OP_REM, FX_OP_MAX, FX_OP_MIN, FX_OP_POW,
  FX_OP_ATAN2, FX_OP_COPYSIGN, FX_OP_AND, FX_OP_OR, FX_OP_XOR, FX_OP_SHL, FX_OP_SHR,
  FX_OP_COMPARE, FX_OP_SELECT, FX_OP_CAST,
  FX_OP_CONSTANT, FX_OP_SIZE, FX_OP_IOTA,
  FX_OP_RESHAPE, FX_OP_TRANSPOSE, FX_OP_BROADCAST, FX_OP_SLICE, FX_OP_CONCAT, FX_OP_PAD,
  FX_OP_GATHER, FX_OP_SCATTER,
  FX_OP_REDUCE, FX_OP_SCAN, FX_OP_WINDOW_REDUCE, FX_OP_ARGSORT, FX_OP_MATMUL, FX_OP_CONV,
  FX_OP_SIGMOID, FX_OP_SILU, FX_OP_GELU, FX_OP_SOFTMAX, FX_OP_LAYER_NORM, FX_OP_RMS_NORM,
  FX_OP_BATCH_NORM, FX_OP_ATTENTION,
  FX_OP_COUNT,
} FxOpcode;
// clang-format on

// A primitive whose operands have the type of its result.
static inline bool fxOpcodeIsArithmetic(FxOpcode opcode) {
  return opcode >= FX_OP_EXP && opcode <= FX_OP_SHR;
}
static inline bool fxOpcodeIsNamed(FxOpcode opcode) { return opcode >= FX_OP_SIGMOID; }

typedef enum FxPredicate { FX_EQ, FX_NE, FX_LT, FX_LE, FX_GT, FX_GE } FxPredicate;

static inline bool fxDtypeIsHalf(FxDtype dtype) { return dtype == FX_F16 || dtype == FX_BF16; }
// The dtype in which sums and formulas of `dtype` are computed.
static inline FxDtype fxDtypeWiden(FxDtype dtype) { return fxDtypeIsHalf(dtype) ? FX_F32 : dtype; }

typedef struct FxIntegerRange {
  int64_t lowest, highest;
} FxIntegerRange;

// For an integer dtype.
static inline FxIntegerRange fxDtypeRange(FxDtype dtype) {
  int64_t highest = INT64_MAX >> (64 - (8 * fxDtypeBytes(dtype)));
  return dtype == FX_U8 ? (FxIntegerRange){0, UINT8_MAX} : (FxIntegerRange){-highest - 1, highest};
}

// The highest rank of a compute op. It lets a set of axes be one word, with a bit for each.
constexpr int FX_RANK_LIMIT = 63;
typedef uint64_t FxAxes;

static inline FxAxes fxAxis(int axis) { return (FxAxes)1 << axis; }
// The axes from `first` up to, and not including, `end`.
static inline FxAxes fxAxisRange(int first, int end) { return fxAxis(end) - fxAxis(first); }
static inline bool fxAxesHave(FxAxes axes, int axis) { return (axes & fxAxis(axis)) != 0; }
static inline int fxAxesCount(FxAxes axes) { return __builtin_popcountll(axes); }

// One size for each axis.
typedef struct FxShape {
  int rank;
  FxSize *sizes;
} FxShape;

typedef struct FxInts {
  int count;
  int64_t *items;
} FxInts;

bool fxShapeEqual(FxShape a, FxShape b);
// The sizes of `head`, then those that `shape` has along `axes`.
FxShape fxShapePick(FxArena *arena, FxShape head, FxShape shape, FxAxes axes);

// A tensor, and the op that makes it. Only the attributes of its opcode are set.
typedef struct FxNode {
  FxOpcode opcode;
  FxDtype dtype;
  FxShape shape;
  int operandCount;
  struct FxNode **operands;

  FxAxes axes;
  int64_t axis, groups;
  FxInts permutation, steps, window, strides, dilations, low;
  FxShape extents; // A slice's `starts`, a pad's `low`, or a size's `value`.
  FxOpcode combine;
  FxPredicate predicate;
  bool descending, approximate, causal;
  double scale, epsilon;
  // A constant is `elements` unless that is null; then `real` or `integer`, as suits its dtype.
  MlirAttribute elements;
  double real;
  int64_t integer;

  struct FxBuilder *builder; // Null outside a builder.
  MlirValue value;           // Null until the op is in the IR.
} FxNode;

// "device.add"
const char *fxOpcodeName(FxOpcode opcode);
// Returns FX_OP_NONE unless `op` is a compute op.
FxOpcode fxOpcodeOf(MlirOperation op);

// Each of these returns null, or what is wrong.

// Describes `value` as a node with the opcode FX_OP_NONE.
const char *fxNodeOfValue(FxArena *arena, FxSizePool *sizes, MlirValue value, FxNode *node);
// Describes the compute op `op`. Its operands are described as by `fxNodeOfValue`.
const char *fxNodeOfOp(FxArena *arena, FxSizePool *sizes, MlirOperation op, FxNode *node);
// Checks a node's operands and attributes, and sets as much of its type as follows from them.
const char *fxNodeInferType(FxArena *arena, FxNode *node);

// Creates the op of a node whose operands have values. It is in no block yet.
MlirOperation fxNodeCreateOp(FxArena *arena, const FxNode *node, MlirLocation location);
