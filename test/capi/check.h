// What the C API's tests share. A failed check ends the test.
#pragma once

#include <fxmlir/fxmlir.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static thread_local FxError error;

#define CHECK(...) check(__VA_ARGS__, #__VA_ARGS__, __FILE__, __LINE__)
// `call` fails, with an error that holds `words`.
#define CHECK_FAILS(call, words) CHECK(!(call) && strstr(error.message, words))

static inline void check(bool holds, const char *text, const char *file, int line) {
  if (holds)
    return;
  fprintf(stderr, "%s:%d: %s\n  the last error: %s\n", file, line, text, error.message);
  abort();
}

static inline FxProgram *tryCompile(const char *ir, FxCompileOptions options) {
  return fxProgramCompile(ir, strlen(ir), &options, &error);
}

static inline FxProgram *compile(const char *ir, FxCompileOptions options) {
  FxProgram *program = tryCompile(ir, options);
  CHECK(program);
  return program;
}

// A vector that holds `first`, `first + 1` and so on.
static inline FxTensor *ramp(int64_t count, float first) {
  FxTensor *tensor = fxTensorCreate(FX_F32, 1, &count, nullptr, &error);
  CHECK(tensor);
  for (int64_t i = 0; i < count; i++)
    ((float *)tensor->data)[i] = first + (float)i;
  return tensor;
}

static inline float at(const FxTensor *tensor, int64_t index) {
  return ((const float *)tensor->data)[index];
}

static inline void releaseAll(FxTensor *const *tensors, size_t count) {
  for (size_t i = 0; i < count; i++)
    fxTensorRelease(tensors[i]);
}

// Runs a program of one result, and returns an element of that, or NaN if the run fails.
static inline float runFor(FxProgram *program, FxTensor *const *inputs, size_t inputCount,
                           const FxRunOptions *options, int64_t index) {
  FxTensor *result = nullptr;
  if (!fxProgramRun(program, inputs, inputCount, &result, 1, options, &error))
    return NAN;
  float element = at(result, index);
  fxTensorRelease(result);
  return element;
}

// A host call that reverses its one vector, and counts its calls at `data`.
static inline bool reverse(void *data, const FxHostCall *call, FxError *) {
  ++*(_Atomic int *)data;
  int64_t count = call->inputs[0]->shape[0];
  call->results[0] = ramp(count, 0);
  for (int64_t i = 0; i < count; i++)
    ((float *)call->results[0]->data)[i] = at(call->inputs[0], count - 1 - i);
  return true;
}

// x * x, reversed on the host, plus w.
static const char splitProgram[] =
    "!t = tensor<4xf32>\n"
    "fx.graph @f(%x: !t, %w: !t {fx.weight}) -> !t {\n"
    "  %a = fx.call_function \"aten.mul.Tensor\"(%x, %x) : (!t, !t) -> !t\n"
    "  %b = fx.call_function \"custom.reverse\"(%a) : (!t) -> !t\n"
    "  %c = fx.call_function \"aten.add.Tensor\"(%b, %w) : (!t, !t) -> !t\n"
    "  fx.output %c : !t\n"
    "}";

// x times the reverse of w, which is a constant.
static const char foldedProgram[] =
    "!t = tensor<4xf32>\n"
    "fx.graph @f(%x: !t, %w: !t {fx.weight}) -> !t {\n"
    "  %a = fx.call_function \"custom.reverse\"(%w) : (!t) -> !t\n"
    "  %b = fx.call_function \"aten.mul.Tensor\"(%x, %a) : (!t, !t) -> !t\n"
    "  fx.output %b : !t\n"
    "}";
