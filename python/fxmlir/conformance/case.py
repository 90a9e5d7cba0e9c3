"""One device op on given inputs, as IR and as tensors."""

import enum
import math
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from fxmlir import spelling
from fxmlir.spelling import Extent
from fxmlir.target import DTYPES

FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
INTEGERS = (torch.int32, torch.int64, torch.int16, torch.int8, torch.uint8)
NUMBERS = FLOATS + INTEGERS
EVERY = (*NUMBERS, torch.bool)
DTYPE_NAMES = dict(zip(DTYPES, "bool u8 i8 i16 i32 i64 f16 bf16 f32 f64".split(), strict=True))  # noqa: SIM905

# The size expressions that cases use, with the values that they run at.
SIZES = {"s0": 5, "s1": 37, "s0*s1": 185, "s1 - 2": 35, "s1 + 3": 40}

Shape = tuple[Extent, ...]
# Makes values of a shape for a dtype, to which they are then converted.
Fill = Callable[[tuple[int, ...], torch.dtype], torch.Tensor]


def sized(shape: Sequence[Extent]) -> tuple[int, ...]:
    return tuple(SIZES[size] if isinstance(size, str) else size for size in shape)


def ordinary(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    if dtype.is_floating_point:
        return torch.randn(shape, dtype=torch.float64)
    return torch.randint(0, 2, shape) if dtype == torch.bool else torch.randint(-100, 100, shape)


def among(values: Sequence[float]) -> Fill:
    """Picks from `values` at random."""
    return lambda shape, _: torch.tensor(values)[torch.randint(len(values), shape)]


def edges(dtype: torch.dtype) -> torch.Tensor:
    """Values at which ops change their behaviour, and a few ordinary ones."""
    if dtype == torch.bool:
        return torch.tensor([False, True])
    if dtype.is_floating_point:
        sizes = [0, 1e-10, 1e-3, 0.3, 0.5, 0.99, 1, 1.5, 2, 2.5, 3, 7.25, 20, 100, 1e4]
        half = torch.tensor([*sizes, torch.finfo(dtype).max, math.inf], dtype=torch.float64)
        return torch.cat([half, -half, torch.tensor([math.nan])])
    limits = torch.iinfo(dtype)
    small = [0, 1, -1, 2, 3, -3, 7, -8, 100, -100, limits.bits - 1, limits.bits, limits.bits + 1]
    return torch.tensor([*small, limits.min, limits.min + 1, limits.max - 1, limits.max])


@dataclass(frozen=True)
class Input:
    shape: Shape
    dtype: torch.dtype
    fill: Fill = ordinary
    is_transposed: bool = False  # Its axes lie in memory in reverse order.
    is_weight: bool = False

    def strides(self) -> list[int]:
        shape = sized(self.shape)
        return [
            math.prod(shape[:axis] if self.is_transposed else shape[axis + 1 :])
            for axis in range(len(shape))
        ]

    def declaration(self) -> str:
        entries = ["fx.weight"] if self.is_weight else []
        entries += [f"fx.strides = {self.strides()}"] if self.is_transposed else []
        return f"{spelling.tensor_type(self.dtype, self.shape)} {{{', '.join(entries)}}}"


class Scale(enum.Enum):
    """What the error of an element is measured against."""

    EXACT = enum.auto()  # As UNIT, but only a tolerance that the target states is allowed.
    UNIT = enum.auto()  # The element, or 1 if that is more.
    ELEMENT = enum.auto()  # The element, however small.
    LARGEST = enum.auto()  # The largest element of the result.


@dataclass(frozen=True)
class Case:
    op: str  # Without its dialect.
    variant: str
    inputs: Sequence[Input]
    shape: Shape
    dtype: torch.dtype
    # Gets the inputs, with floats as float64. What it gives is converted to `dtype`.
    reference: Callable[..., torch.Tensor] | type[Exception]
    scale: Scale = Scale.EXACT
    # A list is a dense array, and a tuple a list of extents.
    attributes: Mapping[str, Any] = field(default_factory=dict)
    keeps_zero_signs: bool = True
    # Cases with one group try the same shape. Only the first that the target accepts is run.
    group: str = ""

    @property
    def operand_dtype(self) -> torch.dtype:
        return self.inputs[self.op == "select"].dtype if self.inputs else self.dtype

    @property
    def name(self) -> str:
        """Such as "reduce-f32-add-rows"."""
        return "-".join(filter(None, (self.op, DTYPE_NAMES[self.operand_dtype], self.variant)))

    def to_mlir(self) -> str:
        result = spelling.tensor_type(self.dtype, self.shape)
        names = [f"%input{index}" for index in range(len(self.inputs))]
        arguments = (f"{n}: {x.declaration()}" for n, x in zip(names, self.inputs, strict=True))
        count = 0 if self.op == "size" else len(names)  # Its input only binds the symbols.
        types = (spelling.tensor_type(x.dtype, x.shape) for x in self.inputs[:count])
        attributes = {name: _attribute(value) for name, value in self.attributes.items()}
        return f"""
            fx.graph @forward({", ".join(arguments)}) -> {result} {{
              %result = "device.{self.op}"({", ".join(names[:count])})
                {spelling.attribute(attributes)} : ({", ".join(types)}) -> {result}
              fx.output %result : {result}
            }}"""

    def tensors(self) -> list[torch.Tensor]:
        """The same values each time."""
        torch.manual_seed(zlib.crc32(self.name.encode()))
        return [x.fill(sized(x.shape), x.dtype).to(x.dtype) for x in self.inputs]


def _attribute(value: object) -> object:
    if not isinstance(value, list):
        return value
    return f"array<i64{': ' if value else ''}{', '.join(map(str, value))}>".encode()


def over_dtypes(
    make: Callable[..., Case], dtypes: Sequence[torch.dtype], rows: Sequence[Sequence[Any]]
) -> Iterator[Case]:
    """Makes a case of each row for each dtype. Those of a row form a group, unless it is first."""
    yield from (make(dtype, *rows[0]) for dtype in dtypes)
    for case in (make(dtype, *row) for row in rows[1:] for dtype in dtypes):
        yield replace(case, group=f"{case.op}-{case.variant}")
