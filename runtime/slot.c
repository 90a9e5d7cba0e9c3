#include "runtime/slot.h"

#include "runtime/cache.h"

void fxSlotClear(FxPlan *plan, FxSlot *slot) {
  const FxDevice *device = plan->device;
  switch (slot->holder) {
  case FX_HOLDS_NOTHING:
    return;
  case FX_HOLDS_OBJECT:
    plan->host->release(slot->object);
    break;
  case FX_HOLDS_BUFFER:
    device->table.release(device->state, slot->address);
    break;
  case FX_HOLDS_PREPARED:
    device->table.discard(device->state, slot->address);
    break;
  case FX_HOLDS_DERIVED:
    fxDerivedRelease(plan, slot->derived);
    break;
  }
  *slot = (FxSlot){};
}

FxSlot fxSlotOfObject(const FxPlan *plan, void *object) {
  plan->host->retain(object);
  return (FxSlot){FX_HOLDS_OBJECT, .object = object};
}

bool fxSlotAllocateOnHost(const FxPlan *plan, FxResolved *resolved, FxSlot *slot, FxError *error) {
  void *object = plan->host->allocate(&resolved->tensor, error);
  if (object)
    *slot = (FxSlot){FX_HOLDS_OBJECT, object, resolved->tensor.data, .bytes = resolved->bytes};
  return object;
}

bool fxSlotAllocate(const FxPlan *plan, FxResolved *resolved, FxSlot *slot, FxError *error) {
  const FxDevice *device = plan->device;
  if (!fxDeviceOwnsMemory(device))
    return fxSlotAllocateOnHost(plan, resolved, slot, error);
  void *buffer =
      device->table.allocate(device->state, resolved->bytes ? resolved->bytes : 1, error);
  if (!buffer)
    return fxDeviceBlame(device, "allocate", error);
  *slot = (FxSlot){FX_HOLDS_BUFFER, .address = buffer, .bytes = resolved->bytes};
  return true;
}
