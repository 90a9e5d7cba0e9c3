// What the passes know of the device.
#pragma once

#include "dialect/graph.h"
#include "targets/device.h"

// Returns a reference to the library `target`, or else to a device that takes the ops that match
// the comma-separated globs `accept`, or else to one that takes every device op. An option that was
// not given is null or empty.
FxDevice *fxTargetSelect(const char *target, const char *accept, FxError *error);

// Returns null if `device` takes the device op `op`, or else the reason why not. `op` need not be
// attached. The reason lives in `arena`.
const char *fxTargetRefusal(FxArena *arena, const FxDevice *device, MlirOperation op);
// Whether `device` takes `call` whole. `graphs` holds its body.
bool fxTargetClaims(const FxGraphs *graphs, const FxDevice *device, MlirOperation call);

// All 0 if the target states none.
FxCosts fxTargetCosts(const FxDevice *device);
