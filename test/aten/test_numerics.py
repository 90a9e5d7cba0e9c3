"""What `op_db` leaves out: accuracy over a whole range, signed zeros, mixed dtypes."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F

from harness import compiled, explained, full, placed

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, math.inf, -math.inf, math.nan]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]


def on_device(function, *args):
    results, report = explained(compiled(function, strict=True, dynamic=False), *args)
    assert (report.launches, placed(report, "host")) == (1, [])
    return results


def check(function, *args, **tolerances):
    """`function` gives a dict, whose keys then name what is wrong."""
    actual, expected = on_device(function, *args), function(*args)
    torch.testing.assert_close(actual, expected, equal_nan=True, **tolerances)
    return actual, expected


def sizes(low, high):
    return torch.logspace(low, high, 3000)


def both_signs(x):
    return torch.cat([x, -x])


RANGES = {
    "gammaln": torch.cat([sizes(-37, 35), torch.linspace(0.5, 9, 3000), -sizes(-37, -1)]),
    "digamma": torch.cat([sizes(-37, 37), torch.linspace(1, 9, 3000), -sizes(-37, -0.5)]),
    "erfinv": both_signs(torch.cat([sizes(-30, 0), 1 - sizes(-7, 0)])),
    "ndtri": torch.cat([sizes(-37, 0), 1 - sizes(-7, 0)]),
    "erfcx": torch.cat([sizes(-9, 30), -sizes(-9, 0.5)]),
    "log_ndtr": torch.cat([sizes(-9, 0.5), -sizes(-9, 15)]),
    "i0": both_signs(sizes(-9, 1.9)),
    "i1": both_signs(sizes(-9, 1.9)),
    "i0e": both_signs(sizes(-9, 30)),
    "i1e": both_signs(sizes(-9, 30)),
}


def test_special_functions_are_accurate_over_their_range():
    def apply(ranges):
        return {name: getattr(torch.special, name)(x) for name, x in ranges.items()}

    exact = apply({name: x.double() for name, x in RANGES.items()})
    actual = on_device(apply, RANGES)
    torch.testing.assert_close(actual, exact, rtol=2e-6, atol=0, check_dtype=False)


def test_special_functions_at_their_poles_and_ends():
    x = torch.tensor([*SPECIAL, -3.0, -0.3, -20.25, 2.0, 100.0, -1e9, -1e38])
    check(lambda x: {name: getattr(torch.special, name)(x) for name in RANGES}, x)


@pytest.mark.parametrize("dtype", [torch.float32, full(torch.bfloat16)])
def test_zeros_keep_their_sign(dtype):
    unary = "neg abs sqrt rsqrt reciprocal sin tan tanh asin atan sinh erf expm1 log1p floor ceil"
    unary += " round trunc relu sign frac square erfinv"
    binary = "add sub mul div fmod remainder floor_divide copysign atan2 pow"

    def apply(x, y):
        results = {name: getattr(torch, name)(x) for name in unary.split()}
        results |= {name: getattr(torch, name)(x, y) for name in binary.split()}
        return results | {"silu": F.silu(x), "+0": x + 0, "*0": x * 0}

    x = torch.tensor(SPECIAL, dtype=dtype)
    signs = [
        {name: y.signbit() & ~y.isnan() for name, y in results.items()}
        for results in check(apply, x, x[:, None].clone())
    ]
    torch.testing.assert_close(*signs)


def sample(dtype, *shape):
    return (torch.rand(shape) * 9 + 1).to(dtype) if dtype != torch.bool else torch.rand(shape) > 0.5


@pytest.mark.parametrize("shape", [(19,), full(())], ids=str)
def test_promotion_of_every_pair_of_dtypes(shape):
    dtypes = [torch.bool, *INTEGERS, *FLOATS]

    def apply(xs, ys):
        pairs = itertools.product(xs, ys)
        return {(x.dtype, y.dtype): (x + y, x < y) for x, y in pairs}

    check(apply, [sample(d, 19) for d in dtypes], [sample(d, *shape) for d in dtypes])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_floats_accumulate_in_f32(dtype):
    def apply(x):
        return {"sum": x.sum(), "mean": x.mean(), "mm": x[None] @ x[:, None], "scan": x.cumsum(0)}

    check(apply, torch.ones(5000, dtype=dtype), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_scattered_half_floats_accumulate_in_f32(dtype):
    def apply(x, index):
        return x[:2].index_add(0, index, x), x[:2].scatter_add(0, index[:, None].expand_as(x), x)

    x, index = torch.ones(4095, 8, dtype=dtype), torch.zeros(4095, dtype=torch.long)
    assert [y[:, 0].tolist() for y in on_device(apply, x, index)] == [[4096, 1]] * 2


@pytest.mark.parametrize("dtype", INTEGERS[:-1], ids=str)
def test_narrow_integers_wrap(dtype):
    limits = torch.iinfo(dtype)
    x = torch.tensor([limits.min, limits.max, 0, 7], dtype=dtype)
    check(lambda x: {"+": x + 1, "*": x * x, "-": -x, "sum": x.sum(), "//": x // 3, "%": x % 3}, x)


@pytest.mark.parametrize("dtype", INTEGERS[:-1], ids=str)
def test_a_bound_beyond_the_range_of_integers_bounds_nothing(dtype):
    limits = torch.iinfo(dtype)
    x = torch.tensor([limits.min, limits.max, 0, 7], dtype=dtype)
    low, high = limits.min - 3, limits.max + 3
    check(
        lambda x: (x.clamp(low, high), x.clamp(2, high), x.clamp(low), F.hardtanh(x, low, 3.5)), x
    )
    with pytest.raises(RuntimeError, match="outside the"):
        compiled(lambda x: x.clamp(min=high))(x)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_one_number_in_a_tensor_scales_half_floats_unrounded(dtype):
    def apply(x, numbers):
        return {i: (x * y, x / y, x // y) for i, y in enumerate(numbers)}

    numbers = [torch.tensor(90601.0).double(), torch.tensor(3e-9), torch.tensor([90601])]
    check(apply, torch.tensor([0, 1e-3, 0.37, 7, 900], dtype=dtype), numbers, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_ldexp_reaches_across_the_range(dtype):
    limits = torch.finfo(dtype)
    x = torch.tensor([0, limits.tiny, -1.5, limits.max], dtype=dtype)[:, None].repeat(1, 12)
    exponents = torch.tensor([0, 1, 20, 150, 1100, 5000])
    check(torch.ldexp, x, both_signs(exponents), rtol=0, atol=limits.tiny)


def test_attention_passes_on_nan_and_gives_zeros_where_it_sees_nothing():
    query, key, value = (torch.randn(1, 2, length, 8) for length in (5, 64, 64))
    query[0, 0, :3, 0] = torch.tensor([math.nan, math.inf, -math.inf])
    mask = torch.rand(5, 64) > 0.3
    mask[4] = False
    check(lambda *args: {"": F.scaled_dot_product_attention(*args)}, query, key, value, mask)


def check_gradients(function, *args, **options):
    def gradients(run):
        return torch.autograd.grad(run(*args).square().sum(), args)

    actual, report = explained(gradients, compiled(function, strict=True, **options))
    assert (report.launches, placed(report, "host")) == (2, [])
    torch.testing.assert_close(actual, gradients(function), rtol=1e-4, atol=1e-5)


def test_attention_trains_with_symbolic_groups_and_head_size():
    def attend(query, key, value):
        return F.scaled_dot_product_attention(query, key, value, enable_gqa=True)

    inputs = (torch.randn(3, heads, 5, 8, requires_grad=True) for heads in (6, 2, 2))
    check_gradients(attend, *inputs, dynamic=True)


@pytest.mark.parametrize("size", [(7,), (3, 9), (5, 2, 6)])
def test_the_gradient_of_exact_nearest_upsampling(size):
    x = torch.randn(1, 2, *[4] * len(size), requires_grad=True)
    check_gradients(lambda x: F.interpolate(x, size, mode="nearest-exact"), x, dynamic=False)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_embedding_bags(mode):
    def apply(ids, table, offsets):
        return {
            (pad, last): F.embedding_bag(
                ids, table, offsets, mode=mode, padding_idx=pad, include_last_offset=last
            )
            for pad, last in [(None, False), (2, True)]
        }

    ids = torch.tensor([2, 1, 4, 2, 0, 3, 3])
    check(apply, ids, torch.randn(5, 3), torch.tensor([0, 1, 1, 4, 7]))


def test_histograms_and_smooth_resizing():
    def apply(x):
        resized = {
            (mode, size): F.interpolate(x, size, mode=mode, antialias=True)
            for mode, size in [("bicubic", (5, 40)), ("bilinear", (1, 7))]
        }
        return resized | {"histc": x.round().histc(4, -1, 2)}

    check(apply, torch.randn(1, 2, 23, 17))


def test_a_bag_keeps_only_the_nans_of_its_first_row():
    def largest(index, weight, offsets):
        return {
            pad: F.embedding_bag(index, weight, offsets, mode="max", padding_idx=pad)
            for pad in (None, 0)
        }

    weight = torch.tensor([[math.nan, 1, 1], [2, math.nan, 0], [1, 3, math.nan]])
    check(largest, torch.tensor([0, 1, 2, 2, 0]), weight, torch.tensor([0, 3, 3]))
