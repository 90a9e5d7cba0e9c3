// Reads the ops of a launch into nodes.
#include "support/error.h"
#include "targets/array/graph.h"

#include <string.h>

// An op being read. `node` has its operands, dtype and shape.
typedef struct Reading {
  ArrayGraph *graph;
  const FxOp *op;
  ArrayNode node, *x;
} Reading;

static const FxAttribute *attribute(const Reading *reading, const char *name) {
  return fxFindAttribute(reading->op->attributes, reading->op->attributeCount, name);
}

const FxSize *arrayExtents(ArrayGraph *graph, const FxExtent *extents, size_t count) {
  FxSize *sizes = FX_NEW(graph->arena, FxSize, count);
  for (size_t i = 0; i < count; i++)
    sizes[i] = extents[i] >= 0 ? fxNumber(extents[i]) : graph->sizes[~extents[i]];
  return sizes;
}

static const FxSize *sizes(const Reading *reading, const char *name) {
  const FxAttribute *found = attribute(reading, name);
  return arrayExtents(reading->graph, found->integers, found->count);
}

static ArrayOpcode combiner(const Reading *reading) {
  const char *name = attribute(reading, "combine")->text;
  return strcmp(name, "set") ? arrayOpcodeNamed(name) : ARRAY_SELECT;
}

static ArrayNode *finish(Reading *reading, ArrayOpcode op) {
  reading->node.op = op;
  return arrayNode(reading->graph, reading->node);
}

static ArrayNode *finishWithAxes(Reading *reading, ArrayOpcode op) {
  const FxAttribute *axis = attribute(reading, "axis"), *axes = attribute(reading, "axes");
  reading->node.axisCount = axis->kind ? 1 : axes->count;
  reading->node.axes = axis->kind ? &axis->integer : axes->integers;
  if (attribute(reading, "combine")->kind)
    reading->node.combine = combiner(reading);
  return finish(reading, op);
}

// A scan is always stored, so it may as well store what is wanted of it.
static ArrayNode *readCast(Reading *reading) {
  const ArrayNode *x = reading->x;
  if (x->op != ARRAY_SCAN || x->dtype != x->operands[0]->dtype)
    return finish(reading, ARRAY_CAST);
  reading->node.combine = x->combine;
  reading->node.operands = x->operands;
  reading->node.axisCount = x->axisCount;
  reading->node.axes = x->axes;
  return finish(reading, ARRAY_SCAN);
}

static ArrayNode *readCompare(Reading *reading) {
  return finish(reading, arrayOpcodeNamed(attribute(reading, "predicate")->text));
}

static ArrayNode *readConstant(Reading *reading) {
  const FxAttribute *value = attribute(reading, "value");
  if (value->kind == FX_ATTRIBUTE_DATA)
    reading->node.data = value->data;
  else if (!fxDtypeIsFloat(reading->node.dtype))
    reading->node.integer = value->integer;
  else
    reading->node.real = value->kind == FX_ATTRIBUTE_REAL ? value->real : (double)value->integer;
  return finish(reading, value->kind == FX_ATTRIBUTE_DATA ? ARRAY_DATA : ARRAY_CONSTANT);
}

static ArrayNode *readSize(Reading *reading) {
  reading->node.starts = sizes(reading, "value");
  return finish(reading, ARRAY_INDEX);
}

static ArrayNode *readIota(Reading *reading) {
  static const FxSize zero;
  reading->node.starts = &zero;
  return finishWithAxes(reading, ARRAY_INDEX);
}

static ArrayNode *readReshape(Reading *reading) {
  return arrayReshape(reading->graph, reading->x, reading->node.rank, reading->node.shape);
}

static ArrayNode *readTranspose(Reading *reading) {
  return arrayTranspose(reading->graph, reading->x, attribute(reading, "permutation")->integers);
}

static ArrayNode *readBroadcast(Reading *reading) {
  const int64_t *targets = attribute(reading, "axes")->integers;
  int64_t axes[arrayMostAxes];
  for (size_t i = 0; i < reading->node.rank; i++)
    axes[i] = -1;
  for (size_t i = 0; i < reading->x->rank; i++)
    if (!fxSizeIs(reading->x->shape[i], 1))
      axes[targets[i]] = (int64_t)i;
  return arrayView(reading->graph, reading->x, reading->node.rank, reading->node.shape, axes,
                   nullptr, nullptr);
}

static ArrayNode *readSlice(Reading *reading) {
  int64_t axes[arrayMostAxes];
  for (size_t i = 0; i < reading->node.rank; i++)
    axes[i] = (int64_t)i;
  return arrayView(reading->graph, reading->x, reading->node.rank, reading->node.shape, axes,
                   attribute(reading, "steps")->integers, sizes(reading, "starts"));
}

static ArrayNode *readPad(Reading *reading) {
  ArrayNode *value = reading->node.operands[1];
  ArrayNode *spread =
      arrayDilate(reading->graph, reading->x, value, attribute(reading, "dilations")->integers);
  return arrayPad(reading->graph, spread, value, reading->node.shape, sizes(reading, "low"));
}

static ArrayNode *readConcat(Reading *reading) {
  FxSize *starts = FX_NEW(reading->graph->arena, FxSize, reading->node.operandCount + 1);
  int64_t axis = attribute(reading, "axis")->integer;
  for (size_t i = 0; i < reading->node.operandCount; i++)
    starts[i + 1] = fxSizeAdd(starts[i], reading->node.operands[i]->shape[axis]);
  ArrayNode *node = finishWithAxes(reading, ARRAY_CONCAT);
  node->starts = starts;
  return node;
}

