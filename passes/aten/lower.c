// Finds a call's rule, runs it, and emits the results that have users.
#include "passes/aten/lower.h"

#include "passes/aten/rule.h"

#include <string.h>

static const FxRule *const families[] = {
    fxActivationRules, fxArithmeticRules, fxAttentionRules, fxConvolutionRules,
    fxCreationRules,   fxIndexingRules,   fxJoiningRules,   fxLogicRules,
    fxMatmulRules,     fxNormRules,       fxPoolingRules,   fxReductionRules,
    fxResamplingRules, fxSortingRules,    fxSpecialRules,   fxViewRules,
};

// More than any schema has, apart from lists.
static constexpr int SCHEMA_RESULT_LIMIT = 8;

bool fxDescribeRule(size_t index, FxRuleDescription *description) {
  for (size_t family = 0; family < FX_COUNT(families); family++)
    for (const FxRule *rule = families[family]; rule->overloads; rule++)
      if (index-- == 0) {
        *description = (FxRuleDescription){rule->overloads, rule->parameters, rule->limits};
        return true;
      }
  return false;
}

static void indexRule(FxLowering *lowering, const FxRule *rule) {
  FxArena *arena = lowering->sizes->arena;
  char *rest = fxArenaText(arena, rule->overloads, strlen(rule->overloads));
  while (rest) {
    const char *name = strsep(&rest, " ");
    const char *target =
        fxArenaFormat(arena, "aten.%s%s", name, strchr(name, '.') ? "" : ".default");
    *fxMapSlotBytes(arena, &lowering->rules, target, strlen(target)) = (void *)rule;
  }
}

static const FxRule *findRule(FxLowering *lowering, MlirStringRef target) {
  if (!lowering->rules.count)
    for (size_t family = 0; family < FX_COUNT(families); family++)
      for (const FxRule *rule = families[family]; rule->overloads; rule++)
        indexRule(lowering, rule);
  return fxMapGetBytes(&lowering->rules, target.data, target.length);
}

bool fxHasRule(FxLowering *lowering, MlirStringRef target) { return findRule(lowering, target); }

static FxShape withoutOnes(FxBuilder *builder, FxShape shape) {
  FxAxes kept = 0;
  for (int axis = 0; axis < shape.rank; axis++)
    if (!fxSizeIs(shape.sizes[axis], 1))
      kept |= fxAxis(axis);
  return fxShapePick(&builder->arena, (FxShape){}, shape, kept);
}

static FxExpr conform(FxExpr x, FxExpr traced) {
  x = fxCast(x, traced->dtype);
  if (fxRank(x) == fxRank(traced))
    return fxAssumeShape(x, traced->shape);
  fxAssumeShape(fxReshape(x, withoutOnes(x->builder, x->shape)),
                withoutOnes(x->builder, traced->shape));
  return fxReshape(x, traced->shape);
}

typedef struct Job {
  const FxRule *rule;
  FxAtenCall call;
  MlirValue *results;
} Job;

static void applyRule(FxBuilder *builder, void *data) {
  Job *job = data;
  FxAtenCall *call = &job->call;
  for (int i = call->resultCount - 1; i >= 0; i--) {
    MlirValue result = mlirOperationGetResult(call->op, i);
    if (mlirTypeIsATensor(mlirValueGetType(result))) {
      FxExpr traced = fxInput(builder, result);
      call->dtype = traced->dtype;
      call->shape = traced->shape;
    }
  }
  call->results = FX_NEW(&builder->arena, FxExpr, call->resultCount + SCHEMA_RESULT_LIMIT);
  fxBindArguments(call, job->rule->parameters);
  call->results[0] = job->rule->handler(call);

  for (int i = 0; i < call->resultCount; i++) {
    job->results[i] = (MlirValue){};
    if (!fxResultIsUsed(call, i))
      continue;
    if (!call->results[i])
      fxRefuse(builder, "the device does not compute its result %d", i);
    FxExpr traced = fxInput(builder, mlirOperationGetResult(call->op, i));
    job->results[i] = fxEmit(conform(call->results[i], traced));
  }
}

const char *fxLowerCall(FxLowering *lowering, MlirOperation call, const MlirValue *operands,
                        MlirBlock scratch, MlirValue *results) {
  const FxRule *rule = findRule(lowering, fxString(fxCallTarget(call)));
  if (!rule)
    return "it has no lowering rule";
  FxBuilder builder = {.sizes = lowering->sizes,
                       .block = scratch,
                       .location = mlirOperationGetLocation(call),
                       .accepts = lowering->accepts,
                       .data = lowering->data};
  FxAtenCall bound = {.builder = &builder,
                      .variant = rule->variant,
                      .resultCount = (int)mlirOperationGetNumResults(call),
                      .op = call,
                      .operands = operands};
  return fxBuild(&builder, applyRule, &(Job){rule, bound, results});
}
