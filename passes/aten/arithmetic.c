// Elementwise arithmetic. The traced result already has the promoted dtype.
#include "passes/aten/rule.h"

#include <math.h>

static FxExpr lowerUnary(FxAtenCall *call) {
  return fxUnary(call->variant, fxPromotedArg(call, "self"));
}

static FxExpr lowerRounding(FxAtenCall *call) {
  return fxDtypeIsFloat(call->dtype) ? lowerUnary(call) : fxTensorArg(call, "self");
}

static FxExpr lowerBinary(FxAtenCall *call) {
  return fxBinary(call->variant, fxTensorOperand(fxWideArg(call, "self")),
                  fxTensorOperand(fxWideArg(call, "other")));
}

// PyTorch does not round a second factor or a divisor that is one number, even in a tensor.
static FxExpr factorArg(const FxAtenCall *call) {
  FxExpr x = fxOperandArg(call, "other").tensor;
  bool isOneNumber = x && fxSizeIs(fxElementCount(x, fxAllAxes(x)), 1);
  return isOneNumber ? fxCast(x, fxDtypeWiden(call->dtype)) : fxWideArg(call, "other");
}

static FxExpr lowerProduct(FxAtenCall *call) {
  return fxBinary(call->variant, fxTensorOperand(fxWideArg(call, "self")),
                  fxTensorOperand(factorArg(call)));
}

// An operand of an op that, unlike a product, first rounds a number to the result's dtype.
static FxExpr roundedArg(const FxAtenCall *call, const char *name) {
  return fxWiden(fxPromotedArg(call, name));
}

static FxExpr lowerAdd(FxAtenCall *call) {
  FxExpr scaled = fxMul(roundedArg(call, "other"), fxOperandArg(call, "alpha"));
  return fxBinary(call->variant, fxTensorOperand(roundedArg(call, "self")),
                  fxTensorOperand(scaled));
}

static FxExpr lowerRsub(FxAtenCall *call) {
  return fxSub(roundedArg(call, "other"),
               fxMul(roundedArg(call, "self"), fxOperandArg(call, "alpha")));
}

// Where truncating and flooring division differ.
static FxExpr roundsUp(FxExpr remainder, FxExpr divisor) {
  return fxAnd(fxNe(remainder, 0), fxNe(fxLt(remainder, 0), fxLt(divisor, 0)));
}

static FxExpr lowerFmod(FxAtenCall *call) {
  return fxRem(roundedArg(call, "self"), roundedArg(call, "other"));
}

static FxExpr lowerRemainder(FxAtenCall *call) {
  FxExpr divisor = roundedArg(call, "other"), remainder = fxRem(roundedArg(call, "self"), divisor);
  return fxWhere(roundsUp(remainder, divisor), fxAdd(remainder, divisor), remainder);
}

static FxExpr withSignOf(FxOperand magnitude, FxExpr sign) {
  return fxBinary(FX_OP_COPYSIGN, magnitude, fxTensorOperand(sign));
}

// As Python's `//`, which goes through the remainder so that the two agree.
static FxExpr lowerFloorDivide(FxAtenCall *call) {
  FxExpr x = fxWideArg(call, "self"), y = factorArg(call);
  FxExpr remainder = fxRem(x, y), correction = fxCast(roundsUp(remainder, y), x->dtype);
  FxExpr quotient = fxDiv(x, y);
  if (!fxDtypeIsFloat(x->dtype))
    return fxSub(quotient, correction);
  FxExpr whole = fxSub(fxDiv(fxSub(x, remainder), y), correction), floored = fxFloor(whole);
  FxExpr nearest = fxWhere(fxGt(fxSub(whole, floored), 0.5), fxAdd(floored, 1), floored);
  FxExpr zero = withSignOf(fxRealOperand(0), quotient);
  return fxWhere(fxEq(y, 0), quotient, fxWhere(fxEq(whole, 0), zero, nearest));
}

