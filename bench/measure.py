"""Measures several engines on one piece of work, each in a fresh process.

The processes take turns, so that all of them see the same noise from the rest of the machine.
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import worker
from engines import ENVIRONMENTS, Work

Contestant = tuple[str, Callable[[], Work]]  # An engine, and what makes its work.

_TURNS = 15  # A shared host changes its speed within a second.
_SECONDS_UNTIL_IDLE = 0.05  # The threads of the last engine spin for a while before they sleep.


@dataclass
class Measurement:
    seconds: float | None = None  # The median of the warm calls.
    first_seconds: float | None = None
    held_bytes: int | None = None
    added_bytes: int | None = None
    error: float | None = None
    flops: int | None = None
    launches: int | None = None
    host_ops: list[str] = field(default_factory=list)
    failure: str = ""  # Then there is no figure.

    @property
    def all_bytes(self) -> int | None:
        return None if self.failure else max(self.held_bytes, 0) + self.added_bytes


def argument_parser(description: str | None, engines: list[str]) -> argparse.ArgumentParser:
    """The options that `compare` and the output take."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--engines", nargs="+", choices=engines, default=engines)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--isa", choices=list(ENVIRONMENTS), default="native")
    parser.add_argument("--seconds", type=float, default=1.5, help="of warm calls for each figure")
    parser.add_argument("--json", type=Path, help="also write every measurement to this file")
    return parser


class _Process:
    def __init__(
        self, stack: ExitStack, method: str, environment: Mapping[str, str], *build: Any
    ) -> None:
        context = multiprocessing.get_context(method)
        context.set_forkserver_preload(["__main__", "torch._dynamo", "torch._inductor.compile_fx"])
        self._pool = stack.enter_context(ProcessPoolExecutor(1, context))
        self.failure = ""
        with mock.patch.dict(os.environ, environment):
            self.building = self._pool.submit(worker.build, *build)

    def result(self, future: Future[Any]) -> Any:
        if error := future.exception():
            self.failure = f"{type(error).__name__}: {error}".strip()
            return None
        return future.result()

    def ask(self, function: Callable[..., Any], *args: Any) -> Any:
        """Calls `function` in the process. Returns None once anything there has failed."""
        return None if self.failure else self.result(self._pool.submit(function, *args))


def _finish(process: _Process, engine: str, first: float | None, times: list[float]) -> Measurement:
    memory, error = process.ask(worker.memory), process.ask(worker.checked_error)
    flops = process.ask(worker.flops) if engine == "fxmlir" else None
    placement = process.ask(worker.placement) if engine == "fxmlir" else ()
    if process.failure:
        print(f"{engine} failed: {process.failure}", file=sys.stderr)
        return Measurement(failure=process.failure)
    return Measurement(statistics.median(times), first, *memory, error, flops, *placement)


def compare(
    contestants: Mapping[str, Contestant], settings: argparse.Namespace, cold: Collection[str] = ()
) -> dict[str, Measurement]:
    """The first calls of those in `cold` are timed: one at a time, and with empty caches.

    The others compile side by side. If none is cold, all fork from a process that has only imports.
    """
    with ExitStack() as stack:
        environment = {"OMP_NUM_THREADS": str(settings.threads), **ENVIRONMENTS[settings.isa]}
        if cold:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            environment |= {"TMPDIR": folder, "TORCHINDUCTOR_CACHE_DIR": f"{folder}/inductor"}
        method = "spawn" if cold else "forkserver"
        processes = {
            name: _Process(stack, method, environment, make, settings.threads)
            for name, (_, make) in contestants.items()
        }
        for process in processes.values():
            process.result(process.building)

        def first_call(name: str) -> float | None:
            return processes[name].ask(worker.first_call, contestants[name][0], settings.isa)

        first = {name: first_call(name) for name in processes if name in cold}
        with ThreadPoolExecutor() as pool:
            list(pool.map(first_call, processes.keys() - cold))
        times: dict[str, list[float]] = {name: [] for name in processes}
        for _ in range(_TURNS):
            for name, process in processes.items():
                time.sleep(_SECONDS_UNTIL_IDLE)
                times[name] += process.ask(worker.warm_calls, settings.seconds / _TURNS) or []
        return {
            name: _finish(process, contestants[name][0], first.get(name), times[name])
            for name, process in processes.items()
        }
