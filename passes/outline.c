// Turns a graph of placed calls into a program of launches, host calls and transfers.
//
// Each run of device calls becomes a launch, in the order in which they stand, so `fx-partition`
// comes first. Host calls move to private graphs. Device calls whose results nothing needs are
// dropped.
//
// The lowered calls are all erased before anything is built. New ops then lie in order in the
// memory that the calls had, and not scattered over the gaps that the parser left between them,
// which in a large graph would cost a cache miss for each.
#include "dialect/types.h"
#include "passes/bodies.h"
#include "passes/stages.h"

// The forms that a value of the old graph has in the program.
typedef struct Forms {
  MlirValue onHost, onDevice;
  MlirValue inside; // In the body of the stage `insideOf`.
  uint32_t insideOf;
  uint32_t validUntil; // `onDevice` is out of date once there have been more writes than this.
  MlirAttribute strides;
} Forms;

// What a launch needs of a call, which may be erased by then.
typedef struct Call {
  MlirOperation op; // Null once it is erased or moved.
  MlirLocation location;
  MlirAttribute id;
  MlirOperation moduleBody;
} Call;

typedef struct Outliner {
  FxPassRun *run;
  FxStages stages;
  Forms *forms; // By value.
  Call *calls;  // By node.
  MlirOperation graph, output;
  FxMap copies;
  FxOperations hostGraphs;
  uint32_t writes; // How many host calls so far may have written a tensor.

  // The stage that is being built.
  uint32_t stage;
  FxArena scratch; // Reset for each.
  MlirLocation location;
  MlirBlock body;
  FxValues inputs, results;
  FX_VECTOR(const FxFlowValue *) leaving; // What `results` stand for.
  FX_VECTOR(MlirAttribute) ids;
} Outliner;

static MlirOperation addStep(Outliner *outliner, FxNewOp step) {
  step.location = outliner->location;
  MlirOperation op = fxCreateOp((MlirBlock){}, step);
  mlirBlockInsertOwnedOperationBefore(fxOpBody(outliner->graph), outliner->output, op);
  return op;
}

static MlirOperation addTransfer(Outliner *outliner, const char *name, MlirValue from,
                                 MlirValue into) {
  MlirType type = mlirValueGetType(from);
  return addStep(outliner, (FxNewOp){name, .operandCount = into.ptr ? 2 : 1, .resultCount = 1,
                                     .operands = (MlirValue[]){from, into}, .resultTypes = &type});
}

static void setInside(Outliner *outliner, const FxFlowValue *value, MlirValue inside) {
  outliner->forms[value->index].inside = inside;
  outliner->forms[value->index].insideOf = outliner->stage;
}

static void capture(Outliner *outliner, const FxFlowValue *value, MlirValue outside) {
  FX_PUSH(outliner->run->arena, outliner->inputs, outside);
  setInside(outliner, value, mlirBlockAddArgument(outliner->body, value->type, outliner->location));
}

static void addResult(Outliner *outliner, const FxFlowValue *value, MlirValue inside) {
  FX_PUSH(outliner->run->arena, outliner->results, inside);
  FX_PUSH(outliner->run->arena, outliner->leaving, value);
}

static void addNeededResults(Outliner *outliner, const FxFlowNode *node) {
  FX_EACH (result, node->results) {
    FxNeeds needs = outliner->stages.needs[result->index];
    if (needs.onHost || needs.inLaterLaunch)
      addResult(outliner, result, outliner->forms[result->index].inside);
  }
}

static MlirValue onDevice(Outliner *outliner, const FxFlowValue *value) {
  Forms *forms = &outliner->forms[value->index];
  if (!mlirTypeIsARankedTensor(value->type))
    return forms->onDevice.ptr ? forms->onDevice : forms->onHost;
  if (!forms->onDevice.ptr || forms->validUntil < outliner->writes) {
    MlirOperation transfer =
        addTransfer(outliner, "device.to_device", forms->onHost, (MlirValue){});
    forms->onDevice = mlirOperationGetResult(transfer, 0);
    forms->validUntil = outliner->writes;
  }
  return forms->onDevice;
}

static void addToLaunch(Outliner *outliner, const FxFlowNode *node);

