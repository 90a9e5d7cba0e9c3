// The builder's core, and its elementwise ops.
#include "dialect/builder.h"

#include "dialect/expansions.h"
#include "dialect/ir.h"

const char *fxBuild(FxBuilder *builder, void (*work)(FxBuilder *builder, void *data), void *data) {
  builder->refusal = nullptr;
  if (!setjmp(builder->escape))
    work(builder, data);
  fxArenaFree(&builder->arena);
  return builder->refusal;
}

void fxRefuse(FxBuilder *builder, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  builder->refusal = fxArenaFormatList(builder->sizes->arena, format, arguments);
  va_end(arguments);
  longjmp(builder->escape, 1);
}

FxExpr fxInput(FxBuilder *builder, MlirValue value) {
  FxExpr x = FX_NEW(&builder->arena, FxNode, 1);
  const char *fault = fxNodeOfValue(&builder->arena, builder->sizes, value, x);
  if (fault)
    fxRefuse(builder, "the device cannot hold %s",
             fxTypeText(&builder->arena, mlirValueGetType(value)));
  x->builder = builder;
  return x;
}

FxExpr fxMake(FxNode node) {
  FxArena *arena = &node.builder->arena;
  node.value = (MlirValue){};
  node.operands =
      (FxExpr *)fxArenaCopy(arena, (const void *)node.operands, node.operandCount * sizeof(FxExpr));
  FxShape *shapes[] = {&node.shape, &node.extents};
  for (size_t i = 0; i < FX_COUNT(shapes); i++)
    shapes[i]->sizes = fxArenaCopy(arena, shapes[i]->sizes, shapes[i]->rank * sizeof(FxSize));
  FxInts *lists[] = {&node.permutation, &node.steps,     &node.window,
                     &node.strides,     &node.dilations, &node.low};
  for (size_t i = 0; i < FX_COUNT(lists); i++)
    lists[i]->items = fxArenaCopy(arena, lists[i]->items, lists[i]->count * sizeof(int64_t));

  const char *fault = fxNodeInferType(arena, &node);
  if (fault)
    fxRefuse(node.builder, "its arguments do not fit: %s %s", fxOpcodeName(node.opcode), fault);
  return fxArenaCopy(arena, &node, sizeof node);
}

// The depth is that of one formula.
// NOLINTNEXTLINE(misc-no-recursion)
MlirValue fxEmit(FxExpr x) {
  if (x->value.ptr)
    return x->value;
  FxBuilder *builder = x->builder;
  for (int i = 0; i < x->operandCount; i++)
    fxEmit(x->operands[i]);
  if (builder->sizes->overflowed)
    fxRefuse(builder, "a size overflows");
  MlirOperation op = fxNodeCreateOp(&builder->arena, x, builder->location);
  mlirBlockInsertOwnedOperationBefore(builder->block, builder->before, op);
  const char *reason = builder->accepts ? builder->accepts(builder->data, op) : nullptr;
  if (!reason) {
    x->value = mlirOperationGetResult(op, 0);
    return x->value;
  }
  const char *name = fxOpName(op); // The context owns it.
  mlirOperationDestroy(op);
  if (!fxOpcodeIsNamed(x->opcode))
    fxRefuse(builder, "it needs %s, and %s", name, reason);
  x->value = fxEmit(fxExpandNamed(x));
  return x->value;
}

static double constantValue(FxExpr x) {
  return fxDtypeIsFloat(x->dtype) ? x->real : (double)x->integer;
}

bool fxOperandIs(FxOperand x, double value) {
  if (x.tensor)
    return x.tensor->opcode == FX_OP_CONSTANT && constantValue(x.tensor) == value;
  return x.isReal ? x.real == value
                  : fxSizeIsNumber(x.integer) && (double)x.integer.constant == value;
}

static int64_t wrapInteger(int64_t value, FxDtype dtype) {
  switch (dtype) {
  case FX_BOOL:
    return value != 0;
  case FX_U8:
    return (uint8_t)value;
  case FX_I8:
    return (int8_t)value;
  case FX_I16:
    return (int16_t)value;
  case FX_I32:
    return (int32_t)value;
  default:
    return value;
  }
}

FxExpr fxConvert(FxBuilder *builder, FxOperand x, FxDtype dtype) {
  if (x.tensor)
    return fxCast(x.tensor, dtype);
  if (!x.isReal && !fxSizeIsNumber(x.integer))
    return fxCast(fxMake((FxNode){FX_OP_SIZE, .extents = FX_SHAPE(x.integer), .builder = builder}),
                  dtype);
  FxNode constant = {FX_OP_CONSTANT, dtype, .builder = builder};
  if (fxDtypeIsFloat(dtype))
    constant.real = x.isReal ? x.real : (double)x.integer.constant;
  else if (!x.isReal)
    constant.integer = wrapInteger(x.integer.constant, dtype);
  else if (dtype == FX_BOOL)
    constant.integer = x.real != 0;
  else if (x.real >= -0x1p63 && x.real < 0x1p63)
    constant.integer = wrapInteger((int64_t)x.real, dtype);
  else
    fxRefuse(builder, "%g does not fit an integer", x.real);
  return fxMake(constant);
}

// If `x` only widens a tensor of `dtype`, that tensor.
static FxExpr beforeWidening(FxExpr x, FxDtype dtype) {
  bool widens = x->opcode == FX_OP_CAST && x->dtype == fxDtypeWiden(dtype);
  return widens && x->operands[0]->dtype == dtype ? x->operands[0] : nullptr;
}

