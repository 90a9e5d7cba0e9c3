// Open addressing with linear probing, at most half full.
#include "support/map.h"

#include <stdint.h>
#include <string.h>
#include <xxhash.h>

typedef struct FxMapEntry {
  const void *key; // A StoredBytes in a map keyed by bytes.
  void *value;
} Entry;

typedef struct StoredBytes {
  uint64_t hash;
  size_t length;
  const void *bytes;
} StoredBytes;

static uint64_t hashOf(const void *key, bool byBytes) {
  return byBytes ? ((const StoredBytes *)key)->hash : ((uintptr_t)key * 0x9e3779b97f4a7c15U) >> 24;
}

static bool sameBytes(const StoredBytes *a, const StoredBytes *b) {
  return a->hash == b->hash && a->length == b->length &&
         (!a->length || !memcmp(a->bytes, b->bytes, a->length));
}

// Returns the entry of `key`, or the empty one where it belongs.
static Entry *find(const FxMap *map, const void *key, bool byBytes) {
  for (uint64_t place = hashOf(key, byBytes);; place++) {
    Entry *entry = &map->entries[place & (map->capacity - 1)];
    if (!entry->key || entry->key == key || (byBytes && sameBytes(entry->key, key)))
      return entry;
  }
}

static void makeRoom(FxArena *arena, FxMap *map, bool byBytes) {
  if (2 * map->count < map->capacity)
    return;
  FxMap old = *map;
  map->capacity = old.capacity ? 2 * old.capacity : 16;
  map->entries = FX_NEW(arena, Entry, map->capacity);
  for (size_t i = 0; i < old.capacity; i++)
    if (old.entries[i].key)
      *find(map, old.entries[i].key, byBytes) = old.entries[i];
}

void *fxMapGet(const FxMap *map, const void *key) {
  return map->count ? find(map, key, false)->value : nullptr;
}

void **fxMapSlot(FxArena *arena, FxMap *map, const void *key) {
  makeRoom(arena, map, false);
  Entry *entry = find(map, key, false);
  map->count += !entry->key;
  entry->key = key;
  return &entry->value;
}

void *fxMapGetBytes(const FxMap *map, const void *key, size_t length) {
  StoredBytes wanted = {XXH3_64bits(key, length), length, key};
  return map->count ? find(map, &wanted, true)->value : nullptr;
}

void **fxMapSlotBytes(FxArena *arena, FxMap *map, const void *key, size_t length) {
  makeRoom(arena, map, true);
  StoredBytes wanted = {XXH3_64bits(key, length), length, key};
  Entry *entry = find(map, &wanted, true);
  if (!entry->key) {
    wanted.bytes = fxArenaCopy(arena, key, length);
    entry->key = fxArenaCopy(arena, &wanted, sizeof wanted);
    map->count++;
  }
  return &entry->value;
}
