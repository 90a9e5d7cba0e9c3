// RUN: %bin/fx-reduce %s --fx-shrink="test=%S/Inputs/has-culprit" | FileCheck %s
// RUN: not %bin/fx-reduce %s --fx-shrink="test=/bin/true" 2>&1 | FileCheck %s --check-prefix=PASSES
// PASSES: the test must fail on the input

// CHECK-NOT: innocent
// CHECK: "culprit"
// CHECK-NOT: innocent
fx.graph @innocent() {
  fx.output
}
fx.graph @forward(%x: tensor<f32>) -> tensor<f32> {
  %0 = fx.call_function "innocent"(%x) : (tensor<f32>) -> tensor<f32>
  %1 = fx.call_function "innocent"(%0) : (tensor<f32>) -> tensor<f64>
  %2 = fx.call_function "culprit"(%1) : (tensor<f64>) -> tensor<f32>
  %3 = fx.call_function "innocent"(%2) : (tensor<f32>) -> tensor<f32>
  fx.output %3 : tensor<f32>
}
