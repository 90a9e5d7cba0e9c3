#include "dialect/graph.h"

#include "dialect/call.h"
#include "dialect/types.h"

#include <string.h>

static void **slotOf(FxGraphs *graphs, const char *name) {
  return fxMapSlotBytes(graphs->arena, &graphs->byName, name, strlen(name));
}

FxGraphs fxIndexGraphs(FxArena *arena, MlirOperation module) {
  FxGraphs graphs = {arena, module};
  // Symbols of other dialects are entered too, so that no new name collides with one.
  FX_EACH_OP (op, fxOpBody(module))
    if (fxGraphName(op))
      *slotOf(&graphs, fxGraphName(op)) = op.ptr;
  return graphs;
}

bool fxIsProgram(MlirOperation op) {
  return fxOpIs(op, "fx.graph") && !fxTextIs(fxAttribute(op, "sym_visibility"), "private");
}

bool fxIsOutlined(MlirOperation graph) {
  FX_EACH_OP (op, fxOpBody(graph))
    if (!fxOpIs(op, "fx.get_attr"))
      return fxIsStep(op);
  return false;
}

const char *fxGraphName(MlirOperation graph) { return fxTextOf(fxAttribute(graph, "sym_name")); }

MlirAttribute fxGraphReference(MlirOperation graph) {
  return mlirFlatSymbolRefAttrGet(mlirOperationGetContext(graph), fxString(fxGraphName(graph)));
}

MlirOperation fxReferencedGraph(const FxGraphs *graphs, MlirOperation op, const char *attribute) {
  const char *name = fxTextOf(fxAttribute(op, attribute));
  return (MlirOperation){name ? fxMapGetBytes(&graphs->byName, name, strlen(name)) : nullptr};
}

static const char *unusedName(FxGraphs *graphs, const char *prefix) {
  void **next = fxMapSlotBytes(graphs->arena, &graphs->nextNumber, prefix, strlen(prefix));
  if (!*next)
    *next = FX_NEW(graphs->arena, size_t, 1);
  for (size_t *number = *next;;) {
    const char *name = fxArenaFormat(graphs->arena, "%s_%zu", prefix, (*number)++);
    if (!*slotOf(graphs, name))
      return name;
  }
}

static MlirAttribute describeArgument(MlirContext context, MlirValue like) {
  MlirNamedAttribute entries[3];
  intptr_t count = 0;
  if (fxIsWeight(like))
    entries[count++] = fxNamed("fx.weight", mlirUnitAttrGet(context));
  if (fxStridesAttribute(like).ptr)
    entries[count++] = fxNamed("fx.strides", fxStridesAttribute(like));
  if (fxOffsetAttribute(like).ptr)
    entries[count++] = fxNamed("fx.offset", fxOffsetAttribute(like));
  return mlirDictionaryAttrGet(context, count, entries);
}

MlirOperation fxAddGraph(FxGraphs *graphs, const char *prefix, MlirLocation location,
                         MlirBlock body, FxValues like, FxValues results) {
  FxArena *arena = graphs->arena;
  MlirContext context = mlirLocationGetContext(location);
  fxCreateOp(body, (FxNewOp){"fx.output", location, .operandCount = results.count,
                             .operands = results.items});
  MlirAttribute *arguments = FX_NEW(arena, MlirAttribute, like.count);
  for (size_t i = 0; i < like.count; i++)
    arguments[i] = describeArgument(context, like.items[i]);
  MlirType type = mlirFunctionTypeGet(context, (intptr_t)like.count, fxTypesOf(arena, like),
                                      (intptr_t)results.count, fxTypesOf(arena, results));
  const char *name = unusedName(graphs, prefix);
  MlirNamedAttribute attributes[] = {
      fxNamed("sym_name", fxMakeText(context, name)),
      fxNamed("sym_visibility", fxMakeText(context, "private")),
      fxNamed("function_type", mlirTypeAttrGet(type)),
      fxNamed("arg_attrs", mlirArrayAttrGet(context, (intptr_t)like.count, arguments)),
  };
  MlirOperation graph = fxCreateOp(fxOpBody(graphs->module),
                                   (FxNewOp){"fx.graph", location, .attributes = attributes,
                                             .attributeCount = FX_COUNT(attributes), .body = body});
  *slotOf(graphs, name) = graph.ptr;
  return graph;
}

MlirOperation fxCreateModuleCall(FxArena *arena, MlirAttribute path, MlirAttribute className,
                                 MlirOperation graph, FxValues operands) {
  MlirContext context = mlirOperationGetContext(graph);
  MlirAttribute *args = FX_NEW(arena, MlirAttribute, operands.count);
  for (size_t i = 0; i < operands.count; i++)
    args[i] = mlirIntegerAttrGet(mlirIndexTypeGet(context), (int64_t)i);
  MlirNamedAttribute attributes[] = {
      fxNamed("target", path),
      fxNamed("args", mlirArrayAttrGet(context, (intptr_t)operands.count, args)),
      fxNamed("fx.class", className),
      fxNamed("fx.body", fxGraphReference(graph)),
  };
  FxValues results = fxOperands(arena, mlirBlockGetTerminator(fxOpBody(graph)));
  MlirOperation call =
      fxCreateOp((MlirBlock){}, (FxNewOp){"fx.call_module", mlirOperationGetLocation(graph),
                                          operands.count, results.count, FX_COUNT(attributes),
                                          operands.items, fxTypesOf(arena, results), attributes});
  fxCopyLayouts(arena, call, results.items, /*withOffsets=*/true);
  return call;
}

typedef struct Reachability {
  FxGraphs *graphs;
  FxMap reached;
  FxOperations order;
} Reachability;

static void reach(Reachability *search, MlirOperation graph) {
  if (!graph.ptr || fxMapGet(&search->reached, graph.ptr))
    return;
  *fxMapSlot(search->graphs->arena, &search->reached, graph.ptr) = graph.ptr;
  FX_PUSH(search->graphs->arena, search->order, graph);
}

static MlirWalkResult reachReferences(MlirOperation op, void *data) {
  Reachability *search = data;
  if (fxIsCall(op)) {
    reach(search, fxReferencedGraph(search->graphs, op, "fx.body"));
    reach(search, fxReferencedGraph(search->graphs, op, "fx.lowered"));
  } else if (fxOpIs(op, "device.host_call")) {
    reach(search, fxReferencedGraph(search->graphs, op, "callee"));
  }
  return MlirWalkResultAdvance;
}

void fxEraseUnusedGraphs(FxGraphs *graphs) {
  Reachability search = {graphs};
  FX_EACH_OP (op, fxOpBody(graphs->module))
    if (fxIsProgram(op))
      reach(&search, op);
  for (size_t i = 0; i < search.order.count; i++)
    mlirOperationWalk(search.order.items[i], reachReferences, &search, MlirWalkPreOrder);
  FX_EACH_OP (op, fxOpBody(graphs->module))
    if (fxOpIs(op, "fx.graph") && !fxMapGet(&search.reached, op.ptr)) {
      *slotOf(graphs, fxGraphName(op)) = nullptr;
      mlirOperationDestroy(op);
    }
}
