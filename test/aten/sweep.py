"""Compares calls from PyTorch's own lists of samples with eager."""

import argparse
import copy
import gc
import json
import math
import multiprocessing
import random
import signal
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch._dynamo import guards
from torch.utils import _pytree as pytree

import fxmlir

# Relative and absolute. The absolute one grows with the largest finite value of a result, because
# a sum in another order differs by a part of its terms and not of its total.
TOLERANCES = {
    torch.float64: (1e-9, 1e-11),
    torch.float32: (1e-4, 1e-5),
    torch.float16: (2e-3, 2e-3),
    torch.bfloat16: (1.6e-2, 1.6e-2),
}
SECONDS_PER_ENTRY = 120


@dataclass
class Case:
    function: Callable
    args: tuple
    kwargs: dict
    compare: Callable = lambda results, case: results  # Picks what PyTorch specifies.

    def __str__(self):
        def brief(x):
            return x.tolist() if x.numel() < 13 and not x.is_sparse else f"<{list(x.shape)}>"

        return str(pytree.tree_map_only(torch.Tensor, brief, (self.args, self.kwargs)))[:400]


@dataclass
class Outcome:
    cases: int = 0
    device_ops: int = 0
    constant_ops: int = 0
    off_device: set = field(default_factory=set)  # Why anything did not run on the device.
    faults: list = field(default_factory=list)
    excused: list = field(default_factory=list)  # `aot_eager` leaves eager there too.
    seconds: float = 0


def fresh_arguments(case):
    def leaf(x):
        return x.detach().requires_grad_(x.requires_grad)

    return copy.deepcopy(pytree.tree_map_only(torch.Tensor, leaf, (case.args, case.kwargs)))


def tensors_in(tree):
    """A module stands for its parameters and buffers."""
    tree = pytree.tree_map_only(torch.nn.Module, lambda m: m.state_dict(keep_vars=True), tree)
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def back_propagate(results):
    if outputs := [x for x in tensors_in(results) if x.requires_grad]:
        torch.autograd.backward(outputs, [torch.randn(x.shape).to(x.dtype) for x in outputs])


def state_of(arguments):
    tensors = tensors_in(arguments)
    return tensors + [torch.zeros_like(x) if x.grad is None else x.grad for x in tensors]


def run(cases, backend=None, dynamic=False):
    """The results of each case and its tensors and gradients afterwards, from one graph."""
    functions, arguments = [case.function for case in cases], list(map(fresh_arguments, cases))

    def call_all(arguments):
        return [f(*args, **kwargs) for f, (args, kwargs) in zip(functions, arguments, strict=True)]

    def call_one(arguments):  # Dynamo compiles around a graph break, but not within a loop.
        return [functions[0](*arguments[0][0], **arguments[0][1])]

    call = call_all if len(cases) > 1 else call_one
    if backend:
        torch._dynamo.reset_code_caches()
        call = torch.compile(call, backend=backend, dynamic=dynamic, fullgraph=len(cases) > 1)
    torch.manual_seed(0)
    results = call(arguments)
    back_propagate(results)
    return list(zip(results, map(state_of, arguments), strict=True))


def assert_same(actual, expected, tolerances):
    if not isinstance(expected, torch.Tensor):
        assert actual == expected or (actual != actual and expected != expected), (actual, expected)
        return
    rtol, atol = tolerances.get(expected.dtype, (0, 0))
    if expected.is_complex() or expected.layout != torch.strided:
        torch.testing.assert_close(actual, expected, equal_nan=True)
        return
    if atol and expected.numel():
        atol *= max(1, expected.double().nan_to_num(0, 0, 0).abs().max().item())
    torch.testing.assert_close(actual, expected, rtol=rtol, atol=atol, equal_nan=True)


def difference(case, actual, expected):
    """What is wrong with `actual`, or None."""
    leaves = [
        pytree.tree_leaves((case.compare(results, case), arguments))
        for results, arguments in (actual, expected)
    ]
    # A wide result of narrow inputs is only as exact as they are.
    dtypes = {x.dtype for x in leaves[1] if isinstance(x, torch.Tensor)}
    loosest = max((TOLERANCES[dtype] for dtype in dtypes & TOLERANCES.keys()), default=None)
    try:
        for pair in zip(*leaves, strict=True):
            assert_same(*pair, dict.fromkeys(TOLERANCES, loosest))
    except (AssertionError, ValueError) as error:
        return " ".join(str(error).split())[:300]
    return None


def attempt(cases, expected, backend, dynamic):
    """What is wrong with each case."""
    try:
        return list(map(difference, cases, run(cases, backend, dynamic), expected))
    except Exception as error:
        return [f"{type(error).__name__}: {str(error)[:300]}"] * len(cases)


