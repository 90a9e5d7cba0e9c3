// Runs the passes, and makes them known to MLIR's tools.
#pragma once

#include "fxmlir/target.h"

#include <mlir-c/IR.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct FxTextList {
  const char *const *items;
  size_t count;
} FxTextList;

// Starts as `{}`. Text that is not given is null or empty.
typedef struct FxPassOptions {
  struct FxDevice *device; // Null for one that takes every device op and states no costs.
  FxTextList host;         // Patterns for what stays on the host.
  bool strict;             // A call that falls back to the host is an error.
  bool freeze;             // Weights are not checked for changes, so folding them is free.
  bool remarks;            // Report the reason of each host call as a remark.
  const char *passes;      // The user's pass pipeline.
  FxTextList plugins;      // Libraries that hold those passes.
  const char *dump;        // A folder that receives the IR after each stage.
} FxPassOptions;

// Turns each public graph of a valid module into a program. After a failure the module is only fit
// to be destroyed.
bool fxRunPipeline(MlirModule module, const FxPassOptions *options, FxError *error);
// The same for the one pass of that name, such as "fx-partition".
bool fxRunPass(MlirModule module, const char *name, const FxPassOptions *options, FxError *error);

#ifdef __cplusplus
}
#endif
