// Contexts that know both dialects, and IR as text or bytecode.
#pragma once

#include "dialect/ir.h"
#include "support/error.h"

#include <mlir-c/Diagnostics.h>

// A single-threaded context with both dialects loaded. `mlirContextDestroy` ends it.
MlirContext fxContextCreate(void);

// Reads and verifies text or bytecode. Returns a null module if it cannot.
MlirModule fxParseModule(MlirContext context, const char *ir, size_t length, FxError *error);
// Text that `fxParseModule` reads back, with locations. `op` must be valid.
const char *fxPrintOp(FxArena *arena, MlirOperation op);

// Until it is passed to `mlirContextDetachDiagnosticHandler`, writes the first error that is
// reported in `context` to `error`, with its location, leaves warnings to earlier handlers, and
// drops the rest.
MlirDiagnosticHandlerID fxCaptureErrors(MlirContext context, FxError *error);
