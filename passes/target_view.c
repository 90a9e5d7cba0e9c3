#include "passes/target_view.h"

#include "dialect/call.h"

#include <string.h>

typedef FX_VECTOR(FxAttribute) Attributes;

static FxExtent viewSize(FxViewer *viewer, FxSize size);

static void viewSymbol(const FxAtom *atom, void *data) {
  FxViewer *viewer = data;
  if (atom->kind == FX_SYMBOL)
    viewSize(viewer, fxSizeOfAtom(viewer->pool, atom));
}

static FxExtent viewSize(FxViewer *viewer, FxSize size) {
  if (fxSizeIsNumber(size) && size.constant >= 0)
    return size.constant;
  void **slot = fxMapSlotBytes(viewer->arena, &viewer->extents, &size, sizeof size);
  if (*slot)
    return *(FxExtent *)*slot;
  FxExtent extent = ~(FxExtent)viewer->sizes.count;
  *slot = fxArenaCopy(viewer->arena, &extent, sizeof extent);
  FX_PUSH(viewer->arena, viewer->sizes, size);
  FX_PUSH(viewer->arena, viewer->sizeTexts, fxSizePrint(viewer->arena, size));
  fxSizeVisit(size, viewSymbol, viewer);
  return extent;
}

const FxExtent *fxViewSizes(FxViewer *viewer, const FxSize *sizes, size_t count) {
  FxExtent *extents = FX_NEW(viewer->arena, FxExtent, count);
  for (size_t i = 0; i < count; i++)
    extents[i] = viewSize(viewer, sizes[i]);
  return extents;
}

const FxValue *fxViewValue(FxViewer *viewer, MlirValue value) {
  FxValue *view = fxMapGet(&viewer->values, value.ptr);
  FxTensorType type;
  if (view || !fxReadTensorType(viewer->pool, mlirValueGetType(value), &type))
    return view;
  view = FX_NEW(viewer->arena, FxValue, 1);
  *view = (FxValue){viewer->valueCount++, type.dtype, type.rank,
                    fxViewSizes(viewer, type.shape, type.rank), fxIsWeight(value)};
  *fxMapSlot(viewer->arena, &viewer->values, value.ptr) = view;
  return view;
}

// Leaves out sizes, which a target finds among the attributes. Null if any other is no tensor.
static const FxValue *const *viewValues(FxViewer *viewer, FxValues values, size_t *count) {
  const FxValue **views = FX_NEW(viewer->arena, const FxValue *, values.count);
  FX_EACH (value, values) {
    FxSize size;
    views[*count] = fxViewValue(viewer, *value);
    if (views[*count])
      ++*count;
    else if (!fxReadSizeType(viewer->pool, mlirValueGetType(*value), &size))
      return nullptr;
  }
  return views;
}

static FxAttribute viewAttribute(FxViewer *viewer, MlirAttribute attribute, bool isHint);

static FxAttribute viewData(FxViewer *viewer, MlirAttribute dense) {
  FxTensorType type;
  if (!fxReadTensorType(viewer->pool, mlirAttributeGetType(dense), &type))
    return (FxAttribute){};
  // A splat is its one element: written out, a few bytes of IR could fill the memory.
  if (mlirDenseElementsAttrIsSplat(dense))
    return viewAttribute(viewer, mlirDenseElementsAttrGetSplatValue(dense), false);
  size_t count = (size_t)mlirElementsAttrGetNumElements(dense);
  FxAttribute view = {.kind = FX_ATTRIBUTE_DATA,
                      count * fxDtypeBytes(type.dtype),
                      .data = mlirDenseElementsAttrGetRawData(dense)};
  if (type.dtype != FX_BOOL)
    return view;
  bool *unpacked = FX_NEW(viewer->arena, bool, count); // MLIR packs booleans into bits.
  for (size_t i = 0; i < count; i++)
    unpacked[i] = mlirDenseElementsAttrGetBoolValue(dense, (intptr_t)i);
  view.data = unpacked;
  return view;
}

