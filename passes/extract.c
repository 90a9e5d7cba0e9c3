#include "passes/extract.h"

#include "dialect/call.h"
#include "support/map.h"

static bool isInside(MlirBlock block, MlirOperation op) {
  return op.ptr && mlirOperationGetBlock(op).ptr == block.ptr;
}

static bool isDefinedIn(MlirBlock block, MlirValue value) {
  return mlirValueIsABlockArgument(value) ? mlirBlockArgumentGetOwner(value).ptr == block.ptr
                                          : isInside(block, fxDefiningOp(value));
}

static void capture(FxArena *arena, FxExtraction *extraction, bool weights) {
  FxMap arguments = {};
  FX_EACH_OP (op, extraction->body)
    for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
      MlirValue operand = mlirOperationGetOperand(op, i);
      if (isDefinedIn(extraction->body, operand) || fxIsWeight(operand) != weights)
        continue;
      void **argument = fxMapSlot(arena, &arguments, operand.ptr);
      if (!*argument) {
        MlirType type = mlirValueGetType(operand);
        *argument =
            (void *)mlirBlockAddArgument(extraction->body, type, mlirValueGetLocation(operand)).ptr;
        FX_PUSH(arena, extraction->inputs, operand);
      }
      mlirOperationSetOperand(op, i, (MlirValue){*argument});
    }
}

static bool isUsedOutside(MlirBlock block, MlirValue value) {
  FX_EACH_USE (use, value)
    if (!isInside(block, mlirOpOperandGetOwner(use)))
      return true;
  return false;
}

FxExtraction fxExtract(FxArena *arena, FxOperations ops) {
  FxExtraction extraction = {mlirBlockCreate(0, nullptr, nullptr),
                             .place = mlirOperationGetNextInBlock(ops.items[ops.count - 1])};
  FX_EACH (op, ops) {
    mlirOperationRemoveFromParent(*op);
    mlirBlockAppendOwnedOperation(extraction.body, *op);
  }
  capture(arena, &extraction, false);
  capture(arena, &extraction, true);
  FX_EACH (op, ops)
    for (intptr_t i = 0; i < mlirOperationGetNumResults(*op); i++)
      if (isUsedOutside(extraction.body, mlirOperationGetResult(*op, i)))
        FX_PUSH(arena, extraction.results, mlirOperationGetResult(*op, i));
  return extraction;
}

void fxReplaceExtracted(const FxExtraction *extraction, MlirOperation op) {
  mlirBlockInsertOwnedOperationBefore(mlirOperationGetBlock(extraction->place), extraction->place,
                                      op);
  for (size_t i = 0; i < extraction->results.count; i++)
    FX_EACH_USE (use, extraction->results.items[i])
      if (!isInside(extraction->body, mlirOpOperandGetOwner(use)))
        fxSetUse(use, mlirOperationGetResult(op, (intptr_t)i));
}
