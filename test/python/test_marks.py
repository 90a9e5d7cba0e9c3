"""Marks as any backend or tracer sees them, in `node.meta["custom"]`."""

import asyncio
import contextlib
import copy
import inspect
import io
import itertools
import pickle

import numpy as np
import pytest
import torch
from mark_matrix import FORMS, SITUATIONS, own_copy, printing, verdict
from torch import fx, nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.utils import parametrizations, parametrize

import fxmlir

HOST = {"placement": "host"}
on_host = fxmlir.annotate(placement="host")


def marks_in(graph_module):
    calls = [node for node in graph_module.graph.nodes if node.op.startswith("call")]
    return [node.meta.get("custom", {}) for node in calls]


def compiled_marks(function, *args, **settings):
    """The marks on the calls that Dynamo hands to a backend, once the values match eager's."""
    seen = []

    def backend(graph_module, example_inputs):
        seen.extend(marks_in(graph_module))
        return graph_module

    torch.compiler.reset()
    actual = torch.compile(function, backend=backend, **settings)(*args)
    torch.testing.assert_close(actual, function(*args))
    return seen


def matrix():
    """Every situation and every form by default, and every pair of them in the full run."""
    quick = set(zip(itertools.cycle(FORMS), SITUATIONS))
    for pair in itertools.product(FORMS, SITUATIONS):
        yield pytest.param(*pair, marks=() if pair in quick else pytest.mark.full)


@pytest.mark.parametrize(("form", "situation"), list(matrix()))
def test_no_mark_is_lost_and_none_leaks(form, situation):
    assert (
        verdict(lambda: fxmlir.annotate(placement="host"), fxmlir.patch, form, situation) == "held"
    )


class Nested(nn.Module):
    def forward(self, x):
        x = x + 1
        with fxmlir.annotate(placement="host", stream=1):
            x = x * 2
            with fxmlir.annotate(stream=2, sizes=[1, 2.5, "a"]):
                x = torch.sin(x)
        return x - 1


@pytest.mark.parametrize(
    "trace",
    [
        lambda model, x: compiled_marks(model, x, fullgraph=True),
        lambda model, x: marks_in(torch.export.export(model, (x,), strict=False).graph_module),
        lambda model, x: marks_in(torch.export.export(model, (x,), strict=True).graph_module),
        lambda model, x: marks_in(torch.export.export(model, (x,)).run_decompositions()),
        lambda model, x: marks_in(fx.symbolic_trace(model)),
        lambda model, x: marks_in(make_fx(model)(x)),
    ],
    ids=["dynamo", "export", "strict_export", "decomposed", "symbolic_trace", "make_fx"],
)
def test_nested_marks_merge_under_every_tracer(trace):
    inner = {**HOST, "fxmlir.stream": 2, "fxmlir.sizes": [1, 2.5, "a"]}
    assert trace(Nested(), torch.ones(2)) == [{}, {**HOST, "fxmlir.stream": 1}, inner, {}]


def test_a_mark_changes_no_node_and_adds_no_break():
    def body(x):
        first, second = x
        x = x.clone()
        x[0] = abs(first.data) * x.shape[0]
        return x + torch.from_numpy(np.sin(second.numpy()) + 1)

    x = torch.ones(2, 3)
    unmarked = compiled_marks(body, x, fullgraph=True, dynamic=True)
    assert compiled_marks(on_host(body), x, fullgraph=True, dynamic=True) == [HOST] * len(unmarked)


def test_a_decorator_applies_inside_compiled_code():
    seen = compiled_marks(lambda x: on_host(torch.sin)(x).cos(), torch.ones(2), fullgraph=True)
    assert seen == [HOST, {}]


