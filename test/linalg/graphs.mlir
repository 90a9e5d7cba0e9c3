// RUN: fx-opt %s --split-input-file --verify-diagnostics --convert-device-to-linalg | FileCheck %s

// A graph that holds only compute ops needs no launch.

!twice = tensor<?xf32, #fx.sizes<"2*s0">>

// CHECK-LABEL: func.func @symbols(%arg0: tensor<?xf32>, %arg1: index {fxmlir.symbol = "s0"})
fx.graph @symbols(%x: !twice) -> tensor<i64> {
  %n = device.size ["s0 + 1"] : tensor<i64>
  fx.output %n : tensor<i64>
}

// CHECK-LABEL: func.func @named_op
// CHECK: math.exp
fx.graph @named_op(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = device.sigmoid %x : tensor<4xf32>
  fx.output %y : tensor<4xf32>
}

// CHECK-LABEL: func.func @checked_division
// CHECK: cf.assert {{.*}}division by zero
fx.graph @checked_division(%x: tensor<4xi32>, %y: tensor<4xi32>) -> tensor<4xi32> {
  %z = device.div %x, %y : tensor<4xi32>
  fx.output %z : tensor<4xi32>
}

// -----

fx.graph @not_lowered(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{'fx.call_function' has no upstream form; run fx-to-device first}}
  %y = fx.call_function "aten.sin.default"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  fx.output %y : tensor<4xf32>
}
