// RUN: %bin/fx-reduce %s --reduction-tree="traversal-mode=0 test=%S/Inputs/has-culprit" | FileCheck %s

// CHECK-NOT: innocent
// CHECK: "culprit"
// CHECK-NOT: innocent
fx.graph @innocent() {
  fx.output
}
fx.graph @forward(%x: tensor<f32>) -> tensor<f32> {
  %0 = fx.call_function "innocent"(%x) : (tensor<f32>) -> tensor<f32>
  %1 = fx.call_function "innocent"(%0) : (tensor<f32>) -> tensor<f32>
  %2 = fx.call_function "culprit"(%1) : (tensor<f32>) -> tensor<f32>
  %3 = fx.call_function "innocent"(%2) : (tensor<f32>) -> tensor<f32>
  fx.output %3 : tensor<f32>
}
