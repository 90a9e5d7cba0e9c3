"""The linalg form of every device op gives eager's values in stock mlir-runner."""

import math

import pytest
import torch
import torch.nn.functional as F
from stock_runner import StockRunner

from harness import compiled, explained, full, placed

SPECIAL = [0.0, -0.0, 0.5, -0.75, 1.0, 2.5, -3.5, 40.0, math.inf, -math.inf, math.nan, 1e-20]
UNARY = """exp expm1 log log1p sqrt rsqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh
    atanh erf erfc floor ceil round trunc neg abs sigmoid""".split()  # noqa: SIM905
BINARY = "add sub mul div fmod maximum minimum eq ne lt le gt ge".split()  # noqa: SIM905


def floats(x):
    y = x[:, None]
    results = [getattr(torch, name)(x) for name in UNARY]
    results += [getattr(torch, name)(x, y) for name in [*BINARY, "pow", "atan2", "copysign"]]
    return [*results, torch.where(x > y, x, y), x.bool(), x.double() + 1, x.half() + 1]


def integers(x):
    y = x[:, None]
    results = [getattr(torch, name)(x, y) for name in BINARY if name not in ("div", "fmod")]
    results += [x // (y | 1), x % (y | 1), x << y, x >> y, x & y, x ^ y]
    return [*results, -x, ~x, x.abs(), x.float(), x.bool(), x.to(torch.int16) + 1, x.amax()]


def moving(x, index):
    results = [x.permute(2, 0, 1), x.flip(0, 2), x[:, 1:, ::2], x.reshape(-1, 2), x[0, 0, 0]]
    results += [torch.cat([x, x[:, :1]], 1), F.pad(x, (2, -1, 0, 1), value=7.0), x[:, index]]
    results += [x.index_add(1, index, x[:, index]), x.index_fill(2, index, 3.0), x[0].tril()]
    return [result * x.shape[0] for result in results]


def combining(x, weight):
    results = [x.sum((0, 2)), x.amin(1), (x > 0).any(3), x.cumsum(2), x.cummax(3)[1]]
    results += [*x.sort(2, descending=True), x @ x.mT, x[0, 0] @ x[0, 1].T]
    results += [F.max_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 2, ceil_mode=True)]
    results += [F.conv2d(x, weight, None, 2, (1, 0), (2, 1), 2)]
    return [*results, F.conv_transpose2d(x, weight, None, 2, 1)]


def named(x, weight):
    vector = weight[:, 0, 0, 0]
    return [
        F.silu(x),
        F.gelu(x),
        F.gelu(x, approximate="tanh"),
        x.softmax(2),
        F.layer_norm(x, x.shape[2:]),
        F.batch_norm(x, vector, vector.abs()),
        F.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], is_causal=True, enable_gqa=True),
    ]


def check(function, *args, dynamic=None):
    run = compiled(function, dynamic=dynamic, target=StockRunner())
    with torch.no_grad():
        actual, report = explained(run, *args)
    assert report.launches == 1
    assert not placed(report, "host")
    for got, expected in zip(actual, function(*args), strict=True):
        tolerance = 1e-2 if expected.dtype in (torch.half, torch.bfloat16) else 1e-5
        torch.testing.assert_close(got, expected, rtol=tolerance, atol=tolerance, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float32, full(torch.bfloat16)], ids=str)
def test_elementwise_ops_on_floats(dtype):
    check(floats, torch.tensor(SPECIAL, dtype=dtype))


@pytest.mark.parametrize("dtype", [torch.uint8, full(torch.int8), torch.int64], ids=str)
def test_elementwise_ops_on_integers(dtype):
    check(integers, torch.tensor([0, 1, -1, 3, 7, 8, -100, 127, 64]).to(dtype))


@pytest.mark.parametrize("dynamic", [False, full(True)])
def test_ops_that_move_elements(dynamic):
    check(moving, torch.randn(5, 3, 4), torch.tensor([2, 0]), dynamic=dynamic)


@pytest.mark.parametrize("function", [combining, named])
def test_ops_that_combine_elements(function):
    check(function, torch.randn(2, 4, 5, 6), torch.randn(4, 2, 3, 3))


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda x, y: x[y + 9], "index out of range"), (lambda x, y: x // y, "division by zero")],
)
def test_a_fault_fails_an_assertion(function, message):
    with pytest.raises(RuntimeError, match=message):
        compiled(function, target=StockRunner())(torch.arange(3), torch.arange(3))
