// Follows which size symbols have a value, along a graph.
#pragma once

#include "passes/flow.h"
#include "support/size.h"

typedef struct FxSymbols {
  FxSizePool *pool;
  FxMap bound;
} FxSymbols;

// Starts with what the graph's arguments bind.
FxSymbols fxSymbolsOfArguments(FxSizePool *pool, const FxFlow *flow);
// Binds each symbol `s` for which a host value of `type` has a size `a*s + b`. Returns whether any
// was new.
bool fxBindSymbols(FxSymbols *symbols, MlirType type);
// A symbol of `type` that has no value yet, or null.
const char *fxUnboundSymbol(const FxSymbols *symbols, MlirType type);
