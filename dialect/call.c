#include "dialect/call.h"

#include "dialect/limits.h"
#include "dialect/shim.h"

#include <string.h>

bool fxIsCall(MlirOperation op) {
  return op.ptr && !strncmp(fxOpName(op), "fx.call_", strlen("fx.call_"));
}

bool fxIsStep(MlirOperation op) {
  return fxOpIs(op, "device.launch") || fxOpIs(op, "device.host_call") ||
         fxOpIs(op, "device.to_device") || fxOpIs(op, "device.to_host");
}

bool fxIsComputeOp(MlirOperation op) {
  return op.ptr && !strncmp(fxOpName(op), "device.", strlen("device.")) && !fxIsStep(op);
}

bool fxIsDeviceView(MlirOperation op) {
  return fxOpIs(op, "device.reshape") || fxOpIs(op, "device.transpose") ||
         fxOpIs(op, "device.broadcast") || fxOpIs(op, "device.slice");
}

const char *fxCallTarget(MlirOperation call) { return fxTextOf(fxAttribute(call, "target")); }

static FxArgument readArgument(FxArena *arena, MlirAttribute attribute);

static FxArgument *readItems(FxArena *arena, MlirAttribute array) {
  FxArgument *items = FX_NEW(arena, FxArgument, fxLength(array));
  for (size_t i = 0; i < fxLength(array); i++)
    items[i] = readArgument(arena, fxElement(array, i));
  return items;
}

static FxArgument readArgument(FxArena *arena, MlirAttribute attribute) {
  if (mlirAttributeIsABool(attribute))
    return (FxArgument){FX_ARGUMENT_BOOL, .integer = fxIntegerOf(attribute, 0)};
  if (mlirAttributeIsAInteger(attribute))
    return mlirTypeIsAIndex(mlirAttributeGetType(attribute))
               ? (FxArgument){FX_ARGUMENT_OPERAND, .operand = fxIntegerOf(attribute, 0)}
               : (FxArgument){FX_ARGUMENT_INTEGER, .integer = fxIntegerOf(attribute, 0)};
  if (mlirAttributeIsAFloat(attribute))
    return (FxArgument){FX_ARGUMENT_REAL, .real = mlirFloatAttrGetValueDouble(attribute)};
  if (mlirAttributeIsAString(attribute))
    return (FxArgument){FX_ARGUMENT_TEXT, .text = fxTextOf(attribute),
                        .count = mlirStringAttrGetValue(attribute).length};
  if (mlirAttributeIsAArray(attribute))
    return (FxArgument){FX_ARGUMENT_LIST, .count = fxLength(attribute),
                        .items = readItems(arena, attribute)};
  if (!mlirAttributeIsADictionary(attribute))
    return (FxArgument){FX_ARGUMENT_NONE};
  MlirNamedAttribute tagged = mlirDictionaryAttrGetElement(attribute, 0);
  return (FxArgument){FX_ARGUMENT_TAGGED, .text = mlirIdentifierStr(tagged.name).data,
                      .count = fxLength(tagged.attribute),
                      .items = readItems(arena, tagged.attribute)};
}

FxArgument fxCallArguments(FxArena *arena, MlirOperation call) {
  MlirAttribute args = fxAttribute(call, "args");
  if (!args.ptr) {
    size_t count = mlirOperationGetNumOperands(call);
    FxArgument *items = FX_NEW(arena, FxArgument, count);
    for (size_t i = 0; i < count; i++)
      items[i] = (FxArgument){FX_ARGUMENT_OPERAND, .operand = i};
    return (FxArgument){FX_ARGUMENT_LIST, .count = count, .items = items};
  }
  FxArgument *items = readItems(arena, args);
  MlirAttribute keywords = fxAttribute(call, "keywords");
  for (size_t i = 0; i < fxLength(keywords); i++)
    items[fxLength(args) - fxLength(keywords) + i].keyword = fxTextOf(fxElement(keywords, i));
  return (FxArgument){FX_ARGUMENT_LIST, .count = fxLength(args), .items = items};
}

FxPlacement fxAnnotationPlacement(MlirAttribute annotation) {
  MlirAttribute placement = fxEntry(annotation, "placement");
  if (fxTextIs(placement, "host"))
    return FX_PLACEMENT_HOST;
  if (fxTextIs(placement, "device"))
    return FX_PLACEMENT_DEVICE;
  return fxTextIs(placement, "constant") ? FX_PLACEMENT_CONSTANT : FX_PLACEMENT_FREE;
}

