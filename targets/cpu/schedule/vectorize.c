// Chooses which loops run in vectors, by an estimate of the instructions that each choice takes.
#include "targets/cpu/plan.h"
#include "targets/cpu/schedule/arrange.h"

#include <math.h>

// In instructions: one lane of a gather or scatter, and folding a vector into a scalar.
static constexpr double laneCost = 2.5;
static constexpr double foldCost = 10;
static constexpr int64_t jammedSteps = 3;
// Outside these limits, jamming a loop gains too little for the time that it takes to compile.
static constexpr double mostJammedCost = 48;
static constexpr double leastJammedPositions = 2048;

typedef struct Costs {
  ArrayNest *nest;
  // For each expression: its cost in scalars, and then with each loop in vectors.
  double (*table)[arrayMostLoops + 1];
} Costs;

static double scalarCost(const ArrayExpr *expr) {
  return arrayIsElementwise(expr->op) ? arrayOpcodeCost(expr->op) : expr->op != ARRAY_CONSTANT;
}

static double vectorCost(const ArrayNest *nest, const CpuMachine *machine, const ArrayExpr *expr,
                         const ArrayLoop *loop) {
  double extent = fmax(arrayEstimate(loop->extent), 1);
  double vectors = ceil(extent / (double)cpuLanes(machine, FX_F32)) / extent;
  FxSize stride;
  if (!arrayIsAccess(expr))
    return scalarCost(expr) * vectors;
  if (!arrayStride(nest, expr->size, loop, &stride) || stride.terms || stride.constant < -1 ||
      stride.constant > (expr->op == ARRAY_LOAD ? cpuWidestShuffle : 1))
    return laneCost;
  return vectors * (stride.constant == 1 ? 1 : 2 * fmax(1, (double)stride.constant));
}

static double iterations(const ArrayNest *nest, ArrayLoopSet loops) {
  double count = 1;
  for (size_t i = 0; i < nest->loopCount; i++)
    if (loops & ~nest->merged & nest->loops[i].bit)
      count *= arrayEstimate(nest->loops[i].extent);
  return count;
}

// The loops that the work of `expr` is repeated over.
static ArrayLoopSet span(const ArrayExpr *expr) {
  return expr->uses | (expr->loops ? arrayLoopSet(expr->loops) : 0);
}

static double total(const Costs *costs, ArrayLoopSet vectors) {
  double sum = 0;
  FX_EACH (expr, costs->nest->exprs) {
    ArrayLoopSet used = span(*expr) & vectors;
    sum += costs->table[(*expr)->id][used ? __builtin_ctzll(used) + 1 : 0];
  }
  return sum;
}

// Adds to `vectors` the best loop of each reduction that is not in vectors already.
static ArrayLoopSet withReductions(const Costs *costs, ArrayLoopSet vectors) {
  for (size_t i = costs->nest->exprs.count; i--;) {
    const ArrayExpr *expr = costs->nest->exprs.items[i];
    if (expr->op != ARRAY_REDUCE || expr->uses & vectors)
      continue;
    ArrayLoopSet best = vectors;
    for (size_t j = 0; j < expr->loops->count; j++) {
      ArrayLoopSet tried = vectors | expr->loops->items[j]->bit;
      best = total(costs, tried) <= total(costs, best) ? tried : best;
    }
    vectors = best;
  }
  return vectors;
}

static Costs tabulate(ArrayNest *nest, const CpuMachine *machine) {
  Costs costs = {nest, fxArenaAllocate(nest->graph->arena, nest->exprs.count, sizeof *costs.table)};
  FX_EACH (item, nest->exprs) {
    const ArrayExpr *expr = *item;
    double count = iterations(nest, span(expr)), *row = costs.table[expr->id];
    row[0] = count * scalarCost(expr);
    for (size_t i = 0; i < nest->loopCount; i++) {
      const ArrayLoop *loop = &nest->loops[i];
      if (span(expr) & ~nest->merged & loop->bit)
        row[i + 1] = count * vectorCost(nest, machine, expr, loop) +
                     (expr->uses & loop->bit ? 0 : foldCost * iterations(nest, expr->uses));
    }
  }
  return costs;
}

