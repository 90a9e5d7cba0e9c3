"""Rebuilds FX graphs from `fx` IR. Nothing that the IR names is imported or called here."""

import functools
import keyword
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

from torch import fx

from fxmlir import _native, arguments, clock, provenance, reader, references
from fxmlir._native import Error
from fxmlir.description import META_KEY, Description
from fxmlir.internals.operators import direct_call, returns_list

_CALLS = ("fx.call_function", "fx.call_method", "fx.call_module")
# FX holds these itself. A node's Description keeps the others.
_HELD_BY_FX = frozenset(
    {"target", "args", "keywords", "fx.name", "fx.label", "fx.default", "fx.items"}
    | {"fx.annotation", "fx.bare", "fx.body", "fx.leaf", "fx.lowered"}
)
# FX pastes paths and method names between double quotes into the code that it generates.
_UNSAFE_IN_CODE = re.compile(r'["\\\n\r\0]')
_DEEPEST_BODY = 200


def _checked_name(name: object, what: str) -> str:
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        raise Error(f"FX cannot hold the {what} {name!r}, which is not a Python name")
    return name


def _kept(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if name not in _HELD_BY_FX}


class _Loader:
    """With `is_lossless`, nodes get the names and metadata that the IR has for them."""

    def __init__(
        self, module: _native.Module, root: object, *, is_lossless: bool, is_timed: bool = False
    ) -> None:
        self.graphs = reader.read(module)
        self.root, self.is_lossless, self.is_timed = root, is_lossless, is_timed
        self._bodies: dict[str, fx.Graph] = {}
        self._callables: dict[str, Callable[..., Any]] = {}
        self._open: list[str] = []  # The bodies being loaded, outermost first.
        self._scopes = 0

    def load(self, source: reader.Graph) -> fx.Graph:
        graph = fx.Graph()
        attributes = source.attributes.get("arg_attrs") or [{}] * len(source.arguments)
        inputs = [
            self._placeholder(graph, position, *described)
            for position, described in enumerate(zip(source.types, attributes, strict=True))
        ]
        output, operands = self._emit(graph, source, inputs, {})
        if not self.is_lossless:
            graph.output(tuple(operands))
        elif "args" in output.attributes:
            values = arguments.read(output.attributes["args"], operands, self.root)
            graph.output(values[0] if len(values) == 1 else tuple(values))
        else:
            graph.output(operands[0] if len(operands) == 1 else tuple(operands))
        return graph

    def _placeholder(
        self, graph: fx.Graph, position: int, type_text: str, attributes: dict[str, Any]
    ) -> fx.Node:
        if not self.is_lossless:
            return graph.placeholder(f"input_{position}")
        target = str(attributes.get("fx.name", f"input_{position}"))
        _checked_name(target.removeprefix("*").removeprefix("*"), "input")
        paths = [attributes["fx.default"]] if "fx.default" in attributes else []
        default = tuple(references.attribute_of(self.root, str(path)) for path in paths)
        node = graph.create_node("placeholder", target, default, name=attributes.get("fx.label"))
        if "fx.label" not in attributes and target.isidentifier():
            node.name = target  # FX would rename `input`, which an exported program keeps.
        node.meta[META_KEY] = Description([type_text], _kept(attributes))
        if custom := provenance.custom_from(attributes):
            node.meta["custom"] = custom
        return node

    def _emit(
        self,
        graph: fx.Graph,
        source: reader.Graph,
        inputs: Sequence[fx.Node],
        outer: dict[str, Any],
    ) -> tuple[reader.Op, list[fx.Node]]:
        """Appends the calls of `source`. `outer` has the attributes of the call that it is for."""
        nodes = dict(zip(source.arguments, inputs, strict=True))
        used = {value for op in source.ops for value in op.operands}

        def tick(position: int) -> None:
            if self.is_timed and not outer:
                graph.call_function(clock.tick, (source.attributes["sym_name"], position))

        tick(clock.START)
        for position, op in enumerate(source.ops[:-1]):
            operands = [nodes[value] for value in op.operands]
            attributes = _inside(outer, op.attributes) if outer else op.attributes
            if (
                op.name == "fx.call_module"
                and "fx.body" in attributes
                and "fx.leaf" not in attributes
            ):
                results = self._inline(graph, operands, attributes)
            else:
                results = self._unpack(self._node(graph, op, operands, attributes), op, used)
            nodes.update(zip(op.results, results, strict=False))
            tick(position)
        return source.ops[-1], [nodes[value] for value in source.ops[-1].operands]

    def _enter(self, symbol: str) -> reader.Graph:
        if symbol in self._open or len(self._open) > _DEEPEST_BODY:
            raise Error(f"the body @{symbol} calls itself, or lies over {_DEEPEST_BODY} calls deep")
        self._open.append(symbol)
        return self.graphs[symbol]

    def _inline(self, graph: fx.Graph, operands: list[fx.Node], call: dict[str, Any]) -> list[Any]:
        """A preserved module takes its weights as operands, so only its body can run it."""
        self._scopes += 1
        scope = {"scope": -self._scopes, "path": call["target"], "class": call.get("fx.class", "")}
        outer = {**call, "fx.preserved": [*call.get("fx.preserved", ()), scope]}
        _, results = self._emit(graph, self._enter(call["fx.body"]), operands, outer)
        self._open.pop()
        return results

    def _body(self, symbol: str) -> fx.Graph:
        if symbol not in self._bodies:
            self._bodies[symbol] = self.load(self._enter(symbol))
            self._open.pop()
        return self._bodies[symbol]

    def _target(self, op: reader.Op) -> Any:
        if op.name not in (*_CALLS, "fx.get_attr"):
            raise Error(f"{op.name} is not part of an FX graph; give IR from before --fx-to-device")
        name = op.attributes["target"]
        if op.name == "fx.call_function":
            if name not in self._callables:
                self._callables[name] = references.find_callable(name, self.root)
            return self._callables[name]
        if _UNSAFE_IN_CODE.search(name):
            raise Error(
                f"FX cannot hold the name {name!r}: it has a quote, backslash or line break"
            )
        if op.name != "fx.call_method":
            references.attribute_of(self.root, name)
        return name

    def _node(
        self, graph: fx.Graph, op: reader.Op, operands: list[fx.Node], attributes: dict[str, Any]
    ) -> fx.Node:
        target = self._target(op)
        values = arguments.read(attributes.get("args", []), operands, self.root)
        keywords = [_checked_name(name, "keyword") for name in attributes.get("keywords", ())]
        count = len(values) - len(keywords)
        kwargs = dict(zip(keywords, values[count:], strict=True))
        kind, name = op.name.removeprefix("fx."), op.label if self.is_lossless else "value"
        node = graph.create_node(kind, target, tuple(values[:count]), kwargs, name or None)
        if self.is_lossless:
            body = self._body(attributes["fx.body"]) if "fx.body" in attributes else None
            node.meta[META_KEY] = Description(op.types, _kept(attributes), body)
            if custom := provenance.custom_from(attributes):
                node.meta["custom"] = custom
            if op.source:
                node.meta["stack_trace"] = provenance.stack_trace_at(op.source)
        return node

    def _unpack(self, node: fx.Node, op: reader.Op, used: set[int]) -> list[Any]:
        """The node for each result of `op`, or None where nothing needs one."""
        names = op.attributes.get("fx.items")
        is_list = op.types[:1] != ["!fx.object"] and returns_list(node.target)
        if names is None and len(op.results) <= 1 and not is_list:
            return [node]
        if self.is_lossless:
            node.meta[META_KEY].is_unpacked = True
        labels = dict(enumerate(names)) if self.is_lossless and isinstance(names, list) else {}
        items: list[Any] = [None] * len(op.results)
        for index, value in enumerate(op.results):
            if (label := labels.get(index)) or value in used:
                item = node.graph.create_node(
                    "call_function", operator.getitem, (node, index), name=str(label or "getitem")
                )
                item.meta = {key: v for key, v in node.meta.items() if key != META_KEY}
                items[index] = item
        return items


