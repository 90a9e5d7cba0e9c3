"""Finds and starts the native tools. It stands apart so that starting one imports no PyTorch."""

import ctypes
import os
import sys
from pathlib import Path
from typing import NoReturn

_PACKAGE = Path(__file__).resolve().parents[1] / "fxmlir"
# A wheel holds the native parts inside the package. A checkout has them beside it.
_IS_WHEEL = (_PACKAGE / "lib").is_dir()
BINARIES = _PACKAGE if _IS_WHEEL else _PACKAGE.parents[1] / "build"
HEADERS = _PACKAGE / "include" if _IS_WHEEL else _PACKAGE.parents[1] / "capi"


def advice(error: Exception) -> str:
    """What to do about a failure to load fxmlir's library."""
    if not any(library in str(error) for library in ("libMLIR", "libLLVM", "libxxhash")):
        return str(error)
    return f"fxmlir needs MLIR 22: sudo apt-get install libmlir-22 libllvm22 libxxhash0 ({error})"


def run() -> NoReturn:
    """Becomes the native tool that has the name of the script that was started."""
    try:
        ctypes.CDLL(str(BINARIES / "lib/libFxmlir.so"))
    except OSError as error:
        sys.exit(advice(error))
    tool = BINARIES / "bin" / Path(sys.argv[0]).name
    os.execv(tool, [str(tool), *sys.argv[1:]])
