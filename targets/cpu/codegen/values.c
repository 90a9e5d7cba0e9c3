// Emits the expressions of a nest. One is a vector exactly if it uses the vector loop.
#include "targets/cpu/codegen/scope.h"

#include <stdlib.h>

static unsigned widthOf(const CpuScope *scope) { return scope->vector ? scope->vector->width : 1; }

// Moves the builder to the entry block, and returns where it was.
static LLVMBasicBlockRef enterEntry(CpuScope *scope) {
  LLVMBasicBlockRef here = LLVMGetInsertBlock(scope->e->builder);
  LLVMPositionBuilderAtEnd(scope->e->builder, scope->entry);
  return here;
}

static Value readWord(CpuEmitter *e, size_t array, int64_t place) {
  Value word = cpuElement(e, FX_I64, cpuPointerField(e, array), cpuIndex(e, place));
  return cpuRead(e, FX_I64, 1, word, nullptr);
}

static Value readSymbol(CpuScope *scope, const FxAtom *atom) {
  const ArrayGraph *graph = scope->nest->graph;
  void **slot = fxMapSlot(graph->arena, &scope->symbols, atom);
  if (*slot)
    return *slot;
  LLVMBasicBlockRef here = enterEntry(scope);
  if (*atom->name == '@') {
    *slot = cpuField(scope->e,
                     offsetof(CpuFrame, parameters) + (atom->name[1] - '0') * sizeof(int64_t));
  } else {
    int64_t place = 0;
    while (fxSizeAsAtom(graph->sizes[place]) != atom)
      place++;
    *slot = readWord(scope->e, offsetof(CpuFrame, sizes), place);
  }
  LLVMPositionBuilderAtEnd(scope->e->builder, here);
  return *slot;
}

static size_t placeOf(CpuArguments buffers, int64_t buffer) {
  size_t place = 0;
  while (place < buffers.count && buffers.items[place] != buffer)
    place++;
  return place;
}

CpuArguments cpuNestBuffers(const ArrayNest *nest) {
  CpuArguments buffers = {};
  FX_EACH (expr, nest->exprs)
    if (arrayIsAccess(*expr) && (*expr)->buffer >= 0 &&
        placeOf(buffers, (*expr)->buffer) == buffers.count)
      FX_PUSH(nest->graph->arena, buffers, (*expr)->buffer);
  return buffers;
}

static Value readBase(CpuScope *scope, int64_t buffer) {
  CpuEmitter *e = scope->e;
  FxArena *arena = scope->nest->graph->arena;
  void **slot = fxMapSlotBytes(arena, &scope->bases, &buffer, sizeof buffer);
  if (*slot)
    return *slot;
  LLVMBasicBlockRef here = enterEntry(scope);
  if (buffer < 0) {
    *slot = cpuPointerField(e, offsetof(CpuFrame, scratch) + ~buffer * sizeof(char *));
  } else {
    Value number =
        readWord(e, offsetof(CpuFrame, arguments), (int64_t)placeOf(scope->buffers, buffer));
    Value entry = cpuElement(e, FX_I64, cpuPointerField(e, offsetof(CpuFrame, buffers)), number);
    *slot = LLVMBuildLoad2(e->builder, LLVMTypeOf(e->argument), entry, "");
  }
  LLVMPositionBuilderAtEnd(e->builder, here);
  return *slot;
}

static Value emitSize(CpuScope *scope, FxSize size, bool inLanes);

static Value emitSymbol(CpuScope *scope, const FxAtom *atom, bool inLanes) {
  const ArrayNest *nest = scope->nest;
  if (!atom->isIndexed)
    return readSymbol(scope, atom);
  for (size_t i = 0; i < nest->loopCount; i++)
    if (nest->loops[i].atom == atom)
      return inLanes && &nest->loops[i] == scope->vector
                 ? cpuOp(scope->e, LLVMAdd, scope->indices[i],
                         cpuRamp(scope->e, FX_I64, widthOf(scope), 0, 1))
                 : scope->indices[i];
  return cpuValue(scope, fxMapGet(&nest->bindings, atom));
}

