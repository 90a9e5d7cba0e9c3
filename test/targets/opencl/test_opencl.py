"""The opencl target. PoCL takes half a second for each kernel, so the default tests make few."""

import ctypes
import gc
import importlib
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import fxmlir
from bench import models
from fxmlir import options
from fxmlir.program import Program
from harness import ROOT, compiled, explained, matches_eager, needs_opencl, placed

WATCHED = ROOT / "build/lib/test/libopencl_watched.so"
OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")
pytestmark = needs_opencl


class Driver:
    """What driver.c has seen, and what it pretends."""

    def __init__(self, monkeypatch):
        self.library, self.monkeypatch = ctypes.CDLL(WATCHED), monkeypatch

    def __getitem__(self, name):
        return ctypes.c_long.in_dll(self.library, f"driver{name}").value

    def __setitem__(self, name, value):
        ctypes.c_long.in_dll(self.library, f"driver{name}").value = value

    def source(self):
        return ctypes.string_at(
            ctypes.addressof(ctypes.c_char.in_dll(self.library, "driverSource"))
        )

    def pretend(self, mode):
        self.monkeypatch.setenv("FX_TEST_DRIVER", mode)


@pytest.fixture
def driver(monkeypatch):
    """Makes the test open its device anew."""
    options._open.cache_clear()
    yield Driver(monkeypatch)
    options._open.cache_clear()


def on_device(function, *args, target="opencl", **settings):
    report = matches_eager(function, *args, target=target, strict=True, **settings)
    assert report.launches == 1
    return report


def program(body, signature):
    return Program(f"fx.graph @f{signature} {{{body}}}", None, options.Options(str(WATCHED)))


def normalise():
    """A program of two kernels, with a temporary between them."""
    x, row = "tensor<4x40xf32>", "tensor<40xf32>"
    body = f"""
        %c = fx.call_function "aten.cumsum.default"(%x, 0) : ({x}) -> {x}
        %s = fx.call_function "aten.amax.default"(%c, [0]) : ({x}) -> {row}
        fx.output %s : {row}"""
    return program(body, f"(%x: {x}) -> {row}")


def test_an_elementwise_chain_with_views_is_one_kernel(driver):
    def function(x, y):
        return ((x.t() * 2 + y).relu()[1:].exp() - 1).abs()

    before = driver["KernelRuns"]
    on_device(function, torch.randn(37, 5), torch.randn(37), target=WATCHED)
    assert driver["KernelRuns"] == before + 1


def test_a_warm_call_allocates_nothing_and_moves_only_inputs_and_outputs(driver):
    model, x = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8)), torch.randn(3, 8)
    run = compiled(model, target=WATCHED, strict=True)
    assert matches_eager(model, x, run=run).transfer_bytes > 2 * x.nbytes
    made = driver["BuffersMade"]
    assert matches_eager(model, x, run=run).transfer_bytes == 2 * x.nbytes
    assert driver["BuffersMade"] == made

    model[0].weight.data.mul_(2)
    report = matches_eager(model, x, run=run)
    assert report.transfer_bytes == 2 * x.nbytes + model[0].weight.nbytes


def test_a_long_sum_does_not_drift():
    x = torch.full((3, 30000), 0.1)
    x[1, 7] = torch.inf
    on_device(lambda x: x.sum(1), x)


def test_threads_share_a_program_whose_shapes_vary():
    def function(x):
        return x.cumsum(1).amax(0)

    run = compiled(function, dynamic=True, target="opencl", strict=True)
    inputs = [torch.randn(3, size) for size in range(4, 200, 5)]
    run(inputs[0])
    with ThreadPoolExecutor(4) as threads:
        torch.testing.assert_close(list(threads.map(run, inputs)), list(map(function, inputs)))


@pytest.mark.parametrize(
    ("function", "error"),
    [(lambda x, y: x[y * 2 - 2], IndexError), (torch.fmod, ZeroDivisionError)],
)
def test_a_bad_value_raises_and_the_next_call_works(function, error):
    x, run = torch.arange(4), compiled(function, target="opencl", strict=True)
    with pytest.raises(error, match="target 'opencl'"):
        run(x, torch.tensor([1, 0, 9, 2]))
    assert matches_eager(function, x, torch.tensor([1, 2, 1, 2]), run=run).launches == 1


def test_float64_stays_on_the_host_if_the_device_has_none(driver):
    driver.pretend("no-doubles")
    report = matches_eager(
        lambda x, y: (x.argsort(), y.sin()), torch.randn(9), torch.randn(3).double(), target=WATCHED
    )
    assert placed(report, "host") == ["sin"]
    assert "the OpenCL device has no float64" in report.ops[-1].reason


