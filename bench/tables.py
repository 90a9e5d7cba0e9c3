"""Writes measurements as Markdown and JSON."""

import argparse
import dataclasses
import importlib.metadata
import json
import os
import statistics
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import torch
from engines import NOT_HELD
from measure import Measurement

Results = Mapping[str, Mapping[str, Measurement]]  # By case, then by engine.


def table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
        print(f"\n{title}\n", *(f"| {' | '.join(map(str, line))} |" for line in lines), sep="\n")


def figure(value: float | None, scale: float = 1, unit: str = "") -> str:
    """Three significant digits, without an exponent."""
    return "-" if value is None else f"{float(f'{value * scale:.3g}'):,g}{unit}"


def ratio(row: Mapping[str, Measurement], rivals: Iterable[str], field: str) -> float | None:
    """The least `field` among `rivals` over fxmlir's, if all of them have one."""
    ours, *theirs = (getattr(row.get(name), field, None) for name in ("fxmlir", *rivals))
    return None if not ours or None in theirs else min(theirs) / ours


def goal(what: str, ratios: Collection[float | None], mean: float, least: float) -> list[str]:
    """A row for `goals`. Leaves out the cases that have no ratio."""
    known = [value for value in ratios if value is not None]
    if not known:
        return []
    found = statistics.geometric_mean(known), min(known)
    target = f"{mean}x" + (f", none under {least}x" if least else "")
    verdict = "met" if found[0] >= mean and found[1] >= least else "missed"
    counted = f"{len(known)} of {len(ratios)}"
    return [what, counted, *(f"{value:.2f}x" for value in found), target, verdict]


def goals(rows: Iterable[list[str]]) -> None:
    header = ("fxmlir", "cases", "geometric mean", "worst", "target", "")
    table("Against the targets", header, [row for row in rows if row])


def _conditions(settings: argparse.Namespace) -> dict[str, str]:
    libraries = ["torch", "transformers", *({"onnxruntime"} & set(settings.engines))]
    return {
        "processor": torch.cpu.get_capabilities().get("cpu_name", "unknown"),
        "threads": str(settings.threads),
        "instructions": f"{settings.isa} ({torch.backends.cpu.get_cpu_capability()} is there)",
        **{name: importlib.metadata.version(name) for name in libraries},
        **{name: value for name, value in os.environ.items() if name.startswith(("OMP_", "GOMP_"))},
    }


def finish(results: Results, settings: argparse.Namespace, **more: Any) -> None:
    """Prints the conditions and what went wrong, and writes JSON. Exits with 1 if fxmlir failed."""
    conditions = _conditions(settings)
    print("\n" + "; ".join(f"{name}: {value}" for name, value in conditions.items()) + ".")
    if settings.isa != "native":
        print(NOT_HELD)
    cells = [(case, *item) for case, row in results.items() for item in row.items()]
    for case, name, found in cells:
        if found.failure:
            print(f"- {case}, {name} failed: {found.failure.splitlines()[0]}")
        elif found.host_ops:
            print(f"- {case}, {name} left on the host: {', '.join(found.host_ops)}")
    if settings.json:
        everything = {"conditions": conditions, **more, "results": results}
        settings.json.write_text(json.dumps(everything, default=dataclasses.asdict, indent=1))
    if any(found.failure and "fxmlir" in name for _, name, found in cells):
        sys.exit(1)
