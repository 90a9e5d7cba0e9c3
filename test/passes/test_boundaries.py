"""Nothing that a caller can see depends on where a graph is split."""

import pytest
import torch
from boundary_programs import PROGRAMS, an_unused_draw_advances_the_generator
from comparison import TARGETS, Splitting, assert_like_eager
from torch._dynamo.backends.common import aot_autograd

import fxmlir
from harness import compiled, placed

each_program = pytest.mark.parametrize("make", PROGRAMS, ids=lambda make: make.__name__)


@pytest.mark.parametrize("options", TARGETS)
@each_program
def test_the_backend(make, options):
    with fxmlir.explain() as report:
        assert_like_eager(make, lambda function: compiled(function, **options))
    assert placed(report, "host") == make.on_host
    assert report.launches == 3 * make.launches


@each_program
def test_a_split_of_dynamos_graph(make):
    backend = Splitting()
    assert_like_eager(make, lambda function: torch.compile(function, backend=backend))
    backend.assert_placement()


@pytest.mark.full
@pytest.mark.parametrize("parity", [0, 1])
@each_program
def test_a_split_of_the_aten_graph_with_half_of_it_supported(make, parity):
    if make is an_unused_draw_advances_the_generator:
        pytest.skip("AOTAutograd drops the draw before there is a graph to split")
    splitting = Splitting(
        lambda node: len(node.name) % 2 == parity or "placement" in node.meta.get("custom", {})
    )
    backend = aot_autograd(fw_compiler=splitting, keep_inference_input_mutations=True)
    assert_like_eager(make, lambda function: torch.compile(function, backend=backend))
    splitting.assert_placement()
