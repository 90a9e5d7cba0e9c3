"""The `fxmlir` command, and the scripts that start the native tools."""

import argparse
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from fxmlir import _native

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds the native parts inside the package. A checkout has them beside it.
_IS_WHEEL = (_PACKAGE / "lib").is_dir()
_BINARIES = _PACKAGE if _IS_WHEEL else _PACKAGE.parents[1] / "build"
_HEADERS = _PACKAGE / "include" if _IS_WHEEL else _PACKAGE.parents[1] / "capi"


def _settings() -> dict[str, tuple[str, list[str]]]:
    """For each flag of `fxmlir config`, its help and its words."""
    lib, mlir = _BINARIES / "lib", Path(_native.MLIR_PREFIX)
    return {
        "plugin": ("the plugin for stock mlir-opt", [str(lib / "libFxPlugin.so")]),
        "cflags": ("compiler flags for a target or a user of the C API", [f"-I{_HEADERS}"]),
        "libs": ("linker flags for the C API", [f"-L{lib}", f"-Wl,-rpath,{lib}", "-lFxmlir"]),
        "pass-cflags": ("compiler flags for a pass", [f"-I{_HEADERS}", f"-I{mlir}/include"]),
        "pass-libs": (
            "linker flags for a pass",
            [f"-L{mlir}/lib", "-lMLIRCAPIIR", "-lMLIR", "-lLLVM", "-lstdc++"],
        ),
    }


def _config(arguments: argparse.Namespace) -> int:
    settings = _settings()
    if arguments.asked:
        print(" ".join(word for name in arguments.asked for word in settings[name][1]))
    else:
        for name, (_, words) in settings.items():
            print(f"{name}: {shlex.join(words)}")
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="fxmlir")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    config = commands.add_parser("config", help="print the plugin's path and the build flags")
    for name, (meaning, _) in _settings().items():
        config.add_argument(
            f"--{name}", dest="asked", action="append_const", const=name, help=f"only {meaning}"
        )
    config.set_defaults(run=_config)

    arguments = parser.parse_args(argv)
    return int(arguments.run(arguments))


def run_tool() -> NoReturn:
    """Becomes the native tool that has the name of the script that was started."""
    tool = _BINARIES / "bin" / Path(sys.argv[0]).name
    os.execv(tool, [tool, *sys.argv[1:]])
