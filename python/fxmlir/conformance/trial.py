"""Runs one case on a target, and judges the result."""

import functools
import re
import runpy
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import torch

from fxmlir import _native
from fxmlir.conformance import combining, elementwise, moving
from fxmlir.conformance.case import Case, Input, Scale, sized
from fxmlir.options import Options
from fxmlir.program import Program
from fxmlir.target import DTYPES, Target

TOLERANCES = {torch.float16: 4e-3, torch.bfloat16: 3e-2, torch.float32: 2e-5, torch.float64: 1e-12}
_MARGIN = 4096  # Bytes on each side of an input.
_REFUSAL = " cannot run on the device: "


class Verdict(NamedTuple):
    status: Literal["passed", "failed", "refused"]
    message: str = ""


@functools.cache
def all_cases() -> dict[str, Case]:
    families = (elementwise, moving, combining)
    return {case.name: case for family in families for case in family.cases()}


class _Guarded(Options):
    def device(self) -> _native.Device:
        device = super().device()
        # The runtime checks what a Python target returns, and copies it.
        return device if isinstance(self.target, Target) else device.guarded()


def _read_class(path: Path, name: str) -> type[Target]:
    sys.path.insert(0, str(path.resolve().parent))  # As for a script, so that it finds its modules.
    found = runpy.run_path(str(path)).get(name)
    if not (isinstance(found, type) and issubclass(found, Target)):
        raise _native.Error(f"{path} has no subclass of fxmlir.Target named {name}")
    return found


@dataclass(frozen=True)
class Subject:
    """A target as the command line names it: also "file.py:Class"."""

    name: str
    settings: tuple[tuple[str, str], ...] = ()

    def open(self) -> Options:
        python = re.fullmatch(r"(.*\.py):(\w+)", self.name)
        if python:
            made = _read_class(Path(python[1]), python[2])(**dict(self.settings))
            options = _Guarded.parse({"target": made})
        else:
            options = _Guarded(self.name, self.settings)
        options.device()
        return options


def _stated_tolerance(options: Options, dtype: torch.dtype) -> float:
    if isinstance(options.target, Target):
        return options.target.tolerances.get(dtype, -1)
    return options.device().tolerance(DTYPES.index(dtype))


def _tolerance(options: Options, case: Case) -> float:
    """A product of narrow floats is judged by its operands' stated tolerance, if that is wider."""
    dtypes = {case.dtype, case.operand_dtype} if case.op in ("matmul", "conv") else {case.dtype}
    stated = max(_stated_tolerance(options, dtype) for dtype in dtypes)
    return stated if stated >= 0 else TOLERANCES.get(case.dtype, 0) * (case.scale != Scale.EXACT)


def _wrong_elements(
    case: Case, actual: torch.Tensor, expected: torch.Tensor, tolerance: float
) -> torch.Tensor:
    if not tolerance and not expected.is_floating_point():
        return actual != expected
    # Devices may flush what is below the smallest normal number.
    slack = torch.finfo(case.dtype).tiny if tolerance and expected.is_floating_point() else 0
    actual, expected = actual.double(), expected.double()
    size = expected.nan_to_num(0, 0, 0).abs()
    if case.scale == Scale.LARGEST and size.numel():
        size = size.max()
    elif case.scale != Scale.ELEMENT:
        size = size.clamp(min=1)
    is_right = (actual == expected) | (actual.isnan() & expected.isnan())
    is_right |= (actual - expected).abs() <= tolerance * size + slack
    if case.keeps_zero_signs:
        is_right &= (actual != 0) | (expected != 0) | (actual.signbit() == expected.signbit())
    return ~is_right


def _compare(
    case: Case, tensors: list[torch.Tensor], actual: torch.Tensor, tolerance: float
) -> str:
    if isinstance(case.reference, type):
        return f"it gave a result, and should raise {case.reference.__name__}"
    if actual.dtype == torch.bool and (stray := actual.view(torch.uint8).gt(1).nonzero()).size(0):
        place = tuple(stray[0].tolist())
        return (
            f"the bool at {list(place)} is the byte {actual.view(torch.uint8)[place]}, not 0 or 1"
        )
    wide = (x.double() if x.is_floating_point() else x for x in tensors)
    expected = case.reference(*wide).to(case.dtype)
    assert expected.shape == actual.shape == sized(case.shape), "the reference has another shape"
    wrong = _wrong_elements(case, actual, expected, tolerance).nonzero()
    if not len(wrong):
        return ""
    first = tuple(wrong[0].tolist())
    is_elementwise = tensors and case.scale != Scale.LARGEST
    is_elementwise = is_elementwise and all(x.shape == actual.shape for x in tensors)
    operands = f" for {', '.join(str(x[first].item()) for x in tensors)}" if is_elementwise else ""
    return (
        f"{len(wrong)} of {actual.numel()} elements are wrong with the tolerance {tolerance:g}: "
        f"{list(first)} is {actual[first].item()}{operands}, "
        f"and should be {expected[first].item()}"
    )


def _surround(spec: Input, values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Copies `values` between margins of NaN or -1. Returns all the bytes, and the copy."""
    memory = torch.full((values.nbytes + 2 * _MARGIN,), 0xFF, dtype=torch.uint8)
    elements = memory.view(values.dtype)[_MARGIN // values.itemsize :]
    return memory, elements.as_strided(values.shape, spec.strides()).copy_(values)


def _run(options: Options, case: Case, program: Program) -> str:
    """Returns what is wrong, or ""."""
    tensors = case.tensors()
    placed = list(map(_surround, case.inputs, tensors))
    before = [memory.clone() for memory, _ in placed]
    try:
        (actual,) = program([tensor for _, tensor in placed])
    except _native.Error as error:
        is_wanted = isinstance(case.reference, type) and isinstance(error, case.reference)
        return "" if is_wanted else str(error)
    for index, ((memory, _), original) in enumerate(zip(placed, before, strict=True)):
        if not torch.equal(memory, original):
            return f"it wrote to input {index}"
    return _compare(case, tensors, actual, _tolerance(options, case))


def try_case(options: Options, case: Case, text: str) -> Verdict:
    """`text` is the case's IR, or what a user has made of it."""
    try:
        program = Program(text, None, options)
    except _native.Error as error:
        _, is_refused, reason = str(error).partition(_REFUSAL)
        return Verdict("refused", reason) if is_refused else Verdict("failed", str(error))
    fault = _run(options, case, program)
    return Verdict("failed" if fault else "passed", fault)
