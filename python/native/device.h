#pragma once

#include "python/native/module.h"

#include "targets/device.h"

// The type `Device`: a target that is ready for use.
extern PyType_Spec fxPyDeviceSpec;
extern PyObject *fxPyDeviceType;

// `object` is a `Device`, and owns the reference.
FxDevice *fxPyDeviceGet(PyObject *object);
