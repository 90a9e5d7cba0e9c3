#include "support/size_table.h"

#include <string.h>

bool fxSizeTableRead(FxSizeTable *table, FxArena *arena, const char *text, size_t bytes,
                     size_t givenCount) {
  *table = (FxSizeTable){{arena}, .givenCount = givenCount};
  for (size_t i = 0; i < bytes; i++)
    table->count += !text[i];
  table->sizes = FX_NEW(arena, FxSize, table->count);
  for (size_t i = 0; i < table->count; i++, text += strlen(text) + 1)
    if (!fxSizeParse(&table->pool, text, strlen(text), &table->sizes[i]))
      return false;
  return true;
}

const int64_t *fxSizeTableEvaluate(const FxSizeTable *table, const int64_t *given, FxArena *arena) {
  int64_t *symbols = FX_NEW(arena, int64_t, table->pool.symbolCount);
  for (size_t i = 0; i < table->givenCount; i++) {
    const FxAtom *atom = fxSizeAsAtom(table->sizes[i]);
    if (atom && atom->kind == FX_SYMBOL)
      symbols[atom->symbol] = given[i];
  }
  int64_t *values = FX_NEW(arena, int64_t, table->count);
  for (size_t i = 0; i < table->count; i++)
    if (!fxSizeEvaluate(table->sizes[i], symbols, &values[i]))
      return nullptr;
  return values;
}