static Value emitAtom(CpuScope *scope, const FxAtom *atom, bool inLanes) {
  CpuEmitter *e = scope->e;
  if (atom->kind == FX_SYMBOL)
    return emitSymbol(scope, atom, inLanes);
  Value a = emitSize(scope, atom->left, inLanes);
  Value b = emitSize(scope, atom->right, inLanes);
  if (atom->kind == FX_MIN || atom->kind == FX_MAX)
    return cpuIntrinsic(e, atom->kind == FX_MIN ? "llvm.smin" : "llvm.smax", a, b, nullptr);
  if (atom->right.terms)
    b = cpuIntrinsic(e, "llvm.smax", b, cpuIndex(e, 1), nullptr);
  if (fxSizeAtMost(fxNumber(0), atom->left))
    return cpuOp(e, atom->kind == FX_MOD ? LLVMURem : LLVMUDiv, a, b);
  // For a negative number, the floor of a / b is ~(~a / b).
  Value sign = cpuOp(e, LLVMAShr, a, cpuInteger(a, 63));
  Value quotient = cpuOp(e, LLVMXor, cpuOp(e, LLVMUDiv, cpuOp(e, LLVMXor, a, sign), b), sign);
  return atom->kind == FX_MOD ? cpuOp(e, LLVMSub, a, cpuOp(e, LLVMMul, quotient, b)) : quotient;
}

static Value emitSize(CpuScope *scope, FxSize size, bool inLanes) {
  CpuEmitter *e = scope->e;
  Value sum = nullptr;
  FX_EACH_TERM (term, size) {
    Value product = term->coefficient == 1 ? nullptr : cpuIndex(e, term->coefficient);
    for (size_t i = 0; i < term->count; i++) {
      Value factor = emitAtom(scope, term->factors[i], inLanes);
      if (product && !(LLVMIsNull(product) || LLVMIsNull(factor)))
        product = cpuOp(e, LLVMMul, factor, product);
      else if (!product || LLVMIsNull(factor))
        product = factor;
    }
    if (product && !LLVMIsNull(product))
      sum = sum ? cpuOp(e, LLVMAdd, sum, product) : product;
  }
  Value constant = cpuIndex(e, size.constant);
  return !sum ? constant : size.constant ? cpuOp(e, LLVMAdd, sum, constant) : sum;
}

Value cpuSize(CpuScope *scope, FxSize size) { return emitSize(scope, size, false); }

// Whether the lanes of `size` are a small, known stride apart.
static bool hasLaneStride(const CpuScope *scope, FxSize size, int64_t *stride) {
  constexpr int64_t largest = 1 << 20;
  FxSize along = fxNumber(1);
  if (scope->vector && !arrayStride(scope->nest, size, scope->vector, &along))
    return false;
  *stride = along.constant;
  return !along.terms && llabs(along.constant) < largest;
}

static Value emitWithin(CpuScope *scope, const ArrayExpr *expr) {
  CpuEmitter *e = scope->e;
  constexpr int64_t small = 1 << 29;
  int64_t stride;
  Value limit = cpuSize(scope, expr->limit);
  if (!scope->vector || !hasLaneStride(scope, expr->size, &stride))
    return cpuCompare(e, LLVMIntULT, emitSize(scope, expr->size, true), limit);
  // Lanes of 32 bits take half the instructions, and are enough within `small` of the first.
  LLVMTypeRef i32 = cpuType(e, FX_I32, 1);
  Value ramp = cpuRamp(e, FX_I32, widthOf(scope), 0, stride), first = cpuSize(scope, expr->size);
  if (fxSizeAtMost(fxNumber(-small), expr->size) && fxSizeAtMost(expr->size, fxNumber(small)) &&
      fxSizeAtMost(expr->limit, fxNumber(small))) {
    Value lanes = cpuOp(e, LLVMAdd, LLVMBuildTrunc(e->builder, first, i32, ""), ramp);
    return cpuCompare(e, LLVMIntULT, lanes, LLVMBuildTrunc(e->builder, limit, i32, ""));
  }
  Value inside = nullptr;
  for (int isUpper = 0; isUpper < 2; isUpper++) {
    Value edge = cpuOp(e, LLVMSub, isUpper ? limit : cpuIndex(e, 0), first);
    edge = cpuIntrinsic(e, "llvm.smax", edge, cpuIndex(e, -small), nullptr);
    edge = cpuIntrinsic(e, "llvm.smin", edge, cpuIndex(e, small), nullptr);
    edge = LLVMBuildTrunc(e->builder, edge, i32, "");
    inside = cpuBoth(e, inside, cpuCompare(e, isUpper ? LLVMIntSLT : LLVMIntSGE, ramp, edge));
  }
  return inside;
}

