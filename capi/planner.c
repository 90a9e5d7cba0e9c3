// Plans the host's side of a program: its inputs, host calls and results, and its symbols. The
// first host value whose type or strides give a symbol away binds it.
#include "capi/planner.h"

#include "dialect/call.h"
#include "support/error.h"

#include <string.h>

bool fxPlanFail(FxPlanner *planner, MlirOperation op, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *message = fxArenaFormatList(planner->arena, format, arguments);
  va_end(arguments);
  const char *line = fxSourceLine(planner->arena, mlirOperationGetLocation(op));
  return fxFail(planner->error, FX_ERROR_FAILED, "%s%s%s", line, *line ? ": " : "", message);
}

FxPlanned *fxPlanValue(FxPlanner *planner, MlirValue value) {
  FxPlanned *planned = FX_NEW(planner->arena, FxPlanned, 1);
  planned->slot = planner->plan->slotCount++;
  *fxMapSlot(planner->arena, &planner->values, value.ptr) = planned;
  return planned;
}

FxPlanned *fxPlanned(const FxPlanner *planner, MlirValue value) {
  return fxMapGet(&planner->values, value.ptr);
}

void fxPlanStep(FxPlanner *planner, FxStep step) {
  FxPlan *plan = planner->plan;
  step.stage = plan->stages.count ? plan->stages.count - 1 : FX_NOWHERE;
  FX_PUSH(&plan->arena, plan->steps, step);
}

typedef struct Needs {
  FxPlanner *planner;
  bool areMet;
} Needs;

static bool *isNeeded(const FxPlanner *planner, size_t symbol) {
  return fxMapGetBytes(&planner->symbols, &symbol, sizeof symbol);
}

static void need(const FxAtom *atom, void *data) {
  Needs *needs = data;
  if (atom->kind != FX_SYMBOL)
    return;
  bool *flag = isNeeded(needs->planner, atom->symbol);
  if (flag)
    *flag = true;
  else
    needs->areMet = false;
}

bool fxPlanNeeds(FxPlanner *planner, const FxSize *sizes, size_t count) {
  Needs needs = {planner, true};
  for (size_t i = 0; i < count; i++)
    fxSizeVisit(sizes[i], need, &needs);
  return needs.areMet;
}

FxLayout fxPlanLayout(FxPlanner *planner, MlirValue value, bool isTraced) {
  FxSizePool *pool = &planner->plan->sizes;
  FxTensorType type = {};
  fxReadTensorType(pool, mlirValueGetType(value), &type);
  const FxSize *traced = isTraced ? fxValueStrides(pool, value) : nullptr;
  if (traced && fxPlanNeeds(planner, traced, type.rank))
    return (FxLayout){type.dtype, type.rank, type.shape, traced};
  FxSize *strides = FX_NEW(pool->arena, FxSize, type.rank), stride = fxNumber(1);
  for (size_t axis = type.rank; axis-- > 0; stride = fxSizeMul(stride, type.shape[axis]))
    strides[axis] = stride;
  return (FxLayout){type.dtype, type.rank, type.shape, strides};
}

// Binds the symbol in `size`, if that is a multiple of one that is still unknown plus a number.
static void offerBinding(FxPlanner *planner, FxBindStep step, FxSize size) {
  if (!size.terms || size.terms->count != 1)
    return;
  const FxTerm *term = size.terms->items;
  if (term->count != 1 || term->coefficient < 0 || term->factors[0]->kind != FX_SYMBOL)
    return;
  step.symbol = term->factors[0]->symbol;
  step.scale = term->coefficient;
  step.offset = size.constant;
  void **flag = fxMapSlotBytes(planner->arena, &planner->symbols, &step.symbol, sizeof step.symbol);
  if (*flag)
    return;
  *flag = FX_NEW(planner->arena, bool, 1);
  fxPlanStep(planner, (FxStep){FX_STEP_BIND, .bind = step});
}

static size_t planHostValue(FxPlanner *planner, MlirValue value) {
  FxSizePool *pool = &planner->plan->sizes;
  size_t slot = fxPlanValue(planner, value)->slot, rank = 0;
  FxSize size;
  if (fxReadSizeType(pool, mlirValueGetType(value), &size))
    offerBinding(planner, (FxBindStep){FX_FROM_SIZE, .slot = slot}, size);
  FxTensorType type = {};
  if (fxReadTensorType(pool, mlirValueGetType(value), &type))
    rank = type.rank;
  const FxSize *shape = type.shape;
  const FxSize *strides = fxStridesAttribute(value).ptr ? fxValueStrides(pool, value) : nullptr;
  for (size_t axis = 0; axis < rank; axis++)
    offerBinding(planner, (FxBindStep){FX_FROM_SHAPE, slot, .axis = axis}, shape[axis]);
  for (size_t axis = 0; strides && axis < rank; axis++)
    offerBinding(planner, (FxBindStep){FX_FROM_STRIDES, slot, .axis = axis}, strides[axis]);
  return slot;
}

static const char *keepText(FxPlan *plan, const char *text) {
  return fxArenaText(&plan->arena, text, strlen(text));
}

