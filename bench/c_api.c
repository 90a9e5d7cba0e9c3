// Times the C API on chains of ops, with a host call after every `period` of them.
#include <fxmlir/fxmlir.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static FxError error;

static void require(bool holds) {
  if (holds)
    return;
  fprintf(stderr, "%s\n", error.message);
  exit(1);
}

static double now() {
  struct timespec time;
  timespec_get(&time, TIME_UTC);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

// Each op adds the argument once more, and each host call hands on what it is given.
static char *writeChain(int ops, int period, size_t *length) {
  char *text;
  FILE *stream = open_memstream(&text, length);
  fprintf(stream, "!t = tensor<16xf32>\nfx.graph @f(%%v0: !t) -> !t {\n");
  int last = 0;
  for (int i = 1; i <= ops; i++, last++) {
    fprintf(stream, "%%v%d = fx.call_function \"aten.add.Tensor\"(%%v%d, %%v0) : (!t, !t) -> !t\n",
            last + 1, last);
    if (i % period == 0 && i < ops) {
      last++;
      fprintf(stream, "%%v%d = fx.call_function \"my.same\"(%%v%d) : (!t) -> !t\n", last + 1, last);
    }
  }
  fprintf(stream, "fx.output %%v%d : !t\n}", last);
  fclose(stream);
  return text;
}

static bool same(void *, const FxHostCall *call, FxError *) {
  call->results[0] = fxTensorRetain(call->inputs[0]);
  return true;
}

static double timeRuns(FxProgram *program, FxTensor *x, int ops) {
  enum { RUNS = 20 };
  double start = now();
  for (int i = 0; i < RUNS; i++) {
    FxTensor *y;
    require(fxProgramRun(program, &x, 1, &y, 1, &(FxRunOptions){same}, &error));
    require(*(float *)y->data == (float)ops + 1);
    fxTensorRelease(y);
  }
  return (now() - start) / RUNS;
}

static void measure(int ops, int period) {
  size_t length;
  char *text = writeChain(ops, period, &length);
  double start = now();
  FxProgram *program = fxProgramCompile(text, length, nullptr, &error);
  double compiling = now() - start, best = 1e9;
  FxTensor *x = fxTensorWrap((float[16]){1}, FX_F32, 1, (int64_t[]){16}, nullptr, &error);
  require(program && x);
  for (int round = 0; round < 200; round++) {
    double seconds = timeRuns(program, x, ops);
    best = seconds < best ? seconds : best;
  }
  printf("| %d | %d | %.1f | %.2f |\n", ops, (ops - 1) / period, compiling * 1e3, best * 1e6);
  fxTensorRelease(x);
  fxProgramDestroy(program);
  free(text);
}

int main() {
  puts("| ops | host calls | fxProgramCompile, ms | fxProgramRun, us |\n| --: | --: | --: | --: |");
  measure(1, 1);
  measure(100, 100);
  measure(10'000, 10'000);
  measure(100, 1);
  measure(10'000, 10);
}
