"""Convolutions in each of their forms: packed, in place, depthwise and by Winograd's method."""

import random

import pytest
import torch
from cpu_check import check
from torch.nn import functional


def random_layer(draw, inputs, axes):
    kind = draw.choice(["plain", "plain", "pointwise", "depthwise", "any"])
    outputs = draw.choice([3, 16, 40, 70, 128])
    settings = {"kernel_size": 3, "padding": draw.choice([0, 1, 1, 2])}
    if kind == "pointwise":
        settings = {"kernel_size": 1, "stride": draw.choice([1, 1, 2])}
    elif kind == "depthwise":
        outputs = inputs * draw.choice([1, 1, 2])
        settings |= {"groups": inputs, "stride": draw.choice([1, 2])}
    elif kind == "any":
        settings = {
            "kernel_size": [draw.choice([1, 2, 3]) for _ in range(axes)],
            "padding": 2,
            "stride": draw.choice([1, 2]),
            "dilation": draw.choice([1, 2]),
            "groups": 2 if inputs % 2 == outputs % 2 == 0 and draw.random() < 0.5 else 1,
        }
    return getattr(torch.nn, f"Conv{axes}d")(inputs, outputs, **settings)


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(6, 150))]
)
def test_chains_of_convolutions(seed, thread_count):
    draw = random.Random(seed)
    thread_count(draw.choice([1, 2, 5]))
    axes, channels = draw.choice([1, 2, 2, 2, 2, 3]), draw.choice([3, 32, 50])
    extents = [draw.randint(3, 9 if axes == 3 else 40) for _ in range(axes)]
    dtype = draw.choice([torch.float32] * 5 + [torch.float64])
    x = y = torch.randn(draw.choice([1, 1, 3]), channels, *extents, dtype=dtype)
    layers = []
    while len(layers) < 8 and min(y.shape[2:]) >= 3:
        layers += [random_layer(draw, y.shape[1], axes).to(dtype), torch.nn.ReLU()]
        y = layers[-2](y)
    model = torch.nn.Sequential(*layers)
    if axes == 2 and draw.random() < 0.3:
        model, x = (item.to(memory_format=torch.channels_last) for item in (model, x))
    check(model, (x,))


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 30))]
)
def test_convolutions_with_few_outputs(seed, thread_count):
    draw, layers, inputs = random.Random(seed), [], []
    thread_count(draw.choice([1, 2, 5]))
    for _ in range(6):
        axes, groups = draw.choice([1, 2, 2, 3]), draw.choice([1, 1, 3])
        channels = groups * draw.choice([8, 16, 48, 128])
        dtype = draw.choice([torch.float32] * 3 + [torch.float64, torch.bfloat16])
        layer = getattr(torch.nn, f"Conv{axes}d")(
            channels,
            groups * draw.randint(1, 7),
            [draw.randint(1, 3) for _ in range(axes)],
            draw.choice([1, 1, 2]),
            padding=draw.choice([0, 1]),
            dilation=draw.choice([1, 2]),
            groups=groups,
            dtype=dtype,
        )
        extents = [draw.randint(0, 4) + [130, 20, 11][axes - 1] for _ in range(axes)]
        x = torch.randn(draw.choice([1, 2]), *extents, channels, dtype=dtype).movedim(-1, 1)
        layers.append(layer)
        inputs.append(x if draw.random() < 0.5 else x.contiguous())
    check(lambda xs: [layer(x) for layer, x in zip(layers, xs, strict=True)], (inputs,))


def test_few_outputs_from_scattered_channels_and_from_any_image():
    layer = torch.nn.Conv2d(16, 2, 3)
    check(lambda x: layer(x[..., :4].flatten(-2).movedim(-1, 1)), (torch.randn(1, 14, 19, 4, 5),))
    check(layer, (torch.randn(2, 16, 14, 19),), (torch.randn(3, 16, 4, 5),))


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 30))]
)
def test_transposed_convolutions(seed):
    draw, layers, inputs = random.Random(seed), [], []
    for _ in range(6):
        axes, groups = draw.choice([1, 2, 2, 3]), draw.choice([1, 1, 2, 6])
        stride = [draw.randint(1, 4) for _ in range(axes)]
        layer = getattr(torch.nn, f"ConvTranspose{axes}d")(
            6,
            draw.choice([6, 18]),
            [draw.randint(1, 6) for _ in stride],
            stride,
            padding=[draw.randint(0, 3) for _ in stride],
            output_padding=[draw.randrange(step) for step in stride],
            groups=groups,
            dilation=draw.choice([1, 1, 1, 2]),
        )
        layers.append(layer)
        inputs.append(torch.randn(2, 6, *(draw.randint(7, 9) for _ in stride)))
    check(lambda xs: [layer(x) for layer, x in zip(layers, xs, strict=True)], (inputs,))


@pytest.mark.parametrize(
    ("kernel", "stride", "groups"), [(4, 2, 1), (3, 2, 2), (3, 1, 1), (5, 3, 1)]
)
def test_large_transposed_weights_on_few_pixels(kernel, stride, groups):
    layer = torch.nn.ConvTranspose2d(40, 52, kernel, stride, 1, stride - 1, groups)
    images = [torch.randn(3, 40, *shape) for shape in [(1, 1), (1, 6), (5, 4)]]
    check(lambda xs: [layer(x) for x in xs], (images,))