// One op between a widening and a rounding is that op on halves, which rounds once too.
static FxExpr narrowArithmetic(FxExpr x, FxDtype dtype) {
  if (!fxOpcodeIsArithmetic(x->opcode))
    return nullptr;
  FxNode narrow = *x;
  narrow.operands = (FxExpr[]){beforeWidening(x->operands[0], dtype),
                               beforeWidening(x->operands[x->operandCount - 1], dtype)};
  return narrow.operands[0] && narrow.operands[1] ? fxMake(narrow) : nullptr;
}

// Whether every dtype but bool holds the constant `x` exactly.
static bool isSmallConstant(FxExpr x) {
  return fxOperandIs(fxTensorOperand(x), 1) ||
         (fxOperandIs(fxTensorOperand(x), 0) && !__builtin_signbit(x->real));
}

FxExpr fxCast(FxExpr x, FxDtype dtype) {
  if (x->dtype == dtype)
    return x;
  FxExpr narrow = beforeWidening(x, dtype);
  if (narrow || (narrow = narrowArithmetic(x, dtype)))
    return narrow;
  if (isSmallConstant(x))
    return fxMake((FxNode){FX_OP_CONSTANT, dtype, x->shape, .real = constantValue(x),
                           .integer = (int64_t)constantValue(x), .builder = x->builder});
  return fxMake((FxNode){FX_OP_CAST, dtype, FX_OPERANDS(x), .builder = x->builder});
}

FxExpr fxConvertLike(FxExpr like, FxOperand x) {
  return fxExpand(fxConvert(like->builder, x, like->dtype), like->shape);
}

FxExpr fxIota(FxBuilder *builder, FxShape shape, int axis) {
  return fxMake((FxNode){FX_OP_IOTA, .shape = shape, .axis = fxWrapAxis(builder, axis, shape.rank),
                         .builder = builder});
}

FxExpr fxUnary(FxOpcode opcode, FxExpr x) {
  return fxMake((FxNode){opcode, FX_OPERANDS(x), .builder = x->builder});
}

// Makes tensors of one shape, at least `shape`, out of two operands.
static void unify(FxOperand x, FxOperand y, FxShape shape, FxExpr pair[2]) {
  FxExpr model = x.tensor ? x.tensor : y.tensor;
  FxBuilder *builder = model->builder;
  pair[0] = x.tensor ? x.tensor : fxConvert(builder, x, model->dtype);
  pair[1] = y.tensor ? y.tensor : fxConvert(builder, y, model->dtype);
  shape = fxCommonShape(builder, fxCommonShape(builder, pair[0]->shape, pair[1]->shape), shape);
  for (int i = 0; i < 2; i++)
    pair[i] = fxExpand(pair[i], shape);
}

FxOpcode fxOpcodeFor(FxOpcode opcode, FxDtype dtype) {
  if (dtype == FX_BOOL && (opcode == FX_OP_ADD || opcode == FX_OP_MAX))
    return FX_OP_OR;
  if (dtype == FX_BOOL && (opcode == FX_OP_MUL || opcode == FX_OP_MIN))
    return FX_OP_AND;
  return opcode;
}

// Whether applying `opcode` with `y` on the right changes nothing.
static bool isNeutral(FxOpcode opcode, FxExpr y) {
  if (!isSmallConstant(y))
    return false;
  if (constantValue(y) == 1)
    return opcode == FX_OP_MUL || opcode == FX_OP_DIV ||
           (opcode == FX_OP_AND && y->dtype == FX_BOOL);
  // Adding a float zero turns -0 into 0.
  return opcode == FX_OP_SUB || opcode == FX_OP_OR ||
         (opcode == FX_OP_ADD && !fxDtypeIsFloat(y->dtype));
}

FxExpr fxBinary(FxOpcode opcode, FxOperand x, FxOperand y) {
  FxExpr pair[2];
  unify(x, y, (FxShape){}, pair);
  FxExpr result = fxMake((FxNode){fxOpcodeFor(opcode, pair[0]->dtype),
                                  FX_OPERANDS(pair[0], pair[1]), .builder = pair[0]->builder});
  if (isNeutral(result->opcode, pair[1]))
    return pair[0];
  bool commutes = opcode != FX_OP_SUB && opcode != FX_OP_DIV;
  return commutes && isNeutral(result->opcode, pair[0]) ? pair[1] : result;
}

FxExpr fxCompare(FxPredicate predicate, FxOperand x, FxOperand y) {
  FxExpr pair[2];
  unify(x, y, (FxShape){}, pair);
  return fxMake((FxNode){FX_OP_COMPARE, FX_OPERANDS(pair[0], pair[1]), .predicate = predicate,
                         .builder = pair[0]->builder});
}

FxExpr fxSelect(FxExpr condition, FxOperand x, FxOperand y) {
  FxExpr pair[2];
  unify(x, y, condition->shape, pair);
  if (condition->opcode == FX_OP_CONSTANT)
    return pair[condition->integer ? 0 : 1];
  condition = fxExpand(condition, pair[0]->shape);
  return fxMake((FxNode){FX_OP_SELECT, FX_OPERANDS(condition, pair[0], pair[1]),
                         .builder = condition->builder});
}