static FxAttribute viewList(FxViewer *viewer, MlirAttribute array) {
  size_t count = (size_t)mlirDenseArrayGetNumElements(array);
  int64_t *integers = FX_NEW(viewer->arena, int64_t, count);
  for (size_t i = 0; i < count; i++)
    integers[i] = mlirDenseI64ArrayGetElement(array, (intptr_t)i);
  return (FxAttribute){.kind = FX_ATTRIBUTE_LIST, count, .integers = integers};
}

// Numbers alone make a list, unless the op defines the attribute as extents.
static FxAttribute viewSizeList(FxViewer *viewer, const FxSize *sizes, size_t count,
                                bool isExtents) {
  int64_t *numbers = FX_NEW(viewer->arena, int64_t, count);
  for (size_t i = 0; i < count; i++) {
    numbers[i] = sizes[i].constant;
    isExtents |= !fxSizeIsNumber(sizes[i]);
  }
  return (FxAttribute){.kind = isExtents ? FX_ATTRIBUTE_EXTENTS : FX_ATTRIBUTE_LIST,
                       count,
                       .integers = isExtents ? fxViewSizes(viewer, sizes, count) : numbers};
}

static FxAttribute viewMixedArray(FxViewer *viewer, MlirAttribute array, bool isHint) {
  size_t count = fxLength(array);
  FxAttribute *items = FX_NEW(viewer->arena, FxAttribute, count);
  for (size_t i = 0; i < count; i++)
    items[i] = viewAttribute(viewer, fxElement(array, i), isHint);
  return (FxAttribute){.kind = FX_ATTRIBUTE_ITEMS, count, .items = items};
}

static FxAttribute viewArray(FxViewer *viewer, MlirAttribute array, bool isHint) {
  size_t count = fxLength(array);
  FxSize *sizes = FX_NEW(viewer->arena, FxSize, count);
  for (size_t i = 0; i < count; i++) {
    MlirAttribute item = fxElement(array, i);
    bool isOther = isHint && (fxTextOf(item) || mlirAttributeIsABool(item));
    if (isOther || !fxReadExtent(viewer->pool, item, &sizes[i]))
      return viewMixedArray(viewer, array, isHint);
  }
  return viewSizeList(viewer, sizes, count, !isHint);
}

static FxAttribute viewAttribute(FxViewer *viewer, MlirAttribute attribute, bool isHint) {
  if (mlirAttributeIsABool(attribute))
    return (FxAttribute){.kind = FX_ATTRIBUTE_BOOL, .integer = mlirBoolAttrGetValue(attribute)};
  if (mlirAttributeIsAInteger(attribute))
    return (FxAttribute){.kind = FX_ATTRIBUTE_INTEGER, .integer = fxIntegerOf(attribute, 0)};
  if (mlirAttributeIsAFloat(attribute))
    return (FxAttribute){.kind = FX_ATTRIBUTE_REAL, .real = mlirFloatAttrGetValueDouble(attribute)};
  if (fxTextOf(attribute))
    return (FxAttribute){.kind = FX_ATTRIBUTE_TEXT, .text = fxTextOf(attribute)};
  if (mlirAttributeIsADenseI64Array(attribute))
    return viewList(viewer, attribute);
  if (mlirAttributeIsAArray(attribute))
    return viewArray(viewer, attribute, isHint);
  return mlirAttributeIsADenseElements(attribute) ? viewData(viewer, attribute) : (FxAttribute){};
}

static void addNamed(FxViewer *viewer, Attributes *attributes, MlirNamedAttribute named,
                     bool isHint) {
  FxAttribute view = viewAttribute(viewer, named.attribute, isHint);
  view.name = mlirIdentifierStr(named.name).data;
  FX_PUSH(viewer->arena, *attributes, view);
}

static Attributes viewHints(FxViewer *viewer, MlirOperation op) {
  Attributes hints = {};
  MlirAttribute annotation = fxAttribute(op, "fx.annotation");
  for (intptr_t i = 0; annotation.ptr && i < mlirDictionaryAttrGetNumElements(annotation); i++)
    addNamed(viewer, &hints, mlirDictionaryAttrGetElement(annotation, i), true);
  return hints;
}

