// Marks as `fx.constant` the calls that depend on no input and are worth running once.
//
// Expects lowered calls. A folded result is reused only after a hash of the weights behind it, so a
// call is folded if it costs more than that hash, if the device lacks it, or if it is annotated so.
// Afterwards a constant reads only weights and constants, and none is written or returned.
#include "dialect/types.h"
#include "passes/cost.h"

#include <math.h>

// Hashing this much takes less time than one more kernel.
static constexpr double freeToHashBytes = 16 << 10;
// How many times its hash a call must cost.
static constexpr double margin = 1.6;
// A result may outgrow its weights up to the first size, and all of them together to the second.
static constexpr double smallResultBytes = 1 << 20;
static constexpr double growthBytes = 64 << 20;

// What lies behind a value. Those with the same obstacle share one, in which nothing else counts.
typedef struct History {
  const char *obstacle;     // Why it cannot be folded, or null.
  const FxFlowValue *input; // A tensor input that it depends on, or null.
  const FxStorage *weight;  // The largest weight that it depends on, or null.
  double weightBytes;       // Of all such weights.
  double seconds;           // This value's share of the time to compute it.
  bool hasFoldedUser, hasOtherUser;
} History;

typedef struct Folder {
  FxPassRun *run;
  History **histories; // By value.
  FxEffect strongest;  // Of the calls so far.
  double growth;
} Folder;

static bool isStaticTensor(const FxFlowValue *value) {
  MlirType type = value->type;
  return mlirTypeIsARankedTensor(type) && mlirShapedTypeHasStaticShape(type);
}

static History historyOfLeaf(const FxFlowValue *leaf) {
  if (!leaf->storage->isWeight && fxIsTensor(leaf))
    return (History){"it depends on an input", leaf};
  if (!isStaticTensor(leaf))
    return (History){"it depends on a size or a Python value"};
  if (leaf->storage->writerCount)
    return (History){"it reads a weight that may be written"};
  return (History){.weight = leaf->storage, .weightBytes = fxTypeBytes(leaf->type)};
}

static const char *obstacleOf(const Folder *folder, const FxFlowNode *node, const History *inputs) {
  FxPlacement placement = node->placement;
  if (placement == FX_PLACEMENT_HOST || placement == FX_PLACEMENT_DEVICE || !node->isCall)
    return "it depends on a call that is placed elsewhere";
  if (!fxIsPure(node))
    return "it is random or has an effect, or depends on such a call";
  if (folder->strongest == FX_EFFECT_BARRIER)
    return "it follows a change of PyTorch's modes";
  if (folder->strongest == FX_EFFECT_ORDERED && inputs->weight && !folder->run->options->freeze)
    return "an earlier opaque call may write its weights";
  FX_EACH (result, node->results) {
    if (result->storage->writerCount)
      return "its result may be written";
    if ((result->useCount || result->isOutput) && !isStaticTensor(result))
      return "it depends on a size or a Python value";
  }
  return nullptr;
}

static void addWeights(History *total, const History *part) {
  if (!part->weight)
    return;
  // Two operands with the same largest weight most likely share the others too.
  bool isLarger = part->weightBytes > total->weightBytes;
  total->weightBytes = part->weight == total->weight ? fmax(total->weightBytes, part->weightBytes)
                                                     : total->weightBytes + part->weightBytes;
  if (isLarger || !total->weight)
    total->weight = part->weight;
}

static History historyOfCall(Folder *folder, const FxFlowNode *node) {
  History total = {};
  FX_EACH (input, node->inputs) {
    const History *part = folder->histories[(*input)->index];
    total.obstacle = total.obstacle ? total.obstacle : part->obstacle;
    total.input = total.input || !fxIsTensor(*input) ? total.input : part->input;
    total.seconds += part->seconds / (*input)->useCount;
    addWeights(&total, part);
  }
  if (!total.obstacle)
    total.obstacle = obstacleOf(folder, node, &total);
  if (!total.obstacle)
    total.seconds += fxHostSeconds(fxEstimateWork(folder->run, node));
  folder->strongest = node->effect > folder->strongest ? node->effect : folder->strongest;
  return total;
}

static bool refuseInput(FxArena *arena, const FxFlowNode *node, const FxFlowValue *input) {
  const char *name = fxTextOf(fxArgumentAttribute(input->value, "fx.name"));
  return fxOpError(node->op,
                   "%s is annotated as a constant, but depends on the input %s; move it out of "
                   "the region, or make that input a parameter or a buffer",
                   fxCallTarget(node->op),
                   name ? fxArenaFormat(arena, "'%s'", name)
                        : fxArenaFormat(arena, "number %u", input->index));
}

static bool isMarked(const FxFlowNode *node) {
  return node->isCall && node->placement == FX_PLACEMENT_CONSTANT;
}

