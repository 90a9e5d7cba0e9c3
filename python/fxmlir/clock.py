"""Times the calls inside host graphs, for the report."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise

Place = tuple[str, int]  # A host graph, and the position of a call in it.
START = -1  # The position before the first call.

_ticks: ContextVar[list[tuple[Place, float]]] = ContextVar("fxmlir.ticks")


def tick(graph: str, position: int) -> None:
    """A timed host graph calls this at its start and after each call."""
    _ticks.get().append(((graph, position), time.perf_counter()))


@contextmanager
def timing() -> Iterator[dict[Place, float]]:
    """Gives the seconds of each call, once the block has ended."""
    ticks: list[tuple[Place, float]] = []
    seconds: dict[Place, float] = {}
    token = _ticks.set(ticks)
    try:
        yield seconds
    finally:
        _ticks.reset(token)
    for (_, begun), (place, ended) in pairwise(ticks):
        if place[1] != START:
            seconds[place] = ended - begun
