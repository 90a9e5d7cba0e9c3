// Does what `fx-place` does, then tries to lower each call that is left, by its rule or its body.
//
// Afterwards a call has `fx.lowered`, `fx.claimed` or `fx.reason`, or is size arithmetic. The calls
// themselves stay, so later passes can take them back.
#include "passes/aten/lower.h"
#include "dialect/types.h"
#include "passes/bodies.h"
#include "passes/flow.h"
#include "passes/target.h"

// What comes of every call with one signature.
typedef struct Outcome {
  MlirAttribute graph;
  const char *reason;
} Outcome;

typedef struct Driver {
  FxPassRun *run;
  FxLowering lowering;
  FxMap outcomes; // By signature.
  FxMap copies;
  FX_VECTOR(const void *) signature;
  MlirAttribute annotation; // Of the call that is being lowered.
} Driver;

static const char *refusal(FxPassRun *run, MlirOperation op) {
  return run->options->device ? fxTargetRefusal(run->arena, run->options->device, op) : nullptr;
}

static const char *offerOp(void *data, MlirOperation op) {
  Driver *driver = data;
  fxAnnotateOp(driver->run->arena, op, driver->annotation);
  return refusal(driver->run, op);
}

static const char *lowerInto(Driver *driver, MlirOperation call, const MlirValue *operands,
                             MlirBlock block, MlirValue *results);

static const char *lowerBodyOp(Driver *driver, MlirOperation op, MlirBlock block) {
  FxArena *arena = driver->run->arena;
  if (fxIsComputeOp(op)) {
    MlirOperation copy = fxCopyOp(arena, &driver->copies, op);
    mlirBlockAppendOwnedOperation(block, copy);
    return offerOp(driver, copy);
  }
  // Such as the None for a gradient that is not wanted. Whatever uses it is refused.
  if (fxOpIs(op, "fx.get_attr") &&
      !mlirTypeIsATensor(mlirValueGetType(mlirOperationGetResult(op, 0)))) {
    fxSetCopy(arena, &driver->copies, mlirOperationGetResult(op, 0), mlirOperationGetResult(op, 0));
    return nullptr;
  }
  if (!fxIsCall(op) || fxCallHasEffects(op) || fxHas(op, "fx.reason") ||
      fxCallPlacement(op) == FX_PLACEMENT_HOST)
    return "it must stay on the host";
  FxValues operands = fxOperands(arena, op), results = fxResults(arena, op);
  for (size_t i = 0; i < operands.count; i++)
    operands.items[i] = fxCopyOfOperand(&driver->copies, op, i);
  // Rules read a size from its type, so any value of that type stands in for it.
  const char *reason = fxIsSizeArithmetic(op)
                           ? nullptr
                           : lowerInto(driver, op, operands.items, block, results.items);
  for (size_t i = 0; i < results.count; i++)
    fxSetCopy(arena, &driver->copies, mlirOperationGetResult(op, (intptr_t)i), results.items[i]);
  return reason;
}

static const char *lowerBody(Driver *driver, MlirBlock body, const MlirValue *operands,
                             MlirBlock block, MlirValue *results) {
  FxArena *arena = driver->run->arena;
  for (intptr_t i = 0; i < mlirBlockGetNumArguments(body); i++)
    fxSetCopy(arena, &driver->copies, mlirBlockGetArgument(body, i), operands[i]);
  MlirOperation output = mlirBlockGetTerminator(body);
  FX_EACH_OP (op, body) {
    const char *reason = op.ptr == output.ptr ? nullptr : lowerBodyOp(driver, op, block);
    if (reason)
      return fxArenaFormat(arena, "it decomposes into %s, and %s",
                           fxIsComputeOp(op) ? fxOpName(op) : fxCallTarget(op), reason);
  }
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(output); i++)
    results[i] = fxCopyOfOperand(&driver->copies, output, i);
  return nullptr;
}

