// RUN: fx-opt %s --split-input-file --verify-diagnostics -o %t

fx.graph @f(%x: tensor<f32>) -> tensor<f64> {
  // expected-error @+1 {{operand 0 of fx.output is tensor<f32>, but fx.graph expects tensor<f64>}}
  fx.output %x : tensor<f32>
}

// -----

fx.graph @f(%x: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{operand 0 of fx.output is missing, but fx.graph expects tensor<f32>}}
  fx.output
}

// -----

// expected-error @+1 {{fx.graph must end with fx.output}}
fx.graph @f() {
  fx.yield
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{arith.constant is not allowed here: a graph holds fx ops and device compute ops}}
  %0 = arith.constant 1 : i32
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  fx.annotate {} (%a = %x : tensor<f32>) {
  // expected-error @+1 {{operand 0 of fx.yield is tensor<f32>, but fx.annotate expects no more}}
    fx.yield %a : tensor<f32>
  }
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{not "something other than a string"}}
  fx.annotate {placement = 1} () {
    fx.yield
  }
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{@g is not a private fx.graph}}
  fx.call_function "f"() {fx.body = @g} : () -> ()
  fx.output
}

// -----

fx.graph @f() {
  // expected-error @+1 {{@f is not a private fx.graph}}
  device.host_call @f() : () -> ()
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{operand 0 of fx.call_function is missing, but fx.graph expects tensor<f32>}}
  %0 = fx.call_function "f"() {fx.body = @g} : () -> tensor<f32>
  fx.output
}
fx.graph private @g(%x: tensor<f32>) -> tensor<f32> {
  fx.output %x : tensor<f32>
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{result 0 of device.host_call is missing, but fx.graph expects tensor<f32>}}
  device.host_call @g(%x) : (tensor<f32>) -> ()
  fx.output
}
fx.graph private @g(%x: tensor<f32>) -> tensor<f32> {
  fx.output %x : tensor<f32>
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{@g must give each result that is used, and list those in fx.results}}
  %0 = fx.call_function "f"(%x) {fx.lowered = @g} : (tensor<f32>) -> tensor<f32>
  fx.output
}
fx.graph private @g(%x: tensor<f32>) -> tensor<f32> {
  fx.output %x : tensor<f32>
}

// -----

fx.graph private @g() attributes {fx.results = []} {
  // expected-error @+1 {{a lowered graph holds only compute ops}}
  fx.call_function "f"() : () -> ()
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  %d = device.to_device %x : tensor<f32>
  // expected-error @+1 {{a program that has steps holds only steps and fx.get_attr}}
  fx.call_function "f"() : () -> ()
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) -> tensor<f32> {
  %d = device.to_device %x : tensor<f32>
  // expected-error @+1 {{operand 0 of fx.output is on the device; it needs a device.to_host}}
  fx.output %d : tensor<f32>
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{operand 0 of device.launch is on the host; it needs a device.to_device}}
  device.launch (%a = %x : tensor<f32>) {
    fx.yield
  }
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  device.launch () {
  // expected-error @+1 {{a launch holds compute ops and claimed calls}}
    fx.call_function "f"() : () -> ()
    fx.yield
  }
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{device.to_host takes a launch's result}}
  %h = device.to_host %x : tensor<f32>
  fx.output
}

// -----

// expected-error @+1 {{a graph needs a name}}
fx.graph @""() {
  fx.output
}
