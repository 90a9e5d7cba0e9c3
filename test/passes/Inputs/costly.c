// The example target, with the costs of a device across a bus.
#define fxGetTarget tinyTarget
#include "examples/targets/tiny.c" // NOLINT(bugprone-suspicious-include)
#undef fxGetTarget

static FxCosts costs(void *) {
  return (FxCosts){.launchSeconds = 50e-6, .bytesPerSecond = 1e9, .flopsPerSecond = 1e12};
}

const FxTarget *fxGetTarget() {
  static FxTarget target;
  target = *tinyTarget();
  target.costs = costs;
  return &target;
}
