"""Each way to install gives a product that works outside the checkout."""

import os
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from harness import ROOT

MODEL = """
import sys, torch
model, x = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.GELU()), torch.randn(2, 4)
run = torch.compile(model, backend="fxmlir", options={"strict": True})
torch.testing.assert_close(run(x), model(x))
assert sys.modules["fxmlir"].__file__.startswith(sys.prefix)
"""

CONSUMER = f"""
cmake_minimum_required(VERSION 4.4)
project(consumer C)
find_package(fxmlir 0.1 REQUIRED)
add_library(tiny MODULE "{ROOT}/examples/targets/tiny.c")
target_link_libraries(tiny PRIVATE fxmlir::target m)
add_library(pass MODULE "{ROOT}/examples/rms_norm_pass/replace_rms_norm.c")
target_link_libraries(pass PRIVATE fxmlir::pass)
add_executable(user user.c)
target_link_libraries(user PRIVATE fxmlir::fxmlir)
"""

USER = """
#include <fxmlir/fxmlir.h>
#include <stdio.h>
int main(void) {
  static const char ir[] = "fx.graph @f(%x: tensor<f32>) -> tensor<f32> {"
    "%y = fx.call_function \\"aten.tanh.default\\"(%x) : (tensor<f32>) -> tensor<f32>\\n"
    "fx.output %y : tensor<f32> }";
  FxError error;
  FxCompileOptions options = {.target = "build/libtiny.so"};
  FxProgram *program = fxProgramCompile(ir, sizeof ir - 1, &options, &error);
  puts(program ? fxProgramGetText(program) : error.message);
}
"""


def run(*command, cwd):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    return subprocess.run(
        command, cwd=cwd, env=environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def test_the_examples_build_against_the_cmake_package(tmp_path):
    prefix = tmp_path / "prefix"
    (tmp_path / "CMakeLists.txt").write_text(CONSUMER)
    (tmp_path / "user.c").write_text(USER)
    run("cmake", "--install", ROOT / "build", "--prefix", prefix, cwd=tmp_path)
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    assert "device.tanh" in run("build/user", cwd=tmp_path)
    assert "--fx-to-device" in run(prefix / "bin/fx-opt", "--help", cwd=tmp_path)


def test_a_missing_mlir_is_named_with_its_install_command(tmp_path):
    hidden = "-DCMAKE_DISABLE_FIND_PACKAGE_MLIR=ON"
    done = subprocess.run(["cmake", ROOT, "-B", tmp_path, hidden], capture_output=True, text=True)
    assert done.returncode
    assert "apt-get install libmlir-22-dev" in done.stderr


def test_an_installed_tool_names_the_library_that_it_lacks(tmp_path):
    """The loader finds an empty file first, and fails as it does without MLIR."""
    (tmp_path / "libxxhash.so.0").touch()
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    for code in ("import fxmlir", "import fxmlir_tools; fxmlir_tools.run()"):
        command = [sys.executable, "-c", code]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode
        assert "apt-get install libmlir-22" in done.stderr


@pytest.mark.full
@pytest.mark.parametrize("way", ["checkout", "wheel", "git"])
def test_pip_installs_a_working_package(way, tmp_path):
    # The new environment borrows PyTorch from this one, after its own packages.
    venv.create(tmp_path / "venv", with_pip=True)
    scripts = tmp_path / "venv/bin"
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    source = f"git+{ROOT.as_uri()}" if way == "git" else ROOT
    if way == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, cwd=tmp_path)
        (source,) = tmp_path.glob("fxmlir-*-abi3-*.whl")
    run(scripts / "pip", "install", "--no-deps", source, cwd=tmp_path)
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))

    run(scripts / "python", "-c", MODEL, cwd=tmp_path)
    assert "--fx-to-device" in run(scripts / "fx-opt", "--help", cwd=tmp_path)
    plugin, flag = run(scripts / "fxmlir", "config", "--plugin", "--cflags", cwd=tmp_path).split()
    assert Path(plugin).is_file()
    assert Path(plugin).is_relative_to(packages)
    assert Path(flag.removeprefix("-I"), "fxmlir/target.h").is_file()
