// Values derived from weights: folded constants, and uploaded, reordered or prepared copies.
//
// Nothing but a weight's contents shows that it is unchanged, so an entry is reused only after they
// have been hashed again. A frozen plan skips that until `fxRefresh`. Instances of one model share
// a plan, so entries are kept for each set of tensors, for as long as those exist.
#pragma once

#include "runtime/slot.h"

typedef struct FxDerived FxDerived;

// How to derive `valueCount` values from tensors in the slots `sources` of `slots`.
typedef struct FxRecipe {
  const FxRun *run;
  const FxSlot *slots;
  const size_t *sources;
  size_t sourceCount, valueCount;
  bool (*make)(struct FxRecipe *recipe, FxSlot *values, FxError *error);
  bool skipsCache;    // `make` may set it, when its values are not worth keeping.
  size_t hashedBytes; // Set before `make` runs: how much a check would read.
  bool isReused;      // Set on return.
} FxRecipe;

// Returns a reference to values that agree with the present contents of the sources.
FxDerived *fxCacheGet(FxPlan *plan, FxCache *cache, FxRecipe *recipe, FxError *error);
// Does nothing for null. No run may be in progress.
void fxCacheClear(FxPlan *plan, FxCache *cache);

// Returns a slot for one of the values, with its own reference.
FxSlot fxDerivedValue(FxDerived *derived, size_t index);
void fxDerivedRelease(FxPlan *plan, FxDerived *derived);
