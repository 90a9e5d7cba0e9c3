// The table of passes, as the C++ that registers them with MLIR sees it.
#pragma once

#include "fxmlir/pass.h"
#include "passes/pipeline.h"

#ifdef __cplusplus
extern "C" {
#endif

struct FxPassRun;

// A pass has one of the two functions, which return false after reporting an error.
typedef struct FxPass {
  const char *name, *summary;
  // Called for each public graph that is not outlined yet.
  bool (*runOnProgram)(struct FxPassRun *run, MlirOperation graph);
  bool (*runOnModule)(struct FxPassRun *run);
  bool makesUpstreamOps; // It needs func, arith, math, tensor, linalg, scf and cf loaded.
} FxPass;

// Null past the last row.
const FxPass *fxPassAt(size_t index);
const FxPass *fxFindPass(const char *name);
// The passes of `--fx-to-device` in order, then null.
const FxPass *fxPipelineStage(const FxPassOptions *options, size_t index);

// Returns false after reporting an error. The passes of a pipeline run on one thread, with nothing
// between them. A pass that runs alone is both the first and the last.
bool fxApplyPass(const FxPass *pass, MlirOperation module, const FxPassOptions *options,
                 bool isFirst, bool isLast);
// Applies `fxPipelineStage(options, index)`.
bool fxApplyStage(size_t index, MlirOperation module, const FxPassOptions *options);

// The device of the `target` and `accept` options.
struct FxDevice *fxSelectDevice(const char *target, const char *accept, FxError *error);
void fxReleaseDevice(struct FxDevice *device);

// Makes the table, `--fx-to-device` and MLIR's general passes known by name. Any thread may call
// it, any number of times.
void fxRegisterPasses(void);
// Replaces an earlier user's pass of that name. Returns false if another kind of pass has the name.
bool fxRegisterUserPass(const FxUserPass *pass);
// Loads the dialects of `makesUpstreamOps`.
void fxLoadUpstreamDialects(MlirContext context);

#ifdef __cplusplus
}
#endif