// An attempt that fails leaves only unused ops in `block`.
static const char *lowerInto(Driver *driver, MlirOperation call, const MlirValue *operands,
                             MlirBlock block, MlirValue *results) {
  MlirOperation body = fxReferencedGraph(driver->run->graphs, call, "fx.body");
  bool isFunction = fxOpIs(call, "fx.call_function");
  if (!isFunction && !body.ptr)
    return fxOpIs(call, "fx.call_method") ? "it is a call of a Python method"
                                          : "it is a module whose body is not known";
  const char *reason = nullptr;
  if (!body.ptr || (isFunction && fxHasRule(&driver->lowering, fxString(fxCallTarget(call))))) {
    reason = fxLowerCall(&driver->lowering, call, operands, block, results);
    if (!reason || !body.ptr)
      return reason;
  }
  const char *bodyReason = lowerBody(driver, fxOpBody(body), operands, block, results);
  return bodyReason && reason ? reason : bodyReason;
}

static const char *whyNotDeviceValue(Driver *driver, MlirValue value) {
  FxTensorType tensor;
  MlirType type = mlirValueGetType(value);
  return fxReadTensorType(driver->run->sizes, type, &tensor)
             ? nullptr
             : fxArenaFormat(driver->run->arena, "the device cannot hold a value of type %s",
                             fxTypeText(driver->run->arena, type));
}

// Makes a graph of `block`, with those of `results` that `call` has uses for.
static Outcome finish(Driver *driver, MlirOperation call, MlirBlock block, FxValues results) {
  FxPassRun *run = driver->run;
  FxValues given = {};
  FX_VECTOR(MlirAttribute) numbers = {};
  for (size_t i = 0; i < results.count; i++) {
    if (!fxIsUsed(mlirOperationGetResult(call, (intptr_t)i)))
      continue;
    const char *reason = whyNotDeviceValue(driver, mlirOperationGetResult(call, (intptr_t)i));
    if (reason)
      return (Outcome){.reason = reason};
    FX_PUSH(run->arena, given, results.items[i]);
    FX_PUSH(run->arena, numbers, fxMakeInteger(run->context, (int64_t)i));
  }
  mlirBlockDetach(block);
  MlirOperation graph =
      fxAddGraph(run->graphs, run->arena, "lowered", mlirOperationGetLocation(call), block,
                 fxOperands(run->arena, call), given);
  fxSetAttribute(graph, "fx.results",
                 mlirArrayAttrGet(run->context, (intptr_t)numbers.count, numbers.items));
  fxEraseDeadOps(block);
  return (Outcome){fxGraphReference(graph)};
}

static Outcome lowerAnew(Driver *driver, MlirOperation call) {
  FxArena *arena = driver->run->arena;
  MlirLocation location = mlirOperationGetLocation(call);
  FxValues operands = fxOperands(arena, call), results = fxResults(arena, call);
  MlirBlock block = mlirBlockCreate(0, nullptr, nullptr);
  FX_EACH (operand, operands)
    mlirBlockAddArgument(block, mlirValueGetType(*operand), location);
  // Through this launch the target sees which of the block's arguments are weights.
  MlirOperation launch =
      fxCreateOp((MlirBlock){}, (FxNewOp){"device.launch", location, .operandCount = operands.count,
                                          .operands = operands.items, .body = block});
  // Only results that are used get lowered, and a write-back's always is.
  MlirOperation user = fxCreateOp(
      (MlirBlock){}, (FxNewOp){"fx.yield", location, .operands = results.items,
                               .operandCount = fxHas(call, "fx.writes") ? results.count : 0});
  driver->annotation = fxAttribute(call, "fx.annotation");
  Outcome outcome = {.reason = lowerInto(driver, call, fxBlockArguments(arena, block).items, block,
                                         results.items)};
  if (!outcome.reason)
    outcome = finish(driver, call, block, results);
  mlirOperationDestroy(user);
  mlirOperationDestroy(launch);
  return outcome;
}

