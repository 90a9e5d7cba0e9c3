// What a pass is given.
#pragma once

#include "dialect/graph.h"
#include "passes/flow.h"
#include "passes/table.h"
#include "support/size.h"

// One run of a pass over a module. The arena is emptied when the pass returns.
typedef struct FxPassRun {
  MlirOperation module;
  MlirContext context;
  const FxPassOptions *options;
  FxArena *arena;
  FxSizePool *sizes;
  FxGraphs *graphs;
  bool hasUnusedGraphs; // Set by a pass that wants those erased when it is done.
} FxPassRun;

// A call with this reason has not fallen back.
static constexpr char fxCopyOnHostReason[] = "it only copies a value that the host has made";

static inline bool fxIsGiven(const char *option) { return option && *option; }
// Whether a user's pass or a dump will look at the IR between passes.
static inline bool fxShowsUsers(const FxPassOptions *options) {
  return fxIsGiven(options->passes) || options->plugins.count || fxIsGiven(options->dump);
}

// The passes. Each file says what its pass expects and what it leaves true. One that takes a graph
// gets it without regions.
bool fxFlattenRegions(FxPassRun *run);
bool fxAnnotate(FxPassRun *run);
bool fxPreserve(FxPassRun *run, MlirOperation graph);
bool fxRegions(FxPassRun *run, MlirOperation graph);
bool fxUserPasses(FxPassRun *run);
bool fxClaim(FxPassRun *run, MlirOperation graph);
// Offers one call to the target. Returns whether it has `fx.claimed`.
bool fxClaimCall(FxPassRun *run, MlirOperation call);
bool fxInline(FxPassRun *run, MlirOperation graph);
bool fxPlace(FxPassRun *run, MlirOperation graph);
bool fxLower(FxPassRun *run, MlirOperation graph);
bool fxConstants(FxPassRun *run, MlirOperation graph);
bool fxPartition(FxPassRun *run, MlirOperation graph);
bool fxIslands(FxPassRun *run, MlirOperation graph);
bool fxExplain(FxPassRun *run, MlirOperation graph);
bool fxOutline(FxPassRun *run, MlirOperation graph);
bool fxConvertToLinalg(FxPassRun *run);

// The `fx.lowered` graph of a call, or null.
static inline MlirOperation fxLoweredGraph(const FxPassRun *run, const FxFlowNode *node) {
  return fxFindGraph(run->graphs, node->lowered);
}

// Null if a launch can do all that `node` does, as it can for what `fxPlace` lets through.
const char *fxWhyNotInLaunch(const FxFlowNode *node);
// `fxPlace`, for a pass that goes on to use the graph's flow.
bool fxPlaceCalls(FxPassRun *run, MlirOperation graph, FxFlow *flow);
