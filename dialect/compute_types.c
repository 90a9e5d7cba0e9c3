// The type rule of each compute op. Sizes that must match have to be the same expression. Bounds
// and element counts are faults only where they are certain to be: symbols obey guards that the IR
// does not hold.
#include "dialect/compute.h"

typedef const char *TypeRule(FxArena *arena, FxNode *node);

// Keeps index arithmetic far from overflow.
static constexpr int64_t LARGEST_STEP = INT32_MAX;

bool fxShapeEqual(FxShape a, FxShape b) {
  for (int axis = 0; axis < a.rank && a.rank == b.rank; axis++)
    if (!fxSizeEqual(a.sizes[axis], b.sizes[axis]))
      return false;
  return a.rank == b.rank;
}

FxShape fxShapePick(FxArena *arena, FxShape head, FxShape shape, FxAxes axes) {
  FxShape picked = {0, FX_NEW(arena, FxSize, head.rank + shape.rank)};
  for (int axis = 0; axis < head.rank; axis++)
    picked.sizes[picked.rank++] = head.sizes[axis];
  for (int axis = 0; axis < shape.rank; axis++)
    if (fxAxesHave(axes, axis))
      picked.sizes[picked.rank++] = shape.sizes[axis];
  return picked;
}

static FxShape copyShape(FxArena *arena, FxShape shape) {
  return fxShapePick(arena, shape, (FxShape){}, 0);
}

static bool sameType(const FxNode *a, const FxNode *b) {
  return a->dtype == b->dtype && fxShapeEqual(a->shape, b->shape);
}

static bool isBelow(FxSize a, FxSize b) { return fxSizeAtMost(fxSizeAdd(a, fxNumber(1)), b); }
static bool hasAxis(const FxNode *node, int64_t axis) {
  return axis >= 0 && axis < node->shape.rank;
}
static bool hasAxes(const FxNode *node, FxAxes axes) { return axes >> node->shape.rank == 0; }

static bool listIs(FxInts list, int count, int64_t least) {
  for (int i = 0; i < list.count; i++)
    if (list.items[i] < least || list.items[i] > LARGEST_STEP)
      return false;
  return list.count == count;
}

static const char *setType(FxNode *node, FxDtype dtype, FxShape shape) {
  node->dtype = dtype;
  node->shape = shape;
  return nullptr;
}

static const char *keepType(FxNode *node) {
  return setType(node, node->operands[0]->dtype, node->operands[0]->shape);
}

static const char *keepDtype(FxNode *node) {
  return setType(node, node->operands[0]->dtype, node->shape);
}

// Where `first + (count - 1) * step` and `first` are positions below `extent`.
static bool leavesAxis(FxSize first, FxSize count, int64_t step, FxSize extent) {
  if (!isBelow(fxNumber(0), count))
    return false;
  FxSize last = fxSizeAdd(first, fxSizeMul(fxSizeSub(count, fxNumber(1)), fxNumber(step)));
  return isBelow(step > 0 ? first : last, fxNumber(0)) ||
         fxSizeAtMost(extent, step > 0 ? last : first);
}

static const char *checkDtype(FxOpcode opcode, FxDtype dtype) {
  switch (opcode) {
  case FX_OP_NOT:
  case FX_OP_AND:
  case FX_OP_OR:
  case FX_OP_XOR:
    return fxDtypeIsFloat(dtype) ? "needs integers or bools" : nullptr;
  case FX_OP_SHL:
  case FX_OP_SHR:
    return fxDtypeIsFloat(dtype) || dtype == FX_BOOL ? "needs integers" : nullptr;
  case FX_OP_NEG:
  case FX_OP_ABS:
  case FX_OP_ADD:
  case FX_OP_SUB:
  case FX_OP_MUL:
  case FX_OP_DIV:
  case FX_OP_REM:
  case FX_OP_MAX:
  case FX_OP_MIN:
    return dtype == FX_BOOL ? "needs numbers, not bools" : nullptr;
  default:
    return fxDtypeIsFloat(dtype) ? nullptr : "needs floats";
  }
}

static const char *checkCombine(const FxNode *node) {
  bool isBool = node->operands[0]->dtype == FX_BOOL;
  switch (node->combine) {
  case FX_OP_ADD:
  case FX_OP_MUL:
  case FX_OP_MAX:
  case FX_OP_MIN:
    return isBool ? "cannot combine bools by add, mul, max or min" : nullptr;
  case FX_OP_AND:
  case FX_OP_OR:
    return isBool && node->opcode != FX_OP_SCATTER ? nullptr : "cannot combine these by and or or";
  default:
    return node->combine == FX_OP_NONE && node->opcode == FX_OP_SCATTER ? nullptr
                                                                        : "has an unknown combine";
  }
}

