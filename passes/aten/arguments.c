// Matches a call's arguments to a rule's parameters, and reads them.
#include "passes/aten/rule.h"

#include "dialect/types.h"

#include <string.h>

static FxParameter *findParameter(const FxAtenCall *call, const char *name) {
  FX_EACH (parameter, call->parameters)
    if (strcmp(parameter->name, name) == 0)
      return parameter;
  return nullptr;
}

static bool isTaggedAs(const FxArgument *argument, const char *text) {
  return argument->kind == FX_ARGUMENT_TAGGED && argument->count == 1 &&
         argument->items->kind == FX_ARGUMENT_TEXT && strcmp(argument->items->text, text) == 0;
}

// Whether a keyword that the rule does not list asks for no more than the result's type says.
static bool isHarmless(const FxArgument *argument) {
  const char *keyword = argument->keyword;
  bool isNone = argument->kind == FX_ARGUMENT_NONE;
  if (strcmp(keyword, "device") == 0)
    return isNone || isTaggedAs(argument, "cpu");
  if (strcmp(keyword, "layout") == 0)
    return isNone || isTaggedAs(argument, "strided");
  if (strcmp(keyword, "pin_memory") == 0)
    return isNone || (argument->kind == FX_ARGUMENT_BOOL && !argument->integer);
  return strcmp(keyword, "dtype") == 0 || strcmp(keyword, "memory_format") == 0 ||
         strcmp(keyword, "non_blocking") == 0;
}

static FxArgument readDefault(const FxAtenCall *call, const char *text) {
  if (strcmp(text, "none") == 0)
    return (FxArgument){FX_ARGUMENT_NONE};
  if (strcmp(text, "[]") == 0)
    return (FxArgument){FX_ARGUMENT_LIST};
  MlirAttribute value = mlirAttributeParseGet(mlirOperationGetContext(call->op), fxString(text));
  if (mlirAttributeIsAFloat(value))
    return (FxArgument){FX_ARGUMENT_REAL, .real = mlirFloatAttrGetValueDouble(value)};
  if (mlirAttributeIsAString(value))
    return (FxArgument){FX_ARGUMENT_TEXT, .text = fxTextOf(value)};
  return (FxArgument){FX_ARGUMENT_INTEGER, .integer = fxIntegerOf(value, 0)};
}

static const FxArgument *findArgument(FxArgument arguments, size_t position, const char *name) {
  if (position < arguments.count && !arguments.items[position].keyword)
    return &arguments.items[position];
  for (size_t i = 0; i < arguments.count; i++)
    if (arguments.items[i].keyword && strcmp(arguments.items[i].keyword, name) == 0)
      return &arguments.items[i];
  return nullptr;
}

void fxBindArguments(FxAtenCall *call, const char *parameters) {
  FxBuilder *builder = call->builder;
  FxArgument arguments = fxCallArguments(&builder->arena, call->op);
  char *rest = fxArenaText(&builder->arena, parameters, strlen(parameters));
  while (rest) {
    char *fallback = strsep(&rest, " ");
    if (rest)
      fallback[strlen(fallback) - 1] = '\0'; // The comma.
    const char *name = strsep(&fallback, "=");
    const FxArgument *given = findArgument(arguments, call->parameters.count, name);
    if (!given && !fallback)
      fxRefuse(builder, "it lacks the argument '%s'", name);
    FxParameter parameter = {name, given ? *given : readDefault(call, fallback)};
    FX_PUSH(&builder->arena, call->parameters, parameter);
  }
  for (size_t i = 0; i < arguments.count; i++) {
    const FxArgument *argument = &arguments.items[i];
    if (!argument->keyword && i >= call->parameters.count)
      fxRefuse(builder, "it has too many arguments");
    if (argument->keyword && !findParameter(call, argument->keyword) && !isHarmless(argument))
      fxRefuse(builder, "the device does not support its argument '%s'", argument->keyword);
  }
}

bool fxResultIsUsed(const FxAtenCall *call, int index) {
  return index < call->resultCount && fxIsUsed(mlirOperationGetResult(call->op, index));
}

FxShape fxResultShape(const FxAtenCall *call, int index) {
  if (index >= call->resultCount)
    fxRefuse(call->builder, "it has too few results");
  return fxInput(call->builder, mlirOperationGetResult(call->op, index))->shape;
}

