// Runs that overlap and nest.
#include "check.h"

#include <pthread.h>

enum { THREADS = 8, ROUNDS = 200 };

typedef struct Shared {
  const char *target;
  FxProgram *program;
  FxTensor *weight;
  _Atomic int started, calls;
} Shared;

// Each thread has an input and a weight of its own, and all share one more weight.
static void *work(void *data) {
  Shared *shared = data;
  float first = (float)shared->started++;
  fxProgramDestroy(compile(splitProgram, (FxCompileOptions){shared->target}));
  FxTensor *x = ramp(4, first), *own = ramp(4, 0);
  FxRunOptions options = {reverse, &shared->calls};
  for (int round = 0; round < ROUNDS; round++) {
    ((float *)own->data)[3] = (float)round;
    fxRefresh();
    CHECK(runFor(shared->program, (FxTensor *[]){x, own}, 2, &options, 0) == first * (float)round);
    CHECK(runFor(shared->program, (FxTensor *[]){x, shared->weight}, 2, &options, 0) == first * 13);
  }
  releaseAll((FxTensor *[]){x, own}, 2);
  return nullptr;
}

static void threadsShareAProgram(const char *target, bool freeze) {
  Shared shared = {target, compile(foldedProgram, (FxCompileOptions){target, .freeze = freeze}),
                   ramp(4, 10)};
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++)
    CHECK(pthread_create(&threads[i], nullptr, work, &shared) == 0);
  for (int i = 0; i < THREADS; i++)
    pthread_join(threads[i], nullptr);
  fxTensorRelease(shared.weight);
  fxProgramDestroy(shared.program);
}

// Stands in for the reversal by running the whole program on its input, with that as the weight.
static bool runAgain(void *data, const FxHostCall *call, FxError *failure) {
  _Atomic int calls = 0;
  return fxProgramRun(data, (FxTensor *[]){call->inputs[0], call->inputs[0]}, 2, call->results, 1,
                      &(FxRunOptions){reverse, &calls}, failure);
}

static void aHostCallRunsTheProgramAgain(const char *target) {
  FxProgram *program = compile(splitProgram, (FxCompileOptions){target});
  FxTensor *inputs[] = {ramp(4, 1), ramp(4, 10)};
  CHECK(runFor(program, inputs, 2, &(FxRunOptions){runAgain, program}, 0) == 16 * 16 + 1 + 10);
  releaseAll(inputs, 2);
  fxProgramDestroy(program);
}

int main() {
  const char *const targets[] = {"cpu", PROBE};
  for (size_t i = 0; i < sizeof targets / sizeof *targets; i++) {
    threadsShareAProgram(targets[i], false);
    threadsShareAProgram(targets[i], true);
    aHostCallRunsTheProgramAgain(targets[i]);
  }
}
