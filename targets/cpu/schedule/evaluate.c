// Turns a node at an index into an expression. Stored nodes are loaded; the rest are computed.
#include "targets/cpu/schedule/nest.h"

#include <math.h>
#include <string.h>

static CpuExpr *constant(CpuNest *nest, const CpuNode *node) {
  return cpuExpr(nest, (CpuExpr){CPU_CONSTANT, .dtype = node->dtype, .integer = node->integer,
                                 .real = node->real});
}

static CpuExpr *both(CpuNest *nest, CpuExpr *a, CpuExpr *b) {
  return a && b ? cpuApply(nest, CPU_AND, a, b) : a ? a : b;
}

CpuExpr *cpuWithin(CpuNest *nest, CpuExpr *guard, FxSize index, FxSize limit) {
  if (fxSizeAtMost(fxNumber(0), index) && fxSizeAtMost(fxSizeAdd(index, fxNumber(1)), limit))
    return guard;
  CpuExpr within = {CPU_WITHIN, .dtype = FX_BOOL, .size = index, .limit = limit};
  return both(nest, guard, cpuExpr(nest, within));
}

static CpuExpr *operand(CpuNest *nest, const CpuNode *node, size_t which, const FxSize *index,
                        const FxSize *extra, CpuExpr *guard) {
  FxSize inner[cpuMostAxes];
  cpuOperandIndex(node, which, index, extra, inner);
  return cpuEvaluate(nest, node->operands[which], inner, guard);
}

// Operand `which` of a pad or concat where `index` falls inside it, and `outside` elsewhere.
static CpuExpr *overlay(CpuNest *nest, const CpuNode *node, size_t which, const FxSize *index,
                        CpuExpr *guard, CpuExpr *outside) {
  const CpuNode *piece = node->operands[which];
  FxSize inner[cpuMostAxes];
  CpuExpr *isInside = nullptr;
  cpuOperandIndex(node, which, index, nullptr, inner);
  for (size_t i = 0; i < node->rank; i++) {
    if (fxSizeEqual(inner[i], index[i]) && fxSizeAtMost(node->shape[i], piece->shape[i]))
      continue;
    if (outside &&
        (fxSizeAtMost(inner[i], fxNumber(-1)) || fxSizeAtMost(piece->shape[i], inner[i])))
      return outside;
    isInside = cpuWithin(nest, isInside, inner[i], piece->shape[i]);
  }
  CpuExpr *inside = both(nest, guard, isInside), *value = cpuEvaluate(nest, piece, inner, inside);
  if (!isInside || !outside)
    return value;
  bool isZero =
      outside->op == CPU_CONSTANT && !outside->integer && !outside->real && !signbit(outside->real);
  // A guarded load gives zero by itself.
  return isZero && value->op == CPU_LOAD && value->operands[0] == inside
             ? value
             : cpuSelect(nest, isInside, value, outside);
}

CpuExpr *cpuLookUp(CpuNest *nest, const CpuNode *node, const FxSize *index, CpuExpr *guard,
                   FxSize *operandIndex) {
  FxSize found[cpuMostAxes] = {};
  CpuExpr *isValid = nullptr;
  for (size_t i = 0; i < node->axisCount; i++) {
    FxSize extent = node->operands[0]->shape[node->axes[i]];
    size_t which = node->operandCount - node->axisCount + i;
    CpuExpr *value = operand(nest, node, which, index, nullptr, guard);
    if (value->op == CPU_INDEX) {
      found[i] = value->size;
      isValid = cpuWithin(nest, isValid, found[i], extent);
      continue;
    }
    found[i] = fxSizeIndex(&nest->graph->pool, extent);
    *fxMapSlot(nest->graph->arena, &nest->bindings, fxSizeAsAtom(found[i])) = value;
    CpuExpr within = {CPU_WITHIN, .dtype = FX_BOOL, .size = found[i], .limit = extent};
    isValid = both(nest, isValid, cpuExpr(nest, within));
  }
  cpuOperandIndex(node, 0, index, found, operandIndex);
  return isValid ? cpuApply(nest, CPU_CHECK, isValid, guard) : nullptr;
}

static CpuExpr *gather(CpuNest *nest, const CpuNode *node, const FxSize *index, CpuExpr *guard) {
  FxSize inner[cpuMostAxes];
  CpuExpr *isValid = cpuLookUp(nest, node, index, guard, inner);
  CpuExpr *value = cpuEvaluate(nest, node->operands[0], inner, both(nest, guard, isValid));
  return isValid && value->op != CPU_LOAD ? cpuApply(nest, CPU_AFTER, value, isValid) : value;
}

