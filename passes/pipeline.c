// Runs passes without MLIR's pass manager, which would verify the module after each.
#include "dialect/context.h"
#include "dialect/shim.h"
#include "passes/bodies.h"
#include "passes/target.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static void makeFolders(FxArena *arena, const char *path) {
  for (const char *end = path; *end;) {
    end = strchrnul(end + 1, '/');
    mkdir(fxArenaText(arena, path, end - path), 0777); // Writing a file will show a failure.
  }
}

// Numbers go on from those in the folder, so that the graphs of one model follow each other.
static long nextDumpNumber(const char *folder) {
  long next = 0;
  DIR *listing = opendir(folder);
  if (!listing)
    return next;
  for (struct dirent *entry; (entry = readdir(listing));) {
    char *end;
    long number = strtol(entry->d_name, &end, 10);
    if (*end == '-' && number >= next && number < INT32_MAX)
      next = number + 1;
  }
  closedir(listing);
  return next;
}

static bool dump(FxPassRun *run, const char *stage) {
  const char *folder = run->options->dump;
  if (!fxIsGiven(folder))
    return true;
  makeFolders(run->arena, folder);
  const char *path =
      fxArenaFormat(run->arena, "%s/%03ld-%s.mlir", folder, nextDumpNumber(folder), stage);
  const char *text = fxPrintOp(run->arena, run->module);
  FILE *file = fopen(path, "w");
  bool isWritten = file && fputs(text, file) >= 0;
  if ((file && fclose(file)) || !isWritten)
    return fxOpError(run->module, "cannot write the dump '%s': %m", path);
  return true;
}

static bool runOnPrograms(const FxPass *pass, FxPassRun *run, bool isFirst) {
  if (isFirst || fxShowsUsers(run->options)) // Otherwise the pipeline makes no regions.
    fxFlattenRegions(run);
  FxOperations programs = {};
  FX_EACH_OP (op, fxOpBody(run->module)) {
    if (!fxIsProgram(op))
      continue;
    if (!fxIsOutlined(op))
      FX_PUSH(run->arena, programs, op);
    else if (!fxCheckBodies(run, op)) // No pass sees it, but a target will follow its bodies.
      return false;
  }
  FX_EACH (program, programs)
    if (!pass->runOnProgram(run, *program))
      return false;
  if (run->hasUnusedGraphs)
    fxEraseUnusedGraphs(run->graphs);
  return true;
}

// What one pass of a pipeline leaves to the next.
static thread_local FxArena handedOn;

bool fxApplyPass(const FxPass *pass, MlirOperation module, const FxPassOptions *options,
                 bool isFirst, bool isLast) {
  FxArena arena = handedOn;
  handedOn = (FxArena){}; // The pass may run others.
  FxSizePool sizes = {&arena};
  FxGraphs graphs = fxIndexGraphs(&arena, module);
  FxPassRun run = {module, mlirOperationGetContext(module), options, &arena, &sizes, &graphs};
  // Upstream's tools could not read the attribute, and their ops have no use for it.
  fxSetAttribute(module, "fx.version",
                 pass->makesUpstreamOps ? (MlirAttribute){} : fxMakeVersion(run.context));
  bool succeeded =
      (!isFirst || dump(&run, "import")) &&
      (pass->runOnModule ? pass->runOnModule(&run) : runOnPrograms(pass, &run, isFirst)) &&
      dump(&run, pass->name);
  (succeeded && !isLast ? fxArenaReset : fxArenaFree)(&arena);
  fxArenaFree(&handedOn);
  handedOn = arena;
  return succeeded;
}

bool fxApplyStage(size_t index, MlirOperation module, const FxPassOptions *options) {
  return fxApplyPass(fxPipelineStage(options, index), module, options, index == 0,
                     !fxPipelineStage(options, index + 1));
}

// Runs `only`, or the whole pipeline if that is null.
static bool runCapturingErrors(MlirModule module, const FxPass *only, const FxPassOptions *options,
                               FxError *error) {
  MlirContext context = mlirModuleGetContext(module);
  MlirOperation op = mlirModuleGetOperation(module);
  if (only && only->makesUpstreamOps)
    fxLoadUpstreamDialects(context);
  MlirDiagnosticHandlerID handler = fxCaptureErrors(context, error);
  bool succeeded = !only || fxApplyPass(only, op, options, true, true);
  for (size_t i = 0; !only && succeeded && fxPipelineStage(options, i); i++)
    succeeded = fxApplyStage(i, op, options);
  succeeded = succeeded && mlirOperationVerify(op);
  mlirContextDetachDiagnosticHandler(context, handler);
  return succeeded;
}

bool fxRunPipeline(MlirModule module, const FxPassOptions *options, FxError *error) {
  return runCapturingErrors(module, nullptr, options, error);
}

bool fxRunPass(MlirModule module, const char *name, const FxPassOptions *options, FxError *error) {
  const FxPass *pass = fxFindPass(name);
  return pass ? runCapturingErrors(module, pass, options, error)
              : fxFail(error, FX_ERROR_FAILED, "there is no pass '%s'", name);
}

FxDevice *fxSelectDevice(const char *target, const char *accept, FxError *error) {
  return fxTargetSelect(target, accept, error);
}

void fxReleaseDevice(FxDevice *device) { fxDeviceRelease(device); }
