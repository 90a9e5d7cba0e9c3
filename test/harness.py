"""What the Python tests share."""

from pathlib import Path

import pytest
import torch
import transformers

import fxmlir

ROOT = Path(__file__).resolve().parents[1]
TINY = ROOT / "build/lib/test/libtiny.so"
PROBE = ROOT / "build/lib/test/libprobe.so"

needs_opencl = pytest.mark.skipif(
    not (ROOT / "build/lib/libFxOpenCL.so").exists(), reason="built without OpenCL"
)


def full(*values):
    """A case of `parametrize` that only `./dev test --full` runs."""
    return pytest.param(*values, marks=pytest.mark.full)


def compiled(function, *, dynamic=None, **options):
    return torch.compile(function, backend="fxmlir", dynamic=dynamic, options=options)


def explained(run, *args):
    """Returns the result of one call and its report."""
    with fxmlir.explain() as report:
        return run(*args), report


def placed(report, placement):
    """The ops with that placement, without their namespace and overload."""
    return [op.name.split(".")[1] for op in report.ops if op.placement == placement]


def matches_eager(function, *args, run=None, **options):
    """Checks one call without gradients against eager, and returns its report."""
    with torch.no_grad():
        actual, report = explained(compiled(function, **options) if run is None else run, *args)
        torch.testing.assert_close(actual, function(*args), rtol=1e-4, atol=1e-4, check_stride=True)
    return report


def small_bert(layers=2, width=32):
    """Returns a function of token ids, and such ids."""
    config = transformers.BertConfig(
        vocab_size=100,
        hidden_size=width,
        num_hidden_layers=layers,
        num_attention_heads=4,
        intermediate_size=4 * width,
    )
    model = transformers.BertModel(config, add_pooling_layer=False).eval()
    return lambda ids: model(ids).last_hidden_state, torch.randint(100, (1, 8))
