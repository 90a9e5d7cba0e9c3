// Runs the steps of a plan in order. Each run has its own frame, so runs may overlap and nest.
#include "runtime/frame.h"

#include "support/error.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdckdint.h>
#include <stdlib.h>
#include <time.h>

double fxNow(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

// Says which value an error is about.
static bool blameSlot(const FxFrame *frame, size_t slot) {
  FxError *error = frame->error;
  if (slot < frame->plan->inputCount)
    return fxFail(error, error->kind, "input %zu: %s", slot, error->message);
  return fxFail(error, error->kind, "a result of a host call: %s", error->message);
}

bool fxFrameRead(const FxFrame *frame, size_t slot, const FxLayout *layout, bool willWrite,
                 FxResolved *expected, FxTensor *actual) {
  FxError *error = frame->error;
  return (fxLayoutResolve(layout, frame->symbols, expected, error) &&
          frame->plan->host->describe(frame->slots[slot].object, willWrite, actual, error) &&
          fxTensorExpect(actual, &expected->tensor, error)) ||
         blameSlot(frame, slot);
}

bool fxFrameWait(const FxFrame *frame, bool wasQueued, const char *action) {
  const FxDevice *device = frame->plan->device;
  FxError later; // Follows from the first failure, which is the one to report.
  bool isDone = !fxDeviceOwnsMemory(device) ||
                device->table.wait(device->state, wasQueued ? frame->error : &later);
  return (wasQueued && isDone) || fxDeviceBlame(device, action, frame->error);
}

static bool readBound(const FxFrame *frame, const FxBindStep *step, int64_t *actual) {
  const FxHost *host = frame->plan->host;
  void *object = frame->slots[step->slot].object;
  if (step->source == FX_FROM_SIZE)
    return host->readSize(object, actual, frame->error);
  FxTensor tensor;
  if (!host->describe(object, false, &tensor, frame->error))
    return false;
  const int64_t *values = step->source == FX_FROM_SHAPE ? tensor.shape : tensor.strides;
  if (step->axis >= tensor.rank || !values)
    return fxFail(frame->error, FX_ERROR_FAILED, "expected a tensor with an axis %zu", step->axis);
  *actual = values[step->axis];
  return true;
}

static bool runBind(FxFrame *frame, const FxBindStep *step) {
  int64_t actual = 0, scaled;
  if (!readBound(frame, step, &actual))
    return blameSlot(frame, step->slot);
  if (ckd_sub(&scaled, actual, step->offset) || scaled % step->scale) {
    fxFail(frame->error, FX_ERROR_FAILED,
           "%" PRId64 " is not %" PRId64 "*n + %" PRId64 " for any size n", actual, step->scale,
           step->offset);
    return blameSlot(frame, step->slot);
  }
  frame->symbols[step->symbol] = scaled / step->scale;
  return true;
}

static bool runCheck(const FxFrame *frame, const FxCheckStep *step) {
  FxResolved expected;
  FxTensor actual;
  return fxFrameRead(frame, step->slot, &step->layout, false, &expected, &actual);
}

static bool runStep(FxFrame *frame, const FxStep *step) {
  switch (step->kind) {
  case FX_STEP_BIND:
    return runBind(frame, &step->bind);
  case FX_STEP_CHECK:
    return runCheck(frame, &step->check);
  case FX_STEP_CALL:
    return fxRunCall(frame, &step->call);
  case FX_STEP_TO_DEVICE:
    return fxRunToDevice(frame, &step->toDevice);
  case FX_STEP_LAUNCH:
    return fxRunLaunch(frame, step->launch);
  case FX_STEP_TO_HOST:
    return fxRunToHost(frame, &step->toHost);
  case FX_STEP_DROP:
    fxSlotClear(frame->plan, &frame->slots[step->drop]);
    break;
  }
  return true;
}

static bool runTimed(FxFrame *frame, const FxStep *step) {
  FxEvent *event = frame->event = &frame->run->events[step->stage];
  bool isTransfer = step->kind == FX_STEP_TO_DEVICE || step->kind == FX_STEP_TO_HOST;
  double start = fxNow();
  bool ok = runStep(frame, step);
  *(isTransfer ? &event->transferSeconds : &event->seconds) += fxNow() - start;
  return ok;
}

static bool runSteps(FxFrame *frame) {
  FxEvent unwanted = {};
  bool ok = true;
  FX_EACH (step, frame->plan->steps) {
    frame->event = &unwanted;
    bool isTimed = frame->run->events && step->stage != FX_NOWHERE;
    ok = isTimed ? runTimed(frame, step) : runStep(frame, step);
    if (!ok)
      break;
  }
  frame->event = nullptr;
  return ok;
}

bool fxPlanRun(FxPlan *plan, const FxRun *run, FxError *error) {
  // A target that fails without a word must not leave the message unset.
  error->kind = FX_ERROR_FAILED;
  error->message[0] = '\0';
  FxSlot *slots = atomic_exchange(&plan->spare, nullptr);
  if (!slots)
    slots = calloc(1, (plan->slotCount + 1) * sizeof(FxSlot) +
                          (plan->sizes.symbolCount + plan->scratchCount) * sizeof(int64_t));
  if (!slots) {
    for (size_t i = 0; i < plan->inputCount; i++)
      plan->host->release(run->inputs[i]);
    return fxFail(error, FX_ERROR_MEMORY, "out of memory");
  }
  int64_t *symbols = (int64_t *)(slots + plan->slotCount);
  FxFrame frame = {plan,          run, slots, symbols, (void **)(symbols + plan->sizes.symbolCount),
                   .error = error};

  for (size_t i = 0; i < plan->inputCount; i++)
    slots[i] = (FxSlot){FX_HOLDS_OBJECT, .object = run->inputs[i]};
  bool ok = runSteps(&frame);
  for (size_t i = 0; ok && i < plan->resultCount; i++)
    run->results[i] = fxSlotOfObject(plan, slots[plan->results[i]].object).object;

  for (size_t i = 0; i < plan->slotCount; i++)
    if (slots[i].holder != FX_HOLDS_NOTHING)
      fxSlotClear(plan, &slots[i]);
  free(atomic_exchange(&plan->spare, slots));
  return ok;
}
