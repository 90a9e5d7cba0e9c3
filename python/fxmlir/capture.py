"""Repairs what the way from Dynamo through AOTAutograd does to a graph."""

import operator
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import fx

from fxmlir import effects, marks, references
from fxmlir.internals.aot import position_in_dynamo
from fxmlir.internals.operators import ORDERED, HigherOrderOperator, OpOverload, is_wrapped_effect

INPUT_NAME = "fxmlir.name"  # In the `meta` of a placeholder.
# In the `meta` of a graph module whose inputs were computed by an earlier graph of the same call.
RESUMED = "fxmlir.resumed"

_BRANCHES = {"cond": slice(1, 3), "while_loop": slice(2), "while_loop_stack_output": slice(2)}
_HOLDS_HOST_REGION = marks.OWN_PREFIX + "host region inside"
_VIEWS_OF_KEEP = (torch.ops.aten.detach.default, torch.ops.aten.alias.default)


@torch.library.custom_op("fxmlir::keep", mutates_args=())
def _keep(tensor: torch.Tensor) -> None:
    """Holds a random draw in the graph, until `tidy`."""


_keep.register_fake(lambda tensor: None)
_keep.register_effect(ORDERED)


def _is_draw(node: fx.Node) -> bool:
    gives_tensor = torch.is_tensor(node.meta.get("example_value"))
    return gives_tensor and node.op in ("call_function", "call_method") and effects.may_draw(node)


def keep_unused_draws(graph_module: fx.GraphModule) -> None:
    """AOTAutograd would drop them from Dynamo's graph, and so change every later draw."""
    graph, used = graph_module.graph, set[fx.Node]()
    unused_draws = []
    for node in reversed(graph.nodes):
        if node.op == "output" or not used.isdisjoint(node.users):
            used.add(node)
        elif _is_draw(node):
            unused_draws.append(node)
    for node in unused_draws:
        with graph.inserting_before(node.next):
            graph.call_function(
                torch.ops.fxmlir.keep.default, (graph.call_method("detach", (node,)),)
            )
    if unused_draws:
        graph_module.recompile()


def branches_of(node: fx.Node) -> list[fx.Node]:
    """The `get_attr` nodes of the graphs that `node` chooses between or repeats."""
    if not isinstance(node.target, HigherOrderOperator):
        return []
    return effects.nodes_in(node.args[_BRANCHES.get(node.target.name(), slice(0))])


def note_host_regions_in_branches(graph_module: fx.GraphModule) -> bool:
    """For Dynamo's graph. Returns whether anything in it, or in its branches, is for the host."""
    found = False
    for node in graph_module.graph.nodes:
        branches = [references.attribute_of(graph_module, str(b.target)) for b in branches_of(node)]
        if sum(map(note_host_regions_in_branches, branches)):
            node.meta["custom"] = {**node.meta.get("custom", {}), _HOLDS_HOST_REGION: True}
        found |= _HOLDS_HOST_REGION in node.meta.get("custom", {}) or marks.is_kept_off_device(node)
    return found


def marks_for_branches(call: fx.Node) -> dict[str, Any]:
    """Autograd drops the marks inside branches, so a host region takes their whole backward."""
    custom = dict(call.meta.get("custom", {}))
    if custom.pop(_HOLDS_HOST_REGION, False) and call.meta.get("partitioner_tag") == "is_backward":
        custom["placement"] = "host"
    return custom


def name_inputs(graph_module: fx.GraphModule, names: Sequence[str]) -> None:
    """For a forward graph. Only the errors of `constant` regions need the names."""
    if "constant" in map(marks.placement_of, graph_module.graph.nodes):
        for node in graph_module.graph.find_nodes(op="placeholder"):
            if (position := position_in_dynamo(node)) is not None:
                node.meta[INPUT_NAME] = names[position]


def _unwrap_effect(node: fx.Node) -> None:
    """Turns `with_effects(token, op, ...)` into `op(...)`. IR keeps effects in order itself."""
    token, op, *args = node.args
    values = node.meta["val"][1:]
    gives_one = len(values) == 1
    node.target, node.args, node.meta["val"] = op, tuple(args), values[0] if gives_one else values  # type: ignore[assignment]
    for user in list(node.users):
        assert user.target is operator.getitem
        index: int = user.args[1]  # type: ignore[assignment]
        if index == 0 or gives_one:
            user.replace_all_uses_with(node if index else token)  # type: ignore[arg-type]
            node.graph.erase_node(user)
        else:
            user.update_arg(1, index - 1)


def _restore_marks(node: fx.Node) -> None:
    """AOTAutograd adds some nodes without marks. They get those that their operands share."""
    if node.target is torch.ops.aten.copy_.default:
        origins = node.all_input_nodes[1:]
    elif node.meta.get("is_gradient_acc"):
        origins = node.all_input_nodes
    else:
        return
    first, *others = [origin.meta.get("custom", {}) for origin in origins] or [{}]
    node.meta["custom"] = {
        key: value
        for key, value in first.items()
        if not key.startswith(marks.OWN_PREFIX) and all(other.get(key) == value for other in others)
    }
    if node.target is torch.ops.aten.copy_.default and origins:
        for key in ("stack_trace", "nn_module_stack"):
            node.meta[key] = node.meta.get(key) or origins[0].meta.get(key)


def _drop_keep(node: fx.Node) -> None:
    (kept,) = node.all_input_nodes
    node.graph.erase_node(node)
    while kept.target in _VIEWS_OF_KEEP and not kept.users:
        node, (kept,) = kept, kept.all_input_nodes
        node.graph.erase_node(node)


def erase_if_unused(node: Any, targets: Collection[object]) -> None:
    """Erases a call of one of `targets`, and then those that only it used."""
    unused = [node] if not node.users else []
    while unused:
        if (node := unused.pop()).target in targets:
            operands = node.all_input_nodes
            node.graph.erase_node(node)
            unused += [operand for operand in operands if not operand.users]


def tidy(graph_module: fx.GraphModule) -> None:
    """Readies a graph from AOTAutograd for import."""
    for node in graph_module.graph.nodes:
        if is_wrapped_effect(node) and isinstance(node.args[1], OpOverload):
            _unwrap_effect(node)
        _restore_marks(node)
        if node.target is torch.ops.fxmlir.keep.default:
            _drop_keep(node)
