// A compiled program as the runtime sees it: a list of steps that pass values through numbered
// slots. It holds no IR.
#pragma once

#include "runtime/host.h"
#include "runtime/layout.h"
#include "support/vector.h"
#include "targets/device.h"

#include <pthread.h>

// A slot, or an input of a launch, that is absent.
constexpr size_t FX_NOWHERE = SIZE_MAX;

// Values derived from weights, one entry for each set of tensors that a step has seen.
typedef struct FxCache {
  struct FxDerived *entries;
  _Atomic bool isDeclined; // The target does not prepare this weight.
} FxCache;

// Solves `scale * symbol + offset = actual` for a symbol.
typedef struct FxBindStep {
  enum { FX_FROM_SIZE, FX_FROM_SHAPE, FX_FROM_STRIDES } source;
  size_t slot, axis, symbol;
  int64_t scale, offset;
} FxBindStep;

// Holds a caller to a tensor argument's type, whether or not a launch reads it.
typedef struct FxCheckStep {
  size_t slot;
  FxLayout layout;
} FxCheckStep;

typedef struct FxCallStep {
  size_t graph;
  size_t inputCount, resultCount;
  const size_t *inputs, *results;
  FxCache *cache; // For a graph of constants.
} FxCallStep;

typedef struct FxLaunchResult {
  size_t slot;
  FxLayout layout;
  size_t overwrites; // An input of the launch.
} FxLaunchResult;

typedef struct FxLaunchStep {
  void *executable;
  size_t inputCount, resultCount, sizeCount;
  const size_t *inputs;
  const FxLaunchResult *results;
  const FxSize *sizes;
} FxLaunchStep;

typedef struct FxToDeviceStep {
  size_t from, to;
  FxLayout layout; // On the device.
  bool isWeight;
  FxCache *cache; // For a weight that no launch writes.
  // For a weight that the target may prepare, the launch that reads it and as which input.
  const FxLaunchStep *launch;
  size_t input;
} FxToDeviceStep;

typedef struct FxToHostStep {
  size_t from, to;
  size_t into; // The tensor to write, in place of a new one.
  FxLayout deviceLayout, hostLayout;
  bool takes; // The launch wrote the very tensor that the host is to get.
} FxToHostStep;

typedef enum FxStepKind {
  FX_STEP_BIND,
  FX_STEP_CHECK,
  FX_STEP_CALL,
  FX_STEP_TO_DEVICE,
  FX_STEP_LAUNCH,
  FX_STEP_TO_HOST,
  FX_STEP_DROP,
} FxStepKind;

typedef struct FxStep {
  FxStepKind kind;
  size_t stage; // What the step's time and bytes count towards, or FX_NOWHERE.
  union {
    FxBindStep bind;
    FxCheckStep check;
    FxCallStep call;
    FxToDeviceStep toDevice;
    const FxLaunchStep *launch;
    FxToHostStep toHost;
    size_t drop; // A slot that no later step reads.
  };
} FxStep;

// A launch with its transfers, or a host call.
typedef struct FxStage {
  enum { FX_STAGE_LAUNCH, FX_STAGE_HOST_CALL, FX_STAGE_CONSTANT } kind;
  const char *name;
} FxStage;

// Must not move.
typedef struct FxPlan {
  FxArena arena;
  FxSizePool sizes;
  const FxHost *host;
  FxDevice *device; // A reference.
  bool isFrozen;

  size_t inputCount; // The inputs are the first slots.
  size_t slotCount;
  FX_VECTOR(FxStep) steps;
  size_t resultCount;
  const size_t *results;
  FX_VECTOR(FxStage) stages;
  FX_VECTOR(const char *) graphs;
  FX_VECTOR(const char *) attributes; // What the last inputs are, after the arguments.
  FX_VECTOR(void *) executables;

  size_t scratchCount;     // The most words that one step needs for its arguments.
  _Atomic(void *) spare;   // The memory of the last run, for the next.
  pthread_mutex_t caching; // Guards every cache.
} FxPlan;

// Completes a plan whose steps are listed: drops each value after its last use.
void fxPlanFinish(FxPlan *plan);
// Also for a plan that was never finished.
void fxPlanDestroy(FxPlan *plan);

// What one stage did in one run.
typedef struct FxEvent {
  double seconds, transferSeconds;
  size_t crossedBytes; // Of the tensors that it took from the host or gave to it, weights aside.
  size_t copiedBytes;  // Really copied to that end, weights included.
  bool isCached;       // A constant was reused.
} FxEvent;

// One call of a host graph.
typedef struct FxGraphCall {
  size_t graph; // Its place among the plan's graphs.
  size_t inputCount, resultCount;
  void *const *inputs;
  void **results; // Null at first. Each receives a reference.
} FxGraphCall;

typedef struct FxRun {
  void *const *inputs; // The run takes a reference to each, so that it can free them early.
  void **results;      // Each receives a reference.
  bool (*call)(void *data, const FxGraphCall *call, FxError *error);
  void *data;
  FxParallel *parallel;
  unsigned threads;
  FxEvent *events; // One zeroed event for each stage, or null.
} FxRun;

bool fxPlanRun(FxPlan *plan, const FxRun *run, FxError *error);

// What a target that shares the host's memory is really given. One that lives in the embedder may
// use the host's own tensors: those of the inputs, then those of the results.
typedef struct FxHostedLaunchCall {
  FxLaunchCall call;
  void *const *objects;
} FxHostedLaunchCall;
