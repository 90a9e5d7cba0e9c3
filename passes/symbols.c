#include "passes/symbols.h"

#include "dialect/types.h"

FxSymbols fxSymbolsOfArguments(FxSizePool *pool, const FxFlow *flow) {
  FxSymbols symbols = {pool};
  FX_EACH (argument, flow->arguments)
    fxBindSymbols(&symbols, argument->type);
  return symbols;
}

bool fxBindSymbols(FxSymbols *symbols, MlirType type) {
  size_t before = symbols->bound.count;
  FxSize size;
  for (size_t i = 0; fxReadTypeExpression(symbols->pool, type, i, &size); i++) {
    const FxTerm *term = size.terms && size.terms->count == 1 ? size.terms->items : nullptr;
    if (term && term->coefficient > 0 && term->count == 1 && term->factors[0]->kind == FX_SYMBOL)
      *fxMapSlot(symbols->pool->arena, &symbols->bound, term->factors[0]) = symbols->pool;
  }
  return symbols->bound.count > before;
}

typedef struct Search {
  const FxSymbols *symbols;
  const char *unbound;
} Search;

static void checkAtom(const FxAtom *atom, void *data) {
  Search *search = data;
  if (atom->kind == FX_SYMBOL && !fxMapGet(&search->symbols->bound, atom))
    search->unbound = atom->name;
}

const char *fxUnboundSymbol(const FxSymbols *symbols, MlirType type) {
  Search search = {symbols};
  FxSize size;
  for (size_t i = 0; fxReadTypeExpression(symbols->pool, type, i, &size); i++)
    fxSizeVisit(size, checkAtom, &search);
  return search.unbound;
}
