// Registers the device dialect.
#include "dialect/Dialects.h"

#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "dialect/Device-dialect.h.inc"
#define GET_OP_CLASSES
#include "dialect/Device-op.h.inc"

using namespace mlir;
using namespace fxmlir;

#include "dialect/Device-dialect.cpp.inc"
#define GET_OP_CLASSES
#include "dialect/Device-op.cpp.inc"

void device::DeviceDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "dialect/Device-op.cpp.inc"
      >();
}

void fxRegisterDialects(MlirDialectRegistry registry) {
  unwrap(registry)->insert<FxDialect, device::DeviceDialect>();
}
