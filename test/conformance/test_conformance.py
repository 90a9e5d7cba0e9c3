"""`fxmlir conformance` passes right targets, and fails each planted fault."""

import re
import shlex
from xml.etree import ElementTree

import pytest

import fxmlir
from bench import models
from fxmlir import _native, cli
from fxmlir.conformance import combining, elementwise, moving
from fxmlir.conformance.case import DTYPE_NAMES
from fxmlir.conformance.trial import all_cases
from harness import ROOT, TINY, full

FAULTY = ROOT / "build/lib/test/libfaulty.so"
FAULTY_PROBE = ROOT / "build/lib/test/libfaulty_probe.so"


@pytest.fixture
def conformance(tmp_path, capsys):
    """Runs the command, and returns its status and what it printed."""

    def run(*words):
        status = cli.main(["conformance", *map(str, words), "--output", str(tmp_path / "é x")])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run


def test_every_compute_op_has_valid_cases_with_names_of_their_own():
    definitions = (ROOT / "dialect/DeviceCompute.td").read_text()
    ops = set(re.findall(r'^def .*Op<"(\w+)"', definitions, re.MULTILINE))
    cases = [case for family in (elementwise, moving, combining) for case in family.cases()]
    assert {case.op for case in cases} == ops
    assert len(all_cases()) == len(cases)
    _native.Module("".join(c.to_mlir().replace("@forward", f'@"{c.name}"') for c in cases))


@pytest.mark.parametrize(
    "dtype", [name if name == "f32" else full(name) for name in DTYPE_NAMES.values()]
)
def test_the_cpu_target_passes(conformance, dtype):
    status, printed = conformance("cpu", "--only", f"*-{dtype}-*")
    assert status == 0, printed
    assert re.search(r"^reduce +\d+ +0 +0$", printed, re.MULTILINE)


def test_each_shape_is_tried_in_the_first_dtype_that_the_target_takes(conformance, tmp_path):
    (tmp_path / "unit.py").write_text("def negate(x): return -x if x.dim() else x")
    (tmp_path / "narrow.py").write_text("""
import torch, fxmlir, unit
class Narrow(fxmlir.Target):
    def accepts(self, op):
        return op.name == "device.neg" and op.inputs[0].dtype.itemsize == 1
    def compile(self, launch):
        return lambda x: [unit.negate(x)]
""")
    status, printed = conformance(f"{tmp_path}/narrow.py:Narrow", "--only=neg-*")
    assert status == 1
    assert re.findall(r"FAILED (.*?):", printed) == ["neg-i8-scalar"]
    assert "6 passed, 1 failed, 7 refused" in printed


def test_what_a_target_refuses_is_skipped_with_its_reason(conformance, tmp_path):
    report = tmp_path / "new/report.xml"
    status, printed = conformance(TINY, "--only", "add-*", "--junit", report, "--jobs", 2)
    assert status == 0
    assert "5 passed, 0 failed, 9 refused" in printed
    assert "100%" in printed
    suite = ElementTree.parse(report).find("testsuite")
    assert (suite.get("tests"), suite.get("skipped"), suite.get("failures")) == ("14", "9", "0")
    skipped = suite.find("testcase[@name='add-f32-dynamic']/skipped")
    assert "it needs fixed shapes" in skipped.get("message")


def test_a_run_that_tests_nothing_does_not_pass(conformance):
    status, printed = conformance(TINY, "--only", "sin-*")
    assert status == 1
    assert "nothing was tested" in printed


@pytest.mark.parametrize(
    ("target", "fault", "case", "words"),
    [
        (FAULTY, "wrong-op", "erf-f32-scalar", "1 of 1 elements are wrong"),
        (FAULTY, "loses-nan", "max-f32-edges", "is 0.0 for .*nan.*, and should be nan"),
        (FAULTY, "loses-sign", "neg-f32-edges", "is 0.0 for 0.0, and should be -0.0"),
        (FAULTY, "wide-true", "compare-f32-lt-edges", "is the byte 255, not 0 or 1"),
        (FAULTY, "coarse", "matmul-f32-odd", "tolerance 2e-05"),
        (FAULTY, "never-raises", "gather-f32-negative", "should raise IndexError"),
        (FAULTY, "overruns", "add-f32-transposed", "past the end of result 0"),
        (FAULTY, "underruns", "add-f32-large", "before the start of result 0"),
        (FAULTY, "writes-input", "add-f32-large", "wrote to input 0"),
        (FAULTY_PROBE, "overruns", "add-f32-large", "past the end of result 0"),
        (FAULTY_PROBE, "writes-input", "add-f32-large", "wrote to input 0"),
    ],
    ids=lambda value: getattr(value, "stem", value),
)
def test_a_planted_fault_fails(conformance, target, fault, case, words):
    status, printed = conformance(target, "--option", f"fault={fault}", "--only", case)
    assert status == 1
    assert re.search(f"FAILED {case}: .*{words}", printed)


