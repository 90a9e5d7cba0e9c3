// Symbolic integers: tensor sizes, strides and loop indices.
//
// A size is a polynomial with integer coefficients in a normal form, so that equal sizes are
// nearly always the same value. Its factors are symbols, which are never negative, and floor
// divisions, remainders, minima and maxima of other sizes. A number needs no pool and no memory.
#pragma once

#include "support/map.h"

#include <stdint.h>

// `constant` plus the sum of `terms`. A number has no terms.
typedef struct FxSize {
  int64_t constant;
  const struct FxTerms *terms;
} FxSize;

// Owns symbolic sizes, for one thread at a time. Starts as `{.arena = ...}` and must not move.
typedef struct FxSizePool {
  FxArena *arena;
  FxMap symbols, atoms, products, terms, parsed;
  size_t atomCount;
  size_t symbolCount;
  bool overflowed; // A coefficient left 64 bits, or a polynomial grew absurdly: trust no result.
} FxSizePool;

typedef enum FxAtomKind { FX_SYMBOL, FX_FLOOR_DIV, FX_MOD, FX_MIN, FX_MAX } FxAtomKind;

typedef struct FxAtom {
  FxAtomKind kind;
  size_t id;        // Orders the atoms of a pool.
  size_t symbol;    // For a symbol, its place among the pool's symbols.
  const char *name; // For a symbol.
  bool isIndexed;   // An index, which is a symbol below `left`, or something computed from one.
  bool isNonNegative;
  size_t spelled; // As `fxSizeSpelled` counts it.
  FxSize left, right;
} FxAtom;

typedef struct FxTerm {
  int64_t coefficient;
  size_t count;
  const FxAtom *const *factors;
} FxTerm;

typedef struct FxTerms {
  FxSizePool *pool;
  size_t count;
  FxTerm items[];
} FxTerms;

// Loops with `term` pointing at each term of `size`.
#define FX_EACH_TERM(term, size)                                                                   \
  for (const FxTerm *term = (size).terms ? (size).terms->items : nullptr;                          \
       term && term != (size).terms->items + (size).terms->count; term++)

static inline FxSize fxNumber(int64_t value) { return (FxSize){value, nullptr}; }
static inline bool fxSizeIsNumber(FxSize size) { return !size.terms; }
static inline bool fxSizeIs(FxSize size, int64_t value) {
  return !size.terms && size.constant == value;
}
static inline bool fxSizeEqual(FxSize a, FxSize b) {
  return a.constant == b.constant && a.terms == b.terms;
}

FxSize fxSizeSymbol(FxSizePool *pool, const char *name);
// A new symbol that is known to be below `extent`, which lets divisions of it simplify.
FxSize fxSizeIndex(FxSizePool *pool, FxSize extent);
FxSize fxSizeOfAtom(FxSizePool *pool, const FxAtom *atom);
// Makes an atom of two sizes that are not both numbers, and simplifies nothing.
FxSize fxSizeApply(FxAtomKind kind, FxSize left, FxSize right);
// How many atoms `size` has when it is written out, up to about a billion.
size_t fxSizeSpelled(FxSize size);
// Returns the atom that `size` is, or null if it is anything more.
const FxAtom *fxSizeAsAtom(FxSize size);
FxSize fxSizeOfTerm(FxSizePool *pool, FxTerm term);

// Numbers wrap on overflow.
FxSize fxSizeAdd(FxSize a, FxSize b);
FxSize fxSizeSub(FxSize a, FxSize b);
FxSize fxSizeMul(FxSize a, FxSize b);
// As Python's `//` and `%` for a positive `b`. Both give 0 where `b` is 0.
FxSize fxSizeFloorDiv(FxSize a, FxSize b);
FxSize fxSizeMod(FxSize a, FxSize b);
static inline FxSize fxSizeCeilDiv(FxSize a, int64_t b) {
  return fxSizeFloorDiv(fxSizeAdd(a, fxNumber(b - 1)), fxNumber(b));
}
FxSize fxSizeMin(FxSize a, FxSize b);
FxSize fxSizeMax(FxSize a, FxSize b);
FxSize fxSizeProduct(const FxSize *sizes, size_t count);

// Turns each `x // c * c + x % c` in `size` back into `x`.
FxSize fxSizeRecombine(FxSize size);

// Whether `0 <= size` or `a <= b` is certain, whatever the symbols are.
bool fxSizeIsNonNegative(FxSize size);
bool fxSizeAtMost(FxSize a, FxSize b);
// Whether `a` is certain to be a multiple of `b`, and then the quotient.
bool fxSizeDivides(FxSize b, FxSize a, FxSize *quotient);

// Reads integers, symbols, `+ - * // %`, `**` with a small exponent, parentheses, `min(a, b)` and
// `max(a, b)`, with Python's precedence. Returns false for any other text. Results are cached.
bool fxSizeParse(FxSizePool *pool, const char *text, size_t length, FxSize *size);
// The one spelling of `size`: the same in every pool, and Python can evaluate it.
const char *fxSizePrint(FxArena *arena, FxSize size);
// `values` is indexed by `FxAtom.symbol`. Returns false on overflow.
bool fxSizeEvaluate(FxSize size, const int64_t *values, int64_t *result);
// Calls `visit` for each occurrence of an atom in `size`, inner ones first.
void fxSizeVisit(FxSize size, void (*visit)(const FxAtom *atom, void *data), void *data);
