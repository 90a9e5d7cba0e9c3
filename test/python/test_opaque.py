"""Opaque calls: one node, never traced, with effects in order and right gradients."""

import copy
import gc
import pickle
import threading
import types

import pytest
import torch
from torch import fx, nn

import fxmlir
from fxmlir import opaque_calls

BACKENDS = ["fxmlir", "aot_eager", "eager"]


def compiled(function, backend="fxmlir", **settings):
    return torch.compile(function, backend=backend, **{"fullgraph": True, **settings})


def through_numpy(x):
    return torch.from_numpy(x.detach().numpy() * 2)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(3, 3), nn.BatchNorm1d(3)

    def forward(self, x, *, scale=1):
        return self.norm(self.linear(x)).tanh() * scale


def test_one_host_node_between_launches():
    double = fxmlir.opaque(through_numpy, result=torch.empty_like)
    x = torch.randn(4)
    with fxmlir.explain() as report:
        actual = compiled(lambda x: double(x.sin()).cos())(x)
    torch.testing.assert_close(actual, (x.sin() * 2).cos())
    assert [(op.name, op.placement) for op in report.ops] == [
        ("aten.sin.default", "device"),
        ("test_opaque.through_numpy", "host"),
        ("aten.cos.default", "device"),
    ]
    assert report.ops[1].reason == "it is opaque"


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dynamic", [False, True])
def test_keywords_and_nested_values(backend, dynamic):
    class Settings:
        shift = 1

    @fxmlir.opaque
    def body(pair, count, *, settings, scale=1.0, name=None):
        joined = torch.cat([pair[0], pair[1]["b"]]) * scale + settings.shift
        return {name: (joined, None, 3), "rows": [pair[0][:count].t()]}

    settings = Settings()

    def run(x):
        result = body([x + 1, {"b": x}], x.shape[0] - 1, settings=settings, scale=0.5, name="n")
        return result["n"], result["rows"][0] * 2

    run_compiled = compiled(run, backend, dynamic=dynamic)
    for rows in (4, 5):
        x = torch.randn(rows, 3)
        torch.testing.assert_close(run_compiled(x), run(x), check_stride=True)


@pytest.mark.parametrize("backend", BACKENDS)
def test_effects_keep_their_order(backend):
    log = []
    note = fxmlir.opaque(lambda name, x=None: log.append(name), result=lambda *args: None)

    def run(x):
        note("first", x.sin())
        note("second")
        note("third", torch.tensor(1.0))
        return x + 1

    run_compiled = compiled(run, backend)
    for _ in range(2):
        run_compiled(torch.ones(2))
    assert log == ["first", "second", "third"] * 2


def test_random_draws_and_writes_match_eager():
    @fxmlir.opaque
    def jitter(x):
        x.add_(torch.rand_like(x))

    def run(x):
        early = torch.rand_like(x)
        y = x * 2
        before = y + 1
        jitter(y)
        return early, before, y + 1, torch.rand_like(x)

    results = []
    for function in (run, compiled(run)):
        torch.manual_seed(0)
        results.append(function(torch.ones(3)))
    torch.testing.assert_close(*results)


def test_the_body_runs_once_more_for_each_compile():
    runs = []
    body = fxmlir.opaque(lambda x: runs.append(None) or x + 1)
    run = compiled(lambda x: body(x) * 2)
    for _ in range(3):
        run(torch.ones(2, requires_grad=True)).sum().backward()
    assert len(runs) == 4


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_module_trains_as_in_eager(backend):
    """Each call has its own tape, so an earlier call can be differentiated after a later one."""
    reference = Block()
    module = fxmlir.opaque(copy.deepcopy(reference))
    a, b = torch.randn(2, 4, 3)

    def gradients(block, wrap):
        x = a.clone().requires_grad_()
        run = wrap(lambda x: block(block(x.sin()), scale=2).cos())
        first = run(x)
        run(b.clone().requires_grad_())
        found = torch.autograd.grad(first.sum(), [x, *block.parameters()])
        return first, found, block.state_dict()

    expected = gradients(reference, lambda function: function)
    torch.testing.assert_close(gradients(module, lambda f: compiled(f, backend)), expected)


@pytest.mark.parametrize("backend", BACKENDS)
def test_weights_in_a_closure_get_gradients(backend):
    linear, x = nn.Linear(3, 3), torch.randn(2, 3)
    expected = torch.autograd.grad(linear(x).sin().sum(), linear.weight)[0]
    body = fxmlir.opaque(lambda x: linear(x))
    compiled(lambda x: body(x).sin(), backend)(x).sum().backward()
    torch.testing.assert_close(linear.weight.grad, expected)


def test_a_tape_is_freed_with_its_result():
    body = fxmlir.opaque(torch.sin)
    run = compiled(lambda x: body(x) * 2)
    gc.collect()
    before = len(opaque_calls._tapes)
    result = run(torch.ones(2, requires_grad=True))
    assert len(opaque_calls._tapes) == before + 1
    del result
    assert len(opaque_calls._tapes) == before


def test_instances_of_an_opaque_class_keep_their_own_state():
    @fxmlir.opaque
    class Counter(nn.Module):
        def __init__(self, step):
            super().__init__()
            self.step, self.total = step, torch.zeros(2)

        def forward(self, x):
            self.total = self.total + x * self.step
            return self.total

    run = compiled(lambda module, x: module(x) + 1)
    slow, fast, x = Counter(1), Counter(10), torch.ones(2)
    assert [run(module, x)[0].item() for module in (slow, fast, slow)] == [2, 11, 3]


