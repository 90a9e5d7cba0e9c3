// Plans a launch with its transfers: chooses the layout of each input and result, and has the
// target compile and load it.
#include "capi/planner.h"

#include "dialect/call.h"
#include "passes/target_view.h"
#include "support/error.h"

// What the target's `compile` is given.
typedef struct Launch {
  FxLaunch view;
  FxPlanner *planner;
  MlirOperation op;
  FxViewer viewer;
  FxLaunchStep *step;
  FxValues inputs; // The operands that are tensors.
  FxMap inputOf;   // For a host tensor that is sent to the launch, its place in `inputs`.
} Launch;

typedef struct Writer {
  FxWriter writer;
  FxArena *arena;
  FxText bytes;
} Writer;

static const char *printLaunch(const FxLaunch *view, const char *dialect, FxError *error) {
  const Launch *launch = (const Launch *)view;
  return fxPrintLaunch(launch->viewer.arena, &launch->planner->graphs, launch->op, dialect, error);
}

static void appendBytes(FxWriter *base, const void *bytes, size_t count) {
  Writer *writer = (Writer *)base;
  fxTextAppend(writer->arena, &writer->bytes, bytes, count);
}

static bool hasFlag(const FxPlanner *planner, uint32_t flag) {
  return planner->plan->device->table.flags & flag;
}

// The host tensor that a device value was sent from. Null for the result of a launch.
static MlirValue sentFrom(MlirValue value) {
  MlirOperation op = fxDefiningOp(value);
  return op.ptr && fxOpIs(op, "device.to_device") ? mlirOperationGetOperand(op, 0) : (MlirValue){};
}

static MlirValue writtenBy(MlirOperation toHost) {
  return toHost.ptr && mlirOperationGetNumOperands(toHost) > 1 ? mlirOperationGetOperand(toHost, 1)
                                                               : (MlirValue){};
}

static MlirOperation findToHost(MlirValue result) {
  MlirOpOperand use = mlirValueGetFirstUse(result);
  while (use.ptr && !fxOpIs(mlirOpOperandGetOwner(use), "device.to_host"))
    use = mlirOpOperandGetNextUse(use);
  return use.ptr ? mlirOpOperandGetOwner(use) : (MlirOperation){};
}

static bool hasOneUse(MlirValue value) {
  return !mlirOpOperandGetNextUse(mlirValueGetFirstUse(value)).ptr;
}

// Returns the input whose memory `result` can be given, because it is written back to that tensor.
static size_t findOverwritten(Launch *launch, MlirValue result) {
  MlirValue written = writtenBy(findToHost(result));
  if (!written.ptr || !hasFlag(launch->planner, FX_TARGET_IN_PLACE))
    return FX_NOWHERE;
  void **slot = fxMapSlot(launch->viewer.arena, &launch->inputOf, written.ptr);
  const MlirValue *input = *slot;
  *slot = nullptr; // An input is given to one result at most.
  return input && hasOneUse(*input) ? (size_t)(input - launch->inputs.items) : FX_NOWHERE;
}

static bool hasFixedShape(FxLayout layout) {
  for (size_t axis = 0; axis < layout.rank; axis++)
    if (!fxSizeIsNumber(layout.shape[axis]) || !fxSizeIsNumber(layout.strides[axis]))
      return false;
  return true;
}

// Returns the device value that the launch reads as its input `index`, after planning its transfer.
static const FxPlanned *planInput(Launch *launch, size_t index, bool isOverwritten) {
  FxPlanner *planner = launch->planner;
  FxPlan *plan = planner->plan;
  MlirValue value = launch->inputs.items[index], source = sentFrom(value);
  FxPlanned *planned = fxPlanned(planner, value);
  if (!source.ptr)
    return planned && planned->layout.strides ? planned : nullptr;
  const FxPlanned *from = fxPlanned(planner, source);
  if (!from || from->layout.strides)
    return nullptr;

  FxToDeviceStep step = {
      from->slot, .layout = fxPlanLayout(planner, source, hasFlag(planner, FX_TARGET_STRIDED)),
      .isWeight = fxIsWeight(source), .input = index};
  if (step.isWeight && !isOverwritten)
    step.cache = FX_NEW(&plan->arena, FxCache, 1);
  if (step.cache && plan->device->table.prepare && hasFixedShape(step.layout))
    step.launch = launch->step; // What is prepared for one launch is of no use to another.
  else if (planned)
    return planned;
  planned = fxPlanValue(planner, value);
  planned->layout = step.layout;
  step.to = planned->slot;
  fxPlanStep(planner, (FxStep){FX_STEP_TO_DEVICE, .toDevice = step});
  return planned;
}

