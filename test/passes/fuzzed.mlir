// Odd IR that verifies, from fuzzing. No pass may crash on it or leave it invalid.
// DEFINE: %{each} = fx-opt %s --split-input-file -o %t
// RUN: %{each} --fx-preserve --fx-constants
// RUN: %{each} --fx-to-device --convert-device-to-linalg
// RUN: %{each} "--fx-to-device=accept=device.*"
// RUN: not %{each} --fx-outline 2>&1 | FileCheck %s

// CHECK: error: size cannot be in a launch: it gives something other than a tensor
fx.graph @claimed_size(%x: tensor<4xf32>) -> !fx.size<"4"> {
  %0 = fx.call_function "size"(%x) {fx.claimed} : (tensor<4xf32>) -> !fx.size<"4">
  fx.output %0 : !fx.size<"4">
}

// -----

// CHECK: error: write cannot be in a launch: it may write
fx.graph @claimed_write(%x: tensor<4xf32>) {
  %0 = fx.call_function "write"(%x) {fx.claimed, fx.writes = [0]} : (tensor<4xf32>) -> tensor<f32>
  fx.output
}

// -----

fx.graph @preserved_constant() -> tensor<f32> {
  %0 = fx.call_function "f"() {fx.constant, fx.preserved = [{class = "M", path = "m", scope = 1}]} : () -> tensor<f32>
  fx.output %0 : tensor<f32>
}

// -----

fx.graph @claimed_constant() -> tensor<f32> {
  %0 = fx.call_function "f"() {fx.annotation = {placement = "constant"}, fx.claimed} : () -> tensor<f32>
  fx.output %0 : tensor<f32>
}

// -----

// The launch reads the result of a call that is inlined into its host graph.
fx.graph @module_on_the_host() -> tensor<f32> {
  %0 = fx.call_module "m"() {fx.body = @body} : () -> tensor<f32>
  %1 = device.sin %0 : tensor<f32>
  fx.output %1 : tensor<f32>
}
fx.graph private @body() -> tensor<f32> {
  %0 = fx.call_function "f"() : () -> tensor<f32>
  fx.output %0 : tensor<f32>
}

// -----

// A target is shown one element of a splat, and not a petabyte.
fx.graph @huge_splat(%x: tensor<f32>) -> tensor<f32> {
  %0 = device.sin %x {fx.annotation = {table = dense<1> : tensor<1000000000000000xi8>}} : tensor<f32>
  fx.output %0 : tensor<f32>
}

// -----

// The device code of the view does not read what it views.
fx.graph @view_of_nothing(%x: tensor<f32>) -> tensor<f32> {
  %0 = device.sin %x : tensor<f32>
  %1 = fx.call_function "view"(%0) {fx.lowered = @one, fx.views = [0]} : (tensor<f32>) -> tensor<f32>
  fx.output %1 : tensor<f32>
}
fx.graph private @one(%x: tensor<f32>) -> tensor<f32> attributes {fx.results = [0]} {
  %0 = device.constant(1.0) : tensor<f32>
  fx.output %0 : tensor<f32>
}