def test_a_gpu_shares_each_row_among_a_work_group(driver):
    driver.pretend("gpu")
    on_device(lambda x: F.layer_norm(x, (131,)), torch.randn(3, 131), target=WATCHED)
    assert b"barrier" in driver.source()


def test_no_name_of_the_users_reaches_a_kernel(driver):
    x = 'tensor<?xf32, #fx.sizes<"uchar16">>'
    body = f"""
        %y = fx.call_function "aten.neg.default"(%x) {{fx.annotation = {{tag = "*/ uchar16"}}}}
          : ({x}) -> {x} loc("uchar16\\0A#error":1:0)
        fx.output %y : {x}"""
    assert program(body, f"(%x: {x}) -> {x}")([torch.ones(3)])[0].tolist() == [-1] * 3
    assert b" void k0(" in driver.source()
    assert b"uchar16" not in driver.source()


@pytest.mark.parametrize(
    ("fault", "error", "cause"),
    [
        ("no-device", fxmlir.Error, "start: there is no OpenCL device"),
        ("old", fxmlir.Error, "has 'OpenCL 1.1 Mesa', but the target needs OpenCL 1.2"),
        ("compile", fxmlir.Error, "cannot compile the kernels: .*a planted fault"),
        ("allocate", MemoryError, "allocate: asking for .* CL_MEM_OBJECT_ALLOCATION_FAILURE"),
        ("launch", fxmlir.Error, "launch: starting a kernel gave CL_OUT_OF_RESOURCES"),
    ],
)
def test_a_failure_of_the_driver_is_named_and_leaks_nothing(driver, fault, error, cause):
    gc.collect()
    x, live = torch.randn(4, 40), (driver["LiveBuffers"], driver["LivePrograms"])
    run = normalise() if fault in ("allocate", "launch") else None
    driver.pretend(fault)
    with pytest.raises(error, match=f"target 'opencl' failed to .*{cause}"):
        (run or normalise())([x])
    driver.pretend("")
    torch.testing.assert_close((run or normalise())([x])[0], x.cumsum(0).amax(0))
    del run
    gc.collect()
    assert (driver["LiveBuffers"], driver["LivePrograms"]) == live


def test_a_temporary_that_the_device_cannot_hold_is_a_memory_error():
    def function(x):
        return (x[:, None] * x).cumsum(1).amax(0)

    run = compiled(function, dynamic=True, target="opencl", strict=True)
    with pytest.raises(
        MemoryError, match=r"target 'opencl' failed to launch: asking for \d+ bytes"
    ):
        run(torch.ones(1 << 20))
    assert matches_eager(function, torch.randn(5), run=run).launches == 1


def negate():
    x = 'tensor<?xf32, #fx.sizes<"s0">>'
    body = f"""
        %y = fx.call_function "aten.neg.default"(%x) : ({x}) -> {x}
        fx.output %y : {x}"""
    return program(body, f"(%x: {x}) -> {x}")


def test_idle_buffers_make_room_on_a_driver_that_allocates_late(driver):
    gc.collect()
    room = driver["Room"] = driver["LiveBuffers"] + 2
    driver.pretend("allocate-late")
    run = negate()
    for size in (100, 200, 300):
        assert run([torch.ones(size)])[0].sum() == -size
        assert driver["LiveBuffers"] == room
    driver["Room"] = room - 1
    with pytest.raises(MemoryError, match="CL_MEM_OBJECT_ALLOCATION_FAILURE"):
        run([torch.ones(400)])


def test_a_tensor_may_fill_the_devices_largest_buffer(driver):
    driver.pretend("small")
    run = negate()
    assert run([torch.ones(1000)])[0].sum() == -1000
    with pytest.raises(MemoryError, match="4004 bytes, but the device's largest buffer has 4000"):
        run([torch.ones(1001)])


def test_a_fork_is_refused_and_does_not_hang(driver):
    def in_child():
        for attempt in (lambda: run([torch.ones(3)]), negate):
            with pytest.raises(fxmlir.Error, match=r"does not work in a fork .* 'spawn'"):
                attempt()

    run = negate()
    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert run([torch.ones(3)])[0].tolist() == [-1] * 3


def test_the_user_picks_the_device():
    def open_device(**settings):
        return options.Options("opencl", tuple(settings.items())).device()

    with pytest.raises(fxmlir.Error, match=r"matches '99'; there are 0: (.*) \(") as listing:
        open_device(device="99")
    name = str(listing.value).partition("there are 0: ")[2][:5]
    assert open_device(device="0").name == open_device(device=name.swapcase()).name == "opencl"
    with pytest.raises(fxmlir.Error, match="no option 'devise', only device"):
        open_device(devise="0")


