// RUN: fx-opt %s --fx-lower --fx-constants --fx-explain -o %t 2>&1 | FileCheck %s
// RUN: fx-opt %s --fx-to-device=remarks=false -o %t 2>&1 | count 0
// RUN: not fx-opt %s --fx-to-device="strict remarks=false" 2>&1 | FileCheck %s --check-prefix=STRICT
// RUN: not fx-opt %s --fx-to-device="accept=device.mul remarks=false" 2>&1 | FileCheck %s --check-prefix=ASKED

!t = tensor<4xf32>

// CHECK: model.py:1:0: remark: lib.once is a constant: it depends on no input, so it runs once
// CHECK: model.py:2:0: remark: aten.sin.default stays on the host: it is annotated for the host
// CHECK: model.py:3:0: remark: lib.missing stays on the host: {{.*}}rule
// CHECK-NOT: remark

// STRICT-NOT: error
// STRICT: model.py:3:0: error: lib.missing cannot run on the device: {{.*}}. Annotate it for the host, or turn strict off
// STRICT-NOT: error

// ASKED: model.py:4:0: error: aten.cos.default is annotated for the device, but cannot run there: {{.*}}'accept'
fx.graph @forward(%x: !t, %w: !t {fx.weight}) -> !t {
  %0 = fx.call_function "lib.once"(%w) : (!t) -> !t loc("model.py":1:0)
  %1 = fx.call_function "aten.sin.default"(%x) {fx.annotation = {placement = "host"}} : (!t) -> !t loc("model.py":2:0)
  %2 = fx.call_function "lib.missing"(%0, %1) : (!t, !t) -> !t loc("model.py":3:0)
  %3 = fx.call_function "aten.cos.default"(%2) {fx.annotation = {placement = "device"}} : (!t) -> !t loc("model.py":4:0)
  fx.output %3 : !t
}
