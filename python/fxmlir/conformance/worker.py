"""Tries cases in another process, so that a crash or a hang costs only the case that caused it."""

import contextlib
import multiprocessing
import signal
from multiprocessing.connection import Connection
from typing import Any

from fxmlir import _native
from fxmlir.conformance.trial import Subject, Verdict, all_cases, try_case

# Each worker is a fork of one process that has imported PyTorch and started no threads.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__])


def _serve(subject: Subject, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        options = subject.open()
    except Exception as error:  # A Python target may raise anything.
        pipe.send(str(error) if isinstance(error, _native.Error) else f"{subject.name}: {error!r}")
        return
    pipe.send("")
    while True:
        try:
            name, text = pipe.recv()
        except EOFError:
            return
        try:
            pipe.send(try_case(options, all_cases()[name], text))
        except Exception as error:
            pipe.send(Verdict("failed", repr(error)))


class Worker:
    """Raises `fxmlir.Error` if the target cannot be opened."""

    def __init__(self, subject: Subject, timeout: float) -> None:
        self._subject, self._timeout = subject, timeout
        self._start()

    def _start(self) -> None:
        self._pipe, theirs = _CONTEXT.Pipe()
        self._process = _CONTEXT.Process(target=_serve, args=(self._subject, theirs))
        self._process.start()
        theirs.close()
        fault = self._answer()
        if fault is None:
            fault = f"target {self._subject.name!r} failed to start: {self._stop()}"
        if fault:
            self.close()
            raise _native.Error(fault)

    def _answer(self) -> Any:
        """None if the process has ended, or takes too long."""
        try:
            return self._pipe.recv() if self._pipe.poll(self._timeout) else None
        except (EOFError, OSError):
            return None

    def _stop(self) -> str:
        """Ends the process, and says why it gave no answer."""
        self._process.join(1)
        code = self._process.exitcode
        self.close()
        if code is None:
            return f"it did not finish in {self._timeout:g} seconds"
        return f"it crashed: {signal.strsignal(-code)}" if code < 0 else f"it exited with {code}"

    def try_case(self, name: str, text: str) -> Verdict:
        if self._pipe.closed:
            self._start()
        with contextlib.suppress(OSError):  # A process that has ended gives no answer either.
            self._pipe.send((name, text))
        return self._answer() or Verdict("failed", self._stop())

    def close(self) -> None:
        self._pipe.close()
        self._process.join(1)
        self._process.kill()
        self._process.join()
