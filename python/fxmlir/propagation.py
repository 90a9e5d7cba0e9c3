"""Runs a graph on fake tensors, to give it types and to give ATen bodies to its other calls."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx, nn
from torch.fx.experimental.proxy_tensor import make_fx

from fxmlir import effects, references
from fxmlir._native import Error
from fxmlir.description import UNKNOWN, item_index
from fxmlir.internals.operators import HigherOrderOperator, OpOverload
from fxmlir.internals.tensors import fake_mode_for, faked, tree_leaves, tree_map_only

_NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool)
_TRACED = (torch.Tensor, *_NUMBERS)


@dataclass
class Propagated:
    values: dict[fx.Node, Any] = field(default_factory=dict)
    bodies: dict[fx.Node, tuple[fx.Graph, effects.Effects]] = field(default_factory=dict)


def _inputs(graph_module: fx.GraphModule, example_inputs: Sequence[object]) -> list[object]:
    placeholders = graph_module.graph.find_nodes(op="placeholder")
    if placeholders and all("example_value" in node.meta for node in placeholders):
        return [node.meta["example_value"] for node in placeholders]  # Dynamo's may be symbolic.
    given = list(graph_module.graph.process_inputs(*example_inputs))
    defaults = [value for node in placeholders[len(given) :] for value in node.args]
    if len(given) + len(defaults) != len(placeholders):
        raise Error(f"the graph takes {len(placeholders)} inputs, but got {len(given)} examples")
    return given + defaults


def _snapshot(value: object) -> object:
    """A later in-place call may change a tensor's shape."""
    return tree_map_only(
        torch.Tensor, lambda item: item if isinstance(item, nn.Parameter) else item.detach(), value
    )


