#include "tools/reduce.h"

#include "dialect/call.h"

bool fxFindStandIns(MlirOperation op, MlirValue *standIns) {
  for (intptr_t i = 0; i < mlirOperationGetNumResults(op); i++) {
    MlirValue result = mlirOperationGetResult(op, i);
    for (intptr_t j = mlirOperationGetNumOperands(op); j--;)
      if (mlirTypeEqual(mlirValueGetType(mlirOperationGetOperand(op, j)), mlirValueGetType(result)))
        standIns[i] = mlirOperationGetOperand(op, j);
    if (!standIns[i].ptr && fxIsUsed(result))
      return false;
  }
  return fxIsCall(op) || fxIsComputeOp(op) || fxOpIs(op, "fx.get_attr") ||
         fxOpIs(op, "fx.annotate");
}
