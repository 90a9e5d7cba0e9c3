"""The functions that the target computes by its own polynomials, or in the C library."""

import numpy as np
import pytest
import torch

from harness import compiled

SPECIAL = [0.0, -0.0, 1.0, -1.0, 1e-42, -1e-42, 3e38, -3e38, torch.inf, -torch.inf, torch.nan]


NAMES = "exp expm1 log log1p tanh erf sin cos tan asin acos atan sinh cosh asinh acosh atanh erfc"


@pytest.mark.parametrize("name", NAMES.split())
def test_a_function_is_right_to_a_few_units_in_the_last_place(name):
    bits = torch.randint(-(2**31), 2**31, (100_000,), dtype=torch.int32)
    x = torch.cat(
        [torch.tensor(SPECIAL), bits.view(torch.float32), torch.linspace(-110, 110, 10**5)]
    )
    function = getattr(torch, name)
    actual, expected = compiled(lambda x: function(x), strict=True)(x), function(x.double()).float()
    torch.testing.assert_close(actual, expected, rtol=8 * 2**-23, atol=2**-148, equal_nan=True)
    assert torch.equal(actual[:2].signbit(), expected[:2].signbit())


@pytest.mark.parametrize("name", ["erf", "tanh"])
def test_a_function_that_saturates_gives_exactly_one(name):
    x = torch.cat([torch.linspace(10, 200, 999), torch.tensor([3e38, torch.inf])])
    function = getattr(torch, name)
    actual = compiled(lambda x: function(torch.stack([x, -x])), strict=True)(x)
    assert actual.tolist() == [[1] * len(x), [-1] * len(x)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_functions_of_two_operands(dtype):
    x = torch.cat([torch.tensor(SPECIAL), torch.randn(60) * 10.0 ** torch.randint(-9, 9, (60,))])
    x = torch.cat([x, torch.arange(-9, 9) / 10]).to(dtype)

    def apply(x, y):
        return torch.atan2(x, y), x**y, x.exp(), x[:3].tan()

    pairs = torch.cartesian_prod(x, x).T.contiguous()
    expected = [y.to(dtype) for y in apply(*pairs.double())]
    limits = torch.finfo(dtype)
    actual = compiled(apply, strict=True)(*pairs)
    torch.testing.assert_close(
        actual, expected, rtol=8 * limits.eps, atol=limits.tiny, equal_nan=True
    )

    # Eager's own gives NaN where the quotient overflows.
    with np.errstate(invalid="ignore"):
        exact = torch.from_numpy(np.fmod(*pairs.numpy()))
    actual = compiled(lambda x, y: x.fmod(y), strict=True)(*pairs)
    torch.testing.assert_close(actual, exact, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(actual.nan_to_num().signbit(), exact.nan_to_num().signbit())
