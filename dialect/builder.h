// Builds `device` compute ops from formulas such as `fxDiv(1, fxAdd(1, fxExp(fxNeg(x))))`.
//
// A formula makes nodes, not IR. `fxEmit` then creates just the ops that a wanted value needs, in
// an order that does not depend on how C evaluates arguments. Work that changes nothing, such as a
// cast to the same dtype or a product with 1, makes no node.
//
// Whatever does not fit, a missing axis for one, refuses: `fxBuild` then returns the reason at
// once. So formulas check nothing themselves, and must own nothing outside the builder's arena.
#pragma once

#include "dialect/compute.h"

#include <setjmp.h>

// A tensor in a formula.
typedef FxNode *FxExpr;

// The caller sets the members before `arena`.
typedef struct FxBuilder {
  FxSizePool *sizes; // Its arena holds the reason for a refusal.
  MlirBlock block;
  MlirOperation before; // Null to append to `block`.
  MlirLocation location;
  // Optional. Sees each new op in its block, and returns null or the reason to refuse it.
  const char *(*accepts)(void *data, MlirOperation op);
  void *data;

  FxArena arena;
  const char *refusal;
  jmp_buf escape;
} FxBuilder;

// Runs `work`, and frees its nodes. Returns null, or the reason for a refusal; some ops may have
// been created by then.
const char *fxBuild(FxBuilder *builder, void (*work)(FxBuilder *builder, void *data), void *data);
[[noreturn, gnu::format(printf, 2, 3)]] void fxRefuse(FxBuilder *builder, const char *format, ...);

FxExpr fxInput(FxBuilder *builder, MlirValue value);
// Makes the node that `node` describes, as it is. `node.builder` must be set.
FxExpr fxMake(FxNode node);
// Returns the value of `x`, creating the ops that it still lacks. A named op that is not accepted
// is expanded.
MlirValue fxEmit(FxExpr x);

// Lists that live until the end of the enclosing block. Nodes copy them.
#define FX_SHAPE(...) ((FxShape){FX_COUNT(((FxSize[]){__VA_ARGS__})), (FxSize[]){__VA_ARGS__}})
#define FX_INTS(...) ((FxInts){FX_COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__}})
#define FX_OPERANDS(...)                                                                           \
  .operandCount = FX_COUNT(((FxExpr[]){__VA_ARGS__})), .operands = (FxExpr[]) { __VA_ARGS__ }

//===------------------------------------------------------------------------------------------===//
// Shapes. A negative axis counts from the end, here and below.
//===------------------------------------------------------------------------------------------===//

static inline int fxRank(FxExpr x) { return x->shape.rank; }
static inline FxAxes fxAllAxes(FxExpr x) { return fxAxisRange(0, fxRank(x)); }
// Returns `axis` as a place below `rank`.
int fxWrapAxis(FxBuilder *builder, int64_t axis, int rank);
FxSize fxExtent(FxExpr x, int axis);
// The product of the extents along `axes`.
FxSize fxElementCount(FxExpr x, FxAxes axes);
// A copy of the shape of `x`, with another extent along `axis`.
FxShape fxResized(FxExpr x, int axis, FxSize extent);
// A list that the caller may change.
FxInts fxRepeatInt(FxBuilder *builder, int count, int64_t value);
FxShape fxRepeatSize(FxBuilder *builder, int count, FxSize value);
// The shape that NumPy's broadcasting gives.
FxShape fxCommonShape(FxBuilder *builder, FxShape a, FxShape b);

//===------------------------------------------------------------------------------------------===//
// Elementwise ops. Tensors broadcast as in NumPy, and a number takes the other operand's dtype.
//===------------------------------------------------------------------------------------------===//

// A tensor or, where `tensor` is null, a number.
typedef struct FxOperand {
  FxExpr tensor;
  bool isReal;
  double real;
  FxSize integer;
} FxOperand;

static inline FxOperand fxTensorOperand(FxExpr x) { return (FxOperand){.tensor = x}; }
static inline FxOperand fxRealOperand(double x) { return (FxOperand){.isReal = true, .real = x}; }
static inline FxOperand fxSizeOperand(FxSize x) { return (FxOperand){.integer = x}; }
static inline FxOperand fxIntegerOperand(int64_t x) { return fxSizeOperand(fxNumber(x)); }
static inline FxOperand fxSameOperand(FxOperand x) { return x; }
#define FX_OPERAND(x)                                                                              \
  _Generic(x,                                                                                      \
      FxExpr: fxTensorOperand,                                                                     \
      FxOperand: fxSameOperand,                                                                    \
      FxSize: fxSizeOperand,                                                                       \
      double: fxRealOperand,                                                                       \
      float: fxRealOperand,                                                                        \
      default: fxIntegerOperand)(x)

