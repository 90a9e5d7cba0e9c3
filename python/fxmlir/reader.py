"""IR as plain Python values."""

from typing import Any, NamedTuple

from fxmlir import _native


class Op(NamedTuple):
    """An op of a graph, without its regions. A value is a number that stands for it.

    Attributes are None for `unit`, a tuple of one for an `index`, and their text in bytes where
    Python has no such type.
    """

    name: str
    operands: list[int]
    results: list[int]
    types: list[str]
    attributes: dict[str, Any]
    label: str  # The name in its location, or "".
    source: str  # "folder/model.py:41", or "".


class Graph(NamedTuple):
    attributes: dict[str, Any]
    arguments: list[int]
    types: list[str]
    ops: list[Op]


def read(module: _native.Module) -> dict[str, Graph]:
    """The graphs of `module`, by name."""
    return {
        attributes["sym_name"]: Graph(attributes, arguments, types, [Op(*op) for op in ops])
        for attributes, (arguments, types, ops) in _native.read(module)
    }


def program_in(graphs: dict[str, Graph]) -> Graph:
    """The first public graph."""
    for graph in graphs.values():
        if graph.attributes.get("sym_visibility", "public") == "public":
            return graph
    raise _native.Error("the IR has no public fx.graph")
