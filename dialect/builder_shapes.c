// The builder's ops that move or combine elements.
#include "dialect/builder.h"

#include <inttypes.h>

int fxWrapAxis(FxBuilder *builder, int64_t axis, int rank) {
  if (axis < -rank || axis >= rank)
    fxRefuse(builder, "axis %" PRId64 " is out of range for rank %d", axis, rank);
  return (int)(axis < 0 ? axis + rank : axis);
}

static int wrap(FxExpr x, int axis) { return fxWrapAxis(x->builder, axis, fxRank(x)); }

static FxShape pickAxes(FxExpr x, FxShape head, FxAxes axes) {
  return fxShapePick(&x->builder->arena, head, x->shape, axes);
}

FxSize fxExtent(FxExpr x, int axis) { return x->shape.sizes[wrap(x, axis)]; }

FxSize fxElementCount(FxExpr x, FxAxes axes) {
  FxShape picked = pickAxes(x, (FxShape){}, axes);
  return fxSizeProduct(picked.sizes, picked.rank);
}

FxShape fxResized(FxExpr x, int axis, FxSize extent) {
  FxShape shape = pickAxes(x, (FxShape){}, fxAllAxes(x));
  shape.sizes[wrap(x, axis)] = extent;
  return shape;
}

FxInts fxRepeatInt(FxBuilder *builder, int count, int64_t value) {
  FxInts list = {count, FX_NEW(&builder->arena, int64_t, count)};
  for (int i = 0; i < count; i++)
    list.items[i] = value;
  return list;
}

FxShape fxRepeatSize(FxBuilder *builder, int count, FxSize value) {
  FxShape shape = {count, FX_NEW(&builder->arena, FxSize, count)};
  for (int axis = 0; axis < count; axis++)
    shape.sizes[axis] = value;
  return shape;
}

FxShape fxCommonShape(FxBuilder *builder, FxShape a, FxShape b) {
  FxShape common = fxRepeatSize(builder, a.rank > b.rank ? a.rank : b.rank, fxNumber(1));
  for (int back = 1; back <= common.rank; back++) {
    FxSize *size = &common.sizes[common.rank - back];
    if (back <= a.rank)
      *size = a.sizes[a.rank - back];
    if (back <= b.rank && fxSizeIs(*size, 1))
      *size = b.sizes[b.rank - back];
  }
  return common;
}

// Makes a node that only moves the elements of its one operand.
static FxExpr makeView(FxNode node) {
  FxExpr x = node.operands[0];
  node.builder = x->builder;
  FxExpr view = fxMake(node);
  if (x->opcode != FX_OP_CONSTANT)
    return view;
  FxNode constant = *x;
  constant.shape = view->shape;
  return fxMake(constant);
}

FxExpr fxReshape(FxExpr x, FxShape shape) {
  if (x->opcode == FX_OP_RESHAPE && !fxShapeEqual(x->shape, shape))
    x = x->operands[0];
  if (fxShapeEqual(x->shape, shape))
    return x;
  return makeView((FxNode){FX_OP_RESHAPE, .shape = shape, FX_OPERANDS(x)});
}

FxExpr fxAssumeShape(FxExpr x, FxShape shape) {
  bool fits = fxRank(x) == shape.rank;
  for (int axis = 0; fits && axis < shape.rank; axis++) {
    FxSize gap = fxSizeSub(x->shape.sizes[axis], shape.sizes[axis]);
    fits = !fxSizeIsNumber(gap) || gap.constant == 0;
  }
  if (!fits)
    fxRefuse(x->builder, "the shapes of its arguments and results do not fit together");
  return fxReshape(x, shape);
}

FxExpr fxRegroup(FxExpr x, int first, int count, FxShape sizes) {
  if (first < 0 || count < 0 || first + count > fxRank(x) || sizes.rank > FX_RANK_LIMIT)
    fxRefuse(x->builder, "a tensor of rank %d lacks the axes that it needs", fxRank(x));
  FxShape head =
      fxShapePick(&x->builder->arena, (FxShape){first, x->shape.sizes}, sizes, ~(FxAxes)0);
  return fxReshape(x, pickAxes(x, head, ~fxAxisRange(0, first + count)));
}

