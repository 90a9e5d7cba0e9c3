// A plan whose kernels have been built for a device.
#pragma once

#include "support/size_table.h"
#include "targets/opencl/device.h"
#include "targets/opencl/plan.h"

typedef struct OclExecutable {
  FxArena arena;
  const OclHeader *header;
  const OclStep *steps;
  const OclBuffer *buffers;
  const int64_t *arguments;
  size_t stepCount, bufferCount;
  FxSizeTable sizes;
  OclMemory **constants; // For each buffer; null for the other kinds.
  cl_program program;
  cl_kernel *kernels;
} OclExecutable;

// executable.c
OclExecutable *oclLoad(OclDevice *device, const void *bytes, FxError *error);
void oclUnload(OclDevice *device, OclExecutable *executable);

// launch.c
bool oclLaunch(OclDevice *device, const OclExecutable *executable, const FxLaunchCall *call,
               FxError *error);
