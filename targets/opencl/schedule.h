// Turns a launch into the steps of a plan.
#pragma once

#include "targets/opencl/kernel.h"
#include "targets/opencl/plan.h"

typedef struct OclSchedule {
  ArrayGraph *graph;
  OclFeatures features;
  FX_VECTOR(OclStep) steps;
  FX_VECTOR(OclBuffer) buffers;
  FX_VECTOR(int64_t) arguments;
  FxText sizes, data, source;
  int64_t sizeCount, kernelCount, faultBuffer;
  FxMap knownSizes, knownKernels;
} OclSchedule;

// compile.c
const char *oclRefusal(OclFeatures features, const FxOp *op);
bool oclCompile(OclFeatures features, const FxLaunch *launch, FxWriter *writer, FxError *error);

// steps.c
// A dense tensor with the type of `node`, in a new buffer.
const ArrayTensor *oclNewTensor(OclSchedule *schedule, const ArrayNode *node, OclBufferKind kind,
                                size_t place);
// Adds a step with the arguments of `kernel`. Kernels with the same text are compiled once.
void oclAddStep(OclSchedule *schedule, OclStepKind kind, OclKernel kernel);

// Each of these computes `node` into the dense tensor `into`.
// maps.c
void oclScheduleMap(OclSchedule *schedule, const ArrayNode *node, const ArrayTensor *into);
void oclScheduleConcat(OclSchedule *schedule, const ArrayNode *node, const ArrayTensor *into);
void oclScheduleScatter(OclSchedule *schedule, const ArrayNode *node, const ArrayTensor *into);
void oclScheduleScan(OclSchedule *schedule, const ArrayNode *node, const ArrayTensor *into);
void oclScheduleArgsort(OclSchedule *schedule, const ArrayNode *node, const ArrayTensor *into);
// product.c
void oclScheduleMatmul(OclSchedule *schedule, const ArrayNode *node, const ArrayTensor *into);

// Computes `node` into a temporary.
const ArrayTensor *oclStore(OclSchedule *schedule, const ArrayNode *node);
