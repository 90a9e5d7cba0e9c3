"""What a compiled call does with its inputs, its errors and its options."""

import sys

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad

import fxmlir
from fxmlir.options import Options
from fxmlir.program import Program
from harness import PROBE, TINY, compiled, explained, matches_eager, placed

on_host = fxmlir.annotate(placement="host")
each_target = pytest.mark.parametrize("target", ["cpu", TINY, PROBE], ids=["cpu", "tiny", "probe"])


def split(x, y):
    a = (x * y).tanh()
    with on_host:
        b = a.flip(0)
    return a + b, None, 3


@each_target
def test_a_host_call_sits_between_two_launches(target):
    report = matches_eager(split, torch.randn(3, 4), torch.randn(3, 4), target=target)
    assert report.launches == 2
    assert placed(report, "host") == ["flip"]


@each_target
def test_strides_are_read_and_delivered(target):
    x, y = torch.randn(6, 8)[1::2, 2:].t(), torch.randn(6, 1).expand(6, 3)
    report = matches_eager(lambda x, y: (x * y, x + x), x, y, target=target, strict=True)
    assert report.launches == 1
    assert (report.transfer_bytes == 0) == (target == "cpu")


@each_target
def test_tensors_without_elements_cross(target):
    report = matches_eager(lambda x: x + x, torch.ones(2, 0), target=target, strict=True)
    assert not placed(report, "host")


@each_target
def test_an_input_is_updated_in_place(target):
    def accumulate(total, x):
        total.add_(x * x)
        return total.tanh()

    run = compiled(accumulate, target=target, strict=True)
    total, x = torch.ones(4, 3).t(), torch.randn(3, 4)
    expected = total.clone()
    for _ in range(3):
        torch.testing.assert_close(run(total, x), accumulate(expected, x))
        torch.testing.assert_close(total, expected)


def test_a_cache_is_not_copied_to_update_a_row():
    def step(cache, position, row):
        cache.index_copy_(0, position, row)
        return cache.sum(0)

    cache, run = torch.zeros(64, 8), compiled(step, strict=True)
    for position in range(3):
        total, report = explained(run, cache, torch.tensor([position]), torch.ones(1, 8))
        assert total.tolist() == [position + 1] * 8
        assert report.transfer_bytes == 0


def test_a_write_leaves_a_lazy_copy_alone():
    original = torch.ones(4)
    copy = torch._lazy_clone(original)
    compiled(lambda x: x.mul_(2), strict=True)(copy)
    assert (original.tolist(), copy.tolist()) == ([1] * 4, [2] * 4)


def test_one_compile_serves_every_shape():
    run = compiled(split, dynamic=True)
    run(torch.randn(3, 4), torch.randn(3, 4))
    with torch.compiler.set_stance("fail_on_recompile"):
        for shape in [(5, 2), (2, 70), (33, 9)]:
            x, y = torch.randn(shape), torch.randn(shape)
            actual, report = explained(run, x, y)
            torch.testing.assert_close(actual, split(x, y))
            assert report.launches == 2


def test_a_symbolic_stride_is_bound():
    run = compiled(lambda x: x.sin(), dynamic=True, strict=True)
    for width in (8, 12):
        x = torch.randn(5, width)[:, :3]
        torch.testing.assert_close(run(x), x.sin())


def test_a_host_call_binds_a_size_that_depends_on_data():
    def positives(x):
        return x[x > 0].sqrt() * 2

    run = torch.compile(positives, backend="fxmlir", fullgraph=True)
    for x in (torch.randn(9), torch.rand(9), -torch.rand(9)):
        assert placed(matches_eager(positives, x, run=run), "device")[-2:] == ["sqrt", "mul"]


def test_gradients_run_on_the_device():
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
    x = torch.randn(3, 4, requires_grad=True)

    def gradients(run):
        return torch.autograd.grad(run(x).square().sum(), [x, *model.parameters()])

    actual, report = explained(gradients, compiled(model, strict=True))
    torch.testing.assert_close(actual, gradients(model))
    assert report.launches == 2


