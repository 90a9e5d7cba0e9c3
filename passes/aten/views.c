// Views, as the elements that they show. The traced result already has the shape.
#include "passes/aten/rule.h"

#include "dialect/types.h"

static FxExpr lowerReshape(FxAtenCall *call) {
  return fxReshape(fxTensorArg(call, "self"), call->shape);
}

static FxExpr lowerExpand(FxAtenCall *call) {
  return fxExpand(fxTensorArg(call, "self"), call->shape);
}

static FxExpr lowerPermute(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "self");
  FxInts order = fxIntsArg(call, "dims", -1);
  for (int i = 0; i < order.count; i++)
    order.items[i] = fxWrapAxis(call->builder, order.items[i], fxRank(x));
  return fxTranspose(x, order);
}

static FxExpr lowerT(FxAtenCall *call) { return fxSwapAxes(fxVectorArg(call, "self"), 0, -1); }

static FxExpr lowerTranspose(FxAtenCall *call) {
  FxExpr x = fxVectorArg(call, "self");
  return fxSwapAxes(x, fxAxisArg(call, "dim0", x), fxAxisArg(call, "dim1", x));
}

FxSize fxWrapPosition(FxSize position, FxSize extent) {
  FxSize zero = fxNumber(0);
  if (fxSizeAtMost(zero, position))
    return position;
  // 1 for a negative position and otherwise 0, also where only the running program knows which.
  FxSize wraps = fxSizeSub(zero, fxSizeMax(fxSizeMin(position, zero), fxNumber(-1)));
  return fxSizeMax(fxSizeAdd(position, fxSizeMul(wraps, extent)), zero);
}

static FxExpr lowerSlice(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "self");
  int axis = fxAxisArg(call, "dim", x);
  FxSize count = call->shape.sizes[fxWrapAxis(call->builder, axis, call->shape.rank)];
  FxSize start = fxNumber(0);
  if (fxHasArg(call, "start") && !fxSizeEqual(count, fxExtent(x, axis)))
    start = fxWrapPosition(fxSizeArg(call, "start"), fxExtent(x, axis));
  return fxSlice(x, axis, start, count, fxHasArg(call, "step") ? fxIntArg(call, "step") : 1);
}

static FxExpr lowerSelect(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "self");
  int axis = fxAxisArg(call, "dim", x);
  return fxPick(x, axis, fxWrapPosition(fxSizeArg(call, "index"), fxExtent(x, axis)));
}

// The variant is set for unbind, whose results lack the axis.
static FxExpr lowerSplit(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "self");
  int axis = fxAxisArg(call, "dim", x);
  FxSize start = fxNumber(0);
  for (int i = 0; i < call->resultCount; i++) {
    FxShape shape = fxResultShape(call, i);
    FxSize count =
        call->variant ? fxNumber(1) : shape.sizes[fxWrapAxis(call->builder, axis, shape.rank)];
    call->results[i] = fxSlice(x, axis, start, count, 1);
    start = fxSizeAdd(start, count);
  }
  return call->results[0];
}

static FxExpr lowerFlip(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "self");
  return fxFlip(x, fxAxesArg(call, "dims", x));
}

FxExpr fxStridedPositions(FxBuilder *builder, FxShape shape, FxShape strides, FxSize offset) {
  if (strides.rank != shape.rank)
    fxRefuse(builder, "it needs a stride for each axis");
  FxExpr positions = fxExpand(fxConvert(builder, fxSizeOperand(offset), FX_I64), shape);
  for (int axis = 0; axis < shape.rank; axis++)
    positions = fxAdd(positions, fxMul(fxIota(builder, shape, axis), strides.sizes[axis]));
  return positions;
}

// A diagonal of a tensor, as a gather: its axes, and the positions along each.
typedef struct Diagonal {
  FxAxes axes;
  FxExpr indices[2];
} Diagonal;

static Diagonal findDiagonal(const FxAtenCall *call, FxExpr x, FxSize length) {
  int rows = fxAxisArg(call, "dim1", x), columns = fxAxisArg(call, "dim2", x);
  int64_t offset = fxIntsArg(call, "offset", 1).items[0];
  FxExpr positions = fxPositions(call->builder, length);
  Diagonal diagonal = {fxAxis(rows) | fxAxis(columns)};
  diagonal.indices[rows > columns] = fxAdd(positions, offset < 0 ? -offset : 0);
  diagonal.indices[rows <= columns] = fxAdd(positions, offset > 0 ? offset : 0);
  return diagonal;
}

static FxExpr lowerDiagonal(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "self");
  FxSize length = call->shape.sizes[fxWrapAxis(call->builder, -1, call->shape.rank)];
  Diagonal diagonal = findDiagonal(call, x, length);
  return fxMoveAxes(fxGather(x, diagonal.axes, diagonal.indices), 0, 1, -1);
}

static FxExpr lowerDiagonalScatter(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "self"), source = fxTensorArg(call, "src");
  Diagonal diagonal = findDiagonal(call, x, fxExtent(source, -1));
  return fxScatter(x, diagonal.axes, diagonal.indices, fxMoveAxes(source, -1, 1, 0), FX_OP_NONE);
}

