// `_native.read`, which copies IR into plain Python values for python/fxmlir/reader.py.
#pragma once

#include "python/native/module.h"

// Ends with an empty entry.
extern PyMethodDef fxPyReaderFunctions[];
