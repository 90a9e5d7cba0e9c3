// Tensor types, sizes and layouts, as support/size.h's numbers. What is read lives in the pool's
// arena.
#pragma once

#include "fxmlir/target.h"
#include "support/size.h"

#include <mlir-c/IR.h>

typedef struct FxTensorType {
  FxDtype dtype;
  size_t rank;
  const FxSize *shape;
} FxTensorType;

// Returns false for anything but a tensor that the device can hold: one of an FxDtype, with an
// expression for each `?`.
bool fxReadTensorType(FxSizePool *pool, MlirType type, FxTensorType *tensor);
MlirType fxMakeTensorType(MlirContext context, FxTensorType tensor);
// Returns false for anything but `!fx.size`.
bool fxReadSizeType(FxSizePool *pool, MlirType type, FxSize *size);
// Reads expression number `index` of a tensor or size type. Returns false past the last.
bool fxReadTypeExpression(FxSizePool *pool, MlirType type, size_t index, FxSize *size);

// An extent is an integer, or an expression in a string.
bool fxReadExtent(FxSizePool *pool, MlirAttribute attribute, FxSize *size);
MlirAttribute fxMakeExtent(MlirContext context, FxSize size);

// The `fx.strides` of a result or a graph's argument. Null if it is contiguous.
MlirAttribute fxStridesAttribute(MlirValue value);
MlirAttribute fxOffsetAttribute(MlirValue value);
// Gives each result of `op` the strides and the offset of the value in `like`.
void fxCopyLayouts(FxArena *arena, MlirOperation op, const MlirValue *like);
// The strides that `value` was traced with. Null if `fxReadTensorType` refuses its type.
const FxSize *fxValueStrides(FxSizePool *pool, MlirValue value);
FxSize fxValueOffset(FxSizePool *pool, MlirValue value);

// Estimates for cost models, which take an unknown extent to be a typical one. Anything but a
// tensor has no elements.
double fxEstimateExtent(MlirType tensor, intptr_t axis);
double fxTypeElements(MlirType type);
double fxTypeBytes(MlirType type);
