// The entry points for stock mlir-opt. Loading the dialects registers the passes too.
#include "dialect/shim.h"
#include "passes/table.h"

#include <mlir/CAPI/IR.h>
#include <mlir/Tools/Plugins/DialectPlugin.h>
#include <mlir/Tools/Plugins/PassPlugin.h>

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "fxmlir", FX_VERSION, [](mlir::DialectRegistry *registry) {
            fxRegisterDialects(wrap(registry));
            fxRegisterPasses();
          }};
}

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "fxmlir", FX_VERSION, fxRegisterPasses};
}
