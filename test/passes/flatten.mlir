// RUN: fx-opt %s --fx-flatten | FileCheck %s

// CHECK-LABEL: @innermost_value_wins
// CHECK-NEXT: %[[A:.*]] = fx.call_function "a"(%arg0) {fx.annotation = {placement = "host", tag = "outer"}}
// CHECK-NEXT: %[[B:.*]] = fx.call_function "b"(%[[A]]) {fx.annotation = {placement = "device", tag = "outer"}}
// CHECK-NEXT: %[[C:.*]] = fx.call_function "c"(%[[B]]) {fx.annotation = {placement = "host", tag = "own"}}
// CHECK-NEXT: %[[D:.*]] = fx.call_function "d"(%[[C]]) :
// CHECK-NEXT: fx.output %[[D]]
fx.graph @innermost_value_wins(%x: tensor<f32>) -> tensor<f32> {
  %y = fx.annotate {placement = "host", tag = "outer"} (%p = %x : tensor<f32>) -> tensor<f32> {
    %a = fx.call_function "a"(%p) : (tensor<f32>) -> tensor<f32>
    %z = fx.annotate {placement = "device"} (%q = %a : tensor<f32>) -> tensor<f32> {
      %b = fx.call_function "b"(%q) : (tensor<f32>) -> tensor<f32>
      fx.yield %b : tensor<f32>
    }
    %c = fx.call_function "c"(%z) {fx.annotation = {tag = "own"}} : (tensor<f32>) -> tensor<f32>
    fx.yield %c : tensor<f32>
  }
  %d = fx.call_function "d"(%y) : (tensor<f32>) -> tensor<f32>
  fx.output %d : tensor<f32>
}
