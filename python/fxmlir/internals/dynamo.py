"""What Dynamo traces, what it skips, and what it evaluates at once."""

import sys
from collections.abc import Callable
from types import CodeType, MethodType
from typing import Any, TypeVar

import torch
from torch import nn
from torch._compile import _disable_dynamo

Function = TypeVar("Function", bound=Callable[..., Any])


def constant_when_compiled(function: Function) -> Function:
    """`torch.compiler.assume_constant_result`, without importing Dynamo."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def never_compile(code: CodeType, *, nor_callees: bool = False) -> None:
    """Keeps Dynamo from compiling `code` as a frame."""
    from torch._dynamo.eval_frame import set_code_exec_strategy
    from torch._dynamo.types import FrameAction, FrameExecStrategy

    callees = FrameAction.SKIP if nor_callees else FrameAction.DEFAULT
    set_code_exec_strategy(code, FrameExecStrategy(FrameAction.SKIP, callees))


def trace_through_nested_regions(backend: Callable[..., Any]) -> None:
    """For `backend` alone, Dynamo now traces a `nested_compile_region` like any other function.

    It would share one graph among the calls, with the marks and module paths of the first.
    """
    from torch._dynamo.eval_frame import innermost_backend
    from torch._dynamo.variables.invoke_subgraph import InvokeSubgraphHigherOrderVariable as Region

    call_region = Region.call_function

    def call(region: Any, frame: Any, args: Any, kwargs: Any) -> Any:
        compiler = frame.output.compiler_fn and innermost_backend(frame.output.compiler_fn)
        if getattr(compiler, "compiler_fn", compiler) is backend:
            return args[0].call_function(frame, args[1:], kwargs)
        return call_region(region, frame, args, kwargs)

    Region.call_function = call  # type: ignore[method-assign, assignment]


def forget_signature(function: object) -> None:
    """PyTorch 2.15 remembers a function's parameters, even after its code is swapped."""
    if functions := sys.modules.get("torch._dynamo.variables.functions"):
        functions._spec_cache.pop(function, None)


def is_compiler_attribute(name: str) -> bool:
    """Whether a wrapper that copied this attribute would be bypassed by Dynamo."""
    return name.startswith(("_torchdynamo", "_dynamo"))


def uncompiled(module: nn.Module) -> nn.Module:
    """The module inside the result of `torch.compile(module)`, or else `module`."""
    inner = module._modules.get("_orig_mod")
    return module if inner is None else inner


@_disable_dynamo
def call_uncompiled(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls `function` so that Dynamo compiles none of its frames."""
    return function(*args, **kwargs)


@constant_when_compiled
def is_in_torch_compile() -> bool:
    """Whether this thread is compiling a frame, for a backend and not for export."""
    return torch._guards.CompileContext.try_get() is not None and not torch.compiler.is_exporting()


def at_compile_time(function: Callable[..., Any], values: list[object]) -> Any:
    """`function(*values)`. Dynamo calls it once, on the real objects, and guards on those.

    The result lives as long as the compiled code. A value made in compiled code breaks the graph.
    """
    if not torch.compiler.is_dynamo_compiling():
        return function(*values)
    result = None
    torch._dynamo.comptime.comptime(_evaluate_in_dynamo)
    return result


def _is_untouched_container(variable: Any) -> bool:
    return not variable.is_realized() and issubclass(variable.peek_type(), (list, dict, set))


def is_lasting_container(value: object) -> bool:
    """Whether Dynamo found this list, dict or set in an attribute, a global or a closure, and the
    compiled code has not looked into it."""
    result = False
    if torch.compiler.is_dynamo_compiling():
        torch._dynamo.comptime.comptime(_judge_container_in_dynamo)
    return result


def _judge_container_in_dynamo(context: Any) -> None:
    from torch._dynamo.source import AttrSource, GlobalSource
    from torch._dynamo.variables import ConstantVariable

    local = context._i_will_not_complain_if_bc_breaks_InstructionTranslator().symbolic_locals
    if _is_untouched_container(local["value"]):
        source = local["value"].original_source()
        is_cell = getattr(source, "is_derefed_cell_contents", False)
        lasts = is_cell or isinstance(source, (AttrSource, GlobalSource))
        local["result"] = ConstantVariable.create(lasts)


def _evaluate_in_dynamo(context: Any) -> None:
    from torch._dynamo.guards import GuardBuilder, install_guard
    from torch._dynamo.source import ConstantSource, GlobalSource
    from torch._dynamo.variables.tensor import SymNodeVariable
    from torch._dynamo.variables.user_defined import UserDefinedObjectVariable

    def real(lazy: Any) -> object:
        if _is_untouched_container(lazy):
            install_guard(lazy.original_source().make_guard(GuardBuilder.ID_MATCH))
            return lazy.peek_value()
        variable = lazy.realize()
        if isinstance(variable, SymNodeVariable):
            return variable.evaluate_expr()
        if variable.source and not isinstance(variable.source, ConstantSource):
            value = frame.output.resolve_source_value(variable.source)
            if not isinstance(value, (int, float, complex, str, bytes, MethodType, type(None))):
                install_guard(variable.source.make_guard(GuardBuilder.ID_MATCH))
            return value
        if not variable.is_python_constant():
            kind = variable.python_type_name()
            context.graph_break(f"an opaque call takes a {kind} that the compiled code made")
        return variable.as_python_constant()

    frame = context._i_will_not_complain_if_bc_breaks_InstructionTranslator()
    local = frame.symbolic_locals
    result = local["function"].as_python_constant()(*map(real, local["values"].items))
    source = GlobalSource(frame.output.install_global("__fxmlir_constant", result))
    local["result"] = UserDefinedObjectVariable(result, source=source)
