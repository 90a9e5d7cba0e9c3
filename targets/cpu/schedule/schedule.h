// Turns the stored nodes of a graph into the steps of a plan.
#pragma once

#include "targets/cpu/codegen/codegen.h"

// The last step that waits for all before it, and how many buffers there were by then.
typedef struct CpuLeader {
  int64_t step, bufferCount;
} CpuLeader;

typedef struct CpuSchedule {
  ArrayGraph *graph;
  const CpuMachine *machine;
  CpuKernels *kernels;
  FX_VECTOR(CpuStep) steps;
  FX_VECTOR(CpuBuffer) buffers;
  FX_VECTOR(ArrayNode *) owners; // By buffer: the last node of the graph that it holds, or null.
  FX_VECTOR(int64_t) arguments;
  FxText sizes, data;
  int64_t sizeCount;
  CpuLeader leader;
  FxMap numbers;
} CpuSchedule;

// launch.c
void cpuScheduleLaunch(CpuSchedule *schedule, const FxLaunch *launch);

// steps.c
// The word that stands for `size` in a plan.
int64_t cpuWord(CpuSchedule *schedule, FxSize size);
// A symbol that kernels read from their frame.
FxSize cpuParameter(ArrayGraph *graph, CpuParameter parameter);
int64_t cpuAddBuffer(CpuSchedule *schedule, CpuBuffer buffer);
// Keeps `buffer` alive through the step that is being made, and returns it.
int64_t cpuTouch(CpuSchedule *schedule, int64_t buffer);
// A dense tensor in the workspace. `order` lists its axes from the outside in; null is row-major.
const ArrayTensor *cpuAllocate(CpuSchedule *schedule, const ArrayNode *node, const size_t *order);
// Allocates for `node` in the order that `loops` walk `index`, so that stores are contiguous.
const ArrayTensor *cpuAllocateAlong(CpuSchedule *schedule, const ArrayNest *nest,
                                    const ArrayLoops *loops, const ArrayNode *node,
                                    const FxSize *index);
const FxSize *cpuDenseStrides(ArrayGraph *graph, const ArrayNode *node, const size_t *order);
// A pitch for rows of `length`, at which they do not crowd into a few sets of the cache.
FxSize cpuSpreadPitch(FxSize length);
// Returns where the arguments for `nest` start.
int64_t cpuAddArguments(CpuSchedule *schedule, const ArrayNest *nest);
CpuCall cpuAddCall(CpuSchedule *schedule, const ArrayNest *nest);
// Lets the step that is being made start early, if it needs only inputs and what the steps since
// the leader compute.
bool cpuAllowEarlyStart(CpuSchedule *schedule, const ArrayNest *nest);
void cpuAddStep(CpuSchedule *schedule, CpuStep step);

// transpose.c
static inline bool cpuCanTranspose(const CpuSchedule *schedule, FxDtype dtype) {
  return cpuLanes(schedule->machine, dtype) >= cpuTransposedRows;
}

typedef struct CpuSwap {
  ArrayNode *node;
  const ArrayTensor *before;
} CpuSwap;
typedef FX_VECTOR(CpuSwap) CpuSwaps;

// Gives the nodes that `nest` reads across `loop` transposed tensors, until the swaps are undone.
// `loop` may be null.
CpuSwaps cpuTransposeOperands(CpuSchedule *schedule, const ArrayNest *nest, const ArrayLoop *loop);
void cpuUndoSwaps(CpuSwaps swaps);

// runs.c
// A nest that stores `node` at `index`.
typedef struct CpuStored {
  ArrayNest *nest;
  const ArrayNode *node;
  const ArrayTensor *into;
  const FxSize *index;
} CpuStored;

// Is 0 for a nest with a reduction.
size_t cpuCountLoads(const ArrayNest *nest);
// The nest itself, or one that stores several neighbours in each step.
ArrayNest *cpuShareLoads(CpuStored single);

// map.c, for nests whose loops are all of group ARRAY_BATCH.
void cpuOpenAxes(ArrayNest *nest, const ArrayNode *node, FxSize *index);
// Makes the root of a nest the value of `node`, and sets the index that it has along its loops.
ArrayNest *cpuEvaluate(ArrayGraph *graph, const ArrayNode *node, FxSize *index);
void cpuAddMap(CpuSchedule *schedule, ArrayNest *nest, ArrayLoopSet ordered);

// Each of these computes `node` into `into`, or into a tensor of its own choosing if that is null.
// map.c
const ArrayTensor *cpuScheduleMap(CpuSchedule *schedule, const ArrayNode *node,
                                  const ArrayTensor *into);
