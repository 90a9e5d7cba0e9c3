#pragma once

#include "runtime/host.h"

// A host whose objects are FxTensors.
extern const FxHost fxTensorHost;
