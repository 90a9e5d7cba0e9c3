"""The backend that `torch.compile(backend="fxmlir")` finds through the package's entry point."""

import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch.autograd import forward_ad

from fxmlir import capture, enclosing, references
from fxmlir.importer import graph_to_mlir
from fxmlir.internals.aot import aot_backend, weight_indices
from fxmlir.internals.dynamo import trace_through_nested_regions
from fxmlir.internals.frames import input_names, replay_guards_of_frame
from fxmlir.internals.tensors import is_batch_of_gradients, tree_leaves
from fxmlir.internals.tracers import in_forward_differentiation
from fxmlir.options import Options
from fxmlir.program import Program
from fxmlir.report import graph_breaks

Runner = Callable[[list[Any]], Sequence[Any]]

_MANY_INPUTS = 16  # With fewer, Dynamo's own check of its guards is as quick as a replay.


def _compile_branch(
    owner: fx.GraphModule, branch: fx.Node, call: fx.Node, options: Options
) -> None:
    """Makes `branch`, an argument of `cond` or `while_loop`, get a compiled graph."""
    graph_module = references.attribute_of(owner, str(branch.target))
    for node in graph_module.graph.nodes:
        node.meta["custom"] = capture.marks_for_branches(call) | node.meta.get("custom", {})
        if modules := call.meta.get("nn_module_stack"):
            node.meta.setdefault("nn_module_stack", modules)
    gives_one = not isinstance(graph_module.graph.output_node().args[0], (tuple, list))
    graph_module.meta[capture.RESUMED] = True
    run = compile_graph(graph_module, (), options)

    def run_branch(*inputs: Any) -> Any:
        results = run(list(inputs))
        return results[0] if gives_one else tuple(results)

    branch.target = references.Root(owner).name_of(run_branch)


def _has_tangent(value: object) -> bool:
    return isinstance(value, torch.Tensor) and forward_ad.unpack_dual(value).tangent is not None


def compile_graph(
    gm: fx.GraphModule, weights: Collection[int], options: Options, must_match: Sequence[str] = ()
) -> Runner:
    """Compiles a graph of ATen calls, whose inputs and outputs are flat."""
    branches = {branch: node for node in gm.graph.nodes for branch in capture.branches_of(node)}
    for branch, call in branches.items():
        _compile_branch(gm, branch, call, options)
    program = Program(graph_to_mlir(gm, weights), gm, options)
    for pattern in program.unmatched.keys() & must_match:
        warnings.warn(program.unmatched[pattern], stacklevel=1)
    output: Any = gm.graph.output_node().args[0]
    outputs = output if isinstance(output, (tuple, list)) else [output]
    literals = [(i, value) for i, value in enumerate(outputs) if not isinstance(value, fx.Node)]

    def run(inputs: list[Any]) -> list[Any]:
        # A launch would lose the tangents of its inputs.
        if in_forward_differentiation() and any(map(_has_tangent, inputs)):
            return tree_leaves(gm(*inputs))
        results = list(program(inputs))
        for index, value in literals:
            results.insert(index, value)
        return results

    if not literals and not program.calls_python:
        run.bypass = program.bypass  # type: ignore[attr-defined]
    return run


def _make_plain(inputs: list[Any], positions: Sequence[int]) -> bool:
    """Carries out lazy negations. Returns whether a launch can then read those inputs."""
    for index in positions:
        if isinstance(value := inputs[index], torch.Tensor):  # The token of an effect is None.
            if is_batch_of_gradients(value):
                return False
            inputs[index] = value.resolve_neg() if value.is_neg() else value
    return True


def _compile_backward(graph: fx.GraphModule, options: Options) -> Runner:
    """No guard checks what this graph gets, so its tensors need not be of the traced kind."""
    graph.meta[capture.RESUMED] = True
    traced = [node.meta.get("val") for node in graph.graph.find_nodes(op="placeholder")]
    plain = [i for i, value in enumerate(traced) if torch.is_tensor(value) and not value.is_neg()]
    run = compile_graph(graph, (), options)

    def run_backward(inputs: list[Any]) -> Sequence[Any]:
        return run(inputs) if _make_plain(inputs, plain) else tree_leaves(graph(*inputs))

    return run_backward


def backend(
    gm: fx.GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,  # For the logs of PyTorch.
) -> Any:
    if mode is not None:
        raise ValueError(f"fxmlir has no mode {mode!r}; use `options`")
    checked = Options.parse(options)
    enclosing.add_to(gm, checked.host)
    must_match = enclosing.check_patterns(gm, checked.host)
    capture.keep_unused_draws(gm)
    capture.note_host_regions_in_branches(gm)
    if len(example_inputs) >= _MANY_INPUTS:
        replay_guards_of_frame()
    names, is_resumed = input_names(gm), enclosing.follows_graph_break()

    def forward(graph: fx.GraphModule) -> Runner:
        capture.name_inputs(graph, names)
        graph.meta[capture.RESUMED] = is_resumed
        return compile_graph(graph, weight_indices(), checked, must_match)

    return aot_backend(forward, lambda graph: _compile_backward(graph, checked))(gm, example_inputs)


# Dynamo loads this module when `torch.compile` is called, so before it compiles any frame.
graph_breaks.watch()
trace_through_nested_regions(backend)
