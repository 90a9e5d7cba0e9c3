// What each named op means, in primitives; and the parts of those formulas that rules share.
#pragma once

#include "dialect/builder.h"

// The formula for the named op `x`, over its operands.
FxExpr fxExpandNamed(FxExpr x);

// `mean` and `variance` lack the axes that they were taken over. The variance is the biased one.
typedef struct FxMoments {
  FxExpr mean, variance, centred;
} FxMoments;
FxMoments fxMoments(FxExpr x, FxAxes axes);

// `x * weight + bias`, where the parameters lie along `axes` of `x`. Either may be null.
FxExpr fxAffine(FxExpr x, FxExpr weight, FxExpr bias, FxAxes axes);

// `exponentials` is exp(x - peak). `peak` and `total`, their sum, lack the axes.
typedef struct FxExponentials {
  FxExpr peak, exponentials, total;
} FxExponentials;
// An infinite peak is taken as 0, so that a row of -inf sums to 0 and not to NaN.
FxExponentials fxExponentials(FxExpr x, FxAxes axes);
// A softmax that gives zeros where all of a row is -inf.
FxExpr fxSafeSoftmax(FxExpr x, FxAxes axes);

// Repeats each head of `[B, G, ...]` to give `heads` of them.
FxExpr fxRepeatHeads(FxExpr x, FxSize heads);
// The scaled and masked scores `[B, H, L, S]` of an attention op, in the widened dtype.
FxExpr fxAttentionScores(FxExpr attention);