static MlirValue inLaunch(Outliner *outliner, const FxFlowValue *value) {
  if (outliner->forms[value->index].insideOf != outliner->stage) {
    if (value->producer && value->producer->repeats)
      addToLaunch(outliner, value->producer);
    else
      capture(outliner, value, onDevice(outliner, value));
  }
  return outliner->forms[value->index].inside;
}

// Moves `node` into the stage, with the values that its inputs have inside. One that floats may be
// needed again, so it is copied by `copy`.
static void appendNode(Outliner *outliner, const FxFlowNode *node,
                       MlirOperation (*copy)(MlirOperation)) {
  MlirOperation op = node->op;
  if (node->side == FX_SIDE_FLOATING) {
    op = copy(op);
  } else {
    mlirOperationRemoveFromParent(op);
    outliner->calls[node->index].op = (MlirOperation){};
  }
  mlirBlockAppendOwnedOperation(outliner->body, op);
  for (size_t i = 0; i < node->inputs.count; i++)
    mlirOperationSetOperand(op, (intptr_t)i, outliner->forms[node->inputs.items[i]->index].inside);
  for (size_t i = 0; i < node->results.count; i++)
    setInside(outliner, &node->results.items[i], mlirOperationGetResult(op, (intptr_t)i));
}

static void appendLowered(Outliner *outliner, const FxFlowNode *node, MlirOperation lowered) {
  FxArena *arena = outliner->run->arena;
  MlirBlock body = fxOpBody(lowered);
  for (size_t i = 0; i < node->inputs.count; i++)
    fxSetCopy(arena, &outliner->copies, mlirBlockGetArgument(body, (intptr_t)i),
              outliner->forms[node->inputs.items[i]->index].inside);
  MlirOperation output = mlirBlockGetTerminator(body);
  FX_EACH_OP (op, body)
    if (op.ptr != output.ptr) {
      MlirOperation copy = fxCopyOp(arena, &outliner->copies, op);
      fxPrefetchOps(copy, 1); // Where the next copies will lie.
      mlirOperationSetLocation(copy, outliner->calls[node->index].location);
      mlirBlockAppendOwnedOperation(outliner->body, copy);
    }
  MlirAttribute given = fxAttribute(lowered, "fx.results");
  for (size_t i = 0; i < fxLength(given); i++)
    setInside(outliner, &node->results.items[fxIntegerOf(fxElement(given, i), 0)],
              fxCopyOfOperand(&outliner->copies, output, i));
}

static Call describe(const FxPassRun *run, MlirOperation op) {
  return (Call){op, mlirOperationGetLocation(op), fxAttribute(op, "fx.id"),
                fxOpIs(op, "fx.call_module") ? fxReferencedGraph(run->graphs, op, "fx.body")
                                             : (MlirOperation){}};
}

static void noteIds(Outliner *outliner, Call call) {
  if (call.id.ptr)
    FX_PUSH(outliner->run->arena, outliner->ids, call.id);
  if (call.moduleBody.ptr)
    FX_EACH_OP (op, fxOpBody(call.moduleBody))
      noteIds(outliner, describe(outliner->run, op));
}

static void addToLaunch(Outliner *outliner, const FxFlowNode *node) {
  for (size_t i = 0; i < node->inputs.count; i++)
    if (fxDeviceReads(outliner->run, node, i))
      inLaunch(outliner, node->inputs.items[i]);
  MlirOperation lowered = fxLoweredGraph(outliner->run, node);
  if (lowered.ptr)
    appendLowered(outliner, node, lowered);
  else
    appendNode(outliner, node, mlirOperationClone);
  noteIds(outliner, outliner->calls[node->index]);
}

static void deliver(Outliner *outliner, const FxFlowValue *value, MlirValue result) {
  Forms *forms = &outliner->forms[value->index];
  FxNeeds needs = outliner->stages.needs[value->index];
  if (needs.inLaterLaunch) {
    forms->onDevice = result;
    forms->validUntil = UINT32_MAX;
  }
  if (!needs.onHost)
    return;
  const FxFlowValue *written = fxWrittenInput(value->producer, 0);
  MlirValue into = written ? outliner->forms[written->index].onHost : (MlirValue){};
  MlirOperation transfer = addTransfer(outliner, "device.to_host", result, into);
  if (forms->strides.ptr)
    fxSetAttribute(transfer, "fx.strides",
                   mlirArrayAttrGet(outliner->run->context, 1, &forms->strides));
  forms->onHost = mlirOperationGetResult(transfer, 0);
}

