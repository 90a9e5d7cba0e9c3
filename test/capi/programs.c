// Compiling and running, and what a caller can get wrong.
#include "check.h"

static void hostCallSitsBetweenTwoLaunches(const char *target) {
  FxProgram *program = compile(splitProgram, (FxCompileOptions){target});
  const char *launch = strstr(fxProgramGetText(program), "device.launch");
  CHECK(launch && strstr(launch + 1, "device.launch"));
  _Atomic int calls = 0;
  FxTensor *inputs[] = {ramp(4, 1), ramp(4, 10)};
  CHECK(runFor(program, inputs, 2, &(FxRunOptions){reverse, &calls}, 1) == 9 + 11);
  CHECK(calls == 1);
  releaseAll(inputs, 2);
  fxProgramDestroy(program);
}

static void inputsAreReadThroughTheirStrides(const char *target) {
  FxProgram *program = compile(splitProgram, (FxCompileOptions){target});
  float spread[] = {1, 0, 2, 0, 3, 0, 4}, one = 1;
  _Atomic int calls = 0;
  FxTensor *inputs[] = {
      fxTensorWrap(spread, FX_F32, 1, (int64_t[]){4}, (int64_t[]){2}, &error),
      fxTensorWrap(&one, FX_F32, 1, (int64_t[]){4}, (int64_t[]){0}, &error),
  };
  CHECK(runFor(program, inputs, 2, &(FxRunOptions){reverse, &calls}, 0) == 16 + 1);
  releaseAll(inputs, 2);
  fxProgramDestroy(program);
}

static void resultsHaveTheTracedStrides(const char *target) {
  FxProgram *program =
      compile("!t = tensor<2x3xf32>\n"
              "fx.graph @f(%x: !t) -> !t {\n"
              "  %a = fx.call_function \"aten.add.Tensor\"(%x, %x) {fx.strides = [[1, 2]]}\n"
              "    : (!t, !t) -> !t\n"
              "  fx.output %a : !t\n"
              "}",
              (FxCompileOptions){target, .strict = true});
  FxTensor *result,
      *x = fxTensorWrap((float[]){0, 1, 2, 3, 4, 5}, FX_F32, 2, (int64_t[]){2, 3}, nullptr, &error);
  CHECK(fxProgramRun(program, &x, 1, &result, 1, nullptr, &error));
  CHECK(result->strides[0] == 1 && result->strides[1] == 2 && at(result, 1) == 6);
  releaseAll((FxTensor *[]){x, result}, 2);
  fxProgramDestroy(program);
}

static void anInputIsWrittenBack(const char *target) {
  FxProgram *program =
      compile("!t = tensor<4xf32>\n"
              "fx.graph @f(%total: !t, %x: !t) -> !t {\n"
              "  %a = fx.call_function \"aten.add.Tensor\"(%total, %x) : (!t, !t) -> !t\n"
              "  %b = fx.call_function \"aten.copy_.default\"(%total, %a)\n"
              "    {fx.views = [0], fx.writes = [0]} : (!t, !t) -> !t\n"
              "  fx.output %b : !t\n"
              "}",
              (FxCompileOptions){target, .strict = true});
  float memory[] = {1, 2, 3, 4, 5};
  // The two overlap, so that a write in place would be read again.
  FxTensor *result, *inputs[] = {
                        fxTensorWrap(memory + 1, FX_F32, 1, (int64_t[]){4}, nullptr, &error),
                        fxTensorWrap(memory, FX_F32, 1, (int64_t[]){4}, nullptr, &error),
                    };
  CHECK(fxProgramRun(program, inputs, 2, &result, 1, nullptr, &error));
  CHECK(result == inputs[0] && memory[1] == 3 && memory[2] == 5 && memory[4] == 9);
  fxTensorRelease(result);
  releaseAll(inputs, 2);
  fxProgramDestroy(program);
}

static void symbolsAreBoundFromShapes() {
  FxProgram *program =
      compile("!t = tensor<?xf32, #fx.sizes<\"2*n + 1\">>\n"
              "fx.graph @f(%x: !t, %y: !t) -> !t {\n"
              "  %a = fx.call_function \"aten.mul.Tensor\"(%x, %y) : (!t, !t) -> !t\n"
              "  fx.output %a : !t\n"
              "}",
              (FxCompileOptions){.strict = true});
  FxTensor *three = ramp(3, 1), *four = ramp(4, 1), *many = ramp(101, 1);
  CHECK(runFor(program, (FxTensor *[]){three, three}, 2, nullptr, 2) == 9);
  CHECK(runFor(program, (FxTensor *[]){many, many}, 2, nullptr, 100) == 101 * 101);
  CHECK(isnan(runFor(program, (FxTensor *[]){four, four}, 2, nullptr, 0)));
  CHECK(strstr(error.message, "input 0: 4 is not 2*n + 1"));
  CHECK(isnan(runFor(program, (FxTensor *[]){many, three}, 2, nullptr, 0)));
  CHECK(strstr(error.message, "input 1: expected tensor<101xf32>, but got tensor<3xf32>"));
  releaseAll((FxTensor *[]){three, four, many}, 3);
  fxProgramDestroy(program);
}