@each_target
@pytest.mark.parametrize(
    "gradient",
    [torch._neg_view(torch.rand(3, 4)), torch._efficientzerotensor(3, 4)],
    ids=["negated", "zeros without memory"],
)
def test_a_lazy_gradient_has_its_value(gradient, target):
    def square(x):
        return x * x

    x = torch.randn(3, 4, requires_grad=True)
    y = compiled(square, target=target, strict=True)(x)
    (actual,), report = explained(torch.autograd.grad, y, x, gradient)
    torch.testing.assert_close(actual, 2 * x.detach() * (gradient + torch.zeros(3, 4)))
    assert report.launches == 1


def test_a_lazy_result_of_the_host_has_its_value():
    negate = fxmlir.opaque(lambda x: torch._neg_view(x.clone()), result=torch.empty_like)
    report = matches_eager(lambda x: negate(x) * 2, torch.randn(3, 4))
    assert placed(report, "device") == ["mul"]


def test_a_batch_of_gradients_runs_in_pytorch():
    run, x = compiled(lambda x: x * x, strict=True), torch.randn(4)
    actual, report = explained(lambda: torch.autograd.functional.jacobian(run, x, vectorize=True))
    torch.testing.assert_close(actual, (2 * x).diag())
    assert report.launches == 1


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_a_tangent_is_not_lost():
    run, x = compiled(lambda x: x * x, strict=True), torch.full((2,), 3.0)
    assert explained(run, x)[1].launches == 1
    with forward_ad.dual_level():
        y = run(forward_ad.make_dual(x, torch.ones(2)))
        assert forward_ad.unpack_dual(y).tangent.tolist() == [6, 6]


def passes_aot_autograd(run, *args):
    """Whether a warm call runs any of its wrappers."""
    files, before = [], sys.getprofile()
    run(*args)
    sys.setprofile(lambda frame, *_: files.append(frame.f_code.co_filename))
    try:
        run(*args)
    finally:
        sys.setprofile(before)
    return any("runtime_wrappers" in file for file in files)


@pytest.mark.parametrize(
    ("function", "is_plain"),
    [
        (lambda x, y: (x * y, x.sum()), True),
        (lambda x, y: x.mul_(y) + 1, False),
        (lambda x, y: (x[1:], x + y), False),
        (lambda x, y: ((z := x + y), z[1:]), False),
        (lambda x, y: on_host(torch.sin)(x) + y, False),
    ],
    ids=["plain", "write", "view of an input", "view of a result", "host call"],
)
def test_only_a_plain_graph_skips_the_wrappers_of_aot_autograd(function, is_plain):
    run, x, y = compiled(function), torch.randn(3), torch.randn(3)
    expected = function(x.clone(), y)
    torch.testing.assert_close(run(x, y), expected)
    assert passes_aot_autograd(run, x, y) != is_plain
    assert explained(run, x, y)[1].launches == 1


