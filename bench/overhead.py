"""What the runtime costs beside the work itself, and what folding and writing in place save."""

import argparse
import itertools
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from tables import figure, table
from torch import nn
from torch.nn.utils.parametrizations import weight_norm

import fxmlir
from fxmlir_tools import BINARIES, HEADERS

Call = Callable[[], object]

on_host = fxmlir.annotate(placement="host")


def microseconds(*calls: Call, number: int = 100) -> list[float]:
    """The best time of each call. They take turns, so that all see the same noise."""
    rounds = [[timeit.timeit(call, number=number) for call in calls] for _ in range(100)]
    return [min(times) * 1e6 / number for times in zip(*rounds, strict=True)]


def compiled(function: Callable[..., Any], *args: Any, launches: int = 1, **settings: Any) -> Call:
    """A warm call whose values and launches have been checked."""
    settings = {"backend": "fxmlir", "dynamic": False, "isolate_recompiles": True} | settings
    run = torch.compile(function, **settings)
    with fxmlir.explain() as report:
        torch.testing.assert_close(run(*args), function(*args), rtol=1e-4, atol=1e-4)
    assert settings["backend"] != "fxmlir" or report.launches == launches
    return lambda: run(*args)


def alternating(count: int) -> Call:
    def function(x: torch.Tensor) -> torch.Tensor:
        for _ in range(count):
            x = x * 0.5
            with on_host:
                x = x.sin()
        return x * 0.5

    return compiled(function, torch.ones(4), launches=count + 1)


def host_calls() -> None:
    eager, few, many = microseconds(torch.ones(4).sin, alternating(1), alternating(51))
    extra = (many - few) / 50
    table(
        "One more host call and the launch after it, in us",
        ("both", "the host call's op in eager", "ratio (the target is 10x at most)"),
        [(figure(extra), figure(eager), figure(extra / eager, unit="x"))],
    )


def summing(count: int, backend: str) -> Call:
    parameters = nn.ParameterList(torch.ones(4) for _ in range(count))
    return compiled(lambda x: sum(parameters, x), torch.ones(4), backend=backend)


def weights() -> None:
    backends = ("fxmlir", "inductor")
    rows = [
        [count, *map(figure, microseconds(*(summing(count, name) for name in backends)))]
        for count in (1, 200)
    ]
    table("A call that sums small weights, in us", ("weights", *backends), rows)


def set_row(cache: torch.Tensor, position: torch.Tensor, row: torch.Tensor) -> torch.Tensor:
    cache.index_copy_(1, position, row)
    return cache[:, :8].sum()


def set_slice(cache: torch.Tensor, _: torch.Tensor, row: torch.Tensor) -> torch.Tensor:
    cache[:, 3:4] = row
    return cache[:, :8].sum()


def caches() -> None:
    rows = []
    for update, length in itertools.product((set_row, set_slice), (16, 16_384)):
        args = torch.zeros(8, length, 64), torch.tensor([3]), torch.ones(8, 1, 64)
        calls = compiled(update, *args), lambda: update(*args)  # noqa: B023 - called at once
        rows.append([update.__name__, args[0].nbytes >> 10, *microseconds(*calls, number=5)])
    rows = [[name, size, *map(figure, times)] for name, size, *times in rows]
    table("Writing one row of a cache, in us", ("update", "KiB", "fxmlir", "eager"), rows)


def folding() -> None:
    rows = []
    for channels, length in ((64, 64), (512, 64), (512, 512)):
        model = weight_norm(nn.Conv1d(channels, channels, 7, padding=3))
        x = torch.randn(1, channels, length)
        # A mark for the device keeps the normalisation from being folded.
        unfolded = compiled(fxmlir.annotate(placement="device")(lambda x, model=model: model(x)), x)
        calls = unfolded, compiled(model, x), compiled(model, x, options={"freeze": True})
        times = microseconds(*calls, lambda: model(x), number=2)  # noqa: B023 - called at once
        rows.append([channels, length, *map(figure, times), figure(times[0] / times[1], unit="x")])
    header = ("channels", "length", "not folded", "folded", "frozen", "eager", "gain of folding")
    table("A weight-normalised convolution of width 7, in us", header, rows)


def c_api() -> None:
    source, lib = Path(__file__).with_name("c_api.c"), BINARIES / "lib"
    flags = ["-O2", f"-I{HEADERS}", f"-L{lib}", f"-Wl,-rpath,{lib}", "-lFxmlir"]
    print("\nThe C API, on one thread\n", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", source, *flags, "-o", f"{folder}/c_api"], check=True)
        subprocess.run([f"{folder}/c_api"], check=True)


@torch.no_grad()
def main() -> None:
    parts = {part.__name__: part for part in (host_calls, weights, caches, folding, c_api)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    for name in parser.parse_args().only:
        parts[name]()


if __name__ == "__main__":
    main()
