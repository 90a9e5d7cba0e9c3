// Translates between compute ops and their nodes.
#include "dialect/compute.h"

#include "dialect/ir.h"
#include "dialect/types.h"
#include "dialect/verify.h"

#include <string.h>

typedef enum Kind { INTEGER, FLAG, REAL, AXES, INTS, EXTENTS, COMBINE, PREDICATE, CONSTANT } Kind;

// An attribute, and the member of FxNode that holds it.
typedef struct Field {
  const char *name;
  Kind kind;
  size_t offset;
} Field;

#define FIELD(member, kind) {#member, kind, offsetof(FxNode, member)}
#define EXTENTS_FIELD(name) {name, EXTENTS, offsetof(FxNode, extents)}
#define SLIDING_FIELDS FIELD(strides, INTS), FIELD(dilations, INTS), FIELD(low, INTS)

static const struct {
  const char *name;
  Field fields[6]; // Up to the first without a name.
} opcodes[FX_OP_COUNT] = {
    [FX_OP_NONE] = {"device.set"},
    [FX_OP_EXP] = {"device.exp"},
    [FX_OP_EXPM1] = {"device.expm1"},
    [FX_OP_LOG] = {"device.log"},
    [FX_OP_LOG1P] = {"device.log1p"},
    [FX_OP_SQRT] = {"device.sqrt"},
    [FX_OP_RSQRT] = {"device.rsqrt"},
    [FX_OP_SIN] = {"device.sin"},
    [FX_OP_COS] = {"device.cos"},
    [FX_OP_TAN] = {"device.tan"},
    [FX_OP_ASIN] = {"device.asin"},
    [FX_OP_ACOS] = {"device.acos"},
    [FX_OP_ATAN] = {"device.atan"},
    [FX_OP_SINH] = {"device.sinh"},
    [FX_OP_COSH] = {"device.cosh"},
    [FX_OP_TANH] = {"device.tanh"},
    [FX_OP_ASINH] = {"device.asinh"},
    [FX_OP_ACOSH] = {"device.acosh"},
    [FX_OP_ATANH] = {"device.atanh"},
    [FX_OP_ERF] = {"device.erf"},
    [FX_OP_ERFC] = {"device.erfc"},
    [FX_OP_FLOOR] = {"device.floor"},
    [FX_OP_CEIL] = {"device.ceil"},
    [FX_OP_ROUND] = {"device.round"},
    [FX_OP_TRUNC] = {"device.trunc"},
    [FX_OP_NEG] = {"device.neg"},
    [FX_OP_ABS] = {"device.abs"},
    [FX_OP_NOT] = {"device.not"},
    [FX_OP_ADD] = {"device.add"},
    [FX_OP_SUB] = {"device.sub"},
    [FX_OP_MUL] = {"device.mul"},
    [FX_OP_DIV] = {"device.div"},
    [FX_OP_REM] = {"device.rem"},
    [FX_OP_MAX] = {"device.max"},
    [FX_OP_MIN] = {"device.min"},
    [FX_OP_POW] = {"device.pow"},
    [FX_OP_ATAN2] = {"device.atan2"},
    [FX_OP_COPYSIGN] = {"device.copysign"},
    [FX_OP_AND] = {"device.and"},
    [FX_OP_OR] = {"device.or"},
    [FX_OP_XOR] = {"device.xor"},
    [FX_OP_SHL] = {"device.shl"},
    [FX_OP_SHR] = {"device.shr"},
    [FX_OP_COMPARE] = {"device.compare", {FIELD(predicate, PREDICATE)}},
    [FX_OP_SELECT] = {"device.select"},
    [FX_OP_CAST] = {"device.cast"},
    [FX_OP_CONSTANT] = {"device.constant", {{"value", CONSTANT, 0}}},
    [FX_OP_SIZE] = {"device.size", {EXTENTS_FIELD("value")}},
    [FX_OP_IOTA] = {"device.iota", {FIELD(axis, INTEGER)}},
    [FX_OP_RESHAPE] = {"device.reshape"},
    [FX_OP_TRANSPOSE] = {"device.transpose", {FIELD(permutation, INTS)}},
    [FX_OP_BROADCAST] = {"device.broadcast", {FIELD(axes, AXES)}},
    [FX_OP_SLICE] = {"device.slice", {EXTENTS_FIELD("starts"), FIELD(steps, INTS)}},
    [FX_OP_CONCAT] = {"device.concat", {FIELD(axis, INTEGER)}},
    [FX_OP_PAD] = {"device.pad", {EXTENTS_FIELD("low"), FIELD(dilations, INTS)}},
    [FX_OP_GATHER] = {"device.gather", {FIELD(axes, AXES)}},
    [FX_OP_SCATTER] = {"device.scatter", {FIELD(axes, AXES), FIELD(combine, COMBINE)}},
    [FX_OP_REDUCE] = {"device.reduce", {FIELD(axes, AXES), FIELD(combine, COMBINE)}},
    [FX_OP_SCAN] = {"device.scan", {FIELD(axis, INTEGER), FIELD(combine, COMBINE)}},
    [FX_OP_WINDOW_REDUCE] = {"device.window_reduce",
                             {FIELD(window, INTS), SLIDING_FIELDS, FIELD(combine, COMBINE)}},
    [FX_OP_ARGSORT] = {"device.argsort", {FIELD(axis, INTEGER), FIELD(descending, FLAG)}},
    [FX_OP_MATMUL] = {"device.matmul"},
    [FX_OP_CONV] = {"device.conv", {SLIDING_FIELDS, FIELD(groups, INTEGER)}},
    [FX_OP_SIGMOID] = {"device.sigmoid"},
    [FX_OP_SILU] = {"device.silu"},
    [FX_OP_GELU] = {"device.gelu", {FIELD(approximate, FLAG)}},
    [FX_OP_SOFTMAX] = {"device.softmax", {FIELD(axis, INTEGER)}},
    [FX_OP_LAYER_NORM] = {"device.layer_norm", {FIELD(epsilon, REAL)}},
    [FX_OP_RMS_NORM] = {"device.rms_norm", {FIELD(epsilon, REAL)}},
    [FX_OP_BATCH_NORM] = {"device.batch_norm", {FIELD(epsilon, REAL)}},
    [FX_OP_ATTENTION] = {"device.attention", {FIELD(scale, REAL), FIELD(causal, FLAG)}},
};

