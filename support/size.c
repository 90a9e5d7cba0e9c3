// Polynomials in normal form. Terms are sorted, highest degree first, and both factor lists and
// term lists are interned, so comparing two sizes is comparing two pointers.
#include "support/size.h"

#include <stdckdint.h>
#include <string.h>

// Far above what tensor sizes need. They keep text such as (a+b+c)**8**8 from exhausting memory.
static constexpr size_t mostTerms = 256;
static constexpr size_t mostFactors = 64;

static FxSizePool *poolOf(FxSize a, FxSize b) { return (a.terms ? a.terms : b.terms)->pool; }

static FxSize overflow(FxSizePool *pool) {
  pool->overflowed = true;
  return fxNumber(0);
}

static int compareTerms(const FxTerm *a, const FxTerm *b) {
  if (a->count != b->count)
    return a->count > b->count ? -1 : 1;
  for (size_t i = 0; i < a->count; i++)
    if (a->factors[i] != b->factors[i])
      return a->factors[i]->id < b->factors[i]->id ? -1 : 1;
  return 0;
}

static FxSize intern(FxSizePool *pool, int64_t constant, const FxTerm *terms, size_t count) {
  if (!count)
    return fxNumber(constant);
  void **slot = fxMapSlotBytes(pool->arena, &pool->terms, terms, count * sizeof *terms);
  if (!*slot) {
    FxTerms *made = fxArenaAllocate(pool->arena, 1, sizeof *made + count * sizeof *terms);
    *made = (FxTerms){pool, count};
    memcpy(made->items, terms, count * sizeof *terms);
    *slot = made;
  }
  return (FxSize){constant, *slot};
}

FxSize fxSizeOfTerm(FxSizePool *pool, FxTerm term) {
  if (!term.count || !term.coefficient)
    return fxNumber(term.coefficient);
  size_t bytes = term.count * sizeof(FxAtom *);
  void **slot = fxMapSlotBytes(pool->arena, &pool->products, (const void *)term.factors, bytes);
  if (!*slot)
    *slot = fxArenaCopy(pool->arena, (const void *)term.factors, bytes);
  term.factors = (const FxAtom *const *)*slot;
  return intern(pool, 0, &term, 1);
}

FxSize fxSizeOfAtom(FxSizePool *pool, const FxAtom *atom) {
  return fxSizeOfTerm(pool, (FxTerm){1, 1, &atom});
}

const FxAtom *fxSizeAsAtom(FxSize size) {
  if (size.constant || !size.terms || size.terms->count != 1)
    return nullptr;
  const FxTerm *term = size.terms->items;
  return term->coefficient == 1 && term->count == 1 ? term->factors[0] : nullptr;
}

size_t fxSizeSpelled(FxSize size) {
  constexpr size_t most = 1 << 30;
  size_t count = 0;
  FX_EACH_TERM (term, size)
    for (size_t i = 0; i < term->count; i++)
      count += term->factors[i]->spelled;
  return count < most ? count : most;
}

static bool isNonNegative(const FxAtom *atom) {
  switch (atom->kind) {
  case FX_SYMBOL:
  case FX_MOD:
    return true;
  case FX_FLOOR_DIV:
    return fxSizeIsNonNegative(atom->left);
  case FX_MIN:
    return fxSizeIsNonNegative(atom->left) && fxSizeIsNonNegative(atom->right);
  case FX_MAX:
    return fxSizeIsNonNegative(atom->left) || fxSizeIsNonNegative(atom->right);
  }
  unreachable();
}

static FxAtom *addAtom(FxSizePool *pool, FxAtom atom) {
  atom.id = pool->atomCount++;
  atom.isNonNegative = isNonNegative(&atom);
  atom.spelled = 1 + fxSizeSpelled(atom.left) + fxSizeSpelled(atom.right);
  if (atom.kind == FX_SYMBOL)
    atom.symbol = pool->symbolCount++;
  return fxArenaCopy(pool->arena, &atom, sizeof atom);
}

FxSize fxSizeSymbol(FxSizePool *pool, const char *name) {
  size_t length = strlen(name);
  void **slot = fxMapSlotBytes(pool->arena, &pool->symbols, name, length);
  if (!*slot)
    *slot = addAtom(pool, (FxAtom){FX_SYMBOL, .name = fxArenaText(pool->arena, name, length)});
  return fxSizeOfAtom(pool, *slot);
}

FxSize fxSizeIndex(FxSizePool *pool, FxSize extent) {
  const char *name = fxArenaFormat(pool->arena, "i%zu", pool->symbolCount);
  FxAtom index = {FX_SYMBOL, .name = name, .isIndexed = true, .left = extent};
  return fxSizeOfAtom(pool, addAtom(pool, index));
}

static bool isIndexed(FxSize size) {
  FX_EACH_TERM (term, size)
    for (size_t i = 0; i < term->count; i++)
      if (term->factors[i]->isIndexed)
        return true;
  return false;
}

FxSize fxSizeApply(FxAtomKind kind, FxSize left, FxSize right) {
  FxSizePool *pool = poolOf(left, right);
  FxSize key[] = {fxNumber(kind), left, right};
  FxAtom *atom = fxMapGetBytes(&pool->atoms, key, sizeof key);
  if (!atom) {
    // This may add other atoms, and so move the map's slots.
    atom = addAtom(pool, (FxAtom){kind, .isIndexed = isIndexed(left) || isIndexed(right),
                                  .left = left, .right = right});
    *fxMapSlotBytes(pool->arena, &pool->atoms, key, sizeof key) = atom;
  }
  return fxSizeOfAtom(pool, atom);
}

