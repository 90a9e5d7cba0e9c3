// Decides which nodes are stored. Each stored node becomes a kernel that computes all the unstored
// nodes under it in registers.
//
// One pass runs from the results back. A kernel requests its node at a symbolic index; a node that
// stays unstored passes each request on to its operands. So by its turn a node knows every kernel
// that wants it, at which indices and how often, and is stored if that would repeat real work.
#include "targets/array/graph.h"

#include <math.h>

// These keep recursion shallow, kernels quick to compile, and their loops within a 64-bit set.
static constexpr size_t deepestKernel = 96;
static constexpr size_t largestKernel = 256;
static constexpr size_t mostReducedAxes = 12;
// A softmax computes its exponentials twice rather than make a second trip through memory.
static constexpr int mostRepeatedCost = 15;
static constexpr size_t mostRepeats = 3;
static constexpr int cheapFormulaCost = 10;
static constexpr double manyReads = 16;

typedef struct Kernel {
  ArrayNode *root;
  size_t size, reducedAxes;
  size_t firstSymbol; // The root's indices are numbered from here.
  uint64_t outerAxes; // The root's axes that its reductions depend on.
} Kernel;

typedef struct Request {
  ArrayPath path;
  Kernel *kernel;
  const FxSize *index;
  double count; // How many times the kernel needs a value.
  size_t depth;
  int repeatedCost;
  bool isOneToOne;  // Each element of the root reads one element of its own.
  bool isGuarded;   // Under a padding or a gather, where the index may be out of range.
  bool takesNoWork; // Only reading: for an operand of a contraction.
  struct Request *next;
} Request;

typedef struct Facts {
  Request *requests;
  size_t requestCount;
  int formulaCost;  // Of computing the node from indices alone; high if it reads memory.
  bool isStatistic; // A reduction, or computed from one at its size.
  bool isEpilogue;  // A contraction, or computed from one at its size.
  bool isSpread;    // A statistic, repeated along the axes that it sums up.
  bool isCentred;   // Computed from a spread statistic, element by element.
} Facts;

typedef struct Fusion {
  ArrayGraph *graph;
  Facts *facts;
  FxMap requests;
} Fusion;

static bool isFree(const ArrayNode *node) {
  return node->op == ARRAY_VIEW || node->op == ARRAY_RESHAPE || node->op == ARRAY_PAD ||
         node->op == ARRAY_CONSTANT || node->op == ARRAY_INDEX;
}

// Whether `node` merges a repeating axis with another. Reading it in place would split the loop
// along them into short pieces.
static bool mergesRepeats(const ArrayNode *node) {
  const ArrayNode *view = node->op == ARRAY_RESHAPE ? node->operands[0] : nullptr;
  return view && view->op == ARRAY_VIEW && node->rank < view->rank &&
         arrayElements(view) > arrayElements(view->operands[0]);
}

static void gatherFacts(Fusion *fusion, const ArrayNode *node) {
  Facts *facts = &fusion->facts[node->id];
  bool isElementwise = arrayIsElementwise(node->op);
  facts->isStatistic = node->op == ARRAY_REDUCE && !node->isUnrolled;
  facts->isEpilogue = arrayIsContraction(node->op);
  int cost = isElementwise ? arrayOpcodeCost(node->op) : isFree(node) ? 0 : cheapFormulaCost + 1;
  for (size_t i = 0; i < node->operandCount; i++) {
    const Facts *operand = &fusion->facts[node->operands[i]->id];
    cost = cost > cheapFormulaCost ? cost : cost + operand->formulaCost;
    if (isElementwise || arrayIsReordering(node)) {
      facts->isStatistic |= operand->isStatistic || (operand->isSpread && mergesRepeats(node));
      facts->isEpilogue |= operand->isEpilogue;
    }
  }
  // The statistic has to wait for the whole contraction.
  for (size_t i = 0; i < node->operandCount; i++) {
    const Facts *operand = &fusion->facts[node->operands[i]->id];
    facts->isSpread = node->op == ARRAY_VIEW && operand->isStatistic && !facts->isStatistic;
    facts->isCentred |= isElementwise && operand->isSpread;
  }
  facts->isEpilogue &= !facts->isCentred;
  facts->formulaCost = cost;
}

static void request(Fusion *fusion, Request wanted) {
  FxArena *arena = fusion->graph->arena;
  const ArrayNode *node = wanted.path.node;
  FxSize key[arrayMostAxes + 2] = {fxNumber((intptr_t)wanted.kernel), fxNumber((int64_t)node->id)};
  for (size_t i = 0; i < node->rank; i++)
    key[i + 2] = wanted.index[i];
  void **slot = fxMapSlotBytes(arena, &fusion->requests, key, (node->rank + 2) * sizeof *key);
  Request *known = *slot;
  if (known) {
    known->count = fmax(known->count, wanted.count);
    known->depth = known->depth > wanted.depth ? known->depth : wanted.depth;
    known->isOneToOne &= wanted.isOneToOne;
    known->isGuarded |= wanted.isGuarded;
    return;
  }
  Facts *facts = &fusion->facts[node->id];
  wanted.index = fxArenaCopy(arena, wanted.index, node->rank * sizeof(FxSize));
  wanted.next = facts->requests;
  *slot = facts->requests = fxArenaCopy(arena, &wanted, sizeof wanted);
  facts->requestCount++;
}

