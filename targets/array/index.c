// Which element of an operand an element of a node reads.
#include "targets/array/graph.h"

#include <string.h>

FxSize arrayFlatten(const FxSize *index, const FxSize *shape, size_t rank) {
  FxSize position = fxNumber(0);
  for (size_t i = 0; i < rank; i++)
    position = fxSizeAdd(fxSizeMul(position, shape[i]), index[i]);
  return fxSizeRecombine(position);
}

static void unflatten(FxSize position, const FxSize *shape, size_t rank, FxSize *index) {
  size_t first = 0;
  for (; first < rank && fxSizeIs(shape[first], 1); first++)
    index[first] = fxNumber(0);
  for (size_t i = rank; i-- > first;) {
    index[i] = i == first ? position : fxSizeMod(position, shape[i]);
    position = fxSizeFloorDiv(position, shape[i]);
  }
}

// Runs of axes with equal products are mapped apart, so that one's divisions spare the others.
static void reshapeIndex(const ArrayNode *from, const FxSize *index, const ArrayNode *to,
                         FxSize *reshaped) {
  for (size_t i = 0, j = 0; j < to->rank;) {
    size_t fromCount = from->rank - i, toCount = to->rank - j;
    bool isMatched = false;
    for (size_t n = 1; !isMatched && n < to->rank - j; n++)
      for (size_t m = 0; !isMatched && m <= from->rank - i; m++)
        if (fxSizeEqual(fxSizeProduct(from->shape + i, m), fxSizeProduct(to->shape + j, n))) {
          fromCount = m;
          toCount = n;
          isMatched = true;
        }
    unflatten(arrayFlatten(index + i, from->shape + i, fromCount), to->shape + j, toCount,
              reshaped + j);
    i += fromCount;
    j += toCount;
  }
}

// Takes `extra` for the node's axes, and `index` in order for the others.
static void interleave(const ArrayNode *node, const FxSize *index, const FxSize *extra,
                       FxSize *operandIndex) {
  for (size_t i = 0; i < node->operands[0]->rank; i++)
    if (!arrayHasAxis(node, i))
      operandIndex[i] = *index++;
  for (size_t i = 0; i < node->axisCount; i++)
    operandIndex[node->axes[i]] = extra[i];
}

void arrayOperandIndex(const ArrayNode *node, size_t which, const FxSize *index,
                       const FxSize *extra, FxSize *operandIndex) {
  const ArrayNode *operand = node->operands[which];
  if (node->op == ARRAY_RESHAPE) {
    reshapeIndex(node, index, operand, operandIndex);
  } else if (node->op == ARRAY_REDUCE || node->op == ARRAY_SCAN) {
    interleave(node, index, extra, operandIndex);
  } else if ((node->op == ARRAY_GATHER || node->op == ARRAY_SCATTER) && !which) {
    interleave(node, index + node->operands[node->operandCount - 1]->rank, extra, operandIndex);
  } else if (node->op == ARRAY_VIEW) {
    memcpy(operandIndex, node->starts, operand->rank * sizeof(FxSize));
    for (size_t i = 0; i < node->rank; i++)
      if (node->axes[i] >= 0)
        operandIndex[node->axes[i]] =
            fxSizeAdd(operandIndex[node->axes[i]], fxSizeMul(index[i], fxNumber(node->steps[i])));
  } else {
    for (size_t i = 0; i < operand->rank; i++)
      operandIndex[i] = node->op == ARRAY_PAD ? fxSizeSub(index[i], node->starts[i]) : index[i];
    if (node->op == ARRAY_CONCAT)
      operandIndex[*node->axes] = fxSizeSub(index[*node->axes], node->starts[which]);
  }
}

bool arrayIsReordering(const ArrayNode *node) {
  if (node->op != ARRAY_VIEW)
    return node->op == ARRAY_RESHAPE;
  const ArrayNode *operand = node->operands[0];
  for (size_t i = 0; i < node->rank; i++)
    if (!fxSizeIs(node->shape[i], 1) &&
        (node->axes[i] < 0 || node->steps[i] != 1 ||
         !fxSizeEqual(node->shape[i], operand->shape[node->axes[i]])))
      return false;
  return fxSizeEqual(fxSizeProduct(node->shape, node->rank),
                     fxSizeProduct(operand->shape, operand->rank));
}

void arrayFollowPath(const ArrayPath *path, FxSize *index) {
  for (; path->user; path = path->user) {
    const ArrayNode *user = path->user->node;
    FxSize before[arrayMostAxes];
    memcpy(before, index, path->node->rank * sizeof *index);
    if (user->op == ARRAY_RESHAPE)
      reshapeIndex(path->node, before, user, index);
    for (size_t i = 0; user->op == ARRAY_VIEW && i < user->rank; i++)
      index[i] = fxSizeIs(user->shape[i], 1) ? fxNumber(0) : before[user->axes[i]];
  }
}
