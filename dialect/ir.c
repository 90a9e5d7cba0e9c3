#include "dialect/ir.h"

#include <mlir-c/Diagnostics.h>

const char *fxOpName(MlirOperation op) { return mlirIdentifierStr(mlirOperationGetName(op)).data; }

MlirBlock fxOpBody(MlirOperation op) {
  return mlirRegionGetFirstBlock(mlirOperationGetRegion(op, 0));
}

static FxValues newValues(FxArena *arena, intptr_t count) {
  return (FxValues){FX_NEW(arena, MlirValue, count), count, count};
}

FxValues fxOperands(FxArena *arena, MlirOperation op) {
  FxValues values = newValues(arena, mlirOperationGetNumOperands(op));
  FX_EACH (value, values)
    *value = mlirOperationGetOperand(op, value - values.items);
  return values;
}

FxValues fxResults(FxArena *arena, MlirOperation op) {
  FxValues values = newValues(arena, mlirOperationGetNumResults(op));
  FX_EACH (value, values)
    *value = mlirOperationGetResult(op, value - values.items);
  return values;
}

FxValues fxBlockArguments(FxArena *arena, MlirBlock block) {
  FxValues values = newValues(arena, mlirBlockGetNumArguments(block));
  FX_EACH (value, values)
    *value = mlirBlockGetArgument(block, value - values.items);
  return values;
}

MlirOperation fxDefiningOp(MlirValue value) {
  return mlirValueIsAOpResult(value) ? mlirOpResultGetOwner(value) : (MlirOperation){};
}

bool fxIsUsed(MlirValue value) { return !mlirOpOperandIsNull(mlirValueGetFirstUse(value)); }

void fxSetUse(MlirOpOperand use, MlirValue value) {
  mlirOperationSetOperand(mlirOpOperandGetOwner(use), mlirOpOperandGetOperandNumber(use), value);
}

void fxSetAttribute(MlirOperation op, const char *name, MlirAttribute value) {
  if (value.ptr)
    mlirOperationSetAttributeByName(op, fxString(name), value);
  else if (fxHas(op, name))
    mlirOperationRemoveAttributeByName(op, fxString(name));
}

void fxSetText(MlirOperation op, const char *name, const char *text) {
  fxSetAttribute(op, name, fxMakeText(mlirOperationGetContext(op), text));
}

void fxSetFlag(MlirOperation op, const char *name) {
  fxSetAttribute(op, name, mlirUnitAttrGet(mlirOperationGetContext(op)));
}

const char *fxTextOf(MlirAttribute attribute) {
  MlirStringRef text;
  if (attribute.ptr && mlirAttributeIsAString(attribute))
    text = mlirStringAttrGetValue(attribute);
  else if (attribute.ptr && mlirAttributeIsAFlatSymbolRef(attribute))
    text = mlirFlatSymbolRefAttrGetValue(attribute);
  else
    return nullptr;
  return text.length ? text.data : "";
}

bool fxTextIs(MlirAttribute attribute, const char *text) {
  return attribute.ptr && mlirAttributeIsAString(attribute) &&
         mlirStringRefEqual(mlirStringAttrGetValue(attribute), fxString(text));
}

int64_t fxIntegerOf(MlirAttribute attribute, int64_t otherwise) {
  if (!attribute.ptr || !mlirAttributeIsAInteger(attribute))
    return otherwise;
  if (mlirAttributeIsABool(attribute))
    return mlirBoolAttrGetValue(attribute);
  MlirType type = mlirAttributeGetType(attribute);
  if (mlirTypeIsAIndex(type))
    return mlirIntegerAttrGetValueInt(attribute);
  if (mlirIntegerTypeGetWidth(type) > 64 || mlirIntegerTypeGetWidth(type) == 0)
    return otherwise;
  return mlirIntegerTypeIsUnsigned(type) ? (int64_t)mlirIntegerAttrGetValueUInt(attribute)
                                         : mlirIntegerAttrGetValueInt(attribute);
}

size_t fxLength(MlirAttribute array) {
  return array.ptr && mlirAttributeIsAArray(array) ? mlirArrayAttrGetNumElements(array) : 0;
}

MlirAttribute fxElement(MlirAttribute array, size_t index) {
  return index < fxLength(array) ? mlirArrayAttrGetElement(array, (intptr_t)index)
                                 : (MlirAttribute){};
}

