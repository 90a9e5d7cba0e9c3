"""Remembers where Dynamo broke a graph, and notices when that code runs again.

A frame that was left uncompiled sends nothing to a backend, so the only sign of it in a warm call
is that its code runs. A profile function watches for that, unless nothing has ever broken.
"""

import functools
import os
import re
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from traceback import FrameSummary
from types import CodeType, FrameType

from fxmlir.decoration import is_users_file
from fxmlir.internals.dynamo import never_compile
from fxmlir.internals.frames import Interruption, function_at, watch_frames

_RESUMED = re.compile(r"torch_dynamo_resume_in_(.*)_at_\d+")


@dataclass(frozen=True)
class GraphBreak:
    line: str  # "model.py:41"
    cause: str
    function: str  # The function that holds the line.
    uncompiled: bool  # A whole frame ran uncompiled because of it.
    frame: str  # That frame's function, or "".

    @property
    def advice(self) -> str:
        if not self.uncompiled:
            return ""
        if "recompile limit" in self.cause:
            return "find what varies with TORCH_LOGS=recompiles, or raise Dynamo's recompile_limit"
        if self.function == self.frame:
            return f"move the work of {self.line} into a function, and make that fxmlir.opaque"
        subject = self.function.removesuffix(".forward")
        return f"make {subject} one node, with fxmlir.opaque({subject})"


# By the id of the code that runs: code objects compare by content.
_breaks_of_code: dict[int, list[GraphBreak]] = {}
_listeners: ContextVar[tuple[list[GraphBreak], ...]] = ContextVar("fxmlir.breaks", default=())


def _function_name(name: str) -> str:
    return _RESUMED.sub(r"\1", name).replace(".<locals>", "")


def _describe(code: CodeType, found: Interruption, uncompiled: bool) -> GraphBreak:
    start = FrameSummary(code.co_filename, code.co_firstlineno, code.co_name)
    own = [frame for frame in found.stack if is_users_file(frame.filename)]
    last = (own or found.stack or [start])[-1]
    line = f"{os.path.basename(last.filename)}:{last.lineno}"
    frame = _function_name(code.co_qualname) if uncompiled else ""
    function = _function_name(last.name)
    qualified = function_at(last.filename, last.lineno or 0) or ""
    function = qualified if qualified.endswith(f".{function}") else function
    return GraphBreak(line, found.cause, function, uncompiled, frame)


def _remember(code: CodeType, found: list[Interruption], uncompiled: bool) -> None:
    if breaks := [_describe(code, item, uncompiled) for item in found]:
        _breaks_of_code[id(code)] = breaks
        weakref.finalize(code, _breaks_of_code.pop, id(code), None)
        _announce(breaks)


def _announce(breaks: list[GraphBreak]) -> None:
    for listener in _listeners.get():
        listener.extend(item for item in breaks if item not in listener)


def _profile(frame: FrameType, event: str, argument: object) -> None:
    if event == "call" and (breaks := _breaks_of_code.get(id(frame.f_code))):
        _announce(breaks)


@contextmanager
def _profiling(is_wanted: bool) -> Iterator[None]:
    """Leaves anybody else's profiler alone."""
    before = sys.getprofile()
    if before not in (None, _profile):
        yield
        return
    sys.setprofile(_profile if is_wanted else None)
    try:
        yield
    finally:
        sys.setprofile(before)


@functools.cache
def watch() -> None:
    """Starts to remember graph breaks."""
    watch_frames(lambda: _profiling(is_wanted=False), _remember)
    never_compile(_profile.__code__, nor_callees=True)


@contextmanager
def collected_in(breaks: list[GraphBreak]) -> Iterator[None]:
    """Adds the breaks of the code that is compiled or run inside the block."""
    watch()
    token = _listeners.set((*_listeners.get(), breaks))
    try:
        with _profiling(is_wanted=bool(_breaks_of_code)):
            yield
    finally:
        _listeners.reset(token)


def merged(breaks: list[GraphBreak]) -> list[GraphBreak]:
    """One for each line. Dynamo meets a break once in each frame on the way to it."""
    by_line: dict[tuple[str, str], GraphBreak] = {}
    for item in breaks:
        place = item.line, item.function
        if place not in by_line or item.uncompiled > by_line[place].uncompiled:
            by_line[place] = item
    return list(by_line.values())