static void viewProperties(FxViewer *viewer, MlirOperation op, Attributes *attributes) {
  for (intptr_t i = 0, count = mlirOperationGetNumAttributes(op); i < count; i++) {
    MlirNamedAttribute named = mlirOperationGetAttribute(op, i);
    if (!strchr(mlirIdentifierStr(named.name).data, '.'))
      addNamed(viewer, attributes, named, false);
  }
}

static bool readSize(FxViewer *viewer, MlirOperation call, const FxArgument *argument,
                     FxSize *size) {
  if (argument->kind != FX_ARGUMENT_OPERAND) {
    *size = fxNumber(argument->integer);
    return argument->kind == FX_ARGUMENT_INTEGER || argument->kind == FX_ARGUMENT_BOOL;
  }
  MlirValue operand = mlirOperationGetOperand(call, (intptr_t)argument->operand);
  return fxReadSizeType(viewer->pool, mlirValueGetType(operand), size);
}

typedef enum Role { ROLE_ATTRIBUTE, ROLE_INPUTS, ROLE_UNKNOWN } Role;

static Role viewArgument(FxViewer *viewer, MlirOperation call, const FxArgument *argument,
                         FxAttribute *view);

static Role viewMixedItems(FxViewer *viewer, MlirOperation call, const FxArgument *items,
                           size_t count, FxAttribute *view) {
  FxAttribute *views = FX_NEW(viewer->arena, FxAttribute, count);
  for (size_t i = 0; i < count; i++)
    if (viewArgument(viewer, call, &items[i], &views[i]) != ROLE_ATTRIBUTE)
      return ROLE_UNKNOWN;
  *view = (FxAttribute){.kind = FX_ATTRIBUTE_ITEMS, count, .items = views};
  return ROLE_ATTRIBUTE;
}

// Tensors are inputs, and a list without any is an attribute.
static Role viewItems(FxViewer *viewer, MlirOperation call, const FxArgument *items, size_t count,
                      FxAttribute *view) {
  FxSize *sizes = FX_NEW(viewer->arena, FxSize, count);
  size_t sizeCount = 0, tensorCount = 0;
  for (size_t i = 0; i < count; i++)
    if (readSize(viewer, call, &items[i], &sizes[i]))
      sizeCount++;
    else
      tensorCount += items[i].kind == FX_ARGUMENT_OPERAND;
  if (sizeCount < count)
    return tensorCount == count ? ROLE_INPUTS : viewMixedItems(viewer, call, items, count, view);
  *view = viewSizeList(viewer, sizes, count, false);
  return ROLE_ATTRIBUTE;
}

static Role viewArgument(FxViewer *viewer, MlirOperation call, const FxArgument *argument,
                         FxAttribute *view) {
  // One such as dtype("float32") is its text.
  if (argument->kind == FX_ARGUMENT_TAGGED && argument->count == 1 &&
      argument->items->kind == FX_ARGUMENT_TEXT)
    argument = argument->items;
  switch (argument->kind) {
  case FX_ARGUMENT_OPERAND:
    return viewItems(viewer, call, argument, 1, view);
  case FX_ARGUMENT_TAGGED:
    if (strcmp(argument->text, "tuple") != 0)
      return ROLE_UNKNOWN;
    [[fallthrough]];
  case FX_ARGUMENT_LIST:
    return viewItems(viewer, call, argument->items, argument->count, view);
  case FX_ARGUMENT_BOOL:
    *view = (FxAttribute){.kind = FX_ATTRIBUTE_BOOL, .integer = argument->integer};
    break;
  case FX_ARGUMENT_INTEGER:
    *view = (FxAttribute){.kind = FX_ATTRIBUTE_INTEGER, .integer = argument->integer};
    break;
  case FX_ARGUMENT_REAL:
    *view = (FxAttribute){.kind = FX_ATTRIBUTE_REAL, .real = argument->real};
    break;
  case FX_ARGUMENT_TEXT:
    *view = (FxAttribute){.kind = FX_ATTRIBUTE_TEXT, .text = argument->text};
    break;
  case FX_ARGUMENT_NONE:
    break;
  }
  return ROLE_ATTRIBUTE;
}

