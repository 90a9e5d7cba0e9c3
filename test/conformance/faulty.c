// A right target with the fault that its option names. It is the cpu target, or with PROBE the
// test device that has its own memory. It serves one launch of one result at a time.
#include "support/arena.h"
#include "targets/cpu/target.h"

#include <dlfcn.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const FxTarget *right;
static char fault[32];
static int64_t count; // The elements of the latest launch's result.

static bool is(const char *name) { return !strcmp(fault, name); }

static bool create(const FxOption *options, size_t optionCount, void **state, FxError *error) {
  snprintf(fault, sizeof fault, "%s", optionCount ? options[0].value : "");
  if (is("hangs-at-start"))
    pause();
  return right->create((FxOption[]){{"prepare"}}, is("prepares"), state, error);
}

static bool compile(void *state, const FxLaunch *launch, FxWriter *writer, FxError *error) {
  const FxValue *result = launch->results[0]->value;
  count = 1;
  for (size_t i = 0; i < result->rank; i++)
    count *= result->shape[i];
  FxArena arena = {};
  FxLaunch changed = *launch;
  auto ops = FX_NEW(&arena, const FxOp *, launch->opCount);
  for (size_t i = 0; i < launch->opCount; i++) {
    FxOp *op = fxArenaCopy(&arena, launch->ops[i], sizeof *op);
    if (is("wrong-op") && !strcmp(op->name, "device.erf"))
      op->name = "device.tanh";
    ops[i] = op;
  }
  changed.ops = ops;
  bool ok = right->compile(state, &changed, writer, error);
  fxArenaFree(&arena);
  return ok;
}

static bool launch(void *state, void *executable, const FxLaunchCall *call, FxError *error) {
  bool ok = right->launch(state, executable, call, error);
  float *result = call->results[0];
  for (int64_t i = 0; i < count; i++)
    if (is("wide-true"))
      ((uint8_t *)result)[i] *= 255;
    else if ((is("loses-nan") && isnan(result[i])) || (is("loses-sign") && result[i] == 0))
      result[i] = 0;
    else if (is("coarse") || is("states-coarse"))
      result[i] *= 1.001F;
  if (is("overruns"))
    result[count] = 1;
  if (is("underruns"))
    result[-1] = 1;
  if (is("writes-input"))
    *(float *)call->inputs[0] = 42;
  if (is("crashes") && count == 1)
    raise(SIGABRT);
  if (is("hangs") && count == 1)
    pause();
  return ok || is("never-raises");
}

static double tolerance(void *, FxDtype dtype) {
  return is("states-coarse") && dtype == FX_F32 ? 2e-3 : -1;
}

const FxTarget *fxGetTarget(void) {
#ifdef PROBE
  const FxTarget *(*entry)(void) = dlsym(dlopen(PROBE, RTLD_NOW), "fxGetTarget");
  right = entry();
#else
  right = fxCpuTarget();
#endif
  static FxTarget target;
  target = *right;
  target.name = "faulty";
  target.create = create;
  target.compile = compile;
  target.launch = launch;
  target.tolerance = tolerance;
  return &target;
}