// Attributes and types are unique, so their addresses stand for them.
static void describeCall(Driver *driver, const FxFlowNode *node) {
  static const char *const attributes[] = {"target",     "args",          "keywords",
                                           "fx.body",    "fx.annotation", "fx.strides",
                                           "fx.offsets", "fx.writes"};
  FxArena *arena = driver->run->arena;
  driver->signature.count = 0;
  FX_PUSH(arena, driver->signature, fxOpName(node->op));
  for (size_t i = 0; i < FX_COUNT(attributes); i++)
    FX_PUSH(arena, driver->signature, fxAttribute(node->op, attributes[i]).ptr);
  FX_EACH (input, node->inputs) {
    const FxStorage *storage = (*input)->storage;
    FX_PUSH(arena, driver->signature, (*input)->type.ptr);
    FX_PUSH(arena, driver->signature, fxStridesAttribute((*input)->value).ptr);
    FX_PUSH(arena, driver->signature, fxOffsetAttribute((*input)->value).ptr);
    FX_PUSH(arena, driver->signature,
            storage->isWeight && !storage->writerCount ? driver : nullptr);
  }
  FX_EACH (result, node->results) {
    FX_PUSH(arena, driver->signature, result->type.ptr);
    FX_PUSH(arena, driver->signature, result->useCount || result->isOutput ? driver : nullptr);
  }
}

static void lowerNode(Driver *driver, FxFlowNode *node) {
  FxArena *arena = driver->run->arena;
  describeCall(driver, node);
  void **slot = fxMapSlotBytes(arena, &driver->outcomes, (const void *)driver->signature.items,
                               driver->signature.count * sizeof(void *));
  if (!*slot) {
    Outcome outcome = lowerAnew(driver, node->op);
    *slot = fxArenaCopy(arena, &outcome, sizeof outcome);
  }
  const Outcome *outcome = *slot;
  if (outcome->reason)
    fxKeepOnHost(node, outcome->reason);
  else
    fxSetLowered(node, outcome->graph);
}

// A view that does not float becomes a copy in a launch, which the caller could tell.
static void keepAliasing(FxFlowNode *node) {
  FX_EACH (result, node->results)
    if (result->viewed && result->storage->outputCount && !node->writes.ptr)
      fxKeepOnHost(node, "a launch cannot give a view that shares its storage with an output");
}

// The transfer is all of a write-back whose graph is empty, and from the host it needs none.
static bool onlyCopiesOnHost(FxPassRun *run, const FxFlowNode *node) {
  MlirOperation lowered = node->writes.ptr ? fxLoweredGraph(run, node) : (MlirOperation){};
  if (!lowered.ptr || node->placement == FX_PLACEMENT_DEVICE)
    return false;
  MlirOperation first = mlirBlockGetFirstOperation(fxOpBody(lowered));
  if (!fxOpIs(first, "fx.output"))
    return false;
  intptr_t copied = mlirBlockArgumentGetArgNumber(mlirOperationGetOperand(first, 0));
  return fxIsOn(fxSourceOf(node->inputs.items[copied])->producer, FX_SIDE_HOST);
}

bool fxLower(FxPassRun *run, MlirOperation graph) {
  FxFlow flow = fxReadFlow(run->arena, graph);
  if (!fxCheckBodies(run, graph) || !fxPlaceCalls(run, graph, &flow))
    return false;
  Driver driver = {run, {.sizes = run->sizes, .accepts = offerOp, .data = &driver}};
  FX_EACH (node, flow.nodes) {
    const char *reason = fxIsComputeOp(node->op) ? refusal(run, node->op) : nullptr;
    if (reason)
      return fxOpError(node->op, "%s cannot run on the device: %s", fxOpName(node->op), reason);
    if (node->side == FX_SIDE_HOST && !fxHas(node->op, "fx.reason") &&
        !fxIsSizeArithmetic(node->op))
      lowerNode(&driver, node);
    if (onlyCopiesOnHost(run, node))
      fxKeepOnHost(node, fxCopyOnHostReason);
    if (node->side == FX_SIDE_DEVICE)
      keepAliasing(node);
  }
  return !run->sizes->overflowed || fxOpError(graph, "a size expression overflows 64 bits");
}
