"""Joins a program's calls, as imported, with where the passes put them."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from fxmlir import _native, reader
from fxmlir.program import Program

_STATIC_EXTENT = re.compile(r"(?<=[<x])\d+(?=x)")


@dataclass
class OpRecord:
    """One call as it was imported."""

    name: str
    placement: str  # "device", "host" or "constant"
    reason: str  # Why it is not on the device; "" if it is.
    hints: dict[str, Any]
    source: str  # "model.py:41"
    module: str  # The path of the innermost module around it.
    module_class: str
    inlined: str = ""  # Why the preserved module around it was not kept whole.
    is_requested: bool = False  # A mark or a `host` pattern keeps it off the device.
    step: int | None = None  # Its place in `Report.steps`. A view may be in none.
    elements: int = field(default=0, repr=False)  # Those that it reads and writes.


def _elements(type_text: str) -> int:
    """Leaves out symbolic sizes, which the calls of one graph mostly share."""
    return math.prod(map(int, _STATIC_EXTENT.findall(type_text.partition(",")[0])))


def _calls(graph: reader.Graph) -> Iterator[tuple[reader.Op, OpRecord]]:
    types = dict(zip(graph.arguments, graph.types, strict=True))
    for op in graph.ops:
        types.update(zip(op.results, op.types, strict=True))
        if not op.name.startswith("fx.call_"):
            continue
        attributes = op.attributes
        hints = dict(attributes.get("fx.annotation", {}))
        hints.pop("placement", None)
        path, class_name = (attributes.get("fx.modules") or [("", "")])[-1]
        name = attributes.get("fx.opaque", attributes["target"])
        record = OpRecord(name, "device", "", hints, os.path.basename(op.source), path, class_name)
        if "fx.views" not in attributes or "fx.writes" in attributes:
            record.elements = sum(_elements(types[value]) for value in op.operands + op.results)
        yield op, record


def _place_off_device(record: OpRecord, attributes: dict[str, Any]) -> None:
    record.placement = "constant" if "fx.constant" in attributes else "host"
    record.reason = attributes["fx.reason"]
    asked = attributes.get("fx.annotation", {}).get("placement")
    record.is_requested = asked in ("host", "constant") or "fx.opaque" in attributes


def records_of(program: Program) -> list[tuple[OpRecord, str | None]]:
    """Each call of `program`, with the name of the step that runs it."""
    imported = reader.program_in(reader.read(_native.Module(program.imported)))
    calls = [(op, record) for op, record in _calls(imported) if "fx.id" in op.attributes]
    records: dict[object, OpRecord] = {op.attributes["fx.id"]: record for op, record in calls}
    steps: dict[object, str] = {}

    graphs = reader.read(program.module)
    final = reader.program_in(graphs)
    launches = [op for op in final.ops if op.name == "device.launch"]
    for index, launch in enumerate(launches):
        for number in launch.attributes.get("fx.ids", ()):
            steps.setdefault(number, f"launch_{index}")
    for name in (op.attributes["callee"] for op in final.ops if op.name == "device.host_call"):
        for op, found in _calls(graphs[name]):
            if "fx.reason" in op.attributes:
                # A call that a pass of the user's has made gets a record too.
                key = op.attributes.get("fx.id", id(op))
                _place_off_device(records.setdefault(key, found), op.attributes)
                steps[key] = name
    for entry in final.attributes.get("fx.inlined", ()):
        for number in entry["ids"]:
            records[number].inlined = entry["reason"]
    return [(record, steps.get(key)) for key, record in records.items()]
