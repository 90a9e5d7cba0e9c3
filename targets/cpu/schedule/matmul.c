// Chooses how a matmul runs: which operand gives the lanes, and whether tiles are outer products or
// dot products. A linear layer mostly has its tokens in the lanes. Its result then lies feature by
// feature, as the next layer's packing wants it, and its weight streams through in place. A
// convolution mostly has its output channels in the lanes, and reads its windows in place.
#include "targets/cpu/schedule/schedule.h"

#include <math.h>

typedef struct Form {
  CpuPlacement rows, lanes;
  bool isDot;
} Form;

// In cycles for each element: moving it where no vector holds it, transposing it out of memory, the
// same and then packing it, and what the users of a convolution lose if its channels are not last.
static constexpr double scalarCost = 3;
static constexpr double transposeCost = 0.5;
static constexpr double foldedCost = 1;
static constexpr double channelsFirstCost = 4;
// Tiles run an epilogue of up to so many instructions themselves. After more depth it hardly
// counts.
static constexpr int longestTileEpilogue = 28;
static constexpr double deepestTileEpilogue = 256;

// In cycles for each element, where `along` is the stride that becomes contiguous.
static double packCost(double vector, CpuPlacement from, FxSize along, FxSize across) {
  if (!along.terms && along.constant >= 1 && along.constant <= cpuWidestShuffle)
    return (from.isStrided ? 2 : 6) * (double)along.constant / vector;
  return from.isStrided && fxSizeIs(across, 1) ? transposeCost : scalarCost;
}

static bool areWindows(const ArrayNode *matmul, CpuPlacement placement) {
  return matmul->convolution && placement.operand.areLanesLast;
}

// A weight whose outputs lie along several axes, as the phases of a transposed convolution do.
static bool isFolded(const ArrayNode *matmul, CpuPlacement placement) {
  return matmul->convolution && !areWindows(matmul, placement) &&
         placement.nest->groups[ARRAY_LANES].count > 1;
}

static bool hasPlainRows(CpuPlacement rows) {
  return rows.isStrided && fxSizeIs(rows.depthStride, 1);
}

// Whether each vector of depth lies in one piece.
static bool hasWholeVectors(const CpuSchedule *schedule, CpuPlacement rows, FxDtype dtype) {
  const ArrayLoops *depth = &rows.nest->groups[ARRAY_ROWS];
  return rows.isWalked && fxSizeIs(rows.depthStride, 1) &&
         (rows.isStrided ||
          (depth->count && fxSizeDivides(fxNumber(cpuLanes(schedule->machine, dtype)),
                                         arrayInnermost(depth)->extent, &(FxSize){})));
}

// Windows do once `storeInput` has put their channels last.
static bool suitsDots(const CpuSchedule *schedule, const ArrayNode *matmul, CpuPlacement rows) {
  int64_t run = areWindows(matmul, rows) ? matmul->convolution->innerChannels : 0;
  return (run && run % cpuLanes(schedule->machine, FX_F32) == 0) || hasPlainRows(rows);
}

// How many lanes dot tiles take. The few past the last whole vector are cheaper that way.
static FxSize dotLanes(const CpuSchedule *schedule, const Form *form, FxDtype dtype) {
  FxSize lanes = cpuLaneExtent(form->lanes.operand);
  int64_t vector = cpuLanes(schedule->machine, dtype);
  if (form->isDot)
    return lanes;
  if (!hasPlainRows(form->rows) ||
      arrayEstimate(cpuRowExtent(form->rows.operand)) < 8.0 * (double)vector)
    return fxNumber(0);
  return lanes.terms ? lanes
                     : fxNumber(lanes.constant > vector ? cpuLeftovers(lanes.constant, vector) : 0);
}

static double dotCycles(double depth, double vector) { return 0.55 * ceil(depth / vector) + 2; }

