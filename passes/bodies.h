// Copies the ops of a body to where it is called.
#pragma once

#include "passes/pass.h"

// `copies` maps the values of a body to those of its latest copy.
void fxSetCopy(FxArena *arena, FxMap *copies, MlirValue value, MlirValue copy);
MlirValue fxCopyOfOperand(const FxMap *copies, MlirOperation op, size_t index);
// Returns a detached copy of `op` that reads copies, and enters its results.
MlirOperation fxCopyOp(FxArena *arena, FxMap *copies, MlirOperation op);

// Erases the ops before the terminator whose results nothing needs. They must all be pure.
void fxEraseDeadOps(MlirBlock block);

// Refuses a graph that is too large or too deeply nested with its bodies written out, as one that
// calls itself is. What copies or follows bodies relies on this.
bool fxCheckBodies(FxPassRun *run, MlirOperation graph);

// Replaces `call`, if it is an `fx.call_module` with a body that the target does not claim, by the
// ops of that body, and those in turn. They inherit the call's annotation and reason.
void fxInlineCall(FxPassRun *run, FxMap *copies, MlirOperation call);
