// RUN: fx-opt %s --fx-inline --split-input-file --verify-diagnostics | FileCheck %s
// RUN: fx-opt %s --fx-inline="accept=pkg.Norm" --split-input-file --verify-diagnostics | FileCheck %s --check-prefix=CLAIM

!t = tensor<4xf32>

// CHECK-LABEL: @nested
// CHECK-NEXT: %[[A:.*]] = fx.call_function "a"(%arg0) {fx.annotation = {stream = 1 : i64}}
// CHECK-NEXT: fx.call_module "leaf"(%[[A]]) :
// CHECK-NOT: fx.graph

// CLAIM-LABEL: @nested
// CLAIM-NEXT: fx.call_module "block.norm"{{.*}}fx.claimed
// CLAIM: fx.graph private @norm
fx.graph @nested(%x: !t) -> !t {
  %0 = fx.call_module "block"(%x) {fx.annotation = {stream = 1}, fx.body = @block} : (!t) -> !t
  %1 = fx.call_module "leaf"(%0) : (!t) -> !t
  fx.output %1 : !t
}
fx.graph private @block(%x: !t) -> !t {
  %0 = fx.call_module "block.norm"(%x) {fx.body = @norm, fx.class = "pkg.Norm"} : (!t) -> !t
  fx.output %0 : !t
}
fx.graph private @norm(%x: !t) -> !t {
  %0 = fx.call_function "a"(%x) : (!t) -> !t
  fx.output %0 : !t
}

// -----

// expected-error @+1 {{a body calls itself, or bodies are nested more than 256 deep}}
fx.graph @recursive() {
  fx.call_module "m"() {fx.body = @body} : () -> ()
  fx.output
}
fx.graph private @body() {
  fx.call_module "m"() {fx.body = @body} : () -> ()
  fx.output
}
