// Arrays that grow in an arena.
#pragma once

#include "support/arena.h"

// Starts as `{}`. Growing moves the items.
#define FX_VECTOR(Type)                                                                            \
  struct {                                                                                         \
    typeof(Type) *items;                                                                           \
    size_t count, capacity;                                                                        \
  }

// Appends an item, which must not itself be computed by growing `vector`.
#define FX_PUSH(arena, vector, ...)                                                                \
  do {                                                                                             \
    auto pushed = &(vector);                                                                       \
    if (pushed->count == pushed->capacity)                                                         \
      pushed->items = (typeof(pushed->items))fxVectorGrow(                                         \
          arena, (const void *)pushed->items, &pushed->capacity, sizeof(typeof(*pushed->items)));  \
    pushed->items[pushed->count] = (__VA_ARGS__);                                                  \
    pushed->count++;                                                                               \
  } while (false)

// Loops with `item` pointing at each item.
#define FX_EACH(item, vector)                                                                      \
  for (auto item = (vector).items; item && item != (vector).items + (vector).count; item++)

[[gnu::returns_nonnull]] void *fxVectorGrow(FxArena *arena, const void *items, size_t *capacity,
                                            size_t size);

// Text that grows. `items` is terminated once anything has been appended.
typedef FX_VECTOR(char) FxText;

void fxTextAppend(FxArena *arena, FxText *text, const char *characters, size_t length);
[[gnu::format(printf, 3, 4)]] void fxTextFormat(FxArena *arena, FxText *text, const char *format,
                                                ...);

// Sorts `addresses` and drops those that repeat. Returns how many are left.
size_t fxSortAddresses(const void **addresses, size_t count);
