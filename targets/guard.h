// Watches the memory that a target is given, for the conformance tests.
#pragma once

#include "targets/device.h"

// Returns a device that forwards to `device`, with margins around its buffers. A launch fails if it
// writes a margin, or an input in the device's own memory. Results start as NaN or -1.
FxDevice *fxDeviceGuard(FxDevice *device, FxError *error);
