// The ops that combine elements: reductions as `linalg.generic`, and ordered updates as loops.
#include "passes/linalg/writer.h"

#include <inttypes.h>
#include <math.h>

static FxOperand identityOf(FxOpcode combine, FxDtype dtype) {
  if (combine != FX_OP_MAX && combine != FX_OP_MIN)
    return fxIntegerOperand(combine == FX_OP_MUL || combine == FX_OP_AND);
  if (fxDtypeIsFloat(dtype))
    return fxRealOperand(combine == FX_OP_MAX ? -INFINITY : INFINITY);
  FxIntegerRange range = fxDtypeRange(dtype);
  return fxIntegerOperand(combine == FX_OP_MAX ? range.lowest : range.highest);
}

// Starts a reduction that gives `x`, over `count` further loops.
static FxGeneric reductionInto(FxFunction *f, FxExpr x, FxOpcode combine, int count) {
  return (FxGeneric){fxRank(x) + count, count,
                     .initial = fxWriteTensor(f, fxLike(x, identityOf(combine, x->dtype)))};
}

// Combines the elements of the first input.
static const char *finishReduction(FxFunction *f, FxGeneric *generic, FxExpr x) {
  fxBeginGeneric(f, generic, x);
  return fxEndGeneric(f, generic, x,
                      fxWriteCombine(f, x->combine, x->dtype, generic->scalars[generic->inputCount],
                                     generic->scalars[0]));
}

// Sums the products of the two inputs.
static const char *finishContraction(FxFunction *f, FxGeneric *generic, FxExpr x) {
  fxBeginGeneric(f, generic, x);
  const char *lhs = fxWriteScalarCast(f, generic->scalars[0], generic->inputDtypes[0], x->dtype);
  const char *rhs = fxWriteScalarCast(f, generic->scalars[1], generic->inputDtypes[1], x->dtype);
  const char *product = fxWriteCombine(f, FX_OP_MUL, x->dtype, lhs, rhs);
  return fxEndGeneric(f, generic, x,
                      fxWriteCombine(f, FX_OP_ADD, x->dtype, generic->scalars[2], product));
}

static const char *writeReduce(FxFunction *f, FxExpr x) {
  FxGeneric generic = reductionInto(f, x, x->combine, fxAxesCount(x->axes));
  FxNames map = {};
  for (int axis = 0, kept = 0, reduced = fxRank(x); axis < generic.loopCount; axis++) {
    int loop = fxAxesHave(x->axes, axis) ? reduced++ : kept++;
    FX_PUSH(f->arena, map, fxLoopNames(f, loop, loop + 1));
  }
  fxAddGenericInput(f, &generic, x->operands[0], fxJoinNames(f, map));
  return finishReduction(f, &generic, x);
}

static const char *writeMatmul(FxFunction *f, FxExpr x) {
  FxExpr lhs = x->operands[0], rhs = x->operands[1];
  int rank = fxRank(x);
  FxGeneric generic = reductionInto(f, x, FX_OP_ADD, 1);
  if (rank <= 3)
    return fxWriteValue(f, "linalg.%s ins(%s, %s : %s, %s) outs(%s : %s) -> %s",
                        rank == 2 ? "matmul" : "batch_matmul", fxWriteTensor(f, lhs),
                        fxWriteTensor(f, rhs), fxTypeTextOf(f, lhs), fxTypeTextOf(f, rhs),
                        generic.initial, fxTypeTextOf(f, x), fxTypeTextOf(f, x));
  const char *batch = fxLoopNames(f, 0, rank - 2);
  fxAddGenericInput(f, &generic, lhs,
                    fxArenaFormat(f->arena, "%s, d%d, d%d", batch, rank - 2, rank));
  fxAddGenericInput(f, &generic, rhs,
                    fxArenaFormat(f->arena, "%s, d%d, d%d", batch, rank, rank - 1));
  return finishContraction(f, &generic, x);
}

// Pads or cuts the last axes of the input of `x` to just what its `window` slides over.
static FxExpr padForSliding(FxExpr x, FxShape window, FxOperand filler) {
  FxExpr input = x->operands[0];
  filler.tensor = fxConvert(x->builder, filler, input->dtype);
  for (int i = 0; i < window.rank; i++) {
    int axis = i - window.rank;
    FxSize travel =
        fxSizeMul(fxSizeSub(fxExtent(x, axis), fxNumber(1)), fxNumber(x->strides.items[i]));
    FxSize reach =
        fxSizeMul(fxSizeSub(window.sizes[i], fxNumber(1)), fxNumber(x->dilations.items[i]));
    input = fxPad(input, filler, axis, fxNumber(x->low.items[i]), 1,
                  fxSizeAdd(fxSizeAdd(travel, reach), fxNumber(1)));
  }
  return input;
}

