// Reads the calls of the fx dialect. docs/ir.md describes their arguments and attributes.
#pragma once

#include "dialect/ir.h"

typedef enum FxArgumentKind {
  FX_ARGUMENT_NONE,
  FX_ARGUMENT_OPERAND, // `operand`
  FX_ARGUMENT_BOOL,    // `integer`
  FX_ARGUMENT_INTEGER, // `integer`
  FX_ARGUMENT_REAL,    // `real`
  FX_ARGUMENT_TEXT,    // `text`, of `count` bytes
  FX_ARGUMENT_LIST,    // `count` `items`
  FX_ARGUMENT_TAGGED,  // The tag in `text`, and `count` `items`
} FxArgumentKind;

typedef struct FxArgument {
  FxArgumentKind kind;
  const char *keyword; // Null for a positional argument.
  union {
    size_t operand; // Its place among the op's operands.
    int64_t integer;
    double real;
    const char *text; // Terminated. It lives as long as the context.
  };
  size_t count;
  const struct FxArgument *items;
} FxArgument;

// Whether `op` is `fx.call_function`, `fx.call_method` or `fx.call_module`.
bool fxIsCall(MlirOperation op);
// Whether `op` is `device.launch`, `device.host_call` or a transfer.
bool fxIsStep(MlirOperation op);
// Whether `op` is any other op of the device dialect.
bool fxIsComputeOp(MlirOperation op);
// Whether `op` is a compute op that only renames the elements of its operand.
bool fxIsDeviceView(MlirOperation op);

// What a call or `fx.get_attr` names, such as "aten.add.Tensor".
const char *fxCallTarget(MlirOperation call);
// The arguments of a call or an `fx.output` as one list, with those that have keywords last.
FxArgument fxCallArguments(FxArena *arena, MlirOperation call);

typedef enum FxPlacement {
  FX_PLACEMENT_FREE,
  FX_PLACEMENT_HOST,
  FX_PLACEMENT_DEVICE,
  FX_PLACEMENT_CONSTANT,
} FxPlacement;

FxPlacement fxAnnotationPlacement(MlirAttribute annotation);
// What the call's `fx.annotation` asks for.
FxPlacement fxCallPlacement(MlirOperation call);
// Gives `op` the keys of `around`, which may be null, that its own annotation lacks.
void fxAnnotateOp(FxArena *arena, MlirOperation op, MlirAttribute around);
// Whether the call has an effect or writes an operand.
bool fxCallHasEffects(MlirOperation call);
// Whether `op` is a pure call that gives only values of `!fx.size`.
bool fxIsSizeArithmetic(MlirOperation op);
// Whether the call is claimed by a backend that takes FX graphs. There views and writes are real
// ones, and a size is an ordinary value.
bool fxRunsInPyTorch(MlirOperation call);
// Removes `fx.lowered` and `fx.claimed`.
void fxClearDeviceMarks(MlirOperation call);
// A detached copy of `call` that can run on the host, and has no record in the report.
MlirOperation fxCloneForHost(MlirOperation call);
// The operand whose storage `value` may share, if a call or a host call says so. Otherwise null.
MlirValue fxViewedOperand(MlirValue value);

// Whether `value` is a weight that the graph does not write, a precomputed constant or a view of
// either, at any stage.
bool fxIsWeight(MlirValue value);
// An attribute of a graph's argument. Null for any other value.
MlirAttribute fxArgumentAttribute(MlirValue value, const char *name);
