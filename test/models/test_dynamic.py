"""One compile serves every batch size, length and image size."""

import math

import pytest
import torch
import torch.nn.functional as F
from accuracy import check_whole
from architectures import ARCHITECTURES
from test_architectures import SMALL

from bench import models
from harness import compiled, full, matches_eager, placed


def check_shapes(name, inputs):
    check_one_compile(models.build((SMALL | ARCHITECTURES)[name])[0], inputs)


def check_one_compile(model, inputs):
    run = compiled(model, strict=True, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for x in inputs:
            check_whole(model, (x,), run=run)


@pytest.mark.parametrize(
    "name", ["bert", *map(full, ["gpt2", "llama", "gemma2", "bloom", "deberta-v2"])]
)
def test_text_of_any_length(name):
    shapes = [(3, 17), (2, 64), (5, 2), (2, 200)]
    check_shapes(name, [torch.randint(3, 1000, shape) for shape in shapes])


@pytest.mark.parametrize("name", [full("resnet"), full("convnext")])
def test_images_of_any_size(name):
    shapes = [(2, 3, 75, 90), (5, 3, 64, 64), (4, 3, 131, 67)]
    check_shapes(name, [torch.randn(shape) for shape in shapes])


@pytest.mark.parametrize("name", [full("wav2vec2")])
def test_sound_of_any_length(name):
    check_shapes(name, [torch.randn(shape) for shape in [(2, 4000), (3, 2777)]])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x / math.sqrt(x.shape[2]) + x.long() * x.shape[3] ** -0.5 - 1 / len(x),
        lambda x: F.interpolate(x, (9, 14), mode="bilinear"),
        full(lambda x: F.interpolate(x, scale_factor=2)),
    ],
    ids=["floats", "resize", "upsample"],
)
def test_arithmetic_on_sizes(function):
    check_one_compile(function, [torch.randn(2, 3, 5, 6), torch.randn(4, 3, 7, 11)])


def test_a_float_from_sizes_may_be_beyond_half_floats():
    x = torch.full((301, 302), 900.0, dtype=torch.float16)
    report = matches_eager(lambda x: x / float(x.numel()), x, dynamic=True, strict=True)
    assert report.launches == 1


def test_a_float_from_sizes_is_computed_once_for_all_its_uses():
    def scale(x):
        factor = 1 / len(x)
        for _ in range(8):
            factor *= 1 - factor
        return x * factor

    report = matches_eager(scale, torch.ones(5), dynamic=True, strict=True)
    assert len(placed(report, "device")) < 40


@pytest.mark.full
def test_any_number_of_shared_heads():
    def attend(query, key):
        return F.scaled_dot_product_attention(query, key, key, enable_gqa=True)

    run = compiled(attend, strict=True, dynamic=True)
    for heads, groups in (6, 3), (12, 4):
        check_whole(attend, (torch.randn(2, heads, 9, 8), torch.randn(2, groups, 7, 8)), run=run)
