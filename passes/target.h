// What the passes know of the device.
#pragma once

#include "support/arena.h"
#include "targets/device.h"

#include <mlir-c/IR.h>

// Makes `device` the one that this thread's passes compile for, and returns the one before. An
// embedder sets it, since a pass option cannot hold a target's state.
FxDevice *fxTargetSetCurrent(FxDevice *device);

// Returns a reference to the device that a pass compiles for. That is the library `target`, or else
// one that takes the ops that match the comma-separated globs `accept`, or else the current one, or
// else one that takes every device op. An option that was not given is null or empty.
FxDevice *fxTargetSelect(const char *target, const char *accept, FxError *error);

// Returns null if `device` takes `op`, a device op or a call, or else the reason why not. `op` need
// not be attached. The reason lives in `arena`.
const char *fxTargetRefusal(FxArena *arena, const FxDevice *device, MlirOperation op);

// All 0 if the target states none.
FxCosts fxTargetCosts(const FxDevice *device);
