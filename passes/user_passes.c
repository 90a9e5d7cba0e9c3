// Loads the `plugins` and runs the pipeline in `passes`. The module is verified after each pass.
#include "dialect/context.h"
#include "passes/pass.h"

#include <dlfcn.h>
#include <mlir-c/Pass.h>
#include <pthread.h>
#include <string.h>

// MLIR's registry of passes is one for the process, and has no lock.
static pthread_mutex_t registryLock = PTHREAD_MUTEX_INITIALIZER;

// What a plugin that is written for mlir-opt returns: `mlir::PassPluginLibraryInfo`.
typedef struct MlirPluginInfo {
  uint32_t apiVersion;
  const char *name, *version;
  void (*registerPasses)(void);
} MlirPluginInfo;

static bool loadPlugin(MlirOperation module, const char *path) {
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return fxOpError(module, "cannot load the plugin '%s': %s", path, dlerror());
  auto getPasses = (typeof(&fxGetPasses))dlsym(library, "fxGetPasses");
  auto getMlirInfo = (MlirPluginInfo (*)(void))dlsym(library, "mlirGetPassPluginInfo");
  if (!getPasses && !getMlirInfo)
    return fxOpError(module, "the plugin '%s' exports neither fxGetPasses nor %s", path,
                     "mlirGetPassPluginInfo");
  if (!getPasses) {
    getMlirInfo().registerPasses();
    return true;
  }
  size_t count = 0;
  const FxUserPass *passes = getPasses(&count);
  for (size_t i = 0; i < count; i++) {
    if (!fxIsGiven(passes[i].name) || !passes[i].summary || !passes[i].run)
      return fxOpError(module, "a pass of the plugin '%s' lacks a name, summary or function", path);
    if (!fxRegisterUserPass(&passes[i]))
      return fxOpError(module, "the plugin '%s' has a pass '%s', but that name is taken", path,
                       passes[i].name);
  }
  return true;
}

static bool buildPipeline(FxPassRun *run, MlirPassManager manager) {
  fxRegisterPasses();
  for (size_t i = 0; i < run->options->plugins.count; i++)
    if (!loadPlugin(run->module, run->options->plugins.items[i]))
      return false;
  const char *passes = fxIsGiven(run->options->passes) ? run->options->passes : "";
  bool isAnchored = !strncmp(passes, "builtin.module(", strlen("builtin.module("));
  const char *pipeline =
      isAnchored ? passes : fxArenaFormat(run->arena, "builtin.module(%s)", passes);
  FxPrinter complaint = {run->arena};
  MlirLogicalResult parsed = mlirParsePassPipeline(mlirPassManagerGetAsOpPassManager(manager),
                                                   fxString(pipeline), fxPrinterAppend, &complaint);
  return mlirLogicalResultIsSuccess(parsed) ||
         fxOpError(run->module, "cannot read the passes '%s': %s", passes,
                   complaint.text.count ? complaint.text.items : "");
}

static bool runPipeline(FxPassRun *run, MlirPassManager manager) {
  FxError error, ignored;
  MlirDiagnosticHandlerID handler = fxCaptureErrors(run->context, &error);
  bool succeeded = mlirLogicalResultIsSuccess(mlirPassManagerRunOnOp(manager, run->module));
  mlirContextDetachDiagnosticHandler(run->context, handler);
  if (succeeded)
    return true;
  handler = fxCaptureErrors(run->context, &ignored);
  bool isValid = mlirOperationVerify(run->module);
  mlirContextDetachDiagnosticHandler(run->context, handler);
  return fxOpError(run->module, "the passes '%s' %s: %s", run->options->passes,
                   isValid ? "failed" : "left invalid IR",
                   error.message[0] ? error.message : "they gave no reason");
}

bool fxUserPasses(FxPassRun *run) {
  MlirPassManager manager = mlirPassManagerCreate(run->context);
  pthread_mutex_lock(&registryLock);
  bool isBuilt = buildPipeline(run, manager);
  pthread_mutex_unlock(&registryLock);
  bool succeeded = isBuilt && (!fxIsGiven(run->options->passes) || runPipeline(run, manager));
  mlirPassManagerDestroy(manager);
  return succeeded;
}
