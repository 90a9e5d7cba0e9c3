"""Runs the .mlir tests: `lit-22 -sv test`, or a file or folder in it.

In a RUN line, `fx-opt` runs both that tool and stock mlir-opt with the plugin, and fails unless
they agree. `%bin/fx-opt` is the tool alone. LLVM's tools are on the path without a version.
"""

import atexit
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import lit.formats

config, parameters = globals()["config"], globals()["lit_config"].params
here = Path(__file__).resolve().parent

# RUN lines split at spaces, so they see the checkout and the build through plain names.
links = Path(tempfile.mkdtemp())
atexit.register(shutil.rmtree, links)
tests, build = links / "source/test", links / "build"
tests.parent.symlink_to(here.parent)
build.symlink_to(Path(parameters.get("build", here.parent / "build")).resolve())
python = links / "python"
python.symlink_to(Path(sys.executable).resolve())
llvm = Path(parameters.get("llvm", "/usr/lib/llvm-22/bin"))

config.name = "fxmlir"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["Inputs"]
config.test_source_root = str(tests)
config.test_exec_root = str(build / "test")
config.environment["PATH"] = os.pathsep.join([str(llvm), os.environ["PATH"]])

# Stock mlir-opt cannot load a plugin that was built with sanitizers.
if parameters.get("sanitize"):
    both = f"{build}/bin/fx-opt"
else:
    both = f"{python} -IS {tests}/both_tools.py {build}"
    config.available_features.add("plugin")
config.substitutions += [
    (r"(?<![\w/.-])fx-opt\b", both),
    ("%python", str(python)),
    ("%bin", str(build / "bin")),
    ("%lib", str(build / "lib")),
    ("%llvm_lib", str(llvm.parent / "lib")),
    *((re.escape(f"{link.resolve()}/test"), f"{link}/test") for link in (build, tests.parent)),
]
config.recursiveExpansionLimit = 3  # The last of these apply to what lit makes of %s and %t.
