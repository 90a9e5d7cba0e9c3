"""One graph, compiled and ready to run."""

import functools
import operator
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from fxmlir import _native, clock
from fxmlir.internals.operators import call_without_modes, without_torch_function
from fxmlir.internals.tracers import in_forward_differentiation
from fxmlir.loader import host_functions
from fxmlir.options import Options
from fxmlir.target import Target


class Event(NamedTuple):
    """What one launch or host call did in one run."""

    kind: str  # "launch", "host_call" or "constant"
    name: str  # The host graph, or "launch_N".
    seconds: float
    transfer_seconds: float
    crossed_bytes: int  # Of the tensors that a launch took and gave, weights aside.
    copied_bytes: int  # Really copied to that end, weights included.
    cached: bool  # A constant was reused.


Observer = Callable[["Program", list[Event], dict[clock.Place, float]], None]

# Each is told of every run that ends while it is listed.
observers: ContextVar[tuple[Observer, ...]] = ContextVar("fxmlir.observers", default=())


class Program:
    """The first public graph of some IR. `root` supplies what its calls name."""

    def __init__(self, imported: str, root: Any, options: Options) -> None:
        device = options.device()
        self.imported = imported
        self.root = root
        self.target_name = device.name
        self.module = _native.Module(imported)
        self._executable = _native.Executable(
            self.module,
            device,
            host=options.host,
            strict=options.strict,
            freeze=options.freeze,
            passes=",".join(options.passes),
            plugins=options.plugins,
            dump=options.dump,
        )
        # By `host` pattern, the warning that it matches nothing here. Other graphs may match it.
        self.unmatched: dict[str, str] = {}
        for message in self._executable.warnings:
            about = [p for p in options.host if f"pattern '{p}' matches nothing" in message]
            self.unmatched |= dict.fromkeys(about, message)
            if not about:
                warnings.warn(message, stacklevel=1)
        graphs = self._executable.graphs
        self._functions = tuple(host_functions(self.module, root, graphs))
        self._attributes = [operator.attrgetter(name)(root) for name in self._executable.attributes]
        self.calls_python = self._executable.has_host_calls or isinstance(options.target, Target)

    def bypass(self, wrapped: Callable[..., Any]) -> Callable[..., Any]:
        """A quicker `wrapped`, which runs this program with gradients and autocast off.

        Unless `calls_python`, those modes only matter when a constant is computed.
        """
        run, attributes = self._executable.run, self._attributes
        functions = tuple(functools.partial(call_without_modes, f) for f in self._functions)

        def run_directly(*inputs: Any) -> Any:
            if observers.get() or in_forward_differentiation():
                return wrapped(*inputs)
            return run(functions, [*inputs, *attributes])

        return run_directly

    @functools.cached_property
    def _timed_functions(self) -> tuple[Callable[..., Any], ...]:
        return tuple(host_functions(self.module, self.root, self._executable.graphs, is_timed=True))

    def __call__(self, inputs: list[Any]) -> tuple[Any, ...]:
        """Runs the graph. Empties `inputs`, so that each can be freed after its last use."""
        inputs += self._attributes
        watching = observers.get()
        with without_torch_function():
            if not watching:
                return self._executable.run(self._functions, inputs)
            with clock.timing() as call_seconds:
                results, events = self._executable.run_timed(self._timed_functions, inputs)
        for observer in watching:
            observer(self, [Event(*event) for event in events], call_seconds)
        return results


def refresh() -> None:
    """Makes every model that was compiled with `freeze` see the present values of its weights."""
    _native.refresh()
