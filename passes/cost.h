// Estimates what calls cost, for the passes that weigh one placement against another.
#pragma once

#include "passes/flow.h"
#include "passes/pass.h"

typedef struct FxWork {
  double flops;
  double bytes; // Read and written.
} FxWork;

// Of the device ops that `node` lowers to, or else of one pass over its operands and results.
FxWork fxEstimateWork(const FxPassRun *run, const FxFlowNode *node);
// The time that a typical host takes for it.
double fxHostSeconds(FxWork work);
