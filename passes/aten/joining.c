// Ops that put a tensor together from pieces: concatenation, tiling, padding and writes to slices.
#include "passes/aten/rule.h"

// The variant is set for stack.
static FxExpr lowerCat(FxAtenCall *call) {
  FxExprs parts = fxTensorsArg(call, "tensors");
  int axis = fxWrapAxis(call->builder, fxIntArg(call, "dim"), call->shape.rank), count = 0;
  for (int i = 0; i < parts.count; i++) {
    if (!parts.items[i])
      fxRefuse(call->builder, "it joins something that is no tensor");
    FxExpr part = call->variant ? fxUnsqueeze(parts.items[i], axis) : parts.items[i];
    // PyTorch skips an empty vector, whatever the rank of the others.
    if (!fxShapeEqual(part->shape, FX_SHAPE(fxNumber(0))))
      parts.items[count++] = fxCast(part, call->dtype);
  }
  if (!count)
    return fxExpand(fxConvert(call->builder, fxIntegerOperand(0), call->dtype), call->shape);
  return fxConcat(parts.items, count, axis);
}

static FxExpr lowerRepeat(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "self");
  FxShape repeats = fxSizesArg(call, "repeats");
  while (fxRank(x) < repeats.rank)
    x = fxUnsqueeze(x, 0);
  for (int axis = repeats.rank - 1; axis >= 0; axis--)
    if (!fxSizeIs(repeats.sizes[axis], 1)) {
      x = fxUnsqueeze(x, axis);
      x = fxExpand(x, fxResized(x, axis, repeats.sizes[axis]));
    }
  return fxReshape(x, call->shape);
}

static FxExpr roll(FxExpr x, int axis, FxSize shift) {
  FxSize extent = fxExtent(x, axis), tail = fxSizeMod(shift, extent);
  FxSize head = fxSizeSub(extent, tail);
  FxExpr parts[] = {fxSlice(x, axis, head, tail, 1), fxSlice(x, axis, fxNumber(0), head, 1)};
  return fxConcat(parts, 2, axis);
}

static FxExpr lowerRoll(FxAtenCall *call) {
  FxExpr x = fxVectorArg(call, "self");
  FxShape shifts = fxSizesArg(call, "shifts");
  FxInts axes = fxIntsArg(call, "dims", -1);
  if (shifts.rank != (axes.count ? axes.count : 1) || axes.count > FX_RANK_LIMIT)
    fxRefuse(call->builder, "it needs a shift for each axis");
  if (!axes.count)
    return fxReshape(roll(fxFlatten(x), 0, shifts.sizes[0]), x->shape);
  for (int i = 0; i < axes.count; i++)
    x = roll(x, (int)axes.items[i], shifts.sizes[i]);
  return x;
}

// `x` with `piece` at the positions from `start` on along `axis`.
static FxExpr overwrite(FxExpr x, FxExpr piece, int axis, FxSize start, int64_t step) {
  FxSize count = fxExtent(piece, axis), extent = fxExtent(x, axis), end = fxSizeAdd(start, count);
  piece = fxExpand(fxCast(piece, x->dtype), fxResized(x, axis, count));
  if (fxSizeEqual(count, extent))
    return piece;
  // A large piece is joined, which fuses. A small one is scattered, which can be done in place.
  if (step == 1 && fxSizeAtMost(end, extent) &&
      fxSizeAtMost(extent, fxSizeMul(count, fxNumber(2)))) {
    FxExpr parts[] = {fxSlice(x, axis, fxNumber(0), start, 1), piece,
                      fxSlice(x, axis, end, fxSizeSub(extent, end), 1)};
    return fxConcat(parts, 3, axis);
  }
  FxExpr positions = fxAdd(fxMul(fxPositions(x->builder, count), step), start);
  return fxPut(x, axis, positions, piece, FX_OP_NONE);
}

static FxExpr lowerSliceScatter(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "self");
  int axis = fxAxisArg(call, "dim", x);
  FxSize start = fxHasArg(call, "start") ? fxSizeArg(call, "start") : fxNumber(0);
  return overwrite(x, fxTensorArg(call, "src"), axis, fxWrapPosition(start, fxExtent(x, axis)),
                   fxIntArg(call, "step"));
}

static FxExpr lowerSelectScatter(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "self");
  int axis = fxAxisArg(call, "dim", x);
  return overwrite(x, fxUnsqueeze(fxTensorArg(call, "src"), axis), axis,
                   fxWrapPosition(fxSizeArg(call, "index"), fxExtent(x, axis)), 1);
}

