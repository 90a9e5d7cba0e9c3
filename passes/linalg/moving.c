// The ops that make or move elements without combining them.
#include "passes/linalg/writer.h"

#include "dialect/expansions.h"

#include <inttypes.h>

static int countDynamic(FxShape shape) {
  int count = 0;
  for (int axis = 0; axis < shape.rank; axis++)
    count += !fxSizeIsNumber(shape.sizes[axis]);
  return count;
}

static bool isStatic(FxShape shape) { return countDynamic(shape) == 0; }

// A list of numbers and `index` values.
static const char *writeMixed(FxFunction *f, FxShape sizes) {
  FxNames list = {};
  for (int axis = 0; axis < sizes.rank; axis++) {
    FxSize size = sizes.sizes[axis];
    FX_PUSH(f->arena, list,
            fxSizeIsNumber(size) ? fxArenaFormat(f->arena, "%" PRId64, size.constant)
                                 : fxWriteSize(f, size));
  }
  return fxJoinNames(f, list);
}

// "[offsets] [sizes] [strides]"
static const char *writeRegion(FxFunction *f, FxShape offsets, FxShape sizes, FxInts steps) {
  FxShape strides = {steps.count, FX_NEW(f->arena, FxSize, steps.count)};
  for (int axis = 0; axis < steps.count; axis++)
    strides.sizes[axis] = fxNumber(steps.items[axis]);
  const char *first = writeMixed(f, offsets), *extents = writeMixed(f, sizes);
  return fxArenaFormat(f->arena, "[%s] [%s] [%s]", first, extents, writeMixed(f, strides));
}

static const char *writeFill(FxFunction *f, FxExpr x, const char *scalar) {
  const char *type = fxTypeTextOf(f, x);
  return fxWriteValue(f, "linalg.fill ins(%s : %s) outs(%s : %s) -> %s", scalar,
                      fxScalarTypeText(x->dtype), fxWriteEmpty(f, x), type, type);
}

static const char *writeConstant(FxFunction *f, FxExpr x) {
  if (!x->elements.ptr)
    return writeFill(f, x, fxWriteScalarConstant(f, x));
  MlirAttribute elements = x->elements;
  if (x->dtype == FX_U8) {
    MlirType type =
        mlirTypeParseGet(mlirAttributeGetContext(elements), fxString(fxTypeTextOf(f, x)));
    size_t count =
        mlirDenseElementsAttrIsSplat(elements) ? 1 : mlirElementsAttrGetNumElements(elements);
    elements =
        mlirDenseElementsAttrRawBufferGet(type, count, mlirDenseElementsAttrGetRawData(elements));
  }
  FxPrinter printer = {f->arena};
  mlirAttributePrint(elements, fxPrinterAppend, &printer);
  return fxWriteValue(f, "arith.constant %s", printer.text.items);
}

static const char *writeAsInteger(FxFunction *f, const char *index) {
  return fxWriteValue(f, "arith.index_cast %s : index to i64", index);
}

static const char *writeLoopIndex(FxFunction *f, int64_t loop) {
  return fxWriteValue(f, "linalg.index %" PRId64 " : index", loop);
}

static const char *writeIota(FxFunction *f, FxExpr x) {
  FxGeneric generic = {fxRank(x)};
  fxBeginGeneric(f, &generic, x);
  return fxEndGeneric(f, &generic, x, writeAsInteger(f, writeLoopIndex(f, x->axis)));
}

// The reassociation between a vector and `x`.
static const char *allAxesGrouped(FxFunction *f, FxExpr x) {
  FxNames axes = {};
  for (int axis = 0; axis < fxRank(x); axis++)
    FX_PUSH(f->arena, axes, fxArenaFormat(f->arena, "%d", axis));
  return fxArenaFormat(f->arena, "[[%s]]", fxJoinNames(f, axes));
}

// The type of `x` as a vector.
static const char *flatType(FxFunction *f, FxExpr x) {
  if (!isStatic(x->shape))
    return fxArenaFormat(f->arena, "tensor<?x%s>", fxScalarTypeText(x->dtype));
  return fxTensorTypeText(f, x->dtype, FX_SHAPE(fxElementCount(x, fxAllAxes(x))));
}

