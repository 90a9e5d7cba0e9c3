"""Sizes, branches and loops that depend on data."""

import pytest
import torch

import fxmlir
from harness import compiled, explained, matches_eager, placed


def branching(x):
    def rising(y):
        with fxmlir.annotate(placement="host"):
            y = y.sin()
        return y * 2

    return torch.cond(x.sum() > 0, rising, lambda y: y.cos(), (x,)).exp()


@pytest.mark.parametrize("dynamic", [False, True])
def test_the_branches_of_cond_are_split_too(dynamic):
    run = compiled(branching, strict=True, dynamic=dynamic)
    taken = matches_eager(branching, torch.ones(3, 2), run=run)
    assert (placed(taken, "host"), "mul" in placed(taken, "device")) == (["sin", "cond"], True)
    other = matches_eager(branching, -torch.ones(4, 2), run=run)
    assert (placed(other, "host"), "cos" in placed(other, "device")) == (["cond"], True)


def test_cond_inside_a_host_region_stays_there():
    report = matches_eager(fxmlir.annotate(placement="host")(branching), -torch.ones(3))
    assert report.launches == 0
    assert "cos" in placed(report, "host")


def test_cond_has_gradients():
    x = torch.ones(3, requires_grad=True)
    (gradient,), report = explained(lambda: torch.autograd.grad(compiled(branching)(x).sum(), x))
    torch.testing.assert_close(gradient, torch.autograd.grad((x.sin() * 2).exp().sum(), x)[0])
    assert "cos" in placed(report, "host")


@pytest.mark.parametrize("limit", [0, 3])
def test_while_loop_launches_its_body_each_time(limit):
    def run(x, limit):
        start = torch.zeros((), dtype=torch.int64)
        return torch.while_loop(lambda i, y: i < limit, lambda i, y: (i + 1, y.sin()), (start, x))

    report = matches_eager(run, torch.ones(3), torch.tensor(limit), strict=True)
    assert placed(report, "host") == ["while_loop"]
    assert report.launches >= 2 * limit + 1


@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True)
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x[x > 0] * 2).sin(),
        lambda x: torch.cat([x.nonzero().float(), x[:, None]]).sin(),
        lambda x: (x[:, None] * torch.ones((x > 0).sum().item())).sin(),
        lambda x: (x * x.long().sum().item()).sin(),
        lambda x: (x * x.sum().item()).sin(),
    ],
    ids=["mask", "nonzero", "item_as_size", "item_as_integer", "item_as_float"],
)
def test_one_compile_serves_every_size_that_data_gives(function):
    run = torch.compile(function, backend="fxmlir", fullgraph=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for values in ([1.0, -2, 3], [-1.0, 0, -3], [1.0, 2, 3]):
            report = matches_eager(function, torch.tensor(values), run=run)
            assert "sin" in placed(report, "device")


class Region(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(3, 3)

    @torch.compiler.nested_compile_region
    def forward(self, x):
        return self.linear(x).sin()


def test_each_call_of_a_nested_compile_region_is_placed_by_itself():
    model, x = torch.nn.Sequential(*(Region() for _ in range(4))), torch.randn(2, 3)
    assert matches_eager(model, x, strict=True).launches == 1
    fxmlir.annotate(placement="host")(model[1].linear)
    report = matches_eager(model, x, host=["3"])
    assert {op.module for op in report.ops if op.placement == "host"} == {
        "1.linear",
        "3",
        "3.linear",
    }


@torch.no_grad()
def test_another_backend_still_gets_nested_compile_regions():
    model, graphs = torch.nn.Sequential(Region(), Region()), []
    matches_eager(model, torch.randn(2, 3), strict=True)
    torch.compile(model, backend=lambda gm, _: graphs.append(gm) or gm)(torch.randn(2, 3))
    assert "invoke_subgraph" in graphs[0].code


def test_autocast_holds_on_both_sides():
    def run(x):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            y = x @ x
            with fxmlir.annotate(placement="host"):
                return y @ x

    report = matches_eager(run, torch.randint(3, (4, 4)).float(), strict=True)
    assert "mm" in placed(report, "host")
    assert "mm" in placed(report, "device")


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: torch.ones(2, device="meta"), "another device (meta)"),
        (lambda: torch.ones(2, dtype=torch.complex64), "complex"),
    ],
)
def test_a_tensor_that_no_device_takes_gives_its_reason(make, reason):
    result, report = explained(compiled(lambda x: x * 2), make())
    assert (result.dtype, result.device) == (make().dtype, make().device)
    assert [(op.placement, reason in op.reason) for op in report.ops] == [("host", True)]
