// Shows IR to a target, as the plain structs of fxmlir/target.h.
#pragma once

#include "dialect/graph.h"
#include "dialect/types.h"

// Views the ops of one launch. Starts with `arena`, `pool` and, if calls are viewed, `graphs`.
typedef struct FxViewer {
  FxArena *arena;
  FxSizePool *pool;
  const FxGraphs *graphs;
  FxMap values; // An FxValue for each MlirValue.
  size_t valueCount;
  FxMap extents; // The FxExtent of each of `sizes`.
  FX_VECTOR(FxSize) sizes;
  FX_VECTOR(const char *) sizeTexts;
} FxViewer;

const FxExtent *fxViewSizes(FxViewer *viewer, const FxSize *sizes, size_t count);
// Null for anything but a tensor that the device can hold.
const FxValue *fxViewValue(FxViewer *viewer, MlirValue value);
// Views a device op or a call. Null if a value or argument of it cannot be expressed.
const FxOp *fxViewOp(FxViewer *viewer, MlirOperation op);

// The text of a module whose one program runs `launch`, in the dialect "device" or "linalg".
const char *fxPrintLaunch(FxArena *arena, const FxGraphs *graphs, MlirOperation launch,
                          const char *dialect, FxError *error);
