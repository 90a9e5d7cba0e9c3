"""Keeps the fake tensors of an opaque body's trial run out of the user's objects."""

import copy
import types
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

from fxmlir.internals.tensors import is_fake

_SHARED = (type, types.ModuleType, types.FunctionType, nn.Module, Tensor)


def _reachable(root: object) -> list[Any]:
    """`root` and what it holds through containers and attributes, each once."""
    found, pending = {}, [root]
    while pending:
        if id(item := pending.pop()) in found:
            continue
        found[id(item)] = item
        if isinstance(item, (dict, list, tuple, set)):
            pending += item.values() if isinstance(item, dict) else item
        if not isinstance(item, _SHARED) and type(getattr(item, "__dict__", None)) is dict:
            pending.append(vars(item))
    return list(found.values())


def holds_fake(root: object) -> bool:
    return any(map(is_fake, _reachable(root)))


def _restore(container: Any, contents: Any) -> None:
    container.clear()
    (container.extend if isinstance(container, list) else container.update)(contents)


@contextmanager
def fakes_taken_back(arguments: Sequence[object]) -> Iterator[None]:
    """An argument, or an attribute of a module, that has got a fake tensor becomes as it was."""
    modules = [part for item in arguments if isinstance(item, nn.Module) for part in item.modules()]
    attributes = [(vars(module), dict(vars(module))) for module in modules]
    roots = [*arguments, *(value for _, before in attributes for value in before.values())]
    saved = [
        (root, [(v, copy.copy(v)) for v in _reachable(root) if isinstance(v, (dict, list, set))])
        for root in roots
        if not holds_fake(root)
    ]
    try:
        yield
    finally:
        for root, containers in saved:
            for container, contents in containers if holds_fake(root) else ():
                _restore(container, contents)
        for now, before in attributes:
            for name in [n for n, v in now.items() if v is not before.get(n) and holds_fake(v)]:
                del now[name]
                now.update({name: before[name]} if name in before else {})