FxSize fxSizeAdd(FxSize a, FxSize b) {
  int64_t constant;
  bool wrapped = ckd_add(&constant, a.constant, b.constant);
  if (!a.terms && !b.terms)
    return fxNumber(constant);
  FxSizePool *pool = poolOf(a, b);
  if (!a.terms || !b.terms)
    return wrapped ? overflow(pool) : (FxSize){constant, a.terms ? a.terms : b.terms};

  FxTerm merged[a.terms->count + b.terms->count];
  size_t count = 0, i = 0, j = 0;
  while (i < a.terms->count || j < b.terms->count) {
    int order = i == a.terms->count   ? 1
                : j == b.terms->count ? -1
                                      : compareTerms(&a.terms->items[i], &b.terms->items[j]);
    FxTerm term = order <= 0 ? a.terms->items[i++] : b.terms->items[j++];
    if (!order)
      wrapped |= ckd_add(&term.coefficient, term.coefficient, b.terms->items[j++].coefficient);
    if (term.coefficient)
      merged[count++] = term;
  }
  return wrapped || count > mostTerms ? overflow(pool) : intern(pool, constant, merged, count);
}

static FxSize scale(FxSize size, int64_t by) {
  int64_t constant;
  bool wrapped = ckd_mul(&constant, size.constant, by);
  if (!size.terms || !by)
    return fxNumber(constant);
  if (by == 1)
    return size;
  FxTerm scaled[size.terms->count];
  for (size_t i = 0; i < size.terms->count; i++) {
    scaled[i] = size.terms->items[i];
    wrapped |= ckd_mul(&scaled[i].coefficient, scaled[i].coefficient, by);
  }
  FxSizePool *pool = size.terms->pool;
  return wrapped ? overflow(pool) : intern(pool, constant, scaled, size.terms->count);
}

FxSize fxSizeSub(FxSize a, FxSize b) { return fxSizeAdd(a, scale(b, -1)); }

static FxSize multiplyTerms(FxSizePool *pool, const FxTerm *a, const FxTerm *b) {
  const FxAtom *factors[mostFactors];
  FxTerm product = {0, a->count + b->count, factors};
  if (product.count > mostFactors || ckd_mul(&product.coefficient, a->coefficient, b->coefficient))
    return overflow(pool);
  for (size_t i = 0, j = 0; i + j < product.count;) {
    bool fromA = j == b->count || (i < a->count && a->factors[i]->id < b->factors[j]->id);
    size_t place = i + j;
    factors[place] = fromA ? a->factors[i++] : b->factors[j++];
  }
  return fxSizeOfTerm(pool, product);
}

FxSize fxSizeMul(FxSize a, FxSize b) {
  if (!a.terms || !b.terms)
    return a.terms ? scale(a, b.constant) : scale(b, a.constant);
  FxSizePool *pool = a.terms->pool;
  if (a.terms->count * b.terms->count > mostTerms)
    return overflow(pool);
  FxSize product = fxSizeAdd(scale(a, b.constant), scale((FxSize){0, b.terms}, a.constant));
  FX_EACH_TERM (left, a)
    FX_EACH_TERM (right, b)
      product = fxSizeAdd(product, multiplyTerms(pool, left, right));
  return product;
}

FxSize fxSizeProduct(const FxSize *sizes, size_t count) {
  FxSize product = fxNumber(1);
  for (size_t i = 0; i < count; i++)
    product = fxSizeMul(product, sizes[i]);
  return product;
}

static bool evaluateAtom(const FxAtom *atom, const int64_t *values, int64_t *result) {
  static FxSize (*const functions[])(FxSize, FxSize) = {[FX_FLOOR_DIV] = fxSizeFloorDiv,
                                                        [FX_MOD] = fxSizeMod,
                                                        [FX_MIN] = fxSizeMin,
                                                        [FX_MAX] = fxSizeMax};
  int64_t left, right;
  if (atom->kind == FX_SYMBOL)
    *result = values[atom->symbol];
  else if (fxSizeEvaluate(atom->left, values, &left) && fxSizeEvaluate(atom->right, values, &right))
    *result = functions[atom->kind](fxNumber(left), fxNumber(right)).constant;
  else
    return false;
  return true;
}

bool fxSizeEvaluate(FxSize size, const int64_t *values, int64_t *result) {
  *result = size.constant;
  FX_EACH_TERM (term, size) {
    int64_t product = term->coefficient, factor;
    for (size_t i = 0; i < term->count; i++)
      if (!evaluateAtom(term->factors[i], values, &factor) || ckd_mul(&product, product, factor))
        return false;
    if (ckd_add(result, *result, product))
      return false;
  }
  return true;
}

void fxSizeVisit(FxSize size, void (*visit)(const FxAtom *atom, void *data), void *data) {
  FX_EACH_TERM (term, size)
    for (size_t i = 0; i < term->count; i++) {
      const FxAtom *atom = term->factors[i];
      if (atom->kind != FX_SYMBOL) {
        fxSizeVisit(atom->left, visit, data);
        fxSizeVisit(atom->right, visit, data);
      }
      visit(atom, data);
    }
}
