// Reads and writes at positions that tensors hold. The device raises on one that is out of range.
#include "passes/aten/rule.h"

#include <math.h>

FxExpr fxPut(FxExpr x, int axis, FxExpr index, FxExpr updates, FxOpcode combine) {
  axis = fxWrapAxis(x->builder, axis, fxRank(x));
  if (fxRank(updates))
    updates = fxMoveAxes(updates, axis, fxRank(index), 0);
  return fxScatter(x, fxAxis(axis), &index, updates, combine);
}

FxExpr fxPutIntoZeros(FxExpr updates, int axis, FxExpr index, FxSize extent) {
  FxExpr merged =
      fxRegroup(updates, axis, fxRank(index), FX_SHAPE(fxElementCount(index, fxAllAxes(index))));
  FxExpr zeros = fxExpand(fxConvert(updates->builder, fxIntegerOperand(0), updates->dtype),
                          fxResized(merged, axis, extent));
  return fxPut(zeros, axis, index, updates, FX_OP_ADD);
}

// Counts negative positions from the end.
static FxExpr wrapIndex(FxExpr index, FxSize extent) {
  index = fxCast(index, FX_I64);
  return fxWhere(fxLt(index, 0), fxAdd(index, extent), index);
}

static FxExpr lowerEmbedding(FxAtenCall *call) {
  return fxTake(fxTensorArg(call, "weight"), 0, fxTensorArg(call, "indices"));
}

static FxExpr lowerEmbeddingBackward(FxAtenCall *call) {
  FxExpr gradient = fxWideArg(call, "grad_output"), index = fxTensorArg(call, "indices");
  FxSize rows = fxSizeArg(call, "num_weights"), padding = fxSizeArg(call, "padding_idx");
  FxAxes last = fxAxis(fxRank(index));
  if (fxFlagArg(call, "scale_grad_by_freq")) {
    FxExpr counts = fxPutIntoZeros(fxCast(fxLike(index, 1), gradient->dtype), 0, index, rows);
    gradient = fxDiv(gradient, fxSpread(fxTake(counts, 0, index), gradient, last));
  }
  if (!fxSizeIs(padding, -1))
    gradient = fxWhere(fxSpread(fxEq(index, padding), gradient, last), 0, gradient);
  return fxPutIntoZeros(gradient, 0, index, rows);
}

// For each of `count` positions, the last of the ascending `starts` that is not after it.
static FxExpr findSegments(FxExpr starts, FxSize count) {
  FxExpr ones = fxLike(fxCast(starts, FX_I64), 1);
  FxExpr marks = fxPutIntoZeros(ones, 0, starts, fxSizeAdd(count, fxNumber(1)));
  return fxSub(fxScan(FX_OP_ADD, fxSlice(marks, 0, fxNumber(0), count, 1), 0), 1);
}

// PyTorch starts a maximum from a bag's first row, and lets no later NaN replace it.
static FxExpr dropLaterNans(FxExpr rows, FxExpr bag, FxExpr isKept, FxSize count) {
  FxExpr position = fxIota(rows->builder, bag->shape, 0);
  FxExpr none = fxLike(fxPutIntoZeros(position, 0, bag, count), INT64_MAX);
  FxExpr firsts = fxPut(none, 0, bag, fxWhere(isKept, position, INT64_MAX), FX_OP_MIN);
  FxExpr isFirst = fxAlong(fxEq(position, fxTake(firsts, 0, bag)), rows, 0);
  return fxWhere(isFirst, rows, fxWhere(fxEq(rows, rows), rows, -INFINITY));
}

