// The target takes 50 us to launch, moves 1 GB/s and computes 1 TFLOP/s.
// RUN: fx-opt %s --fx-lower --fx-partition --fx-islands="target=%lib/test/libcostly.so" | FileCheck %s
// RUN: fx-opt %s --fx-lower --fx-partition --fx-islands="target=%lib/test/libcostly.so strict" | FileCheck %s --check-prefix=ALL
// RUN: fx-opt %s --fx-lower --fx-partition --fx-islands | FileCheck %s --check-prefix=ALL
// ALL-NOT: does not pay

!t = tensor<4xf32>
!m = tensor<2048x2048xf32>

// CHECK-LABEL: @too_little_work_for_a_launch
// CHECK-NEXT: fx.reason = "its island does not pay: the device would save about 2 us, and the launch and transfers would cost 50 us"
fx.graph @too_little_work_for_a_launch(%x: !t) -> !t {
  %0 = fx.call_function "aten.sin.default"(%x) : (!t) -> !t
  fx.output %0 : !t
}

// CHECK-LABEL: @placed_on_the_device
// CHECK-NOT: fx.reason
fx.graph @placed_on_the_device(%x: !t) -> !t {
  %0 = fx.call_function "aten.sin.default"(%x) {fx.annotation = {placement = "device"}} : (!t) -> !t
  %1 = fx.call_function "aten.cos.default"(%0) : (!t) -> !t
  fx.output %1 : !t
}

// One product pays for its bytes. Two elementwise calls on as many do not, even in its launch.
// CHECK-LABEL: @work_and_bytes_decide
// CHECK-NEXT: "aten.t.default"{{.*}}it is a view next to an island that does not pay
// CHECK-NEXT: "aten.sin.default"{{.*}}does not pay
// CHECK-NEXT: "aten.cos.default"{{.*}}does not pay
// CHECK-NEXT: "aten.mm.default"{{.*}}fx.lowered
fx.graph @work_and_bytes_decide(%x: !m, %y: !m, %w: !m {fx.weight}) -> (!m, !m) {
  %0 = fx.call_function "aten.mm.default"(%x, %w) : (!m, !m) -> !m
  %1 = fx.call_function "aten.t.default"(%y) {fx.strides = [[1, 2048]], fx.views = [0]} : (!m) -> !m
  %2 = fx.call_function "aten.sin.default"(%1) : (!m) -> !m
  %3 = fx.call_function "aten.cos.default"(%2) : (!m) -> !m
  fx.output %0, %3 : !m, !m
}
