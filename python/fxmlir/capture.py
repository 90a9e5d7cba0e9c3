"""Repairs what the way from Dynamo through AOTAutograd does to a graph."""

import operator

import torch
from torch import fx

from fxmlir import internals


def prepare(graph_module: fx.GraphModule) -> None:
    """Readies a graph from Dynamo for AOTAutograd."""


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
        if not key.startswith("fxmlir:") and all(other.get(key) == value for other in others)
    }
    if node.target is torch.ops.aten.copy_.default and origins:
        for key in ("stack_trace", "nn_module_stack"):
            node.meta[key] = node.meta.get(key) or origins[0].meta.get(key)


def tidy(graph_module: fx.GraphModule) -> None:
    """Readies a graph from AOTAutograd for import."""
    for node in graph_module.graph.nodes:
        if internals.is_wrapped_effect(node) and isinstance(node.args[1], internals.OpOverload):
            _unwrap_effect(node)
        _restore_marks(node)
