"""Threads, re-entry, worker processes, Ctrl-C and leaks."""

import _thread
import functools
import gc
import itertools
import resource
import signal
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

import fxmlir
from fxmlir.options import Options
from fxmlir.program import Program
from harness import compiled, explained, placed

on_host = fxmlir.annotate(placement="host")


class Split(nn.Module):
    """Two launches, a host call and a constant."""

    def __init__(self, width=16):
        super().__init__()
        self.first, self.second = nn.Linear(width, width), nn.Linear(width, width)
        self.requires_grad_(False)

    def forward(self, x):
        with fxmlir.annotate(placement="constant"):
            scale = self.first.bias.exp()
        x = self.first(x).tanh() * scale
        with on_host:
            x = x.flip(0)
        return self.second(x)


def test_eight_threads_call_one_model():
    model = Split(64)
    run = compiled(model)

    def work(x):
        for _ in range(50):
            actual, report = explained(run, x)
            torch.testing.assert_close(actual, model(x))
            assert report.launches == 2

    inputs = [torch.randn(32, 64) for _ in range(8)]
    run(inputs[0])
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, inputs))


def test_eight_threads_compile_at_once():
    def work(width):
        model, x = Split(width), torch.randn(2, width)
        run = torch.compile(model, backend="fxmlir", dynamic=False, isolate_recompiles=True)
        actual, report = explained(run, x)
        torch.testing.assert_close(actual, model(x))
        assert report.launches == 2

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(3, 11)))


def test_a_host_call_enters_the_same_model_again():
    depths = []

    def descend(x):
        depths.append(len(depths))
        return run(x) if len(depths) < 3 else x.clone()

    inner = fxmlir.opaque(descend, result=torch.empty_like)
    run = compiled(lambda x: inner(x + 1) * 2 + x)
    actual, report = explained(run, torch.ones(2))
    assert actual.tolist() == [((4 * 2 + 3) * 2 + 2) * 2 + 1] * 2
    assert report.launches == 6


@pytest.mark.filterwarnings("ignore:.*fork")
def test_data_loader_workers_call_and_compile():
    model = Split(256)
    run = compiled(model)
    run(torch.randn(64, 256))  # The thread pool is running when the workers are forked.

    def collate(rows):
        actual, report = explained(run, torch.stack(rows))
        return actual, report.launches

    data = torch.randn(64 + 64 + 5, 256)
    loader = torch.utils.data.DataLoader(data, 64, num_workers=2, collate_fn=collate, timeout=120)
    for (actual, launches), x in zip(loader, data.split(64), strict=True):
        torch.testing.assert_close(actual, model(x), rtol=1e-4, atol=1e-4)
        assert launches == 2


def test_ctrl_c_is_honoured_between_launches(request):
    # A shell starts its background jobs with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    root = make_fx(lambda x: ((x * 2).flip(0) * 2).flip(0) * 2)(torch.ones(2))
    executable = Program(fxmlir.to_mlir(root), root, Options(host=("aten.flip*",)))._executable
    # These two host calls are C functions, since Python code would notice the signal by itself.
    signals = map(_thread.interrupt_main, [signal.SIGINT])
    press = functools.partial(next, zip([torch.ones(2)], signals, strict=True))
    reached = []
    with pytest.raises(KeyboardInterrupt):
        executable.run((press, reached.append), [torch.ones(2)])
    assert not reached
    assert executable.run((lambda x: (x,),) * 2, [torch.ones(2)])[0].tolist() == [8, 8]


def test_a_call_keeps_no_reference():
    model, x = Split(), torch.randn(2, 16)
    run = compiled(model)
    run(x)
    before = sys.getrefcount(x), sys.getrefcount(model.first.bias)
    result, report = explained(run, x)
    assert placed(report, "constant") == ["exp"]
    storage = weakref.ref(result.untyped_storage())
    del result
    assert storage() is None
    assert (sys.getrefcount(x), sys.getrefcount(model.first.bias)) == before


def test_a_dropped_compile_is_freed():
    def programs():
        gc.collect()
        return sum(type(value) is Program for value in gc.get_objects())

    before = programs()
    run = compiled(Split())
    run(torch.randn(2, 16))
    assert programs() == before + 1
    del run
    torch.compiler.reset()
    assert programs() == before


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def growth(step, count):
    """How much memory `count` steps take, after a fifth as many have warmed every cache."""
    for index in range(count // 5):
        step(index)
    before = resident_bytes()
    for index in range(count // 5, count + count // 5):
        step(index)
    return resident_bytes() - before


@pytest.mark.full
def test_memory_is_flat_over_100_000_calls():
    run, x = compiled(Split()), torch.randn(2, 16)
    assert growth(lambda _: run(x), 100_000) < 2**20


@pytest.mark.full
def test_memory_is_flat_over_ever_new_shapes():
    run, data = compiled(lambda x: (x @ x.t()).softmax(1), dynamic=True), torch.randn(20_000)
    shapes = list(itertools.product(range(2, 102), repeat=2))[::-1]

    def step(index):
        rows, columns = shapes[index]
        run(data[: rows * columns].view(rows, columns).clone())

    assert growth(step, 8_000) < 2**21


@pytest.mark.full
def test_memory_is_flat_over_500_dropped_compiles():
    # Traced beforehand, since PyTorch's tracers keep some memory of each graph.
    model, inputs = Split(), [torch.randn(rows, 16) for rows in range(2, 22)]
    roots = [make_fx(model)(x) for x in inputs]

    def step(index):
        x, root = inputs[index % 20], roots[index % 20]
        (actual,) = Program(fxmlir.to_mlir(root), root, Options(host=("aten.flip*",)))([x])
        torch.testing.assert_close(actual, model(x))

    assert growth(step, 500) < 2**22
