// The C API's programs: a plan whose host values are FxTensors.
#include "capi/planner.h"
#include "capi/tensor.h"
#include "dialect/context.h"

#include <stdlib.h>

struct FxProgram {
  FxPlan plan;
  const char *text;
};

static FxDevice *openDevice(const FxCompileOptions *options, FxError *error) {
  if (options->table)
    return fxDeviceCreate(options->table, options->targetOptions, options->targetOptionCount,
                          error);
  return fxDeviceOpen(options->target ? options->target : "cpu", options->targetOptions,
                      options->targetOptionCount, error);
}

static bool compileModule(FxProgram *program, MlirModule module, const FxCompileOptions *options,
                          FxError *error) {
  FxPassOptions passOptions = {
      .device = openDevice(options, error),
      .host = {options->host, options->hostCount},
      .strict = options->strict,
      .freeze = options->freeze,
      .passes = options->passes,
      .plugins = {options->plugins, options->pluginCount},
      .dump = options->dump,
  };
  bool ok = passOptions.device &&
            fxPlanCompile(&program->plan, module, &passOptions, &fxTensorHost, true, error);
  fxDeviceRelease(passOptions.device);
  if (ok)
    program->text = fxPrintOp(&program->plan.arena, mlirModuleGetOperation(module));
  return ok;
}

FxProgram *fxProgramCompile(const char *ir, size_t length, const FxCompileOptions *options,
                            FxError *error) {
  FxProgram *program = calloc(1, sizeof *program);
  if (!program) {
    fxFail(error, FX_ERROR_MEMORY, "out of memory");
    return nullptr;
  }
  MlirContext context = fxContextCreate();
  MlirModule module = fxParseModule(context, ir, length, error);
  bool ok = module.ptr &&
            compileModule(program, module, options ? options : &(FxCompileOptions){}, error);
  if (module.ptr)
    mlirModuleDestroy(module);
  mlirContextDestroy(context);
  if (ok)
    return program;
  fxProgramDestroy(program);
  return nullptr;
}

void fxProgramDestroy(FxProgram *program) {
  if (program)
    fxPlanDestroy(&program->plan);
  free(program);
}

const char *fxProgramGetText(const FxProgram *program) { return program->text; }

typedef struct Caller {
  const FxPlan *plan;
  const FxRunOptions *options;
} Caller;

static bool callHost(void *data, const FxGraphCall *call, FxError *error) {
  const Caller *caller = data;
  FxHostCall hostCall = {caller->plan->graphs.items[call->graph], call->inputCount,
                         call->resultCount, (FxTensor *const *)call->inputs,
                         (FxTensor **)call->results};
  return caller->options->hostCall(caller->options->data, &hostCall, error) ||
         fxFail(error, error->kind, "the host call of @%s failed: %.900s", hostCall.graph,
                error->message);
}

static bool checkRun(const FxPlan *plan, FxTensor *const *inputs, size_t inputCount,
                     size_t resultCount, const FxRunOptions *options, FxError *error) {
  if (inputCount != plan->inputCount || resultCount != plan->resultCount)
    return fxFail(error, FX_ERROR_FAILED,
                  "the program has %zu inputs and %zu results, but was given %zu and %zu",
                  plan->inputCount, plan->resultCount, inputCount, resultCount);
  for (size_t i = 0; i < inputCount; i++)
    if (!inputs || !inputs[i])
      return fxFail(error, FX_ERROR_FAILED, "input %zu is null", i);
  if (plan->graphs.count && !options->hostCall)
    return fxFail(error, FX_ERROR_FAILED, "the program runs @%s on the host, but hostCall is null",
                  plan->graphs.items[0]);
  return true;
}

bool fxProgramRun(FxProgram *program, FxTensor *const *inputs, size_t inputCount,
                  FxTensor **results, size_t resultCount, const FxRunOptions *options,
                  FxError *error) {
  static const FxRunOptions defaults = {};
  options = options ? options : &defaults;
  if (!checkRun(&program->plan, inputs, inputCount, resultCount, options, error))
    return false;
  for (size_t i = 0; i < inputCount; i++)
    fxTensorRetain(inputs[i]);
  FxRun run = {
      .inputs = (void *const *)inputs,
      .results = (void **)results,
      .call = callHost,
      .data = &(Caller){&program->plan, options},
      .parallel = options->parallel,
      .threads = options->parallel && options->threads ? options->threads : 1,
  };
  return fxPlanRun(&program->plan, &run, error);
}
