// The lines of memory that hold some Python objects, to be fetched all at once. Code that walks
// cold objects waits for one line after another, and a model's weights push them out of the caches
// on every call.
#pragma once

#include "python/native/module.h"
#include "support/vector.h"

// Starts as `{}`. Its addresses are never read through, so the objects may die.
typedef struct FxFootprint {
  FxArena arena;
  FX_VECTOR(const void *) lines;
} FxFootprint;

void fxFootprintAddObject(FxFootprint *footprint, PyObject *object);
// What lies behind the Python object of a tensor.
void fxFootprintAddTensor(FxFootprint *footprint, PyObject *tensor);
// Once all is added.
void fxFootprintFinish(FxFootprint *footprint);
void fxFootprintFetch(const FxFootprint *footprint);
