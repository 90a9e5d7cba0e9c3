"""What a call may do besides computing fresh results: view, write, draw or keep an order."""

import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import fx

from fxmlir.internals.operators import (
    HigherOrderOperator,
    OpOverload,
    OpOverloadPacket,
    has_registered_effect,
    schema_of,
    switches_state,
)

# These update running statistics, though their schemas do not say so.
_UPDATING_NORMS = ("batch_norm", "instance_norm")
_STATISTICS = ("running_mean", "running_var")
_TRAINING_FLAGS = ("train", "training", "use_input_stats")
_DROPOUT_RATES = ("dropout", "dropout_p")
_ORDERED_NAMESPACES = ("c10d", "_c10d_functional", "c10d_functional", "profiler")
_FUNCTIONAL_HIGHER_ORDER = ("cond", "while_loop", "scan", "map_impl", "auto_functionalized")
_PURE_MODULES = ("_operator", "math")
_PURE_BUILTINS = (getattr, abs, round, len, min, max, pow, divmod, int, float, bool)
_WRITING_OPERATORS = re.compile(
    r"setitem|delitem|i(add|sub|mul|truediv|floordiv|mod|pow|and|or|xor|lshift|rshift|matmul)"
)


class Effects(NamedTuple):
    viewed: Sequence[fx.Node] = ()  # The operand that each result may view; the last one repeats.
    written: Sequence[fx.Node] = ()
    effect: str = ""


PURE = Effects()


class _Schema(NamedTuple):
    positions: dict[str, int]
    defaults: dict[str, object]
    viewed: tuple[str, ...]
    written: tuple[str, ...]
    updated_in_training: tuple[str, ...]
    effect: str


@functools.lru_cache(maxsize=4096)
def _read_schema(op: OpOverload) -> _Schema:
    schema = schema_of(op)
    aliased: list[Any] = [item for item in schema.arguments if item.alias_info]
    viewed = []
    for result in schema.returns:
        if result.alias_info:
            group = result.alias_info.before_set
            sharing = [item for item in aliased if item.alias_info.before_set == group]
            viewed.append((sharing or aliased)[0].name)
    is_aten = op.namespace == "aten"
    effect = "random" if torch.Tag.nondeterministic_seeded in op.tags else ""
    if (
        op.namespace in _ORDERED_NAMESPACES
        or has_registered_effect(op)
        or not (is_aten or schema.returns)
    ):
        effect = "ordered"
    updates = is_aten and schema.name.endswith(_UPDATING_NORMS)
    return _Schema(
        positions={item.name: index for index, item in enumerate(schema.arguments)},
        defaults={item.name: item.default_value for item in schema.arguments},
        viewed=tuple(viewed),
        written=tuple(item.name for item in aliased if item.alias_info.is_write),
        updated_in_training=_STATISTICS if updates else (),
        effect=effect,
    )


def nodes_in(arguments: Any) -> list[fx.Node]:
    """Each occurrence of a node, in order."""
    found: list[fx.Node] = []
    fx.map_arg(arguments, found.append)
    return found


def _of_operator(node: fx.Node, schema: _Schema) -> Effects:
    if not (schema.viewed or schema.written or schema.effect or schema.updated_in_training):
        return PURE

    def given(names: Sequence[str]) -> list[Any]:
        return [
            node.args[position]
            if position < len(node.args)
            else node.kwargs.get(name, schema.defaults[name])
            for name in names
            if (position := schema.positions.get(name)) is not None
        ]

    is_inference = any(flag is False for flag in given(_TRAINING_FLAGS))
    written = schema.written + (() if is_inference else schema.updated_in_training)
    draws_nothing = is_inference or 0 in given(_DROPOUT_RATES)
    effect = "" if schema.effect == "random" and draws_nothing else schema.effect
    return Effects(nodes_in(given(schema.viewed)), nodes_in(given(written)), effect)


@functools.lru_cache(maxsize=4096)
def _namesakes(name: str) -> list[_Schema]:
    """The overloads of the ATen op that a function or a method of PyTorch is named after."""
    packet = getattr(torch.ops.aten, name, None)
    if not isinstance(packet, OpOverloadPacket):
        return []
    return [_read_schema(getattr(packet, overload)) for overload in packet.overloads()]


def _of_torch_function(node: fx.Node, name: str, is_inplace: bool) -> Effects:
    operands = nodes_in((node.args, node.kwargs))
    schemas = _namesakes(name.removesuffix("_"))
    is_known = bool(schemas) or node.op == "call_method" or name.startswith("sym_")
    effect = next((item.effect for item in schemas if item.effect), "" if is_known else "ordered")
    if name.endswith("_") and not name.endswith("__"):
        effect = effect or next((item.effect for item in _namesakes(name)), "ordered")
        is_inplace = True
    if name.endswith(_UPDATING_NORMS) or name.startswith("embedding"):
        return Effects((), operands[1:], effect)
    if is_inplace or _WRITING_OPERATORS.fullmatch(name.strip("_")):
        written = nodes_in(node.args[:1]) or operands[:1]
    else:
        written = nodes_in(node.kwargs.get("out"))
    may_view = (
        not schemas or "dropout" in name or any(len(s.viewed) > len(s.written) for s in schemas)
    )
    return Effects(written or (operands[:1] if may_view else ()), written, effect)


def _of_module(node: fx.Node, module: torch.nn.Module) -> Effects:
    operands = nodes_in((node.args, node.kwargs))
    if not type(module).__module__.startswith("torch.nn."):
        return Effects(operands[:1], operands, "ordered")
    written = operands[:1] if getattr(module, "inplace", False) else []
    may_view = bool(written) or next(module.parameters(), None) is None
    return Effects(operands[:1] if may_view else (), written, "ordered" if module.training else "")


def of_call(node: fx.Node, module: torch.nn.Module | None = None) -> Effects:
    """Exact for an operator. Otherwise a safe guess, from names. `module` is the one called."""
    target: Any = node.target
    if isinstance(target, OpOverload):
        return _of_operator(node, _read_schema(target))
    if module is not None:
        return _of_module(node, module)
    if node.op == "call_method":
        return _of_torch_function(node, target, is_inplace=False)
    if switches_state(target):
        return Effects(effect="barrier")
    operands = nodes_in((node.args, node.kwargs))
    name, home = getattr(target, "__name__", ""), getattr(target, "__module__", None) or ""
    if isinstance(target, HigherOrderOperator):
        is_functional = name.startswith(_FUNCTIONAL_HIGHER_ORDER) or name == "with_effects"
        return Effects((), () if is_functional else operands, "ordered")
    if home in _PURE_MODULES or target in _PURE_BUILTINS:
        written = operands[:1] if _WRITING_OPERATORS.fullmatch(name) else []
        return Effects(operands[:1] if name in ("getitem", "getattr", "pos") else written, written)
    if home in ("torch", "torch.functional", "torch.nn.functional", "torch._ops.aten") or (
        home.startswith("torch._C.")
    ):
        # `F.relu(x, True)`: the flag of these functions always comes last.
        takes_flag = "inplace" in getattr(getattr(target, "__code__", None), "co_varnames", ())
        flag = node.kwargs.get("inplace", takes_flag and node.args[-1] is True)
        return _of_torch_function(node, name, is_inplace=bool(flag))
    return Effects(operands[:1], operands, "ordered")


def may_draw(node: fx.Node) -> bool:
    """Whether a call in a graph from Dynamo is named after something random."""
    name = getattr(node.target, "__name__", str(node.target))
    return "dropout" in name or name == "gumbel_softmax" or of_call(node).effect == "random"
