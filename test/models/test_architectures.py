"""Whole models run under `strict` as one launch, and match eager."""

import pytest
import transformers as hf
from accuracy import check_whole
from architectures import ARCHITECTURES, ENCODER, GROUPED, decoder, encoder, vision

from bench import models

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


@pytest.mark.parametrize("name", SMALL)
def test_a_small_model_of_each_benchmark_family(name):
    check_whole(*models.build(SMALL[name]), models.tolerance(name))


@pytest.mark.full
@pytest.mark.parametrize("name", models.MODELS)
def test_a_benchmark_model(name):
    check_whole(*models.build(models.MODELS[name]), models.tolerance(name))


@pytest.mark.full
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_another_architecture(name):
    check_whole(*models.build(ARCHITECTURES[name]))
