"""Preserved modules, and the user's own passes that replace them."""

import re
import shlex
import subprocess
import sys

import pytest
import torch
import transformers
from torch import fx, nn
from transformers.models.llama import modeling_llama

import fxmlir
from fxmlir.internals.tensors import tree_leaves
from harness import ROOT, compiled, explained, matches_eager, placed


class Twice(nn.Module):
    def forward(self, x):
        return x + x


class Parent(nn.Module):
    def __init__(self, child):
        super().__init__()
        self.child = child

    def forward(self, x):
        return self.child(self.child(x.sin())).cos()


def modules_in(folder):
    """The `fx.call_module` lines of the stage that has most."""
    stages = [re.findall(r"fx\.call_module .*", path.read_text()) for path in folder.glob("*.mlir")]
    return max(stages, key=len)


@pytest.fixture(scope="module")
def build_plugin(tmp_path_factory):
    """As a user does: outside the tree, against the installed headers."""
    prefix = tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "--install", ROOT / "build", "--prefix", prefix], check=True)
    config = [sys.executable, "-m", "fxmlir", "config", "--pass-cflags", "--pass-libs"]
    flags = [f"-I{prefix}/include", *shlex.split(subprocess.check_output(config, text=True))]

    def build(source, folder):
        library = folder / "plugin.so"
        subprocess.run(["cc", "-shared", "-fPIC", source, *flags, "-o", library], check=True)
        return library

    return build


@pytest.mark.parametrize(("keep", "launches"), [(fxmlir.preserve, 1), (fxmlir.opaque, 2)])
def test_a_module_inside_a_parent_is_a_call_module(keep, launches, tmp_path):
    model = Parent(keep(Twice()))
    run = torch.compile(model, backend="fxmlir", fullgraph=True, options={"dump": tmp_path})
    report = matches_eager(model, torch.ones(3), run=run)
    assert report.launches == launches
    calls = modules_in(tmp_path)
    assert len(calls) == 2
    assert all('fx.class = "test_preserve.Twice"' in call and '"child"' in call for call in calls)


@pytest.mark.parametrize(
    "trace",
    [
        lambda model, x: torch.export.export(model, (x,)),
        lambda model, x: torch.export.export(model, (x,), strict=True),
        lambda model, x: fx.symbolic_trace(model),
    ],
    ids=["export", "strict_export", "symbolic_trace"],
)
def test_other_tracers_preserve_too(trace):
    model, x = Parent(fxmlir.preserve(Twice())), torch.ones(3)
    program = trace(model, x)
    text = fxmlir.to_mlir(program, [x])
    assert len(re.findall(r'fx.call_module "child".*fx.body', text)) == 2
    rebuilt = fxmlir.from_mlir(text, getattr(program, "graph_module", program))
    torch.testing.assert_close(tree_leaves(rebuilt(x)), [model(x)])
    assert fxmlir.to_mlir(rebuilt).count("fx.call_module") == 2


def test_preserved_modules_nest_and_take_their_weights(tmp_path):
    model = fxmlir.preserve(Parent(fxmlir.preserve(nn.Linear(3, 3))))
    report = matches_eager(model, torch.ones(2, 4, 3), dump=tmp_path, strict=True)
    assert report.launches == 1
    assert not any(op.inlined for op in report.ops)
    assert len(modules_in(tmp_path)) == 3


def test_a_body_that_spans_a_graph_break_is_inlined():
    @fxmlir.preserve
    class Broken(nn.Module):
        def forward(self, x):
            x = x.exp()
            torch._dynamo.graph_break()
            return x.tanh()

    report = matches_eager(Parent(Broken()), torch.ones(3), strict=True)
    inlined = {op.name: op.inlined for op in report.ops if op.inlined}
    assert set(inlined) == {"aten.exp.default", "aten.tanh.default"}
    assert all("graph break" in reason for reason in inlined.values())


def test_a_body_whose_intermediates_escape_is_inlined():
    x = torch.ones(3, requires_grad=True)
    model = Parent(fxmlir.preserve(nn.Sequential(nn.Tanh(), Twice())))
    result, report = explained(compiled(model, strict=True), x)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (result, model(x))))
    assert all("outside it" in op.inlined for op in report.ops if op.name == "aten.tanh.default")
    assert "outside it" in str(report)


@pytest.fixture
def llama():
    """Returns a function of token ids, such ids, and the model's norms."""
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4}
    config = transformers.LlamaConfig(vocab_size=50, num_hidden_layers=2, use_cache=False, **sizes)
    model = transformers.LlamaModel(config).eval()
    norms = [
        module for module in model.modules() if isinstance(module, modeling_llama.LlamaRMSNorm)
    ]
    for norm in norms:
        nn.init.normal_(norm.weight)
    return lambda ids: model(ids).last_hidden_state, torch.randint(50, (1, 6)), norms


