// Loading targets, their failures, and the weights that they keep.
#include "check.h"

#include <dlfcn.h>

static void *probe;

static long counter(const char *name) { return *(_Atomic long *)dlsym(probe, name); }

static void failNext(const char *function) {
  void (*plant)(const char *);
  *(void **)&plant = dlsym(probe, "probeFailNext");
  plant(function);
}

static const FxOption prepare = {"prepare", "true"};

static void badTargetsAreNamed() {
  CHECK_FAILS(tryCompile(splitProgram, (FxCompileOptions){"libabsent.so"}),
              "cannot load target 'libabsent.so'");
  CHECK_FAILS(tryCompile(splitProgram, (FxCompileOptions){NO_TARGET}), "does not export");
  CHECK_FAILS(tryCompile(splitProgram, (FxCompileOptions){TINY, nullptr, &prepare, 1}),
              "target 'tiny' has no option 'prepare'");
  const FxTarget *(*getTarget)();
  *(void **)&getTarget = dlsym(probe, "fxGetTarget");
  FxTarget table = *getTarget();
  FxCompileOptions linked = {.table = &table};
  table.version++;
  CHECK_FAILS(tryCompile(splitProgram, linked), "has interface version 2");
  table.version--;
  table.download = nullptr;
  CHECK_FAILS(tryCompile(splitProgram, linked), "does not set 'download'");
  // A table from before the optional members is not read past its end.
  table.structSize = offsetof(FxTarget, chains);
  fxProgramDestroy(compile(splitProgram, linked));
}

static void failuresNameTheTargetAndLeakNothing() {
  const char *const whenCompiling[] = {"create", "compile", "load"};
  for (size_t i = 0; i < sizeof whenCompiling / sizeof *whenCompiling; i++) {
    failNext(whenCompiling[i]);
    CHECK_FAILS(tryCompile(splitProgram, (FxCompileOptions){PROBE}), "target 'probe' failed to");
    CHECK(strstr(error.message, whenCompiling[i]));
  }
  const char *const whenRunning[] = {"allocate", "upload", "launch", "download", "wait", "prepare"};
  FxTensor *inputs[] = {ramp(4, 1), ramp(4, 10)};
  _Atomic int calls = 0;
  for (size_t i = 0; i < sizeof whenRunning / sizeof *whenRunning; i++) {
    FxProgram *program = compile(splitProgram, (FxCompileOptions){PROBE, nullptr, &prepare, 1});
    failNext(whenRunning[i]);
    CHECK(isnan(runFor(program, inputs, 2, &(FxRunOptions){reverse, &calls}, 0)));
    CHECK(strstr(error.message, "target 'probe' failed to"));
    CHECK(strstr(error.message, whenRunning[i]) && counter("probeLiveBuffers") == 0);
    CHECK(runFor(program, inputs, 2, &(FxRunOptions){reverse, &calls}, 0) == 16 + 10);
    fxProgramDestroy(program);
  }
  releaseAll(inputs, 2);
}

// `work` counts how often the weight has been brought to the device, among `others` a run.
static void aWeightIsSentOncePerChange(FxCompileOptions options, const char *work, long others) {
  FxProgram *program = compile(splitProgram, options);
  _Atomic int calls = 0;
  FxRunOptions run = {reverse, &calls};
  FxTensor *inputs[] = {ramp(4, 1), ramp(4, 10)};
  long before = counter(work);
  CHECK(runFor(program, inputs, 2, &run, 3) == 14 && runFor(program, inputs, 2, &run, 3) == 14);
  CHECK(counter(work) - before == 1 + 2 * others);
  ((float *)inputs[1]->data)[3] = 20;
  CHECK(runFor(program, inputs, 2, &run, 3) == (options.freeze ? 14 : 21));
  fxRefresh();
  CHECK(runFor(program, inputs, 2, &run, 3) == 21);
  CHECK(counter(work) - before == 2 + 4 * others);
  releaseAll(inputs, 2);
  fxProgramDestroy(program);
}

static void aConstantFollowsItsWeight(bool freeze) {
  FxProgram *program = compile(foldedProgram, (FxCompileOptions){TINY, .freeze = freeze});
  _Atomic int calls = 0;
  FxRunOptions run = {reverse, &calls};
  FxTensor *x = ramp(4, 1), *first[] = {x, ramp(4, 10)}, *second[] = {x, ramp(4, 20)};
  for (int round = 0; round < 2; round++)
    CHECK(runFor(program, first, 2, &run, 0) == 13 && runFor(program, second, 2, &run, 0) == 23);
  CHECK(calls == 2);
  ((float *)first[1]->data)[3] = 5;
  CHECK(runFor(program, first, 2, &run, 0) == (freeze ? 13 : 5));
  fxRefresh();
  CHECK(runFor(program, first, 2, &run, 0) == 5);
  releaseAll((FxTensor *[]){x, first[1], second[1]}, 3);
  fxProgramDestroy(program);
}

static void aNewWeightAtAnOldAddressIsNew() {
  FxProgram *program = compile(splitProgram, (FxCompileOptions){PROBE, .freeze = true});
  _Atomic int calls = 0;
  float memory[4] = {};
  FxTensor *x = ramp(4, 1);
  for (int round = 0; round < 3; round++) {
    memory[0] = (float)round;
    FxTensor *inputs[] = {x, fxTensorWrap(memory, FX_F32, 1, (int64_t[]){4}, nullptr, &error)};
    CHECK(runFor(program, inputs, 2, &(FxRunOptions){reverse, &calls}, 0) == 16 + memory[0]);
    CHECK(counter("probeLiveBuffers") == 1);
    fxTensorRelease(inputs[1]);
  }
  fxTensorRelease(x);
  fxProgramDestroy(program);
}

int main() {
  probe = dlopen(PROBE, RTLD_NOW);
  CHECK(probe);
  badTargetsAreNamed();
  failuresNameTheTargetAndLeakNothing();
  for (int freeze = 0; freeze < 2; freeze++) {
    aWeightIsSentOncePerChange((FxCompileOptions){PROBE, .freeze = freeze}, "probeUploads", 2);
    aWeightIsSentOncePerChange((FxCompileOptions){PROBE, nullptr, &prepare, 1, .freeze = freeze},
                               "probePreparations", 0);
    aConstantFollowsItsWeight(freeze);
  }
  aNewWeightAtAnOldAddressIsNew();
  CHECK(counter("probeLiveBuffers") == 0 && counter("probeLiveExecutables") == 0);
}
