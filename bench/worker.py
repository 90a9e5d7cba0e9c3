"""Runs one engine on one piece of work, inside a process that does nothing else."""

import ctypes
import gc
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from engines import ENGINES, Function, Work
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

_RESOLUTION_OF_MEMORY = 128 << 10  # Linux counts pages in batches.

_work: Work
_run: Function
_first_results: list[Any]
_resident_when_built: int


def _results(function: Function) -> list[Any]:
    return [_work.step(function, *args) for args in _work.inputs]


def _status(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) << 10


def _resident() -> int:
    """Bytes of memory in use, apart from code, once the allocator has given back what is free."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return _status("RssAnon")


def build(make: Callable[[], Work], threads: int) -> None:
    global _work, _resident_when_built
    _work = make()
    torch.set_num_threads(_work.threads or threads)
    torch.set_grad_enabled(_work.trains)
    # A model of transformers loads Dynamo, and another does not. Now no first call includes that.
    torch.compiler.reset()
    _resident_when_built = _resident()


def first_call(engine: str, isa: str) -> float:
    """Seconds from the model to its first result, the engine's own imports included."""
    global _run, _first_results
    start = time.perf_counter()
    _run = ENGINES[engine](_work, isa)
    _first_results = _results(_run)
    return time.perf_counter() - start


def warm_calls(seconds: float) -> list[float]:
    """The time of each call, for about so long. The first wakes the threads, and is left out."""
    times, end = [], time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        _results(_run)
        times.append(time.perf_counter() - start)
    return times[1:]


def memory() -> tuple[int, int]:
    """The bytes that the engine holds between calls, and the most that one call adds to them."""
    held = _resident() - _resident_when_built
    Path("/proc/self/clear_refs").write_text("5")  # Restarts the high-water mark.
    before = _status("VmRSS")
    results = _results(_run)
    added = _status("VmHWM") - before
    del results
    return held, max(added, _RESOLUTION_OF_MEMORY)


def _error(actual: Any, expected: Any) -> float:
    if isinstance(expected, (list, tuple)):
        return max(_error(*pair) for pair in zip(actual, expected, strict=True))
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return float("inf")
    difference = (actual.float() - expected.float()).abs().nan_to_num(float("inf"))
    return (difference.max() / expected.abs().max()).item()


def checked_error() -> float:
    """Of the first call and of a warm one, against eager. Raises beyond the tolerance."""
    expected = _results(_work.model)
    error = _error([_first_results, _results(_run)], [expected, expected])
    if not error <= _work.tolerance:
        raise ArithmeticError(f"it differs from eager by {error:.1e}, over {_work.tolerance:.0e}")
    return error


def placement() -> tuple[int, list[str]]:
    """The launches of one call through fxmlir, and the ops that it left on the host."""
    import fxmlir

    with fxmlir.explain() as report:
        _work.step(_run, *_work.inputs[0])
    return report.launches, sorted({op.name for op in report.ops if op.placement == "host"})


def flops() -> int:
    """Of the matrix products, attention and convolutions of one call, computed directly."""
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        _results(_work.model)
    return counter.get_total_flops()
