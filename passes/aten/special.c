// Special functions, to the precision of f32. Each is an elementary factor that has the function's
// zeros and growth, times a polynomial that was fitted to a relative error below 4e-8.
#include "passes/aten/rule.h"

#include <math.h>

// A polynomial in (x - centre) / (x + centre), which maps all x >= 0 into [-1, 1].
typedef struct Fit {
  double centre;
  double coefficients[20]; // The highest first. A zero ends them.
} Fit;

static FxExpr evaluate(const Fit *fit, FxExpr x) {
  FxExpr t = fxSub(1, fxDiv(2 * fit->centre, fxAdd(x, fit->centre)));
  FxExpr sum = fxLike(x, fit->coefficients[0]);
  for (const double *coefficient = fit->coefficients + 1; *coefficient != 0; coefficient++)
    sum = fxAdd(fxMul(sum, t), *coefficient);
  return sum;
}

static FxExpr argumentOf(const FxAtenCall *call) {
  if (call->dtype == FX_F64)
    fxRefuse(call->builder, "the device has it only to the precision of f32");
  return fxWideArg(call, fxArgName(call, 0));
}

// Pi times the distance from the nearest integer, which loses nothing for a large `x`.
static FxExpr reducedAngle(FxExpr x) { return fxMul(fxSub(x, fxUnary(FX_OP_ROUND, x)), M_PI); }

// The gamma functions are fitted from 1 to here. Below they recur, and above they are series.
static constexpr double GAMMA_FIT_END = 8;

static FxExpr logGamma(FxExpr x) {
  static const Fit fit = {3,
                          {0.232331911, 0.108245314, 0.132242785, 0.0760690581, 0.206103939,
                           0.12492895, 0.281477281, 0.21448573, 0.464814526, 0.676204699,
                           1.38629435}};
  FxExpr size = fxAbs(x), logarithm = fxLog(size), isSmall = fxLt(size, 1);
  FxExpr y = fxWhere(isSmall, fxAdd(size, 1), size);
  FxExpr zeros = fxMul(fxSub(size, 1), fxWhere(isSmall, size, fxSub(size, 2)));
  FxExpr fitted = fxMul(fxDiv(zeros, fxAdd(y, 1)), evaluate(&fit, y));
  FxExpr inverse = fxDiv(1, size);
  FxExpr tail = fxMul(inverse, fxSub(1.0 / 12, fxMul(fxSquare(inverse), 1.0 / 360)));
  FxExpr stirling =
      fxAdd(fxMul(fxSub(size, 0.5), fxSub(logarithm, 1)), fxAdd(tail, (log(2 * M_PI) - 1) / 2));
  FxExpr positive = fxWhere(fxLt(size, GAMMA_FIT_END), fitted, stirling);
  // With gamma(1 + |x|) in place of gamma(|x|), neither side overflows near 0.
  FxExpr sine = fxAbs(fxUnary(FX_OP_SIN, reducedAngle(x)));
  FxExpr reflected =
      fxSub(fxSub(log(M_PI), fxLog(sine)), fxWhere(isSmall, positive, fxAdd(positive, logarithm)));
  positive = fxWhere(isSmall, fxSub(positive, logarithm), positive);
  FxExpr isPole = fxOr(fxEq(size, INFINITY), fxAnd(fxLt(x, 0), fxEq(sine, 0)));
  return fxWhere(isPole, INFINITY, fxWhere(fxLt(x, 0), reflected, positive));
}

static FxExpr lowerLogGamma(FxAtenCall *call) { return logGamma(argumentOf(call)); }

static FxExpr lowerMultivariateLogGamma(FxAtenCall *call) {
  int64_t count = fxIntsArg(call, "p", 1).items[0];
  FxExpr x = fxUnsqueeze(argumentOf(call), 0);
  x = fxExpand(x, fxResized(x, 0, fxNumber(count)));
  FxExpr shifts = fxMul(fxCast(fxIota(call->builder, x->shape, 0), x->dtype), 0.5);
  return fxAdd(fxSum(logGamma(fxSub(x, shifts)), fxAxis(0)),
               (double)(count * (count - 1)) * log(M_PI) / 4);
}

static FxExpr lowerDigamma(FxAtenCall *call) {
  static const Fit fit = {4,
                          {0.0588386248, 0.125292632, 0.16173981, 0.153961032, 0.210394249,
                           0.2062745, 0.379140697, 0.326129926, 1.29847023, 1.97940995}};
  constexpr double rootHigh = 1.4616321325302124;
  constexpr double rootLow = 1.243815e-8;
  FxExpr x = argumentOf(call), size = fxAbs(x), isShifted = fxLt(x, 1);
  FxExpr y = fxWhere(isShifted, fxAdd(size, 1), x), inverse = fxDiv(1, y);
  FxExpr fitted = fxMul(fxMul(fxSub(fxSub(y, rootHigh), rootLow), inverse), evaluate(&fit, y));
  FxExpr tail = fxMul(inverse, fxSub(1.0 / 12, fxMul(fxSquare(inverse), 1.0 / 120)));
  FxExpr series = fxSub(fxLog(y), fxMul(inverse, fxAdd(tail, 0.5)));
  FxExpr angle = reducedAngle(x);
  FxExpr cotangent = fxDiv(fxUnary(FX_OP_COS, angle), fxUnary(FX_OP_SIN, angle));
  FxExpr pole = fxWhere(fxLt(x, 0), fxWhere(fxEq(angle, 0), NAN, fxMul(cotangent, M_PI)),
                        fxWhere(isShifted, fxDiv(1, x), 0));
  return fxSub(fxWhere(fxLt(y, GAMMA_FIT_END), fitted, series), pole);
}

