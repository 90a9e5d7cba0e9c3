#include "passes/stages.h"

#include "dialect/types.h"
#include "passes/symbols.h"

static constexpr uint32_t unneeded = UINT32_MAX;

typedef struct Planner {
  FxPassRun *run;
  FxStages stages;
  uint32_t *stageOf;  // By node. For one that floats, the first host stage that needs it.
  uint32_t *lastRead; // By value: the last host stage that reads it, or 0.
  bool *isLive;       // By node, for those on the device.
} Planner;

bool fxDeviceReads(const FxPassRun *run, const FxFlowNode *node, size_t index) {
  MlirOperation lowered = fxLoweredGraph(run, node);
  return !lowered.ptr || fxIsUsed(mlirBlockGetArgument(fxOpBody(lowered), (intptr_t)index));
}

// Returns the last stage, which is on the host.
static uint32_t numberStages(Planner *planner, const FxFlow *flow) {
  uint32_t stage = fxConstantStage + 1;
  FX_EACH (node, flow->nodes) {
    stage += node->side == (fxIsLaunchStage(stage) ? FX_SIDE_HOST : FX_SIDE_DEVICE);
    planner->stageOf[node->index] = node->side == FX_SIDE_FLOATING ? unneeded : stage;
    if (node->side == FX_SIDE_EARLY)
      planner->stageOf[node->index] = node->isCall ? fxConstantStage : 0;
  }
  return stage + fxIsLaunchStage(stage);
}

// `stage` may be a launch, which reads what the host has by then.
static void readOnHost(Planner *planner, const FxFlowValue *value, uint32_t stage) {
  if (stage > planner->lastRead[value->index])
    planner->lastRead[value->index] = stage;
  const FxFlowNode *producer = value->producer;
  uint32_t hostStage = stage - fxIsLaunchStage(stage);
  if (fxIsOn(producer, FX_SIDE_FLOATING) && hostStage < planner->stageOf[producer->index])
    planner->stageOf[producer->index] = hostStage;
  if (fxIsOn(producer, FX_SIDE_DEVICE))
    planner->isLive[producer->index] = true;
}

static void readInputsOnDevice(Planner *planner, const FxFlowNode *node, uint32_t stage);

static void readOnDevice(Planner *planner, const FxFlowValue *value, uint32_t stage) {
  const FxFlowNode *producer = value->producer;
  if (producer && producer->repeats) {
    readInputsOnDevice(planner, producer, stage);
    return;
  }
  bool isMadeOnDevice = fxIsOn(producer, FX_SIDE_DEVICE);
  bool isMadeHere = isMadeOnDevice && planner->stageOf[producer->index] == stage;
  // The host may write its own copy between two launches.
  if (!isMadeOnDevice || (!isMadeHere && value->storage->writerCount)) {
    readOnHost(planner, value, stage);
  } else {
    planner->isLive[producer->index] = true;
    planner->stages.needs[value->index].inLaterLaunch |= !isMadeHere;
  }
}

static void readInputsOnDevice(Planner *planner, const FxFlowNode *node, uint32_t stage) {
  for (size_t i = 0; i < node->inputs.count; i++)
    if (fxDeviceReads(planner->run, node, i))
      readOnDevice(planner, node->inputs.items[i], stage);
}

// Whether the elements of `view` fill the storage of `root`, each once.
static bool coversExactly(FxSizePool *pool, MlirValue view, MlirValue root) {
  FxTensorType part, whole;
  if (!fxReadTensorType(pool, mlirValueGetType(view), &part) ||
      !fxReadTensorType(pool, mlirValueGetType(root), &whole) ||
      !fxSizeIs(fxValueOffset(pool, view), 0))
    return false;
  const FxSize *strides = fxValueStrides(pool, view);
  FxSize covered = fxNumber(1);
  for (size_t round = 0; round < part.rank; round++)
    for (size_t axis = 0; axis < part.rank; axis++)
      if (!fxSizeIs(part.shape[axis], 1) && fxSizeEqual(strides[axis], covered)) {
        covered = fxSizeMul(covered, part.shape[axis]);
        break;
      }
  return fxSizeEqual(covered, fxSizeProduct(part.shape, part.rank)) &&
         fxSizeEqual(covered, fxSizeProduct(whole.shape, whole.rank));
}