// Upstream cannot lower a `tensor.expand_shape` into several dynamic sizes.
static const char *writeDynamicReshape(FxFunction *f, FxExpr x) {
  FxNames sizes = {};
  for (int axis = 0; axis < fxRank(x); axis++)
    FX_PUSH(f->arena, sizes, fxWriteSize(f, fxExtent(x, axis)));
  const char *type = fxArenaFormat(f->arena, "tensor<%dxindex>", fxRank(x));
  const char *shape = fxWriteValue(f, "tensor.from_elements %s : %s", fxJoinNames(f, sizes), type);
  return fxWriteValue(f, "tensor.reshape %s(%s) : (%s, %s) -> %s", fxWriteTensor(f, x->operands[0]),
                      shape, fxTypeTextOf(f, x->operands[0]), type, fxTypeTextOf(f, x));
}

static const char *writeReshape(FxFunction *f, FxExpr x) {
  if (countDynamic(x->shape) > 1)
    return writeDynamicReshape(f, x);
  FxExpr input = x->operands[0];
  const char *flat = fxWriteTensor(f, input), *from = flatType(f, input), *to = flatType(f, x);
  if (fxRank(input) == 0)
    flat = fxWriteValue(f, "tensor.expand_shape %s [] output_shape [1] : %s into %s", flat,
                        fxTypeTextOf(f, input), from);
  else if (fxRank(input) > 1)
    flat = fxWriteValue(f, "tensor.collapse_shape %s %s : %s into %s", flat,
                        allAxesGrouped(f, input), fxTypeTextOf(f, input), from);
  if (isStatic(input->shape) != isStatic(x->shape))
    flat = fxWriteValue(f, "tensor.cast %s : %s to %s", flat, from, to);
  if (fxRank(x) == 0)
    return fxWriteValue(f, "tensor.collapse_shape %s [] : %s into %s", flat, to,
                        fxTypeTextOf(f, x));
  if (fxRank(x) == 1)
    return flat;
  return fxWriteValue(f, "tensor.expand_shape %s %s output_shape [%s] : %s into %s", flat,
                      allAxesGrouped(f, x), writeMixed(f, x->shape), to, fxTypeTextOf(f, x));
}

// A transpose or a broadcast, which differ only in how they index their input.
static const char *writeRemapped(FxFunction *f, FxExpr x) {
  FxExpr input = x->operands[0];
  FxNames map = {FX_NEW(f->arena, const char *, fxRank(input)), fxRank(input)};
  for (int axis = 0, next = 0; axis < fxRank(x); axis++) {
    const char *loop = fxLoopNames(f, axis, axis + 1);
    if (x->opcode == FX_OP_TRANSPOSE) {
      map.items[x->permutation.items[axis]] = loop;
    } else if (fxAxesHave(x->axes, axis)) {
      map.items[next] = fxSizeEqual(fxExtent(input, next), fxExtent(x, axis)) ? loop : "0";
      next++;
    }
  }
  FxGeneric generic = {fxRank(x)};
  fxAddGenericInput(f, &generic, input, fxJoinNames(f, map));
  fxBeginGeneric(f, &generic, x);
  return fxEndGeneric(f, &generic, x, generic.scalars[0]);
}

const char *fxWriteExtract(FxFunction *f, FxExpr x, FxNames position) {
  return fxWriteValue(f, "tensor.extract %s[%s] : %s", fxWriteTensor(f, x),
                      fxJoinNames(f, position), fxTypeTextOf(f, x));
}

static const char *writeSlice(FxFunction *f, FxExpr x) {
  FxExpr input = x->operands[0];
  bool ascends = true;
  for (int axis = 0; axis < fxRank(x); axis++)
    ascends &= x->steps.items[axis] > 0;
  if (ascends)
    return fxWriteValue(f, "tensor.extract_slice %s%s : %s to %s", fxWriteTensor(f, input),
                        writeRegion(f, x->extents, x->shape, x->steps), fxTypeTextOf(f, input),
                        fxTypeTextOf(f, x));
  FxGeneric generic = {fxRank(x)};
  fxBeginGeneric(f, &generic, x);
  FxNames indices = {};
  for (int axis = 0; axis < fxRank(x); axis++) {
    const char *step = fxWriteSize(f, fxNumber(x->steps.items[axis]));
    const char *offset =
        fxWriteValue(f, "arith.muli %s, %s : index", writeLoopIndex(f, axis), step);
    FX_PUSH(f->arena, indices,
            fxWriteValue(f, "arith.addi %s, %s : index", offset,
                         fxWriteSize(f, x->extents.sizes[axis])));
  }
  return fxEndGeneric(f, &generic, x, fxWriteExtract(f, input, indices));
}

