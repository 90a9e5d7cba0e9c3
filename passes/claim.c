// Offers calls to the target whole: first the chains that it names, then each call by itself.
//
// Expects flat calls. Afterwards each call that the target takes has `fx.claimed`, and a chain that
// it takes is one `fx.call_module` whose body holds the chain's calls. Nothing is changed for an
// offer that it refuses, so a device that has only a fused unit is never handed a part of it.
#include "dialect/call.h"
#include "dialect/limits.h"
#include "dialect/types.h"
#include "passes/bodies.h"
#include "passes/target.h"

#include <string.h>

static bool isFreeToMove(MlirOperation op) {
  if (!op.ptr || !fxIsCall(op) || fxHas(op, "fx.claimed") || fxHas(op, "fx.reason"))
    return false;
  FxPlacement placement = fxCallPlacement(op);
  return (placement == FX_PLACEMENT_FREE || placement == FX_PLACEMENT_DEVICE) &&
         !fxCallHasEffects(op);
}

bool fxClaimCall(FxPassRun *run, MlirOperation call) {
  const FxDevice *device = run->options->device;
  if (device && isFreeToMove(call) && fxTargetClaims(run->graphs, device, call))
    fxSetFlag(call, "fx.claimed");
  return fxHas(call, "fx.claimed");
}

// One attempt to find a chain, from its last call backwards.
typedef struct Match {
  FxArena *arena;
  const FxChain *chain;
  const FxMap *lastEffect; // For each op, the last one before it that has effects.
  MlirOperation end;
  FxOperations members; // Each after those that feed it.
} Match;

// "aten.add" names each of its overloads.
static bool isNamed(MlirOperation call, const char *name) {
  const char *target = fxCallTarget(call);
  size_t length = strlen(name);
  return !strncmp(target, name, length) && (!target[length] || target[length] == '.');
}

// Whether `op` can move down to the chain's end, and so vanish from the graph.
static bool feedsOnly(const Match *match, MlirOperation op, MlirOperation user) {
  if (!isFreeToMove(op) ||
      fxMapGet(match->lastEffect, op.ptr) != fxMapGet(match->lastEffect, match->end.ptr))
    return false;
  for (intptr_t i = 0; i < mlirOperationGetNumResults(op); i++)
    FX_EACH_USE (use, mlirOperationGetResult(op, i))
      if (!mlirOperationEqual(mlirOpOperandGetOwner(use), user))
        return false;
  return true;
}

static bool isMember(const Match *match, MlirOperation op) {
  FX_EACH (member, match->members)
    if (mlirOperationEqual(*member, op))
      return true;
  return false;
}

static bool changesDtype(MlirOperation call) {
  if (!mlirOperationGetNumOperands(call))
    return false;
  MlirType from = mlirValueGetType(mlirOperationGetOperand(call, 0));
  MlirType to = mlirValueGetType(mlirOperationGetResult(call, 0));
  return mlirTypeIsATensor(from) && mlirTypeIsATensor(to) &&
         !mlirTypeEqual(mlirShapedTypeGetElementType(from), mlirShapedTypeGetElementType(to));
}

// Whether the view `to` has the elements of `from`, in their order.
static bool isReshape(FxArena *arena, MlirValue from, MlirValue to) {
  FxSizePool pool = {.arena = arena};
  FxTensorType a, b;
  return !fxStridesAttribute(from).ptr && !fxStridesAttribute(to).ptr &&
         fxReadTensorType(&pool, mlirValueGetType(from), &a) &&
         fxReadTensorType(&pool, mlirValueGetType(to), &b) && a.dtype == b.dtype &&
         fxSizeEqual(fxSizeProduct(a.shape, a.rank), fxSizeProduct(b.shape, b.rank));
}

static bool matchCall(Match *match, MlirOperation call, size_t position);

// Matches the chain up to `position` at what gives `value` to `user`, through `views` views at
// most.
static bool matchFeeder(Match *match, MlirValue value, MlirOperation user, size_t position,
                        int views) {
  MlirOperation op = fxDefiningOp(value);
  if (!feedsOnly(match, op, user) || isMember(match, op))
    return false;
  if (isNamed(op, match->chain->calls[position]))
    return matchCall(match, op, position);
  MlirValue viewed = fxViewedOperand(value);
  size_t first = match->members.count;
  if (!views || !viewed.ptr || !matchFeeder(match, viewed, op, position, views - 1))
    return false;
  // A unit that knows its chain by name alone would miss a transpose or a slice in the middle.
  bool isOfOperand = position == 0 && changesDtype(match->members.items[first]);
  if (!isOfOperand && !isReshape(match->arena, viewed, value)) {
    match->members.count = first;
    return false;
  }
  FX_PUSH(match->arena, match->members, op);
  return true;
}

