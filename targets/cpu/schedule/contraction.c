// What matmul and attention share. A contraction reads one operand where it lies, an element at a
// time, so that a weight needs no copy whatever its layout. It packs a panel of the other, which
// gives the lanes; packing evaluates any view, such as the windows of a convolution. Finished sums
// go through an epilogue that computes and stores the node they were fused into.
#include "targets/cpu/schedule/schedule.h"

// In cycles: transposing a vector of sums, and reading an element that lies across the vectors.
static constexpr double turnCost = 8;
static constexpr double gatherCost = 1;

void cpuOpenOperand(ArrayNest *nest, CpuOperand operand, FxSize *index) {
  const ArrayNode *node = operand.node;
  size_t laneAxis = node->rank - 2 + operand.areLanesLast;
  for (size_t i = 0; i < node->rank; i++) {
    ArrayGroup group = i + 2 < node->rank ? ARRAY_BATCH : i == laneAxis ? ARRAY_LANES : ARRAY_ROWS;
    index[i] = arrayOpenAxis(nest, &nest->groups[group], node, i, node->shape[i]);
  }
}

ArrayTensor cpuScratch(CpuSchedule *schedule, CpuOperand operand, CpuScratch slot, FxDtype dtype,
                       bool areLanesContiguous) {
  size_t rank = operand.node->rank;
  FxSize *strides = FX_NEW(schedule->graph->arena, FxSize, rank);
  bool isLastContiguous = operand.areLanesLast == areLanesContiguous;
  strides[rank - 2 + isLastContiguous] = fxNumber(1);
  if (slot != CPU_TOTALS)
    strides[rank - 1 - isLastContiguous] =
        cpuParameter(schedule->graph, slot == CPU_PACKED ? CPU_PACKED_PITCH : CPU_SUMS_PITCH);
  return (ArrayTensor){~(int64_t)slot, dtype, rank, strides};
}

static ArrayNest *readOperand(CpuSchedule *schedule, CpuOperand operand) {
  ArrayNest *nest = arrayNest(schedule->graph);
  do {
    FxSize index[arrayMostAxes];
    cpuOpenOperand(nest, operand, index);
    nest->root = arrayEvaluate(nest, operand.node, index, nullptr);
  } while (arrayRefine(nest));
  arrayMergeLoops(nest);
  return nest;
}

static FxSize innermostStride(const ArrayNest *nest, const ArrayExpr *load, ArrayGroup group) {
  const ArrayLoop *loop = arrayInnermost(&nest->groups[group]);
  FxSize stride = fxNumber(1);
  return !loop || arrayStride(nest, load->size, loop, &stride) ? stride : fxNumber(0);
}

CpuPlacement cpuPlace(CpuSchedule *schedule, CpuOperand operand) {
  const ArrayNest *nest = readOperand(schedule, operand);
  const ArrayExpr *load = nest->root;
  CpuPlacement placement = {operand, nest, .isWalked = load->op == ARRAY_LOAD && !load->operands[0],
                            fxNumber(1), fxNumber(1)};
  for (size_t group = 0; group < ARRAY_GROUPS; group++)
    placement.isWalked &= nest->groups[group].count <= cpuMostWalkedAxes;
  FX_EACH (expr, nest->exprs)
    load = (*expr)->op == ARRAY_LOAD && (*expr)->uses ? *expr : load;
  if (load->op != ARRAY_LOAD)
    return placement;
  for (size_t i = 0; i < nest->loopCount; i++)
    placement.isWalked &= arrayStride(nest, load->size, &nest->loops[i], &(FxSize){});
  placement.isStrided = placement.isWalked && nest->groups[ARRAY_ROWS].count <= 1 &&
                        nest->groups[ARRAY_LANES].count <= 1;
  placement.laneStride = innermostStride(nest, load, ARRAY_LANES);
  placement.depthStride = innermostStride(nest, load, ARRAY_ROWS);
  placement.buffer = load->buffer;
  return placement;
}

static int64_t inBytes(CpuSchedule *schedule, const ArrayNest *nest, FxSize elements) {
  return cpuWord(schedule, fxSizeMul(elements, fxNumber((int64_t)fxDtypeBytes(nest->root->dtype))));
}

