#include "runtime/plan.h"

#include "runtime/cache.h"

#include <stdlib.h>

typedef FX_VECTOR(size_t) Slots;

// Lists the slots that `step` reads or sets.
static void listSlots(FxArena *arena, const FxStep *step, Slots *slots) {
  slots->count = 0;
  switch (step->kind) {
  case FX_STEP_BIND:
    FX_PUSH(arena, *slots, step->bind.slot);
    break;
  case FX_STEP_CHECK:
    FX_PUSH(arena, *slots, step->check.slot);
    break;
  case FX_STEP_CALL:
    for (size_t i = 0; i < step->call.inputCount; i++)
      FX_PUSH(arena, *slots, step->call.inputs[i]);
    for (size_t i = 0; i < step->call.resultCount; i++)
      FX_PUSH(arena, *slots, step->call.results[i]);
    break;
  case FX_STEP_TO_DEVICE:
    FX_PUSH(arena, *slots, step->toDevice.from);
    FX_PUSH(arena, *slots, step->toDevice.to);
    break;
  case FX_STEP_LAUNCH:
    for (size_t i = 0; i < step->launch->inputCount; i++)
      FX_PUSH(arena, *slots, step->launch->inputs[i]);
    for (size_t i = 0; i < step->launch->resultCount; i++)
      FX_PUSH(arena, *slots, step->launch->results[i].slot);
    break;
  case FX_STEP_TO_HOST:
    FX_PUSH(arena, *slots, step->toHost.from);
    FX_PUSH(arena, *slots, step->toHost.to);
    if (step->toHost.into != FX_NOWHERE)
      FX_PUSH(arena, *slots, step->toHost.into);
    break;
  case FX_STEP_DROP:
    break;
  }
}

void fxPlanFinish(FxPlan *plan) {
  FxArena arena = {};
  Slots slots = {};
  const FxStep **lastUse = FX_NEW(&arena, const FxStep *, plan->slotCount);
  FX_EACH (step, plan->steps) {
    listSlots(&arena, step, &slots);
    FX_EACH (slot, slots) {
      lastUse[*slot] = step;
    }
    // A launch lists each slot's address and object, and then its sizes.
    size_t words = 2 * slots.count + (step->kind == FX_STEP_LAUNCH ? step->launch->sizeCount : 0);
    if (words > plan->scratchCount)
      plan->scratchCount = words;
  }
  for (size_t i = 0; i < plan->resultCount; i++)
    lastUse[plan->results[i]] = nullptr;

  typeof(plan->steps) steps = {};
  FX_EACH (step, plan->steps) {
    FX_PUSH(&plan->arena, steps, *step);
    listSlots(&arena, step, &slots);
    FX_EACH (slot, slots) {
      if (lastUse[*slot] != step)
        continue;
      lastUse[*slot] = nullptr;
      FX_PUSH(&plan->arena, steps, (FxStep){FX_STEP_DROP, FX_NOWHERE, .drop = *slot});
    }
  }
  plan->steps = steps;
  fxArenaFree(&arena);
}

void fxPlanDestroy(FxPlan *plan) {
  FX_EACH (step, plan->steps) {
    if (step->kind == FX_STEP_CALL)
      fxCacheClear(plan, step->call.cache);
    else if (step->kind == FX_STEP_TO_DEVICE)
      fxCacheClear(plan, step->toDevice.cache);
  }
  FX_EACH (executable, plan->executables) {
    plan->device->table.unload(plan->device->state, *executable);
  }
  fxDeviceRelease(plan->device);
  free(plan->spare);
  fxArenaFree(&plan->arena);
}
