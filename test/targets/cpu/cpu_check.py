"""Runs a function wholly on the cpu target, against eager."""

import torch
from torch.utils._pytree import tree_leaves

from harness import compiled, explained, placed

TOLERANCES = {torch.float64: 1e-12, torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}


def assert_near(actual, expected):
    """Largest error over largest value, with the same NaNs and infinities."""
    for got, wanted in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        finite = wanted[wanted.isfinite()].double().abs()
        scale = finite.max().item() if finite.numel() else 0
        limit = TOLERANCES.get(wanted.dtype, 0) * scale
        torch.testing.assert_close(got, wanted, rtol=0, atol=limit, equal_nan=True)


def check(function, *calls, **options):
    """Each of `calls` is a tuple of arguments. With several, sizes are symbolic."""
    torch._dynamo.reset()
    run = compiled(function, dynamic=len(calls) > 1, strict=True, **options)
    with torch.no_grad():
        for args in calls:
            actual, report = explained(run, *args)
            assert report.launches == 1 and not placed(report, "host")
            assert_near(actual, function(*args))
