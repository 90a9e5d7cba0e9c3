"""Where a node came from: its source line, and the modules and marks around it."""

import functools
import re
from collections import Counter
from typing import Any

from torch import fx

from fxmlir import marks
from fxmlir.decoration import is_users_file, qualified_name

_FRAME = re.compile(r'^ *File "(.*)", line (\d+), in ', re.MULTILINE)
# One step of a path as Dynamo writes it: `._modules['a']`, `['a']`, `[0]` or `.a`.
_STEP = re.compile(r"""(?:\._modules)?\[(?:'(.*?)'|"(.*?)"|(-?\d+))\]|\.(\w+)""", re.DOTALL)

Module = tuple[str, str]  # Its path and its class.


@functools.lru_cache(maxsize=4096)
def source_in(stack_trace: str) -> tuple[str, int] | None:
    """The innermost line of a stack trace in the user's files, or else in any."""
    frames = _FRAME.findall(stack_trace)
    own = [frame for frame in frames if is_users_file(frame[0])]
    return ((own or frames)[-1][0], int((own or frames)[-1][1])) if frames else None


def stack_trace_at(source: str) -> str:
    """A stack trace for which `source_in` gives the file and line of "model.py:41"."""
    file, _, line = source.rpartition(":")
    return f'File "{file}", line {line}, in forward\n'


@functools.lru_cache(maxsize=4096)
def module_path(written: str) -> str:
    """Turns `L['self'].layers[0]` into `layers.0`, as `named_modules` spells it."""
    if not written.startswith(("L[", "G[")):
        return written
    # A variable of a closure starts a path, as a local one does.
    path = ".".join(["".join(step) for step in _STEP.findall(written)][1:])
    return path.rpartition("cell_contents")[2].removeprefix(".")


def modules_of(node: fx.Node) -> list[Module]:
    """The modules around `node`, outermost first."""
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}
    return [
        (module_path(path), qualified_name(cls) if isinstance(cls, type) else str(cls))
        for path, cls in stack.values()
    ]


def annotation_of(node: fx.Node) -> dict[str, Any]:
    """The attributes that hold the placement and hints of `node`.

    A bare key, from `torch.fx.traceback.annotate`, counts as a hint if IR can hold it.
    """
    annotation, bare = {}, []
    for key, value in node.meta.get("custom", {}).items():
        if key == "placement":
            marks.check_placement(value)
            annotation[key] = value
        elif not isinstance(key, str) or key.startswith(marks.OWN_PREFIX):
            continue
        elif key.startswith(marks.HINT_PREFIX):
            hint = key.removeprefix(marks.HINT_PREFIX)
            annotation[hint] = marks.checked_hint(hint, value)
        elif key and key not in annotation:
            try:
                annotation[key] = marks.checked_hint(key, value)
            except (TypeError, ValueError):
                continue
            bare.append(key)
    return {name: v for name, v in (("fx.annotation", annotation), ("fx.bare", bare)) if v}


def custom_from(attributes: dict[str, Any]) -> dict[str, Any]:
    """The inverse of `annotation_of`."""
    keys = dict(attributes.get("fx.annotation", {}))
    bare = {key: keys.pop(key) for key in attributes.get("fx.bare", ()) if key in keys}
    return {**bare, **marks.custom_of(keys)}


def _calls_around(node: fx.Node) -> tuple[tuple[int, str, bool], ...]:
    if node.meta.get("partitioner_tag") == "is_backward":
        return ()
    return node.meta.get("custom", {}).get(marks.PRESERVED_CALLS, ())


class PreservedCalls:
    """The calls of preserved modules in one graph."""

    def __init__(self, graph: fx.Graph) -> None:
        # One op of the user's may have become several. The last one that is used is the result.
        results: dict[tuple[int, int], fx.Node] = {}
        for node in graph.nodes:
            if node.users and _calls_around(node):
                for call, position in node.meta["custom"].get(marks.PRESERVED_RESULTS, ()):
                    if self._escapes(node, call):
                        results[call, position] = node
        self._returns = Counter(call for call, _ in results)

    @staticmethod
    def _escapes(node: fx.Node, call: int) -> bool:
        return any(all(around[0] != call for around in _calls_around(user)) for user in node.users)

    def around(self, node: fx.Node, modules: list[Module]) -> list[dict[str, object]]:
        """The value of `fx.preserved` for `node`."""
        entries, remaining = [], iter(modules)
        for call, class_name, spans_break in _calls_around(node):
            paths = [path for path, cls in modules if cls == class_name]
            path = next((path for path, cls in remaining if cls == class_name), (paths or [""])[-1])
            entry = {
                "scope": call,
                "path": path,
                "class": class_name,
                "returns": self._returns[call],
            }
            if spans_break:
                entry["inlined"] = "its body spans a graph break"
            entries.append(entry)
        return entries
