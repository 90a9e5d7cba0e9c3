// RUN: fx-opt %s --split-input-file --verify-diagnostics --fx-to-device=remarks=false --convert-device-to-linalg | FileCheck %s

// The signatures that docs/linalg.md promises. test_stock_runner.py checks the values.

!m = tensor<4x4xf32>

// CHECK-LABEL: func.func private @forward_launch_0(
// CHECK: linalg.matmul
// CHECK: func.func private @forward_host_0(tensor<4x4xf32>) -> tensor<4x4xf32>
// CHECK: func.func @forward(%arg0: tensor<4x4xf32>, %arg1: tensor<4x4xf32> {fxmlir.attribute = "head.weight"})
// CHECK-NEXT: %[[PRODUCT:.*]] = call @forward_launch_0(%arg0, %arg1)
// CHECK-NEXT: %[[RESULT:.*]] = call @forward_host_0(%[[PRODUCT]])
// CHECK-NEXT: return %[[RESULT]]
fx.graph @forward(%x: !m) -> !m {
  %w = fx.get_attr "head.weight" : !m
  %y = fx.call_function "aten.mm.default"(%x, %w) : (!m, !m) -> !m
  %z = fx.call_function "lib.f"(%y) : (!m) -> !m
  fx.output %z : !m
}

// -----

!bytes = tensor<4xui8>

// CHECK-LABEL: func.func private @unsigned_launch_0(%arg0: tensor<4xi8>
// CHECK: arith.maxui
fx.graph @unsigned(%x: !bytes, %y: !bytes) -> !bytes {
  %z = fx.call_function "aten.maximum.default"(%x, %y) : (!bytes, !bytes) -> !bytes
  fx.output %z : !bytes
}

// -----

!v = tensor<4xf32>

// CHECK-LABEL: func.func @writing({{.*}}) -> (tensor<4xf32> {fxmlir.writes = 1 : i64})
fx.graph @writing(%x: !v, %state: !v) {
  %y = fx.call_function "aten.sin.default"(%x) : (!v) -> !v
  %z = fx.call_function "aten.copy_.default"(%state, %y) {fx.writes = [0], fx.views = [0]} : (!v, !v) -> !v
  fx.output
}

// -----

// expected-error @below {{upstream dialects have no type for !fx.object}}
fx.graph @objects(%x: !fx.object) -> !fx.object {
  fx.output %x : !fx.object
}
