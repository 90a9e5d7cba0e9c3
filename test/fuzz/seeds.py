"""Cuts the lit tests into small modules, one for each public graph. Usage: seeds.py FOLDER"""

import hashlib
import re
import sys
from pathlib import Path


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


def main(folder):
    folder.mkdir(exist_ok=True)
    for path in Path(__file__).parents[1].rglob("*.mlir"):
        for module in modules_in(path.read_text(errors="replace")):
            (folder / hashlib.sha1(module.encode()).hexdigest()).write_text(module)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
