"""Each way that a matmul or attention is cut into blocks, tiles and tasks."""

import random

import pytest
import torch
from cpu_check import check
from torch.nn import functional

# Around the widths of vectors, the heights of tiles, and the blocks that caches hold.
EXTENTS = [1, 2, 3, 5, 7, 8, 13, 17, 25, 33, 49, 64, 97, 130, 200, 517]
DEPTHS = [2, 3, 15, 16, 65, 130, 300, 1100, 4500]
DTYPES = [torch.float32] * 4 + [torch.float64, torch.bfloat16, torch.float16]


def matrix(draw, batch, rows, columns, dtype):
    layout = draw.choice(["rows", "rows", "columns", "columns", "spaced", "repeated"])
    shape = (batch, columns, rows) if layout == "columns" else (batch, rows, 2 * columns)
    whole = (torch.randn(shape) / (rows * columns) ** 0.25).to(dtype)
    if layout == "columns":
        return whole.mT
    if layout == "repeated":
        return whole[:1, :, columns:].expand(batch, -1, -1)
    return whole[..., ::2] if layout == "spaced" else whole[..., :columns].contiguous()


def products(pairs):
    # A result is stored in eager's layout, but a product that is summed in one of its own choice.
    return [(a @ b).relu() if i % 2 else (a @ b).abs().amax(1) for i, (a, b) in enumerate(pairs)]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 40))]
)
def test_products_of_any_shape_and_layout(seed, threads, thread_count):
    draw, pairs = random.Random(2 * seed + threads // 2), []
    thread_count(threads)
    for _ in range(12):
        rows, lanes, depth = draw.choice(EXTENTS), draw.choice(EXTENTS), draw.choice(DEPTHS)
        batch, dtype = draw.choice([1, 1, 3]), draw.choice(DTYPES)
        dtype = dtype if rows * lanes * depth < 1e7 else torch.float32
        pairs.append(
            (matrix(draw, batch, rows, depth, dtype), matrix(draw, batch, depth, lanes, dtype))
        )
    check(products, (pairs,))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_sums_are_turned_for_a_result_that_lies_across_them(dtype):
    weight, bias = torch.randn(1003, 200, dtype=dtype) / 14, torch.randn(1003, dtype=dtype)

    def head(x, offset):
        return functional.linear(x, weight, bias) + offset

    calls = [
        (torch.randn(tokens, 200, dtype=dtype), torch.randn(tokens, 1003, dtype=dtype))
        for tokens in (32, 17, 77)
    ]
    check(head, *calls)
    for call in calls:
        check(head, call)


def test_tiny_products_and_deep_ones():
    shapes = [(700, 3, 3, 3), (90, 1, 16, 16), (1, 5, 8192, 7), (2, 40, 4500, 1), (1, 9, 4099, 9)]
    pairs = [
        (torch.randn(batch, depth, rows).mT, torch.randn(batch, depth, lanes))
        for batch, rows, depth, lanes in shapes
    ]
    check(products, (pairs,))


@pytest.mark.parametrize("is_transposed", [False, True])
def test_one_compile_serves_any_number_of_tokens(is_transposed):
    first, second = torch.randn(700, 150) / 12, torch.randn(150, 700) / 26
    first, second = (w.mT.contiguous().mT if is_transposed else w for w in (first, second))

    def block(x):
        y = functional.linear(functional.gelu(functional.linear(x, first)), second)
        return functional.layer_norm(x + y, x.shape[-1:])

    check(block, *((torch.randn(tokens, 150),) for tokens in (40, 2, 3, 9, 16, 67, 333)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_attention(dtype):
    def attend(query, key, value, mask):
        query = query.view(*query.shape[:2], 6, 22).transpose(1, 2)
        key, value = (x.view(*x.shape[:2], 3, 22).transpose(1, 2) for x in (key, value))
        attention = functional.scaled_dot_product_attention
        return (
            attention(query, key, value, is_causal=True, enable_gqa=True),
            attention(query, key, value, mask, enable_gqa=True),
        )

    def arguments(queries, keys):
        mask = torch.rand(queries, keys) < 0.7
        mask[0] = False
        key, value = torch.randn(2, 2, keys, 66, dtype=dtype)
        return torch.randn(2, queries, 132, dtype=dtype), key, value, mask

    check(attend, arguments(37, 53), arguments(4, 7), arguments(130, 130))


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_tiles_pack_the_next_block_of_a_deep_operand(dtype, threads, thread_count):
    thread_count(threads)
    shapes = [(1, 9, 3001, 701), (1, 14, 1001, 2500), (2, 61, 1500, 333), (1, 700, 5000, 83)]
    pairs = [
        (
            torch.randn(batch, rows, depth, dtype=dtype),
            torch.randn(batch, depth, lanes, dtype=dtype),
        )
        for batch, rows, depth, lanes in shapes
    ]
    check(lambda pairs: [a @ b for a, b in pairs], (pairs,))


@pytest.mark.parametrize("threads", [2, 3])
def test_layers_whose_panels_outgrow_the_cache_or_are_many(threads, thread_count):
    thread_count(threads)

    def layers(x, first, second):
        return functional.linear(functional.linear(x, first).relu(), second).amax(1)

    for tokens, width, hidden in [(150, 203, 2600), (49, 160, 960), (7, 1000, 333)]:
        weights = torch.randn(hidden, width), torch.randn(width, hidden)
        check(layers, (torch.randn(tokens, width), *weights))


@pytest.mark.parametrize("tokens", [5, 8, 11])
def test_few_tokens_with_any_depth(tokens):
    shapes = [(1, 70), (6, 3), (7, 66), (50, 129), (301, 515)]
    layers = [(torch.randn(tokens, depth), torch.randn(rows, depth)) for rows, depth in shapes]
    layers[-1][1][3, 1] = torch.inf
    check(lambda layers: [functional.gelu(x @ w.T + 1).sum(1) for x, w in layers[:-1]], (layers,))
    check(lambda layers: [x @ w.T for x, w in layers], (layers,))


@pytest.mark.parametrize("shape", [(2, 1, 70, 93), (1, 3, 70, 93), (70, 93)])
def test_attention_with_a_large_mask_that_lies_along_the_keys(shape):
    mask = torch.randn(shape).masked_fill(torch.rand(shape) < 0.3, -torch.inf)
    mask[..., 5, 1:] -= 90
    query, (key, value) = torch.randn(2, 3, 70, 16), torch.randn(2, 2, 3, 93, 16)
    check(lambda *args: functional.scaled_dot_product_attention(*args), (query, key, value, mask))


def test_a_transposed_mask_serves_later_layers_and_other_readers():
    def layers(x, bias):
        mask = bias.sort().values
        for _ in range(2):
            x = functional.scaled_dot_product_attention(x, x, x, mask)
            x = functional.scaled_dot_product_attention(x, x, x, bias)
        return x, mask, mask.sum(0) + bias

    check(layers, (torch.randn(2, 3, 70, 16), torch.randn(70, 70)))
