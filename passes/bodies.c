#include "passes/bodies.h"

#include "dialect/call.h"
#include "dialect/limits.h"
#include "dialect/shim.h"

void fxSetCopy(FxArena *arena, FxMap *copies, MlirValue value, MlirValue copy) {
  *fxMapSlot(arena, copies, value.ptr) = (void *)copy.ptr;
}

MlirValue fxCopyOfOperand(const FxMap *copies, MlirOperation op, size_t index) {
  return (MlirValue){fxMapGet(copies, mlirOperationGetOperand(op, (intptr_t)index).ptr)};
}

MlirOperation fxCopyOp(FxArena *arena, FxMap *copies, MlirOperation op) {
  MlirValue few[8];
  size_t count = mlirOperationGetNumOperands(op);
  MlirValue *operands = count <= FX_COUNT(few) ? few : FX_NEW(arena, MlirValue, count);
  for (size_t i = 0; i < count; i++)
    operands[i] = fxCopyOfOperand(copies, op, i);
  MlirOperation copy = fxCopyWithOperands(op, operands);
  for (intptr_t i = 0; i < mlirOperationGetNumResults(op); i++)
    fxSetCopy(arena, copies, mlirOperationGetResult(op, i), mlirOperationGetResult(copy, i));
  return copy;
}

static bool isDead(MlirOperation op) {
  for (intptr_t i = 0; i < mlirOperationGetNumResults(op); i++)
    if (fxIsUsed(mlirOperationGetResult(op, i)))
      return false;
  return !fxHas(op, "fx.effect");
}

void fxEraseDeadOps(MlirBlock block) {
  MlirOperation end = mlirBlockGetTerminator(block);
  bool hasAny = false;
  FX_EACH_OP (op, block)
    hasAny |= op.ptr != end.ptr && isDead(op);
  if (!hasAny)
    return;
  FxArena arena = {};
  FxOperations ops = {};
  FX_EACH_OP (op, block)
    FX_PUSH(&arena, ops, op);
  for (size_t i = ops.count - 1; i--;)
    if (isDead(ops.items[i]))
      mlirOperationDestroy(ops.items[i]);
  fxArenaFree(&arena);
}

typedef struct Extent {
  long ops;
  int depth;
} Extent;

// Measures a graph or a launch. Stops counting past either limit.
static Extent measure(FxPassRun *run, FxMap *known, MlirOperation graph, int depth) {
  const Extent *cached = fxMapGet(known, graph.ptr);
  if (cached || depth > fxMaxNesting)
    return cached ? *cached : (Extent){.depth = depth};
  Extent total = {};
  bool isOutlined = fxOpIs(graph, "device.launch") || fxIsOutlined(graph);
  FX_EACH_OP (op, fxOpBody(graph)) {
    MlirOperation body = fxReferencedGraph(run->graphs, op, "fx.body");
    Extent inner = {1, -1};
    if (body.ptr) {
      inner = measure(run, known, body, depth + 1);
    } else if (isOutlined) {
      // Steps and device ops do not count, because one call may have become many.
      inner = fxOpIs(op, "device.launch") ? measure(run, known, op, depth) : (Extent){};
      inner.depth--;
    }
    total.ops += inner.ops;
    total.depth = inner.depth < total.depth ? total.depth : inner.depth + 1;
    if (total.ops > fxMaxOps + 1 || total.depth > fxMaxNesting)
      break;
  }
  *fxMapSlot(run->arena, known, graph.ptr) = fxArenaCopy(run->arena, &total, sizeof total);
  return total;
}

bool fxCheckBodies(FxPassRun *run, MlirOperation graph) {
  Extent extent = measure(run, &(FxMap){}, graph, 0);
  if (extent.depth > fxMaxNesting)
    return fxOpError(graph, "a body calls itself, or bodies are nested more than %d deep",
                     fxMaxNesting);
  return extent.ops - 1 <= fxMaxOps || // The graph's own output is not counted.
         fxOpError(graph, "with its bodies, the graph has more than %ld ops", fxMaxOps);
}

static void inherit(FxArena *arena, MlirOperation call, MlirOperation op) {
  static const char *const inherited[] = {"fx.id", "fx.modules", "fx.reason", "fx.constant"};
  for (size_t i = 0; fxIsCall(op) && i < FX_COUNT(inherited); i++)
    if (!fxHas(op, inherited[i]))
      fxSetAttribute(op, inherited[i], fxAttribute(call, inherited[i]));
  if (fxHas(op, "fx.reason"))
    fxClearDeviceMarks(op);
  fxAnnotateOp(arena, op, fxAttribute(call, "fx.annotation"));
  if (!*fxSourceLine(arena, mlirOperationGetLocation(op)))
    mlirOperationSetLocation(op, mlirOperationGetLocation(call));
}

void fxInlineCall(FxPassRun *run, FxMap *copies, MlirOperation call) {
  if (!fxOpIs(call, "fx.call_module") || !fxHas(call, "fx.body") || fxClaimCall(run, call))
    return;
  MlirBlock body = fxOpBody(fxReferencedGraph(run->graphs, call, "fx.body"));
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(call); i++)
    fxSetCopy(run->arena, copies, mlirBlockGetArgument(body, i), mlirOperationGetOperand(call, i));
  MlirOperation output = mlirBlockGetTerminator(body);
  FxOperations added = {};
  FX_EACH_OP (op, body)
    if (op.ptr != output.ptr) {
      MlirOperation copy = fxCopyOp(run->arena, copies, op);
      inherit(run->arena, call, copy);
      mlirBlockInsertOwnedOperationBefore(mlirOperationGetBlock(call), call, copy);
      FX_PUSH(run->arena, added, copy);
    }
  for (intptr_t i = 0; i < mlirOperationGetNumResults(call); i++)
    mlirValueReplaceAllUsesOfWith(mlirOperationGetResult(call, i),
                                  fxCopyOfOperand(copies, output, i));
  mlirOperationDestroy(call);
  run->hasUnusedGraphs = true;
  FX_EACH (copy, added)
    fxInlineCall(run, copies, *copy);
}
