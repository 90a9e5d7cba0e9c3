"""Names by which IR refers to Python objects, and the way back from them.

Going back imports and calls nothing: a callable whose module is not loaded is found when it runs.
"""

import functools
import importlib
import re
import sys
import types
from collections.abc import Callable
from typing import Any

import torch

from fxmlir._native import Error
from fxmlir.internals.operators import HigherOrderOperator, OpOverload, OpOverloadPacket

_ROOT = "root."
_ADDED = "_fxmlir_object_"
# Where PyTorch and Python publish the functions that they define in C.
_PUBLIC_HOMES = ("operator", "torch", "torch.nn.functional", "torch.linalg", "torch.special")
_OPERATOR = re.compile(r"(?!__)\w+\.\w+(\.\w+)?", re.ASCII)


class Root:
    """The object whose attributes hold what text cannot."""

    def __init__(self, owner: object) -> None:
        self._attributes = vars(owner)
        self._names = {id(v): k for k, v in self._attributes.items() if k.startswith(_ADDED)}

    def name_of(self, value: object) -> str:
        """Makes `value` an attribute, unless it has been added before."""
        if id(value) not in self._names:
            name = self._names[id(value)] = f"{_ADDED}{len(self._names)}"
            self._attributes[name] = value
        return self._names[id(value)]


def attribute_of(root: object, path: str) -> Any:
    """The attribute at a dotted `path`. As for `fx.GraphModule`, `root` may be a dict of paths."""
    try:
        if isinstance(root, dict):
            return root[path]
        return functools.reduce(getattr, path.split("."), root)
    except (AttributeError, KeyError):
        raise Error(f"the IR refers to {path!r}, which the root does not have") from None


def _loaded(name: str) -> Any:
    """The object with this dotted name, if finding it runs no code. Otherwise None."""
    parts = name.split(".")
    for count in range(len(parts) - 1, 0, -1):
        found: Any = sys.modules.get(".".join(parts[:count]))
        for part in parts[count:]:
            is_namespace = issubclass(type(found), (types.ModuleType, type))
            found = object.__getattribute__(found, "__dict__").get(part) if is_namespace else None
        if found is not None:
            return found.__func__ if isinstance(found, staticmethod) else found
    return None


def _registered(name: str) -> Any:
    if not _OPERATOR.fullmatch(name):
        return None
    try:
        found = functools.reduce(getattr, name.split("."), torch.ops)
    except AttributeError:
        return None
    kinds = (OpOverload, OpOverloadPacket, HigherOrderOperator)
    return found if isinstance(found, kinds) else None


def _import(name: str) -> Callable[..., Any]:
    parts = name.split(".")
    for count in range(len(parts) - 1, 0, -1):
        try:
            module = importlib.import_module(".".join(parts[:count]))
            return functools.reduce(getattr, parts[count:], module)  # type: ignore[return-value]
        except (ImportError, AttributeError, TypeError, ValueError):
            continue
    raise Error(f"the IR calls {name!r}, which is neither a registered operator nor importable")


def callable_name(target: Any, root: Root) -> str:
    """A name for which `find_callable` gives `target`."""
    if isinstance(target, (OpOverload, OpOverloadPacket)):
        return str(target)
    if isinstance(target, HigherOrderOperator):
        return f"higher_order.{target.name()}"
    if hasattr(target, "fxmlir_name"):
        return str(target.fxmlir_name)
    name, module = getattr(target, "__name__", ""), getattr(target, "__module__", "__main__")
    candidates = [f"{home}.{name}" for home in _PUBLIC_HOMES]
    if module != "__main__":
        candidates.append(f"{module}.{getattr(target, '__qualname__', name)}")
    for candidate in candidates:
        if not candidate.startswith(_ROOT) and _loaded(candidate) is target:
            return candidate
    return _ROOT + root.name_of(target)


def find_callable(name: str, root: object) -> Callable[..., Any]:
    """The callable that `name` means, or one that will import it."""
    if name.startswith(_ROOT):
        return attribute_of(root, name.removeprefix(_ROOT))
    found = _loaded(name) or _registered(name)
    if callable(found):
        return found

    def imported_later(*args: Any, **kwargs: Any) -> Any:
        return (_registered(name) or _import(name))(*args, **kwargs)

    imported_later.fxmlir_name = name  # type: ignore[attr-defined]
    return imported_later
