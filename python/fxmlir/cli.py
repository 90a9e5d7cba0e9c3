"""The `fxmlir` command."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

from fxmlir import _native
from fxmlir.conformance import command as conformance
from fxmlir_tools import BINARIES, HEADERS


def _settings() -> dict[str, tuple[str, list[str]]]:
    """For each flag of `fxmlir config`, its help and its words."""
    lib, mlir = BINARIES / "lib", Path(_native.MLIR_PREFIX)
    return {
        "plugin": ("the plugin for stock mlir-opt", [str(lib / "libFxPlugin.so")]),
        "cflags": ("compiler flags for a target or a user of the C API", [f"-I{HEADERS}"]),
        "libs": ("linker flags for the C API", [f"-L{lib}", f"-Wl,-rpath,{lib}", "-lFxmlir"]),
        "pass-cflags": ("compiler flags for a pass", [f"-I{HEADERS}", f"-I{mlir}/include"]),
        "pass-libs": (
            "linker flags for a pass",
            [f"-L{mlir}/lib", "-lMLIRCAPIIR", "-lMLIR", "-lLLVM", "-lstdc++"],
        ),
    }


def _escaped(word: str) -> str:
    """For xargs and make. Most paths stay as they are, and so also suit a shell's `$(...)`."""
    return re.sub(r"""[\s'"\\]""", r"\\\g<0>", word)


def _config(arguments: argparse.Namespace) -> int:
    settings = _settings()
    if arguments.asked == ["plugin"]:
        print(*settings["plugin"][1])
    elif arguments.asked:
        print(*(_escaped(word) for name in arguments.asked for word in settings[name][1]))
    else:
        for name, (_, words) in settings.items():
            print(f"{name}:", *map(_escaped, words))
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

    conformance.add_arguments(
        commands.add_parser("conformance", help="test each device op that a target accepts")
    )

    arguments = parser.parse_args(argv)
    return int(arguments.run(arguments))
