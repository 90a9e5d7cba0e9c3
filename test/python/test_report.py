"""What `explain` says, as records, text, JSON and a page."""

import html
import json
import re
import runpy
import shutil
import subprocess
import threading

import pytest
import torch
from torch import nn

import fxmlir
from harness import compiled, explained, placed

MARKUP = '</script><img src=x onerror="document.title=1">é\n"REPORT"'


def model(x):
    y = x.sin()
    with fxmlir.annotate(placement="host", tag=MARKUP, limit=float("inf")):
        y = y.cos()
    y = torch.linalg.eigvalsh(y @ y.t())
    return torch.special.bessel_j0(y[:2]).exp()


@pytest.fixture
def report():
    run = compiled(model)
    run(torch.ones(200, 200))
    return explained(run, torch.ones(200, 200))[1]


def test_records_follow_the_program(report):
    first = model.__code__.co_firstlineno
    assert [(op.name, op.placement, op.source) for op in report.ops[:2]] == [
        ("aten.sin.default", "device", f"test_report.py:{first + 1}"),
        ("aten.cos.default", "host", f"test_report.py:{first + 3}"),
    ]
    assert all(bool(op.reason) == (op.placement != "device") for op in report.ops)
    assert report.ops[1].hints == {"tag": MARKUP, "limit": float("inf")}
    assert (report.launches, report.host_calls, report.graph_breaks) == (3, 2, [])
    assert report.steps[0].crossed_bytes == 2 * 200 * 200 * 4
    assert all(step.seconds > 0 for step in report.steps)


def test_the_first_line_names_what_to_implement_next(report):
    assert "aten._linalg_eigh.default" in str(report).splitlines()[0]
    names = [reason.name for reason in report.reasons]
    assert names == ["aten._linalg_eigh.default", "aten.special_bessel_j0.default", ""]


def test_json_is_strict_and_keeps_text(report):
    data = json.loads(report.to_json(), parse_constant=pytest.fail)
    assert data["ops"][1]["hints"] == {"tag": MARKUP, "limit": "inf"}
    assert [op["name"] for op in data["ops"]] == [op.name for op in report.ops]
    assert data["launches"] == 3


def test_the_page_stands_alone_and_keeps_text(report, tmp_path):
    report.to_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert not re.search(r"<img|<link|https?:|<script src", page)
    embedded = re.search(r'type="application/json">(.*?)</script>', page)[1]
    assert json.loads(embedded) == json.loads(report.to_json())


@pytest.mark.full
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_shows_ten_thousand_ops_as_text(report, tmp_path):
    report.ops *= 10_000 // len(report.ops) + 1
    report.to_html(tmp_path / "report.html")
    flags = ["--headless", "--no-sandbox", f"--user-data-dir={tmp_path}", "--dump-dom"]
    command = ["chromium", *flags, (tmp_path / "report.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert "<title>fxmlir report</title>" in page
    assert f"of {len(report.ops):,}" in page
    assert html.escape(f"tag={json.dumps(MARKUP, ensure_ascii=False)}", quote=False) in page
    assert page.count('class="row') < 100


def test_ops_count_once_and_launches_each_time():
    run = compiled(lambda x: x.sin())
    with fxmlir.explain() as outer:
        run(torch.ones(2))
        _, inner = explained(run, torch.ones(2))
    run(torch.ones(2))
    assert (len(outer.ops), outer.launches, inner.launches) == (1, 2, 1)


def test_another_thread_is_not_recorded():
    thread = threading.Thread(target=compiled(lambda x: x.sin()), args=(torch.ones(2),))
    with fxmlir.explain() as report:
        thread.start()
        thread.join()
    assert report.ops == []
    assert "No compiled graph ran" in str(report)


def test_a_source_file_may_have_any_name(tmp_path):
    path = tmp_path / 'dé "x", line 9, in y' / "mödel a.py"
    path.parent.mkdir()
    path.write_bytes(b"def run(x):\r\n    return x.sin()\r\n")
    _, report = explained(compiled(runpy.run_path(str(path))["run"]), torch.ones(2))
    assert [op.source for op in report.ops] == ["mödel a.py:2"]


def noisy(x):
    print(end="")
    return x


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_graph_break_has_its_line_and_cause(is_warm):
    run, unrelated = compiled(lambda x: noisy(x.sin()).cos()), compiled(lambda x: x.exp())
    if is_warm:
        run(torch.ones(2))
    _, report = explained(run, torch.ones(2))
    assert placed(report, "device") == ["sin", "cos"]
    (found,) = report.graph_breaks
    assert found.line == f"test_report.py:{noisy.__code__.co_firstlineno + 1}"
    assert "print" in found.cause
    assert not found.uncompiled
    assert explained(unrelated, torch.ones(2))[1].graph_breaks == []


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_frame_that_ran_uncompiled_is_loud_and_opaque_cures_it(is_warm):
    class Looping(nn.Module):
        def forward(self, x):
            for _ in range(2):
                x = noisy(x.sin())
            return x

    run = compiled(Looping())
    if is_warm:
        run(torch.ones(2))
    _, report = explained(run, torch.ones(2))
    assert [(item.uncompiled, item.function) for item in report.graph_breaks] == [(True, "noisy")]
    assert re.search(r"forward ran UNCOMPILED.*fxmlir.opaque\(noisy\)", str(report))

    torch.compiler.reset()
    undo = fxmlir.patch(noisy, fxmlir.opaque)
    try:
        _, report = explained(run, torch.ones(2))
    finally:
        undo()
    assert (report.graph_breaks, placed(report, "device")) == ([], ["sin", "sin"])


def test_ops_of_one_host_call_are_ranked_by_their_own_time():
    def run(x):
        slow = torch.linalg.eigvalsh(x[:400, :400])
        return slow, torch.special.airy_ai(x[:2]), torch.histc(x, 4, -1, 1)

    run_compiled, x = compiled(run), torch.zeros(700, 700)
    _, report = explained(run_compiled, x)
    ops = [op for op in report.ops if op.placement == "host"]
    assert len({op.step for op in ops}) == 1
    assert all(op.seconds > 0 for op in ops)
    assert sum(op.seconds for op in ops) <= report.steps[ops[0].step].seconds
    seconds = {op.name: op.seconds for op in ops}
    ranked = [reason.name for reason in report.reasons if "slice" not in reason.name]
    assert ranked == sorted(ranked, key=seconds.get, reverse=True)


class Printing(nn.Module):
    def forward(self, x):
        print(end="")
        return x


class Repeating(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = Printing()

    def forward(self, x):
        for _ in range(2):
            x = self.layer(x.sin())
        return x


def test_a_break_in_a_layer_names_its_class():
    _, report = explained(compiled(Repeating()), torch.ones(2))
    (found,) = report.graph_breaks
    assert (found.function, found.frame) == ("Printing.forward", "Repeating.forward")
    assert "fxmlir.opaque(Printing)" in found.advice


@torch._dynamo.config.patch(recompile_limit=1)
def test_a_frame_past_the_recompile_limit_is_loud():
    run = compiled(lambda x, name: getattr(x, name)())
    run(torch.ones(2), "sin")
    _, report = explained(run, torch.ones(2), "cos")
    assert [(item.uncompiled, "limit" in item.cause) for item in report.graph_breaks] == [
        (True, True)
    ]
    assert "opaque" not in str(report)
