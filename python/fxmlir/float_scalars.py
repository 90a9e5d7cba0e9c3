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


def _is_arithmetic(value: Any) -> bool:
    return not _is_float(value) or (
        value.target in _ARITHMETIC and all(map(_is_arithmetic, value.args))
    )


def _call(user: fx.Node, op: Any, *args: Any, **kwargs: Any) -> fx.Node:
    """Adds a call before `user`, with its marks and its source."""
    values = fx.map_arg(args, lambda node: node.meta["val"])
    with user.graph.inserting_before(user), fake_mode_for(user.meta["val"]):
        node = user.graph.call_function(op, args, kwargs)
        node.meta = user.meta | {"val": op(*values, **kwargs)}
    return node


def _as_tensor(value: Any, user: fx.Node) -> fx.Node:
    if not _is_float(value):
        return _call(user, aten.scalar_tensor.default, value, dtype=torch.float64)
    return _call(user, _ARITHMETIC[value.target], *(_as_tensor(arg, user) for arg in value.args))


def make_floats_tensors(graph: fx.Graph) -> None:
    for op, for_tensors in _USERS.items():
        for user in graph.find_nodes(op="call_function", target=op):
            scalar, result = user.args[1], user.meta["val"]
            if _is_float(scalar) and _is_arithmetic(scalar) and not marks.is_kept_off_device(user):
                wide = _as_tensor(scalar, user)
                user.update_arg(1, _call(user, aten._to_copy.default, wide, dtype=result.dtype))
                user.target = for_tensors
                capture.erase_if_unused(scalar, _ARITHMETIC)
