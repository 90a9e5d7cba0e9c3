"""`annotate` and `preserve`: marks that reach every node traced under them.

A mark in force is a `TorchFunctionMode`, which is per thread and which Dynamo carries across graph
breaks. Dynamo guards only on the types of the modes, so each distinct mark has a class of its own.
"""

import difflib
import functools
import inspect
import threading
import weakref
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import torch
from torch import fx

from fxmlir.decoration import Decoration, Function, decorate, qualified_name
from fxmlir.internals.dynamo import constant_when_compiled
from fxmlir.internals.modes import ActiveMode, SilentMode, show_nodes, watch_nodes

Marked = TypeVar("Marked")

PLACEMENTS = ("host", "device", "constant")
HINT_PREFIX = "fxmlir."
OWN_PREFIX = "fxmlir:"  # Of the keys that are neither a placement nor a hint.
# Keys of `meta["custom"]` that `preserve` sets. The first holds (number of the call, class name,
# whether it spans a graph break) for each call around the node, outermost first. The second holds
# (number of the call, position) for each result of a call that the node computes.
PRESERVED_CALLS = "fxmlir:preserved"
PRESERVED_RESULTS = "fxmlir:results"


class _Kinds:
    """Holds each class of mode as an attribute, which Dynamo sees even if it is new."""

    lock = threading.Lock()
    names: ClassVar[dict[str, str]] = {}


def _kind(base: type, field: str, value: object) -> str:
    """The attribute of `_Kinds` that holds the subclass of `base` with this `field`."""
    key = f"{base.__name__}({value!r})"
    with _Kinds.lock:
        if not _Kinds.names:
            watch_nodes(_stamp)
        if key not in _Kinds.names:
            _Kinds.names[key] = f"kind{len(_Kinds.names)}"
            setattr(_Kinds, _Kinds.names[key], type(base.__name__, (base,), {field: value}))
        return _Kinds.names[key]


