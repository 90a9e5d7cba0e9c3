// The lines of memory that hold some Python objects, in the order in which they are needed. Code
// that walks cold objects waits for one line after another, and a model's weights push them out of
// the caches on every call.
#pragma once

#include "python/native/module.h"
#include "support/map.h"
#include "support/vector.h"

// Starts as `{}`. Its addresses are never read through, so the objects may die.
typedef struct FxFootprint {
  FxArena arena;
  FX_VECTOR(const void *) lines;
} FxFootprint;

// Lists footprints.
typedef struct FxSurvey {
  FxFootprint *footprint;
  FxArena scratch;
  FxMap listed;
} FxSurvey;

// Adds the lines of `object` that are not yet listed. Those of a tensor include what lies behind
// it.
void fxSurveyObject(FxSurvey *survey, PyObject *object);

// Fetches the lines from `*next` up to somewhat past `needed`. A processor drops the fetches that
// it has no room for, so they have to be spread over the work.
static inline void fxFootprintFetch(const FxFootprint *footprint, size_t *next, size_t needed) {
  constexpr size_t linesAhead = 24;
  for (; *next < needed + linesAhead && *next < footprint->lines.count; ++*next)
    __builtin_prefetch(footprint->lines.items[*next]);
}
