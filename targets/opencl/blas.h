// Float matmul, by CLBlast.
#pragma once

#include "targets/opencl/device.h"
#include "targets/opencl/plan.h"

// Queues `memory[2] = memory[0] @ memory[1]`.
bool oclMultiply(OclDevice *device, bool isF64, const OclProduct *product, OclMemory *const *memory,
                 FxError *error);
// CLBlast's compiled kernels would keep a closed device's context alive.
void oclForgetBlasKernels();
