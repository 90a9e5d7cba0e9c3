// The plan of `fx-outline`: the stages of a graph, and which values must leave each.
#pragma once

#include "passes/pass.h"

// Stage 0 holds the arguments and `fx.get_attr`s, and stage 1 the constants. After those, even
// stages run on the host and odd ones on the device.
constexpr uint32_t fxConstantStage = 1;
static inline bool fxIsLaunchStage(uint32_t stage) { return stage % 2 && stage > fxConstantStage; }

typedef struct FxStage {
  struct {
    const FxFlowNode **items;
    size_t count;
  } nodes;                                // Those that it runs. A launch lists no floating views.
  FX_VECTOR(const FxFlowValue *) * views; // Outputs that a launch gives as if fresh, or null.
} FxStage;

// Where a value is needed outside the stage that makes it.
typedef struct FxNeeds {
  bool onHost;
  bool inLaterLaunch; // Without passing through the host.
} FxNeeds;

typedef struct FxStages {
  FxStage *items;
  size_t count;
  FxNeeds *needs; // By value.
} FxStages;

FxStages fxPlanStages(FxPassRun *run, const FxFlow *flow);

// Whether the device code of `node` reads its input number `index`.
bool fxDeviceReads(const FxPassRun *run, const FxFlowNode *node, size_t index);
