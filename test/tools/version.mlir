// RUN: fx-opt %S/Inputs/version-1.mlir --fx-to-device -o %t.text
// RUN: fx-opt %S/Inputs/version-1.mlirbc --fx-to-device | diff - %t.text
// RUN: FileCheck %s < %t.text
// CHECK: module attributes {fx.version = #fx.version<1>}
// CHECK: device.matmul
// CHECK: device.host_call
// CHECK: device.tanh

// Bytecode keeps the ids of calls and launches.
// RUN: fx-opt %t.text --emit-bytecode | fx-opt | diff - %t.text
// RUN: fx-opt %S/Inputs/version-1-program.mlirbc | diff - %t.text

// The version is refused before the op that this format lacks.
// RUN: not fx-opt %s 2>&1 | FileCheck %s --check-prefix=NEWER
// RUN: sed 's/version<1>/version<2>/' %S/Inputs/version-1.mlirbc > %t.mlirbc
// RUN: not fx-opt %t.mlirbc 2>&1 | FileCheck %s --check-prefix=NEWER
// NEWER: error: {{.*}}this IR has format version 2, but this fxmlir reads up to version 1; upgrade fxmlir
module attributes {fx.version = #fx.version<2>} {
  fx.future
}

// RUN: echo "module attributes {fx.version = 2} {}" | not fx-opt 2>&1 | FileCheck %s --check-prefix=PLAIN
// PLAIN: error: fx.version must be #fx.version<1>