// The other results serve the backward pass, which has no rule.
static FxExpr lowerEmbeddingBag(FxAtenCall *call) {
  enum { SUM, MEAN, MAX };
  FxExpr index = fxCast(fxTensorArg(call, "indices"), FX_I64);
  FxExpr starts = fxTensorArg(call, "offsets");
  FxExpr rows = fxWiden(fxTake(fxTensorArg(call, "weight"), 0, index));
  // An offset that only ends the last bag starts a spare one.
  FxSize count = fxExtent(starts, 0);
  if (fxSizeIs(count, 0))
    fxRefuse(call->builder, "it has no bags");
  FxExpr bag = findSegments(starts, fxExtent(index, 0));
  FxSize padding = fxSizeArg(call, "padding_idx");
  FxExpr isKept = fxNe(index, padding);
  if (fxHasArg(call, "per_sample_weights"))
    rows = fxMul(rows, fxAlong(fxWideArg(call, "per_sample_weights"), rows, 0));
  int64_t mode = fxIntArg(call, "mode");
  if (!fxSizeIs(padding, -1))
    rows = fxWhere(fxAlong(isKept, rows, 0), rows, mode == MAX ? -INFINITY : 0);
  if (mode == MAX)
    rows = dropLaterNans(rows, bag, isKept, count);
  FxExpr bags = fxPutIntoZeros(rows, 0, bag, count);
  FxExpr sizes = fxAlong(fxPutIntoZeros(fxCast(isKept, rows->dtype), 0, bag, count), bags, 0);
  if (mode == MEAN)
    bags = fxDiv(bags, fxMax(sizes, 1));
  if (mode == MAX)
    bags = fxWhere(fxEq(sizes, 0), 0, fxPut(fxLike(bags, -INFINITY), 0, bag, rows, FX_OP_MAX));
  return fxSlice(bags, 0, fxNumber(0),
                 fxSizeSub(count, fxNumber(fxFlagArg(call, "include_last_offset"))), 1);
}

static FxExpr lowerIndexSelect(FxAtenCall *call) {
  FxExpr x = fxVectorArg(call, "self");
  return fxTake(x, fxAxisArg(call, "dim", x), fxVectorArg(call, "index"));
}

// An index for every axis: `index` for `axis`, and each element's own position for the others.
static FxExpr *indexAlong(FxExpr x, int axis, FxExpr index) {
  FxExpr *indices = FX_NEW(&x->builder->arena, FxExpr, fxRank(x));
  for (int other = 0; other < fxRank(x); other++)
    indices[other] = other == axis ? index : fxIota(x->builder, index->shape, other);
  return indices;
}

FxExpr fxGatherAlong(FxExpr x, int axis, FxExpr index) {
  return fxGather(x, fxAllAxes(x), indexAlong(x, axis, index));
}

static bool isEmpty(FxExpr x) { return fxSizeIs(fxElementCount(x, fxAllAxes(x)), 0); }

static FxExpr lowerGather(FxAtenCall *call) {
  FxExpr x = fxVectorArg(call, "self"), index = fxVectorArg(call, "index");
  // An empty index may have any rank.
  return isEmpty(index) ? index : fxGatherAlong(x, fxAxisArg(call, "dim", x), index);
}

// Positions to write, as `fxScatter` takes them.
typedef struct Places {
  FxAxes axes;
  FxExpr *indices;
} Places;

static FxOpcode combineArg(const FxAtenCall *call) {
  static const struct {
    const char *name;
    FxOpcode combine;
  } names[] = {{"add", FX_OP_ADD},     {"sum", FX_OP_ADD},  {"mean", FX_OP_ADD},
               {"prod", FX_OP_MUL},    {"amax", FX_OP_MAX}, {"amin", FX_OP_MIN},
               {"multiply", FX_OP_MUL}};
  if (!fxHasArg(call, "reduce"))
    return call->variant;
  for (size_t i = 0; i < FX_COUNT(names); i++)
    if (fxArgIs(call, "reduce", names[i].name))
      return names[i].combine;
  fxRefuse(call->builder, "its reduction is unknown");
}

// Combines `updates` into `x` as the call's `reduce` and `include_self` ask.
static FxExpr combineInto(const FxAtenCall *call, FxExpr x, Places places, FxExpr updates) {
  FxOpcode combine = combineArg(call);
  if (combine == FX_OP_ADD) { // A sum of half floats would soon stop growing.
    x = fxWiden(x);
    updates = fxWiden(updates);
  }
  bool dropsSelf = fxHasArg(call, "include_self") && !fxFlagArg(call, "include_self");
  // A maximum may as well start from one of the updates.
  FxExpr one = fxConvert(call->builder, fxIntegerOperand(1), x->dtype);
  FxExpr identity = combine == FX_OP_MUL ? one : fxLike(one, 0);
  if (dropsSelf)
    x = fxScatter(x, places.axes, places.indices,
                  combine == FX_OP_MAX || combine == FX_OP_MIN ? updates : identity, FX_OP_NONE);
  FxExpr combined = fxScatter(x, places.axes, places.indices, updates, combine);
  if (!fxArgIs(call, "reduce", "mean"))
    return combined;
  FxExpr counts = fxScatter(fxLike(x, !dropsSelf), places.axes, places.indices, one, FX_OP_ADD);
  counts = fxMax(counts, 1);
  FxExpr mean = fxDiv(combined, counts);
  return fxDtypeIsFloat(x->dtype) ? mean
                                  : fxSub(mean, fxCast(fxLt(fxRem(combined, counts), 0), x->dtype));
}