// Adds members only if it succeeds.
static bool matchCall(Match *match, MlirOperation call, size_t position) {
  bool isFed = position == 0;
  for (intptr_t i = 0; position > 0 && i < mlirOperationGetNumOperands(call); i++) {
    size_t first = match->members.count;
    if (!matchFeeder(match, mlirOperationGetOperand(call, i), call, position - 1, fxMaxViewChain))
      continue;
    isFed = true;
    // Both operands of a product may be dequantised, but a sum of two products is two chains.
    if (!changesDtype(match->members.items[first]))
      break;
  }
  if (isFed)
    FX_PUSH(match->arena, match->members, call);
  return isFed;
}

// Copies the members into a new graph, and lists the values that they take from outside.
static MlirOperation copyMembers(FxPassRun *run, const Match *match, FxValues *operands) {
  FxArena *arena = match->arena;
  MlirLocation location = mlirOperationGetLocation(match->end);
  MlirBlock body = mlirBlockCreate(0, nullptr, nullptr);
  FxMap copies = {};
  FxValues results = {};
  FX_EACH (member, match->members) {
    MlirOperation copy = mlirOperationClone(*member);
    for (intptr_t i = 0; i < mlirOperationGetNumOperands(copy); i++) {
      MlirValue operand = mlirOperationGetOperand(copy, i),
                inner = {fxMapGet(&copies, operand.ptr)};
      if (!inner.ptr) {
        inner = mlirBlockAddArgument(body, mlirValueGetType(operand), location);
        FX_PUSH(arena, *operands, operand);
      }
      mlirOperationSetOperand(copy, i, inner);
    }
    mlirBlockAppendOwnedOperation(body, copy);
    results = fxResults(arena, copy);
    for (size_t i = 0; i < results.count; i++)
      *fxMapSlot(arena, &copies, mlirOperationGetResult(*member, (intptr_t)i).ptr) =
          (void *)results.items[i].ptr;
  }
  return fxAddGraph(run->graphs, arena, "chain", location, body, *operands, results);
}

// Returns a detached call that stands for the members.
static MlirOperation createCall(FxPassRun *run, const Match *match) {
  FxArena *arena = match->arena;
  FxValues operands = {};
  MlirOperation graph = copyMembers(run, match, &operands);
  MlirAttribute name = fxMakeText(run->context, match->chain->name);
  MlirOperation call = fxCreateModuleCall(arena, name, name, graph, operands);
  fxSetAttribute(call, "fx.modules", fxAttribute(match->end, "fx.modules"));
  for (size_t i = match->members.count; i-- > 0;)
    fxAnnotateOp(arena, call, fxAttribute(match->members.items[i], "fx.annotation"));
  return call;
}

static void offerChain(FxPassRun *run, const Match *match) {
  MlirOperation call = createCall(run, match);
  if (!fxClaimCall(run, call)) {
    mlirOperationDestroy(call);
    return;
  }
  mlirBlockInsertOwnedOperationBefore(mlirOperationGetBlock(match->end), match->end, call);
  for (intptr_t i = 0; i < mlirOperationGetNumResults(call); i++)
    mlirValueReplaceAllUsesOfWith(mlirOperationGetResult(match->end, i),
                                  mlirOperationGetResult(call, i));
  for (size_t i = match->members.count; i-- > 0;)
    mlirOperationDestroy(match->members.items[i]);
}

// A chain's result is fresh, which that of views alone would not be.
static bool computes(const Match *match) {
  FX_EACH (member, match->members)
    if (!fxHas(*member, "fx.views"))
      return true;
  return false;
}

static void claimChains(FxPassRun *run, MlirBlock body, const FxChain *chain) {
  size_t length = 0;
  while (chain->calls[length])
    length++;
  FxArena arena = {};
  FxMap lastEffect = {};
  void *effect = nullptr;
  FX_EACH_OP (op, body) {
    *fxMapSlot(&arena, &lastEffect, op.ptr) = effect;
    if (fxIsCall(op) && fxCallHasEffects(op))
      effect = op.ptr;
    Match match = {&arena, chain, &lastEffect, op};
    if (length && isFreeToMove(op) && isNamed(op, chain->calls[length - 1]) &&
        matchCall(&match, op, length - 1) && computes(&match))
      offerChain(run, &match);
  }
  fxArenaFree(&arena);
}

bool fxClaim(FxPassRun *run, MlirOperation graph) {
  const FxDevice *device = run->options->device;
  if (!device)
    return true;
  if (!fxCheckBodies(run, graph))
    return false;
  size_t count = 0;
  const FxChain *chains =
      device->table.chains ? device->table.chains(device->state, &count) : nullptr;
  for (size_t i = 0; i < count; i++)
    claimChains(run, fxOpBody(graph), &chains[i]);
  run->hasUnusedGraphs |= count > 0; // Those of the chains that were refused.
  FX_EACH_OP (op, fxOpBody(graph))
    fxClaimCall(run, op);
  return true;
}
