// RUN: fx-opt %s --fx-lower="accept=device.sin,device.exp,device.reshape" --split-input-file --verify-diagnostics | FileCheck %s

!t = tensor<4xf32>
!c = tensor<4xcomplex<f32>>

// CHECK-LABEL: @alike_calls_share_a_graph
// CHECK-NEXT: {fx.lowered = @[[SIN:.*]]}
// CHECK-NEXT: {fx.lowered = @[[SIN]]}
fx.graph @alike_calls_share_a_graph(%x: !t) -> !t {
  %0 = fx.call_function "aten.sin.default"(%x) : (!t) -> !t
  %1 = fx.call_function "aten.sin.default"(%0) : (!t) -> !t
  fx.output %1 : !t
}

// CHECK-LABEL: @reasons
fx.graph @reasons(%x: !t, %c: !c) -> (!t, !c) {
  // CHECK-NEXT: "lib.f"{{.*}}fx.reason = "{{.*}}rule
  %0 = fx.call_function "lib.f"(%x) : (!t) -> !t
  // CHECK-NEXT: fx.reason = "it needs device.{{[a-z]+}}, and no pattern of 'accept' matches it"
  %1 = fx.call_function "aten.cos.default"(%0) : (!t) -> !t
  // CHECK-NEXT: fx.reason = "it is a call of a Python method"
  %2 = fx.call_method "sin"(%1) : (!t) -> !t
  // CHECK-NEXT: fx.reason = "it is a module whose body is not known"
  %3 = fx.call_module "m"(%2) : (!t) -> !t
  // CHECK-NEXT: fx.reason = "the device cannot hold a value of type tensor<4xcomplex<f32>>"
  %4 = fx.call_function "lib.same"(%c) {fx.body = @same} : (!c) -> !c
  fx.output %3, %4 : !t, !c
}
fx.graph private @same(%c: !c) -> !c {
  fx.output %c : !c
}

// CHECK-LABEL: @a_body_moves_whole_or_not_at_all
// CHECK-NEXT: fx.lowered = @[[BODY:[a-z_0-9]*]]
// CHECK-NEXT: fx.reason = "it decomposes into aten.cos.default, and
fx.graph @a_body_moves_whole_or_not_at_all(%x: !t) -> !t {
  %0 = fx.call_function "lib.good"(%x) {fx.body = @good} : (!t) -> !t
  %1 = fx.call_function "lib.bad"(%0) {fx.body = @bad} : (!t) -> !t
  fx.output %1 : !t
}
fx.graph private @good(%x: !t) -> !t {
  %0 = fx.call_function "aten.sin.default"(%x) : (!t) -> !t
  %1 = fx.call_function "aten.exp.default"(%0) : (!t) -> !t
  fx.output %1 : !t
}
fx.graph private @bad(%x: !t) -> !t {
  %0 = fx.call_function "aten.sin.default"(%x) : (!t) -> !t
  %1 = fx.call_function "aten.cos.default"(%0) : (!t) -> !t
  fx.output %1 : !t
}

// CHECK: fx.graph private @[[SIN]]
// CHECK-NEXT: device.sin
// CHECK: fx.graph private @[[BODY]]
// CHECK-NEXT: device.sin
// CHECK-NEXT: device.exp

// -----

fx.graph @refused_device_op(%x: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{device.cos cannot run on the device: no pattern of 'accept' matches it}}
  %0 = device.cos %x : tensor<f32>
  fx.output %0 : tensor<f32>
}
