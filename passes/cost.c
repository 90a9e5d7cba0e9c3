#include "passes/cost.h"

#include "dialect/types.h"

#include <math.h>

// A few cores of a recent processor. Decisions turn on orders of magnitude, not on these digits.
static constexpr double hostFlopsPerSecond = 100e9;
static constexpr double hostBytesPerSecond = 10e9;

static MlirType operandType(MlirOperation op, intptr_t index) {
  return mlirValueGetType(mlirOperationGetOperand(op, index));
}

// The estimated extent of an axis, which counts from the end if it is negative.
static double extentOf(MlirType type, intptr_t axis) {
  return fxEstimateExtent(type, axis < 0 ? mlirShapedTypeGetRank(type) + axis : axis);
}

static double flopsPerElement(MlirOperation op) {
  if (fxOpIs(op, "device.matmul"))
    return 2 * extentOf(operandType(op, 0), -1);
  if (fxOpIs(op, "device.conv"))
    return 2 * fxTypeElements(operandType(op, 1)) / fmax(extentOf(operandType(op, 1), 0), 1);
  return fxOpIs(op, "device.attention") ? 4 * extentOf(operandType(op, 1), -2) : 1;
}

static FxWork workOfOp(MlirOperation op) {
  FxWork work = {};
  if (fxIsDeviceView(op) || fxOpIs(op, "device.constant") || fxOpIs(op, "fx.output"))
    return work;
  for (intptr_t i = 0; i < mlirOperationGetNumResults(op); i++) {
    MlirType type = mlirValueGetType(mlirOperationGetResult(op, i));
    work.flops += fxTypeElements(type) * flopsPerElement(op);
    work.bytes += fxTypeBytes(type);
  }
  // A gather reads no more than it writes.
  if (fxOpIs(op, "device.gather"))
    return (FxWork){work.flops, 2 * work.bytes};
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    MlirOperation producer = fxDefiningOp(mlirOperationGetOperand(op, i));
    if (fxOpIs(producer, "device.constant") || fxOpIs(producer, "device.broadcast"))
      continue;
    work.flops = fmax(work.flops, fxTypeElements(operandType(op, i)));
    work.bytes += fxTypeBytes(operandType(op, i));
  }
  return work;
}

// A call that was not lowered may hide a matrix product. If it reads matrices whose sizes fit one,
// it is taken to be one: of M x K, K x N and M x N elements, the root of the product is M N K.
static double flopsOfProduct(const FxFlowNode *node) {
  double largest[2] = {};
  bool isElementwise = true;
  MlirType result = node->results.count ? node->results.items->type : (MlirType){};
  FX_EACH (input, node->inputs) {
    MlirType type = (*input)->type;
    if (!mlirTypeIsARankedTensor(type) || mlirShapedTypeGetRank(type) < 2)
      continue;
    isElementwise &= type.ptr == result.ptr && !(*input)->storage->isWeight;
    largest[1] = fmax(largest[1], fmin(largest[0], fxTypeElements(type)));
    largest[0] = fmax(largest[0], fxTypeElements(type));
  }
  return isElementwise || !result.ptr ? 0
                                      : 2 * sqrt(largest[0] * largest[1] * fxTypeElements(result));
}

FxWork fxEstimateWork(const FxPassRun *run, const FxFlowNode *node) {
  if (fxIsViewNode(node))
    return (FxWork){};
  MlirOperation lowered = fxLoweredGraph(run, node);
  if (!lowered.ptr) {
    FxWork work = workOfOp(node->op);
    if (node->isCall)
      work.flops = fmax(work.flops, flopsOfProduct(node));
    return work;
  }
  FxWork total = {};
  FX_EACH_OP (op, fxOpBody(lowered)) {
    FxWork work = workOfOp(op);
    total = (FxWork){total.flops + work.flops, total.bytes + work.bytes};
  }
  return total;
}

double fxHostSeconds(FxWork work) {
  return fmax(work.flops / hostFlopsPerSecond, work.bytes / hostBytesPerSecond);
}
