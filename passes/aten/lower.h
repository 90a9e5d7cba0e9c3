// Lowers one ATen call to `device` compute ops.
#pragma once

#include "support/size.h"

#include <mlir-c/IR.h>

// Starts with `sizes` and, for a target that does not take everything, `accepts` and `data`.
typedef struct FxLowering {
  FxSizePool *sizes; // Its arena also holds `rules` and the reasons.
  // Sees each new op, already in its block. Returns null to take it, or the reason why not.
  const char *(*accepts)(void *data, MlirOperation op);
  void *data;
  FxMap rules;
} FxLowering;

// Whether `target`, such as "aten.add.Tensor", has a rule.
bool fxHasRule(FxLowering *lowering, MlirStringRef target);

// Appends to `scratch` the ops that compute `call`, an `fx.call_function`, and returns null; or
// returns why it cannot, and `scratch` is then to be dropped. `call` itself is left alone.
//
// `operands` stand in for the call's operands, which lets the calls of a body be lowered where they
// are. `results` gets a value of each result's type, which may be one of `operands`; a result that
// has no uses is not computed and gets null. A named op that the target refuses is expanded.
// Rules compute values only: effects, aliasing and strides are the caller's concern.
const char *fxLowerCall(FxLowering *lowering, MlirOperation call, const MlirValue *operands,
                        MlirBlock scratch, MlirValue *results);

// One row of the rule table. `overloads` holds names such as "add.Tensor", separated by spaces.
typedef struct FxRuleDescription {
  const char *overloads;
  const char *parameters; // As in Python: "self, other, alpha=1".
  const char *limits;     // Which calls stay on the host, or null.
} FxRuleDescription;

// Returns false if `index` is past the last row.
bool fxDescribeRule(size_t index, FxRuleDescription *description);
