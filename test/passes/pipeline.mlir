// RUN: fx-opt %s --fx-to-device=remarks=false | FileCheck %s
// RUN: fx-opt %s --fx-to-device | fx-opt --fx-to-device=strict | FileCheck %s

// CHECK: module attributes {fx.version = #fx.version<1>}
// CHECK-LABEL: fx.graph @forward
// CHECK-NEXT: %[[X:.*]] = device.to_device %arg0
// CHECK-NEXT: %[[W:.*]] = device.to_device %arg1
// CHECK-NEXT: %[[FIRST:.*]] = device.launch (%{{.*}} = %[[X]] : {{.*}} = %[[W]] :
// CHECK-NEXT:   device.matmul
// CHECK:      %[[Y:.*]] = device.to_host %[[FIRST]]
// CHECK-NEXT: %[[Z:.*]] = device.host_call @forward_host_0(%[[Y]])
// CHECK-NEXT: %[[BACK:.*]] = device.to_device %[[Z]]
// CHECK-NEXT: %[[SECOND:.*]] = device.launch (%{{.*}} = %[[BACK]] : {{.*}} = %[[X]] :
// CHECK:        device.add
// CHECK:      %[[R:.*]] = device.to_host %[[SECOND]]
// CHECK-NEXT: fx.output %[[R]]
// CHECK-LABEL: fx.graph private @forward_host_0
// CHECK-NEXT: "aten.roll.default"(%arg0, [1], [0]) {{.*}}fx.reason = "it is annotated for the host"
// CHECK-NOT: fx.graph
fx.graph @forward(%x: tensor<8x4xf32>, %w: tensor<4x4xf32> {fx.weight}) -> tensor<8x4xf32> {
  %y = fx.call_function "aten.mm.default"(%x, %w) : (tensor<8x4xf32>, tensor<4x4xf32>) -> tensor<8x4xf32>
  %z = fx.annotate {placement = "host"} (%a = %y : tensor<8x4xf32>) -> tensor<8x4xf32> {
    %s = fx.call_function "aten.roll.default"(%a, [1], [0]) : (tensor<8x4xf32>) -> tensor<8x4xf32>
    fx.yield %s : tensor<8x4xf32>
  }
  %r = fx.call_function "aten.add.Tensor"(%z, %x, alpha = 2) : (tensor<8x4xf32>, tensor<8x4xf32>) -> tensor<8x4xf32>
  fx.output %r : tensor<8x4xf32>
}
