// RUN: fx-opt %s --fx-claim="target=%lib/test/libfused.so" | FileCheck %s
// RUN: fx-opt %s --fx-claim="accept=aten.relu.*" | FileCheck %s --check-prefix=SINGLE

!t = tensor<4x4xf32>
!v = tensor<16xf32>
!q = tensor<4x4xi8>

// CHECK-LABEL: @through_views
// CHECK-NEXT: fx.call_module "linear_relu"(%arg0, %arg1, %arg1) {fx.annotation = {stream = 1 : i64}, fx.body = @[[BODY:[a-z_0-9]+]], fx.claimed
// CHECK-NEXT: fx.output
// SINGLE-LABEL: @through_views
// SINGLE-NOT: fx.claimed
// SINGLE: "aten.relu.default"{{.*}}fx.claimed
fx.graph @through_views(%b: !t, %x: !t) -> !v {
  %0 = fx.call_function "aten.addmm.default"(%b, %x, %x) {fx.annotation = {stream = 1}} : (!t, !t, !t) -> !t
  %1 = fx.call_function "aten.view.default"(%0, [16]) {fx.views = [0]} : (!t) -> !v
  %2 = fx.call_function "aten.relu.default"(%1) : (!v) -> !v
  fx.output %2 : !v
}

// CHECK-LABEL: @transposed_middle
// CHECK-NOT: fx.claimed
fx.graph @transposed_middle(%x: !t) -> !t {
  %0 = fx.call_function "aten.addmm.default"(%x, %x, %x) : (!t, !t, !t) -> !t
  %1 = fx.call_function "aten.t.default"(%0) {fx.strides = [[1, 4]], fx.views = [0]} : (!t) -> !t
  %2 = fx.call_function "aten.relu.default"(%1) {fx.strides = [[1, 4]]} : (!t) -> !t
  fx.output %2 : !t
}

// CHECK-LABEL: @sliced_middle
// CHECK-NOT: fx.claimed
fx.graph @sliced_middle(%x: !t) -> tensor<4xf32> {
  %0 = fx.call_function "aten.addmm.default"(%x, %x, %x) : (!t, !t, !t) -> !t
  %1 = fx.call_function "aten.select.int"(%0, 0, 0) {fx.views = [0]} : (!t) -> tensor<4xf32>
  %2 = fx.call_function "aten.relu.default"(%1) : (tensor<4xf32>) -> tensor<4xf32>
  fx.output %2 : tensor<4xf32>
}

// CHECK-LABEL: @escaping_middle
// CHECK-NOT: fx.claimed
fx.graph @escaping_middle(%x: !t) -> (!t, !t) {
  %0 = fx.call_function "aten.addmm.default"(%x, %x, %x) : (!t, !t, !t) -> !t
  %1 = fx.call_function "aten.relu.default"(%0) : (!t) -> !t
  fx.output %0, %1 : !t, !t
}

// CHECK-LABEL: @write_between
// CHECK-NOT: fx.claimed
fx.graph @write_between(%x: !t) -> !t {
  %0 = fx.call_function "aten.addmm.default"(%x, %x, %x) : (!t, !t, !t) -> !t
  %1 = fx.call_function "aten.zero_.default"(%x) {fx.views = [0], fx.writes = [0]} : (!t) -> !t
  %2 = fx.call_function "aten.relu.default"(%0) : (!t) -> !t
  fx.output %2 : !t
}

// CHECK-LABEL: @marked_for_the_host
// CHECK-NOT: fx.claimed
// SINGLE-LABEL: @marked_for_the_host
// SINGLE-NOT: fx.claimed
// SINGLE: fx.output
fx.graph @marked_for_the_host(%x: !t) -> !t {
  %0 = fx.call_function "aten.addmm.default"(%x, %x, %x) : (!t, !t, !t) -> !t
  %1 = fx.call_function "aten.relu.default"(%0) {fx.annotation = {placement = "host"}} : (!t) -> !t
  fx.output %1 : !t
}

// CHECK-LABEL: @refused
// CHECK-NEXT: "aten.addmm.default"
// CHECK-NEXT: "aten.relu.default"
fx.graph @refused(%x: !t) -> !t {
  %0 = fx.call_function "aten.addmm.default"(%x, %x, %x) : (!t, !t, !t) -> !t
  %1 = fx.call_function "aten.relu.default"(%0) {fx.annotation = {unfused = true}} : (!t) -> !t
  fx.output %1 : !t
}

// CHECK-LABEL: @sum_of_two_products
// CHECK-NEXT: %[[SECOND:.*]] = fx.call_function "aten.mm.default"(%arg1, %arg1)
// CHECK-NEXT: fx.call_module "sum_of_product"(%arg0, %arg0, %[[SECOND]])
fx.graph @sum_of_two_products(%x: !t, %y: !t) -> !t {
  %0 = fx.call_function "aten.mm.default"(%x, %x) : (!t, !t) -> !t
  %1 = fx.call_function "aten.mm.default"(%y, %y) : (!t, !t) -> !t
  %2 = fx.call_function "aten.add.Tensor"(%0, %1) : (!t, !t) -> !t
  fx.output %2 : !t
}

// CHECK-LABEL: @dequantised_operands
// CHECK-NEXT: fx.call_module "quantised_linear"(%arg1, %arg2, %arg0)
// CHECK-SAME: (tensor<4x4xi8>, tensor<4x4xi8>, tensor<4x4xf32>)
fx.graph @dequantised_operands(%b: !t, %x: !q, %w: !q {fx.weight}) -> !t {
  %0 = fx.call_function "quantized_decomposed.dequantize_per_tensor.default"(%x, 0.5) : (!q) -> !t
  %1 = fx.call_function "quantized_decomposed.dequantize_per_tensor.default"(%w, 0.25) : (!q) -> !t
  %2 = fx.call_function "aten.t.default"(%1) {fx.strides = [[1, 4]], fx.views = [0]} : (!t) -> !t
  %3 = fx.call_function "aten.addmm.default"(%b, %0, %2) : (!t, !t, !t) -> !t
  fx.output %3 : !t
}

// CHECK: fx.graph private @[[BODY]]
// CHECK-NEXT: "aten.addmm.default"
// CHECK-NEXT: "aten.view.default"
// CHECK-NEXT: "aten.relu.default"
// CHECK-COUNT-2: fx.graph private
// CHECK-NOT: fx.graph private