static void declineMark(FxArena *arena, FxFlowNode *node, const char *why) {
  fxKeepOnHost(node, nullptr);
  fxSetAttribute(node->op, "fx.constant", (MlirAttribute){});
  fxSetText(node->op, "fx.reason",
            fxArenaFormat(arena, "it is annotated as a constant, but %s", why));
}

static void record(Folder *folder, const FxFlowValue *value, History history) {
  History **slot = &folder->histories[value->index], *last = value->index ? slot[-1] : nullptr;
  bool isSame = history.obstacle && last && last->obstacle == history.obstacle &&
                last->input == history.input;
  *slot = isSame ? last : fxArenaCopy(folder->run->arena, &history, sizeof history);
}

static bool readHistories(Folder *folder, MlirOperation graph, FxFlow *flow) {
  FX_EACH (argument, flow->arguments)
    record(folder, argument, historyOfLeaf(argument));
  FX_EACH (node, flow->nodes) {
    History history =
        fxIsGetAttr(node) ? historyOfLeaf(node->results.items) : historyOfCall(folder, node);
    if (history.obstacle && isMarked(node)) {
      if (history.input && !fxHas(graph, "fx.resumed") && !fxIsSizeArithmetic(node->op))
        return refuseInput(folder->run->arena, node, history.input);
      declineMark(folder->run->arena, node, history.obstacle);
    }
    FX_EACH (result, node->results)
      record(folder, result, history);
  }
  return true;
}

static bool paysToKeep(Folder *folder, const FxFlowNode *node, const History *history) {
  // A view is read where it lies, and a splat is not read at all.
  if (!fxEstimateWork(folder->run, node).bytes)
    return false;
  if (node->side != FX_SIDE_HOST) {
    bool isChecked = !folder->run->options->freeze && history->weightBytes > freeToHashBytes;
    double hashSeconds = isChecked ? fxHostSeconds((FxWork){.bytes = history->weightBytes}) : 0;
    if (history->seconds <= margin * hashSeconds)
      return false;
  }
  double bytes = 0;
  FX_EACH (result, node->results)
    bytes += result->useCount ? fxTypeBytes(result->type) : 0;
  double growth = fmax(bytes - history->weightBytes, 0);
  if (growth > smallResultBytes || folder->growth + growth > growthBytes)
    return false;
  folder->growth += growth;
  return true;
}

static void fold(FxFlowNode *node) {
  if (!isMarked(node))
    fxSetText(node->op, "fx.reason", "it depends on no input, so it runs once");
  fxKeepOnHost(node, nullptr);
  fxSetFlag(node->op, "fx.constant");
}

// Gives the constants that use `node` a copy of their own, which has no record in the report.
static void foldCopy(const FxFlowNode *node) {
  MlirOperation copy = fxCloneForHost(node->op);
  fxSetFlag(copy, "fx.constant");
  mlirBlockInsertOwnedOperationBefore(mlirOperationGetBlock(node->op), node->op, copy);
  for (size_t i = 0; i < node->results.count; i++)
    FX_EACH_USE (use, node->results.items[i].value)
      if (fxHas(mlirOpOperandGetOwner(use), "fx.constant"))
        fxSetUse(use, mlirOperationGetResult(copy, (intptr_t)i));
}

// The users of `node` are already decided.
static void decide(Folder *folder, FxFlowNode *node) {
  History all = {.obstacle = "it has no result"};
  bool hasFoldedUser = false, hasOtherUser = false, isReturned = false;
  FX_EACH (result, node->results) {
    all = *folder->histories[result->index];
    hasFoldedUser |= all.hasFoldedUser && !all.obstacle;
    hasOtherUser |= all.hasOtherUser || result->isOutput;
    isReturned |= result->storage->outputCount > 0;
  }
  bool isFolded = node->side == FX_SIDE_EARLY;
  if (!isFolded && !all.obstacle) {
    if (!isReturned)
      isFolded = isMarked(node) || (hasOtherUser ? paysToKeep(folder, node, &all) : hasFoldedUser);
    else if (isMarked(node))
      declineMark(folder->run->arena, node, "its result is returned, and the caller may write it");
    if (isFolded)
      fold(node);
    else if (hasFoldedUser)
      foldCopy(node);
  }
  FX_EACH (input, node->inputs) {
    folder->histories[(*input)->index]->hasFoldedUser |= isFolded || hasFoldedUser;
    folder->histories[(*input)->index]->hasOtherUser |= !isFolded;
  }
}

bool fxConstants(FxPassRun *run, MlirOperation graph) {
  FxFlow flow = fxReadFlow(run->arena, graph);
  Folder folder = {run, FX_NEW(run->arena, History *, flow.valueCount)};
  if (!readHistories(&folder, graph, &flow))
    return false;
  FX_EACH_BACKWARD (node, flow)
    decide(&folder, node);
  return true;
}
