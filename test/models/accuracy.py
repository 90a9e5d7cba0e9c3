"""What the tests of whole models share."""

import torch

from harness import compiled, explained


def error_of(actual, expected):
    """The largest error over the largest value."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    return ((actual.double() - expected.double()).abs().max() / expected.abs().max()).item()


def off_device(report):
    return {f"{op.name}: {op.reason}" for op in report.ops if op.placement == "host"}


@torch.no_grad
def check_whole(model, args, tolerance=1e-4, run=None):
    """The model is one launch, and matches eager."""
    actual, report = explained(compiled(model, strict=True) if run is None else run, *args)
    assert error_of(actual, model(*args)) <= tolerance
    assert (report.launches, off_device(report), report.graph_breaks) == (1, set(), [])
