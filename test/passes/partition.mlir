// RUN: fx-opt %s --fx-partition | FileCheck %s
// A call's name says its side.

!t = tensor<4xf32>
!big = tensor<4000xf32>

// CHECK-LABEL: @independent_calls_gather
// CHECK-NEXT: "host_a"
// CHECK-NEXT: "host_b"
// CHECK-NEXT: "device_a"
// CHECK-NEXT: "device_b"
fx.graph @independent_calls_gather(%x: !t) -> (!t, !t, !t) {
  %0 = fx.call_function "host_a"(%x) : (!t) -> !t
  %1 = fx.call_function "device_a"(%x) {fx.claimed} : (!t) -> !t
  %2 = fx.call_function "host_b"(%x) : (!t) -> !t
  %3 = fx.call_function "device_b"(%2) {fx.claimed} : (!t) -> !t
  fx.output %0, %1, %3 : !t, !t, !t
}

// CHECK-LABEL: @no_host_call_is_made_only_to_prepare_another
// CHECK-NEXT: "device"
// CHECK-NEXT: "host_a"
// CHECK-NEXT: "host_b"
fx.graph @no_host_call_is_made_only_to_prepare_another(%x: !t) -> !t {
  %0 = fx.call_function "host_a"(%x) : (!t) -> !t
  %1 = fx.call_function "device"(%x) {fx.claimed} : (!t) -> !t
  %2 = fx.call_function "host_b"(%0, %1) : (!t, !t) -> !t
  fx.output %2 : !t
}

// CHECK-LABEL: @draws_keep_their_order
// CHECK-NEXT: "device"
// CHECK-NEXT: "host_first"
// CHECK-NEXT: "host_second"
fx.graph @draws_keep_their_order(%x: !t) {
  %0 = fx.call_function "device"(%x) {fx.claimed} : (!t) -> !t
  %1 = fx.call_function "host_first"(%0) {fx.effect = "random"} : (!t) -> !t
  %2 = fx.call_function "host_second"() {fx.effect = "random"} : () -> !t
  fx.output
}

// CHECK-LABEL: @a_write_waits_for_reads_of_its_storage
// CHECK-NEXT: "device_read"
// CHECK-NEXT: "host_view"
// CHECK-NEXT: "host_write"
// CHECK-NEXT: "device_again"
fx.graph @a_write_waits_for_reads_of_its_storage(%x: !t, %twin: !t {fx.storage = 0}) {
  %0 = fx.call_function "device_read"(%x) {fx.claimed} : (!t) -> !t
  %1 = fx.call_function "host_view"(%twin) {fx.views = [0]} : (!t) -> !t
  fx.call_function "host_write"(%1) {fx.writes = [0]} : (!t) -> ()
  %2 = fx.call_function "device_again"(%x) {fx.claimed} : (!t) -> !t
  fx.output
}

// CHECK-LABEL: @an_opaque_call_may_write_weights
// CHECK-NEXT: "device_weight"
// CHECK-NEXT: "host_opaque"
fx.graph @an_opaque_call_may_write_weights(%w: !t {fx.weight}) {
  %0 = fx.call_function "device_weight"(%w) {fx.claimed} : (!t) -> !t
  fx.call_function "host_opaque"() {fx.effect = "ordered"} : () -> ()
  fx.output
}

// CHECK-LABEL: @nothing_crosses_a_barrier
// CHECK-NEXT: "device_before"
// CHECK-NEXT: "host_barrier"
// CHECK-NEXT: "device_after"
fx.graph @nothing_crosses_a_barrier(%x: !t) {
  %0 = fx.call_function "device_before"(%x) {fx.claimed} : (!t) -> !t
  fx.call_function "host_barrier"() {fx.effect = "barrier"} : () -> ()
  %1 = fx.call_function "device_after"(%x) {fx.claimed} : (!t) -> !t
  fx.output
}

// Either launch could take `grow` and `shrink`. The small tensor is the one that crosses.
// CHECK-LABEL: @fewer_bytes_cross
// CHECK-NEXT: "device_first"
// CHECK-NEXT: "device_shrink"
// CHECK-NEXT: "host"
// CHECK-NEXT: "device_grow"
// CHECK-NEXT: "device_last"
fx.graph @fewer_bytes_cross(%x: !t) -> !t {
  %a, %b = fx.call_function "device_first"(%x) {fx.claimed} : (!t) -> (!t, !big)
  %0 = fx.call_function "device_grow"(%a) {fx.claimed} : (!t) -> !big
  %1 = fx.call_function "device_shrink"(%b) {fx.claimed} : (!big) -> !t
  %2 = fx.call_function "host"(%a) : (!t) -> !t
  %3 = fx.call_function "device_last"(%0, %1, %2) {fx.claimed} : (!big, !t, !t) -> !t
  fx.output %3 : !t
}
