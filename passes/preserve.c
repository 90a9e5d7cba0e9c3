// Gathers the calls of each preserved module into an `fx.call_module` with a body.
//
// Expects `fx.preserved` on calls, and removes it. A module that one call cannot stand for is left
// as it is, and the program's `fx.inlined` lists its calls with the reason.
#include "dialect/shim.h"
#include "passes/extract.h"
#include "passes/pass.h"

typedef struct Module {
  MlirAttribute scope;
  FxFlowNode *first, *last;
  FxOperations ops;
  const char *obstacle; // Why it is not kept whole, or null.
} Module;

typedef struct Preserver {
  FxPassRun *run;
  FX_VECTOR(MlirAttribute) inlined;
} Preserver;

static MlirAttribute outermostScope(MlirOperation op) {
  return fxIsCall(op) ? fxElement(fxAttribute(op, "fx.preserved"), 0) : (MlirAttribute){};
}

// Null if no scope is left.
static MlirAttribute innerScopes(FxArena *arena, MlirAttribute scopes) {
  FX_VECTOR(MlirAttribute) inner = {};
  for (size_t i = 1; i < fxLength(scopes); i++)
    FX_PUSH(arena, inner, fxElement(scopes, i));
  return inner.count
             ? mlirArrayAttrGet(mlirAttributeGetContext(scopes), (intptr_t)inner.count, inner.items)
             : (MlirAttribute){};
}

// Neighbours mostly share their scopes, whose number then does not multiply the work.
static void dropOutermostScopes(FxArena *arena, const FxFlow *flow) {
  MlirAttribute scopes = {}, inner = {};
  FX_EACH (node, flow->nodes) {
    MlirAttribute own = fxAttribute(node->op, "fx.preserved");
    if (own.ptr != scopes.ptr)
      inner = innerScopes(arena, own);
    scopes = own;
    fxSetAttribute(node->op, "fx.preserved", inner);
  }
}

static bool contains(const Module *module, const FxFlowNode *node) {
  return node && module->first <= node && node <= module->last && !fxIsGetAttr(node);
}

// `innerUses` counts, by value, the uses inside the module that makes the value.
static const char *whyResultsEscape(const Module *module, uint32_t *innerUses, bool *isTaken) {
  for (const FxFlowNode *node = module->first; node <= module->last; node++)
    FX_EACH (input, node->inputs)
      innerUses[(*input)->index] += contains(module, (*input)->producer);
  int64_t tensors = 0;
  for (const FxFlowNode *node = module->first; node <= module->last; node++)
    FX_EACH (result, node->results) {
      bool escapes = result->isOutput || result->useCount > innerUses[result->index];
      if (!contains(module, node) || !escapes || !fxIsTensor(result))
        continue;
      const FxFlowValue *root = result->storage->root;
      if (!contains(module, root->producer) || isTaken[root->index])
        return "a result shares its storage with an argument or another result";
      isTaken[root->index] = true;
      tensors++;
    }
  return tensors > fxIntegerOf(fxEntry(module->scope, "returns"), INT64_MAX)
             ? "its intermediate values are used outside it"
             : nullptr;
}

static const char *whyNotWhole(const Module *module) {
  for (const FxFlowNode *node = module->first; node <= module->last; node++) {
    if (!contains(module, node) || fxIsSizeArithmetic(node->op))
      continue;
    if (outermostScope(node->op).ptr != module->scope.ptr)
      return "other calls run between its own";
    if (node->placement != module->first->placement)
      return "its calls are placed on different sides";
    for (size_t i = 0; fxWrittenInput(node, i); i++)
      if (!contains(module, fxWrittenInput(node, i)->storage->root->producer))
        return "it writes to a tensor that outlives it";
  }
  return nullptr;
}

// The entries that the annotations of all `ops` share.
static MlirAttribute commonAnnotation(FxArena *arena, FxOperations ops) {
  MlirAttribute first = fxAttribute(ops.items[0], "fx.annotation");
  FX_VECTOR(MlirNamedAttribute) common = {};
  for (intptr_t i = 0; first.ptr && i < mlirDictionaryAttrGetNumElements(first); i++) {
    MlirNamedAttribute entry = mlirDictionaryAttrGetElement(first, i);
    const char *key = mlirIdentifierStr(entry.name).data;
    bool isShared = true;
    FX_EACH (op, ops)
      isShared &= fxIsSizeArithmetic(*op) ||
                  fxEntry(fxAttribute(*op, "fx.annotation"), key).ptr == entry.attribute.ptr;
    if (isShared)
      FX_PUSH(arena, common, entry);
  }
  return common.count ? mlirDictionaryAttrGet(mlirAttributeGetContext(first),
                                              (intptr_t)common.count, common.items)
                      : (MlirAttribute){};
}

