"""The arguments of a call, from Python to IR text and from IR attributes back."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx

from fxmlir import references, spelling
from fxmlir._native import Error

_NAMED_BY_TORCH: dict[str, type] = {
    "dtype": torch.dtype,
    "layout": torch.layout,
    "memory_format": torch.memory_format,
    "qscheme": torch.qscheme,
}


def _tagged(value: Any, root: references.Root) -> tuple[str, Sequence[object]]:
    """The tag and the parts of an argument that IR has no literal for."""
    kind = type(value)
    if _NAMED_BY_TORCH.get(kind.__name__) is kind:
        return kind.__name__, [str(value).removeprefix("torch.")]
    if kind is torch.device:
        return "device", [str(value)]
    if kind is tuple or kind is torch.Size:
        return kind.__name__.lower(), value
    if isinstance(value, tuple):
        spreads = hasattr(value, "_fields")
        return "record", [kind, spreads, *value]
    if kind is slice or kind is range:
        return kind.__name__, [value.start, value.stop, value.step]
    if kind in (dict, fx.immutable_collections.immutable_dict):
        return "dict", [part for item in value.items() for part in item]
    if kind is complex:
        return "complex", [value.real, value.imag]
    if kind is int:
        return "integer", [hex(value)]
    if value is Ellipsis:
        return "ellipsis", []
    if callable(value) and not isinstance(value, torch.nn.Module):
        return "callable", [references.callable_name(value, root)]
    return "root", [root.name_of(value)]


def write(value: object, operand: Callable[[fx.Node], str], root: references.Root) -> str:
    """One argument as text. `operand` is called for each node in it, in order."""
    if isinstance(value, fx.Node):
        return operand(value)
    if value is None:
        return "none"
    if type(value) is float:
        return spelling.real(value)
    if type(value) in (bool, str) or (type(value) is int and -(2**63) <= value < 2**63):
        return spelling.attribute(value)
    if isinstance(value, list):
        return f"[{', '.join([write(item, operand, root) for item in value])}]"
    tag, parts = _tagged(value, root)
    return f"{tag}({', '.join([write(part, operand, root) for part in parts])})"


def _named_by_torch(tag: str, name: str) -> object:
    value = vars(torch).get(name)
    if not isinstance(value, _NAMED_BY_TORCH[tag]):
        raise ValueError(f"PyTorch has no {tag} named {name!r}")
    return value


def _record(kind: Any, spreads: bool, *items: object) -> object:
    """A named tuple, made without running any code of its class."""
    if not (isinstance(kind, type) and issubclass(kind, tuple)):
        return items
    if spreads:
        return tuple.__new__(kind, items)
    return kind(items) if kind.__module__ == "torch.return_types" else items


_BUILDERS: dict[str, Callable[..., object]] = {
    "device": torch.device,
    "tuple": lambda *items: items,
    "size": lambda *items: torch.Size(items),
    "record": _record,
    "slice": slice,
    "range": range,
    "dict": lambda *parts: dict(zip(parts[::2], parts[1::2], strict=True)),
    "complex": complex,
    "integer": lambda digits: int(digits, 16),
    "ellipsis": lambda: Ellipsis,
}


def read(stored: Any, operands: Sequence[object], root: object) -> Any:
    """One argument from its attribute, where the number of an operand comes in a tuple."""
    if isinstance(stored, tuple):
        return operands[stored[0]]
    if isinstance(stored, list):
        return [read(item, operands, root) for item in stored]
    if not isinstance(stored, Mapping):
        return stored
    ((tag, stored_parts),) = stored.items()
    parts = read(stored_parts, operands, root)
    try:
        if tag in _NAMED_BY_TORCH:
            return _named_by_torch(tag, *parts)
        if tag == "callable":
            return references.find_callable(str(*parts), root)
        if tag == "root":
            return references.attribute_of(root, str(*parts))
        if tag in _BUILDERS:
            return _BUILDERS[tag](*parts)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"the argument {tag}({str(parts)[1:-1]}) is not valid: {error}") from None
    raise Error(f"the argument {tag}(...) has a tag that Python does not know")
