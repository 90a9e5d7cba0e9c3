"""Cases of the ops that make elements or move them."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch

from fxmlir import spelling
from fxmlir.conformance.case import (
    EVERY,
    NUMBERS,
    Case,
    Input,
    Scale,
    Shape,
    among,
    over_dtypes,
    sized,
)
from fxmlir.spelling import Extent

_COMBINE: dict[str, Callable[..., torch.Tensor]] = {
    "set": lambda _, update: update,
    "add": torch.add,
    "mul": torch.mul,
    "max": torch.maximum,
    "min": torch.minimum,
}
# Indices that an axis of some extent does not have. The last would look valid in 32 bits.
_OUTSIDE: dict[str, Callable[[int], int]] = {
    "too-high": lambda extent: extent,
    "negative": lambda _: -1,
    "huge": lambda _: 1 << 32,
}


def _sources() -> Iterator[Case]:
    def constant(dtype: torch.dtype, variant: str, value: Any, shape: Shape = (3, 5)) -> Case:
        wide = torch.float64 if dtype.is_floating_point else torch.int64
        reference = partial(torch.full, shape, value, dtype=wide)
        return Case("constant", variant, [], shape, dtype, reference, attributes={"value": value})

    for dtype in EVERY:
        is_float, is_bool = dtype.is_floating_point, dtype == torch.bool
        yield constant(dtype, "filled", 0.1 if is_float else is_bool or torch.iinfo(dtype).max)
        elements = torch.tensor([[1, 0, 7], [100, 2, 0]]).to(dtype)
        text = f"dense<{spelling.attribute(elements.tolist())}> : "
        dense = {"value": (text + spelling.tensor_type(dtype, (2, 3))).encode()}
        yield Case("constant", "dense", [], (2, 3), dtype, elements.clone, attributes=dense)
    for variant, value in {"nan": math.nan, "infinite": -math.inf, "zero": -0.0}.items():
        yield constant(torch.float32, variant, value, ())

    for axis, shape in enumerate([(67,), (3, 5, 2), (2, 0, 3)]):
        positions = partial(_positions, shape, axis)
        yield Case(
            "iota", f"axis{axis}", [], shape, torch.int64, positions, attributes={"axis": axis}
        )
    yield _size("fixed", 7)
    yield _size("dynamic", "s1 + 3")


def _size(variant: str, size: Extent) -> Case:
    value, inputs = torch.tensor(sized([size])[0]), [Input(("s1",), torch.int64)]
    return Case(
        "size", variant, inputs, (), torch.int64, lambda _: value, attributes={"value": (size,)}
    )


def _positions(shape: tuple[int, ...], axis: int) -> torch.Tensor:
    return torch.arange(shape[axis]).view(-1, *[1] * (len(shape) - axis - 1)).expand(shape)


def _reshape(dtype: torch.dtype, variant: str, source: Shape, shape: Shape) -> Case:
    x = Input(source, dtype, is_transposed=variant == "transposed")
    return Case("reshape", variant, [x], shape, dtype, lambda x: x.reshape(sized(shape)))


def _transpose(dtype: torch.dtype, variant: str, source: Shape, order: list[int]) -> Case:
    shape = tuple(source[axis] for axis in order)
    inputs, attributes = [Input(source, dtype)], {"permutation": order}
    return Case(
        "transpose",
        variant,
        inputs,
        shape,
        dtype,
        lambda x: x.permute(order),
        attributes=attributes,
    )


def _broadcast(
    dtype: torch.dtype, variant: str, source: Shape, axes: list[int], shape: Shape
) -> Case:
    def reference(x: torch.Tensor) -> torch.Tensor:
        spread = [x.shape[axes.index(axis)] if axis in axes else 1 for axis in range(len(shape))]
        return x.reshape(spread).expand(sized(shape))

    inputs = [Input(source, dtype)]
    return Case("broadcast", variant, inputs, shape, dtype, reference, attributes={"axes": axes})


def _grid(starts: Sequence[Extent], steps: list[int], counts: Sequence[int]) -> Any:
    """Indexes the positions `starts + i * steps`."""
    lines = zip(sized(starts), steps, counts, strict=True)
    return torch.meshgrid(
        [start + step * torch.arange(n) for start, step, n in lines], indexing="ij"
    )


def _slice(
    dtype: torch.dtype, variant: str, source: Shape, starts: Shape, steps: list[int], shape: Shape
) -> Case:
    def reference(x: torch.Tensor) -> torch.Tensor:
        return x[_grid(starts, steps, sized(shape))]

    inputs, attributes = [Input(source, dtype)], {"starts": starts, "steps": steps}
    return Case("slice", variant, inputs, shape, dtype, reference, attributes=attributes)


def _pad(
    dtype: torch.dtype, variant: str, source: Shape, low: Shape, dilations: list[int], shape: Shape
) -> Case:
    def reference(x: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        return value.expand(sized(shape)).index_put(_grid(low, dilations, x.shape), x)

    inputs = [Input(source, dtype), Input((), dtype)]
    attributes = {"low": low, "dilations": dilations}
    return Case("pad", variant, inputs, shape, dtype, reference, attributes=attributes)


def _concat(
    dtype: torch.dtype, variant: str, axis: int, parts: Sequence[Extent], shape: Shape
) -> Case:
    def reference(*parts: torch.Tensor) -> torch.Tensor:
        return torch.cat(parts, axis)

    inputs = [Input((*shape[:axis], part, *shape[axis + 1 :]), dtype) for part in parts]
    return Case("concat", variant, inputs, shape, dtype, reference, attributes={"axis": axis})


def _indices(
    source: Shape, axes: list[int], count: Shape, variant: str
) -> tuple[list[Input], Shape]:
    """The index tensors of a gather or scatter, and the shape of what they pick."""
    inputs = []
    for extent in sized([source[axis] for axis in axes]):
        outside = [_OUTSIDE[variant](extent)] if variant in _OUTSIDE else []
        inputs.append(Input(count, torch.int64, among([*range(extent), *outside])))
    return inputs, (*count, *(size for axis, size in enumerate(source) if axis not in axes))


def _gather(dtype: torch.dtype, variant: str, source: Shape, axes: list[int], count: Shape) -> Case:
    def pick(x: torch.Tensor, *indices: torch.Tensor) -> torch.Tensor:
        return x.movedim(axes, list(range(len(axes))))[indices]

    indices, shape = _indices(source, axes, count, variant)
    inputs = [Input(source, dtype), *indices]
    reference = IndexError if variant in _OUTSIDE else pick
    return Case("gather", variant, inputs, shape, dtype, reference, attributes={"axes": axes})


def _scatter(
    combine: str, dtype: torch.dtype, variant: str, source: Shape, axes: list[int], count: Shape
) -> Case:
    def update(x: torch.Tensor, updates: torch.Tensor, *indices: torch.Tensor) -> torch.Tensor:
        result = x.clone()
        front = result.movedim(axes, list(range(len(axes))))
        rows = updates.reshape(indices[0].numel(), *front.shape[len(axes) :])
        for row, *place in zip(rows, *(index.flatten() for index in indices), strict=True):
            front[tuple(place)] = _COMBINE[combine](front[tuple(place)], row)
        return result

    indices, shape = _indices(source, axes, count, variant)
    # Sums and products of these are exact in every dtype.
    values = among([1, -1, 2, 1, -1, 1] if combine == "mul" else range(-9, 9))
    inputs = [Input(source, dtype, values), Input(shape, dtype, values), *indices]
    reference = IndexError if variant in _OUTSIDE else update
    attributes = {"axes": axes, "combine": combine}
    return Case(
        "scatter", f"{combine}-{variant}", inputs, source, dtype, reference, Scale.EXACT, attributes
    )


def _views() -> Iterator[Case]:
    yield from over_dtypes(_reshape, EVERY, [
        ("transposed", (6, 35), (7, 2, 15)),
        ("scalar", (1, 1), ()),
        ("empty", (0, 3), (3, 2, 0)),
        ("dynamic", ("s0", "s1"), ("s0*s1", 1)),
    ])  # fmt: skip
    yield from over_dtypes(_transpose, EVERY, [
        ("rotated", (3, 17, 5), [2, 0, 1]),
        ("large", (131, 257), [1, 0]),
        ("six-axes", (2, 3, 1, 4, 2, 5), [5, 1, 4, 0, 2, 3]),
        ("empty", (0, 3), [1, 0]),
        ("dynamic", ("s0", 3, "s1"), [2, 1, 0]),
    ])  # fmt: skip
    yield from over_dtypes(_broadcast, EVERY, [
        ("between", (3, 1, 5), [0, 1, 3], (3, 4, 2, 5)),
        ("scalar", (), [], (67,)),
        ("column", (17,), [0], (17, 33)),
        ("empty", (3,), [1], (0, 3)),
        ("dynamic", ("s1",), [1], ("s1", "s1")),
    ])  # fmt: skip
    yield from over_dtypes(_slice, EVERY, [
        ("stepped", (7, 67), (1, 3), [2, 3], (3, 21)),
        ("reversed", (5, 37), (4, 35), [-1, -2], (5, 18)),
        ("last", (5, 37), (4, 36), [1, 1], (1, 1)),
        ("empty", (5, 3), (2, 0), [1, 1], (0, 3)),
        ("dynamic", ("s0", "s1"), (0, "s1 - 2"), [1, -1], ("s0", "s1 - 2")),
    ])  # fmt: skip


def _joins() -> Iterator[Case]:
    yield from over_dtypes(_pad, EVERY, [
        ("around", (3, 17), (1, 2), [1, 1], (6, 22)),
        ("dilated", (3, 5), (0, 1), [2, 3], (5, 16)),
        ("empty", (0, 3), (1, 0), [1, 1], (2, 3)),
        ("dynamic", ("s0", "s1"), (0, 2), [1, 1], ("s0", "s1 + 3")),
    ])  # fmt: skip
    yield from over_dtypes(_concat, EVERY, [
        ("columns", 1, [17, 2], (3, 19)),
        ("many", 0, [1, 3, 0, 2, 1], (7, 5)),
        ("single", 1, [4], (3, 4, 2)),
        ("empty", 1, [2, 3], (0, 5)),
        ("dynamic", 1, ["s1", 3], ("s0", "s1 + 3")),
    ])  # fmt: skip
    lookups = [
        ("rows", (7, 19), [0], (2, 5)),
        ("two-axes", (4, 3, 5), [0, 2], (37,)),
        ("scalar", (3, 7), [1], ()),
        ("empty", (3, 7), [0], (0,)),
        ("dynamic", ("s0", 3), [0], ("s1",)),
        *((variant, (4, 3), [0], (67,)) for variant in _OUTSIDE),
    ]
    yield from over_dtypes(_gather, EVERY, lookups)
    yield from over_dtypes(partial(_scatter, "set"), EVERY, lookups)
    for combine in ("add", "mul", "max", "min"):
        yield from over_dtypes(partial(_scatter, combine), NUMBERS, lookups[:2])


def cases() -> Iterator[Case]:
    yield from _sources()
    yield from _views()
    yield from _joins()
