"""Latency, first call and memory of eight models, under each engine, with empty caches."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path

import chart
import measure
import peak
import tables
from engines import ENGINES, Work
from measure import Measurement
from tables import Results, figure, goal, ratio

import models

PYTORCH = ("eager", "inductor", "frozen")
COLD = ("eager", "aot_eager", "inductor", "fxmlir")
MIB = 2**-20


def work(name: str) -> Work:
    model, args = models.build(models.MODELS[name])
    return Work(model, [args], tolerance=models.tolerance(name))


def share_of_peak(found: Measurement | None, peak_rate: float) -> float | None:
    return found.flops / found.seconds / peak_rate if found and found.flops else None


def memory(found: Measurement) -> str:
    return "-" if found.failure else f"{found.added_bytes * MIB:.1f} ({found.held_bytes * MIB:.0f})"


def print_figures(results: Results, engines: list[str], peak_rate: float) -> None:
    def cells(model: str, cell: Callable[[Measurement], str]) -> list[str]:
        return [model, *(cell(results[model][engine]) for engine in engines)]

    latencies = [
        [
            *cells(model, lambda found: figure(found.seconds, 1e3)),
            figure(ratio(row, PYTORCH, "seconds"), unit="x"),
            figure(ratio(row, ["onnxruntime"], "seconds"), unit="x"),
            figure(share_of_peak(row.get("fxmlir"), peak_rate), 100, "%"),
        ]
        for model, row in results.items()
    ]
    header = ["model", *engines]
    tables.table(
        f"Median latency in ms. The FMA peak is {peak_rate / 1e9:.0f} GFLOP/s.",
        [*header, "against PyTorch's fastest", "against ONNX Runtime", "share of the peak"],
        latencies,
    )
    cold = [engine for engine in engines if engine in COLD]
    tables.table(
        "First call in seconds, with empty caches.",
        ["model", *cold],
        [[model, *(figure(row[e].first_seconds) for e in cold)] for model, row in results.items()],
    )
    tables.table(
        "Peak memory that a warm call adds, in MiB. In brackets, what the engine and its compiler "
        "hold between calls, beside the model.",
        header,
        [cells(model, memory) for model in results],
    )


def print_goals(results: Results, peak_rate: float) -> None:
    def ratios(field: str, *rivals: str) -> list[float | None]:
        return [ratio(row, rivals, field) for row in results.values()]

    share = share_of_peak(results.get("bert", {}).get("fxmlir"), peak_rate)
    tables.goals(
        [
            goal("Speed against PyTorch's fastest mode", ratios("seconds", *PYTORCH), 2.0, 1.1),
            goal("Speed against ONNX Runtime", ratios("seconds", "onnxruntime"), 1.25, 1.0),
            goal("bert's speed against the FMA peak", [share], 0.8, 0),
            goal("First call against Inductor", ratios("first_seconds", "inductor"), 5.0, 0),
            goal("First call against aot_eager", ratios("first_seconds", "aot_eager"), 0.8, 0),
            goal(
                "Memory that a call adds, eager's over ours", ratios("added_bytes", "eager"), 1, 1
            ),
            goal("The same, with all that is held", ratios("all_bytes", "eager"), 1, 1),
            goal("The same, against aot_eager's", ratios("all_bytes", "aot_eager"), 1, 1),
        ]
    )


def main() -> None:
    parser = measure.argument_parser(__doc__, list(ENGINES))
    parser.add_argument("--models", nargs="+", choices=list(models.MODELS), default=models.MODELS)
    parser.add_argument("--chart", type=Path, help="also draw the latencies into this SVG file")
    settings = parser.parse_args()
    results, peak_rate = {}, 0.0
    for name in settings.models:
        print(f"Measuring {name}", file=sys.stderr)
        entries = {engine: (engine, functools.partial(work, name)) for engine in settings.engines}
        results[name] = measure.compare(entries, settings, COLD)
        peak_rate = max(peak_rate, peak.flops_per_second(settings.threads, settings.isa))
    print_figures(results, settings.engines, peak_rate)
    print_goals(results, peak_rate)
    if settings.chart:
        settings.chart.write_text(chart.svg(results))
    tables.finish(results, settings, peak_flops_per_second=peak_rate)


if __name__ == "__main__":
    main()
