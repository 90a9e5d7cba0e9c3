// The elementwise ops, as instructions.
#include "targets/cpu/codegen/emit.h"

#include <stdio.h>

static bool isSigned(FxDtype dtype) { return dtype != FX_BOOL && dtype != FX_U8; }

// A NaN in `a` survives the comparison, and the test of `b` folds away where it is a constant.
static Value extreme(CpuEmitter *e, LLVMRealPredicate takesB, Value a, Value b) {
  Value chosen = cpuChoose(e, cpuCompareReal(e, takesB, b, a), b, a);
  return cpuChoose(e, cpuCompareReal(e, LLVMRealUNO, b, b), b, chosen);
}

static Value realArithmetic(CpuEmitter *e, ArrayOpcode op, Value a, Value b) {
  static const LLVMOpcode instructions[] = {[ARRAY_ADD] = LLVMFAdd,
                                            [ARRAY_SUB] = LLVMFSub,
                                            [ARRAY_MUL] = LLVMFMul,
                                            [ARRAY_DIV] = LLVMFDiv};
  switch (op) {
  case ARRAY_ADD:
  case ARRAY_SUB:
  case ARRAY_MUL:
  case ARRAY_DIV:
    return cpuOp(e, instructions[op], a, b);
  case ARRAY_NEG:
    return LLVMBuildFNeg(e->builder, a, "");
  case ARRAY_MAX:
  case ARRAY_MIN:
    return extreme(e, op == ARRAY_MAX ? LLVMRealOGT : LLVMRealOLT, a, b);
  case ARRAY_RSQRT:
    return cpuOp(e, LLVMFDiv, cpuReal(a, 1), realArithmetic(e, ARRAY_SQRT, a, b));
  case ARRAY_ABS:
    return cpuIntrinsic(e, "llvm.fabs", a, b, nullptr);
  case ARRAY_ROUND:
    return cpuIntrinsic(e, "llvm.roundeven", a, b, nullptr);
  case ARRAY_SQRT:
  case ARRAY_FLOOR:
  case ARRAY_CEIL:
  case ARRAY_TRUNC:
  case ARRAY_COPYSIGN:
    char name[32];
    snprintf(name, sizeof name, "llvm.%s", arrayOpcodeName(op));
    return cpuIntrinsic(e, name, a, b, nullptr);
  default:
    return cpuFunction(e, op, a, b);
  }
}

// The processor would trap on a divisor of 0, and on the smallest number over -1.
static Value divide(CpuEmitter *e, ArrayOpcode op, FxDtype dtype, Value a, Value b, Value active) {
  Value isZero = cpuCompare(e, LLVMIntEQ, b, cpuInteger(b, 0));
  if (!LLVMIsNull(isZero))
    cpuFailIf(e, cpuBoth(e, isZero, active), FX_ERROR_ZERO_DIVISION);
  b = cpuChoose(e, isZero, cpuInteger(b, 1), b);
  if (!isSigned(dtype))
    return cpuOp(e, op == ARRAY_DIV ? LLVMUDiv : LLVMURem, a, b);
  Value negates = cpuCompare(e, LLVMIntEQ, b, cpuInteger(b, -1));
  b = cpuChoose(e, negates, cpuInteger(b, 1), b);
  if (op == ARRAY_REM)
    return cpuOp(e, LLVMSRem, a, b);
  Value quotient = cpuOp(e, LLVMSDiv, a, b);
  return cpuChoose(e, negates, LLVMBuildNeg(e->builder, quotient, ""), quotient);
}

static Value shift(CpuEmitter *e, ArrayOpcode op, FxDtype dtype, Value a, Value b) {
  Value most = cpuInteger(b, 8 * (int64_t)fxDtypeBytes(dtype) - 1);
  Value isTooFar = cpuCompare(e, LLVMIntUGT, b, most);
  b = cpuChoose(e, isTooFar, most, b);
  if (op == ARRAY_SHR && isSigned(dtype))
    return cpuOp(e, LLVMAShr, a, b);
  return cpuChoose(e, isTooFar, cpuInteger(a, 0),
                   cpuOp(e, op == ARRAY_SHL ? LLVMShl : LLVMLShr, a, b));
}

