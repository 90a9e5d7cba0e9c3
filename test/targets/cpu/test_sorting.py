"""Sorts, and the selections that sort only a part of each row."""

import pytest
import torch
from cpu_check import check


def rows_of(dtype, length):
    """Spread out, crowded with ties, ascending, constant, and at the ends of the range."""
    wide = torch.randint(-(2**63), 2**63 - 1, (length,))
    if dtype.is_floating_point:
        ends = torch.tensor([0.0, -0.0, torch.inf, -torch.inf, torch.nan, -torch.nan, 1e-42])
        wide = torch.randn(length) * 10.0 ** torch.randint(-30, 30, (length,))
    else:
        ends = torch.tensor([torch.iinfo(dtype).min, torch.iinfo(dtype).max, 0, 1])
    few, ramp = torch.randint(5, (length,)), torch.arange(length)
    rows = [wide, few, ramp, few * 0, ends[torch.randint(len(ends), (length,))]]
    return torch.stack([row.to(dtype) for row in rows])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64, torch.uint8], ids=str)
def test_a_sort_and_each_slice_of_it(dtype):
    def order(x):
        length = x.shape[1]
        # Each slice has a sort of its own.
        parts = [
            slice(None),
            slice(1),
            slice(9),
            slice(length // 2, length // 2 + 3),
            slice(-4, None),
        ]
        return [
            x.roll(i, 1).argsort(stable=True, descending=i % 2 == 1)[:, part]
            for i, part in enumerate(parts * 2)
        ]

    check(order, *((rows_of(dtype, length),) for length in (40, 33, 300, 9001)))


def test_selections_along_any_axis():
    def select(x):
        return (
            x.topk(70, 0),
            x.topk(3, 1, largest=False),
            x.kthvalue(150, 0),
            x.median(0),
            x.median(),
        )

    x = torch.randperm(401 * 50).view(401, 50).float()
    check(select, (x,))
    x[[7, 300, 9], [0, 0, 4]] = torch.nan
    check(lambda x: (x.median(0), x.median(), x.nanmedian(0)), (x,))
