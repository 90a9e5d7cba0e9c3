"""Runs a transformer with one layer on the host, and compares it with eager PyTorch.

The model has the shape of MiniLM and random weights, so nothing is downloaded.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable

import torch
import transformers

import fxmlir


def milliseconds(*calls: Callable[[], object]) -> list[float]:
    """The median time of each call. They take turns, so that all see the same noise."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(50):
        for call, own in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            own.append(time.perf_counter() - start)
    return [statistics.median(own) * 1e3 for own in times]


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--html", help="also write the report to this page")
    page = parser.parse_args().html

    torch.manual_seed(0)
    config = transformers.BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    )
    model = transformers.BertModel(config).eval()
    marked = copy.deepcopy(model)
    ids = torch.randint(config.vocab_size, (1, 32))

    print("Compiling a 6-layer BERT, with encoder.layer.3 marked for the host...\n", flush=True)
    fxmlir.annotate(placement="host")(marked.encoder.layer[3])
    run = torch.compile(marked, backend="fxmlir", options={"strict": True})
    run(ids)
    with fxmlir.explain() as report:
        actual = run(ids).last_hidden_state
    print(report)
    if page:
        report.to_html(page)

    difference = (actual - model(ids).last_hidden_state).abs().max()
    eager, compiled = milliseconds(lambda: model(ids), lambda: run(ids))
    print(f"\nLargest difference from eager: {difference:.1e}")
    print(f"Eager: {eager:.2f} ms a call. fxmlir: {compiled:.2f} ms a call.")


if __name__ == "__main__":
    main()