static FxExpr lowerDivMode(FxAtenCall *call) {
  if (fxArgIs(call, "rounding_mode", "floor"))
    return lowerFloorDivide(call);
  FxExpr quotient = lowerProduct(call), divisor = fxOperandArg(call, "other").tensor;
  if (!fxHasArg(call, "rounding_mode") || !fxDtypeIsFloat(call->dtype))
    return quotient;
  // PyTorch rounds a quotient of halves before it truncates, unless the divisor is one number.
  return fxUnary(FX_OP_TRUNC,
                 divisor && fxRank(divisor) ? fxCast(quotient, call->dtype) : quotient);
}

static FxExpr integerPower(FxExpr base, int64_t exponent) {
  FxExpr power = fxLike(base, 1);
  for (; exponent; exponent >>= 1, base = fxSquare(base))
    if (exponent & 1)
      power = fxMul(power, base);
  return power;
}

static FxExpr lowerPow(FxAtenCall *call) {
  FxExpr base = roundedArg(call, "self");
  FxOperand exponent = fxOperandArg(call, "exponent");
  if (!fxDtypeIsFloat(call->dtype)) {
    int64_t count = fxIntArg(call, "exponent");
    if (count < 0)
      fxRefuse(call->builder, "it raises integers to a negative power");
    return integerPower(base, count);
  }
  for (int count = -2; count <= 3; count++)
    if (fxOperandIs(exponent, count))
      return count < 0 ? fxDiv(1, integerPower(base, -count)) : integerPower(base, count);
  if (fxOperandIs(exponent, 0.5))
    return fxSqrt(base);
  if (fxOperandIs(exponent, -0.5))
    return fxRsqrt(base);
  return fxPow(base, roundedArg(call, "exponent"));
}

static FxExpr lowerReciprocal(FxAtenCall *call) { return fxDiv(1, fxPromotedArg(call, "self")); }
static FxExpr lowerExp2(FxAtenCall *call) { return fxPow(2, fxPromotedArg(call, "self")); }

// Where a float is scaled by an integer, the power alone may overflow, but a third of it cannot.
static FxExpr lowerLdexp(FxAtenCall *call) {
  FxExpr x = fxWideArg(call, "self"), exponent = fxTensorArg(call, "other");
  if (fxDtypeIsFloat(exponent->dtype) || !fxDtypeIsFloat(fxTensorArg(call, "self")->dtype))
    return fxMul(x, fxWiden(fxCast(fxPow(2, fxCast(exponent, x->dtype)), call->dtype)));
  int most = 3 * (x->dtype == FX_F64 ? 1000 : 120);
  exponent = fxMax(fxMin(fxCast(exponent, x->dtype), most), -most);
  FxExpr third = fxUnary(FX_OP_TRUNC, fxDiv(exponent, 3)), factor = fxPow(2, third);
  return fxMul(fxMul(fxMul(x, factor), factor), fxPow(2, fxSub(exponent, fxMul(third, 2))));
}

// The variant is the base. Dividing keeps exact powers exact more often than multiplying does.
static FxExpr lowerLogarithm(FxAtenCall *call) {
  return fxDiv(fxLog(fxWideArg(call, "self")), log(call->variant));
}

static FxExpr lowerSign(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "self");
  if (x->dtype == FX_BOOL)
    return x;
  return fxSub(fxCast(fxGt(x, 0), x->dtype), fxCast(fxLt(x, 0), x->dtype));
}

static FxExpr lowerSignbit(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "self");
  return fxLt(fxDtypeIsFloat(x->dtype) ? withSignOf(fxRealOperand(1), x) : x, 0);
}

// Scales by the larger side, so that squaring neither overflows nor underflows.
static FxExpr lowerHypot(FxAtenCall *call) {
  FxExpr x = fxAbs(fxWideArg(call, "self")), y = fxAbs(fxWideArg(call, "other"));
  FxExpr larger = fxMax(x, y), ratio = fxWhere(fxEq(larger, 0), 0, fxDiv(fxMin(x, y), larger));
  FxExpr length = fxMul(larger, fxSqrt(fxAdd(fxSquare(ratio), 1)));
  return fxWhere(fxOr(fxEq(x, INFINITY), fxEq(y, INFINITY)), INFINITY, length);
}