MlirAttribute fxEntry(MlirAttribute dictionary, const char *key) {
  return dictionary.ptr && mlirAttributeIsADictionary(dictionary)
             ? mlirDictionaryAttrGetElementByName(dictionary, fxString(key))
             : (MlirAttribute){};
}

MlirAttribute fxMakeText(MlirContext context, const char *text) {
  return mlirStringAttrGet(context, fxString(text));
}

MlirAttribute fxMakeInteger(MlirContext context, int64_t value) {
  return mlirIntegerAttrGet(mlirIntegerTypeGet(context, 64), value);
}

MlirNamedAttribute fxNamed(const char *name, MlirAttribute value) {
  return (MlirNamedAttribute){mlirIdentifierGet(mlirAttributeGetContext(value), fxString(name)),
                              value};
}

MlirAttribute fxMergeDictionaries(FxArena *arena, MlirAttribute outer, MlirAttribute inner) {
  if (!outer.ptr || !inner.ptr)
    return outer.ptr ? outer : inner;
  FX_VECTOR(MlirNamedAttribute) merged = {};
  for (intptr_t i = 0; i < mlirDictionaryAttrGetNumElements(inner); i++)
    FX_PUSH(arena, merged, mlirDictionaryAttrGetElement(inner, i));
  for (intptr_t i = 0; i < mlirDictionaryAttrGetNumElements(outer); i++) {
    MlirNamedAttribute entry = mlirDictionaryAttrGetElement(outer, i);
    if (!mlirDictionaryAttrGetElementByName(inner, mlirIdentifierStr(entry.name)).ptr)
      FX_PUSH(arena, merged, entry);
  }
  return mlirDictionaryAttrGet(mlirAttributeGetContext(inner), (intptr_t)merged.count,
                               merged.items);
}

MlirOperation fxCreateOp(MlirBlock block, FxNewOp op) {
  MlirOperationState state = mlirOperationStateGet(fxString(op.name), op.location);
  if (op.operandCount)
    mlirOperationStateAddOperands(&state, (intptr_t)op.operandCount, op.operands);
  if (op.resultCount)
    mlirOperationStateAddResults(&state, (intptr_t)op.resultCount, op.resultTypes);
  if (op.body.ptr) {
    MlirRegion region = mlirRegionCreate();
    mlirRegionAppendOwnedBlock(region, op.body);
    mlirOperationStateAddOwnedRegions(&state, 1, &region);
  }
  MlirOperation created = mlirOperationCreate(&state);
  // In the state they would become a dictionary, which the context keeps for ever.
  for (const MlirNamedAttribute *named = op.attributes; op.attributeCount--; named++)
    mlirOperationSetAttributeByName(created, mlirIdentifierStr(named->name), named->attribute);
  if (block.ptr)
    mlirBlockAppendOwnedOperation(block, created);
  return created;
}

MlirType *fxTypesOf(FxArena *arena, FxValues values) {
  MlirType *types = FX_NEW(arena, MlirType, values.count);
  for (size_t i = 0; i < values.count; i++)
    types[i] = mlirValueGetType(values.items[i]);
  return types;
}

bool fxOpError(MlirOperation op, const char *format, ...) {
  FxArena arena = {};
  va_list arguments;
  va_start(arguments, format);
  mlirEmitError(mlirOperationGetLocation(op), fxArenaFormatList(&arena, format, arguments));
  va_end(arguments);
  fxArenaFree(&arena);
  return false;
}

void fxPrinterAppend(MlirStringRef piece, void *printer) {
  FxPrinter *self = printer;
  fxTextAppend(self->arena, &self->text, piece.data, piece.length);
}

const char *fxTypeText(FxArena *arena, MlirType type) {
  FxPrinter printer = {arena};
  mlirTypePrint(type, fxPrinterAppend, &printer);
  return printer.text.items;
}

const char *fxSourceLine(FxArena *arena, MlirLocation location) {
  return basename(fxFullSourceLine(arena, location));
}

const char *fxFullSourceLine(FxArena *arena, MlirLocation location) {
  while (mlirLocationIsAName(location) || mlirLocationIsACallSite(location))
    location = mlirLocationIsAName(location) ? mlirLocationNameGetChildLoc(location)
                                             : mlirLocationCallSiteGetCallee(location);
  if (!mlirLocationIsAFileLineColRange(location))
    return "";
  MlirStringRef path = mlirIdentifierStr(mlirLocationFileLineColRangeGetFilename(location));
  return fxArenaFormat(arena, "%s:%d", path.length ? path.data : "",
                       mlirLocationFileLineColRangeGetStartLine(location));
}