Value cpuFirstElement(CpuScope *scope, const ArrayExpr *access) {
  Value base = readBase(scope, access->buffer);
  return cpuElement(scope->e, access->dtype, base, cpuSize(scope, access->size));
}

// One pointer if `stride` is set to 1 or to one that `isLoad` can shuffle; else one for each lane.
static Value address(CpuScope *scope, const ArrayExpr *access, bool isLoad, int64_t *stride) {
  CpuEmitter *e = scope->e;
  if (!hasLaneStride(scope, access->size, stride)) {
    Value base = readBase(scope, access->buffer);
    *stride = 1;
    return cpuElement(e, access->dtype, base, emitSize(scope, access->size, true));
  }
  Value first = cpuFirstElement(scope, access);
  if (scope->vector && *stride == 1)
    cpuFetchAhead(scope, access, first, isLoad);
  if (*stride == 1 || (isLoad && *stride >= -1 && *stride <= cpuWidestShuffle))
    return first;
  Value offsets = cpuRamp(e, FX_I32, widthOf(scope), 0, *stride);
  *stride = 1;
  return cpuElement(e, access->dtype, first, offsets);
}

// Loads every element from the first lane's to the last's, and picks the lanes out.
static Value loadStrided(CpuScope *scope, FxDtype dtype, Value first, int64_t stride, Value mask) {
  CpuEmitter *e = scope->e;
  unsigned width = widthOf(scope);
  if (stride == -1) {
    mask = cpuWidth(mask) > 1 ? cpuShuffle(e, mask, width, width - 1, -1) : mask;
    Value last = cpuElement(e, dtype, first, cpuIndex(e, 1 - (int64_t)width));
    return cpuShuffle(e, cpuRead(e, dtype, width, last, mask), width, width - 1, -1);
  }
  unsigned span = width * stride;
  LLVMTypeRef masks = cpuType(e, FX_BOOL, width);
  Value picks[span];
  for (unsigned i = 0; i < span; i++)
    picks[i] = LLVMConstInt(cpuType(e, FX_I32, 1), i % stride ? width : i / stride, false);
  mask =
      LLVMBuildShuffleVector(e->builder, mask ? cpuSplat(e, mask, width) : LLVMConstAllOnes(masks),
                             LLVMConstNull(masks), LLVMConstVector(picks, span), "");
  return cpuShuffle(e, cpuRead(e, dtype, span, first, mask), width, 0, stride);
}

void cpuAimGuardedLoads(CpuScope *scope, const ArrayLoop *loop) {
  if (loop->extent.terms || loop->extent.constant > cpuZeroBytes / 16)
    return;
  scope->indices[loop - scope->nest->loops] = cpuIndex(scope->e, 0);
  FX_EACH (item, scope->nest->exprs) {
    const ArrayExpr *load = *item, *guard = load->operands[0];
    if (load->op == ARRAY_LOAD && guard && scope->values[guard->id] &&
        (load->uses & ~scope->bound) == loop->bit &&
        arrayIsContiguous(scope->nest, load->size, loop))
      scope->aimed[load->id] =
          cpuOrZeros(scope->e, scope->values[guard->id], cpuFirstElement(scope, load));
  }
}

