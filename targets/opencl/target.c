// The table of the opencl target. In a fork, which must not call the driver, what would do so fails
// or does nothing.
#include "support/error.h"
#include "targets/opencl/executable.h"
#include "targets/opencl/schedule.h"

#include <string.h>

static bool create(const FxOption *options, size_t optionCount, void **state, FxError *error) {
  const char *choice = nullptr;
  for (size_t i = 0; i < optionCount; i++) {
    if (strcmp(options[i].name, "device") != 0)
      return fxFail(error, FX_ERROR_FAILED, "there is no option '%s', only device",
                    options[i].name);
    choice = options[i].value;
  }
  *state = oclMayCallDriver(error) ? oclOpen(choice, error) : nullptr;
  return *state;
}

static void destroy(void *state) {
  if (oclMayCallDriver(nullptr))
    oclClose(state);
}

static const char *accepts(void *state, const FxOp *op) {
  return oclRefusal(((const OclDevice *)state)->features, op);
}

static bool compile(void *state, const FxLaunch *launch, FxWriter *writer, FxError *error) {
  return oclCompile(((const OclDevice *)state)->features, launch, writer, error);
}

static void *load(void *state, const void *bytes, size_t, FxError *error) {
  return oclMayCallDriver(error) ? oclLoad(state, bytes, error) : nullptr;
}

static void unload(void *state, void *executable) {
  if (oclMayCallDriver(nullptr))
    oclUnload(state, executable);
}

static bool launch(void *state, void *executable, const FxLaunchCall *call, FxError *error) {
  return oclMayCallDriver(error) && oclLaunch(state, executable, call, error);
}

static void *allocate(void *state, size_t bytes, FxError *error) {
  return oclMayCallDriver(error) ? oclAllocate(state, bytes, error) : nullptr;
}

static void release(void *state, void *buffer) {
  if (oclMayCallDriver(nullptr))
    oclRelease(state, buffer);
}

static bool upload(void *state, void *buffer, const void *from, size_t bytes, FxError *error) {
  return oclMayCallDriver(error) && oclUpload(state, buffer, from, bytes, error);
}

static bool download(void *state, void *buffer, void *to, size_t bytes, FxError *error) {
  return oclMayCallDriver(error) && oclDownload(state, buffer, to, bytes, error);
}

static bool finish(void *state, FxError *error) {
  return oclMayCallDriver(error) && oclWait(state, error);
}

const FxTarget *fxGetTarget(void) {
  static const FxTarget target = {
      .version = FX_TARGET_VERSION,
      .structSize = sizeof target,
      .name = "opencl",
      .create = create,
      .destroy = destroy,
      .accepts = accepts,
      .compile = compile,
      .load = load,
      .unload = unload,
      .launch = launch,
      .allocate = allocate,
      .release = release,
      .upload = upload,
      .download = download,
      .wait = finish,
  };
  return &target;
}
