// Emits the loops of a nest, and before each one whatever does not depend on it.
#include "targets/cpu/codegen/scope.h"

// The levels that are left to emit, and what goes inside them.
typedef struct Inside {
  const ArrayLevel *levels;
  size_t count;
  const ArrayExpr *expr, *reduction; // A reduction combines the values of `expr` into `total`.
  Value *total;
} Inside;

static void emitLevels(CpuScope *scope, Inside inside);

static void hoist(CpuScope *scope, const ArrayExpr *expr) {
  if (!expr || scope->values[expr->id] || scope->visits[expr->id] == scope->visit)
    return;
  scope->visits[expr->id] = scope->visit;
  if (!(expr->uses & ~scope->bound)) {
    cpuValue(scope, expr);
    return;
  }
  for (size_t i = 0; i < FX_COUNT(expr->operands); i++)
    hoist(scope, expr->operands[i]);
}

static void hoistFrom(CpuScope *scope, const ArrayExpr *expr) {
  scope->visit++;
  hoist(scope, expr);
}

// Sums of halves are kept in f32 and rounded at the end.
static Value combine(CpuEmitter *e, const ArrayExpr *reduction, Value total, Value value) {
  if (reduction->combine == ARRAY_GT)
    return cpuChoose(e, cpuCompareReal(e, LLVMRealOGT, value, total), value, total);
  FxDtype dtype = reduction->operands[0]->dtype;
  dtype = dtype == FX_F16 || dtype == FX_BF16 ? FX_F32 : dtype;
  return cpuArithmetic(e, reduction->combine, dtype, total, value, nullptr);
}

static Value finish(CpuEmitter *e, const ArrayExpr *reduction, Value total) {
  FxDtype dtype = reduction->operands[0]->dtype;
  total = cpuRound(e, dtype, total);
  return dtype == reduction->dtype ? total : cpuEmitCast(e, dtype, reduction->dtype, total);
}

static void emitInnermost(CpuScope *scope, Inside inside) {
  CpuEmitter *e = scope->e;
  CpuStretch stretch = cpuBeginStretch(e);
  Value value = cpuValue(scope, inside.expr);
  if (scope->nest->interleavesStores)
    cpuInterleave(e, stretch);
  const ArrayExpr *reduction = inside.reduction;
  if (!reduction)
    return;
  Value total = combine(e, reduction, *inside.total, value);
  bool isFolded = scope->mask && !(reduction->uses & scope->vector->bit);
  *inside.total = isFolded ? cpuChoose(e, scope->mask, total, *inside.total) : total;
  if (reduction->op == ARRAY_SCAN)
    cpuEmitStore(scope, reduction, finish(e, reduction, total), nullptr);
}

typedef struct Mark {
  ArrayLoopSet bound;
  size_t computed;
} Mark;

static Mark mark(const CpuScope *scope) { return (Mark){scope->bound, scope->computed.count}; }

static void forget(CpuScope *scope, Mark since) {
  scope->bound = since.bound;
  while (scope->computed.count > since.computed)
    scope->values[scope->computed.items[--scope->computed.count]] = nullptr;
}

static void bind(CpuScope *scope, const ArrayLoop *loop, Value index) {
  scope->bound |= loop->bit;
  scope->indices[loop - scope->nest->loops] = index;
}

// One step of `loop`. If `end` is given, lanes from there on are masked.
static void emitStep(CpuScope *scope, const ArrayLoop *loop, Value index, Value end,
                     Inside inside) {
  Mark before = mark(scope);
  bind(scope, loop, index);
  if (loop->width > 1) {
    scope->vector = loop;
    scope->mask =
        end ? cpuFirstLanes(scope->e, cpuOp(scope->e, LLVMSub, end, index), loop->width) : nullptr;
  }
  emitLevels(scope, inside);
  if (loop->width > 1) {
    scope->vector = nullptr;
    scope->mask = nullptr;
  }
  forget(scope, before);
}

static void emitSteps(CpuScope *scope, const ArrayLoop *loop, Value begin, Value end, bool isMasked,
                      Inside inside) {
  CpuFor steps = cpuBeginFor(scope->e, begin, end, inside.total, inside.total != nullptr);
  emitStep(scope, loop, steps.index, isMasked ? end : nullptr, inside);
  cpuEndFor(scope->e, &steps, cpuIndex(scope->e, loop->width));
}

