// Attention for one panel of queries at a time, with the queries in the lanes: a product with the
// keys, a softmax down the scores, and a product with the values. The softmax needs no shuffles,
// keys and values are read in any layout, and the scores of a panel stay in the cache.
#include "targets/cpu/schedule/schedule.h"

#include <float.h>
#include <math.h>

static CpuExpr *real(CpuNest *nest, FxDtype dtype, double value) {
  return cpuExpr(nest, (CpuExpr){CPU_CONSTANT, .dtype = dtype, .real = value});
}

// `index` is that of the mask: batch, head, query, key.
static CpuExpr *score(CpuNest *nest, const CpuNode *attention, const CpuTensor *scores,
                      const FxSize *index) {
  FxDtype dtype = scores->dtype;
  CpuExpr *product = cpuLoad(nest, scores, index, nullptr);
  CpuExpr *value = cpuApply(nest, CPU_MUL, product, real(nest, dtype, attention->real));
  if (attention->operandCount > 3) {
    CpuExpr *mask = cpuEvaluate(nest, attention->operands[3], index, nullptr);
    value = cpuApply(nest, CPU_ADD, value, cpuConvert(nest, mask, dtype));
  }
  CpuExpr *isSeen = attention->integer ? cpuWithin(nest, nullptr, fxSizeSub(index[2], index[3]),
                                                   attention->shape[2])
                                       : nullptr;
  return isSeen ? cpuSelect(nest, isSeen, value, real(nest, dtype, -INFINITY)) : value;
}

static CpuLoops *openKeys(CpuNest *nest, const CpuNode *attention, size_t pass, FxSize *index) {
  CpuLoops *loops = FX_NEW(nest->graph->arena, CpuLoops, 1);
  index[3] =
      cpuOpenAxis(nest, loops, attention, cpuMostAxes + pass, cpuParameter(nest->graph, CPU_KEYS));
  return loops;
}

// Replaces each score by its exponential, and leaves the reciprocals of their totals.
static CpuCall softmax(CpuSchedule *schedule, const CpuNode *attention, FxDtype dtype) {
  CpuOperand queries = {attention, false};
  CpuTensor scores = cpuScratch(schedule, queries, CPU_SCORES, dtype, true);
  CpuTensor totals = cpuScratch(schedule, queries, CPU_TOTALS, dtype, true);
  CpuNest *nest = cpuNest(schedule->graph, schedule->machine);
  do {
    FxSize index[4];
    for (size_t i = 0; i < 3; i++)
      index[i] = cpuOpenAxis(nest, &nest->groups[i < 2 ? CPU_BATCH : CPU_LANES], attention, i,
                             attention->shape[i]);
    CpuLoops *loops = openKeys(nest, attention, 0, index);
    CpuExpr *value =
        cpuStore(nest, &scores, index, score(nest, attention, &scores, index), nullptr);
    CpuExpr *largest = cpuExpr(nest, (CpuExpr){CPU_REDUCE, CPU_GT, dtype, {value}, .loops = loops});
    // With these two floors, a row that is all masked gives zeros and not NaN.
    largest =
        cpuApply(nest, CPU_MAX, largest, real(nest, dtype, dtype == FX_F64 ? -DBL_MAX : -FLT_MAX));

    loops = openKeys(nest, attention, 1, index);
    value = cpuApply(nest, CPU_SUB, cpuLoad(nest, &scores, index, nullptr), largest);
    value = cpuStore(nest, &scores, index, cpuApply(nest, CPU_EXP, value, nullptr), nullptr);
    CpuExpr *total = cpuExpr(nest, (CpuExpr){CPU_REDUCE, CPU_ADD, dtype, {value}, .loops = loops});
    CpuExpr *one = real(nest, dtype, 1);
    value = cpuApply(nest, CPU_DIV, one, cpuApply(nest, CPU_MAX, total, one));
    nest->root = cpuStore(nest, &totals, index, value, nullptr);
  } while (cpuRefine(nest));
  cpuArrangeBlock(nest, cpuLanes(schedule->machine, dtype), 0);
  return cpuAddCall(schedule, nest);
}

const CpuTensor *cpuScheduleAttention(CpuSchedule *schedule, const CpuNode *node,
                                      const CpuTensor *into) {
  const CpuNode *attention = node->fused->node;
  FxDtype dtype = attention->dtype == FX_F64 ? FX_F64 : FX_F32;
  CpuOperand keys = {attention->operands[1], false}, values = {attention->operands[2], true};
  CpuMatrix ofKeys = cpuMatrix(schedule, keys), ofValues = cpuMatrix(schedule, values);
  FxSize queries = attention->shape[2];
  CpuEpilogue epilogue = {node, into, {attention, false}, dtype, .rowGranule = cpuRowGranule};
  CpuStep step = {CPU_STEP_ATTENTION, cpuWord(schedule, fxSizeProduct(attention->shape, 2)),
                  cpuWord(schedule, queries), cpuEpilogue(schedule, &epilogue)};
  step.attention.scores =
      cpuProduct(schedule, keys, ofKeys, queries, (CpuTileShape){.dtype = dtype});
  step.attention.values =
      cpuProduct(schedule, values, ofValues, queries, (CpuTileShape){.dtype = dtype});
  step.attention.pack =
      cpuPack(schedule, (CpuOperand){attention->operands[0], false}, dtype, false);
  step.attention.softmax = softmax(schedule, attention, dtype);
  step.attention.elementBytes = (int64_t)fxDtypeBytes(dtype);
  step.attention.isCausal = attention->integer;
  cpuAddStep(schedule, step);
  return epilogue.into;
}
