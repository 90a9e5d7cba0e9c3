// The example target as a device with its own memory, which counts what it is asked to do.
//
// With the option `prepare` it takes every weight. `probeFailNext` makes one function fail once.
#define fxGetTarget tinyTarget
#include "examples/targets/tiny.c" // NOLINT(bugprone-suspicious-include)
#undef fxGetTarget

#include <stdatomic.h>

// Tests find these with `dlsym`.
_Atomic long probeLiveBuffers, probeLiveExecutables, probeUploads, probePreparations;
static _Atomic(const char *) failing;

// `function` lives until that function is called.
void probeFailNext(const char *function) { failing = function; }

static bool works(const char *function, FxError *error) {
  const char *name = failing;
  if (!name || strcmp(name, function) != 0)
    return true;
  failing = nullptr;
  error->kind = strcmp(function, "allocate") == 0 ? FX_ERROR_MEMORY : FX_ERROR_FAILED;
  snprintf(error->message, sizeof error->message, "a planted fault in %s", function);
  return false;
}

static bool probeCreate(const FxOption *options, size_t count, void **state, FxError *error) {
  *state = count && strcmp(options[0].name, "prepare") == 0 ? &probePreparations : nullptr;
  return works("create", error);
}

static bool probeCompile(void *state, const FxLaunch *view, FxWriter *writer, FxError *error) {
  return works("compile", error) && compile(state, view, writer, error);
}

static void *probeLoad(void *state, const void *bytes, size_t count, FxError *error) {
  if (!works("load", error))
    return nullptr;
  probeLiveExecutables++;
  return load(state, bytes, count, error);
}

static void probeUnload(void *, void *) { probeLiveExecutables--; }

static bool probeLaunch(void *state, void *executable, const FxLaunchCall *call, FxError *error) {
  return works("launch", error) && launch(state, executable, call, error);
}

static void *probeAllocate(void *, size_t bytes, FxError *error) {
  if (!works("allocate", error))
    return nullptr;
  probeLiveBuffers++;
  return malloc(bytes);
}

static void probeRelease(void *, void *buffer) {
  probeLiveBuffers--;
  free(buffer);
}

static bool probeUpload(void *, void *buffer, const void *from, size_t bytes, FxError *error) {
  probeUploads++;
  return works("upload", error) && memcpy(buffer, from, bytes);
}

static bool probeDownload(void *, void *buffer, void *to, size_t bytes, FxError *error) {
  return works("download", error) && memcpy(to, buffer, bytes);
}

static bool probeWait(void *, FxError *error) { return works("wait", error); }

static bool probePrepare(void *state, void *executable, size_t input, const void *data,
                         void **prepared, FxError *error) {
  if (!state)
    return true;
  if (!works("prepare", error))
    return false;
  const Instruction *reads = (const Instruction *)((const Header *)executable + 1);
  size_t bytes = reads[input].count * sizeof(float);
  probePreparations++;
  *prepared = probeAllocate(state, bytes, error);
  return *prepared && memcpy(*prepared, data, bytes);
}

const FxTarget *fxGetTarget() {
  static const FxTarget target = {
      .version = FX_TARGET_VERSION,
      .structSize = sizeof(FxTarget),
      .name = "probe",
      .create = probeCreate,
      .accepts = accepts,
      .compile = probeCompile,
      .load = probeLoad,
      .unload = probeUnload,
      .launch = probeLaunch,
      .prepare = probePrepare,
      .discard = probeRelease,
      .allocate = probeAllocate,
      .release = probeRelease,
      .upload = probeUpload,
      .download = probeDownload,
      .wait = probeWait,
  };
  return &target;
}
