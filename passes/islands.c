// Returns to the host the device work that does not pay for its launch and its transfers.
//
// Expects a partitioned graph, and leaves one. An island is a connected part of a launch. It stays
// if it saves more time than its transfers take, and a launch stays if what its islands save covers
// its own cost. Nothing is returned under `strict`, against `placement = "device"`, or where the
// target states no costs.
#include "dialect/types.h"
#include "passes/cost.h"
#include "passes/target.h"

// What PyTorch spends on a call before it computes anything.
static constexpr double hostCallSeconds = 2e-6;

typedef struct Island {
  struct Island *parent; // Null for the node that stands for the island, which has its totals.
  double savedSeconds;   // By running on the device.
  double transferSeconds;
  bool isPinned;
  bool isReturned; // Of the node itself.
} Island;

typedef struct Judge {
  FxPassRun *run;
  FxCosts costs;
  Island *islands;     // By node.
  bool *isOnHost;      // By value: something on the host reads it.
  const void **paidBy; // By value: the last launch that paid to bring it.
} Judge;

static Island *islandOf(const Judge *judge, const FxFlowNode *node) {
  Island *island = &judge->islands[node->index];
  for (; island->parent; island = island->parent)
    if (island->parent->parent)
      island->parent = island->parent->parent;
  return island;
}

static void merge(Island *into, Island *from) {
  if (into == from)
    return;
  into->savedSeconds += from->savedSeconds;
  into->transferSeconds += from->transferSeconds;
  into->isPinned |= from->isPinned;
  from->parent = into;
}

static double secondsAt(double amount, double rate) { return rate > 0 ? amount / rate : 0; }

static double transferSeconds(const Judge *judge, const FxFlowValue *value) {
  return secondsAt(fxTypeBytes(value->type), judge->costs.bytesPerSecond);
}

static void addToIsland(Judge *judge, const FxFlowNode *first, const FxFlowNode *node) {
  FxWork work = fxEstimateWork(judge->run, node);
  Island own = {.savedSeconds = hostCallSeconds + fxHostSeconds(work) -
                                secondsAt(work.flops, judge->costs.flopsPerSecond),
                .isPinned = !node->isCall || node->placement == FX_PLACEMENT_DEVICE};
  FX_EACH (result, node->results)
    own.transferSeconds += judge->isOnHost[result->index] ? transferSeconds(judge, result) : 0;
  judge->islands[node->index] = own;
  FX_EACH (input, node->inputs) {
    const FxFlowValue *source = fxSourceOf(*input);
    const FxFlowNode *producer = source->producer;
    // Weights and constants stay on the device from call to call.
    bool isResident = source->storage->isWeight || fxIsOn(producer, FX_SIDE_EARLY) ||
                      fxIsOn(producer, FX_SIDE_DEVICE);
    if (fxIsOn(producer, FX_SIDE_DEVICE) && producer >= first)
      merge(islandOf(judge, producer), islandOf(judge, node));
    if (!isResident && judge->paidBy[source->index] != first)
      islandOf(judge, node)->transferSeconds += transferSeconds(judge, source);
    judge->paidBy[source->index] = first;
  }
}

static double gainOf(const Island *island) {
  return island->savedSeconds - island->transferSeconds;
}

static void giveBack(Judge *judge, FxFlowNode *node, double saved, double cost) {
  judge->islands[node->index].isReturned = true;
  fxKeepOnHost(node, fxArenaFormat(judge->run->arena,
                                   "its island does not pay: the device would save about %.0f us, "
                                   "and the launch and transfers would cost %.0f us",
                                   saved > 0 ? saved * 1e6 : 0, cost * 1e6));
}

// The launch is the device nodes from `first` to before `end`.
static void judgeLaunch(Judge *judge, FxFlowNode *first, const FxFlowNode *end) {
  for (const FxFlowNode *node = first; node < end; node++)
    if (node->side == FX_SIDE_DEVICE)
      addToIsland(judge, first, node);
  double gain = 0;
  bool isPinned = false;
  for (const FxFlowNode *node = first; node < end; node++) {
    const Island *island = &judge->islands[node->index];
    gain += !island->parent && gainOf(island) > 0 ? gainOf(island) : 0;
    isPinned |= island->isPinned;
  }
  bool pays = isPinned || gain > judge->costs.launchSeconds;
  for (FxFlowNode *node = first; node < end; node++) {
    const Island *island = islandOf(judge, node);
    if (node->side == FX_SIDE_DEVICE && !island->isPinned && (!pays || gainOf(island) < 0))
      giveBack(judge, node, island->savedSeconds,
               island->transferSeconds + judge->costs.launchSeconds);
  }
}

// A view goes along with what it is next to, unless a launch still reads it.
static void returnViews(Judge *judge, FxFlow *flow) {
  bool *isRead = FX_NEW(judge->run->arena, bool, flow->nodes.count);
  FX_EACH_BACKWARD (node, *flow) {
    bool *isReturned = &judge->islands[node->index].isReturned;
    if (node->repeats) {
      const FxFlowNode *source = fxSourceOf(node->results.items)->producer;
      *isReturned |= source && judge->islands[source->index].isReturned;
      *isReturned &= !isRead[node->index] && node->placement != FX_PLACEMENT_DEVICE;
      if (*isReturned)
        fxKeepOnHost(node, "it is a view next to an island that does not pay");
    }
    FX_EACH (input, node->inputs) {
      const FxFlowNode *view = (*input)->producer;
      if (!view || !view->repeats)
        continue;
      isRead[view->index] |= node->side == FX_SIDE_DEVICE || isRead[node->index];
      judge->islands[view->index].isReturned |= *isReturned;
    }
  }
}

static void noteHostReads(Judge *judge, const FxFlowNode *node) {
  FX_EACH (input, node->inputs)
    judge->isOnHost[fxSourceOf(*input)->index] |= node->side == FX_SIDE_HOST;
}

bool fxIslands(FxPassRun *run, MlirOperation graph) {
  FxCosts costs = run->options->device ? fxTargetCosts(run->options->device) : (FxCosts){};
  if (run->options->strict || (costs.launchSeconds <= 0 && costs.bytesPerSecond <= 0))
    return true;
  FxFlow flow = fxReadFlow(run->arena, graph);
  Judge judge = {run, costs, FX_NEW(run->arena, Island, flow.nodes.count),
                 FX_NEW(run->arena, bool, flow.valueCount),
                 FX_NEW(run->arena, const void *, flow.valueCount)};
  FX_EACH (node, flow.nodes)
    noteHostReads(&judge, node);
  noteHostReads(&judge, &flow.output);
  FxFlowNode *first = flow.nodes.items;
  FX_EACH (node, flow.nodes)
    if (node->side == FX_SIDE_HOST) {
      judgeLaunch(&judge, first, node);
      first = node + 1;
    }
  judgeLaunch(&judge, first, flow.nodes.items + flow.nodes.count);
  returnViews(&judge, &flow);
  return fxPartition(run, graph);
}
