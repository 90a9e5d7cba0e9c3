"""The manual's samples work as printed."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import fxmlir
from harness import ROOT, needs_opencl

PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")))]


def samples(page, language):
    text = (ROOT / page).read_text()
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


def pages_with(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if samples(page, language)])


@pages_with("python")
def test_the_python_of_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "sample.py"
    script.write_text("\n".join(samples(page, "python")))
    runpy.run_path(str(script), {"fxmlir": fxmlir, "torch": torch})


@pages_with("mlir")
def test_the_ir_of_a_page_verifies(page):
    text = "// -----\n".join(samples(page, "mlir"))
    command = [ROOT / "build/bin/fx-opt", "--split-input-file"]
    assert subprocess.run(command, input=text, text=True, stdout=subprocess.PIPE, check=True).stdout


@pytest.mark.full
@pytest.mark.parametrize("page", PAGES)
def test_the_links_of_a_page_lead_somewhere(page):
    path = ROOT / page
    prose = re.sub(r"```.*?```|`[^`\n]*`(?!\])", "", path.read_text(), flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [link for link in links if not (path.parent / link).exists()] == []


def test_the_rule_in_the_guide_for_contributors_is_real():
    source = (ROOT / "passes/aten/activation.c").read_text()
    for excerpt in samples("docs/contributing.md", "c"):
        assert excerpt in source


@needs_opencl
@pytest.mark.full
def test_the_sample_of_the_opencl_target_runs():
    exec(*samples("opencl.md", "python"), {})


@pytest.mark.full
def test_the_sample_of_conformance_runs(tmp_path):
    assert ", 0 failed" in run_commands("conformance.md", tmp_path)


def test_the_tutorial_builds_and_runs_its_target(tmp_path):
    source = ROOT / "examples/targets/tiny.c"
    for excerpt in samples("docs/target-tutorial.md", "c"):
        assert excerpt in source.read_text()
    shutil.copy(source, tmp_path)
    assert "it has only add, mul, tanh and matmul" in run_commands(
        "docs/target-tutorial.md", tmp_path
    )


def test_the_sample_of_the_c_api_builds_and_runs(tmp_path):
    (tmp_path / "main.c").write_text(*samples("docs/c-api.md", "c"))
    assert run_commands("docs/c-api.md", tmp_path) == "16\n"
