// Types, constants, operators and control flow.
#include "targets/cpu/codegen/emit.h"

#include <string.h>

static bool isVector(LLVMTypeRef type) { return LLVMGetTypeKind(type) == LLVMVectorTypeKind; }

static LLVMTypeRef elementOf(Value value) {
  LLVMTypeRef type = LLVMTypeOf(value);
  return isVector(type) ? LLVMGetElementType(type) : type;
}

unsigned cpuWidth(Value value) {
  return value && isVector(LLVMTypeOf(value)) ? LLVMGetVectorSize(LLVMTypeOf(value)) : 1;
}

LLVMTypeRef cpuType(CpuEmitter *e, FxDtype dtype, unsigned width) {
  unsigned bits = dtype == FX_BOOL ? 1 : 8 * fxDtypeBytes(dtype);
  LLVMTypeRef element = dtype == FX_F64         ? LLVMDoubleTypeInContext(e->context)
                        : fxDtypeIsFloat(dtype) ? LLVMFloatTypeInContext(e->context)
                                                : LLVMIntTypeInContext(e->context, bits);
  return width > 1 ? LLVMVectorType(element, width) : element;
}

Value cpuIndex(CpuEmitter *e, int64_t number) {
  return LLVMConstInt(cpuType(e, FX_I64, 1), number, true);
}

static Value repeat(Value constant, unsigned width) {
  Value lanes[width];
  for (unsigned i = 0; i < width; i++)
    lanes[i] = constant;
  return width > 1 ? LLVMConstVector(lanes, width) : constant;
}

Value cpuReal(Value like, double number) {
  return repeat(LLVMConstReal(elementOf(like), number), cpuWidth(like));
}

Value cpuInteger(Value like, int64_t number) {
  LLVMTypeRef type = elementOf(like);
  uint64_t bits = (uint64_t)number & ~0ULL >> (64 - LLVMGetIntTypeWidth(type));
  return repeat(LLVMConstInt(type, bits, false), cpuWidth(like));
}

Value cpuRamp(CpuEmitter *e, FxDtype dtype, unsigned width, int64_t first, int64_t step) {
  Value lanes[width];
  for (unsigned i = 0; i < width; i++)
    lanes[i] = LLVMConstInt(cpuType(e, dtype, 1), first + i * step, true);
  return LLVMConstVector(lanes, width);
}

Value cpuShuffle(CpuEmitter *e, Value x, unsigned width, int64_t first, int64_t step) {
  return LLVMBuildShuffleVector(e->builder, x, LLVMGetPoison(LLVMTypeOf(x)),
                                cpuRamp(e, FX_I32, width, first, step), "");
}

Value cpuJoin(CpuEmitter *e, Value low, Value high) {
  return LLVMBuildShuffleVector(e->builder, low, high, cpuRamp(e, FX_I32, 2 * cpuWidth(low), 0, 1),
                                "");
}

Value cpuZip(CpuEmitter *e, Value a, Value b, unsigned run, unsigned half) {
  unsigned width = cpuWidth(a);
  Value picks[width];
  for (unsigned i = 0; i < width; i++) {
    unsigned within = i % 4, lane = i - within + 2 * half + (run == 1 ? within / 2 : within % 2);
    picks[i] = LLVMConstInt(cpuType(e, FX_I32, 1), lane + within / run % 2 * width, false);
  }
  return LLVMBuildShuffleVector(e->builder, a, b, LLVMConstVector(picks, width), "");
}

Value cpuSplat(CpuEmitter *e, Value value, unsigned width) {
  if (!value || cpuWidth(value) >= width)
    return value;
  Value empty = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(value), width));
  return cpuShuffle(e, LLVMBuildInsertElement(e->builder, empty, value, cpuIndex(e, 0), ""), width,
                    0, 0);
}

static void match(CpuEmitter *e, Value *a, Value *b) {
  *a = cpuSplat(e, *a, cpuWidth(*b));
  *b = cpuSplat(e, *b, cpuWidth(*a));
}

Value cpuOp(CpuEmitter *e, LLVMOpcode op, Value a, Value b) {
  match(e, &a, &b);
  return LLVMBuildBinOp(e->builder, op, a, b, "");
}

Value cpuCompare(CpuEmitter *e, LLVMIntPredicate predicate, Value a, Value b) {
  match(e, &a, &b);
  return LLVMBuildICmp(e->builder, predicate, a, b, "");
}

Value cpuCompareReal(CpuEmitter *e, LLVMRealPredicate predicate, Value a, Value b) {
  match(e, &a, &b);
  return LLVMBuildFCmp(e->builder, predicate, a, b, "");
}

Value cpuChoose(CpuEmitter *e, Value condition, Value a, Value b) {
  a = cpuSplat(e, a, cpuWidth(condition));
  match(e, &a, &b);
  if (LLVMIsNull(condition))
    return b;
  return LLVMBuildSelect(e->builder, cpuSplat(e, condition, cpuWidth(a)), a, b, "");
}

Value cpuBoth(CpuEmitter *e, Value a, Value b) {
  return a && b ? cpuOp(e, LLVMAnd, a, b) : a ? a : b;
}

Value cpuAny(CpuEmitter *e, Value condition) {
  LLVMTypeRef type = LLVMTypeOf(condition);
  return isVector(type) ? cpuCallIntrinsic(e, "llvm.vector.reduce.or", &type, 1, &condition, 1)
                        : condition;
}

