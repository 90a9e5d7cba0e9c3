// Says which ops the target takes, and compiles a launch of them: fusion chooses the nodes that are
// stored, and each of those becomes a step or two.
#include "support/error.h"
#include "targets/opencl/schedule.h"

#include <string.h>

const char *oclRefusal(OclFeatures features, const FxOp *op) {
  if (!strcmp(op->name, "device.attention"))
    return "it has no attention kernel";
  const char *refusal = arrayRefusal(op);
  for (size_t i = 0; !refusal && !features.hasDoubles && i <= op->inputCount; i++)
    if ((i < op->inputCount ? op->inputs[i] : op->results[0])->dtype == FX_F64)
      return "the OpenCL device has no float64";
  return refusal;
}

static const ArrayTensor *dataTensor(OclSchedule *schedule, const ArrayNode *node) {
  const ArrayTensor *tensor = oclNewTensor(schedule, node, OCL_CONSTANT, schedule->data.count);
  fxTextAppend(schedule->graph->arena, &schedule->data, node->data,
               (size_t)arrayElements(node) * fxDtypeBytes(node->dtype));
  return tensor;
}

static const ArrayTensor *compute(OclSchedule *schedule, const ArrayNode *node,
                                  const ArrayTensor *into) {
  into = into ? into : oclNewTensor(schedule, node, OCL_TEMPORARY, 0);
  // CLBlast has no epilogues, so a product is stored after all, and its user reads it.
  if (node->fused && node->fused->node != node) {
    ArrayNode *product = schedule->graph->nodes.items[node->fused->node->id];
    product->tensor = compute(schedule, product, nullptr);
  }
  auto add = node->op == ARRAY_MATMUL    ? oclScheduleMatmul
             : node->op == ARRAY_CONCAT  ? oclScheduleConcat
             : node->op == ARRAY_SCATTER ? oclScheduleScatter
             : node->op == ARRAY_SCAN    ? oclScheduleScan
             : node->op == ARRAY_ARGSORT ? oclScheduleArgsort
                                         : oclScheduleMap;
  add(schedule, node, into);
  return into;
}

static void scheduleLaunch(OclSchedule *schedule, const FxLaunch *launch) {
  ArrayGraph *graph = schedule->graph;
  for (; schedule->sizeCount < (int64_t)launch->sizeCount; schedule->sizeCount++)
    fxTextFormat(graph->arena, &schedule->sizes, "%s%c", launch->sizes[schedule->sizeCount], '\0');
  size_t nodeCount = graph->nodes.count; // Casts that are added on the way are never stored.
  auto results = FX_NEW(graph->arena, const ArrayTensor *, launch->resultCount);
  auto wanted = FX_NEW(graph->arena, const ArrayTensor *, nodeCount);
  for (size_t i = 0; i < launch->resultCount; i++)
    wanted[graph->results[i]->id] = results[i] =
        oclNewTensor(schedule, graph->results[i], OCL_RESULT, i);

  for (size_t id = 0; id < nodeCount; id++) {
    ArrayNode *node = graph->nodes.items[id];
    if (node->op == ARRAY_INPUT)
      node->tensor = oclNewTensor(schedule, node, OCL_INPUT, (size_t)node->integer);
    else if (node->isStored)
      node->tensor =
          node->op == ARRAY_DATA ? dataTensor(schedule, node) : compute(schedule, node, wanted[id]);
  }
  for (size_t i = 0; i < launch->resultCount; i++)
    if (graph->results[i]->tensor != results[i])
      oclScheduleMap(schedule, graph->results[i], results[i]);
}

static void writePlan(const OclSchedule *schedule, const FxLaunch *launch, FxWriter *writer) {
  OclHeader header = {schedule->kernelCount,
                      (int64_t)launch->sizeCount,
                      {schedule->steps.count * sizeof(OclStep),
                       schedule->buffers.count * sizeof(OclBuffer),
                       schedule->arguments.count * sizeof(int64_t), schedule->sizes.count,
                       schedule->data.count, schedule->source.count}};
  const void *sections[OCL_SECTIONS] = {schedule->steps.items,     schedule->buffers.items,
                                        schedule->arguments.items, schedule->sizes.items,
                                        schedule->data.items,      schedule->source.items};
  writer->write(writer, &header, sizeof header);
  for (size_t i = 0; i < OCL_SECTIONS; i++)
    if (header.bytes[i]) {
      writer->write(writer, sections[i], header.bytes[i]);
      writer->write(writer, (const char[8]){}, -header.bytes[i] & 7);
    }
}

bool oclCompile(OclFeatures features, const FxLaunch *launch, FxWriter *writer, FxError *error) {
  FxArena arena = {};
  ArrayGraph graph = {&arena, {&arena}};
  OclSchedule schedule = {&graph, features, .faultBuffer = oclFaultBuffer};
  bool ok = arrayImport(&graph, launch, error);
  if (ok) {
    arrayFuse(&graph);
    scheduleLaunch(&schedule, launch);
    ok = !graph.pool.overflowed || fxFail(error, FX_ERROR_MEMORY, "the size of a tensor overflows");
  }
  if (ok)
    writePlan(&schedule, launch, writer);
  fxArenaFree(&arena);
  return ok;
}
