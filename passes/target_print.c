// Copies one launch into a module of its own, for a target that wants it as text.
#include "passes/target_view.h"

#include "dialect/context.h"
#include "passes/pipeline.h"

#include <string.h>

static MlirValue addTransfer(MlirBlock block, const char *name, MlirValue value) {
  MlirType type = mlirValueGetType(value);
  if (!mlirTypeIsATensor(type))
    return value;
  MlirOperation op = fxCreateOp(block, (FxNewOp){name, mlirValueGetLocation(value), 1, 1,
                                                 .operands = &value, .resultTypes = &type});
  return mlirOperationGetResult(op, 0);
}

static void addProgram(FxArena *arena, MlirOperation module, MlirOperation launch) {
  MlirLocation location = mlirOperationGetLocation(launch);
  MlirBlock body = mlirBlockCreate(0, nullptr, nullptr);
  MlirOperation copy = mlirOperationClone(launch);
  FxValues operands = fxOperands(arena, launch);
  for (size_t i = 0; i < operands.count; i++) {
    MlirValue argument = mlirBlockAddArgument(body, mlirValueGetType(operands.items[i]), location);
    mlirOperationSetOperand(copy, (intptr_t)i, addTransfer(body, "device.to_device", argument));
  }
  mlirBlockAppendOwnedOperation(body, copy);
  FxValues results = fxResults(arena, copy);
  FX_EACH (result, results) {
    *result = addTransfer(body, "device.to_host", *result);
  }

  FxGraphs graphs = fxIndexGraphs(arena, module);
  fxAddGraph(&graphs, arena, "main", location, body, operands, results);
  MlirOperation graph = mlirBlockGetParentOperation(body);
  fxSetText(graph, "sym_name", "main");
  fxSetAttribute(graph, "sym_visibility", (MlirAttribute){});
}

// Copies the bodies of the claimed calls, and the bodies that those refer to.
static void addBodies(FxArena *arena, const FxGraphs *graphs, MlirOperation module,
                      MlirOperation launch) {
  FxMap isCopied = {};
  FxOperations owners = {};
  FX_PUSH(arena, owners, launch);
  for (size_t i = 0; i < owners.count; i++)
    FX_EACH_OP (op, fxOpBody(owners.items[i])) {
      MlirOperation graph = fxReferencedGraph(graphs, op, "fx.body");
      if (!graph.ptr || fxMapGet(&isCopied, graph.ptr))
        continue;
      *fxMapSlot(arena, &isCopied, graph.ptr) = graph.ptr;
      mlirBlockAppendOwnedOperation(fxOpBody(module), mlirOperationClone(graph));
      FX_PUSH(arena, owners, graph);
    }
}

const char *fxPrintLaunch(FxArena *arena, const FxGraphs *graphs, MlirOperation launch,
                          const char *dialect, FxError *error) {
  bool isLinalg = strcmp(dialect, "linalg") == 0;
  if (!isLinalg && strcmp(dialect, "device") != 0) {
    fxFail(error, FX_ERROR_FAILED, "a launch is printed as 'device' or 'linalg', not as '%s'",
           dialect);
    return nullptr;
  }
  MlirModule module = mlirModuleCreateEmpty(mlirOperationGetLocation(launch));
  MlirOperation root = mlirModuleGetOperation(module);
  addProgram(arena, root, launch);
  addBodies(arena, graphs, root, launch);
  bool ok = !isLinalg || fxRunPass(module, "convert-device-to-linalg", &(FxPassOptions){}, error);
  const char *text = ok ? fxPrintOp(arena, root) : nullptr;
  mlirModuleDestroy(module);
  return text;
}
