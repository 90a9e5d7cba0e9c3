"""Runs PyTorch's `op_db`, and compares each entry with eager.

It needs its own process: importing the list changes PyTorch's global state.
"""

import functools
import random

import torch
from sweep import Case, command_line, sweep, with_special_values
from torch.testing._internal import common_methods_invocations as entries
from torch.utils import _pytree as pytree

UNINITIALISED = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty"}
UNINITIALISED |= {"new_empty_strided", "resize_", "resize_as_"}


def shape_only(results, case):
    return results.shape, results.dtype


def comparison(entry):
    return shape_only if entry.name in UNINITIALISED else Case.compare


def spread(samples, count):
    return random.Random(0).sample(samples, min(count, len(samples)))


def cases_of(entry, dtype, count):
    """Up to `count` samples as they are, and a third as many with gaps and with special values."""
    samples = spread(list(entry.sample_inputs("cpu", dtype)), count)
    varied = samples[: (len(samples) + 2) // 3]
    samples += [sample.noncontiguous() for sample in varied if is_dense(sample)]
    inputs = [(sample.input, sample) for sample in samples]
    if dtype.is_floating_point and not entry.name.startswith(("linalg.", "_batch_norm_with")):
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
        name_of(entry): functools.partial(cases_of, entry, options.dtype, options.samples)
        for entry in entries.op_db
        if entry.supports_dtype(options.dtype, "cpu")
    }
    sweep(chosen, options)


if __name__ == "__main__":
    main()