// Whether `x` is certain to hold only `value`.
bool fxOperandIs(FxOperand x, double value);
// `x` in `dtype`. A number has rank 0.
FxExpr fxConvert(FxBuilder *builder, FxOperand x, FxDtype dtype);
FxExpr fxCast(FxExpr x, FxDtype dtype);
static inline FxExpr fxWiden(FxExpr x) { return fxCast(x, fxDtypeWiden(x->dtype)); }
// `x`, converted and broadcast to the type of `like`.
FxExpr fxConvertLike(FxExpr like, FxOperand x);
// The positions along `axis`, as i64.
FxExpr fxIota(FxBuilder *builder, FxShape shape, int axis);

FxExpr fxUnary(FxOpcode opcode, FxExpr x);
// On bools, add and max mean or, and mul and min mean and. The builder applies this throughout.
FxOpcode fxOpcodeFor(FxOpcode opcode, FxDtype dtype);
// In these three, `x` or `y` is a tensor.
FxExpr fxBinary(FxOpcode opcode, FxOperand x, FxOperand y);
FxExpr fxCompare(FxPredicate predicate, FxOperand x, FxOperand y);
FxExpr fxSelect(FxExpr condition, FxOperand x, FxOperand y);

static inline FxExpr fxNeg(FxExpr x) { return fxUnary(FX_OP_NEG, x); }
static inline FxExpr fxAbs(FxExpr x) { return fxUnary(FX_OP_ABS, x); }
static inline FxExpr fxNot(FxExpr x) { return fxUnary(FX_OP_NOT, x); }
static inline FxExpr fxExp(FxExpr x) { return fxUnary(FX_OP_EXP, x); }
static inline FxExpr fxLog(FxExpr x) { return fxUnary(FX_OP_LOG, x); }
static inline FxExpr fxSqrt(FxExpr x) { return fxUnary(FX_OP_SQRT, x); }
static inline FxExpr fxRsqrt(FxExpr x) { return fxUnary(FX_OP_RSQRT, x); }
static inline FxExpr fxTanh(FxExpr x) { return fxUnary(FX_OP_TANH, x); }
static inline FxExpr fxFloor(FxExpr x) { return fxUnary(FX_OP_FLOOR, x); }

// These take tensors and numbers alike, and are named as the functions that they stand for.
// NOLINTBEGIN(readability-identifier-naming)
#define fxLike(like, x) fxConvertLike(like, FX_OPERAND(x))
#define fxAdd(x, y) fxBinary(FX_OP_ADD, FX_OPERAND(x), FX_OPERAND(y))
#define fxSub(x, y) fxBinary(FX_OP_SUB, FX_OPERAND(x), FX_OPERAND(y))
#define fxMul(x, y) fxBinary(FX_OP_MUL, FX_OPERAND(x), FX_OPERAND(y))
#define fxDiv(x, y) fxBinary(FX_OP_DIV, FX_OPERAND(x), FX_OPERAND(y))
#define fxRem(x, y) fxBinary(FX_OP_REM, FX_OPERAND(x), FX_OPERAND(y))
#define fxMax(x, y) fxBinary(FX_OP_MAX, FX_OPERAND(x), FX_OPERAND(y))
#define fxMin(x, y) fxBinary(FX_OP_MIN, FX_OPERAND(x), FX_OPERAND(y))
#define fxPow(x, y) fxBinary(FX_OP_POW, FX_OPERAND(x), FX_OPERAND(y))
#define fxAnd(x, y) fxBinary(FX_OP_AND, FX_OPERAND(x), FX_OPERAND(y))
#define fxOr(x, y) fxBinary(FX_OP_OR, FX_OPERAND(x), FX_OPERAND(y))
#define fxEq(x, y) fxCompare(FX_EQ, FX_OPERAND(x), FX_OPERAND(y))
#define fxNe(x, y) fxCompare(FX_NE, FX_OPERAND(x), FX_OPERAND(y))
#define fxLt(x, y) fxCompare(FX_LT, FX_OPERAND(x), FX_OPERAND(y))
#define fxLe(x, y) fxCompare(FX_LE, FX_OPERAND(x), FX_OPERAND(y))
#define fxGt(x, y) fxCompare(FX_GT, FX_OPERAND(x), FX_OPERAND(y))
#define fxGe(x, y) fxCompare(FX_GE, FX_OPERAND(x), FX_OPERAND(y))
#define fxWhere(condition, x, y) fxSelect(condition, FX_OPERAND(x), FX_OPERAND(y))
// NOLINTEND(readability-identifier-naming)

