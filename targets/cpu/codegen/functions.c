// Transcendental functions. The f32 ones that models use are polynomials in vectors, good to a few
// units in the last place, and keep NaN, infinities, signed zeros and denormals. The coefficients
// are minimax fits of the relative error. The others come from the C library.
#include "targets/cpu/codegen/emit.h"

#include <math.h>

static bool isSingle(CpuEmitter *e, Value x) {
  return LLVMTypeOf(x) == cpuType(e, FX_F32, cpuWidth(x));
}
static Value add(CpuEmitter *e, Value a, Value b) { return cpuOp(e, LLVMFAdd, a, b); }
static Value multiply(CpuEmitter *e, Value a, Value b) { return cpuOp(e, LLVMFMul, a, b); }
static Value magnitude(CpuEmitter *e, Value x) {
  return cpuIntrinsic(e, "llvm.fabs", x, nullptr, nullptr);
}
static Value multiplyAdd(CpuEmitter *e, Value a, Value b, Value c) {
  return cpuIntrinsic(e, "llvm.fmuladd", a, b, c);
}
static Value test(CpuEmitter *e, Value x, LLVMRealPredicate predicate, double limit) {
  return cpuCompareReal(e, predicate, x, cpuReal(x, limit));
}
static Value shiftBy(CpuEmitter *e, LLVMOpcode op, Value x, int count) {
  return cpuOp(e, op, x, cpuInteger(x, count));
}

// Highest power first.
static Value horner(CpuEmitter *e, Value x, const double *coefficients, size_t count) {
  Value sum = cpuReal(x, coefficients[0]);
  for (size_t i = 1; i < count; i++)
    sum = multiplyAdd(e, sum, x, cpuReal(x, coefficients[i]));
  return sum;
}
#define POLYNOMIAL(e, x, ...)                                                                      \
  horner(e, x, (double[]){__VA_ARGS__}, FX_COUNT(((double[]){__VA_ARGS__})))

// Adding this rounds to an integer, which is then the low bits of the sum.
static constexpr double rounder = 0x1.8p23;
static constexpr double ln2High = 0x1.62e43p-1;
static constexpr double ln2Low = -0x1.05c61p-29;

// In both of these a NaN stays.
static Value atLeast(CpuEmitter *e, Value x, double low) {
  return cpuChoose(e, test(e, x, LLVMRealOLT, low), cpuReal(x, low), x);
}
static Value clamp(CpuEmitter *e, Value x, double low, double high) {
  x = atLeast(e, x, low);
  return cpuChoose(e, test(e, x, LLVMRealOGT, high), cpuReal(x, high), x);
}

// exp(x) / 2**n for the n that brings it nearest to 1. Sets the low bits of `bits` to `n + bias`.
static Value scaledExp(CpuEmitter *e, Value x, double bias, Value *bits) {
  Value rounded = multiplyAdd(e, x, cpuReal(x, M_LOG2E), cpuReal(x, rounder + bias));
  Value n = add(e, rounded, cpuReal(x, -rounder - bias));
  Value r = multiplyAdd(e, n, cpuReal(x, -ln2High), x);
  r = multiplyAdd(e, n, cpuReal(x, -ln2Low), r);
  *bits = cpuBitcast(e, rounded, FX_I32);
  return POLYNOMIAL(e, r, 0.00139504724, 0.00836888091, 0.0416662062, 0.166665189, 0.5, 1, 1);
}

// Masked scores are -inf by the million, and an underflow can cost a hundred cycles. In both of
// these the lowest argument makes a factor of 0, so there is none.

Value cpuShareOfLargest(CpuEmitter *e, Value x) {
  Value bits, power = scaledExp(e, atLeast(e, x, -88), 127, &bits);
  return multiply(e, power, cpuBitcast(e, shiftBy(e, LLVMShl, bits, 23), FX_F32));
}

static Value emitExp(CpuEmitter *e, Value x) {
  // 2**n may be no normal number, so it comes as two factors, whose exponents add up to `bits`.
  Value bits, power = scaledExp(e, clamp(e, x, -176, 89), 2 * 127, &bits);
  Value half = shiftBy(e, LLVMShl, shiftBy(e, LLVMLShr, bits, 1), 23);
  Value rest = cpuOp(e, LLVMSub, shiftBy(e, LLVMShl, bits, 23), half);
  return multiply(e, multiply(e, power, cpuBitcast(e, half, FX_F32)), cpuBitcast(e, rest, FX_F32));
}