static double estimateCycles(const CpuSchedule *schedule, const Form *form,
                             const ArrayNode *matmul) {
  double vector = (double)cpuLanes(schedule->machine, matmul->dtype);
  double rows = arrayEstimate(cpuLaneExtent(form->rows.operand)),
         depth = arrayEstimate(cpuRowExtent(form->rows.operand));
  double lanes = arrayEstimate(cpuLaneExtent(form->lanes.operand));
  CpuPlacement from = form->lanes;
  bool isDepthContiguous = fxSizeIs(form->rows.depthStride, 1);
  double cycles = form->rows.isWalked || areWindows(matmul, form->rows) ? 0 : rows * depth * 0.5;
  if (form->isDot) {
    if (!suitsDots(schedule, matmul, form->rows) || cpuLaneExtent(form->lanes.operand).terms ||
        lanes >= vector)
      return INFINITY;
    return rows * lanes * dotCycles(depth, vector) +
           lanes * depth * packCost(vector, from, from.depthStride, from.laneStride);
  }
  FxSize dots = dotLanes(schedule, form, matmul->dtype);
  double leftovers = dots.terms ? 0 : (double)dots.constant;
  double vectors = ceil((lanes - leftovers) / vector);
  cycles += rows * leftovers * dotCycles(depth, vector);
  cycles += rows * depth * (vectors > 1 ? 0.5 * vectors : 0.6);
  double packing = packCost(vector, from, from.laneStride, from.depthStride);
  cycles += lanes * depth * (isFolded(matmul, from) ? fmin(packing, foldedCost) : packing);
  // A large matrix read across its layout misses the cache at every step.
  if ((form->rows.isStrided || isFolded(matmul, form->rows)) && !isDepthContiguous &&
      rows * depth * 4 > (double)schedule->machine->level2Bytes / 2)
    cycles += rows * depth * ceil(vectors / 8) / 2;
  return cycles;
}

static CpuEpilogue epilogueOf(const Form *form, const ArrayNode *node, const ArrayTensor *into) {
  const ArrayNode *matmul = node->fused->node;
  return (CpuEpilogue){node,          into,        {matmul, form->lanes.operand.areLanesLast},
                       matmul->dtype, form->isDot, cpuRowGranule};
}

static Form chooseForm(CpuSchedule *schedule, const ArrayNode *node, const ArrayTensor *into) {
  const ArrayNode *matmul = node->fused->node;
  CpuPlacement left = cpuPlace(schedule, (CpuOperand){matmul->operands[0], false});
  CpuPlacement right = cpuPlace(schedule, (CpuOperand){matmul->operands[1], true});
  Form forms[] = {
      {left, right, false}, {right, left, false}, {left, right, true}, {right, left, true}};
  double sums =
      arrayEstimate(cpuLaneExtent(left.operand)) * arrayEstimate(cpuLaneExtent(right.operand));
  size_t best = 0;
  double least = INFINITY;
  for (size_t i = 0; i < FX_COUNT(forms); i++) {
    bool isRowMajor = forms[i].lanes.operand.areLanesLast != forms[i].isDot;
    double cycles = estimateCycles(schedule, &forms[i], matmul);
    if (cycles >= least)
      continue;
    CpuEpilogue epilogue = epilogueOf(&forms[i], node, into);
    cycles += sums * cpuCrossingCost(schedule, &epilogue);
    if (matmul->convolution && isRowMajor && !into)
      cycles = 1.2 * cycles + sums * channelsFirstCost;
    best = cycles < least ? i : best;
    least = fmin(least, cycles);
  }
  return forms[best];
}

// Stores the padded input of a convolution, so that every window is there to be read.
static void storeInput(CpuSchedule *schedule, ArrayNode *input) {
  ArrayNode spaced = *input;
  FxSize shape[arrayMostAxes];
  size_t order[arrayMostAxes];
  bool areChannelsLast =
      arrayEstimate(input->shape[1]) >= (double)cpuLanes(schedule->machine, FX_F32);
  for (size_t i = 0; i < input->rank; i++) {
    shape[i] = input->shape[i];
    order[i] = !areChannelsLast || !i ? i : i + 1 < input->rank ? i + 1 : 1;
  }
  shape[1] = areChannelsLast ? cpuSpreadPitch(shape[1]) : shape[1];
  spaced.shape = shape;
  input->tensor = cpuScheduleMap(schedule, input, cpuAllocate(schedule, &spaced, order));
}

