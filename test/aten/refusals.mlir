// RUN: fx-opt %s --fx-lower | FileCheck %s

// A call that its rule cannot take stays on the host, with the reason.

!v = tensor<4xf32>
!m = tensor<4x4xf32>
!i = tensor<4xi64>
!b = tensor<4xi1>
!d = tensor<4xf64>
!half = tensor<1x4x4x2xbf16>
!image = tensor<1x4x4x4xf32>
!bytes = tensor<1x4x4x4xui8>
!any = tensor<?xf32, #fx.sizes<"s0">>
!heads = tensor<1x4x4x?xf32, #fx.sizes<"s0">>
!n = !fx.size<"s0">
!o = !fx.object
!none = tensor<0xi64>
!c = tensor<4xcomplex<f32>>

// CHECK-LABEL: @arguments
fx.graph @arguments(%v: !v, %o: !o, %n: !n, %image: !image, %m: !m, %i: !i) -> (!v, !v, !v, !v, !v, !v, !v, !v, !image, !image, !i, !v, !m, !v, !v) {
  // CHECK-NEXT: fx.reason = "it lacks the argument 'other'"
  %0 = fx.call_function "aten.add.Tensor"(%v) : (!v) -> !v
  // CHECK-NEXT: fx.reason = "it has too many arguments"
  %1 = fx.call_function "aten.sin.default"(%v, 1) : (!v) -> !v
  // CHECK-NEXT: fx.reason = "the device does not support its argument 'pin_memory'"
  %2 = fx.call_function "aten._to_copy.default"(%v, pin_memory = true) : (!v) -> !v
  // CHECK-NEXT: fx.reason = "its argument 'other' is not a tensor or a real number"
  %3 = fx.call_function "aten.mul.Tensor"(%v, "two") : (!v) -> !v
  // CHECK-NEXT: fx.reason = "its argument 'other' is not a tensor, a size or a number that is known when compiling"
  %4 = fx.call_function "aten.mul.Tensor"(%v, %o) : (!v, !o) -> !v
  // CHECK-NEXT: fx.reason = "its argument 'self' is not a tensor"
  %5 = fx.call_function "aten.relu.default"(1) : () -> !v
  // CHECK-NEXT: fx.reason = "its argument 'dim' is not an integer"
  %6 = fx.call_function "aten.cumsum.default"(%v, 0.5) : (!v) -> !v
  // CHECK-NEXT: fx.reason = "its argument 'dim' is not known when compiling"
  %7 = fx.call_function "aten.cumsum.default"(%v, %n) : (!v, !n) -> !v
  // CHECK-NEXT: fx.reason = "its argument 'kernel_size' is not a list of the right length"
  %8 = fx.call_function "aten.avg_pool2d.default"(%image, [1, 1, 1]) : (!image) -> !image
  // CHECK-NEXT: fx.reason = "its argument 'kernel_size' is not within 32 bits"
  %9 = fx.call_function "aten.avg_pool2d.default"(%image, [4294967296]) : (!image) -> !image
  // CHECK-NEXT: fx.reason = "1e+30 does not fit an integer"
  %10 = fx.call_function "aten.full.default"([4], 1.0e+30) : () -> !i
  // CHECK-NEXT: fx.reason = "it joins something that is no tensor"
  %11 = fx.call_function "aten.cat.default"([%v, none]) : (!v) -> !v
  // CHECK-NEXT: fx.reason = "it needs a shift for each axis"
  %12 = fx.call_function "aten.roll.default"(%m, [1, 1], [0]) : (!m) -> !m
  // CHECK-NEXT: fx.reason = "it has no index"
  %13 = fx.call_function "aten.index.Tensor"(%v, [none]) : (!v) -> !v
  // CHECK-NEXT: fx.reason = "its reduction is unknown"
  %14 = fx.call_function "aten.scatter.reduce"(%v, 0, %i, %v, reduce = "median") : (!v, !i, !v) -> !v
  fx.output %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14 : !v, !v, !v, !v, !v, !v, !v, !v, !image, !image, !i, !v, !m, !v, !v
}

// CHECK-LABEL: @shapes
fx.graph @shapes(%c: !c, %v: !v, %m: !m, %image: !image, %i: !i, %none: !none) -> (!v, !v, !m, !m, !v, !m, !m, !image, !v, tensor<0x4xf32>, tensor<i64>) {
  // CHECK-NEXT: fx.reason = "the device cannot hold tensor<4xcomplex<f32>>"
  %0 = fx.call_function "aten.abs.default"(%c) : (!c) -> !v
  // CHECK-NEXT: fx.reason = "axis 1 is out of range for rank 1"
  %1 = fx.call_function "aten.cumsum.default"(%v, 1) : (!v) -> !v
  // CHECK-NEXT: fx.reason = "the shapes of its arguments and results do not fit together"
  %2 = fx.call_function "aten.sin.default"(%v) : (!v) -> !m
  // CHECK-NEXT: fx.reason = "its arguments do not fit: device.reshape changes the number of elements"
  %3 = fx.call_function "aten.view.default"(%v, [4, 4]) : (!v) -> !m
  // CHECK-NEXT: fx.reason = "rank 2 does not broadcast to rank 1"
  %4 = fx.call_function "aten.expand.default"(%m, [4]) : (!m) -> !v
  // CHECK-NEXT: fx.reason = "its weight has no spatial axis"
  %5 = fx.call_function "aten.convolution.default"(%m, %m, none, [1], [0], [1], false, [0], 1) : (!m, !m) -> !m
  // CHECK-NEXT: fx.reason = "its result has another rank than its input"
  %6 = fx.call_function "aten.avg_pool2d.default"(%image, [1]) : (!image) -> !m
  // CHECK-NEXT: fx.reason = "it needs an output size for each spatial axis"
  %7 = fx.call_function "aten.upsample_nearest2d.default"(%image, [4]) : (!image) -> !image
  // CHECK-NEXT: fx.reason = "it needs a stride for each axis"
  %8 = fx.call_function "aten.as_strided.default"(%v, [4], [1, 1]) : (!v) -> !v
  // CHECK-NEXT: fx.reason = "it has no bags"
  %9:4 = fx.call_function "aten._embedding_bag.default"(%m, %i, %none) : (!m, !i, !none) -> (tensor<0x4xf32>, !i, !i, !i)
  // CHECK-NEXT: fx.reason = "its input is empty"
  %10 = fx.call_function "aten.median.default"(%none) : (!none) -> tensor<i64>
  fx.output %0, %1, %2, %3, %4, %5, %6, %7, %8, %9#0, %10 : !v, !v, !m, !m, !v, !m, !m, !image, !v, tensor<0x4xf32>, tensor<i64>
}

