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

// A transposed convolution along one axis. Output `stride * q + phase - padding` takes only the
// taps `stride * j + phase`, from the inputs `q - j`. So each phase is a plain convolution.
typedef struct Phases {
  int axis;
  int64_t stride, first, count, taps;
} Phases;

// The mirrored taps of some phases. Each phase has a run of output channels in each group.
static FxExpr weightOfPhases(FxExpr weight, FxSize groups, Phases phases) {
  int axis = phases.axis;
  FxSize taps = fxNumber(phases.taps), count = fxNumber(phases.count);
  weight = fxPad(weight, fxIntegerOperand(0), axis, fxNumber(0), 1,
                 fxNumber(phases.taps * phases.stride));
  weight = fxRegroup(weight, axis, 1, FX_SHAPE(taps, fxNumber(phases.stride)));
  weight = fxFlip(fxSlice(weight, axis + 1, fxNumber(phases.first), count, 1), fxAxis(axis));
  FxSize all = fxExtent(weight, 0);
  weight = fxRegroup(weight, 0, 1, FX_SHAPE(groups, fxSizeFloorDiv(all, groups)));
  return fxRegroup(fxMoveAxes(weight, axis + 2, 1, 1), 0, 3, FX_SHAPE(fxSizeMul(all, count)));
}

// `plain` holds what the axes before `axis` have become, and `conv` describes the others.
static FxExpr convolveByPhases(FxNode conv, FxNode plain, FxExpr x, FxExpr weight, int axis) {
  if (axis == fxRank(weight))
    return convolve(plain, x, weight, plain.shape);
  int64_t stride = conv.strides.items[axis - 2], padding = conv.low.items[axis - 2];
  int64_t dilation = conv.dilations.items[axis - 2], taps = fxExtent(weight, axis).constant;
  int64_t fewest = taps / stride, longer = taps % stride;
  // Positions that the padding cuts off whole are not computed.
  int64_t skipped = fewest ? dilation * (fewest - 1) : 0;
  skipped = padding / stride < skipped ? padding / stride : skipped;
  FxSize start = fxNumber(padding - (skipped * stride)), extent = conv.shape.sizes[axis];
  FxSize positions = fxSizeCeilDiv(fxSizeAdd(extent, start), stride);
  Phases kinds[] = {{axis, stride, 0, longer, fewest + 1},
                    {axis, stride, longer, stride - longer, fewest}};
  FxSize groups = fxNumber(conv.groups), channels = fxExtent(weight, 0);
  FxExpr parts[2];
  int count = 0;
  for (const Phases *phases = kinds + !longer; phases < kinds + 1 + (fewest > 0); phases++) {
    plain.low.items[axis - 2] = (dilation * (phases->taps - 1)) - skipped;
    plain.shape.sizes[axis] = positions;
    FxExpr part =
        convolveByPhases(conv, plain, x, weightOfPhases(weight, groups, *phases), axis + 1);
    part = fxRegroup(part, 1, 1,
                     FX_SHAPE(groups, fxNumber(phases->count), fxSizeFloorDiv(channels, groups)));
    parts[count++] = fxRegroup(fxMoveAxes(part, 2, 1, axis + 2), 1, 2, FX_SHAPE(channels));
  }
  // A phase without taps is zero.
  FxExpr all = fxPad(fxConcat(parts, count, axis + 1), fxIntegerOperand(0), axis + 1, fxNumber(0),
                     1, fxNumber(stride));
  all = fxRegroup(all, axis, 2, FX_SHAPE(fxSizeMul(positions, fxNumber(stride))));
  return fxSlice(all, axis, start, extent, 1);
}

static FxExpr convolveTransposed(FxNode conv, FxExpr x, FxExpr weight, FxShape shape) {
  FxBuilder *builder = x->builder;
  if (shape.rank != fxRank(weight) || shape.rank > 5)
    fxRefuse(builder, "its result and its weight need the same 1 to 3 spatial axes");
  for (int i = 0; i < conv.low.count; i++) {
    FxSize taps = fxExtent(weight, i + 2);
    int64_t stride = conv.strides.items[i];
    if (!fxSizeIsNumber(taps) || taps.constant > INT32_MAX)
      fxRefuse(builder, "the size of its kernel is not known when compiling");
    if (stride < 1 || taps.constant < 1)
      fxRefuse(builder, "it needs positive strides and a kernel");
    if (conv.dilations.items[i] > 1) { // Here zeros are put between the inputs instead.
      x = fxPad(x, fxIntegerOperand(0), i + 2, fxNumber(0), stride,
                fxSizeMul(fxExtent(x, i + 2), fxNumber(stride)));
      conv.strides.items[i] = 1;
    } else if (fxSizeIs(fxExtent(x, i + 2), 1)) { // Any stride will do, and this meets no padding.
      conv.strides.items[i] = taps.constant;
    }
  }
  FxNode plain = conv;
  conv.shape = shape;
  plain.shape = fxRepeatSize(builder, shape.rank, fxNumber(1));
  plain.low = fxRepeatInt(builder, conv.low.count, 0);
  plain.strides = fxRepeatInt(builder, conv.low.count, 1);
  return convolveByPhases(conv, plain, x, swapWithinGroups(weight, fxNumber(conv.groups)), 2);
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
