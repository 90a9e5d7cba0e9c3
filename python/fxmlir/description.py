"""What IR says about a node besides its target and arguments: types, layouts and effects."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx

from fxmlir import effects, spelling
from fxmlir.internals.tensors import storage_of

# `from_mlir` leaves a Description under this key of `node.meta`, in place of an example value.
META_KEY = "fxmlir"
UNKNOWN = object()


@dataclass
class Description:
    types: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    body: fx.Graph | None = None
    # The node gives a sequence, and the `getitem` nodes that use it are its results.
    is_unpacked: bool = False


def item_index(node: fx.Node) -> int | None:
    """The index that `node` takes from its first argument, if it is a plain `getitem`."""
    if node.target is operator.getitem and type(node.args[1]) is int and node.args[1] >= 0:
        return node.args[1]
    return None


class Describer:
    """Describes the nodes of a graph, in order. `values` overrides their example values."""

    def __init__(self, values: Mapping[fx.Node, object]) -> None:
        self._values = values
        self._storages: dict[fx.Node, int | None] = {}
        self._obstacles: dict[fx.Node, str] = {}
        self._first_with_storage: dict[int | None, int] = {}

    def value_of(self, node: fx.Node) -> object:
        if node in self._values:
            return self._values[node]
        return node.meta.get("val", node.meta.get("example_value", UNKNOWN))

    def note(self, node: fx.Node, value: object, layout: spelling.Layout) -> None:
        """Records the value that `node` stands for, for the calls that use it."""
        if layout.obstacle:
            self._obstacles[node] = layout.obstacle
        self._storages[node] = _storage(value, layout)

    def placeholder(self, node: fx.Node, position: int) -> Description:
        value = self.value_of(node)
        if value is UNKNOWN and META_KEY in node.meta:
            return node.meta[META_KEY]
        layout = spelling.layout(value)
        self.note(node, value, layout)
        attributes: dict[str, Any] = {}
        if isinstance(value, torch.nn.Parameter):
            attributes["fx.weight"] = None
        if layout.strides is not None:
            attributes["fx.strides"] = layout.strides
        if layout.offset:
            attributes["fx.offset"] = layout.offset
        if (storage := self._storages[node]) is not None:
            first = self._first_with_storage.setdefault(storage, position)
            attributes |= {} if first == position else {"fx.storage": first}
        return Description([layout.type], attributes)

    def results(
        self, node: fx.Node, value: object, operands: list[fx.Node], facts: effects.Effects
    ) -> Description:
        """Describes a call or a `get_attr` that gives `value`."""
        if facts is effects.PURE and isinstance(value, torch.Tensor) and not self._obstacles:
            # Most calls give one fresh, contiguous tensor.
            layout = spelling.layout(value)
            self.note(node, value, layout)
            is_view = self._storages[node] in map(self._storages.get, operands)
            if layout.strides is None and not (layout.offset or layout.obstacle or is_view):
                return Description([layout.type])
        is_unpacked = isinstance(value, (tuple, list)) and all(
            (index := item_index(user)) is not None and index < len(value) for user in node.users
        )
        values: Any = value if is_unpacked else [value]
        if value is None and not node.users:
            values = []
        layouts = [spelling.layout(item) for item in values]
        for user in node.users if is_unpacked else ():
            self.note(user, values[user.args[1]], layouts[user.args[1]])  # type: ignore[index]
        if layouts and not is_unpacked:
            self.note(node, value, layouts[0])

        attributes: dict[str, Any] = {}
        if any(layout.strides is not None for layout in layouts):
            attributes["fx.strides"] = [layout.strides for layout in layouts]
        if any(layout.offset for layout in layouts):
            attributes["fx.offsets"] = [layout.offset for layout in layouts]
        views = self._views(values, layouts, operands, facts)
        if max(views, default=-1) >= 0:
            attributes["fx.views"] = views
        if written := set(facts.written):
            attributes["fx.writes"] = [i for i, item in enumerate(operands) if item in written]
        if facts.effect:
            attributes["fx.effect"] = facts.effect
        obstacles = [*map(self._obstacles.get, operands), *(item.obstacle for item in layouts)]
        if node.op != "get_attr" and (obstacle := next(filter(None, obstacles), "")):
            attributes["fx.reason"] = f"it uses {obstacle}"
        return Description([layout.type for layout in layouts], attributes, None, is_unpacked)

    def _views(
        self,
        values: list[object],
        layouts: list[spelling.Layout],
        operands: list[fx.Node],
        facts: effects.Effects,
    ) -> list[int]:
        """Example values show which storage is shared. Schemas add what they may have lost."""
        positions = {self._storages.get(item): i for i, item in reversed(list(enumerate(operands)))}
        views = []
        for index, (value, layout) in enumerate(zip(values, layouts, strict=True)):
            storage = _storage(value, layout)
            may_hold_tensor = storage is not None or value is UNKNOWN or layout.obstacle
            if storage is not None and storage in positions:
                views.append(positions[storage])
            elif facts.viewed and (may_hold_tensor or isinstance(value, (tuple, list, dict))):
                views.append(operands.index(facts.viewed[min(index, len(facts.viewed) - 1)]))
            else:
                views.append(-1)
        return views


def _storage(value: object, layout: spelling.Layout) -> int | None:
    is_plain = isinstance(value, torch.Tensor) and layout.type != spelling.OBJECT
    return storage_of(value) if is_plain else None  # type: ignore[arg-type]
