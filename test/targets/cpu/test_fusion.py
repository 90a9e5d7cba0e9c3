"""Random programs of views, elementwise ops, reductions and products, which fuse in many ways."""

import random

import pytest
import torch
from cpu_check import check
from torch.nn import functional

from harness import compiled

EXTENTS = [2, 3, 4, 6, 8, 12, 17, 32, 40]


def random_op(draw, x):
    """Returns a function of two tensors that have the shape of `x`."""
    axis, other = draw.randrange(x.dim()), draw.randrange(x.dim())
    start, step = draw.randrange(2), draw.choice([1, 2, 3, 5])
    weight = torch.randn(draw.choice(EXTENTS), x.shape[-1]) / x.shape[-1] ** 0.5
    positions = torch.randint(2, (5,))
    return draw.choice(
        [
            lambda a, b: a + b,
            lambda a, b: a * b.sigmoid(),
            lambda a, b: torch.maximum(a, b.tanh()),
            lambda a, _: a.transpose(axis, other),
            lambda a, _: a.flip(axis),
            lambda a, _: a.roll(step, axis),
            lambda a, _: a.movedim(axis, 0)[start::step] if x.shape[axis] > 6 else a,
            lambda a, _: a.flatten(0, 1) if a.dim() > 2 else torch.stack([a, -a], axis),
            lambda a, _: a.reshape(a.shape[::-1]),
            lambda a, _: functional.pad(a, (start, step), value=start),
            lambda a, b: torch.cat([a, b, a][start:], axis),
            lambda a, _: a.index_select(axis, positions),
            lambda a, b: a.index_add(axis, positions, b.index_select(axis, positions)),
            lambda a, b: a - b.mean(axis, keepdim=True),
            lambda a, _: a.amax(axis) if a.dim() > 2 else a.sum(axis, keepdim=True) / 9 + a,
            lambda a, _: a.softmax(axis) * 3,
            lambda a, _: a.cumsum(axis) / 4,
            lambda a, _: a.sort(axis).values,
            lambda a, _: a * (a.square().mean(axis, keepdim=True) + 1).rsqrt(),
            lambda a, _: functional.linear(a, weight),
            lambda a, b: a @ b.mT / x.shape[-1] ** 0.5,
            lambda a, _: functional.avg_pool1d(a, 3, 1, 1) if a.dim() < 4 else a,
        ]
    )


def random_program(draw, x):
    values, steps = [x], []
    while len(steps) < 14:
        first = draw.randrange(max(0, len(values) - 3), len(values))
        second = draw.choice([i for i, v in enumerate(values) if v.shape == values[first].shape])
        op = random_op(draw, values[first])
        if (value := op(values[first], values[second])).numel() < 200_000:
            values.append(value)
            steps.append((op, first, second))

    def program(x):
        values = [x]
        for op, first, second in steps:
            values.append(op(values[first], values[second]))
        return [value + 1 for value in values[-3:]]

    return program


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(12, 400))]
)
def test_a_random_program_matches_eager(seed):
    draw = random.Random(seed)
    x = torch.randn([draw.choice(EXTENTS) for _ in range(draw.randint(2, 4))])
    check(random_program(draw, x), (x,))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_scan_rounds_only_what_it_stores(dtype, axis):
    x = torch.ones(37, 37, dtype=dtype)
    large = 4 / torch.finfo(dtype).eps
    x.select(axis, 0).fill_(large)
    x.select(axis, -1).fill_(-large)
    run = compiled(lambda x: x.cumsum(axis), strict=True)
    assert torch.equal(run(x), x.cumsum(axis))
