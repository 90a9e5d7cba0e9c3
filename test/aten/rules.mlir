// RUN: fx-opt %s --fx-lower | FileCheck %s

// The form that the rules of each family give. test_sweeps.py checks their values.

!m = tensor<4x8xf32>
!half = tensor<8x8xbf16>
!image = tensor<1x4x8x8xf32>
!any = tensor<?xf32, #fx.sizes<"s0">>

// Broadcasting and promotion are explicit, and a factor of 1 is no op.
// CHECK-LABEL: fx.graph private @lowered{{.*}}tensor<8xi64>
// CHECK-NEXT: device.cast
// CHECK-NEXT: device.broadcast %{{.*}} axes [1]
// CHECK-NEXT: device.add
// CHECK-NEXT: fx.output
fx.graph @arithmetic(%x: !m, %y: tensor<8xi64>) -> !m {
  %r = fx.call_function "aten.add.Tensor"(%x, %y) : (!m, tensor<8xi64>) -> !m
  fx.output %r : !m
}

// An integer tensor meets a float as f32.
// CHECK-LABEL: fx.graph private @lowered
// CHECK: device.compare "lt" {{.*}} : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xi1>
fx.graph @logic(%x: tensor<8xi32>) -> tensor<8xi1> {
  %r = fx.call_function "aten.lt.Scalar"(%x, 0.5) : (tensor<8xi32>) -> tensor<8xi1>
  fx.output %r : tensor<8xi1>
}

// CHECK-LABEL: fx.graph private @lowered
// CHECK-NEXT: device.gelu %arg0 approximate true
fx.graph @activation(%x: !m) -> !m {
  %r = fx.call_function "aten.gelu.default"(%x, approximate = "tanh") : (!m) -> !m
  fx.output %r : !m
}

// Half floats are rounded once, after the bias.
// CHECK-LABEL: fx.graph private @lowered
// CHECK-NEXT: device.matmul {{.*}} -> tensor<8x8xf32>
// CHECK: %[[SUM:.*]] = device.add {{.*}} : tensor<8x8xf32>
// CHECK-NEXT: device.cast %[[SUM]] {{.*}} -> tensor<8x8xbf16>
fx.graph @matmul(%x: !half) -> !half {
  %r = fx.call_function "aten.addmm.default"(%x, %x, %x) : (!half, !half, !half) -> !half
  fx.output %r : !half
}

// With beta = 0 the bias is not read.
// CHECK-LABEL: fx.graph private @lowered
// CHECK-NEXT: device.matmul
// CHECK-NEXT: device.cast
// CHECK-NEXT: fx.output
fx.graph @no_bias(%x: !half) -> !half {
  %r = fx.call_function "aten.addmm.default"(%x, %x, %x, beta = 0) : (!half, !half, !half) -> !half
  fx.output %r : !half
}

// A transposed convolution is a plain one for each phase, with the taps that reach it.
// CHECK-LABEL: fx.graph private @lowered
// CHECK: device.conv {{.*}} strides [1, 1] dilations [1, 1] low [1, 1] groups 1
// CHECK: device.conv {{.*}} low [1, 0] groups 1
// CHECK: device.conv {{.*}} low [0, 1] groups 1
// CHECK: device.conv {{.*}} low [0, 0] groups 1
// CHECK-NOT: device.conv
fx.graph @convolution(%x: !image, %w: tensor<4x2x3x3xf32>) -> tensor<1x2x17x17xf32> {
  %r = fx.call_function "aten.convolution.default"(%x, %w, none, [2], [0], [1], true, [0], 1)
      : (!image, tensor<4x2x3x3xf32>) -> tensor<1x2x17x17xf32>
  fx.output %r : tensor<1x2x17x17xf32>
}

// A result without users costs nothing.
// CHECK-LABEL: fx.graph private @lowered
// CHECK-NEXT: device.window_reduce "max" %arg0 window [1, 1, 2, 2] strides [1, 1, 2, 2]
// CHECK-NEXT: fx.output
fx.graph @pooling(%x: !image) -> tensor<1x4x4x4xf32> {
  %r:2 = fx.call_function "aten.max_pool2d_with_indices.default"(%x, [2])
      : (!image) -> (tensor<1x4x4x4xf32>, tensor<1x4x4x4xi64>)
  fx.output %r#0 : tensor<1x4x4x4xf32>
}

// CHECK-LABEL: fx.graph private @lowered
// CHECK: device.layer_norm
fx.graph @norm(%x: !m) -> !m {
  %r:3 = fx.call_function "aten.native_layer_norm.default"(%x, [8], none, none, 1.0e-05)
      : (!m) -> (!m, tensor<4x1xf32>, tensor<4x1xf32>)
  fx.output %r#0 : !m
}

