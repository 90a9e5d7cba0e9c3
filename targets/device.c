#include "targets/device.h"

#include "support/arena.h"
#include "support/error.h"
#include "targets/cpu/target.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static const char *missingMember(const FxTarget *table) {
  bool ownsMemory =
      table->allocate || table->release || table->upload || table->download || table->wait;
  const struct {
    const char *name;
    bool isMissing;
  } members[] = {
      {"name", !table->name},
      {"accepts", !table->accepts},
      {"compile", !table->compile},
      {"load", !table->load},
      {"unload", !table->unload},
      {"launch", !table->launch},
      {"discard", table->prepare && !table->discard},
      {"allocate", ownsMemory && !table->allocate},
      {"release", ownsMemory && !table->release},
      {"upload", ownsMemory && !table->upload},
      {"download", ownsMemory && !table->download},
      {"wait", ownsMemory && !table->wait},
  };
  for (size_t i = 0; i < FX_COUNT(members); i++)
    if (members[i].isMissing)
      return members[i].name;
  return nullptr;
}

// Copies as much of `table` as both sides know. `label` names it in an error.
static bool readTable(const FxTarget *table, const char *label, FxTarget *copy, FxError *error) {
  if (!table)
    return fxFail(error, FX_ERROR_FAILED, "target '%s' has no table of functions", label);
  if (table->version != FX_TARGET_VERSION)
    return fxFail(error, FX_ERROR_FAILED,
                  "target '%s' has interface version %u, but this fxmlir has version %d; rebuild "
                  "it with this fxmlir's target.h",
                  label, table->version, FX_TARGET_VERSION);
  memcpy(copy, table, table->structSize < sizeof *copy ? table->structSize : sizeof *copy);
  const char *missing = missingMember(copy);
  if (missing)
    return fxFail(error, FX_ERROR_FAILED, "target '%s' does not set '%s' within its structSize",
                  label, missing);
  if (copy->allocate)
    copy->flags &= ~(uint32_t)(FX_TARGET_STRIDED | FX_TARGET_IN_PLACE);
  return true;
}

static bool createState(FxDevice *device, const FxOption *options, size_t optionCount,
                        FxError *error) {
  *error = (FxError){};
  if (device->table.create)
    return device->table.create(options, optionCount, &device->state, error) ||
           fxDeviceBlame(device, "start", error);
  return !optionCount || fxFail(error, FX_ERROR_FAILED, "target '%s' has no option '%s'",
                                device->table.name, options[0].name);
}

FxDevice *fxDeviceStart(const FxTarget *table, const FxOption *options, size_t optionCount,
                        FxError *error) {
  FxDevice *device = calloc(1, sizeof *device);
  if (!device) {
    fxFail(error, FX_ERROR_MEMORY, "out of memory");
    return nullptr;
  }
  device->table = *table;
  if (createState(device, options, optionCount, error))
    return fxDeviceRetain(device);
  free(device);
  return nullptr;
}

static FxDevice *create(const FxTarget *table, const char *label, const FxOption *options,
                        size_t optionCount, FxError *error) {
  FxTarget checked = {};
  return readTable(table, label, &checked, error)
             ? fxDeviceStart(&checked, options, optionCount, error)
             : nullptr;
}

FxDevice *fxDeviceCreate(const FxTarget *table, const FxOption *options, size_t optionCount,
                         FxError *error) {
  return create(table, "(linked in)", options, optionCount, error);
}

// The opencl target is a library beside this one, so that nothing else needs OpenCL.
static const char *libraryPath(FxArena *arena, const char *name) {
  static const char opencl[] = "opencl";
  Dl_info self;
  if (strcmp(name, opencl) == 0 && dladdr(opencl, &self)) {
    const char *slash = strrchr(self.dli_fname, '/');
    int folder = slash ? (int)(slash + 1 - self.dli_fname) : 0;
    return fxArenaFormat(arena, "%.*slibFxOpenCL.so", folder, self.dli_fname);
  }
  // Without a slash, the loader would search its own folders and not the present one.
  return strchr(name, '/') ? name : fxArenaFormat(arena, "./%s", name);
}

FxDevice *fxDeviceOpen(const char *name, const FxOption *options, size_t optionCount,
                       FxError *error) {
  if (strcmp(name, "cpu") == 0)
    return create(fxCpuTarget(), name, options, optionCount, error);
  FxArena arena = {};
  void *library = dlopen(libraryPath(&arena, name), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  fxArenaFree(&arena);
  if (!library) {
    fxFail(
        error, FX_ERROR_FAILED, "cannot load target '%s': %s; %s", name, dlerror(),
        strcmp(name, "opencl") == 0
            ? "run 'sudo apt-get install ocl-icd-opencl-dev libclblast-dev' and build fxmlir again"
            : "a target is 'cpu', 'opencl' or the path of a library");
    return nullptr;
  }
  const FxTarget *(*entry)(void) = dlsym(library, "fxGetTarget");
  dlclose(library);
  if (entry)
    return create(entry(), name, options, optionCount, error);
  fxFail(error, FX_ERROR_FAILED, "target '%s' does not export the function fxGetTarget", name);
  return nullptr;
}

FxDevice *fxDeviceRetain(FxDevice *device) {
  device->references++;
  return device;
}

void fxDeviceRelease(FxDevice *device) {
  if (!device || --device->references)
    return;
  if (device->table.destroy)
    device->table.destroy(device->state);
  free(device);
}

bool fxDeviceBlame(const FxDevice *device, const char *failed, FxError *error) {
  return fxFail(error, error->kind, "target '%s' failed to %s: %.900s", device->table.name, failed,
                *error->message ? error->message : "it gave no reason");
}
