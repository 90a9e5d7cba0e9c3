// What the runtime needs of its embedder, which owns all tensors in host memory. The runtime sees
// each host value as an opaque object with a reference count.
#pragma once

#include "fxmlir/fxmlir.h"

// The dtype of a tensor that no launch can read, such as a complex or sparse one, or one on another
// device. Its `data` and `strides` may be null.
#define FX_FOREIGN ((FxDtype)(FX_F64 + 1))

typedef struct FxHost {
  // Returns a new tensor with the dtype, shape and strides of `tensor`, and sets its `data`.
  void *(*allocate)(FxTensor *tensor, FxError *error);
  // The arrays in `tensor` live as long as `object`.
  bool (*describe)(void *object, bool willWrite, FxTensor *tensor, FxError *error);
  bool (*readSize)(void *object, int64_t *size, FxError *error);
  void (*retain)(void *object);
  void (*release)(void *object);

  // A watch tells whether a tensor's memory still exists, without keeping it.
  void *(*watch)(void *object, FxError *error);
  bool (*isAlive)(void *watch);
  void (*unwatch)(void *watch);

  // Bracket long work that calls none of these functions. `resume` gets what `pause` returned.
  void *(*pause)(void);
  void (*resume)(void *paused);
  // Asked after each launch. True ends the run.
  bool (*isInterrupted)(FxError *error);
} FxHost;