// The positions that the result's loops from `outer` on and the window's from `inner` on read.
static const char *slidingMap(FxFunction *f, FxExpr x, int outer, int inner) {
  FxNames map = {};
  for (int i = 0; i < x->strides.count; i++)
    FX_PUSH(f->arena, map,
            fxArenaFormat(f->arena, "d%d * %" PRId64 " + d%d * %" PRId64, outer + i,
                          x->strides.items[i], inner + i, x->dilations.items[i]));
  return fxJoinNames(f, map);
}

static const char *writeWindowReduce(FxFunction *f, FxExpr x) {
  int rank = fxRank(x);
  FxShape window = fxRepeatSize(x->builder, rank, fxNumber(0));
  for (int axis = 0; axis < rank; axis++)
    window.sizes[axis] = fxNumber(x->window.items[axis]);
  FxOperand identity = identityOf(x->combine, x->dtype);
  FxGeneric generic = reductionInto(f, x, x->combine, rank);
  fxAddGenericInput(f, &generic, padForSliding(x, window, identity), slidingMap(f, x, 0, rank));
  // As in linalg's pooling ops, an input that is never read gives the window's shape.
  fxAddGenericInput(f, &generic, fxExpand(fxConvert(x->builder, identity, x->dtype), window),
                    fxLoopNames(f, rank, 2 * rank));
  return finishReduction(f, &generic, x);
}

static FxExpr splitGroups(FxExpr x, int axis, int64_t groups) {
  return fxRegroup(x, axis, 1,
                   FX_SHAPE(fxNumber(groups), fxSizeFloorDiv(fxExtent(x, axis), fxNumber(groups))));
}

// The loops are N, group, output channel, the spatial axes, input channel and the kernel's axes.
static const char *writeConv(FxFunction *f, FxExpr x) {
  FxExpr weight = x->operands[1];
  if (fxSizeIs(fxElementCount(weight, fxAllAxes(weight)), 0))
    return fxWriteTensor(f, fxLike(x, 0));
  int spatial = fxRank(x) - 2, channel = 3 + spatial;
  FxExpr input = padForSliding(x, (FxShape){spatial, weight->shape.sizes + 2}, fxIntegerOperand(0));
  // Stands for the result of the generic, which has an axis for the groups.
  FxExpr grouped = fxMake((FxNode){FX_OP_CONSTANT, x->dtype, splitGroups(x, 1, x->groups)->shape,
                                   .builder = x->builder});
  FxGeneric generic = reductionInto(f, grouped, FX_OP_ADD, 1 + spatial);
  fxAddGenericInput(
      f, &generic, splitGroups(input, 1, x->groups),
      fxArenaFormat(f->arena, "d0, d1, d%d, %s", channel, slidingMap(f, x, 3, channel + 1)));
  fxAddGenericInput(
      f, &generic, splitGroups(weight, 0, x->groups),
      fxArenaFormat(f->arena, "d1, d2, %s", fxLoopNames(f, channel, generic.loopCount)));
  const char *sums = finishContraction(f, &generic, grouped);
  *fxMapSlot(f->arena, &f->nodes, grouped) = (void *)sums;
  return fxWriteTensor(f, fxMake((FxNode){FX_OP_RESHAPE, .shape = x->shape, FX_OPERANDS(grouped),
                                          .builder = x->builder}));
}

// Nested `scf.for` ops in row-major order, which carry a tensor.
typedef struct Loops {
  const char *type, *carried;
  FxNames indices, results;
} Loops;

// The loop along `lateAxis` starts at 1. `x` has the type of the carried tensor.
static Loops beginLoops(FxFunction *f, FxExpr x, FxShape shape, int64_t lateAxis) {
  Loops loops = {fxTypeTextOf(f, x), fxWriteTensor(f, x->operands[0])};
  const char *zero = fxWriteSize(f, fxNumber(0)), *one = fxWriteSize(f, fxNumber(1));
  for (int axis = 0; axis < shape.rank; axis++) {
    const char *end = fxWriteSize(f, shape.sizes[axis]), *outer = loops.carried;
    FX_PUSH(f->arena, loops.indices, fxNewName(f));
    FX_PUSH(f->arena, loops.results, fxNewName(f));
    loops.carried = fxNewName(f);
    fxWriteText(f, "%s = scf.for %s = %s to %s step %s iter_args(%s = %s) -> (%s) {\n",
                loops.results.items[axis], loops.indices.items[axis], axis == lateAxis ? one : zero,
                end, one, loops.carried, outer, loops.type);
  }
  return loops;
}