def _inside(outer: dict[str, Any], inner: dict[str, Any]) -> dict[str, Any]:
    """The attributes of a call in a body, once it stands in place of the call `outer`."""
    merged = {**inner, "fx.preserved": [*outer["fx.preserved"], *inner.get("fx.preserved", ())]}
    if annotation := {**outer.get("fx.annotation", {}), **inner.get("fx.annotation", {})}:
        merged["fx.annotation"] = annotation
    return merged


def from_mlir(text: str | bytes, root: Any) -> fx.GraphModule:
    """Returns the first public graph of `text`. `root` supplies submodules and attributes."""
    module = _native.Module(text)
    module.run("fx-flatten")
    loader = _Loader(module, root, is_lossless=True)
    source = reader.program_in(loader.graphs)
    graph = loader.load(source)
    if "fx.codegen" in source.attributes:
        graph.set_codegen(references.attribute_of(root, str(source.attributes["fx.codegen"])))
    return fx.GraphModule({} if root is None else root, graph)


def _take_ops_as_inputs(graph: fx.Graph) -> list[Callable[..., Any]]:
    """Spares each call the lookup of its op. Returns the inputs that now come first."""
    first = next(iter(graph.nodes))
    inputs: dict[Callable[..., Any], fx.Node] = {}
    for node in graph.nodes:
        if op := direct_call(node.target):
            if op not in inputs:
                with graph.inserting_before(first):
                    inputs[op] = graph.placeholder(f"op_{len(inputs)}")
            node.target, node.args = operator.call, (inputs[op], *node.args)
    return list(inputs)


def host_functions(
    module: _native.Module, root: object, names: Sequence[str], *, is_timed: bool = False
) -> list[Callable[..., tuple[Any, ...]]]:
    """A plain function for each named graph, which returns the tuple of its results."""
    if not names:
        return []
    loader = _Loader(module, root, is_lossless=False, is_timed=is_timed)
    functions: list[Callable[..., tuple[Any, ...]]] = []
    for name in names:
        graph = loader.load(loader.graphs[name])
        ops = _take_ops_as_inputs(graph)
        code = graph.python_code("self")
        scope = dict(code.globals)
        exec(compile(code.src, f"<host graph {name}>", "exec"), scope)
        functions.append(functools.partial(scope["forward"], root, *ops))
    return functions
