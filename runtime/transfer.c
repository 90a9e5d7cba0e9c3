// Moves tensors between host and device. Where the two share memory and agree on the strides,
// nothing is copied.
#include "runtime/cache.h"
#include "runtime/frame.h"

// Copies the row-major tensor `onHost` to or from a buffer of the device.
static bool transfer(const FxFrame *frame, void *buffer, const FxResolved *onHost, bool isUpload) {
  if (!onHost->bytes)
    return true;
  const FxDevice *device = frame->plan->device;
  void *data = onHost->tensor.data, *paused = frame->plan->host->pause();
  bool ok = isUpload
                ? device->table.upload(device->state, buffer, data, onHost->bytes, frame->error)
                : device->table.download(device->state, buffer, data, onHost->bytes, frame->error);
  ok = fxFrameWait(frame, ok, isUpload ? "upload" : "download");
  frame->plan->host->resume(paused);
  frame->event->copiedBytes += onHost->bytes;
  return ok;
}

// A host tensor on its way to the device.
typedef struct Sending {
  FxRecipe recipe;
  FxFrame *frame;
  const FxToDeviceStep *step;
  FxTensor actual;
  FxResolved wanted;
  bool isInOrder;
} Sending;

// Fills `slot` with the host tensor itself, which is in order.
static void lend(Sending *sending, FxSlot *slot) {
  const FxFrame *frame = sending->frame;
  void *object = frame->slots[sending->step->from].object;
  frame->plan->host->retain(object);
  sending->wanted.tensor.data = sending->actual.data;
  *slot = (FxSlot){FX_HOLDS_OBJECT, object, sending->actual.data, .bytes = sending->wanted.bytes};
}

// Fills `slot` with a host tensor that has the strides that the device wants.
static bool putInOrder(Sending *sending, FxSlot *slot) {
  const FxFrame *frame = sending->frame;
  if (sending->isInOrder) {
    lend(sending, slot);
    return true;
  }
  if (!fxSlotAllocateOnHost(frame->plan, &sending->wanted, slot, frame->error))
    return false;
  fxTensorCopy(&sending->wanted.tensor, &sending->actual);
  if (!fxDeviceOwnsMemory(frame->plan->device))
    frame->event->copiedBytes += fxTensorBytes(&sending->actual);
  return true;
}

static bool isOffered(const FxToDeviceStep *step) {
  return step->launch && !step->cache->isDeclined;
}

// Leaves `slot` empty if the target declines.
static bool offer(const Sending *sending, FxSlot *slot) {
  const FxFrame *frame = sending->frame;
  const FxToDeviceStep *step = sending->step;
  const FxDevice *device = frame->plan->device;
  void *prepared = nullptr, *paused = frame->plan->host->pause();
  bool ok = device->table.prepare(device->state, step->launch->executable, step->input,
                                  sending->wanted.tensor.data, &prepared, frame->error);
  ok = fxFrameWait(frame, ok, "prepare a weight");
  frame->plan->host->resume(paused);
  if (prepared) {
    *slot = (FxSlot){FX_HOLDS_PREPARED, .address = prepared};
    frame->event->copiedBytes += sending->wanted.bytes;
  } else if (ok) {
    step->cache->isDeclined = true;
  }
  return ok;
}

static bool send(FxRecipe *recipe, FxSlot *slot, FxError *error) {
  Sending *sending = (Sending *)recipe;
  FxPlan *plan = sending->frame->plan;
  FxSlot ordered;
  if (!putInOrder(sending, &ordered))
    return false;
  bool ok = !isOffered(sending->step) || offer(sending, slot);
  if (ok && slot->holder == FX_HOLDS_NOTHING) {
    if (!fxDeviceOwnsMemory(plan->device)) {
      *slot = ordered;
      recipe->skipsCache = sending->isInOrder;
      return true;
    }
    ok = fxSlotAllocate(plan, &sending->wanted, slot, error) &&
         transfer(sending->frame, slot->address, &sending->wanted, true);
  }
  fxSlotClear(plan, &ordered);
  return ok;
}

bool fxRunToDevice(FxFrame *frame, const FxToDeviceStep *step) {
  Sending sending; // Not zeroed: that would take longer than all else that a weight needs.
  sending.frame = frame;
  sending.step = step;
  if (!fxFrameRead(frame, step->from, &step->layout, false, &sending.wanted, &sending.actual))
    return false;
  sending.isInOrder = fxTensorSameOrder(&sending.actual, &sending.wanted.tensor);
  FxSlot *slot = &frame->slots[step->to];
  if (!step->isWeight)
    frame->event->crossedBytes += fxTensorBytes(&sending.actual);
  if (sending.isInOrder && !fxDeviceOwnsMemory(frame->plan->device) && !isOffered(step)) {
    lend(&sending, slot);
    return true;
  }
  sending.recipe = (FxRecipe){frame->run, frame->slots, &step->from, 1, 1, .make = send};
  if (!step->cache)
    return send(&sending.recipe, slot, frame->error);

  FxDerived *derived = fxCacheGet(frame->plan, step->cache, &sending.recipe, frame->error);
  if (!derived)
    return false;
  *slot = fxDerivedValue(derived, 0);
  fxDerivedRelease(frame->plan, derived);
  return true;
}

// Copies the device value `from`, which is laid out as `source`, into a host tensor.
static bool receive(const FxFrame *frame, const FxSlot *from, FxResolved *source,
                    const FxTensor *to) {
  if (!fxDeviceOwnsMemory(frame->plan->device)) {
    source->tensor.data = from->address;
    fxTensorCopy(to, &source->tensor);
    frame->event->copiedBytes += fxTensorBytes(to);
    return true;
  }
  if (fxTensorSameOrder(to, &source->tensor)) {
    source->tensor.data = to->data;
    return transfer(frame, from->address, source, false);
  }
  FxSlot staging = {};
  bool ok = fxSlotAllocateOnHost(frame->plan, source, &staging, frame->error) &&
            transfer(frame, from->address, source, false);
  if (ok)
    fxTensorCopy(to, &source->tensor);
  fxSlotClear(frame->plan, &staging);
  return ok;
}

bool fxRunToHost(FxFrame *frame, const FxToHostStep *step) {
  const FxSlot *from = &frame->slots[step->from];
  FxSlot *to = &frame->slots[step->to];
  FxResolved source, target;
  if (!fxLayoutResolve(&step->deviceLayout, frame->symbols, &source, frame->error))
    return false;
  frame->event->crossedBytes += fxTensorBytes(&source.tensor);
  if (step->takes) {
    *to = fxSlotOfObject(frame->plan, from->object);
    return true;
  }
  if (step->into == FX_NOWHERE)
    return fxLayoutResolve(&step->hostLayout, frame->symbols, &target, frame->error) &&
           fxSlotAllocateOnHost(frame->plan, &target, to, frame->error) &&
           receive(frame, from, &source, &target.tensor);

  *to = fxSlotOfObject(frame->plan, frame->slots[step->into].object);
  if (from->object == to->object)
    return true;
  FxTensor written;
  return fxFrameRead(frame, step->into, &step->deviceLayout, true, &target, &written) &&
         receive(frame, from, &source, &written);
}
