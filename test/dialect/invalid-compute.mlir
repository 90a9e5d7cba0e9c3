// RUN: fx-opt %s --split-input-file --verify-diagnostics

fx.graph @f(%bare: tensor<?xf32>) {
  // expected-error @below {{needs tensors of a device dtype, with an expression for each dynamic size}}
  %0 = device.exp %bare : tensor<?xf32>
  fx.output
}

// -----

fx.graph @f(%i: tensor<4xi64>) {
  // expected-error @below {{needs floats}}
  %0 = device.exp %i : tensor<4xi64>
  fx.output
}

// -----

fx.graph @f(%v: tensor<4xf32>) {
  // expected-error @below {{needs integers or bools}}
  %0 = device.not %v : tensor<4xf32>
  fx.output
}

// -----

fx.graph @f(%b: tensor<4xi1>) {
  // expected-error @below {{needs integers}}
  %0 = device.shl %b, %b : tensor<4xi1>
  fx.output
}

// -----

fx.graph @f(%b: tensor<4xi1>) {
  // expected-error @below {{needs numbers, not bools}}
  %0 = device.add %b, %b : tensor<4xi1>
  fx.output
}

// -----

fx.graph @f(%v: tensor<4xf32>, %i: tensor<4xi64>) {
  // expected-error @below {{needs operands of one type}}
  %0 = device.compare "eq" %v, %i : (tensor<4xf32>, tensor<4xi64>) -> tensor<4xi1>
  fx.output
}

// -----

fx.graph @f(%v: tensor<4xf32>) {
  // expected-error @below {{has an unknown predicate}}
  %0 = device.compare "same" %v, %v : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  fx.output
}

// -----

fx.graph @f(%v: tensor<4xf32>) {
  // expected-error @below {{should have the result type tensor<4xi1>}}
  %0 = device.compare "eq" %v, %v : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  fx.output
}

// -----

