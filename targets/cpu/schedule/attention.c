// Attention for one panel of queries at a time, with the queries in the lanes: a product with the
// keys, a softmax down the scores, and a product with the values. The softmax needs no shuffles,
// keys and values are read in any layout, and the scores of a panel stay in the cache.
#include "targets/cpu/schedule/schedule.h"

#include <float.h>
#include <math.h>

static ArrayExpr *real(ArrayNest *nest, FxDtype dtype, double value) {
  return arrayExpr(nest, (ArrayExpr){ARRAY_CONSTANT, .dtype = dtype, .real = value});
}

// `index` is that of the mask: batch, head, query, key.
static ArrayExpr *score(ArrayNest *nest, const ArrayNode *attention, const ArrayTensor *scores,
                        const FxSize *index) {
  FxDtype dtype = scores->dtype;
  ArrayExpr *product = arrayLoad(nest, scores, index, nullptr);
  ArrayExpr *value = arrayApply(nest, ARRAY_MUL, product, real(nest, dtype, attention->real));
  if (attention->operandCount > 3) {
    ArrayExpr *mask = arrayEvaluate(nest, attention->operands[3], index, nullptr);
    value = arrayApply(nest, ARRAY_ADD, value, arrayConvert(nest, mask, dtype));
  }
  ArrayExpr *isSeen = attention->integer ? arrayWithin(nest, nullptr, fxSizeSub(index[2], index[3]),
                                                       attention->shape[2])
                                         : nullptr;
  return isSeen ? arraySelect(nest, isSeen, value, real(nest, dtype, -INFINITY)) : value;
}

static ArrayLoops *openKeys(ArrayNest *nest, const ArrayNode *attention, size_t pass,
                            FxSize *index) {
  ArrayLoops *loops = FX_NEW(nest->graph->arena, ArrayLoops, 1);
  index[3] = arrayOpenAxis(nest, loops, attention, arrayMostAxes + pass,
                           cpuParameter(nest->graph, CPU_KEYS));
  return loops;
}

// Replaces each score by its exponential, and leaves the reciprocals of their totals.
static ArrayNest *softmax(CpuSchedule *schedule, const ArrayNode *attention, FxDtype dtype) {
  CpuOperand queries = {attention, false};
  ArrayTensor scores = cpuScratch(schedule, queries, CPU_SCORES, dtype, true);
  ArrayTensor totals = cpuScratch(schedule, queries, CPU_TOTALS, dtype, true);
  ArrayNest *nest = arrayNest(schedule->graph);
  do {
    FxSize index[4];
    for (size_t i = 0; i < 3; i++)
      index[i] = arrayOpenAxis(nest, &nest->groups[i < 2 ? ARRAY_BATCH : ARRAY_LANES], attention, i,
                               attention->shape[i]);
    ArrayLoops *loops = openKeys(nest, attention, 0, index);
    ArrayExpr *value =
        arrayStore(nest, &scores, index, score(nest, attention, &scores, index), nullptr);
    ArrayExpr *largest =
        arrayExpr(nest, (ArrayExpr){ARRAY_REDUCE, ARRAY_GT, dtype, {value}, .loops = loops});
    // With these two floors, a row that is all masked gives zeros and not NaN.
    largest = arrayApply(nest, ARRAY_MAX, largest,
                         real(nest, dtype, dtype == FX_F64 ? -DBL_MAX : -FLT_MAX));

    loops = openKeys(nest, attention, 1, index);
    value = arrayApply(nest, ARRAY_SUB, arrayLoad(nest, &scores, index, nullptr), largest);
    ArrayExpr share = {ARRAY_EXP, .dtype = dtype, .operands = {value}, .integer = dtype == FX_F32};
    value = arrayStore(nest, &scores, index, arrayExpr(nest, share), nullptr);
    ArrayExpr *total =
        arrayExpr(nest, (ArrayExpr){ARRAY_REDUCE, ARRAY_ADD, dtype, {value}, .loops = loops});
    ArrayExpr *one = real(nest, dtype, 1);
    value = arrayApply(nest, ARRAY_DIV, one, arrayApply(nest, ARRAY_MAX, total, one));
    nest->root = arrayStore(nest, &totals, index, value, nullptr);
  } while (arrayRefine(nest));
  return nest;
}

// A mask mostly lies along the keys, and is then transposed first. It stays so for later layers.
static ArrayNest *arrangedSoftmax(CpuSchedule *schedule, const ArrayNode *attention,
                                  FxDtype dtype) {
  ArrayNest *nest = softmax(schedule, attention, dtype);
  if (cpuTransposeOperands(schedule, nest, arrayInnermost(&nest->groups[ARRAY_LANES])).count)
    nest = softmax(schedule, attention, dtype);
  cpuArrangeBlock(nest, schedule->machine, cpuLanes(schedule->machine, dtype), 0);
  return nest;
}

const ArrayTensor *cpuScheduleAttention(CpuSchedule *schedule, const ArrayNode *node,
                                        const ArrayTensor *into) {
  const ArrayNode *attention = node->fused->node;
  FxDtype dtype = attention->dtype == FX_F64 ? FX_F64 : FX_F32;
  CpuOperand keys = {attention->operands[1], false}, values = {attention->operands[2], true};
  CpuMatrix ofKeys = cpuMatrix(schedule, cpuPlace(schedule, keys));
  CpuMatrix ofValues = cpuMatrix(schedule, cpuPlace(schedule, values));
  const ArrayNest *weights = arrangedSoftmax(schedule, attention, dtype);
  FxSize queries = attention->shape[2];
  CpuEpilogue epilogue = {node, into, {attention, false}, dtype, .rowGranule = cpuRowGranule};
  CpuStep step = {CPU_STEP_ATTENTION, cpuWord(schedule, fxSizeProduct(attention->shape, 2)),
                  cpuWord(schedule, queries)};
  step.call = cpuAddCall(schedule, cpuEpilogue(schedule, &epilogue, &step));
  step.attention.scores =
      cpuProduct(schedule, keys, ofKeys, queries, (CpuTileShape){.dtype = dtype});
  step.attention.values =
      cpuProduct(schedule, values, ofValues, queries, (CpuTileShape){.dtype = dtype});
  step.attention.pack = cpuPack(
      schedule, cpuPlace(schedule, (CpuOperand){attention->operands[0], false}), dtype, false);
  step.attention.softmax = cpuAddCall(schedule, weights);
  step.attention.elementBytes = (int64_t)fxDtypeBytes(dtype);
  step.attention.isCausal = attention->integer;
  cpuAddStep(schedule, step);
  return epilogue.into;
}
