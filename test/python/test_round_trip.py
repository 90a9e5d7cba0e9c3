"""`from_mlir(to_mlir(g), root)` gives `g` back, whichever tracer made it."""

import collections
import math
import operator
import sys

import pytest
import torch
from torch import fx, nn
from torch.fx.experimental.proxy_tensor import make_fx

import fxmlir
from fxmlir.internals.aot import aot_backend

Pair = collections.namedtuple("Pair", "first second")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(4, 6), nn.LayerNorm(6)
        self.register_buffer("shift", torch.ones(6))

    def forward(self, x):
        y = self.norm(self.linear(x)) + self.shift
        with fxmlir.annotate(placement="host", tag='a "b"\né', limits=[1, -math.inf]):
            best = y[..., 1:].topk(2, dim=1)[0]
        y.view(-1).mul_(2)
        whole = y.split(6, dim=1)[0]
        return best.to(torch.float64), whole.masked_fill(y > 0, -math.inf).reshape(x.size(0), 2, 3)


def captured(model, inputs, *, through_aot=False, **settings):
    """The first graph that reaches a backend, and its real inputs."""
    found = []

    def capture(graph_module):
        return lambda args: found.append((graph_module, list(args))) or graph_module(*args)

    def dynamo_backend(graph_module, example_inputs):
        return lambda *args: capture(graph_module)(args)

    torch.compiler.reset()
    backend = aot_backend(capture, capture) if through_aot else dynamo_backend
    torch.compile(model, backend=backend, fullgraph=True, **settings)(*inputs)
    return found[0]


def exported(model, inputs, **settings):
    program = torch.export.export(model, inputs, **settings)
    return program, [*model.parameters(), *model.buffers(), *inputs]


TRACERS = {
    "symbolic_trace": lambda model, inputs: (fx.symbolic_trace(model), inputs),
    "make_fx": lambda model, inputs: (make_fx(model)(*inputs), inputs),
    "dynamo": captured,
    "dynamic_dynamo": lambda model, inputs: captured(model, inputs, dynamic=True),
    "export": exported,
    "unlifted": lambda model, inputs: (torch.export.export(model, inputs).module(), inputs),
    "aot": lambda model, inputs: captured(model, inputs, through_aot=True),
    "dynamic_aot": lambda model, inputs: captured(model, inputs, through_aot=True, dynamic=True),
}


def listing(graph_module):
    """The nodes in order, but the placeholders first."""
    nodes = sorted(graph_module.graph.nodes, key=lambda node: node.op != "placeholder")
    return [
        (node.name, node.op, node.target, f"{node.args}{node.kwargs}", node.meta.get("custom", {}))
        for node in nodes
        if node.op != "output" and node.target is not operator.getitem
    ]


def round_trip(program, inputs, example_inputs=None):
    root = getattr(program, "graph_module", program)
    text = fxmlir.to_mlir(program, example_inputs)
    rebuilt = fxmlir.from_mlir(text, root)
    assert listing(rebuilt) == listing(root)
    assert len(rebuilt.graph.nodes) == len(root.graph.nodes)
    with torch.no_grad():
        torch.testing.assert_close(rebuilt(*inputs), root(*inputs), rtol=0, atol=0, equal_nan=True)
    return text, rebuilt


@pytest.mark.parametrize("tracer", TRACERS)
def test_graphs_come_back_the_same(tracer):
    program, inputs = TRACERS[tracer](Net(), (torch.randn(5, 4),))
    text, rebuilt = round_trip(program, inputs)
    assert "fx.annotate" in text
    assert fxmlir.to_mlir(rebuilt) == text


@pytest.mark.parametrize("tracer", ["symbolic_trace", "dynamo", "dynamic_dynamo"])
def test_example_inputs_give_types_and_bodies(tracer):
    program, inputs = TRACERS[tracer](Net(), (torch.randn(5, 4),))
    text, _ = round_trip(program, inputs, inputs)
    assert "x2xf64" in text
    assert "aten.native_layer_norm.default" in text


def identity(*args, **kwargs):
    return args, kwargs


ARGUMENTS = [
    *(0, -1, 2**63 - 1, -(2**63), 2**70, True, None, ..., 1e-05, 1e22, -0.0, 5e-324),
    *(math.inf, -math.inf, math.nan, complex(1, -2), "", 'q"\\\n\0é\ud800'),
    *(torch.bfloat16, torch.device("cuda:1"), torch.sparse_coo, torch.channels_last),
    *(torch.per_tensor_affine, [], [[1, None], []], (), (1,), {"a": [1], 2: ()}),
    *(slice(None, 2, None), range(1, 9, 2), torch.Size([2, 3]), Pair(1, [2])),
    torch.ops.aten.sin.default,
]


