#include "dialect/types.h"

#include "dialect/call.h"
#include "dialect/shim.h"
#include "dialect/verify.h"

// What cost models take an unknown extent to be.
static constexpr double typicalExtent = 64;

static bool readIntegerDtype(MlirType element, FxDtype *dtype) {
  unsigned width = mlirIntegerTypeGetWidth(element);
  if (!mlirIntegerTypeIsSignless(element)) {
    *dtype = FX_U8;
    return width == 8 && mlirIntegerTypeIsUnsigned(element);
  }
  *dtype = FX_BOOL;
  for (FxDtype candidate = FX_I8; candidate <= FX_I64; candidate++)
    if (width == 8 * fxDtypeBytes(candidate))
      *dtype = candidate;
  return *dtype != FX_BOOL || width == 1;
}

// Returns false for an element type that the device lacks.
static bool readDtype(MlirType element, FxDtype *dtype) {
  if (mlirTypeIsAF32(element))
    *dtype = FX_F32;
  else if (mlirTypeIsAF64(element))
    *dtype = FX_F64;
  else if (mlirTypeIsAF16(element))
    *dtype = FX_F16;
  else if (mlirTypeIsABF16(element))
    *dtype = FX_BF16;
  else
    return mlirTypeIsAInteger(element) && readIntegerDtype(element, dtype);
  return true;
}

static MlirType makeDtype(MlirContext context, FxDtype dtype) {
  switch (dtype) {
  case FX_BOOL:
    return mlirIntegerTypeGet(context, 1);
  case FX_U8:
    return mlirIntegerTypeUnsignedGet(context, 8);
  case FX_F16:
    return mlirF16TypeGet(context);
  case FX_BF16:
    return mlirBF16TypeGet(context);
  case FX_F32:
    return mlirF32TypeGet(context);
  case FX_F64:
    return mlirF64TypeGet(context);
  default:
    return mlirIntegerTypeGet(context, 8 * fxDtypeBytes(dtype));
  }
}

bool fxReadTensorType(FxSizePool *pool, MlirType type, FxTensorType *tensor) {
  if (!mlirTypeIsARankedTensor(type) ||
      !readDtype(mlirShapedTypeGetElementType(type), &tensor->dtype))
    return false;
  tensor->rank = mlirShapedTypeGetRank(type);
  FxSize *shape = FX_NEW(pool->arena, FxSize, tensor->rank);
  tensor->shape = shape;
  for (size_t axis = 0, unknown = 0; axis < tensor->rank; axis++) {
    shape[axis] = fxNumber(mlirShapedTypeGetDimSize(type, (intptr_t)axis));
    if (shape[axis].constant < 0 && !fxReadTypeExpression(pool, type, unknown++, &shape[axis]))
      return false;
    if (fxSizeIsNumber(shape[axis]) && shape[axis].constant < 0)
      return false;
  }
  // Any other encoding, such as a sparse one, is not the device's to interpret.
  MlirAttribute encoding = mlirRankedTensorTypeGetEncoding(type);
  return !encoding.ptr || fxSizesElement(encoding, 0).ptr;
}

MlirType fxMakeTensorType(MlirContext context, FxTensorType tensor) {
  // One spare element, because an array cannot be empty.
  int64_t shape[tensor.rank + 1];
  MlirAttribute expressions[tensor.rank + 1];
  size_t unknown = 0;
  for (size_t axis = 0; axis < tensor.rank; axis++) {
    bool isNumber = fxSizeIsNumber(tensor.shape[axis]);
    shape[axis] = isNumber ? tensor.shape[axis].constant : mlirShapedTypeGetDynamicSize();
    if (!isNumber)
      expressions[unknown++] = fxMakeExtent(context, tensor.shape[axis]);
  }
  return mlirRankedTensorTypeGet((intptr_t)tensor.rank, shape, makeDtype(context, tensor.dtype),
                                 unknown ? fxMakeSizes(context, unknown, expressions)
                                         : (MlirAttribute){});
}

bool fxReadSizeType(FxSizePool *pool, MlirType type, FxSize *size) {
  return fxReadExtent(pool, fxSizeTypeExpression(type), size);
}

bool fxReadTypeExpression(FxSizePool *pool, MlirType type, size_t index, FxSize *size) {
  if (!mlirTypeIsARankedTensor(type))
    return index == 0 && fxReadSizeType(pool, type, size);
  MlirAttribute encoding = mlirRankedTensorTypeGetEncoding(type);
  return encoding.ptr && fxReadExtent(pool, fxSizesElement(encoding, index), size);
}

bool fxReadExtent(FxSizePool *pool, MlirAttribute attribute, FxSize *size) {
  if (attribute.ptr && mlirAttributeIsAString(attribute)) {
    MlirStringRef text = mlirStringAttrGetValue(attribute);
    return text.length && fxSizeParse(pool, text.data, text.length, size);
  }
  *size = fxNumber(fxIntegerOf(attribute, INT64_MIN));
  return size->constant != INT64_MIN;
}

