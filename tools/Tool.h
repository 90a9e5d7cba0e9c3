// What the tools share.
#pragma once

#include "dialect/shim.h"
#include "passes/table.h"

#include <mlir/CAPI/IR.h>
#include <mlir/InitAllDialects.h>
#include <mlir/InitAllExtensions.h>
#include <mlir/InitAllPasses.h>

// Registers the passes and returns the dialects, of both this project and upstream MLIR.
inline mlir::DialectRegistry registerEverything() {
  mlir::registerAllPasses();
  fxRegisterPasses();
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  fxRegisterDialects(wrap(&registry));
  return registry;
}
