// Puts the loops of a nest in order, and merges those that walk memory as one.
#include "targets/cpu/schedule/nest.h"

#include <string.h>

// Threads share the outer loops of a map that have at least this many positions.
static constexpr double sharedPositions = 256;

// Positive if the accesses that move with both loops mostly take longer steps along `a`.
static double compareLoops(const CpuNest *nest, const CpuLoop *a, const CpuLoop *b) {
  double vote = 0;
  FX_EACH (item, nest->exprs) {
    const CpuExpr *expr = *item;
    FxSize alongA, alongB;
    if (!cpuIsAccess(expr) || !cpuStride(nest, expr->size, a, &alongA) ||
        !cpuStride(nest, expr->size, b, &alongB) || fxSizeIs(alongA, 0) || fxSizeIs(alongB, 0))
      continue;
    double difference = cpuEstimate(alongA) - cpuEstimate(alongB);
    vote += (difference > 0) - (difference < 0);
  }
  return vote;
}

static void moveLoop(CpuLoops *loops, size_t from, size_t to) {
  CpuLoop *loop = loops->items[from];
  for (; from != to; from += from < to ? 1 : -1)
    loops->items[from] = loops->items[from < to ? from + 1 : from - 1];
  loops->items[to] = loop;
}

void cpuSortLoops(const CpuNest *nest, CpuLoops *loops) {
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

static bool walkAsOne(const CpuNest *nest, const CpuLoop *outer, const CpuLoop *inner) {
  FX_EACH (expr, nest->exprs) {
    FxSize big, small;
    if (!cpuStride(nest, (*expr)->size, outer, &big) ||
        !cpuStride(nest, (*expr)->size, inner, &small) ||
        !fxSizeEqual(big, fxSizeMul(small, inner->extent)))
      return false;
  }
  return true;
}

static void mergeNeighbours(CpuNest *nest, CpuLoops *loops) {
  for (size_t i = loops->count; i-- > 1;) {
    CpuLoop *outer = loops->items[i - 1], *inner = loops->items[i];
    if (!walkAsOne(nest, outer, inner))
      continue;
    inner->extent = fxSizeMul(inner->extent, outer->extent);
    nest->merged |= outer->bit;
    moveLoop(loops, i - 1, --loops->count);
  }
}

void cpuMergeLoops(CpuNest *nest) {
  for (size_t group = 0; group < CPU_GROUPS; group++)
    mergeNeighbours(nest, &nest->groups[group]);
  FX_EACH (expr, nest->exprs)
    if ((*expr)->op == CPU_REDUCE) {
      cpuSortLoops(nest, (*expr)->loops);
      mergeNeighbours(nest, (*expr)->loops);
    }
}

// Moves the loops in `set` to the end, in their order.
static void moveInside(CpuLoops *loops, CpuLoopSet set) {
  for (size_t i = loops->count, end = loops->count; i--;)
    if (loops->items[i]->bit & set)
      moveLoop(loops, i, --end);
}

static CpuLoop *vectorize(CpuNest *nest, CpuLoopSet candidates) {
  CpuLoop *chosen = cpuVectorize(nest, candidates);
  FX_EACH (expr, nest->exprs)
    for (size_t i = 0; (*expr)->loops && i < (*expr)->loops->count; i++)
      if ((*expr)->loops->items[i]->width > 1)
        moveInside((*expr)->loops, (*expr)->loops->items[i]->bit);
  return chosen;
}

static void addRange(CpuNest *nest, CpuGroup group, size_t count, int64_t granule) {
  CpuLevel level = {nest->groups[group].items, count, group, granule};
  if (count)
    FX_PUSH(nest->graph->arena, nest->levels, level);
}

static void addWholeLoops(CpuNest *nest, const CpuLoops *loops, size_t first) {
  for (size_t i = first; i < loops->count; i++)
    FX_PUSH(nest->graph->arena, nest->levels, (CpuLevel){&loops->items[i], 1, CPU_GROUPS});
}

static CpuLoopSet innermost(const CpuLoops *loops) {
  return loops->count ? loops->items[loops->count - 1]->bit : 0;
}

void cpuArrangeMap(CpuNest *nest, bool isOrdered) {
  CpuLoops *loops = &nest->groups[CPU_BATCH];
  cpuMergeLoops(nest);
  CpuLoopSet candidates = cpuLoopSet(loops), outer = candidates;
  if (isOrdered) {
    // Lanes may be stored together only if they cannot meet.
    FxSize stride;
    bool isApart = loops->count &&
                   cpuStride(nest, nest->root->size, loops->items[loops->count - 1], &stride) &&
                   !fxSizeIs(stride, 0);
    candidates = isApart ? innermost(loops) : 0;
    outer = 0;
  }
  const CpuLoop *vector = vectorize(nest, candidates);
  moveInside(loops, vector ? vector->bit : 0);
  FX_EACH (expr, nest->exprs)
    outer &= (*expr)->loops ? (*expr)->uses : outer;
  moveInside(loops, ~outer);

  size_t shared = 0;
  for (double positions = 1;
       shared < loops->count && loops->items[shared]->bit & outer && positions < sharedPositions;)
    positions *= cpuEstimate(loops->items[shared++]->extent);
  addRange(nest, CPU_BATCH, shared, shared ? loops->items[shared - 1]->width : 1);
  addWholeLoops(nest, loops, shared);
}

void cpuArrangeRows(CpuNest *nest) {
  CpuLoops *loops = &nest->groups[CPU_BATCH];
  loops->items[1]->width = cpuLanes(nest->machine, FX_F32);
  addRange(nest, CPU_BATCH, 1, 1);
  addWholeLoops(nest, loops, 1);
}

bool cpuArrangeBlock(CpuNest *nest, int64_t laneGranule, int64_t rowGranule) {
  CpuLoops *rows = &nest->groups[CPU_ROWS], *lanes = &nest->groups[CPU_LANES];
  cpuMergeLoops(nest);
  CpuLoop *vector =
      vectorize(nest, innermost(lanes) | (rowGranule ? innermost(rows) : cpuLoopSet(rows)));
  bool hasVectorRows = vector && vector->bit & cpuLoopSet(rows), areRowsInside = hasVectorRows;
  if (vector)
    vector->width = cpuMin(vector->width, cpuLanes(nest->machine, FX_F32));

  // Packing windows: with the channels innermost, the edge masks and the runs of lanes stay put.
  const CpuLoop *longest = vector;
  if (!rowGranule && !hasVectorRows && lanes->count > 1 && rows->count) {
    longest = rows->items[0];
    areRowsInside = cpuEstimate(longest->extent) >= 8;
  }
  if (!rowGranule && areRowsInside)
    moveInside(rows, longest->bit);

  addRange(nest, CPU_BATCH, nest->groups[CPU_BATCH].count, 1);
  if (areRowsInside)
    addRange(nest, CPU_LANES, lanes->count, laneGranule);
  if (rowGranule)
    addRange(nest, CPU_ROWS, rows->count, hasVectorRows ? rowGranule : 1);
  else
    addWholeLoops(nest, rows, 0);
  if (!areRowsInside)
    addRange(nest, CPU_LANES, lanes->count, laneGranule);
  return hasVectorRows;
}