static Value integerArithmetic(CpuEmitter *e, ArrayOpcode op, FxDtype dtype, Value a, Value b,
                               Value active) {
  static const LLVMOpcode instructions[] = {[ARRAY_ADD] = LLVMAdd, [ARRAY_SUB] = LLVMSub,
                                            [ARRAY_MUL] = LLVMMul, [ARRAY_AND] = LLVMAnd,
                                            [ARRAY_OR] = LLVMOr,   [ARRAY_XOR] = LLVMXor};
  switch (op) {
  case ARRAY_NEG:
    return LLVMBuildNeg(e->builder, a, "");
  case ARRAY_NOT:
    return LLVMBuildNot(e->builder, a, "");
  case ARRAY_ABS:
    return isSigned(dtype)
               ? cpuIntrinsic(e, "llvm.smax", a, LLVMBuildNeg(e->builder, a, ""), nullptr)
               : a;
  case ARRAY_MAX:
    return cpuIntrinsic(e, isSigned(dtype) ? "llvm.smax" : "llvm.umax", a, b, nullptr);
  case ARRAY_MIN:
    return cpuIntrinsic(e, isSigned(dtype) ? "llvm.smin" : "llvm.umin", a, b, nullptr);
  case ARRAY_DIV:
  case ARRAY_REM:
    return divide(e, op, dtype, a, b, active);
  case ARRAY_SHL:
  case ARRAY_SHR:
    return shift(e, op, dtype, a, b);
  default:
    return cpuOp(e, op == ARRAY_ADD && dtype == FX_BOOL ? LLVMOr : instructions[op], a, b);
  }
}

static Value compare(CpuEmitter *e, ArrayOpcode op, FxDtype dtype, Value a, Value b) {
  static const struct {
    LLVMRealPredicate real;
    LLVMIntPredicate withSign, withoutSign;
  } predicates[] = {{LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ},   {LLVMRealUNE, LLVMIntNE, LLVMIntNE},
                    {LLVMRealOLT, LLVMIntSLT, LLVMIntULT}, {LLVMRealOLE, LLVMIntSLE, LLVMIntULE},
                    {LLVMRealOGT, LLVMIntSGT, LLVMIntUGT}, {LLVMRealOGE, LLVMIntSGE, LLVMIntUGE}};
  auto row = predicates[op - ARRAY_EQ];
  return fxDtypeIsFloat(dtype)
             ? cpuCompareReal(e, row.real, a, b)
             : cpuCompare(e, isSigned(dtype) ? row.withSign : row.withoutSign, a, b);
}

Value cpuArithmetic(CpuEmitter *e, ArrayOpcode op, FxDtype dtype, Value a, Value b, Value active) {
  if (op >= ARRAY_EQ && op <= ARRAY_GE)
    return compare(e, op, dtype, a, b);
  if (!fxDtypeIsFloat(dtype))
    return integerArithmetic(e, op, dtype, a, b, active);
  return cpuRound(e, dtype, realArithmetic(e, op, a, b));
}

Value cpuEmitCast(CpuEmitter *e, FxDtype from, FxDtype to, Value x) {
  LLVMBuilderRef builder = e->builder;
  LLVMTypeRef type = cpuType(e, to, cpuWidth(x));
  if (to == FX_BOOL)
    return compare(e, ARRAY_NE, from, x, LLVMConstNull(LLVMTypeOf(x)));
  if (fxDtypeIsFloat(to))
    return cpuRound(e, to,
                    (fxDtypeIsFloat(from) ? LLVMBuildFPCast
                     : isSigned(from)     ? LLVMBuildSIToFP
                                          : LLVMBuildUIToFP)(builder, x, type, ""));
  if (fxDtypeIsFloat(from)) {
    // Out of range, the result is whatever the processor gives, but it is one number.
    LLVMTypeRef whole = to == FX_I32 ? type : cpuType(e, FX_I64, cpuWidth(x));
    x = LLVMBuildFreeze(builder, LLVMBuildFPToSI(builder, x, whole, ""), "");
  }
  return LLVMBuildIntCast2(builder, x, type, isSigned(from), "");
}
