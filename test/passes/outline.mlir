// RUN: fx-opt %s --fx-lower --fx-outline | FileCheck %s

!t = tensor<2x3xf32>
!s = tensor<3x2xf32>

// CHECK-LABEL: @a_later_launch_reads_a_result_directly
// CHECK:      %[[FIRST:.*]]:2 = device.launch
// CHECK:      device.to_host %[[FIRST]]#1
// CHECK-NEXT: device.host_call
// CHECK-NEXT: device.to_device
// CHECK-NEXT: device.launch ({{.*}} = %[[FIRST]]#0 :
fx.graph @a_later_launch_reads_a_result_directly(%x: !t) -> !t {
  %0 = fx.call_function "aten.sin.default"(%x) : (!t) -> !t
  %1 = fx.call_function "aten.cos.default"(%x) : (!t) -> !t
  %2 = fx.call_function "lib.f"(%1) : (!t) -> !t
  %3 = fx.call_function "aten.mul.Tensor"(%0, %2) : (!t, !t) -> !t
  fx.output %3 : !t
}

// CHECK-LABEL: @traced_strides
// CHECK: device.to_host %{{.*}} {fx.strides = {{\[\[}}1, 2]]}
fx.graph @traced_strides(%x: !t {fx.strides = [1, 2]}) -> !t {
  %0 = fx.call_function "aten.sin.default"(%x) {fx.strides = [[1, 2]]} : (!t) -> !t
  fx.output %0 : !t
}

// CHECK-LABEL: @a_view_is_repeated_where_it_is_needed
// CHECK:      device.launch
// CHECK-NEXT:   device.transpose
// CHECK-NEXT:   device.sin
// CHECK:      device.host_call @[[VIEW:.*]](%arg0)
fx.graph @a_view_is_repeated_where_it_is_needed(%x: !t) -> (!s, !s) {
  %0 = fx.call_function "aten.t.default"(%x) {fx.strides = [[1, 3]], fx.views = [0]} : (!t) -> !s
  %1 = fx.call_function "aten.sin.default"(%0) : (!s) -> !s
  fx.output %0, %1 : !s, !s
}

// CHECK-LABEL: @write_back
// CHECK-NOT: device.host_call
// CHECK: device.to_host %{{.*}} into %arg0
fx.graph @write_back(%x: !t) {
  %0 = fx.call_function "aten.sin.default"(%x) : (!t) -> !t
  %1 = fx.call_function "aten.copy_.default"(%x, %0) {fx.views = [0], fx.writes = [0]} : (!t, !t) -> !t
  fx.output
}

// CHECK-LABEL: @write_back_of_a_host_value
// CHECK-NEXT: device.host_call
// CHECK-NEXT: fx.output
fx.graph @write_back_of_a_host_value(%x: !t) {
  %0 = fx.call_function "lib.f"(%x) : (!t) -> !t
  %1 = fx.call_function "aten.copy_.default"(%x, %0) {fx.views = [0], fx.writes = [0]} : (!t, !t) -> !t
  fx.output
}

// CHECK-LABEL: @uploaded_again_after_a_write
// CHECK: device.to_device %arg0
// CHECK: device.host_call
// CHECK-NEXT: device.to_device %arg0
fx.graph @uploaded_again_after_a_write(%x: !t) -> (!t, !t) {
  %0 = fx.call_function "aten.sin.default"(%x) : (!t) -> !t
  fx.call_function "lib.write"(%x) {fx.writes = [0]} : (!t) -> ()
  %1 = fx.call_function "aten.sin.default"(%x) : (!t) -> !t
  fx.output %0, %1 : !t, !t
}

// CHECK-LABEL: @constants_come_first
// CHECK-NEXT: device.host_call constant @constants_come_first_constant_0(%arg1)
// CHECK-COUNT-1: device.launch
// CHECK-NOT: device.launch
fx.graph @constants_come_first(%x: !t, %w: !t {fx.weight}) -> !t {
  %0 = fx.call_function "aten.sin.default"(%x) : (!t) -> !t
  %1 = fx.call_function "lib.f"(%w) {fx.constant} : (!t) -> !t
  %2 = fx.call_function "aten.mul.Tensor"(%0, %1) : (!t, !t) -> !t
  fx.output %2 : !t
}

// CHECK-LABEL: @unused_device_work_is_dropped
// CHECK-NEXT: fx.output
fx.graph @unused_device_work_is_dropped(%x: !t) {
  %0 = fx.call_function "aten.sin.default"(%x) : (!t) -> !t
  fx.output
}

// CHECK: fx.graph private @[[VIEW]]
// CHECK-NEXT: "aten.t.default"
// CHECK-NOT: @lowered