static const char *inferElementwise(FxArena *, FxNode *node) {
  if (!sameType(node->operands[0], node->operands[node->operandCount - 1]))
    return "needs operands of one type";
  if (node->opcode == FX_OP_COMPARE)
    return setType(node, FX_BOOL, node->operands[0]->shape);
  keepType(node);
  return checkDtype(node->opcode, node->dtype);
}

static const char *inferSelect(FxArena *, FxNode *node) {
  const FxNode *condition = node->operands[0], *chosen = node->operands[1];
  if (condition->dtype != FX_BOOL || !fxShapeEqual(condition->shape, chosen->shape))
    return "needs a condition of bools in the shape of the choices";
  if (!sameType(chosen, node->operands[2]))
    return "needs choices of one type";
  return setType(node, chosen->dtype, chosen->shape);
}

static const char *inferCast(FxArena *, FxNode *node) {
  return setType(node, node->dtype, node->operands[0]->shape);
}

static const char *inferConstant(FxArena *, FxNode *) { return nullptr; }

static const char *inferSize(FxArena *, FxNode *node) {
  return node->extents.rank == 1 ? setType(node, FX_I64, (FxShape){}) : "needs exactly one size";
}

static const char *inferIota(FxArena *, FxNode *node) {
  return hasAxis(node, node->axis) ? setType(node, FX_I64, node->shape) : "has no such axis";
}

static const char *inferReshape(FxArena *, FxNode *node) {
  FxShape from = node->operands[0]->shape;
  FxSize before = fxSizeProduct(from.sizes, from.rank);
  FxSize after = fxSizeProduct(node->shape.sizes, node->shape.rank);
  if (isBelow(before, after) || isBelow(after, before))
    return "changes the number of elements";
  return keepDtype(node);
}

static const char *inferTranspose(FxArena *arena, FxNode *node) {
  const FxNode *input = node->operands[0];
  FxShape shape = copyShape(arena, input->shape);
  FxAxes seen = 0;
  for (int i = 0; i < node->permutation.count && i < shape.rank; i++) {
    int64_t axis = node->permutation.items[i];
    if (!hasAxis(input, axis))
      break;
    seen |= fxAxis((int)axis);
    shape.sizes[i] = input->shape.sizes[axis];
  }
  if (node->permutation.count != shape.rank || fxAxesCount(seen) != shape.rank)
    return "needs a permutation of the input's axes";
  return setType(node, input->dtype, shape);
}

static const char *inferBroadcast(FxArena *arena, FxNode *node) {
  FxShape from = node->operands[0]->shape;
  if (!hasAxes(node, node->axes) || fxAxesCount(node->axes) != from.rank)
    return "needs a result axis for each input axis";
  FxShape to = fxShapePick(arena, (FxShape){}, node->shape, node->axes);
  for (int axis = 0; axis < from.rank; axis++)
    if (!fxSizeIs(from.sizes[axis], 1) && !fxSizeEqual(from.sizes[axis], to.sizes[axis]))
      return "can stretch only an extent of 1";
  return keepDtype(node);
}

static const char *inferSlice(FxArena *, FxNode *node) {
  FxShape from = node->operands[0]->shape;
  if (node->shape.rank != from.rank || node->extents.rank != from.rank ||
      !listIs(node->steps, from.rank, -LARGEST_STEP))
    return "needs a start, a step and a result axis for each input axis";
  for (int axis = 0; axis < from.rank; axis++) {
    int64_t step = node->steps.items[axis];
    if (step == 0)
      return "has a step of zero";
    if (leavesAxis(node->extents.sizes[axis], node->shape.sizes[axis], step, from.sizes[axis]))
      return "reads outside its input";
  }
  return keepDtype(node);
}

static const char *inferConcat(FxArena *arena, FxNode *node) {
  if (node->operandCount == 0 || !hasAxis(node->operands[0], node->axis))
    return "needs inputs that have its axis";
  FxNode joined = {.dtype = node->operands[0]->dtype,
                   .shape = copyShape(arena, node->operands[0]->shape)};
  FxSize total = {};
  for (int i = 0; i < node->operandCount; i++) {
    const FxNode *part = node->operands[i];
    if (hasAxis(part, node->axis))
      joined.shape.sizes[node->axis] = part->shape.sizes[node->axis];
    if (!sameType(&joined, part))
      return "needs inputs that differ only along its axis";
    total = fxSizeAdd(total, part->shape.sizes[node->axis]);
  }
  joined.shape.sizes[node->axis] = total;
  return setType(node, joined.dtype, joined.shape);
}

