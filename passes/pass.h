// What a pass is given, and the table of passes.
#pragma once

#include "dialect/graph.h"
#include "passes/pipeline.h"
#include "support/size.h"

// One run of a pass over a module. The arena is freed when the pass returns.
typedef struct FxPassRun {
  MlirOperation module;
  MlirContext context;
  const FxPassOptions *options; // `device` is never null.
  FxArena *arena;
  FxSizePool *sizes;
  FxGraphs *graphs;
} FxPassRun;

// A pass has one of the two functions, which return false after reporting an error.
typedef struct FxPass {
  const char *name, *summary;
  bool (*runOnProgram)(FxPassRun *run, MlirOperation graph); // Called for each public graph.
  bool (*runOnModule)(FxPassRun *run);
  bool makesUpstreamOps; // It needs func, arith, math, tensor, linalg, scf and cf loaded.
} FxPass;

bool fxFlatten(FxPassRun *run, MlirOperation graph);
bool fxAnnotate(FxPassRun *run);
bool fxPreserve(FxPassRun *run, MlirOperation graph);
bool fxRegions(FxPassRun *run, MlirOperation graph);
bool fxUserPasses(FxPassRun *run);
bool fxClaim(FxPassRun *run, MlirOperation graph);
bool fxInline(FxPassRun *run, MlirOperation graph);
bool fxLower(FxPassRun *run, MlirOperation graph);
bool fxConstants(FxPassRun *run, MlirOperation graph);
bool fxPartition(FxPassRun *run, MlirOperation graph);
bool fxIslands(FxPassRun *run, MlirOperation graph);
bool fxExplain(FxPassRun *run, MlirOperation graph);
bool fxOutline(FxPassRun *run, MlirOperation graph);