// CHECK-LABEL: @limits
fx.graph @limits(%v: !v, %b: !b, %i: !i, %image: !image, %m: !m) -> (!v, !v, !i, !v, !image, !m, !i, !v) {
  // CHECK-NEXT: fx.reason = "how many elements its mask selects depends on data"
  %0 = fx.call_function "aten.index.Tensor"(%v, [%b]) : (!v, !b) -> !v
  // CHECK-NEXT: fx.reason = "it may reach storage outside its input"
  %1 = fx.call_function "aten.as_strided.default"(%v, [4], [2]) : (!v) -> !v
  // CHECK-NEXT: fx.reason = "it raises integers to a negative power"
  %2 = fx.call_function "aten.pow.Tensor_Scalar"(%i, -1) : (!i) -> !i
  // CHECK-NEXT: fx.reason = "it draws random numbers"
  %3:2 = fx.call_function "aten.native_dropout.default"(%v, 0.5, true) : (!v) -> (!v, !b)
  // CHECK-NEXT: fx.reason = "it draws random numbers"
  %4:2 = fx.call_function "aten._scaled_dot_product_flash_attention_for_cpu.default"(%image, %image, %image, 0.1) : (!image, !image, !image) -> (!image, tensor<1x4x4xf32>)
  // CHECK-NEXT: fx.reason = "it updates its running statistics in place"
  %5:3 = fx.call_function "aten.native_batch_norm.default"(%m, none, none, %v, %v, true, 0.1, 0.1) : (!m, !v, !v) -> (!m, !v, !v)
  // CHECK-NEXT: fx.reason = "the device does not compute its result 1"
  %6:4 = fx.call_function "aten._embedding_bag.default"(%m, %i, %i) : (!m, !i, !i) -> (!m, !i, !i, !i)
  // CHECK-NEXT: fx.reason = "it has no given range, or counts in a half float"
  %7 = fx.call_function "aten.histc.default"(%v, 4) : (!v) -> !v
  fx.output %0, %1, %2, %3#0, %4#0, %5#0, %6#1, %7 : !v, !v, !i, !v, !image, !m, !i, !v
}

// CHECK-LABEL: @dtypes
fx.graph @dtypes(%d: !d, %i: !i, %bytes: !bytes, %half: !half) -> (!d, !i, !bytes, !bytes, tensor<1x4x4x4xbf16>) {
  // CHECK-NEXT: fx.reason = "the device has it only to the precision of f32"
  %0 = fx.call_function "aten.lgamma.default"(%d) : (!d) -> !d
  // CHECK-NEXT: fx.reason = "the device may give other indices of equal elements than PyTorch"
  %1:2 = fx.call_function "aten.topk.default"(%i, 4) : (!i) -> (!i, !i)
  // CHECK-NEXT: fx.reason = "it interpolates integers"
  %2 = fx.call_function "aten.upsample_bilinear2d.default"(%bytes, [4, 4], false) : (!bytes) -> !bytes
  // CHECK-NEXT: fx.reason = "it does not interpolate images of floats"
  %3 = fx.call_function "aten._upsample_bilinear2d_aa.default"(%bytes, [4, 4], false) : (!bytes) -> !bytes
  // CHECK-NEXT: fx.reason = "PyTorch rounds its positions to half floats"
  %4 = fx.call_function "aten.grid_sampler_2d.default"(%half, %half, 0, 0, false) : (!half, !half) -> tensor<1x4x4x4xbf16>
  fx.output %0, %1#1, %2, %3, %4 : !d, !i, !bytes, !bytes, tensor<1x4x4x4xbf16>
}

// CHECK-LABEL: @symbolic_sizes
fx.graph @symbolic_sizes(%any: !any, %v: !v, %image: !image, %heads: !heads) -> (!any, !i, !heads) {
  // CHECK-NEXT: fx.reason = "the length of its axis is not known when compiling"
  %0 = fx.call_function "aten.logcumsumexp.default"(%any, 0) : (!any) -> !any
  // CHECK-NEXT: fx.reason = "the length of its sorted sequence is not known when compiling"
  %1 = fx.call_function "aten.bucketize.Tensor"(%v, %any) : (!v, !any) -> !i
  // CHECK-NEXT: fx.reason = "the size of its kernel is not known when compiling"
  %2 = fx.call_function "aten.convolution.default"(%image, %heads, none, [1], [0], [1], true, [0], 1) : (!image, !heads) -> !heads
  fx.output %0, %1, %2 : !any, !i, !heads
}
