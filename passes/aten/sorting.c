// Sorting, order statistics and searching. Where PyTorch leaves the order of equal elements open,
// the earlier one comes first.
#include "passes/aten/rule.h"

// `count` elements from `first` on in sorted order. Their positions are the second result.
static FxExpr takeSorted(FxAtenCall *call, FxExpr x, bool descending, FxSize first, FxSize count) {
  int axis = fxAxisArg(call, "dim", x);
  call->results[1] = fxSlice(fxArgsort(x, axis, descending), axis, first, count, 1);
  return fxGatherAlong(x, axis, call->results[1]);
}

static FxExpr lowerSort(FxAtenCall *call) {
  FxExpr x = fxVectorArg(call, "self");
  return takeSorted(call, x, fxFlagArg(call, "descending"), fxNumber(0),
                    fxExtent(x, fxAxisArg(call, "dim", x)));
}

// Equal elements are the rule among integers and half floats. Which of them PyTorch selects is an
// accident of its algorithm, on which a model's results may still depend.
static FxExpr selectionInput(const FxAtenCall *call) {
  FxExpr x = fxVectorArg(call, "self");
  if (fxResultIsUsed(call, 1) && x->dtype != FX_F32 && x->dtype != FX_F64)
    fxRefuse(call->builder, "the device may give other indices of equal elements than PyTorch");
  return x;
}

static FxExpr lowerTopk(FxAtenCall *call) {
  return takeSorted(call, selectionInput(call), fxFlagArg(call, "largest"), fxNumber(0),
                    call->shape.rank ? fxSizeArg(call, "k") : fxNumber(1));
}

static FxExpr lowerKthValue(FxAtenCall *call) {
  return takeSorted(call, selectionInput(call), false, fxSizeSub(fxSizeArg(call, "k"), fxNumber(1)),
                    fxNumber(1));
}

// The lower median. The variant is set to pass over NaN; otherwise the first NaN is the answer.
static FxExpr lowerMedian(FxAtenCall *call) {
  FxExpr x =
      fxHasArg(call, "dim") ? fxVectorArg(call, "self") : fxFlatten(fxTensorArg(call, "self"));
  int axis = fxHasArg(call, "dim") ? fxAxisArg(call, "dim", x) : 0;
  if (fxSizeIs(fxExtent(x, axis), 0))
    fxRefuse(call->builder, "its input is empty");
  FxExpr order = fxArgsort(x, axis, false);
  FxSize count = fxExtent(x, axis);
  if (call->variant) {
    FxExpr numbers = fxUnsqueeze(fxSum(fxCast(fxEq(x, x), FX_I64), fxAxis(axis)), axis);
    call->results[1] = fxGatherAlong(order, axis, fxDiv(fxSub(numbers, 1), 2));
  } else {
    FxSize middle = fxSizeFloorDiv(fxSizeSub(count, fxNumber(1)), fxNumber(2));
    FxExpr nans = fxWhere(fxEq(x, x), count, fxIota(call->builder, x->shape, axis));
    FxExpr firstNan = fxUnsqueeze(fxReduce(FX_OP_MIN, nans, fxAxis(axis)), axis);
    call->results[1] =
        fxWhere(fxLt(firstNan, count), firstNan, fxSlice(order, axis, middle, fxNumber(1), 1));
  }
  return fxGatherAlong(x, axis, call->results[1]);
}

// searchsorted and bucketize, by the same bisection as PyTorch. The variant is the place of the
// sorted parameter.
static FxExpr lowerSearch(FxAtenCall *call) {
  const char *sortedName = fxArgName(call, call->variant);
  FxDtype dtype = fxCommonDtype(call, sortedName, "self");
  FxExpr sorted = fxCast(fxTensorArg(call, sortedName), dtype);
  FxExpr values = fxConvert(call->builder, fxOperandArg(call, "self"), dtype);
  int last = fxWrapAxis(call->builder, -1, fxRank(sorted));
  FxSize length = fxExtent(sorted, last);
  if (!fxSizeIsNumber(length))
    fxRefuse(call->builder, "the length of its sorted sequence is not known when compiling");
  if (fxHasArg(call, "sorter"))
    sorted = fxGatherAlong(sorted, last, fxTensorArg(call, "sorter"));
  bool isRight = fxFlagArg(call, "right") || fxArgIs(call, "side", "right");

  FxExpr low = fxCast(fxLike(values, 0), FX_I64), high = fxLike(low, length);
  for (int64_t left = length.constant; left > 0; left /= 2) {
    FxExpr middle = fxDiv(fxAdd(low, high), 2);
    FxExpr probe = fxGatherAlong(sorted, last, fxMin(middle, length.constant - 1));
    FxExpr isPast = isRight ? fxGt(probe, values) : fxGe(probe, values);
    low = fxWhere(isPast, low, fxMin(fxAdd(middle, 1), high));
    high = fxWhere(isPast, middle, high);
  }
  return low;
}

static const char wideIndices[] = "Indices only of f32 and f64.";
static const char staticLength[] = "The sorted length is known when compiling.";

const FxRule fxSortingRules[] = {
    {"sort", "self, dim=-1, descending=false", lowerSort},
    {"sort.stable", "self, stable, dim=-1, descending=false", lowerSort},
    {"topk", "self, k, dim=-1, largest=true, sorted=true", lowerTopk, .limits = wideIndices},
    {"kthvalue", "self, k, dim=-1, keepdim=false", lowerKthValue, .limits = wideIndices},
    {"median", "self", lowerMedian},
    {"median.dim", "self, dim, keepdim=false", lowerMedian},
    {"nanmedian", "self", lowerMedian, true},
    {"nanmedian.dim", "self, dim, keepdim=false", lowerMedian, true},
    {"searchsorted.Tensor searchsorted.Scalar",
     "sorted_sequence, self, out_int32=false, right=false, side=none, sorter=none", lowerSearch, 0,
     staticLength},
    {"bucketize.Tensor bucketize.Scalar", "self, boundaries, out_int32=false, right=false",
     lowerSearch, 1, staticLength},
    {},
};