static bool repeatsElements(FxLayout layout) {
  for (size_t axis = 0; axis < layout.rank; axis++)
    if (fxSizeIs(layout.strides[axis], 0) && !fxSizeIs(layout.shape[axis], 1))
      return true;
  return false;
}

// Where it can, the launch writes a result as the very tensor that the host is to get.
static void planResult(Launch *launch, MlirValue value, FxLaunchResult *result) {
  FxPlanner *planner = launch->planner;
  FxPlanned *planned = fxPlanValue(planner, value);
  MlirOperation toHost = findToHost(value);
  planned->layout = fxPlanLayout(planner, value, false);
  if (result->overwrites != FX_NOWHERE) {
    planned->layout = fxPlanned(planner, launch->inputs.items[result->overwrites])->layout;
  } else if (toHost.ptr && !writtenBy(toHost).ptr && !fxDeviceOwnsMemory(planner->plan->device)) {
    MlirValue delivered = mlirOperationGetResult(toHost, 0);
    FxLayout traced = fxPlanLayout(planner, delivered, true);
    planned->isGivenAway = !fxStridesAttribute(delivered).ptr ||
                           (hasFlag(planner, FX_TARGET_STRIDED) && !repeatsElements(traced));
    if (planned->isGivenAway)
      planned->layout = traced;
  }
  result->slot = planned->slot;
  result->layout = planned->layout;
}

static const FxPort *viewPort(Launch *launch, MlirValue inner, FxLayout layout, size_t overwrites) {
  FxPort *port = FX_NEW(launch->viewer.arena, FxPort, 1);
  *port =
      (FxPort){fxViewValue(&launch->viewer, inner),
               fxViewSizes(&launch->viewer, layout.strides, layout.rank), (ptrdiff_t)overwrites};
  return port;
}

// Lists the operands that are tensors, and returns the arguments that stand for them inside.
static FxValues findInputs(Launch *launch) {
  FxArena *arena = launch->viewer.arena;
  FxValues operands = fxOperands(arena, launch->op), arguments = {};
  for (size_t i = 0; i < operands.count; i++) {
    if (!mlirTypeIsATensor(mlirValueGetType(operands.items[i])))
      continue;
    FX_PUSH(arena, launch->inputs, operands.items[i]);
    FX_PUSH(arena, arguments, mlirBlockGetArgument(fxOpBody(launch->op), (intptr_t)i));
  }
  FX_EACH (input, launch->inputs) {
    if (sentFrom(*input).ptr)
      *fxMapSlot(arena, &launch->inputOf, sentFrom(*input).ptr) = input;
  }
  return arguments;
}

static bool fitDevice(Launch *launch, FxValues values) {
  FX_EACH (value, values) {
    const FxValue *view = fxViewValue(&launch->viewer, *value);
    if (!view || view->rank > FX_LAYOUT_MAX_RANK)
      return fxPlanFail(launch->planner, launch->op, "the device cannot hold a %s",
                        fxTypeText(launch->viewer.arena, mlirValueGetType(*value)));
  }
  return true;
}

static bool planPorts(Launch *launch) {
  FxArena *arena = launch->viewer.arena, *kept = &launch->planner->plan->arena;
  FxValues arguments = findInputs(launch), outputs = fxResults(arena, launch->op);
  FxValues yielded = fxOperands(arena, mlirBlockGetTerminator(fxOpBody(launch->op)));
  if (!fitDevice(launch, arguments) || !fitDevice(launch, yielded))
    return false;

  size_t *inputs = FX_NEW(kept, size_t, arguments.count);
  FxLaunchResult *results = FX_NEW(kept, FxLaunchResult, outputs.count);
  const FxPort **ports = FX_NEW(arena, const FxPort *, arguments.count + outputs.count);
  bool *isOverwritten = FX_NEW(arena, bool, arguments.count);
  for (size_t i = 0; i < outputs.count; i++) {
    results[i].overwrites = findOverwritten(launch, outputs.items[i]);
    if (results[i].overwrites != FX_NOWHERE)
      isOverwritten[results[i].overwrites] = true;
  }
  for (size_t i = 0; i < arguments.count; i++) {
    const FxPlanned *planned = planInput(launch, i, isOverwritten[i]);
    if (!planned)
      return fxPlanFail(launch->planner, launch->op,
                        "input %zu of a launch needs a device.to_device of a host tensor", i);
    inputs[i] = planned->slot;
    ports[i] = viewPort(launch, arguments.items[i], planned->layout, FX_NOWHERE);
  }
  for (size_t i = 0; i < outputs.count; i++) {
    planResult(launch, outputs.items[i], &results[i]);
    ports[arguments.count + i] =
        viewPort(launch, yielded.items[i], results[i].layout, results[i].overwrites);
  }
  *launch->step =
      (FxLaunchStep){.inputCount = arguments.count, outputs.count, .inputs = inputs, results};
  launch->view.inputCount = arguments.count;
  launch->view.resultCount = outputs.count;
  launch->view.inputs = ports;
  launch->view.results = ports + arguments.count;
  return true;
}