def test_one_compile_serves_any_transposed_image():
    layer = torch.nn.ConvTranspose2d(5, 4, (3, 4), 2, padding=1, output_padding=(1, 0))
    images = [torch.randn(n, 5, h, w) for n, h, w in [(2, 6, 9), (3, 2, 7)]]
    images[1][0, 0, 1, 3] = torch.inf
    check(layer, *((x,) for x in images))


@pytest.mark.parametrize(("batch", "groups"), [(6, 1), (1, 1), (4, 8)])
def test_the_gradient_of_a_weight_sums_over_large_images(batch, groups):
    def gradient(x, by_output):
        return torch.nn.grad.conv2d_weight(x, (8, 8 // groups, 3, 3), by_output, 1, 1, 1, groups)

    check(gradient, tuple(torch.randn(2, batch, 8, 80, 60)))


@pytest.mark.parametrize("stride", [1, 2])
def test_the_gradient_of_a_depthwise_weight_in_any_layout_and_size(stride):
    layer = torch.nn.Conv2d(24, 24, 3, stride)  # Dynamo keeps a module's numbers static.

    def gradient(x, by_output):
        return torch.nn.grad.conv2d_weight(x, (24, 1, 3, 3), by_output, layer.stride, 1, 1, 24)

    def arguments(batch, height, width):
        by_output = torch.randn(batch, -(height // -stride), -(width // -stride), 24)
        return torch.randn(batch, 24, height, width), by_output.movedim(-1, 1)

    check(gradient, arguments(5, 30, 23))
    check(gradient, arguments(5, 30, 23), arguments(2, 7, 12))


def residual_block(channels):
    first, second = (torch.randn(channels, channels, 3, 3) / 20 for _ in range(2))

    def block(x):
        y = functional.conv2d(x, first, padding=1).relu()
        return (functional.conv2d(y, second, padding=1) + y).sum(1)

    return block


def test_one_compile_serves_any_image():
    sizes = [(2, 21, 30), (3, 2, 5), (2, 8, 45)]
    check(residual_block(48), *((torch.randn(n, 48, h, w),) for n, h, w in sizes))


@pytest.mark.parametrize("value", [float("inf"), float("nan")])
def test_a_value_that_is_not_finite_reaches_only_its_own_windows(value):
    weight, x = torch.rand(64, 64, 3, 3), torch.randn(1, 64, 24, 24)
    x[0, 5, 9, 14] = value
    check(lambda x: functional.conv2d(x, weight, padding=1).amax(1), (x,))
    # Here the direct convolution has its pixels in the lanes, and the faster one its channels.
    weight, x = torch.rand(256, 256, 3, 3), torch.randn(1, 256, 7, 7)
    spoilt = x.clone()
    spoilt[0, 5, 2, 6] = value
    check(lambda *images: [functional.conv2d(x, weight, padding=1) for x in images], (x, spoilt))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_inverted_residual_blocks(layout):
    # Tiles finish the pointwise convolutions, and the windows go in runs where an extent allows.
    def block(x, expand, filters, project, bias):
        y = functional.relu6(functional.conv2d(x, expand))
        y = functional.silu(functional.conv2d(y, filters, padding=1, groups=len(filters)))
        return functional.max_pool2d(x + functional.conv2d(y, project, bias), 3, 2, 1)

    for channels, height, width in [(24, 12, 9), (19, 7, 10), (32, 5, 3)]:
        wide = 4 * channels
        x = torch.randn(2, channels, height, width).contiguous(memory_format=layout)
        shapes = [(wide, channels, 1, 1), (wide, 1, 3, 3), (channels, wide, 1, 1), (channels,)]
        check(block, (x, *(torch.randn(shape) / 4 for shape in shapes)))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_windows_are_computed_in_runs_of_any_length(layout):
    cases = [(3, 1, 14), (3, 1, 15), (3, 2, 16), (5, 1, 12), (5, 2, 8), (7, 1, 9), (3, 1, 11)]
    cases += [(3, 1, 13), (5, 2, 37), (7, 1, 17), (3, 2, 45)]  # Their last runs overlap.
    layers = [torch.nn.Conv2d(20, 20, n, stride, n // 2, groups=20) for n, stride, _ in cases]
    images = [torch.randn(2, 20, n, n).contiguous(memory_format=layout) for *_, n in cases]
    check(lambda xs: [functional.silu(f(x)) for f, x in zip(layers, xs, strict=True)], (images,))


def test_group_norms_and_resampling_between_convolutions():
    first, last = torch.nn.Conv2d(3, 32, 3, padding=1), torch.nn.Conv2d(64, 16, 1)

    def block(x):
        x = functional.group_norm(first(x) + 9, 8)
        wide = [functional.interpolate(x, scale_factor=2, mode=m) for m in ("bilinear", "nearest")]
        return last(torch.cat(wide, 1))

    check(block, (torch.randn(2, 3, 96, 90),))
