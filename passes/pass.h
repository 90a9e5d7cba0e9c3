// What a pass is given.
#pragma once

#include "dialect/graph.h"
#include "passes/table.h"
#include "support/size.h"

// One run of a pass over a module. The arena is freed when the pass returns.
typedef struct FxPassRun {
  MlirOperation module;
  MlirContext context;
  const FxPassOptions *options;
  FxArena *arena;
  FxSizePool *sizes;
  FxGraphs *graphs;
} FxPassRun;

static inline bool fxIsGiven(const char *option) { return option && *option; }

// The passes. Each file says what its pass expects and what it leaves true.
bool fxFlatten(FxPassRun *run);
bool fxAnnotate(FxPassRun *run);
bool fxPreserve(FxPassRun *run, MlirOperation graph);
bool fxRegions(FxPassRun *run, MlirOperation graph);
bool fxUserPasses(FxPassRun *run);
bool fxClaim(FxPassRun *run, MlirOperation graph);
// Offers one call to the target. Returns whether it has `fx.claimed`.
bool fxClaimCall(FxPassRun *run, MlirOperation call);
bool fxInline(FxPassRun *run, MlirOperation graph);
bool fxLower(FxPassRun *run, MlirOperation graph);
bool fxConstants(FxPassRun *run, MlirOperation graph);
bool fxPartition(FxPassRun *run, MlirOperation graph);
bool fxIslands(FxPassRun *run, MlirOperation graph);
bool fxExplain(FxPassRun *run, MlirOperation graph);
bool fxOutline(FxPassRun *run, MlirOperation graph);