def test_a_result_whose_size_depends_on_data():
    positives = fxmlir.opaque(lambda x: x[x > 0])
    run = compiled(lambda x: positives(x) * 2)
    for x in (torch.tensor([1.0, -1, 2]), torch.tensor([-1.0, -1, 2])):
        torch.testing.assert_close(run(x), x[x > 0] * 2)


def test_the_body_sees_autocast_and_grad_mode():
    body = fxmlir.opaque(lambda x: (x @ x, torch.is_grad_enabled()))

    def run(x):
        with torch.autocast("cpu", dtype=torch.bfloat16), torch.no_grad():
            return body(x)

    x = torch.ones(2, 2, requires_grad=True)
    torch.testing.assert_close(compiled(run)(x), run(x))


def test_an_object_made_in_compiled_code_breaks_the_graph():
    class Box:
        def __init__(self, value):
            self.value = value

    body = fxmlir.opaque(lambda box: box.value * 2)
    run = compiled(lambda x: body(Box(x + 1)) + 1, fullgraph=False)
    assert [run(torch.tensor(float(number))).item() for number in range(3)] == [3, 5, 7]


def test_patch_makes_a_library_function_opaque():
    undo = fxmlir.patch(through_numpy, lambda f: fxmlir.opaque(f, result=torch.empty_like))
    try:
        with fxmlir.explain() as report:
            assert compiled(lambda x: through_numpy(x))(torch.ones(1)).item() == 2
    finally:
        undo()
    assert [op.reason for op in report.ops] == ["it is opaque"]


def test_other_tracers_see_one_node():
    model = nn.Sequential(fxmlir.opaque(Block().eval()), nn.ReLU())
    x = torch.randn(2, 3)
    twin = pickle.loads(pickle.dumps(model))
    traced = fx.symbolic_trace(twin)
    assert [node.target for node in traced.graph.nodes][1:-1] == ["0", "1"]
    torch.testing.assert_close(traced(x), model(x))
    for strict in (False, True):
        program = torch.export.export(model, (x,), strict=strict)
        torch.compiler.reset()
        text = fxmlir.to_mlir(program)
        assert text.count("fx.call_module") == 1
        assert "aten.tanh" not in text
        torch.testing.assert_close(program.module()(x), model(x))
        weights = [*model.parameters(), *model.buffers()]
        rebuilt = fxmlir.from_mlir(text, program.graph_module)
        torch.testing.assert_close(rebuilt(*weights, x)[0], model(x))


def test_threads_share_an_opaque_module():
    module = fxmlir.opaque(nn.Linear(3, 3))
    run, x = compiled(lambda x: module(x).sin()), torch.randn(2, 3)
    weight, results = module.weight, [run(x)]
    threads = [
        threading.Thread(target=lambda: results.extend(run(x) for _ in range(50))) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert module.weight is weight
    torch.testing.assert_close(results, [module(x).sin()] * 201)


def test_a_body_that_needs_data_asks_for_result():
    body = fxmlir.opaque(through_numpy)
    with pytest.raises(Exception, match=r"through_numpy cannot run on fake tensors.*result=fn"):
        compiled(lambda x: body(x), fullgraph=False)(torch.ones(2))


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda x: x.new_empty(3), r"returned torch.float32 \[2\], but was compiled for .* \[3\]"),
        (lambda x: (x, x), "only the contents of its tensors may vary"),
    ],
)
def test_a_wrong_result_is_an_error(result, message):
    body = fxmlir.opaque(torch.sin, result=result)
    with pytest.raises(fxmlir.Error, match=message):
        compiled(lambda x: body(x))(torch.ones(2))


def test_an_exception_in_the_body_comes_through_and_the_next_call_works():
    body = fxmlir.opaque(lambda x: x * (1 // int(x)), result=torch.empty_like)
    run = compiled(lambda x: body(x) + 1)
    with pytest.raises(ZeroDivisionError):
        run(torch.zeros(()))
    assert run(torch.ones(())) == 2


def test_the_body_changes_the_containers_that_outlive_the_call():
    def note(x, sums, *, counts):
        sums.append(x.sum())
        counts["calls"] += 1
        return x * 2

    note = fxmlir.opaque(note, result=lambda x, sums, counts: torch.empty_like(x))
    sums, counts = [], {"calls": 0}
    run = torch.compile(lambda x: note(x, sums, counts=counts), backend="fxmlir", fullgraph=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for size in (1.0, 2.0, 3.0):
            run(torch.full((2,), size))
    assert (sums, counts) == ([2, 4, 6], {"calls": 3})


def test_changing_the_copy_of_a_container_is_an_error():
    append = fxmlir.opaque(lambda x, items: items.append(1) or x * 2)
    with pytest.raises(fxmlir.Error, match="changed a list or dict"):
        torch.compile(lambda x: append(x, [x]), backend="fxmlir")(torch.ones(2))


def test_the_trial_run_leaves_no_fake_tensor_in_an_argument():
    cache = types.SimpleNamespace(layers=[])

    @fxmlir.opaque
    def remember(x, cache):
        cache.layers.append(types.SimpleNamespace(keys=x + 1))
        return x * 2

    torch.compile(lambda x: remember(x, cache), backend="fxmlir")(torch.ones(2))
    assert [layer.keys.tolist() for layer in cache.layers] == [[2, 2]]


def test_tensors_inside_an_unknown_result_get_a_clear_error():
    boxed = fxmlir.opaque(lambda x: types.SimpleNamespace(value=x * 2))
    with pytest.raises(Exception, match="returns tensors inside a SimpleNamespace"):
        torch.compile(lambda x: boxed(x).value, backend="fxmlir")(torch.ones(2))
