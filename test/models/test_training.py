"""Twenty steps of training follow eager's losses."""

import copy
import os
from functools import partial
from unittest import mock

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from accuracy import off_device
from torch import nn

import fxmlir
from harness import compiled, explained, full, placed

STEPS = 20


class Network(nn.Sequential):
    def forward(self, x):
        """Under `DistributedDataParallel`, Dynamo compiles no `forward` that is PyTorch's own."""
        return super().forward(x)


def transformer(dropout=0.0, hidden=64):
    def block():
        return nn.TransformerEncoderLayer(32, 4, hidden, dropout, "gelu", batch_first=True)

    layers = [nn.Embedding(50, 32), block(), block(), nn.Flatten(), nn.Linear(12 * 32, 10)]
    return Network(*layers), torch.randint(50, (3, 8, 12))


def convolutional():
    def block(inputs, outputs, pool):
        conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(), pool)

    layers = [block(3, 8, nn.MaxPool2d(2)), block(8, 16, nn.AvgPool2d(2)), nn.AdaptiveAvgPool2d(1)]
    return Network(*layers, nn.Flatten(), nn.Linear(16, 10)), torch.randn(3, 8, 3, 12, 12)


def losses_of(model, batches, run=None):
    torch.manual_seed(1)
    labels = torch.randint(10, batches.shape[:2])
    optimiser = torch.optim.SGD(model.parameters(), lr=0.03, momentum=0.9)
    losses = []
    for step in range(STEPS):
        optimiser.zero_grad()
        loss = F.cross_entropy((model if run is None else run)(batches[step % 3]), labels[step % 3])
        loss.backward()
        optimiser.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def check_training(model, batches, wrap=lambda model: model, **options):
    reference = wrap(copy.deepcopy(model))
    model = wrap(model)
    expected = losses_of(reference, batches)
    actual, report = explained(losses_of, model, batches, compiled(model, **options))
    assert expected[-3:].sum() < expected[:3].sum()
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4)
    torch.testing.assert_close(model.state_dict(), reference.state_dict(), rtol=1e-3, atol=1e-3)
    return report


@pytest.mark.parametrize("make", [transformer, convolutional])
def test_each_pass_is_one_launch(make):
    report = check_training(*make(), strict=True)
    assert (report.launches, off_device(report)) == (2 * STEPS, set())


@pytest.mark.parametrize(
    ("make", "backward_op"),
    [
        full(transformer, "gelu_backward"),
        (convolutional, "convolution_backward"),
    ],
)
def test_the_backward_of_a_host_region_stays_on_the_host(make, backward_op):
    model, batches = make()
    fxmlir.annotate(placement="host")(model[1])
    report = check_training(model, batches, strict=True)
    assert backward_op in placed(report, "host")
    assert placed(report, "host").count(backward_op) == placed(report, "device").count(backward_op)


@pytest.mark.full
def test_dropout_draws_what_eager_draws():
    report = check_training(*transformer(dropout=0.1))
    assert all("random" in reason for reason in off_device(report))
    assert "native_layer_norm_backward" in placed(report, "device")


def train_as_rank(rank, store, make, has_host_region):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(rank)
    # Dynamo splits the graph at each full bucket, so that communication overlaps the backward pass.
    model, batches = make()
    if has_host_region:
        fxmlir.annotate(placement="host")(model[1])
    report = check_training(
        model,
        batches,
        lambda m: nn.parallel.DistributedDataParallel(m, bucket_cap_mb=1),
        strict=True,
    )
    assert report.launches >= 2 * STEPS
    assert bool(off_device(report)) == has_host_region
    dist.destroy_process_group()


def reduce_as_rank(rank, store):
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)

    def exchange(x):
        total, largest = x.sin(), x.cos()
        dist.all_reduce(total)
        dist.all_reduce(largest, dist.ReduceOp.MAX)
        return total * largest

    x = torch.arange(4.0) + rank
    actual, report = explained(compiled(exchange), x)
    torch.testing.assert_close(actual, exchange(x))
    assert placed(report, "host").count("all_reduce") == 2
    assert {"sin", "cos", "mul"} <= set(placed(report, "device"))
    dist.destroy_process_group()


def on_two_processes(function, folder, *args):
    with mock.patch.dict(os.environ, GLOO_SOCKET_IFNAME="lo"):
        torch.multiprocessing.spawn(function, (folder / "store", *args), nprocs=2)


@pytest.mark.full
@pytest.mark.parametrize(
    ("make", "has_host_region"), [(partial(transformer, hidden=4096), True), (convolutional, False)]
)
def test_two_processes_train_together(make, has_host_region, tmp_path):
    on_two_processes(train_as_rank, tmp_path, make, has_host_region)


@pytest.mark.full
def test_collectives_are_host_calls(tmp_path):
    on_two_processes(reduce_as_rank, tmp_path)
