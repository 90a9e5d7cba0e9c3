// Checks the `fx.` attributes that passes rely on. Others are left alone.
#include "dialect/call.h"
#include "dialect/limits.h"
#include "dialect/shim.h"
#include "dialect/types.h"
#include "dialect/verify.h"

#include <string.h>

static bool isString(MlirAttribute value) { return value.ptr && mlirAttributeIsAString(value); }

static bool isInRange(MlirAttribute value, int64_t first, int64_t end) {
  int64_t number = fxIntegerOf(value, end);
  return first <= number && number < end;
}

static bool isExtent(MlirAttribute value) {
  if (!isString(value))
    return fxIntegerOf(value, -1) >= 0;
  FxArena arena = {};
  FxSizePool pool = {&arena};
  FxSize size;
  bool isValid = fxReadExtent(&pool, value, &size) && (size.terms || size.constant >= 0);
  fxArenaFree(&arena);
  return isValid;
}

static bool areStridesOf(MlirValue tensor, MlirAttribute strides) {
  MlirType type = mlirValueGetType(tensor);
  if (mlirAttributeIsAUnit(strides))
    return true;
  if (!mlirAttributeIsAArray(strides) || !mlirTypeIsARankedTensor(type) ||
      fxLength(strides) != (size_t)mlirShapedTypeGetRank(type))
    return false;
  for (size_t i = 0; i < fxLength(strides); i++)
    if (!isExtent(fxElement(strides, i)))
      return false;
  return true;
}

// The checks of the table below. Each gets an attribute, or element `index` of one.

static bool isStrides(MlirOperation op, size_t index, MlirAttribute value) {
  return areStridesOf(mlirOperationGetResult(op, (intptr_t)index), value);
}

static bool isOffset(MlirOperation, size_t, MlirAttribute value) {
  return mlirAttributeIsAUnit(value) || isExtent(value);
}

static bool isView(MlirOperation op, size_t, MlirAttribute value) {
  return isInRange(value, -1, mlirOperationGetNumOperands(op));
}

static bool isOperand(MlirOperation op, size_t, MlirAttribute value) {
  return isInRange(value, 0, mlirOperationGetNumOperands(op));
}

static bool isEffect(MlirOperation, size_t, MlirAttribute value) {
  return fxTextIs(value, "random") || fxTextIs(value, "ordered") || fxTextIs(value, "barrier");
}

static bool isModule(MlirOperation, size_t, MlirAttribute value) {
  return fxLength(value) == 2 && isString(fxElement(value, 0)) && isString(fxElement(value, 1));
}

static bool isScope(MlirOperation, size_t index, MlirAttribute value) {
  MlirAttribute inlined = fxEntry(value, "inlined");
  return index < fxMaxNesting && fxEntry(value, "scope").ptr && isString(fxEntry(value, "path")) &&
         isString(fxEntry(value, "class")) && (!inlined.ptr || isString(inlined));
}

static bool isText(MlirOperation, size_t, MlirAttribute value) { return isString(value); }

static bool isReference(MlirOperation, size_t, MlirAttribute value) {
  return mlirAttributeIsAFlatSymbolRef(value);
}

static bool isId(MlirOperation, size_t, MlirAttribute value) { return fxIntegerOf(value, -1) >= 0; }

static bool isVersion(MlirOperation op, size_t, MlirAttribute value) {
  return value.ptr == fxMakeVersion(mlirOperationGetContext(op)).ptr;
}

static bool isAnything(MlirOperation, size_t, MlirAttribute) { return true; }

typedef struct Rule {
  const char *name;
  enum { SINGLE, LIST, PER_RESULT } form;
  bool (*check)(MlirOperation op, size_t index, MlirAttribute value);
  const char *expected;
  bool isForCalls;
} Rule;

static const Rule rules[] = {
    {"fx.id", SINGLE, isId, "a number that is not negative"},
    {"fx.strides", PER_RESULT, isStrides, "for each result a stride for each axis, or unit"},
    {"fx.offsets", PER_RESULT, isOffset, "an offset for each result"},
    {"fx.views", PER_RESULT, isView, "for each result an operand's number, or -1"},
    {"fx.modules", LIST, isModule, "a list of [path, class] pairs"},
    {"fx.lowered", SINGLE, isReference, "a graph's name", true},
    {"fx.body", SINGLE, isReference, "a graph's name", true},
    {"fx.reason", SINGLE, isText, "a string", true},
    {"fx.writes", LIST, isOperand, "a list of operands' numbers", true},
    {"fx.effect", SINGLE, isEffect, "\"random\", \"ordered\" or \"barrier\"", true},
    {"fx.preserved", LIST, isScope, "a list of dictionaries with a scope, a path and a class",
     true},
    {"fx.class", SINGLE, isText, "a string", true},
    {"fx.version", SINGLE, isVersion, "#fx.version<1>; for a newer format, upgrade fxmlir"},
    {"fx.claimed", SINGLE, isAnything, .isForCalls = true},
    {"fx.constant", SINGLE, isAnything, .isForCalls = true},
};

static bool obeys(MlirOperation op, const Rule *rule, MlirAttribute value) {
  if (rule->form == SINGLE)
    return rule->check(op, 0, value);
  size_t length = fxLength(value);
  if (!mlirAttributeIsAArray(value) ||
      (rule->form == PER_RESULT && length != (size_t)mlirOperationGetNumResults(op)))
    return false;
  for (size_t i = 0; i < length; i++)
    if (!rule->check(op, i, fxElement(value, i)))
      return false;
  return true;
}

bool fxVerifyAttribute(MlirOperation op, const char *name, MlirAttribute value) {
  if (!strcmp(name, "fx.annotation"))
    return fxVerifyAnnotation(op, value);
  for (const Rule *rule = rules; rule < rules + FX_COUNT(rules); rule++)
    if (!strcmp(name, rule->name)) {
      if (rule->isForCalls && !fxIsCall(op))
        return fxOpError(op, "%s belongs on a call, not on %s", name, fxOpName(op));
      return obeys(op, rule, value) || fxOpError(op, "%s must be %s", name, rule->expected);
    }
  return true;
}

bool fxVerifyAnnotation(MlirOperation op, MlirAttribute annotation) {
  if (!mlirAttributeIsADictionary(annotation))
    return fxOpError(op, "fx.annotation must be a dictionary");
  MlirAttribute placement = fxEntry(annotation, "placement");
  if (!placement.ptr || fxAnnotationPlacement(annotation) != FX_PLACEMENT_FREE)
    return true;
  return fxOpError(op, "placement must be \"host\", \"device\" or \"constant\", not \"%s\"",
                   isString(placement) ? fxTextOf(placement) : "something other than a string");
}

bool fxVerifyArgumentAttributes(MlirOperation graph) {
  MlirBlock body = fxOpBody(graph);
  for (intptr_t i = 0; i < mlirBlockGetNumArguments(body); i++) {
    MlirValue argument = mlirBlockGetArgument(body, i);
    MlirAttribute strides = fxStridesAttribute(argument), offset = fxOffsetAttribute(argument);
    MlirAttribute storage = fxArgumentAttribute(argument, "fx.storage");
    if (strides.ptr && !areStridesOf(argument, strides))
      return fxOpError(graph, "fx.strides of argument %td must be a stride for each axis", i);
    if (offset.ptr && !isExtent(offset))
      return fxOpError(graph, "fx.offset of argument %td must be an offset", i);
    if (storage.ptr && !isInRange(storage, 0, i))
      return fxOpError(graph, "fx.storage of argument %td must be an earlier argument's number", i);
  }
  return true;
}