static const char *const predicates[] = {"eq", "ne", "lt", "le", "gt", "ge"};

const char *fxOpcodeName(FxOpcode opcode) { return opcodes[opcode].name; }

// A `combine` is spelt as the op that it applies, without the dialect.
static const char *combineName(FxOpcode opcode) { return fxOpcodeName(opcode) + strlen("device."); }

FxOpcode fxOpcodeOf(MlirOperation op) {
  const char *name = fxOpName(op);
  for (FxOpcode opcode = 0; opcode < FX_OP_COUNT; opcode++)
    if (strcmp(name, opcodes[opcode].name) == 0)
      return opcode;
  return FX_OP_NONE;
}

const char *fxNodeOfValue(FxArena *arena, FxSizePool *sizes, MlirValue value, FxNode *node) {
  FxTensorType type;
  if (!fxReadTensorType(sizes, mlirValueGetType(value), &type))
    return "needs tensors of a device dtype, with an expression for each dynamic size";
  if (type.rank > FX_RANK_LIMIT)
    return "has more than 63 axes";
  FxShape shape = {(int)type.rank, fxArenaCopy(arena, type.shape, type.rank * sizeof(FxSize))};
  *node = (FxNode){.dtype = type.dtype, .shape = shape, .value = value};
  return nullptr;
}

static FxInts readInts(FxArena *arena, MlirAttribute array) {
  FxInts list = {.count = (int)mlirDenseArrayGetNumElements(array)};
  list.items = FX_NEW(arena, int64_t, list.count);
  for (int i = 0; i < list.count; i++)
    list.items[i] = mlirDenseI64ArrayGetElement(array, i);
  return list;
}

