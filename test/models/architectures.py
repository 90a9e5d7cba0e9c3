"""Thirty architectures besides the benchmark's, in small configurations with random weights."""

from functools import partial

import timm
import torch
import transformers as hf
from torch import nn

from bench.models import First, image, text

ENCODER = {
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 128,
}
TEXT = ENCODER | {"vocab_size": 1000, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
GROUPED = TEXT | {"num_key_value_heads": 2, "head_dim": 16}
SEQUENCE_TO_SEQUENCE = {"d_model": 64, "vocab_size": 1000, "use_cache": False} | {
    f"{half}_{name}": value
    for half in ("encoder", "decoder")
    for name, value in {"layers": 2, "attention_heads": 4, "ffn_dim": 128}.items()
}
WAVES = ENCODER | {"conv_dim": [32] * 7, "num_conv_pos_embeddings": 16}


class EncoderDecoder(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.model = hf.AutoModel.from_config(config)

    def forward(self, source, target):
        return self.model(source, decoder_input_ids=target, use_cache=False)[0]


def encoder(kind, **sizes):
    return text(hf.AutoConfig.for_model(kind, **TEXT | sizes), 24, batch=2)


def decoder(kind, **sizes):
    return text(hf.AutoConfig.for_model(kind, **TEXT | sizes), 24, 2, hf.AutoModelForCausalLM)


def translator(kind, features=None, **sizes):
    source = torch.randn(features) if features else torch.randint(3, 1000, (2, 24))
    model = EncoderDecoder(hf.AutoConfig.for_model(kind, **sizes))
    return model, (source, torch.randint(3, 1000, (2, 9)))


def vision(kind, **sizes):
    return image(hf.AutoConfig.for_model(kind, image_size=64, **sizes), 64, batch=2)


def from_timm(name, size=96):
    return timm.create_model(name), (torch.randn(2, 3, size, size),)


def speech(kind, shape=(2, 4000), **sizes):
    model = hf.AutoModel.from_config(hf.AutoConfig.for_model(kind, **sizes))
    return First(model, "input_values"), (torch.randn(shape),)


def row(make, kind, *args, **sizes):
    return kind, partial(make, kind, *args, **sizes)


ARCHITECTURES = dict(
    [
        row(encoder, "albert"),
        row(encoder, "roberta"),
        row(encoder, "distilbert", hidden_dim=128),
        row(encoder, "deberta-v2", relative_attention=True, pos_att_type=["p2c", "c2p"]),
        row(encoder, "modernbert", local_attention=8, cls_token_id=1, sep_token_id=2),
        row(translator, "t5", d_model=64, d_ff=128, d_kv=16, num_layers=2, vocab_size=1000),
        row(translator, "bart", **SEQUENCE_TO_SEQUENCE),
        row(decoder, "qwen3", **GROUPED),
        row(decoder, "gemma2", sliding_window=8, **GROUPED),
        row(decoder, "gpt_neox"),
        row(decoder, "bloom"),
        row(decoder, "mixtral", num_local_experts=4, **GROUPED),
        row(decoder, "mamba"),
        row(vision, "swin", embed_dim=24, depths=[2, 2], num_heads=[2, 4], window_size=4),
        row(vision, "convnext", hidden_sizes=[16, 32, 48, 64], depths=[1, 1, 2, 1]),
        row(vision, "dinov2", patch_size=8, **ENCODER),
        row(vision, "segformer", depths=[1] * 4),
        row(vision, "clip_vision_model", patch_size=16, **ENCODER),
        row(from_timm, "efficientnet_b0"),
        row(from_timm, "mobilenetv3_small_100"),
        row(from_timm, "densenet121"),
        row(from_timm, "regnety_002"),
        row(from_timm, "mixer_s32_224", 224),
        row(from_timm, "mobilevit_xxs", 128),
        row(from_timm, "nf_resnet26"),
        row(
            translator,
            "whisper",
            (2, 80, 60),
            max_source_positions=30,
            pad_token_id=0,
            **SEQUENCE_TO_SEQUENCE,
        ),
        row(translator, "speech_to_text", (2, 60, 80), conv_channels=64, **SEQUENCE_TO_SEQUENCE),
        row(speech, "wav2vec2", **WAVES),
        row(speech, "wavlm", **WAVES),
        row(speech, "audio-spectrogram-transformer", (2, 64, 128), max_length=64, **ENCODER),
    ]
)