static bool viewOps(Launch *launch) {
  FxViewer *viewer = &launch->viewer;
  FX_VECTOR(const FxOp *) ops = {};
  FX_EACH_OP (op, fxOpBody(launch->op)) {
    if (fxOpIs(op, "fx.yield"))
      break;
    const FxOp *view = fxViewOp(viewer, op);
    if (!view)
      return fxPlanFail(launch->planner, op, "a target cannot be given this %s", fxOpName(op));
    FX_PUSH(viewer->arena, ops, view);
  }
  for (size_t i = 0; i < viewer->sizes.count; i++)
    if (!fxPlanNeeds(launch->planner, &viewer->sizes.items[i], 1))
      return fxPlanFail(launch->planner, launch->op,
                        "a launch needs the size '%s', but no argument or earlier host call gives "
                        "each of its symbols",
                        viewer->sizeTexts.items[i]);
  launch->view.ops = ops.items;
  launch->view.opCount = ops.count;
  launch->view.valueCount = viewer->valueCount;
  launch->view.sizes = viewer->sizeTexts.items;
  launch->view.sizeCount = launch->step->sizeCount = viewer->sizes.count;
  launch->step->sizes = fxArenaCopy(&launch->planner->plan->arena, viewer->sizes.items,
                                    viewer->sizes.count * sizeof(FxSize));
  return true;
}

static bool compile(Launch *launch) {
  FxPlan *plan = launch->planner->plan;
  const FxDevice *device = plan->device;
  FxError *error = launch->planner->error;
  Writer writer = {{appendBytes}, .arena = launch->viewer.arena};
  *error = (FxError){};
  if (!device->table.compile(device->state, &launch->view, &writer.writer, error))
    return fxDeviceBlame(device, "compile", error);
  const void *bytes = fxArenaCopy(&plan->arena, writer.bytes.items, writer.bytes.count);
  launch->step->executable = device->table.load(device->state, bytes, writer.bytes.count, error);
  if (!launch->step->executable)
    return fxDeviceBlame(device, "load", error);
  FX_PUSH(&plan->arena, plan->executables, launch->step->executable);
  return true;
}

bool fxPlanLaunch(FxPlanner *planner, MlirOperation op) {
  FxPlan *plan = planner->plan;
  FxArena arena = {};
  Launch launch = {
      .view = {.isFrozen = plan->isFrozen, .print = printLaunch},
      .planner = planner,
      .op = op,
      .viewer = {.arena = &arena, .pool = &plan->sizes, .graphs = &planner->graphs},
      .step = FX_NEW(&plan->arena, FxLaunchStep, 1),
  };
  const char *name = fxArenaFormat(&plan->arena, "launch_%zu", plan->executables.count);
  FX_PUSH(&plan->arena, plan->stages, (FxStage){FX_STAGE_LAUNCH, name});
  bool ok = planPorts(&launch) && viewOps(&launch) && compile(&launch);
  fxPlanStep(planner, (FxStep){FX_STEP_LAUNCH, .launch = launch.step});
  fxArenaFree(&arena);
  return ok;
}

bool fxPlanToHost(FxPlanner *planner, MlirOperation op) {
  MlirValue value = mlirOperationGetOperand(op, 0), result = mlirOperationGetResult(op, 0);
  MlirValue written = writtenBy(op);
  FxPlanned *from = fxPlanned(planner, value);
  const FxPlanned *into = written.ptr ? fxPlanned(planner, written) : nullptr;
  if (!from || !from->layout.strides || sentFrom(value).ptr)
    return fxPlanFail(planner, op, "device.to_host needs the result of a launch");
  if (written.ptr && (!into || into->layout.strides))
    return fxPlanFail(planner, op, "device.to_host can only write into a host tensor");
  FxToHostStep step = {from->slot,
                       fxPlanValue(planner, result)->slot,
                       into ? into->slot : FX_NOWHERE,
                       from->layout,
                       fxPlanLayout(planner, result, true),
                       from->isGivenAway && mlirOperationEqual(op, findToHost(value))};
  fxPlanStep(planner, (FxStep){FX_STEP_TO_HOST, .toHost = step});
  return true;
}