static const char *inferPad(FxArena *, FxNode *node) {
  const FxNode *input = node->operands[0], *value = node->operands[1];
  int rank = input->shape.rank;
  if (value->dtype != input->dtype || value->shape.rank != 0)
    return "needs a value of rank 0 in the input's dtype";
  if (node->shape.rank != rank || node->extents.rank != rank || !listIs(node->dilations, rank, 1))
    return "needs a low side, a positive dilation and a result axis for each input axis";
  for (int axis = 0; axis < rank; axis++)
    if (leavesAxis(node->extents.sizes[axis], input->shape.sizes[axis], node->dilations.items[axis],
                   node->shape.sizes[axis]))
      return "puts elements outside its result";
  return keepDtype(node);
}

// Sets the type that a gather has for the index tensors from operand `first` on.
static const char *inferIndexed(FxArena *arena, FxNode *node, int first) {
  const FxNode *input = node->operands[0];
  if (!node->axes || !hasAxes(input, node->axes) ||
      fxAxesCount(node->axes) != node->operandCount - first)
    return "needs an axis of the input for each of one or more index tensors";
  for (int i = first; i < node->operandCount; i++)
    if (node->operands[i]->dtype != FX_I64 || !sameType(node->operands[i], node->operands[first]))
      return "needs i64 index tensors of one shape";
  return setType(node, input->dtype,
                 fxShapePick(arena, node->operands[first]->shape, input->shape, ~node->axes));
}

static const char *inferGather(FxArena *arena, FxNode *node) {
  return inferIndexed(arena, node, 1);
}

static const char *inferScatter(FxArena *arena, FxNode *node) {
  const char *fault = inferIndexed(arena, node, 2);
  if (fault)
    return fault;
  if (!sameType(node, node->operands[1]))
    return "needs updates of the type that a gather would give";
  keepType(node);
  return checkCombine(node);
}

static const char *inferReduce(FxArena *arena, FxNode *node) {
  const FxNode *input = node->operands[0];
  if (!hasAxes(input, node->axes))
    return "has no such axis";
  setType(node, input->dtype, fxShapePick(arena, (FxShape){}, input->shape, ~node->axes));
  return checkCombine(node);
}

static const char *inferAlongAxis(FxArena *, FxNode *node) {
  keepType(node);
  if (!hasAxis(node, node->axis))
    return "has no such axis";
  if (node->opcode == FX_OP_ARGSORT)
    return setType(node, FX_I64, node->shape);
  return node->opcode == FX_OP_SCAN ? checkCombine(node) : checkDtype(node->opcode, node->dtype);
}

static bool slides(const FxNode *node, int count) {
  return listIs(node->strides, count, 1) && listIs(node->dilations, count, 1) &&
         listIs(node->low, count, 0);
}

static const char *inferWindowReduce(FxArena *, FxNode *node) {
  int rank = node->operands[0]->shape.rank;
  if (node->shape.rank != rank || !listIs(node->window, rank, 1) || !slides(node, rank))
    return "needs a positive window, stride and dilation, and a low side, for each axis";
  keepDtype(node);
  return checkCombine(node);
}

static const char *setProductType(FxNode *node, FxShape shape) {
  FxDtype dtype = node->operands[0]->dtype;
  if (dtype == FX_BOOL || node->operands[1]->dtype != dtype)
    return "needs operands of one numeric dtype";
  return setType(node, fxDtypeWiden(dtype), shape);
}

static const char *inferMatmul(FxArena *arena, FxNode *node) {
  FxShape left = node->operands[0]->shape, right = node->operands[1]->shape;
  int batch = left.rank - 2;
  if (batch < 0 || right.rank != left.rank ||
      !fxShapeEqual((FxShape){batch, left.sizes}, (FxShape){batch, right.sizes}) ||
      !fxSizeEqual(left.sizes[batch + 1], right.sizes[batch]))
    return "needs shapes [B..., M, K] and [B..., K, N]";
  FxShape rows = {batch + 1, left.sizes};
  return setProductType(node, fxShapePick(arena, rows, right, fxAxis(batch + 1)));
}

static const char *inferConv(FxArena *arena, FxNode *node) {
  FxShape input = node->operands[0]->shape, weight = node->operands[1]->shape;
  int rank = input.rank;
  if (rank < 3 || rank > 5 || weight.rank != rank || node->shape.rank != rank)
    return "needs an input, a weight and a result with the same 1 to 3 spatial axes";
  if (!slides(node, rank - 2))
    return "needs a positive stride and dilation, and a low side, for each spatial axis";
  FxSize groups = fxNumber(node->groups), perGroup;
  if (node->groups < 1 || node->groups > LARGEST_STEP ||
      !fxSizeDivides(groups, weight.sizes[0], &perGroup) ||
      !fxSizeEqual(fxSizeMul(weight.sizes[1], groups), input.sizes[1]))
    return "needs channels that divide into its groups";
  FxShape shape = copyShape(arena, node->shape);
  shape.sizes[0] = input.sizes[0];
  shape.sizes[1] = weight.sizes[0];
  return setProductType(node, shape);
}

