// Hash maps that grow in an arena. A map is keyed by pointers or by bytes, never both.
#pragma once

#include "support/arena.h"

// Starts as `{}`.
typedef struct FxMap {
  struct FxMapEntry *entries;
  size_t count, capacity;
} FxMap;

// Returns the value stored under `key`, or null.
void *fxMapGet(const FxMap *map, const void *key);
// Returns where the value for `key`, which is not null, is stored. A new one is null. The address
// holds until the next key is added.
void **fxMapSlot(FxArena *arena, FxMap *map, const void *key);

// The same for a key of `length` bytes, which the map copies.
void *fxMapGetBytes(const FxMap *map, const void *key, size_t length);
void **fxMapSlotBytes(FxArena *arena, FxMap *map, const void *key, size_t length);
