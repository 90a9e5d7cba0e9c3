"""How many marks hold in the tests' matrix, and what hints cost a warm call of `minilm`."""

import argparse
import itertools
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import tables
import torch

import fxmlir
import models

sys.path.insert(0, str(Path(__file__).parents[1] / "test/python"))
import mark_matrix

VERDICTS = ("held", "lost", "leaked", "uncompiled", "failed")
MARKS = {
    "torch.fx.traceback.annotate": lambda: torch.fx.traceback.annotate({"placement": "host"}),
    "fxmlir.annotate": lambda: fxmlir.annotate(placement="host"),
}
# PyTorch's mark is a context manager, and so a decorator of functions, but not of modules.
SHARED_FORMS = ("block", "function", "method")


def verdict(mark: Callable[[], object], form: str, situation: str) -> str:
    try:
        return mark_matrix.verdict(mark, fxmlir.patch, form, situation)
    except Exception:
        return "failed"


def matrix() -> None:
    rows = []
    for name, mark in MARKS.items():
        forms = mark_matrix.FORMS if name.startswith("fxmlir") else SHARED_FORMS
        cases = list(itertools.product(forms, mark_matrix.SITUATIONS))
        counts = Counter(verdict(mark, *case) for case in cases)
        rows.append([name, len(forms), len(cases), *(counts[word] for word in VERDICTS)])
    tables.table("Forms by situations", ["mark", "forms", "cases", *VERDICTS], rows)


@torch.no_grad()
def hints(rounds: int = 400) -> None:
    """Both runs use the same weights and take turns, so that they differ by the hints alone."""
    plain, args = models.build(models.minilm)
    hinted, _ = models.build(models.minilm)
    hinted.load_state_dict(plain.state_dict(), assign=True)
    for index, layer in enumerate(hinted.model.encoder.layer):
        fxmlir.annotate(layer=index, tag="encoder")(layer)
    runs = [torch.compile(m, backend="fxmlir", isolate_recompiles=True) for m in (plain, hinted)]
    for run, has_hints in zip(runs, (False, True), strict=True):
        with fxmlir.explain() as report:
            run(*args)
        assert (report.launches, any(op.hints for op in report.ops)) == (1, has_hints)
    times: list[list[float]] = [[], []]
    for turn in range(rounds):
        for index in (turn % 2, 1 - turn % 2):
            start = time.perf_counter()
            runs[index](*args)
            times[index].append(time.perf_counter() - start)
    change = statistics.median(new / old for old, new in zip(*times, strict=True)) - 1
    row = [*(tables.figure(statistics.median(own), 1e3, " ms") for own in times), f"{change:+.1%}"]
    tables.table("minilm", ["no hints", "hints on every layer", "median change"], [row])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["matrix", "hints"], help="default: both")
    part = parser.parse_args().part
    for measure in (matrix, hints):
        if part in (None, measure.__name__):
            measure()


if __name__ == "__main__":
    main()
