"""Tensors that lie across a kernel's vectors, and scatters that threads share."""

import random

import pytest
import torch
from cpu_check import check


def scrambled(draw, shape, dtype):
    """Its axes lie in a random order, and one may have gaps."""
    order = draw.sample(range(len(shape)), len(shape))
    spaced = draw.randrange(2 * len(shape))
    stored = [shape[axis] + 3 * (axis == spaced) for axis in order]
    x = torch.randn(stored).to(dtype).permute([order.index(axis) for axis in range(len(shape))])
    return x[tuple(map(slice, shape))]


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(4, 40))]
)
def test_operands_in_any_order(seed):
    def combine(pairs):
        return [(x + y, x.contiguous(), torch.cat([x, y, x], -1)) for x, y in pairs]

    draw, pairs = random.Random(seed), []
    for _ in range(4):
        shape = [draw.choice([1, 3, 7, 9, 67, 130]) for _ in range(3)] + [draw.choice([8, 13])]
        dtype = draw.choice([torch.float32, torch.float32, torch.float64, torch.bfloat16])
        pairs.append((scrambled(draw, shape, dtype), scrambled(draw, shape, dtype)))
    check(combine, (pairs,))


def test_one_compile_transposes_any_size():
    sizes = [(3, 70, 131), (2, 2, 5), (4, 129, 3)]
    check(lambda x: (x.mT.contiguous(), x[:, 2:].mT.clone()), *((torch.randn(s),) for s in sizes))


def test_updates_that_meet_keep_their_order(thread_count):
    thread_count(3)

    def write(x, index, updates):
        return (
            x.scatter_add(1, index, updates),
            x.scatter_add(0, index, updates),
            x.scatter(2, index, updates),
            x.index_add(1, index[0, :, 0], updates),
        )

    x, updates = torch.randint(99, (2, 60, 50, 40))
    check(write, (x, torch.randint(4, x.shape), updates))


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 20))]
)
def test_scatters_and_scans_keep_their_order_in_any_layout(seed):
    def write(x, index, rows):
        first = torch.zeros(x.shape).index_add(axis, rows, x)
        second = first.scatter(axis, index, x)
        third = second.index_add(axis, rows, second.flip(axis)).index_add(axis, rows, x)
        return (second + third).flatten(0, 1).cumsum(axis % 2) + 1, x.cumsum(axis) + 1

    draw = random.Random(seed)
    shape, axis = [draw.choice([3, 9, 20, 33]) for _ in range(3)], draw.randrange(3)
    index = scrambled(draw, shape, torch.int64).clamp_(0, 2)
    check(write, (scrambled(draw, shape, torch.float32), index, torch.randint(3, (shape[axis],))))


@pytest.mark.parametrize("kernel", [1, 3])
def test_an_epilogue_reads_tensors_that_lie_both_ways(kernel):
    first, second = (torch.nn.Conv2d(64, 64, n, padding=n // 2) for n in (1, kernel))

    def block(x, gate):
        y = first(x)
        return first(second(y) * gate + y) + second(gate) * x * gate

    x, gate = torch.randn(2, 2, 64, 20, 21)
    check(block, (x, gate))
    check(block, (x.contiguous(memory_format=torch.channels_last), gate))


@pytest.mark.parametrize("dtype", [torch.float64, torch.int64, torch.float32])
def test_padding_of_short_rows_is_zero_in_every_register(dtype):
    # Rows of these lengths end at or near the end of a register, and their padding is in the next.
    images = [(100 * torch.randn(2, 6, 7, 8, length)).to(dtype) for length in (2, 4, 7, 8)]
    pads = [(0, 1, 2, 2, 1, 1), (1, 1, 2, 2, 1, 1)]
    check(lambda xs: [torch.nn.functional.pad(x, pad) for x in xs for pad in pads], (images,))