static MlirAttribute strongestEffect(const Module *module) {
  const FxFlowNode *strongest = module->first;
  for (const FxFlowNode *node = module->first; node <= module->last; node++)
    strongest = node->effect > strongest->effect ? node : strongest;
  return fxAttribute(strongest->op, "fx.effect");
}

// Returns the module's body.
static MlirOperation gather(FxPassRun *run, const Module *module) {
  MlirLocation location = mlirOperationGetLocation(module->first->op);
  FxExtraction body = fxExtract(run->arena, module->ops);
  MlirOperation graph = fxAddGraph(run->graphs, run->arena, "preserved", location, body.body,
                                   body.inputs, body.results);
  MlirOperation call = fxCreateModuleCall(run->arena, fxEntry(module->scope, "path"),
                                          fxEntry(module->scope, "class"), graph, body.inputs);
  fxSetAttribute(call, "fx.annotation", commonAnnotation(run->arena, module->ops));
  fxSetAttribute(call, "fx.effect", strongestEffect(module));
  fxReplaceExtracted(&body, call);
  return graph;
}

static void noteInlined(Preserver *preserver, const Module *module) {
  FxPassRun *run = preserver->run;
  FX_VECTOR(MlirAttribute) ids = {};
  FX_EACH (op, module->ops)
    if (fxHas(*op, "fx.id"))
      FX_PUSH(run->arena, ids, fxAttribute(*op, "fx.id"));
  MlirNamedAttribute entries[] = {
      fxNamed("path", fxEntry(module->scope, "path")),
      fxNamed("ids", mlirArrayAttrGet(run->context, (intptr_t)ids.count, ids.items)),
      fxNamed("reason", fxMakeText(run->context, module->obstacle)),
  };
  FX_PUSH(run->arena, preserver->inlined,
          mlirDictionaryAttrGet(run->context, FX_COUNT(entries), entries));
  if (run->options->remarks)
    fxEmitRemark(mlirOperationGetLocation(module->first->op),
                 fxArenaFormat(run->arena, "the preserved module '%s' is inlined: %s",
                               fxTextOf(fxEntry(module->scope, "path")), module->obstacle));
}

typedef FX_VECTOR(Module *) Modules;

static Modules findModules(FxArena *arena, const FxFlow *flow) {
  Modules modules = {};
  FxMap byScope = {};
  FX_EACH (node, flow->nodes) {
    MlirAttribute scope = outermostScope(node->op);
    if (!scope.ptr)
      continue;
    void **slot = fxMapSlot(arena, &byScope, scope.ptr);
    if (!*slot) {
      Module found = {scope, node, .obstacle = fxTextOf(fxEntry(scope, "inlined"))};
      *slot = fxArenaCopy(arena, &found, sizeof found);
      FX_PUSH(arena, modules, *slot);
    }
    Module *module = *slot;
    module->last = node;
    FX_PUSH(arena, module->ops, node->op);
  }
  return modules;
}

// Every verdict is reached before the graph changes.
static void judge(FxArena *arena, const FxFlow *flow, Modules modules) {
  uint32_t *innerUses = FX_NEW(arena, uint32_t, flow->valueCount);
  bool *isTaken = FX_NEW(arena, bool, flow->valueCount);
  const FxFlowNode *reached = nullptr;
  FX_EACH (each, modules) {
    Module *module = *each;
    if (!module->obstacle && reached && module->first < reached)
      module->obstacle = "other calls run between its own";
    if (!module->obstacle)
      module->obstacle = whyNotWhole(module);
    if (!module->obstacle)
      module->obstacle = whyResultsEscape(module, innerUses, isTaken);
    if (module->obstacle)
      continue;
    // Size arithmetic that lies between its calls joins it.
    module->ops.count = 0;
    for (reached = module->first; reached <= module->last; reached++)
      if (contains(module, reached))
        FX_PUSH(arena, module->ops, reached->op);
  }
}

static bool hasScopes(MlirOperation graph) {
  FX_EACH_OP (op, fxOpBody(graph))
    if (outermostScope(op).ptr)
      return true;
  return false;
}

// Each round deals with one level of nesting.
static void preserveIn(Preserver *preserver, MlirOperation graph) {
  FxPassRun *run = preserver->run;
  while (hasScopes(graph)) {
    FxFlow flow = fxReadFlow(run->arena, graph);
    Modules modules = findModules(run->arena, &flow);
    judge(run->arena, &flow, modules);
    dropOutermostScopes(run->arena, &flow);
    FX_EACH (module, modules)
      if ((*module)->obstacle)
        noteInlined(preserver, *module);
      else
        preserveIn(preserver, gather(run, *module));
  }
}

bool fxPreserve(FxPassRun *run, MlirOperation graph) {
  Preserver preserver = {run};
  preserveIn(&preserver, graph);
  if (preserver.inlined.count)
    fxSetAttribute(
        graph, "fx.inlined",
        mlirArrayAttrGet(run->context, (intptr_t)preserver.inlined.count, preserver.inlined.items));
  return true;
}
