#include "passes/target.h"

#include "passes/target_view.h"
#include "support/error.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

// The state of a device that is only described is its patterns, each terminated, and an empty one.
static bool createDescribed(const FxOption *options, size_t, void **state, FxError *error) {
  const char *list = options[0].value;
  char *patterns = calloc(strlen(list) + 2, 1), *end = patterns;
  if (!patterns)
    return fxFail(error, FX_ERROR_MEMORY, "out of memory");
  for (list += strspn(list, ", "); *list; list += strspn(list, ", ")) {
    size_t length = strcspn(list, ", ");
    memcpy(end, list, length);
    end += length + 1;
    list += length;
  }
  *state = patterns;
  return true;
}

static const char *matchDescribed(void *state, const FxOp *op) {
  for (const char *pattern = state; *pattern; pattern += strlen(pattern) + 1)
    if (fnmatch(pattern, op->name, 0) == 0)
      return nullptr;
  return "no pattern of 'accept' matches it";
}

FxDevice *fxTargetSelect(const char *target, const char *accept, FxError *error) {
  bool hasTarget = target && *target, hasPatterns = accept && *accept;
  if (hasTarget && hasPatterns) {
    fxFail(error, FX_ERROR_FAILED, "'target' and 'accept' both describe the device; give one");
    return nullptr;
  }
  if (hasTarget)
    return fxDeviceOpen(target, nullptr, 0, error);
  static const FxTarget described = {
      .name = "described",
      .create = createDescribed,
      .destroy = free,
      .accepts = matchDescribed,
  };
  FxOption option = {"accept", hasPatterns ? accept : "device.*"};
  return fxDeviceStart(&described, &option, 1, error);
}

static const char *ask(FxArena *arena, const FxGraphs *graphs, const FxDevice *device,
                       MlirOperation op) {
  FxSizePool sizes = {.arena = arena};
  FxViewer viewer = {.arena = arena, .pool = &sizes, .graphs = graphs};
  const FxOp *view = fxViewOp(&viewer, op);
  return view ? device->table.accepts(device->state, view)
              : "it has an argument that the target interface cannot express";
}

const char *fxTargetRefusal(FxArena *arena, const FxDevice *device, MlirOperation op) {
  FxArena scratch = {};
  const char *refusal = ask(&scratch, nullptr, device, op);
  if (refusal)
    refusal = fxArenaText(arena, refusal, strlen(refusal));
  fxArenaFree(&scratch);
  return refusal;
}

bool fxTargetClaims(const FxGraphs *graphs, const FxDevice *device, MlirOperation call) {
  FxArena scratch = {};
  bool claims = !ask(&scratch, graphs, device, call);
  fxArenaFree(&scratch);
  return claims;
}

FxCosts fxTargetCosts(const FxDevice *device) {
  return device->table.costs ? device->table.costs(device->state) : (FxCosts){};
}
