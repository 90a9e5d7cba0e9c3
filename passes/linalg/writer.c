// Names, types, sizes and `linalg.generic`.
#include "passes/linalg/writer.h"

#include <inttypes.h>
#include <string.h>

static void appendList(FxFunction *f, const char *format, va_list arguments) {
  const char *text = fxArenaFormatList(f->arena, format, arguments);
  fxTextAppend(f->arena, &f->body, text, strlen(text));
}

void fxWriteText(FxFunction *f, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  appendList(f, format, arguments);
  va_end(arguments);
}

void fxWriteOp(FxFunction *f, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  appendList(f, format, arguments);
  va_end(arguments);
  fxWriteText(f, " %s\n", f->location);
}

const char *fxNewName(FxFunction *f) { return fxArenaFormat(f->arena, "%%v%zu", f->valueCount++); }

const char *fxWriteValue(FxFunction *f, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *name = fxNewName(f);
  fxWriteOp(f, "%s = %s", name, fxArenaFormatList(f->arena, format, arguments));
  va_end(arguments);
  return name;
}

const char *fxJoinNames(FxFunction *f, FxNames names) {
  FxText text = {};
  for (size_t i = 0; i < names.count; i++)
    fxTextFormat(f->arena, &text, "%s%s", i ? ", " : "", names.items[i]);
  return text.items ? text.items : "";
}

const char *fxScalarTypeText(FxDtype dtype) {
  static const char *const names[] = {"i1",  "i8",  "i8",   "i16", "i32",
                                      "i64", "f16", "bf16", "f32", "f64"};
  return names[dtype];
}

const char *fxTensorTypeText(FxFunction *f, FxDtype dtype, FxShape shape) {
  FxText text = {};
  fxTextFormat(f->arena, &text, "tensor<");
  for (int axis = 0; axis < shape.rank; axis++)
    if (fxSizeIsNumber(shape.sizes[axis]))
      fxTextFormat(f->arena, &text, "%" PRId64 "x", shape.sizes[axis].constant);
    else
      fxTextFormat(f->arena, &text, "?x");
  fxTextFormat(f->arena, &text, "%s>", fxScalarTypeText(dtype));
  return text.items;
}

static const char *writeIndexOp(FxFunction *f, const char *op, const char *lhs, const char *rhs) {
  return fxWriteValue(f, "arith.%s %s, %s : index", op, lhs, rhs);
}

static const char *writeAtom(FxFunction *f, const FxAtom *atom) {
  if (atom->kind == FX_SYMBOL) {
    void **name = fxMapSlot(f->arena, &f->symbols, atom);
    if (!*name) {
      *name = (void *)fxNewName(f);
      FX_PUSH(f->arena, f->freeSymbols, atom);
    }
    return *name;
  }
  const char *left = fxWriteSize(f, atom->left), *right = fxWriteSize(f, atom->right);
  if (atom->kind == FX_MIN || atom->kind == FX_MAX)
    return writeIndexOp(f, atom->kind == FX_MIN ? "minsi" : "maxsi", left, right);
  if (!fxSizeIsNumber(atom->right)) { // A size divided by 0 is 0.
    const char *one = fxWriteSize(f, fxNumber(1));
    left = writeIndexOp(f, "muli", left, writeIndexOp(f, "minsi", right, one));
    right = writeIndexOp(f, "maxsi", right, one);
  }
  const char *quotient = writeIndexOp(f, "floordivsi", left, right);
  if (atom->kind == FX_FLOOR_DIV)
    return quotient;
  return writeIndexOp(f, "subi", left, writeIndexOp(f, "muli", quotient, right));
}

const char *fxWriteSize(FxFunction *f, FxSize size) {
  const char *sum = nullptr;
  if (size.constant || fxSizeIsNumber(size))
    sum = fxWriteValue(f, "arith.constant %" PRId64 " : index", size.constant);
  FX_EACH_TERM (term, size) {
    const char *product =
        term->coefficient == 1 ? nullptr : fxWriteSize(f, fxNumber(term->coefficient));
    for (size_t i = 0; i < term->count; i++) {
      const char *factor = writeAtom(f, term->factors[i]);
      product = product ? writeIndexOp(f, "muli", product, factor) : factor;
    }
    sum = sum ? writeIndexOp(f, "addi", sum, product) : product;
  }
  return sum;
}

const char *fxWriteEmpty(FxFunction *f, FxExpr x) {
  FxNames sizes = {};
  for (int axis = 0; axis < fxRank(x); axis++)
    if (!fxSizeIsNumber(fxExtent(x, axis)))
      FX_PUSH(f->arena, sizes, fxWriteSize(f, fxExtent(x, axis)));
  return fxWriteValue(f, "tensor.empty(%s) : %s", fxJoinNames(f, sizes), fxTypeTextOf(f, x));
}

const char *fxLoopNames(FxFunction *f, int first, int end) {
  FxNames loops = {};
  for (int loop = first; loop < end; loop++)
    FX_PUSH(f->arena, loops, fxArenaFormat(f->arena, "d%d", loop));
  return fxJoinNames(f, loops);
}

void fxAddGenericInput(FxFunction *f, FxGeneric *generic, FxExpr input, const char *map) {
  int place = generic->inputCount++;
  generic->inputs[place] = fxWriteTensor(f, input);
  generic->inputTypes[place] = fxTypeTextOf(f, input);
  generic->inputDtypes[place] = input->dtype;
  generic->inputMaps[place] = map;
}

void fxBeginGeneric(FxFunction *f, FxGeneric *generic, FxExpr x) {
  const char *initial = generic->initial ? generic->initial : fxWriteEmpty(f, x);
  int count = generic->inputCount, parallelCount = generic->loopCount - generic->reductionCount;
  FxNames maps = {}, iterators = {}, scalars = {};
  for (int i = 0; i <= count; i++) {
    const char *map = i < count ? generic->inputMaps[i] : fxLoopNames(f, 0, parallelCount);
    FX_PUSH(f->arena, maps,
            fxArenaFormat(f->arena, "affine_map<(%s) -> (%s)>",
                          fxLoopNames(f, 0, generic->loopCount), map));
    generic->scalars[i] = fxNewName(f);
    FX_PUSH(f->arena, scalars,
            fxArenaFormat(f->arena, "%s: %s %s", generic->scalars[i],
                          fxScalarTypeText(i < count ? generic->inputDtypes[i] : x->dtype),
                          f->location));
  }
  for (int loop = 0; loop < generic->loopCount; loop++)
    FX_PUSH(f->arena, iterators, loop < parallelCount ? "\"parallel\"" : "\"reduction\"");
  generic->result = fxNewName(f);
  fxWriteText(f, "%s = linalg.generic {indexing_maps = [%s], iterator_types = [%s]}",
              generic->result, fxJoinNames(f, maps), fxJoinNames(f, iterators));
  if (count)
    fxWriteText(f, " ins(%s : %s)", fxJoinNames(f, (FxNames){generic->inputs, count}),
                fxJoinNames(f, (FxNames){generic->inputTypes, count}));
  fxWriteText(f, " outs(%s : %s) {\n^bb0(%s):\n", initial, fxTypeTextOf(f, x),
              fxJoinNames(f, scalars));
}

const char *fxEndGeneric(FxFunction *f, const FxGeneric *generic, FxExpr x, const char *scalar) {
  fxWriteOp(f, "linalg.yield %s : %s", scalar, fxScalarTypeText(x->dtype));
  fxWriteOp(f, "} -> %s", fxTypeTextOf(f, x));
  return generic->result;
}
