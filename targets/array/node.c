// Making nodes.
#include "targets/array/graph.h"

#include <math.h>
#include <string.h>

static const char *const names[] = {
    "exp",  "expm1", "log",   "log1p", "sin",   "cos",   "tan",      "asin",  "acos",   "atan",
    "sinh", "cosh",  "tanh",  "asinh", "acosh", "atanh", "erf",      "erfc",  "pow",    "atan2",
    "rem",  "sqrt",  "rsqrt", "div",   "floor", "ceil",  "round",    "trunc", "neg",    "abs",
    "not",  "add",   "sub",   "mul",   "max",   "min",   "copysign", "and",   "or",     "xor",
    "shl",  "shr",   "eq",    "ne",    "lt",    "le",    "gt",       "ge",    "select", "cast"};
static_assert(FX_COUNT(names) == ARRAY_CAST + 1);

const char *arrayOpcodeName(ArrayOpcode op) { return names[op]; }

ArrayOpcode arrayOpcodeNamed(const char *name) {
  for (size_t op = 0; op < FX_COUNT(names); op++)
    if (!strcmp(name, names[op]))
      return op;
  return ARRAY_INPUT;
}

static const void *keep(ArrayGraph *graph, FxText *key, const void *items, size_t bytes) {
  if (!items)
    return nullptr;
  fxTextAppend(graph->arena, key, items, bytes);
  return fxArenaCopy(graph->arena, items, bytes);
}

ArrayNode *arrayNode(ArrayGraph *graph, ArrayNode node) {
  // Nothing may read an empty tensor, so it need not be computed either.
  if (fxSizeIs(fxSizeProduct(node.shape, node.rank), 0))
    node = (ArrayNode){ARRAY_CONSTANT, .dtype = node.dtype, .rank = node.rank, .shape = node.shape};

  FxText key = {};
  int64_t scalars[] = {node.op,         node.combine, node.dtype,
                       node.isUnrolled, node.rank,    node.operandCount,
                       node.axisCount,  node.integer, (intptr_t)node.data};
  fxTextAppend(graph->arena, &key, (const char *)scalars, sizeof scalars);
  fxTextAppend(graph->arena, &key, (const char *)&node.real, sizeof node.real);
  size_t startCount = node.operandCount ? node.operands[0]->rank : 1;
  node.shape = keep(graph, &key, node.shape, node.rank * sizeof(FxSize));
  node.starts = keep(graph, &key, node.starts, startCount * sizeof(FxSize));
  node.operands = (ArrayNode *const *)keep(graph, &key, (const void *)node.operands,
                                           node.operandCount * sizeof(ArrayNode *));
  node.axes = keep(graph, &key, node.axes, node.axisCount * sizeof(int64_t));
  node.steps = keep(graph, &key, node.steps, node.axisCount * sizeof(int64_t));

  void **slot = fxMapSlotBytes(graph->arena, &graph->known, key.items, key.count);
  if (!*slot) {
    node.id = graph->nodes.count;
    *slot = fxArenaCopy(graph->arena, &node, sizeof node);
    FX_PUSH(graph->arena, graph->nodes, (ArrayNode *)*slot);
    for (size_t i = 0; i < node.operandCount; i++)
      node.operands[i]->userCount++;
  }
  return *slot;
}

ArrayNode *arrayConstant(ArrayGraph *graph, FxDtype dtype, double value) {
  bool isFloat = fxDtypeIsFloat(dtype);
  return arrayNode(graph, (ArrayNode){ARRAY_CONSTANT, .dtype = dtype, .real = isFloat ? value : 0,
                                      .integer = isFloat ? 0 : (int64_t)value});
}

ArrayNode arrayIdentity(ArrayOpcode combine, FxDtype dtype) {
  ArrayNode identity = {ARRAY_CONSTANT, .dtype = dtype};
  bool isSigned = dtype != FX_BOOL && dtype != FX_U8;
  int64_t largest = isSigned ? INT64_MAX >> (64 - 8 * fxDtypeBytes(dtype)) : -1;
  if (fxDtypeIsFloat(dtype))
    identity.real = combine == ARRAY_MAX   ? -INFINITY
                    : combine == ARRAY_MIN ? INFINITY
                                           : combine == ARRAY_MUL;
  else if (combine == ARRAY_MAX || combine == ARRAY_MIN)
    identity.integer = combine == ARRAY_MIN ? largest : ~largest;
  else
    identity.integer = combine == ARRAY_AND ? -1 : combine == ARRAY_MUL;
  return identity;
}

