// Dissolves `fx.annotate` regions, in programs and in bodies. Afterwards each op has the merged
// annotations of the regions that were around it as its `fx.annotation`.
#include "dialect/call.h"
#include "passes/pass.h"

static void replaceValues(FxValues old, FxValues replacements) {
  for (size_t i = 0; i < old.count; i++)
    mlirValueReplaceAllUsesOfWith(old.items[i], replacements.items[i]);
}

// Moves what `block` holds to before `place`, unless that is null. Each op moves only once, however
// deep it lies.
static void flatten(FxArena *arena, MlirBlock block, MlirAttribute around, MlirOperation place) {
  FX_EACH_OP (op, block) {
    if (fxOpIs(op, "fx.annotate")) {
      MlirBlock body = fxOpBody(op);
      replaceValues(fxBlockArguments(arena, body), fxOperands(arena, op));
      flatten(arena, body, fxMergeDictionaries(arena, around, fxAttribute(op, "annotation")),
              place.ptr ? place : op);
      replaceValues(fxResults(arena, op), fxOperands(arena, mlirBlockGetTerminator(body)));
      mlirOperationDestroy(op);
    } else if (place.ptr && !fxOpIs(op, "fx.yield")) {
      fxAnnotateOp(arena, op, around);
      mlirOperationMoveBefore(op, place);
    }
  }
}

bool fxFlattenRegions(FxPassRun *run) {
  FX_EACH_OP (op, fxOpBody(run->module))
    if (fxOpIs(op, "fx.graph"))
      flatten(run->arena, fxOpBody(op), (MlirAttribute){}, (MlirOperation){});
  return true;
}
