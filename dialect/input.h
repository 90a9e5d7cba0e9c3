// Checks on a file before MLIR reads it. MLIR's readers have no limits, and can crash without them.
#pragma once

#include "fxmlir/target.h"

#include <mlir-c/IR.h>

#ifdef __cplusplus
extern "C" {
#endif

bool fxIsBytecode(MlirStringRef ir);

// Drops a byte-order mark from `ir`, and refuses what is past a limit, at `line`.
bool fxVerifyText(MlirStringRef *ir, size_t *line, FxError *error);
// Refuses bytecode that is damaged, invalid or past a limit. `context` has its dialects, and is
// single-threaded.
bool fxVerifyBytecode(MlirContext context, MlirStringRef ir, FxError *error);

#ifdef __cplusplus
}
#endif