static CpuExpr *reduceUnrolled(CpuNest *nest, const CpuNode *node, const FxSize *index,
                               CpuExpr *guard) {
  const CpuNode *x = node->operands[0];
  const FxSize *window = x->shape + node->rank;
  CpuExpr *total = nullptr;
  for (int64_t n = 0; n < fxSizeProduct(window, node->axisCount).constant; n++) {
    FxSize extra[cpuMostAxes];
    for (int64_t i = (int64_t)node->axisCount, rest = n; i--; rest /= window[i].constant)
      extra[i] = fxNumber(rest % window[i].constant);
    CpuExpr *value = operand(nest, node, 0, index, extra, guard);
    if (total && node->combine == CPU_ADD && value->op == CPU_MUL && fxDtypeIsFloat(x->dtype))
      total = cpuExpr(nest, (CpuExpr){CPU_MULADD, .dtype = x->dtype,
                                      .operands = {value->operands[0], value->operands[1], total}});
    else
      total = total ? cpuApply(nest, node->combine, total, value) : value;
  }
  CpuNode identity = cpuIdentity(node->combine, node->dtype);
  return total ? total : constant(nest, &identity);
}

static CpuExpr *reduce(CpuNest *nest, const CpuNode *node, const FxSize *index, CpuExpr *guard) {
  CpuLoops *loops = FX_NEW(nest->graph->arena, CpuLoops, 1);
  FxSize extra[cpuMostAxes];
  for (size_t i = 0; i < node->axisCount; i++)
    extra[i] =
        cpuOpenAxis(nest, loops, node, cpuMostAxes + i, node->operands[0]->shape[node->axes[i]]);
  CpuExpr *value = operand(nest, node, 0, index, extra, guard);
  return cpuExpr(nest, (CpuExpr){CPU_REDUCE, node->combine, node->dtype, {value}, .loops = loops});
}

static CpuExpr *elementwise(CpuNest *nest, const CpuNode *node, const FxSize *index,
                            CpuExpr *guard) {
  CpuExpr expr = {node->op, .dtype = node->dtype};
  for (size_t i = 0; i < node->operandCount; i++)
    expr.operands[i] = cpuEvaluate(nest, node->operands[i], index, guard);
  // Only a division that really happens may fail.
  if ((node->op == CPU_DIV || node->op == CPU_REM) && !fxDtypeIsFloat(node->dtype))
    expr.operands[2] = guard;
  return cpuExpr(nest, expr);
}

static CpuExpr *compute(CpuNest *nest, const CpuNode *node, const FxSize *index, CpuExpr *guard) {
  switch (node->op) {
  case CPU_CONSTANT:
    return constant(nest, node);
  case CPU_INDEX:
    FxSize position = node->axisCount ? index[*node->axes] : *node->starts;
    return cpuExpr(nest, (CpuExpr){CPU_INDEX, .dtype = FX_I64, .size = position});
  case CPU_VIEW:
  case CPU_RESHAPE:
    return operand(nest, node, 0, index, nullptr, guard);
  case CPU_PAD:
    return overlay(nest, node, 0, index, guard,
                   cpuEvaluate(nest, node->operands[1], index, nullptr));
  case CPU_CONCAT:
    CpuExpr *value = nullptr;
    for (size_t i = 0; i < node->operandCount; i++)
      value = overlay(nest, node, i, index, guard, value);
    return value;
  case CPU_GATHER:
    return gather(nest, node, index, guard);
  case CPU_REDUCE:
    return (node->isUnrolled ? reduceUnrolled : reduce)(nest, node, index, guard);
  default:
    return elementwise(nest, node, index, guard);
  }
}

CpuExpr *cpuEvaluate(CpuNest *nest, const CpuNode *node, const FxSize *index, CpuExpr *guard) {
  if (node == nest->given)
    return nest->givenValue;
  if (node->tensor)
    return cpuLoad(nest, node->tensor, index, guard);
  size_t bytes = (node->rank + 1) * sizeof(FxSize);
  FxSize key[cpuMostAxes + 1] = {{(intptr_t)node, (const FxTerms *)guard}};
  memcpy(key + 1, index, node->rank * sizeof *index);
  CpuExpr *value = fxMapGetBytes(&nest->evaluated, key, bytes);
  if (!value) {
    value = compute(nest, node, index, guard);
    *fxMapSlotBytes(nest->graph->arena, &nest->evaluated, key, bytes) = value;
  }
  return value;
}
