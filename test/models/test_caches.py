"""A buffer that is updated in place ends up as in eager, and is not copied on the way."""

import pytest
import torch
from accuracy import off_device

from harness import compiled, explained, full


def by_layer(cache, x, positions, start):
    for layer in range(2):
        cache[layer, :, positions] = x
        x = x + cache[layer, :, :2]
    return x


def by_slices(cache, x, positions, start):
    cache[-1, :2, start : start + 2] = x[:2]
    cache[0].index_copy_(-2, positions, x)
    return cache[:, :2, : start + 2].sum()


def accumulating(cache, x, positions, start):
    cache[1, 2, start] += cache[1, 2, start + 1] * x[0, 0]
    cache[0, :, 1::2].index_put_((positions - 1, positions), x[0], accumulate=True)
    cache[1, :, 4, 1:3] = 7
    return x + 1


def reading_what_it_replaces(cache, x, positions, start):
    before = cache[0, :, :2] * 1
    cache[0, :, 1:3] = cache[0, :, 0:2] + x
    cache[0, :, 0:2] = x
    return before + cache[0, :, 1:3]


def updating_a_copy_too(cache, x, positions, start):
    before = cache[1].clone()
    cache[1, :, positions] = x
    return before.index_copy(1, positions + 1, x)


def arguments(cache):
    return cache, torch.randn(3, 2, 8), torch.tensor([3, 1]), 5


@pytest.mark.parametrize("dynamic", [False, full(True)])
@pytest.mark.parametrize(
    "step", [by_layer, by_slices, accumulating, reading_what_it_replaces, updating_a_copy_too]
)
def test_writes_through_views(step, dynamic):
    cache, *others = arguments(torch.randn(2, 3, 12, 8))
    reference, run = cache.clone(), compiled(step, strict=True, dynamic=dynamic)
    for _ in range(2):
        actual, report = explained(run, cache, *others)
        torch.testing.assert_close((actual, cache), (step(reference, *others), reference))
        assert (report.launches, off_device(report)) == (1, set())


@pytest.mark.parametrize("step", [by_layer, by_slices, accumulating])
def test_only_the_pages_of_the_new_elements_are_touched(step, tmp_path):
    """The cache is a file of holes. A page that is written takes up room there."""
    path, shape = tmp_path / "cache", (2, 3, 1 << 18, 8)
    cache = torch.from_file(str(path), shared=True, size=torch.Size(shape).numel()).view(shape)
    compiled(step, strict=True)(*arguments(cache))
    assert path.stat().st_blocks * 512 < cache.nbytes / 2
    cache.fill_(1)
    assert path.stat().st_blocks * 512 >= cache.nbytes


def test_an_index_outside_the_view_raises():
    def step(cache, positions):
        cache[1, :4][positions] = 1

    with pytest.raises(IndexError):
        compiled(step, strict=True)(torch.zeros(2, 8), torch.tensor([4]))
