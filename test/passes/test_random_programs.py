"""Random programs with views, writes, draws and marks behave as in eager, however split."""

import random

import pytest
import torch
from comparison import TARGETS, Splitting, assert_like_eager
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

import fxmlir
from fxmlir.backend import compile_graph
from fxmlir.options import Options
from harness import compiled

# Every value is 3 x 3. `b` never shares storage with `a` in a write, where eager leaves that open.
FRESH = [
    "{a}.sin()",
    "{a} + {b}",
    "{a} * {b}.tanh()",
    "({a} @ {b}).cos()",
    "{a}.clone()",
    "{a}.softmax(0)",
    "{a}[1] - {b}",
    "{a}[:, :1].expand(3, 3) + {b}.sum(0)",
    "{a}.cummax(1)[0]",
    "torch.ones(3, 3)",
    "torch.rand_like({a})",
    "torch.randn(3, 3)",
    "torch.bernoulli({a}.sigmoid())",
]
VIEWS = ["{a}.t()", "{a}[:]", "{a}[None][0]", "{a}.permute(1, 0)[:, 0:3]"]
WRITES = [
    "{a}.mul_(0.5)",
    "{a}.add_({b})",
    "{a}.copy_({b})",
    "{a}[1].neg_()",
    "{a}[:, 1:].sub_({b}[:, :2])",
    "{a}[0] = {b}[2]",
]
MARKS = ['placement="host"', 'placement="host"', "stream=1"]
# Why a call that has no mark may be on the host.
EXCUSES = ("random", "no lowering rule", "written", "may write", "only copies")


def random_source(seed):
    rng = random.Random(seed)
    storages = {name: name for name in ("x", "y", "self.weight", "self.state")}
    lines, indent = [], ""
    for step in range(rng.randint(4, 14)):
        if rng.random() < 0.3:
            indent = rng.choice(["", "    "])
            lines += [f"with fxmlir.annotate({rng.choice(MARKS)}):"] if indent else []
        (kind,) = rng.choices([FRESH, VIEWS, WRITES], [5, 2, 3])
        a = rng.choice([n for n in storages if kind is not WRITES or storages[n] != "self.weight"])
        b = rng.choice([n for n in storages if kind is not WRITES or storages[n] != storages[a]])
        line = rng.choice(kind).format(a=a, b=b)
        if kind is not WRITES:
            name = f"v{step}"
            storages[name] = storages[a] if kind is VIEWS else name
            line = f"{name} = {line}"
        lines.append(indent + line)
    results = [*rng.choices(list(storages), k=2), f"{list(storages)[-1]} + x"]
    return "\n    ".join(["def forward(self, x, y):", *lines, f"return {', '.join(results)}"])


def random_program(seed):
    names = {"torch": torch, "fxmlir": fxmlir}
    print(random_source(seed))
    exec(random_source(seed), names)

    def make():
        module = type("Program", (nn.Module,), {"forward": names["forward"]})()
        module.weight = nn.Parameter(torch.randn(3, 3), requires_grad=False)
        module.state = nn.Buffer(torch.randn(3, 3))
        return module, torch.randn(3, 3), torch.randn(3, 3).t()

    return make


def seeds(quick, full):
    slow = [pytest.param(seed, marks=pytest.mark.full) for seed in range(quick, full)]
    return pytest.mark.parametrize("seed", [*range(quick), *slow])


def check(seed, prepare):
    with fxmlir.explain() as report:
        assert_like_eager(random_program(seed), prepare, calls=2, tolerance=1e-4)
    for op in report.ops:
        is_excused = any(excuse in op.reason for excuse in ("annotated for the host", *EXCUSES))
        assert op.placement != "host" or is_excused, op
    return report


@pytest.mark.parametrize("options", TARGETS)
@seeds(20, 300)
def test_the_backend(seed, options):
    assert check(seed, lambda module: compiled(module, **options)).ops


@seeds(20, 300)
def test_a_graph_that_keeps_its_writes(seed):
    """As `torch.export` gives them, and the C API takes them."""

    def prepare(module):
        def flat(weight, state, *args):
            return torch.func.functional_call(module, {"weight": weight, "state": state}, args)

        examples = [torch.zeros(3, 3) for _ in range(3)] + [torch.zeros(3, 3).t()]
        graph_module = make_fx(flat, tracing_mode="fake")(*examples)
        run = compile_graph(graph_module, {0, 1}, Options.parse({}))
        return lambda *args: tuple(run([module.weight, module.state, *args]))

    assert check(seed, prepare).ops


@seeds(20, 300)
def test_a_split(seed):
    rng = random.Random(seed)
    backend = Splitting(lambda node: rng.random() < 0.7)
    check(seed, lambda module: torch.compile(module, backend=backend))
    backend.assert_placement()