static void planInputs(FxPlanner *planner, MlirBlock body, bool checksInputs) {
  FxPlan *plan = planner->plan;
  FxValues inputs = fxBlockArguments(planner->arena, body);
  FX_EACH_OP (op, body) {
    if (!fxOpIs(op, "fx.get_attr"))
      continue;
    FX_PUSH(planner->arena, inputs, mlirOperationGetResult(op, 0));
    FX_PUSH(&plan->arena, plan->attributes, keepText(plan, fxCallTarget(op)));
  }
  plan->inputCount = inputs.count;
  FX_EACH (input, inputs) {
    planHostValue(planner, *input);
  }
  for (size_t i = 0; checksInputs && i < inputs.count; i++) {
    FxTensorType type;
    if (fxReadTensorType(&plan->sizes, mlirValueGetType(inputs.items[i]), &type) &&
        type.rank <= FX_LAYOUT_MAX_RANK && fxPlanNeeds(planner, type.shape, type.rank))
      fxPlanStep(planner, (FxStep){FX_STEP_CHECK,
                                   .check = {i, fxPlanLayout(planner, inputs.items[i], false)}});
  }
}

// Null if an operand is on the device.
static size_t *planHostOperands(FxPlanner *planner, MlirOperation op, size_t *count) {
  FxValues operands = fxOperands(planner->arena, op);
  size_t *slots = FX_NEW(&planner->plan->arena, size_t, operands.count);
  for (*count = 0; *count < operands.count; ++*count) {
    const FxPlanned *planned = fxPlanned(planner, operands.items[*count]);
    if (!planned || planned->layout.strides) {
      fxPlanFail(planner, op, "operand %zu of %s is on the device; it needs a device.to_host",
                 *count, fxOpName(op));
      return nullptr;
    }
    slots[*count] = planned->slot;
  }
  return slots;
}

static bool planCall(FxPlanner *planner, MlirOperation op) {
  FxPlan *plan = planner->plan;
  const char *name = keepText(plan, fxTextOf(fxAttribute(op, "callee")));
  bool isConstant = fxHas(op, "constant");
  FxValues results = fxResults(planner->arena, op);
  size_t *slots = FX_NEW(&plan->arena, size_t, results.count);
  FxCallStep call = {plan->graphs.count, .resultCount = results.count, .results = slots,
                     .cache = isConstant ? FX_NEW(&plan->arena, FxCache, 1) : nullptr};
  call.inputs = planHostOperands(planner, op, &call.inputCount);
  if (!call.inputs)
    return false;
  FX_PUSH(&plan->arena, plan->graphs, name);
  FX_PUSH(&plan->arena, plan->stages,
          (FxStage){isConstant ? FX_STAGE_CONSTANT : FX_STAGE_HOST_CALL, name});
  fxPlanStep(planner, (FxStep){FX_STEP_CALL, .call = call});
  for (size_t i = 0; i < results.count; i++)
    slots[i] = planHostValue(planner, results.items[i]);
  return true;
}

static bool planOp(FxPlanner *planner, MlirOperation op) {
  FxPlan *plan = planner->plan;
  if (fxOpIs(op, "device.host_call"))
    return planCall(planner, op);
  if (fxOpIs(op, "device.launch"))
    return fxPlanLaunch(planner, op);
  if (fxOpIs(op, "device.to_host"))
    return fxPlanToHost(planner, op);
  if (fxOpIs(op, "fx.output")) {
    plan->results = planHostOperands(planner, op, &plan->resultCount);
    return plan->results;
  }
  // A transfer to the device is planned with the launch that needs it.
  return fxOpIs(op, "device.to_device") || fxOpIs(op, "fx.get_attr") ||
         fxPlanFail(planner, op, "%s cannot be a step of a program", fxOpName(op));
}

static void dropIdleBindings(const FxPlanner *planner) {
  FxPlan *plan = planner->plan;
  size_t kept = 0;
  FX_EACH (step, plan->steps) {
    if (step->kind != FX_STEP_BIND || *isNeeded(planner, step->bind.symbol))
      plan->steps.items[kept++] = *step;
  }
  plan->steps.count = kept;
}

static bool planProgram(FxPlanner *planner, bool checksInputs) {
  MlirOperation program = mlirBlockGetFirstOperation(fxOpBody(planner->graphs.module));
  while (program.ptr && !fxIsProgram(program))
    program = mlirOperationGetNextInBlock(program);
  if (!program.ptr)
    return fxFail(planner->error, FX_ERROR_FAILED, "the IR holds no public fx.graph to run");
  planInputs(planner, fxOpBody(program), checksInputs);
  FX_EACH_OP (op, fxOpBody(program)) {
    if (!planOp(planner, op))
      return false;
  }
  if (planner->plan->sizes.overflowed)
    return fxFail(planner->error, FX_ERROR_MEMORY, "a size or stride overflows 64 bits");
  dropIdleBindings(planner);
  fxPlanFinish(planner->plan);
  return true;
}

bool fxPlanCompile(FxPlan *plan, MlirModule module, const FxPassOptions *options,
                   const FxHost *host, bool checksInputs, FxError *error) {
  plan->sizes.arena = &plan->arena;
  plan->host = host;
  plan->device = fxDeviceRetain(options->device);
  plan->isFrozen = options->freeze;
  pthread_mutex_init(&plan->caching, nullptr);
  if (!fxRunPipeline(module, options, error))
    return false;
  FxArena arena = {};
  FxPlanner planner = {plan, &arena, fxIndexGraphs(&arena, mlirModuleGetOperation(module)),
                       .error = error};
  bool ok = planProgram(&planner, checksInputs);
  fxArenaFree(&arena);
  return ok;
}
