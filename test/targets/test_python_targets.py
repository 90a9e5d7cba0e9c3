"""`fxmlir.Target`, and what a target can claim."""

import pytest
import torch
import torch.ao.quantization.fx._decomposed  # Defines the quantising ops.
import transformers
from torch import nn

import fxmlir
from examples.targets.npu import Npu
from harness import compiled, matches_eager, placed


class Kernels(fxmlir.Target):
    """Takes the ops that it is given a function for. Each gets the op and then its inputs."""

    def __init__(self, kernels, patterns=None):
        self.kernels, self.patterns, self.launches = kernels, patterns or {}, []

    @property
    def ops(self):
        return [op for launch in self.launches for op in launch.ops]

    def accepts(self, op):
        return op.name in self.kernels

    def compile(self, launch):
        self.launches.append(launch)

        def run(*inputs):
            values = dict(zip(launch.inputs, inputs, strict=True))
            for op in launch.ops:
                values[op.results[0]] = self.kernels[op.name](op, *map(values.get, op.inputs))
            return [values[value] for value in launch.results]

        return run


def fused_only():
    def linear_relu(_, bias, x, weight):
        return torch.addmm(bias, x, weight).relu()

    return Kernels({"linear_relu": linear_relu}, {"linear_relu": ["aten.addmm", "aten.relu"]})


def computed(report):
    """The ops on the device, but for views, which may need nothing of a target."""
    return [name for name in placed(report, "device") if "view" not in name]


def test_the_example_sees_its_chain_through_views():
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
    report = matches_eager(model, torch.randn(2, 3, 4), target=Npu())
    assert computed(report) == ["addmm", "relu"]


def test_a_fused_unit_runs_the_feed_forward_layers_of_opt():
    sizes = {"hidden_size": 16, "word_embed_proj_dim": 16, "ffn_dim": 32, "vocab_size": 50}
    config = transformers.OPTConfig(num_hidden_layers=2, num_attention_heads=2, **sizes)
    model, target = transformers.OPTModel(config).eval(), fused_only()
    ids = torch.randint(50, (1, 6))
    report = matches_eager(lambda ids: model(ids, use_cache=False)[0], ids, target=target)
    assert computed(report) == ["addmm", "relu"] * 2
    assert report.launches == 2
    assert [op.name for op in target.ops] == ["linear_relu"] * 2
    assert [value.is_weight for value in target.ops[0].inputs] == [True, False, True]
    assert [step.name for step in target.ops[0].steps] == [
        "aten.addmm.default",
        "aten.relu.default",
    ]


