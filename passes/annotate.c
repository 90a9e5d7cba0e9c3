// Annotates for the host each call that a `host` pattern matches, and warns of a pattern that
// matches nothing. A pattern is a glob for an op's name, with or without its overload, or for the
// path or the class of a module around it. A placement that the call already has stands.
#include "dialect/shim.h"
#include "passes/bodies.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

static constexpr size_t suggestionCount = 3;

typedef struct Name {
  const char *text;
  const char *pattern; // The first that matches it, or null.
  size_t distance;     // From the pattern that is being reported.
} Name;

typedef struct Matcher {
  FxPassRun *run;
  FxMap byText;
  FX_VECTOR(Name *) names;
  bool *isUsed; // By pattern.
} Matcher;

static bool matches(const char *pattern, const char *text) {
  // A name may hold what a glob gives a meaning to, as in "layers[0]".
  return !strcmp(pattern, text) || !fnmatch(pattern, text, FNM_NOESCAPE);
}

static const char *matchName(Matcher *matcher, const char *text, size_t length) {
  FxArena *arena = matcher->run->arena;
  void **slot = fxMapSlotBytes(arena, &matcher->byText, text, length);
  if (*slot)
    return ((Name *)*slot)->pattern;
  Name *name = *slot = FX_NEW(arena, Name, 1);
  name->text = fxArenaText(arena, text, length);
  FX_PUSH(arena, matcher->names, name);
  FxTextList patterns = matcher->run->options->host;
  for (size_t i = patterns.count; i--;)
    if (matches(patterns.items[i], name->text)) {
      name->pattern = patterns.items[i];
      matcher->isUsed[i] = true;
    }
  return name->pattern;
}

// The match functions try every name, even after a match, so that each pattern gets its credit.

static void matchWhole(Matcher *matcher, const char *text, const char **found) {
  const char *pattern = text ? matchName(matcher, text, strlen(text)) : nullptr;
  *found = *found ? *found : pattern;
}

static void matchClass(Matcher *matcher, const char *name, const char **found) {
  matchWhole(matcher, name, found);
  if (name && strrchr(name, '.'))
    matchWhole(matcher, strrchr(name, '.') + 1, found);
}

static const char *matchCall(Matcher *matcher, MlirOperation call) {
  const char *target = fxCallTarget(call), *overload = strrchr(target, '.'), *found = nullptr;
  if (fxOpIs(call, "fx.call_function") && overload != strchr(target, '.'))
    found = matchName(matcher, target, overload - target);
  matchWhole(matcher, target, &found);
  matchClass(matcher, fxTextOf(fxAttribute(call, "fx.class")), &found);
  MlirAttribute modules = fxAttribute(call, "fx.modules");
  for (size_t i = 0; i < fxLength(modules); i++) {
    matchWhole(matcher, fxTextOf(fxElement(fxElement(modules, i), 0)), &found);
    matchClass(matcher, fxTextOf(fxElement(fxElement(modules, i), 1)), &found);
  }
  return found;
}

static void annotate(FxPassRun *run, MlirOperation call, const char *pattern) {
  MlirNamedAttribute host = fxNamed("placement", fxMakeText(run->context, "host"));
  fxAnnotateOp(run->arena, call, mlirDictionaryAttrGet(run->context, 1, &host));
  fxClearDeviceMarks(call);
  fxSetText(call, "fx.reason",
            fxArenaFormat(run->arena, "it matches the host pattern '%s'", pattern));
}

// A module's body is the user's code, but a function's is only PyTorch's way to compute it.
static void annotateGraph(Matcher *matcher, FxMap *visited, MlirOperation graph) {
  FxPassRun *run = matcher->run;
  if (!graph.ptr || fxMapGet(visited, graph.ptr))
    return;
  *fxMapSlot(run->arena, visited, graph.ptr) = graph.ptr;
  FX_EACH_OP (op, fxOpBody(graph)) {
    const char *pattern = fxIsCall(op) ? matchCall(matcher, op) : nullptr;
    if (pattern && fxCallPlacement(op) == FX_PLACEMENT_FREE && !fxIsSizeArithmetic(op))
      annotate(run, op, pattern);
    if (fxOpIs(op, "fx.call_module"))
      annotateGraph(matcher, visited, fxReferencedGraph(run->graphs, op, "fx.body"));
  }
}

static int byDistance(const void *left, const void *right) {
  const Name *a = *(const Name *const *)left, *b = *(const Name *const *)right;
  return a->distance == b->distance ? strcmp(a->text, b->text) : a->distance < b->distance ? -1 : 1;
}

static void warnOfUnused(Matcher *matcher, const char *pattern) {
  FxArena *arena = matcher->run->arena;
  FX_EACH (name, matcher->names)
    (*name)->distance = fxEditDistance(pattern, (*name)->text);
  if (matcher->names.count)
    qsort((void *)matcher->names.items, matcher->names.count, sizeof(Name *), byDistance);
  FxText message = {};
  fxTextFormat(arena, &message, "the host pattern '%s' matches nothing", pattern);
  for (size_t i = 0; i < suggestionCount && i < matcher->names.count; i++)
    fxTextFormat(arena, &message, "%s'%s'", i ? ", " : "; the nearest names are ",
                 matcher->names.items[i]->text);
  fxEmitWarning(mlirOperationGetLocation(matcher->run->module), message.items);
}

bool fxAnnotate(FxPassRun *run) {
  FxTextList patterns = run->options->host;
  fxFlattenRegions(run);
  Matcher matcher = {run, .isUsed = FX_NEW(run->arena, bool, patterns.count)};
  FxMap visited = {};
  FX_EACH_OP (op, fxOpBody(run->module))
    if (patterns.count && fxIsProgram(op)) {
      if (!fxCheckBodies(run, op))
        return false;
      annotateGraph(&matcher, &visited, op);
    }
  for (size_t i = 0; i < patterns.count; i++)
    if (!matcher.isUsed[i])
      warnOfUnused(&matcher, patterns.items[i]);
  return true;
}
