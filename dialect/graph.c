#include "dialect/graph.h"

#include "dialect/call.h"
#include "dialect/types.h"

#include <string.h>

typedef struct FxGraphEntry {
  MlirOperation op;
  bool isReached;
} Entry;

static void enter(FxGraphs *graphs, MlirOperation op) {
  Entry *entry = fxArenaCopy(graphs->arena, &(Entry){op}, sizeof *entry);
  *fxMapSlot(graphs->arena, &graphs->byName, fxGraphName(op)) = entry;
  FX_PUSH(graphs->arena, graphs->entries, entry);
}

static Entry *entryOf(const FxGraphs *graphs, MlirAttribute name) {
  return name.ptr ? fxMapGet(&graphs->byName, fxTextOf(name)) : nullptr;
}

FxGraphs fxIndexGraphs(FxArena *arena, MlirOperation module) {
  FxGraphs graphs = {arena, module};
  // Symbols of other dialects are entered too, so that no new name collides with one.
  FX_EACH_OP (op, fxOpBody(module))
    if (fxGraphName(op))
      enter(&graphs, op);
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

MlirOperation fxFindGraph(const FxGraphs *graphs, MlirAttribute reference) {
  const Entry *entry = entryOf(graphs, reference);
  return entry ? entry->op : (MlirOperation){};
}

static MlirAttribute unusedName(FxGraphs *graphs, FxArena *scratch, const char *prefix) {
  void **next = fxMapSlotBytes(graphs->arena, &graphs->nextNumber, prefix, strlen(prefix));
  if (!*next)
    *next = FX_NEW(graphs->arena, size_t, 1);
  for (size_t *number = *next;;) {
    MlirAttribute name = fxMakeText(mlirOperationGetContext(graphs->module),
                                    fxArenaFormat(scratch, "%s_%zu", prefix, (*number)++));
    if (!entryOf(graphs, name))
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

MlirOperation fxAddGraph(FxGraphs *graphs, FxArena *scratch, const char *prefix,
                         MlirLocation location, MlirBlock body, FxValues like, FxValues results) {
  MlirContext context = mlirLocationGetContext(location);
  fxCreateOp(body, (FxNewOp){"fx.output", location, .operandCount = results.count,
                             .operands = results.items});
  MlirAttribute *arguments = FX_NEW(scratch, MlirAttribute, like.count);
  for (size_t i = 0; i < like.count; i++)
    arguments[i] = describeArgument(context, like.items[i]);
  MlirType type = mlirFunctionTypeGet(context, (intptr_t)like.count, fxTypesOf(scratch, like),
                                      (intptr_t)results.count, fxTypesOf(scratch, results));
  MlirNamedAttribute attributes[] = {
      fxNamed("sym_name", unusedName(graphs, scratch, prefix)),
      fxNamed("sym_visibility", fxMakeText(context, "private")),
      fxNamed("function_type", mlirTypeAttrGet(type)),
      fxNamed("arg_attrs", mlirArrayAttrGet(context, (intptr_t)like.count, arguments)),
  };
  MlirOperation graph = fxCreateOp(fxOpBody(graphs->module),
                                   (FxNewOp){"fx.graph", location, .attributes = attributes,
                                             .attributeCount = FX_COUNT(attributes), .body = body});
  enter(graphs, graph);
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
  fxCopyLayouts(arena, call, results.items);
  return call;
}

typedef struct Reachability {
  FxGraphs *graphs;
  FxOperations order;
} Reachability;

static void reach(Reachability *search, Entry *entry) {
  if (!entry || entry->isReached)
    return;
  entry->isReached = true;
  FX_PUSH(search->graphs->arena, search->order, entry->op);
}

static void reachReferences(Reachability *search, MlirOperation owner) {
  FX_EACH_OP (op, fxOpBody(owner)) {
    if (mlirOperationGetNumRegions(op)) {
      reachReferences(search, op);
    } else if (fxIsCall(op)) {
      reach(search, entryOf(search->graphs, fxAttribute(op, "fx.body")));
      reach(search, entryOf(search->graphs, fxAttribute(op, "fx.lowered")));
    } else if (fxOpIs(op, "device.host_call")) {
      reach(search, entryOf(search->graphs, fxAttribute(op, "callee")));
    }
  }
}

void fxEraseUnusedGraphs(FxGraphs *graphs) {
  Reachability search = {graphs};
  FX_EACH (entry, graphs->entries)
    if (fxIsProgram((*entry)->op))
      reach(&search, *entry);
  for (size_t i = 0; i < search.order.count; i++)
    reachReferences(&search, search.order.items[i]);
  FX_EACH (entry, graphs->entries)
    if (!(*entry)->isReached && fxOpIs((*entry)->op, "fx.graph"))
      mlirOperationDestroy((*entry)->op);
}
