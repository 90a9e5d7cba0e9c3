"""`find_mismatch` names a planted fault."""

import pytest
import torch
from torch import nn

import fxmlir
from harness import TINY, small_bert


class OneUnit(fxmlir.Target):
    """Runs each launch of its one op with `kernel`."""

    def __init__(self, name, kernel, patterns=None):
        self.name, self.kernel, self.patterns = name, kernel, patterns or {}

    def accepts(self, op):
        return op.name == self.name

    def compile(self, launch):
        (op,) = launch.ops
        order = [launch.inputs.index(value) for value in op.inputs]
        return lambda *inputs: [self.kernel(*(inputs[index] for index in order))]


def test_a_right_target_has_no_mismatch():
    assert fxmlir.find_mismatch(*small_bert(layers=1), options={"target": TINY}) is None


@pytest.mark.parametrize(
    "size", [{}, pytest.param({"layers": 6, "width": 384}, marks=pytest.mark.full)]
)
def test_a_wrong_op_is_named_with_its_line_and_module(size):
    target = OneUnit("aten.gelu.default", torch.relu)
    found = fxmlir.find_mismatch(*small_bert(**size), options={"target": target})
    assert found.name == "aten.gelu.default"
    assert "activations.py:" in found.source
    assert "layer.0.intermediate" in found.module
    assert str(found).startswith(f"aten.gelu.default at {found.source} in {found.module} is off by")


def test_a_fault_that_only_a_fused_chain_has_is_found():
    model = nn.Sequential(nn.Tanh(), nn.Linear(4, 4), nn.ReLU(), nn.Sigmoid())
    chain = {"fused": ["aten.addmm", "aten.relu"]}
    target = OneUnit("fused", lambda bias, x, weight: (x @ weight).relu(), chain)
    found = fxmlir.find_mismatch(model, torch.randn(3, 4), options={"target": target})
    assert (found.name, found.module) == ("aten.relu.default", "2")


def test_a_lost_nan_after_a_graph_break_is_found_and_inputs_are_written_once():
    def function(x):
        x.sub_(torch.rand(3))
        torch._dynamo.graph_break()
        return x.sqrt()

    x = torch.tensor([-2.0, 4, 9])
    target = OneUnit("device.sqrt", lambda x: x.abs().sqrt())
    found = fxmlir.find_mismatch(function, x, options={"target": target})
    assert (found.name, found.error) == ("aten.sqrt.default", torch.inf)
    torch.manual_seed(0)
    assert torch.equal(x, torch.tensor([-2.0, 4, 9]) - torch.rand(3))


def test_a_model_without_a_graph_is_an_error():
    with pytest.raises(fxmlir.Error, match="captured no graph"):
        fxmlir.find_mismatch(lambda x: x, torch.ones(1))