@pytest.mark.parametrize("value", ARGUMENTS, ids=ascii)
def test_every_kind_of_argument(value):
    graph = fx.Graph()
    x = graph.placeholder("x")
    graph.output(graph.call_function(identity, (value, [x, value], slice(x)), {"key": value}))
    module = fx.GraphModule({}, graph)
    rebuilt = fxmlir.from_mlir(fxmlir.to_mlir(module), module)
    assert listing(rebuilt) == listing(module)
    assert repr(rebuilt(3)) == repr(module(3))


@pytest.mark.parametrize(
    "shape", [lambda x: x, lambda x: (x,), lambda x: (), lambda x: None, lambda x: {"a": [x, 1]}]
)
def test_every_shape_of_output(shape):
    module = fx.symbolic_trace(shape)
    assert fxmlir.from_mlir(fxmlir.to_mlir(module), module)(7) == shape(7)


def test_defaults_and_callables_without_a_name():
    graph = fx.Graph()
    x, scale = graph.placeholder("x"), graph.placeholder("scale", default_value=3)
    graph.output(graph.call_function(lambda a, b: a * b, (x, scale)))
    _, rebuilt = round_trip(fx.GraphModule({}, graph), (torch.ones(2),))
    assert rebuilt(x=2, scale=5) == 10


def test_state_nodes_and_subgraphs():
    def run(x):
        with torch.no_grad(), torch.autocast("cpu", dtype=torch.bfloat16):
            y = x @ x
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), y

    text, _ = round_trip(*captured(run, (torch.ones(2, 2),)))
    assert text.count('fx.effect = "barrier"') == 4


def test_effect_tokens():
    double = fxmlir.opaque(lambda x: x * 2)
    text, _ = round_trip(*captured(lambda x: double(x) + 1, (torch.ones(2),), through_aot=True))
    assert "higher_order.with_effects" in text


def test_marks_made_by_pytorch_keep_their_keys():
    class Marked(nn.Module):
        def forward(self, x):
            with torch.fx.traceback.annotate({"placement": "host", "stage": 1}):
                return x.sin()

    text, _ = round_trip(*captured(Marked(), (torch.ones(2),)))
    assert 'fx.annotate {placement = "host", stage = 1' in text


def calling(call):
    return f"""fx.graph @f(%x: !fx.object) -> !fx.object {{
      %y = {call} : (!fx.object) -> !fx.object
      fx.output %y : !fx.object
    }}"""


def test_loading_imports_and_calls_nothing(tmp_path, monkeypatch):
    (tmp_path / "not_yet_loaded.py").write_text("def double(x): return 2 * x")
    monkeypatch.syspath_prepend(tmp_path)
    text = calling('fx.call_function "not_yet_loaded.double"(%x)')
    module = fxmlir.from_mlir(text, nn.Module())
    assert "not_yet_loaded.double" in fxmlir.to_mlir(module)
    assert "not_yet_loaded" not in sys.modules
    assert module(4) == 8
    del sys.modules["not_yet_loaded"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fx.graph @f(", "line 1: expected"),
        ("", "no public fx.graph"),
        (calling('fx.call_module "missing"(%x)'), "'missing', which the root does not have"),
        (calling('fx.call_method "a\\22) + (\\22"(%x)'), "has a quote"),
        (calling('fx.call_method "sin"(%x, "a b" = 1)'), "keyword 'a b'"),
        (calling('fx.call_method "to"(%x, dtype("load"))'), "no dtype named 'load'"),
        (calling('fx.call_method "to"(%x, unheard_of())'), "unheard_of"),
        (
            calling('fx.call_method "sin"(%x)').replace(
                "object)", 'object {fx.name = "a=f()"})', 1
            ),
            "input 'a=f",
        ),
    ],
)
def test_bad_ir_names_the_cause(text, message):
    with pytest.raises(fxmlir.Error, match=message):
        fxmlir.from_mlir(text, nn.Module())


def test_an_unknown_callable_is_named_when_it_runs():
    module = fxmlir.from_mlir(calling('fx.call_function "aten.no_such_op.default"(%x)'), None)
    with pytest.raises(fxmlir.Error, match=r"aten\.no_such_op\.default"):
        module(1)


def test_bad_example_inputs_name_the_cause():
    module = fx.symbolic_trace(Net())
    with pytest.raises(fxmlir.Error, match="takes 1 inputs, but got 0"):
        fxmlir.to_mlir(module, [])
    with pytest.raises(fxmlir.Error, match=r"linear.*fails on the example inputs"):
        fxmlir.to_mlir(module, [torch.ones(2, 3)])
    with pytest.raises(TypeError, match="not Net"):
        fxmlir.to_mlir(Net())