static CpuWalk walkOf(CpuSchedule *schedule, const ArrayNest *nest, ArrayGroup group) {
  const ArrayLoops *loops = &nest->groups[group];
  CpuWalk walk = {};
  for (size_t i = 0; i < loops->count; i++) {
    const ArrayLoop *loop = loops->items[loops->count - 1 - i];
    FxSize stride;
    arrayStride(nest, nest->root->size, loop, &stride);
    walk.extents[i] = cpuWord(schedule, loop->extent);
    walk.strides[i] = inBytes(schedule, nest, stride);
  }
  return walk;
}

// All but the strides.
static CpuMatrix locate(CpuSchedule *schedule, const ArrayNest *nest) {
  FxSize offset = nest->root->size, stride;
  for (size_t i = 0; i < nest->loopCount; i++) {
    arrayStride(nest, offset, &nest->loops[i], &stride);
    offset =
        fxSizeSub(offset, fxSizeMul(stride, fxSizeOfAtom(&nest->graph->pool, nest->loops[i].atom)));
  }
  return (CpuMatrix){nest->root->buffer, inBytes(schedule, nest, offset),
                     .batch = walkOf(schedule, nest, ARRAY_BATCH)};
}

CpuMatrix cpuWalks(CpuSchedule *schedule, CpuPlacement placement, CpuWalk *rows, CpuWalk *depth) {
  *rows = walkOf(schedule, placement.nest, ARRAY_LANES);
  *depth = walkOf(schedule, placement.nest, ARRAY_ROWS);
  return locate(schedule, placement.nest);
}

CpuMatrix cpuMatrix(CpuSchedule *schedule, CpuPlacement placement) {
  CpuOperand operand = placement.operand;
  ArrayNode copy = *operand.node;
  if (!placement.isStrided) {
    size_t order[arrayMostAxes];
    for (size_t i = 0; i < copy.rank; i++)
      order[i] = i;
    if (operand.areLanesLast != fxSizeIs(placement.laneStride, 1)) {
      order[copy.rank - 2] = copy.rank - 1;
      order[copy.rank - 1] = copy.rank - 2;
    }
    copy.tensor = cpuScheduleMap(schedule, operand.node, cpuAllocate(schedule, &copy, order));
    placement = cpuPlace(schedule, (CpuOperand){&copy, operand.areLanesLast});
  }
  CpuMatrix matrix = locate(schedule, placement.nest);
  matrix.stride = inBytes(schedule, placement.nest, placement.laneStride);
  matrix.depthStride = inBytes(schedule, placement.nest, placement.depthStride);
  return matrix;
}

// The rows of an outer tile: as many as the registers hold, beside its lanes and a broadcast.
static int64_t outerRows(const CpuMachine *machine, int64_t units) {
  // More rows than the cache has ways would evict each other where their pitch is a power of two.
  int64_t most = cpuMin(8, (machine->registers - units - 1) / units);
  while (most && cpuRowGroup % most)
    most--;
  return most;
}

static CpuTileCode addTile(CpuSchedule *schedule, CpuTileShape shape, int64_t rows, bool isFull) {
  shape.rows = rows;
  shape.isFull = isFull;
  return (CpuTileCode){cpuAddTileKernel(schedule->kernels, shape), rows};
}

CpuTiles cpuTiles(CpuSchedule *schedule, CpuTileShape shape, FxSize rows, FxSize lanes) {
  // Fewer rows would leave each sum waiting for its own last step.
  constexpr int64_t lowRows = 4;
  const CpuMachine *machine = schedule->machine;
  bool isDot = shape.kind == CPU_DOT;
  CpuTiles tiles = {isDot ? 1 : cpuLanes(machine, shape.dtype),
                    isDot ? (machine->registers - 1) / (cpuDotRows + 1)
                          : cpuMin(4, machine->registers / 5)};
  tiles.mostUnits = shape.units ? shape.units : tiles.mostUnits;
  int64_t least = 1, most = tiles.mostUnits;
  if (!lanes.terms) {
    int64_t units = cpuCeilDiv(lanes.constant, tiles.unit), panels = cpuCeilDiv(units, most);
    if (!units)
      return tiles;
    least = units / panels;
    most = cpuCeilDiv(units, panels);
    shape.lanePitch = !isDot && !shape.mayReadInPlace ? most * machine->vectorBytes : 0;
  }
  for (shape.units = least; shape.units <= most; shape.units++) {
    // Wider vectors repeat an element within the multiplication, which costs no instruction.
    shape.takesPairs = shape.units == 1 && machine->vectorBytes == 32 && shape.dtype == FX_F32 &&
                       shape.rowDtype == FX_F32 && !isDot && !shape.hasWindows &&
                       shape.supply == CPU_GIVEN && shape.depthStride == sizeof(float);
    int64_t tall = isDot ? cpuDotRows : outerRows(machine, shape.units + shape.takesPairs);
    bool isOne = !isDot && !rows.terms && rows.constant <= cpuMax(tall, lowRows);
    tiles.tall[shape.units] =
        addTile(schedule, shape, isOne ? rows.constant : tall, !isDot && !isOne);
    tiles.low[shape.units] = isOne || isDot
                                 ? tiles.tall[shape.units]
                                 : addTile(schedule, shape, cpuMin(tall, lowRows), false);
  }
  return tiles;
}

