"""fxmlir against Inductor on other shapes, types and kinds of work. Inductor keeps its cache."""

import dataclasses
import fnmatch
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import measure
import tables
import torch
from engines import Function, Work
from tables import Results, figure, ratio
from torch import Tensor

import models
from models import Model

Make = Callable[..., Model]
SIZES = {"1KB": (4, 64), "256KB": (128, 512), "16MB": (4096, 1024), "256MB": (16384, 4096)}
LENGTHS = (17, 64, 200)


def inference(make: Make, **sizes: int) -> Work:
    model, args = models.build(partial(make, **sizes))
    return Work(model, [args], tolerance=models.tolerance(make.__name__))


def one_thread(make: Make) -> Work:
    return dataclasses.replace(inference(make), threads=1)


def bf16(make: Make) -> Work:
    model, (x,) = models.build(make)
    x = x.bfloat16() if x.is_floating_point() else x
    # Eager rounds to 8 bits after each op, and a compiler only after each kernel.
    return Work(model.bfloat16(), [(x,)], tolerance=5e-2)


def dynamic(make: Make, axis: int, extents: tuple[int, ...], **sizes: int) -> Work:
    """One call is a round of all the extents."""
    model, (x,) = models.build(partial(make, **sizes))
    inputs = [(x.narrow(axis, 0, extent).clone(),) for extent in extents]
    return Work(model, inputs, dynamic=True)


def training(make: Make, **sizes: int) -> Work:
    """Forward and backward. Dropout is off, because Inductor draws other numbers than eager."""
    model, args = models.build(partial(make, **sizes))
    weights = [weight for name, weight in model.named_parameters() if "pooler" not in name]
    with torch.no_grad():
        target = torch.randn_like(model(*args))

    def step(run: Function, *args: Tensor) -> list[Tensor]:
        loss = torch.nn.functional.mse_loss(run(*args), target)
        gradients = torch.autograd.grad(loss, weights)
        # Some gradients of biases are zero but for rounding, so only the others can be compared.
        return [loss.detach(), *(gradient for gradient in gradients if gradient.dim() > 1)]

    return Work(model, [args], step, trains=True)


def decoding(make: Make, past: int, batch: int = 1) -> Work:
    """One token after `past` others, whose keys and values are cached."""
    wrapper, (ids,) = models.build(partial(make, length=past + 1, batch=batch))
    with torch.no_grad():
        cache = wrapper.model(ids[:, :past], use_cache=True).past_key_values
    saved = [(layer, layer.keys.contiguous(), layer.values.contiguous()) for layer in cache.layers]

    def step(run: Function, token: Tensor) -> Any:
        for layer, keys, values in saved:
            layer.keys, layer.values = keys, values
        return run(token, cache=cache, use_cache=True)[0], cache.layers[-1].keys

    return Work(wrapper.model, [(ids[:, past:].clone(),)], step)


def elementwise(x: Tensor, y: Tensor) -> Tensor:
    return torch.sigmoid(x * 1.5 + y) * x + torch.tanh(y).relu()


