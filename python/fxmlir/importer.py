"""Writes FX graphs as `fx` IR, in one pass over the nodes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import fx
from torch.export.graph_signature import InputKind

from fxmlir import (
    _native,
    arguments,
    capture,
    effects,
    marks,
    opaque_calls,
    provenance,
    references,
    spelling,
)
from fxmlir.decompositions import Decompositions
from fxmlir.decoration import qualified_name
from fxmlir.description import META_KEY, UNKNOWN, Describer, Description, item_index
from fxmlir.float_scalars import make_floats_tensors
from fxmlir.internals.operators import (
    OpOverload,
    is_size_query,
    returns_nothing,
    without_torch_function,
)
from fxmlir.internals.tracers import unusual_codegen
from fxmlir.nested_writes import flatten_nested_writes
from fxmlir.propagation import Propagated, propagate

_VERSION = "module attributes {fx.version = #fx.version<1>} {"
_NOWHERE = " loc(unknown)"  # Otherwise the parser takes the place in the text.
_WEIGHT_KINDS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)


class Imported(NamedTuple):
    text: str
    has_marks: bool
    calls: list[fx.Node]  # By `fx.id`.


@dataclass
class Settings:
    weights: Collection[int] = ()  # Positions among the placeholders.
    # Keeps names, defaults and the shape of the output. Otherwise the output is its row of nodes.
    is_lossless: bool = True
    attaches_bodies: bool = True
    propagated: Propagated = field(default_factory=Propagated)
    extra: Mapping[fx.Node, Mapping[str, object]] = field(default_factory=dict)  # Attributes.


class _ModuleWriter:
    """What the graphs of one module share."""

    def __init__(self, owner: fx.GraphModule, settings: Settings) -> None:
        self.owner, self.settings = owner, settings
        self.root = references.Root(owner)
        self.decompositions = Decompositions()
        self.has_marks = False
        self.calls: list[fx.Node] = []
        self.graphs: list[str] = []
        self._symbols: dict[fx.Graph, str] = {}
        self._targets: dict[object, str] = {}
        self._modules: dict[tuple[provenance.Module, ...], str] = {}

    def symbol_of(self, body: fx.Graph) -> str:
        if body not in self._symbols:
            symbol = self._symbols[body] = f"@body_{len(self._symbols)}"
            self.graphs.append(_GraphWriter(self, body, is_body=True).write(f"private {symbol}"))
        return self._symbols[body]

    def target_of(self, target: object) -> str:
        if id(target) not in self._targets:
            name = (
                target if isinstance(target, str) else references.callable_name(target, self.root)
            )
            self._targets[id(target)] = spelling.string(name)
        return self._targets[id(target)]

    def modules_entry(self, modules: tuple[provenance.Module, ...]) -> str:
        if modules not in self._modules:
            self._modules[modules] = f"fx.modules = {spelling.attribute(modules)}"
        return self._modules[modules]


class _GraphWriter:
    def __init__(self, module: _ModuleWriter, graph: fx.Graph, *, is_body: bool) -> None:
        self.module, self.graph, self.is_body = module, graph, is_body
        self.settings = module.settings
        self.is_lossless = self.settings.is_lossless and not is_body
        self.describer = Describer(self.settings.propagated.values)
        self.preserved = provenance.PreservedCalls(graph)
        self.values: dict[fx.Node, tuple[str, str]] = {}  # The name and the type of each.
        self.parameters: list[str] = []
        self.lines: list[str] = []

    def write(self, symbol: str) -> str:
        results: list[str] = []
        for node in self.graph.nodes:
            if node.op == "placeholder":
                self._placeholder(node)
            elif node.op == "get_attr":
                self._get_attr(node)
            elif node.op == "output":
                results = self._output(node.args[0])
            elif node not in self.values:
                self._call(node)
        header = f"  fx.graph {symbol}({', '.join(self.parameters)}) -> ({', '.join(results)})"
        if self.is_lossless and (codegen := unusual_codegen(self.graph)):
            header += f' attributes {{fx.codegen = "{self.module.root.name_of(codegen)}"}}'
        elif not self.is_body and self.module.owner.meta.get(capture.RESUMED):
            header += " attributes {fx.resumed}"
        return "\n    ".join([header + " {", *self.lines]) + "\n  }" + _NOWHERE

    def _placeholder(self, node: fx.Node) -> None:
        position = len(self.parameters)
        description = self.describer.placeholder(node, position)
        attributes = dict(description.attributes)
        if not self.is_body and position in self.settings.weights:
            attributes["fx.weight"] = None
        if capture.INPUT_NAME in node.meta:
            attributes["fx.name"] = node.meta[capture.INPUT_NAME]
        if self.is_lossless:
            attributes |= provenance.annotation_of(node)
            attributes["fx.name"] = node.target
            attributes |= {"fx.label": node.name} if node.name != node.target else {}
            if node.args:
                attributes["fx.default"] = self.module.root.name_of(node.args[0])
        name = f"%input.{position}" if self.is_body else f"%{node.name}"
        self.values[node] = name, description.types[0]
        entries = _dictionary(spelling.entries(attributes))
        self.parameters.append(f"{name}: {description.types[0]}{entries}{_NOWHERE}")

    def _get_attr(self, node: Any) -> None:
        owner, value = self.graph.owning_module or self.module.owner, self.describer.value_of(node)
        target = node.target
        if owner is not self.module.owner:
            target = self.module.root.name_of(references.attribute_of(owner, target))
        if value is UNKNOWN and META_KEY in node.meta:
            description = node.meta[META_KEY]
        else:
            value = references.attribute_of(owner, node.target) if value is UNKNOWN else value
            is_sequence = value is None or isinstance(value, (tuple, list))
            description = self.describer.results(
                node, UNKNOWN if is_sequence else value, [], effects.PURE
            )
        self.values[node] = f"%{node.name}", description.types[0]
        self.lines.append(
            f"%{node.name} = fx.get_attr {spelling.string(target)}"
            f"{_dictionary(spelling.entries(description.attributes))} : {description.types[0]}"
            f"{self._location(node)}"
        )

    def _arguments(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[str, list[fx.Node]]:
        operands: list[fx.Node] = []

        def operand(node: fx.Node) -> str:
            operands.append(node)
            return self.values[node][0]

        root = self.module.root
        written = [arguments.write(value, operand, root) for value in args]
        for name, value in kwargs.items():
            written.append(f"{spelling.key(name)} = {arguments.write(value, operand, root)}")
        return ", ".join(written), operands

    def _stand_in_for_none(self) -> fx.Node:
        """A body has a result wherever its call has one."""
        node = fx.Graph().placeholder("none")
        self.values[node] = f"%none.{len(self.lines)}", spelling.OBJECT
        name = self.module.root.name_of(None)
        self.lines.append(f'{self.values[node][0]} = fx.get_attr "{name}" : {spelling.OBJECT}')
        return node

    def _output(self, value: Any) -> list[str]:
        if self.is_body and isinstance(value, (tuple, list)):
            value = [self._stand_in_for_none() if item is None else item for item in value]
        is_row = isinstance(value, fx.Node) or (
            type(value) is tuple and len(value) != 1 and all(isinstance(v, fx.Node) for v in value)
        )
        if is_row or not self.is_lossless:
            text, operands = self._arguments(effects.nodes_in(value), {})
            text = f" {text}"
        else:
            text, operands = self._arguments([value], {})
            text = f"({text})"
        types = [self.values[operand][1] for operand in operands]
        self.lines.append(f"fx.output{text}{' : ' if types else ''}{', '.join(types)}{_NOWHERE}")
        return types

    def _describe(self, node: Any, operands: list[fx.Node]) -> Description:
        value = self.describer.value_of(node)
        if value is UNKNOWN and META_KEY in node.meta:
            return node.meta[META_KEY]
        if value is UNKNOWN and returns_nothing(node.target):
            value = None
        called = None
        if node.op == "call_module":
            called = references.attribute_of(self.module.owner, node.target)
        body, facts = self.settings.propagated.bodies.get(node, (None, None))
        facts = facts or opaque_calls.effects_of(node) or effects.of_call(node, called)
        description = self.describer.results(node, value, operands, facts)
        description.body = body or self._decomposition(node, description)
        if called is not None:
            description.attributes["fx.class"] = qualified_name(type(called))
        return description

    def _decomposition(self, node: fx.Node, description: Description) -> fx.Graph | None:
        if (
            not self.settings.attaches_bodies
            or not isinstance(node.target, OpOverload)
            or "val" not in node.meta
            or "fx.reason" in description.attributes
            or marks.is_kept_off_device(node)
        ):
            return None
        return self.module.decompositions.body_of(node)

    def _call(self, node: fx.Node) -> None:
        text, operands = self._arguments(node.args, node.kwargs)
        description = self._describe(node, operands)
        kind, target = node.op, self.module.target_of(node.target)
        attributes = dict(description.attributes)
        if opaque := opaque_calls.call_of(node):
            attributes["fx.opaque"] = opaque.name
            if opaque.is_module:
                runner = self.module.root.name_of(opaque_calls.Runner(opaque))
                kind, target = "call_module", spelling.string(runner)
                attributes["fx.class"] = opaque.name
        if description.body:
            attributes["fx.body"] = self.module.symbol_of(description.body).encode()
            attributes |= {"fx.leaf": None} if kind == "call_module" else {}
        names = self._name_results(node, description, attributes)
        entries = [] if self.is_body else self._provenance(node, description, attributes)
        if not self.settings.is_lossless and (reason := _reason_for_python(node)):
            attributes["fx.reason"] = reason
            # Only an opaque call can refuse a request: the branches of control flow get it.
            asked = attributes.get("fx.annotation", {})
            host = {"placement": "host"}
            attributes["fx.annotation"] = (
                asked | host if capture.branches_of(node) else host | asked
            )
        self.lines.append(
            f"{names}fx.{kind} {target}({text})"
            f"{_dictionary(spelling.entries(attributes) + entries)}"
            f" : ({', '.join([self.values[operand][1] for operand in operands])})"
            f" -> ({', '.join(description.types)}){self._location(node)}"
        )

    def _name_results(
        self, node: fx.Node, description: Description, attributes: dict[str, Any]
    ) -> str:
        """Gives what stands before the op. `fx.items` names the `getitem` node of each result."""
        types = description.types
        if not description.is_unpacked:
            self.values[node] = f"%{node.name}", types[0] if types else ""
            return f"%{node.name} = " if types else ""
        items = [""] * len(types)
        for user in node.users:
            index: Any = item_index(user)
            items[index] = items[index] or user.name
            self.values[user] = f"%{node.name}#{index}", types[index]
        if self.is_lossless or len(types) < 2:
            attributes["fx.items"] = items
        return f"%{node.name}:{len(types)} = " if types else ""

    def _provenance(
        self, node: fx.Node, description: Description, attributes: dict[str, Any]
    ) -> list[str]:
        """Adds to `attributes`, and returns further entries as text."""
        modules = provenance.modules_of(node)
        if "custom" in node.meta:
            attributes |= provenance.annotation_of(node)
            if around := self.preserved.around(node, modules):
                attributes["fx.preserved"] = around
        self.module.has_marks |= "fx.annotation" in attributes or "fx.preserved" in attributes
        if not _is_bookkeeping(node, self.describer.value_of(node), description):
            attributes["fx.id"] = len(self.module.calls)
            self.module.calls.append(node)
        attributes |= self.settings.extra.get(node, {})
        is_new = modules and "fx.modules" not in attributes
        return [self.module.modules_entry(tuple(modules))] if is_new else []

    def _location(self, node: fx.Node) -> str:
        source = None if self.is_body else provenance.source_in(node.meta.get("stack_trace") or "")
        line = f"{spelling.string(source[0])}:{source[1]}:0" if source else "unknown"
        if self.is_lossless:
            return f' loc("{node.name}"({line}))' if source else f' loc("{node.name}")'
        return f" loc({line})"


def _reason_for_python(node: fx.Node) -> str:
    """Why `node` is Python by its nature, so that `strict` lets it pass. Otherwise ""."""
    if getattr(node.target, "namespace", "") == "fxmlir":
        return "it is opaque"
    return (
        "it is control flow, whose branches are placed apart" if capture.branches_of(node) else ""
    )


def _is_bookkeeping(node: fx.Node, value: object, description: Description) -> bool:
    """Whether `node` is `getitem` on a sequence or size arithmetic, which have no record."""
    if value is UNKNOWN and META_KEY in node.meta:
        return "fx.id" not in description.attributes
    if isinstance(node.target, OpOverload):
        return is_size_query(node.target)
    if item_index(node) is not None and "example_value" not in node.meta:
        return value is not UNKNOWN and not description.body
    return isinstance(value, (int, float, torch.Size, torch.SymInt, torch.SymFloat, torch.SymBool))


def _dictionary(entries: list[str]) -> str:
    return f" {{{', '.join(sorted(entries))}}}" if entries else ""


def import_graph(graph_module: fx.GraphModule, settings: Settings) -> Imported:
    """Writes flat calls: regions and preserved modules are left to the passes."""
    module = _ModuleWriter(graph_module, settings)
    with without_torch_function():
        program = _GraphWriter(module, graph_module.graph, is_body=False).write("@forward")
    text = "\n".join([_VERSION, program, *module.graphs, f"}}{_NOWHERE}\n"])
    return Imported(text, module.has_marks, module.calls)


def graph_to_mlir(graph_module: fx.GraphModule, weights: Collection[int]) -> str:
    """IR for a graph from AOTAutograd, which is tidied in place and becomes the root."""
    capture.tidy(graph_module)
    flatten_nested_writes(graph_module.graph)
    make_floats_tensors(graph_module.graph)
    return import_graph(graph_module, Settings(frozenset(weights), is_lossless=False)).text


def to_mlir(
    program: fx.GraphModule | torch.export.ExportedProgram,
    example_inputs: Sequence[object] | None = None,
) -> str:
    """Returns the graph as `fx` IR. What text cannot hold becomes an attribute of its module.

    `example_inputs` give types to a graph that lacks them, and ATen bodies to its other calls.
    """
    settings = Settings()
    if isinstance(program, torch.export.ExportedProgram):
        inputs = program.graph_signature.input_specs
        settings.weights = {i for i, spec in enumerate(inputs) if spec.kind in _WEIGHT_KINDS}
        program, example_inputs = program.graph_module, None
    if not isinstance(program, fx.GraphModule):
        raise TypeError(
            f"to_mlir takes a GraphModule or an ExportedProgram, not {type(program).__name__}; "
            "trace it first, as with torch.export.export"
        )
    if example_inputs is not None:
        settings.propagated = propagate(program, example_inputs)
    imported = import_graph(program, settings)
    if not imported.has_marks:
        return imported.text
    module = _native.Module(imported.text)
    module.run("fx-preserve")
    module.run("fx-regions")
    return module.text()
