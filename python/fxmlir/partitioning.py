"""The split alone, as FX submodules. The passes decide it, and this file only copies nodes."""

import itertools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import fx

from fxmlir import _native, marks, reader, references
from fxmlir.description import item_index
from fxmlir.importer import Settings, import_graph
from fxmlir.internals.tracers import unusual_codegen

REASON_KEY = "fxmlir.reason"
_VALUE_KEYS = ("val", "example_value", "tensor_meta")

Support = Callable[[fx.Node], bool | str]


def _claim(verdict: bool | str) -> dict[str, str]:
    if verdict and not isinstance(verdict, str):
        return {"fx.claimed": "fx"}
    return {"fx.reason": verdict or "the backend does not support it"}


def _keep_items_with_their_call(call: fx.Node, claims: dict[fx.Node, dict[str, str]]) -> None:
    """Without example values a `getitem` is an op of its own, and a tuple could cross sides."""
    if "val" in call.meta or "example_value" in call.meta:
        return
    if all(item_index(user) is not None for user in call.users):
        is_on_host = "fx.reason" in claims[call] or marks.is_kept_off_device(call)
        claim = _claim("it picks a result of a call on the host" if is_on_host else True)
        claims |= {user: claim for user in call.users if not marks.placement_of(user)}


def _schedule(graph_module: fx.GraphModule, supported: Support) -> dict[fx.Node, str]:
    """The calls in their new order, each with the reason why it is on the host, or ""."""
    calls = {node.name: node for node in graph_module.graph.nodes if node.op.startswith("call_")}
    claims = {node: _claim(supported(node)) for node in calls.values()}
    for node in calls.values():
        _keep_items_with_their_call(node, claims)
    settings = Settings(attaches_bodies=False, extra=claims)
    module = _native.Module(import_graph(graph_module, settings).text)
    for name in ("fx-place", "fx-partition", "fx-explain"):
        module.run(name)
    ops = reader.program_in(reader.read(module)).ops
    reasons: dict[fx.Node, str] = {}
    for op in ops:
        if node := calls.get(op.label):
            # A `getitem` that only picks a result is no op in IR, and goes with its call.
            items = node.users if "fx.items" in op.attributes else ()
            reasons |= dict.fromkeys([node, *items], op.attributes.get("fx.reason", ""))
    return reasons


def _like(node: fx.Node, original: fx.Node) -> fx.Node:
    node.meta = {key: original.meta[key] for key in _VALUE_KEYS if key in original.meta}
    node.type = original.type
    return node


class _Splitter:
    """Builds the outer graph, which calls one submodule after another."""

    def __init__(self, source: fx.GraphModule) -> None:
        self.source, self.graph = source, fx.Graph()
        self.attributes: dict[str, object] = {}
        self.submodules: dict[str, fx.GraphModule] = {}
        self.values = {
            node: self.graph.node_copy(node) for node in source.graph.find_nodes(op="placeholder")
        }
        taken = {str(node.target).split(".")[0] for node in source.graph.find_nodes(op="get_attr")}
        self.names = {
            side: itertools.filterfalse(
                taken.__contains__, map(f"{side}_{{}}".format, itertools.count())
            )
            for side in ("device", "host")
        }

    def outer(self, node: fx.Node) -> fx.Node:
        if node not in self.values:
            target = str(node.target)
            self.attributes[target] = references.attribute_of(self.source, target)
            self.values[node] = self.graph.node_copy(node)
        return self.values[node]

    def is_input(self, node: fx.Node) -> bool:
        """Weights are passed in. Other attributes, such as the branches of `cond`, are not."""
        return node.op != "get_attr" or isinstance(
            references.attribute_of(self.source, str(node.target)), torch.Tensor
        )

    def add_submodule(self, side: str, reasons: Mapping[fx.Node, str]) -> None:
        graph = fx.Graph()
        read = {item: None for node in reasons for item in node.all_input_nodes}
        inputs = [node for node in read if node not in reasons and self.is_input(node)]
        inner = {node: _like(graph.placeholder(node.name), node) for node in inputs}
        for node in [*(item for item in read if not self.is_input(item)), *reasons]:
            inner[node] = graph.node_copy(node, inner.__getitem__)
            if reasons.get(node):
                inner[node].meta[REASON_KEY] = reasons[node]
        results = [node for node in reasons if any(user not in reasons for user in node.users)]
        graph.output(tuple(inner[node] for node in results))

        name = next(self.names[side])
        self.submodules[name] = fx.GraphModule(self.source, graph)
        call = self.graph.call_module(name, tuple(map(self.outer, inputs)))
        for key in _VALUE_KEYS:
            if results and all(key in node.meta for node in results):
                call.meta[key] = tuple(node.meta[key] for node in results)
        for index, node in enumerate(results):
            item = self.graph.create_node(
                "call_function", operator.getitem, (call, index), name=node.name
            )
            self.values[node] = _like(item, node)


def partition(
    graph_module: fx.GraphModule, supported: Support = lambda node: True
) -> fx.GraphModule:
    """Returns a module that calls the submodules `device_0`, `host_0`, `device_1` and so on.

    It has the fewest device submodules that the order of data and effects allows. `supported` is
    asked about each call, and answers with a bool, or with a string that says why not. Marks come
    first. Each node on the host has its reason in `meta["fxmlir.reason"]`.
    """
    if not isinstance(graph_module, fx.GraphModule):
        raise TypeError(
            f"partition takes a GraphModule, not {type(graph_module).__name__}; "
            "for an exported program, pass its module()"
        )
    splitter = _Splitter(graph_module)
    schedule = _schedule(graph_module, supported).items()
    for is_on_host, run in itertools.groupby(schedule, key=lambda item: bool(item[1])):
        splitter.add_submodule("host" if is_on_host else "device", dict(run))
    splitter.graph.node_copy(graph_module.graph.output_node(), splitter.outer)
    codegen: Any = unusual_codegen(graph_module.graph)
    if codegen:
        splitter.graph.set_codegen(codegen)
    # With the submodules in place, the constructor would generate their code a second time.
    stand_ins = dict.fromkeys(splitter.submodules, torch.nn.Module())
    split = fx.GraphModule(splitter.attributes | stand_ins, splitter.graph)
    for name, submodule in splitter.submodules.items():
        split.add_module(name, submodule)
    split.training = graph_module.training
    split.meta.update(graph_module.meta)
    return split
