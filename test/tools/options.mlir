// Each stage of a dump is valid IR, from which the pipeline gives the same program.
// RUN: rm -rf %t && %bin/fx-opt %s --fx-to-device="dump=%t/a/b" -o %t.mlir
// RUN: ls %t/a/b | FileCheck %s
// RUN: fx-opt %t/a/b/007-fx-lower.mlir --fx-to-device | diff - %t.mlir
// CHECK: 000-import.mlir
// CHECK-NEXT: 001-fx-annotate.mlir
// CHECK: 012-fx-outline.mlir

// RUN: not fx-opt %s --fx-to-device="dump=%s/folder" 2>&1 | FileCheck %s --check-prefix=DUMP
// DUMP: error: cannot write the dump '{{.*}}': Not a directory

// RUN: not fx-opt %s --fx-to-device="target=%t.so" 2>&1 | FileCheck %s --check-prefix=TARGET
// TARGET: cannot load{{.*}}.so

// RUN: not fx-opt %s --fx-to-device="target=cpu accept=*" 2>&1 | FileCheck %s --check-prefix=BOTH
// BOTH: 'target' and 'accept' both describe the device; give one

// RUN: not fx-opt %s --fx-to-device=stric 2>&1 | FileCheck %s --check-prefix=OPTION
// OPTION: no such option stric

// RUN: not fx-opt %t.missing 2>&1 | FileCheck %s --check-prefix=FILE
// FILE: cannot open input file

// Stock mlir-opt also takes the library as a pass plugin.
// RUN: %if plugin %{ mlir-opt %s --load-dialect-plugin=%lib/libFxPlugin.so --load-pass-plugin=%lib/libFxPlugin.so --pass-pipeline="builtin.module(fx-to-device)" | diff - %t.mlir %}

fx.graph @forward(%x: tensor<f32>) -> tensor<f32> {
  %0 = fx.call_function "aten.sin.default"(%x) : (tensor<f32>) -> tensor<f32>
  fx.output %0 : tensor<f32>
}
