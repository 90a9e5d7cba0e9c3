"""Cases of the ops that work element by element."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
import torch.nn.functional as F

from fxmlir.conformance.case import (
    DTYPE_NAMES,
    EVERY,
    FLOATS,
    INTEGERS,
    NUMBERS,
    Case,
    Fill,
    Input,
    Scale,
    Shape,
    among,
    edges,
    ordinary,
    over_dtypes,
)

# Each op meets these shapes. Sizes are odd, to leave a tail after vectors.
_SHAPES: dict[str, Shape] = {
    "scalar": (),
    "empty": (0, 3),
    "transposed": (3, 1, 67),
    "dynamic": ("s0", "s1"),
    "large": (131, 257),
}
_BITS = (*INTEGERS, torch.bool)
_NO_ROUNDING = "floor ceil round trunc"
_ROUNDING = "exp log sqrt rsqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf"

Adjust = Callable[[torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class _Op:
    name: str
    arity: int
    dtypes: Sequence[torch.dtype]
    reference: Callable[..., torch.Tensor]
    scale: Scale = Scale.EXACT
    variant: str = ""
    attributes: dict[str, Any] = field(default_factory=dict)
    adjust: Adjust = lambda x: x  # Keeps the last operand where the op is defined.
    result: torch.dtype | None = None
    keeps_zero_signs: bool = True


def _divide(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    if a.is_floating_point():
        return a / b
    a, b = a.long(), b.long()  # The processor traps on the smallest number over -1.
    return torch.where(b == -1, -a, a.div(b.masked_fill(b == -1, 1), rounding_mode="trunc"))


def _remainder(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    if not a.is_floating_point():
        return a - _divide(a, b) * b
    # PyTorch's vector code overflows for a large quotient, and its strided code does not.
    return torch.fmod(torch.stack([a, a], -1)[..., 0], torch.stack([b, b], -1)[..., 0])


def _nonzero(x: torch.Tensor) -> torch.Tensor:
    return x if x.is_floating_point() else x.masked_fill(x == 0, 5)


def _finite(x: torch.Tensor) -> torch.Tensor:
    return x.clamp(-1e4, 1e4)


def _castable(x: torch.Tensor) -> torch.Tensor:
    return _finite(x).nan_to_num(0) if x.is_floating_point() else x


def _arithmetic() -> Iterator[_Op]:
    for names, scale in (
        (_NO_ROUNDING, Scale.EXACT),
        (_ROUNDING, Scale.UNIT),
        ("expm1 log1p erfc", Scale.ELEMENT),
    ):
        yield from (_Op(name, 1, FLOATS, getattr(torch, name), scale) for name in names.split())
    yield from (_Op(name, 1, NUMBERS, getattr(torch, name)) for name in ("neg", "abs"))
    for name in ("add", "sub", "mul"):
        yield _Op(name, 2, NUMBERS, getattr(torch, name), Scale.UNIT)
    yield _Op("div", 2, NUMBERS, _divide, Scale.UNIT, adjust=_nonzero)
    yield _Op("rem", 2, NUMBERS, _remainder, Scale.UNIT, adjust=_nonzero)
    yield _Op("max", 2, NUMBERS, torch.maximum, keeps_zero_signs=False)
    yield _Op("min", 2, NUMBERS, torch.minimum, keeps_zero_signs=False)
    yield from (_Op(name, 2, FLOATS, getattr(torch, name), Scale.UNIT) for name in ("pow", "atan2"))
    # A conversion may lose the sign of a NaN.
    yield _Op("copysign", 2, FLOATS, torch.copysign, adjust=lambda x: x.masked_fill(x != x, 1))


def _logic() -> Iterator[_Op]:
    yield _Op("not", 1, _BITS, torch.bitwise_not)
    for name in ("and", "or", "xor"):
        yield _Op(name, 2, _BITS, getattr(torch, f"bitwise_{name}"))
    yield _Op("shl", 2, INTEGERS, torch.bitwise_left_shift)
    yield _Op("shr", 2, INTEGERS, torch.bitwise_right_shift)
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        op = _Op("compare", 2, EVERY, getattr(torch, name), result=torch.bool)
        yield replace(op, variant=name, attributes={"predicate": name})


def _casts() -> Iterator[_Op]:
    for to in EVERY:
        sources = [dtype for dtype in EVERY if dtype != to]
        op = _Op("cast", 1, sources, torch.clone, variant=f"to-{DTYPE_NAMES[to]}", result=to)
        yield replace(op, reference=torch.Tensor.long, adjust=_castable) if to in INTEGERS else op


def _activations() -> Iterator[_Op]:
    op = _Op("sigmoid", 1, FLOATS, torch.sigmoid, Scale.UNIT, keeps_zero_signs=False)
    yield op
    yield replace(op, name="silu", reference=F.silu, adjust=_finite)
    for formula in ("none", "tanh"):
        yield replace(
            op,
            name="gelu",
            reference=functools.partial(F.gelu, approximate=formula),
            variant=formula.replace("none", "erf"),
            attributes={"approximate": formula == "tanh"},
            adjust=_finite,
        )


def _edges_along(axis: int) -> Fill:
    return lambda shape, dtype: edges(dtype).expand(shape).transpose(axis, -1)


def _case(op: _Op, dtype: torch.dtype, label: str, shape: Shape, fills: Sequence[Fill]) -> Case:
    def last(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        return op.adjust(fills[-1](shape, dtype).to(dtype))

    inputs = [Input(shape, dtype, fill) for fill in (*fills[:-1], last)]
    inputs[0] = replace(inputs[0], is_transposed=label == "transposed")
    variant = "-".join(filter(None, (op.variant, label)))
    result = op.result or dtype
    return Case(
        op.name, variant, inputs, shape, result, op.reference, op.scale, op.attributes,
        op.keeps_zero_signs,
    )  # fmt: skip


def _cases_of(op: _Op, dtype: torch.dtype) -> Iterator[Case]:
    square = (len(edges(dtype)),) * op.arity
    yield _case(op, dtype, "edges", square, [_edges_along(axis) for axis in range(op.arity)])
    for label, shape in _SHAPES.items():
        case = _case(op, dtype, label, shape, [ordinary] * op.arity)
        yield replace(case, group=f"{op.name}-{label}")
    if op.name in ("div", "rem") and dtype in INTEGERS:
        inputs = [Input((67,), dtype), Input((67,), dtype, among([0, 1, 2, 3]))]
        yield Case(op.name, "by-zero", inputs, (67,), dtype, ZeroDivisionError)


def _select(dtype: torch.dtype, variant: str, shape: Shape) -> Case:
    condition = Input(shape, torch.bool, is_transposed=variant == "transposed")
    return Case(
        "select", variant, [condition, *[Input(shape, dtype)] * 2], shape, dtype, torch.where
    )


def cases() -> Iterator[Case]:
    for op in (*_arithmetic(), *_logic(), *_casts(), *_activations()):
        for dtype in op.dtypes:
            yield from _cases_of(op, dtype)
    yield from over_dtypes(_select, EVERY, [("tail", (67,)), *_SHAPES.items()])
