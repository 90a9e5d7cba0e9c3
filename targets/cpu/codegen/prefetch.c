// Has a nest fetch memory before it needs it, where the processor would not do so by itself.
#include "targets/cpu/codegen/scope.h"

// A row that an index picks is fetched this many steps before, as far as `rowBytes`. Further along
// it, the processor follows.
static constexpr int64_t rowsAhead = 8;
static constexpr int64_t rowBytes = 512;

void cpuFetchAhead(CpuScope *scope, const ArrayExpr *access, Value first, bool isLoad) {
  auto ahead = scope->nest->ahead;
  FxSize step;
  if (!ahead.loop || access->buffer < 0 || (isLoad && !ahead.fetchesLoads) ||
      !arrayStride(scope->nest, access->size, ahead.loop, &step) || fxSizeIs(step, 0))
    return;
  Value distance = cpuSize(scope, fxSizeMul(step, fxNumber(ahead.steps)));
  cpuPrefetch(scope->e, cpuElement(scope->e, access->dtype, first, distance),
              isLoad ? CPU_FOR_READING : CPU_FOR_WRITING);
}

static bool readsPickedRows(const ArrayNest *nest, const ArrayExpr *expr, const ArrayLoop *lanes) {
  return expr->op == ARRAY_LOAD && !arrayStride(nest, expr->size, nest->ahead.rows, &(FxSize){}) &&
         arrayIsContiguous(nest, expr->size, lanes);
}

// The scope of a later step of `loop`, or of its last. That step will be run too, so whatever fails
// in computing its indices would fail anyway.
static CpuScope lookAhead(CpuScope *scope, const ArrayLoop *loop) {
  CpuEmitter *e = scope->e;
  const ArrayNest *nest = scope->nest;
  Value last = cpuSize(scope, fxSizeSub(loop->extent, fxNumber(1)));
  CpuScope later = {e,
                    nest,
                    scope->buffers,
                    scope->entry,
                    .bound = scope->bound,
                    .values = FX_NEW(nest->graph->arena, Value, nest->exprs.count),
                    .aimed = FX_NEW(nest->graph->arena, Value, nest->exprs.count)};
  for (size_t i = 0; i < nest->loopCount; i++)
    later.indices[i] = scope->bound & nest->loops[i].bit ? scope->indices[i] : cpuIndex(e, 0);
  Value *index = &later.indices[loop - nest->loops];
  *index = cpuIntrinsic(e, "llvm.smin", cpuOp(e, LLVMAdd, *index, cpuIndex(e, rowsAhead)), last,
                        nullptr);
  return later;
}

void cpuFetchRows(CpuScope *scope, const ArrayLoop *lanes, Value begin) {
  const ArrayNest *nest = scope->nest;
  CpuScope later = {};
  FX_EACH (expr, nest->exprs) {
    if (!nest->ahead.rows || !readsPickedRows(nest, *expr, lanes))
      continue;
    later = later.e ? later : lookAhead(scope, nest->ahead.rows);
    later.indices[lanes - nest->loops] = begin;
    Value row = cpuFirstElement(&later, *expr);
    double bytes = arrayEstimate(lanes->extent) * (double)fxDtypeBytes((*expr)->dtype);
    for (int64_t at = 0; at < rowBytes && (double)at < bytes; at += cpuCacheLine)
      cpuPrefetch(scope->e, cpuAdvance(scope->e, row, cpuIndex(scope->e, at)), CPU_FOR_READING);
  }
}
