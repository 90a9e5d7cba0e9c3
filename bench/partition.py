"""How fast graphs are split: against PyTorch's partitioner, and as graphs grow."""

import argparse
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from tables import figure, table
from torch import fx
from torch.fx.passes.fake_tensor_prop import FakeTensorProp
from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner
from torch.fx.passes.operator_support import create_op_support

import fxmlir

BUILD = Path(__file__).resolve().parents[1] / "build"
TO_DEVICE = [BUILD / "bin/fx-opt", "--fx-to-device", "-o", os.devnull]
TYPE = "tensor<8x8xf32>"


def residual_graph(count: int) -> fx.GraphModule:
    """A chain in which every other call also reads an earlier value, and 5% are for the host."""
    rng, graph = random.Random(0), fx.Graph()
    values = [graph.placeholder("x")]
    for index in range(count):
        if rng.random() < 0.05:
            call = torch.ops.aten.linalg_matrix_exp.default, (values[-1],)
        elif index % 2:
            call = torch.ops.aten.add.Tensor, (values[-1], rng.choice(values[-8:]))
        else:
            call = torch.ops.aten.tanh.default, (values[-1],)
        values.append(graph.call_function(*call))
    graph.output(values[-1])
    graph_module = fx.GraphModule({}, graph)
    FakeTensorProp(graph_module).propagate(torch.ones(8, 8))
    return graph_module


def is_supported(node: fx.Node) -> bool:
    return node.op == "call_function" and "matrix_exp" not in str(node.target)


def timed(call: Callable[[], int], repeats: int = 5) -> tuple[float, int]:
    """The best time, and the result."""
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        runs.append((time.perf_counter() - start, result))
    return min(runs)


def compare(count: int) -> None:
    graph_module = residual_graph(count)

    def by_pytorch() -> int:
        support = create_op_support(lambda _, node: is_supported(node))
        partitioner = CapabilityBasedPartitioner(graph_module, support, True)
        return len(partitioner.propose_partitions())

    def by_fx_opt() -> int:
        text = fxmlir.to_mlir(graph_module).encode()
        done = subprocess.run(TO_DEVICE[:2], input=text, capture_output=True, check=True)
        return done.stdout.count(b"device.launch")

    def by_partition() -> int:
        split = fxmlir.partition(graph_module, is_supported)
        return sum(name.startswith("device_") for name, _ in split.named_children())

    results = {
        "`CapabilityBasedPartitioner.propose_partitions`": timed(by_pytorch, repeats=1),
        "`to_mlir`, then `fx-opt --fx-to-device`": timed(by_fx_opt),
        "`fxmlir.partition`": timed(by_partition),
    }
    baseline = next(iter(results.values()))[0]
    rows = [
        [name, figure(seconds, 1e3), figure(baseline / seconds, unit="x"), launches]
        for name, (seconds, launches) in results.items()
    ]
    title = f"{count:,} calls with residual edges, 5% of them for the host"
    table(title, ["", "ms", "speed", "launches"], rows)


# A shape gives, for call number `i`, the call that it reads (-1 is the input) and whether it is
# marked for the host. What no call reads is returned.
Shape = Callable[[int], tuple[int, bool]]
SHAPES: dict[str, Shape] = {
    "chain": lambda i: (i - 1, False),
    "fan": lambda i: (-1, i % 20 == 0),
    "alternating": lambda i: (i - 1, i % 2 == 1),
}


def graph_lines(shape: Shape, count: int) -> Iterator[str]:
    read = {shape(i)[0] for i in range(count)}
    results = [f"%v{i}" for i in range(count) if i not in read]
    types = ", ".join([TYPE] * len(results))
    yield f"fx.graph @forward(%v-1: {TYPE}) -> ({types}) {{\n"
    for i in range(count):
        operand, on_host = shape(i)
        mark = ', fx.annotation = {placement = "host"}' if on_host else ""
        yield (
            f'%v{i} = fx.call_function "aten.tanh.default"(%v{operand})'
            f" {{fx.id = {i}{mark}}} : ({TYPE}) -> {TYPE}\n"
        )
    yield f"fx.output {', '.join(results)} : {types}\n}}\n"


def write_graph(folder: str, shape: Shape, count: int) -> Path:
    path = Path(folder, f"{count}.mlir")
    with path.open("w") as file:
        file.writelines(graph_lines(shape, count))
    return path


def measure_passes(path: Path) -> dict[str, list[float]]:
    """The processor time of each stage, and the peak memory of the process by its end."""
    return json.loads(subprocess.check_output([BUILD / "bin/time-passes", path]))


def scale(name: str, count: int) -> None:
    """Each large run has ten small ones around it, which do as much work and meet as much noise."""
    small, large = [], []
    with tempfile.TemporaryDirectory() as folder:
        few, many = (write_graph(folder, SHAPES[name], size) for size in (count, 10 * count))
        for _ in range(3):
            runs = list(map(measure_passes, [few] * 5 + [many] + [few] * 5))
            large.append(runs.pop(5))
            small += runs
    rows = []
    for stage in large[0]:
        short, long = ([run[stage][0] for run in runs] for runs in (small, large))
        peak, higher_peak = small[0][stage][1], large[0][stage][1]
        times = (figure(statistics.mean(seconds), 1e3) for seconds in (short, long))
        growths = (f"{pick(long) / pick(short):.1f}x" for pick in (statistics.mean, min))
        memory = figure(peak, 1e-6), figure(higher_peak, 1e-6), f"{higher_peak / peak:.1f}x"
        rows.append([stage, *times, *growths, *memory])
    header = [name, "mean ms", "mean ms", "growth", "of the best", "peak MB", "peak MB", "growth"]
    table(f"From {count:,} to {10 * count:,} calls", header, rows)


