// Orders the calls of a graph so that those on the device form the fewest runs.
//
// Expects calls that are lowered or claimed where they can be. Each call gets a stage: even ones
// are on the host and odd ones on the device. The earliest stage that its dependencies allow is
// optimal, because a call in stage 2k - 1 ends a path that enters the device k times. A second
// sweep delays device calls, never past the last launch, where fewer bytes then cross between
// stages, and host calls that would otherwise need a stage before the first launch.
#include "dialect/types.h"
#include "passes/pass.h"

typedef uint32_t Stage;

// An order between two calls that no value shows.
typedef struct Edge {
  uint32_t from, to;
} Edge;

// The accesses to something that can be written.
typedef struct Resource {
  const FxFlowNode *writer;
  struct Reader {
    const FxFlowNode *node;
    struct Reader *next;
  } *readers; // Since that write.
} Resource;

typedef struct Scheduler {
  FxArena *arena;
  FxFlow flow;
  Stage *stages;         // By node.
  Stage last;            // The highest of them.
  FX_VECTOR(Edge) edges; // In the order of `to`.
  Resource **storages;   // By storage, for those that are written.
  Resource effects;      // Every effect writes it.
  Resource weights;      // An opaque call may write any weight.
  Resource modes;        // A barrier writes it, and every call reads it.
  FxEffect strongest;    // Of all calls.
} Scheduler;

static void follow(Scheduler *scheduler, const FxFlowNode *node, const FxFlowNode *earlier) {
  if (earlier && scheduler->stages[earlier->index] > scheduler->stages[node->index])
    scheduler->stages[node->index] = scheduler->stages[earlier->index];
}

static void addEdge(Scheduler *scheduler, const FxFlowNode *from, const FxFlowNode *to) {
  if (!from || from == to)
    return;
  follow(scheduler, to, from);
  FX_PUSH(scheduler->arena, scheduler->edges, (Edge){from->index, to->index});
}

static void addRead(Scheduler *scheduler, Resource *resource, const FxFlowNode *node) {
  addEdge(scheduler, resource->writer, node);
  struct Reader reader = {node, resource->readers};
  resource->readers = fxArenaCopy(scheduler->arena, &reader, sizeof reader);
}

static void addWrite(Scheduler *scheduler, Resource *resource, const FxFlowNode *node) {
  addEdge(scheduler, resource->writer, node);
  for (const struct Reader *reader = resource->readers; reader; reader = reader->next)
    addEdge(scheduler, reader->node, node);
  *resource = (Resource){node};
}

static Resource *resourceOf(Scheduler *scheduler, const FxStorage *storage) {
  Resource **resource = &scheduler->storages[storage->root->index];
  if (!*resource)
    *resource = FX_NEW(scheduler->arena, Resource, 1);
  return *resource;
}

static void orderAccesses(Scheduler *scheduler, const FxFlowNode *node) {
  FX_EACH (input, node->inputs) {
    const FxStorage *storage = (*input)->storage;
    if (storage->writerCount)
      addRead(scheduler, resourceOf(scheduler, storage), node);
    if (storage->isWeight && scheduler->strongest >= FX_EFFECT_ORDERED)
      addRead(scheduler, &scheduler->weights, node);
  }
  for (size_t i = 0; fxWrittenInput(node, i); i++)
    addWrite(scheduler, resourceOf(scheduler, fxWrittenInput(node, i)->storage), node);
  if (node->effect)
    addWrite(scheduler, &scheduler->effects, node);
  if (node->effect == FX_EFFECT_ORDERED)
    addWrite(scheduler, &scheduler->weights, node);
  if (node->effect == FX_EFFECT_BARRIER)
    addWrite(scheduler, &scheduler->modes, node);
  else if (scheduler->strongest == FX_EFFECT_BARRIER)
    addRead(scheduler, &scheduler->modes, node);
}

static bool fitsStage(const FxFlowNode *node, Stage stage) {
  return node->side != (stage % 2 ? FX_SIDE_HOST : FX_SIDE_DEVICE);
}

static void scheduleEarly(Scheduler *scheduler) {
  FX_EACH (node, scheduler->flow.nodes)
    scheduler->strongest =
        node->effect > scheduler->strongest ? node->effect : scheduler->strongest;
  FX_EACH (node, scheduler->flow.nodes) {
    FX_EACH (input, node->inputs)
      follow(scheduler, node, (*input)->producer);
    // What floats reads nothing itself: its users do.
    if (node->side == FX_SIDE_HOST || node->side == FX_SIDE_DEVICE)
      orderAccesses(scheduler, node);
    Stage *stage = &scheduler->stages[node->index];
    *stage += !fitsStage(node, *stage);
    scheduler->last = *stage > scheduler->last ? *stage : scheduler->last;
  }
}