// fmax and fmin, which pass over NaN.
static FxExpr lowerNumberExtreme(FxAtenCall *call) {
  FxExpr x = fxWideArg(call, "self"), y = fxWideArg(call, "other");
  return fxWhere(fxIsNan(x), y, fxWhere(fxIsNan(y), x, lowerBinary(call)));
}

// A number that no integer of the result's dtype goes beyond bounds nothing, and must not wrap.
static FxExpr boundArg(const FxAtenCall *call, const char *name, bool isUpper) {
  FxOperand bound = fxOperandArg(call, name);
  if (!bound.tensor && call->dtype > FX_BOOL && call->dtype < FX_I64) {
    if (bound.isReal) // Only hardtanh leaves integers unpromoted.
      bound = fxIntegerOperand((int64_t)fmax(-0x1p62, fmin(bound.real, 0x1p62)));
    FxIntegerRange range = fxDtypeRange(call->dtype);
    FxSize lowest = fxNumber(range.lowest), highest = fxNumber(range.highest);
    bound.integer = isUpper ? fxSizeMin(bound.integer, highest) : fxSizeMax(bound.integer, lowest);
    if (fxSizeIsNumber(bound.integer) &&
        (bound.integer.constant < range.lowest || bound.integer.constant > range.highest))
      fxRefuse(call->builder, "its argument '%s' is outside the range of its dtype", name);
  }
  return fxConvert(call->builder, bound, call->dtype);
}

// The variant is set for hardtanh, which has other names for the bounds.
static FxExpr lowerClamp(FxAtenCall *call) {
  FxExpr x = fxPromotedArg(call, "self");
  const char *low = call->variant ? "min_val" : "min", *high = call->variant ? "max_val" : "max";
  if (fxHasArg(call, low))
    x = fxMax(x, boundArg(call, low, false));
  return fxHasArg(call, high) ? fxMin(x, boundArg(call, high, true)) : x;
}

// addcmul and addcdiv
static FxExpr lowerAddScaled(FxAtenCall *call) {
  FxExpr scaled = fxMul(fxWideArg(call, "tensor1"), fxOperandArg(call, "value"));
  return fxAdd(fxWideArg(call, "self"), fxBinary(call->variant, fxTensorOperand(scaled),
                                                 fxTensorOperand(fxWideArg(call, "tensor2"))));
}

static const char integerPowers[] = "Integers need one exponent, known when compiling.";