def test_constants_skip_the_wrappers_and_are_computed_outside_autocast():
    class LowRank(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b = nn.Parameter(torch.randn(8, 2)), nn.Parameter(torch.randn(2, 8))

        def forward(self, x):
            with torch.autocast("cpu", enabled=False):
                return x * (self.a @ self.b) + torch.tensor([1.0, 2.0] * 4)

    model, x = LowRank(), torch.randn(8)
    run = compiled(model)
    with torch.no_grad(), torch.autocast("cpu"):
        assert not passes_aot_autograd(run, x)
        model.a.data += 1
        torch.testing.assert_close(run(x), model(x))
        assert placed(explained(run, x)[1], "constant") == ["mm"]


def test_a_graph_with_gradients_or_a_change_of_mode_keeps_the_wrappers():
    def switch_off(x):
        torch.set_grad_enabled(False)
        return x + 1

    assert compiled(torch.sin, strict=True)(torch.ones(2, requires_grad=True)).requires_grad
    with torch.enable_grad():
        compiled(switch_off, strict=True)(torch.ones(2))
        assert not torch.is_grad_enabled()


def test_an_input_that_is_no_tensor_is_refused():
    text = """!t = tensor<f32>
        fx.graph @f(%x: !t) -> !t {
          %y = fx.call_function "aten.sin.default"(%x) : (!t) -> !t
          fx.output %y : !t
        }"""
    with pytest.raises(fxmlir.Error, match="input 0: expected a tensor"):
        Program(text, None, Options(strict=True))([1.0])


def test_a_compile_may_have_a_name():
    run = torch.compile(torch.sin, backend="fxmlir", name="wave")
    assert matches_eager(torch.sin, torch.ones(2), run=run).launches == 1


def test_more_tensors_than_fit_on_the_stack():
    arguments = ", ".join(f"%x{index}: !t" for index in range(600))
    text = f"""!t = tensor<f32>
        fx.graph @f({arguments}) -> !t {{
          %y = fx.call_function "aten.add.Tensor"(%x1, %x599) : (!t, !t) -> !t
          fx.output %y : !t
        }}"""
    assert Program(text, None, Options(strict=True))([*torch.arange(600.0)]) == (600,)


@pytest.mark.parametrize(
    ("function", "bad", "kind"),
    [
        (lambda x, i: nn.functional.embedding(i, x[:, None]), 4, IndexError),
        (lambda x, i: x[i], -5, IndexError),
        (lambda x, i: x.gather(0, i), -1, RuntimeError),
        (lambda x, i: x.scatter(0, i, 1.0), 2**40, RuntimeError),
        (lambda x, i: x.index_add(0, i, x[:1]), 4, IndexError),
        (lambda x, i: x.long() // i, 0, RuntimeError),
        (lambda x, i: x.long() % i, 0, ZeroDivisionError),
    ],
)
def test_a_bad_value_raises_and_the_next_call_works(function, bad, kind):
    run, x = compiled(function, strict=True), torch.arange(4.0)
    with pytest.raises(kind) as raised:
        run(x, torch.tensor([bad]))
    assert isinstance(raised.value, fxmlir.Error)
    assert torch.equal(run(x, torch.tensor([2])), function(x, torch.tensor([2])))


def test_a_failed_allocation_raises_and_the_next_call_works():
    run = compiled(lambda x, n: x.expand(n, n) + 1, dynamic=True, strict=True)
    x = torch.ones(())
    assert run(x, 3).sum() == 18
    with pytest.raises(MemoryError, match="cannot allocate"):
        run(x, 2**28)
    assert run(x, 4).sum() == 32


def test_a_host_call_raises_its_own_exception():
    def factorise(x):
        with on_host:
            factor = torch.linalg.cholesky(x * 2)
        return factor + 1

    run = compiled(factorise)
    with pytest.raises(torch.linalg.LinAlgError):
        run(-torch.eye(2))
    assert matches_eager(factorise, torch.eye(2), run=run).launches == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"stritc": True}, "no option 'stritc'; did you mean 'strict'"),
        ({"strict": "yes"}, "'strict' must be True or False"),
        ({"host": [3]}, "'host' must be a list of strings"),
        ({"dump": 1}, "'dump' must be a string or a path"),
        ({"target": fxmlir.Target}, "a fxmlir.Target instance"),
        ({"target": "cuda"}, "cannot load target 'cuda'"),
        ({"target_options": ["a"]}, "'target_options' must be a dict"),
        ({"target": TINY, "target_options": {"speed": 11}}, "'tiny' has no option 'speed'"),
    ],
)
def test_a_bad_option_is_named(options, words):
    with pytest.raises(Exception, match=words):
        compiled(lambda x: x + 1, **options)(torch.ones(1))
