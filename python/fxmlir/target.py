"""The target interface as a Python class."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple

import torch

from fxmlir import _native

# In the order of `FxDtype`.
DTYPES = (
    torch.bool,
    torch.uint8,
    torch.int8,
    torch.int16,
    torch.int32,
    torch.int64,
    torch.float16,
    torch.bfloat16,
    torch.float32,
    torch.float64,
)


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor. Within a launch each is one object, which can key a dict."""

    shape: tuple[int | str, ...]  # A symbolic size is its expression, or "?" in `accepts`.
    dtype: torch.dtype
    is_weight: bool


@dataclass(frozen=True, eq=False)
class Op:
    """A device op, or a call that the target may claim whole."""

    name: str
    source: str
    inputs: list[Value]
    results: list[Value]
    attributes: dict[str, Any]
    hints: dict[str, Any]
    steps: list["Op"]  # For a chain or a preserved module, the calls that it stands for.


@dataclass(frozen=True, eq=False)
class Launch:
    inputs: list[Value]
    ops: list[Op]
    results: list[Value]
    _text: str = field(repr=False)

    def to_mlir(self, dialect: str = "device") -> str:
        """The launch as a stand-alone module, in the dialect "device" or "linalg"."""
        if dialect == "device":
            return self._text
        if dialect != "linalg":
            raise ValueError(f"a launch is printed as 'device' or 'linalg', not as {dialect!r}")
        module = _native.Module(self._text)
        module.run("convert-device-to-linalg")
        return module.text()


class Costs(NamedTuple):
    """What decides whether a launch pays. With all 0, every op that can move does."""

    launch_seconds: float = 0.0
    bytes_per_second: float = 0.0
    flops_per_second: float = 0.0


class Target(ABC):
    """A device, for `options={"target": instance}`."""

    # Chains of calls, each to be offered as one op of that name.
    patterns: Mapping[str, Sequence[str]] = MappingProxyType({})
    costs: Costs = Costs()
    # The relative error that conformance allows.
    tolerances: Mapping[torch.dtype, float] = MappingProxyType({})

    @abstractmethod
    def accepts(self, op: Op) -> bool | str:
        """Whether the device takes `op`. A string says why not."""

    @abstractmethod
    def compile(self, launch: Launch) -> Callable[..., Sequence[torch.Tensor]]:
        """Returns a function that takes the input tensors and returns a list of the results."""


class _Reader:
    """Makes objects of the tuples that describe one op or launch."""

    def __init__(self) -> None:
        self._values: dict[int, Value] = {}

    def values(self, rows: Any) -> list[Value]:
        return [
            self._values.setdefault(number, Value(shape, DTYPES[dtype], is_weight))
            for number, dtype, shape, is_weight in rows
        ]

    def op(self, row: Any) -> Op:
        name, source, inputs, results, attributes, hints, steps = row
        op = Op(
            name,
            source,
            self.values(inputs),
            self.values(results),
            dict(attributes),
            dict(hints),
            [self.op(step) for step in steps],
        )
        for key, data in attributes:
            if isinstance(data, bytes):
                elements = torch.tensor(list(data), dtype=torch.uint8).view(op.results[0].dtype)
                op.attributes[key] = elements.reshape([int(n) for n in op.results[0].shape])
        return op


def _deliver(made: object, results: Sequence[torch.Tensor], of_chains: Sequence[bool]) -> None:
    if not isinstance(made, list | tuple) or len(made) != len(results):
        raise TypeError(
            f"the launch must return a list of {len(results)} tensors, not {made!r:.80}"
        )
    for index, (value, result) in enumerate(zip(made, results, strict=True)):
        tensor = torch.as_tensor(value)
        # A fused unit need not know of the reshapes between its calls.
        if of_chains[index] and tensor.numel() == result.numel():
            tensor = tensor.reshape(result.shape)
        if tensor.dtype != result.dtype or tensor.shape != result.shape:
            raise TypeError(
                f"result {index} must be {result.dtype} {list(result.shape)}, "
                f"not {tensor.dtype} {list(tensor.shape)}"
            )
        result.copy_(tensor)


def adapt(target: Target) -> _native.Device:
    """Puts `target` behind the C interface."""

    def accepts(row: Any) -> str | None:
        answer = target.accepts(_Reader().op(row))
        if answer and isinstance(answer, str):
            return answer
        return None if answer else "its 'accepts' returned False"

    def compile_launch(inputs: Any, ops: Any, results: Any, text: str) -> Callable[..., None]:
        read = _Reader()
        launch = Launch(
            read.values(inputs), [read.op(op) for op in ops], read.values(results), text
        )
        run = target.compile(launch)
        if not callable(run):
            raise TypeError(f"'compile' must return a function, not {run!r:.80}")
        count = len(inputs)
        chained = {op.results[0] for op in launch.ops if op.name in target.patterns}
        of_chains = [value in chained for value in launch.results]

        @torch.no_grad()
        def fill(*tensors: torch.Tensor) -> None:
            _deliver(run(*tensors[:count]), tensors[count:], of_chains)

        return fill

    for name, calls in target.patterns.items():
        if isinstance(calls, str) or not calls:
            raise TypeError(f"the pattern {name!r} must be a list of op names, not {calls!r}")
    chains = tuple((name, tuple(calls)) for name, calls in target.patterns.items())
    return _native.Device.adapt(
        type(target).__name__, accepts, compile_launch, chains, target.costs
    )
