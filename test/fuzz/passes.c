// On IR that verifies, a pass reports an error or leaves IR that verifies. Each input goes through
// the pipeline, and through a few passes in an order that its hash picks.
#include "passes/table.h"
#include "targets/device.h"
#include "test/fuzz/fuzz.h"

#include <xxhash.h>

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
  return fxMutateModule(data, size, capacity, seed, /*mustVerify=*/true);
}

static bool runPass(const FxPass *pass, MlirOperation module, const FxPassOptions *options,
                    bool isFirst) {
  MlirContext context = mlirOperationGetContext(module);
  if (pass->makesUpstreamOps)
    fxLoadUpstreamDialects(context);
  FxError error;
  MlirDiagnosticHandlerID handler = fxCaptureErrors(context, &error);
  bool succeeded = fxApplyPass(pass, module, options, isFirst, /*isLast=*/isFirst);
  if (succeeded == (error.message[0] != '\0'))
    fxReportFinding(pass->name, succeeded ? error.message : "it failed without a diagnostic");
  if (succeeded && !mlirOperationVerify(module))
    fxReportFinding(pass->name, error.message);
  mlirContextDetachDiagnosticHandler(context, handler);
  return succeeded;
}

static unsigned take(uint64_t *choices, size_t count) {
  unsigned choice = *choices % count;
  *choices /= count;
  return choice;
}

static void runPasses(MlirOperation module, const FxPassOptions *options, uint64_t choices) {
  MlirOperation copy = mlirOperationClone(module);
  size_t count = 0;
  while (fxPassAt(count))
    count++;
  for (int round = 0; round < 4 && runPass(fxPassAt(take(&choices, count)), copy, options, true);)
    round++;
  mlirOperationDestroy(copy);
  for (size_t i = 0; fxPipelineStage(options, i); i++)
    if (!runPass(fxPipelineStage(options, i), module, options, i == 0))
      return;
  runPass(fxFindPass("convert-device-to-linalg"), module, options, true);
}

static FxCosts costs(void *) { return (FxCosts){2e-6, 1e9, 1e12}; }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const char *const accepted[] = {"device.*", "device.*", "device.[a-m]*,aten.[n-z]*", "*"};
  static const char *const patterns[] = {"aten.s*", "layers.1"};
  uint64_t choices = XXH3_64bits(data, size);
  FxError error;
  FxPassOptions options = {fxSelectDevice("", accepted[take(&choices, 4)], &error),
                           .remarks = true};
  options.device->table.costs = take(&choices, 4) ? nullptr : costs;
  options.host = (FxTextList){patterns, take(&choices, 4) ? 0 : FX_COUNT(patterns)};
  options.freeze = take(&choices, 2);
  MlirModule module = fxParseModule(fxFuzzContext(), (const char *)data, size, &error);
  if (module.ptr) {
    runPasses(mlirModuleGetOperation(module), &options, choices);
    mlirModuleDestroy(module);
  }
  fxReleaseDevice(options.device);
  return module.ptr ? 0 : -1;
}
