include "dialect/Base.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Device_Dialect : Dialect {
  let name = "device";
  let cppNamespace = "::fxmlir::device";
  let summary = "Tensor computation on a device, and the steps that join it to the host";
  let description = [{
    Compute ops have one result, no implicit broadcasting or promotion, and no layout. Strides and
    aliasing exist only where a tensor crosses to or from the host. There are few primitives, so
    that a new target is small. A named op is there only if hardware has units for it, and each
    expands into primitives for targets that do not.
  }];
  let dependentDialects = ["::fxmlir::FxDialect"];
}

defvar InGraph = HasParent<"::fxmlir::GraphOp">;

def Device_LaunchOp
    : VerifiedInC<Device_Dialect, "launch", "fxVerifyLaunch", [IsolatedFromAbove, InGraph]> {
  let summary = "Device ops and claimed calls that the target compiles as one unit";
  let description = [{
    Its tensors come from `device.to_device` or from earlier launches, and each result is a tensor
    of its own. `fx.ids` lists the `fx.id` of each call that it runs.

    ```mlir
    %r = device.launch (%a = %d : tensor<4xf32>) -> tensor<4xf32> {
      %s = device.sin %a : tensor<4xf32>
      fx.yield %s : tensor<4xf32>
    }
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$inputs, OptionalAttr<ArrayAttr>:$fx_ids);
  let results = (outs Variadic<AnyType>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    custom<IsolatedRegion>($inputs, type($inputs), type($outputs), $body) attr-dict-with-keyword
  }];
}

def Device_HostCallOp
    : RefersToGraphs<Device_Dialect, "host_call", "fxVerifyHostCall", [InGraph]> {
  let summary = "Runs a private graph on the host";
  let description = [{
    The results of a `constant` call are reused until the contents of an operand change.

    ```mlir
    %r = device.host_call @forward_host_0(%x) : (tensor<4xf32>) -> tensor<4xf32>
    ```
  }];
  let arguments = (ins UnitAttr:$constant, FlatSymbolRefAttr:$callee, Variadic<AnyType>:$inputs);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = [{
    (`constant` $constant^)? $callee `(` $inputs `)` attr-dict
    `:` functional-type($inputs, $outputs)
  }];
}

def Device_ToDeviceOp : VerifiedInC<Device_Dialect, "to_device", "fxVerifyToDevice",
    [InGraph, AllTypesMatch<["input", "result"]>]> {
  let summary = "The present contents of a host tensor, for launches to read";
  let description = [{
    A device that shares the host's memory reads the tensor where it lies.

    ```mlir
    %d = device.to_device %x : tensor<4xf32>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$input);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

def Device_ToHostOp : VerifiedInC<Device_Dialect, "to_host", "fxVerifyToHost",
    [InGraph, AllTypesMatch<["input", "result"]>,
     OptionalTypesMatchWith<"`into` has the input's type", "input", "into", "$_self">]> {
  let summary = "A launch's result, as a host tensor";
  let description = [{
    The result is fresh and has the given `fx.strides`. With `into`, the elements are written to
    that host tensor, which is then the result.

    ```mlir
    %h = device.to_host %r {fx.strides = [[1, 8]]} : tensor<8x4xf32>
    %k = device.to_host %s into %cache : tensor<8x4xf32>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$input, Optional<AnyRankedTensor>:$into);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$input (`into` $into^)? attr-dict `:` type($input)";
}

include "dialect/DeviceCompute.td"
