"""Lets the device compute a float from symbolic sizes, as in `x / math.sqrt(x.shape[1])`.

A launch takes tensors and sizes. So the float becomes a tensor of rank 0, in f64 as in Python.
"""

import operator
from typing import Any

import torch
from torch import fx

from fxmlir import capture, marks
from fxmlir.internals.tensors import fake_mode_for

aten = torch.ops.aten

_ARITHMETIC = {
    operator.add: aten.add.Tensor,
    operator.sub: aten.sub.Tensor,
    operator.mul: aten.mul.Tensor,
    operator.truediv: aten.div.Tensor,
    operator.pow: aten.pow.Tensor_Tensor,
    operator.neg: aten.neg.default,
    torch.sym_float: aten.alias.default,
    torch.sym_sqrt: aten.sqrt.default,
}
_USERS = {
    getattr(packet, overload): packet.Tensor
    for packet in (aten.add, aten.sub, aten.rsub, aten.mul, aten.div)
    for overload in ("Tensor", "Scalar")
}


def _is_float(value: object) -> bool:
    return isinstance(value, fx.Node) and isinstance(value.meta.get("val"), torch.SymFloat)


def _call(user: fx.Node, op: Any, *args: Any, **kwargs: Any) -> fx.Node:
    """Adds a call before `user`, with its marks and its source."""
    values = fx.map_arg(args, lambda node: node.meta["val"])
    with user.graph.inserting_before(user), fake_mode_for(user.meta["val"]):
        node = user.graph.call_function(op, args, kwargs)
        node.meta = user.meta | {"val": op(*values, **kwargs)}
    return node


def _arithmetic_in(graph: fx.Graph) -> set[fx.Node]:
    """The floats that come from sizes and numbers by `_ARITHMETIC` alone."""
    found: set[fx.Node] = set()
    for node in filter(_is_float, graph.nodes):
        if node.target in _ARITHMETIC and found.issuperset(filter(_is_float, node.args)):
            found.add(node)
    return found


def _as_tensor(value: Any, user: fx.Node) -> fx.Node:
    """Each user has calls of its own, which share its marks."""
    made: dict[object, fx.Node] = {}
    pending = [value]
    while pending:
        if missing := [arg for arg in pending[-1].args if _is_float(arg) and arg not in made]:
            pending.append(missing[0])
            continue
        node = pending.pop()
        operands = [
            made.get(arg) or _call(user, aten.scalar_tensor.default, arg, dtype=torch.float64)
            for arg in node.args
        ]
        made[node] = _call(user, _ARITHMETIC[node.target], *operands)
    return made[value]


def make_floats_tensors(graph: fx.Graph) -> None:
    arithmetic = _arithmetic_in(graph)
    for op, for_tensors in _USERS.items():
        for user in graph.find_nodes(op="call_function", target=op):
            scalar, dtype = user.args[1], getattr(user.meta["val"], "dtype", None)
            if _is_float(scalar) and scalar in arithmetic and not marks.is_kept_off_device(user):
                operand = _as_tensor(scalar, user)
                # Beside integers or a tensor of rank 0, f64 would become the result's dtype.
                if torch.result_type(user.args[0].meta["val"], operand.meta["val"]) != dtype:
                    operand = _call(user, aten._to_copy.default, operand, dtype=dtype)
                user.update_arg(1, operand)
                user.target = for_tensors
                capture.erase_if_unused(scalar, _ARITHMETIC)
