"""Runs PyTorch's `module_db`, and compares each entry with eager. `--backward` trains."""

import functools

from sweep import Case, command_line, spread, sweep
from torch.testing._internal.common_modules import module_db


def call(module, *args, **kwargs):
    return module(*args, **kwargs)


def case_of(entry, sample, options):
    made, given = sample.constructor_input, sample.forward_input
    module = entry.module_cls(*made.args, **made.kwargs).to(options.dtype).train(options.backward)
    if entry.is_lazy:
        module(*given.args, **given.kwargs)
    return Case(call, (module, *given.args), given.kwargs)


def cases_of(entry, options):
    samples = entry.module_inputs_func(
        entry, "cpu", options.dtype, requires_grad=options.backward, training=options.backward
    )
    usable = [sample for sample in samples if sample.forward_input]
    return [case_of(entry, sample, options) for sample in spread(usable, options.samples)]


if __name__ == "__main__":
    entries = {entry.name: functools.partial(cases_of, entry) for entry in module_db}
    sweep(entries, command_line(__doc__))