Value cpuFirstLanes(CpuEmitter *e, Value count, unsigned width) {
  Value all = cpuIndex(e, width);
  Value few = cpuChoose(e, cpuCompare(e, LLVMIntULT, count, all), count, all);
  few = LLVMBuildTrunc(e->builder, few, cpuType(e, FX_I32, 1), "");
  return cpuCompare(e, LLVMIntSLT, cpuRamp(e, FX_I32, width, 0, 1), few);
}

Value cpuBitcast(CpuEmitter *e, Value x, FxDtype dtype) {
  return LLVMBuildBitCast(e->builder, x, cpuType(e, dtype, cpuWidth(x)), "");
}

Value cpuCallIntrinsic(CpuEmitter *e, const char *name, LLVMTypeRef *overloads,
                       size_t overloadCount, Value *arguments, unsigned count) {
  Value callee = LLVMGetIntrinsicDeclaration(e->module, LLVMLookupIntrinsicID(name, strlen(name)),
                                             overloads, overloadCount);
  return LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(callee), callee, arguments, count, "");
}

Value cpuIntrinsic(CpuEmitter *e, const char *name, Value a, Value b, Value c) {
  match(e, &a, &c);
  match(e, &a, &b);
  c = cpuSplat(e, c, cpuWidth(a));
  LLVMTypeRef type = LLVMTypeOf(a);
  return cpuCallIntrinsic(e, name, &type, 1, (Value[]){a, b, c}, c ? 3 : b ? 2 : 1);
}

LLVMBasicBlockRef cpuBlock(CpuEmitter *e) {
  return LLVMAppendBasicBlockInContext(e->context, e->function, "");
}

static Value phi(CpuEmitter *e, Value first, LLVMBasicBlockRef from) {
  Value merged = LLVMBuildPhi(e->builder, LLVMTypeOf(first), "");
  LLVMAddIncoming(merged, &first, &from, 1);
  return merged;
}

Value cpuIf(CpuEmitter *e, Value condition, CpuOdds odds, Value otherwise,
            Value (*body)(CpuEmitter *e, const void *data), const void *data) {
  LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder), taken = cpuBlock(e),
                    after = cpuBlock(e);
  Value branch = LLVMBuildCondBr(e->builder, condition, taken, after);
  LLVMTypeRef i32 = cpuType(e, FX_I32, 1);
  LLVMMetadataRef weights[] = {
      LLVMMDStringInContext2(e->context, "branch_weights", 14),
      LLVMValueAsMetadata(LLVMConstInt(i32, odds == CPU_OFTEN ? 2000 : 1, false)),
      LLVMValueAsMetadata(LLVMConstInt(i32, odds == CPU_OFTEN ? 1 : 2000, false))};
  LLVMSetMetadata(branch, LLVMGetMDKindIDInContext(e->context, "prof", 4),
                  LLVMMetadataAsValue(e->context, LLVMMDNodeInContext2(e->context, weights, 3)));
  LLVMPositionBuilderAtEnd(e->builder, taken);
  Value value = body(e, data);
  taken = LLVMGetInsertBlock(e->builder);
  LLVMBuildBr(e->builder, after);
  LLVMPositionBuilderAtEnd(e->builder, after);
  if (!otherwise)
    return nullptr;
  Value merged = phi(e, otherwise, before);
  LLVMAddIncoming(merged, &value, &taken, 1);
  return merged;
}

CpuFor cpuBeginFor(CpuEmitter *e, Value begin, Value end, Value *carried, size_t count) {
  CpuFor loop = {.end = end, .carried = carried, .count = count};
  LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder);
  loop.body = cpuBlock(e);
  loop.after = cpuBlock(e);
  Value runs = cpuCompare(e, LLVMIntSLT, begin, end);
  if (LLVMIsAConstantInt(runs) && !LLVMIsNull(runs)) {
    LLVMBuildBr(e->builder, loop.body);
  } else {
    LLVMBuildCondBr(e->builder, runs, loop.body, loop.after);
    loop.skipped = before;
  }
  LLVMPositionBuilderAtEnd(e->builder, loop.body);
  loop.index = phi(e, begin, before);
  for (size_t i = 0; i < count; i++) {
    loop.initial[i] = carried[i];
    loop.phis[i] = carried[i] = phi(e, carried[i], before);
  }
  return loop;
}

void cpuEndFor(CpuEmitter *e, CpuFor *loop, Value step) {
  Value next = LLVMBuildNSWAdd(e->builder, loop->index, step, "");
  LLVMBasicBlockRef last = LLVMGetInsertBlock(e->builder);
  LLVMBuildCondBr(e->builder, cpuCompare(e, LLVMIntSLT, next, loop->end), loop->body, loop->after);
  LLVMAddIncoming(loop->index, &next, &last, 1);
  LLVMPositionBuilderAtEnd(e->builder, loop->after);
  for (size_t i = 0; i < loop->count; i++) {
    LLVMAddIncoming(loop->phis[i], &loop->carried[i], &last, 1);
    if (!loop->skipped)
      continue;
    loop->carried[i] = phi(e, loop->carried[i], last);
    LLVMAddIncoming(loop->carried[i], &loop->initial[i], &loop->skipped, 1);
  }
}
