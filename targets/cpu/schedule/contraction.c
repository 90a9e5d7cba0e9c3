// What matmul and attention share. A contraction reads one operand where it lies, an element at a
// time, so that a weight needs no copy whatever its layout. It packs a panel of the other, which
// gives the lanes; packing evaluates any view, such as the windows of a convolution. Finished sums
// go through an epilogue that computes and stores the node they were fused into.
#include "targets/cpu/schedule/schedule.h"

void cpuOpenOperand(CpuNest *nest, CpuOperand operand, FxSize *index) {
  const CpuNode *node = operand.node;
  size_t laneAxis = node->rank - 2 + operand.areLanesLast;
  for (size_t i = 0; i < node->rank; i++) {
    CpuGroup group = i + 2 < node->rank ? CPU_BATCH : i == laneAxis ? CPU_LANES : CPU_ROWS;
    index[i] = cpuOpenAxis(nest, &nest->groups[group], node, i, node->shape[i]);
  }
}

CpuTensor cpuScratch(CpuSchedule *schedule, CpuOperand operand, CpuScratch slot, FxDtype dtype,
                     bool areLanesContiguous) {
  size_t rank = operand.node->rank;
  FxSize *strides = FX_NEW(schedule->graph->arena, FxSize, rank);
  bool isLastContiguous = operand.areLanesLast == areLanesContiguous;
  strides[rank - 2 + isLastContiguous] = fxNumber(1);
  if (slot != CPU_TOTALS)
    strides[rank - 1 - isLastContiguous] =
        cpuParameter(schedule->graph, slot == CPU_PACKED ? CPU_PACKED_PITCH : CPU_SUMS_PITCH);
  return (CpuTensor){~(int64_t)slot, dtype, rank, strides};
}

static CpuNest *readOperand(CpuSchedule *schedule, CpuOperand operand) {
  CpuNest *nest = cpuNest(schedule->graph, schedule->machine);
  do {
    FxSize index[cpuMostAxes];
    cpuOpenOperand(nest, operand, index);
    nest->root = cpuEvaluate(nest, operand.node, index, nullptr);
  } while (cpuRefine(nest));
  cpuMergeLoops(nest);
  return nest;
}

static FxSize innermostStride(const CpuNest *nest, const CpuExpr *load, CpuGroup group) {
  const CpuLoops *loops = &nest->groups[group];
  FxSize stride = fxNumber(1);
  return !loops->count || cpuStride(nest, load->size, loops->items[loops->count - 1], &stride)
             ? stride
             : fxNumber(0);
}

static CpuPlacement placeNest(const CpuNest *nest) {
  const CpuExpr *load = nest->root;
  CpuPlacement placement = {load->op == CPU_LOAD && !load->operands[0] &&
                                nest->groups[CPU_BATCH].count <= cpuMostBatchAxes &&
                                nest->groups[CPU_ROWS].count <= 1 &&
                                nest->groups[CPU_LANES].count <= 1,
                            fxNumber(1), fxNumber(1)};
  FX_EACH (expr, nest->exprs)
    load = (*expr)->op == CPU_LOAD && (*expr)->uses ? *expr : load;
  if (load->op != CPU_LOAD)
    return placement;
  for (size_t i = 0; i < nest->loopCount; i++)
    placement.isStrided &= cpuStride(nest, load->size, &nest->loops[i], &(FxSize){});
  placement.laneStride = innermostStride(nest, load, CPU_LANES);
  placement.depthStride = innermostStride(nest, load, CPU_ROWS);
  placement.buffer = load->buffer;
  return placement;
}

CpuPlacement cpuPlace(CpuSchedule *schedule, CpuOperand operand) {
  return placeNest(readOperand(schedule, operand));
}

CpuMatrix cpuMatrix(CpuSchedule *schedule, CpuOperand operand) {
  CpuNest *nest = readOperand(schedule, operand);
  CpuPlacement placement = placeNest(nest);
  CpuNode copy = *operand.node;
  if (!placement.isStrided) {
    size_t order[cpuMostAxes];
    for (size_t i = 0; i < copy.rank; i++)
      order[i] = i;
    if (operand.areLanesLast != fxSizeIs(placement.laneStride, 1)) {
      order[copy.rank - 2] = copy.rank - 1;
      order[copy.rank - 1] = copy.rank - 2;
    }
    copy.tensor = cpuScheduleMap(schedule, operand.node, cpuAllocate(schedule, &copy, order));
    nest = readOperand(schedule, (CpuOperand){&copy, operand.areLanesLast});
    placement = placeNest(nest);
  }

  FxSize bytes = fxNumber((int64_t)fxDtypeBytes(copy.dtype)), offset = nest->root->size, stride;
  for (size_t i = 0; i < nest->loopCount; i++) {
    cpuStride(nest, offset, &nest->loops[i], &stride);
    offset =
        fxSizeSub(offset, fxSizeMul(stride, fxSizeOfAtom(&nest->graph->pool, nest->loops[i].atom)));
  }
  CpuMatrix matrix = {placement.buffer, cpuWord(schedule, fxSizeMul(offset, bytes)),
                      cpuWord(schedule, fxSizeMul(placement.laneStride, bytes)),
                      cpuWord(schedule, fxSizeMul(placement.depthStride, bytes))};
  const CpuLoops *batch = &nest->groups[CPU_BATCH];
  for (size_t i = 0; i < batch->count; i++) {
    const CpuLoop *loop = batch->items[batch->count - 1 - i];
    cpuStride(nest, nest->root->size, loop, &stride);
    matrix.batchExtents[i] = cpuWord(schedule, loop->extent);
    matrix.batchStrides[i] = cpuWord(schedule, fxSizeMul(stride, bytes));
  }
  return matrix;
}

