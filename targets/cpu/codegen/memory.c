// Loads and stores, and the conversions between a dtype in memory and in a register.
#include "targets/cpu/codegen/emit.h"

static LLVMTypeRef storedType(CpuEmitter *e, FxDtype dtype, unsigned width) {
  if (dtype != FX_F16)
    return cpuType(e, dtype == FX_BOOL ? FX_I8 : dtype == FX_BF16 ? FX_I16 : dtype, width);
  LLVMTypeRef half = LLVMHalfTypeInContext(e->context);
  return width > 1 ? LLVMVectorType(half, width) : half;
}

static Value fromStored(CpuEmitter *e, FxDtype dtype, Value x) {
  if (dtype == FX_BOOL)
    return cpuCompare(e, LLVMIntNE, x, cpuInteger(x, 0));
  if (dtype == FX_F16)
    return LLVMBuildFPExt(e->builder, x, cpuType(e, FX_F32, cpuWidth(x)), "");
  if (dtype != FX_BF16)
    return x;
  x = LLVMBuildZExt(e->builder, x, cpuType(e, FX_I32, cpuWidth(x)), "");
  return cpuBitcast(e, cpuOp(e, LLVMShl, x, cpuInteger(x, 16)), FX_F32);
}

// `x` is already rounded to `dtype`.
static Value toStored(CpuEmitter *e, FxDtype dtype, Value x) {
  LLVMTypeRef type = storedType(e, dtype, cpuWidth(x));
  if (dtype == FX_BOOL)
    return LLVMBuildZExt(e->builder, x, type, "");
  if (dtype == FX_F16)
    return LLVMBuildFPTrunc(e->builder, x, type, "");
  if (dtype != FX_BF16)
    return x;
  x = cpuBitcast(e, x, FX_I32);
  return LLVMBuildTrunc(e->builder, cpuOp(e, LLVMLShr, x, cpuInteger(x, 16)), type, "");
}

Value cpuRound(CpuEmitter *e, FxDtype dtype, Value x) {
  if (dtype != FX_BF16)
    return dtype == FX_F16 ? fromStored(e, dtype, toStored(e, dtype, x)) : x;
  // To nearest, ties to even. The carry could turn a NaN into a number, so that is set apart.
  Value bits = cpuBitcast(e, x, FX_I32);
  Value isOdd =
      cpuOp(e, LLVMAnd, cpuOp(e, LLVMLShr, bits, cpuInteger(bits, 16)), cpuInteger(bits, 1));
  bits = cpuOp(e, LLVMAdd, cpuOp(e, LLVMAdd, bits, cpuInteger(bits, 0x7fff)), isOdd);
  bits = cpuOp(e, LLVMAnd, bits, cpuInteger(bits, 0xffff0000));
  Value isNan = cpuCompareReal(e, LLVMRealUNO, x, x);
  return cpuBitcast(e, cpuChoose(e, isNan, cpuInteger(bits, 0x7fc00000), bits), FX_F32);
}

Value cpuElement(CpuEmitter *e, FxDtype dtype, Value pointer, Value index) {
  return LLVMBuildGEP2(e->builder, storedType(e, dtype, 1), pointer, &index, 1, "");
}

Value cpuAdvance(CpuEmitter *e, Value pointer, Value bytes) {
  return cpuElement(e, FX_I8, pointer, bytes);
}

Value cpuAdvanceBy(CpuEmitter *e, Value pointer, Value count, Value stride) {
  return cpuAdvance(e, pointer, cpuOp(e, LLVMMul, count, stride));
}

static Value field(CpuEmitter *e, size_t offset) {
  return cpuAdvance(e, e->argument, cpuIndex(e, (int64_t)offset));
}

Value cpuField(CpuEmitter *e, size_t offset) {
  return cpuRead(e, FX_I64, 1, field(e, offset), nullptr);
}

Value cpuPointerField(CpuEmitter *e, size_t offset) {
  return LLVMBuildLoad2(e->builder, LLVMTypeOf(e->argument), field(e, offset), "");
}

void cpuSetField(CpuEmitter *e, size_t offset, Value value) {
  LLVMBuildStore(e->builder, value, field(e, offset));
}

void cpuPrefetch(CpuEmitter *e, Value line, CpuIntent intent) {
  LLVMTypeRef type = LLVMTypeOf(line), i32 = cpuType(e, FX_I32, 1);
  Value arguments[] = {line, LLVMConstInt(i32, intent == CPU_FOR_WRITING, false),
                       LLVMConstInt(i32, intent == CPU_FOR_LATER ? 2 : 3, false),
                       LLVMConstInt(i32, 1, false)};
  cpuCallIntrinsic(e, "llvm.prefetch", &type, 1, arguments, FX_COUNT(arguments));
}