static void buildLaunch(Outliner *outliner, const FxStage *stage) {
  FxPassRun *run = outliner->run;
  FX_EACH (node, stage->nodes) {
    addToLaunch(outliner, *node);
    addNeededResults(outliner, *node);
  }
  if (stage->views)
    FX_EACH (view, *stage->views)
      addResult(outliner, *view, inLaunch(outliner, *view));
  FxValues inputs = outliner->inputs, results = outliner->results;
  fxCreateOp(outliner->body, (FxNewOp){"fx.yield", outliner->location,
                                       .operandCount = results.count, .operands = results.items});
  fxEraseDeadOps(outliner->body);
  MlirOperation launch =
      addStep(outliner, (FxNewOp){"device.launch", .operandCount = inputs.count,
                                  .operands = inputs.items, .resultCount = results.count,
                                  .resultTypes = fxTypesOf(&outliner->scratch, results),
                                  .body = outliner->body});
  if (outliner->ids.count)
    fxSetAttribute(
        launch, "fx.ids",
        mlirArrayAttrGet(run->context, (intptr_t)outliner->ids.count, outliner->ids.items));
  for (size_t i = 0; i < results.count; i++)
    deliver(outliner, outliner->leaving.items[i], mlirOperationGetResult(launch, (intptr_t)i));
}

// Lets a target see that a result is a view of a weight, and so need not be uploaded again.
static void noteWeightViews(Outliner *outliner, MlirOperation call) {
  FxPassRun *run = outliner->run;
  FX_VECTOR(MlirAttribute) views = {};
  bool hasAny = false;
  FX_EACH (value, outliner->leaving) {
    const FxStorage *storage = (*value)->storage;
    const Forms *root = &outliner->forms[storage->root->index];
    bool isView = storage->isWeight && root->insideOf == outliner->stage;
    FX_PUSH(&outliner->scratch, views,
            fxMakeInteger(run->context, isView ? mlirBlockArgumentGetArgNumber(root->inside) : -1));
    hasAny |= isView;
  }
  if (hasAny)
    fxSetAttribute(call, "fx.views",
                   mlirArrayAttrGet(run->context, (intptr_t)views.count, views.items));
}

static void addToHostGraph(Outliner *outliner, const FxFlowNode *node) {
  FX_EACH (input, node->inputs)
    if (outliner->forms[(*input)->index].insideOf != outliner->stage)
      capture(outliner, *input, outliner->forms[(*input)->index].onHost);
  appendNode(outliner, node, fxCloneForHost);
  addNeededResults(outliner, node);
  outliner->writes += node->writes.ptr || node->effect >= FX_EFFECT_ORDERED;
}

static void buildHostCall(Outliner *outliner, const FxStage *stage) {
  FxPassRun *run = outliner->run;
  FX_EACH (node, stage->nodes)
    addToHostGraph(outliner, *node);
  bool isConstant = outliner->stage == fxConstantStage;
  const char *prefix = fxArenaFormat(&outliner->scratch, "%s_%s", fxGraphName(outliner->graph),
                                     isConstant ? "constant" : "host");
  FxValues inputs = outliner->inputs, results = outliner->results;
  MlirOperation graph = fxAddGraph(run->graphs, &outliner->scratch, prefix, outliner->location,
                                   outliner->body, inputs, results);
  MlirNamedAttribute attributes[] = {fxNamed("callee", fxGraphReference(graph)),
                                     fxNamed("constant", mlirUnitAttrGet(run->context))};
  MlirOperation call =
      addStep(outliner, (FxNewOp){"device.host_call", .operandCount = inputs.count,
                                  .operands = inputs.items, .resultCount = results.count,
                                  .resultTypes = fxTypesOf(&outliner->scratch, results),
                                  .attributeCount = 1 + isConstant, .attributes = attributes});
  fxCopyLayouts(&outliner->scratch, call, results.items);
  noteWeightViews(outliner, call);
  for (size_t i = 0; i < results.count; i++)
    outliner->forms[outliner->leaving.items[i]->index].onHost =
        mlirOperationGetResult(call, (intptr_t)i);
  FX_PUSH(run->arena, outliner->hostGraphs, graph);
}