static FxExpr lowerScatter(FxAtenCall *call) {
  FxExpr x = fxVectorArg(call, "self"), index = fxVectorArg(call, "index");
  if (isEmpty(index))
    return x;
  FxExpr updates = fxPromotedArg(call, fxArgName(call, 3));
  for (int axis = 0; axis < fxRank(updates); axis++)
    updates = fxSlice(updates, axis, fxNumber(0), fxExtent(index, axis), 1);
  Places places = {fxAllAxes(x), indexAlong(x, fxAxisArg(call, "dim", x), index)};
  return combineInto(call, x, places, updates);
}

// index_add, index_copy, index_fill and index_reduce
static FxExpr lowerIndexWrite(FxAtenCall *call) {
  FxExpr x = fxVectorArg(call, "self"), index = fxVectorArg(call, "index");
  int axis = fxAxisArg(call, "dim", x);
  FxExpr updates = fxPromotedArg(call, fxArgName(call, 3));
  if (fxHasArg(call, "value"))
    index = wrapIndex(index, fxExtent(x, axis));
  if (fxHasArg(call, "alpha"))
    updates = fxMul(updates, fxOperandArg(call, "alpha"));
  if (fxRank(updates))
    updates = fxMoveAxes(updates, axis, 1, 0);
  return combineInto(call, x, (Places){fxAxis(axis), &index}, updates);
}

// NumPy's advanced indexing.
typedef struct Subscript {
  Places places;
  int rank;  // That of the index tensors, once broadcast.
  int first; // Where their axes go: in place if the indexed axes are neighbours, else in front.
} Subscript;

static bool isMask(FxExpr index) { return index->dtype == FX_BOOL || index->dtype == FX_U8; }

static Subscript readSubscript(const FxAtenCall *call, FxExpr x) {
  FxExprs indices = fxTensorsArg(call, "indices");
  Subscript subscript = {.places.indices = indices.items};
  int count = 0;
  for (int axis = 0; axis < indices.count; axis++) {
    FxExpr index = indices.items[axis];
    if (!index)
      continue;
    if (isMask(index))
      fxRefuse(call->builder, "how many elements its mask selects depends on data");
    indices.items[count++] = wrapIndex(index, fxExtent(x, axis));
    subscript.places.axes |= fxAxis(axis);
    subscript.rank = fxRank(index) > subscript.rank ? fxRank(index) : subscript.rank;
  }
  if (!count)
    fxRefuse(call->builder, "it has no index");
  int first = __builtin_ctzll(subscript.places.axes);
  subscript.first = subscript.places.axes == fxAxisRange(first, first + count) ? first : 0;
  return subscript;
}

static FxExpr lowerIndex(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "self");
  Subscript subscript = readSubscript(call, x);
  FxExpr gathered = fxGather(x, subscript.places.axes, subscript.places.indices);
  return fxMoveAxes(gathered, 0, subscript.rank, subscript.first);
}

// `x[..., mask] = value` for one mask and one value, which needs no count of the selected elements.
// Null for any other call.
static FxExpr fillByMask(const FxAtenCall *call, FxExpr x, FxExpr value) {
  FxExprs indices = fxTensorsArg(call, "indices");
  int first = 0;
  while (first < indices.count && !indices.items[first])
    first++;
  if (first != indices.count - 1 || !isMask(indices.items[first]) ||
      !fxSizeIs(fxElementCount(value, fxAllAxes(value)), 1) ||
      first + fxRank(indices.items[first]) > fxRank(x))
    return nullptr;
  FxExpr mask = fxCast(indices.items[first], FX_BOOL);
  value = fxReshape(value, (FxShape){});
  return fxWhere(fxBroadcast(mask, x->shape, fxAxisRange(first, first + fxRank(mask))),
                 fxFlagArg(call, "accumulate") ? fxAdd(x, value) : value, x);
}

