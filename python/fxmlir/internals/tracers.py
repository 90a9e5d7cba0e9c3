"""The tracers other than Dynamo: `symbolic_trace`, `make_fx` and forward differentiation."""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from fxmlir.internals.tensors import fake_mode_for, tree_map_only


def unusual_codegen(graph: fx.Graph) -> object:
    """What makes `graph` take and return nested values, or None."""
    codegen = graph._codegen
    return None if type(codegen) is fx.graph.CodeGen else codegen


def is_recording() -> bool:
    """Whether `make_fx` or `torch.export` is recording the operators that this thread runs."""
    return proxy_mode() is not None


def in_forward_differentiation() -> bool:
    return torch.autograd.forward_ad._current_level >= 0


def is_tracing_symbolically() -> bool:
    """Whether `symbolic_trace` is running, on any thread."""
    return bool(fx._symbolic_trace.is_fx_symbolic_tracing())


def proxy_mode() -> Any:
    key = torch._C._TorchDispatchModeKey.PROXY
    return torch._ops._get_dispatch_mode_pre_dispatch(key) or torch._C._get_dispatch_mode(key)


def trace_without_guards(
    function: Callable[..., Any], values: list[object], decompositions: Any
) -> fx.GraphModule:
    """Traces `function` on fresh fake tensors like `values`. Raises if it would add a guard."""
    from torch._dispatch.python import enable_python_dispatcher
    from torch.fx.experimental.proxy_tensor import make_fx

    def fresh(tensor: torch.Tensor) -> torch.Tensor:
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype)

    with (
        fake_mode_for(values) as mode,
        mode.shape_env.error_on_new_guards(),
        enable_python_dispatcher(),
        torch._C._DisableAutocast(),
        torch.no_grad(),
    ):
        return make_fx(function, decompositions)(*tree_map_only(torch.Tensor, fresh, values))