class _Propagator:
    def __init__(self, owner: fx.GraphModule, mode: Any) -> None:
        self.owner, self.mode = owner, mode
        self.live: dict[fx.Node, Any] = {}
        self.result = Propagated()

    def fake(self, value: object) -> Any:
        return tree_map_only(torch.Tensor, lambda t: faked(self.mode, t), value)

    def run(self, inputs: list[object]) -> None:
        remaining = iter(inputs)
        for node in self.owner.graph.nodes:
            if node.op == "placeholder":
                value = self.fake(next(remaining))
            elif node.op == "get_attr":
                value = self.fake(references.attribute_of(self.owner, node.target))
            elif node.op == "output":
                break
            else:
                value = self._call(node)
            self.live[node] = value
            self.result.values[node] = _snapshot(value)

    def _call(self, node: Any) -> object:
        if isinstance(number := node.meta.get("example_value"), _NUMBERS):
            return number  # Dynamo knows the value behind an `item` call of its own making.
        operands = effects.nodes_in((node.args, node.kwargs))
        values = [self.live[operand] for operand in operands]
        if any(value is UNKNOWN for value in values):
            return UNKNOWN
        module, state = None, {}
        if node.op == "call_module":
            module = references.attribute_of(self.owner, node.target)
            state = self.fake(dict([*module.named_parameters(), *module.named_buffers()]))

        def run(values: Sequence[object], state: dict[str, Any]) -> object:
            given: Iterator[Any] = iter(values)
            args, kwargs = fx.map_arg((node.args, node.kwargs), lambda _: next(given))
            if module is not None:
                return torch.func.functional_call(module, state, args, dict(kwargs))
            if node.op == "call_method":
                return getattr(args[0], node.target)(*args[1:], **kwargs)
            return node.target(*args, **kwargs)

        guess = effects.of_call(node, module)
        is_item = item_index(node) is not None and not isinstance(values[0], torch.Tensor)
        try:
            if isinstance(node.target, OpOverload) or is_item or guess.effect == "barrier":
                return run(values, state)
            if guess.effect == "ordered" and not _is_of_pytorch(module or node.target):
                return run(values, state)  # It may do more than its ATen calls show.
            return self._trace(node, operands, run, state)
        except Exception as error:
            if guess.effect == "ordered" and not (module is not None and _is_of_pytorch(module)):
                return UNKNOWN
            raise Error(f"{node.format_node()} fails on the example inputs: {error}") from error

    def _trace(
        self,
        node: fx.Node,
        operands: list[fx.Node],
        run: Callable[[Sequence[object], dict[str, Any]], object],
        state: dict[str, Any],
    ) -> object:
        values = [self.live[operand] for operand in operands]
        results: list[object] = []

        def flat(*given: object) -> list[object]:
            passed = [
                new if new is not None else old for new, old in zip(given, values, strict=False)
            ]
            results.append(run(passed, dict(zip(state, given[len(values) :], strict=True))))
            return [leaf for leaf in tree_leaves(results) if isinstance(leaf, _TRACED)]

        traced = [value if isinstance(value, _TRACED) else None for value in values]
        body = make_fx(flat)(*traced, *state.values())
        result = results[0]
        items = result if isinstance(result, (tuple, list)) else [result]
        is_whole = items is result and not all(item_index(user) is not None for user in node.users)
        hides_tensors = any(
            seen is None and any(isinstance(leaf, _TRACED) for leaf in tree_leaves(value))
            for seen, value in zip(traced, values, strict=True)
        )
        gives_tensors = items and all(isinstance(item, torch.Tensor) for item in items)
        if gives_tensors and not (is_whole or hides_tensors):
            graph = self._body(body, operands, [f"{node.target}.{name}" for name in state])
            self.result.bodies[node] = graph, self._effects(body.graph, operands)
        return result

    def _body(self, traced: fx.GraphModule, operands: list[fx.Node], state: list[str]) -> fx.Graph:
        """A copy that belongs to no module, and gets weights and constants from the owner."""
        graph, root = fx.Graph(), references.Root(self.owner)
        placeholders = traced.graph.find_nodes(op="placeholder")
        copies = {}
        for old, operand in zip(placeholders, operands, strict=False):
            copies[old] = graph.placeholder(old.name)
            copies[old].meta["val"] = self.result.values[operand]
        paths = dict(zip(placeholders[len(operands) :], state, strict=True))
        for old in traced.graph.find_nodes(op="get_attr"):
            paths[old] = root.name_of(references.attribute_of(traced, old.target))
        for old, path in paths.items():
            copies[old] = graph.create_node("get_attr", path) if old.users else old
        graph.output(graph.graph_copy(traced.graph, copies))
        return graph

    def _effects(self, body: fx.Graph, operands: list[fx.Node]) -> effects.Effects:
        calls = [effects.of_call(node) for node in body.nodes if node.op == "call_function"]
        bases = {_base(item) for call in calls for item in call.written}
        placeholders = body.find_nodes(op="placeholder")
        effect = next((call.effect for call in calls if call.effect), "")
        if bases.intersection(placeholders[len(operands) :]):
            effect = "barrier"  # It writes a buffer, which is not among its operands.
        written = [new for old, new in zip(placeholders, operands, strict=False) if old in bases]
        return effects.Effects((), written, effect)


def _base(node: Any) -> fx.Node:
    while node.op == "call_function" and (viewed := effects.of_call(node).viewed):
        node = viewed[0]
    return node


def _is_of_pytorch(target: object) -> bool:
    is_higher_order = isinstance(target, HigherOrderOperator)
    home = getattr(target, "__module__", None) or ""
    return isinstance(target, str) or (home.split(".")[0] == "torch" and not is_higher_order)


def propagate(graph_module: fx.GraphModule, example_inputs: Sequence[object]) -> Propagated:
    """A call that cannot run without real data is left without a type, like what uses it."""
    inputs = _inputs(graph_module, example_inputs)
    with fake_mode_for(inputs) as mode, torch.no_grad():
        propagator = _Propagator(graph_module, mode)
        propagator.run([_snapshot(propagator.fake(value)) for value in inputs])
    return propagator.result
