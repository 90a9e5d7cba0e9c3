// The primitives of the `device` dialect. Their types are checked in compute_types.c, and their
// meaning is what `convert-device-to-linalg` makes of them.

class Device_ComputeOp<string mnemonic, list<Trait> traits = []>
    : VerifiedInC<Device_Dialect, mnemonic, "fxVerifyComputeOp", traits # [Pure]> {
  let results = (outs AnyRankedTensor:$result);
  string types = " attr-dict `:` functional-type(operands, results)";
}

// Numbers, and size expressions as strings: `[0, "s0 - 1"]`.
def Device_Extents : TypedArrayAttrBase<AnyAttrOf<[I64Attr, StrAttr]>, "list of sizes">;

//===------------------------------------------------------------------------------------------===//
// Elementwise ops. One on f16 or bf16 computes in f32 and rounds once.
//===------------------------------------------------------------------------------------------===//

class Device_UnaryOp<string mnemonic, string meaning>
    : Device_ComputeOp<mnemonic, [AllTypesMatch<["input", "result"]>]> {
  let summary = meaning;
  let arguments = (ins AnyRankedTensor:$input);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

def Device_ExpOp : Device_UnaryOp<"exp", "e to the power of each float">;
def Device_Expm1Op : Device_UnaryOp<"expm1", "exp(x) - 1 of floats, accurate near 0">;
def Device_LogOp : Device_UnaryOp<"log", "Natural logarithm of floats">;
def Device_Log1pOp : Device_UnaryOp<"log1p", "log(1 + x) of floats, accurate near 0">;
def Device_SqrtOp : Device_UnaryOp<"sqrt", "Square root of floats">;
def Device_RsqrtOp : Device_UnaryOp<"rsqrt", "1 / sqrt(x) of floats">;
def Device_SinOp : Device_UnaryOp<"sin", "Sine of floats">;
def Device_CosOp : Device_UnaryOp<"cos", "Cosine of floats">;
def Device_TanOp : Device_UnaryOp<"tan", "Tangent of floats">;
def Device_AsinOp : Device_UnaryOp<"asin", "Inverse sine of floats">;
def Device_AcosOp : Device_UnaryOp<"acos", "Inverse cosine of floats">;
def Device_AtanOp : Device_UnaryOp<"atan", "Inverse tangent of floats">;
def Device_SinhOp : Device_UnaryOp<"sinh", "Hyperbolic sine of floats">;
def Device_CoshOp : Device_UnaryOp<"cosh", "Hyperbolic cosine of floats">;
def Device_TanhOp : Device_UnaryOp<"tanh", "Hyperbolic tangent of floats">;
def Device_AsinhOp : Device_UnaryOp<"asinh", "Inverse hyperbolic sine of floats">;
def Device_AcoshOp : Device_UnaryOp<"acosh", "Inverse hyperbolic cosine of floats">;
def Device_AtanhOp : Device_UnaryOp<"atanh", "Inverse hyperbolic tangent of floats">;
def Device_ErfOp : Device_UnaryOp<"erf", "Error function of floats">;
def Device_ErfcOp : Device_UnaryOp<"erfc", "1 - erf(x) of floats, accurate for large x">;
def Device_FloorOp : Device_UnaryOp<"floor", "Rounds floats down">;
def Device_CeilOp : Device_UnaryOp<"ceil", "Rounds floats up">;
def Device_RoundOp : Device_UnaryOp<"round", "Rounds floats to the nearest integer, half to even">;
def Device_TruncOp : Device_UnaryOp<"trunc", "Rounds floats towards zero">;
def Device_NegOp : Device_UnaryOp<"neg", "Negates numbers; integers wrap">;
def Device_AbsOp : Device_UnaryOp<"abs", "Absolute value of numbers; integers wrap">;
def Device_NotOp : Device_UnaryOp<"not", "Inverts the bits of integers or bools">;

class Device_BinaryOp<string mnemonic, string meaning>
    : Device_ComputeOp<mnemonic, [AllTypesMatch<["lhs", "rhs", "result"]>]> {
  let summary = meaning;
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($result)";
}

def Device_AddOp : Device_BinaryOp<"add", "Adds numbers; integers wrap">;
def Device_SubOp : Device_BinaryOp<"sub", "Subtracts numbers; integers wrap">;
def Device_MulOp : Device_BinaryOp<"mul", "Multiplies numbers; integers wrap">;
def Device_DivOp : Device_BinaryOp<"div", "Divides numbers"> {
  let description = "Integers round towards zero, a zero divisor raises, and MIN / -1 wraps.";
}
def Device_RemOp : Device_BinaryOp<"rem", "Remainder of numbers, with the sign of `lhs`"> {
  let description = "As C's `fmod` or `%`. A zero integer divisor raises, and MIN % -1 is 0.";
}
def Device_MaxOp : Device_BinaryOp<"max", "The larger of two numbers; NaN if either is">;
def Device_MinOp : Device_BinaryOp<"min", "The smaller of two numbers; NaN if either is">;
def Device_PowOp : Device_BinaryOp<"pow", "`lhs` to the power of `rhs`, for floats">;
def Device_Atan2Op : Device_BinaryOp<"atan2", "The angle of the point (`rhs`, `lhs`), for floats">;
def Device_CopysignOp : Device_BinaryOp<"copysign", "`lhs` with the sign of `rhs`, for floats">;
def Device_AndOp : Device_BinaryOp<"and", "Bitwise and of integers or bools">;
def Device_OrOp : Device_BinaryOp<"or", "Bitwise or of integers or bools">;
def Device_XorOp : Device_BinaryOp<"xor", "Bitwise exclusive or of integers or bools">;
def Device_ShlOp : Device_BinaryOp<"shl", "Shifts integers left"> {
  let description = "A count that is negative or not below the width gives 0.";
}
def Device_ShrOp : Device_BinaryOp<"shr", "Shifts integers right, keeping the sign"> {
  let description = "A count that is negative or not below the width shifts every bit out.";
}

def Device_CompareOp : Device_ComputeOp<"compare"> {
  let summary = "Compares elements, giving bools";
  let description = [{
    `predicate` is `eq`, `ne`, `lt`, `le`, `gt` or `ge`. Only `ne` holds for a NaN.
  }];
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs, StrAttr:$predicate);
  let assemblyFormat = "$predicate $lhs `,` $rhs" # types;
}