// erfinv(x), given also 1 - x * x, which a caller may know more exactly than `x` tells.
static FxExpr inverseErf(FxExpr x, FxExpr gap) {
  static const Fit near = {5,
                           {0.0205735788, 0.161915915, 0.544765477, 1.02324394, 1.17055865,
                            0.901809865, 0.818465197, 1.41084081, 2.13703348, 2.0798128}};
  static const Fit far = {3,
                          {-309.923026, 827.366812, -851.794696, 363.666576, 17.3311084, -77.623978,
                           23.1740421, 4.52644671, -5.251869, 1.89772143, -0.435873127,
                           -0.00132047825, 0.114699701, 0.944325575}};
  FxExpr w = fxNeg(fxLog(gap)), root = fxSqrt(w);
  return fxMul(x, fxWhere(fxLt(w, 5), evaluate(&near, w),
                          fxWhere(fxEq(gap, 0), root, fxMul(root, evaluate(&far, root)))));
}

static FxExpr lowerErfinv(FxAtenCall *call) {
  FxExpr x = argumentOf(call);
  return inverseErf(x, fxMul(fxSub(1, x), fxAdd(x, 1)));
}

static FxExpr lowerNormalQuantile(FxAtenCall *call) {
  FxExpr p = argumentOf(call);
  return fxMul(inverseErf(fxSub(fxMul(p, 2), 1), fxMul(fxMul(p, 4), fxSub(1, p))), M_SQRT2);
}

// exp(x * x) * erfc(x), for x >= 0.
static FxExpr scaledErfc(FxExpr x) {
  static const Fit fit = {2,
                          {2.96180587e-05, 8.06123604e-05, -0.000173240818, -0.000698393032,
                           0.000602942617, 0.00434506662, -0.00400693739, -0.02710616, 0.0820242677,
                           -0.083015524, -0.0463818581, 0.638489195}};
  return fxDiv(evaluate(&fit, x), fxAdd(x, 0.5));
}

static FxExpr lowerErfcx(FxAtenCall *call) {
  FxExpr x = argumentOf(call), positive = scaledErfc(fxAbs(x));
  return fxWhere(fxLt(x, 0), fxSub(fxMul(fxExp(fxSquare(x)), 2), positive), positive);
}

static FxExpr lowerLogNormalCdf(FxAtenCall *call) {
  FxExpr x = fxMul(argumentOf(call), M_SQRT1_2), square = fxSquare(x);
  FxExpr half = fxMul(scaledErfc(fxAbs(x)), 0.5);
  return fxWhere(fxLt(x, 0), fxSub(fxLog(half), square),
                 fxUnary(FX_OP_LOG1P, fxNeg(fxMul(half, fxExp(fxNeg(square))))));
}

enum { FIRST_ORDER = 1, SCALED = 2 };

// The modified Bessel functions of the first kind. A scaled one is divided by exp(|x|).
static FxExpr lowerBessel(FxAtenCall *call) {
  static const Fit fits[] = {
      {6,
       {0.00305536324, -0.000156441563, -0.0141708084, -0.00484331186, 0.0393534866, 0.011638541,
        -0.0722523851, -0.0096133462, 0.124141905, -0.0903875659, -0.0420199304, 0.132935687,
        -0.14769101, 0.126978885, -0.105163551, 0.0919846056, -0.0857819396, 0.440934111}},
      {8,
       {0.00591845049, -0.00793671211, -0.023126002, 0.0367732465, 0.0400693573, -0.104177868,
        0.0293148555, 0.0974978831, -0.141937863, 0.105203809, -0.0459842707, -0.00567224001,
        0.0437494107, -0.0701972877, 0.0887363006, -0.102019675, 0.4527309}}};
  FxExpr x = argumentOf(call), size = fxAbs(x), next = fxAdd(size, 1);
  FxExpr y = fxDiv(evaluate(&fits[call->variant & FIRST_ORDER], size), fxSqrt(next));
  if (call->variant & FIRST_ORDER)
    y = fxMul(y, fxWhere(fxEq(size, INFINITY), y, fxDiv(x, next)));
  return call->variant & SCALED ? y : fxMul(y, fxExp(size));
}

static FxExpr lowerSphericalBessel(FxAtenCall *call) {
  FxExpr x = fxWideArg(call, "x"), ratio = fxDiv(fxUnary(FX_OP_SIN, x), x);
  return fxWhere(fxEq(x, 0), 1, fxWhere(fxEq(fxAbs(x), INFINITY), 0, ratio));
}

static const char notDouble[] = "Not f64.";

const FxRule fxSpecialRules[] = {
    {"lgamma", "self", lowerLogGamma, .limits = notDouble},
    {"mvlgamma", "self, p", lowerMultivariateLogGamma, .limits = notDouble},
    {"digamma", "self", lowerDigamma, .limits = notDouble},
    {"erfinv", "self", lowerErfinv, .limits = notDouble},
    {"special_ndtri", "self", lowerNormalQuantile, .limits = notDouble},
    {"special_erfcx", "self", lowerErfcx, .limits = notDouble},
    {"special_log_ndtr", "self", lowerLogNormalCdf, .limits = notDouble},
    {"i0 special_modified_bessel_i0", "self", lowerBessel, 0, notDouble},
    {"special_i1 special_modified_bessel_i1", "self", lowerBessel, FIRST_ORDER, notDouble},
    {"special_i0e", "self", lowerBessel, SCALED, notDouble},
    {"special_i1e", "self", lowerBessel, SCALED | FIRST_ORDER, notDouble},
    {"special_spherical_bessel_j0", "x", lowerSphericalBessel},
    {},
};
