// Attention, and the inference fast paths of torch.nn's Transformer and MultiheadAttention.
#include "passes/aten/rule.h"

#include "dialect/expansions.h"

#include <math.h>

// `mask` is added to the scores, and may be null.
static FxExpr attend(FxExpr query, FxExpr key, FxExpr value, FxExpr mask, double scale,
                     bool causal) {
  FxSize batch = fxExtent(query, 0);
  key = fxExpand(key, fxResized(key, 0, batch));
  value = fxExpand(value, fxResized(key, -1, fxExtent(value, -1)));
  if (mask)
    mask = fxExpand(mask, fxResized(query, -1, fxExtent(key, -2)));
  return fxMake((FxNode){FX_OP_ATTENTION, .operandCount = mask ? 4 : 3,
                         .operands = (FxExpr[]){query, key, value, mask}, .scale = scale,
                         .causal = causal, .builder = query->builder});
}

// A default scale that only the running program knows cannot be an attribute, so it is applied to
// the query, and to the query's gradient.
static FxExpr applyRunningScale(const FxAtenCall *call, FxExpr x) {
  FxSize depth = fxExtent(x, -1);
  if (fxHasArg(call, "scale") || fxSizeIsNumber(depth))
    return x;
  x = fxWiden(x);
  return fxMul(x, fxRsqrt(fxConvert(call->builder, fxSizeOperand(depth), x->dtype)));
}

static FxExpr attendAsCalled(const FxAtenCall *call) {
  if (fxRealArg(call, "dropout_p") != 0)
    fxRefuse(call->builder, "it draws random numbers");
  FxExpr query = fxTensorArg(call, "query");
  FxSize depth = fxExtent(query, -1);
  double scale = fxSizeIsNumber(depth) ? 1 / sqrt((double)depth.constant) : 1;
  return attend(fxCast(applyRunningScale(call, query), query->dtype), fxTensorArg(call, "key"),
                fxTensorArg(call, "value"), fxOptionalArg(call, "attn_mask"),
                fxHasArg(call, "scale") ? fxRealArg(call, "scale") : scale,
                fxFlagArg(call, "is_causal"));
}

// The second result is the logarithm of each row's total, which only the backward pass reads.
static FxExpr lowerAttention(FxAtenCall *call) {
  FxExpr attention = attendAsCalled(call);
  if (!fxResultIsUsed(call, 1))
    return attention;
  FxExponentials e = fxExponentials(fxAttentionScores(attention), fxAxis(3));
  FxExpr total = fxWhere(fxEq(e.total, 0), 1, e.total);
  call->results[1] = fxAdd(fxLog(total), e.peak);
  FxExpr values = fxRepeatHeads(attention->operands[2], fxExtent(attention, 1));
  FxExpr sums = fxMatmul(fxCast(e.exponentials, values->dtype), values);
  return fxDiv(sums, fxSpread(total, sums, fxAxis(3)));
}

// The gradient of `fxRepeatHeads`.
static FxExpr sumSharedHeads(FxExpr x, FxSize groups) {
  if (fxSizeEqual(fxExtent(x, 1), groups))
    return x;
  return fxSum(fxRegroup(x, 1, 1, FX_SHAPE(groups, fxSizeFloorDiv(fxExtent(x, 1), groups))),
               fxAxis(2));
}

static FxExpr lowerAttentionBackward(FxAtenCall *call) {
  FxExpr attention = attendAsCalled(call), gradient = fxTensorArg(call, "grad_out");
  FxExpr query = attention->operands[0];
  FxSize heads = fxExtent(query, 1), groups = fxExtent(attention->operands[1], 1);
  FxExpr key = fxRepeatHeads(attention->operands[1], heads);
  FxExpr value = fxRepeatHeads(attention->operands[2], heads);

  FxExpr scores = fxAttentionScores(attention);
  FxExpr weights =
      fxExp(fxSub(scores, fxSpread(fxTensorArg(call, "logsumexp"), scores, fxAxis(3))));
  FxExpr overlap = fxSum(fxMul(fxWiden(gradient), fxWideArg(call, "out")), fxAxis(3));
  FxExpr centred =
      fxSub(fxMatmul(gradient, fxSwapAxes(value, 2, 3)), fxSpread(overlap, scores, fxAxis(3)));
  FxExpr byScore = fxCast(fxMul(fxMul(weights, centred), attention->scale), query->dtype);
  call->results[1] = sumSharedHeads(fxMatmul(fxSwapAxes(byScore, 2, 3), query), groups);
  call->results[2] =
      sumSharedHeads(fxMatmul(fxSwapAxes(fxCast(weights, query->dtype), 2, 3), gradient), groups);
  return applyRunningScale(call, fxMatmul(byScore, key));
}

static FxExpr linearLayer(const FxAtenCall *call, FxExpr x, const char *weight, const char *bias) {
  return fxCast(fxLinear(x, fxTensorArg(call, weight), fxTensorArg(call, bias)), x->dtype);
}

// Projects `[B, L, E]` by third `part` of the packed weight, and splits it into `[B, H, L, E / H]`.
static FxExpr projectHeads(const FxAtenCall *call, FxExpr x, int part, FxSize heads) {
  FxSize width = fxExtent(x, -1), start = fxSizeMul(width, fxNumber(part));
  FxExpr projected = fxLinear(x, fxSlice(fxTensorArg(call, "qkv_weight"), 0, start, width, 1),
                              fxSlice(fxTensorArg(call, "qkv_bias"), 0, start, width, 1));
  FxShape split = FX_SHAPE(heads, fxSizeFloorDiv(width, heads));
  return fxSwapAxes(fxRegroup(fxCast(projected, x->dtype), 2, 1, split), 1, 2);
}

