// Division, remainder, minimum and maximum of sizes, and the bounds that simplify them.
#include "support/size.h"

#include <stdckdint.h>
#include <stdlib.h>

static FxSize bound(FxSize size, bool upper, bool *known);

static FxSize boundAtom(FxSizePool *pool, const FxAtom *atom, bool upper, bool *known) {
  if (!atom->isIndexed)
    return fxSizeOfAtom(pool, atom);
  if (atom->kind == FX_SYMBOL || atom->kind == FX_MOD) {
    FxSize extent = atom->kind == FX_SYMBOL ? atom->left : atom->right;
    return upper ? fxSizeSub(extent, fxNumber(1)) : fxNumber(0);
  }
  FxSize left = bound(atom->left, upper, known);
  if (atom->kind == FX_FLOOR_DIV)
    return fxSizeFloorDiv(left, atom->right);
  FxSize right = bound(atom->right, upper, known);
  return atom->kind == FX_MIN ? fxSizeMin(left, right) : fxSizeMax(left, right);
}

// An upper or lower bound of `size` that holds no index. Clears `known` if there is none.
static FxSize bound(FxSize size, bool upper, bool *known) {
  FxSize sum = fxNumber(size.constant);
  FX_EACH_TERM (term, size) {
    FxSize product = fxNumber(term->coefficient);
    for (size_t i = 0; i < term->count; i++) {
      const FxAtom *atom = term->factors[i];
      *known &= term->count == 1 || atom->isNonNegative;
      bool side = upper == (term->coefficient > 0);
      product = fxSizeMul(product, boundAtom(size.terms->pool, atom, side, known));
    }
    sum = fxSizeAdd(sum, product);
  }
  return sum;
}

bool fxSizeIsNonNegative(FxSize size) {
  bool known = true;
  FxSize least = bound(size, false, &known);
  FX_EACH_TERM (term, least) {
    known &= term->coefficient > 0;
    for (size_t i = 0; known && i < term->count; i++)
      known = term->factors[i]->isNonNegative;
  }
  return known && least.constant >= 0;
}

// Looks into the maxima of `b`, but takes `a` as it is.
static bool isAtMostAPart(FxSize a, FxSize b) {
  int64_t gap;
  if (a.terms == b.terms)
    return a.constant <= b.constant;
  // A slice's "to the end" is the largest integer; subtracting must not flag it as an overflow.
  if (ckd_sub(&gap, b.constant, a.constant) || gap == INT64_MIN || a.constant == INT64_MIN)
    return fxSizeIs(b, INT64_MAX) || fxSizeIs(a, INT64_MIN);
  const FxAtom *high = fxSizeAsAtom(b);
  return fxSizeIs(b, INT64_MAX) || fxSizeIsNonNegative(fxSizeSub(b, a)) ||
         (high && high->kind == FX_MAX &&
          (isAtMostAPart(a, high->left) || isAtMostAPart(a, high->right)));
}

// Each pair of parts is compared once.
bool fxSizeAtMost(FxSize a, FxSize b) {
  const FxAtom *low = fxSizeAsAtom(a);
  return isAtMostAPart(a, b) || (low && low->kind == FX_MIN &&
                                 (fxSizeAtMost(low->left, b) || fxSizeAtMost(low->right, b)));
}

static bool isBelow(FxSize size, FxSize limit) {
  return fxSizeIsNonNegative(size) && fxSizeAtMost(fxSizeAdd(size, fxNumber(1)), limit);
}

// Returns `term / by`, or 0 if that is no term.
static FxSize divideTerm(FxSizePool *pool, const FxTerm *term, const FxTerm *by) {
  if (by->coefficient == -1 ? term->coefficient == INT64_MIN : term->coefficient % by->coefficient)
    return fxNumber(0);
  const FxAtom *rest[term->count];
  size_t matched = 0, count = 0;
  for (size_t i = 0; i < term->count; i++)
    if (matched < by->count && term->factors[i] == by->factors[matched])
      matched++;
    else
      rest[count++] = term->factors[i];
  if (matched < by->count)
    return fxNumber(0);
  return fxSizeOfTerm(pool, (FxTerm){term->coefficient / by->coefficient, count, rest});
}

typedef struct Division {
  FxSize quotient, rest; // dividend = quotient * divisor + rest
} Division;

// Long division by the leading term of `b`, which is not 0.
static Division divide(FxSize a, FxSize b) {
  FxTerm leading = b.terms ? b.terms->items[0] : (FxTerm){b.constant};
  Division result = {fxNumber(0), a};
  for (size_t i = 0; result.rest.terms && i < result.rest.terms->count;) {
    FxSizePool *pool = result.rest.terms->pool;
    FxSize part = divideTerm(pool, &result.rest.terms->items[i], &leading);
    if (fxSizeIs(part, 0) || pool->overflowed) {
      i++;
      continue;
    }
    result = (Division){fxSizeAdd(result.quotient, part), //
                        fxSizeSub(result.rest, fxSizeMul(part, b))};
  }
  int64_t constant = result.rest.constant, whole = 0;
  if (fxSizeIs(b, -1))
    whole = (int64_t)(0 - (uint64_t)constant);
  else if (!b.terms)
    whole = constant / b.constant - (constant % b.constant && (constant < 0) != (b.constant < 0));
  else if (fxSizeIs(result.rest, -1))
    whole = -1;
  return (Division){fxSizeAdd(result.quotient, fxNumber(whole)),
                    fxSizeSub(result.rest, fxSizeMul(fxNumber(whole), b))};
}