FxExpr fxTranspose(FxExpr x, FxInts permutation) {
  FxExpr result = makeView((FxNode){FX_OP_TRANSPOSE, FX_OPERANDS(x), .permutation = permutation});
  if (result->opcode != FX_OP_TRANSPOSE)
    return result;
  int64_t *order = result->permutation.items;
  if (x->opcode == FX_OP_TRANSPOSE) {
    for (int axis = 0; axis < fxRank(x); axis++)
      order[axis] = x->permutation.items[order[axis]];
    result->operands[0] = x->operands[0];
  }
  for (int axis = 0; axis < fxRank(x); axis++)
    if (order[axis] != axis)
      return result;
  return result->operands[0];
}

FxExpr fxSwapAxes(FxExpr x, int a, int b) {
  a = wrap(x, a);
  b = wrap(x, b);
  FxInts order = fxRepeatInt(x->builder, fxRank(x), 0);
  for (int axis = 0; axis < order.count; axis++)
    order.items[axis] = axis;
  order.items[a] = b;
  order.items[b] = a;
  return fxTranspose(x, order);
}

FxExpr fxMoveAxes(FxExpr x, int from, int count, int to) {
  if (count == 0)
    return x;
  from = wrap(x, from);
  to = wrap(x, to);
  FxInts order = fxRepeatInt(x->builder, fxRank(x), 0);
  for (int axis = 0; axis < order.count; axis++) {
    int other = axis < to ? axis : axis - count; // Its place among the axes that stay.
    if (axis >= to && axis < to + count)
      order.items[axis] = from + axis - to;
    else
      order.items[axis] = other < from ? other : other + count;
  }
  return fxTranspose(x, order);
}

// The result axes of `inner`'s input, once `inner` is in turn broadcast to `outer`.
static FxAxes composeAxes(FxAxes inner, FxAxes outer) {
  FxAxes composed = 0;
  for (; outer; outer &= outer - 1, inner >>= 1)
    if (inner & 1)
      composed |= outer & -outer;
  return composed;
}

FxExpr fxBroadcast(FxExpr x, FxShape shape, FxAxes axes) {
  if (shape.rank > FX_RANK_LIMIT)
    fxRefuse(x->builder, "it needs more than %d axes", FX_RANK_LIMIT);
  FxShape kept = fxShapePick(&x->builder->arena, (FxShape){}, shape, axes);
  for (int axis = 0; axis < kept.rank && axis < fxRank(x); axis++)
    if (fxSizeIs(x->shape.sizes[axis], 1))
      kept.sizes[axis] = fxNumber(1);
  x = fxAssumeShape(x, kept);
  if (fxShapeEqual(x->shape, shape))
    return x;
  if (x->opcode == FX_OP_BROADCAST) {
    axes = composeAxes(x->axes, axes);
    x = x->operands[0];
  }
  return makeView((FxNode){FX_OP_BROADCAST, .shape = shape, FX_OPERANDS(x), .axes = axes});
}

FxExpr fxExpand(FxExpr x, FxShape shape) {
  if (shape.rank < fxRank(x) || shape.rank > FX_RANK_LIMIT)
    fxRefuse(x->builder, "rank %d does not broadcast to rank %d", fxRank(x), shape.rank);
  return fxBroadcast(x, shape, fxAxisRange(shape.rank - fxRank(x), shape.rank));
}

