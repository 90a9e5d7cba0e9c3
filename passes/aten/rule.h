// What a lowering rule works with. A rule is a row in its family's table, beside its handler.
#pragma once

#include "dialect/builder.h"
#include "dialect/call.h"

typedef struct FxAtenCall FxAtenCall;

// Returns the first result, and leaves any others in `call->results`. Each is then cast to its
// traced dtype and given or stripped of axes of extent 1, so a handler need not mind `keepdim`.
typedef FxExpr FxHandler(FxAtenCall *call);

typedef struct FxRule {
  const char *overloads; // Separated by spaces. "exp" stands for "aten.exp.default".
  // The schema's names, with defaults as the IR spells them: "self, dim=[], eps=none". Keywords
  // that only choose the result's type, layout or device are left out.
  const char *parameters;
  FxHandler *handler;
  int variant;        // Tells apart the rows of one handler. Often an FxOpcode.
  const char *limits; // Which calls stay on the host, for the docs.
} FxRule;

// Each ends with an empty row.
extern const FxRule fxActivationRules[], fxArithmeticRules[], fxAttentionRules[],
    fxConvolutionRules[], fxCreationRules[], fxIndexingRules[], fxJoiningRules[], fxLogicRules[],
    fxMatmulRules[], fxNormRules[], fxPoolingRules[], fxReductionRules[], fxResamplingRules[],
    fxSortingRules[], fxSpecialRules[], fxViewRules[];

typedef struct FxParameter {
  const char *name;
  FxArgument value;
} FxParameter;

struct FxAtenCall {
  FxBuilder *builder;
  int variant;
  // The type of the first result that is a tensor.
  FxDtype dtype;
  FxShape shape;
  int resultCount;
  FxExpr *results; // With room for as many as the schema has.

  MlirOperation op;
  const MlirValue *operands;
  FX_VECTOR(FxParameter) parameters;
};

// Fills in `call->parameters` from the call's arguments and the defaults in `parameters`.
void fxBindArguments(FxAtenCall *call, const char *parameters);

bool fxResultIsUsed(const FxAtenCall *call, int index);
FxShape fxResultShape(const FxAtenCall *call, int index);

// Each of these refuses an argument of another kind.

// False for `none`, and for a name that the rule's row lacks.
bool fxHasArg(const FxAtenCall *call, const char *name);
// The name of the parameter at `index`.
const char *fxArgName(const FxAtenCall *call, int index);
FxExpr fxTensorArg(const FxAtenCall *call, const char *name);
// The tensor as the call has it, which knows its traced layout.
MlirValue fxTracedArg(const FxAtenCall *call, const char *name);
// Null unless `fxHasArg`.
FxExpr fxOptionalArg(const FxAtenCall *call, const char *name);
// A tensor or a number.
FxOperand fxOperandArg(const FxAtenCall *call, const char *name);
// A tensor or a number, promoted to the result's dtype.
FxExpr fxPromotedArg(const FxAtenCall *call, const char *name);
// The same, in the dtype that PyTorch then computes in. A number is not rounded on the way.
FxExpr fxWideArg(const FxAtenCall *call, const char *name);
// The dtype that PyTorch promotes two tensors or numbers to.
FxDtype fxCommonDtype(const FxAtenCall *call, const char *first, const char *second);

FxSize fxSizeArg(const FxAtenCall *call, const char *name);
int64_t fxIntArg(const FxAtenCall *call, const char *name);
double fxRealArg(const FxAtenCall *call, const char *name);
// False unless `fxHasArg`.
bool fxFlagArg(const FxAtenCall *call, const char *name);
// Whether the argument is that string.
bool fxArgIs(const FxAtenCall *call, const char *name, const char *text);

// A lone number counts as a list of one, and `none` as an empty list.
FxShape fxSizesArg(const FxAtenCall *call, const char *name);
// A list of one is repeated to `count` items. Any `count` below 0 takes the list as it is.
FxInts fxIntsArg(const FxAtenCall *call, const char *name, int count);

typedef struct FxExprs {
  int count;
  FxExpr *items; // Null where the list holds `none`.
} FxExprs;
FxExprs fxTensorsArg(const FxAtenCall *call, const char *name);

// As PyTorch does for ops along an axis, treats a tensor of rank 0 as a vector.
FxExpr fxVectorArg(const FxAtenCall *call, const char *name);
// An axis of `x`.
int fxAxisArg(const FxAtenCall *call, const char *name, FxExpr x);
// Axes of `x`. An empty or missing list gives none.
FxAxes fxAxesArg(const FxAtenCall *call, const char *name, FxExpr x);

// 0, 1, ... below `count`, as i64.
static inline FxExpr fxPositions(FxBuilder *builder, FxSize count) {
  return fxIota(builder, FX_SHAPE(count), 0);
}
// Repeats `vector` to the shape of `like`, along whose `axis` it lies.
static inline FxExpr fxAlong(FxExpr vector, FxExpr like, int axis) {
  return fxBroadcast(vector, like->shape, fxAxis(fxWrapAxis(like->builder, axis, fxRank(like))));
}

// Formulas that several families use.

// Where a Python slice or index that starts at `position` does, in an axis of `extent`.
FxSize fxWrapPosition(FxSize position, FxSize extent);
// The row-major position of each element that a view of `shape` with this layout reads.
FxExpr fxStridedPositions(FxBuilder *builder, FxShape shape, FxShape strides, FxSize offset);
// Gathers along `axis` as `torch.gather` does.
FxExpr fxGatherAlong(FxExpr x, int axis, FxExpr index);
// The inverse of `fxTake`.
FxExpr fxPut(FxExpr x, int axis, FxExpr index, FxExpr updates, FxOpcode combine);
// The gradient of `fxTake`: adds up `updates` by `index`, in an axis of `extent`.
FxExpr fxPutIntoZeros(FxExpr updates, int axis, FxExpr index, FxSize extent);
// `x @ weight.T + bias` over the last axis, in the widened dtype. `bias` may be null.
FxExpr fxLinear(FxExpr x, FxExpr weight, FxExpr bias);
// Over the last `rank` axes. `weight` and `bias` may be null.
FxExpr fxLayerNorm(FxExpr x, int rank, FxExpr weight, FxExpr bias, double epsilon);