// Takes whole steps, `loop->jam` at a time, and returns where those that are left begin.
static Value emitJammedSteps(CpuScope *scope, const ArrayLoop *loop, Value begin, Value end,
                             Inside inside) {
  CpuEmitter *e = scope->e;
  Value stride = cpuIndex(e, loop->jam * loop->width);
  end = cpuOp(e, LLVMSub, end, cpuOp(e, LLVMURem, cpuOp(e, LLVMSub, end, begin), stride));
  CpuFor steps = cpuBeginFor(e, begin, end, inside.total, inside.total != nullptr);
  CpuStretch stretch = cpuBeginStretch(e);
  for (int64_t i = 0; i < loop->jam; i++)
    emitStep(scope, loop, cpuOp(e, LLVMAdd, steps.index, cpuIndex(e, i * loop->width)), nullptr,
             inside);
  cpuInterleave(e, stretch);
  cpuEndFor(e, &steps, stride);
  return end;
}

// `isWhole` promises that the range is a whole number of vectors.
static void emitLoop(CpuScope *scope, const ArrayLoop *loop, Value begin, Value end, bool isWhole,
                     Inside inside) {
  CpuEmitter *e = scope->e;
  hoistFrom(scope, inside.expr);
  if (loop->width > 1) {
    cpuFetchRows(scope, loop, begin);
    cpuAimGuardedLoads(scope, loop);
  }
  if (loop->jam > 1)
    begin = emitJammedSteps(scope, loop, begin, end, inside);
  if (!loop->extent.terms && loop->extent.constant <= loop->width && loop->extent.constant) {
    emitStep(scope, loop, begin, isWhole ? nullptr : end, inside);
  } else if (isWhole || e->machine->hasCheapMasks) {
    emitSteps(scope, loop, begin, end, !isWhole, inside);
  } else {
    Value tail = cpuOp(e, LLVMAnd, cpuOp(e, LLVMSub, end, begin), cpuIndex(e, loop->width - 1));
    Value middle = cpuOp(e, LLVMSub, end, tail);
    emitSteps(scope, loop, begin, middle, false, inside);
    emitSteps(scope, loop, middle, end, true, inside);
  }
}

// Several loops share a range in runs: each run fixes the outer loops and walks the innermost.
static void emitRuns(CpuScope *scope, ArrayLevel level, CpuRange fields, bool isWhole,
                     Inside inside) {
  CpuEmitter *e = scope->e;
  const ArrayLoop *inner = level.loops[level.count - 1];
  Value begin = cpuField(e, fields.begin), end = cpuField(e, fields.end);
  if (level.count == 1) {
    emitLoop(scope, inner, begin, end, isWhole, inside);
    return;
  }
  hoistFrom(scope, inside.expr);
  Mark before = mark(scope);
  CpuFor runs = cpuBeginFor(e, begin, end, nullptr, 0);
  Value extent = cpuSize(scope, inner->extent), first = cpuOp(e, LLVMURem, runs.index, extent);
  Value rest = cpuOp(e, LLVMUDiv, runs.index, extent);
  for (size_t i = level.count - 1; i--;) {
    Value length = cpuSize(scope, level.loops[i]->extent);
    bind(scope, level.loops[i], i ? cpuOp(e, LLVMURem, rest, length) : rest);
    rest = cpuOp(e, LLVMUDiv, rest, length);
  }
  Value last = cpuOp(e, LLVMAdd, first, cpuOp(e, LLVMSub, end, runs.index));
  last = cpuIntrinsic(e, "llvm.smin", last, extent, nullptr);
  emitLoop(scope, inner, first, last, isWhole, inside);
  forget(scope, before);
  cpuEndFor(e, &runs, cpuOp(e, LLVMSub, last, first));
}

static void emitLevels(CpuScope *scope, Inside inside) {
  if (!inside.count) {
    emitInnermost(scope, inside);
    return;
  }
  ArrayLevel level = *inside.levels++;
  inside.count--;
  const ArrayLoop *inner = level.loops[level.count - 1];
  bool isWhole = fxSizeDivides(fxNumber(inner->width), inner->extent, &(FxSize){});
  if (level.range == ARRAY_GROUPS) {
    emitLoop(scope, inner, cpuIndex(scope->e, 0), cpuSize(scope, inner->extent), isWhole, inside);
    return;
  }
  int64_t begin = (int64_t)(offsetof(CpuFrame, ranges) + level.range * sizeof(CpuRange));
  emitRuns(scope, level, (CpuRange){begin, begin + (int64_t)offsetof(CpuRange, end)},
           isWhole && level.granule % inner->width == 0, inside);
}

