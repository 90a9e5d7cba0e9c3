#include "support/arena.h"

#include "support/pages.h"

#include <stdckdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct FxArenaBlock {
  struct FxArenaBlock *previous;
  size_t bytes;
  max_align_t data[];
};

static constexpr size_t smallestBlock = 4096;
static constexpr size_t largestBlock = 1 << 20;

[[noreturn]] static void outOfMemory() {
  fputs("fxmlir: the compiler ran out of memory\n", stderr);
  abort();
}

// A spare block of at least `bytes`, and at most twice that, or else a new one.
static struct FxArenaBlock *takeBlock(FxArena *arena, size_t bytes) {
  for (struct FxArenaBlock **link = &arena->spare; *link; link = &(*link)->previous) {
    struct FxArenaBlock *block = *link;
    if (bytes <= block->bytes && block->bytes / 2 <= bytes) {
      *link = block->previous;
      memset(block->data, 0, bytes);
      return block;
    }
  }
  struct FxArenaBlock *block = calloc(1, sizeof *block + bytes);
  if (!block)
    outOfMemory();
  fxPreferHugePages(block, bytes);
  block->bytes = bytes;
  return block;
}

static void addBlock(FxArena *arena, size_t needed) {
  size_t bytes = arena->blocks ? 2 * arena->blocks->bytes : smallestBlock;
  if (bytes > largestBlock)
    bytes = largestBlock;
  if (bytes < needed)
    bytes = needed;
  struct FxArenaBlock *block = takeBlock(arena, bytes);
  block->previous = arena->blocks;
  *arena = (FxArena){block, (char *)block->data, (char *)block->data + bytes, arena->spare};
}

void *fxArenaAllocate(FxArena *arena, size_t count, size_t size) {
  constexpr size_t alignment = alignof(max_align_t);
  ptrdiff_t exact;
  if (ckd_mul(&exact, count, size))
    outOfMemory();
  size_t bytes = ((size_t)exact + alignment - 1) & ~(alignment - 1);
  if (!arena->next || bytes > (size_t)(arena->end - arena->next))
    addBlock(arena, bytes);
  void *memory = arena->next;
  arena->next += bytes;
  return memory;
}

void *fxArenaCopy(FxArena *arena, const void *from, size_t bytes) {
  void *copy = fxArenaAllocate(arena, bytes, 1);
  return bytes ? memcpy(copy, from, bytes) : copy;
}

char *fxArenaText(FxArena *arena, const char *text, size_t length) {
  char *copy = FX_NEW(arena, char, length + 1);
  return length ? memcpy(copy, text, length) : copy;
}

char *fxArenaFormatList(FxArena *arena, const char *format, va_list arguments) {
  va_list again;
  va_copy(again, arguments);
  size_t bytes = (size_t)vsnprintf(nullptr, 0, format, again) + 1;
  va_end(again);
  char *text = FX_NEW(arena, char, bytes);
  vsnprintf(text, bytes, format, arguments);
  return text;
}

char *fxArenaFormat(FxArena *arena, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text = fxArenaFormatList(arena, format, arguments);
  va_end(arguments);
  return text;
}

// The oldest block comes first again, so the same requests find the same blocks.
void fxArenaReset(FxArena *arena) {
  while (arena->blocks) {
    struct FxArenaBlock *block = arena->blocks;
    arena->blocks = block->previous;
    block->previous = arena->spare;
    arena->spare = block;
  }
  arena->next = arena->end = nullptr;
}

void fxArenaFree(FxArena *arena) {
  fxArenaReset(arena);
  while (arena->spare) {
    struct FxArenaBlock *block = arena->spare;
    arena->spare = block->previous;
    free(block);
  }
}