FxExpr fxSlice(FxExpr x, int axis, FxSize start, FxSize count, int64_t step) {
  axis = wrap(x, axis);
  if (fxSizeAtMost(count, fxNumber(1)))
    step = 1;
  if (step == 1 && fxSizeIs(start, 0) && fxSizeEqual(count, fxExtent(x, axis)))
    return x;
  FxNode slice = {FX_OP_SLICE, .shape = fxResized(x, axis, count), FX_OPERANDS(x),
                  .steps = fxRepeatInt(x->builder, fxRank(x), 1),
                  .extents = fxRepeatSize(x->builder, fxRank(x), fxNumber(0))};
  slice.extents.sizes[axis] = fxSizeIs(count, 0) ? count : start;
  slice.steps.items[axis] = step;
  FxExpr result = makeView(slice);
  if (x->opcode == FX_OP_SLICE && x->steps.items[axis] == 1 &&
      fxSizeIs(x->extents.sizes[axis], 0)) {
    for (int other = 0; other < fxRank(x); other++)
      if (other != axis) {
        result->extents.sizes[other] = x->extents.sizes[other];
        result->steps.items[other] = x->steps.items[other];
      }
    result->operands[0] = x->operands[0];
  }
  return result;
}

FxExpr fxPick(FxExpr x, int axis, FxSize index) {
  return fxRegroup(fxSlice(x, axis, index, fxNumber(1), 1), wrap(x, axis), 1, (FxShape){});
}

FxExpr fxFlip(FxExpr x, FxAxes axes) {
  for (int axis = 0; axis < fxRank(x); axis++)
    if (fxAxesHave(axes, axis) && !fxSizeIs(fxExtent(x, axis), 0))
      x = fxSlice(x, axis, fxSizeSub(fxExtent(x, axis), fxNumber(1)), fxExtent(x, axis), -1);
  return x;
}

FxExpr fxConcat(FxExpr *parts, int count, int axis) {
  FxExpr first = parts[0], *kept = FX_NEW(&first->builder->arena, FxExpr, count);
  int keptCount = 0;
  for (int i = 0; i < count; i++)
    if (!fxSizeIs(fxExtent(parts[i], axis), 0))
      kept[keptCount++] = fxAssumeShape(parts[i], fxResized(first, axis, fxExtent(parts[i], axis)));
  if (keptCount < 2)
    return keptCount ? kept[0] : first;
  return fxMake((FxNode){FX_OP_CONCAT, .operandCount = keptCount, .operands = kept,
                         .axis = wrap(first, axis), .builder = first->builder});
}

// How many elements, `dilation` apart, lie within an overhang of that size.
static FxSize countOverhang(FxSize overhang, int64_t dilation) {
  FxSize rounded = fxSizeAdd(fxSizeMax(overhang, fxNumber(0)), fxNumber(dilation - 1));
  return fxSizeFloorDiv(rounded, fxNumber(dilation));
}

FxExpr fxPad(FxExpr x, FxOperand value, int axis, FxSize low, int64_t dilation, FxSize extent) {
  FxBuilder *builder = x->builder;
  axis = wrap(x, axis);
  FxExpr filler = fxConvert(builder, value, x->dtype);
  FxSize count = fxExtent(x, axis), step = fxNumber(dilation), one = fxNumber(1);
  FxSize end = fxSizeAdd(low, fxSizeAdd(fxSizeMul(fxSizeSub(count, one), step), one));
  FxSize before = countOverhang(fxSizeSub(fxNumber(0), low), dilation);
  count = fxSizeSub(fxSizeSub(count, before), countOverhang(fxSizeSub(end, extent), dilation));
  if (fxSizeAtMost(count, fxNumber(0)))
    return fxExpand(filler, fxResized(x, axis, extent));
  x = fxSlice(x, axis, before, count, 1);
  if (fxSizeEqual(count, extent))
    return x;

  FxNode pad = {FX_OP_PAD,
                .shape = fxResized(x, axis, extent),
                FX_OPERANDS(x, filler),
                .dilations = fxRepeatInt(builder, fxRank(x), 1),
                .extents = fxRepeatSize(builder, fxRank(x), fxNumber(0)),
                .builder = builder};
  // Padding further axes with the same tensor is still one op.
  if (x->opcode == FX_OP_PAD && x->operands[1] == filler &&
      fxSizeEqual(count, fxExtent(x->operands[0], axis))) {
    pad.operands[0] = x->operands[0];
    for (int other = 0; other < fxRank(x); other++) {
      pad.extents.sizes[other] = x->extents.sizes[other];
      pad.dilations.items[other] = x->dilations.items[other];
    }
  }
  pad.extents.sizes[axis] = fxSizeAdd(low, fxSizeMul(before, step));
  pad.dilations.items[axis] = dilation;
  return fxMake(pad);
}

