"""How much of a warm `minilm` call on the opencl target is spent outside the target."""

import statistics
import time

import torch
from torch import nn

import fxmlir
import models

ROUNDS = 30


def outside(run: nn.Module, args: tuple[torch.Tensor, ...]) -> tuple[float, float]:
    """The seconds of one call, and those that its launch did not take."""
    with fxmlir.explain() as report:
        start = time.perf_counter()
        run(*args)
        seconds = time.perf_counter() - start
    assert report.launches == 1
    return seconds, seconds - sum(step.seconds for step in report.steps if step.kind == "launch")


@torch.no_grad()
def main() -> None:
    model, args = models.build(models.minilm)
    runs = {}
    for label, freeze in (("freeze", True), ("default", False)):
        options = {"target": "opencl", "strict": True, "freeze": freeze}
        runs[label] = torch.compile(model, backend="fxmlir", options=options)
        torch.testing.assert_close(runs[label](*args), model(*args), rtol=1e-4, atol=1e-4)
    # The two take turns, so that both see the same noise.
    rounds = [[outside(run, args) for run in runs.values()] for _ in range(ROUNDS)]
    for label, calls in zip(runs, zip(*rounds, strict=True), strict=True):
        total, rest = (statistics.median(column) for column in zip(*calls, strict=True))
        print(f"{label}: {rest * 1e3:.2f} of {total * 1e3:.1f} ms outside, {rest / total:.1%}")


if __name__ == "__main__":
    main()
