// Offers each module to the target, and replaces those that it refuses by their bodies. Afterwards
// an `fx.call_module` is claimed, or has no body.
#include "passes/bodies.h"

bool fxInline(FxPassRun *run, MlirOperation graph) {
  if (!fxCheckBodies(run, graph))
    return false;
  FxMap copies = {};
  FX_EACH_OP (op, fxOpBody(graph))
    fxInlineCall(run, &copies, op);
  return true;
}
