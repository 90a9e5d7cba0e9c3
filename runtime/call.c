// Host calls. A graph of constants is one whose results are kept from run to run.
#include "runtime/cache.h"
#include "runtime/frame.h"

#include "support/error.h"

// More than one core hashes, so that a constant is recomputed only where that clearly is cheaper.
constexpr double HASHED_BYTES_PER_SECOND = 20e9;

// Leaves the results in the frame's scratch, after the inputs.
static bool callGraph(FxFrame *frame, const FxCallStep *step) {
  const FxPlan *plan = frame->plan;
  void **inputs = frame->scratch, **results = inputs + step->inputCount;
  for (size_t i = 0; i < step->inputCount; i++)
    inputs[i] = frame->slots[step->inputs[i]].object;
  for (size_t i = 0; i < step->resultCount; i++)
    results[i] = nullptr;
  FxGraphCall call = {step->graph, step->inputCount, step->resultCount, inputs, results};
  bool ok = frame->run->call(frame->run->data, &call, frame->error);
  for (size_t i = 0; ok && i < step->resultCount; i++)
    if (!results[i])
      ok = fxFail(frame->error, FX_ERROR_FAILED, "the host call of @%s did not set its result %zu",
                  plan->graphs.items[step->graph], i);
  for (size_t i = 0; !ok && i < step->resultCount; i++)
    if (results[i])
      plan->host->release(results[i]);
  return ok;
}

static FxSlot takeResult(const FxFrame *frame, const FxCallStep *step, size_t index) {
  return (FxSlot){FX_HOLDS_OBJECT, .object = frame->scratch[step->inputCount + index]};
}

typedef struct Folding {
  FxRecipe recipe;
  FxFrame *frame;
  const FxCallStep *step;
} Folding;

static bool fold(FxRecipe *recipe, FxSlot *values, FxError *) {
  const Folding *folding = (Folding *)recipe;
  double start = fxNow();
  if (!callGraph(folding->frame, folding->step))
    return false;
  for (size_t i = 0; i < recipe->valueCount; i++)
    values[i] = takeResult(folding->frame, folding->step, i);
  // On a device with its own memory, new results would also have to be uploaded.
  if (!fxDeviceOwnsMemory(folding->frame->plan->device))
    recipe->skipsCache |= fxNow() - start < (double)recipe->hashedBytes / HASHED_BYTES_PER_SECOND;
  return true;
}

static bool runConstants(FxFrame *frame, const FxCallStep *step) {
  Folding folding = {
      {frame->run, frame->slots, step->inputs, step->inputCount, step->resultCount, .make = fold},
      frame,
      step};
  FxDerived *derived = fxCacheGet(frame->plan, step->cache, &folding.recipe, frame->error);
  if (!derived)
    return false;
  for (size_t i = 0; i < step->resultCount; i++)
    frame->slots[step->results[i]] = fxDerivedValue(derived, i);
  fxDerivedRelease(frame->plan, derived);
  frame->event->isCached = folding.recipe.isReused;
  return true;
}

bool fxRunCall(FxFrame *frame, const FxCallStep *step) {
  if (step->cache)
    return runConstants(frame, step);
  if (!callGraph(frame, step))
    return false;
  for (size_t i = 0; i < step->resultCount; i++)
    frame->slots[step->results[i]] = takeResult(frame, step, i);
  return true;
}
