"""Warm calls of models on the opencl target, and how much of each is spent outside the target."""

import argparse
import statistics
import time

import torch
from torch import nn

import fxmlir
import models

ROUNDS = 30


def timed(run: nn.Module, args: tuple[torch.Tensor, ...]) -> tuple[float, float]:
    """The seconds of one call, and those that its launch did not take."""
    with fxmlir.explain() as report:
        start = time.perf_counter()
        run(*args)
        seconds = time.perf_counter() - start
    assert report.launches == 1
    return seconds, seconds - sum(step.seconds for step in report.steps if step.kind == "launch")


def measure(name: str) -> None:
    model, args = models.build(models.MODELS[name])
    expected, runs, errors = model(*args), {}, []
    for label, freeze in (("freeze", True), ("default", False)):
        options = {"target": "opencl", "strict": True, "freeze": freeze}
        runs[label] = torch.compile(model, backend="fxmlir", options=options)
        errors.append((runs[label](*args) - expected).abs().max() / expected.abs().max())
        assert errors[-1] <= models.tolerance(name), f"{name} is off by {errors[-1]}"
    # The two take turns, so that both see the same noise.
    rounds = [[timed(run, args) for run in runs.values()] for _ in range(ROUNDS)]
    for label, error, calls in zip(runs, errors, zip(*rounds, strict=True), strict=True):
        total, rest = (statistics.median(column) for column in zip(*calls, strict=True))
        outside = f"{rest * 1e3:.2f} ms ({rest / total:.1%}) outside"
        print(f"{name}, {label}: {total * 1e3:.2f} ms, {outside}, error {error:.0e}")


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=models.MODELS, default=["minilm"])
    for name in parser.parse_args().models:
        torch.compiler.reset()
        measure(name)


if __name__ == "__main__":
    main()