const ArrayTensor *cpuScheduleConcat(CpuSchedule *schedule, const ArrayNode *node,
                                     const ArrayTensor *into);
const ArrayTensor *cpuScheduleArgsort(CpuSchedule *schedule, const ArrayNode *node,
                                      const ArrayTensor *into);
// ordered.c
const ArrayTensor *cpuScheduleScatter(CpuSchedule *schedule, const ArrayNode *node,
                                      const ArrayTensor *into);
const ArrayTensor *cpuScheduleScan(CpuSchedule *schedule, const ArrayNode *node,
                                   const ArrayTensor *into);
// matmul.c
const ArrayTensor *cpuScheduleMatmul(CpuSchedule *schedule, const ArrayNode *node,
                                     const ArrayTensor *into);
// attention.c
const ArrayTensor *cpuScheduleAttention(CpuSchedule *schedule, const ArrayNode *node,
                                        const ArrayTensor *into);

// contraction.c: what matmul and attention share.

// A batch of matrices: a node, and which of its last two axes is which group of a kernel. For an
// operand, the rows are the depth that is summed over.
typedef struct CpuOperand {
  const ArrayNode *node;
  bool areLanesLast;
} CpuOperand;

// How an operand lies in memory. Strides are in elements, and 0 where there is no single one.
typedef struct CpuPlacement {
  CpuOperand operand;
  const ArrayNest *nest; // Reads it.
  bool isStrided;        // The whole operand is a CpuMatrix.
  bool isWalked;         // It is one, but that its rows and its depth may each be a CpuWalk.
  FxSize laneStride, depthStride;
  int64_t buffer;
} CpuPlacement;

static inline FxSize cpuLaneExtent(CpuOperand operand) {
  return operand.node->shape[operand.node->rank - 2 + operand.areLanesLast];
}
static inline FxSize cpuRowExtent(CpuOperand operand) {
  return operand.node->shape[operand.node->rank - 1 - operand.areLanesLast];
}

void cpuOpenOperand(ArrayNest *nest, CpuOperand operand, FxSize *index);
// Addresses a thread's scratch by the index of `operand`. Lanes are contiguous, or else rows.
ArrayTensor cpuScratch(CpuSchedule *schedule, CpuOperand operand, CpuScratch slot, FxDtype dtype,
                       bool areLanesContiguous);
CpuPlacement cpuPlace(CpuSchedule *schedule, CpuOperand operand);
// Describes an operand as a matrix, after a step that copies it if it is none.
CpuMatrix cpuMatrix(CpuSchedule *schedule, CpuPlacement placement);
// For an operand that `isWalked`. The matrix has no strides.
CpuMatrix cpuWalks(CpuSchedule *schedule, CpuPlacement placement, CpuWalk *rows, CpuWalk *depth);
// `lanes` tells which widths can occur. `shape` has no rows, and the most units or 0.
CpuTiles cpuTiles(CpuSchedule *schedule, CpuTileShape shape, FxSize rows, FxSize lanes);
// `rows` is the operand whose lanes are the product's rows.
CpuProduct cpuProduct(CpuSchedule *schedule, CpuOperand rows, CpuMatrix matrix, FxSize lanes,
                      CpuTileShape shape);
CpuPack cpuPack(CpuSchedule *schedule, CpuPlacement placement, FxDtype dtype, bool isDot);

typedef struct CpuEpilogue {
  const ArrayNode *root;
  const ArrayTensor *into; // Set if it was null.
  CpuOperand sums;         // The contraction.
  FxDtype dtype;
  bool isDot;
  int64_t rowGranule; // What the ranges of rows start at multiples of, if vectors need it.
  bool hasVectorRows, isTurned; // Set.
} CpuEpilogue;

// Transposes what would lie across the vectors of the epilogue.
CpuSwaps cpuAlignEpilogue(CpuSchedule *schedule, const CpuEpilogue *epilogue);
// The nest that `step` is to call on its sums. Sees that they come as the nest reads them.
const ArrayNest *cpuEpilogue(CpuSchedule *schedule, CpuEpilogue *epilogue, CpuStep *step);
// What an epilogue spends on each sum because tensors lie across it, in cycles.
double cpuCrossingCost(CpuSchedule *schedule, const CpuEpilogue *epilogue);

// winograd.c
// Adds the steps of a faster way to do the convolution under `epilogue`, if there is one.
bool cpuScheduleWinograd(CpuSchedule *schedule, CpuEpilogue *epilogue);
