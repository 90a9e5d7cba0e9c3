// RUN: fx-opt %s --fx-preserve --verify-diagnostics | FileCheck %s

!t = tensor<4xf32>
#m = {scope = 1, path = "m", class = "M", returns = 1}
#inner = {scope = 2, path = "m.inner", class = "Inner"}

// Weights come last, and the call has the strongest effect and the annotations that all share.
// CHECK-LABEL: @whole
// CHECK-NEXT: fx.call_module "m"(%arg1, %arg0) {fx.annotation = {stream = 1 : i64}, fx.body = @[[OUTER:.*]], fx.class = "M", fx.effect = "random"}
// CHECK-NEXT: fx.output
fx.graph @whole(%w: !t {fx.weight}, %x: !t) -> !t {
  %a = fx.call_function "a"(%w, %x) {fx.annotation = {stream = 1, tag = "a"}, fx.preserved = [#m]} : (!t, !t) -> !t
  %b = fx.call_function "b"(%a) {fx.annotation = {stream = 1}, fx.effect = "random", fx.preserved = [#m, #inner]} : (!t) -> !t
  fx.output %b : !t
}

// CHECK-LABEL: @interleaved
// CHECK-SAME: fx.inlined = [{{.*}}reason = "other calls run between its own"
// CHECK-NOT: fx.call_module
fx.graph @interleaved(%x: !t) -> (!t) {
  // expected-remark @+1 {{the preserved module 'm' is inlined: other calls run between its own}}
  %a = fx.call_function "a"(%x) {fx.preserved = [#m]} : (!t) -> !t
  %other = fx.call_function "other"(%a) : (!t) -> !t
  %b = fx.call_function "b"(%other) {fx.preserved = [#m]} : (!t) -> !t
  fx.output %b : !t
}

// CHECK-LABEL: @on_both_sides
// CHECK-SAME: fx.inlined = [{{.*}}reason = "its calls are placed on different sides"
// CHECK-NOT: fx.call_module
fx.graph @on_both_sides(%x: !t) -> (!t) {
  // expected-remark @+1 {{the preserved module 'm' is inlined: its calls are placed on different sides}}
  %a = fx.call_function "a"(%x) {fx.preserved = [#m]} : (!t) -> !t
  %b = fx.call_function "b"(%a) {fx.annotation = {placement = "host"}, fx.preserved = [#m]} : (!t) -> !t
  fx.output %b : !t
}

// CHECK-LABEL: @writing
// CHECK-SAME: fx.inlined = [{{.*}}reason = "it writes to a tensor that outlives it"
// CHECK-NOT: fx.call_module
fx.graph @writing(%x: !t) -> (!t) {
  // expected-remark @+1 {{the preserved module 'm' is inlined: it writes to a tensor that outlives it}}
  %b = fx.call_function "b"(%x) {fx.preserved = [#m], fx.writes = [0]} : (!t) -> !t
  fx.output %b : !t
}

// CHECK-LABEL: @viewing
// CHECK-SAME: fx.inlined = [{{.*}}reason = "a result shares its storage with an argument or another result"
// CHECK-NOT: fx.call_module
fx.graph @viewing(%x: !t) -> (!t) {
  // expected-remark @+1 {{the preserved module 'm' is inlined: a result shares its storage with an argument or another result}}
  %b = fx.call_function "b"(%x) {fx.preserved = [#m], fx.views = [0]} : (!t) -> !t
  fx.output %b : !t
}

// CHECK-LABEL: @leaking
// CHECK-SAME: fx.inlined = [{{.*}}reason = "its intermediate values are used outside it"
// CHECK-NOT: fx.call_module
fx.graph @leaking(%x: !t) -> (!t, !t) {
  // expected-remark @+1 {{the preserved module 'm' is inlined: its intermediate values are used outside it}}
  %a = fx.call_function "a"(%x) {fx.preserved = [#m]} : (!t) -> !t
  %b = fx.call_function "b"(%a) {fx.preserved = [#m]} : (!t) -> !t
  fx.output %a, %b : !t, !t
}

// CHECK-LABEL: @refused_at_import
// CHECK-SAME: fx.inlined = [{{.*}}reason = "it spans a break"
// CHECK-NOT: fx.call_module
fx.graph @refused_at_import(%x: !t) -> (!t) {
  // expected-remark @+1 {{the preserved module 'm' is inlined: it spans a break}}
  %b = fx.call_function "b"(%x) {fx.preserved = [{scope = 1, path = "m", class = "M", inlined = "it spans a break"}]} : (!t) -> !t
  fx.output %b : !t
}

// CHECK: fx.graph private @[[OUTER]](%arg0: tensor<4xf32>, %arg1: tensor<4xf32> {fx.weight})
// CHECK-NEXT: "a"(%arg1, %arg0)
// CHECK-NEXT: fx.call_module "m.inner"
// CHECK-NOT: fx.preserved
