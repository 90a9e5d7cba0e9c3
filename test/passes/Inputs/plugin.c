// Passes for the tests of `plugins` and `passes`.
#include "dialect/ir.h"
#include "fxmlir/pass.h"

static MlirOperation firstNode(MlirOperation module) {
  return mlirBlockGetFirstOperation(fxOpBody(mlirBlockGetFirstOperation(fxOpBody(module))));
}

// Moves a region that comes first to the device.
static bool release(MlirOperation module) {
  MlirContext context = mlirOperationGetContext(module);
  fxSetAttribute(firstNode(module), "annotation", mlirDictionaryAttrGet(context, 0, nullptr));
  return true;
}

static bool refuse(MlirOperation module) { return fxOpError(module, "not today"); }

static bool corrupt(MlirOperation module) {
  fxSetText(firstNode(module), "annotation", "no dictionary");
  return true;
}

const FxUserPass *fxGetPasses(size_t *count) {
  static const FxUserPass passes[] = {
      {"release", "", release}, {"refuse", "", refuse}, {"corrupt", "", corrupt}};
  *count = FX_COUNT(passes);
  return passes;
}