CpuProduct cpuProduct(CpuSchedule *schedule, CpuOperand rows, CpuMatrix matrix, FxSize lanes,
                      CpuTileShape shape) {
  cpuTouch(schedule, matrix.buffer);
  // Other tiles are shared by products of every width.
  shape.rowStride = shape.epilogue ? cpuMax(0, matrix.stride) : 0;
  shape.depthStride = cpuMax(0, matrix.depthStride);
  shape.rowDtype = rows.node->dtype;
  return (CpuProduct){matrix, cpuWord(schedule, cpuLaneExtent(rows)),
                      cpuWord(schedule, cpuRowExtent(rows)),
                      cpuTiles(schedule, shape, cpuLaneExtent(rows), lanes)};
}

CpuPack cpuPack(CpuSchedule *schedule, CpuPlacement placement, FxDtype dtype, bool isDot) {
  CpuOperand operand = placement.operand;
  bool transposes = !fxSizeIs(isDot ? placement.depthStride : placement.laneStride, 1);
  if (placement.isStrided &&
      (!transposes || (cpuCanTranspose(schedule, dtype) &&
                       fxSizeIs(isDot ? placement.laneStride : placement.depthStride, 1)))) {
    CpuCopyShape shape = {operand.node->dtype, dtype, transposes};
    CpuMatrix matrix = cpuMatrix(schedule, placement);
    cpuTouch(schedule, matrix.buffer);
    return (CpuPack){{cpuAddCopyKernel(schedule->kernels, shape)},
                     true,
                     isDot != transposes ? matrix.stride : matrix.depthStride,
                     matrix};
  }
  ArrayNest *nest = arrayNest(schedule->graph);
  ArrayTensor packed = cpuScratch(schedule, operand, CPU_PACKED, dtype, !isDot);
  do {
    FxSize index[arrayMostAxes];
    cpuOpenOperand(nest, operand, index);
    ArrayExpr *value = arrayConvert(nest, arrayEvaluate(nest, operand.node, index, nullptr), dtype);
    nest->root = arrayStore(nest, &packed, index, value, nullptr);
  } while (arrayRefine(nest));
  cpuArrangeBlock(nest, schedule->machine, isDot ? 1 : cpuLanes(schedule->machine, dtype), 0);
  return (CpuPack){cpuAddCall(schedule, nest)};
}

static bool goesAlongRows(const CpuEpilogue *epilogue) {
  return epilogue->isDot || epilogue->isTurned;
}

static ArrayExpr *finishedSum(CpuSchedule *schedule, ArrayNest *nest, const CpuEpilogue *epilogue,
                              const FxSize *index) {
  ArrayTensor sums =
      cpuScratch(schedule, epilogue->sums, CPU_SUMS, epilogue->dtype, !goesAlongRows(epilogue));
  ArrayExpr *sum = arrayLoad(nest, &sums, index, nullptr);
  if (epilogue->sums.node->op == ARRAY_ATTENTION) {
    ArrayTensor scales = cpuScratch(schedule, epilogue->sums, CPU_TOTALS, epilogue->dtype, true);
    sum = arrayApply(nest, ARRAY_MUL, sum, arrayLoad(nest, &scales, index, nullptr));
  }
  return arrayConvert(nest, sum, epilogue->sums.node->dtype);
}

// Makes the root of the nest the value to store, and sets the index to store it at.
static ArrayNest *evaluateEpilogue(CpuSchedule *schedule, const CpuEpilogue *epilogue,
                                   FxSize *index) {
  const ArrayNode *root = epilogue->root;
  ArrayNest *nest = arrayNest(schedule->graph);
  do {
    cpuOpenOperand(nest, epilogue->sums, index);
    nest->given = epilogue->sums.node;
    nest->givenValue = finishedSum(schedule, nest, epilogue, index);
    arrayFollowPath(root->fused, index);
    arrayNoteIndex(nest, index, root->rank);
    nest->root = arrayEvaluate(nest, root, index, nullptr);
  } while (arrayRefine(nest));
  return nest;
}

