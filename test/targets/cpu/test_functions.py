"""The functions that the target computes by its own polynomials."""

import pytest
import torch

from harness import compiled

SPECIAL = [0.0, -0.0, 1.0, -1.0, 1e-42, -1e-42, 3e38, -3e38, torch.inf, -torch.inf, torch.nan]


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh", "erf", "sin", "cos"])
def test_a_function_is_right_to_a_few_units_in_the_last_place(name):
    bits = torch.randint(-(2**31), 2**31, (100_000,), dtype=torch.int32)
    x = torch.cat(
        [torch.tensor(SPECIAL), bits.view(torch.float32), torch.linspace(-110, 110, 10**5)]
    )
    function = getattr(torch, name)
    actual, expected = compiled(lambda x: function(x), strict=True)(x), function(x.double()).float()
    torch.testing.assert_close(actual, expected, rtol=8 * 2**-23, atol=2**-148, equal_nan=True)
    assert torch.equal(actual[:2].signbit(), expected[:2].signbit())
