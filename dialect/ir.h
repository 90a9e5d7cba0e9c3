// Short ways to read and build MLIR. Reading a missing attribute gives a null one, which every
// function here takes.
#pragma once

#include "support/vector.h"

#include <mlir-c/BuiltinAttributes.h>
#include <mlir-c/BuiltinTypes.h>
#include <mlir-c/IR.h>
#include <string.h>

typedef FX_VECTOR(MlirValue) FxValues;
typedef FX_VECTOR(MlirOperation) FxOperations;

// The ops of a block mostly lie in memory in their order. Fetching what lies ahead, in the
// `direction` 1 or -1, keeps a sweep as quick in a graph that outgrows the cache as in a small one.
static inline void fxPrefetchOps(MlirOperation from, ptrdiff_t direction) {
  constexpr ptrdiff_t distance = 4096;
  constexpr ptrdiff_t line = 64;
  for (ptrdiff_t i = 0; i < 4; i++)
    __builtin_prefetch((const char *)from.ptr + (direction * distance) + (i * line));
}

static inline MlirOperation fxNextOp(MlirOperation op) {
  fxPrefetchOps(op, 1);
  return mlirOperationGetNextInBlock(op);
}

// Loops over the ops of a block. The body may erase or move `op`, but not the op after it.
#define FX_EACH_OP(op, block)                                                                      \
  for (MlirOperation op = mlirBlockGetFirstOperation(block), op##Next = {};                        \
       op.ptr && (op##Next = fxNextOp(op), true); op = op##Next)

// Loops over the uses of a value. The body may call `fxSetUse`.
#define FX_EACH_USE(use, value)                                                                    \
  for (MlirOpOperand use = mlirValueGetFirstUse(value), use##Next = {};                            \
       use.ptr && (use##Next = mlirOpOperandGetNextUse(use), true); use = use##Next)

// The functions that take a name are inline, so that work on a literal is done when compiling.
static inline MlirStringRef fxString(const char *text) {
  return mlirStringRefCreate(text, strlen(text));
}

// The text is terminated, and lives as long as the context.
const char *fxOpName(MlirOperation op);
static inline bool fxOpIs(MlirOperation op, const char *name) {
  return op.ptr && !strcmp(fxOpName(op), name);
}
// The block of an op that has one region.
MlirBlock fxOpBody(MlirOperation op);
FxValues fxOperands(FxArena *arena, MlirOperation op);
FxValues fxResults(FxArena *arena, MlirOperation op);
FxValues fxBlockArguments(FxArena *arena, MlirBlock block);
// Null for a block's argument.
MlirOperation fxDefiningOp(MlirValue value);
bool fxIsUsed(MlirValue value);
void fxSetUse(MlirOpOperand use, MlirValue value);

static inline MlirAttribute fxAttribute(MlirOperation op, const char *name) {
  // Of the names with a prefix only `fx.id` and `fx.ids` are properties, which saves a search.
  return strchr(name, '.') && strncmp(name, "fx.id", strlen("fx.id"))
             ? mlirOperationGetDiscardableAttributeByName(op, fxString(name))
             : mlirOperationGetAttributeByName(op, fxString(name));
}
static inline bool fxHas(MlirOperation op, const char *name) { return fxAttribute(op, name).ptr; }
// A null `value` removes the attribute.
void fxSetAttribute(MlirOperation op, const char *name, MlirAttribute value);
void fxSetText(MlirOperation op, const char *name, const char *text);
void fxSetFlag(MlirOperation op, const char *name);

// A string, or the name in a symbol reference, which lives as long as the context. Otherwise null.
const char *fxTextOf(MlirAttribute attribute);
// Whether `attribute` is that string.
bool fxTextIs(MlirAttribute attribute, const char *text);
// `otherwise` for anything but an integer of up to 64 bits.
int64_t fxIntegerOf(MlirAttribute attribute, int64_t otherwise);
// 0 for anything but an array.
size_t fxLength(MlirAttribute array);
// Null past the end.
MlirAttribute fxElement(MlirAttribute array, size_t index);
// Null for anything but a dictionary with that key.
MlirAttribute fxEntry(MlirAttribute dictionary, const char *key);

MlirAttribute fxMakeText(MlirContext context, const char *text);
MlirAttribute fxMakeInteger(MlirContext context, int64_t value);
MlirNamedAttribute fxNamed(const char *name, MlirAttribute value);
// The entries of both dictionaries, with `inner`'s value where both have a key.
MlirAttribute fxMergeDictionaries(FxArena *arena, MlirAttribute outer, MlirAttribute inner);

// Describes an op. Whatever is left out is empty.
typedef struct FxNewOp {
  const char *name;
  MlirLocation location;
  size_t operandCount, resultCount, attributeCount;
  const MlirValue *operands;
  const MlirType *resultTypes;
  const MlirNamedAttribute *attributes;
  MlirBlock body; // The op takes this block, as its one region.
} FxNewOp;

// Appends the op to `block`, or leaves it detached if that is null.
MlirOperation fxCreateOp(MlirBlock block, FxNewOp op);
MlirType *fxTypesOf(FxArena *arena, FxValues values);

// Reports an error at `op`'s location, and returns false.
[[gnu::format(printf, 2, 3)]] bool fxOpError(MlirOperation op, const char *format, ...);

// An MlirStringCallback that appends to the FxPrinter at `printer`.
typedef struct FxPrinter {
  FxArena *arena;
  FxText text;
} FxPrinter;
void fxPrinterAppend(MlirStringRef piece, void *printer);
const char *fxTypeText(FxArena *arena, MlirType type);
// "model.py:41", or "" if `location` holds no line.
const char *fxSourceLine(FxArena *arena, MlirLocation location);
// The same, with the file's folder.
const char *fxFullSourceLine(FxArena *arena, MlirLocation location);
