// One value of a running program, with what keeps it alive.
#pragma once

#include "runtime/plan.h"

typedef enum FxHolder {
  FX_HOLDS_NOTHING,
  FX_HOLDS_OBJECT,   // A reference to `object`.
  FX_HOLDS_BUFFER,   // The device's buffer at `address`.
  FX_HOLDS_PREPARED, // The prepared weight at `address`.
  FX_HOLDS_DERIVED,  // A reference to `derived`, one of whose values this is.
} FxHolder;

typedef struct FxSlot {
  FxHolder holder;
  void *object;  // A host value, or the tensor in which a device value lies.
  void *address; // What a launch gets for a device value.
  size_t bytes;  // How far its memory reaches from there.
  struct FxDerived *derived;
} FxSlot;

void fxSlotClear(FxPlan *plan, FxSlot *slot);
// Returns a slot with its own reference to `object`.
FxSlot fxSlotOfObject(const FxPlan *plan, void *object);
// Fills `slot` with a new tensor in host memory, and sets the `data` of `resolved` to it.
bool fxSlotAllocateOnHost(const FxPlan *plan, FxResolved *resolved, FxSlot *slot, FxError *error);
// Fills `slot` with room for a device value.
bool fxSlotAllocate(const FxPlan *plan, FxResolved *resolved, FxSlot *slot, FxError *error);