static ArrayNode *readGather(Reading *reading) { return finishWithAxes(reading, ARRAY_GATHER); }
static ArrayNode *readScatter(Reading *reading) { return finishWithAxes(reading, ARRAY_SCATTER); }
static ArrayNode *readScan(Reading *reading) { return finishWithAxes(reading, ARRAY_SCAN); }

static ArrayNode *readReduce(Reading *reading) {
  const FxAttribute *axes = attribute(reading, "axes");
  return arrayReduce(reading->graph, reading->x, combiner(reading), axes->count, axes->integers);
}

static ArrayWindow readWindow(const Reading *reading, const FxSize *extents) {
  return (ArrayWindow){attribute(reading, "strides")->integers,
                       attribute(reading, "dilations")->integers, extents, sizes(reading, "low")};
}

static ArrayNode *readWindowReduce(Reading *reading) {
  return arrayWindowReduce(reading->graph, reading->x, combiner(reading), reading->node.shape,
                           readWindow(reading, sizes(reading, "window")));
}

static ArrayNode *readArgsort(Reading *reading) {
  return arrayArgsort(reading->graph, reading->x, attribute(reading, "axis")->integer,
                      attribute(reading, "descending")->integer);
}

static ArrayNode *readMatmul(Reading *reading) {
  return arrayMatmul(reading->graph, reading->x, reading->node.operands[1], reading->node.dtype);
}

static ArrayNode *readConv(Reading *reading) {
  ArrayNode *weight = reading->node.operands[1];
  return arrayConv(reading->graph, reading->x, weight, reading->node.dtype, reading->node.shape,
                   attribute(reading, "groups")->integer, readWindow(reading, weight->shape + 2));
}

static ArrayNode *readAttention(Reading *reading) {
  reading->node.real = attribute(reading, "scale")->real;
  reading->node.integer = attribute(reading, "causal")->integer;
  return arrayAttention(reading->graph, reading->node);
}

static const char prefix[] = "device.";

static ArrayNode *readElementwise(Reading *reading) {
  return finish(reading, arrayOpcodeNamed(reading->op->name + strlen(prefix)));
}

typedef ArrayNode *Reader(Reading *reading);

static Reader *findReader(const char *name) {
  static const struct {
    const char *name;
    Reader *read;
  } readers[] = {
      {"argsort", readArgsort},     {"attention", readAttention},
      {"broadcast", readBroadcast}, {"cast", readCast},
      {"compare", readCompare},     {"concat", readConcat},
      {"constant", readConstant},   {"conv", readConv},
      {"gather", readGather},       {"iota", readIota},
      {"matmul", readMatmul},       {"pad", readPad},
      {"reduce", readReduce},       {"reshape", readReshape},
      {"scan", readScan},           {"scatter", readScatter},
      {"size", readSize},           {"slice", readSlice},
      {"transpose", readTranspose}, {"window_reduce", readWindowReduce},
  };
  if (strncmp(name, prefix, strlen(prefix)) != 0)
    return nullptr;
  name += strlen(prefix);
  for (size_t i = 0; i < FX_COUNT(readers); i++)
    if (!strcmp(name, readers[i].name))
      return readers[i].read;
  return arrayOpcodeNamed(name) == ARRAY_INPUT ? nullptr : readElementwise;
}

const char *arrayRefusal(const FxOp *op) {
  if (!findReader(op->name))
    return "it takes device primitives and attention";
  for (size_t i = 0; i <= op->inputCount; i++)
    if ((i < op->inputCount ? op->inputs[i] : op->results[0])->rank > arrayMostOpAxes)
      return "it takes tensors of up to 12 axes";
  return nullptr;
}

static ArrayNode describe(ArrayGraph *graph, const FxValue *value) {
  return (ArrayNode){ARRAY_INPUT, .dtype = value->dtype, .rank = value->rank,
                     .shape = arrayExtents(graph, value->shape, value->rank)};
}

bool arrayImport(ArrayGraph *graph, const FxLaunch *launch, FxError *error) {
  graph->sizes = FX_NEW(graph->arena, FxSize, launch->sizeCount);
  for (size_t i = 0; i < launch->sizeCount; i++)
    if (!fxSizeParse(&graph->pool, launch->sizes[i], strlen(launch->sizes[i]), &graph->sizes[i]))
      return fxFail(error, FX_ERROR_FAILED, "cannot read the size '%s'", launch->sizes[i]);

  ArrayNode **nodes = FX_NEW(graph->arena, ArrayNode *, launch->valueCount);
  for (size_t i = 0; i < launch->inputCount; i++) {
    ArrayNode input = describe(graph, launch->inputs[i]->value);
    input.integer = (int64_t)i;
    nodes[launch->inputs[i]->value->id] = arrayNode(graph, input);
  }
  for (size_t i = 0; i < launch->opCount; i++) {
    const FxOp *op = launch->ops[i];
    ArrayNode **operands = FX_NEW(graph->arena, ArrayNode *, op->inputCount + 1);
    for (size_t j = 0; j < op->inputCount; j++)
      operands[j] = nodes[op->inputs[j]->id];
    const char *refusal = arrayRefusal(op);
    if (refusal)
      return fxFail(error, FX_ERROR_FAILED, "cannot compile %s: %s", op->name, refusal);
    Reading reading = {graph, op, describe(graph, op->results[0]), operands[0]};
    reading.node.operandCount = op->inputCount;
    reading.node.operands = operands;
    nodes[op->results[0]->id] = findReader(op->name)(&reading);
  }
  graph->results = FX_NEW(graph->arena, ArrayNode *, launch->resultCount);
  for (size_t i = 0; i < launch->resultCount; i++) {
    graph->results[i] = nodes[launch->results[i]->value->id];
    graph->results[i]->isStored = graph->results[i]->isResult = true;
    graph->results[i]->userCount++;
  }
  return true;
}
