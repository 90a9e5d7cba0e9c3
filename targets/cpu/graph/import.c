// Reads the ops of a launch into nodes.
#include "support/error.h"
#include "targets/cpu/graph/graph.h"

#include <string.h>

// An op being read. `node` has its operands, dtype and shape.
typedef struct Reading {
  CpuGraph *graph;
  const FxOp *op;
  CpuNode node, *x;
} Reading;

static const FxAttribute *attribute(const Reading *reading, const char *name) {
  static const FxAttribute missing = {};
  for (size_t i = 0; i < reading->op->attributeCount; i++)
    if (!strcmp(reading->op->attributes[i].name, name))
      return &reading->op->attributes[i];
  return &missing;
}

const FxSize *cpuExtents(CpuGraph *graph, const FxExtent *extents, size_t count) {
  FxSize *sizes = FX_NEW(graph->arena, FxSize, count);
  for (size_t i = 0; i < count; i++)
    sizes[i] = extents[i] >= 0 ? fxNumber(extents[i]) : graph->sizes[~extents[i]];
  return sizes;
}

static const FxSize *sizes(const Reading *reading, const char *name) {
  const FxAttribute *found = attribute(reading, name);
  return cpuExtents(reading->graph, found->integers, found->count);
}

static CpuOpcode combiner(const Reading *reading) {
  const char *name = attribute(reading, "combine")->text;
  return strcmp(name, "set") ? cpuOpcodeNamed(name) : CPU_SELECT;
}

static CpuNode *finish(Reading *reading, CpuOpcode op) {
  reading->node.op = op;
  return cpuNode(reading->graph, reading->node);
}

static CpuNode *finishWithAxes(Reading *reading, CpuOpcode op) {
  const FxAttribute *axis = attribute(reading, "axis"), *axes = attribute(reading, "axes");
  reading->node.axisCount = axis->kind ? 1 : axes->count;
  reading->node.axes = axis->kind ? &axis->integer : axes->integers;
  if (attribute(reading, "combine")->kind)
    reading->node.combine = combiner(reading);
  return finish(reading, op);
}

static CpuNode *readCompare(Reading *reading) {
  return finish(reading, cpuOpcodeNamed(attribute(reading, "predicate")->text));
}

static CpuNode *readConstant(Reading *reading) {
  const FxAttribute *value = attribute(reading, "value");
  if (value->kind == FX_ATTRIBUTE_DATA)
    reading->node.data = value->data;
  else if (!fxDtypeIsFloat(reading->node.dtype))
    reading->node.integer = value->integer;
  else
    reading->node.real = value->kind == FX_ATTRIBUTE_REAL ? value->real : (double)value->integer;
  return finish(reading, value->kind == FX_ATTRIBUTE_DATA ? CPU_DATA : CPU_CONSTANT);
}

static CpuNode *readSize(Reading *reading) {
  reading->node.starts = sizes(reading, "value");
  return finish(reading, CPU_INDEX);
}

static CpuNode *readIota(Reading *reading) {
  static const FxSize zero;
  reading->node.starts = &zero;
  return finishWithAxes(reading, CPU_INDEX);
}

static CpuNode *readReshape(Reading *reading) {
  return cpuReshape(reading->graph, reading->x, reading->node.rank, reading->node.shape);
}

static CpuNode *readTranspose(Reading *reading) {
  return cpuTranspose(reading->graph, reading->x, attribute(reading, "permutation")->integers);
}

static CpuNode *readBroadcast(Reading *reading) {
  const int64_t *targets = attribute(reading, "axes")->integers;
  int64_t axes[cpuMostAxes];
  for (size_t i = 0; i < reading->node.rank; i++)
    axes[i] = -1;
  for (size_t i = 0; i < reading->x->rank; i++)
    if (!fxSizeIs(reading->x->shape[i], 1))
      axes[targets[i]] = (int64_t)i;
  return cpuView(reading->graph, reading->x, reading->node.rank, reading->node.shape, axes, nullptr,
                 nullptr);
}

static CpuNode *readSlice(Reading *reading) {
  int64_t axes[cpuMostAxes];
  for (size_t i = 0; i < reading->node.rank; i++)
    axes[i] = (int64_t)i;
  return cpuView(reading->graph, reading->x, reading->node.rank, reading->node.shape, axes,
                 attribute(reading, "steps")->integers, sizes(reading, "starts"));
}

static CpuNode *readPad(Reading *reading) {
  CpuNode *value = reading->node.operands[1];
  CpuNode *spread =
      cpuDilate(reading->graph, reading->x, value, attribute(reading, "dilations")->integers);
  return cpuPad(reading->graph, spread, value, reading->node.shape, sizes(reading, "low"));
}

static CpuNode *readConcat(Reading *reading) {
  FxSize *starts = FX_NEW(reading->graph->arena, FxSize, reading->node.operandCount + 1);
  int64_t axis = attribute(reading, "axis")->integer;
  for (size_t i = 0; i < reading->node.operandCount; i++)
    starts[i + 1] = fxSizeAdd(starts[i], reading->node.operands[i]->shape[axis]);
  CpuNode *node = finishWithAxes(reading, CPU_CONCAT);
  node->starts = starts;
  return node;
}

static CpuNode *readGather(Reading *reading) { return finishWithAxes(reading, CPU_GATHER); }
static CpuNode *readScatter(Reading *reading) { return finishWithAxes(reading, CPU_SCATTER); }
static CpuNode *readScan(Reading *reading) { return finishWithAxes(reading, CPU_SCAN); }

