"""Marks and `host` patterns, from `torch.compile` to where each op runs."""

import warnings

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import fxmlir
from harness import compiled, explained, matches_eager, placed

on_host = fxmlir.annotate(placement="host")


class Wave(nn.Module):
    def forward(self, x):
        return x.sin()


class Broken(nn.Module):
    def __init__(self):
        super().__init__()
        self.wave = Wave()

    def forward(self, x):
        x = x.tanh()
        torch._dynamo.graph_break()
        return self.wave(x).cos()


class Stack(nn.Module):
    def __init__(self, layer, count):
        super().__init__()
        self.layers = nn.ModuleList(layer() for _ in range(count))

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x


def test_a_region_holds_every_piece_of_a_composite_op():
    def run(x, weight):
        with on_host:
            y = nn.functional.linear(x * 3, weight)
        return y - 1

    report = matches_eager(run, torch.randn(2, 5, 3), torch.randn(4, 3), strict=True)
    assert placed(report, "device") == ["sub"]
    assert {"mul", "mm"} <= set(placed(report, "host"))


def test_the_write_to_an_input_keeps_its_mark():
    def run(x, y):
        with on_host:
            x.mul_(2)
        y.add_(x)

    x, y = torch.ones(3), torch.ones(3)
    _, report = explained(compiled(run), x, y)
    assert (x.tolist(), y.tolist()) == ([2] * 3, [3] * 3)
    assert placed(report, "host") == ["mul", "copy_"]
    assert placed(report, "device") == ["add", "copy_"]


def test_the_backward_of_a_region_stays_in_it():
    def run(x):
        y = x * 3
        with fxmlir.annotate(placement="host", stream=1):
            z = y.sin() * y
        return z.sum()

    x = torch.randn(4, requires_grad=True)
    loss = compiled(run)(x)
    (gradient,), report = explained(torch.autograd.grad, loss, x)
    torch.testing.assert_close(gradient, torch.autograd.grad(run(x), x)[0])
    assert placed(report, "device") == ["expand", "mul"]
    assert {"cos", "add"} <= set(placed(report, "host"))
    assert all(op.hints == {"stream": 1} for op in report.ops if op.placement == "host")


def test_a_float_that_varies_keeps_its_mark():
    def run(x, scale):
        with on_host:
            x = x * scale
        return x.sin()

    run_compiled = compiled(run)
    for scale in (0.5, 1.5, 2.5):
        report = matches_eager(run, torch.ones(3), scale, run=run_compiled)
        assert placed(report, "device") == ["sin"]


def test_hints_are_typed_and_split_nothing():
    hints = {"stream": 1, "ratio": 0.5, "fast": True, "tag": 'é"<b>\n', "tiles": [4, [8]]}

    def run(x):
        with fxmlir.annotate(**hints):
            y = x.sin()
        return y.cos()

    report = matches_eager(run, torch.ones(3), strict=True)
    assert report.launches == 1
    assert [repr(sorted(op.hints.items())) for op in report.ops] == [
        repr(sorted(hints.items())),
        "[]",
    ]


def test_a_mark_made_by_pytorch_is_honoured():
    def run(x):
        with torch.fx.traceback.annotate({"placement": "host"}):
            y = x.sin()
        return y.cos()

    report = matches_eager(run, torch.ones(3))
    assert (placed(report, "host"), placed(report, "device")) == (["sin"], ["cos"])


def test_a_refused_request_for_the_device_names_the_line():
    def run(x):
        with fxmlir.annotate(placement="device"):
            return torch.linalg.eigvalsh(x)

    with pytest.raises(Exception, match=r"test_placement.py:\d+.*aten._linalg_eigh"):
        compiled(run)(torch.eye(2))


def test_a_misspelt_placement_in_compiled_code_is_named():
    def run(x):
        with fxmlir.annotate(placement="hots"):
            return x.sin()

    with pytest.raises(Exception, match="unknown placement 'hots'"):
        compiled(run)(torch.ones(2))


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("aten.sin*", ["layers.0", "layers.1", "layers.2"]),
        ("layers.1", ["layers.1"]),
        ("*.Wave", ["layers.0", "layers.1", "layers.2"]),
        ("test_placement.Stack", ["layers.0", "layers.1", "layers.2"]),
    ],
)
def test_patterns_name_ops_paths_and_classes(pattern, expected):
    report = matches_eager(Stack(Wave, 3), torch.ones(2), host=[pattern], strict=True)
    assert [op.module for op in report.ops if op.placement == "host"] == expected
    assert all(pattern in op.reason for op in report.ops if op.placement == "host")


