"""Tells a graph which modules it runs inside, so that `host` patterns hold across graph breaks.

Dynamo knows only the modules that a frame calls, by paths that start at that frame. The others
are on Python's stack. Instances share compiled frames, so a guard keeps apart those that the
patterns would treat differently.
"""

import difflib
import fnmatch
import warnings
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import fx, nn

from fxmlir import provenance
from fxmlir.decoration import is_users_file, qualified_name
from fxmlir.internals.frames import (
    calling_modules,
    ends_in_graph_break,
    frames_inside_compile,
    guard_compiled_frame,
    locals_being_compiled,
)
from fxmlir.internals.operators import operator_names


def _modules_around(variables: Mapping[str, Any]) -> list[nn.Module]:
    modules = calling_modules()
    arguments = variables.get("args")
    own = variables.get("self", arguments[0] if type(arguments) is tuple and arguments else None)
    if isinstance(own, nn.Module) and not any(own is module for module in modules):
        modules.append(own)
    return modules


def _paths(modules: Sequence[nn.Module]) -> dict[int, str]:
    """By id, the path of each module inside `modules`, from the outermost one that holds it."""
    paths: dict[int, str] = {}
    for root in modules:
        if id(root) not in paths:
            paths = {id(module): path for path, module in root.named_modules()} | paths
    return paths


def _class_names(modules: Iterable[nn.Module]) -> list[str]:
    names = [qualified_name(cls) for cls in set(map(type, modules))]
    return [*names, *(name.rpartition(".")[2] for name in names)]


def _matches(names: Sequence[str], pattern: str) -> bool:
    return pattern in names or bool(fnmatch.filter(names, pattern))


def _guard(modules: list[nn.Module], called: set[int], patterns: Sequence[str]) -> None:
    inner = [path for key, path in _paths(modules[-1:]).items() if key in called]
    known: dict[tuple[int, ...], tuple[object, list[object]]] = {}

    def matches(modules: list[nn.Module]) -> object:
        key = tuple(map(id, modules))
        if key not in known:
            paths = _paths(modules)
            prefix = paths[key[-1]] if key else ""
            around = [*map(paths.__getitem__, key), *_class_names(modules)]
            groups = [around, *([f"{prefix}.{path}".strip(".")] for path in inner)]
            verdicts = [any(_matches(names, p) for p in patterns) for names in groups]
            watchers = [weakref.ref(module, lambda _: known.pop(key, None)) for module in modules]
            known[key] = verdicts, list(watchers)
        return known[key][0]

    expected = matches(modules)
    guard_compiled_frame(
        lambda variables: matches(_modules_around(variables)) == expected,
        "fxmlir's host patterns match the modules around the frame as before",
    )


def add_to(graph_module: fx.GraphModule, patterns: Sequence[str]) -> None:
    """Completes `nn_module_stack` in the graph that Dynamo has just given to the backend."""
    variables = locals_being_compiled()
    if variables is None:
        return
    modules = _modules_around(variables)
    paths = _paths(modules)
    around = {str(id(module)): (paths[id(module)], type(module)) for module in modules}
    called: set[int] = set()
    graphs = [part.graph for part in graph_module.modules() if isinstance(part, fx.GraphModule)]
    for node in (node for graph in graphs for node in graph.nodes if node.op.startswith("call_")):
        stack = dict(around)
        for key, (path, cls) in node.meta.get("nn_module_stack", {}).items():
            digits = key.partition("@")[0]  # Dynamo's key is the module's id, and a count.
            identity = int(digits) if digits.isdigit() else 0
            called.add(identity)
            stack[key] = paths.get(identity, provenance.module_path(path)), cls
        node.meta["nn_module_stack"] = stack
    if patterns:
        _guard(modules, called, patterns)


def follows_graph_break() -> bool:
    """Whether some of the model has run already when Dynamo compiles this frame."""
    codes = [frame.f_code for frame in frames_inside_compile()]
    return any(code.co_name == "forward" or is_users_file(code.co_filename) for code in codes)


def _is_only_graph(graph_module: fx.GraphModule) -> bool:
    """Whether the compiled call makes no other: by a graph break, a branch or a backward pass."""
    inputs = [node.meta.get("example_value") for node in graph_module.graph.nodes]
    return not (
        ends_in_graph_break(graph_module)
        or follows_graph_break()
        or any(isinstance(child, fx.GraphModule) for child in graph_module.children())
        or (torch.is_grad_enabled() and any(getattr(v, "requires_grad", False) for v in inputs))
    )


def check_patterns(graph_module: fx.GraphModule, patterns: Sequence[str]) -> list[str]:
    """Returns the patterns that this graph must match.

    That is none if the call has other graphs. Then this warns of those that fit no module or op.
    """
    if not patterns or _is_only_graph(graph_module):
        return list(patterns)
    roots = _modules_around(locals_being_compiled() or {})
    if not roots:
        return []
    modules = [module for root in roots for module in root.modules()]
    names = [*_paths(roots).values(), *_class_names(modules), *operator_names()]
    for pattern in patterns:
        if not _matches(names, pattern):
            near = ", ".join(map(repr, difflib.get_close_matches(pattern, names, cutoff=0.4)))
            hint = f"; the nearest names are {near}" if near else ""
            warnings.warn(f"the host pattern '{pattern}' matches nothing{hint}", stacklevel=1)
    return []
