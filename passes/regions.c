// Gathers each run of ops with one `fx.annotation` into an `fx.annotate` region, from which a
// user's pass cannot pull them by accident. `fx-flatten` undoes it.
#include "passes/extract.h"
#include "passes/pass.h"

static void enclose(FxArena *arena, FxOperations ops, MlirAttribute annotation) {
  MlirLocation location = mlirOperationGetLocation(ops.items[0]);
  FxExtraction run = fxExtract(arena, ops);
  FX_EACH (op, ops)
    fxSetAttribute(*op, "fx.annotation", (MlirAttribute){});
  fxCreateOp(run.body, (FxNewOp){"fx.yield", location, .operandCount = run.results.count,
                                 .operands = run.results.items});
  MlirNamedAttribute attribute = fxNamed("annotation", annotation);
  FxNewOp region = {"fx.annotate",
                    location,
                    run.inputs.count,
                    run.results.count,
                    1,
                    run.inputs.items,
                    fxTypesOf(arena, run.results),
                    &attribute,
                    run.body};
  fxReplaceExtracted(&run, fxCreateOp((MlirBlock){}, region));
}

bool fxRegions(FxPassRun *run, MlirOperation graph) {
  FxOperations ops = {};
  MlirAttribute current = {};
  MlirOperation output = mlirBlockGetTerminator(fxOpBody(graph));
  FX_EACH_OP (op, fxOpBody(graph)) {
    MlirAttribute annotation =
        op.ptr == output.ptr ? (MlirAttribute){} : fxAttribute(op, "fx.annotation");
    if (annotation.ptr != current.ptr && ops.count) {
      enclose(run->arena, ops, current);
      ops.count = 0;
    }
    current = annotation;
    if (current.ptr)
      FX_PUSH(run->arena, ops, op);
  }
  return true;
}