Value cpuEmitReduction(CpuScope *scope, const ArrayExpr *reduction) {
  CpuEmitter *e = scope->e;
  const ArrayLoops *loops = reduction->loops;
  ArrayLevel levels[arrayMostLoops];
  unsigned folded = 1;
  for (size_t i = 0; i < loops->count; i++) {
    levels[i] = (ArrayLevel){&loops->items[i], 1, ARRAY_GROUPS};
    folded *= loops->items[i]->width;
  }
  FxDtype dtype = reduction->operands[0]->dtype;
  ArrayNode identity =
      arrayIdentity(reduction->combine == ARRAY_GT ? ARRAY_MAX : reduction->combine, dtype);
  Value total = LLVMConstNull(cpuType(e, dtype, scope->vector ? scope->vector->width : folded));
  total =
      fxDtypeIsFloat(dtype) ? cpuReal(total, identity.real) : cpuInteger(total, identity.integer);
  emitLevels(scope, (Inside){levels, loops->count, reduction->operands[0], reduction, &total});

  for (unsigned half = folded / 2; half; half /= 2) {
    Value low = cpuShuffle(e, total, half, 0, 1), high = cpuShuffle(e, total, half, half, 1);
    if (half == 1) {
      low = LLVMBuildExtractElement(e->builder, low, cpuIndex(e, 0), "");
      high = LLVMBuildExtractElement(e->builder, high, cpuIndex(e, 0), "");
    }
    total = combine(e, reduction, low, high);
  }
  return finish(e, reduction, total);
}

static CpuScope openScope(CpuEmitter *e, const ArrayNest *nest) {
  FxArena *arena = nest->graph->arena;
  CpuScope scope = {e,
                    nest,
                    cpuNestBuffers(nest),
                    LLVMGetInsertBlock(e->builder),
                    cpuBlock(e),
                    .values = FX_NEW(arena, Value, nest->exprs.count),
                    .aimed = FX_NEW(arena, Value, nest->exprs.count),
                    .visits = FX_NEW(arena, size_t, nest->exprs.count)};
  for (size_t i = 0; i < nest->loopCount; i++)
    if (nest->merged & nest->loops[i].bit)
      bind(&scope, &nest->loops[i], cpuIndex(e, 0));
  LLVMPositionBuilderAtEnd(e->builder, scope.body);
  return scope;
}

static void closeScope(const CpuScope *scope) {
  LLVMBuilderRef builder = scope->e->builder;
  LLVMBuildRetVoid(builder);
  LLVMPositionBuilderAtEnd(builder, scope->entry);
  LLVMBuildBr(builder, scope->body);
}

void cpuEmitNest(CpuEmitter *e, const ArrayNest *nest) {
  CpuScope scope = openScope(e, nest);
  emitLevels(&scope, (Inside){nest->levels.items, nest->levels.count, nest->root});
  closeScope(&scope);
}

void cpuEmitEpilogue(CpuEmitter *e, const ArrayNest *nest, CpuSums sums) {
  CpuScope scope = openScope(e, nest);
  const ArrayLoop *lanes = *nest->groups[ARRAY_LANES].items;
  size_t sum = 0;
  FX_EACH (expr, nest->exprs)
    sum = (*expr)->op == ARRAY_LOAD && (*expr)->buffer == ~(int64_t)CPU_SUMS ? (*expr)->id : sum;
  hoistFrom(&scope, nest->root);
  scope.vector = lanes;
  for (int64_t unit = 0; unit < sums.units; unit++) {
    Mark beforeUnit = mark(&scope);
    bind(&scope, lanes, cpuOp(e, LLVMAdd, sums.firstLane, cpuIndex(e, unit * lanes->width)));
    hoistFrom(&scope, nest->root);
    CpuStretch stretch = cpuBeginStretch(e);
    for (int64_t row = 0; row < sums.rowCount; row++) {
      Mark beforeRow = mark(&scope);
      bind(&scope, *nest->groups[ARRAY_ROWS].items, sums.rows[row]);
      scope.values[sum] = sums.values[row * sums.units + unit];
      cpuValue(&scope, nest->root);
      scope.values[sum] = nullptr;
      forget(&scope, beforeRow);
    }
    cpuInterleave(e, stretch);
    forget(&scope, beforeUnit);
  }
  closeScope(&scope);
}