def test_only_the_target_links_opencl():
    def needs(library):
        return subprocess.check_output(["ldd", ROOT / "build/lib" / library], text=True)

    assert "libOpenCL" in needs("libFxOpenCL.so")
    assert "libOpenCL" not in needs("libFxmlir.so")
    assert "LLVM" not in needs("libFxOpenCL.so")


def test_a_build_without_the_target_says_what_to_install(tmp_path):
    for file in ("bin/fx-opt", "lib/libFxmlir.so"):
        (tmp_path / file).parent.mkdir()
        shutil.copy(ROOT / "build" / file, tmp_path / file)
    command = [tmp_path / "bin/fx-opt", "--fx-to-device=target=opencl"]
    failed = subprocess.run(command, input="", capture_output=True, text=True)
    assert "apt-get install ocl-icd-opencl-dev libclblast-dev" in failed.stderr


@pytest.mark.full
def test_two_devices_make_their_first_products_at_once(driver):
    t = "tensor<5x5xf32>"
    text = f"""fx.graph @f(%x: {t}) -> {t} {{
        %y = fx.call_function "aten.mm.default"(%x, %x) : ({t}, {t}) -> {t}
        fx.output %y : {t}}}"""
    x, choices = (
        torch.randn(5, 5),
        [options.Options("opencl", (("device", n),)) for n in ("0", "00")],
    )
    gc.collect()  # Closing the devices of earlier tests empties CLBlast's cache.
    runs = [Program(text, None, choice) for choice in choices]
    with ThreadPoolExecutor(2) as threads:
        torch.testing.assert_close(list(threads.map(lambda run: run([x])[0], runs)), [x @ x] * 2)


@pytest.mark.full
def test_a_kernel_has_no_more_parameters_than_opencl_promises(driver):
    def function(*terms):
        while len(terms) > 1:
            terms = [a + b for a, b in zip(terms[::2], terms[1::2], strict=True)]
        return terms[0]

    on_device(function, *(torch.randn(3) for _ in range(256)), target=WATCHED)
    heads = [line for line in driver.source().splitlines() if line.startswith(b"kernel")]
    assert 1 < max(line.count(b",") for line in heads) < 128


@pytest.mark.full
@pytest.mark.parametrize("seed", range(8))
def test_a_random_program_matches_eager_as_on_a_gpu(driver, monkeypatch, seed):
    monkeypatch.syspath_prepend(ROOT / "test/targets/cpu")
    fusion = importlib.import_module("test_fusion")
    draw = random.Random(seed)
    x = torch.randn(draw.sample([2, 3, 35], 3))
    driver.pretend("gpu")
    fusion.check(fusion.random_program(draw, x), (x,), target=WATCHED)


@pytest.mark.full
@pytest.mark.skipif(not OCLGRIND.exists(), reason="Oclgrind is not installed")
def test_a_simulator_finds_no_race_stray_access_or_wrong_call(tmp_path):
    """PoCL runs the items of a group in turn, which hides races."""
    settings = {
        "OCL_ICD_VENDORS": str(OCLGRIND),
        "OCLGRIND_LOG": str(tmp_path / "log"),
        "OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable",  # It cannot run all that LLVM optimises to.
        **{f"OCLGRIND_{check}": "1" for check in ("DATA_RACES", "UNIFORM_WRITES", "CHECK_API")},
    }
    command = [sys.executable, "-m", "pytest", "-qs", __file__, "-k", "a_gpu or a_bad_value"]
    tests = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert tests.returncode == 0, tests.stdout
    assert "Oclgrind" not in tests.stderr
    assert not (tmp_path / "log").read_text()


@pytest.mark.full
@pytest.mark.parametrize("name", models.MODELS)
def test_a_model_is_one_launch_and_only_inputs_and_outputs_cross(name):
    model, args = models.build(models.MODELS[name])
    run = compiled(model, target="opencl", strict=True)
    with torch.no_grad():
        run(*args)
        actual, report = explained(run, *args)
        expected = model(*args)
    assert (actual - expected).abs().max() <= models.tolerance(name) * expected.abs().max()
    assert report.launches == 1
    assert report.transfer_bytes == args[0].nbytes + actual.nbytes


@pytest.mark.full
@pytest.mark.parametrize(
    ("mode", "patterns"), [("", ["*"]), ("gpu", ["reduce-*", "window_reduce-*", "matmul-i*"])]
)
def test_it_passes_conformance(tmp_path, mode, patterns):
    command = [sys.executable, "-m", "fxmlir", "conformance", WATCHED if mode else "opencl"]
    command += ["--output", tmp_path, *(f"--only={pattern}" for pattern in patterns)]
    assert subprocess.run(command, env=os.environ | {"FX_TEST_DRIVER": mode}).returncode == 0