static FxSize newIndex(Fusion *fusion, FxSize extent) {
  FxSize index = fxSizeIndex(&fusion->graph->pool, extent);
  return fxSizeIs(extent, 1) ? fxNumber(0) : index;
}

// Starts a kernel over the elements of `node`, and returns its first request.
static Request *startKernel(Fusion *fusion, ArrayNode *node) {
  FxArena *arena = fusion->graph->arena;
  Kernel kernel = {node, .firstSymbol = fusion->graph->pool.symbolCount};
  FxSize *index = FX_NEW(arena, FxSize, node->rank);
  for (size_t i = 0; i < node->rank; i++)
    index[i] = newIndex(fusion, node->shape[i]);
  Request first = {{node}, fxArenaCopy(arena, &kernel, sizeof kernel), index, arrayElements(node)};
  return fxArenaCopy(arena, &first, sizeof first);
}

// Passes a request for a node that is computed in place on to its operands.
static void forward(Fusion *fusion, const Request *from) {
  const ArrayNode *node = from->path.node;
  FxSize extra[arrayMostAxes], index[arrayMostAxes];
  Request next = *from;
  next.path.user = &from->path;
  next.index = index;
  next.depth++;
  next.isOneToOne &= arrayIsElementwise(node->op) || arrayIsReordering(node);
  next.isGuarded |= node->op == ARRAY_PAD || node->op == ARRAY_CONCAT || node->op == ARRAY_GATHER;
  from->kernel->size += !isFree(node);
  if (fusion->facts[node->id].requestCount > 1 && arrayIsElementwise(node->op) && from->depth)
    next.repeatedCost += arrayOpcodeCost(node->op);
  if (fusion->facts[node->id].isStatistic && !isFree(node))
    next.count = fmin(next.count, arrayElements(node));
  for (size_t i = 0; (node->op == ARRAY_REDUCE || node->op == ARRAY_GATHER) && i < node->axisCount;
       i++) {
    FxSize extent = node->operands[0]->shape[node->axes[i]];
    extra[i] = newIndex(fusion, extent);
    next.count *= node->op == ARRAY_REDUCE ? arrayEstimate(extent) : 1;
  }
  for (size_t i = 0; i < node->operandCount; i++) {
    next.path.node = node->operands[i];
    arrayOperandIndex(node, i, from->index, extra, index);
    request(fusion, next);
  }
}

// Has each operand of `node` read whole by a loop nest of its own.
static void requestWhole(Fusion *fusion, const ArrayNode *node) {
  for (size_t i = 0; i < node->operandCount; i++) {
    Request *whole = startKernel(fusion, node->operands[i]);
    whole->takesNoWork = arrayIsContraction(node->op);
    whole->isGuarded = node->op == ARRAY_SCATTER || node->op == ARRAY_SCAN;
    whole->count *= node->op == ARRAY_SCATTER && i > 1 ? 2 : 1;
    request(fusion, *whole);
  }
}

typedef struct AxisSet {
  const Kernel *kernel;
  uint64_t axes;
  bool hasOthers;
} AxisSet;

static void collectAxis(const FxAtom *atom, void *data) {
  AxisSet *set = data;
  if (atom->kind != FX_SYMBOL || !atom->isIndexed)
    return;
  size_t axis = atom->symbol - set->kernel->firstSymbol;
  if (axis < set->kernel->root->rank)
    set->axes |= 1ULL << axis;
  else
    set->hasOthers = true;
}

// Whether the kernel can order its loops so that it computes each value of a statistic once.
static bool claimOuterAxes(const Request *wanted) {
  const ArrayNode *node = wanted->path.node;
  Kernel *kernel = wanted->kernel;
  AxisSet set = {kernel};
  for (size_t i = 0; i < node->rank; i++)
    fxSizeVisit(wanted->index[i], collectAxis, &set);
  double count = 1;
  for (size_t i = 0; i < kernel->root->rank; i++)
    count *= set.axes >> i & 1 ? arrayEstimate(kernel->root->shape[i]) : 1;
  // A statistic of the whole tensor would leave a large kernel to one thread.
  bool isShared = count > 1 || arrayElements(kernel->root) <= 1 << 14;
  if (wanted->isGuarded || set.hasOthers || count > arrayElements(node) || !isShared ||
      kernel->root->fused || (kernel->outerAxes && kernel->outerAxes != set.axes))
    return false;
  kernel->outerAxes = set.axes;
  return true;
}