// An output that is a view of a launch's result, which the caller cannot tell from a fresh tensor.
static bool passesAsFresh(Planner *planner, FxFlowValue *output) {
  const FxFlowValue *root = output->storage->root;
  if (output == root || fxSourceOf(output) != root || !fxIsOn(root->producer, FX_SIDE_DEVICE) ||
      output->storage->outputCount != 1 || output->storage->writerCount)
    return false;
  // The root's launch can give it only if each view reads what it views, and nothing else.
  for (const FxFlowValue *view = output; view != root; view = view->viewed)
    for (size_t i = 0; i < view->producer->inputs.count; i++)
      if ((view->producer->inputs.items[i] == view->viewed) !=
          fxDeviceReads(planner->run, view->producer, i))
        return false;
  return coversExactly(planner->run->sizes, output->value, root->value);
}

static void readOutputs(Planner *planner, const FxFlow *flow, uint32_t last) {
  FX_EACH (each, flow->output.inputs) {
    FxFlowValue *output = *each;
    FxNeeds *needs = &planner->stages.needs[output->index];
    if (needs->onHost)
      continue;
    needs->onHost = true;
    if (passesAsFresh(planner, output)) {
      uint32_t stage = planner->stageOf[output->storage->root->producer->index];
      auto views = &planner->stages.items[stage].views;
      *views = *views ? *views : FX_NEW(planner->run->arena, typeof(**views), 1);
      FX_PUSH(planner->run->arena, **views, output);
      readOnDevice(planner, output, stage);
    } else {
      readOnHost(planner, output, last);
    }
  }
}

static void readInputs(Planner *planner, const FxFlowNode *node) {
  uint32_t *stage = &planner->stageOf[node->index];
  if (node->side != FX_SIDE_DEVICE) {
    for (size_t i = 0; *stage != unneeded && i < node->inputs.count; i++)
      readOnHost(planner, node->inputs.items[i], *stage);
  } else if (planner->isLive[node->index] || !fxIsPure(node)) {
    readInputsOnDevice(planner, node, *stage);
    if (node->writes.ptr)
      readOnHost(planner, fxWrittenInput(node, 0), *stage);
  } else {
    *stage = unneeded;
  }
}

// The stages share one array, since a graph may have as many of them as it has nodes.
static void listNodes(Planner *planner, const FxFlow *flow) {
  FxStages *stages = &planner->stages;
  FX_EACH (node, flow->nodes)
    if (planner->stageOf[node->index] != unneeded)
      stages->items[planner->stageOf[node->index]].nodes.count++;
  auto next = FX_NEW(planner->run->arena, const FxFlowNode *, flow->nodes.count);
  FX_EACH (stage, *stages) {
    stage->nodes.items = next;
    next += stage->nodes.count;
    stage->nodes.count = 0;
  }
  FX_EACH (node, flow->nodes)
    if (planner->stageOf[node->index] != unneeded) {
      auto nodes = &stages->items[planner->stageOf[node->index]].nodes;
      nodes->items[nodes->count++] = node;
    }
}

FxStages fxPlanStages(FxPassRun *run, const FxFlow *flow) {
  FxArena *arena = run->arena;
  Planner planner = {run, .stages.needs = FX_NEW(arena, FxNeeds, flow->valueCount),
                     .stageOf = FX_NEW(arena, uint32_t, flow->nodes.count),
                     .lastRead = FX_NEW(arena, uint32_t, flow->valueCount),
                     .isLive = FX_NEW(arena, bool, flow->nodes.count)};
  uint32_t last = numberStages(&planner, flow);
  planner.stages.count = last + 1;
  planner.stages.items = FX_NEW(arena, FxStage, planner.stages.count);
  readOutputs(&planner, flow, last);
  FX_EACH_BACKWARD (node, *flow)
    readInputs(&planner, node);
  listNodes(&planner, flow);
  FxSymbols symbols = fxSymbolsOfArguments(run->sizes, flow);
  FX_EACH (node, flow->nodes) {
    uint32_t stage = planner.stageOf[node->index];
    if (stage == unneeded)
      continue;
    FX_EACH (result, node->results)
      planner.stages.needs[result->index].onHost |=
          planner.lastRead[result->index] > stage ||
          (node->side == FX_SIDE_DEVICE ? node->writes.ptr != nullptr
                                        : fxBindSymbols(&symbols, result->type));
  }
  return planner.stages;
}
