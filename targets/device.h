// A target that has been loaded, checked and given its options.
#pragma once

#include "fxmlir/target.h"

typedef struct FxDevice {
  FxTarget table; // What an older target lacks is null.
  void *state;
  _Atomic size_t references;
} FxDevice;

// `name` is "cpu", "opencl" or the path of a library, which then stays loaded.
FxDevice *fxDeviceOpen(const char *name, const FxOption *options, size_t optionCount,
                       FxError *error);
FxDevice *fxDeviceCreate(const FxTarget *table, const FxOption *options, size_t optionCount,
                         FxError *error);
// The same without checking `table`, which may lack what its user never calls.
FxDevice *fxDeviceStart(const FxTarget *table, const FxOption *options, size_t optionCount,
                        FxError *error);
FxDevice *fxDeviceRetain(FxDevice *device);
// Does nothing for null.
void fxDeviceRelease(FxDevice *device);

static inline bool fxDeviceOwnsMemory(const FxDevice *device) { return device->table.allocate; }

// Adds the target's name and what it `failed` to do to an error of its making. Returns false.
bool fxDeviceBlame(const FxDevice *device, const char *failed, FxError *error);