static Value emitLoad(CpuScope *scope, const ArrayExpr *load, Value guard) {
  CpuEmitter *e = scope->e;
  if (scope->aimed[load->id]) {
    Value index = scope->indices[scope->vector - scope->nest->loops];
    Value pointer = cpuElement(e, load->dtype, scope->aimed[load->id], index);
    return cpuRead(e, load->dtype, widthOf(scope), pointer, scope->mask);
  }
  int64_t stride;
  Value pointer = address(scope, load, true, &stride), mask = cpuBoth(e, guard, scope->mask);
  if (stride == 1)
    return cpuRead(e, load->dtype, widthOf(scope), pointer, mask);
  if (stride)
    return loadStrided(scope, load->dtype, pointer, stride, mask);
  Value one = cpuRead(e, load->dtype, 1, pointer, mask ? cpuAny(e, mask) : nullptr);
  return mask ? cpuChoose(e, mask, one, LLVMConstNull(LLVMTypeOf(one))) : one;
}

void cpuEmitStore(CpuScope *scope, const ArrayExpr *access, Value value, Value guard) {
  int64_t stride;
  Value pointer = address(scope, access, false, &stride);
  value = cpuSplat(scope->e, value, widthOf(scope));
  cpuWrite(scope->e, access->dtype, value, pointer, cpuBoth(scope->e, guard, scope->mask));
}

static Value emitConstant(CpuEmitter *e, const ArrayExpr *expr) {
  Value like = LLVMConstNull(cpuType(e, expr->dtype, 1));
  return fxDtypeIsFloat(expr->dtype) ? cpuRound(e, expr->dtype, cpuReal(like, expr->real))
                                     : cpuInteger(like, expr->integer);
}

static Value compute(CpuScope *scope, const ArrayExpr *expr) {
  CpuEmitter *e = scope->e;
  if (expr->loops)
    return cpuEmitReduction(scope, expr);
  Value operands[FX_COUNT(expr->operands)];
  for (size_t i = 0; i < FX_COUNT(operands); i++)
    operands[i] = expr->operands[i] ? cpuValue(scope, expr->operands[i]) : nullptr;
  Value a = operands[0], b = operands[1], c = operands[2];
  if (expr->op == ARRAY_EXP && expr->integer)
    return cpuShareOfLargest(e, a);
  switch (expr->op) {
  case ARRAY_CONSTANT:
    return emitConstant(e, expr);
  case ARRAY_INDEX:
    return emitSize(scope, expr->size, true);
  case ARRAY_WITHIN:
    return emitWithin(scope, expr);
  case ARRAY_LOAD:
    return emitLoad(scope, expr, a);
  case ARRAY_STORE:
    cpuEmitStore(scope, expr, a, b);
    return a;
  case ARRAY_CHECK:
    Value isActive = cpuBoth(e, b, scope->mask);
    cpuFailIf(e, cpuBoth(e, LLVMBuildNot(e->builder, a, ""), isActive),
              expr->integer ? expr->integer : FX_ERROR_INDEX);
    return a;
  case ARRAY_AFTER:
    return a;
  case ARRAY_SELECT:
    return cpuChoose(e, a, b, c);
  case ARRAY_MULADD:
    return cpuIntrinsic(e, "llvm.fmuladd", a, b, c);
  case ARRAY_CAST:
    return cpuEmitCast(e, expr->operands[0]->dtype, expr->dtype, a);
  default:
    return cpuArithmetic(e, expr->op, expr->operands[0]->dtype, a, b,
                         arrayOpcodeCost(expr->op) > 1 ? cpuBoth(e, c, scope->mask) : nullptr);
  }
}

Value cpuValue(CpuScope *scope, const ArrayExpr *expr) {
  if (scope->values[expr->id])
    return scope->values[expr->id];
  const ArrayLoop *vector = scope->vector;
  Value mask = scope->mask;
  if (vector && !(expr->uses & vector->bit)) {
    scope->vector = nullptr;
    scope->mask = nullptr;
  }
  Value value = cpuSplat(scope->e, compute(scope, expr), widthOf(scope));
  scope->vector = vector;
  scope->mask = mask;
  FX_PUSH(scope->nest->graph->arena, scope->computed, expr->id);
  return scope->values[expr->id] = value;
}
