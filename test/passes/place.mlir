// RUN: fx-opt %s --fx-place --split-input-file --verify-diagnostics | FileCheck %s

!t = tensor<4xf32>
!u = tensor<?xf32, #fx.sizes<"u0">>

// CHECK-LABEL: @marks_and_effects
fx.graph @marks_and_effects(%x: !t) {
  // CHECK-NEXT: "free"(%arg0) :
  %0 = fx.call_function "free"(%x) : (!t) -> !t
  // CHECK-NEXT: fx.reason = "it is annotated for the host"
  %1 = fx.call_function "f"(%x) {fx.annotation = {placement = "host"}, fx.claimed} : (!t) -> !t
  // CHECK-NEXT: fx.reason = "it is annotated as a constant"
  %2 = fx.call_function "f"() {fx.annotation = {placement = "constant"}} : () -> !t
  // CHECK-NEXT: fx.reason = "it draws random numbers from the host's generator"
  %3 = fx.call_function "f"() {fx.effect = "random"} : () -> !t
  // CHECK-NEXT: fx.reason = "it has a side effect"
  fx.call_function "f"() {fx.effect = "ordered"} : () -> ()
  // CHECK-NEXT: fx.reason = "the size of its result depends on data"
  %4 = fx.call_function "f"(%x) : (!t) -> !u
  // CHECK-NEXT: "once_it_is_bound"(%{{.*}}) :
  %5 = fx.call_function "once_it_is_bound"(%4) : (!u) -> !u
  fx.output
}

// CHECK-LABEL: @written_midway
fx.graph @written_midway(%x: !t) -> !t {
  // CHECK-NEXT: "fresh"(%arg0) :
  %0 = fx.call_function "fresh"(%x) : (!t) -> !t
  // CHECK-NEXT: fx.reason = "it is a view of a tensor that may be written"
  %1 = fx.call_function "view"(%0) {fx.views = [0]} : (!t) -> !t
  // CHECK-NEXT: fx.reason = "it may write to a tensor that the graph goes on to use"
  %2 = fx.call_function "write"(%1) {fx.views = [0], fx.writes = [0]} : (!t) -> !t
  fx.output %0 : !t
}

// CHECK-LABEL: @written_back
// CHECK-SAME: {fx.weight, fx.written}
// CHECK-NOT: fx.reason
fx.graph @written_back(%w: !t {fx.weight}) {
  %0 = fx.call_function "f"(%w) : (!t) -> !t
  %1 = fx.call_function "aten.copy_.default"(%w, %0) {fx.views = [0], fx.writes = [0]} : (!t, !t) -> !t
  fx.output
}

// CHECK-LABEL: @unbound
// CHECK-NEXT: fx.reason = "no earlier value gives the size s0"
fx.graph @unbound(%x: tensor<?xf32, #fx.sizes<"s0*s0">>) {
  %0 = fx.call_function "f"(%x) : (tensor<?xf32, #fx.sizes<"s0*s0">>) -> !t
  fx.output
}

// -----

fx.graph @device_op_for_the_host(%x: tensor<f32>) {
  // expected-error @+1 {{device.sin cannot run on the host, but it is annotated for the host}}
  %0 = device.sin %x {fx.annotation = {placement = "host"}} : tensor<f32>
  fx.output
}
