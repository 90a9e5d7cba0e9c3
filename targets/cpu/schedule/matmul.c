// Chooses how a matmul runs: which operand gives the lanes, and whether tiles are outer products or
// dot products. A linear layer mostly has its tokens in the lanes. Its result then lies feature by
// feature, as the next layer's packing wants it, and its weight streams through in place.
#include "targets/cpu/schedule/schedule.h"

#include <math.h>

typedef struct Form {
  CpuOperand rows, lanes;
  CpuPlacement ofRows, ofLanes;
  bool isDot;
} Form;

// In cycles, for each element: moving it as part of a vector, and moving it alone.
static double copyCost(double vector, FxSize stride) {
  bool isInVectors = !stride.terms && stride.constant >= 1 && stride.constant <= cpuWidestShuffle;
  return isInVectors ? 3 * (double)stride.constant / vector : 3;
}

static bool isInput(const CpuSchedule *schedule, CpuPlacement placement) {
  return placement.isStrided && schedule->buffers.items[placement.buffer].kind == CPU_BUFFER_INPUT;
}

static double estimateCycles(const CpuSchedule *schedule, const Form *form, FxDtype dtype) {
  double vector = (double)cpuLanes(schedule->machine, dtype);
  double rows = cpuEstimate(cpuLaneExtent(form->rows)),
         depth = cpuEstimate(cpuRowExtent(form->rows));
  double lanes = cpuEstimate(cpuLaneExtent(form->lanes));
  bool isDepthContiguous = fxSizeIs(form->ofRows.depthStride, 1);
  double cycles = form->ofRows.isStrided ? 0 : rows * depth * 0.5;
  if (form->isDot) {
    if (!form->ofRows.isStrided || !isDepthContiguous || cpuLaneExtent(form->lanes).terms ||
        lanes >= vector)
      return INFINITY;
    return rows * lanes * (0.55 * ceil(depth / vector) + 2) +
           lanes * depth * copyCost(vector, form->ofLanes.depthStride);
  }
  double vectors = ceil(lanes / vector);
  cycles += rows * depth * (vectors > 1 ? 0.5 * vectors : 0.6);
  cycles += lanes * depth * copyCost(vector, form->ofLanes.laneStride);
  // A large matrix read across its layout misses the cache at every step.
  if (!isDepthContiguous && rows * depth * 4 > (double)schedule->machine->level2Bytes / 2)
    cycles += rows * depth * ceil(vectors / 4);
  return cycles;
}

static Form chooseForm(CpuSchedule *schedule, const CpuNode *matmul, bool isResult) {
  CpuOperand left = {matmul->operands[0], false}, right = {matmul->operands[1], true};
  CpuPlacement ofLeft = cpuPlace(schedule, left), ofRight = cpuPlace(schedule, right);
  Form forms[] = {{left, right, ofLeft, ofRight, false},
                  {right, left, ofRight, ofLeft, false},
                  {left, right, ofLeft, ofRight, true},
                  {right, left, ofRight, ofLeft, true}};
  size_t best = 0;
  double least = INFINITY;
  for (size_t i = 0; i < FX_COUNT(forms); i++) {
    double cycles = estimateCycles(schedule, &forms[i], matmul->dtype);
    // A result is mostly row-major, and the other forms would store it across.
    if (isResult && forms[i].lanes.areLanesLast == forms[i].isDot)
      cycles += 3 * cpuEstimate(cpuLaneExtent(left)) * cpuEstimate(cpuLaneExtent(right));
    best = cycles < least ? i : best;
    least = fmin(least, cycles);
  }
  return forms[best];
}

const CpuTensor *cpuScheduleMatmul(CpuSchedule *schedule, const CpuNode *node,
                                   const CpuTensor *into) {
  const CpuNode *matmul = node->fused->node;
  FxDtype dtype = matmul->dtype;
  Form form = chooseForm(schedule, matmul, into);
  FxSize lanes = cpuLaneExtent(form.lanes);
  CpuMatrix matrix = cpuMatrix(schedule, form.rows);
  CpuEpilogue epilogue = {node, into, {matmul, form.lanes.areLanesLast}, dtype, form.isDot};
  CpuStep step = {CPU_STEP_MATMUL,
                  cpuWord(schedule, fxSizeProduct(matmul->shape, matmul->rank - 2)),
                  cpuWord(schedule, lanes), cpuEpilogue(schedule, &epilogue)};
  step.matmul.pack = cpuPack(schedule, form.lanes, dtype, form.isDot);
  step.matmul.elementBytes = (int64_t)fxDtypeBytes(dtype);
  step.matmul.isDot = form.isDot;
  step.matmul.rowGranule = epilogue.rowGranule;
  step.matmul.isInPlace = !form.isDot && isInput(schedule, form.ofLanes) &&
                          fxSizeIs(form.ofLanes.laneStride, 1) && form.lanes.node->dtype == dtype;
  if (step.matmul.isInPlace)
    step.matmul.laneMatrix = cpuMatrix(schedule, form.lanes);

  // The few lanes past the last whole vector are cheaper as dot products.
  int64_t vector = cpuLanes(schedule->machine, dtype);
  if (!form.isDot && !step.matmul.isInPlace &&
      matrix.depthStride == (int64_t)fxDtypeBytes(form.rows.node->dtype) &&
      cpuEstimate(cpuRowExtent(form.rows)) >= 8.0 * (double)vector &&
      (lanes.terms || (lanes.constant > vector && cpuLeftovers(lanes.constant, vector)))) {
    FxSize leftovers = lanes.terms ? lanes : fxNumber(lanes.constant % vector);
    step.matmul.leftovers = cpuTiles(schedule, form.rows, leftovers, dtype, true);
    lanes = lanes.terms ? lanes : fxSizeSub(lanes, leftovers);
  }
  step.matmul.product = cpuProduct(schedule, form.rows, matrix, lanes, dtype, form.isDot);
  cpuAddStep(schedule, step);
  return epilogue.into;
}