def Device_SelectOp : Device_ComputeOp<"select"> {
  let summary = "`lhs` where `condition` holds, otherwise `rhs`";
  let arguments = (ins AnyRankedTensor:$condition, AnyRankedTensor:$lhs, AnyRankedTensor:$rhs);
  let assemblyFormat = "operands" # types;
}

def Device_CastOp : Device_ComputeOp<"cast"> {
  let summary = "Converts elements to another dtype";
  let description = [{
    Anything but zero becomes true. A float becomes an integer by rounding towards zero to i64, and
    integers wrap to a narrower width. A float that i64 cannot hold gives an unspecified integer.
  }];
  let arguments = (ins AnyRankedTensor:$input);
  let assemblyFormat = "operands" # types;
}

//===------------------------------------------------------------------------------------------===//
// Sources
//===------------------------------------------------------------------------------------------===//

def Device_ConstantOp : Device_ComputeOp<"constant"> {
  let summary = "A tensor of known elements";
  let description = [{
    `value` is one bool, integer or float, as suits the dtype, which fills the result; or dense
    elements of the result's type.

    ```mlir
    %half = device.constant(0.5) : tensor<4x8xbf16>
    %table = device.constant(dense<[1, 2]> : tensor<2xi64>) : tensor<2xi64>
    ```
  }];
  let arguments = (ins AnyAttrOf<[BoolAttr, I64Attr, F64Attr, ElementsAttr]>:$value);
  let assemblyFormat = "`(` $value `)` attr-dict `:` type($result)";
}

def Device_SizeOp : Device_ComputeOp<"size"> {
  let summary = "The value of a size expression, as an i64 of rank 0";
  let description = [{
    ```mlir
    %last = device.size ["s0 - 1"] : tensor<i64>
    ```
  }];
  let arguments = (ins Device_Extents:$value);
  let assemblyFormat = "$value attr-dict `:` type($result)";
}

def Device_IotaOp : Device_ComputeOp<"iota"> {
  let summary = "Each element's own position along `axis`, as i64";
  let arguments = (ins I64Attr:$axis);
  let assemblyFormat = "`axis` $axis attr-dict `:` type($result)";
}

//===------------------------------------------------------------------------------------------===//
// Moving elements
//===------------------------------------------------------------------------------------------===//

def Device_ReshapeOp : Device_ComputeOp<"reshape"> {
  let summary = "The same elements in row-major order, in another shape";
  let arguments = (ins AnyRankedTensor:$input);
  let assemblyFormat = "operands" # types;
}

def Device_TransposeOp : Device_ComputeOp<"transpose"> {
  let summary = "Reorders axes: result axis i is input axis `permutation[i]`";
  let arguments = (ins AnyRankedTensor:$input, DenseI64ArrayAttr:$permutation);
  let assemblyFormat = "operands `permutation` $permutation" # types;
}

def Device_BroadcastOp : Device_ComputeOp<"broadcast"> {
  let summary = "Repeats a tensor along new axes and axes of extent 1";
  let description = "Input axis i becomes result axis `axes[i]`. `axes` ascends.";
  let arguments = (ins AnyRankedTensor:$input, DenseI64ArrayAttr:$axes);
  let assemblyFormat = "operands `axes` $axes" # types;
}

