"""Prints docs/aten-ops.md, from the table of lowering rules and PyTorch's decompositions."""

import textwrap

import torch

from fxmlir import _native, decompositions
from fxmlir.internals.operators import OpOverload, is_composite, known_decompositions, schema_of

HEAD = """\
# ATen ops on the device

`python test/aten/rule_page.py > docs/aten-ops.md` writes this page. A name without an overload
stands for `.default`. [Models](models.md) has the measured coverage.

A call stays on the host, whatever its op, if

- a tensor of it is complex, sparse, quantised, on another device, or of a dtype other than f64,
  f32, f16, bf16, bool, uint8, int8, int16, int32 and int64;
- it draws random numbers or has a side effect;
- the size of its result depends on data;
- a float or a flag among its arguments is known only when the program runs;
- the target refuses a `device` op that it needs.

[The report](report.md) gives the reason for each call.

## Ops with a lowering rule

| Ops | Limits |
|---|---|"""

TAIL = """
## Ops with a decomposition

For these, import attaches PyTorch's decomposition. The call runs on the device if that is made of
ops in the table, which may depend on its arguments. An op that PyTorch itself defines by other ops,
such as `matmul` or `conv2d`, arrives as those.
"""


def operator_named(name):
    _, packet, overload = name.split(".")
    return getattr(getattr(torch.ops.aten, packet), overload)


def rule_rows():
    """Ops that share their limits and a first letter share a row."""
    groups = {}
    for overloads, _, limits in _native.rules():
        for name in overloads.split():
            groups.setdefault((bool(limits), limits or name.lstrip("_")[0]), []).append(name)
    for (has_limits, text), names in sorted(groups.items()):
        cell = ", ".join(f"`{name}`" for name in sorted(names, key=lambda name: name.lstrip("_")))
        yield f"| {cell} | {text if has_limits else 'None'} |"


def decomposed_ops():
    names = {
        op.__name__.partition(".")[0]
        for op in known_decompositions()
        if isinstance(op, OpOverload)
        and op.namespace == "aten"
        and not schema_of(op).is_mutable
        and not is_composite(op)
        and torch.Tag.nondeterministic_seeded not in op.tags
    }
    ruled = {name for row in _native.rules() for name in decompositions.overload_names(row[0])}
    return sorted(names - {name.split(".")[1] for name in ruled})


def page():
    listed = textwrap.fill(", ".join(f"`{name}`" for name in decomposed_ops()), 100)
    return "\n".join([HEAD, *rule_rows(), TAIL, listed])


if __name__ == "__main__":
    print(page())
