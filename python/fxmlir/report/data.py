"""What `explain` collects."""

import dataclasses
import functools
import itertools
import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fxmlir.clock import Place
from fxmlir.program import Event, Program, observers
from fxmlir.report import graph_breaks, render
from fxmlir.report.graph_breaks import GraphBreak
from fxmlir.report.records import OpRecord, records_of


@dataclass
class Step:
    """A launch or a host call, with its totals over the runs of its graph."""

    graph: int  # Graphs are numbered in the order in which they first ran.
    name: str
    kind: str  # "launch", "host_call" or "constant"
    runs: int = 0  # A constant that was reused did not run.
    seconds: float = 0.0
    transfer_seconds: float = 0.0
    crossed_bytes: int = 0  # Of the tensors that a launch took and gave, weights aside.
    transfer_bytes: int = 0  # Really copied, weights included.


@dataclass
class Reason:
    """Host ops that have one reason, and what they cost."""

    name: str  # The op, or "" where they were asked to stay.
    reason: str
    count: int
    seconds: float
    source: str  # Of the costliest.
    module: str


class Report:
    """Where each op ran, and why. It is complete when the `explain` block ends."""

    def __init__(self) -> None:
        self._steps: dict[Program, dict[str, Step]] = {}
        self._call_seconds: dict[Program, dict[Place, float]] = {}
        self._breaks: list[GraphBreak] = []

    def _observe(self, program: Program, events: list[Event], seconds: dict[Place, float]) -> None:
        vars(self).pop("ops", None)
        steps = self._steps.setdefault(program, {})
        totals = self._call_seconds.setdefault(program, {})
        totals |= {place: totals.get(place, 0.0) + time for place, time in seconds.items()}
        for event in events:
            if event.name not in steps:
                steps[event.name] = Step(len(self._steps) - 1, event.name, event.kind)
            step = steps[event.name]
            step.runs += not event.cached
            step.seconds += event.seconds
            step.transfer_seconds += event.transfer_seconds
            step.crossed_bytes += event.crossed_bytes
            step.transfer_bytes += event.copied_bytes

    @property
    def steps(self) -> list[Step]:
        return [step for steps in self._steps.values() for step in steps.values()]

    @functools.cached_property
    def ops(self) -> list[OpRecord]:
        """One record for each call, in program order. A graph counts once, however often it ran."""
        found, numbers = [], itertools.count()
        for program, steps in self._steps.items():
            places: dict[str | None, int] = {name: next(numbers) for name in steps}
            for record, name in records_of(program, self._call_seconds[program]):
                record.step = places.get(name)
                found.append(record)
        return found

    @property
    def launches(self) -> int:
        return sum(step.runs for step in self.steps if step.kind == "launch")

    @property
    def host_calls(self) -> int:
        return sum(step.runs for step in self.steps if step.kind == "host_call")

    @property
    def transfer_bytes(self) -> int:
        """Bytes really copied. A target that shares the host's memory copies few."""
        return sum(step.transfer_bytes for step in self.steps)

    @property
    def crossed_bytes(self) -> int:
        """Bytes of the tensors that launches took and gave, weights aside."""
        return sum(step.crossed_bytes for step in self.steps)

    @property
    def graph_breaks(self) -> list[GraphBreak]:
        return graph_breaks.merged(self._breaks)

    @property
    def warnings(self) -> list[str]:
        """Of the `host` patterns that matched nothing in any graph that ran."""
        first, *others = [program.unmatched for program in self._steps] or [{}]
        return [text for key, text in first.items() if all(key in other for other in others)]

    @property
    def reasons(self) -> list[Reason]:
        """Why ops ran on the host: what the device lacks, then what was asked; costliest first."""
        ops = [op for op in self.ops if op.placement == "host"]
        groups: dict[tuple[str, str], list[tuple[float, OpRecord]]] = {}
        for op, seconds in zip(ops, _costs(ops, self.steps), strict=True):
            key = "" if op.is_requested else op.name, op.reason
            groups.setdefault(key, []).append((seconds, op))
        reasons = []
        for (name, reason), members in groups.items():
            _, worst = max(members, key=lambda member: member[0])
            total = sum(seconds for seconds, _ in members)
            reasons.append(Reason(name, reason, len(members), total, worst.source, worst.module))
        return sorted(reasons, key=lambda item: (not item.name, -item.seconds))

    def _as_dict(self) -> dict[str, Any]:
        totals = ("launches", "host_calls", "transfer_bytes", "crossed_bytes", "warnings")
        return {
            "targets": sorted({program.target_name for program in self._steps}),
            **{name: getattr(self, name) for name in totals},
            "reasons": [dataclasses.asdict(item) for item in self.reasons],
            "graph_breaks": [{**vars(item), "advice": item.advice} for item in self.graph_breaks],
            "steps": [dataclasses.asdict(step) for step in self.steps],
            "ops": [{**vars(op), "hints": render.finite(op.hints)} for op in self.ops],
        }

    def __str__(self) -> str:
        return render.as_text(self._as_dict())

    def to_json(self) -> str:
        return json.dumps(self._as_dict())

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Writes one page that needs no other file."""
        Path(path).write_text(render.as_html(self.to_json()), encoding="utf-8")


def _costs(ops: list[OpRecord], steps: list[Step]) -> list[float]:
    """Each host op costs its own time, and a share of the transfers that its host call causes.

    Those are half the transfers of each launch beside the call.
    """
    counts = Counter(op.step for op in ops)
    costs = []
    for op in ops:
        assert op.step is not None
        beside = steps[max(op.step - 1, 0) : op.step + 2]
        transfers = sum(step.transfer_seconds for step in beside) / 2
        costs.append(op.seconds + transfers / counts[op.step])
    return costs


@contextmanager
def explain() -> Iterator[Report]:
    """Records the compiled graphs that this thread runs inside the block."""
    report = Report()
    token = observers.set((*observers.get(), report._observe))
    try:
        with graph_breaks.collected_in(report._breaks):
            yield report
    finally:
        observers.reset(token)