static FxExpr lowerIndexPut(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "self"), values = fxPromotedArg(call, "values");
  FxExpr filled = fillByMask(call, x, values);
  if (filled)
    return filled;
  Subscript subscript = readSubscript(call, x);
  Places places = subscript.places;
  int missing = fxRank(x) - fxAxesCount(places.axes) + subscript.rank - fxRank(values);
  values = fxRegroup(values, 0, missing < 0 ? -missing : 0,
                     fxRepeatSize(call->builder, missing > 0 ? missing : 0, fxNumber(1)));
  return fxScatter(x, places.axes, places.indices,
                   fxMoveAxes(values, subscript.first, subscript.rank, 0),
                   fxFlagArg(call, "accumulate") ? FX_OP_ADD : FX_OP_NONE);
}

static FxExpr lowerTake(FxAtenCall *call) {
  FxExpr x = fxFlatten(fxTensorArg(call, "self"));
  return fxTake(x, 0, wrapIndex(fxTensorArg(call, "index"), fxExtent(x, 0)));
}

static FxExpr lowerPut(FxAtenCall *call) {
  FxExpr x = fxFlatten(fxTensorArg(call, "self"));
  FxExpr index = wrapIndex(fxFlatten(fxTensorArg(call, "index")), fxExtent(x, 0));
  FxOpcode combine = fxFlagArg(call, "accumulate") ? FX_OP_ADD : FX_OP_NONE;
  return fxReshape(fxPut(x, 0, index, fxFlatten(fxTensorArg(call, "source")), combine),
                   call->shape);
}

static FxExpr lowerMaskedScatter(FxAtenCall *call) {
  FxExpr mask = fxExpand(fxTensorArg(call, "mask"), call->shape);
  FxExpr counts = fxReshape(fxScan(FX_OP_ADD, fxCast(fxFlatten(mask), FX_I64), 0), call->shape);
  // A spare element in front serves the places before the first that is selected.
  FxExpr source = fxFlatten(fxTensorArg(call, "source"));
  source = fxPad(source, fxIntegerOperand(0), 0, fxNumber(1), 1,
                 fxSizeAdd(fxExtent(source, 0), fxNumber(1)));
  return fxWhere(mask, fxTake(source, 0, counts), fxTensorArg(call, "self"));
}

const FxRule fxIndexingRules[] = {
    {"embedding", "weight, indices, padding_idx=-1, scale_grad_by_freq=false, sparse=false",
     lowerEmbedding},
    {"embedding_dense_backward",
     "grad_output, indices, num_weights, padding_idx, scale_grad_by_freq", lowerEmbeddingBackward},
    {"_embedding_bag _embedding_bag_forward_only",
     "weight, indices, offsets, scale_grad_by_freq=false, mode=0, sparse=false, "
     "per_sample_weights=none, include_last_offset=false, padding_idx=-1",
     lowerEmbeddingBag, .limits = "Only outside training."},
    {"index_select", "self, dim, index", lowerIndexSelect},
    {"gather", "self, dim, index, sparse_grad=false", lowerGather},
    {"index.Tensor _unsafe_index.Tensor", "self, indices", lowerIndex, .limits = "No masks."},
    {"take", "self, index", lowerTake},
    {"scatter.src", "self, dim, index, src", lowerScatter},
    {"scatter.value", "self, dim, index, value", lowerScatter},
    {"scatter.reduce", "self, dim, index, src, reduce", lowerScatter},
    {"scatter.value_reduce", "self, dim, index, value, reduce", lowerScatter},
    {"scatter_add", "self, dim, index, src", lowerScatter, FX_OP_ADD},
    {"scatter_reduce.two", "self, dim, index, src, reduce, include_self=true", lowerScatter},
    {"index_add", "self, dim, index, source, alpha=1", lowerIndexWrite, FX_OP_ADD},
    {"index_copy", "self, dim, index, source", lowerIndexWrite},
    {"index_fill.int_Scalar index_fill.int_Tensor", "self, dim, index, value", lowerIndexWrite},
    {"index_reduce", "self, dim, index, source, reduce, include_self=true", lowerIndexWrite},
    {"index_put _unsafe_index_put", "self, indices, values, accumulate=false", lowerIndexPut,
     .limits = "A mask only as the one index, with one value."},
    {"put", "self, index, source, accumulate=false", lowerPut},
    {"masked_scatter", "self, mask, source", lowerMaskedScatter},
    {},
};
