// PyTorch as the runtime's host. Its objects are PyObjects, and it is used with the GIL held.
#pragma once

#include "python/native/module.h"

#include "runtime/host.h"

extern const FxHost fxTorchHost;

// Finds the functions of the PyTorch that is loaded. Call it before using anything here.
bool fxTorchConnect(FxError *error);
// PyTorch's own thread pool. A second pool would fight it for the cores.
void fxTorchThreads(FxParallel **parallel, unsigned *threads);
// The address of the C++ object behind a tensor. Null for other objects, and until connected.
const void *fxTorchImplementation(PyObject *object);
