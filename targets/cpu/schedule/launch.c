// Schedules the stored nodes in order, and sees that each result ends up in its buffer.
#include "targets/cpu/schedule/schedule.h"

#include <string.h>

static const CpuTensor *portTensor(CpuSchedule *schedule, const FxPort *port, CpuBufferKind kind,
                                   size_t place) {
  const FxValue *value = port->value;
  CpuTensor tensor = {cpuAddBuffer(schedule, (CpuBuffer){kind, (int64_t)place}), value->dtype,
                      value->rank, cpuExtents(schedule->graph, port->strides, value->rank)};
  return fxArenaCopy(schedule->graph->arena, &tensor, sizeof tensor);
}

static const CpuTensor *dataTensor(CpuSchedule *schedule, const CpuNode *node) {
  FxArena *arena = schedule->graph->arena;
  size_t bytes =
      (size_t)fxSizeProduct(node->shape, node->rank).constant * fxDtypeBytes(node->dtype);
  CpuBuffer buffer = {CPU_BUFFER_DATA, (int64_t)schedule->data.count};
  fxTextAppend(arena, &schedule->data, node->data, bytes);
  fxTextAppend(arena, &schedule->data, (const char[8]){}, -bytes % 8);
  CpuTensor tensor = {cpuAddBuffer(schedule, buffer), node->dtype, node->rank,
                      cpuDenseStrides(schedule->graph, node, nullptr)};
  return fxArenaCopy(arena, &tensor, sizeof tensor);
}

static const CpuTensor *compute(CpuSchedule *schedule, const CpuNode *node, const CpuTensor *into) {
  if (node->fused)
    return (node->fused->node->op == CPU_MATMUL ? cpuScheduleMatmul
                                                : cpuScheduleAttention)(schedule, node, into);
  switch (node->op) {
  case CPU_DATA:
    return dataTensor(schedule, node);
  case CPU_CONCAT:
    return cpuScheduleConcat(schedule, node, into);
  case CPU_SCATTER:
    return cpuScheduleScatter(schedule, node, into);
  case CPU_SCAN:
    return cpuScheduleScan(schedule, node, into);
  case CPU_ARGSORT:
    return cpuScheduleArgsort(schedule, node, into);
  default:
    return cpuScheduleMap(schedule, node, into);
  }
}

// For each node, the last stored node that reads it, other than a scatter that only updates it.
// Sets `updates` to how many of those there are.
static size_t *findLastReaders(const CpuGraph *graph, size_t *updates) {
  size_t *last = FX_NEW(graph->arena, size_t, graph->nodes.count);
  for (size_t id = graph->nodes.count; id--;) {
    const CpuNode *node = graph->nodes.items[id];
    size_t reader = node->isStored ? id : last[id];
    for (size_t i = 0; i < node->operandCount; i++) {
      size_t operand = node->operands[i]->id;
      if (i == 0 && node->op == CPU_SCATTER && node->operands[0]->isStored)
        updates[operand]++;
      else if (reader > last[operand])
        last[operand] = reader;
    }
  }
  return last;
}

// A result that overwrites an input waits until nothing can read that input any more, unless it is
// a row of scatters into that input, each after all that reads what it replaces, as in a cache.
static bool updatesInPlace(const CpuNode *node, const FxPort *port, const size_t *lastReaders,
                           const size_t *updates) {
  for (; node->op == CPU_SCATTER; node = node->operands[0]) {
    const CpuNode *base = node->operands[0];
    if (base->isResult || updates[base->id] > 1 || lastReaders[base->id] >= node->id)
      return false;
  }
  return node->op == CPU_INPUT && node->integer == port->overwrites;
}

void cpuScheduleLaunch(CpuSchedule *schedule, const FxLaunch *launch) {
  CpuGraph *graph = schedule->graph;
  for (; schedule->sizeCount < (int64_t)launch->sizeCount; schedule->sizeCount++)
    fxTextFormat(graph->arena, &schedule->sizes, "%s%c", launch->sizes[schedule->sizeCount], '\0');
  auto inputs = FX_NEW(graph->arena, const CpuTensor *, launch->inputCount);
  auto results = FX_NEW(graph->arena, const CpuTensor *, launch->resultCount);
  auto wanted = FX_NEW(graph->arena, const CpuTensor *, graph->nodes.count);
  size_t *updates = FX_NEW(graph->arena, size_t, graph->nodes.count);
  const size_t *lastReaders = findLastReaders(graph, updates);
  for (size_t i = 0; i < launch->inputCount; i++)
    inputs[i] = portTensor(schedule, launch->inputs[i], CPU_BUFFER_INPUT, i);
  for (size_t i = 0; i < launch->resultCount; i++) {
    const CpuNode *node = graph->results[i];
    results[i] = portTensor(schedule, launch->results[i], CPU_BUFFER_RESULT, i);
    ptrdiff_t input = launch->results[i]->overwrites;
    if (wanted[node->id])
      continue;
    if (input < 0) {
      wanted[node->id] = results[i];
    } else if (updatesInPlace(node, launch->results[i], lastReaders, updates) &&
               !memcmp(results[i]->strides, inputs[input]->strides, node->rank * sizeof(FxSize))) {
      for (; node->op == CPU_SCATTER; node = node->operands[0])
        wanted[node->id] = results[i] = inputs[input];
    }
  }

  FX_EACH (item, graph->nodes) {
    CpuNode *node = *item;
    if (node->op == CPU_INPUT)
      node->tensor = inputs[node->integer];
    else if (node->isStored)
      node->tensor = compute(schedule, node, wanted[node->id]);
  }

  // An input that is also a result is read before any is overwritten.
  auto sources = FX_NEW(graph->arena, CpuNode, launch->resultCount);
  for (size_t i = 0; i < launch->resultCount; i++) {
    sources[i] = *graph->results[i];
    bool overwrites = launch->results[i]->overwrites >= 0;
    if (sources[i].tensor != results[i] && (!overwrites || sources[i].op == CPU_INPUT))
      sources[i].tensor = cpuScheduleMap(schedule, &sources[i], overwrites ? nullptr : results[i]);
  }
  for (size_t i = 0; i < launch->resultCount; i++)
    if (sources[i].tensor != results[i])
      cpuScheduleMap(schedule, &sources[i], results[i]);
}
