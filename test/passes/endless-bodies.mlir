// A target is shown the bodies of calls, so one without an end is refused before that.
// RUN: fx-opt %s --split-input-file --verify-diagnostics --fx-claim=accept=none
// RUN: fx-opt %s --split-input-file --verify-diagnostics --fx-to-device

// expected-error @below {{a body calls itself}}
fx.graph @offered() {
  fx.call_module "m"() {fx.body = @body, fx.class = "M"} : () -> ()
  fx.output
}
fx.graph private @body() {
  fx.call_module "m"() {fx.body = @body, fx.class = "M"} : () -> ()
  fx.output
}

// -----

// expected-error @below {{a body calls itself}}
fx.graph @outlined() {
  device.launch () {
    fx.call_module "m"() {fx.body = @body, fx.claimed, fx.class = "M"} : () -> ()
    fx.yield
  }
  fx.output
}
fx.graph private @body() {
  fx.call_module "m"() {fx.body = @body, fx.class = "M"} : () -> ()
  fx.output
}
