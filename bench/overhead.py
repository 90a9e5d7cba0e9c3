"""What the runtime costs beside the work itself: per call, per weight and per host call."""

import itertools
import timeit
from collections.abc import Callable

import torch
from torch import nn

import fxmlir

on_host = fxmlir.annotate(placement="host")


def microseconds(*calls: Callable[[], object]) -> list[float]:
    """The best time of each call. They take turns, so that all see the same noise."""
    rounds = [[timeit.timeit(call, number=100) for call in calls] for _ in range(100)]
    return [min(times) * 1e4 for times in zip(*rounds, strict=True)]


def compiled(function: Callable[..., object], backend: str, launches: int) -> Callable[[], object]:
    run = torch.compile(function, backend=backend, isolate_recompiles=True)
    x = torch.ones(4)
    with fxmlir.explain() as report:
        torch.testing.assert_close(run(x), function(x))
    assert backend != "fxmlir" or report.launches == launches
    return lambda: run(x)


def alternating(host_calls: int) -> Callable[[], object]:
    def function(x: torch.Tensor) -> torch.Tensor:
        for _ in range(host_calls):
            x = x * 0.5
            with on_host:
                x = x.sin()
        return x * 0.5

    return compiled(function, "fxmlir", host_calls + 1)


def weighted(count: int, backend: str) -> Callable[[], object]:
    weights = nn.ParameterList(torch.ones(4) for _ in range(count))
    return compiled(lambda x: sum(weights, x), backend, 1)


@torch.no_grad()
def main() -> None:
    x = torch.ones(4)
    eager, few, many = microseconds(x.sin, alternating(1), alternating(51))
    extra = (many - few) / 50
    print(f"one small eager op: {eager:.2f} us")
    print(f"one more host call and launch: {extra:.2f} us, {extra / eager:.1f}x that op")

    cases = list(itertools.product((1, 200), ("fxmlir", "inductor")))
    times = microseconds(*itertools.starmap(weighted, cases))
    for (count, backend), time in zip(cases, times, strict=True):
        print(f"a call that sums {count} weights, {backend}: {time:.1f} us")


if __name__ == "__main__":
    main()
