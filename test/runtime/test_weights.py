"""Nothing that is derived from a weight goes stale."""

import ctypes
import gc

import pytest
import torch
from torch import nn
from torch.nn.utils.parametrizations import weight_norm

import fxmlir
from harness import PROBE, compiled, explained, matches_eager, placed


class Folded(nn.Module):
    """One weight reaches the device as it is, and one through a constant."""

    def __init__(self):
        super().__init__()
        self.plain = nn.Parameter(torch.randn(4, 4))
        self.folded = nn.Parameter(torch.randn(4, 4))

    def forward(self, x):
        with fxmlir.annotate(placement="constant"):
            derived = self.folded.cumsum(0).sin()
        return x @ derived @ self.plain


def by_copy(model):
    for weight in model.parameters():
        weight.copy_(torch.randn(4, 4))


def through_data(model):
    for weight in model.parameters():
        weight.data.mul_(2)


def by_new_data(model):
    for weight in model.parameters():
        weight.data = torch.randn(4, 4)


def through_numpy(model):
    for weight in model.parameters():
        weight.detach().numpy()[3, 3] += 1


def by_a_fused_optimiser(model):
    for weight in model.parameters():
        weight.grad = torch.ones(4, 4)
    torch.optim.SGD(model.parameters(), lr=0.5, fused=True).step()


def by_loading(model):
    model.load_state_dict(Folded().state_dict())


each_device = pytest.mark.parametrize(
    "options",
    [{}, {"target": PROBE}, {"target": PROBE, "target_options": {"prepare": True}}],
    ids=["shared", "uploaded", "prepared"],
)


@each_device
def test_every_kind_of_change_is_seen(options):
    model, x = Folded(), torch.randn(2, 4)
    run = compiled(model, **options)
    matches_eager(model, x, run=run)
    changes = (by_copy, through_data, by_new_data, through_numpy, by_a_fused_optimiser, by_loading)
    for change in changes:
        with torch.no_grad():
            change(model)
        report = matches_eager(model, x, run=run)
        assert placed(report, "constant") == ["cumsum", "sin"]
        assert placed(report, "device") == ["mm", "mm"]


@each_device
@pytest.mark.parametrize("freeze", [False, True])
def test_instances_share_a_compile_and_nothing_else(options, freeze):
    run, x = compiled(lambda model, x: model(x), freeze=freeze, **options), torch.randn(2, 4)
    kept = Folded()
    for _ in range(5):  # A new instance may be given the memory of the last.
        for model in (kept, Folded()):
            with torch.no_grad():
                actual, report = explained(run, model, x)
                torch.testing.assert_close(actual, model(x))
            assert placed(report, "constant")


@each_device
@torch.no_grad()
def test_a_frozen_model_changes_on_refresh(options):
    model, x = Folded(), torch.randn(2, 4)
    run = compiled(model, freeze=True, **options)
    before = run(x)
    model.folded.add_(1)
    assert torch.equal(run(x), before)
    fxmlir.refresh()
    assert placed(matches_eager(model, x, run=run), "constant")


@torch.no_grad()
def test_a_change_anywhere_in_a_large_weight_is_seen():
    weight = nn.Parameter(torch.zeros(200_001))
    run, x = compiled(lambda x: x + weight, target=PROBE, strict=True), torch.zeros(200_001)
    elements = weight.detach().numpy()
    for place in (0, 2**15, 2**16, 200_000):  # The middle two are alike within their pieces.
        elements[:] = 0
        elements[place] = 1
        assert run(x).argmax() == place
    assert explained(run, x)[1].transfer_bytes == 2 * x.nbytes


@pytest.mark.parametrize("freeze", [False, True])
def test_a_weight_normalised_convolution_is_folded(freeze):
    model, x = weight_norm(nn.Conv1d(4, 8, 3)), torch.randn(1, 4, 9)
    run = compiled(model, freeze=freeze, strict=True)
    for weight in model.parameters():
        assert placed(matches_eager(model, x, run=run), "device") == ["convolution"]
        weight.data.add_(1)
        fxmlir.refresh()


def test_only_inputs_and_results_cross_on_a_warm_call():
    model, x = Folded(), torch.randn(2, 4)
    run = compiled(model, target=PROBE)
    assert matches_eager(model, x, run=run).transfer_bytes == 2 * x.nbytes + 2 * model.plain.nbytes
    assert matches_eager(model, x, run=run).transfer_bytes == 2 * x.nbytes


def test_a_buffer_that_the_graph_writes_is_not_frozen():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.total = nn.Buffer(torch.zeros(2))

        def forward(self, x):
            self.total.add_(x)
            return self.total * x

    run = compiled(Counter(), target=PROBE, freeze=True, strict=True)
    assert [run(torch.ones(2))[0].item() for _ in range(3)] == [1, 2, 3]


@torch.no_grad()
def test_the_copies_of_dead_weights_are_freed():
    live = ctypes.c_long.in_dll(ctypes.CDLL(PROBE), "probeLiveBuffers")
    run = compiled(lambda model, x: model(x), target=PROBE, strict=True)
    counts = []
    for _ in range(6):
        run(Folded(), torch.randn(2, 4))
        gc.collect(0)
        counts.append(live.value)
    assert counts[-1] <= counts[1]
