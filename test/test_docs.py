"""The manual's samples work as printed."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fxmlir
from harness import ROOT


def samples(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)


def run_commands(page, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    script = "\n".join(samples(page, "sh"))
    return subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=folder,
        env=os.environ | {"PATH": path},
        check=True,
        stdout=subprocess.PIPE,
        text=True,
    ).stdout


@pytest.mark.parametrize("sample", samples("targets.md", "python"), ids=lambda _: "")
def test_a_sample_of_a_target_runs(sample):
    names = {"fxmlir": fxmlir, "__name__": "sample"}
    exec(sample, names)
    assert any(isinstance(v, type) and issubclass(v, fxmlir.Target) for v in names.values())


def test_the_tutorial_builds_and_runs_its_target(tmp_path):
    source = ROOT / "examples/targets/tiny.c"
    for excerpt in samples("target-tutorial.md", "c"):
        assert excerpt in source.read_text()
    shutil.copy(source, tmp_path)
    assert "it has only add, mul, tanh and matmul" in run_commands("target-tutorial.md", tmp_path)


def test_the_sample_of_the_c_api_builds_and_runs(tmp_path):
    (tmp_path / "main.c").write_text(*samples("c-api.md", "c"))
    assert run_commands("c-api.md", tmp_path) == "16\n"
