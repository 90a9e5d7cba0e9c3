// Finds room for the results of a launch, and hands it to the target.
#include "runtime/frame.h"

static bool overlap(const FxSlot *a, const FxSlot *b) {
  uintptr_t first = (uintptr_t)a->address, second = (uintptr_t)b->address;
  return a->object && b->object && first < second + b->bytes && second < first + a->bytes;
}

// The target knows that a result overwrites one input, but not that a caller passed the same memory
// as another. In that case the launch works on a copy, which the write-back then delivers.
static bool placeOnInput(FxFrame *frame, const FxLaunchStep *step, const FxLaunchResult *result,
                         FxResolved *resolved) {
  FxPlan *plan = frame->plan;
  FxSlot *input = &frame->slots[step->inputs[result->overwrites]];
  bool isShared = false;
  for (size_t i = 0; i < step->inputCount; i++)
    isShared |= i != result->overwrites && overlap(input, &frame->slots[step->inputs[i]]);
  FxTensor current;
  if (!plan->host->describe(input->object, !isShared, &current, frame->error))
    return false;
  input->address = current.data; // Memory that is copied on write has just moved.
  if (isShared) {
    FxSlot copy;
    if (!fxSlotAllocateOnHost(plan, resolved, &copy, frame->error))
      return false;
    fxTensorCopy(&resolved->tensor, &current);
    frame->event->copiedBytes += fxTensorBytes(&current);
    fxSlotClear(plan, input);
    *input = copy;
  }
  plan->host->retain(input->object);
  frame->slots[result->slot] = *input;
  return true;
}

static bool placeResult(FxFrame *frame, const FxLaunchStep *step, const FxLaunchResult *result) {
  FxResolved resolved;
  if (!fxLayoutResolve(&result->layout, frame->symbols, &resolved, frame->error))
    return false;
  if (result->overwrites != FX_NOWHERE)
    return placeOnInput(frame, step, result, &resolved);
  return fxSlotAllocate(frame->plan, &resolved, &frame->slots[result->slot], frame->error);
}

bool fxRunLaunch(FxFrame *frame, const FxLaunchStep *step) {
  size_t count = step->inputCount + step->resultCount;
  void **addresses = frame->scratch, **objects = addresses + count;
  int64_t *sizes = (int64_t *)(objects + count);
  if (!fxEvaluateSizes(step->sizes, step->sizeCount, frame->symbols, sizes, frame->error))
    return false;
  for (size_t i = 0; i < step->resultCount; i++)
    if (!placeResult(frame, step, &step->results[i]))
      return false;
  for (size_t i = 0; i < count; i++) {
    size_t slot = i < step->inputCount ? step->inputs[i] : step->results[i - step->inputCount].slot;
    addresses[i] = frame->slots[slot].address;
    objects[i] = frame->slots[slot].object;
  }

  const FxHost *host = frame->plan->host;
  const FxDevice *device = frame->plan->device;
  FxHostedLaunchCall hosted = {
      {addresses, addresses + step->inputCount, sizes, frame->run->parallel, frame->run->threads},
      objects};
  void *paused = host->pause();
  bool ok = device->table.launch(device->state, step->executable, &hosted.call, frame->error);
  ok = fxFrameWait(frame, ok, "launch");
  host->resume(paused);
  return ok && !host->isInterrupted(frame->error);
}
