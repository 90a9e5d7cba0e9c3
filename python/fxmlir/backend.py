"""The backend that `torch.compile(backend="fxmlir")` finds through the package's entry point."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from torch import fx

from fxmlir.capture import prepare
from fxmlir.importer import graph_to_mlir
from fxmlir.internals import aot_backend, weight_indices
from fxmlir.options import Options
from fxmlir.program import Program

Runner = Callable[[list[Any]], Sequence[Any]]


def compile_graph(gm: fx.GraphModule, weights: Collection[int], options: Options) -> Runner:
    """Compiles a graph of ATen calls, whose inputs and outputs are flat."""
    program = Program(graph_to_mlir(gm, weights), gm, options)
    outputs: Any = gm.graph.output_node().args[0]
    literals = [(i, value) for i, value in enumerate(outputs) if not isinstance(value, fx.Node)]

    def run(inputs: list[Any]) -> list[Any]:
        results = list(program(inputs))
        for index, value in literals:
            results.insert(index, value)
        return results

    return run


def backend(
    gm: fx.GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Any:
    if mode is not None:
        raise ValueError(f"fxmlir has no mode {mode!r}; use `options`")
    checked = Options.parse(options)
    prepare(gm)
    return aot_backend(
        forward=lambda graph: compile_graph(graph, weight_indices(), checked),
        backward=lambda graph: compile_graph(graph, (), checked),
    )(gm, example_inputs)
