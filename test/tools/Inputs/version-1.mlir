// A sample of format version 1. This file and its bytecode never change.
module attributes {fx.version = #fx.version<1>} {
  fx.graph @forward(%x: tensor<?x4xf32, #fx.sizes<"s0">>, %w: tensor<4x4xf32> {fx.name = "w", fx.weight}, %n: !fx.size<"s0">) -> tensor<?x4xf32, #fx.sizes<"s0">> {
    %b = fx.get_attr "head.bias" : tensor<4xf32>
    %t = fx.call_function "aten.t.default"(%w) {fx.id = 0, fx.strides = [[1, 4]], fx.views = [0]} : (tensor<4x4xf32>) -> tensor<4x4xf32>
    %y = fx.call_function "aten.addmm.default"(%b, %x, %t, alpha = 0.5) {fx.id = 1, fx.modules = [["head", "pkg.Head"]]} : (tensor<4xf32>, tensor<?x4xf32, #fx.sizes<"s0">>, tensor<4x4xf32>) -> tensor<?x4xf32, #fx.sizes<"s0">> loc("model.py":41:0)
    %z = fx.annotate {placement = "host", stream = 1} (%a = %y : tensor<?x4xf32, #fx.sizes<"s0">>) -> tensor<?x4xf32, #fx.sizes<"s0">> {
      %s = fx.call_method "to"(%a, dtype("float32"), copy = true) : (tensor<?x4xf32, #fx.sizes<"s0">>) -> tensor<?x4xf32, #fx.sizes<"s0">>
      fx.yield %s : tensor<?x4xf32, #fx.sizes<"s0">>
    }
    %r = fx.call_module "act"(%z) {fx.body = @act, fx.class = "pkg.Act"} : (tensor<?x4xf32, #fx.sizes<"s0">>) -> tensor<?x4xf32, #fx.sizes<"s0">>
    fx.output(tuple(%r, none)) : tensor<?x4xf32, #fx.sizes<"s0">>
  }
  fx.graph private @act(%x: tensor<?x4xf32, #fx.sizes<"s0">>) -> tensor<?x4xf32, #fx.sizes<"s0">> {
    %0 = device.tanh %x : tensor<?x4xf32, #fx.sizes<"s0">>
    fx.output %0 : tensor<?x4xf32, #fx.sizes<"s0">>
  }
}
