// The checks that the dialects' C++ forwards to. One that returns false has reported an error.
#pragma once

#include <mlir-c/IR.h>

#ifdef __cplusplus
extern "C" {
#endif

bool fxVerifyGraph(MlirOperation op);
bool fxVerifyGetAttr(MlirOperation op);
bool fxVerifyCall(MlirOperation op);
bool fxVerifyOutput(MlirOperation op);
bool fxVerifyAnnotate(MlirOperation op);
bool fxVerifyLaunch(MlirOperation op);
bool fxVerifyHostCall(MlirOperation op);
bool fxVerifyToDevice(MlirOperation op);
bool fxVerifyToHost(MlirOperation op);
bool fxVerifyComputeOp(MlirOperation op);
// An `fx.` attribute of any op, and those of a graph's arguments.
bool fxVerifyAttribute(MlirOperation op, const char *name, MlirAttribute value);
bool fxVerifyArgumentAttributes(MlirOperation graph);
bool fxVerifyAnnotation(MlirOperation op, MlirAttribute annotation);
// The graphs that `op` refers to, which `lookUp` finds.
bool fxVerifyReferences(MlirOperation op,
                        MlirOperation (*lookUp)(MlirOperation op, MlirAttribute name, void *data),
                        void *data);

// An expression's normal form as a string attribute. Null, with no error, if it is not one.
MlirAttribute fxNormalizeSize(MlirContext context, const char *text, size_t length);

#ifdef __cplusplus
}
#endif
