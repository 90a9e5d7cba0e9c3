"""Operators: their schemas, effects and decompositions."""

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch
from torch import fx

OpOverload = torch._ops.OpOverload
OpOverloadPacket = torch._ops.OpOverloadPacket
HigherOrderOperator = torch._ops.HigherOrderOperator
ORDERED = torch._library.effects.EffectType.ORDERED


def schema_of(op: OpOverload) -> torch.FunctionSchema:
    return op._schema


def has_registered_effect(op: OpOverload) -> bool:
    from torch._higher_order_ops.effects import _get_effect

    return _get_effect(op) is not None


def is_wrapped_effect(node: fx.Node) -> bool:
    """Whether `node` is `with_effects(token, op, ...)`, which gives a token, then the results."""
    return isinstance(node.target, HigherOrderOperator) and node.target.name() == "with_effects"


def switches_state(target: object) -> bool:
    """Whether Dynamo writes this call where a scope such as `no_grad` or `autocast` changes."""
    name = getattr(target, "__name__", "")
    module = getattr(target, "__module__", None) or ""
    words = ("_set_", "set_", "_enter_", "_exit_", "_vmap_", "_grad_", "_jvp_", "_saved_tensors_")
    return module.startswith("torch.") and name.startswith(words)


def returns_nothing(target: object) -> bool:
    return isinstance(target, OpOverload) and not target._schema.returns


def returns_list(target: object) -> bool:
    returns = target._schema.returns if isinstance(target, OpOverload) else ()
    return len(returns) == 1 and isinstance(returns[0].type, torch.ListType)


@functools.lru_cache(maxsize=4096)
def is_size_query(op: object) -> bool:
    return str(op).startswith("aten.sym_")


def operator_names() -> list[str]:
    """Every registered op, as "aten.add" and as "aten.add.Tensor"."""
    names = [name.replace("::", ".") for name in torch._C._dispatch_get_all_op_names()]
    overloads = [name if name.count(".") > 1 else f"{name}.default" for name in names]
    return [*overloads, *{name.rpartition(".")[0] for name in overloads}]


def is_composite(op: OpOverload) -> bool:
    """Whether the kernel of `op` only calls other ops."""
    return op._can_decompose()


def direct_call(target: object) -> Callable[..., Any] | None:
    """What an op forwards its calls to. Going there at once saves a third of a small op's time."""
    return target._op if type(target) is OpOverload else None


def known_decompositions() -> dict[Any, Callable[..., Any]]:
    """PyTorch's own account of ATen ops in other ops, and of its primitives in ATen ops."""
    from torch._decomp import decomposition_table

    packets = [getattr(torch.ops.prims, name) for name in torch.ops.prims]
    primitives = {op.default: op.impl_aten for op in packets if hasattr(op, "impl_aten")}
    return {**decomposition_table, **primitives}


@contextmanager
def as_outside_any_operator() -> Iterator[None]:
    """Turns autograd and `__torch_function__` back on inside the kernel of an operator."""
    keys = torch._C.DispatchKey
    with ExitStack() as stack:
        for key in (keys.AutogradFunctionality, keys.AutogradOther, keys.ADInplaceOrView):
            stack.enter_context(torch._C._SetExcludeDispatchKeyGuard(key, False))
        stack.enter_context(torch._C._EnableTorchFunction())
        yield


def without_torch_function() -> AbstractContextManager[object]:
    """Turns off every `__torch_function__`, and so the cost of the marks in force."""
    return torch._C.DisableTorchFunction()


def call_without_modes(function: Callable[..., Any], *args: Any) -> Any:
    """Calls `function` with gradients, autocast and every `__torch_function__` off."""
    with without_torch_function(), torch.no_grad(), torch._C._DisableAutocast():
        return function(*args)
