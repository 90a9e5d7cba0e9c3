"""Single ops against eager, where no fusion can help. These are ops that the eight models lack."""

import fnmatch
import sys
from collections.abc import Callable
from functools import partial

import measure
import tables
import torch
from engines import Function, Work
from tables import figure, ratio
from torch import Tensor
from torch.nn import functional

Make = Callable[[], Tensor]


def normal(*shape: int) -> Make:
    return partial(torch.randn, shape)


def indices(limit: int, *shape: int) -> Make:
    return partial(torch.randint, limit, shape)


SQUARE, IMAGES = normal(1024, 1024), normal(4, 64, 56, 56)

# Each function, and what makes its arguments.
CASES: dict[str, tuple[Function, list[Make]]] = {
    "sort": (lambda x: x.sort().values, [SQUARE]),
    "topk of logits": (lambda x: x.topk(50).values, [normal(4, 50257)]),
    "topk of experts": (lambda x: x.topk(2).values, [normal(4096, 64)]),
    "median": (lambda x: x.median(1).values, [SQUARE]),
    "cumsum": (lambda x: x.cumsum(1), [SQUARE]),
    "atan2": (torch.atan2, [SQUARE, SQUARE]),
    "pow": (lambda x: 2.5**x, [SQUARE]),
    "remainder": (lambda x: x % 0.3, [SQUARE]),
    "tanh of f64": (torch.tanh, [partial(torch.randn, 1024, 512, dtype=torch.float64)]),
    "transpose": (lambda x: x.T.contiguous(), [SQUARE]),
    "reflection pad": (lambda x: functional.pad(x, (2, 2, 2, 2), "reflect"), [IMAGES]),
    "index_add": (
        lambda x, index, rows: x.index_add(0, index, rows),
        [normal(20_000, 64), indices(20_000, 200_000), normal(200_000, 64)],
    ),
    "embedding_bag": (functional.embedding_bag, [indices(1024, 256, 16), SQUARE]),
    "antialiased resize": (
        lambda x: functional.interpolate(x, 224, mode="bilinear", antialias=True),
        [normal(1, 3, 512, 512)],
    ),
    "transposed convolution": (
        partial(functional.conv_transpose2d, stride=2, padding=1),
        [IMAGES, normal(64, 32, 4, 4)],
    ),
    "tiny matrices": (torch.bmm, [normal(65536, 3, 3), normal(65536, 3, 3)]),
    "deep product": (lambda x: x @ x.T, [normal(16, 65536)]),
}


def work(name: str) -> Work:
    torch.manual_seed(0)
    function, makers = CASES[name]
    return Work(lambda *args: function(*args), [tuple(make() for make in makers)])


def main() -> None:
    parser = measure.argument_parser(__doc__, ["eager", "fxmlir"])
    parser.add_argument("cases", nargs="*", default=["*"], help=f"parts of: {', '.join(CASES)}")
    settings = parser.parse_args()
    results = {}
    for name in CASES:
        if any(fnmatch.fnmatch(name, f"*{part}*") for part in settings.cases):
            print(f"Measuring {name}", file=sys.stderr)
            entries = {engine: (engine, partial(work, name)) for engine in settings.engines}
            results[name] = measure.compare(entries, settings)
    rows = [
        [
            name,
            *(figure(row[engine].seconds, 1e3) for engine in settings.engines),
            figure(ratio(row, ["eager"], "seconds"), unit="x"),
        ]
        for name, row in results.items()
    ]
    tables.table("Median latency in ms.", ["op", *settings.engines, "against eager"], rows)
    tables.finish(results, settings)


if __name__ == "__main__":
    main()
