// Compiles and runs fx programs from C, with callbacks for what stays on the host.
//
// A function that returns false or null has filled in its `error`, and changed nothing else.
// Whatever is passed in is only borrowed, unless its comment says otherwise.
#ifndef FXMLIR_FXMLIR_H
#define FXMLIR_FXMLIR_H

#include "fxmlir/target.h"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

// A tensor in host memory, with a reference count. Only its elements may be changed. A size, as in
// `!fx.size`, is passed as an FX_I64 tensor of rank 0.
typedef struct FxTensor {
  FxDtype dtype;
  size_t rank;
  const int64_t *shape;
  const int64_t *strides; // In elements, and not negative.
  void *data;
} FxTensor;

// Allocates a tensor and leaves its elements unset. Null `strides` mean row-major.
FxTensor *fxTensorCreate(FxDtype dtype, size_t rank, const int64_t *shape, const int64_t *strides,
                         FxError *error);
// The same for elements that the caller owns, and keeps until the last reference is released.
FxTensor *fxTensorWrap(void *data, FxDtype dtype, size_t rank, const int64_t *shape,
                       const int64_t *strides, FxError *error);
FxTensor *fxTensorRetain(FxTensor *tensor);
// Does nothing for null.
void fxTensorRelease(FxTensor *tensor);

// Starts as `{}`. These are the options of the torch.compile backend.
typedef struct FxCompileOptions {
  const char *target;    // "cpu" (if null), "opencl" or the path of a library.
  const FxTarget *table; // A target that is linked in, in place of `target`.
  const FxOption *targetOptions;
  size_t targetOptionCount;
  const char *const *host; // Patterns for what stays on the host.
  size_t hostCount;
  bool strict;                // An op that must fall back to the host is an error.
  bool freeze;                // Weights change only before a call of `fxRefresh`.
  const char *passes;         // A pass pipeline, run on the fx IR before lowering.
  const char *const *plugins; // Libraries that hold those passes.
  size_t pluginCount;
  const char *dump; // A folder that receives the IR after each stage.
} FxCompileOptions;

typedef struct FxProgram FxProgram;

// Compiles the first public graph of `length` bytes of IR, which are text or bytecode.
FxProgram *fxProgramCompile(const char *ir, size_t length, const FxCompileOptions *options,
                            FxError *error);
// No run may be in progress. Does nothing for null.
void fxProgramDestroy(FxProgram *program);
// The IR after the last pass, which defines the host graphs. It lives as long as `program`.
const char *fxProgramGetText(const FxProgram *program);

// A graph that the embedder runs.
typedef struct FxHostCall {
  const char *graph; // Its symbol in `fxProgramGetText`.
  size_t inputCount, resultCount;
  FxTensor *const *inputs;
  FxTensor **results; // Null at first. The program takes one reference to each, even on failure.
} FxHostCall;

typedef struct FxRunOptions {
  bool (*hostCall)(void *data, const FxHostCall *call, FxError *error); // Null if there are none.
  void *data;
  FxParallel *parallel; // A thread pool such as `GOMP_parallel`. Null means one thread.
  unsigned threads;
} FxRunOptions;

// Runs `program` once, and gives the caller a reference to each result. The inputs are the graph's
// arguments and then one for each `fx.get_attr`. Several threads may run one program at once, and a
// host call may run it again. `options` may be null.
bool fxProgramRun(FxProgram *program, FxTensor *const *inputs, size_t inputCount,
                  FxTensor **results, size_t resultCount, const FxRunOptions *options,
                  FxError *error);

// Makes every frozen program see the present values of its weights.
void fxRefresh(void);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
