// RUN: fx-opt %s | fx-opt | FileCheck %s
// RUN: fx-opt %s --mlir-print-op-generic | fx-opt | FileCheck %s
// RUN: fx-opt %s --emit-bytecode | fx-opt | FileCheck %s

// CHECK-LABEL: @arguments
fx.graph @arguments(%x: tensor<4xf32>, %w: tensor<4xf32> {fx.weight}) {
  // CHECK: "f"(0, -3, 9223372036854775807, -9223372036854775808, true, false, none)
  fx.call_function "f"(0, -3, 9223372036854775807, -9223372036854775808, true, false, none) : () -> ()
  // CHECK: "f"(0.1, -0.0, 2.0, 1.0e-05, 1.7976931348623157e+308, inf, -inf, nan)
  fx.call_function "f"(0.1, -0.0, 2.0, 1.0e-05, 1.7976931348623157e+308, inf, -inf, nan) : () -> ()
  // CHECK: "f"("a\22b\0A", [], {{\[\[}}%arg1, 1], [none, %arg0]])
  fx.call_method "f"("a\"b\n", [], [[%w, 1], [none, %x]]) : (tensor<4xf32>, tensor<4xf32>) -> ()
  // CHECK: "f"(slice(none, %arg0, 2), ellipsis(), z = dtype("float32"), "a b" = 1, none = 2)
  fx.call_module "f"(slice(none, %x, 2), ellipsis(), z = dtype("float32"), "a b" = 1, none = 2) : (tensor<4xf32>) -> ()
  // CHECK: fx.output{{$}}
  fx.output
}

// CHECK-LABEL: @structured_output
fx.graph @structured_output() -> (tensor<f32>, !fx.object) {
  // CHECK: %[[A:.*]] = fx.get_attr "a.b" : tensor<f32>
  %a = fx.get_attr "a.b" : tensor<f32>
  %b = fx.get_attr "body" : !fx.object
  // CHECK: fx.output(tuple(%[[A]], none, [%{{.*}}])) : tensor<f32>, !fx.object
  fx.output(tuple(%a, none, [%b])) : tensor<f32>, !fx.object
}

// Both spellings are one type.
// CHECK-LABEL: @sizes
// CHECK-SAME: !fx.size<"2*s0 + 1">
// CHECK-SAME: tensor<?x4xf32, #fx.sizes<"2*s0">>
fx.graph @sizes(%n: !fx.size<"1 + s0*2">, %x: tensor<?x4xf32, #fx.sizes<"s0 + s0">>) -> tensor<?x4xf32, #fx.sizes<"2*s0">> {
  fx.output %x : tensor<?x4xf32, #fx.sizes<"s0*2">>
}

// CHECK-LABEL: @region
fx.graph @region(%x: tensor<4xf32>) -> tensor<4xf32> {
  // CHECK: fx.annotate {placement = "host", stream = 1 : i64} (%[[A:.*]] = %arg0 : tensor<4xf32>) -> tensor<4xf32> {
  %z = fx.annotate {placement = "host", stream = 1} (%a = %x : tensor<4xf32>) -> tensor<4xf32> {
    // CHECK-NEXT: fx.yield %[[A]] : tensor<4xf32>
    fx.yield %a : tensor<4xf32>
  }
  fx.output %z : tensor<4xf32>
}

// CHECK-LABEL: @steps
fx.graph @steps(%x: tensor<4xf32>) -> tensor<4xf32> {
  // CHECK: %[[C:.*]] = device.host_call constant @host(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
  %c = device.host_call constant @host(%x) : (tensor<4xf32>) -> tensor<4xf32>
  // CHECK: %[[D:.*]] = device.to_device %[[C]] : tensor<4xf32>
  %d = device.to_device %c : tensor<4xf32>
  // CHECK: %[[R:.*]] = device.launch (%{{.*}} = %[[D]] : tensor<4xf32>) -> tensor<4xf32> {
  %r = device.launch (%a = %d : tensor<4xf32>) -> tensor<4xf32> {
    fx.yield %a : tensor<4xf32>
  }
  // CHECK: device.to_host %[[R]] into %arg0 : tensor<4xf32>
  %h = device.to_host %r into %x : tensor<4xf32>
  fx.output %h : tensor<4xf32>
}

fx.graph private @host(%x: tensor<4xf32>) -> tensor<4xf32> {
  fx.output %x : tensor<4xf32>
}