ArrayNode *arrayCast(ArrayGraph *graph, ArrayNode *x, FxDtype dtype) {
  if (x->dtype == dtype)
    return x;
  return arrayNode(graph, (ArrayNode){ARRAY_CAST, .dtype = dtype, .rank = x->rank,
                                      .shape = x->shape, .operandCount = 1, .operands = &x});
}

ArrayNode *arrayBinary(ArrayGraph *graph, ArrayOpcode op, ArrayNode *a, ArrayNode *b) {
  return arrayNode(graph, (ArrayNode){op, .dtype = a->dtype, .rank = a->rank, .shape = a->shape,
                                      .operandCount = 2, .operands = (ArrayNode *[]){a, b}});
}

static bool hasShape(const ArrayNode *node, size_t rank, const FxSize *shape) {
  bool same = node->rank == rank;
  for (size_t i = 0; same && i < rank; i++)
    same = fxSizeEqual(node->shape[i], shape[i]);
  return same;
}

ArrayNode *arrayReshape(ArrayGraph *graph, ArrayNode *x, size_t rank, const FxSize *shape) {
  if (hasShape(x, rank, shape))
    return x;
  return arrayNode(graph, (ArrayNode){ARRAY_RESHAPE, .dtype = x->dtype, .rank = rank,
                                      .shape = shape, .operandCount = 1, .operands = &x});
}

ArrayNode *arrayView(ArrayGraph *graph, ArrayNode *x, size_t rank, const FxSize *shape,
                     const int64_t *axes, const int64_t *steps, const FxSize *starts) {
  static const FxSize zeros[arrayMostAxes];
  int64_t allSteps[arrayMostAxes];
  bool isWhole = hasShape(x, rank, shape);
  for (size_t i = 0; i < rank; i++) {
    allSteps[i] = steps ? steps[i] : 1;
    isWhole &= axes[i] == (int64_t)i && allSteps[i] == 1;
  }
  if (isWhole)
    return x;
  return arrayNode(graph,
                   (ArrayNode){ARRAY_VIEW, .dtype = x->dtype, .rank = rank, .shape = shape,
                               .operandCount = 1, .operands = &x, .axisCount = rank, .axes = axes,
                               .steps = allSteps, .starts = starts ? starts : zeros});
}

ArrayNode *arrayTranspose(ArrayGraph *graph, ArrayNode *x, const int64_t *permutation) {
  FxSize shape[arrayMostAxes];
  for (size_t i = 0; i < x->rank; i++)
    shape[i] = x->shape[permutation[i]];
  return arrayView(graph, x, x->rank, shape, permutation, nullptr, nullptr);
}

ArrayNode *arrayPad(ArrayGraph *graph, ArrayNode *x, ArrayNode *value, const FxSize *shape,
                    const FxSize *low) {
  bool isWhole = hasShape(x, x->rank, shape);
  for (size_t i = 0; i < x->rank; i++)
    isWhole &= fxSizeIs(low[i], 0);
  if (isWhole)
    return x;
  return arrayNode(graph, (ArrayNode){ARRAY_PAD, .dtype = x->dtype, .rank = x->rank, .shape = shape,
                                      .operandCount = 2, .operands = (ArrayNode *[]){x, value},
                                      .starts = low});
}

bool arrayHasAxis(const ArrayNode *node, size_t axis) {
  for (size_t i = 0; i < node->axisCount; i++)
    if (node->axes[i] == (int64_t)axis)
      return true;
  return false;
}

static constexpr double typicalSize = 64;

static double estimateAtom(const FxAtom *atom) {
  if (atom->kind == FX_SYMBOL)
    return typicalSize;
  double left = arrayEstimate(atom->left), right = arrayEstimate(atom->right);
  return atom->kind == FX_FLOOR_DIV ? left / fmax(right, 1)
         : atom->kind == FX_MAX     ? fmax(left, right)
                                    : fmin(left, right);
}

double arrayEstimate(FxSize size) {
  double sum = (double)size.constant;
  FX_EACH_TERM (term, size) {
    double product = (double)term->coefficient;
    for (size_t i = 0; i < term->count; i++)
      product *= estimateAtom(term->factors[i]);
    sum += product;
  }
  return size.terms ? fmax(fabs(sum), 2) : fabs(sum);
}

double arrayElements(const ArrayNode *node) {
  double count = 1;
  for (size_t i = 0; i < node->rank; i++)
    count *= arrayEstimate(node->shape[i]);
  return count;
}
