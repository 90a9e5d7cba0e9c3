// What C needs from the dialects' C++, and from the parts of MLIR that have no C API.
#pragma once

#include <mlir-c/IR.h>

#ifdef __cplusplus
extern "C" {
#endif

// Adds `fx` and `device`.
void fxRegisterDialects(MlirDialectRegistry registry);

// `#fx.sizes` of strings in normal form.
MlirAttribute fxMakeSizes(MlirContext context, size_t count, const MlirAttribute *expressions);
// Null past the end, or if `encoding` is anything but `#fx.sizes`.
MlirAttribute fxSizesElement(MlirAttribute encoding, size_t index);
// Null for anything but `!fx.size`.
MlirAttribute fxSizeTypeExpression(MlirType type);

// `#fx.version` of the format that this library writes.
MlirAttribute fxMakeVersion(MlirContext context);

// A detached copy of an op that has no regions, with other operands. Cloning takes far longer.
MlirOperation fxCopyWithOperands(MlirOperation op, const MlirValue *operands);

void fxEmitRemark(MlirLocation location, const char *message);
void fxEmitWarning(MlirLocation location, const char *message);

// How many characters must change to make one text of the other, case aside.
size_t fxEditDistance(const char *a, const char *b);

#ifdef __cplusplus
}
#endif