static MlirAttribute spell(MlirContext context, FxSize size) {
  FxArena arena = {};
  MlirAttribute text = fxMakeText(context, fxSizePrint(&arena, size));
  fxArenaFree(&arena);
  return text;
}

MlirAttribute fxMakeExtent(MlirContext context, FxSize size) {
  return fxSizeIsNumber(size) ? fxMakeInteger(context, size.constant) : spell(context, size);
}

MlirAttribute fxNormalizeSize(MlirContext context, const char *text, size_t length) {
  FxArena arena = {};
  FxSizePool pool = {&arena};
  FxSize size;
  MlirAttribute normal =
      fxSizeParse(&pool, text, length, &size) ? spell(context, size) : (MlirAttribute){};
  // The normal form is what is read from now on, so it must be within the limits too.
  if (!fxReadExtent(&pool, normal, &size))
    normal = (MlirAttribute){};
  fxArenaFree(&arena);
  return normal;
}

// What an op says of each result in `ofResults`, or a graph of its argument in `ofArgument`.
static MlirAttribute layoutAttribute(MlirValue value, const char *ofResults,
                                     const char *ofArgument) {
  if (fxOpIs(fxDefiningOp(value), "device.to_device"))
    value = mlirOperationGetOperand(fxDefiningOp(value), 0);
  MlirOperation op = fxDefiningOp(value);
  MlirAttribute found =
      op.ptr ? fxElement(fxAttribute(op, ofResults), mlirOpResultGetResultNumber(value))
             : fxArgumentAttribute(value, ofArgument);
  return found.ptr && !mlirAttributeIsAUnit(found) ? found : (MlirAttribute){};
}

MlirAttribute fxStridesAttribute(MlirValue value) {
  return layoutAttribute(value, "fx.strides", "fx.strides");
}

MlirAttribute fxOffsetAttribute(MlirValue value) {
  return layoutAttribute(value, "fx.offsets", "fx.offset");
}

static void copyLayoutAttribute(FxArena *arena, MlirOperation op, const char *name,
                                const MlirValue *like, MlirAttribute (*read)(MlirValue)) {
  MlirContext context = mlirOperationGetContext(op);
  intptr_t count = mlirOperationGetNumResults(op);
  MlirAttribute *elements = FX_NEW(arena, MlirAttribute, count);
  bool hasAny = false;
  for (intptr_t i = 0; i < count; i++) {
    MlirAttribute stated = read(like[i]);
    elements[i] = stated.ptr ? stated : mlirUnitAttrGet(context);
    hasAny |= stated.ptr != nullptr;
  }
  if (hasAny)
    fxSetAttribute(op, name, mlirArrayAttrGet(context, count, elements));
}

void fxCopyLayouts(FxArena *arena, MlirOperation op, const MlirValue *like) {
  copyLayoutAttribute(arena, op, "fx.strides", like, fxStridesAttribute);
  copyLayoutAttribute(arena, op, "fx.offsets", like, fxOffsetAttribute);
}

const FxSize *fxValueStrides(FxSizePool *pool, MlirValue value) {
  FxTensorType tensor;
  if (!fxReadTensorType(pool, mlirValueGetType(value), &tensor))
    return nullptr;
  FxSize *strides = FX_NEW(pool->arena, FxSize, tensor.rank);
  MlirAttribute stated = fxStridesAttribute(value);
  FxSize contiguous = fxNumber(1);
  for (size_t axis = tensor.rank; axis--;) {
    if (!fxReadExtent(pool, fxElement(stated, axis), &strides[axis]))
      strides[axis] = contiguous;
    // PyTorch counts an empty axis as 1 here.
    if (!fxSizeIs(tensor.shape[axis], 0))
      contiguous = fxSizeMul(contiguous, tensor.shape[axis]);
  }
  return strides;
}

FxSize fxValueOffset(FxSizePool *pool, MlirValue value) {
  FxSize offset;
  return fxReadExtent(pool, fxOffsetAttribute(value), &offset) ? offset : fxNumber(0);
}

double fxEstimateExtent(MlirType tensor, intptr_t axis) {
  int64_t extent = mlirShapedTypeGetDimSize(tensor, axis);
  return extent < 0 ? typicalExtent : (double)extent;
}

double fxTypeElements(MlirType type) {
  if (!mlirTypeIsARankedTensor(type))
    return 0;
  double elements = 1;
  for (intptr_t axis = 0, rank = mlirShapedTypeGetRank(type); axis < rank; axis++)
    elements *= fxEstimateExtent(type, axis);
  return elements;
}

double fxTypeBytes(MlirType type) {
  if (!mlirTypeIsARankedTensor(type))
    return 0;
  FxDtype dtype;
  bool isKnown = readDtype(mlirShapedTypeGetElementType(type), &dtype);
  return fxTypeElements(type) * (double)fxDtypeBytes(isKnown ? dtype : FX_F64);
}