static const char *inferNorm(FxArena *arena, FxNode *node) {
  keepType(node);
  int rank = node->shape.rank, first = rank - node->operands[1]->shape.rank;
  FxAxes axes = node->opcode == FX_OP_BATCH_NORM ? fxAxis(1)
                : first < 0                      ? 0
                                                 : fxAxisRange(first, rank);
  FxNode parameter = {.dtype = node->dtype,
                      .shape = fxShapePick(arena, (FxShape){}, node->shape, axes)};
  for (int i = 1; i < node->operandCount; i++)
    if (!hasAxes(node, axes) || !sameType(node->operands[i], &parameter))
      return "needs parameters in the input's dtype and the shape of the axes they apply to";
  return checkDtype(node->opcode, node->dtype);
}

static const char *inferAttention(FxArena *arena, FxNode *node) {
  const FxNode *query = node->operands[0], *key = node->operands[1], *value = node->operands[2];
  for (int i = 0; i < node->operandCount; i++)
    if (node->operands[i]->shape.rank != 4 || !fxDtypeIsFloat(node->operands[i]->dtype))
      return "needs floats of rank 4";
  const FxSize *q = query->shape.sizes, *k = key->shape.sizes;
  FxSize sharing;
  bool mayDivide = !fxSizeIs(k[1], 0) && (!fxSizeIsNumber(q[1]) || !fxSizeIsNumber(k[1]) ||
                                          fxSizeDivides(k[1], q[1], &sharing));
  if (key->dtype != query->dtype || value->dtype != query->dtype || !fxSizeEqual(q[0], k[0]) ||
      !fxSizeEqual(q[3], k[3]) || !mayDivide ||
      !fxShapeEqual((FxShape){3, key->shape.sizes}, (FxShape){3, value->shape.sizes}))
    return "needs [B, H, L, D], [B, G, S, D] and [B, G, S, E] of one dtype, where G divides H";
  FxShape rows = {3, query->shape.sizes};
  if (node->operandCount == 4 &&
      !fxShapeEqual(node->operands[3]->shape, fxShapePick(arena, rows, key->shape, fxAxis(2))))
    return "needs a mask of shape [B, H, L, S]";
  return setType(node, query->dtype, fxShapePick(arena, rows, value->shape, fxAxis(3)));
}

// Elementwise ops are left out.
static TypeRule *const typeRules[FX_OP_COUNT] = {
    [FX_OP_SELECT] = inferSelect,
    [FX_OP_CAST] = inferCast,
    [FX_OP_CONSTANT] = inferConstant,
    [FX_OP_SIZE] = inferSize,
    [FX_OP_IOTA] = inferIota,
    [FX_OP_RESHAPE] = inferReshape,
    [FX_OP_TRANSPOSE] = inferTranspose,
    [FX_OP_BROADCAST] = inferBroadcast,
    [FX_OP_SLICE] = inferSlice,
    [FX_OP_CONCAT] = inferConcat,
    [FX_OP_PAD] = inferPad,
    [FX_OP_GATHER] = inferGather,
    [FX_OP_SCATTER] = inferScatter,
    [FX_OP_REDUCE] = inferReduce,
    [FX_OP_SCAN] = inferAlongAxis,
    [FX_OP_WINDOW_REDUCE] = inferWindowReduce,
    [FX_OP_ARGSORT] = inferAlongAxis,
    [FX_OP_MATMUL] = inferMatmul,
    [FX_OP_CONV] = inferConv,
    [FX_OP_SOFTMAX] = inferAlongAxis,
    [FX_OP_LAYER_NORM] = inferNorm,
    [FX_OP_RMS_NORM] = inferNorm,
    [FX_OP_BATCH_NORM] = inferNorm,
    [FX_OP_ATTENTION] = inferAttention,
};

const char *fxNodeInferType(FxArena *arena, FxNode *node) {
  static const char tooDeep[] = "has more than 63 axes";
  if (node->shape.rank > FX_RANK_LIMIT)
    return tooDeep;
  TypeRule *rule = typeRules[node->opcode] ? typeRules[node->opcode] : inferElementwise;
  const char *fault = rule(arena, node);
  if (fault)
    return fault;
  for (int axis = 0; axis < node->shape.rank; axis++)
    if (isBelow(node->shape.sizes[axis], fxNumber(0)))
      return "has a negative extent";
  return node->shape.rank > FX_RANK_LIMIT ? tooDeep : nullptr;
}
