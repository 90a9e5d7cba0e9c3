// DEFINE: %{with} = plugins=%lib/test/libplugin.so passes
// RUN: fx-opt %s --fx-to-device="%{with}=release,cse" | FileCheck %s
// RUN: not fx-opt %s --fx-user-passes="%{with}=refuse" 2>&1 | FileCheck %s --check-prefix=FAILS
// RUN: not fx-opt %s --fx-user-passes="%{with}=corrupt" 2>&1 | FileCheck %s --check-prefix=INVALID
// RUN: not fx-opt %s --fx-user-passes="passes=unheard-of" 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: not fx-opt %s --fx-user-passes="plugins=%t.so" 2>&1 | FileCheck %s --check-prefix=MISSING
// RUN: not fx-opt %s --fx-user-passes="plugins=%lib/test/libcostly.so" 2>&1 | FileCheck %s --check-prefix=OTHER

// CHECK: device.sin
// FAILS: error: the passes 'refuse' failed: {{.*}}not today
// INVALID: error: the passes 'corrupt' left invalid IR: {{.*}}annotation
// UNKNOWN: error: cannot read the passes 'unheard-of'
// MISSING: error: cannot load the plugin '{{.*}}.so'
// OTHER: error: the plugin '{{.*}}' exports neither fxGetPasses nor mlirGetPassPluginInfo
fx.graph @forward(%x: tensor<f32>) -> tensor<f32> {
  %0 = fx.annotate {placement = "host"} (%a = %x : tensor<f32>) -> tensor<f32> {
    %1 = fx.call_function "aten.sin.default"(%a) : (tensor<f32>) -> tensor<f32>
    fx.yield %1 : tensor<f32>
  }
  fx.output %0 : tensor<f32>
}
