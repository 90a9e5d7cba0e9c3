// Keeps on the host, with a reason, each call that must stay there whatever the target can do.
//
// Afterwards a call without a reason may move. It is pure, or is claimed, or is a write-back: the
// one write to an argument, after every read of it. Written weights have `fx.written`.
#include "dialect/types.h"
#include "passes/pass.h"
#include "passes/symbols.h"

static bool isWriteBack(const FxFlowNode *node) {
  const FxFlowValue *target = fxWrittenInput(node, 0), *result = node->results.items;
  if (!target || node->effect || fxWrittenInput(node, 1) || node->results.count != 1)
    return false;
  const FxStorage *storage = target->storage;
  return !target->producer && !storage->isShared && storage->writerCount == 1 &&
         storage->lastUser == node && result->viewed == target &&
         result->type.ptr == target->type.ptr &&
         fxStridesAttribute(result->value).ptr == fxStridesAttribute(target->value).ptr;
}

static bool isWrittenMidway(const FxStorage *storage) {
  return storage->writerCount && !(isWriteBack(storage->lastUser) &&
                                   fxWrittenInput(storage->lastUser, 0)->storage == storage);
}

const char *fxWhyNotInLaunch(const FxFlowNode *node) {
  if (node->writes.ptr && !isWriteBack(node))
    return "it may write to a tensor that the graph goes on to use";
  bool isTaken = node->side == FX_SIDE_DEVICE || node->repeats;
  FX_EACH (result, node->results)
    if (isTaken && (result->useCount || result->isOutput || node->writes.ptr) &&
        !mlirTypeIsARankedTensor(result->type))
      return "it gives something other than a tensor";
  return nullptr;
}

static const char *whyUnknownSize(FxArena *arena, const FxSymbols *symbols,
                                  const FxFlowNode *node) {
  FX_EACH (input, node->inputs) {
    const char *symbol = fxUnboundSymbol(symbols, (*input)->type);
    if (symbol)
      return fxArenaFormat(arena, "no earlier value gives the size %s", symbol);
  }
  FX_EACH (result, node->results)
    if (fxUnboundSymbol(symbols, result->type))
      return "the size of its result depends on data";
  return nullptr;
}

static const char *whyOnHost(FxArena *arena, const FxSymbols *symbols, const FxFlowNode *node) {
  FxPlacement placement = node->placement;
  if (placement == FX_PLACEMENT_HOST)
    return "it is annotated for the host";
  if (placement == FX_PLACEMENT_CONSTANT)
    return "it is annotated as a constant";
  bool isClaimed = fxHas(node->op, "fx.claimed");
  if (node->effect == FX_EFFECT_RANDOM && !isClaimed)
    return "it draws random numbers from the host's generator";
  if (node->effect == FX_EFFECT_BARRIER || (node->effect && !isClaimed))
    return "it has a side effect";
  if (fxRunsInPyTorch(node->op))
    return nullptr;
  const char *reason = fxWhyNotInLaunch(node);
  if (reason)
    return reason;
  FX_EACH (result, node->results)
    if (result->viewed && isWrittenMidway(result->storage))
      return "it is a view of a tensor that may be written";
  return whyUnknownSize(arena, symbols, node);
}

static void markWrittenArguments(FxPassRun *run, MlirOperation graph, const FxFlow *flow) {
  MlirAttribute old = fxAttribute(graph, "arg_attrs");
  MlirNamedAttribute written = fxNamed("fx.written", mlirUnitAttrGet(run->context));
  MlirAttribute *marked = FX_NEW(run->arena, MlirAttribute, fxLength(old));
  for (size_t i = 0; i < fxLength(old); i++) {
    marked[i] = fxElement(old, i);
    if (flow->arguments.items[i].storage->writerCount && fxEntry(marked[i], "fx.weight").ptr)
      marked[i] = fxMergeDictionaries(run->arena, marked[i],
                                      mlirDictionaryAttrGet(run->context, 1, &written));
  }
  if (old.ptr)
    fxSetAttribute(graph, "arg_attrs",
                   mlirArrayAttrGet(run->context, (intptr_t)fxLength(old), marked));
}

bool fxPlaceCalls(FxPassRun *run, MlirOperation graph, FxFlow *flow) {
  FxSymbols symbols = fxSymbolsOfArguments(run->sizes, flow);
  markWrittenArguments(run, graph, flow);
  FX_EACH (node, flow->nodes) {
    if (fxIsGetAttr(node) && node->results.items->storage->writerCount)
      fxSetFlag(node->op, "fx.written");
    const char *reason =
        node->side == FX_SIDE_EARLY ? nullptr : whyOnHost(run->arena, &symbols, node);
    if (reason && !node->isCall)
      return fxOpError(node->op, "%s cannot run on the host, but %s", fxOpName(node->op), reason);
    if (reason)
      fxKeepOnHost(node, reason);
    FX_EACH (result, node->results)
      fxBindSymbols(&symbols, result->type);
  }
  return true;
}

bool fxPlace(FxPassRun *run, MlirOperation graph) {
  FxFlow flow = fxReadFlow(run->arena, graph);
  return fxPlaceCalls(run, graph, &flow);
}
