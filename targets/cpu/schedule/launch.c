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

// A result that overwrites an input waits until nothing can read that input any more, unless it is
// a scatter into an input that nothing else reads, as in a cache.
static const CpuTensor *destination(const CpuNode *node, const FxPort *port,
                                    const CpuTensor *buffer, const CpuTensor *const *inputs) {
  if (port->overwrites < 0)
    return buffer;
  const CpuNode *base = node->op == CPU_SCATTER ? node->operands[0] : nullptr;
  bool isInPlace =
      base && base->op == CPU_INPUT && base->integer == port->overwrites && base->userCount == 1 &&
      !memcmp(buffer->strides, inputs[base->integer]->strides, base->rank * sizeof(FxSize));
  return isInPlace ? inputs[base->integer] : nullptr;
}

void cpuScheduleLaunch(CpuSchedule *schedule, const FxLaunch *launch) {
  CpuGraph *graph = schedule->graph;
  for (; schedule->sizeCount < (int64_t)launch->sizeCount; schedule->sizeCount++)
    fxTextFormat(graph->arena, &schedule->sizes, "%s%c", launch->sizes[schedule->sizeCount], '\0');
  auto inputs = FX_NEW(graph->arena, const CpuTensor *, launch->inputCount);
  auto results = FX_NEW(graph->arena, const CpuTensor *, launch->resultCount);
  auto wanted = FX_NEW(graph->arena, const CpuTensor *, graph->nodes.count);
  for (size_t i = 0; i < launch->inputCount; i++)
    inputs[i] = portTensor(schedule, launch->inputs[i], CPU_BUFFER_INPUT, i);
  for (size_t i = 0; i < launch->resultCount; i++) {
    const CpuNode *node = graph->results[i];
    results[i] = portTensor(schedule, launch->results[i], CPU_BUFFER_RESULT, i);
    const CpuTensor *into = destination(node, launch->results[i], results[i], inputs);
    if (into && !wanted[node->id])
      wanted[node->id] = results[i] = into;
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
