#pragma once

#include "python/native/module.h"

// The type `Executable`: a compiled program whose host is PyTorch.
extern PyType_Spec fxPyExecutableSpec;