static CpuNode *readReduce(Reading *reading) {
  const FxAttribute *axes = attribute(reading, "axes");
  return cpuReduce(reading->graph, reading->x, combiner(reading), axes->count, axes->integers);
}

static CpuWindow readWindow(const Reading *reading, const FxSize *extents) {
  return (CpuWindow){attribute(reading, "strides")->integers,
                     attribute(reading, "dilations")->integers, extents, sizes(reading, "low")};
}

static CpuNode *readWindowReduce(Reading *reading) {
  return cpuWindowReduce(reading->graph, reading->x, combiner(reading), reading->node.shape,
                         readWindow(reading, sizes(reading, "window")));
}

static CpuNode *readArgsort(Reading *reading) {
  return cpuArgsort(reading->graph, reading->x, attribute(reading, "axis")->integer,
                    attribute(reading, "descending")->integer);
}

static CpuNode *readMatmul(Reading *reading) {
  return cpuMatmul(reading->graph, reading->x, reading->node.operands[1], reading->node.dtype);
}

static CpuNode *readConv(Reading *reading) {
  CpuNode *weight = reading->node.operands[1];
  return cpuConv(reading->graph, reading->x, weight, reading->node.dtype, reading->node.shape,
                 attribute(reading, "groups")->integer, readWindow(reading, weight->shape + 2));
}

static CpuNode *readAttention(Reading *reading) {
  reading->node.real = attribute(reading, "scale")->real;
  reading->node.integer = attribute(reading, "causal")->integer;
  return cpuAttention(reading->graph, reading->node);
}

static const char prefix[] = "device.";

static CpuNode *readElementwise(Reading *reading) {
  return finish(reading, cpuOpcodeNamed(reading->op->name + strlen(prefix)));
}

typedef CpuNode *Reader(Reading *reading);

static Reader *findReader(const char *name) {
  static const struct {
    const char *name;
    Reader *read;
  } readers[] = {
      {"argsort", readArgsort},
      {"attention", readAttention},
      {"broadcast", readBroadcast},
      {"compare", readCompare},
      {"concat", readConcat},
      {"constant", readConstant},
      {"conv", readConv},
      {"gather", readGather},
      {"iota", readIota},
      {"matmul", readMatmul},
      {"pad", readPad},
      {"reduce", readReduce},
      {"reshape", readReshape},
      {"scan", readScan},
      {"scatter", readScatter},
      {"size", readSize},
      {"slice", readSlice},
      {"transpose", readTranspose},
      {"window_reduce", readWindowReduce},
  };
  if (strncmp(name, prefix, strlen(prefix)) != 0)
    return nullptr;
  name += strlen(prefix);
  for (size_t i = 0; i < FX_COUNT(readers); i++)
    if (!strcmp(name, readers[i].name))
      return readers[i].read;
  return cpuOpcodeNamed(name) == CPU_INPUT ? nullptr : readElementwise;
}

const char *cpuRefusal(const FxOp *op) {
  Reader *read = findReader(op->name);
  if (!read)
    return "it takes device primitives and attention";
  for (size_t i = 0; i <= op->inputCount; i++)
    if ((i < op->inputCount ? op->inputs[i] : op->results[0])->rank > cpuMostOpAxes)
      return "it takes tensors of up to 12 axes";
  // The attention kernel has queries in its lanes; the expansion's matmuls suit a few better.
  FxExtent queries = read == readAttention ? op->inputs[0]->shape[2] : -1;
  return queries >= 0 && queries < 4 ? "too few queries for its attention kernel" : nullptr;
}

static CpuNode describe(CpuGraph *graph, const FxValue *value) {
  return (CpuNode){CPU_INPUT, .dtype = value->dtype, .rank = value->rank,
                   .shape = cpuExtents(graph, value->shape, value->rank)};
}

bool cpuImport(CpuGraph *graph, const FxLaunch *launch, FxError *error) {
  graph->sizes = FX_NEW(graph->arena, FxSize, launch->sizeCount);
  for (size_t i = 0; i < launch->sizeCount; i++)
    if (!fxSizeParse(&graph->pool, launch->sizes[i], strlen(launch->sizes[i]), &graph->sizes[i]))
      return fxFail(error, FX_ERROR_FAILED, "cannot read the size '%s'", launch->sizes[i]);

  CpuNode **nodes = FX_NEW(graph->arena, CpuNode *, launch->valueCount);
  for (size_t i = 0; i < launch->inputCount; i++) {
    CpuNode input = describe(graph, launch->inputs[i]->value);
    input.integer = (int64_t)i;
    nodes[launch->inputs[i]->value->id] = cpuNode(graph, input);
  }
  for (size_t i = 0; i < launch->opCount; i++) {
    const FxOp *op = launch->ops[i];
    CpuNode **operands = FX_NEW(graph->arena, CpuNode *, op->inputCount + 1);
    for (size_t j = 0; j < op->inputCount; j++)
      operands[j] = nodes[op->inputs[j]->id];
    const char *refusal = cpuRefusal(op);
    if (refusal)
      return fxFail(error, FX_ERROR_FAILED, "cannot compile %s: %s", op->name, refusal);
    Reading reading = {graph, op, describe(graph, op->results[0]), operands[0]};
    reading.node.operandCount = op->inputCount;
    reading.node.operands = operands;
    nodes[op->results[0]->id] = findReader(op->name)(&reading);
  }
  graph->results = FX_NEW(graph->arena, CpuNode *, launch->resultCount);
  for (size_t i = 0; i < launch->resultCount; i++) {
    graph->results[i] = nodes[launch->results[i]->value->id];
    graph->results[i]->isStored = graph->results[i]->isResult = true;
    graph->results[i]->userCount++;
  }
  return true;
}