static void buildStage(Outliner *outliner, const FxStage *stage) {
  outliner->location = outliner->calls[stage->nodes.items[0]->index].location;
  outliner->body = mlirBlockCreate(0, nullptr, nullptr);
  fxArenaReset(&outliner->scratch);
  outliner->inputs.count = outliner->results.count = 0;
  outliner->leaving.count = outliner->ids.count = 0;
  if (fxIsLaunchStage(outliner->stage))
    buildLaunch(outliner, stage);
  else
    buildHostCall(outliner, stage);
}

// Until they get their new operands, the ops that stay read `standIn` in place of what is erased.
static void eraseLoweredCalls(Outliner *outliner, const FxFlow *flow, MlirValue standIn) {
  FX_EACH_BACKWARD (node, *flow) {
    fxPrefetchOps(node->op, -1);
    Call *call = &outliner->calls[node->index];
    *call = describe(outliner->run, node->op);
    FX_EACH (result, node->results)
      if (outliner->stages.needs[result->index].onHost)
        outliner->forms[result->index].strides = fxStridesAttribute(result->value);
    if (node->side != FX_SIDE_DEVICE || !node->lowered.ptr)
      continue;
    FX_EACH (result, node->results)
      mlirValueReplaceAllUsesOfWith(result->value, standIn);
    mlirOperationDestroy(node->op);
    call->op = (MlirOperation){};
  }
}

static void buildProgram(Outliner *outliner, const FxFlow *flow) {
  FX_EACH (argument, flow->arguments)
    outliner->forms[argument->index].onHost = argument->value;
  FX_EACH (attribute, outliner->stages.items[0].nodes)
    outliner->forms[(*attribute)->results.items->index].onHost = (*attribute)->results.items->value;
  for (outliner->stage = fxConstantStage; outliner->stage < outliner->stages.count;
       outliner->stage++)
    if (outliner->stages.items[outliner->stage].nodes.count)
      buildStage(outliner, &outliner->stages.items[outliner->stage]);
  for (size_t i = 0; i < flow->output.inputs.count; i++)
    mlirOperationSetOperand(flow->output.op, (intptr_t)i,
                            outliner->forms[flow->output.inputs.items[i]->index].onHost);
}

bool fxOutline(FxPassRun *run, MlirOperation graph) {
  if (!fxCheckBodies(run, graph))
    return false;
  FxFlow flow = fxReadFlow(run->arena, graph);
  FX_EACH (node, flow.nodes) {
    const char *reason = node->side == FX_SIDE_DEVICE ? fxWhyNotInLaunch(node) : nullptr;
    if (reason)
      return fxOpError(node->op, "%s cannot be in a launch: %s", fxCallTarget(node->op), reason);
  }
  Outliner outliner = {run,
                       fxPlanStages(run, &flow),
                       FX_NEW(run->arena, Forms, flow.valueCount),
                       FX_NEW(run->arena, Call, flow.nodes.count),
                       graph,
                       flow.output.op};
  MlirBlock spare = mlirBlockCreate(0, nullptr, nullptr);
  eraseLoweredCalls(
      &outliner, &flow,
      mlirBlockAddArgument(spare, mlirNoneTypeGet(run->context), mlirOperationGetLocation(graph)));
  buildProgram(&outliner, &flow);
  FX_EACH_BACKWARD (node, flow)
    if (outliner.calls[node->index].op.ptr && node->side != FX_SIDE_EARLY)
      mlirOperationDestroy(node->op);
  mlirBlockDestroy(spare);
  fxArenaFree(&outliner.scratch);
  // A claimed module or chain that came back to the host runs as the calls that it stood for. This
  // erases values that the flow holds, so it comes last.
  FX_EACH (hostGraph, outliner.hostGraphs)
    FX_EACH_OP (op, fxOpBody(*hostGraph))
      fxInlineCall(run, &outliner.copies, op);
  run->hasUnusedGraphs = true;
  return true;
}