static const char *readAxes(FxInts list, FxAxes *axes) {
  for (int i = 0; i < list.count; i++) {
    int64_t axis = list.items[i];
    if (axis < 0 || axis >= FX_RANK_LIMIT || *axes >> axis)
      return "needs axes that exist and ascend";
    *axes |= fxAxis((int)axis);
  }
  return nullptr;
}

static const char *readExtents(FxArena *arena, FxSizePool *sizes, MlirAttribute array,
                               FxShape *extents) {
  *extents = (FxShape){(int)fxLength(array), FX_NEW(arena, FxSize, fxLength(array))};
  for (int i = 0; i < extents->rank; i++)
    if (!fxReadExtent(sizes, fxElement(array, i), &extents->sizes[i]))
      return "has a malformed size expression";
  return nullptr;
}

static const char *readConstant(MlirAttribute value, FxNode *node) {
  bool isBool = mlirAttributeIsABool(value), isReal = mlirAttributeIsAFloat(value);
  if (mlirAttributeIsAElements(value)) {
    node->elements = value;
    return mlirAttributeIsADenseElements(value) &&
                   mlirTypeEqual(mlirAttributeGetType(value), mlirValueGetType(node->value))
               ? nullptr
               : "needs dense elements of its result's type";
  }
  if (isReal)
    node->real = mlirFloatAttrGetValueDouble(value);
  else
    node->integer = isBool ? mlirBoolAttrGetValue(value) : mlirIntegerAttrGetValueInt(value);
  return isBool == (node->dtype == FX_BOOL) && isReal == fxDtypeIsFloat(node->dtype)
             ? nullptr
             : "needs a bool, an integer or a float, as suits its dtype";
}

static const char *readField(FxArena *arena, FxSizePool *sizes, const Field *field,
                             MlirAttribute attribute, FxNode *node) {
  void *member = (char *)node + field->offset;
  switch (field->kind) {
  case INTEGER:
    *(int64_t *)member = mlirIntegerAttrGetValueInt(attribute);
    return nullptr;
  case FLAG:
    *(bool *)member = mlirBoolAttrGetValue(attribute);
    return nullptr;
  case REAL:
    *(double *)member = mlirFloatAttrGetValueDouble(attribute);
    return nullptr;
  case INTS:
    *(FxInts *)member = readInts(arena, attribute);
    return nullptr;
  case AXES:
    return readAxes(readInts(arena, attribute), member);
  case EXTENTS:
    return readExtents(arena, sizes, attribute, member);
  case COMBINE:
    for (node->combine = 0; node->combine < FX_OP_COUNT; node->combine++)
      if (fxTextIs(attribute, combineName(node->combine)))
        return nullptr;
    return "has an unknown combine";
  case PREDICATE:
    for (node->predicate = 0; node->predicate < FX_COUNT(predicates); node->predicate++)
      if (fxTextIs(attribute, predicates[node->predicate]))
        return nullptr;
    return "has an unknown predicate";
  case CONSTANT:
    return readConstant(attribute, node);
  }
  unreachable();
}

const char *fxNodeOfOp(FxArena *arena, FxSizePool *sizes, MlirOperation op, FxNode *node) {
  const char *fault = fxNodeOfValue(arena, sizes, mlirOperationGetResult(op, 0), node);
  if (fault)
    return fault;
  node->opcode = fxOpcodeOf(op);
  node->operandCount = (int)mlirOperationGetNumOperands(op);
  node->operands = FX_NEW(arena, FxNode *, node->operandCount);
  for (int i = 0; i < node->operandCount && !fault; i++) {
    node->operands[i] = FX_NEW(arena, FxNode, 1);
    fault = fxNodeOfValue(arena, sizes, mlirOperationGetOperand(op, i), node->operands[i]);
  }
  for (const Field *field = opcodes[node->opcode].fields; field->name && !fault; field++)
    fault = readField(arena, sizes, field, fxAttribute(op, field->name), node);
  return fault;
}

