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

    A compiled forward graph may have an attribute `bypass`. Where AOTAutograd's wrappers would only
    turn off gradients and autocast, that gets the wrapped graph and returns what Dynamo is to call.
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
        plain, input_count = [], len(example_inputs)

        def compile_forward(gm: fx.GraphModule, example_inputs: object) -> Any:
            run = taking_a_list(forward(gm))
            if hasattr(run, "bypass") and _is_plain(gm, input_count):
                plain.append(run)
            return run

        wrapped = aot_module_simplified(
            graph_module,
            example_inputs,
            fw_compiler=compile_forward,
            bw_compiler=compile_backward,
            keep_inference_input_mutations=True,
        )
        # Every graph gets these two. Training, subclasses and aliased inputs each add another.
        inner = getattr(getattr(wrapped, "__wrapped__", None), "__wrapped__", None)
        is_bare = inner in plain and isinstance(graph_module, fx.GraphModule)
        return plain.pop().bypass(wrapped) if is_bare else wrapped

    return backend


def _is_plain(graph: fx.GraphModule, input_count: int) -> bool:
    """Whether the graph being compiled maps Dynamo's inputs to its results, and that is all."""
    facts: Any = torch._guards.TracingContext.get().fw_metadata
    positions = list(map(position_in_dynamo, graph.graph.find_nodes(op="placeholder")))
    return positions == list(range(input_count)) and not (
        any(item.mutation_type.name != "NOT_MUTATED" for item in facts.input_info)
        or facts.num_outputs_aliased
        or facts.num_intermediate_bases
        or facts.dynamic_outputs
        or facts.grad_enabled_mutation is not None
    )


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