static int64_t chooseWidth(const ArrayNest *nest, const CpuMachine *machine,
                           const ArrayLoop *loop) {
  int64_t width = cpuLanes(machine, FX_F32);
  double extent = arrayEstimate(loop->extent);
  // Several accumulators hide the latency of a reduction's chain.
  bool isChained = false;
  FX_EACH (expr, nest->exprs)
    isChained |= (*expr)->loops && span(*expr) & loop->bit;
  for (int i = 0; isChained && i < 2 && extent >= 4.0 * (i + 1) * (double)width; i++)
    width *= 2;
  while (!loop->extent.terms && width > 4 && extent <= (double)width / 2)
    width /= 2;
  return width;
}

ArrayLoop *cpuVectorize(ArrayNest *nest, const CpuMachine *machine, ArrayLoopSet candidates) {
  Costs costs = tabulate(nest, machine);
  ArrayLoopSet best = withReductions(&costs, 0);
  for (size_t i = 0; i < nest->loopCount; i++) {
    if (!(candidates & ~nest->merged & nest->loops[i].bit))
      continue;
    ArrayLoopSet tried = withReductions(&costs, nest->loops[i].bit);
    best = total(&costs, tried) <= total(&costs, best) ? tried : best;
  }
  ArrayLoop *chosen = nullptr;
  for (size_t i = 0; i < nest->loopCount; i++) {
    ArrayLoop *loop = &nest->loops[i];
    loop->width = best & loop->bit ? chooseWidth(nest, machine, loop) : 1;
    chosen = best & candidates & loop->bit ? loop : chosen;
  }
  return chosen;
}

static void jam(const ArrayNest *nest, ArrayLoop *loop, const ArrayExpr *owner) {
  double cost = 0;
  bool hasFunction = false;
  FX_EACH (item, nest->exprs) {
    const ArrayExpr *expr = *item;
    if (!(expr->uses & loop->bit))
      continue;
    if (expr->loops && expr != owner)
      return;
    cost += scalarCost(expr);
    hasFunction |= expr->op <= ARRAY_REM && expr->dtype != FX_F64;
  }
  if (hasFunction && cost <= mostJammedCost && iterations(nest, ~0ULL) >= leastJammedPositions &&
      arrayEstimate(loop->extent) >= (double)(jammedSteps * loop->width))
    loop->jam = jammedSteps;
}

void cpuJamLoops(ArrayNest *nest) {
  if (nest->levels.count) {
    const ArrayLevel *last = &nest->levels.items[nest->levels.count - 1];
    jam(nest, last->loops[last->count - 1], nullptr);
  }
  // The reductions of a map have wide vectors instead.
  if (!nest->groups[ARRAY_LANES].count)
    return;
  FX_EACH (expr, nest->exprs)
    if ((*expr)->op == ARRAY_REDUCE && (*expr)->loops->count)
      jam(nest, arrayInnermost((*expr)->loops), *expr);
}

FxSize cpuCycles(const ArrayNest *nest, const CpuMachine *machine) {
  // The work at the deepest point, times how often the nest gets there.
  ArrayLoopSet deepest = 0;
  double cost = 0;
  FX_EACH (expr, nest->exprs) {
    if (iterations(nest, span(*expr)) > iterations(nest, deepest))
      deepest = span(*expr);
    cost += scalarCost(*expr) * iterations(nest, span(*expr));
  }
  FxSize cycles = fxNumber((int64_t)ceil(cost / fmax(iterations(nest, deepest), 1)));
  int64_t lanes = 1;
  for (size_t i = 0; i < nest->loopCount; i++)
    if (deepest & ~nest->merged & nest->loops[i].bit) {
      cycles = fxSizeMul(cycles, nest->loops[i].extent);
      lanes = cpuMax(lanes, cpuMin(nest->loops[i].width, cpuLanes(machine, FX_F32)));
    }
  return fxSizeFloorDiv(cycles, fxNumber(lanes));
}
