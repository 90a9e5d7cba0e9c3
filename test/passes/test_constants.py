"""Which calls run once, as `torch.compile` shows it."""

import pytest
import torch
from torch import nn

import fxmlir
from harness import compiled, explained, matches_eager, placed

constant = fxmlir.annotate(placement="constant")


class Scaled(nn.Module):
    def __init__(self, compute):
        super().__init__()
        self.weight, self.compute = nn.Parameter(torch.randn(4, 4)), compute

    def forward(self, image):
        return image.sin() @ self.compute(self.weight, image)


def test_a_call_that_the_device_lacks_does_not_split_the_graph():
    model = Scaled(lambda weight, x: torch.linalg.matrix_exp(weight))
    report = matches_eager(model, torch.randn(2, 4), strict=True)
    assert (placed(report, "constant"), report.launches) == (["linalg_matrix_exp"], 1)


def test_a_marked_call_runs_once_until_its_weight_changes():
    model = Scaled(lambda weight, x: constant(torch.cosh)(weight))
    run, x = compiled(model), torch.randn(2, 4)

    def count_runs():
        with torch.no_grad(), torch.profiler.profile() as profile:
            run(x)
        return sum(event.name == "aten::cosh" for event in profile.events())

    assert placed(matches_eager(model, x, run=run), "constant") == ["cosh"]
    assert count_runs() == 0
    model.weight.data[0, 0] += 1
    assert (count_runs(), count_runs()) == (1, 0)


def test_a_marked_call_that_reads_an_input_names_it():
    model = Scaled(lambda weight, x: constant(torch.mul)(weight, x[0]))
    with torch.no_grad(), pytest.raises(Exception, match="depends on the input 'image'"):
        compiled(model)(torch.randn(2, 4))


def test_in_a_backward_graph_the_mark_means_host():
    model, x = Scaled(lambda weight, x: constant(torch.cosh)(weight)), torch.randn(2, 4)
    run = compiled(model)
    gradient, report = explained(lambda: torch.autograd.grad(run(x).sum(), model.weight))
    torch.testing.assert_close(gradient, torch.autograd.grad(model(x).sum(), model.weight))
    assert "mul" in placed(report, "host")
    assert not {"cosh", "sinh"} & set(placed(report, "device"))


def test_on_symbolic_sizes_the_mark_means_host():
    def function(x):
        with constant:
            steps = torch.arange(x.shape[0]).cos()
        return x * steps

    run = compiled(function, dynamic=True)
    for size in (3, 5):
        report = matches_eager(function, torch.randn(size), run=run)
        assert placed(report, "host") == ["arange", "cos"]


def test_after_a_graph_break_the_mark_means_host():
    def function(x):
        with constant:
            steps = torch.arange(4.0)
            torch._dynamo.graph_break()
            steps = steps.cos()
        return x * steps

    assert placed(matches_eager(function, torch.randn(4)), "host") == ["arange", "cos"]
