#pragma once

#include <mlir-c/IR.h>

#ifdef __cplusplus
extern "C" {
#endif

// Whether the reducer can do without `op`. If so, `standIns` gets for each result an operand of its
// type, or null if it has no uses.
bool fxFindStandIns(MlirOperation op, MlirValue *standIns);

#ifdef __cplusplus
}
#endif
