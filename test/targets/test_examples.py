"""The example targets run real models, with the rest on the host."""

import functools

import pytest
import torch
from torch import nn

from bench import models
from examples.targets.mlir_runner import MlirRunner
from examples.targets.npu import Npu
from harness import ROOT, TINY, compiled, matches_eager, placed, small_bert

each_transformer = pytest.mark.parametrize(
    "make",
    [
        functools.partial(small_bert, layers=1),
        pytest.param(functools.partial(models.build, models.minilm), marks=pytest.mark.full),
    ],
    ids=["small", "minilm"],
)


def run_on(target, make):
    model, args = make()
    return matches_eager(model, *(args if isinstance(args, tuple) else [args]), target=target)


@pytest.mark.parametrize(("name", "limit"), [("tiny.c", 150), ("npu.py", 50)])
def test_an_example_is_short(name, limit):
    assert len((ROOT / "examples/targets" / name).read_text().splitlines()) < limit


@each_transformer
def test_the_target_in_c_runs_a_transformer(make):
    report = run_on(TINY, make)
    assert "add" in placed(report, "device")
    assert any("it has only add, mul, tanh and matmul" in op.reason for op in report.ops)


@each_transformer
def test_the_target_in_python_runs_a_transformer(make):
    report = run_on(Npu(), make)
    assert "add" in placed(report, "device")
    assert any("it has no unit for that" in op.reason for op in report.ops)


@each_transformer
def test_stock_mlir_runs_a_transformer(make):
    report = run_on(MlirRunner(), make)
    assert (report.launches, placed(report, "host")) == (1, [])


def test_stock_mlir_runs_one_launch_on_several_shapes():
    model = nn.Sequential(nn.Linear(4, 3), nn.Softmax(-1))
    run = compiled(model, dynamic=True, target=MlirRunner(), strict=True)
    for rows in (2, 5):
        assert matches_eager(model, torch.randn(rows, 4), run=run).launches == 1
