"""transformers' `generate` gives eager's tokens, with its default cache and with a static one."""

import copy

import pytest
import torch
import transformers as hf
from accuracy import off_device
from architectures import GROUPED

from fxmlir.backend import backend
from harness import explained

PROMPTS = [
    "The history of the printing press begins",
    "To bake bread, you first need",
    "In a quiet village at the foot of the mountains, an old clockmaker opened his shop and",
]
CACHES = ["dynamic", "static"]


def check_generation(model, prompts, cache, tokens):
    """Returns how many graphs were compiled."""
    settings = {"do_sample": False, "min_new_tokens": tokens, "max_new_tokens": tokens}
    if cache == "static":
        settings |= {"cache_implementation": cache, "max_cache_len": 2 * tokens}
    graphs = []

    def counting(graph, inputs):
        # Dynamo may abandon a trace from within this call, to fix the value of a float.
        graphs.append(backend(graph, inputs, {"strict": True}))
        return graphs[-1]

    fast = copy.copy(model)
    fast.forward = torch.compile(model.forward, backend=counting, dynamic=True)
    for ids in prompts:
        given = settings | {"attention_mask": torch.ones_like(ids)}
        actual, report = explained(lambda: fast.generate(ids, **given))  # noqa: B023
        assert actual.tolist() == model.generate(ids, **given).tolist()
        assert (report.launches, off_device(report)) == (tokens, set())
    return len(graphs)


@pytest.mark.parametrize("cache", CACHES)
def test_a_small_llama(cache):
    config = hf.LlamaConfig(**GROUPED | {"num_hidden_layers": 1, "initializer_range": 0.2})
    prompts = [torch.randint(3, 1000, (1, length)) for length in (5, 9, 3)]
    assert check_generation(hf.LlamaForCausalLM(config).eval(), prompts, cache, 12) <= 3


@pytest.mark.full
@pytest.mark.parametrize("cache", CACHES)
def test_pretrained_distilgpt2(cache):
    tokenizer = hf.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    model = hf.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    prompts = [tokenizer(prompt, return_tensors="pt").input_ids for prompt in PROMPTS]
    assert check_generation(model, prompts, cache, 64) <= 3
