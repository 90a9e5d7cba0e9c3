// mlir-reduce, with both dialects and their passes.
#include "tools/Tool.h"

#include <mlir/Tools/mlir-reduce/MlirReduceMain.h>

int main(int argc, char **argv) {
  mlir::MLIRContext context(registerEverything());
  return mlir::failed(mlir::mlirReduceMain(argc, argv, context));
}
