// The size expressions of a compiled launch, which a target stores as text and evaluates per call.
#pragma once

#include "support/size.h"

// Starts as `{}` and must not move. Once read, any number of threads may evaluate it.
typedef struct FxSizeTable {
  FxSizePool pool;
  FxSize *sizes;
  size_t count, givenCount;
} FxSizeTable;

// Reads `bytes` of terminated expressions. The first `givenCount` are those of `FxLaunch.sizes`.
// Returns false if one is too complex.
bool fxSizeTableRead(FxSizeTable *table, FxArena *arena, const char *text, size_t bytes,
                     size_t givenCount);
// Returns the value of each size, from `FxLaunchCall.sizes`, or null if one overflows.
const int64_t *fxSizeTableEvaluate(const FxSizeTable *table, const int64_t *given, FxArena *arena);
