"""Greedy generation by the pretrained distilgpt2, with each cache. It downloads the model."""

import copy
from functools import partial

import measure
import tables
import torch
import transformers as hf
from engines import Function, Work
from tables import figure, ratio

MODEL = "distilbert/distilgpt2"
TOKENS = 64
PROMPT = "In a quiet village at the foot of the mountains, an old clockmaker opened his shop and"
CACHES = {"default": {}, "static": {"cache_implementation": "static", "max_cache_len": 2 * TOKENS}}


def generation(cache: str) -> Work:
    """One call generates all the tokens. Every token must be eager's."""
    model = hf.AutoModelForCausalLM.from_pretrained(MODEL)
    tokenizer = hf.AutoTokenizer.from_pretrained(MODEL)
    settings = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS, **CACHES[cache]}
    generator = copy.copy(model)

    def step(forward: Function, ids: torch.Tensor) -> torch.Tensor:
        generator.forward = forward
        return generator.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            pad_token_id=tokenizer.eos_token_id,
            **settings,
        )

    inputs = [(tokenizer(PROMPT, return_tensors="pt").input_ids,)]
    return Work(model.forward, inputs, step, tolerance=0, dynamic=True)


def main() -> None:
    parser = measure.argument_parser(__doc__, ["eager", "inductor", "fxmlir"])
    parser.set_defaults(engines=["eager", "fxmlir"])
    settings = parser.parse_args()
    results = {
        cache: measure.compare(
            {engine: (engine, partial(generation, cache)) for engine in settings.engines},
            settings,
        )
        for cache in CACHES
    }
    rows = [
        [
            cache,
            *(figure(found.seconds, 1e3 / TOKENS) for found in row.values()),
            figure(ratio(row, ["eager"], "seconds"), unit="x"),
        ]
        for cache, row in results.items()
    ]
    tables.table("Median ms a token.", ["cache", *settings.engines, "against eager"], rows)
    tables.finish(results, settings)


if __name__ == "__main__":
    main()