static bool viewArguments(FxViewer *viewer, MlirOperation call, Attributes *attributes) {
  FxArgument arguments = fxCallArguments(viewer->arena, call);
  for (size_t i = 0; i < arguments.count; i++) {
    const FxArgument *argument = &arguments.items[i];
    FxAttribute view = {};
    Role role = viewArgument(viewer, call, argument, &view);
    if (role == ROLE_UNKNOWN)
      return false;
    view.name = argument->keyword ? argument->keyword : fxArenaFormat(viewer->arena, "%zu", i);
    if (role == ROLE_ATTRIBUTE)
      FX_PUSH(viewer->arena, *attributes, view);
  }
  return true;
}

// Gives values of a call's body the views that `outer` has for the call's own values.
static void shareViews(FxViewer *viewer, const FxMap *outer, FxValues ofBody, FxValues ofCall) {
  for (size_t i = 0; i < ofBody.count; i++) {
    void **slot = fxMapSlot(viewer->arena, &viewer->values, ofBody.items[i].ptr);
    if (!*slot)
      *slot = fxMapGet(outer, ofCall.items[i].ptr);
  }
}

// Leaves the steps out if one of them cannot be expressed.
static void viewSteps(FxViewer *viewer, MlirOperation call, FxOp *view) {
  MlirOperation graph = fxReferencedGraph(viewer->graphs, call, "fx.body");
  if (!graph.ptr)
    return;
  FxArena *arena = viewer->arena;
  MlirBlock body = fxOpBody(graph);
  // Calls may share a body, so each has its own views of the body's values.
  FxMap outer = viewer->values;
  viewer->values = (FxMap){};
  shareViews(viewer, &outer, fxBlockArguments(arena, body), fxOperands(arena, call));
  shareViews(viewer, &outer, fxOperands(arena, mlirBlockGetTerminator(body)),
             fxResults(arena, call));
  FX_VECTOR(const FxOp *) steps = {};
  bool isWhole = true;
  FX_EACH_OP (op, body) {
    if (fxOpIs(op, "fx.output"))
      break;
    const FxOp *step = fxIsCall(op) ? fxViewOp(viewer, op) : nullptr;
    isWhole &= step != nullptr;
    FX_PUSH(arena, steps, step);
  }
  viewer->values = outer;
  view->steps = steps.items;
  view->stepCount = isWhole ? steps.count : 0;
}

const FxOp *fxViewOp(FxViewer *viewer, MlirOperation op) {
  FxArena *arena = viewer->arena;
  FxOp *view = FX_NEW(arena, FxOp, 1);
  FxValues results = fxResults(arena, op);
  view->name = fxOpName(op);
  view->source = fxSourceLine(arena, mlirOperationGetLocation(op));
  view->inputs = viewValues(viewer, fxOperands(arena, op), &view->inputCount);
  view->results = viewValues(viewer, results, &view->resultCount);
  if (!view->inputs || !view->results || view->resultCount != results.count)
    return nullptr;

  Attributes attributes = {}, hints = viewHints(viewer, op);
  if (!fxIsCall(op))
    viewProperties(viewer, op, &attributes);
  else if (viewArguments(viewer, op, &attributes))
    view->name = fxCallTarget(op);
  else
    return nullptr;
  const char *class = fxTextOf(fxAttribute(op, "fx.class"));
  if (class) {
    if (strcmp(class, view->name) != 0)
      FX_PUSH(arena, attributes, (FxAttribute){"path", FX_ATTRIBUTE_TEXT, .text = view->name});
    view->name = class;
    viewSteps(viewer, op, view);
  }
  view->attributes = attributes.items;
  view->attributeCount = attributes.count;
  view->hints = hints.items;
  view->hintCount = hints.count;
  return view;
}
