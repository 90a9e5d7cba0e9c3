// Decides which loops of a nest threads share, and which one runs in vectors.
#include "targets/cpu/schedule/arrange.h"

#include "targets/cpu/plan.h"

// Threads share the outer loops of a map that have at least this many positions.
static constexpr double sharedPositions = 256;
// A processor waits for one store's line after another, unless they are fetched some way ahead.
static constexpr int64_t storesAhead = 128;
// Narrower strips of rows would not pay for reading the indices again.
static constexpr int64_t stripWidth = 64;

static ArrayLoop *vectorize(ArrayNest *nest, const CpuMachine *machine, ArrayLoopSet candidates) {
  ArrayLoop *chosen = cpuVectorize(nest, machine, candidates);
  FX_EACH (expr, nest->exprs)
    for (size_t i = 0; (*expr)->loops && i < (*expr)->loops->count; i++)
      if ((*expr)->loops->items[i]->width > 1)
        arrayMoveInside((*expr)->loops, (*expr)->loops->items[i]->bit);
  return chosen;
}

// Both add levels for the loops of `group` from `begin` up to `end`.
static void addRange(ArrayNest *nest, ArrayGroup group, size_t begin, size_t end, int64_t granule) {
  ArrayLevel level = {nest->groups[group].items + begin, end - begin, group, granule};
  if (level.count)
    FX_PUSH(nest->graph->arena, nest->levels, level);
}

static void addWholeLoops(ArrayNest *nest, ArrayGroup group, size_t begin, size_t end) {
  for (size_t i = begin; i < end; i++)
    FX_PUSH(nest->graph->arena, nest->levels,
            (ArrayLevel){&nest->groups[group].items[i], 1, ARRAY_GROUPS});
}

static ArrayLoopSet innermost(const ArrayLoops *loops) {
  return loops->count ? arrayInnermost(loops)->bit : 0;
}

// Lanes may be stored together only if they cannot meet, and pay only if they lie side by side.
static ArrayLoopSet vectorOfScatter(const ArrayNest *nest) {
  const ArrayLoops *loops = &nest->groups[ARRAY_BATCH];
  bool isDense = loops->count && arrayIsContiguous(nest, nest->root->size, arrayInnermost(loops));
  return isDense ? innermost(loops) : 0;
}

void cpuArrangeMap(ArrayNest *nest, const CpuMachine *machine, ArrayLoopSet ordered) {
  ArrayLoops *loops = &nest->groups[ARRAY_BATCH];
  arrayMergeLoops(nest);
  ArrayLoopSet candidates = ordered ? vectorOfScatter(nest) : arrayLoopSet(loops);
  ArrayLoopSet outer = arrayLoopSet(loops);
  if (ordered)
    outer &= ordered & nest->merged ? 0 : ~(ordered | candidates);
  const ArrayLoop *vector = vectorize(nest, machine, candidates);
  arrayMoveInside(loops, vector ? vector->bit : 0);
  nest->ahead.loop = vector;
  nest->ahead.steps = storesAhead;
  FX_EACH (expr, nest->exprs)
    if ((*expr)->loops) {
      outer &= (*expr)->uses;
      nest->ahead.loop = nullptr;
    }
  arrayMoveInside(loops, ~outer);
  if (nest->ahead.loop && loops->count > 1 && nest->bindings.count)
    nest->ahead.rows = loops->items[loops->count - 2];
  if (ordered) // What lies past a row is not what a scatter stores next.
    nest->ahead.loop = nullptr;

  size_t shared = 0;
  for (double positions = 1;
       shared < loops->count && loops->items[shared]->bit & outer && positions < sharedPositions;)
    positions *= arrayEstimate(loops->items[shared++]->extent);
  // Threads can take strips of the rows that a scatter adds, each going through all in order.
  if (ordered && !shared && vector && !(vector->bit & ordered) && !(ordered & nest->merged)) {
    addWholeLoops(nest, ARRAY_BATCH, 0, loops->count - 1);
    addRange(nest, ARRAY_BATCH, loops->count - 1, loops->count, stripWidth);
    return;
  }
  addRange(nest, ARRAY_BATCH, 0, shared, shared ? loops->items[shared - 1]->width : 1);
  addWholeLoops(nest, ARRAY_BATCH, shared, loops->count);
  if (!ordered)
    cpuJamLoops(nest);
}

void cpuArrangeRows(ArrayNest *nest, const CpuMachine *machine) {
  ArrayLoops *loops = &nest->groups[ARRAY_BATCH];
  loops->items[1]->width = cpuLanes(machine, FX_F32);
  addRange(nest, ARRAY_BATCH, 0, 1, 1);
  addWholeLoops(nest, ARRAY_BATCH, 1, loops->count);
}

bool cpuArrangeBlock(ArrayNest *nest, const CpuMachine *machine, int64_t laneGranule,
                     int64_t rowGranule) {
  ArrayLoops *rows = &nest->groups[ARRAY_ROWS], *lanes = &nest->groups[ARRAY_LANES];
  arrayMergeLoops(nest);
  ArrayLoop *vector = vectorize(
      nest, machine, innermost(lanes) | (rowGranule ? innermost(rows) : arrayLoopSet(rows)));
  bool hasVectorRows = vector && vector->bit & arrayLoopSet(rows), areRowsInside = hasVectorRows;
  if (vector)
    vector->width = cpuMin(vector->width, cpuLanes(machine, FX_F32));

  // Packing windows: with the channels innermost, the edge masks and the runs of lanes stay put.
  const ArrayLoop *longest = vector;
  if (!rowGranule && !hasVectorRows && lanes->count > 1 && rows->count) {
    longest = rows->items[0];
    areRowsInside = arrayEstimate(longest->extent) >= 8;
  }
  if (!rowGranule && areRowsInside)
    arrayMoveInside(rows, longest->bit);

  // An epilogue fetches for its next call.
  if (rowGranule && rows->count)
    nest->ahead = (typeof(nest->ahead)){arrayInnermost(rows), cpuRowGroup, true};

  addRange(nest, ARRAY_BATCH, 0, nest->groups[ARRAY_BATCH].count, 1);
  if (areRowsInside)
    addRange(nest, ARRAY_LANES, 0, lanes->count, laneGranule);
  if (rowGranule)
    addRange(nest, ARRAY_ROWS, 0, rows->count, hasVectorRows ? rowGranule : 1);
  else
    addWholeLoops(nest, ARRAY_ROWS, 0, rows->count);
  if (!areRowsInside)
    addRange(nest, ARRAY_LANES, 0, lanes->count, laneGranule);
  cpuJamLoops(nest);
  return hasVectorRows;
}