def test_one_line_keeps_the_norms_of_llama_on_the_host(llama):
    run, ids, norms = llama
    report = matches_eager(run, ids, host=["*.LlamaRMSNorm"], strict=True)
    for op in report.ops:
        assert (op.placement == "host") == op.module_class.endswith("LlamaRMSNorm")
    assert placed(report, "host").count("rsqrt") == len(norms)


def test_patch_reaches_the_rotary_function_of_llama(llama):
    run, ids, _ = llama
    undo = fxmlir.patch(modeling_llama.apply_rotary_pos_emb, fxmlir.annotate(placement="host"))
    try:
        assert placed(matches_eager(run, ids, strict=True), "host").count("neg") == 4
    finally:
        undo()
    assert not placed(matches_eager(run, ids, strict=True), "host")


def test_the_example_pass_replaces_the_norms_of_llama(llama, build_plugin, tmp_path):
    run, ids, norms = llama
    for norm in norms:
        fxmlir.preserve(norm)
    plugin = build_plugin(ROOT / "examples/rms_norm_pass/replace_rms_norm.c", tmp_path)
    options = {"plugins": [plugin], "passes": ["replace-rms-norm"], "dump": tmp_path / "dump"}
    report = matches_eager(run, ids, strict=True, **options)
    assert (report.launches, placed(report, "host")) == (1, [])
    dumps = sorted((tmp_path / "dump").glob("*.mlir"))
    replaced = next(text for path in dumps if "aten.rms_norm" in (text := path.read_text()))
    assert replaced.count('"aten.rms_norm.default"') == len(norms)
    assert "fx.call_module" not in replaced
    for path in dumps:
        subprocess.run([ROOT / "build/bin/fx-opt", path], check=True, capture_output=True)


def test_a_missing_plugin_or_pass_is_named():
    with pytest.raises(Exception, match=r"no-such-plugin\.so"):
        compiled(lambda x: x.sin(), plugins=["no-such-plugin.so"])(torch.ones(2))
    with pytest.raises(Exception, match="no-such-pass"):
        compiled(lambda x: x.cos(), passes=["no-such-pass"])(torch.ones(2))


def test_a_pass_that_leaves_invalid_ir_is_named(build_plugin, tmp_path):
    (tmp_path / "careless.c").write_text("""
        #include <fxmlir/pass.h>
        static MlirWalkResult visit(MlirOperation op, void *) {
          mlirOperationRemoveAttributeByName(op, mlirStringRefCreateFromCString("target"));
          return MlirWalkResultAdvance;
        }
        static bool run(MlirOperation module) {
          mlirOperationWalk(module, visit, nullptr, MlirWalkPostOrder);
          return true;
        }
        const FxUserPass *fxGetPasses(size_t *count) {
          static const FxUserPass pass = {"careless", "Removes every target", run};
          *count = 1;
          return &pass;
        }""")
    plugin = build_plugin(tmp_path / "careless.c", tmp_path)
    with pytest.raises(Exception, match=r"(?s)(?=.*careless)(?=.*'target')"):
        compiled(lambda x: x.sin(), plugins=[plugin], passes=["careless"])(torch.ones(2))


def test_a_graph_from_symbolic_trace_lowers_with_its_stock_modules():
    layers = nn.Linear(4, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Dropout()
    model = nn.Sequential(*layers, Parent(nn.LayerNorm(4))).eval()
    text = fxmlir.to_mlir(fx.symbolic_trace(model), [torch.ones(2, 4)])
    command = [ROOT / "build/bin/fx-opt", "--fx-to-device=strict"]
    assert "fx.call_module" in fxmlir.to_mlir(fxmlir.from_mlir(text, model))
    program = subprocess.check_output(command, input=text, text=True)
    assert (program.count("device.launch"), program.count("device.host_call")) == (1, 0)


@pytest.mark.full
def test_pretrained_minilm_with_one_layer_on_the_host():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.AutoModel.from_pretrained(name).eval()
    sentences = ["A cat sits on the mat.", "A kitten rests on a rug.", "Interest rates rose again."]
    batch = transformers.AutoTokenizer.from_pretrained(name)(
        sentences, padding=True, return_tensors="pt"
    )

    def embed(ids, mask):
        tokens = model(ids, attention_mask=mask).last_hidden_state
        return nn.functional.normalize((tokens * mask[..., None]).sum(1), dim=1)

    fxmlir.annotate(placement="host")(model.encoder.layer[3])
    report = matches_eager(embed, batch.input_ids, batch.attention_mask, strict=True)
    for op in report.ops:
        assert (op.placement == "host") == op.module.startswith("encoder.layer.3"), op
    assert (report.launches, report.host_calls) == (2, 1)
