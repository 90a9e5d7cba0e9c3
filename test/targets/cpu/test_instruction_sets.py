"""Code for each instruction set is generated on any machine."""

import re

import pytest
import torch
from cpu_check import check

from harness import compiled

PRODUCTS = {"avx2": r"vfmadd\w+ps.*ymm", "avx512": r"vfmadd\w+ps.*zmm", "neon": r"fmla\s+v\d+\.4s"}


def model():
    convolutions = [torch.nn.Conv2d(32, 32, 3, groups=groups) for groups in (1, 32)]
    layers = [torch.nn.Flatten(2), torch.nn.TransformerEncoderLayer(256, 4, 64, batch_first=True)]
    return torch.nn.Sequential(*convolutions, *layers).eval(), torch.randn(1, 32, 20, 20)


def run_if_possible(function, x, isa, path):
    try:
        check(function, (x,), target_options={"isa": isa, "assembly": path})
    except RuntimeError as error:
        assert "this machine cannot run code for" in str(error)


@pytest.mark.parametrize("isa", PRODUCTS)
def test_code_uses_the_vectors_of_its_instruction_set(isa, tmp_path):
    path = tmp_path / "kernels.s"
    run_if_possible(*model(), isa, path)
    assert re.search(PRODUCTS[isa], path.read_text())
    assert isa == "avx512" or "zmm" not in path.read_text()


@pytest.mark.parametrize(
    ("isa", "call"), [("avx2", "_ZGVdN8v_atanf"), ("avx512", "_ZGVeN16v_atanf"), ("neon", "atanf")]
)
def test_the_c_library_gets_the_vectors_that_it_takes(isa, call, tmp_path):
    path = tmp_path / "kernels.s"
    run_if_possible(lambda x: x.atan(), torch.randn(99), isa, path)
    assert re.search(rf"\s{call}\b", path.read_text())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"isa": "mmx"}, "isa is 'mmx', not native, avx2, avx512 or neon"),
        ({"tiles": "4"}, "there is no option 'tiles'"),
        ({"assembly": "/no/such/folder/kernels.s"}, "cannot write assembly to /no/such/folder"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(Exception, match=message):
        compiled(lambda x: x + 1, target_options=options)(torch.ones(3))