def test_a_quantised_graph_reaches_a_chain_with_int8_weights():
    quantised = torch.ops.quantized_decomposed
    limits = (0, -128, 127, torch.int8)

    class Layer(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Buffer(torch.randint(-128, 128, (3, 4), dtype=torch.int8))

        def forward(self, x):
            x = quantised.dequantize_per_tensor(x, 0.5, *limits)
            weight = quantised.dequantize_per_tensor(self.weight, 0.25, *limits)
            return quantised.quantize_per_tensor(nn.functional.linear(x, weight), 64.0, *limits)

    def integer_linear(op, x, weight):
        first, second, last = (s.attributes["1"] for s in op.steps if "quantize" in s.name)
        product = x.int() @ weight.int().t()
        return (product * (first * second / last)).round().clamp(-128, 127).to(torch.int8)

    names = ["quantized_decomposed.dequantize_per_tensor", "aten.mm"]
    chain = {"int8_linear": [*names, "quantized_decomposed.quantize_per_tensor"]}
    target = Kernels({"int8_linear": integer_linear}, chain)
    x = torch.randint(-128, 128, (2, 4), dtype=torch.int8)
    matches_eager(Layer(), x, target=target, strict=True)
    (op,) = target.ops
    assert [(v.dtype, v.is_weight) for v in op.inputs] == [(torch.int8, False), (torch.int8, True)]


def test_an_aten_op_is_claimed_with_its_arguments_and_hints():
    hints = {"stream": 1, "tag": 'a "b"', "gain": 0.5, "tiles": (2, 4), "mixed": (1, 2.5, "x")}

    def function(x):
        with fxmlir.annotate(**hints):
            return torch.ops.aten.var.correction(x, [0, 1], correction=2, keepdim=True)

    def variance(op, x):
        arguments = dict(op.attributes)
        return x.var(arguments.pop("1"), **arguments)

    target = Kernels({"aten.var.correction": variance})
    matches_eager(function, torch.randn(3, 4), target=target, strict=True)
    assert target.ops[0].hints == hints
    assert "test_python_targets.py:" in target.ops[0].source


def test_a_list_of_floats_is_an_attribute():
    @torch.library.custom_op("targets_test::scale_by", mutates_args=())
    def scale_by(x: torch.Tensor, factors: list[float]) -> torch.Tensor:
        return x * sum(factors)

    scale_by.register_fake(lambda x, factors: torch.empty_like(x))
    target = Kernels({"targets_test.scale_by.default": lambda op, x: x * sum(op.attributes["1"])})
    matches_eager(lambda x: scale_by(x, [0.5, 2.0]), torch.randn(3), target=target, strict=True)
    assert target.ops[0].attributes == {"1": (0.5, 2.0)}


def test_a_custom_op_is_claimed():
    @torch.library.custom_op("targets_test::triple", mutates_args=())
    def triple(x: torch.Tensor) -> torch.Tensor:
        return x * 3

    triple.register_fake(torch.empty_like)
    target = Kernels({"targets_test.triple.default": lambda _, x: x + x + x})
    assert matches_eager(lambda x: triple(x), torch.randn(3), target=target, strict=True).launches


def test_a_preserved_module_is_claimed():
    model = nn.Sequential(nn.Tanh(), fxmlir.preserve(nn.Softsign()))
    target = Kernels({"torch.nn.modules.activation.Softsign": lambda _, x: x / (1 + x.abs())})
    report = matches_eager(model, torch.randn(3), target=target)
    assert placed(report, "host") == ["tanh"]
    assert target.ops[0].attributes == {"path": "1"}


def test_a_chain_has_symbolic_sizes():
    model, target = nn.Sequential(nn.Linear(4, 8), nn.ReLU()), fused_only()
    run = compiled(model, target=target)
    for length in (3, 5, 7):
        assert "relu" in placed(matches_eager(model, torch.randn(2, length, 4), run=run), "device")
    assert [type(op.results[0].shape[1]) for op in target.ops] == [int, str]


def test_a_result_never_aliases_what_the_target_returned():
    kept = torch.full((2,), 2.0)
    run = compiled(lambda x: x + x, target=Kernels({"device.add": lambda *_: kept}), strict=True)
    run(torch.ones(2)).zero_()
    assert kept.tolist() == [2, 2]


def test_costs_keep_a_small_island_on_the_host():
    target = Kernels({"device.add": lambda _, a, b: a + b})
    target.costs = fxmlir.Costs(launch_seconds=1e-3, bytes_per_second=1e9, flops_per_second=1e12)
    assert placed(matches_eager(lambda x: x + x, torch.ones(2), target=target), "host") == ["add"]


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (lambda *_: {}["register"], "failed to launch: KeyError.'register'"),
        (lambda _, a, b: (a + b).double(), "result 0 must be torch.float32 .2., not torch.float64"),
        (lambda _, a, b: (a + b)[:1], "result 0 must be torch.float32 .2., not torch.float32 .1."),
    ],
)
def test_a_failed_launch_names_the_target_and_the_next_call_works(kernel, words):
    target = Kernels({"device.add": kernel})
    run = compiled(lambda x: x + x, target=target, strict=True)
    with pytest.raises(fxmlir.Error, match=f"target 'Kernels'.*{words}") as raised:
        run(torch.ones(2))
    assert raised.value.__cause__
    target.kernels["device.add"] = lambda _, a, b: a + b
    assert run(torch.ones(2)).tolist() == [2, 2]


@pytest.mark.parametrize(
    ("member", "value", "words"),
    [
        ("accepts", lambda op: op.nmae, "no attribute 'nmae'"),
        ("compile", lambda _: 1 / 0, "target 'Kernels' failed to compile: ZeroDivisionError"),
        ("compile", lambda _: None, "'compile' must return a function"),
        ("compile", lambda launch: launch.to_mlir("tosa"), "'device' or 'linalg', not as 'tosa'"),
        ("patterns", {"fused": "aten.add"}, "the pattern 'fused' must be a list"),
    ],
)
def test_a_mistake_in_a_target_is_an_error_and_no_fallback(member, value, words):
    target = Kernels({"device.add": None})
    setattr(target, member, value)
    with pytest.raises(Exception, match=words):
        compiled(lambda x: x + x, target=target)(torch.ones(2))