fx.graph @f(%v: tensor<4xf32>) {
  // expected-error @below {{needs a condition of bools in the shape of the choices}}
  %0 = device.select %v, %v, %v : (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  fx.output
}

// -----

fx.graph @f(%b: tensor<4xi1>, %v: tensor<4xf32>, %i: tensor<4xi64>) {
  // expected-error @below {{needs choices of one type}}
  %0 = device.select %b, %v, %i : (tensor<4xi1>, tensor<4xf32>, tensor<4xi64>) -> tensor<4xf32>
  fx.output
}

// -----

fx.graph @f() {
  // expected-error @below {{needs a bool, an integer or a float, as suits its dtype}}
  %0 = device.constant(1) : tensor<4xf32>
  fx.output
}

// -----

fx.graph @f() {
  // expected-error @below {{needs dense elements of its result's type}}
  %0 = device.constant(dense<1> : tensor<4xi64>) : tensor<4xf32>
  fx.output
}

// -----

fx.graph @f() {
  // expected-error @below {{needs exactly one size}}
  %0 = device.size [1, 2] : tensor<i64>
  fx.output
}

// -----

fx.graph @f() {
  // expected-error @below {{has a malformed size expression}}
  %0 = device.size ["s0 +"] : tensor<i64>
  fx.output
}

// -----

fx.graph @f() {
  // expected-error @below {{has no such axis}}
  %0 = device.iota axis 1 : tensor<4xi64>
  fx.output
}

// -----

fx.graph @f() {
  // expected-error @below {{has more than 63 axes}}
  %0 = device.iota axis 0 : tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xi64>
  fx.output
}

// -----

fx.graph @f(%v: tensor<4xf32>) {
  // expected-error @below {{changes the number of elements}}
  %0 = device.reshape %v : (tensor<4xf32>) -> tensor<4x4xf32>
  fx.output
}

// -----

fx.graph @f(%m: tensor<4x4xf32>) {
  // expected-error @below {{needs a permutation of the input's axes}}
  %0 = device.transpose %m permutation [0, 0] : (tensor<4x4xf32>) -> tensor<4x4xf32>
  fx.output
}

// -----

fx.graph @f(%v: tensor<4xf32>) {
  // expected-error @below {{needs a result axis for each input axis}}
  %0 = device.broadcast %v axes [0, 1] : (tensor<4xf32>) -> tensor<4x4xf32>
  fx.output
}

// -----

fx.graph @f(%v: tensor<4xf32>) {
  // expected-error @below {{can stretch only an extent of 1}}
  %0 = device.broadcast %v axes [0] : (tensor<4xf32>) -> tensor<8xf32>
  fx.output
}

// -----

fx.graph @f(%m: tensor<4x4xf32>) {
  // expected-error @below {{needs a start, a step and a result axis for each input axis}}
  %0 = device.slice %m starts [0] steps [1] : (tensor<4x4xf32>) -> tensor<4x4xf32>
  fx.output
}

// -----

fx.graph @f(%v: tensor<4xf32>) {
  // expected-error @below {{has a step of zero}}
  %0 = device.slice %v starts [0] steps [0] : (tensor<4xf32>) -> tensor<4xf32>
  fx.output
}

// -----

fx.graph @f(%v: tensor<4xf32>) {
  // expected-error @below {{reads outside its input}}
  %0 = device.slice %v starts [1] steps [1] : (tensor<4xf32>) -> tensor<4xf32>
  fx.output
}

// -----

fx.graph @f(%v: tensor<4xf32>) {
  // expected-error @below {{needs inputs that have its axis}}
  %0 = device.concat %v axis 1 : (tensor<4xf32>) -> tensor<4xf32>
  fx.output
}

// -----

fx.graph @f(%v: tensor<4xf32>, %m: tensor<4x4xf32>) {
  // expected-error @below {{needs inputs that differ only along its axis}}
  %0 = device.concat %v, %m axis 0 : (tensor<4xf32>, tensor<4x4xf32>) -> tensor<8xf32>
  fx.output
}

// -----

fx.graph @f(%v: tensor<4xf32>) {
  // expected-error @below {{needs a value of rank 0 in the input's dtype}}
  %0 = device.pad %v, %v low [0] dilations [1] : (tensor<4xf32>, tensor<4xf32>) -> tensor<8xf32>
  fx.output
}

// -----

fx.graph @f(%v: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @below {{needs a low side, a positive dilation and a result axis for each input axis}}
  %0 = device.pad %v, %s low [0] dilations [0] : (tensor<4xf32>, tensor<f32>) -> tensor<8xf32>
  fx.output
}

// -----

fx.graph @f(%v: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @below {{puts elements outside its result}}
  %0 = device.pad %v, %s low [5] dilations [1] : (tensor<4xf32>, tensor<f32>) -> tensor<8xf32>
  fx.output
}

// -----

fx.graph @f(%m: tensor<4x4xf32>, %i: tensor<4xi64>) {
  // expected-error @below {{needs an axis of the input for each of one or more index tensors}}
  %0 = device.gather %m, %i axes [0, 1] : (tensor<4x4xf32>, tensor<4xi64>) -> tensor<4xf32>
  fx.output
}

// -----

fx.graph @f(%v: tensor<4xf32>) {
  // expected-error @below {{needs i64 index tensors of one shape}}
  %0 = device.gather %v, %v axes [0] : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  fx.output
}

// -----

fx.graph @f(%m: tensor<4x4xf32>, %v: tensor<4xf32>, %i: tensor<4xi64>) {
  // expected-error @below {{needs updates of the type that a gather would give}}
  %0 = device.scatter "set" %m, %v, %i axes [0] : (tensor<4x4xf32>, tensor<4xf32>, tensor<4xi64>) -> tensor<4x4xf32>
  fx.output
}

// -----

fx.graph @f(%m: tensor<4x4xf32>) {
  // expected-error @below {{needs axes that exist and ascend}}
  %0 = device.reduce "add" %m axes [1, 0] : (tensor<4x4xf32>) -> tensor<f32>
  fx.output
}

// -----

fx.graph @f(%v: tensor<4xf32>) {
  // expected-error @below {{has no such axis}}
  %0 = device.reduce "add" %v axes [1] : (tensor<4xf32>) -> tensor<f32>
  fx.output
}

// -----

fx.graph @f(%v: tensor<4xf32>) {
  // expected-error @below {{has an unknown combine}}
  %0 = device.reduce "mean" %v axes [0] : (tensor<4xf32>) -> tensor<f32>
  fx.output
}

// -----

fx.graph @f(%b: tensor<4xi1>) {
  // expected-error @below {{cannot combine bools by add, mul, max or min}}
  %0 = device.scan "add" %b axis 0 : (tensor<4xi1>) -> tensor<4xi1>
  fx.output
}

// -----

fx.graph @f(%i: tensor<4xi64>) {
  // expected-error @below {{cannot combine these by and or or}}
  %0 = device.scan "or" %i axis 0 : (tensor<4xi64>) -> tensor<4xi64>
  fx.output
}

// -----

fx.graph @f(%v: tensor<4xf32>) {
  // expected-error @below {{needs a positive window, stride and dilation, and a low side, for each axis}}
  %0 = device.window_reduce "max" %v window [0] strides [1] dilations [1] low [0] : (tensor<4xf32>) -> tensor<4xf32>
  fx.output
}

// -----

fx.graph @f(%m: tensor<4x4xf32>, %v: tensor<4xf32>) {
  // expected-error @below {{needs shapes [B..., M, K] and [B..., K, N]}}
  %0 = device.matmul %m, %v : (tensor<4x4xf32>, tensor<4xf32>) -> tensor<4xf32>
  fx.output
}

// -----

fx.graph @f(%image: tensor<1x4x4x4xf32>, %bytes: tensor<1x4x4x4xui8>) {
  // expected-error @below {{needs operands of one numeric dtype}}
  %0 = device.matmul %image, %bytes : (tensor<1x4x4x4xf32>, tensor<1x4x4x4xui8>) -> tensor<1x4x4x4xf32>
  fx.output
}

// -----

fx.graph @f(%m: tensor<4x4xf32>) {
  // expected-error @below {{needs an input, a weight and a result with the same 1 to 3 spatial axes}}
  %0 = device.conv %m, %m strides [1] dilations [1] low [0] groups 1 : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  fx.output
}

// -----

fx.graph @f(%image: tensor<1x4x4x4xf32>) {
  // expected-error @below {{needs a positive stride and dilation, and a low side, for each spatial axis}}
  %0 = device.conv %image, %image strides [1] dilations [1] low [0] groups 1 : (tensor<1x4x4x4xf32>, tensor<1x4x4x4xf32>) -> tensor<1x4x4x4xf32>
  fx.output
}

// -----

fx.graph @f(%image: tensor<1x4x4x4xf32>) {
  // expected-error @below {{needs channels that divide into its groups}}
  %0 = device.conv %image, %image strides [1, 1] dilations [1, 1] low [0, 0] groups 2 : (tensor<1x4x4x4xf32>, tensor<1x4x4x4xf32>) -> tensor<1x4x4x4xf32>
  fx.output
}

// -----

fx.graph @f(%m: tensor<4x4xf32>, %w: tensor<8xf32>) {
  // expected-error @below {{needs parameters in the input's dtype and the shape of the axes they apply to}}
  %0 = device.rms_norm %m, %w epsilon 0.1 : (tensor<4x4xf32>, tensor<8xf32>) -> tensor<4x4xf32>
  fx.output
}

// -----

fx.graph @f(%m: tensor<4x4xf32>) {
  // expected-error @below {{needs floats of rank 4}}
  %0 = device.attention %m, %m, %m scale 1.0 causal false : (tensor<4x4xf32>, tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  fx.output
}

// -----

fx.graph @f(%image: tensor<1x4x4x4xf32>, %half: tensor<1x4x4x2xbf16>) {
  // expected-error @below {{needs [B, H, L, D], [B, G, S, D] and [B, G, S, E] of one dtype, where G divides H}}
  %0 = device.attention %image, %half, %half scale 1.0 causal false : (tensor<1x4x4x4xf32>, tensor<1x4x4x2xbf16>, tensor<1x4x4x2xbf16>) -> tensor<1x4x4x4xf32>
  fx.output
}

// -----

fx.graph @f(%image: tensor<1x4x4x4xf32>, %half: tensor<1x4x4x2xbf16>) {
  // expected-error @below {{needs a mask of shape [B, H, L, S]}}
  %0 = device.attention %image, %image, %image, %half scale 1.0 causal false : (tensor<1x4x4x4xf32>, tensor<1x4x4x4xf32>, tensor<1x4x4x4xf32>, tensor<1x4x4x2xbf16>) -> tensor<1x4x4x4xf32>
  fx.output
}

// -----

fx.graph @f() {
  // expected-error @below {{has a negative extent}}
  %0 = device.iota axis 0 : tensor<?xi64, #fx.sizes<"-s0 - 1">>
  fx.output
}
