"""Rows that an index picks are fetched some steps ahead, and threads add wide ones in strips."""

import pytest
import torch
from cpu_check import check
from torch.nn import functional

FUNCTIONS = {
    "gather": lambda table, index: table[index] * 2,
    "index of an index": lambda table, index: table[index[index % len(index)]],
    "padded": lambda table, index: functional.pad(table[index], (0, 0, 2, 11)) + 1,
    "scatter": lambda table, index: table.index_add(0, index, table[index.flip(0)]),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_few_and_many_rows_match_eager(name):
    sizes = [(3, 70), (9, 5), (100, 200), (300, 777)]
    calls = [(torch.randn(13, width), torch.randint(13, (count,))) for count, width in sizes]
    check(FUNCTIONS[name], *calls)
