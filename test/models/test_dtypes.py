"""Whole models in other dtypes, and under autocast."""

import pytest
import torch
from accuracy import check_whole, error_of, off_device
from test_architectures import SMALL
from test_training import convolutional, losses_of, transformer

from bench import models
from harness import compiled, explained, full

# A few units of the last place: eager rounds after each op, and a launch only where it must.
TOLERANCES = {torch.float64: 1e-12, torch.float16: 5e-3, torch.bfloat16: 4e-2}
FAMILIES = [
    "mlp",
    *map(full, ["llama", "resnet", "vit"]),
]


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("name", FAMILIES)
def test_a_converted_model(name, dtype):
    model, (x,) = models.build(SMALL[name])
    # Llama's norms and rotations are in f32 whatever its dtype.
    tolerance = max(TOLERANCES[dtype], 1e-5 if name == "llama" else 0)
    check_whole(model.to(dtype), (x.to(dtype) if x.is_floating_point() else x,), tolerance)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", FAMILIES)
def test_autocast(name, dtype):
    model, args = models.build(SMALL[name])
    with torch.autocast("cpu", dtype):
        check_whole(model, args, TOLERANCES[dtype])


@pytest.mark.full
@pytest.mark.parametrize("make", [transformer, convolutional])
def test_training_under_autocast(make):
    def losses(wrap):
        torch.manual_seed(0)
        model, batches = make()
        return losses_of(model, batches, torch.autocast("cpu", torch.bfloat16)(wrap(model)))

    actual, report = explained(losses, lambda model: compiled(model, strict=True))
    assert error_of(actual, losses(lambda model: model)) < TOLERANCES[torch.bfloat16]
    assert not off_device(report)
