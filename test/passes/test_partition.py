"""`fxmlir.partition`, on graphs from each of PyTorch's tracers."""

import copy
import pickle

import pytest
import torch
from comparison import calls_on
from torch import fx, nn
from torch.fx.experimental.proxy_tensor import make_fx

import fxmlir


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.scale = nn.Linear(4, 4), nn.Parameter(torch.randn(4))

    def forward(self, x, y):
        values, order = self.linear(x).sort()
        with fxmlir.annotate(placement="host", tag="mine"):
            y = y.tanh()
        y.mul_(self.scale)
        return {"sum": values * y, "order": order, "x": x}


def lacks_sort(node):
    return "sort" not in str(node.target) or "no sorting unit"


def children(split):
    return [name for name, _ in split.named_children()]


TRACERS = {
    "symbolic_trace": lambda model, args: fx.symbolic_trace(model),
    "make_fx": lambda model, args: make_fx(model)(*args),
    "export": lambda model, args: torch.export.export(model, args).module(),
}


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_split_has_the_values_marks_and_reasons(tracer):
    model, args = Model().eval(), (torch.randn(2, 4), torch.randn(2, 4))
    traced = TRACERS[tracer](model, args)
    code = traced.code
    split = fxmlir.partition(traced, lacks_sort)
    split.graph.lint()
    torch.testing.assert_close(split(*args), model(*args))
    assert traced.code == code
    assert sum(name.startswith("device_") for name in children(split)) == 2
    reasons = {node.name: node.meta["fxmlir.reason"] for node in calls_on(split, "host")}
    assert reasons["sort"] == "no sorting unit"
    assert reasons["tanh"] == "it is annotated for the host"
    assert not any("getitem" in node.name for node in calls_on(split, "device"))
    (tanh,) = [node for node in calls_on(split, "host") if node.name == "tanh"]
    assert tanh.meta["custom"]["fxmlir.tag"] == "mine"


def test_a_split_shares_weights_and_can_be_copied():
    model, args = Model().eval(), (torch.randn(2, 4), torch.randn(2, 4))
    split = fxmlir.partition(fx.symbolic_trace(model), lacks_sort)
    assert set(split.parameters()) == set(model.parameters())
    for twin in (copy.deepcopy(split), pickle.loads(pickle.dumps(split))):
        assert children(twin) == children(split)
        torch.testing.assert_close(twin(*args), model(*args))


def test_independent_calls_gather_into_one_submodule():
    def function(x):
        return [x.sort()[0] if step % 2 else x + step for step in range(6)]

    split = fxmlir.partition(fx.symbolic_trace(function), lacks_sort)
    assert children(split) == ["host_0", "device_0"]


def test_a_graph_without_calls_has_no_submodule():
    split = fxmlir.partition(fx.symbolic_trace(lambda x: x))
    assert (children(split), split(3)) == ([], 3)


def test_a_refused_request_for_the_device_is_an_error():
    def function(x):
        with fxmlir.annotate(placement="device"):
            return x.sort()

    with pytest.raises(fxmlir.Error, match=r"sort is annotated for the device.*no sorting unit"):
        fxmlir.partition(fx.symbolic_trace(function), lacks_sort)


def test_only_a_graph_module_is_taken():
    with pytest.raises(TypeError, match="takes a GraphModule, not Model"):
        fxmlir.partition(Model())
