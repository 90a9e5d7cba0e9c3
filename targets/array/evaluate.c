// Turns a node at an index into an expression. Stored nodes are loaded; the rest are computed.
#include "targets/array/nest.h"

#include <math.h>
#include <string.h>

static ArrayExpr *constant(ArrayNest *nest, const ArrayNode *node) {
  return arrayExpr(nest, (ArrayExpr){ARRAY_CONSTANT, .dtype = node->dtype, .integer = node->integer,
                                     .real = node->real});
}

static ArrayExpr *both(ArrayNest *nest, ArrayExpr *a, ArrayExpr *b) {
  return a && b ? arrayApply(nest, ARRAY_AND, a, b) : a ? a : b;
}

ArrayExpr *arrayWithin(ArrayNest *nest, ArrayExpr *guard, FxSize index, FxSize limit) {
  if (fxSizeAtMost(fxNumber(0), index) && fxSizeAtMost(fxSizeAdd(index, fxNumber(1)), limit))
    return guard;
  ArrayExpr within = {ARRAY_WITHIN, .dtype = FX_BOOL, .size = index, .limit = limit};
  return both(nest, guard, arrayExpr(nest, within));
}

static ArrayExpr *operand(ArrayNest *nest, const ArrayNode *node, size_t which, const FxSize *index,
                          const FxSize *extra, ArrayExpr *guard) {
  FxSize inner[arrayMostAxes];
  arrayOperandIndex(node, which, index, extra, inner);
  return arrayEvaluate(nest, node->operands[which], inner, guard);
}

// Operand `which` of a pad or concat where `index` falls inside it, and `outside` elsewhere.
static ArrayExpr *overlay(ArrayNest *nest, const ArrayNode *node, size_t which, const FxSize *index,
                          ArrayExpr *guard, ArrayExpr *outside) {
  const ArrayNode *piece = node->operands[which];
  FxSize inner[arrayMostAxes];
  ArrayExpr *isInside = nullptr;
  arrayOperandIndex(node, which, index, nullptr, inner);
  for (size_t i = 0; i < node->rank; i++) {
    if (fxSizeEqual(inner[i], index[i]) && fxSizeAtMost(node->shape[i], piece->shape[i]))
      continue;
    if (outside &&
        (fxSizeAtMost(inner[i], fxNumber(-1)) || fxSizeAtMost(piece->shape[i], inner[i])))
      return outside;
    isInside = arrayWithin(nest, isInside, inner[i], piece->shape[i]);
  }
  ArrayExpr *inside = both(nest, guard, isInside),
            *value = arrayEvaluate(nest, piece, inner, inside);
  if (!isInside || !outside)
    return value;
  bool isZero = outside->op == ARRAY_CONSTANT && !outside->integer && !outside->real &&
                !signbit(outside->real);
  // A guarded load gives zero by itself.
  return isZero && value->op == ARRAY_LOAD && value->operands[0] == inside
             ? value
             : arraySelect(nest, isInside, value, outside);
}

ArrayExpr *arrayLookUp(ArrayNest *nest, const ArrayNode *node, const FxSize *index,
                       ArrayExpr *guard, FxSize *operandIndex) {
  FxSize found[arrayMostAxes] = {};
  ArrayExpr *isValid = nullptr;
  for (size_t i = 0; i < node->axisCount; i++) {
    FxSize extent = node->operands[0]->shape[node->axes[i]];
    size_t which = node->operandCount - node->axisCount + i;
    ArrayExpr *value = operand(nest, node, which, index, nullptr, guard);
    if (value->op == ARRAY_INDEX) {
      found[i] = value->size;
      isValid = arrayWithin(nest, isValid, found[i], extent);
      continue;
    }
    found[i] = fxSizeIndex(&nest->graph->pool, extent);
    *fxMapSlot(nest->graph->arena, &nest->bindings, fxSizeAsAtom(found[i])) = value;
    ArrayExpr within = {ARRAY_WITHIN, .dtype = FX_BOOL, .size = found[i], .limit = extent};
    isValid = both(nest, isValid, arrayExpr(nest, within));
  }
  arrayOperandIndex(node, 0, index, found, operandIndex);
  return isValid ? arrayApply(nest, ARRAY_CHECK, isValid, guard) : nullptr;
}

static ArrayExpr *gather(ArrayNest *nest, const ArrayNode *node, const FxSize *index,
                         ArrayExpr *guard) {
  FxSize inner[arrayMostAxes];
  ArrayExpr *isValid = arrayLookUp(nest, node, index, guard, inner);
  ArrayExpr *value = arrayEvaluate(nest, node->operands[0], inner, both(nest, guard, isValid));
  return isValid && value->op != ARRAY_LOAD ? arrayApply(nest, ARRAY_AFTER, value, isValid) : value;
}

