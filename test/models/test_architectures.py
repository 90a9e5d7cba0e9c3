"""Whole models run under `strict` as one launch, and match eager."""

import subprocess

import pytest
import torch
import transformers as hf
from accuracy import check_whole
from architectures import ARCHITECTURES, ENCODER, GROUPED, decoder, encoder, vision

import fxmlir
from bench import models
from harness import ROOT, full, matches_eager, placed

# The families of the benchmark's models.
SMALL = {
    "mlp": lambda: models.mlp(width=40),
    "bert": lambda: encoder("bert"),
    "gpt2": lambda: decoder("gpt2"),
    "llama": lambda: decoder("llama", **GROUPED),
    "resnet": lambda: vision("resnet", layer_type="basic", depths=[1, 1], hidden_sizes=[16, 32]),
    "mobilenet_v2": lambda: models.image(hf.MobileNetV2Config(depth_multiplier=0.25), 96, 2),
    "vit": lambda: vision("vit", **ENCODER),
}


@pytest.mark.parametrize("name", [full(name) if "mobile" in name else name for name in SMALL])
def test_a_small_model_of_each_benchmark_family(name):
    check_whole(*models.build(SMALL[name]), models.tolerance(name))


@pytest.mark.full
@pytest.mark.parametrize("name", models.MODELS)
def test_a_benchmark_model(name):
    check_whole(*models.build(models.MODELS[name]), models.tolerance(name))


@pytest.mark.full
@pytest.mark.parametrize("name", [name for name in ARCHITECTURES if name != "mixtral"])
def test_another_architecture(name):
    check_whole(*models.build(ARCHITECTURES[name]))


@pytest.mark.full
def test_only_the_custom_op_of_a_mixture_of_experts_stays_on_the_host():
    model, args = models.build(ARCHITECTURES["mixtral"])
    assert set(placed(matches_eager(model, *args), "host")) == {"grouped_mm_fallback"}
    model.model.set_experts_implementation("batched_mm")
    check_whole(model, args)


@pytest.mark.full
def test_an_exported_model_lowers_whole():
    exported = torch.export.export(*models.build(SMALL["llama"]))
    lowered = subprocess.run(
        [ROOT / "build/bin/fx-opt", "--fx-to-device=strict"],
        input=fxmlir.to_mlir(exported),
        capture_output=True,
        text=True,
    )
    assert lowered.stdout.count("device.launch") == 1, lowered.stderr
