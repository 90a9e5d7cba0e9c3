#pragma once

#include <mlir-c/IR.h>

#ifdef __cplusplus
extern "C" {
#endif

// Takes ops out of `module` for as long as it stays valid and `stillFails`.
void fxShrink(MlirOperation module, bool (*stillFails)(MlirOperation module, void *data),
              void *data);

#ifdef __cplusplus
}
#endif
