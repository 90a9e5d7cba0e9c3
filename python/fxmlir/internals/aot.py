"""AOTAutograd, which turns the graphs of Dynamo into graphs of ATen calls."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

ORIGIN_KEYS = ("custom", "stack_trace", "nn_module_stack", "fwd_nn_module_stack")  # Of `meta`.
Compiler = Callable[[fx.GraphModule], Callable[[list[Any]], Any]]


def aot_backend(forward: Compiler, backward: Compiler) -> Callable[..., Any]:
    """A Dynamo backend that compiles ATen graphs: not decomposed, and with input writes kept.

    Dynamo's own `aot_autograd` imports much of Inductor, and wraps each call once more.
    """
    from torch._dynamo.utils import counters, flatten_graph_inputs
    from torch._functorch.aot_autograd import aot_module_simplified

    keep_origins_of_float_arithmetic()

    def taking_a_list(run: Any) -> Any:
        run._boxed_call = True
        return run

    # Autograd calls these when Dynamo may be watching.
    @torch.compiler.disable
    def compile_backward(graph_module: fx.GraphModule, example_inputs: object) -> Any:
        return taking_a_list(torch.compiler.disable(backward(graph_module)))

    def backend(graph_module: fx.GraphModule, example_inputs: Any) -> Any:
        if any(isinstance(item, (list, tuple, dict)) for item in example_inputs):
            return flatten_graph_inputs(graph_module, example_inputs, backend)
        # Dynamo's splitter for DistributedDataParallel tells by this count that AOTAutograd ran.
        counters["aot_autograd"]["total"] += 1
        return aot_module_simplified(
            graph_module,
            example_inputs,
            fw_compiler=lambda graph, _: taking_a_list(forward(graph)),
            bw_compiler=compile_backward,
            keep_inference_input_mutations=True,
        )

    return backend


def weight_indices() -> list[int]:
    """Which inputs of the forward graph that is being compiled are parameters or buffers."""
    context = torch._guards.TracingContext.try_get()
    metadata = context and context.fw_metadata
    return list(metadata.static_input_indices) if metadata else []


def position_in_dynamo(placeholder: fx.Node) -> int | None:
    """Which input of Dynamo's graph an input of AOTAutograd's forward graph is."""
    return getattr(placeholder.meta.get("desc"), "idx", None)


@functools.cache
def keep_origins_of_float_arithmetic() -> None:
    """AOTAutograd rewrites the ops that take a varying float, and drops their metadata."""
    from torch.fx.passes import _tensorify_python_scalars as module

    rewrite = module._tensorify_impl

    def rewrite_and_keep(graph_module: fx.GraphModule, *arguments: Any) -> None:
        known = set(graph_module.graph.nodes)

        def pass_on(origin: fx.Node) -> None:
            node = origin.next  # What replaces a node is put after it.
            while node not in known and node.op == "call_function":
                node.meta |= {key: origin.meta[key] for key in ORIGIN_KEYS if key in origin.meta}
                known.add(node)
                node = node.next

        graph_module._register_erase_node_hook(pass_on)
        try:
            rewrite(graph_module, *arguments)
        finally:
            graph_module._unregister_erase_node_hook(pass_on)
        for node in graph_module.graph.nodes:
            pass_on(node)

    module._tensorify_impl = rewrite_and_keep  # type: ignore[assignment]
