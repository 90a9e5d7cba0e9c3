#include "passes/flow.h"

#include "dialect/limits.h"
#include "support/map.h"

static constexpr ptrdiff_t nearby = 8;

typedef struct Reader {
  FxArena *arena;
  FxFlow flow;
  FxFlowValue *values;
  FxStorage *storages;
  FxFlowValue **inputs;
  FxFlowNode *lastFound;
  FxMap nodeOfOp; // Of the first `nodeOfOp.count` nodes.
  FxMap storageOfAttribute;
} Reader;

static FxFlowValue *addValue(Reader *reader, MlirValue value, FxFlowNode *producer,
                             FxStorage *shared) {
  size_t index = reader->flow.valueCount++;
  FxFlowValue *added = &reader->values[index];
  *added =
      (FxFlowValue){value, mlirValueGetType(value), producer, .storage = shared, .index = index};
  if (!shared) {
    added->storage = &reader->storages[index];
    added->storage->root = added;
  }
  return added;
}

// Most operands come from just before, or follow the last one, as in a long list. A look there
// spares the map's cache misses.
static FxFlowNode *findNode(Reader *reader, MlirOperation op, FxFlowNode *user) {
  FxFlowNode *first = reader->flow.nodes.items;
  for (ptrdiff_t back = 1; back <= nearby && back <= user - first; back++)
    if (user[-back].op.ptr == op.ptr)
      return &user[-back];
  FxFlowNode *next = reader->lastFound ? reader->lastFound + 1 : first;
  if (next->op.ptr == op.ptr)
    return next;
  for (FxFlowNode *node = first + reader->nodeOfOp.count; node < user; node++)
    *fxMapSlot(reader->arena, &reader->nodeOfOp, node->op.ptr) = node;
  return fxMapGet(&reader->nodeOfOp, op.ptr);
}

static FxFlowValue *findValue(Reader *reader, MlirValue value, FxFlowNode *user) {
  MlirOperation op = fxDefiningOp(value);
  if (!op.ptr)
    return &reader->flow.arguments.items[mlirBlockArgumentGetArgNumber(value)];
  reader->lastFound = findNode(reader, op, user);
  return &reader->lastFound->results.items[mlirOpResultGetResultNumber(value)];
}

static void readInputs(Reader *reader, FxFlowNode *node) {
  node->inputs.items = reader->inputs;
  node->inputs.count = mlirOperationGetNumOperands(node->op);
  for (size_t i = 0; i < node->inputs.count; i++)
    *reader->inputs++ = findValue(reader, mlirOperationGetOperand(node->op, (intptr_t)i), node);
}

static void readArguments(Reader *reader, MlirBlock body) {
  reader->flow.arguments.items = reader->values;
  reader->flow.arguments.count = mlirBlockGetNumArguments(body);
  for (size_t i = 0; i < reader->flow.arguments.count; i++) {
    MlirValue argument = mlirBlockGetArgument(body, (intptr_t)i);
    int64_t twin = fxIntegerOf(fxArgumentAttribute(argument, "fx.storage"), -1);
    FxStorage *shared = twin < 0 ? nullptr : reader->values[twin].storage;
    FxStorage *storage = addValue(reader, argument, nullptr, shared)->storage;
    storage->isShared = shared;
    storage->isWeight =
        (!shared || storage->isWeight) && fxArgumentAttribute(argument, "fx.weight").ptr;
  }
}

static void readGetAttr(Reader *reader, FxFlowNode *node) {
  node->side = FX_SIDE_EARLY;
  void **known = fxMapSlot(reader->arena, &reader->storageOfAttribute, fxCallTarget(node->op));
  FxStorage *storage = addValue(reader, mlirOperationGetResult(node->op, 0), node, *known)->storage;
  storage->isWeight = true;
  storage->isShared = *known;
  *known = storage;
}

// Lowered calls read sizes from types, but a claimed call takes them as values, from the host.
static bool isNeededByClaim(const FxFlowNode *node) {
  FX_EACH (result, node->results)
    FX_EACH_USE (use, result->value)
      if (fxHas(mlirOpOperandGetOwner(use), "fx.claimed"))
        return true;
  return false;
}

static bool readsOnlyEarlyValues(const FxFlowNode *node) {
  FX_EACH (input, node->inputs)
    if ((*input)->producer && (*input)->producer->side != FX_SIDE_EARLY)
      return false;
  return true;
}

static void noteOnDevice(FxFlowNode *node) {
  size_t repeats = 1;
  FX_EACH (input, node->inputs)
    repeats += (*input)->producer ? (*input)->producer->repeats : 0;
  bool floats = repeats <= fxMaxViewChain && fxIsViewNode(node) && !fxRunsInPyTorch(node->op);
  node->side = floats ? FX_SIDE_FLOATING : FX_SIDE_DEVICE;
  node->repeats = floats ? repeats : 0;
}