// x * p / q, which must have passed 1 where x is clamped.
static Value saturate(CpuEmitter *e, Value x, Value p, Value q) {
  return clamp(e, cpuOp(e, LLVMFDiv, multiply(e, x, p), q), -1, 1);
}

static Value emitErf(CpuEmitter *e, Value x) {
  x = clamp(e, x, -4.25, 4.25);
  Value t = multiply(e, x, x);
  Value p = POLYNOMIAL(e, t, 2.05008513e-06, 0.000284883827, 0.00376565235, 0.0527488327,
                       0.190407251, 1.12837915);
  Value q =
      POLYNOMIAL(e, t, 3.80917507e-05, 0.00116254468, 0.014969287, 0.114109441, 0.502076773, 1);
  return saturate(e, x, p, q);
}

static Value emitTanh(CpuEmitter *e, Value x) {
  x = clamp(e, x, -10, 10);
  Value t = multiply(e, x, x);
  Value p = POLYNOMIAL(e, t, 1.33053212e-08, 2.0573576e-05, 0.00349343299, 0.133792114, 1);
  Value q = POLYNOMIAL(e, t, 7.75639778e-07, 0.000328210886, 0.0258687847, 0.467125265, 1);
  return saturate(e, x, p, q);
}

// Near 0, where exp(x) - 1 cancels, it is 2t / (1 - t) for t = tanh(x/2).
static Value emitExpm1(CpuEmitter *e, Value x) {
  Value t = emitTanh(e, multiply(e, x, cpuReal(x, 0.5)));
  Value twice = add(e, t, t);
  Value near = cpuOp(e, LLVMFDiv, twice, cpuOp(e, LLVMFSub, cpuReal(x, 1), t));
  Value far = add(e, emitExp(e, x), cpuReal(x, -1));
  Value size = magnitude(e, x);
  near = cpuChoose(e, test(e, size, LLVMRealOLT, 0x1p-25), x, near);
  return cpuChoose(e, test(e, size, LLVMRealOLT, 0.5), near, far);
}

static Value emitLog(CpuEmitter *e, Value x) {
  Value isDenormal = test(e, x, LLVMRealOLT, 0x1p-126);
  Value bits =
      cpuBitcast(e, cpuChoose(e, isDenormal, multiply(e, x, cpuReal(x, 0x1p23)), x), FX_I32);
  // x = 2**n * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
  Value exponent = shiftBy(e, LLVMAShr, cpuOp(e, LLVMSub, bits, cpuInteger(bits, 0x3f3504f3)), 23);
  bits = cpuOp(e, LLVMSub, bits, shiftBy(e, LLVMShl, exponent, 23));
  Value f = add(e, cpuBitcast(e, bits, FX_F32), cpuReal(x, -1));
  Value n = cpuEmitCast(e, FX_I32, FX_F32, exponent);
  n = cpuChoose(e, isDenormal, add(e, n, cpuReal(x, -23)), n);
  Value p = POLYNOMIAL(e, f, -0.0782631301, 0.130061829, -0.132082272, 0.141632698, -0.166112159,
                       0.200030251, -0.250015181, 0.333333082, -0.499999892);
  Value sum = multiplyAdd(e, multiply(e, f, f), p, f);
  sum = multiplyAdd(e, n, cpuReal(x, ln2High), multiplyAdd(e, n, cpuReal(x, ln2Low), sum));
  sum = cpuChoose(e, test(e, x, LLVMRealOEQ, INFINITY), x, sum);
  sum = cpuChoose(e, test(e, x, LLVMRealOEQ, 0), cpuReal(x, -INFINITY), sum);
  return cpuChoose(e, test(e, x, LLVMRealULT, 0), cpuReal(x, NAN), sum);
}

