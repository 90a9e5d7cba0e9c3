#pragma once

#include "python/native/module.h"

extern PyType_Spec fxPyReplaySpec;
