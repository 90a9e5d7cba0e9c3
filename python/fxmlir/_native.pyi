from collections.abc import Callable, Mapping
from typing import Any, final

MLIR_PREFIX: str

class Error(RuntimeError): ...
class BadIndexError(Error, IndexError): ...
class DivisionError(Error, ZeroDivisionError): ...
class AllocationError(Error, MemoryError): ...

@final
class Module:
    """Verified IR, in a context of its own."""

    def __new__(cls, ir: str | bytes, /) -> Module: ...
    def text(self) -> str: ...
    def run(self, pass_name: str, /) -> None: ...

@final
class Device:
    """A target that is ready for use."""

    @staticmethod
    def open(name: str, options: tuple[tuple[str, str], ...], /) -> Device: ...
    @staticmethod
    def adapt(
        name: str,
        accepts: Callable[[Any], str | None],
        compile: Callable[[Any, Any, Any, str], Callable[..., None]],
        chains: tuple[tuple[str, tuple[str, ...]], ...],
        costs: tuple[float, float, float],
        /,
    ) -> Device:
        """Makes a target of Python functions.

        `accepts` gets an op, and returns None or a refusal. `compile` gets a launch's inputs, ops,
        results and text. What it returns gets the input tensors and then the results, to fill in.
        """
    @property
    def name(self) -> str: ...
    def guarded(self) -> Device:
        """The same device, on which a launch that writes outside its results fails."""
    def tolerance(self, dtype: int, /) -> float:
        """Negative if the target states none."""

@final
class Executable:
    """A compiled program. Making one runs the passes on `module`, in place."""

    def __new__(
        cls,
        module: Module,
        device: Device,
        host: tuple[str, ...],
        strict: bool,
        freeze: bool,
        passes: str | None,
        plugins: tuple[str, ...],
        dump: str | None,
    ) -> Executable: ...
    @property
    def warnings(self) -> tuple[str, ...]: ...
    @property
    def graphs(self) -> tuple[str, ...]:
        """The host graphs, for which `run` needs one function each."""
    @property
    def has_host_calls(self) -> bool:
        """Whether any of those graphs is not a constant."""
    @property
    def attributes(self) -> tuple[str, ...]:
        """The attributes of the root that follow the graph's arguments as inputs."""
    def run(
        self, functions: tuple[Callable[..., Any], ...], inputs: list[Any], /
    ) -> tuple[Any, ...]:
        """Empties `inputs`."""
    def run_timed(
        self, functions: tuple[Callable[..., Any], ...], inputs: list[Any], /
    ) -> tuple[tuple[Any, ...], tuple[tuple[str, str, float, float, int, int, bool], ...]]: ...

@final
class Replay:
    """Checks the guards of a frame, given the dict of its variables."""

    def __new__(
        cls,
        steps: list[tuple[int, int, object, int]],
        check_rest: Callable[[Any], bool],
        check_all: Callable[[Any], bool],
        /,
    ) -> Replay:
        """`steps` and `check_rest` together imply `check_all`."""
    def __call__(self, variables: Mapping[str, Any], /) -> bool: ...
    @property
    def misses(self) -> int:
        """How often `check_all` had to decide."""

def rules() -> list[tuple[str, str, str | None]]: ...
def refresh() -> None: ...
def read(module: Module, /) -> list[Any]: ...
