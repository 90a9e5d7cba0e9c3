// Passes of your own, in C. A library that exports `fxGetPasses` can be named in the `plugins`
// option, and its passes in `passes`. They see the fx IR with its regions and preserved modules,
// before anything is lowered.
#ifndef FXMLIR_PASS_H
#define FXMLIR_PASS_H

#include <mlir-c/IR.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct FxUserPass {
  const char *name;    // As it is written in a pipeline.
  const char *summary; // One line.
  // Changes a `builtin.module`, which is verified afterwards. To fail, call `mlirEmitError` and
  // return false.
  bool (*run)(MlirOperation module);
} FxUserPass;

// Returns `*count` passes, which live as long as the library. The library is never unloaded.
__attribute__((visibility("default"))) const FxUserPass *fxGetPasses(size_t *count);

#ifdef __cplusplus
}
#endif

#endif