// Finds the rows where they lie, after a step that stores them if need be.
static CpuMatrix placeRows(CpuSchedule *schedule, const ArrayNode *matmul, const Form *form,
                           CpuStep *step) {
  CpuPlacement rows = form->rows;
  bool isReadable = form->isDot ? hasWholeVectors(schedule, rows, matmul->dtype) : rows.isWalked;
  if (!isReadable && areWindows(matmul, rows)) {
    storeInput(schedule, matmul->convolution->input);
    rows = cpuPlace(schedule, rows.operand);
  }
  step->matmul.hasWindows = rows.isWalked && !rows.isStrided;
  return step->matmul.hasWindows
             ? cpuWalks(schedule, rows, &step->matmul.rowWalk, &step->matmul.depthWalk)
             : cpuMatrix(schedule, rows);
}

static bool isInput(const CpuSchedule *schedule, CpuPlacement placement) {
  return placement.isStrided && schedule->buffers.items[placement.buffer].kind == CPU_BUFFER_INPUT;
}

// Tiles can only see to lanes whose packing is a plain copy. That costs them a few instructions, so
// they leave alone what a linear layer has just computed.
static CpuSupply chooseSupply(const CpuSchedule *schedule, const Form *form, FxDtype dtype) {
  if (form->isDot || !form->lanes.isStrided || !fxSizeIs(form->lanes.laneStride, 1) ||
      form->lanes.operand.node->dtype != dtype)
    return CPU_GIVEN;
  if (!isInput(schedule, form->lanes))
    return fxSizeIs(form->rows.depthStride, 1) ? CPU_GIVEN : CPU_CARRIED;
  FxSize rows = cpuLaneExtent(form->rows.operand);
  return !rows.terms && rows.constant <= cpuMostRowsInPlace ? CPU_STREAMED : CPU_CARRIED;
}

// Whether tiles can run an epilogue on their registers, and it is short enough to repeat for each.
static bool fitsInTiles(const CpuSchedule *schedule, const ArrayNest *nest, FxDtype dtype) {
  const ArrayLoops *groups = nest->groups;
  if (groups[ARRAY_BATCH].count || groups[ARRAY_ROWS].count != 1 || groups[ARRAY_LANES].count != 1)
    return false;
  const ArrayLoop *lanes = *groups[ARRAY_LANES].items;
  int64_t vector = cpuLanes(schedule->machine, dtype);
  int cost = 0;
  FX_EACH (item, nest->exprs) {
    const ArrayExpr *expr = *item;
    FxSize stride;
    if (arrayIsAccess(expr) && (!arrayStride(nest, expr->size, lanes, &stride) ||
                                !(fxSizeIs(stride, 0) || fxSizeIs(stride, 1))))
      return false;
    cost += arrayIsElementwise(expr->op) ? arrayOpcodeCost(expr->op) : expr->op != ARRAY_CONSTANT;
  }
  return cost <= longestTileEpilogue && lanes->width == vector;
}