def test_marks_hold_beside_another_mode():
    class Doubling(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            return func(*args, **(kwargs or {})) * 2

    def run(x):
        with on_host, Doubling(), fxmlir.annotate(tag="a"):
            return x.sin()

    assert compiled_marks(run, torch.ones(2)) == [{**HOST, "fxmlir.tag": "a"}] * 2


def test_a_generator_is_marked_only_while_it_runs():
    @on_host
    def steps(x):
        yield x.sin()
        yield x.sin()

    seen = compiled_marks(lambda x: [y.cos() for y in steps(x)], torch.ones(2), fullgraph=True)
    assert seen == [HOST, {}, HOST, {}]


def test_a_hint_that_changes_between_calls_recompiles():
    seen = []

    @torch.compile(backend=lambda gm, _: seen.extend(marks_in(gm)) or gm, fullgraph=True)
    def run(x, stream):
        with fxmlir.annotate(stream=stream):
            return x.sin()

    for stream in (3, 4, 5, 3):
        run(torch.ones(2), stream)
    assert seen == [{"fxmlir.stream": stream} for stream in (3, 4, 5)]


def test_a_mark_in_a_variable_is_guarded():
    seen = []

    @torch.compile(backend=lambda gm, _: seen.extend(marks_in(gm)) or gm, fullgraph=True)
    def run(x, mark):
        with mark:
            return x.sin()

    for mark in (on_host, fxmlir.annotate(tag="a"), fxmlir.annotate(placement="host")):
        run(torch.ones(2), mark)
    assert seen == [HOST, {"fxmlir.tag": "a"}]


class Printing(nn.Module):
    def forward(self, x):
        return printing(x)


class Hinting(nn.Module):
    def __init__(self, index):
        super().__init__()
        self.index = index

    def forward(self, x):
        with fxmlir.annotate(layer=self.index):
            x = x.sin()
            print(end="")
            return x.sin()


@pytest.mark.parametrize("make", [lambda index: fxmlir.annotate(layer=index)(Printing()), Hinting])
def test_a_hint_on_each_of_32_layers_stays_within_the_recompile_limit(make):
    model = nn.Sequential(*map(make, range(32)))
    with torch._dynamo.config.patch(fail_on_recompile_limit_hit=True):
        seen = compiled_marks(lambda x: model(x), torch.ones(2))
    assert seen == [{"fxmlir.layer": index} for index in range(32) for _ in range(2)]


@torch._dynamo.config.patch(recompile_limit=2, fail_on_recompile_limit_hit=True)
def test_other_recompiles_of_marked_code_still_meet_the_limit():
    @torch.compile(backend="eager")
    def run(x, name):
        with on_host:
            return getattr(x, name)()

    run(torch.ones(2), "sin"), run(torch.ones(2), "cos")
    with pytest.raises(Exception, match="fail_on_recompile_limit_hit"):
        run(torch.ones(2), "tan")


@pytest.mark.parametrize("backend", ["eager", "fxmlir"])
def test_no_mark_outlives_an_error_in_a_graph_after_a_break(backend):
    def inner(x, index):
        with on_host, fxmlir.annotate(tag="inner"):
            print(end="")
            return x[index]

    @torch.compile(backend=backend)
    def run(x, index):
        with fxmlir.annotate(tag="outer"):
            return inner(x.sin(), index).sin()

    with fxmlir.annotate(tag="eager") as mark:
        with pytest.raises(IndexError):
            run(torch.ones(2), torch.tensor([9]))
        assert torch.overrides._get_current_function_mode_stack() == [mark]


def test_an_exception_reaches_a_marked_generator():
    @contextlib.contextmanager
    @on_host
    def forgiving():
        with contextlib.suppress(KeyError):
            yield

    with forgiving():
        assert compiled_marks(lambda x: x.sin(), torch.ones(2)) == [{}]
        raise KeyError


def pickled(model):
    return pickle.loads(pickle.dumps(model))


def saved(model):
    file = io.BytesIO()
    torch.save(model, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, pickled, saved])
def test_a_copy_has_the_marks_and_its_own_weights(duplicate):
    model = nn.Sequential(fxmlir.annotate(tag="a")(on_host(nn.Linear(2, 2))), nn.Linear(2, 2))
    twin, x = duplicate(model), torch.ones(2)
    plain = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    twin.load_state_dict(plain.state_dict())
    assert torch.equal(twin(x), plain(x))
    assert not torch.equal(model(x), plain(x))
    assert compiled_marks(twin, x) == [{**HOST, "fxmlir.tag": "a"}, {}]


def test_the_hooks_of_a_marked_module_are_marked():
    layer = on_host(nn.Identity())
    layer.register_forward_pre_hook(lambda module, args: (args[0].sin(),))
    layer.register_forward_hook(lambda module, args, result: result.sin())
    assert compiled_marks(lambda x: layer(x).cos(), torch.ones(2)) == [HOST, HOST, {}]


