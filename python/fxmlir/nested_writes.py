"""Turns a write through nested views of an input into one write of just those elements.

AOTAutograd spells `cache[layer, :, position] = x` as a new layer, which then replaces the old one
in a new cache. A target can do one `index_put` in place instead.
"""

from typing import Any, NamedTuple

import torch
from torch import fx

from fxmlir import capture, effects, marks
from fxmlir.internals.tracers import trace_without_guards

aten = torch.ops.aten

# What reads the elements that each op writes.
_VIEWS = {
    aten.slice_scatter.default: aten.slice.Tensor,
    aten.select_scatter.default: aten.select.int,
}
_READERS = _VIEWS | {
    aten.index_copy.default: aten.index_select.default,
    aten.index_put.default: aten.index.Tensor,
}


class _Step(NamedTuple):
    """Picks elements: `op(tensor, *args)`."""

    op: Any
    args: tuple[Any, ...]


def _parts_of(write: Any) -> tuple[_Step, fx.Node]:
    """Where `write` writes, and what."""
    if write.target in _VIEWS:
        return _Step(_VIEWS[write.target], write.args[2:]), write.args[1]
    count = 3 if write.target is aten.index_copy.default else 2
    return _Step(_READERS[write.target], write.args[1:count]), write.args[count]


def _is_view(node: Any, base: fx.Node, steps: list[_Step]) -> bool:
    for step in reversed(steps):
        if node.target is not step.op or node.args[1:] != step.args:
            return False
        node = node.args[0]
    return node is base


def _is_write(node: fx.Node) -> bool:
    """An index that is a mask selects a number of elements that only the data knows."""
    if node.target not in _READERS or node.kwargs or marks.placement_of(node):
        return False
    indices = effects.nodes_in(_parts_of(node)[0].args)
    return all(
        getattr(i.meta["val"], "dtype", None) not in (torch.bool, torch.uint8) for i in indices
    )


def _nest_of(outer: Any) -> list[fx.Node]:
    """`outer`, then each write into the view that the one before replaces."""
    nest, steps = [outer], []
    while nest[-1].target in _VIEWS:
        step, inner = _parts_of(nest[-1])
        steps.append(step)
        if not _is_write(inner) or not _is_view(inner.args[0], outer.args[0], steps):
            break
        nest.append(inner)
    return nest


def _untouched_axes(write: Any) -> int:
    """How many of the last axes `write` takes whole."""
    rank, (step, _) = write.meta["val"].ndim, _parts_of(write)
    first: Any = step.args[0] if step.args else 0
    return int(rank - (len(first) if step.op is aten.index.Tensor else first % rank + 1))


def _trace_put(nest: list[Any], operands: list[fx.Node]) -> fx.Graph:
    """A graph of `operands` that puts the innermost values where the steps lead."""
    rank = nest[0].meta["val"].ndim - min(map(_untouched_axes, nest))
    steps, values = [_parts_of(write)[0] for write in nest], _parts_of(nest[-1])[1]
    accumulates = nest[-1].target is aten.index_put.default and any(nest[-1].args[3:])

    def put(*given: Any) -> torch.Tensor:
        known = dict(zip(operands, given, strict=True))
        base = known[nest[0].args[0]]
        indices = []
        for axis in range(rank):
            positions = torch.arange(base.shape[axis], device=base.device)
            positions = positions.view(-1, *[1] * (rank - axis - 1)).expand(base.shape[:rank])
            for write, (op, args) in zip(nest, steps, strict=True):
                if args and isinstance(args[0], int):
                    args = (args[0] % write.meta["val"].ndim, *args[1:])
                positions = op(positions, *fx.map_arg(args, known.__getitem__))
            indices.append(positions)
        return aten.index_put.default(base, indices, known[values], accumulates)

    return trace_without_guards(put, [node.meta["val"] for node in operands], {}).graph


def _flatten(outer: Any) -> None:
    nest = _nest_of(outer)
    if len(nest) == 1:
        return
    used = [outer.args[0], *(_parts_of(write)[0].args for write in nest), _parts_of(nest[-1])[1]]
    operands = list(dict.fromkeys(effects.nodes_in(used)))
    try:
        traced = _trace_put(nest, operands)
    except Exception:  # It would need a guard of its own. The copies are right too.
        return
    copies = dict(zip(traced.find_nodes(op="placeholder"), operands, strict=True))
    with outer.graph.inserting_before(outer):
        put = outer.graph.graph_copy(traced, copies)
    for node in traced.nodes:
        if node.op == "call_function":
            copies[node].meta = outer.meta | {"val": node.meta["val"]}
    outer.replace_all_uses_with(put)
    capture.erase_if_unused(outer, {*_READERS, *_VIEWS.values()})


def flatten_nested_writes(graph: fx.Graph) -> None:
    for write_back in graph.find_nodes(op="call_function", target=aten.copy_.default):
        target, node = write_back.args[:2]
        chain = []
        while isinstance(node, fx.Node) and _is_write(node):
            chain.append(node)
            node = node.args[0]
        for write in chain if node is target else ():
            _flatten(write)