@pytest.mark.parametrize(
    ("pattern", "on_the_host", "launches"),
    [
        ("*.Broken", ["tanh", "sin", "cos"], 0),
        ("layers.7", ["tanh", "sin", "cos"], 22),
        ("layers.1.wave", ["sin"], 24),
    ],
)
def test_patterns_hold_across_graph_breaks(pattern, on_the_host, launches):
    """The layers share their compiled frames, which know nothing of the modules around them."""
    model = Stack(Broken, 12)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        run = compiled(model, host=[pattern])
        for _ in range(2):
            report = matches_eager(model, torch.ones(2), run=run)
            assert (placed(report, "host"), report.launches) == (on_the_host, launches)


def test_a_pattern_that_matches_nothing_gets_the_nearest_names():
    with pytest.warns(UserWarning, match=r"layer\.1.*matches nothing.*layers\.1"):
        report = matches_eager(Stack(Wave, 2), torch.ones(2), host=["layer.1"])
    assert not placed(report, "host")


def test_a_pattern_is_judged_over_all_graphs_of_a_call():
    model = Stack(Broken, 2)
    with pytest.warns(UserWarning, match="matches nothing") as caught:
        report = matches_eager(model, torch.ones(2), host=["aten.cos", "Wave", "layer.1"])
    assert all("'layer.1' matches" in str(item.message) for item in caught)
    assert ["'layer.1'" in text for text in report.warnings] == [True]
    assert "WARNING: the host pattern 'layer.1'" in str(report)


def test_an_unused_draw_still_advances_the_generator():
    def run(x):
        torch.rand_like(x).exp()
        return torch.rand_like(x) + x

    results = []
    for function in (run, compiled(run)):
        torch.manual_seed(0)
        result, report = explained(function, torch.ones(3))
        results.append(result)
    torch.testing.assert_close(*results)
    assert placed(report, "host") == ["rand_like", "rand_like"]


@pytest.mark.parametrize("breaks", [False, True])
def test_a_constant_region_that_reads_an_input_names_it_unless_a_graph_break_came_first(breaks):
    def run(tokens):
        if breaks:
            torch._dynamo.graph_break()
        with fxmlir.annotate(placement="constant"):
            return tokens.sin()

    if breaks:
        assert placed(matches_eager(run, torch.ones(2)), "host") == ["sin"]
    else:
        with pytest.raises(Exception, match=r"test_placement.py:\d+.*tokens"):
            compiled(run)(torch.ones(2))


def test_a_strict_failure_names_the_op_the_line_and_the_reason():
    def run(x):
        return torch.linalg.eigvalsh(x)

    line = run.__code__.co_firstlineno + 1
    with pytest.raises(Exception, match=rf"test_placement.py:{line}: aten._linalg_eigh.*rule"):
        compiled(run, strict=True)(torch.eye(2))


@pytest.mark.parametrize("fullgraph", [False, True])
@pytest.mark.parametrize("make", [Wave, nn.Tanh, lambda: torch.sin, lambda: lambda x: x.sin()])
def test_what_is_compiled_can_itself_be_marked(make, fullgraph):
    marked = on_host(make())
    run = torch.compile(marked, backend="fxmlir", fullgraph=fullgraph)
    assert [op.placement for op in matches_eager(marked, torch.ones(2), run=run).ops] == ["host"]


def test_a_mark_made_after_compiling_holds_from_the_next_call():
    model = Stack(Wave, 2)
    run = compiled(model)
    assert not placed(matches_eager(model, torch.ones(2), run=run), "host")
    with on_host:
        assert not placed(matches_eager(model, torch.ones(2), run=run), "device")
    on_host(model.layers[1])
    report = matches_eager(model, torch.ones(2), run=run)
    assert [op.placement for op in report.ops] == ["device", "host"]


def test_a_mark_holds_when_a_checkpoint_is_recomputed():
    def run(x):
        return checkpoint(lambda y: on_host(torch.sin)(y * 2).exp(), x, use_reentrant=False).sum()

    x = torch.ones(2, requires_grad=True)
    (gradient,), report = explained(torch.autograd.grad, compiled(run)(x), x)
    torch.testing.assert_close(gradient, torch.autograd.grad(run(x), x)[0])
    assert {"sin", "cos"} <= set(placed(report, "host")) - set(placed(report, "device"))
    assert "exp" in placed(report, "device")
