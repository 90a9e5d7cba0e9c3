include "dialect/Base.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/TensorEncoding.td"
include "mlir/Interfaces/FunctionInterfaces.td"

def Fx_Dialect : Dialect {
  let name = "fx";
  let cppNamespace = "::fxmlir";
  let summary = "A PyTorch FX graph";
  let description = [{
    Each op mirrors one kind of FX node. Calls are generic: there is no op for each ATen operator,
    so any graph can be imported, and a new PyTorch needs no new dialect. `getitem` is not needed
    for a call's tensors, because a call has one result for each.

    Calls declare no memory effects to MLIR, so its passes neither merge nor erase them. Two equal
    calls give two tensors, and a caller can tell.
  }];
  let hasOperationAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

def Fx_ObjectType : TypeDef<Fx_Dialect, "Object"> {
  let mnemonic = "object";
  let summary = "A Python value that is neither a dense tensor nor a symbolic integer";
}

def Fx_SizeType : TypeDef<Fx_Dialect, "Size"> {
  let mnemonic = "size";
  let summary = "A symbolic integer, and the expression that gives its value";
  let parameters = (ins "::mlir::StringAttr":$expression);
  let assemblyFormat = "`<` custom<Size>($expression) `>`";
}

def Fx_SizesAttr
    : AttrDef<Fx_Dialect, "Sizes", [DeclareAttrInterfaceMethods<VerifiableTensorEncoding>]> {
  let mnemonic = "sizes";
  let summary = "The encoding of a tensor type: an expression for each `?`";
  let parameters = (ins ArrayRefParameter<"::mlir::StringAttr">:$expressions);
  let assemblyFormat = "`<` custom<Sizes>($expressions) `>`";
}

def Fx_VersionAttr : AttrDef<Fx_Dialect, "Version"> {
  let mnemonic = "version";
  let summary = "The format of a module. A newer one is refused before its ops are read.";
  let parameters = (ins "unsigned":$number);
  let assemblyFormat = "`<` $number `>`";
  let genVerifyDecl = 1;
}

def Fx_GraphOp : VerifiedInC<Fx_Dialect, "graph", "fxVerifyGraph",
    [FunctionOpInterface, IsolatedFromAbove, HasParent<"::mlir::ModuleOp">]> {
  let summary = "A graph, whose arguments are its placeholders";
  let description = [{
    A public graph is a program. A private one is the body of a call, or runs on the host.

    ```mlir
    fx.graph @forward(%x: tensor<4xf32>, %w: tensor<4xf32> {fx.weight}) -> tensor<4xf32> {
      fx.output %x : tensor<4xf32>
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<FunctionType>:$function_type,
                       OptionalAttr<StrAttr>:$sym_visibility,
                       OptionalAttr<DictArrayAttr>:$arg_attrs,
                       OptionalAttr<DictArrayAttr>:$res_attrs);
  let regions = (region SizedRegion<1>:$body);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    ::llvm::ArrayRef<::mlir::Type> getArgumentTypes() { return getFunctionType().getInputs(); }
    ::llvm::ArrayRef<::mlir::Type> getResultTypes() { return getFunctionType().getResults(); }
    ::mlir::Region *getCallableRegion() { return &getBody(); }
  }];
}

def Fx_GetAttrOp : VerifiedInC<Fx_Dialect, "get_attr", "fxVerifyGetAttr"> {
  let summary = "An attribute of the root module, by its path";
  let description = [{
    A tensor counts as a weight.

    ```mlir
    %b = fx.get_attr "head.bias" : tensor<4xf32>
    ```
  }];
  let arguments = (ins StrAttr:$target);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$target attr-dict `:` type($result)";
}

// `fx.id` differs on every call. As a property it stays out of the call's dictionary, which MLIR
// uniques and keeps for ever: calls then share a few of those, whatever the passes add.
class Fx_CallOp<string mnemonic> : RefersToGraphs<Fx_Dialect, mnemonic, "fxVerifyCall"> {
  let arguments = (ins StrAttr:$target, Variadic<AnyType>:$inputs, ArrayAttr:$args,
                       OptionalAttr<StrArrayAttr>:$keywords, OptionalAttr<AnyAttr>:$fx_id);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = [{
    $target `` custom<Arguments>($inputs, $args, $keywords) `` custom<CallFacts>(attr-dict, $fx_id)
    `:` functional-type($inputs, $outputs)
  }];
  let useCustomPropertiesEncoding = 1;
  let extraClassDefinition = definitions # [{
    ::llvm::LogicalResult $cppClass::readProperties(::mlir::DialectBytecodeReader &reader,
                                                    ::mlir::OperationState &state) {
      return readCall(reader, state.getOrAddProperties<Properties>());
    }
    void $cppClass::writeProperties(::mlir::DialectBytecodeWriter &writer) {
      writeCall(writer, getProperties());
    }
  }];
}

def Fx_CallFunctionOp : Fx_CallOp<"call_function"> {
  let summary = "A call of an ATen operator or any other function";
  let description = [{
    Omitted arguments take ATen's defaults. A call is pure, and its results are fresh and
    contiguous, unless its attributes say otherwise.

    ```mlir
    %r = fx.call_function "aten.add.Tensor"(%x, 1.5, alpha = 2) : (tensor<4xf32>) -> tensor<4xf32>
    ```
  }];
}

def Fx_CallMethodOp : Fx_CallOp<"call_method"> {
  let summary = "A call of a method of its first argument";
  let description = [{
    ```mlir
    %r = fx.call_method "roll"(%x, [1]) : (tensor<4xf32>) -> tensor<4xf32>
    ```
  }];
}

def Fx_CallModuleOp : Fx_CallOp<"call_module"> {
  let summary = "A call of a submodule, by its path";
  let description = [{
    One that has an `fx.body` is inlined, unless a pass or the target claims it whole.

    ```mlir
    %r = fx.call_module "norm"(%x) {fx.class = "pkg.Norm"} : (tensor<4xf32>) -> tensor<4xf32>
    ```
  }];
}

def Fx_OutputOp : VerifiedInC<Fx_Dialect, "output", "fxVerifyOutput",
    [Terminator, HasParent<"GraphOp">]> {
  let summary = "The results of a graph";
  let description = [{
    In parentheses it takes the arguments of a call, which give the results a structure.

    ```mlir
    fx.output(tuple(%a, none, [%b])) : tensor<4xf32>, tensor<f32>
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$inputs, OptionalAttr<ArrayAttr>:$args,
                       OptionalAttr<StrArrayAttr>:$keywords);
  let assemblyFormat = [{
    `` custom<Outputs>($inputs, $args, $keywords) attr-dict (`:` type($inputs)^)?
  }];
}

def Fx_AnnotateOp : VerifiedInC<Fx_Dialect, "annotate", "fxVerifyAnnotate", [IsolatedFromAbove]> {
  let summary = "A region whose calls share an annotation";
  let description = [{
    `placement` is "host", "device" or "constant", and any other key is a hint. Nested annotations
    merge, and the innermost value of a key wins. The region is isolated, so that no pass pulls
    work out of it.

    ```mlir
    %z = fx.annotate {placement = "host"} (%a = %x : tensor<4xf32>) -> tensor<4xf32> {
      %s = fx.call_function "aten.sin.default"(%a) : (tensor<4xf32>) -> tensor<4xf32>
      fx.yield %s : tensor<4xf32>
    }
    ```
  }];
  let arguments = (ins DictionaryAttr:$annotation, Variadic<AnyType>:$inputs);
  let results = (outs Variadic<AnyType>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $annotation custom<IsolatedRegion>($inputs, type($inputs), type($outputs), $body)
    attr-dict-with-keyword
  }];
}

def Fx_YieldOp : Op<Fx_Dialect, "yield", [Terminator]> {
  let summary = "The results of an `fx.annotate` or a `device.launch`";
  let arguments = (ins Variadic<AnyType>:$inputs);
  let assemblyFormat = "attr-dict ($inputs^ `:` type($inputs))?";
}
