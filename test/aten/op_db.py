"""Runs PyTorch's `op_db`, and compares each entry with eager.

It needs its own process: importing the list changes PyTorch's global state.
"""

import functools

import torch
from sweep import Case, command_line, spread, sweep, with_special_values
from torch.testing._internal import common_methods_invocations as entries
from torch.utils import _pytree as pytree

UNINITIALISED = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty"}
UNINITIALISED |= {"new_empty_strided", "resize_", "resize_as_"}
# LAPACK may crash or never return on other values.
FINITE_ONLY = ("linalg.eig", "linalg.svd", "linalg.lstsq", "matrix_exp")
# With as few keys as these samples have, eager loses a NaN. test_numerics.py has more keys.
FINITE_ONLY += ("nn.functional.scaled_dot_product", "torch.ops.aten._scaled_dot_product")


def shape_only(results, case):
    return results.shape, results.dtype


def comparison(entry):
    return shape_only if entry.name in UNINITIALISED else Case.compare


def cases_of(entry, options):
    """Some samples as they are, and a third as many with gaps and with special values."""
    samples = spread(
        list(entry.sample_inputs("cpu", options.dtype, options.backward)), options.samples
    )
    varied = samples[: (len(samples) + 2) // 3]
    samples += [sample.noncontiguous() for sample in varied if is_dense(sample)]
    inputs = [(sample.input, sample) for sample in samples]
    if (
        options.dtype.is_floating_point
        and not options.backward
        and not entry.name.startswith(FINITE_ONLY)
    ):
        special = [pytree.tree_map_only(torch.Tensor, with_special_values, s.input) for s in varied]
        inputs += zip(special, varied, strict=True)
    return [Case(entry.op, (x, *s.args), s.kwargs, comparison(entry)) for x, s in inputs]


def is_dense(sample):
    leaves = pytree.tree_leaves((sample.input, sample.args, sample.kwargs))
    return all(x.layout == torch.strided for x in leaves if isinstance(x, torch.Tensor))


def name_of(entry):
    return f"{entry.name}.{entry.variant_test_name}".rstrip(".")


def main():
    options = command_line(__doc__)
    # The original seeds and restores the generator around a call, which Dynamo cannot trace.
    entries.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)
    chosen = {
        name_of(entry): functools.partial(cases_of, entry)
        for entry in entries.op_db
        if entry.supports_dtype(options.dtype, "cpu")
        and (entry.supports_autograd or not options.backward)
    }
    sweep(chosen, options)


if __name__ == "__main__":
    main()
