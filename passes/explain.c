// Reports why calls are not on the device: as an error where that is not allowed, and else as a
// remark. Expects the final placement, and changes nothing.
#include "dialect/shim.h"
#include "passes/pass.h"

#include <string.h>

// Arithmetic on sizes, and checks of them, are no work for a device.
static bool touchesTensors(const FxFlowNode *node) {
  FX_EACH (input, node->inputs)
    if (fxIsTensor(*input))
      return true;
  FX_EACH (result, node->results)
    if (fxIsTensor(result))
      return true;
  return fxHas(node->op, "fx.id");
}

// A view computes nothing, and one of a written tensor only goes along with the write.
static bool followsWrite(const FxFlowNode *node) {
  return fxIsViewNode(node) && node->results.items->storage->writerCount;
}

static bool explain(FxPassRun *run, const FxFlowNode *node, const char *reason) {
  const char *name = fxCallTarget(node->op);
  FxPlacement placement = node->placement;
  bool fellBack =
      node->side == FX_SIDE_HOST && !followsWrite(node) && strcmp(reason, fxCopyOnHostReason);
  if (fellBack && placement == FX_PLACEMENT_DEVICE)
    return fxOpError(node->op, "%s is annotated for the device, but cannot run there: %s", name,
                     reason);
  if (fellBack && placement == FX_PLACEMENT_FREE && run->options->strict)
    return fxOpError(
        node->op, "%s cannot run on the device: %s. Annotate it for the host, or turn strict off",
        name, reason);
  if (run->options->remarks)
    fxEmitRemark(mlirOperationGetLocation(node->op),
                 fxArenaFormat(run->arena, "%s %s: %s", name,
                               node->side == FX_SIDE_HOST ? "stays on the host" : "is a constant",
                               reason));
  return true;
}

bool fxExplain(FxPassRun *run, MlirOperation graph) {
  FxFlow flow = fxReadFlow(run->arena, graph);
  bool isAllowed = true;
  FX_EACH (node, flow.nodes) {
    if (!node->isCall || node->side == FX_SIDE_DEVICE)
      continue;
    const char *reason = fxTextOf(fxAttribute(node->op, "fx.reason"));
    if (reason && touchesTensors(node))
      isAllowed &= explain(run, node, reason);
  }
  return isAllowed;
}