static inline FxExpr fxSquare(FxExpr x) { return fxMul(x, x); }
static inline FxExpr fxIsNan(FxExpr x) { return fxNe(x, x); }

//===------------------------------------------------------------------------------------------===//
// Moving elements
//===------------------------------------------------------------------------------------------===//

FxExpr fxReshape(FxExpr x, FxShape shape);
// `x` in a shape that guards make equal to its own, though the expressions may differ.
FxExpr fxAssumeShape(FxExpr x, FxShape shape);
// Replaces `count` axes from `first` on by axes of the extents `sizes`.
FxExpr fxRegroup(FxExpr x, int first, int count, FxShape sizes);
static inline FxExpr fxUnsqueeze(FxExpr x, int axis) {
  return fxRegroup(x, fxWrapAxis(x->builder, axis, fxRank(x) + 1), 0, FX_SHAPE(fxNumber(1)));
}
static inline FxExpr fxFlatten(FxExpr x) {
  return fxReshape(x, FX_SHAPE(fxElementCount(x, fxAllAxes(x))));
}

FxExpr fxTranspose(FxExpr x, FxInts permutation);
FxExpr fxSwapAxes(FxExpr x, int a, int b);
// Moves `count` neighbouring axes, so that the one at `from` ends up at `to`.
FxExpr fxMoveAxes(FxExpr x, int from, int count, int to);

// The axes of `x` become `axes` of `shape`.
FxExpr fxBroadcast(FxExpr x, FxShape shape, FxAxes axes);
// The axes of `x` become the last of `shape`.
FxExpr fxExpand(FxExpr x, FxShape shape);
// Repeats `reduced`, which lacks `axes`, to the shape of `like`.
static inline FxExpr fxSpread(FxExpr reduced, FxExpr like, FxAxes axes) {
  return fxBroadcast(reduced, like->shape, fxAllAxes(like) & ~axes);
}

// `count` positions along `axis`, from `start` on and `step` apart.
FxExpr fxSlice(FxExpr x, int axis, FxSize start, FxSize count, int64_t step);
// Position `index` along `axis`, without that axis.
FxExpr fxPick(FxExpr x, int axis, FxSize index);
FxExpr fxFlip(FxExpr x, FxAxes axes);
FxExpr fxConcat(FxExpr *parts, int count, int axis);
// Sets the elements of `x` `dilation` apart from `low` on, in an axis of `extent` filled with
// `value`. What falls outside that axis is cut off.
FxExpr fxPad(FxExpr x, FxOperand value, int axis, FxSize low, int64_t dilation, FxSize extent);

// `indices` holds a tensor for each of `axes`. They broadcast, and `updates` does too.
FxExpr fxGather(FxExpr x, FxAxes axes, FxExpr *indices);
FxExpr fxScatter(FxExpr x, FxAxes axes, FxExpr *indices, FxExpr updates, FxOpcode combine);
// The positions `index` along `axis`, whose place the axes of `index` take.
FxExpr fxTake(FxExpr x, int axis, FxExpr index);

//===------------------------------------------------------------------------------------------===//
// Combining elements
//===------------------------------------------------------------------------------------------===//

FxExpr fxReduce(FxOpcode combine, FxExpr x, FxAxes axes);
static inline FxExpr fxSum(FxExpr x, FxAxes axes) { return fxReduce(FX_OP_ADD, x, axes); }
static inline FxExpr fxMean(FxExpr x, FxAxes axes) {
  return fxDiv(fxSum(x, axes), fxElementCount(x, axes));
}
FxExpr fxScan(FxOpcode combine, FxExpr x, int axis);
FxExpr fxArgsort(FxExpr x, int axis, bool descending);
// Batch axes broadcast. The result has the widened dtype.
FxExpr fxMatmul(FxExpr x, FxExpr y);