static MlirAttribute makeReal(MlirContext context, double value) {
  return mlirFloatAttrDoubleGet(context, mlirF64TypeGet(context), value);
}

static MlirAttribute makeAxes(MlirContext context, FxAxes axes) {
  int64_t list[FX_RANK_LIMIT];
  int count = 0;
  for (int axis = 0; axis < FX_RANK_LIMIT; axis++)
    if (fxAxesHave(axes, axis))
      list[count++] = axis;
  return mlirDenseI64ArrayGet(context, count, list);
}

static MlirAttribute makeExtents(MlirContext context, FxShape extents) {
  MlirAttribute list[FX_RANK_LIMIT];
  for (int axis = 0; axis < extents.rank; axis++)
    list[axis] = fxMakeExtent(context, extents.sizes[axis]);
  return mlirArrayAttrGet(context, extents.rank, list);
}

static MlirAttribute makeField(MlirContext context, const Field *field, const FxNode *node) {
  const void *member = (const char *)node + field->offset;
  switch (field->kind) {
  case INTEGER:
    return fxMakeInteger(context, *(const int64_t *)member);
  case FLAG:
    return mlirBoolAttrGet(context, *(const bool *)member);
  case REAL:
    return makeReal(context, *(const double *)member);
  case INTS:
    return mlirDenseI64ArrayGet(context, ((const FxInts *)member)->count,
                                ((const FxInts *)member)->items);
  case AXES:
    return makeAxes(context, node->axes);
  case EXTENTS:
    return makeExtents(context, node->extents);
  case COMBINE:
    return fxMakeText(context, combineName(node->combine));
  case PREDICATE:
    return fxMakeText(context, predicates[node->predicate]);
  case CONSTANT:
    if (node->dtype == FX_BOOL)
      return mlirBoolAttrGet(context, node->integer != 0);
    return fxDtypeIsFloat(node->dtype) ? makeReal(context, node->real)
                                       : fxMakeInteger(context, node->integer);
  }
  unreachable();
}

MlirOperation fxNodeCreateOp(FxArena *arena, const FxNode *node, MlirLocation location) {
  MlirContext context = mlirLocationGetContext(location);
  MlirValue *operands = FX_NEW(arena, MlirValue, node->operandCount);
  for (int i = 0; i < node->operandCount; i++)
    operands[i] = node->operands[i]->value;
  MlirNamedAttribute attributes[FX_COUNT(opcodes->fields)];
  size_t count = 0;
  for (const Field *field = opcodes[node->opcode].fields; field->name; field++)
    attributes[count++] = fxNamed(field->name, makeField(context, field, node));
  MlirType type =
      fxMakeTensorType(context, (FxTensorType){node->dtype, node->shape.rank, node->shape.sizes});
  return fxCreateOp((MlirBlock){}, (FxNewOp){.name = fxOpcodeName(node->opcode),
                                             .location = location,
                                             .operandCount = node->operandCount,
                                             .operands = operands,
                                             .resultCount = 1,
                                             .resultTypes = &type,
                                             .attributeCount = count,
                                             .attributes = attributes});
}

static const char *findFault(FxArena *arena, MlirOperation op) {
  FxSizePool sizes = {.arena = arena};
  FxNode written;
  const char *fault = fxNodeOfOp(arena, &sizes, op, &written);
  if (fault)
    return fault;
  FxNode inferred = written;
  fault = fxNodeInferType(arena, &inferred);
  if (fault || (inferred.dtype == written.dtype && fxShapeEqual(inferred.shape, written.shape)))
    return fault;
  FxTensorType type = {inferred.dtype, inferred.shape.rank, inferred.shape.sizes};
  return fxArenaFormat(arena, "should have the result type %s",
                       fxTypeText(arena, fxMakeTensorType(mlirOperationGetContext(op), type)));
}

bool fxVerifyComputeOp(MlirOperation op) {
  FxArena arena = {};
  const char *fault = findFault(&arena, op);
  if (fault)
    fxOpError(op, "'%s' %s", fxOpName(op), fault);
  fxArenaFree(&arena);
  return !fault;
}
