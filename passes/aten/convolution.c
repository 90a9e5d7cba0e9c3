// Convolutions. The transposed one and both gradients are plain convolutions of rearranged tensors.
#include "passes/aten/rule.h"

#include "dialect/expansions.h"

// The attributes of a call, as a conv that still lacks its operands and shape.
static FxNode readGeometry(const FxAtenCall *call) {
  int count = fxRank(fxTensorArg(call, "weight")) - 2;
  if (count < 1)
    fxRefuse(call->builder, "its weight has no spatial axis");
  return (FxNode){FX_OP_CONV,
                  .strides = fxIntsArg(call, "stride", count),
                  .dilations = fxIntsArg(call, "dilation", count),
                  .low = fxIntsArg(call, "padding", count),
                  .groups = fxIntArg(call, "groups"),
                  .builder = call->builder};
}

// `shape` gives the result's spatial extents.
static FxExpr convolve(FxNode conv, FxExpr x, FxExpr weight, FxShape shape) {
  conv.operandCount = 2;
  conv.operands = (FxExpr[]){x, weight};
  conv.shape = shape;
  return fxMake(conv);
}

// Turns `[groups * A, B, ...]` into `[groups * B, A, ...]`.
static FxExpr swapWithinGroups(FxExpr x, FxSize groups) {
  FxSize a = fxSizeFloorDiv(fxExtent(x, 0), groups), b = fxExtent(x, 1);
  if (fxSizeIs(groups, 1))
    return fxSwapAxes(x, 0, 1);
  FxExpr swapped = fxSwapAxes(fxRegroup(x, 0, 1, FX_SHAPE(groups, a)), 1, 2);
  return fxRegroup(swapped, 0, 2, FX_SHAPE(fxSizeMul(groups, b)));
}

// Spreads the input a stride apart, and convolves it with the mirrored weight.
static FxExpr convolveTransposed(FxNode conv, FxExpr x, FxExpr weight, FxShape shape) {
  FxOperand zero = fxTensorOperand(fxConvert(x->builder, fxIntegerOperand(0), x->dtype));
  FxInts low = fxRepeatInt(x->builder, conv.low.count, 0);
  for (int i = 0; i < low.count; i++) {
    FxSize taps = fxExtent(weight, i + 2);
    if (!fxSizeIsNumber(taps) || taps.constant > INT32_MAX)
      fxRefuse(x->builder, "the size of its kernel is not known when compiling");
    int64_t reach = (conv.dilations.items[i] * (taps.constant - 1)) - conv.low.items[i];
    int64_t cut = reach < 0 ? reach : 0, stride = conv.strides.items[i];
    FxSize extent =
        fxSizeAdd(fxSizeMul(fxExtent(x, i + 2), fxNumber(stride)), fxNumber(1 - stride + cut));
    x = fxPad(x, zero, i + 2, fxNumber(cut), stride, fxSizeMax(extent, fxNumber(0)));
    low.items[i] = reach - cut;
  }
  conv.low = low;
  conv.strides = fxRepeatInt(x->builder, low.count, 1);
  weight = fxFlip(swapWithinGroups(weight, fxNumber(conv.groups)), fxAxisRange(2, fxRank(weight)));
  return convolve(conv, x, weight, shape);
}

// Convolves the input with the gradient of the output, over the batch.
static FxExpr weightGradient(FxNode conv, FxExpr x, FxExpr gradient, FxShape shape) {
  FxSize groups = fxNumber(conv.groups), batch = fxExtent(x, 0);
  FxSize channels = fxSizeFloorDiv(fxExtent(x, 1), groups);
  if (conv.groups == 1) {
    x = fxSwapAxes(x, 0, 1);
  } else {
    x = fxSwapAxes(fxRegroup(x, 1, 1, FX_SHAPE(groups, channels)), 0, 2);
    x = fxRegroup(x, 1, 2, FX_SHAPE(fxSizeMul(groups, batch)));
  }
  FxInts strides = conv.strides;
  conv.strides = conv.dilations;
  conv.dilations = strides;
  return fxSwapAxes(convolve(conv, x, fxSwapAxes(gradient, 0, 1), shape), 0, 1);
}

static FxExpr lowerConvolution(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "input"), weight = fxTensorArg(call, "weight");
  FxExpr result = (fxFlagArg(call, "transposed") ? convolveTransposed : convolve)(
      readGeometry(call), x, weight, call->shape);
  return fxAffine(result, nullptr, fxOptionalArg(call, "bias"), fxAxis(1));
}

static FxExpr lowerConvolutionBackward(FxAtenCall *call) {
  FxExpr x = fxTensorArg(call, "input"), weight = fxTensorArg(call, "weight");
  FxExpr gradient = fxTensorArg(call, "grad_output");
  FxNode conv = readGeometry(call);
  bool isTransposed = fxFlagArg(call, "transposed");
  call->results[1] = isTransposed ? weightGradient(conv, gradient, x, weight->shape)
                                  : weightGradient(conv, x, gradient, weight->shape);
  call->results[2] = fxSum(fxWiden(gradient), fxAllAxes(gradient) & ~fxAxis(1));
  return (isTransposed ? convolve : convolveTransposed)(conv, gradient, weight, x->shape);
}

static const char staticGeometry[] = "Strides, padding and dilations are known when compiling.";

const FxRule fxConvolutionRules[] = {
    {"convolution",
     "input, weight, bias, stride, padding, dilation, transposed, output_padding, groups",
     lowerConvolution, .limits = staticGeometry},
    {"convolution_backward",
     "grad_output, input, weight, bias_sizes, stride, padding, dilation, transposed, "
     "output_padding, groups, output_mask",
     lowerConvolutionBackward, .limits = staticGeometry},
    {},
};