static const char *readCarried(FxFunction *f, const Loops *loops, FxNames position) {
  return fxWriteValue(f, "tensor.extract %s[%s] : %s", loops->carried, fxJoinNames(f, position),
                      loops->type);
}

// Ends the loops with a write of `scalar` to `position`.
static const char *endLoops(FxFunction *f, const Loops *loops, FxNames position,
                            const char *scalar) {
  const char *result = fxWriteValue(f, "tensor.insert %s into %s[%s] : %s", scalar, loops->carried,
                                    fxJoinNames(f, position), loops->type);
  for (size_t axis = loops->results.count; axis-- > 0; result = loops->results.items[axis]) {
    fxWriteOp(f, "scf.yield %s : %s", result, loops->type);
    fxWriteOp(f, "}");
  }
  return result;
}

static const char *writeScatter(FxFunction *f, FxExpr x) {
  FxExpr updates = x->operands[1];
  Loops loops = beginLoops(f, x, updates->shape, -1);
  FxNames position = fxWriteIndexed(f, x, loops.indices);
  const char *update = fxWriteExtract(f, updates, loops.indices);
  if (x->combine != FX_OP_NONE)
    update = fxWriteCombine(f, x->combine, x->dtype, readCarried(f, &loops, position), update);
  return endLoops(f, &loops, position, update);
}

static const char *writeScan(FxFunction *f, FxExpr x) {
  Loops loops = beginLoops(f, x, x->shape, x->axis);
  FxNames before = {};
  FX_EACH (index, loops.indices)
    FX_PUSH(f->arena, before, *index);
  before.items[x->axis] = fxWriteValue(f, "arith.subi %s, %s : index", before.items[x->axis],
                                       fxWriteSize(f, fxNumber(1)));
  const char *sum = readCarried(f, &loops, before);
  sum = fxWriteCombine(f, x->combine, x->dtype, sum, readCarried(f, &loops, loops.indices));
  return endLoops(f, &loops, loops.indices, sum);
}

// Counts for each element how many go before it, and looks up which has each count. That takes
// quadratic time, but upstream has no sort.
static FxExpr expandArgsort(FxExpr x) {
  int axis = (int)x->axis;
  FxExpr rows = fxUnsqueeze(x->operands[0], axis + 1);
  rows = fxExpand(rows, fxResized(rows, axis + 1, fxExtent(x, axis)));
  FxExpr columns = fxSwapAxes(rows, axis, axis + 1);
  FxExpr row = fxIota(x->builder, rows->shape, axis),
         column = fxIota(x->builder, rows->shape, axis + 1);
  FxExpr low = x->descending ? rows : columns, high = x->descending ? columns : rows;
  FxExpr isBelow = fxOr(fxLt(low, high), fxGt(fxIsNan(high), fxIsNan(low)));
  FxExpr ties = fxOr(fxEq(low, high), fxAnd(fxIsNan(low), fxIsNan(high)));
  FxExpr goesBefore = fxOr(isBelow, fxAnd(ties, fxLt(column, row)));
  FxExpr counts = fxSum(fxCast(goesBefore, FX_I64), fxAxis(axis + 1));
  return fxSum(fxWhere(fxEq(fxSpread(counts, rows, fxAxis(axis + 1)), column), row, 0),
               fxAxis(axis));
}

const char *fxWriteCombination(FxFunction *f, FxExpr x) {
  switch (x->opcode) {
  case FX_OP_SCATTER:
    return writeScatter(f, x);
  case FX_OP_REDUCE:
    return writeReduce(f, x);
  case FX_OP_SCAN:
    return writeScan(f, x);
  case FX_OP_WINDOW_REDUCE:
    return writeWindowReduce(f, x);
  case FX_OP_ARGSORT:
    return fxWriteTensor(f, expandArgsort(x));
  case FX_OP_MATMUL:
    return writeMatmul(f, x);
  default:
    return writeConv(f, x);
  }
}