def is_eagers_rounding(case, dynamic):
    """Whether the compiled case gives what eager gives in f64."""

    def convert(tree, dtype):
        def leaf(x):
            return (
                x.detach().to(dtype).requires_grad_(x.requires_grad) if x.dtype in TOLERANCES else x
            )

        return pytree.tree_map_only(torch.Tensor, leaf, tree)

    exact = Case(case.function, *convert((case.args, case.kwargs), torch.float64))
    if not works_in_eager(exact):
        return False
    expected = convert(run([exact]), tensors_in(case.args)[0].dtype)
    return not any(attempt([case], expected, "fxmlir", dynamic))


def works_in_eager(case):
    try:
        run([case])
    except Exception:
        return False
    return True


def attempt_and_note(cases, expected, dynamic, outcome):
    with fxmlir.explain() as report:
        problems = attempt(cases, expected, "fxmlir", dynamic)
    others = [f"{op.name}: {op.reason}" for op in report.ops if op.placement == "host"]
    outcome.device_ops += sum(op.placement == "device" for op in report.ops)
    outcome.constant_ops += sum(op.placement == "constant" for op in report.ops)
    outcome.off_device.update(others, ("a graph break" for _ in report.graph_breaks))
    return problems


def check(cases, dynamic=False):
    """A case is at fault if it leaves eager where `aot_eager` does not.

    Terms cancel in some gradients, so those may agree with eager in f64 instead.
    """
    with warnings.catch_warnings(action="ignore"):
        cases = list(filter(works_in_eager, cases))
        outcome = Outcome(len(cases))
        if not cases:
            return outcome
        problems = attempt_and_note(cases, run(cases), dynamic, outcome)
        if not any(problems):
            return outcome
        are_alone_right = True
        for case in (case for case, problem in zip(cases, problems, strict=True) if problem):
            expected = run([case])
            (problem,) = attempt_and_note([case], expected, dynamic, outcome)
            if problem and any(attempt([case], expected, "aot_eager", dynamic)):
                outcome.excused.append(f"{problem} for {case}")
            elif problem and torch.is_grad_enabled() and is_eagers_rounding(case, dynamic):
                outcome.excused.append(f"eager's rounding: {problem} for {case}")
            elif problem:
                outcome.faults.append(f"{problem} for {case}")
            are_alone_right &= not problem
        if are_alone_right and not any(attempt(cases, run(cases), "aot_eager", dynamic)):
            outcome.faults.append(f"only in one graph: {next(filter(None, problems))}")
        return outcome


def spread(samples, count):
    return random.Random(0).sample(samples, min(count, len(samples)))


def with_special_values(x):
    """`x` with NaN, the infinities and the zeros in some of its places."""
    if not x.is_floating_point() or x.layout != torch.strided:
        return x
    x, values = x.contiguous().clone(), [math.nan, math.inf, -0.0, -math.inf, 0.0]
    places = torch.randperm(x.numel())[: min(len(values), (x.numel() + 1) // 2)]
    x.view(-1)[places] = torch.tensor(values, dtype=x.dtype)[torch.randperm(5)[: len(places)]]
    return x


def command_line(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("results", type=Path, help="gets a line of JSON for each entry it lacks")
    parser.add_argument("dtype", type=lambda name: getattr(torch, name))
    parser.add_argument("names", nargs="*", help="the entries to run; all by default")
    parser.add_argument("--samples", type=int, default=9, help="how many to take of each")
    parser.add_argument("--dynamic", action="store_true", help="compiles for symbolic sizes")
    parser.add_argument("--backward", action="store_true", help="compares the gradients too")
    return parser.parse_intermixed_args()


def read_results(path):
    lines = path.read_text().splitlines() if path.exists() else []
    return {row["name"]: row for row in map(json.loads, lines)}


def write_result(path, name, outcome):
    with path.open("a") as file:
        print(json.dumps({"name": name, **vars(outcome)}, default=sorted), file=file)


def work(entries, options):
    for name, make_cases in entries.items():
        signal.setitimer(signal.ITIMER_PROF, SECONDS_PER_ENTRY)  # Ends the process.
        start = time.process_time()
        torch.manual_seed(0)
        with torch.set_grad_enabled(options.backward):
            outcome = check(make_cases(options), options.dynamic)
        outcome.seconds = round(time.process_time() - start, 2)
        write_result(options.results, name, outcome)


def sweep(entries, options):
    """Checks the entries that have no result yet. One that crashes or hangs is at fault."""

    def unfinished():
        done = read_results(options.results)
        return {name: entries[name] for name in options.names or entries if name not in done}

    # These two save a fifth of the time. Dynamo would sweep the caches to time each frame's guards.
    guards.profile_guard_manager = lambda *_: 0.0
    gc.freeze()
    while left := unfinished():
        worker = multiprocessing.get_context("fork").Process(target=work, args=(left, options))
        worker.start()
        worker.join()
        if worker.exitcode:
            fault = f"the process ended with status {worker.exitcode}"
            write_result(options.results, next(iter(unfinished())), Outcome(faults=[fault]))
