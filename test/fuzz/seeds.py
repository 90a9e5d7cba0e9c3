"""Writes small modules from the lit tests and from PyTorch's `op_db`. Usage: seeds.py FOLDER"""

import contextlib
import hashlib
import re
import sys
from pathlib import Path

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_methods_invocations import op_db

import fxmlir


def modules_in(text):
    for part in text.split("// -----"):
        part = re.sub(r"^\s*//.*\n", "", part, flags=re.MULTILINE)
        aliases = re.findall(r"^[!#].*\n", part, re.MULTILINE)
        found = re.finditer(r"^fx\.graph (private )?(@\w+).*?^}\n", part, re.MULTILINE | re.DOTALL)
        graphs = list(found)
        for graph in graphs:
            if not graph[1]:
                module = graph[0]
                for callee in graphs:
                    module += callee[0] if callee[1] and callee[2] in module else ""
                yield "".join(aliases) + module


def module_of(entry):
    *_, sample = entry.sample_inputs("cpu", torch.float32)
    traced = make_fx(lambda arguments: entry.op(*arguments, **sample.kwargs))
    text = fxmlir.to_mlir(traced([sample.input, *sample.args]))
    return re.sub(r" loc\([^()]*\)", "", text)


def main(folder):
    tests = Path(__file__).parents[1].rglob("*.mlir")
    modules = [m for path in tests for m in modules_in(path.read_text(errors="replace"))]
    for entry in op_db:
        with contextlib.suppress(Exception):  # Some have no float sample, or cannot be traced.
            modules.append(module_of(entry))
    folder.mkdir()
    for module in modules:
        (folder / hashlib.sha1(module.encode()).hexdigest()).write_text(module)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
