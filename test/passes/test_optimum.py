"""On small random graphs, no order of the calls has fewer launches than the one that is chosen."""

import functools
import random
import re
import subprocess
from typing import NamedTuple

import pytest

from harness import ROOT

TYPE = "tensor<4xf32>"
ARGUMENTS = f"%v0: {TYPE}, %v1: {TYPE} {{fx.weight}}"
WEIGHT, FIRST_CALL = 1, 2
FACTS = {
    "pure": [],
    "view": ["fx.views = [0]"],
    "write": ["fx.views = [0]", "fx.writes = [0]"],
    "random": ['fx.effect = "random"'],
    "ordered": ['fx.effect = "ordered"'],
    "barrier": ['fx.effect = "barrier"'],
}
FREQUENCIES = [24, 4, 4, 4, 2, 1]


class Call(NamedTuple):
    kind: str
    inputs: list[int]
    on_device: bool


def random_calls(rng, device_kinds):
    calls = []
    for value in range(FIRST_CALL, FIRST_CALL + rng.randint(2, 11)):
        (kind,) = rng.choices(list(FACTS), FREQUENCIES)
        inputs = [rng.randrange(value), rng.randrange(value)]
        calls.append(Call(kind, inputs, kind in device_kinds and rng.random() < 0.6))
    return calls


def predecessors(calls):
    """For each call, the earlier ones that must stay before it, by comparing every pair."""
    storage = list(range(FIRST_CALL))
    for call in calls:
        storage.append(storage[call.inputs[0]] if call.kind in ("view", "write") else len(storage))

    def disturbs(a, b):
        read = {storage[value] for value in b.inputs}
        return (
            a.kind == "barrier"
            or (a.kind == "write" and storage[a.inputs[0]] in read)
            or (a.kind == "ordered" and WEIGHT in read)
            or {a.kind, b.kind} <= {"random", "ordered"}
        )

    return [
        {
            i
            for i, a in enumerate(calls[:j])
            if i + FIRST_CALL in b.inputs or disturbs(a, b) or disturbs(b, a)
        }
        for j, b in enumerate(calls)
    ]


def fewest_launches(calls):
    """Tries every valid order."""
    before = predecessors(calls)

    @functools.cache
    def rest(done, in_launch):
        return min(
            (
                rest(done | {i}, call.on_device) + (call.on_device and not in_launch)
                for i, call in enumerate(calls)
                if i not in done and before[i] <= done
            ),
            default=0,
        )

    return rest(frozenset(), False)


def graph_text(number, calls, claim):
    lines = []
    for index, call in enumerate(calls):
        target = "aten.add.Tensor" if call.on_device else "lib.missing"
        facts = [f"fx.id = {index}", *FACTS[call.kind], *(claim if call.on_device else [])]
        lines.append(
            f'%v{index + FIRST_CALL} = fx.call_function "{target}"(%v{call.inputs[0]}, '
            f"%v{call.inputs[1]}) {{{', '.join(facts)}}} : ({TYPE}, {TYPE}) -> {TYPE}"
        )
    results = ", ".join(f"%v{index + FIRST_CALL}" for index in range(len(calls)))
    types = ", ".join([TYPE] * len(calls))
    body = "\n".join([*lines, f"fx.output {results} : {types}"])
    return f"fx.graph @g{number}({ARGUMENTS}) -> ({types}) {{\n{body}\n}}\n"


def run_on_each(graphs, flag, claim=()):
    text = "".join(graph_text(number, calls, claim) for number, calls in enumerate(graphs))
    command = [ROOT / "build/bin/fx-opt", flag]
    output = subprocess.check_output(command, input=text, text=True)
    assert output == subprocess.check_output(command, input=text, text=True)
    programs = output.partition("fx.graph private")[0].split("fx.graph @")[1:]
    return zip(graphs, programs, strict=True)


@pytest.fixture(params=[2000, pytest.param(20000, marks=pytest.mark.full)])
def count(request):
    return request.param


def test_the_order_is_valid_and_has_the_fewest_device_runs(count):
    rng = random.Random(count)
    graphs = [random_calls(rng, set(FACTS) - {"barrier"}) for _ in range(count)]
    for calls, program in run_on_each(graphs, "--fx-partition", ['fx.claimed = "fx"']):
        order = [int(index) for index in re.findall(r"fx.id = (\d+)", program)]
        assert sorted(order) == list(range(len(calls)))
        for index, before in enumerate(predecessors(calls)):
            assert before <= set(order[: order.index(index)]), calls
        sides = "".join("d" if calls[index].on_device else " " for index in order)
        assert len(sides.split()) == fewest_launches(calls), calls


def test_the_pipeline_makes_the_fewest_launches(count):
    rng = random.Random(count)
    graphs = [random_calls(rng, {"pure"}) for _ in range(count)]
    # Every result is returned, so nothing is folded or dropped.
    for calls, program in run_on_each(graphs, "--fx-to-device=remarks=false"):
        assert program.count("device.launch") == fewest_launches(calls), calls
