// Schedules the stored nodes in order, and sees that each result ends up in its buffer.
#include "targets/cpu/schedule/schedule.h"

#include <string.h>

static const ArrayTensor *portTensor(CpuSchedule *schedule, const FxPort *port, CpuBufferKind kind,
                                     size_t place) {
  const FxValue *value = port->value;
  ArrayTensor tensor = {cpuAddBuffer(schedule, (CpuBuffer){kind, (int64_t)place}), value->dtype,
                        value->rank, arrayExtents(schedule->graph, port->strides, value->rank)};
  return fxArenaCopy(schedule->graph->arena, &tensor, sizeof tensor);
}

static const ArrayTensor *dataTensor(CpuSchedule *schedule, const ArrayNode *node) {
  FxArena *arena = schedule->graph->arena;
  size_t bytes =
      (size_t)fxSizeProduct(node->shape, node->rank).constant * fxDtypeBytes(node->dtype);
  CpuBuffer buffer = {CPU_BUFFER_DATA, (int64_t)schedule->data.count};
  fxTextAppend(arena, &schedule->data, node->data, bytes);
  fxTextAppend(arena, &schedule->data, (const char[8]){}, -bytes % 8);
  ArrayTensor tensor = {cpuAddBuffer(schedule, buffer), node->dtype, node->rank,
                        cpuDenseStrides(schedule->graph, node, nullptr)};
  return fxArenaCopy(arena, &tensor, sizeof tensor);
}

static const ArrayTensor *compute(CpuSchedule *schedule, const ArrayNode *node,
                                  const ArrayTensor *into) {
  if (node->fused)
    return (node->fused->node->op == ARRAY_MATMUL ? cpuScheduleMatmul
                                                  : cpuScheduleAttention)(schedule, node, into);
  switch (node->op) {
  case ARRAY_DATA:
    return dataTensor(schedule, node);
  case ARRAY_CONCAT:
    return cpuScheduleConcat(schedule, node, into);
  case ARRAY_SCATTER:
    return cpuScheduleScatter(schedule, node, into);
  case ARRAY_SCAN:
    return cpuScheduleScan(schedule, node, into);
  case ARRAY_ARGSORT:
    return cpuScheduleArgsort(schedule, node, into);
  default:
    return cpuScheduleMap(schedule, node, into);
  }
}

// For each node, the last stored node that reads it, other than a scatter that only updates it.
// Sets `updates` to how many of those there are.
static size_t *findLastReaders(const ArrayGraph *graph, size_t *updates) {
  size_t *last = FX_NEW(graph->arena, size_t, graph->nodes.count);
  for (size_t id = graph->nodes.count; id--;) {
    const ArrayNode *node = graph->nodes.items[id];
    size_t reader = node->isStored ? id : last[id];
    for (size_t i = 0; i < node->operandCount; i++) {
      size_t operand = node->operands[i]->id;
      if (i == 0 && node->op == ARRAY_SCATTER && node->operands[0]->isStored)
        updates[operand]++;
      else if (reader > last[operand])
        last[operand] = reader;
    }
  }
  return last;
}

// A result that overwrites an input waits until nothing can read that input any more, unless it is
// a row of scatters into that input, each after all that reads what it replaces, as in a cache.
static bool updatesInPlace(const ArrayNode *node, const FxPort *port, const size_t *lastReaders,
                           const size_t *updates) {
  for (; node->op == ARRAY_SCATTER; node = node->operands[0]) {
    const ArrayNode *base = node->operands[0];
    if (base->isResult || updates[base->id] > 1 || lastReaders[base->id] >= node->id)
      return false;
  }
  return node->op == ARRAY_INPUT && node->integer == port->overwrites;
}

static const ArrayTensor *copyResult(CpuSchedule *schedule, ArrayNode *source,
                                     const ArrayTensor *into) {
  if (source->tensor)
    schedule->owners.items[source->tensor->buffer] = source;
  return cpuScheduleMap(schedule, source, into);
}

void cpuScheduleLaunch(CpuSchedule *schedule, const FxLaunch *launch) {
  ArrayGraph *graph = schedule->graph;
  for (; schedule->sizeCount < (int64_t)launch->sizeCount; schedule->sizeCount++)
    fxTextFormat(graph->arena, &schedule->sizes, "%s%c", launch->sizes[schedule->sizeCount], '\0');
  auto inputs = FX_NEW(graph->arena, const ArrayTensor *, launch->inputCount);
  auto results = FX_NEW(graph->arena, const ArrayTensor *, launch->resultCount);
  auto wanted = FX_NEW(graph->arena, const ArrayTensor *, graph->nodes.count);
  size_t *updates = FX_NEW(graph->arena, size_t, graph->nodes.count);
  const size_t *lastReaders = findLastReaders(graph, updates);
  for (size_t i = 0; i < launch->inputCount; i++)
    inputs[i] = portTensor(schedule, launch->inputs[i], CPU_BUFFER_INPUT, i);
  for (size_t i = 0; i < launch->resultCount; i++) {
    const ArrayNode *node = graph->results[i];
    results[i] = portTensor(schedule, launch->results[i], CPU_BUFFER_RESULT, i);
    ptrdiff_t input = launch->results[i]->overwrites;
    if (wanted[node->id])
      continue;
    if (input < 0) {
      wanted[node->id] = results[i];
    } else if (updatesInPlace(node, launch->results[i], lastReaders, updates) &&
               !memcmp(results[i]->strides, inputs[input]->strides, node->rank * sizeof(FxSize))) {
      for (; node->op == ARRAY_SCATTER; node = node->operands[0])
        wanted[node->id] = results[i] = inputs[input];
    }
  }

  FX_EACH (item, graph->nodes) {
    ArrayNode *node = *item;
    if (node->op == ARRAY_INPUT)
      node->tensor = inputs[node->integer];
    else if (node->isStored)
      node->tensor = compute(schedule, node, wanted[node->id]);
    if (node->tensor)
      schedule->owners.items[node->tensor->buffer] = node;
  }

  // An input that is also a result is read before any is overwritten.
  auto sources = FX_NEW(graph->arena, ArrayNode, launch->resultCount);
  for (size_t i = 0; i < launch->resultCount; i++) {
    sources[i] = *graph->results[i];
    bool overwrites = launch->results[i]->overwrites >= 0;
    if (sources[i].tensor != results[i] && (!overwrites || sources[i].op == ARRAY_INPUT))
      sources[i].tensor = copyResult(schedule, &sources[i], overwrites ? nullptr : results[i]);
  }
  for (size_t i = 0; i < launch->resultCount; i++)
    if (sources[i].tensor != results[i])
      copyResult(schedule, &sources[i], results[i]);
}