class Mark(SilentMode, Decoration):
    """The result of `annotate`: a reusable context manager and decorator."""

    depth = 0
    holds_from_outside = True
    keys: ClassVar[dict[str, Any]]

    def __call__(self, subject: Marked) -> Marked:
        if torch.compiler.is_dynamo_compiling():
            return _under(self, subject)  # type: ignore[arg-type, return-value]
        return decorate(subject, self)

    def wrap(self, function: Function) -> Function:
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(
                "a mark belongs to a thread, so in an async function it would reach other tasks; "
                "mark the code between two awaits"
            )
        if inspect.isgeneratorfunction(function):
            return _each_step_under(self, function)
        return _under(self, function)

    def replacing(self, earlier: "Mark") -> "Mark":
        return annotate(**{**earlier.keys, **self.keys})

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other)

    def __hash__(self) -> int:
        return hash(type(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(annotate, **self.keys), ()

    def __repr__(self) -> str:
        return f"annotate({', '.join(f'{key}={value!r}' for key, value in self.keys.items())})"


def _under(mark: Mark, function: Function) -> Function:
    def marked(*args: Any, **kwargs: Any) -> Any:
        with mark:
            return function(*args, **kwargs)

    return marked


def _each_step_under(mark: Mark, function: Function) -> Function:
    def marked(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        steps, received = function(*args, **kwargs), None
        resume = steps.send
        try:
            while True:
                with mark:
                    item = resume(received)
                try:
                    resume, received = steps.send, (yield item)
                except Exception as error:
                    resume, received = steps.throw, error
        except StopIteration as stop:
            return stop.value

    return marked


def checked_hint(key: str, value: object) -> Any:
    """A copy of `value` made of plain types, if IR can hold it."""
    if isinstance(value, (list, tuple)):
        items = [checked_hint(key, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, bool):
        return value
    if isinstance(value, int):
        if not -(2**63) <= value < 2**63:
            raise ValueError(f"the hint {key}={value} does not fit the 64 bits that IR gives it")
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, str):
        return str.__str__(value)
    raise TypeError(
        f"the hint {key!r} holds a {type(value).__name__}, which IR cannot hold; "
        "use a bool, an int, a float, a str, or a list of them"
    )


def check_placement(placement: object) -> None:
    """Raises unless `placement` is one of `PLACEMENTS`."""
    if placement not in PLACEMENTS:
        near = difflib.get_close_matches(str(placement).lower(), PLACEMENTS, n=1)
        raise ValueError(
            f"unknown placement {placement!r}: use 'host', 'device' or 'constant'"
            + (f" (did you mean {near[0]!r}?)" if near else "")
        )


@constant_when_compiled
def _mark_kind(**keys: object) -> str:
    if "placement" in keys:
        check_placement(keys["placement"])
    if "" in keys:
        raise ValueError("a hint needs a name")
    return _kind(Mark, "keys", {key: checked_hint(key, keys[key]) for key in sorted(keys)})


def _concrete(value: object) -> object:
    """Pins a number that Dynamo has made symbolic, because it changed between calls."""
    if isinstance(value, (list, tuple)):
        return type(value)([_concrete(item) for item in value])
    if isinstance(value, (int, float)):
        return torch.fx.experimental.symbolic_shapes.guard_scalar(value)
    return value


def annotate(*, placement: str | None = None, **hints: object) -> Mark:
    """Marks the ops that run inside a `with` block, or inside what the result decorates.

    `placement` is "host", "device" or "constant". Any other key is a hint for passes and targets.
    Nested marks merge, and the innermost value of a key wins.
    """
    if torch.compiler.is_dynamo_compiling():
        hints = {key: _concrete(value) for key, value in hints.items()}
    if placement is not None:
        hints["placement"] = placement
    mark: Mark = getattr(_Kinds, _mark_kind(**hints))()
    return mark


class _PreservedCall(SilentMode):
    """An instance stands for one call of a preserved module."""

    class_name: ClassVar[str]


@constant_when_compiled
def _preserved_kind(cls: type) -> str:
    return _kind(_PreservedCall, "class_name", qualified_name(cls))


@dataclass(frozen=True)
class _Preserve(Decoration):
    depth = 1
    # Hooks stay outside, so that they still run when a pass replaces the module.
    methods = ("forward",)

    def wrap(self, function: Function) -> Function:
        def preserved(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            with getattr(_Kinds, _preserved_kind(type(self)))():
                result = function(self, *args, **kwargs)
                show_nodes(result, _stamp_results)
                return result

        return preserved


def preserve(subject: Marked) -> Marked:
    """Keeps each call of a module, or of a class of modules, as one `fx.call_module` with a body.

    A pass or a target may claim the call whole. Otherwise it is inlined.
    """
    cls = subject if isinstance(subject, type) else type(subject)
    if not issubclass(cls, torch.nn.Module):
        raise TypeError(f"preserve takes an nn.Module or a subclass of it, not {subject!r}")
    return decorate(subject, _Preserve())


# For each graph being traced, the number and the instance of each preserved call, by its id.
_calls: weakref.WeakKeyDictionary[fx.Graph, dict[int, tuple[int, object]]]
_calls = weakref.WeakKeyDictionary()


def _preserved_calls(graph: fx.Graph, modes: list[ActiveMode]) -> tuple[tuple[int, str, bool], ...]:
    """Numbers the calls the same way each time that a graph is traced, for PyTorch's caches."""
    found = []
    for kind, instance, began_earlier in modes:
        if issubclass(kind, _PreservedCall):
            seen = _calls.setdefault(graph, {})
            number, _ = seen.setdefault(id(instance), (len(seen), instance))
            found.append((number, kind.class_name, began_earlier))
    return tuple(found)


def _stamp(node: fx.Node, modes: list[ActiveMode]) -> None:
    custom = node.meta["custom"] = dict(node.meta.get("custom", {}))
    for kind, _, _ in modes:
        if issubclass(kind, Mark):
            custom.update(custom_of(kind.keys))
    if calls := _preserved_calls(node.graph, modes):
        custom[PRESERVED_CALLS] = calls


def _stamp_results(nodes: list[fx.Node], modes: list[ActiveMode]) -> None:
    for position, node in enumerate(nodes):
        custom = node.meta.get("custom", {})
        for call in _preserved_calls(node.graph, modes)[-1:]:
            if call in custom.get(PRESERVED_CALLS, ()):
                results = (*custom.get(PRESERVED_RESULTS, ()), (call[0], position))
                node.meta["custom"] = {**custom, PRESERVED_RESULTS: results}


def placement_of(node: fx.Node) -> str | None:
    return node.meta.get("custom", {}).get("placement")


def is_kept_off_device(node: fx.Node) -> bool:
    return placement_of(node) in ("host", "constant")


def custom_of(keys: Mapping[str, Any]) -> dict[str, Any]:
    """How a placement and hints stand in `meta["custom"]`, where PyTorch reads some bare keys."""
    return {key if key == "placement" else HINT_PREFIX + key: value for key, value in keys.items()}