// The rows of an outer tile: as many as the registers hold, beside its lanes and a broadcast.
static int64_t outerRows(const CpuMachine *machine, int64_t units, FxSize rows) {
  // More rows than the cache has ways would evict each other where their pitch is a power of two.
  int64_t most = cpuMin(8, (machine->registers - units - 1) / units);
  if (!rows.terms && rows.constant <= cpuRowBlock)
    return cpuCeilDiv(rows.constant, cpuCeilDiv(rows.constant, most));
  while (cpuRowBlock % most)
    most--;
  return most;
}

CpuTiles cpuTiles(CpuSchedule *schedule, CpuOperand rows, FxSize lanes, FxDtype dtype, bool isDot) {
  const CpuMachine *machine = schedule->machine;
  CpuTiles tiles = {isDot ? 1 : cpuLanes(machine, dtype),
                    isDot ? (machine->registers - 1) / (cpuDotRows + 1) : machine->registers / 8};
  int64_t least = 1, most = tiles.mostUnits;
  if (!lanes.terms) {
    int64_t units = cpuCeilDiv(lanes.constant, tiles.unit), panels = cpuCeilDiv(units, most);
    least = units / panels;
    most = cpuCeilDiv(units, panels);
  }
  for (int64_t units = least; units <= most; units++) {
    tiles.rows[units] = isDot ? cpuDotRows : outerRows(machine, units, cpuLaneExtent(rows));
    CpuTileShape shape = {rows.node->dtype, dtype, tiles.rows[units], units, isDot};
    tiles.kernels[units] = cpuAddTileKernel(schedule->kernels, shape);
  }
  return tiles;
}

CpuProduct cpuProduct(CpuSchedule *schedule, CpuOperand rows, CpuMatrix matrix, FxSize lanes,
                      FxDtype dtype, bool isDot) {
  cpuTouch(schedule, matrix.buffer);
  return (CpuProduct){matrix, cpuWord(schedule, cpuLaneExtent(rows)),
                      cpuWord(schedule, cpuRowExtent(rows)),
                      cpuTiles(schedule, rows, lanes, dtype, isDot)};
}

CpuCall cpuPack(CpuSchedule *schedule, CpuOperand operand, FxDtype dtype, bool isDot) {
  CpuNest *nest = cpuNest(schedule->graph, schedule->machine);
  CpuTensor packed = cpuScratch(schedule, operand, CPU_PACKED, dtype, !isDot);
  do {
    FxSize index[cpuMostAxes];
    cpuOpenOperand(nest, operand, index);
    CpuExpr *value = cpuConvert(nest, cpuEvaluate(nest, operand.node, index, nullptr), dtype);
    nest->root = cpuStore(nest, &packed, index, value, nullptr);
  } while (cpuRefine(nest));
  cpuArrangeBlock(nest, isDot ? 1 : cpuLanes(schedule->machine, dtype), 0);
  return cpuAddCall(schedule, nest);
}

static CpuExpr *finishedSum(CpuSchedule *schedule, CpuNest *nest, const CpuEpilogue *epilogue,
                            const FxSize *index) {
  CpuTensor sums =
      cpuScratch(schedule, epilogue->sums, CPU_SUMS, epilogue->dtype, !epilogue->isDot);
  CpuExpr *sum = cpuLoad(nest, &sums, index, nullptr);
  if (epilogue->sums.node->op == CPU_ATTENTION) {
    CpuTensor scales = cpuScratch(schedule, epilogue->sums, CPU_TOTALS, epilogue->dtype, true);
    sum = cpuApply(nest, CPU_MUL, sum, cpuLoad(nest, &scales, index, nullptr));
  }
  return cpuConvert(nest, sum, epilogue->sums.node->dtype);
}

CpuCall cpuEpilogue(CpuSchedule *schedule, CpuEpilogue *epilogue) {
  const CpuNode *root = epilogue->root;
  CpuNest *nest = cpuNest(schedule->graph, schedule->machine);
  FxSize index[cpuMostAxes];
  CpuExpr *value;
  do {
    cpuOpenOperand(nest, epilogue->sums, index);
    nest->given = epilogue->sums.node;
    nest->givenValue = finishedSum(schedule, nest, epilogue, index);
    cpuFollowPath(root->fused, index);
    cpuNoteIndex(nest, index, root->rank);
    value = cpuEvaluate(nest, root, index, nullptr);
  } while (cpuRefine(nest));

  if (!epilogue->into) {
    CpuLoops walk = {};
    CpuGroup order[] = {CPU_BATCH, epilogue->isDot ? CPU_LANES : CPU_ROWS,
                        epilogue->isDot ? CPU_ROWS : CPU_LANES};
    for (size_t i = 0; i < CPU_GROUPS; i++)
      for (size_t j = 0; j < nest->groups[order[i]].count; j++)
        walk.items[walk.count++] = nest->groups[order[i]].items[j];
    epilogue->into = cpuAllocateAlong(schedule, nest, &walk, root, index);
  }
  nest->root = cpuStore(nest, epilogue->into, index, value, nullptr);
  int64_t laneGranule = epilogue->isDot ? 1 : cpuLanes(schedule->machine, epilogue->dtype);
  bool hasVectorRows = cpuArrangeBlock(nest, laneGranule, 1);
  epilogue->rowGranule = hasVectorRows ? 2 * cpuRowBlock : cpuRowBlock;
  return cpuAddCall(schedule, nest);
}
