// RUN: fx-opt %s --split-input-file --verify-diagnostics -o %t

fx.graph @f() {
  // expected-error @+1 {{'mean' is not an argument; text needs quotes}}
  fx.call_function "f"(mean) : () -> ()
  fx.output
}

// -----

fx.graph @f() {
  // expected-error @+1 {{an integer must fit in 64 bits}}
  fx.call_function "f"(9223372036854775808) : () -> ()
  fx.output
}

// -----

fx.graph @f() {
  // expected-error @+1 {{a positional argument follows one with a keyword}}
  fx.call_function "f"(a = 1, 2) : () -> ()
  fx.output
}

// -----

fx.graph @f() {
  // expected-error @+1 {{keyword 'a' is given twice}}
  fx.call_function "f"(a = 1, a = 2) : () -> ()
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{keyword '' is empty}}
  "fx.call_function"() <{target = "f", args = [1], keywords = [""]}> : () -> ()
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{there are more keywords than arguments}}
  "fx.call_function"() <{target = "f", args = [], keywords = ["a"]}> : () -> ()
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{args must hold only arguments, and each operand once, in order}}
  "fx.call_function"(%x) <{target = "f", args = []}> : (tensor<f32>) -> ()
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{args must hold only arguments, and each operand once, in order}}
  "fx.call_function"(%x) <{target = "f", args = [1 : index]}> : (tensor<f32>) -> ()
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{args must hold only arguments, and each operand once, in order}}
  "fx.call_function"() <{target = "f", args = [1.0 : f32]}> : () -> ()
  fx.output
}

// -----

fx.graph @f(%x: tensor<f32>) {
  // expected-error @+1 {{args must hold only arguments, and each operand once, in order}}
  "fx.call_function"() <{target = "f", args = [{"a b" = []}]}> : () -> ()
  fx.output
}

// -----

// expected-error @+1 {{'s0 +' is not a size expression}}
fx.graph @f(%n: !fx.size<"s0 +">) {
  fx.output
}

// -----

// expected-error @+1 {{#fx.sizes needs one expression for each '?'}}
fx.graph @f(%x: tensor<?x?xf32, #fx.sizes<"s0">>) {
  fx.output
}
