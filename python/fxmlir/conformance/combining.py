"""Cases of the ops that combine elements, named ops among them."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from fxmlir.conformance.case import (
    EVERY,
    FLOATS,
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
    sized,
)

_SCANS: dict[str, Callable[..., torch.Tensor]] = {
    "add": torch.cumsum,
    "mul": torch.cumprod,
    "max": lambda x, axis: x.cummax(axis)[0],
    "min": lambda x, axis: x.cummin(axis)[0],
    "and": lambda x, axis: x.cummin(axis)[0],
    "or": lambda x, axis: x.cummax(axis)[0],
}


def _case(
    op: str, variant: str, inputs: list[Input], shape: Shape, reference: Any, **attributes: Any
) -> Case:
    dtype = torch.int64 if op == "argsort" else inputs[0].dtype
    if op in ("matmul", "conv") and dtype in (torch.float16, torch.bfloat16):
        dtype = torch.float32
    variant = f"{attributes['combine']}-{variant}" if "combine" in attributes else variant
    return Case(op, variant, inputs, shape, dtype, reference, Scale.LARGEST, attributes, False)


def _identity(combine: str, x: torch.Tensor) -> Any:
    if combine not in ("max", "min"):
        return combine in ("mul", "and")
    if x.is_floating_point():
        return math.inf if combine == "min" else -math.inf
    return getattr(torch.iinfo(x.dtype), "max" if combine == "min" else "min")


def _fold(combine: str, x: torch.Tensor, count: int) -> torch.Tensor:
    """Combines along the last `count` axes."""
    rows = F.pad(x[..., None].flatten(x.dim() - count), (1, 0), value=0)
    rows[..., 0] = _identity(combine, x)
    return _SCANS[combine](rows, -1)[..., -1]


def _terms(combine: str, dtype: torch.dtype, variant: str) -> Fill:
    """Values whose combination depends little on the order, and still on each of them."""
    if variant == "special":
        return among([1.0] * 40 + [2.0, math.inf, -math.inf, math.nan])
    if combine in ("and", "or"):
        return among([combine == "and"] * 30 + [combine == "or"])
    if combine == "mul":
        return among([1, -1, 1, -1, 1, -1, 2] + [0.5] * dtype.is_floating_point)
    return among(range(-3, 4)) if combine == "add" and dtype.itemsize == 2 else ordinary


def _reduce(combine: str, dtype: torch.dtype, variant: str, source: Shape, axes: list[int]) -> Case:
    def reference(x: torch.Tensor) -> torch.Tensor:
        return _fold(combine, x.movedim(axes, list(range(-len(axes), 0))), len(axes))

    x = Input(source, dtype, _terms(combine, dtype, variant), variant == "transposed")
    shape = tuple(size for axis, size in enumerate(source) if axis not in axes)
    return _case("reduce", variant, [x], shape, reference, axes=axes, combine=combine)


def _scan(combine: str, dtype: torch.dtype, variant: str, shape: Shape, axis: int) -> Case:
    inputs = [Input(shape, dtype, _terms(combine, dtype, variant))]
    return _case(
        "scan",
        variant,
        inputs,
        shape,
        lambda x: _SCANS[combine](x, axis),
        axis=axis,
        combine=combine,
    )


def _windows(
    x: torch.Tensor, outside: Any, shape: Shape, window: Any, sliding: dict[str, Any]
) -> torch.Tensor:
    """The last axes of `x` become `shape` positions, followed by the axes of a window."""
    first = x.dim() - len(window)
    axes = zip(sized(shape), window, *sliding.values(), strict=True)
    for axis, (count, size, stride, dilation, low) in enumerate(axes, first):
        places = torch.arange(count)[:, None] * stride + torch.arange(size) * dilation - low
        inside = (places >= 0) & (places < x.shape[axis])
        picked = x.movedim(axis, -1)[..., places * inside]
        x = torch.where(inside, picked, x.new_full((), outside)).movedim(-2, axis)
    return x


def _sliding(steps: list[tuple[int, int, int]]) -> dict[str, list[int]]:
    names = ("strides", "dilations", "low")
    return {name: [step[index] for step in steps] for index, name in enumerate(names)}


def _window_reduce(
    combine: str,
    dtype: torch.dtype,
    variant: str,
    source: Shape,
    window: list[int],
    steps: Any,
    shape: Shape,
) -> Case:
    def reference(x: torch.Tensor) -> torch.Tensor:
        windows = _windows(x, _identity(combine, x), shape, window, _sliding(steps))
        return _fold(combine, windows, len(window))

    inputs = [Input(source, dtype, _terms(combine, dtype, variant))]
    attributes = {"window": window, "combine": combine, **_sliding(steps)}
    return _case("window_reduce", variant, inputs, shape, reference, **attributes)


def _argsort(dtype: torch.dtype, variant: str, shape: Shape, axis: int, descending: bool) -> Case:
    def with_ties(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        return edges(dtype)[torch.randint(len(edges(dtype)), shape)]

    reference = partial(torch.argsort, dim=axis, descending=descending, stable=True)
    inputs = [Input(shape, dtype, with_ties)]
    return _case("argsort", variant, inputs, shape, reference, axis=axis, descending=descending)


def _matmul(dtype: torch.dtype, variant: str, left: Shape, columns: int | str) -> Case:
    is_weight = variant in ("weight", "row")
    fill = _terms("add", dtype, variant) if variant == "special" else ordinary
    inputs = [
        Input(left, dtype, fill, is_transposed=variant == "transposed"),
        Input((*left[:-2], left[-1], columns), dtype, ordinary, is_weight, is_weight),
    ]
    return _case("matmul", variant, inputs, (*left[:-1], columns), torch.matmul)


def _conv(
    dtype: torch.dtype, variant: str, source: Shape, weight: Any, steps: Any, shape: Shape
) -> Case:
    groups = sized(source)[1] // weight[1]

    def reference(x: torch.Tensor, w: torch.Tensor) -> Any:
        windows = _windows(x, 0, shape[2:], weight[2:], _sliding(steps)).flatten(-len(steps))
        patches = windows.flatten(2, -2).unflatten(1, (groups, -1)).transpose(3, 4).flatten(2, 3)
        return (w.flatten(1).unflatten(0, (groups, -1)) @ patches).reshape(sized(shape))

    inputs = [Input(source, dtype), Input(weight, dtype, is_weight=True)]
    return _case("conv", variant, inputs, shape, reference, groups=groups, **_sliding(steps))


def _reductions() -> Iterator[Case]:
    whole, pooled = (1, 1, 0), (2, 1, 1)  # The stride, dilation and low side of an axis.
    for combine in _SCANS:
        dtypes = (torch.bool,) if combine in ("and", "or") else NUMBERS
        is_swept = combine in ("add", "max")
        special = [] if len(dtypes) == 1 else [("special", (17, 19), [1])]
        rows: Any = [("rows", (3, 37), [1]), ("no-elements", (3, 0), [1]), *special] + is_swept * [
            ("columns", (67, 19), [0]),
            ("transposed", (3, 5, 2, 7), [0, 2]),
            ("all", (5, 3, 7), [0, 1, 2]),
            ("no-axes", (5,), []),
            ("long", (2, 70001), [1]),
            ("empty", (0, 3), [1]),
            ("dynamic", ("s0", "s1"), [1]),
        ]
        yield from over_dtypes(partial(_reduce, combine), dtypes, rows)
        rows = [("rows", (3, 37), 1)] + is_swept * [
            ("special", (17, 19), 1),
            ("middle", (2, 67, 19), 1),
            ("empty", (3, 0), 1),
            ("dynamic", ("s0", "s1"), 0),
        ]
        yield from over_dtypes(partial(_scan, combine), dtypes, rows)
        rows = [("pool", (2, 7, 9), [1, 3, 3], [whole, pooled, pooled], (2, 4, 5))] + is_swept * [
            ("special", (17, 19), [1, 2], [whole, (1, 3, 0)], (17, 16)),
            ("overhanging", (5,), [2], [(2, 1, 3)], (6,)),
            ("wide", (9, 11), [8, 9], [whole, whole], (2, 3)),
            ("dynamic", ("s0", "s1"), [1, 3], [whole, whole], ("s0", "s1 - 2")),
        ]
        yield from over_dtypes(partial(_window_reduce, combine), dtypes, rows)
    yield from over_dtypes(_argsort, EVERY, [
        ("rows", (3, 67), 1, False),
        ("descending", (2, 37, 3), 1, True),
        ("long", (5001,), 0, True),
        ("single", (3, 1), 1, False),
        ("empty", (3, 0), 1, False),
        ("dynamic", ("s0", "s1"), 1, False),
    ])  # fmt: skip


def _products() -> Iterator[Case]:
    yield from over_dtypes(_matmul, NUMBERS, [
        ("odd", (7, 19), 35),
        ("weight", (33, 67), 50),
        ("transposed", (19, 5), 3),
        ("row", (1, 131), 67),
        ("column", (67, 131), 1),
        ("dot", (1, 1031), 1),
        ("outer", (5, 1), 19),
        ("batched", (2, 3, 5, 17), 9),
        ("large", (131, 521), 257),
        ("special", (17, 19), 3),
        ("no-depth", (3, 0), 5),
        ("empty", (0, 3), 5),
        ("dynamic", (2, "s0", "s1"), "s1 + 3"),
        *((f"{m}x4x{n}", (m, 4), n) for m in (2, 3, 5, 8, 13) for n in (3, 17)),
    ])  # fmt: skip
    same, halved, valid = (1, 1, 1), (2, 1, 1), (1, 1, 0)
    yield from over_dtypes(_conv, NUMBERS, [
        ("padded", (2, 3, 7, 9), (5, 3, 3, 3), [same, same], (2, 5, 7, 9)),
        ("wide", (1, 33, 14, 15), (35, 33, 3, 3), [same, same], (1, 35, 14, 15)),
        ("strided", (1, 3, 11, 8), (4, 3, 3, 2), [halved, (3, 2, 0)], (1, 4, 6, 3)),
        ("pointwise", (1, 19, 5, 7), (17, 19, 1, 1), [valid, valid], (1, 17, 5, 7)),
        ("grouped", (2, 6, 5, 5), (4, 3, 3, 3), [valid, same], (2, 4, 3, 5)),
        ("depthwise", (1, 5, 9, 19), (10, 1, 3, 3), [halved, same], (1, 10, 5, 19)),
        ("1d", (2, 3, 37), (2, 3, 5), [(1, 2, 4)], (2, 2, 37)),
        ("3d", (1, 2, 4, 5, 6), (3, 2, 2, 3, 1), [valid, same, valid], (1, 3, 3, 5, 6)),
        ("empty", (0, 3, 5), (2, 3, 3), [same], (0, 2, 5)),
        ("dynamic", ("s0", 3, "s1"), (2, 3, 3), [valid], ("s0", 2, "s1 - 2")),
    ])  # fmt: skip


def _softmax(dtype: torch.dtype, variant: str, shape: Shape, axis: int) -> Case:
    fill = among([1e4, 9999.0, -1e4, -math.inf]) if variant == "extreme" else ordinary
    inputs = [Input(shape, dtype, fill)]
    return _case("softmax", variant, inputs, shape, lambda x: x.softmax(axis), axis=axis)


def _norm(op: str, dtype: torch.dtype, variant: str, shape: Shape, count: int) -> Case:
    def reference(x: torch.Tensor, *affine: torch.Tensor) -> Any:
        return getattr(F, op)(x, affine[0].shape, *affine, eps=0.01)

    fill = among([99, 100, 102.5]) if variant == "offset" else ordinary
    affine = [Input(shape[-count:], dtype, is_weight=True)] * (1 + (op == "layer_norm"))
    return _case(op, variant, [Input(shape, dtype, fill), *affine], shape, reference, epsilon=0.01)


def _batch_norm(dtype: torch.dtype, variant: str, shape: Shape) -> Case:
    vector, variance = (Input(shape[1:2], dtype, fill) for fill in (ordinary, among([0, 0.5, 3])))
    inputs = [Input(shape, dtype), vector, variance, vector, vector]
    return _case(
        "batch_norm", variant, inputs, shape, partial(F.batch_norm, eps=0.01), epsilon=0.01
    )


def _attention(dtype: torch.dtype, variant: str, query: Shape, key: Shape, width: int) -> Case:
    causal = variant in ("causal", "long")

    def reference(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, mask: Any = 0) -> Any:
        k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
        scores = 0.3 * q @ k.mT + mask
        if causal:
            scores = scores.masked_fill(torch.ones_like(scores).triu(1).bool(), -math.inf)
        return scores.softmax(-1).nan_to_num(0) @ v

    inputs = [Input(shape, dtype) for shape in (query, key, (*key[:3], width))]
    if variant == "masked":  # With so few keys, some queries see none.
        inputs.append(Input((*query[:3], key[2]), dtype, among([0, 1.5, -math.inf, -math.inf])))
    shape = (*query[:3], width)
    return _case("attention", variant, inputs, shape, reference, scale=0.3, causal=causal)


def _named() -> Iterator[Case]:
    rows = [("rows", (3, 67), 1), ("empty", (0, 3), 1), ("dynamic", ("s0", "s1"), 1)]
    more = [("middle", (2, 19, 5), 1), ("extreme", (5, 19), 1), ("single", (3, 1), 1)]
    yield from over_dtypes(_softmax, FLOATS, rows + more)
    more = [("two-axes", (2, 3, 5, 7), 2), ("offset", (3, 67), 1)]
    for op in ("layer_norm", "rms_norm"):
        yield from over_dtypes(partial(_norm, op), FLOATS, rows + more)
    yield from over_dtypes(_batch_norm, FLOATS, [
        ("images", (2, 3, 5, 7)),
        ("vectors", (5, 19)),
        ("dynamic", ("s0", 3, "s1")),
    ])  # fmt: skip
    yield from over_dtypes(_attention, FLOATS, [
        ("odd", (2, 3, 7, 5), (2, 3, 19, 5), 9),
        ("causal", (1, 2, 19, 8), (1, 2, 23, 8), 8),
        ("grouped", (1, 6, 5, 16), (1, 2, 7, 16), 16),
        ("masked", (2, 2, 17, 4), (2, 2, 3, 4), 4),
        ("one-query", (1, 2, 1, 16), (1, 2, 37, 16), 16),
        ("long", (1, 1, 301, 8), (1, 1, 301, 8), 8),
        ("dynamic", (1, 2, "s0", 8), (1, 2, "s1", 8), 8),
    ])  # fmt: skip


def cases() -> Iterator[Case]:
    yield from _reductions()
    yield from _products()
    yield from _named()
