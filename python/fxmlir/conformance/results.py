"""What a run leaves behind: a summary, a JUnit file and reproducers."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from fxmlir import _native
from fxmlir.conformance.case import Case
from fxmlir.conformance.trial import Verdict, all_cases

_CASE_LINE = "// case: "
_LOCATIONS = re.compile(r" loc\([^()]*\)|^#loc.*\n", re.MULTILINE)
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Result(NamedTuple):
    case: Case
    verdict: Verdict
    seconds: float
    reproducer: Path | None = None


def write_reproducer(path: Path, case: Case, fault: str, command: str) -> None:
    lines = [*fault.splitlines(), *f"repeat: {command}".splitlines()]
    header = f"{_CASE_LINE}{case.name}\n" + "".join(f"// {line}\n" for line in lines)
    path.parent.mkdir(parents=True, exist_ok=True)
    text = header + _LOCATIONS.sub("", _native.Module(case.to_mlir()).text())
    path.write_text(text, encoding="utf-8", errors="backslashreplace")


def read_reproducer(path: Path) -> tuple[Case, str]:
    """The case that supplies the inputs and the expected result, and the IR to run."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    name = text.partition("\n")[0].removeprefix(_CASE_LINE).strip()
    if name not in all_cases():
        raise ValueError(f"{path} does not start with '{_CASE_LINE}' and the name of a case")
    return all_cases()[name], text


def summary(target: str, results: Sequence[Result]) -> str:
    lines = [f"{'op':<16}passed  failed  refused"]
    for op, group in itertools.groupby(sorted(results, key=_op), _op):
        counts = Counter(result.verdict.status for result in group)
        if counts["passed"] or counts["failed"]:
            lines.append(f"{op:<16}{counts['passed']:6}{counts['failed']:8}{counts['refused']:9}")
    counts = Counter(result.verdict.status for result in results)
    lines.append(
        f"{target}: {counts['passed']} passed, {counts['failed']} failed, "
        f"{counts['refused']} refused"
    )
    return "\n".join(lines)


def _op(result: Result) -> str:
    return result.case.op


def write_junit(path: Path, target: str, results: Sequence[Result]) -> None:
    def add(parent: ElementTree.Element, tag: str, **values: object) -> ElementTree.Element:
        texts = {key: _NOT_XML.sub("\ufffd", str(value)) for key, value in values.items()}
        return ElementTree.SubElement(parent, tag, texts)

    counts = Counter(result.verdict.status for result in results)
    root = ElementTree.Element("testsuites")
    suite = add(
        root,
        "testsuite",
        name=target,
        tests=len(results),
        failures=counts["failed"],
        errors=0,
        skipped=counts["refused"],
        time=f"{sum(result.seconds for result in results):.3f}",
    )
    for case, verdict, seconds, reproducer in results:
        test = add(
            suite, "testcase", classname=f"device.{case.op}", name=case.name, time=f"{seconds:.3f}"
        )
        if verdict.status == "refused":
            add(test, "skipped", message=verdict.message)
        elif verdict.status == "failed":
            text = _NOT_XML.sub("\ufffd", str(reproducer))
            add(test, "failure", message=verdict.message).text = text
    ElementTree.indent(root)
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
