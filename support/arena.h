// Memory that is freed all at once. Running out of it aborts, as it does in MLIR and LLVM: tensors
// never live here.
#pragma once

#include <stdarg.h>
#include <stddef.h>

// Starts as `{}`.
typedef struct FxArena {
  struct FxArenaBlock *blocks;
  char *next, *end;
  struct FxArenaBlock *spare;
} FxArena;

// Returns zeroed memory, aligned for any scalar.
[[gnu::returns_nonnull]] void *fxArenaAllocate(FxArena *arena, size_t count, size_t size);
[[gnu::returns_nonnull]] void *fxArenaCopy(FxArena *arena, const void *from, size_t bytes);
// Returns a copy of `length` characters, with a terminator.
char *fxArenaText(FxArena *arena, const char *text, size_t length);
[[gnu::format(printf, 2, 3)]] char *fxArenaFormat(FxArena *arena, const char *format, ...);
char *fxArenaFormatList(FxArena *arena, const char *format, va_list arguments);
// Frees everything. The arena can be used again.
void fxArenaFree(FxArena *arena);
// The same, but the arena keeps its memory, which is quicker to use again than new pages are.
void fxArenaReset(FxArena *arena);

#define FX_NEW(arena, Type, count) ((Type *)fxArenaAllocate(arena, count, sizeof(Type)))
#define FX_COUNT(array) (sizeof(array) / sizeof((array)[0]))
