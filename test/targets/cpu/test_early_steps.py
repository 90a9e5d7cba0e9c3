"""Small steps that need only inputs run beside the step before them."""

import pytest
import torch
from cpu_check import assert_near, check

from harness import compiled


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_they_share_no_memory_with_that_step(threads, thread_count):
    def layers(x, weight, variances):
        for variance in variances:
            scale = variance.rsqrt()
            x = (x @ weight).tanh() * scale + scale.flip(0).sin()
        return x

    thread_count(threads)
    arguments = torch.randn(300, 96), torch.randn(96, 96) / 20, list(torch.rand(8, 96) + 1)
    check(layers, arguments)


def test_they_wait_for_an_input_that_is_updated_in_place(thread_count):
    def update(table, index, rows, x):
        table.index_add_(1, index, rows)
        return x * table[-1].rsqrt()

    thread_count(2)
    table, index, rows = torch.ones(4096, 64), torch.arange(0, 64, 2), torch.rand(4096, 32)
    expected, x, run = table.clone(), torch.randn(500, 64), compiled(update, strict=True)
    for _ in range(20):
        assert_near(run(table, index, rows, x), update(expected, index, rows, x))
