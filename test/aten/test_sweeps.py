"""PyTorch's own samples give eager's results, wherever `aot_eager` does."""

import subprocess
import sys
from pathlib import Path

import pytest
from sweep import read_results

# A few entries for each family of rules.
CORE = """addmm amax argmax cat clamp cumsum div.floor_rounding index_add index_copy log_softmax
    nn.functional.conv_transpose2d nn.functional.group_norm nn.functional.interpolate.bilinear
    nn.functional.avg_pool2d nn.functional.pad.reflect nn.functional.softplus sort unfold where"""


@pytest.fixture
def swept(tmp_path):
    def run(script, *arguments):
        results = tmp_path / "results.jsonl"
        command = [sys.executable, Path(__file__).with_name(script), results, *arguments]
        subprocess.run(command, check=True)
        rows = read_results(results)
        assert {name: row["faults"] for name, row in rows.items() if row["faults"]} == {}
        return {name for name, row in rows.items() if row["device_ops"] and not row["off_device"]}

    return run


def test_some_ops_of_each_family(swept):
    assert swept("op_db.py", "float32", "--samples=3", *CORE.split()) == set(CORE.split())


@pytest.mark.full
@pytest.mark.parametrize(
    ("arguments", "on_device"),
    [
        ("op_db.py float32", 450),
        ("op_db.py bfloat16 --samples=6", 450),
        ("op_db.py int64 --samples=6", 360),
        ("op_db.py bool --samples=6", 260),
        ("op_db.py float32 --dynamic --samples=3", 400),
        ("op_db.py float32 --backward --samples=4", 400),
        ("module_db.py float32 --samples=6", 100),
        ("module_db.py float32 --backward --samples=3", 100),
    ],
)
def test_every_entry(swept, arguments, on_device):
    assert len(swept(*arguments.split())) >= on_device