def sine(operand: str, result: str, facts: str = "", type_: str = TYPE) -> str:
    return (
        f'%{result} = fx.call_function "aten.sin.default"(%{operand}) {{{facts}}}'
        f" : ({type_}) -> {type_}\n"
    )


def graph_of(lines: str, result: str, name: str = "@forward") -> str:
    return f"fx.graph {name}(%x: {TYPE}) -> {TYPE} {{\n{lines}fx.output %{result} : {TYPE}\n}}\n"


def nested_regions(depth: int) -> str:
    text = sine("x", "r")
    for _ in range(depth):
        text = (
            f"%r = fx.annotate {{stream = 1}} (%x = %x : {TYPE}) -> {TYPE} {{\n"
            f"{text}{sine('r', 's')}fx.yield %s : {TYPE}\n}}\n"
        )
    return "".join(graph_of(text, "r", f"@forward{i}") for i in range(400))


def nested_bodies(depth: int) -> str:
    def call(level: int, result: str) -> str:
        return f'%{result} = fx.call_module "m"(%x) {{fx.body = @b{level}}} : ({TYPE}) -> {TYPE}\n'

    bodies = [
        graph_of(call(i + 1, "r") + sine("r", "s"), "s", f"private @b{i}") for i in range(depth)
    ]
    program = graph_of("".join(call(0, f"r{i}") for i in range(400)), "r0")
    return "".join([program, *bodies, graph_of("", "x", f"private @b{depth}")])


def nested_lists(depth: int) -> str:
    calls = (
        f'fx.call_function "f"({"[" * depth}{i}{"]" * depth}) : () -> ()\n' for i in range(4000)
    )
    return graph_of("".join(calls), "x")


def preserved_modules(depth: int) -> str:
    scopes = ", ".join(f'{{scope = {i}, path = "m", class = "M"}}' for i in range(depth))
    calls = (
        sine(f"v{i - 1}" if i else "x", f"v{i}", "fx.preserved = #scopes") for i in range(4000)
    )
    return f"#scopes = [{scopes}]\n" + graph_of("".join(calls), "v3999")


def high_rank(rank: int) -> str:
    """No two calls have the same type, so each is lowered anew."""
    types = [f"tensor<{i + 2}x{'1x' * (rank - 1)}f32>" for i in range(10_000)]
    arguments = ", ".join(f"%x{i}: {type_}" for i, type_ in enumerate(types))
    calls = "".join(sine(f"x{i}", f"v{i}", type_=type_) for i, type_ in enumerate(types))
    results = ", ".join(f"%v{i}" for i in range(len(types)))
    listed = ", ".join(types)
    body = f"{calls}fx.output {results} : {listed}"
    return f"fx.graph @forward({arguments}) -> ({listed}) {{\n{body}\n}}"


# Each makes text of a given size. Then comes a size just below the limit.
NEAR_LIMITS: dict[str, tuple[Callable[[int], str], int]] = {
    "depth of regions": (nested_regions, 250),
    "depth of bodies": (nested_bodies, 250),
    "depth of lists": (nested_lists, 250),
    "depth of preserved modules": (preserved_modules, 250),
    "rank": (high_rank, 60),
    "calls": (lambda count: "".join(graph_lines(SHAPES["chain"], count)), 4_000_000),
}


def approach_limits() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "graph.mlir")
        for name, (make, size) in NEAR_LIMITS.items():
            totals = []
            for text in map(make, (size // 10, size)):
                path.write_text(text)
                totals.append(sum(seconds for seconds, _ in measure_passes(path).values()))
            times = [figure(total, 1e3) for total in totals]
            rows.append([name, f"{size:,}", *times, f"{totals[1] / totals[0]:.1f}x"])
    header = ["limit", "size", "ms at a tenth", "ms", "growth"]
    table("Parsing and the pipeline, just below each limit", header, rows)


def time_the_tool() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for count in (10, 1000, 100_000):
            command = [*TO_DEVICE, write_graph(folder, SHAPES["fan"], count)]
            seconds, _ = timed(
                lambda command=command: subprocess.check_call(command, stderr=subprocess.DEVNULL)
            )
            rows.append([f"{count:,}", figure(seconds, 1e3)])
    table("`fx-opt --fx-to-device`, from start to exit, on a fan", ["calls", "ms"], rows)


def main() -> None:
    parts = ["compare", "tool", *SHAPES, "limits"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--calls", type=int, default=4000, help="in the graph of the comparison")
    parser.add_argument("--scale", type=int, default=100_000, help="calls in the smaller graphs")
    settings = parser.parse_args()
    for part in settings.parts:
        if part == "compare":
            compare(settings.calls)
        elif part == "tool":
            time_the_tool()
        elif part == "limits":
            approach_limits()
        else:
            scale(part, settings.scale)


if __name__ == "__main__":
    main()
