// MLIR's language server, with both dialects.
#include "tools/Tool.h"

#include <mlir/Tools/mlir-lsp-server/MlirLspServerMain.h>

int main(int argc, char **argv) {
  mlir::DialectRegistry registry = registerEverything();
  return mlir::failed(mlir::MlirLspServerMain(argc, argv, registry));
}
