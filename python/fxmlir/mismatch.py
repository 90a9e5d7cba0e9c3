"""Finds the first op at which a target leaves eager PyTorch."""

import bisect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from fxmlir import _native, capture, provenance
from fxmlir.description import item_index
from fxmlir.importer import graph_to_mlir
from fxmlir.internals.aot import aot_backend, weight_indices
from fxmlir.options import Options
from fxmlir.program import Program

_TOLERANCES = {torch.float16: 5e-3, torch.bfloat16: 4e-2, torch.float32: 1e-4, torch.float64: 1e-9}


@dataclass(frozen=True)
class Mismatch:
    """An op whose result is wrong, though all before it are right."""

    name: str  # "aten.add.Tensor"
    source: str  # "model.py:41"
    module: str  # "layers.0.attention"
    error: float  # The largest error over the largest value.
    expected: torch.Tensor
    actual: torch.Tensor

    def __str__(self) -> str:
        where = f"{self.source or 'an unknown line'}{' in ' if self.module else ''}{self.module}"
        return f"{self.name} at {where} is off by {self.error:.3g} of its largest value"


def relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    """The largest error over the largest finite value. A misplaced NaN or infinity gives inf."""
    wide = torch.complex128 if expected.is_complex() else torch.float64
    differs = (actual != expected) & ~(actual.isnan() & expected.isnan())
    if not differs.any():
        return 0.0
    # Large integers can differ by less than a float can show.
    errors = (actual.to(wide) - expected.to(wide)).abs()[differs].clamp(min=1e-300)
    largest = torch.where(expected.isfinite(), expected, 0).to(wide).abs().max()
    return (errors.max() / largest).nan_to_num(torch.inf, torch.inf).item()


def _is_comparable(node: fx.Node) -> bool:
    value = node.meta.get("val")
    is_dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
    return is_dense and node.op == "call_function" and "empty" not in str(node.target)


def _copy(value: object) -> object:
    """A tensor that can be written without harm, laid out like `value`."""
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
        return value
    storage = value.untyped_storage().clone()
    return value.new_empty(0).set_(storage, value.storage_offset(), value.shape, value.stride())


@dataclass
class _Search:
    """Runs beginnings of one graph both ways, on the inputs that eager gave it."""

    gm: fx.GraphModule
    weights: Collection[int]
    inputs: Sequence[Any]
    options: Options
    tolerance: float | None

    def run(self) -> Mismatch | None:
        nodes = [node for node in self.gm.graph.nodes if node.op != "output"]
        if found := self._compare(nodes, nodes):
            return found
        # Asking for every value stops fusion. The fault may be in a fused kernel or in a chain.
        if not self._compare_cut(nodes):
            return None
        lengths = range(len(nodes) + 1)
        length = bisect.bisect(lengths, False, key=lambda n: bool(self._compare_cut(nodes[:n])))
        return self._compare_cut(nodes[:length])

    def _compare_cut(self, nodes: list[fx.Node]) -> Mismatch | None:
        """Compares what the rest of the graph reads of `nodes`, the latest first."""
        inside = set(nodes)
        return self._compare(nodes, [n for n in nodes[::-1] if not inside.issuperset(n.users)])

    def _compare(self, nodes: list[fx.Node], wanted: list[fx.Node]) -> Mismatch | None:
        wanted = [node for node in wanted if _is_comparable(node)]
        if not wanted:
            return None
        graph = fx.Graph()
        copies: dict[fx.Node, fx.Node] = {}
        for node in dict.fromkeys([*self.gm.graph.find_nodes(op="placeholder"), *nodes]):
            copies[node] = graph.node_copy(node, copies.__getitem__)
        graph.output(tuple(copies[node] for node in wanted))
        part = fx.GraphModule(self.gm, graph)
        with torch.random.fork_rng(devices=[]):
            eager = part(*map(_copy, self.inputs))
        program = Program(graph_to_mlir(part, self.weights), part, self.options)
        with torch.random.fork_rng(devices=[]):
            compiled = program([*map(_copy, self.inputs)])
        for node, expected, actual in zip(wanted, eager, compiled, strict=True):
            if actual is None:  # An effect token is a tensor only while it is traced.
                continue
            error = relative_error(actual, expected)
            if error > self._tolerance_for(expected.dtype):
                return _describe(node, error, expected, actual)
        return None

    def _tolerance_for(self, dtype: torch.dtype) -> float:
        default = _TOLERANCES.get(dtype.to_real(), 0.0)
        return default if self.tolerance is None or not default else self.tolerance


def _describe(node: Any, error: float, expected: torch.Tensor, actual: torch.Tensor) -> Mismatch:
    call = node if item_index(node) is None else node.args[0]
    source = provenance.source_in(call.meta.get("stack_trace") or "")
    modules = provenance.modules_of(call)
    return Mismatch(
        str(call.target),
        f"{source[0]}:{source[1]}" if source else "",
        modules[-1][0] if modules else "",
        error,
        expected,
        actual,
    )


def find_mismatch(
    model: Callable[..., Any],
    args: Sequence[Any] | torch.Tensor = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    options: Mapping[str, Any] | None = None,
    tolerance: float | None = None,
) -> Mismatch | None:
    """Calls `model` once, and returns the first op whose compiled result differs from eager's.

    `options` are those of the backend. `tolerance` bounds the largest error of a float result over
    its largest value. Returns None if every result is within it.
    """
    checked = Options.parse(options)
    found: list[Mismatch | None] = []

    def watch(gm: fx.GraphModule) -> Callable[[list[Any]], Any]:
        weights = weight_indices()

        def run(inputs: list[Any]) -> Any:
            if not any(found):
                found.append(_Search(gm, weights, inputs, checked, tolerance).run())
            return gm(*inputs)

        return run

    def backend(gm: fx.GraphModule, example_inputs: Sequence[Any]) -> Any:
        capture.keep_unused_draws(gm)
        return aot_backend(watch, watch)(gm, example_inputs)

    settings: dict[str, Any] = {"backend": backend, "dynamic": False, "isolate_recompiles": True}
    compiled = torch.compile(model, **settings)
    with torch.no_grad():
        compiled(*((args,) if isinstance(args, torch.Tensor) else args), **(kwargs or {}))
    if not found:
        raise _native.Error("PyTorch captured no graph of the model, so nothing was compared")
    return found[-1]