// The named op has no statistics to give.
// CHECK-LABEL: fx.graph private @lowered
// CHECK-NOT: device.layer_norm
// CHECK: device.rsqrt
fx.graph @norm_in_training(%x: !m) -> (!m, tensor<4x1xf32>) {
  %r:3 = fx.call_function "aten.native_layer_norm.default"(%x, [8], none, none, 1.0e-05)
      : (!m) -> (!m, tensor<4x1xf32>, tensor<4x1xf32>)
  fx.output %r#0, %r#2 : !m, tensor<4x1xf32>
}

// Shared heads are not repeated.
// CHECK-LABEL: fx.graph private @lowered
// CHECK-NEXT: device.attention %arg0, %arg1, %arg2 scale 5.{{0*}}e-01 causal true
fx.graph @attention(%q: !image, %k: tensor<1x2x8x8xf32>) -> !image {
  %r:2 = fx.call_function "aten._scaled_dot_product_flash_attention_for_cpu.default"(%q, %k, %k, 0.0, true, scale = 0.5)
      : (!image, tensor<1x2x8x8xf32>, tensor<1x2x8x8xf32>) -> (!image, tensor<1x4x8xf32>)
  fx.output %r#0 : !image
}

// CHECK-LABEL: fx.graph private @lowered
// CHECK-NEXT: device.cast {{.*}} -> tensor<8x8xf32>
// CHECK-NEXT: device.reduce "add" %{{.*}} axes [1]
fx.graph @reduction(%x: !half) -> tensor<8x1xbf16> {
  %r = fx.call_function "aten.sum.dim_IntList"(%x, [-1], true) : (!half) -> tensor<8x1xbf16>
  fx.output %r : tensor<8x1xbf16>
}

// CHECK-LABEL: fx.graph private @lowered
// CHECK: device.gather %arg0, %arg1 axes [0]
fx.graph @indexing(%table: !m, %ids: tensor<3xi64>) -> tensor<3x8xf32> {
  %r = fx.call_function "aten.embedding.default"(%table, %ids) : (!m, tensor<3xi64>) -> tensor<3x8xf32>
  fx.output %r : tensor<3x8xf32>
}

// A small piece is scattered, which a target can do in place.
// CHECK-LABEL: fx.graph private @lowered
// CHECK: device.scatter "set" %arg0
fx.graph @joining(%x: !m, %row: tensor<8xf32>) -> !m {
  %r = fx.call_function "aten.select_scatter.default"(%x, %row, 0, -1) : (!m, tensor<8xf32>) -> !m
  fx.output %r : !m
}

// CHECK-LABEL: fx.graph private @lowered
// CHECK-NEXT: device.argsort %arg0 axis 1 descending true
// CHECK-NEXT: device.slice
// CHECK-NEXT: fx.output
fx.graph @sorting(%x: !m) -> tensor<4x2xi64> {
  %r:2 = fx.call_function "aten.topk.default"(%x, 2) : (!m) -> (tensor<4x2xf32>, tensor<4x2xi64>)
  fx.output %r#1 : tensor<4x2xi64>
}

// An axis that keeps its extent is left alone.
// CHECK-LABEL: fx.graph private @lowered
// CHECK: device.gather %arg0, %{{.*}} axes [3]
// CHECK-NOT: device.gather
fx.graph @resampling(%x: !image) -> tensor<1x4x8x16xf32> {
  %r = fx.call_function "aten.upsample_nearest2d.default"(%x, [8, 16]) : (!image) -> tensor<1x4x8x16xf32>
  fx.output %r : tensor<1x4x8x16xf32>
}

// CHECK-LABEL: fx.graph private @lowered
// CHECK-NEXT: device.iota axis 0
// CHECK-NEXT: fx.output
fx.graph @creation() -> tensor<8xi64> {
  %r = fx.call_function "aten.arange.default"(8, device = device("cpu"), pin_memory = false) : () -> tensor<8xi64>
  fx.output %r : tensor<8xi64>
}

// A position from the end becomes a size expression.
// CHECK-LABEL: fx.graph private @lowered
// CHECK-NEXT: device.slice %arg0 starts ["max(0, s0 - 1)"] steps [1]
fx.graph @views(%x: !any) -> tensor<f32> {
  %last = fx.call_function "aten.select.int"(%x, 0, -1) : (!any) -> tensor<f32>
  fx.output %last : tensor<f32>
}