def Device_SliceOp : Device_ComputeOp<"slice"> {
  let summary = "`result[i] = input[starts + i * steps]`";
  let description = "A step may be negative, but not zero. Every position lies inside the input.";
  let arguments = (ins AnyRankedTensor:$input, Device_Extents:$starts, DenseI64ArrayAttr:$steps);
  let assemblyFormat = "operands `starts` $starts `steps` $steps" # types;
}

def Device_ConcatOp : Device_ComputeOp<"concat"> {
  let summary = "Joins tensors along `axis`";
  let arguments = (ins Variadic<AnyRankedTensor>:$inputs, I64Attr:$axis);
  let assemblyFormat = "operands `axis` $axis" # types;
}

def Device_PadOp : Device_ComputeOp<"pad"> {
  let summary = "`result[low + i * dilations] = input[i]`, and `value` elsewhere";
  let description = "`value` has rank 0. The result's shape holds all of the input.";
  let arguments = (ins AnyRankedTensor:$input, AnyRankedTensor:$value, Device_Extents:$low,
                       DenseI64ArrayAttr:$dilations);
  let assemblyFormat = "operands `low` $low `dilations` $dilations" # types;
}

def Device_GatherOp : Device_ComputeOp<"gather"> {
  let summary = "Reads at computed positions";
  let description = [{
    There is one i64 index tensor for each of `axes`, which ascends, and all have one shape. The
    result has that shape, followed by the input's other axes. An index outside `[0, extent)` raises.

    ```mlir
    %rows = device.gather %table, %ids axes [0] : (tensor<100x8xf32>, tensor<2x5xi64>) -> tensor<2x5x8xf32>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$input, Variadic<AnyRankedTensor>:$indices,
                       DenseI64ArrayAttr:$axes);
  let assemblyFormat = "operands `axes` $axes" # types;
}

def Device_ScatterOp : Device_ComputeOp<"scatter"> {
  let summary = "A copy of `input`, updated at computed positions";
  let description = [{
    `updates` has the shape that `gather` gives for the same `indices` and `axes`, and is applied in
    row-major order. `combine` is `set`, or for numbers `add`, `mul`, `max` or `min`. An index outside
    `[0, extent)` raises.
  }];
  let arguments = (ins AnyRankedTensor:$input, AnyRankedTensor:$updates,
                       Variadic<AnyRankedTensor>:$indices, DenseI64ArrayAttr:$axes, StrAttr:$combine);
  let assemblyFormat = "$combine operands `axes` $axes" # types;
}

//===------------------------------------------------------------------------------------------===//
// Combining elements
//===------------------------------------------------------------------------------------------===//

def Device_ReduceOp : Device_ComputeOp<"reduce"> {
  let summary = "Combines along `axes`, which ascends, and drops them";
  let description = [{
    `combine` is `add`, `mul`, `max` or `min` for numbers, and `and` or `or` for bools. It
    accumulates in the input's dtype, in any order. No elements give the identity.

    ```mlir
    %sums = device.reduce "add" %x axes [1] : (tensor<4x8xf32>) -> tensor<4xf32>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$input, DenseI64ArrayAttr:$axes, StrAttr:$combine);
  let assemblyFormat = "$combine operands `axes` $axes" # types;
}

def Device_ScanOp : Device_ComputeOp<"scan"> {
  let summary = "Combines each element with all before it along `axis`";
  let description = "`combine` is as for `reduce`.";
  let arguments = (ins AnyRankedTensor:$input, I64Attr:$axis, StrAttr:$combine);
  let assemblyFormat = "$combine operands `axis` $axis" # types;
}

def Device_WindowReduceOp : Device_ComputeOp<"window_reduce"> {
  let summary = "Combines the elements of a sliding window";
  let description = [{
    `result[i]` combines `input[i * strides + k * dilations - low]` for every `k` below `window`.
    Each list has one entry per axis. Positions outside the input are skipped. `combine` is as for
    `reduce`.
  }];
  let arguments = (ins AnyRankedTensor:$input, DenseI64ArrayAttr:$window, DenseI64ArrayAttr:$strides,
                       DenseI64ArrayAttr:$dilations, DenseI64ArrayAttr:$low, StrAttr:$combine);
  let assemblyFormat =
      "$combine operands `window` $window `strides` $strides `dilations` $dilations `low` $low" # types;
}

def Device_ArgsortOp : Device_ComputeOp<"argsort"> {
  let summary = "The positions that sort the input along `axis`, as i64";
  let description = "Equal elements keep their order in both directions. NaN is the largest value.";
  let arguments = (ins AnyRankedTensor:$input, I64Attr:$axis, BoolAttr:$descending);
  let assemblyFormat = "operands `axis` $axis `descending` $descending" # types;
}

def Device_MatmulOp : Device_ComputeOp<"matmul"> {
  let summary = "`[B..., M, K]` times `[B..., K, N]`";
  let description = [{
    The operands share a numeric dtype. The result's dtype is the accumulator: f32 for f16 and bf16,
    and otherwise that of the operands.
  }];
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs);
  let assemblyFormat = "operands" # types;
}