const FxRule fxArithmeticRules[] = {
    {"exp", "self", lowerUnary, FX_OP_EXP},
    {"expm1", "self", lowerUnary, FX_OP_EXPM1},
    {"log", "self", lowerUnary, FX_OP_LOG},
    {"log1p", "self", lowerUnary, FX_OP_LOG1P},
    {"sqrt", "self", lowerUnary, FX_OP_SQRT},
    {"rsqrt", "self", lowerUnary, FX_OP_RSQRT},
    {"sin", "self", lowerUnary, FX_OP_SIN},
    {"cos", "self", lowerUnary, FX_OP_COS},
    {"tan", "self", lowerUnary, FX_OP_TAN},
    {"asin", "self", lowerUnary, FX_OP_ASIN},
    {"acos", "self", lowerUnary, FX_OP_ACOS},
    {"atan", "self", lowerUnary, FX_OP_ATAN},
    {"sinh", "self", lowerUnary, FX_OP_SINH},
    {"cosh", "self", lowerUnary, FX_OP_COSH},
    {"tanh", "self", lowerUnary, FX_OP_TANH},
    {"asinh", "self", lowerUnary, FX_OP_ASINH},
    {"acosh", "self", lowerUnary, FX_OP_ACOSH},
    {"atanh", "self", lowerUnary, FX_OP_ATANH},
    {"erf", "self", lowerUnary, FX_OP_ERF},
    {"erfc", "self", lowerUnary, FX_OP_ERFC},
    {"neg", "self", lowerUnary, FX_OP_NEG},
    {"abs", "self", lowerUnary, FX_OP_ABS},
    {"floor", "self", lowerRounding, FX_OP_FLOOR},
    {"ceil", "self", lowerRounding, FX_OP_CEIL},
    {"round", "self", lowerRounding, FX_OP_ROUND},
    {"trunc", "self", lowerRounding, FX_OP_TRUNC},
    {"bitwise_not", "self", lowerUnary, FX_OP_NOT},
    {"reciprocal", "self", lowerReciprocal},
    {"exp2", "self", lowerExp2},
    {"ldexp.Tensor", "self, other", lowerLdexp},
    {"log2", "self", lowerLogarithm, 2},
    {"log10", "self", lowerLogarithm, 10},
    {"sign sgn", "self", lowerSign},
    {"signbit", "self", lowerSignbit},
    {"add.Tensor add.Scalar", "self, other, alpha=1", lowerAdd, FX_OP_ADD},
    {"sub.Tensor sub.Scalar", "self, other, alpha=1", lowerAdd, FX_OP_SUB},
    {"rsub.Tensor rsub.Scalar", "self, other, alpha=1", lowerRsub},
    {"mul.Tensor mul.Scalar", "self, other", lowerProduct, FX_OP_MUL},
    {"div.Tensor div.Scalar", "self, other", lowerProduct, FX_OP_DIV},
    {"div.Tensor_mode div.Scalar_mode", "self, other, rounding_mode", lowerDivMode, FX_OP_DIV},
    {"floor_divide floor_divide.Scalar", "self, other", lowerFloorDivide},
    {"fmod.Tensor fmod.Scalar", "self, other", lowerFmod},
    {"remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", "self, other", lowerRemainder},
    {"pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar", "self, exponent", lowerPow,
     .limits = integerPowers},
    {"maximum", "self, other", lowerBinary, FX_OP_MAX},
    {"minimum", "self, other", lowerBinary, FX_OP_MIN},
    {"fmax", "self, other", lowerNumberExtreme, FX_OP_MAX},
    {"fmin", "self, other", lowerNumberExtreme, FX_OP_MIN},
    {"atan2", "self, other", lowerBinary, FX_OP_ATAN2},
    {"copysign.Tensor copysign.Scalar", "self, other", lowerBinary, FX_OP_COPYSIGN},
    {"hypot", "self, other", lowerHypot},
    {"bitwise_and.Tensor bitwise_and.Scalar bitwise_and.Scalar_Tensor", "self, other", lowerBinary,
     FX_OP_AND},
    {"bitwise_or.Tensor bitwise_or.Scalar bitwise_or.Scalar_Tensor", "self, other", lowerBinary,
     FX_OP_OR},
    {"bitwise_xor.Tensor bitwise_xor.Scalar bitwise_xor.Scalar_Tensor", "self, other", lowerBinary,
     FX_OP_XOR},
    {"bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar __lshift__.Tensor "
     "__lshift__.Scalar",
     "self, other", lowerBinary, FX_OP_SHL},
    {"bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar __rshift__.Tensor "
     "__rshift__.Scalar",
     "self, other", lowerBinary, FX_OP_SHR},
    {"clamp clamp.Tensor", "self, min=none, max=none", lowerClamp},
    {"clamp_min clamp_min.Tensor", "self, min", lowerClamp},
    {"clamp_max clamp_max.Tensor", "self, max", lowerClamp},
    {"hardtanh", "self, min_val=-1, max_val=1", lowerClamp, true},
    {"addcmul", "self, tensor1, tensor2, value=1", lowerAddScaled, FX_OP_MUL},
    {"addcdiv", "self, tensor1, tensor2, value=1", lowerAddScaled, FX_OP_DIV},
    {},
};