@pytest.mark.parametrize(
    ("target", "option"),
    [(FAULTY, "states-coarse"), (FAULTY_PROBE, "none"), (FAULTY_PROBE, "prepares")],
)
def test_a_target_within_its_tolerance_passes(conformance, target, option):
    only = ("--only", "matmul-f32-weight", "--only", "add-f32-large")
    status, printed = conformance(target, "--option", f"fault={option}", *only)
    assert status == 0
    assert "2 passed" in printed


@pytest.mark.parametrize(
    ("fault", "words"), [("crashes", "crashed: Aborted"), ("hangs", "not finish in 3 seconds")]
)
def test_a_crash_or_a_hang_costs_one_case(conformance, fault, words):
    only = ("--only", "add-f32-scalar", "--only", "add-f32-large")
    status, printed = conformance(FAULTY, f"--option=fault={fault}", "--timeout=3", *only)
    assert status == 1
    assert words in printed
    assert "1 passed, 1 failed" in printed


def test_a_reproducer_repeats_its_failure(conformance, tmp_path):
    report = tmp_path / "report.xml"
    _, first = conformance(
        FAULTY, "--option=fault=wrong-op", "--only=erf-f32-e*", "--junit", report
    )
    (path,) = (tmp_path / "é x").iterdir()
    assert ElementTree.parse(report).find(".//failure").text == str(path)
    text = path.read_text()
    assert "device.erf" in text
    assert len(text) < 1000
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    status, again = conformance(*shlex.split(re.search("// repeat: (.*)", text)[1])[2:])
    assert status == 1
    assert re.search("FAILED.*", first)[0] in again
    assert conformance("cpu", path)[0] == 0


def test_a_python_target_is_tested(conformance, tmp_path):
    assert conformance(f"{ROOT}/examples/targets/npu.py:Npu", "--only=add-f32-*")[0] == 0
    (tmp_path / "rough.py").write_text("""
import torch, fxmlir
class Rough(fxmlir.Target):
    def __init__(self, allowed):
        self.tolerances = {torch.float32: float(allowed)}
    def accepts(self, op):
        return op.name == "device.sin"
    def compile(self, launch):
        return lambda x: [x.sin().bfloat16().float()]
""")
    words = (f"{tmp_path}/rough.py:Rough", "--only=sin-f32-large")
    assert conformance(*words, "--option=allowed=1e-2")[0] == 0
    assert conformance(*words, "--option=allowed=1e-4")[0] == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent.so"], "cannot load target 'absent.so'"),
        (["absent.py:Npu"], "FileNotFoundError"),
        ([f"{ROOT}/examples/targets/npu.py:Gpu"], "no subclass of fxmlir.Target named Gpu"),
        ([FAULTY, "--option=fault=hangs-at-start", "--timeout=3"], "start: it did not finish in 3"),
        (["cpu", "--option=size=3"], "no option 'size'"),
        (["cpu", "--only=addd*"], "no case matches 'addd*'"),
        (["cpu", ROOT / "CMakeLists.txt"], "does not start with '// case: '"),
    ],
)
def test_a_run_that_cannot_be_made_says_why(conformance, words, message):
    status, printed = conformance(*words)
    assert status == 2
    assert message in printed


@pytest.mark.full
def test_the_search_names_the_planted_op_inside_minilm():
    options = {"target": FAULTY, "target_options": {"fault": "wrong-op"}, "strict": True}
    found = fxmlir.find_mismatch(*models.build(models.minilm), options=options)
    assert found.name == "aten.gelu.default"
    assert "activations.py:" in found.source
    assert "layer.0.intermediate" in found.module
