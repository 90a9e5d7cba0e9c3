// RUN: fx-opt %s --fx-lower --fx-constants --split-input-file --verify-diagnostics | FileCheck %s --check-prefixes=CHECK,CHECKED
// RUN: fx-opt %s --fx-lower --fx-constants=freeze --split-input-file --verify-diagnostics | FileCheck %s --check-prefixes=CHECK,FROZEN

!t = tensor<4xf32>
!m = tensor<256x256xf32>
!huge = tensor<4096x4096xf32>
#constant = {placement = "constant"}

// CHECK-LABEL: @the_device_lacks_it
// CHECK-NEXT: "lib.f"{{.*}}fx.constant, fx.reason = "it depends on no input, so it runs once"
// CHECK-NEXT: "aten.mul.Tensor"{{.*}}fx.lowered
fx.graph @the_device_lacks_it(%x: !m, %w: !m {fx.weight}) -> !m {
  %0 = fx.call_function "lib.f"(%w) : (!m) -> !m
  %1 = fx.call_function "aten.mul.Tensor"(%x, %0) : (!m, !m) -> !m
  fx.output %1 : !m
}

// CHECK-LABEL: @cheaper_than_the_check
// CHECKED-NEXT: "aten.sum.default"{{.*}}fx.lowered
// FROZEN-NEXT: "aten.sum.default"{{.*}}fx.constant
fx.graph @cheaper_than_the_check(%x: !m, %w: !m {fx.weight}) -> !m {
  %0 = fx.call_function "aten.sum.default"(%w) : (!m) -> tensor<f32>
  %1 = fx.call_function "aten.mul.Tensor"(%x, %0) : (!m, tensor<f32>) -> !m
  fx.output %1 : !m
}

// CHECK-LABEL: @never_folded
// CHECK-NOT: fx.constant
fx.graph @never_folded(%x: !t, %w: !t {fx.weight}, %buffer: !t {fx.weight}) -> (!t, !t) {
  %random = fx.call_function "lib.f"(%w) {fx.effect = "random"} : (!t) -> !t
  %returned = fx.call_function "lib.f"(%w) : (!t) -> !t
  %written = fx.call_function "lib.f"(%w) : (!t) -> !t
  %changing = fx.call_function "lib.f"(%buffer) : (!t) -> !t
  %huge = fx.call_function "lib.f"(%w) : (!t) -> !huge
  %marked = fx.call_function "lib.f"(%w) {fx.annotation = {placement = "host"}} : (!t) -> !t
  %view = fx.call_function "aten.view.default"(%w, [4]) {fx.views = [0]} : (!t) -> !t
  %0 = fx.call_function "lib.use"(%written, %buffer, %x, %random, %changing, %huge, %marked, %view) {fx.writes = [0, 1]} : (!t, !t, !t, !t, !t, !huge, !t, !t) -> !t
  fx.output %0, %returned : !t, !t
}

// CHECK-LABEL: @after_an_opaque_call
// CHECKED-NOT: fx.constant
// FROZEN: "lib.f"{{.*}}fx.constant
fx.graph @after_an_opaque_call(%x: !t, %w: !t {fx.weight}) -> !t {
  fx.call_function "opaque"() {fx.effect = "ordered"} : () -> ()
  %0 = fx.call_function "lib.f"(%w) : (!t) -> !t
  %1 = fx.call_function "aten.mul.Tensor"(%x, %0) : (!t, !t) -> !t
  fx.output %1 : !t
}

// The caller gets a result of its own, and the constant a copy.
// CHECK-LABEL: @returned_and_used
// CHECK-NEXT: %[[COPY:.*]] = fx.call_function "aten.sin.default"(%arg1) {fx.constant}
// CHECK-NEXT: %[[OWN:.*]] = fx.call_function "aten.sin.default"(%arg1) {fx.lowered
// CHECK-NEXT: "lib.f"(%[[COPY]]) {fx.constant
// CHECK: fx.output %[[OWN]]
fx.graph @returned_and_used(%x: !t, %w: !t {fx.weight}) -> (!t, !t) {
  %0 = fx.call_function "aten.sin.default"(%w) : (!t) -> !t
  %1 = fx.call_function "lib.f"(%0) : (!t) -> !t
  %2 = fx.call_function "aten.mul.Tensor"(%x, %1) : (!t, !t) -> !t
  fx.output %0, %2 : !t, !t
}

// CHECK-LABEL: @marks
fx.graph @marks(%x: !t, %w: !t {fx.weight}, %n: !fx.size<"s0">) -> (!t, !t) {
  // CHECK-NEXT: fx.constant, fx.reason = "it is annotated as a constant"
  %0 = fx.call_function "lib.f"(%w) {fx.annotation = #constant} : (!t) -> !huge
  // CHECK-NEXT: }, fx.reason = "it is annotated as a constant, but it depends on a size
  %1 = fx.call_function "lib.f"(%n) {fx.annotation = #constant} : (!fx.size<"s0">) -> !t
  // CHECK-NEXT: }, fx.effect = "random", fx.reason = "it is annotated as a constant, but it is random
  %2 = fx.call_function "lib.f"() {fx.annotation = #constant, fx.effect = "random"} : () -> !t
  // CHECK-NEXT: }, fx.reason = "it is annotated as a constant, but its result is returned
  %3 = fx.call_function "lib.f"(%w) {fx.annotation = #constant} : (!t) -> !t
  %4 = fx.call_function "lib.use"(%x, %0, %1, %2) : (!t, !huge, !t, !t) -> !t
  fx.output %3, %4 : !t, !t
}

// After a graph break, and in a backward graph, an input may come from the marked code itself.
// CHECK-LABEL: @resumed
// CHECK-NEXT: }, fx.reason = "it is annotated as a constant, but it depends on an input"
fx.graph @resumed(%x: !t) -> !t attributes {fx.resumed} {
  %0 = fx.call_function "aten.sin.default"(%x) {fx.annotation = #constant} : (!t) -> !t
  fx.output %0 : !t
}

// -----

fx.graph @reads_an_input(%x: tensor<f32> {fx.name = "image"}) -> tensor<f32> {
  %0 = fx.call_function "aten.sin.default"(%x) : (tensor<f32>) -> tensor<f32>
  // expected-error @+1 {{lib.f is annotated as a constant, but depends on the input 'image'}}
  %1 = fx.call_function "lib.f"(%0) {fx.annotation = {placement = "constant"}} : (tensor<f32>) -> tensor<f32>
  fx.output %1 : tensor<f32>
}