def test_a_stock_module_stays_a_leaf_of_symbolic_trace():
    traced = fx.symbolic_trace(nn.Sequential(on_host(nn.Linear(2, 2)), nn.ReLU()))
    assert [node.op for node in traced.graph.nodes][1:3] == ["call_module"] * 2
    assert marks_in(traced) == [HOST, {}]


def test_a_lazy_module_keeps_its_mark():
    layer = on_host(nn.LazyLinear(2))
    layer(torch.ones(3))
    assert isinstance(layer, nn.Linear)
    assert compiled_marks(layer, torch.ones(3)) == [HOST]


@pytest.mark.parametrize("marked_first", [True, False])
def test_removing_a_parametrization_keeps_the_mark(marked_first):
    steps = [on_host, parametrizations.weight_norm]
    layer = nn.Linear(2, 2)
    for step in steps if marked_first else reversed(steps):
        step(layer)
    assert compiled_marks(layer, torch.ones(2)) == [HOST, HOST]
    parametrize.remove_parametrizations(layer, "weight")
    assert compiled_marks(layer, torch.ones(2)) == [HOST]


def test_compiled_callables_can_be_marked():
    function = on_host(torch.compile(lambda x: x.sin(), backend="eager"))
    module = on_host(torch.compile(nn.Linear(2, 2), backend="eager"))
    assert compiled_marks(lambda x: module(function(x)).cos(), torch.ones(2)) == [HOST, HOST, {}]


def test_an_autograd_function_can_be_marked():
    @on_host
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

    assert compiled_marks(lambda x: Double.apply(x).cos(), torch.ones(2)) == [HOST, {}]


def test_patch_reaches_closures_and_is_undone():
    def make(scale):
        def scaled(x, shift=1, *, power=2):
            return x * scale if shift + power == 3 else x

        return scaled

    function, seen = make(3), []
    signature = inspect.signature(function)
    run = torch.compile(
        lambda x: function(x), backend=lambda gm, _: seen.extend(marks_in(gm)) or gm
    )
    run(torch.ones(2))
    undo = fxmlir.patch(function, on_host)
    assert inspect.signature(function) == signature
    assert torch.equal(run(torch.ones(2)), torch.full((2,), 3.0))
    undo()
    run(torch.ones(2))
    assert seen == [{}, HOST]
    assert compiled_marks(function, torch.ones(2)) == [{}]
    assert not vars(function)


def test_patches_are_undone_last_first():
    function = own_copy(printing)
    first, second = fxmlir.patch(function, on_host), fxmlir.patch(function, fxmlir.annotate(a=1))
    assert compiled_marks(function, torch.ones(2)) == [{**HOST, "fxmlir.a": 1}] * 2
    with pytest.raises(RuntimeError, match="undo the later patch"):
        first()
    second()
    first()
    assert compiled_marks(function, torch.ones(2)) == [{}, {}]


def test_a_function_of_pytorch_can_be_patched():
    undo = fxmlir.patch(nn.functional.silu, on_host)
    try:
        assert marks_in(make_fx(lambda x: nn.functional.silu(x).cos())(torch.ones(2))) == [HOST, {}]
    finally:
        undo()


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda: fxmlir.annotate(placement="hots"), ValueError, "'hots'.*did you mean 'host'"),
        (lambda: fxmlir.annotate(where=object()), TypeError, "'where' holds a object"),
        (lambda: fxmlir.annotate(big=[2**63]), ValueError, "big=.*64 bits"),
        (lambda: on_host(asyncio.sleep), TypeError, "other tasks"),
        (lambda: on_host(3), TypeError, "not int"),
        (lambda: on_host(type("Empty", (), {})), TypeError, "Empty has neither"),
        (lambda: on_host(fx.symbolic_trace(nn.ReLU())), TypeError, "that calls it"),
        (lambda: fxmlir.preserve(printing), TypeError, "takes an nn.Module"),
        (lambda: fxmlir.patch(torch.sin, on_host), TypeError, "written in Python"),
    ],
)
def test_bad_marks_name_the_cause(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt()