static ArrayExpr *reduceUnrolled(ArrayNest *nest, const ArrayNode *node, const FxSize *index,
                                 ArrayExpr *guard) {
  const ArrayNode *x = node->operands[0];
  const FxSize *window = x->shape + node->rank;
  bool sumsProducts =
      node->combine == ARRAY_ADD && x->op == ARRAY_MUL && !x->isStored && fxDtypeIsFloat(x->dtype);
  ArrayExpr *total = nullptr;
  for (int64_t n = 0; n < fxSizeProduct(window, node->axisCount).constant; n++) {
    FxSize extra[arrayMostAxes], inner[arrayMostAxes];
    // Down the columns, so that a target can compute the windows below each other in step.
    for (size_t k = 0, count = node->axisCount, rest = n; k < count; k++) {
      size_t i = (2 * count - 2 - k) % count;
      extra[i] = fxNumber((int64_t)rest % window[i].constant);
      rest /= window[i].constant;
    }
    arrayOperandIndex(node, 0, index, extra, inner);
    if (total && sumsProducts) {
      ArrayExpr *a = arrayEvaluate(nest, x->operands[0], inner, guard);
      ArrayExpr *b = arrayEvaluate(nest, x->operands[1], inner, guard);
      total =
          arrayExpr(nest, (ArrayExpr){ARRAY_MULADD, .dtype = x->dtype, .operands = {a, b, total}});
    } else {
      ArrayExpr *value = arrayEvaluate(nest, x, inner, guard);
      total = total ? arrayApply(nest, node->combine, total, value) : value;
    }
  }
  ArrayNode identity = arrayIdentity(node->combine, node->dtype);
  return total ? total : constant(nest, &identity);
}

static ArrayExpr *reduce(ArrayNest *nest, const ArrayNode *node, const FxSize *index,
                         ArrayExpr *guard) {
  ArrayLoops *loops = FX_NEW(nest->graph->arena, ArrayLoops, 1);
  FxSize extra[arrayMostAxes];
  for (size_t i = 0; i < node->axisCount; i++)
    extra[i] = arrayOpenAxis(nest, loops, node, arrayMostAxes + i,
                             node->operands[0]->shape[node->axes[i]]);
  ArrayExpr *value = operand(nest, node, 0, index, extra, guard);
  return arrayExpr(nest,
                   (ArrayExpr){ARRAY_REDUCE, node->combine, node->dtype, {value}, .loops = loops});
}

static ArrayExpr *elementwise(ArrayNest *nest, const ArrayNode *node, const FxSize *index,
                              ArrayExpr *guard) {
  ArrayExpr expr = {node->op, .dtype = node->dtype};
  for (size_t i = 0; i < node->operandCount; i++)
    expr.operands[i] = arrayEvaluate(nest, node->operands[i], index, guard);
  // Only a division that really happens may fail.
  if ((node->op == ARRAY_DIV || node->op == ARRAY_REM) && !fxDtypeIsFloat(node->dtype))
    expr.operands[2] = guard;
  return arrayExpr(nest, expr);
}

static ArrayExpr *compute(ArrayNest *nest, const ArrayNode *node, const FxSize *index,
                          ArrayExpr *guard) {
  switch (node->op) {
  case ARRAY_CONSTANT:
    return constant(nest, node);
  case ARRAY_INDEX:
    FxSize position = node->axisCount ? index[*node->axes] : *node->starts;
    return arrayExpr(nest, (ArrayExpr){ARRAY_INDEX, .dtype = FX_I64, .size = position});
  case ARRAY_VIEW:
  case ARRAY_RESHAPE:
    return operand(nest, node, 0, index, nullptr, guard);
  case ARRAY_PAD:
    return overlay(nest, node, 0, index, guard,
                   arrayEvaluate(nest, node->operands[1], index, nullptr));
  case ARRAY_CONCAT:
    ArrayExpr *value = nullptr;
    for (size_t i = 0; i < node->operandCount; i++)
      value = overlay(nest, node, i, index, guard, value);
    return value;
  case ARRAY_GATHER:
    return gather(nest, node, index, guard);
  case ARRAY_REDUCE:
    return (node->isUnrolled ? reduceUnrolled : reduce)(nest, node, index, guard);
  default:
    return elementwise(nest, node, index, guard);
  }
}

ArrayExpr *arrayEvaluate(ArrayNest *nest, const ArrayNode *node, const FxSize *index,
                         ArrayExpr *guard) {
  if (node == nest->given)
    return nest->givenValue;
  if (node->tensor)
    return arrayLoad(nest, node->tensor, index, guard);
  size_t bytes = (node->rank + 1) * sizeof(FxSize);
  FxSize key[arrayMostAxes + 1] = {{(intptr_t)node, (const FxTerms *)guard}};
  memcpy(key + 1, index, node->rank * sizeof *index);
  ArrayExpr *value = fxMapGetBytes(&nest->evaluated, key, bytes);
  if (!value) {
    value = compute(nest, node, index, guard);
    *fxMapSlotBytes(nest->graph->arena, &nest->evaluated, key, bytes) = value;
  }
  return value;
}