// Counts the whole tensors that an epilogue reads or writes, by the group that they lie along.
static void survey(CpuSchedule *schedule, const CpuEpilogue *epilogue, int counts[ARRAY_GROUPS]) {
  FxSize index[arrayMostAxes];
  ArrayNest *nest = evaluateEpilogue(schedule, epilogue, index);
  if (epilogue->into)
    arrayStore(nest, epilogue->into, index, nest->root, nullptr);
  FX_EACH (item, nest->exprs) {
    const ArrayExpr *expr = *item;
    ArrayLoopSet used = arrayUses(nest, expr->size);
    if (arrayIsAccess(expr) && expr->buffer >= 0 &&
        used & arrayLoopSet(&nest->groups[ARRAY_ROWS]) &&
        used & arrayLoopSet(&nest->groups[ARRAY_LANES]))
      for (ArrayGroup group = ARRAY_ROWS; group <= ARRAY_LANES; group++)
        counts[group] += fxSizeIs(innermostStride(nest, expr, group), 1);
  }
}

static bool turnsSums(const CpuSchedule *schedule, const CpuEpilogue *epilogue,
                      const int along[ARRAY_GROUPS]) {
  // A result that is free to lie along the lanes should, for the products that read it.
  return !epilogue->isDot && along[ARRAY_ROWS] > along[ARRAY_LANES] + !epilogue->into &&
         cpuCanTranspose(schedule, epilogue->dtype);
}

double cpuCrossingCost(CpuSchedule *schedule, const CpuEpilogue *epilogue) {
  int along[ARRAY_GROUPS] = {};
  survey(schedule, epilogue, along);
  if (turnsSums(schedule, epilogue, along))
    return turnCost / (double)cpuLanes(schedule->machine, epilogue->dtype) +
           gatherCost * along[ARRAY_LANES];
  return gatherCost * along[epilogue->isDot ? ARRAY_LANES : ARRAY_ROWS];
}

CpuSwaps cpuAlignEpilogue(CpuSchedule *schedule, const CpuEpilogue *epilogue) {
  int along[ARRAY_GROUPS] = {};
  survey(schedule, epilogue, along);
  bool isAlongRows = epilogue->isDot || turnsSums(schedule, epilogue, along);
  if (!along[isAlongRows ? ARRAY_LANES : ARRAY_ROWS])
    return (CpuSwaps){};
  const ArrayNest *nest = evaluateEpilogue(schedule, epilogue, (FxSize[arrayMostAxes]){});
  ArrayGroup group = isAlongRows ? ARRAY_ROWS : ARRAY_LANES;
  return cpuTransposeOperands(schedule, nest, arrayInnermost(&nest->groups[group]));
}

const ArrayNest *cpuEpilogue(CpuSchedule *schedule, CpuEpilogue *epilogue, CpuStep *step) {
  int along[ARRAY_GROUPS] = {};
  survey(schedule, epilogue, along);
  step->isTurned = epilogue->isTurned = turnsSums(schedule, epilogue, along);
  if (step->isTurned)
    step->turn =
        cpuAddCopyKernel(schedule->kernels, (CpuCopyShape){epilogue->dtype, epilogue->dtype, true});
  bool isAlongRows = goesAlongRows(epilogue);
  FxSize index[arrayMostAxes];
  ArrayNest *nest = evaluateEpilogue(schedule, epilogue, index);
  if (!epilogue->into) {
    ArrayLoops walk = {};
    ArrayGroup order[] = {ARRAY_BATCH, isAlongRows ? ARRAY_LANES : ARRAY_ROWS,
                          isAlongRows ? ARRAY_ROWS : ARRAY_LANES};
    for (size_t i = 0; i < ARRAY_GROUPS; i++)
      for (size_t j = 0; j < nest->groups[order[i]].count; j++)
        walk.items[walk.count++] = nest->groups[order[i]].items[j];
    epilogue->into = cpuAllocateAlong(schedule, nest, &walk, epilogue->root, index);
  }
  nest->root = arrayStore(nest, epilogue->into, index, nest->root, nullptr);
  int64_t laneGranule = epilogue->isDot ? 1 : cpuLanes(schedule->machine, epilogue->dtype);
  epilogue->hasVectorRows =
      cpuArrangeBlock(nest, schedule->machine, laneGranule, epilogue->rowGranule);
  return nest;
}