// slice_backward and select_backward: the gradient in its place, among zeros.
static FxExpr lowerSliceBackward(FxAtenCall *call) {
  FxExpr gradient = fxTensorArg(call, "grad_output");
  int axis = fxWrapAxis(call->builder, fxIntArg(call, "dim"), call->shape.rank);
  bool isSelect = fxHasArg(call, "index");
  FxSize extent = call->shape.sizes[axis];
  FxSize start = fxWrapPosition(fxSizeArg(call, isSelect ? "index" : "start"), extent);
  return fxPad(isSelect ? fxUnsqueeze(gradient, axis) : gradient, fxIntegerOperand(0), axis, start,
               isSelect ? 1 : fxIntArg(call, "step"), extent);
}

// PyTorch lists a low and a high side for each axis, from the last one backwards.
static FxSize lowSide(FxShape sides, int rank, int axis) {
  int place = 2 * (rank - 1 - axis);
  return place < sides.rank ? sides.sizes[place] : fxNumber(0);
}

static FxExpr lowerConstantPad(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "self");
  FxOperand value = fxTensorOperand(fxPromotedArg(call, "value"));
  FxShape sides = fxSizesArg(call, "pad");
  for (int axis = 0; axis < call->shape.rank; axis++)
    x = fxPad(x, value, axis, lowSide(sides, fxRank(x), axis), 1, call->shape.sizes[axis]);
  return x;
}

enum { REFLECT, REPLICATE };

// The position in an axis of `extent` that each of `count` padded positions copies.
static FxExpr padSources(const FxAtenCall *call, FxSize low, FxSize extent, FxSize count) {
  FxExpr positions = fxSub(fxPositions(call->builder, count), low);
  FxSize last = fxSizeSub(extent, fxNumber(1));
  if (call->variant == REPLICATE)
    return fxMin(fxMax(positions, 0), last);
  return fxSub(last, fxAbs(fxSub(last, fxAbs(positions))));
}

enum { FORWARD, BACKWARD };

// Pads the first `count` axes. Backward, it adds each gradient to the position that was copied.
static FxExpr padAxes(const FxAtenCall *call, FxExpr x, int count, int direction) {
  FxShape sides = fxSizesArg(call, "padding");
  for (int axis = 0; axis < count; axis++) {
    FxSize low = lowSide(sides, fxRank(x), axis);
    FxSize from = fxExtent(x, axis), to = call->shape.sizes[axis];
    if (fxSizeIs(low, 0) && fxSizeEqual(from, to))
      continue;
    x = direction == BACKWARD ? fxPutIntoZeros(x, axis, padSources(call, low, to, from), to)
                              : fxTake(x, axis, padSources(call, low, from, to));
  }
  return x;
}

// Along the last axis only the borders are gathered, so that the rest is copied in whole rows.
static FxExpr lowerBorderPad(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "self");
  int last = fxWrapAxis(call->builder, -1, call->shape.rank);
  FxSize zero = fxNumber(0), extent = fxExtent(x, last);
  FxSize low = lowSide(fxSizesArg(call, "padding"), fxRank(x), last);
  FxSize high = fxSizeSub(call->shape.sizes[last], fxSizeAdd(low, extent));
  if (!fxSizeAtMost(zero, low) || !fxSizeAtMost(zero, high))
    return padAxes(call, x, last + 1, FORWARD);
  FxExpr parts[] = {fxTake(x, last, padSources(call, low, extent, low)), x,
                    fxTake(x, last, padSources(call, fxSizeSub(zero, extent), extent, high))};
  for (size_t i = 0; i < FX_COUNT(parts); i++)
    parts[i] = padAxes(call, parts[i], last, FORWARD);
  return fxConcat(parts, FX_COUNT(parts), last);
}

static FxExpr lowerBorderPadBackward(FxAtenCall *call) {
  return padAxes(call, fxWideArg(call, "grad_output"), call->shape.rank, BACKWARD);
}

const FxRule fxJoiningRules[] = {
    {"cat", "tensors, dim=0", lowerCat},
    {"stack", "tensors, dim=0", lowerCat, true},
    {"repeat", "self, repeats", lowerRepeat},
    {"roll", "self, shifts, dims=[]", lowerRoll},
    {"slice_scatter", "self, src, dim=0, start=none, end=none, step=1", lowerSliceScatter},
    {"select_scatter", "self, src, dim, index", lowerSelectScatter},
    {"slice_backward", "grad_output, input_sizes, dim, start, end, step", lowerSliceBackward},
    {"select_backward", "grad_output, input_sizes, dim, index", lowerSliceBackward},
    {"constant_pad_nd", "self, pad, value=0", lowerConstantPad},
    {"reflection_pad1d reflection_pad2d reflection_pad3d", "self, padding", lowerBorderPad,
     REFLECT},
    {"replication_pad1d replication_pad2d replication_pad3d", "self, padding", lowerBorderPad,
     REPLICATE},
    {"reflection_pad1d_backward reflection_pad2d_backward reflection_pad3d_backward",
     "grad_output, self, padding", lowerBorderPadBackward, REFLECT},
    {"replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward",
     "grad_output, self, padding", lowerBorderPadBackward, REPLICATE},
    {},
};
