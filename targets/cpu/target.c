#include "targets/cpu/target.h"

#include "support/error.h"
#include "targets/cpu/run/run.h"
#include "targets/cpu/schedule/schedule.h"

#include <stdlib.h>
#include <string.h>

typedef struct State {
  CpuMachine machine;
  char *assembly;
  CpuCodeCache cache;
} State;

static void destroy(void *data) {
  State *state = data;
  cpuMachineDestroy(&state->machine);
  fxArenaFree(&state->cache.arena);
  free(state->assembly);
  free(state);
}

static bool create(const FxOption *options, size_t optionCount, void **made, FxError *error) {
  const char *isa = "native", *assembly = nullptr;
  for (size_t i = 0; i < optionCount; i++)
    if (!strcmp(options[i].name, "isa"))
      isa = options[i].value;
    else if (!strcmp(options[i].name, "assembly"))
      assembly = options[i].value;
    else
      return fxFail(error, FX_ERROR_FAILED, "there is no option '%s', only isa and assembly",
                    options[i].name);
  State *state = calloc(1, sizeof *state);
  if (!state)
    return fxFail(error, FX_ERROR_MEMORY, "out of memory");
  state->assembly = assembly ? strdup(assembly) : nullptr;
  if (!cpuMachineCreate(isa, &state->machine, error)) {
    destroy(state);
    return false;
  }
  *made = state;
  return true;
}

static const char *accepts(void *, const FxOp *op) {
  // The attention kernel has queries in its lanes; the expansion's matmuls suit a few better.
  FxExtent queries = strcmp(op->name, "device.attention") ? -1 : op->inputs[0]->shape[2];
  return queries >= 0 && queries < 4 ? "too few queries for its attention kernel"
                                     : arrayRefusal(op);
}

static void writePlan(const CpuSchedule *schedule, const FxLaunch *launch, FxText symbols,
                      FxText objects, FxWriter *writer) {
  const struct {
    const void *items;
    size_t bytes;
  } sections[CPU_SECTIONS] = {
      [CPU_STEPS] = {schedule->steps.items, schedule->steps.count * sizeof(CpuStep)},
      [CPU_BUFFERS] = {schedule->buffers.items, schedule->buffers.count * sizeof(CpuBuffer)},
      [CPU_ARGUMENTS] = {schedule->arguments.items, schedule->arguments.count * sizeof(int64_t)},
      [CPU_SIZES] = {schedule->sizes.items, schedule->sizes.count},
      [CPU_DATA_SECTION] = {schedule->data.items, schedule->data.count},
      [CPU_SYMBOLS] = {symbols.items, symbols.count},
      [CPU_OBJECTS] = {objects.items, objects.count}};
  CpuHeader header = {(int64_t)launch->sizeCount};
  static_assert(sizeof header % 16 == 0);
  for (size_t i = 0; i < CPU_SECTIONS; i++)
    header.bytes[i] = (int64_t)sections[i].bytes;
  writer->write(writer, &header, sizeof header);
  for (size_t i = 0; i < CPU_SECTIONS; i++)
    if (sections[i].bytes) {
      writer->write(writer, sections[i].items, sections[i].bytes);
      writer->write(writer, (const char[16]){}, -sections[i].bytes % 16);
    }
}

static bool compile(void *data, const FxLaunch *launch, FxWriter *writer, FxError *error) {
  State *state = data;
  FxArena arena = {};
  ArrayGraph graph = {&arena, {&arena}};
  CpuSchedule schedule = {&graph, &state->machine, cpuKernelsCreate(&arena, &state->machine)};
  FxText symbols = {}, objects = {};
  bool succeeded = arrayImport(&graph, launch, error);
  if (succeeded) {
    arrayFuse(&graph);
    cpuScheduleLaunch(&schedule, launch);
    succeeded = graph.pool.overflowed
                    ? fxFail(error, FX_ERROR_MEMORY, "the size of a tensor overflows")
                    : cpuCompileKernels(schedule.kernels, &state->machine, &state->cache, &arena,
                                        &symbols, &objects, error);
  }
  if (succeeded && state->assembly)
    succeeded = cpuWriteAssembly(schedule.kernels, &state->machine, state->assembly, error);
  if (succeeded)
    writePlan(&schedule, launch, symbols, objects, writer);
  cpuKernelsDestroy(schedule.kernels);
  fxArenaFree(&arena);
  return succeeded;
}

static void *load(void *data, const void *bytes, size_t, FxError *error) {
  const CpuMachine *machine = &((const State *)data)->machine;
  if (cpuMachineIsRunnable(machine))
    return cpuLoadPlan(machine, bytes, error);
  fxFail(error, FX_ERROR_FAILED, "this machine cannot run code for %s", machine->features);
  return nullptr;
}

static void unload(void *, void *executable) { cpuUnloadPlan(executable); }

static bool launch(void *, void *executable, const FxLaunchCall *call, FxError *error) {
  return cpuLaunch(executable, call, error);
}

const FxTarget *fxCpuTarget(void) {
  static const FxTarget target = {FX_TARGET_VERSION,
                                  sizeof target,
                                  "cpu",
                                  FX_TARGET_STRIDED | FX_TARGET_IN_PLACE,
                                  create,
                                  destroy,
                                  accepts,
                                  compile,
                                  load,
                                  unload,
                                  launch};
  return &target;
}