Value cpuOrZeros(CpuEmitter *e, Value guard, Value pointer) {
  return cpuChoose(e, guard, pointer, cpuPointerField(e, offsetof(CpuFrame, zeros)));
}

// Where it splits an access over several registers, LLVM 22 can take a part of the mask that it
// knows to be off for on. So it is kept from knowing.
static Value hideMask(CpuEmitter *e, Value mask) {
  Value zero = cpuIndex(e, 0);
  LLVMTypeRef word = LLVMTypeOf(zero), type = LLVMFunctionType(word, &word, 1, false);
  static const char constraints[] = "=r,0";
  Value identity = LLVMGetInlineAsm(type, "", 0, constraints, sizeof constraints - 1, false, false,
                                    LLVMInlineAsmDialectATT, false);
  Value unknown = LLVMBuildCall2(e->builder, type, identity, &zero, 1, "");
  return cpuOp(e, LLVMOr, mask, cpuCompare(e, LLVMIntNE, unknown, zero));
}

static Value maskedCall(CpuEmitter *e, const char *name, FxDtype dtype, LLVMTypeRef type,
                        Value *arguments, unsigned pointer) {
  Value *mask = &arguments[pointer + 1];
  unsigned width = LLVMGetVectorSize(type);
  *mask = *mask ? cpuSplat(e, *mask, width) : LLVMConstAllOnes(cpuType(e, FX_BOOL, width));
  if (!LLVMIsConstant(*mask) && (int64_t)(width * fxDtypeBytes(dtype)) > e->machine->vectorBytes)
    *mask = hideMask(e, *mask);
  LLVMTypeRef overloads[] = {type, LLVMTypeOf(arguments[pointer])};
  Value call = cpuCallIntrinsic(e, name, overloads, 2, arguments, 3);
  LLVMSetInstrParamAlignment(call, pointer + 1, fxDtypeBytes(dtype));
  return call;
}

Value cpuRead(CpuEmitter *e, FxDtype dtype, unsigned width, Value pointer, Value mask) {
  LLVMTypeRef type = storedType(e, dtype, width);
  bool isGather = cpuWidth(pointer) > 1;
  if (isGather || cpuWidth(mask) > 1) {
    Value arguments[] = {pointer, mask, LLVMConstNull(type)};
    const char *name = isGather ? "llvm.masked.gather" : "llvm.masked.load";
    return fromStored(e, dtype, maskedCall(e, name, dtype, type, arguments, 0));
  }
  if (mask)
    pointer = cpuOrZeros(e, mask, pointer);
  Value load = LLVMBuildLoad2(e->builder, type, pointer, "");
  LLVMSetAlignment(load, fxDtypeBytes(dtype));
  return fromStored(e, dtype, load);
}

Value cpuReadRepeated(CpuEmitter *e, FxDtype dtype, unsigned width, Value pointer) {
  if (dtype != FX_BF16 && dtype != FX_F16)
    return cpuSplat(e, cpuRead(e, dtype, 1, pointer, nullptr), width);
  // Halves are repeated before they are widened, so that they never pass through a scalar register.
  Value half = LLVMBuildLoad2(e->builder, storedType(e, dtype, 1), pointer, "");
  if (dtype == FX_F16)
    return fromStored(e, dtype, cpuSplat(e, half, width));
  Value pairs =
      LLVMBuildBitCast(e->builder, cpuSplat(e, half, 2 * width), cpuType(e, FX_I32, width), "");
  return cpuBitcast(e, cpuOp(e, LLVMShl, pairs, cpuInteger(pairs, 16)), FX_F32);
}

static Value store(CpuEmitter *e, const void *valueAndPointer) {
  const Value *operands = (const Value *)valueAndPointer;
  LLVMSetAlignment(LLVMBuildStore(e->builder, operands[0], operands[1]), 1);
  return nullptr;
}

void cpuWrite(CpuEmitter *e, FxDtype dtype, Value value, Value pointer, Value mask) {
  Value arguments[] = {toStored(e, dtype, value), pointer, mask};
  bool isScatter = cpuWidth(pointer) > 1;
  if (isScatter || cpuWidth(mask) > 1)
    maskedCall(e, isScatter ? "llvm.masked.scatter" : "llvm.masked.store", dtype,
               LLVMTypeOf(arguments[0]), arguments, 1);
  else if (mask)
    cpuIf(e, mask, CPU_OFTEN, nullptr, store, (const void *)arguments);
  else
    store(e, (const void *)arguments);
}

void cpuFailIf(CpuEmitter *e, Value condition, int64_t failure) {
  if (!LLVMIsNull(condition)) {
    Value arguments[] = {cpuIndex(e, failure), field(e, offsetof(CpuFrame, failure))};
    cpuIf(e, cpuAny(e, condition), CPU_SELDOM, nullptr, store, (const void *)arguments);
  }
}