bool fxSizeDivides(FxSize b, FxSize a, FxSize *quotient) {
  if (fxSizeIs(b, 0))
    return false;
  Division division = divide(a, b);
  *quotient = division.quotient;
  return fxSizeIs(division.rest, 0);
}

// What `term` and `b` have in common, apart from indices.
static FxSize commonFactor(FxSizePool *pool, const FxTerm *term, FxSize b) {
  int64_t divisor = term->coefficient, other = b.terms ? b.terms->items[0].coefficient : b.constant;
  while (other && other != -1) {
    int64_t rest = divisor % other;
    divisor = other;
    other = rest;
  }
  FxSize common = fxNumber(other || divisor == INT64_MIN ? 1 : llabs(divisor)), unused;
  for (size_t i = 0; i < term->count; i++) {
    FxSize wider = fxSizeMul(common, fxSizeOfAtom(pool, term->factors[i]));
    if (!term->factors[i]->isIndexed && fxSizeDivides(wider, b, &unused))
      common = wider;
  }
  return common;
}

static Division floorDivide(FxSize a, FxSize b) {
  if (fxSizeIs(b, 0))
    return (Division){};
  if (a.terms && !b.terms && b.constant < 0 && b.constant != INT64_MIN) {
    Division negated = floorDivide(fxSizeSub(fxNumber(0), a), fxNumber(-b.constant));
    return (Division){negated.quotient, fxSizeSub(fxNumber(0), negated.rest)};
  }
  Division outer = divide(a, b);
  FxSize rest = outer.rest;
  if ((!rest.terms && !b.terms) || fxSizeIs(rest, 0) || isBelow(rest, b))
    return outer;

  // (4*i + j) // 8 is i // 2 where j is below 4.
  FX_EACH_TERM (term, rest) {
    FxSize common = commonFactor(rest.terms->pool, term, b), smaller;
    if (fxSizeIs(common, 1) || !fxSizeDivides(common, b, &smaller))
      continue;
    Division split = divide(rest, common);
    if (!fxSizeIs(split.rest, 0) && !isBelow(split.rest, common))
      continue;
    Division inner = floorDivide(split.quotient, smaller);
    return (Division){fxSizeAdd(outer.quotient, inner.quotient),
                      fxSizeAdd(fxSizeMul(inner.rest, common), split.rest)};
  }

  const FxAtom *atom = fxSizeAsAtom(rest);
  FxSize quotient = atom && atom->kind == FX_FLOOR_DIV
                        ? fxSizeFloorDiv(atom->left, fxSizeMul(atom->right, b))
                        : fxSizeApply(FX_FLOOR_DIV, rest, b);
  return (Division){fxSizeAdd(outer.quotient, quotient), fxSizeApply(FX_MOD, rest, b)};
}

FxSize fxSizeFloorDiv(FxSize a, FxSize b) { return floorDivide(a, b).quotient; }
FxSize fxSizeMod(FxSize a, FxSize b) { return floorDivide(a, b).rest; }

static FxSize extreme(FxAtomKind kind, FxSize a, FxSize b) {
  if (fxSizeAtMost(a, b))
    return kind == FX_MIN ? a : b;
  if (fxSizeAtMost(b, a))
    return kind == FX_MIN ? b : a;
  // Either order is the same size, so it is the same atom.
  bool swap = (uintptr_t)a.terms > (uintptr_t)b.terms;
  return fxSizeApply(kind, swap ? b : a, swap ? a : b);
}

FxSize fxSizeMin(FxSize a, FxSize b) { return extreme(FX_MIN, a, b); }
FxSize fxSizeMax(FxSize a, FxSize b) { return extreme(FX_MAX, a, b); }

static size_t countTerms(FxSize size) { return size.terms ? size.terms->count : 0; }

FxSize fxSizeRecombine(FxSize size) {
  FX_EACH_TERM (term, size)
    for (size_t i = 0; i < term->count; i++) {
      const FxAtom *atom = term->factors[i];
      if (atom->kind != FX_MOD)
        continue;
      FxSizePool *pool = size.terms->pool;
      FxSize weight = divideTerm(pool, term, &(FxTerm){1, 1, &atom});
      FxSize whole = fxSizeMul(fxSizeFloorDiv(atom->left, atom->right), atom->right);
      FxSize both = fxSizeMul(weight, fxSizeAdd(whole, fxSizeOfAtom(pool, atom)));
      FxSize others = fxSizeSub(size, both);
      if (countTerms(others) + countTerms(both) == countTerms(size) && !pool->overflowed)
        return fxSizeRecombine(fxSizeAdd(others, fxSizeMul(weight, atom->left)));
    }
  return size;
}