def Device_ConvOp : Device_ComputeOp<"conv"> {
  let summary = "Convolves `[N, C, S...]` with `[O, C / groups, K...]`, giving `[N, O, R...]`";
  let description = [{
    Each list has one entry for each of 1 to 3 spatial axes. Position `i` reads
    `input[i * strides + k * dilations - low]`, which is zero outside the input. Dtypes are as for
    `matmul`.
  }];
  let arguments = (ins AnyRankedTensor:$input, AnyRankedTensor:$weight, DenseI64ArrayAttr:$strides,
                       DenseI64ArrayAttr:$dilations, DenseI64ArrayAttr:$low, I64Attr:$groups);
  let assemblyFormat =
      "operands `strides` $strides `dilations` $dilations `low` $low `groups` $groups" # types;
}

//===------------------------------------------------------------------------------------------===//
// Named ops, on floats. A target that refuses one gets its expansion from expansions.c instead.
//===------------------------------------------------------------------------------------------===//

def Device_SigmoidOp : Device_UnaryOp<"sigmoid", "1 / (1 + exp(-x))">;
def Device_SiluOp : Device_UnaryOp<"silu", "x * sigmoid(x)">;

def Device_GeluOp : Device_ComputeOp<"gelu"> {
  let summary = "x times the normal distribution function at x";
  let description = "`approximate` chooses the formula with `tanh` over the one with `erf`.";
  let arguments = (ins AnyRankedTensor:$input, BoolAttr:$approximate);
  let assemblyFormat = "operands `approximate` $approximate" # types;
}

def Device_SoftmaxOp : Device_ComputeOp<"softmax"> {
  let summary = "exp(x), scaled to sum to 1 along `axis`";
  let arguments = (ins AnyRankedTensor:$input, I64Attr:$axis);
  let assemblyFormat = "operands `axis` $axis" # types;
}

def Device_LayerNormOp : Device_ComputeOp<"layer_norm"> {
  let summary = "`(input - mean) / sqrt(variance + epsilon) * weight + bias`";
  let description = [{
    The statistics are taken over the input's last axes, which are those of `weight` and `bias`.
  }];
  let arguments = (ins AnyRankedTensor:$input, AnyRankedTensor:$weight, AnyRankedTensor:$bias,
                       F64Attr:$epsilon);
  let assemblyFormat = "operands `epsilon` $epsilon" # types;
}

def Device_RmsNormOp : Device_ComputeOp<"rms_norm"> {
  let summary = "`input / sqrt(mean(input * input) + epsilon) * weight`";
  let description = "The mean is taken over the input's last axes, which are those of `weight`.";
  let arguments = (ins AnyRankedTensor:$input, AnyRankedTensor:$weight, F64Attr:$epsilon);
  let assemblyFormat = "operands `epsilon` $epsilon" # types;
}

def Device_BatchNormOp : Device_ComputeOp<"batch_norm"> {
  let summary = "`(input - mean) / sqrt(variance + epsilon) * weight + bias`, with given statistics";
  let description = "The other operands are vectors along the input's axis 1.";
  let arguments = (ins AnyRankedTensor:$input, AnyRankedTensor:$mean, AnyRankedTensor:$variance,
                       AnyRankedTensor:$weight, AnyRankedTensor:$bias, F64Attr:$epsilon);
  let assemblyFormat = "operands `epsilon` $epsilon" # types;
}

def Device_AttentionOp : Device_ComputeOp<"attention"> {
  let summary = "`softmax(scale * query @ key.T + mask) @ value`";
  let description = [{
    `query` is `[B, H, L, D]`, `key` `[B, G, S, D]`, `value` `[B, G, S, E]` and the result
    `[B, H, L, E]`, all of one dtype. Each of the `G` heads serves `H / G` neighbouring query heads.
    `mask` is `[B, H, L, S]`, of any float dtype. With `causal`, query `l` sees the keys up to `l`.
    A query that sees no key gives zeros.
  }];
  let arguments = (ins AnyRankedTensor:$query, AnyRankedTensor:$key, AnyRankedTensor:$value,
                       Optional<AnyRankedTensor>:$mask, F64Attr:$scale, BoolAttr:$causal);
  let assemblyFormat = "operands `scale` $scale `causal` $causal" # types;
}