FxPlacement fxCallPlacement(MlirOperation call) {
  return fxAnnotationPlacement(fxAttribute(call, "fx.annotation"));
}

void fxAnnotateOp(FxArena *arena, MlirOperation op, MlirAttribute around) {
  if (around.ptr)
    fxSetAttribute(op, "fx.annotation",
                   fxMergeDictionaries(arena, around, fxAttribute(op, "fx.annotation")));
}

bool fxCallHasEffects(MlirOperation call) {
  return fxHas(call, "fx.effect") || fxLength(fxAttribute(call, "fx.writes"));
}

bool fxIsSizeArithmetic(MlirOperation op) {
  intptr_t count = mlirOperationGetNumResults(op);
  for (intptr_t i = 0; i < count; i++)
    if (!fxSizeTypeExpression(mlirValueGetType(mlirOperationGetResult(op, i))).ptr)
      return false;
  return count && fxIsCall(op) && !fxCallHasEffects(op);
}

bool fxRunsInPyTorch(MlirOperation call) { return fxTextIs(fxAttribute(call, "fx.claimed"), "fx"); }

void fxClearDeviceMarks(MlirOperation call) {
  fxSetAttribute(call, "fx.lowered", (MlirAttribute){});
  fxSetAttribute(call, "fx.claimed", (MlirAttribute){});
}

MlirOperation fxCloneForHost(MlirOperation call) {
  MlirOperation copy = mlirOperationClone(call);
  fxClearDeviceMarks(copy);
  fxSetAttribute(copy, "fx.id", (MlirAttribute){});
  fxSetAttribute(copy, "fx.reason", (MlirAttribute){});
  return copy;
}

MlirValue fxViewedOperand(MlirValue value) {
  MlirOperation op = fxDefiningOp(value);
  if (!op.ptr)
    return (MlirValue){};
  MlirAttribute views = fxAttribute(op, "fx.views");
  int64_t operand = fxIntegerOf(fxElement(views, mlirOpResultGetResultNumber(value)), -1);
  return operand >= 0 && (fxIsCall(op) || fxOpIs(op, "device.host_call"))
             ? mlirOperationGetOperand(op, operand)
             : (MlirValue){};
}

static MlirOperation ownerOfArgument(MlirValue argument) {
  return mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(argument));
}

// The value that `value` is another name for or a view of, or null.
static MlirValue originOf(MlirValue value) {
  MlirOperation op = fxDefiningOp(value);
  if (op.ptr)
    return fxIsDeviceView(op) || fxOpIs(op, "device.to_device") ? mlirOperationGetOperand(op, 0)
                                                                : fxViewedOperand(value);
  op = ownerOfArgument(value);
  return fxOpIs(op, "device.launch") || fxOpIs(op, "fx.annotate")
             ? mlirOperationGetOperand(op, mlirBlockArgumentGetArgNumber(value))
             : (MlirValue){};
}

static bool isWeightItself(MlirValue value) {
  MlirOperation op = fxDefiningOp(value);
  if (!op.ptr)
    return fxArgumentAttribute(value, "fx.weight").ptr &&
           !fxArgumentAttribute(value, "fx.written").ptr;
  if (fxOpIs(op, "fx.get_attr"))
    return !fxHas(op, "fx.written");
  return fxHas(op, fxOpIs(op, "device.host_call") ? "constant" : "fx.constant");
}

bool fxIsWeight(MlirValue value) {
  // The bound keeps callers linear on an endless chain of views.
  for (int step = 0; value.ptr && step < fxMaxViewChain; step++, value = originOf(value))
    if (isWeightItself(value))
      return true;
  return false;
}

MlirAttribute fxArgumentAttribute(MlirValue value, const char *name) {
  if (!mlirValueIsABlockArgument(value) || !fxOpIs(ownerOfArgument(value), "fx.graph"))
    return (MlirAttribute){};
  MlirAttribute all = fxAttribute(ownerOfArgument(value), "arg_attrs");
  return fxEntry(fxElement(all, mlirBlockArgumentGetArgNumber(value)), name);
}