static FxExpr lowerUnfold(FxAtenCall *call) {
  FxExpr x = fxVectorArg(call, "self");
  int axis = fxAxisArg(call, "dimension", x);
  FxSize size = fxSizeArg(call, "size");
  if (call->shape.rank == 1) // The input has rank 0.
    return fxSlice(x, 0, fxNumber(0), size, 1);
  FxShape windows =
      FX_SHAPE(call->shape.sizes[fxWrapAxis(call->builder, axis, call->shape.rank)], size);
  FxShape strides = FX_SHAPE(fxSizeArg(call, "step"), fxNumber(1));
  FxExpr taken = fxTake(x, axis, fxStridedPositions(call->builder, windows, strides, fxNumber(0)));
  return fxMoveAxes(taken, axis + 1, 1, -1);
}

// The axes of `self` from the largest stride to the smallest. Refuses unless they fill their
// storage.
static FxInts storageOrder(const FxAtenCall *call, FxExpr x) {
  const FxSize *strides = fxValueStrides(call->builder->sizes, fxTracedArg(call, "self"));
  FxInts order = fxRepeatInt(call->builder, fxRank(x), 0);
  FxAxes left = fxAllAxes(x);
  FxSize covered = fxNumber(1);
  for (int place = order.count - 1; place >= 0; place--) {
    int axis = order.count - 1;
    while (axis >= 0 && !(fxAxesHave(left, axis) &&
                          (fxSizeIs(fxExtent(x, axis), 1) || fxSizeEqual(strides[axis], covered))))
      axis--;
    if (axis < 0)
      fxRefuse(call->builder, "its input has gaps or overlaps in its storage");
    order.items[place] = axis;
    left &= ~fxAxis(axis);
    covered = fxSizeMul(covered, fxExtent(x, axis));
  }
  return order;
}

// Where the view that `size`, `stride` and `storage_offset` describe lies among the elements of
// `x`.
static FxExpr findStrided(const FxAtenCall *call, FxExpr x) {
  FxShape shape = fxSizesArg(call, "size"), strides = fxSizesArg(call, "stride");
  FxSize first = fxNumber(0);
  if (fxHasArg(call, "storage_offset"))
    first = fxSizeSub(fxSizeArg(call, "storage_offset"),
                      fxValueOffset(call->builder->sizes, fxTracedArg(call, "self")));
  FxExpr positions = fxStridedPositions(call->builder, shape, strides, first);
  FxSize last = first;
  for (int axis = 0; axis < shape.rank; axis++)
    last =
        fxSizeAdd(last, fxSizeMul(fxSizeSub(shape.sizes[axis], fxNumber(1)), strides.sizes[axis]));
  if (!fxSizeAtMost(fxNumber(0), first) ||
      !fxSizeAtMost(fxSizeAdd(last, fxNumber(1)), fxElementCount(x, fxAllAxes(x))))
    fxRefuse(call->builder, "it may reach storage outside its input");
  return positions;
}

static FxExpr lowerAsStrided(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "self");
  return fxTake(fxFlatten(fxTranspose(x, storageOrder(call, x))), 0, findStrided(call, x));
}

static FxExpr lowerAsStridedScatter(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "self");
  FxInts order = storageOrder(call, x), inverse = fxRepeatInt(call->builder, order.count, 0);
  for (int place = 0; place < order.count; place++)
    inverse.items[order.items[place]] = place;
  FxExpr stored = fxTranspose(x, order);
  FxExpr updated =
      fxPut(fxFlatten(stored), 0, findStrided(call, x), fxTensorArg(call, "src"), FX_OP_NONE);
  return fxTranspose(fxReshape(updated, stored->shape), inverse);
}

static const char withinInput[] = "The input fills its storage, and the view stays within it.";

const FxRule fxViewRules[] = {
    {"view view_copy _unsafe_view", "self, size", lowerReshape},
    {"reshape", "self, shape", lowerReshape},
    {"_reshape_alias", "self, size, stride", lowerReshape},
    {"squeeze squeeze_copy", "self", lowerReshape},
    {"squeeze.dim squeeze.dims squeeze_copy.dim squeeze_copy.dims unsqueeze unsqueeze_copy",
     "self, dim", lowerReshape},
    {"expand expand_copy", "self, size, implicit=false", lowerExpand},
    {"permute permute_copy", "self, dims", lowerPermute},
    {"t t_copy", "self", lowerT},
    {"transpose.int transpose_copy.int", "self, dim0, dim1", lowerTranspose},
    {"slice.Tensor slice_copy.Tensor", "self, dim=0, start=none, end=none, step=1", lowerSlice},
    {"narrow_copy", "self, dim, start, length", lowerSlice},
    {"select.int select_copy.int", "self, dim, index", lowerSelect},
    {"split.Tensor split_copy.Tensor unsafe_split.Tensor", "self, split_size, dim=0", lowerSplit},
    {"split_with_sizes split_with_sizes_copy unsafe_split_with_sizes", "self, split_sizes, dim=0",
     lowerSplit},
    {"unbind.int unbind_copy.int", "self, dim=0", lowerSplit, true},
    {"flip", "self, dims", lowerFlip},
    {"diagonal diagonal_copy", "self, offset=0, dim1=0, dim2=1", lowerDiagonal},
    {"diagonal_scatter", "self, src, offset=0, dim1=0, dim2=1", lowerDiagonalScatter},
    {"unfold unfold_copy", "self, dimension, size, step", lowerUnfold},
    {"as_strided as_strided_copy", "self, size, stride, storage_offset=none", lowerAsStrided,
     .limits = withinInput},
    {"as_strided_scatter", "self, src, size, stride, storage_offset=none", lowerAsStridedScatter,
     .limits = withinInput},
    {},
};
