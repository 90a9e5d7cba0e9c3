// RUN: fx-opt %s --fx-regions | FileCheck %s
// RUN: fx-opt %s --fx-regions --cse --canonicalize | FileCheck %s

!t = tensor<4xf32>

// CHECK-LABEL: @runs
// CHECK-NEXT: %[[HOST:.*]] = fx.annotate {placement = "host"} (%[[X:.*]] = %arg0 :
// CHECK-NEXT:   %[[A:.*]] = fx.call_function "a"(%[[X]]) :
// CHECK-NEXT:   %[[B:.*]] = fx.call_function "b"(%[[A]], %[[X]]) :
// CHECK-NEXT:   fx.yield %[[B]] :
// CHECK-NEXT: }
// CHECK-NEXT: fx.annotate {stream = 1 : i64} (%{{.*}} = %[[HOST]] :
// CHECK-NEXT:   "c"
// CHECK-NEXT:   fx.yield
// CHECK-NEXT: }
// CHECK-NEXT: "a"(%arg0) :
fx.graph @runs(%x: !t) -> (!t, !t) {
  %a = fx.call_function "a"(%x) {fx.annotation = {placement = "host"}} : (!t) -> !t
  %b = fx.call_function "b"(%a, %x) {fx.annotation = {placement = "host"}} : (!t, !t) -> !t
  %c = fx.call_function "c"(%b) {fx.annotation = {stream = 1}} : (!t) -> !t
  %d = fx.call_function "a"(%x) : (!t) -> !t
  fx.output %c, %d : !t, !t
}