// A gather, or a scatter that still lacks its updates. The index tensors start at operand `first`.
static FxNode describeIndexed(FxExpr x, FxAxes axes, FxExpr *indices, int first) {
  FxBuilder *builder = x->builder;
  int count = fxAxesCount(axes);
  FxNode node = {.operandCount = first + count, .axes = axes, .builder = builder};
  node.operands = FX_NEW(&builder->arena, FxExpr, node.operandCount);
  node.operands[0] = x;
  FxShape shape = {};
  for (int i = 0; i < count; i++)
    shape = fxCommonShape(builder, shape, indices[i]->shape);
  for (int i = 0; i < count; i++)
    node.operands[first + i] = fxExpand(fxCast(indices[i], FX_I64), shape);
  node.shape = pickAxes(x, shape, ~axes);
  return node;
}

FxExpr fxGather(FxExpr x, FxAxes axes, FxExpr *indices) {
  FxNode node = describeIndexed(x, axes, indices, 1);
  node.opcode = FX_OP_GATHER;
  return fxMake(node);
}

FxExpr fxScatter(FxExpr x, FxAxes axes, FxExpr *indices, FxExpr updates, FxOpcode combine) {
  // Bools have no arithmetic of their own.
  FxDtype dtype = x->dtype == FX_BOOL && combine != FX_OP_NONE ? FX_U8 : x->dtype;
  FxNode node = describeIndexed(fxCast(x, dtype), axes, indices, 2);
  node.opcode = FX_OP_SCATTER;
  node.combine = x->dtype == FX_BOOL && combine == FX_OP_ADD ? FX_OP_MAX : combine;
  node.operands[1] = fxExpand(fxCast(fxCast(updates, x->dtype), dtype), node.shape);
  return fxCast(fxMake(node), x->dtype);
}

FxExpr fxTake(FxExpr x, int axis, FxExpr index) {
  axis = wrap(x, axis);
  return fxMoveAxes(fxGather(x, fxAxis(axis), &index), 0, fxRank(index), axis);
}

FxExpr fxReduce(FxOpcode combine, FxExpr x, FxAxes axes) {
  if (!axes)
    return x;
  return fxMake((FxNode){FX_OP_REDUCE, FX_OPERANDS(x), .axes = axes,
                         .combine = fxOpcodeFor(combine, x->dtype), .builder = x->builder});
}

FxExpr fxScan(FxOpcode combine, FxExpr x, int axis) {
  return fxMake((FxNode){FX_OP_SCAN, FX_OPERANDS(x), .axis = wrap(x, axis),
                         .combine = fxOpcodeFor(combine, x->dtype), .builder = x->builder});
}

FxExpr fxArgsort(FxExpr x, int axis, bool descending) {
  return fxMake((FxNode){FX_OP_ARGSORT, FX_OPERANDS(x), .axis = wrap(x, axis),
                         .descending = descending, .builder = x->builder});
}

FxExpr fxMatmul(FxExpr x, FxExpr y) {
  FxBuilder *builder = x->builder;
  FxSize rows = fxExtent(x, -2), depth = fxExtent(x, -1), columns = fxExtent(y, -1);
  y = fxAssumeShape(y, fxResized(y, -2, depth));
  FxShape batch = fxCommonShape(builder, (FxShape){fxRank(x) - 2, x->shape.sizes},
                                (FxShape){fxRank(y) - 2, y->shape.sizes});
  FxAxes both = fxAxisRange(0, 2);
  x = fxExpand(x, fxShapePick(&builder->arena, batch, FX_SHAPE(rows, depth), both));
  y = fxExpand(y, fxShapePick(&builder->arena, batch, FX_SHAPE(depth, columns), both));
  return fxMake((FxNode){FX_OP_MATMUL, FX_OPERANDS(x, y), .builder = builder});
}
