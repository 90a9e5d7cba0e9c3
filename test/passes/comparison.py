"""Compares a compiled program with eager in everything that a caller can see."""

import pytest
import torch
from torch.utils import _pytree as pytree

import fxmlir
from harness import needs_opencl

# The options for each target, under which it takes every call that it can.
TARGETS = [
    pytest.param({}, id="cpu"),
    pytest.param({"target": "opencl"}, id="opencl", marks=[pytest.mark.full, needs_opencl]),
]


def observe(run, args, state=()):
    """The results of one call, its arguments and `state`, and which of them are the same."""
    leaves, structure = pytree.tree_flatten((run(*args), args, list(state)))
    tensors = [leaf for leaf in leaves if torch.is_tensor(leaf)]
    objects = [id(tensor) for tensor in tensors]
    storages = [t.untyped_storage().data_ptr() if t.numel() else id(t) for t in tensors]
    facts = {
        "structure": structure,
        "others": [leaf for leaf in leaves if not torch.is_tensor(leaf)],
        "same object": list(map(objects.index, objects)),
        "same storage": list(map(storages.index, storages)),
        "strides": [
            [stride for stride, size in zip(t.stride(), t.shape, strict=True) if size > 1]
            for t in tensors
            if t.numel()
        ],
        "needs gradient": [tensor.requires_grad for tensor in tensors],
    }
    values = [tensor.detach().clone() for tensor in tensors]
    # The caller owns what it is given, so a later call must not show what it did with that.
    owned = set(storages) - set(storages[len(storages) - count_tensors(args, state) :])
    for tensor, storage in zip(tensors, storages, strict=True):
        if storage in owned:
            tensor.untyped_storage().fill_(1)
    return values, facts


def count_tensors(args, state):
    return sum(map(torch.is_tensor, pytree.tree_leaves((args, list(state)))))


def observe_calls(make, prepare, calls):
    torch.manual_seed(0)
    function, *args = make()
    is_module = isinstance(function, torch.nn.Module)
    state = list(function.state_dict(keep_vars=True).values()) if is_module else []
    run = prepare(function)
    return [observe(run, args, state) for _ in range(calls)], torch.rand(1)


def assert_like_eager(make, prepare, calls=3, tolerance=None):
    """`make` gives a fresh callable and its arguments, and `prepare` compiles the callable."""
    expected, expected_draw = observe_calls(make, lambda function: function, calls)
    actual, draw = observe_calls(make, prepare, calls)
    for (values, facts), (expected_values, expected_facts) in zip(actual, expected, strict=True):
        assert facts == expected_facts
        torch.testing.assert_close(
            values, expected_values, equal_nan=True, rtol=tolerance, atol=tolerance
        )
    assert draw == expected_draw, "the generator was left in another state"


def calls_on(split, side):
    """The calls in the submodules of one side, in the order in which they run."""
    names = [node.target for node in split.graph.find_nodes(op="call_module")]
    graphs = [split.get_submodule(name).graph for name in names if name.startswith(side)]
    return [node for graph in graphs for node in graph.nodes if node.op.startswith("call_")]


def count_launches(split):
    return sum(name.startswith("device_") for name, _ in split.named_children())


class Splitting:
    """A backend that runs the result of `fxmlir.partition`, and keeps it."""

    def __init__(self, supported=lambda node: True):
        self.supported, self.splits = supported, []

    def __call__(self, graph_module, example_inputs):
        self.splits.append(fxmlir.partition(graph_module, self.supported))
        return self.splits[-1]

    def assert_placement(self):
        """Marks and refusals decide, and only a change of mode is on the host besides."""
        for split in self.splits:
            for node in calls_on(split, "device"):
                assert node.meta.get("custom", {}).get("placement") != "host"
            for node in calls_on(split, "host"):
                assert node.meta["fxmlir.reason"] in (
                    "it is annotated for the host",
                    "it is annotated as a constant",
                    "it has a side effect",
                    "the backend does not support it",
                )
        assert self.splits
