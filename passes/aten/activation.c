// Activations and softmax.
#include "passes/aten/rule.h"

#include "dialect/expansions.h"

static FxExpr lowerNamed(FxAtenCall *call) {
  return fxUnary(call->variant, fxPromotedArg(call, "self"));
}

static FxExpr lowerRelu(FxAtenCall *call) { return fxMax(fxTensorArg(call, "self"), 0); }

static FxExpr lowerGelu(FxAtenCall *call) {
  return fxMake((FxNode){FX_OP_GELU, FX_OPERANDS(fxTensorArg(call, "self")),
                         .approximate = fxArgIs(call, "approximate", "tanh"),
                         .builder = call->builder});
}

static FxExpr lowerLeakyRelu(FxAtenCall *call) {
  FxExpr x = fxWideArg(call, "self");
  return fxWhere(fxGt(x, 0), x, fxMul(x, fxRealArg(call, "negative_slope")));
}

static FxExpr lowerElu(FxAtenCall *call) {
  FxExpr x = fxWideArg(call, "self");
  double scale = fxRealArg(call, "scale");
  FxExpr curve = fxUnary(FX_OP_EXPM1, fxMul(x, fxRealArg(call, "input_scale")));
  return fxWhere(fxGt(x, 0), fxMul(x, scale), fxMul(curve, fxRealArg(call, "alpha") * scale));
}

// The variant is set for hardswish, which is x times hardsigmoid.
static FxExpr lowerHardsigmoid(FxAtenCall *call) {
  FxExpr x = fxWideArg(call, "self"), ramp = fxMin(fxMax(fxAdd(x, 3), 0), 6);
  return fxDiv(call->variant ? fxMul(x, ramp) : ramp, 6);
}

static FxExpr softmaxInput(const FxAtenCall *call) {
  return fxCast(fxVectorArg(call, "self"), call->dtype);
}

static FxExpr lowerSoftmax(FxAtenCall *call) {
  FxExpr x = softmaxInput(call);
  return fxMake((FxNode){FX_OP_SOFTMAX, FX_OPERANDS(x), .axis = fxAxisArg(call, "dim", x),
                         .builder = call->builder});
}

static FxExpr lowerSafeSoftmax(FxAtenCall *call) {
  FxExpr x = fxWiden(softmaxInput(call));
  return fxSafeSoftmax(x, fxAxis(fxAxisArg(call, "dim", x)));
}

static FxExpr lowerLogSoftmax(FxAtenCall *call) {
  FxExpr x = fxWiden(softmaxInput(call));
  FxAxes axes = fxAxis(fxAxisArg(call, "dim", x));
  FxExpr shifted = fxSub(x, fxSpread(fxReduce(FX_OP_MAX, x, axes), x, axes));
  return fxSub(shifted, fxSpread(fxLog(fxSum(fxExp(shifted), axes)), x, axes));
}

static FxExpr lowerDropout(FxAtenCall *call) {
  if (!fxHasArg(call, "train") || fxFlagArg(call, "train"))
    fxRefuse(call->builder, "it draws random numbers");
  FxExpr x = fxTensorArg(call, "input");
  call->results[1] = fxLike(x, 1);
  return x;
}

const FxRule fxActivationRules[] = {
    {"relu", "self", lowerRelu},
    {"sigmoid", "self", lowerNamed, FX_OP_SIGMOID},
    {"silu", "self", lowerNamed, FX_OP_SILU},
    {"gelu", "self, approximate=\"none\"", lowerGelu},
    {"leaky_relu", "self, negative_slope=0.01", lowerLeakyRelu},
    {"elu", "self, alpha=1, scale=1, input_scale=1", lowerElu},
    {"hardsigmoid", "self", lowerHardsigmoid},
    {"hardswish", "self", lowerHardsigmoid, true},
    {"_softmax", "self, dim, half_to_float", lowerSoftmax},
    {"_safe_softmax", "self, dim, dtype=none", lowerSafeSoftmax},
    {"_log_softmax", "self, dim, half_to_float", lowerLogSoftmax},
    {"native_dropout", "input, p, train", lowerDropout, .limits = "Only outside training."},
    {},
};
