"""The table of lowering rules agrees with PyTorch's schemas, and its page with the table."""

import ast
import collections

import rule_page

from fxmlir import _native
from fxmlir.decompositions import overload_names
from fxmlir.internals.operators import schema_of
from harness import ROOT

ROWS = [(name, row[1]) for row in _native.rules() for name in overload_names(row[0])]
# A rule may leave out the keywords that only choose the type or the place of its result.
OPTIONAL = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"}
WORDS = {"none": None, "true": True, "false": False}
REQUIRED = "required"


def rule_parameters(text):
    for parameter in text.split(", "):
        name, _, default = parameter.partition("=")
        if not default:
            yield name, REQUIRED
        else:
            yield name, WORDS[default] if default in WORDS else ast.literal_eval(default)


def schema_parameters(name, listed):
    for argument in schema_of(rule_page.operator_named(name)).arguments:
        if argument.name in listed or not (argument.kwarg_only and argument.name in OPTIONAL):
            default = argument.default_value if argument.has_default_value() else REQUIRED
            # The schema writes `int[2] padding=0`, and PyTorch repeats the number.
            yield (
                argument.name,
                default[0] if argument.N and default and default != REQUIRED else default,
            )


def test_each_rule_has_the_parameters_and_defaults_of_its_schema():
    rules = {name: list(rule_parameters(text)) for name, text in ROWS}
    assert rules == {name: list(schema_parameters(name, dict(rules[name]))) for name in rules}


def test_no_op_has_two_rules():
    assert collections.Counter(name for name, _ in ROWS).most_common(1)[0][1] == 1


def test_the_page_lists_the_rules_of_today():
    """The rest of the page follows the version of PyTorch."""
    assert "\n".join(rule_page.rule_rows()) in (ROOT / "docs/aten-ops.md").read_text()