// The factor x / (u - 1) undoes the rounding of u = 1 + x.
static Value emitLog1p(CpuEmitter *e, Value x) {
  Value u = add(e, x, cpuReal(x, 1)), logarithm = emitLog(e, u);
  Value corrected = multiply(e, logarithm, cpuOp(e, LLVMFDiv, x, add(e, u, cpuReal(x, -1))));
  corrected = cpuChoose(e, test(e, x, LLVMRealOEQ, INFINITY), x, corrected);
  return cpuChoose(e, test(e, u, LLVMRealOEQ, 1), x, corrected);
}

// Exact while the quotient is a whole number that the type holds. That may have been rounded up.
static Value emitRemainder(CpuEmitter *e, Value a, Value b) {
  Value x = magnitude(e, a), y = magnitude(e, b);
  Value quotient = cpuIntrinsic(e, "llvm.trunc", cpuOp(e, LLVMFDiv, x, y), nullptr, nullptr);
  Value rest = cpuIntrinsic(e, "llvm.fma", LLVMBuildFNeg(e->builder, quotient, ""), y, x);
  rest = cpuChoose(e, test(e, rest, LLVMRealOLT, 0), add(e, rest, y), rest);
  Value isHard = cpuOp(e, LLVMOr, test(e, quotient, LLVMRealOGT, isSingle(e, a) ? 0x1p23 : 0x1p52),
                       test(e, y, LLVMRealOEQ, INFINITY));
  return cpuIf(e, cpuAny(e, isHard), CPU_SELDOM, cpuIntrinsic(e, "llvm.copysign", rest, a, nullptr),
               cpuCallLibrary, &(CpuLibraryCall){ARRAY_REM, {a, b}});
}

// Both are +-sin(r), where r is x less the nearest even, or odd, multiple of pi/2.
static Value emitSinOrCos(CpuEmitter *e, ArrayOpcode op, Value x) {
  static const double halfPi[] = {0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50};
  bool isCos = op == ARRAY_COS;
  Value turns = multiplyAdd(e, x, cpuReal(x, M_1_PI), cpuReal(x, isCos ? 0.5 : 0));
  Value rounded = add(e, turns, cpuReal(x, rounder));
  Value n =
      multiplyAdd(e, add(e, rounded, cpuReal(x, -rounder)), cpuReal(x, 2), cpuReal(x, -isCos));
  Value r = x;
  for (size_t i = 0; i < FX_COUNT(halfPi); i++)
    r = cpuIntrinsic(e, "llvm.fma", n, cpuReal(x, -halfPi[i]), r);
  Value t = multiply(e, r, r);
  Value p = POLYNOMIAL(e, t, 2.60708143e-06, -0.000198103442, 0.00833307876, -0.166666601);
  Value sine = cpuBitcast(e, multiplyAdd(e, multiply(e, r, t), p, r), FX_I32);
  Value sign = shiftBy(e, LLVMShl, cpuBitcast(e, rounded, FX_I32), 31);
  sine = cpuBitcast(e, cpuOp(e, LLVMXor, sine, sign), FX_F32);
  sine = cpuChoose(e, test(e, x, LLVMRealOEQ, 0), isCos ? cpuReal(x, 1) : x, sine);
  Value isLarge = cpuAny(e, test(e, magnitude(e, x), LLVMRealOGT, 65536));
  return cpuIf(e, isLarge, CPU_SELDOM, sine, cpuCallLibrary, &(CpuLibraryCall){op, {x}});
}

Value cpuFunction(CpuEmitter *e, ArrayOpcode op, Value a, Value b) {
  static Value (*const approximations[ARRAY_CAST])(CpuEmitter *, Value) = {
      [ARRAY_EXP] = emitExp,     [ARRAY_EXPM1] = emitExpm1, [ARRAY_LOG] = emitLog,
      [ARRAY_LOG1P] = emitLog1p, [ARRAY_ERF] = emitErf,     [ARRAY_TANH] = emitTanh};
  if (isSingle(e, a) && approximations[op])
    return approximations[op](e, a);
  if (isSingle(e, a) && (op == ARRAY_SIN || op == ARRAY_COS))
    return emitSinOrCos(e, op, a);
  return op == ARRAY_REM ? emitRemainder(e, a, b)
                         : cpuCallLibrary(e, &(CpuLibraryCall){op, {a, b}});
}
