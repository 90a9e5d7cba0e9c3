// Chooses which loops run in vectors, by an estimate of the instructions that each choice takes.
#include "targets/cpu/schedule/nest.h"

#include <math.h>

// In instructions: one lane of a gather or scatter, and folding a vector into a scalar.
static constexpr double laneCost = 2.5;
static constexpr double foldCost = 10;

typedef struct Costs {
  CpuNest *nest;
  // For each expression: its cost in scalars, and then with each loop in vectors.
  double (*table)[cpuMostLoops + 1];
} Costs;

static double scalarCost(const CpuExpr *expr) {
  return cpuIsElementwise(expr->op) ? cpuOpcodeCost(expr->op) : expr->op != CPU_CONSTANT;
}

static double vectorCost(const CpuNest *nest, const CpuExpr *expr, const CpuLoop *loop) {
  double extent = fmax(cpuEstimate(loop->extent), 1);
  double vectors = ceil(extent / (double)cpuLanes(nest->machine, FX_F32)) / extent;
  FxSize stride;
  if (!cpuIsAccess(expr))
    return scalarCost(expr) * vectors;
  if (!cpuStride(nest, expr->size, loop, &stride) || stride.terms || stride.constant < -1 ||
      stride.constant > (expr->op == CPU_LOAD ? cpuWidestShuffle : 1))
    return laneCost;
  return vectors * (stride.constant == 1 ? 1 : 2 * fmax(1, (double)stride.constant));
}

static double iterations(const CpuNest *nest, CpuLoopSet loops) {
  double count = 1;
  for (size_t i = 0; i < nest->loopCount; i++)
    if (loops & ~nest->merged & nest->loops[i].bit)
      count *= cpuEstimate(nest->loops[i].extent);
  return count;
}

// The loops that the work of `expr` is repeated over.
static CpuLoopSet span(const CpuExpr *expr) {
  return expr->uses | (expr->loops ? cpuLoopSet(expr->loops) : 0);
}

static double total(const Costs *costs, CpuLoopSet vectors) {
  double sum = 0;
  FX_EACH (expr, costs->nest->exprs) {
    CpuLoopSet used = span(*expr) & vectors;
    sum += costs->table[(*expr)->id][used ? __builtin_ctzll(used) + 1 : 0];
  }
  return sum;
}

// Adds to `vectors` the best loop of each reduction that is not in vectors already.
static CpuLoopSet withReductions(const Costs *costs, CpuLoopSet vectors) {
  for (size_t i = costs->nest->exprs.count; i--;) {
    const CpuExpr *expr = costs->nest->exprs.items[i];
    if (expr->op != CPU_REDUCE || expr->uses & vectors)
      continue;
    CpuLoopSet best = vectors;
    for (size_t j = 0; j < expr->loops->count; j++) {
      CpuLoopSet tried = vectors | expr->loops->items[j]->bit;
      best = total(costs, tried) <= total(costs, best) ? tried : best;
    }
    vectors = best;
  }
  return vectors;
}

static Costs tabulate(CpuNest *nest) {
  Costs costs = {nest, fxArenaAllocate(nest->graph->arena, nest->exprs.count, sizeof *costs.table)};
  FX_EACH (item, nest->exprs) {
    const CpuExpr *expr = *item;
    double count = iterations(nest, span(expr)), *row = costs.table[expr->id];
    row[0] = count * scalarCost(expr);
    for (size_t i = 0; i < nest->loopCount; i++) {
      const CpuLoop *loop = &nest->loops[i];
      if (span(expr) & ~nest->merged & loop->bit)
        row[i + 1] = count * vectorCost(nest, expr, loop) +
                     (expr->uses & loop->bit ? 0 : foldCost * iterations(nest, expr->uses));
    }
  }
  return costs;
}

static int64_t chooseWidth(const CpuNest *nest, const CpuLoop *loop) {
  int64_t width = cpuLanes(nest->machine, FX_F32);
  double extent = cpuEstimate(loop->extent);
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

CpuLoop *cpuVectorize(CpuNest *nest, CpuLoopSet candidates) {
  Costs costs = tabulate(nest);
  CpuLoopSet best = withReductions(&costs, 0);
  for (size_t i = 0; i < nest->loopCount; i++) {
    if (!(candidates & ~nest->merged & nest->loops[i].bit))
      continue;
    CpuLoopSet tried = withReductions(&costs, nest->loops[i].bit);
    best = total(&costs, tried) <= total(&costs, best) ? tried : best;
  }
  CpuLoop *chosen = nullptr;
  for (size_t i = 0; i < nest->loopCount; i++) {
    CpuLoop *loop = &nest->loops[i];
    loop->width = best & loop->bit ? chooseWidth(nest, loop) : 1;
    chosen = best & candidates & loop->bit ? loop : chosen;
  }
  return chosen;
}

FxSize cpuCycles(const CpuNest *nest) {
  // The work at the deepest point, times how often the nest gets there.
  CpuLoopSet deepest = 0;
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
      lanes = cpuMax(lanes, cpuMin(nest->loops[i].width, cpuLanes(nest->machine, FX_F32)));
    }
  return fxSizeFloorDiv(cycles, fxNumber(lanes));
}
