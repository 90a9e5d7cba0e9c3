#include "support/vector.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *fxVectorGrow(FxArena *arena, const void *items, size_t *capacity, size_t size) {
  size_t before = *capacity;
  *capacity = before ? 2 * before : 4;
  void *grown = fxArenaAllocate(arena, *capacity, size);
  return before ? memcpy(grown, items, before * size) : grown;
}

// Makes `text` longer by `length`, and returns where the new characters go.
static char *extend(FxArena *arena, FxText *text, size_t length) {
  while (text->count + length >= text->capacity)
    text->items = fxVectorGrow(arena, text->items, &text->capacity, 1);
  text->count += length;
  text->items[text->count] = '\0';
  return text->items + text->count - length;
}

void fxTextAppend(FxArena *arena, FxText *text, const char *characters, size_t length) {
  char *end = extend(arena, text, length);
  if (length)
    memcpy(end, characters, length);
}

void fxTextFormat(FxArena *arena, FxText *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t length = (size_t)vsnprintf(nullptr, 0, format, arguments);
  va_end(arguments);
  va_start(arguments, format);
  vsnprintf(extend(arena, text, length), length + 1, format, arguments);
  va_end(arguments);
}

static int compareAddresses(const void *a, const void *b) {
  uintptr_t first = (uintptr_t)*(const void *const *)a, second = (uintptr_t)*(const void *const *)b;
  return (first > second) - (first < second);
}

size_t fxSortAddresses(const void **addresses, size_t count) {
  qsort((void *)addresses, count, sizeof *addresses, compareAddresses);
  size_t kept = 0;
  for (size_t i = 0; i < count; i++)
    if (!kept || addresses[i] != addresses[kept - 1])
      addresses[kept++] = addresses[i];
  return kept;
}
