#pragma once

#include "python/native/module.h"

#include "targets/device.h"

// Makes a device of the arguments of `Device.adapt`, which _native.pyi describes. Returns null with
// an exception.
FxDevice *fxPyTargetStart(PyObject *arguments);
