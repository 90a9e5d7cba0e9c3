"""Bodies for the ATen ops that have no lowering rule, traced from PyTorch's decompositions."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import torch
from torch import fx

from fxmlir import _native, effects
from fxmlir.internals.operators import (
    OpOverload,
    is_composite,
    is_size_query,
    known_decompositions,
    schema_of,
)
from fxmlir.internals.tensors import tree_leaves
from fxmlir.internals.tracers import trace_without_guards


def overload_names(overloads: str) -> list[str]:
    """The ops of one row of `_native.rules()`, as in "aten.exp.default"."""
    return [f"aten.{name}" if "." in name else f"aten.{name}.default" for name in overloads.split()]


@functools.cache
def _rule_names() -> frozenset[str]:
    return frozenset(name for row in _native.rules() for name in overload_names(row[0]))


@functools.lru_cache(maxsize=4096)
def _has_rule(op: object) -> bool:
    return str(op) in _rule_names()


_decomposing: ContextVar[tuple[object, ...]] = ContextVar("fxmlir.decomposing", default=())


def _decompose(op: object, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    # Some ops decompose into a primitive that is implemented by the op itself.
    if op in _decomposing.get():
        return NotImplemented
    token = _decomposing.set((*_decomposing.get(), op))
    try:
        return function(*args, **kwargs)
    finally:
        _decomposing.reset(token)


@functools.cache
def _table() -> dict[object, Callable[..., Any]]:
    """The decompositions of the ops that have no rule."""
    return {
        op: functools.partial(_decompose, op, function)
        for op, function in known_decompositions().items()
        if not _has_rule(op)
    }


def _type_of(value: object) -> str:
    if isinstance(value, torch.Tensor):
        return f"{value.dtype}{list(value.shape)}"
    return repr(value)


def _signature(operand: fx.Node) -> str:
    value = operand.meta.get("val")
    return _type_of(value) + (str(value.stride()) if isinstance(value, torch.Tensor) else "")


def _ops_of(graph: fx.Graph) -> list[Any]:
    targets = [node.target for node in graph.nodes if node.op == "call_function"]
    return [op for op in targets if isinstance(op, OpOverload) and not is_size_query(op)]


def _trace(node: Any) -> fx.Graph | None:
    operands = [operand.meta["val"] for operand in effects.nodes_in((node.args, node.kwargs))]
    expected = [_type_of(value) for value in tree_leaves(node.meta["val"])]

    def call(*values: Any) -> list[object]:
        remaining = iter(values)
        args, kwargs = fx.map_arg((node.args, node.kwargs), lambda _: next(remaining))
        results: list[object] = tree_leaves(node.target(*args, **kwargs))
        if [_type_of(value) for value in results] != expected:
            raise TypeError("the decomposition gives other types than the op")
        return results

    traced = trace_without_guards(call, operands, _table())
    if any(schema_of(op).is_mutable for op in _ops_of(traced.graph)):
        traced = trace_without_guards(torch.func.functionalize(traced), operands, _table())
    graph = traced.graph
    graph.eliminate_dead_code()
    if graph.find_nodes(op="get_attr") or not all(map(_has_rule, _ops_of(graph))):
        return None
    return graph


class Decompositions:
    """The bodies of one import. Calls that are alike share one."""

    def __init__(self) -> None:
        self._bodies: dict[str, fx.Graph | None] = {}

    def body_of(self, node: Any) -> fx.Graph | None:
        """A graph of ops with rules that computes the call `node`, unless it has a rule itself.

        The graph takes the call's operands and gives its results.
        """
        op = node.target
        if _has_rule(op) or is_size_query(op) or schema_of(op).is_mutable:
            return None
        if op not in _table() and not is_composite(op):
            return None
        key = f"{op}{fx.map_arg((node.args, node.kwargs), _signature)}"
        if key not in self._bodies:
            try:
                self._bodies[key] = _trace(node)
            except Exception:
                # A decomposition may refuse in any way. The op itself then runs on the host.
                self._bodies[key] = None
        return self._bodies[key]