static const char *writeInsert(FxFunction *f, FxExpr x, const char *into, FxExpr part,
                               FxShape offsets, FxInts steps) {
  if (fxSizeIs(fxElementCount(part, fxAllAxes(part)), 0))
    return into;
  return fxWriteValue(f, "tensor.insert_slice %s into %s%s : %s into %s", fxWriteTensor(f, part),
                      into, writeRegion(f, offsets, part->shape, steps), fxTypeTextOf(f, part),
                      fxTypeTextOf(f, x));
}

static const char *writeConcat(FxFunction *f, FxExpr x) {
  const char *result = fxWriteEmpty(f, x);
  FxShape offsets = fxRepeatSize(x->builder, fxRank(x), fxNumber(0));
  for (int i = 0; i < x->operandCount; i++) {
    result =
        writeInsert(f, x, result, x->operands[i], offsets, fxRepeatInt(x->builder, fxRank(x), 1));
    offsets.sizes[x->axis] =
        fxSizeAdd(offsets.sizes[x->axis], fxExtent(x->operands[i], (int)x->axis));
  }
  return result;
}

static const char *writePad(FxFunction *f, FxExpr x) {
  const char *filled = writeFill(f, x, fxWriteExtract(f, x->operands[1], (FxNames){}));
  return writeInsert(f, x, filled, x->operands[0], x->extents, x->dilations);
}

static const char *writeGather(FxFunction *f, FxExpr x) {
  FxExpr input = x->operands[0];
  FxGeneric generic = {fxRank(x)};
  fxBeginGeneric(f, &generic, x);
  FxNames loops = {};
  for (int axis = 0; axis < fxRank(x); axis++)
    FX_PUSH(f->arena, loops, writeLoopIndex(f, axis));
  return fxEndGeneric(f, &generic, x, fxWriteExtract(f, input, fxWriteIndexed(f, x, loops)));
}

FxNames fxWriteIndexed(FxFunction *f, FxExpr x, FxNames loops) {
  FxExpr input = x->operands[0], *index = x->operands + x->operandCount - fxAxesCount(x->axes);
  FxNames leading = {loops.items, fxRank(*index)}, position = {};
  for (int axis = 0, loop = fxRank(*index); axis < fxRank(input); axis++)
    FX_PUSH(f->arena, position,
            fxAxesHave(x->axes, axis) ? fxWriteCheckedIndex(f, fxWriteExtract(f, *index++, leading),
                                                            fxExtent(input, axis))
                                      : loops.items[loop++]);
  return position;
}

static const char *writeElementwise(FxFunction *f, FxExpr x) {
  FxGeneric generic = {fxRank(x)};
  for (int i = 0; i < x->operandCount; i++)
    fxAddGenericInput(f, &generic, x->operands[i], fxLoopNames(f, 0, fxRank(x)));
  fxBeginGeneric(f, &generic, x);
  return fxEndGeneric(f, &generic, x, fxWriteScalarOp(f, x, generic.scalars));
}

static const char *writeNode(FxFunction *f, FxExpr x) {
  if (fxSizeIs(fxElementCount(x, fxAllAxes(x)), 0))
    return fxWriteEmpty(f, x);
  if (fxOpcodeIsNamed(x->opcode))
    return fxWriteTensor(f, fxExpandNamed(x));
  switch (x->opcode) {
  case FX_OP_CONSTANT:
    return writeConstant(f, x);
  case FX_OP_SIZE:
    return writeFill(f, x, writeAsInteger(f, fxWriteSize(f, x->extents.sizes[0])));
  case FX_OP_IOTA:
    return writeIota(f, x);
  case FX_OP_RESHAPE:
    return writeReshape(f, x);
  case FX_OP_TRANSPOSE:
  case FX_OP_BROADCAST:
    return writeRemapped(f, x);
  case FX_OP_SLICE:
    return writeSlice(f, x);
  case FX_OP_CONCAT:
    return writeConcat(f, x);
  case FX_OP_PAD:
    return writePad(f, x);
  case FX_OP_GATHER:
    return writeGather(f, x);
  default:
    return x->opcode <= FX_OP_CAST ? writeElementwise(f, x) : fxWriteCombination(f, x);
  }
}

const char *fxWriteTensor(FxFunction *f, FxExpr x) {
  if (x->opcode == FX_OP_NONE)
    return fxMapGet(&f->values, x->value.ptr);
  const char *name = fxMapGet(&f->nodes, x);
  if (name)
    return name;
  // Operands come first, so that they are not written inside a region.
  for (int i = 0; i < x->operandCount; i++)
    fxWriteTensor(f, x->operands[i]);
  name = writeNode(f, x);
  *fxMapSlot(f->arena, &f->nodes, x) = (void *)name;
  return name;
}
