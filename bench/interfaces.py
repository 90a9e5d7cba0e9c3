"""Processor time of each way in and out, on small and large graphs. Dynamo is left out."""

import argparse
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from tables import figure, table
from torch import fx, nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.fake_tensor_prop import FakeTensorProp

import fxmlir
from fxmlir.backend import compile_graph
from fxmlir.options import Options

FX_OPT = Path(__file__).resolve().parents[1] / "build/bin/fx-opt"


class Block(nn.Module):
    """Twenty calls, of which one has no lowering and one is marked for the host."""

    def forward(self, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        y = nn.functional.layer_norm(x, [16], bias, bias)
        query, key = nn.functional.linear(y, weight, bias).chunk(2, dim=1)
        scores = (query @ key.t() / 3).softmax(-1)
        with fxmlir.annotate(placement="host", tag="scores"):
            scores = scores.tanh()
        y = nn.functional.gelu(scores @ y).view(2, 4, 16).transpose(0, 1).reshape(8, 16)
        return x + y.sigmoid() * torch.linalg.matrix_exp(scores).mean()


def graph_of(blocks: int, inputs: list[torch.Tensor]) -> fx.GraphModule:
    block = make_fx(Block(), tracing_mode="fake", record_stack_traces=True)(*inputs).graph
    graph, placeholders = fx.Graph(), block.find_nodes(op="placeholder")
    x, *weights = map(graph.node_copy, placeholders)
    for _ in range(blocks):
        x = graph.graph_copy(block, dict(zip(placeholders, [x, *weights], strict=True)))
    graph.output((x,))
    graph_module = fx.GraphModule({}, graph)
    FakeTensorProp(graph_module).propagate(*inputs)
    return graph_module


def processor_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def milliseconds(call: Callable[[], object]) -> str:
    """The best of three."""
    times = []
    for _ in range(3):
        before = processor_seconds()
        call()
        times.append(processor_seconds() - before)
    return figure(min(times), 1e3)


def measure(blocks: int, page: Path) -> dict[str, str]:
    inputs = [torch.randn(8, 16), torch.randn(16, 16), torch.randn(16)]
    graph = graph_of(blocks, inputs)
    text = fxmlir.to_mlir(graph)
    run = compile_graph(graph, (), Options())

    def explained() -> fxmlir.Report:
        with fxmlir.explain() as report:
            run(list(inputs))
        return report

    def fx_opt() -> None:
        command = [FX_OPT, "--fx-to-device", "-o", os.devnull]
        subprocess.run(command, input=text.encode(), stderr=subprocess.DEVNULL, check=True)

    calls = {
        "`to_mlir`": lambda: fxmlir.to_mlir(graph),
        "`from_mlir`": lambda: fxmlir.from_mlir(text, graph),
        "`fx-opt --fx-to-device`": fx_opt,
        "The backend: import to program, kernels cached": lambda: compile_graph(
            graph, (), Options()
        ),
        "A call": lambda: run(list(inputs)),
        "A call under `explain`": explained,
        "The same, and `report.ops`": lambda: explained().ops,
        "The same, and the report as text": lambda: str(explained()),
        "The same, and the report as a page": lambda: explained().to_html(page),
    }
    times = {name: milliseconds(call) for name, call in calls.items()}
    return {"ms": f"{len(explained().ops):,} ops", **times}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("blocks", nargs="*", type=int, default=[1, 50, 500], help="of 20 calls")
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        columns = [measure(count, Path(folder, "page")) for count in parser.parse_args().blocks]
    header, *rows = ([name, *(column[name] for column in columns)] for name in columns[0])
    table(__doc__, header, rows)


if __name__ == "__main__":
    main()