static void readSide(FxFlowNode *node) {
  node->lowered = fxAttribute(node->op, "fx.lowered");
  if (node->lowered.ptr || fxHas(node->op, "fx.claimed"))
    noteOnDevice(node);
  else if (fxHas(node->op, "fx.constant") && readsOnlyEarlyValues(node))
    node->side = FX_SIDE_EARLY;
  else if (fxIsSizeArithmetic(node->op) && !fxHas(node->op, "fx.reason") && !isNeededByClaim(node))
    node->side = FX_SIDE_FLOATING;
}

static FxEffect effectOf(MlirOperation call) {
  MlirAttribute effect = fxAttribute(call, "fx.effect");
  if (!effect.ptr)
    return FX_EFFECT_NONE;
  if (fxTextIs(effect, "random"))
    return FX_EFFECT_RANDOM;
  return fxTextIs(effect, "ordered") ? FX_EFFECT_ORDERED : FX_EFFECT_BARRIER;
}

static void readCall(Reader *reader, FxFlowNode *node) {
  node->effect = effectOf(node->op);
  MlirAttribute writes = fxAttribute(node->op, "fx.writes");
  node->writes = fxLength(writes) ? writes : (MlirAttribute){};
  for (size_t i = 0; fxWrittenInput(node, i); i++)
    fxWrittenInput(node, i)->storage->writerCount++;
  MlirAttribute views = fxAttribute(node->op, "fx.views");
  for (size_t i = 0; i < node->results.count; i++) {
    int64_t operand = fxIntegerOf(fxElement(views, i), -1);
    FxFlowValue *viewed = operand < 0 ? nullptr : node->inputs.items[operand];
    MlirValue result = mlirOperationGetResult(node->op, (intptr_t)i);
    addValue(reader, result, node, viewed ? viewed->storage : nullptr)->viewed = viewed;
  }
  readSide(node);
}

static void readNode(Reader *reader, FxFlowNode *node) {
  readInputs(reader, node);
  FX_EACH (input, node->inputs) {
    (*input)->useCount++;
    (*input)->storage->lastUser = node;
  }
  node->results.items = &reader->values[reader->flow.valueCount];
  node->results.count = mlirOperationGetNumResults(node->op);
  node->placement = fxCallPlacement(node->op);
  node->isCall = fxIsCall(node->op);
  if (node->isCall) {
    readCall(reader, node);
  } else if (fxOpIs(node->op, "fx.get_attr")) {
    readGetAttr(reader, node);
  } else {
    node->side = FX_SIDE_DEVICE;
    addValue(reader, mlirOperationGetResult(node->op, 0), node, nullptr);
  }
}

FxFlow fxReadFlow(FxArena *arena, MlirOperation graph) {
  MlirBlock body = fxOpBody(graph);
  size_t opCount = 0, inputCount = 0, valueCount = mlirBlockGetNumArguments(body);
  FX_EACH_OP (op, body) {
    opCount++;
    inputCount += mlirOperationGetNumOperands(op);
    valueCount += mlirOperationGetNumResults(op);
  }
  Reader reader = {arena, .flow.nodes.items = FX_NEW(arena, FxFlowNode, opCount),
                   .values = FX_NEW(arena, FxFlowValue, valueCount),
                   .storages = FX_NEW(arena, FxStorage, valueCount),
                   .inputs = FX_NEW(arena, FxFlowValue *, inputCount)};
  readArguments(&reader, body);
  FxFlowNode *node = reader.flow.nodes.items;
  FX_EACH_OP (op, body) {
    *node = (FxFlowNode){op, .index = reader.flow.nodes.count};
    if (node->index + 1 < opCount) {
      readNode(&reader, node++);
      reader.flow.nodes.count++;
    }
  }
  readInputs(&reader, node);
  FX_EACH (output, node->inputs) {
    (*output)->storage->outputCount += !(*output)->isOutput;
    (*output)->isOutput = true;
  }
  reader.flow.output = *node;
  return reader.flow;
}

FxFlowValue *fxWrittenInput(const FxFlowNode *node, size_t index) {
  int64_t operand = fxIntegerOf(fxElement(node->writes, index), -1);
  return operand < 0 ? nullptr : node->inputs.items[operand];
}

bool fxIsViewNode(const FxFlowNode *node) {
  FX_EACH (result, node->results)
    if (!result->viewed)
      return false;
  return node->results.count && fxIsPure(node);
}

FxFlowValue *fxSourceOf(FxFlowValue *value) {
  while (value->viewed && value->producer->repeats)
    value = value->viewed;
  return value;
}

void fxSetLowered(FxFlowNode *node, MlirAttribute lowered) {
  fxSetAttribute(node->op, "fx.lowered", lowered);
  node->lowered = lowered;
  noteOnDevice(node);
}

void fxKeepOnHost(FxFlowNode *node, const char *reason) {
  fxClearDeviceMarks(node->op);
  if (reason && !fxHas(node->op, "fx.reason"))
    fxSetText(node->op, "fx.reason", reason);
  node->side = FX_SIDE_HOST;
  node->lowered = (MlirAttribute){};
  node->repeats = 0;
}
