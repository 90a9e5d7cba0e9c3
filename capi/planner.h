// Turns the IR of a program into the runtime's plan, and has the target compile each launch.
#pragma once

#include "dialect/graph.h"
#include "dialect/types.h"
#include "passes/pipeline.h"
#include "runtime/plan.h"

// Runs the pipeline on `module`, and fills in `plan`, which is zeroed, from its first program. The
// plan does not refer to the module, and must be destroyed even after a failure. `checksInputs` is
// for callers whose tensors nothing else has checked.
bool fxPlanCompile(FxPlan *plan, MlirModule module, const FxPassOptions *options,
                   const FxHost *host, bool checksInputs, FxError *error);

// What follows is shared by the planner's own files.

typedef struct FxPlanned {
  size_t slot;
  FxLayout layout;  // Its strides are null for a host value.
  bool isGivenAway; // A launch writes it as the tensor that its `device.to_host` delivers.
} FxPlanned;

typedef struct FxPlanner {
  FxPlan *plan;
  FxArena *arena; // For what the plan does not keep.
  FxGraphs graphs;
  FxMap values;  // An FxPlanned for each value of the program.
  FxMap symbols; // For each symbol that a step binds, whether its value is needed.
  FxError *error;
} FxPlanner;

// Gives `value` a new slot.
FxPlanned *fxPlanValue(FxPlanner *planner, MlirValue value);
// Null for the result of a `device.to_device` that no launch has needed yet.
FxPlanned *fxPlanned(const FxPlanner *planner, MlirValue value);
// Adds a step to the latest stage.
void fxPlanStep(FxPlanner *planner, FxStep step);
// Whether the steps so far can bind each symbol in `sizes`. If so, they will.
bool fxPlanNeeds(FxPlanner *planner, const FxSize *sizes, size_t count);
// The layout of a tensor that the device can hold: with its traced strides, or else row-major.
FxLayout fxPlanLayout(FxPlanner *planner, MlirValue value, bool isTraced);
[[gnu::format(printf, 3, 4)]] bool fxPlanFail(FxPlanner *planner, MlirOperation op,
                                              const char *format, ...);

bool fxPlanLaunch(FxPlanner *planner, MlirOperation op);
bool fxPlanToHost(FxPlanner *planner, MlirOperation op);
