// Puts the loops of a nest in order, and merges those that walk memory as one.
#include "targets/array/nest.h"

#include <math.h>

// Where positions are picked or divided, a step counts as a little more than one along the
// innermost axis that they move.
static double stepLength(const ArrayNest *nest, const ArrayExpr *access, const ArrayLoop *loop) {
  FxSizePool *pool = &nest->graph->pool;
  FxSize stride;
  if (arrayStride(nest, access->size, loop, &stride))
    return arrayEstimate(stride);
  double least = INFINITY;
  FX_EACH_TERM (term, access->size) {
    double length = fabs((double)term->coefficient);
    for (size_t i = 0; i < term->count; i++) {
      FxSize factor = fxSizeOfAtom(pool, term->factors[i]);
      length *= arrayUses(nest, factor) ? 1 : arrayEstimate(factor);
    }
    least = arrayUses(nest, fxSizeOfTerm(pool, *term)) & loop->bit ? fmin(least, length) : least;
  }
  return least + 0.5;
}

// Positive if the accesses that move with both loops mostly take longer steps along `a`.
static double compareLoops(const ArrayNest *nest, const ArrayLoop *a, const ArrayLoop *b) {
  double vote = 0;
  FX_EACH (item, nest->exprs) {
    const ArrayExpr *expr = *item;
    if (!arrayIsAccess(expr))
      continue;
    double alongA = stepLength(nest, expr, a), alongB = stepLength(nest, expr, b);
    if (alongA && alongB)
      vote += (alongA > alongB) - (alongA < alongB);
  }
  return vote;
}

static void moveLoop(ArrayLoops *loops, size_t from, size_t to) {
  ArrayLoop *loop = loops->items[from];
  for (; from != to; from += from < to ? 1 : -1)
    loops->items[from] = loops->items[from < to ? from + 1 : from - 1];
  loops->items[to] = loop;
}

void arraySortLoops(const ArrayNest *nest, ArrayLoops *loops) {
  for (size_t i = 1; i < loops->count; i++) {
    size_t place = i;
    for (size_t j = i; j--;) {
      double vote = compareLoops(nest, loops->items[i], loops->items[j]);
      if (vote < 0)
        break;
      place = vote > 0 ? j : place;
    }
    moveLoop(loops, i, place);
  }
}

static bool walkAsOne(const ArrayNest *nest, const ArrayLoop *outer, const ArrayLoop *inner) {
  FX_EACH (expr, nest->exprs) {
    FxSize big, small;
    if (!arrayStride(nest, (*expr)->size, outer, &big) ||
        !arrayStride(nest, (*expr)->size, inner, &small) ||
        !fxSizeEqual(big, fxSizeMul(small, inner->extent)))
      return false;
  }
  return true;
}

static void mergeNeighbours(ArrayNest *nest, ArrayLoops *loops) {
  for (size_t i = loops->count; i-- > 1;) {
    ArrayLoop *outer = loops->items[i - 1], *inner = loops->items[i];
    if (!walkAsOne(nest, outer, inner))
      continue;
    inner->extent = fxSizeMul(inner->extent, outer->extent);
    nest->merged |= outer->bit;
    moveLoop(loops, i - 1, --loops->count);
  }
}

void arrayMergeLoops(ArrayNest *nest) {
  for (size_t group = 0; group < ARRAY_GROUPS; group++)
    mergeNeighbours(nest, &nest->groups[group]);
  FX_EACH (expr, nest->exprs)
    if ((*expr)->op == ARRAY_REDUCE) {
      arraySortLoops(nest, (*expr)->loops);
      mergeNeighbours(nest, (*expr)->loops);
    }
}

void arrayMoveInside(ArrayLoops *loops, ArrayLoopSet set) {
  for (size_t i = loops->count, end = loops->count; i--;)
    if (loops->items[i]->bit & set)
      moveLoop(loops, i, --end);
}
