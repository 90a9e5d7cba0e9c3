// Tries to do without ever shorter runs of ops. MLIR's own reducer only erases ops, which leaves a
// chain invalid, so here each result gets a stand-in.
#include "tools/shrink.h"

#include "dialect/context.h"

static MlirValue standInFor(MlirOperation op, MlirValue result) {
  MlirType type = mlirValueGetType(result);
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++)
    if (mlirTypeEqual(mlirValueGetType(mlirOperationGetOperand(op, i)), type))
      return mlirOperationGetOperand(op, i);
  MlirNamedAttribute target = fxNamed("target", fxMakeText(mlirTypeGetContext(type), "stand_in"));
  MlirOperation attribute = fxCreateOp(
      (MlirBlock){}, (FxNewOp){"fx.get_attr", mlirOperationGetLocation(op), .resultCount = 1,
                               .resultTypes = &type, .attributeCount = 1, .attributes = &target});
  mlirBlockInsertOwnedOperationBefore(mlirOperationGetBlock(op), op, attribute);
  return mlirOperationGetResult(attribute, 0);
}

static void removeOp(MlirOperation op) {
  for (intptr_t i = 0; i < mlirOperationGetNumResults(op); i++) {
    MlirValue result = mlirOperationGetResult(op, i);
    if (fxIsUsed(result))
      mlirValueReplaceAllUsesOfWith(result, standInFor(op, result));
  }
  mlirOperationDestroy(op);
}

// The ops that can go, each after those inside it.
static void collect(FxArena *arena, MlirOperation parent, FxOperations *ops) {
  if (!mlirOperationGetNumRegions(parent) || !fxOpBody(parent).ptr)
    return;
  FX_EACH_OP (op, fxOpBody(parent)) {
    collect(arena, op, ops);
    bool mustStay = op.ptr == mlirBlockGetTerminator(fxOpBody(parent)).ptr ||
                    (fxOpIs(op, "fx.get_attr") && fxIsUsed(mlirOperationGetResult(op, 0)));
    if (!mustStay)
      FX_PUSH(arena, *ops, op);
  }
}

// Removes `length` ops from number `first` on. Returns how many ops there were.
static size_t removeRun(MlirOperation module, size_t first, size_t length) {
  FxArena arena = {};
  FxOperations ops = {};
  collect(&arena, module, &ops);
  for (size_t i = first; i < first + length && i < ops.count; i++)
    removeOp(ops.items[i]);
  fxArenaFree(&arena);
  return ops.count;
}

static bool isValid(MlirOperation module) {
  FxError ignored;
  MlirContext context = mlirOperationGetContext(module);
  MlirDiagnosticHandlerID handler = fxCaptureErrors(context, &ignored);
  bool verifies = mlirOperationVerify(module);
  mlirContextDetachDiagnosticHandler(context, handler);
  return verifies;
}

void fxShrink(MlirOperation module, bool (*stillFails)(MlirOperation module, void *data),
              void *data) {
  for (size_t length = removeRun(module, 0, 0); length;) {
    bool hasShrunk = false;
    for (size_t first = 0; first < removeRun(module, 0, 0);) {
      MlirOperation trial = mlirOperationClone(module);
      removeRun(trial, first, length);
      if (isValid(trial) && stillFails(trial, data)) {
        removeRun(module, first, length);
        hasShrunk = true;
      } else {
        first += length;
      }
      mlirOperationDestroy(trial);
    }
    length = hasShrunk && length == 1 ? 1 : length / 2;
  }
}