static const FxArgument *argumentNamed(const FxAtenCall *call, const char *name) {
  static const FxArgument none = {FX_ARGUMENT_NONE};
  const FxParameter *parameter = findParameter(call, name);
  return parameter ? &parameter->value : &none;
}

[[noreturn]] static void refuseKind(const FxAtenCall *call, const char *name, const char *kind) {
  fxRefuse(call->builder, "its argument '%s' is not %s", name, kind);
}

bool fxHasArg(const FxAtenCall *call, const char *name) {
  return argumentNamed(call, name)->kind != FX_ARGUMENT_NONE;
}

const char *fxArgName(const FxAtenCall *call, int index) {
  return call->parameters.items[index].name;
}

static FxOperand readOperand(const FxAtenCall *call, const char *name, const FxArgument *argument) {
  if (argument->kind == FX_ARGUMENT_BOOL || argument->kind == FX_ARGUMENT_INTEGER)
    return fxIntegerOperand(argument->integer);
  if (argument->kind == FX_ARGUMENT_REAL)
    return fxRealOperand(argument->real);
  if (argument->kind != FX_ARGUMENT_OPERAND)
    refuseKind(call, name, "a tensor or a real number");
  MlirValue value = call->operands[argument->operand];
  FxSize size;
  if (fxReadSizeType(call->builder->sizes, mlirValueGetType(value), &size))
    return fxSizeOperand(size);
  if (!mlirTypeIsATensor(mlirValueGetType(value)))
    refuseKind(call, name, "a tensor, a size or a number that is known when compiling");
  return fxTensorOperand(fxInput(call->builder, value));
}

FxOperand fxOperandArg(const FxAtenCall *call, const char *name) {
  return readOperand(call, name, argumentNamed(call, name));
}

static FxExpr readTensor(const FxAtenCall *call, const char *name, const FxArgument *argument) {
  FxExpr x = readOperand(call, name, argument).tensor;
  if (!x)
    refuseKind(call, name, "a tensor");
  return x;
}

FxExpr fxTensorArg(const FxAtenCall *call, const char *name) {
  return readTensor(call, name, argumentNamed(call, name));
}

MlirValue fxTracedArg(const FxAtenCall *call, const char *name) {
  fxTensorArg(call, name);
  return mlirOperationGetOperand(call->op, (intptr_t)argumentNamed(call, name)->operand);
}

FxExpr fxOptionalArg(const FxAtenCall *call, const char *name) {
  return fxHasArg(call, name) ? fxTensorArg(call, name) : nullptr;
}

FxExpr fxPromotedArg(const FxAtenCall *call, const char *name) {
  return fxConvert(call->builder, fxOperandArg(call, name), call->dtype);
}

FxExpr fxWideArg(const FxAtenCall *call, const char *name) {
  FxOperand x = fxOperandArg(call, name);
  if (x.tensor)
    return fxWiden(fxCast(x.tensor, call->dtype));
  return fxConvert(call->builder, x, fxDtypeWiden(call->dtype));
}

static FxDtype promote(FxDtype a, FxDtype b) {
  if ((a == FX_U8 && b == FX_I8) || (a == FX_I8 && b == FX_U8))
    return FX_I16;
  if (a != b && fxDtypeIsHalf(a) && fxDtypeIsHalf(b))
    return FX_F32;
  return a > b ? a : b;
}

// Bools, then integers, then floats.
static int categoryOf(FxDtype dtype) { return (dtype != FX_BOOL) + fxDtypeIsFloat(dtype); }

FxDtype fxCommonDtype(const FxAtenCall *call, const char *first, const char *second) {
  FxDtype dtypes[2];
  int weights[2]; // Numbers, then tensors of rank 0, then other tensors.
  for (int i = 0; i < 2; i++) {
    const char *name = i ? second : first;
    FxOperand x = fxOperandArg(call, name);
    FxDtype integer = argumentNamed(call, name)->kind == FX_ARGUMENT_BOOL ? FX_BOOL : FX_I64;
    FxDtype number = x.isReal ? FX_F32 : integer;
    dtypes[i] = x.tensor ? x.tensor->dtype : number;
    weights[i] = x.tensor ? 1 + (fxRank(x.tensor) > 0) : 0;
  }
  if (weights[0] == weights[1] || categoryOf(dtypes[0]) != categoryOf(dtypes[1]))
    return promote(dtypes[0], dtypes[1]);
  return dtypes[weights[1] > weights[0]];
}