static void hugeResultsAreErrors() {
  FxProgram *program =
      compile("!n = !fx.size<\"n\">\n"
              "!t = tensor<?x?xf32, #fx.sizes<\"n\", \"n\">>\n"
              "fx.graph @f(%n: !n) -> !t {\n"
              "  %a = fx.call_function \"aten.ones.default\"([%n, %n]) : (!n, !n) -> !t\n"
              "  fx.output %a : !t\n"
              "}",
              (FxCompileOptions){.strict = true});
  int64_t n = INT64_C(1) << 40;
  FxTensor *size = fxTensorWrap(&n, FX_I64, 0, nullptr, nullptr, &error);
  CHECK(isnan(runFor(program, &size, 1, nullptr, 0)) && strstr(error.message, "overflows"));
  n = 1 << 30;
  CHECK(isnan(runFor(program, &size, 1, nullptr, 0)) && error.kind == FX_ERROR_MEMORY);
  n = -1;
  CHECK(isnan(runFor(program, &size, 1, nullptr, 0)) && strstr(error.message, "negative"));
  n = 2;
  CHECK(runFor(program, &size, 1, nullptr, 3) == 1);
  fxTensorRelease(size);
  fxProgramDestroy(program);
}

static bool failHalfway(void *, const FxHostCall *call, FxError *failure) {
  call->results[0] = ramp(4, 0);
  *failure = (FxError){FX_ERROR_INDEX, "no luck"};
  return false;
}

static bool forgetResult(void *, const FxHostCall *, FxError *) { return true; }

static bool returnTooFew(void *, const FxHostCall *call, FxError *) {
  call->results[0] = ramp(3, 0);
  return true;
}

static void mistakesAreNamedAndTheNextRunWorks() {
  FxProgram *program = compile(splitProgram, (FxCompileOptions){TINY});
  _Atomic int calls = 0;
  FxRunOptions options = {reverse, &calls};
  FxTensor *x = ramp(4, 1), *longer = ramp(5, 1), *result;
  FxTensor *integers = fxTensorCreate(FX_I32, 1, (int64_t[]){4}, nullptr, &error);
  const struct {
    FxTensor *inputs[2];
    size_t inputCount, resultCount;
    FxRunOptions options;
    const char *words;
  } mistakes[] = {
      {{x}, 1, 1, options, "has 2 inputs and 1 results, but was given 1 and 1"},
      {{x, x}, 2, 0, options, "but was given 2 and 0"},
      {{x, nullptr}, 2, 1, options, "input 1 is null"},
      {{x, longer}, 2, 1, options, "input 1: expected tensor<4xf32>, but got tensor<5xf32>"},
      {{integers, x}, 2, 1, options, "input 0: expected tensor<4xf32>, but got tensor<4xi32>"},
      {{x, x}, 2, 1, {}, "hostCall is null"},
      {{x, x}, 2, 1, {failHalfway}, "failed: no luck"},
      {{x, x}, 2, 1, {forgetResult}, "did not set its result 0"},
      {{x, x}, 2, 1, {returnTooFew}, "a result of a host call: expected tensor<4xf32>"},
  };
  for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++) {
    CHECK_FAILS(fxProgramRun(program, mistakes[i].inputs, mistakes[i].inputCount, &result,
                             mistakes[i].resultCount, &mistakes[i].options, &error),
                mistakes[i].words);
    CHECK(runFor(program, (FxTensor *[]){x, x}, 2, &options, 0) == 16 + 1);
  }
  releaseAll((FxTensor *[]){x, longer, integers}, 3);
  fxProgramDestroy(program);
}

static void badProgramsAndTensorsAreRefused() {
  FxCompileOptions tiny = {TINY};
  CHECK_FAILS(tryCompile("fx.graph @f( {", tiny), "line 1: expected");
  CHECK_FAILS(tryCompile("", tiny), "no public fx.graph");
  CHECK_FAILS(tryCompile(splitProgram, (FxCompileOptions){TINY, .strict = true}), "custom.reverse");
  int64_t huge[] = {INT64_MAX / 2, INT64_MAX / 2};
  CHECK_FAILS(fxTensorCreate(FX_F32, 2, huge, nullptr, &error), "overflows");
  CHECK_FAILS(fxTensorCreate(FX_F32, 1, (int64_t[]){-1}, nullptr, &error), "negative");
  CHECK_FAILS(fxTensorCreate(FX_F32, 1, nullptr, nullptr, &error), "shape");
  CHECK_FAILS(fxTensorWrap(nullptr, FX_F32, 0, nullptr, nullptr, &error), "null");
}

int main() {
  const char *const targets[] = {"cpu", TINY, PROBE};
  for (size_t i = 0; i < sizeof targets / sizeof *targets; i++) {
    hostCallSitsBetweenTwoLaunches(targets[i]);
    inputsAreReadThroughTheirStrides(targets[i]);
    resultsHaveTheTracedStrides(targets[i]);
    anInputIsWrittenBack(targets[i]);
  }
  symbolsAreBoundFromShapes();
  hugeResultsAreErrors();
  mistakesAreNamedAndTheNextRunWorks();
  badProgramsAndTensorsAreRefused();
}
