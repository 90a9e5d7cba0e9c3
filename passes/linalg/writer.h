// Writes one `func.func` as text, in the syntax of the upstream dialects. Values are their names.
#pragma once

#include "dialect/builder.h"
#include "dialect/ir.h"

typedef FX_VECTOR(const char *) FxNames;

typedef struct FxFunction {
  FxArena *arena;
  FxSizePool *sizes;
  FxText body;
  size_t valueCount;
  const char *location; // Of the ops being written, as "loc(...)".
  FxMap values;         // The name of each MlirValue.
  FxMap nodes;          // The name of each node of the current op.
  FxMap symbols;        // The `index` value of each size symbol.
  // The symbols that no argument's type gives. Each becomes one more argument.
  FX_VECTOR(const FxAtom *) freeSymbols;
} FxFunction;

// Writes an op and returns the name of its result.
[[gnu::format(printf, 2, 3)]] const char *fxWriteValue(FxFunction *f, const char *format, ...);
// Writes an op without results.
[[gnu::format(printf, 2, 3)]] void fxWriteOp(FxFunction *f, const char *format, ...);
// Writes part of an op with a region.
[[gnu::format(printf, 2, 3)]] void fxWriteText(FxFunction *f, const char *format, ...);
const char *fxNewName(FxFunction *f);
// "a, b, c"
const char *fxJoinNames(FxFunction *f, FxNames names);

// Upstream arithmetic has no unsigned types: ui8 becomes i8.
const char *fxScalarTypeText(FxDtype dtype);
const char *fxTensorTypeText(FxFunction *f, FxDtype dtype, FxShape shape);
// An `index` value.
const char *fxWriteSize(FxFunction *f, FxSize size);

// The scalar that the elementwise op `x` makes of the scalars `operands`.
const char *fxWriteScalarOp(FxFunction *f, FxExpr x, const char *const *operands);
// The same for a binary op, which is how reductions combine.
const char *fxWriteCombine(FxFunction *f, FxOpcode opcode, FxDtype dtype, const char *lhs,
                           const char *rhs);
const char *fxWriteScalarCast(FxFunction *f, const char *x, FxDtype from, FxDtype to);
const char *fxWriteScalarConstant(FxFunction *f, FxExpr constant);

// The tensor `x`. A node of FX_OP_NONE must be in `f->values`.
const char *fxWriteTensor(FxFunction *f, FxExpr x);
static inline const char *fxTypeTextOf(FxFunction *f, FxExpr x) {
  return fxTensorTypeText(f, x->dtype, x->shape);
}

// A `linalg.generic`, whose maps are the results of affine maps over d0, d1...
typedef struct FxGeneric {
  int loopCount, reductionCount; // Reductions come last.
  int inputCount;
  const char *inputs[3], *inputTypes[3], *inputMaps[3];
  FxDtype inputDtypes[3];
  const char *initial; // Null for an uninitialised result.
  // Set by `fxBeginGeneric`: the scalars of the inputs, then that of `initial`.
  const char *scalars[4], *result;
} FxGeneric;

// "d1, d2" for the loops from `first` up to `end`.
const char *fxLoopNames(FxFunction *f, int first, int end);
void fxAddGenericInput(FxFunction *f, FxGeneric *generic, FxExpr input, const char *map);
// The result has the type of `x` and is indexed by the parallel loops.
void fxBeginGeneric(FxFunction *f, FxGeneric *generic, FxExpr x);
const char *fxEndGeneric(FxFunction *f, const FxGeneric *generic, FxExpr x, const char *scalar);
// A `tensor.empty` of the type of `x`.
const char *fxWriteEmpty(FxFunction *f, FxExpr x);

// The element of `x` at the `index` values `position`.
const char *fxWriteExtract(FxFunction *f, FxExpr x, FxNames position);
// The `index` value of the i64 `position`, after a check that it lies below `extent`.
const char *fxWriteCheckedIndex(FxFunction *f, const char *position, FxSize extent);
// The position in its input that the gather or scatter `x` reaches at `loops`.
FxNames fxWriteIndexed(FxFunction *f, FxExpr x, FxNames loops);
// The part of `fxWriteTensor` for the primitives from scatter on.
const char *fxWriteCombination(FxFunction *f, FxExpr x);