static void addProduct(CpuSchedule *schedule, const Form *form, CpuEpilogue *epilogue) {
  const ArrayNode *matmul = epilogue->sums.node;
  FxDtype dtype = matmul->dtype;
  FxSize lanes = cpuLaneExtent(form->lanes.operand), dots = dotLanes(schedule, form, dtype);
  CpuStep step = {form->isDot ? CPU_STEP_DOTS : CPU_STEP_MATMUL,
                  cpuWord(schedule, fxSizeProduct(matmul->shape, matmul->rank - 2)),
                  cpuWord(schedule, lanes)};
  CpuMatrix matrix = placeRows(schedule, matmul, form, &step);
  const ArrayNest *nest = cpuEpilogue(schedule, epilogue, &step);
  step.matmul.finishesInTiles =
      !form->isDot && !step.isTurned &&
      arrayEstimate(cpuRowExtent(form->rows.operand)) <= deepestTileEpilogue &&
      fitsInTiles(schedule, nest, dtype);
  bool isWhole = fxSizeDivides(fxNumber(cpuLanes(schedule->machine, dtype)), lanes, &(FxSize){});
  step.call = step.matmul.finishesInTiles && isWhole
                  ? (CpuCall){.arguments = cpuAddArguments(schedule, nest)}
                  : cpuAddCall(schedule, nest);
  step.matmul.elementBytes = (int64_t)fxDtypeBytes(dtype);
  step.matmul.rowGroup = epilogue->hasVectorRows ? 2 * cpuRowGroup : cpuRowGroup;
  step.matmul.areLanesInput = !form->isDot && isInput(schedule, form->lanes);
  step.matmul.supply = chooseSupply(schedule, form, dtype);
  CpuTileShape outer = {.dtype = dtype,
                        .hasWindows = step.matmul.hasWindows,
                        .supply = step.matmul.supply,
                        .epilogue = step.matmul.finishesInTiles ? nest : nullptr};
  // A few rows leave registers for more lanes.
  FxSize rows = cpuLaneExtent(form->rows.operand);
  if (!rows.terms && rows.constant < 4)
    outer.units = cpuMin(cpuMostUnits, (schedule->machine->registers - 1) / (rows.constant + 1));
  outer.mayReadInPlace = step.matmul.mayReadInPlace =
      outer.supply == CPU_STREAMED || (outer.supply && step.matmul.areLanesInput && rows.terms);
  step.matmul.product = cpuProduct(schedule, form->rows.operand, matrix,
                                   dots.terms ? lanes : fxSizeSub(lanes, dots), outer);
  if (!fxSizeIs(dots, 0)) {
    FxDtype stored = form->rows.operand.node->dtype;
    CpuTileShape shape = {stored, dtype, .kind = CPU_DOT, step.matmul.hasWindows,
                          .depthStride = (int64_t)fxDtypeBytes(stored)};
    step.matmul.dots = cpuTiles(schedule, shape, rows, dots);
    step.matmul.dotPack = cpuPack(schedule, form->lanes, dtype, true);
  }
  if (!form->isDot)
    step.matmul.pack = cpuPack(schedule, form->lanes, dtype, false);
  cpuAddStep(schedule, step);
}

// First transposes what would otherwise be gathered: a folded weight, and tensors of the epilogue.
static void addMatmul(CpuSchedule *schedule, Form form, CpuEpilogue *epilogue) {
  const ArrayNest *lanes = form.lanes.nest;
  CpuSwaps ofWeight = {};
  if (!form.isDot && isFolded(epilogue->sums.node, form.lanes))
    ofWeight = cpuTransposeOperands(schedule, lanes, arrayInnermost(&lanes->groups[ARRAY_LANES]));
  if (ofWeight.count)
    form.lanes = cpuPlace(schedule, form.lanes.operand);
  CpuSwaps ofEpilogue = cpuAlignEpilogue(schedule, epilogue);
  addProduct(schedule, &form, epilogue);
  cpuUndoSwaps(ofEpilogue);
  cpuUndoSwaps(ofWeight);
}

const ArrayTensor *cpuScheduleMatmul(CpuSchedule *schedule, const ArrayNode *node,
                                     const ArrayTensor *into) {
  const ArrayNode *matmul = node->fused->node;
  Form form = chooseForm(schedule, node, into);
  CpuEpilogue epilogue = epilogueOf(&form, node, into);
  if (!matmul->convolution) {
    addMatmul(schedule, form, &epilogue);
    return epilogue.into;
  }
  CpuEpilogue faster = epilogue;
  faster.sums.areLanesLast = false;
  bool isBackup = !form.isDot && cpuScheduleWinograd(schedule, &faster);
  epilogue.into = faster.into;
  size_t first = schedule->steps.count;
  ArrayNode *input = matmul->convolution->input;
  const ArrayTensor *stored = input->tensor;
  addMatmul(schedule, form, &epilogue);
  input->tensor = stored;
  for (size_t i = first; isBackup && i < schedule->steps.count; i++)
    schedule->steps.items[i].backsUp = (int64_t)(i - first) + 1;
  return epilogue.into;
}
