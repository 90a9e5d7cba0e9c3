"""The report as text and as a page, both made from its JSON form."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from importlib import resources
from operator import itemgetter
from typing import Any

_LONGEST_TABLE = 40
_LONGEST_REGION = 12  # One that has more ops is one row.
_DATA = '"REPORT"'


def finite(value: Any) -> Any:
    """JSON has no infinity or NaN, so they become strings."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def as_html(json_text: str) -> str:
    page = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    # No markup can start without this character, and JSON has it only in strings.
    return page.replace(_DATA, json_text.replace("<", "\\u003c"))


def _count(number: int, noun: str, plural: str = "s") -> str:
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def _time(seconds: float) -> str:
    return f"{seconds * 1e3:,.3f} ms"


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    if not rows:
        return []
    cells = [[_printable(str(cell)) for cell in row] for row in [header, *rows[:_LONGEST_TABLE]]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    if len(rows) > _LONGEST_TABLE:
        lines.append(f"  and {len(rows) - _LONGEST_TABLE:,} more, in to_json() and to_html()")
    return ["", title, *lines]


def _headline(report: dict[str, Any]) -> list[str]:
    placed = Counter(op["placement"] for op in report["ops"])
    lines = [
        f"{_count(report['launches'], 'launch', 'es')}, "
        f"{_count(report['host_calls'], 'host call')}",
        f"{_count(placed['device'], 'op')} on the device, {placed['host']:,} on the host, "
        f"{placed['constant']:,} constant; {_count(report['crossed_bytes'], 'byte')} crossed, "
        f"{report['transfer_bytes']:,} copied",
    ]
    if report["reasons"] and report["reasons"][0]["name"]:
        first = report["reasons"][0]
        lines[0] += f"; the costliest op left on the host is {first['name']}: {first['reason']}"
    if not report["steps"]:
        lines[1] = "No compiled graph ran inside the block."
    lines += [
        f"WARNING: the whole of {item['frame']} ran UNCOMPILED, because of the graph break at "
        f"{item['line']}; {item['advice']}"
        for item in report["graph_breaks"]
        if item["uncompiled"]
    ]
    lines += [f"WARNING: {text}" for text in report["warnings"]]
    return [_printable(line) for line in lines]


def _region_row(ops: list[dict[str, Any]]) -> list[object]:
    """Stands for many ops, under the module that holds them all."""
    levels = zip(*(op["module"].split(".") for op in ops), strict=False)
    module = ".".join(names[0] for names in itertools.takewhile(lambda n: len(set(n)) == 1, levels))
    first = ops[0]
    return [len(ops), first["placement"], "(several)", first["source"], module, first["reason"]]


def _op_rows(ops: list[dict[str, Any]]) -> list[list[object]]:
    rows: list[list[object]] = []
    columns = itemgetter("placement", "name", "source", "module", "reason")
    for (placement, _), members in itertools.groupby(ops, itemgetter("placement", "reason")):
        run = list(members)
        if placement == "device":
            continue
        if len(run) > _LONGEST_REGION and (placement == "constant" or run[0]["is_requested"]):
            rows.append(_region_row(run))
        else:
            rows += [[len(list(same)), *row] for row, same in itertools.groupby(run, columns)]
    return rows


def as_text(report: dict[str, Any]) -> str:
    sizes = Counter(op["step"] for op in report["ops"])
    reasons = [
        [_time(r["seconds"]), r["count"], r["name"] or "(as asked)", r["source"], r["reason"]]
        for r in report["reasons"]
    ]
    steps = [
        [s["graph"], s["name"], sizes[i], s["runs"], _time(s["seconds"]), f"{s['crossed_bytes']:,}"]
        for i, s in enumerate(report["steps"])
    ]
    breaks = [[item["line"], item["function"], item["cause"]] for item in report["graph_breaks"]]
    inlined = {(op["source"], op["module"], op["inlined"]) for op in report["ops"] if op["inlined"]}
    lines = [
        *_headline(report),
        *_table("Why ops ran on the host", ("cost", "ops", "op", "source", "reason"), reasons),
        *_table("Graph breaks", ("line", "in", "cause"), breaks),
        *_table("Steps", ("graph", "step", "ops", "runs", "time", "bytes crossed"), steps),
        *_table(
            "Ops that are not on the device",
            ("calls", "placement", "op", "source", "module", "reason"),
            _op_rows(report["ops"]),
        ),
        *_table("Preserved, but inlined", ("source", "module", "reason"), sorted(inlined)),
    ]
    return "\n".join(lines)