static FxSize readSize(const FxAtenCall *call, const char *name, const FxArgument *argument) {
  FxOperand x = readOperand(call, name, argument);
  if (x.tensor || x.isReal)
    refuseKind(call, name, "an integer");
  return x.integer;
}

static int64_t requireNumber(const FxAtenCall *call, const char *name, FxSize size) {
  if (!fxSizeIsNumber(size))
    refuseKind(call, name, "known when compiling");
  return size.constant;
}

FxSize fxSizeArg(const FxAtenCall *call, const char *name) {
  return readSize(call, name, argumentNamed(call, name));
}

int64_t fxIntArg(const FxAtenCall *call, const char *name) {
  return requireNumber(call, name, fxSizeArg(call, name));
}

double fxRealArg(const FxAtenCall *call, const char *name) {
  FxOperand x = fxOperandArg(call, name);
  return x.isReal ? x.real : (double)fxIntArg(call, name);
}

bool fxFlagArg(const FxAtenCall *call, const char *name) {
  return fxHasArg(call, name) && fxIntArg(call, name);
}

bool fxArgIs(const FxAtenCall *call, const char *name, const char *text) {
  const FxArgument *argument = argumentNamed(call, name);
  return argument->kind == FX_ARGUMENT_TEXT && strcmp(argument->text, text) == 0;
}

static FxArgument listNamed(const FxAtenCall *call, const char *name) {
  const FxArgument *argument = argumentNamed(call, name);
  if (argument->kind == FX_ARGUMENT_LIST ||
      (argument->kind == FX_ARGUMENT_TAGGED && strcmp(argument->text, "tuple") == 0))
    return *argument;
  return (FxArgument){FX_ARGUMENT_LIST, .count = fxHasArg(call, name), .items = argument};
}

FxShape fxSizesArg(const FxAtenCall *call, const char *name) {
  FxArgument list = listNamed(call, name);
  FxShape sizes = fxRepeatSize(call->builder, (int)list.count, fxNumber(0));
  for (int i = 0; i < sizes.rank; i++)
    sizes.sizes[i] = readSize(call, name, &list.items[i]);
  return sizes;
}

FxInts fxIntsArg(const FxAtenCall *call, const char *name, int count) {
  FxShape sizes = fxSizesArg(call, name);
  FxInts list = fxRepeatInt(call->builder, count < 0 ? sizes.rank : count, 0);
  if (sizes.rank != list.count && sizes.rank != 1)
    refuseKind(call, name, "a list of the right length");
  for (int i = 0; i < list.count; i++) {
    list.items[i] = requireNumber(call, name, sizes.sizes[i % sizes.rank]);
    if (list.items[i] < INT32_MIN || list.items[i] > INT32_MAX)
      refuseKind(call, name, "within 32 bits");
  }
  return list;
}

FxExprs fxTensorsArg(const FxAtenCall *call, const char *name) {
  FxArgument list = listNamed(call, name);
  FxExprs tensors = {(int)list.count, FX_NEW(&call->builder->arena, FxExpr, list.count)};
  for (int i = 0; i < tensors.count; i++)
    if (list.items[i].kind != FX_ARGUMENT_NONE)
      tensors.items[i] = readTensor(call, name, &list.items[i]);
  return tensors;
}

FxExpr fxVectorArg(const FxAtenCall *call, const char *name) {
  FxExpr x = fxTensorArg(call, name);
  return fxRank(x) ? x : fxUnsqueeze(x, 0);
}

int fxAxisArg(const FxAtenCall *call, const char *name, FxExpr x) {
  return fxWrapAxis(call->builder, fxIntArg(call, name), fxRank(x));
}

FxAxes fxAxesArg(const FxAtenCall *call, const char *name, FxExpr x) {
  FxInts list = fxIntsArg(call, name, -1);
  FxAxes axes = 0;
  for (int i = 0; i < list.count; i++)
    axes |= fxAxis(fxWrapAxis(call->builder, list.items[i], fxRank(x) ? fxRank(x) : 1));
  return axes & fxAllAxes(x);
}
