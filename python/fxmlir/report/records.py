"""Joins a program's calls, as imported, with where the passes put them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from fxmlir import _native, clock, reader
from fxmlir.program import Program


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
    seconds: float = 0.0  # On the host, over all runs. A launch is timed only as a whole.


def _calls(graph: reader.Graph) -> Iterator[tuple[int, reader.Op]]:
    return (item for item in enumerate(graph.ops) if item[1].name.startswith("fx.call_"))


def _record(op: reader.Op) -> OpRecord:
    attributes = op.attributes
    hints = dict(attributes.get("fx.annotation", {}))
    hints.pop("placement", None)
    path, class_name = (attributes.get("fx.modules") or [("", "")])[-1]
    name = attributes.get("fx.opaque", attributes["target"])
    return OpRecord(name, "device", "", hints, op.source.rpartition("/")[2], path, class_name)


def _place_off_device(record: OpRecord, attributes: dict[str, Any]) -> None:
    record.placement = "constant" if "fx.constant" in attributes else "host"
    record.reason = attributes["fx.reason"]
    asked = attributes.get("fx.annotation", {}).get("placement")
    record.is_requested = asked in ("host", "constant") or "fx.opaque" in attributes


def records_of(
    program: Program, seconds: Mapping[clock.Place, float]
) -> list[tuple[OpRecord, str | None]]:
    """Each call of `program`, with the name of the step that runs it."""
    imported = reader.program_in(reader.read(_native.Module(program.imported)))
    calls = [op for _, op in _calls(imported) if "fx.id" in op.attributes]
    records: dict[object, OpRecord] = {op.attributes["fx.id"]: _record(op) for op in calls}
    steps: dict[object, str] = {}

    graphs = reader.read(program.module)
    final = reader.program_in(graphs)
    launches = [op for op in final.ops if op.name == "device.launch"]
    for index, launch in enumerate(launches):
        for number in launch.attributes.get("fx.ids", ()):
            steps.setdefault(number, f"launch_{index}")
    for name in (op.attributes["callee"] for op in final.ops if op.name == "device.host_call"):
        for position, op in _calls(graphs[name]):
            if "fx.reason" in op.attributes:
                # A call that a pass of the user's has made gets a record too.
                key = op.attributes.get("fx.id", id(op))
                record = records[key] = records.get(key) or _record(op)
                _place_off_device(record, op.attributes)
                record.seconds += seconds.get((name, position), 0.0)
                steps[key] = name
    for entry in final.attributes.get("fx.inlined", ()):
        for number in entry["ids"]:
            records[number].inlined = entry["reason"]
    return [(record, steps.get(key)) for key, record in records.items()]
