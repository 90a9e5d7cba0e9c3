// RUN: fx-opt %s --split-input-file --verify-diagnostics -o %t

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{fx.strides must be for each result a stride for each axis, or unit}}
  %0 = fx.call_function "f"(%x) {fx.strides = [[1, 2]]} : (tensor<f32>) -> tensor<2xf32>
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{fx.strides must be}}
  %0 = fx.call_function "f"(%x) {fx.strides = [[-1]]} : (tensor<f32>) -> tensor<2xf32>
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{fx.offsets must be an offset for each result}}
  %0 = fx.call_function "f"(%x) {fx.offsets = ["s0 +"]} : (tensor<f32>) -> tensor<2xf32>
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{fx.views must be for each result an operand's number, or -1}}
  %0 = fx.call_function "f"(%x) {fx.views = [1]} : (tensor<f32>) -> tensor<2xf32>
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{fx.writes must be a list of operands' numbers}}
  %0 = fx.call_function "f"(%x) {fx.writes = [-1]} : (tensor<f32>) -> tensor<2xf32>
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{fx.effect must be "random", "ordered" or "barrier"}}
  %0 = fx.call_function "f"(%x) {fx.effect = "some"} : (tensor<f32>) -> tensor<2xf32>
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{fx.modules must be a list of [path, class] pairs}}
  %0 = fx.call_function "f"(%x) {fx.modules = ["a"]} : (tensor<f32>) -> tensor<2xf32>
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{fx.preserved must be a list of dictionaries with a scope, a path and a class}}
  %0 = fx.call_function "f"(%x) {fx.preserved = [{scope = 1}]} : (tensor<f32>) -> tensor<2xf32>
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{fx.class must be a string}}
  %0 = fx.call_function "f"(%x) {fx.class = 1} : (tensor<f32>) -> tensor<2xf32>
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{fx.reason must be a string}}
  %0 = fx.call_function "f"(%x) {fx.reason} : (tensor<f32>) -> tensor<2xf32>
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{fx.body must be a graph's name}}
  %0 = fx.call_function "f"(%x) {fx.body = "g"} : (tensor<f32>) -> tensor<2xf32>
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{fx.lowered must be a graph's name}}
  %0 = fx.call_function "f"(%x) {fx.lowered = @a::@b} : (tensor<f32>) -> tensor<2xf32>
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{fx.annotation must be a dictionary}}
  %0 = fx.call_function "f"(%x) {fx.annotation = "host"} : (tensor<f32>) -> tensor<2xf32>
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{placement must be "host", "device" or "constant", not "gpu"}}
  %0 = fx.call_function "f"(%x) {fx.annotation = {placement = "gpu"}} : (tensor<f32>) -> tensor<2xf32>
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{a call with an fx.reason cannot be lowered or claimed}}
  %0 = fx.call_function "f"(%x) {fx.claimed, fx.reason = "why"} : (tensor<f32>) -> tensor<2xf32>
  fx.output
}

// -----

// expected-error @+1 {{fx.strides of argument 0 must be a stride for each axis}}
fx.graph @f(%x: tensor<f32> {fx.strides = [1]}) {
  fx.output
}

// -----

// expected-error @+1 {{fx.offset of argument 0 must be an offset}}
fx.graph @f(%x: tensor<f32> {fx.offset = -1}) {
  fx.output
}

// -----

// expected-error @+1 {{fx.storage of argument 0 must be an earlier argument's number}}
fx.graph @f(%x: tensor<f32> {fx.storage = 0}) {
  fx.output
}

// -----

fx.graph @f() {
  // expected-error @+1 {{fx.id must be a number that is not negative}}
  fx.call_function "f"() {fx.id = -1} : () -> ()
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{fx.annotation must be a dictionary}}
  %0 = device.sin %x {fx.annotation = 1} : tensor<f32>
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{fx.writes belongs on a call, not on device.sin}}
  %0 = device.sin %x {fx.writes = [0]} : tensor<f32>
  fx.output
}