// Whether computing `node` again reads no more than loading it would.
static bool hasOneFullOperand(const ArrayNode *node) {
  size_t count = 0;
  for (size_t i = 0; i < node->operandCount; i++) {
    const ArrayNode *operand = node->operands[i];
    count +=
        operand->op != ARRAY_CONSTANT &&
        (operand->op != ARRAY_VIEW || arrayElements(operand->operands[0]) >= arrayElements(node));
  }
  return count <= 1;
}

static bool fits(const Fusion *fusion, const ArrayNode *node, const Request *wanted) {
  const Facts *facts = &fusion->facts[node->id];
  if (wanted->depth >= deepestKernel ||
      (mergesRepeats(node) && wanted->count >= manyReads * arrayElements(node)))
    return false;
  if (isFree(node) || facts->formulaCost <= cheapFormulaCost)
    return true;
  if (wanted->takesNoWork || wanted->kernel->size >= largestKernel)
    return false;
  // What a statistic centres is stored in any case, so each kernel may as well read that.
  bool mayRepeat =
      wanted->kernel == facts->requests->kernel || (facts->isCentred && node->op == ARRAY_SUB);
  if (facts->requestCount > 1)
    return facts->requestCount <= mostRepeats && mayRepeat && arrayIsElementwise(node->op) &&
           !facts->isEpilogue && !facts->isStatistic && hasOneFullOperand(node) &&
           wanted->count < 1.5 * arrayElements(node) &&
           wanted->repeatedCost + arrayOpcodeCost(node->op) <= mostRepeatedCost;
  bool isRepeated = wanted->count >= 1.5 * arrayElements(node);
  if (node->op == ARRAY_REDUCE && node->isUnrolled)
    return !isRepeated && wanted->isOneToOne && !wanted->kernel->root->fused;
  if (node->op == ARRAY_REDUCE || (facts->isStatistic && isRepeated))
    return wanted->kernel->reducedAxes + node->axisCount <= mostReducedAxes &&
           claimOuterAxes(wanted);
  return !isRepeated || (node->op == ARRAY_CAST && !facts->isEpilogue);
}

static bool isAlwaysStored(const ArrayNode *node) {
  return node->op == ARRAY_INPUT || node->op == ARRAY_DATA || node->op == ARRAY_SCATTER ||
         node->op == ARRAY_SCAN || node->op == ARRAY_ARGSORT ||
         (node->op == ARRAY_CONCAT && node->operandCount > 2);
}

// A contraction with one user, element for element, runs that user's kernel on each finished tile.
static void placeContraction(Fusion *fusion, ArrayNode *node) {
  const Facts *facts = &fusion->facts[node->id];
  const Request *only = facts->requestCount == 1 ? facts->requests : nullptr;
  if (node->isStored || !only || !only->isOneToOne || only->kernel->root->fused ||
      only->kernel->reducedAxes) {
    node->isStored = true;
    only = startKernel(fusion, node);
  }
  only->kernel->root->fused = &only->path;
  requestWhole(fusion, node);
}

static void place(Fusion *fusion, ArrayNode *node) {
  Request *requests = fusion->facts[node->id].requests;
  node->isStored |= isAlwaysStored(node);
  // Updates that may read the base are computed first, which lets the scatter work in place.
  if (node->op == ARRAY_SCATTER && node->operands[0]->userCount > 1 &&
      isAlwaysStored(node->operands[0]))
    node->operands[1]->isStored |=
        fusion->facts[node->operands[1]->id].formulaCost > cheapFormulaCost;
  for (const Request *wanted = requests; wanted && !node->isStored; wanted = wanted->next)
    node->isStored = !fits(fusion, node, wanted);
  if (isAlwaysStored(node) || (node->isStored && node->op == ARRAY_CONCAT)) {
    requestWhole(fusion, node);
    return;
  }
  if (node->isStored) {
    requests = startKernel(fusion, node);
    requests->isOneToOne = true;
  }
  for (const Request *wanted = requests; wanted; wanted = wanted->next) {
    wanted->kernel->reducedAxes += node->op == ARRAY_REDUCE ? node->axisCount : 0;
    forward(fusion, wanted);
  }
}

void arrayFuse(ArrayGraph *graph) {
  Fusion fusion = {graph, FX_NEW(graph->arena, Facts, graph->nodes.count)};
  FX_EACH (node, graph->nodes)
    gatherFacts(&fusion, *node);
  for (size_t i = graph->nodes.count; i--;) {
    ArrayNode *node = graph->nodes.items[i];
    if (!node->isResult && !fusion.facts[i].requests)
      node->isStored = false;
    else if (arrayIsContraction(node->op))
      placeContraction(&fusion, node);
    else
      place(&fusion, node);
  }
}
