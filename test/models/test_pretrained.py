"""Pretrained models match eager. These tests download them."""

import pytest
import timm
import torch
import transformers as hf
from accuracy import check_whole

pytestmark = pytest.mark.full


def test_resnet18():
    model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    check_whole(model, (torch.randn(2, 3, 224, 224),))


def test_whisper_tiny():
    processor = hf.AutoProcessor.from_pretrained("openai/whisper-tiny")
    model = hf.AutoModelForSpeechSeq2Seq.from_pretrained("openai/whisper-tiny")
    chirp = (torch.arange(48000) / 200).square().sin().numpy()
    features = processor(chirp, sampling_rate=16000, return_tensors="pt").input_features
    ids = processor.tokenizer("A rising tone.", return_tensors="pt").input_ids
    check_whole(lambda x, y: model(x, decoder_input_ids=y, use_cache=False).logits, (features, ids))