// What the backward sweep knows of a value's users so far.
typedef struct Demand {
  Stage lastLaunch; // 0 if no launch reads it.
  bool isOnHost;    // It must reach the host.
} Demand;

// How many fewer bytes cross between stages if `node` moves to `later`.
static double bytesSaved(const Demand *demands, const FxFlowNode *node, Stage later) {
  double saved = 0;
  FX_EACH (result, node->results)
    if (demands[result->index].lastLaunch == later && !demands[result->index].isOnHost)
      saved += fxTypeBytes(result->type);
  if (saved == 0)
    return -1;
  FX_EACH (input, node->inputs) {
    const FxFlowValue *source = fxSourceOf(*input);
    bool crossesAnyway = demands[source->index].lastLaunch == later ||
                         (!fxIsOn(source->producer, FX_SIDE_DEVICE) && source->useCount == 1);
    saved -= crossesAnyway ? 0 : fxTypeBytes(source->type);
  }
  return saved;
}

static bool shouldWait(const Demand *demands, const FxFlowNode *node, Stage stage, Stage later) {
  // A tie moves too, so that a chain can follow its last call.
  if (node->side == FX_SIDE_DEVICE)
    return bytesSaved(demands, node, later) >= 0;
  // Every later host stage is needed anyway, but the first may end up empty.
  if (node->side == FX_SIDE_HOST)
    return stage == 0 && fxIsPure(node);
  return node->side == FX_SIDE_FLOATING;
}

static void lowerTo(Stage *limit, Stage stage) { *limit = stage < *limit ? stage : *limit; }

static void noteDemands(Demand *demands, const FxFlowNode *node, Stage stage) {
  FX_EACH (input, node->inputs) {
    Demand *demand = &demands[fxSourceOf(*input)->index];
    demand->isOnHost |= node->side == FX_SIDE_HOST;
    if (node->side == FX_SIDE_DEVICE && stage > demand->lastLaunch)
      demand->lastLaunch = stage;
  }
}

static void delay(Scheduler *scheduler) {
  FxFlow *flow = &scheduler->flow;
  Demand *demands = FX_NEW(scheduler->arena, Demand, flow->valueCount);
  Stage *limits = FX_NEW(scheduler->arena, Stage, flow->nodes.count);
  FX_EACH (node, flow->nodes)
    limits[node->index] = scheduler->last;
  noteDemands(demands, &flow->output, 0);
  size_t edge = scheduler->edges.count;
  FX_EACH_BACKWARD (node, *flow) {
    Stage *stage = &scheduler->stages[node->index], limit = limits[node->index];
    limit -= !fitsStage(node, limit);
    if (limit > *stage && shouldWait(demands, node, *stage, limit))
      *stage = limit;
    noteDemands(demands, node, *stage);
    FX_EACH (input, node->inputs)
      if ((*input)->producer)
        lowerTo(&limits[(*input)->producer->index], *stage);
    for (; edge && scheduler->edges.items[edge - 1].to == node->index; edge--)
      lowerTo(&limits[scheduler->edges.items[edge - 1].from], *stage);
  }
}

static bool isInOrder(const Scheduler *scheduler) {
  for (size_t i = 1; i < scheduler->flow.nodes.count; i++)
    if (scheduler->stages[i] < scheduler->stages[i - 1])
      return false;
  return true;
}

// A stable counting sort by stage. Only the ops that are out of place are moved.
static void reorder(const Scheduler *scheduler, MlirBlock body) {
  const FxFlow *flow = &scheduler->flow;
  uint32_t *starts = FX_NEW(scheduler->arena, uint32_t, scheduler->last + 2);
  MlirOperation *sorted = FX_NEW(scheduler->arena, MlirOperation, flow->nodes.count);
  for (size_t i = 0; i < flow->nodes.count; i++)
    starts[scheduler->stages[i] + 1]++;
  for (Stage stage = 0; stage <= scheduler->last; stage++)
    starts[stage + 1] += starts[stage];
  FX_EACH (node, flow->nodes)
    sorted[starts[scheduler->stages[node->index]]++] = node->op;
  MlirOperation place = mlirBlockGetFirstOperation(body);
  for (size_t i = 0; i < flow->nodes.count; i++)
    if (sorted[i].ptr == place.ptr)
      place = fxNextOp(place);
    else
      mlirOperationMoveBefore(sorted[i], place);
}

bool fxPartition(FxPassRun *run, MlirOperation graph) {
  Scheduler scheduler = {run->arena, fxReadFlow(run->arena, graph)};
  scheduler.stages = FX_NEW(run->arena, Stage, scheduler.flow.nodes.count);
  scheduler.storages = FX_NEW(run->arena, Resource *, scheduler.flow.valueCount);
  scheduleEarly(&scheduler);
  delay(&scheduler);
  if (!isInOrder(&scheduler))
    reorder(&scheduler, fxOpBody(graph));
  return true;
}