def reduction(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    centred = x - x.mean(-1, keepdim=True)
    return (centred * centred + y).sum(-1), (x * y).amax(0)


def chain(function: Function, size: str) -> Work:
    """`size` is that of each input."""
    torch.manual_seed(0)
    return Work(function, [(torch.randn(SIZES[size]), torch.randn(SIZES[size]))])


def minilm_at(length: int, is_dynamic: bool) -> Work:
    return dataclasses.replace(inference(models.minilm, length=length), dynamic=is_dynamic)


CASES: dict[str, Callable[[], Work]] = {
    "batch_1/mlp": partial(inference, models.mlp, batch=1),
    "batch_1/minilm_8": partial(inference, models.minilm, length=8),
    "batch_1/resnet18_96": partial(inference, models.resnet18, size=96),
    "batch_32/mlp": partial(inference, models.mlp, batch=32),
    "batch_32/minilm": partial(inference, models.minilm, batch=32),
    "batch_32/resnet18_64": partial(inference, models.resnet18, size=64, batch=32),
    "odd/mlp_7x333": partial(inference, models.mlp, batch=7, width=333),
    "odd/minilm_3x37": partial(inference, models.minilm, length=37, batch=3),
    "odd/resnet18_3x97": partial(inference, models.resnet18, size=97, batch=3),
    "decoding/llama_100": partial(decoding, models.llama, past=100),
    "decoding/llama_4x300": partial(decoding, models.llama, past=300, batch=4),
    "decoding/gpt2_100": partial(decoding, models.gpt2, past=100),
    "dynamic/mlp": partial(dynamic, models.mlp, 0, (3, 8, 50), batch=50),
    "dynamic/minilm": partial(dynamic, models.minilm, 1, LENGTHS, length=200),
    "dynamic/resnet18_64": partial(dynamic, models.resnet18, 0, (2, 5, 8), size=64, batch=8),
    "bf16/mlp": partial(bf16, models.mlp),
    "bf16/minilm": partial(bf16, models.minilm),
    "bf16/llama": partial(bf16, models.llama),
    "training/mlp_64": partial(training, models.mlp, batch=64),
    "training/minilm_4x32": partial(training, models.minilm, batch=4),
    "training/llama_2x32": partial(training, models.llama, batch=2),
    "one_thread/mlp": partial(one_thread, models.mlp),
    "one_thread/minilm": partial(one_thread, models.minilm),
    "one_thread/resnet18": partial(one_thread, models.resnet18),
    **{f"elementwise/{size}": partial(chain, elementwise, size) for size in SIZES},
    **{f"reduction/{size}": partial(chain, reduction, size) for size in SIZES},
}
# fxmlir with symbolic sizes, against itself with static ones.
SYMBOLIC = {f"symbolic/minilm_{length}": length for length in LENGTHS}


def contestants(case: str, engines: list[str]) -> dict[str, measure.Contestant]:
    if case in CASES:
        return {engine: (engine, CASES[case]) for engine in engines}
    forms = {"fxmlir static": False, "fxmlir": True}
    return {name: ("fxmlir", partial(minilm_at, SYMBOLIC[case], f)) for name, f in forms.items()}


def print_latencies(title: str, results: Results, names: list[str], rival: str) -> None:
    rows = [
        [
            case,
            *(figure(row[name].seconds, 1e3) for name in names),
            figure(ratio(row, [rival], "seconds"), unit="x"),
        ]
        for case, row in results.items()
    ]
    tables.table(title, ["case", *names, f"against {rival}"], rows)


def print_results(results: Results, engines: list[str]) -> None:
    cases = {case: row for case, row in results.items() if case in CASES}
    symbolic = {case: row for case, row in results.items() if case in SYMBOLIC}
    print_latencies("Median latency in ms.", cases, engines, "inductor")
    print_latencies("With dynamic=True.", symbolic, ["fxmlir static", "fxmlir"], "fxmlir static")
    groups: dict[str, list[float | None]] = {}
    for case, row in cases.items():
        groups.setdefault(case.partition("/")[0], []).append(ratio(row, ["inductor"], "seconds"))
    tables.goals(tables.goal(group, ratios, 1.2, 0.9) for group, ratios in groups.items())


def main() -> None:
    parser = measure.argument_parser(__doc__, ["eager", "inductor", "fxmlir"])
    parser.set_defaults(engines=["inductor", "fxmlir"])
    known = [*CASES, *SYMBOLIC]
    parser.add_argument("cases", nargs="*", default=["*"], help=f"parts of: {', '.join(known)}")
    settings = parser.parse_args()
    chosen = [c for c in known if any(fnmatch.fnmatch(c, f"*{part}*") for part in settings.cases)]
    if not chosen:
        parser.error(f"no case matches; there are {', '.join(known)}")
    results = {}
    for case in chosen:
        entries = contestants(case, settings.engines)
        results[case] = measure.compare(entries, settings)
        times = {name: figure(found.seconds, 1e3, " ms") for name, found in results[case].items()}
        print(case, *(f"{name} {time}" for name, time in times.items()), sep="  ", file=sys.stderr)
    print_results(results, settings.engines)
    tables.finish(results, settings)


if __name__ == "__main__":
    main()