// Which scores the fast paths leave out, broadcastable to `[B, H, L, S]`; or null.
static FxExpr blockedScores(const FxAtenCall *call) {
  enum { KEY_PADDING = 1 };
  if (!fxHasArg(call, "mask"))
    return nullptr;
  FxExpr blocked = fxCast(fxTensorArg(call, "mask"), FX_BOOL);
  if (fxRank(blocked) == 2 && fxIntArg(call, "mask_type") == KEY_PADDING)
    return fxRegroup(blocked, 1, 0, FX_SHAPE(fxNumber(1), fxNumber(1)));
  return blocked;
}

// Sets `weights` to the attention weights of each head.
static FxExpr multiHead(const FxAtenCall *call, const FxExpr inputs[3], FxSize heads,
                        FxExpr *weights) {
  FxExpr query = projectHeads(call, inputs[0], 0, heads), blocked = blockedScores(call);
  FxSize depth = fxExtent(query, -1);
  if (!fxSizeIsNumber(depth))
    fxRefuse(call->builder, "its head size is not known when compiling");
  FxExpr zero = fxConvert(call->builder, fxIntegerOperand(0), query->dtype);
  FxExpr mixed = attend(query, projectHeads(call, inputs[1], 1, heads),
                        projectHeads(call, inputs[2], 2, heads),
                        blocked ? fxWhere(blocked, -INFINITY, zero) : nullptr,
                        1 / sqrt((double)depth.constant), false);
  *weights = fxMake((FxNode){FX_OP_SOFTMAX, FX_OPERANDS(fxAttentionScores(mixed)), .axis = 3,
                             .builder = call->builder});
  if (blocked) { // Here a query that sees no key gives NaN.
    FxExpr isBlind =
        fxReduce(FX_OP_AND, blocked, fxAxis(fxWrapAxis(call->builder, -1, fxRank(blocked))));
    mixed = fxWhere(fxUnsqueeze(isBlind, -1), NAN, mixed);
  }
  return linearLayer(call, fxReshape(fxSwapAxes(mixed, 1, 2), inputs[0]->shape), "proj_weight",
                     "proj_bias");
}

static FxExpr lowerMultiHeadAttention(FxAtenCall *call) {
  FxExpr inputs[] = {fxTensorArg(call, "query"), fxTensorArg(call, "key"),
                     fxTensorArg(call, "value")};
  FxExpr weights, result = multiHead(call, inputs, fxSizeArg(call, "num_head"), &weights);
  if (fxFlagArg(call, "need_weights"))
    call->results[1] =
        fxFlagArg(call, "average_attn_weights") ? fxMean(weights, fxAxis(1)) : weights;
  return result;
}

static FxExpr normLayer(const FxAtenCall *call, FxExpr x, const char *weight, const char *bias) {
  FxExpr normalised =
      fxLayerNorm(x, 1, fxTensorArg(call, weight), fxTensorArg(call, bias), fxRealArg(call, "eps"));
  return fxCast(normalised, x->dtype);
}

static FxExpr lowerEncoderLayer(FxAtenCall *call) {
  bool normsFirst = fxFlagArg(call, "norm_first");
  FxExpr x = fxTensorArg(call, "src"), weights;
  FxExpr input = normsFirst ? normLayer(call, x, "norm_weight_1", "norm_bias_1") : x;
  x = fxAdd(
      x, multiHead(call, (FxExpr[]){input, input, input}, fxSizeArg(call, "num_heads"), &weights));
  if (!normsFirst)
    x = normLayer(call, x, "norm_weight_1", "norm_bias_1");

  input = normsFirst ? normLayer(call, x, "norm_weight_2", "norm_bias_2") : x;
  FxExpr hidden = linearLayer(call, input, "ffn_weight_1", "ffn_bias_1");
  hidden = fxFlagArg(call, "use_gelu") ? fxUnary(FX_OP_GELU, hidden) : fxMax(hidden, 0);
  x = fxAdd(x, linearLayer(call, hidden, "ffn_weight_2", "ffn_bias_2"));
  return normsFirst ? x : normLayer(call, x, "norm_weight_2", "norm_bias_2");
}

static const char noDropout[] = "No dropout.";

const FxRule fxAttentionRules[] = {
    {"_scaled_dot_product_flash_attention_for_cpu",
     "query, key, value, dropout_p=0.0, is_causal=false, attn_mask=none, scale=none",
     lowerAttention, .limits = noDropout},
    {"_scaled_dot_product_flash_attention_for_cpu_backward",
     "grad_out, query, key, value, out, logsumexp, dropout_p, is_causal, attn_mask=none, "
     "scale=none",
     lowerAttentionBackward, .limits = noDropout},
    {"_native_multi_head_attention",
     "query, key, value, embed_dim, num_head, qkv_weight, qkv_bias, proj_weight, proj_bias, "
     "mask=none, need_weights=true, average_attn_weights=true, mask_type=none",
     lowerMultiHeadAttention},
    {"_transformer_encoder_layer_fwd",
     "src, embed_dim, num_heads, qkv_weight, qkv_bias, proj_weight, proj_bias, use_gelu, "
     "norm_first, eps, norm_weight_1, norm_bias_1, norm_weight_2, norm_bias_2, ffn_weight_1, "
     "ffn_bias_1, ffn_weight_2, ffn_bias_2, mask=none, mask_type=none",
     lowerEncoderLayer},
    {},
};
