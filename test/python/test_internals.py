"""The private names of PyTorch: all in one package, and all still there."""

import ast
import inspect
import pkgutil
import re
from pathlib import Path

import pytest
import torch

from fxmlir import internals

INTERNALS = Path(internals.__file__).parent

# Those that are reached through an object, with something whose source defines each.
MEMBERS = {
    "torch._dynamo.cache_size": "_has_same_id_matched_objs",
    "torch._dynamo.comptime": "_i_will_not_complain_if_bc_breaks_InstructionTranslator",
    "torch._dynamo.convert_frame": "ConvertFrameAssert guarded_code",
    "torch._dynamo.decorators": "_dynamo_marked_constant",
    "torch._dynamo.eval_frame": "compile_wrapper _orig_mod _torchdynamo_inline",
    "torch._dynamo.exc": "real_stack Unsupported UserError",
    "torch._dynamo.guards": (
        "___check_torch_function_mode_stack closure_vars add_lambda_guard check_verbose "
        "clone_manager clone_with_chosen_sources collect_diff_guard_sources"
    ),
    "torch._dynamo.variables.functions": "_spec_cache",
    "torch._dynamo.variables.builder": "grapharg",
    "torch._functorch._aot_autograd.descriptors": "idx",
    "torch.fx.graph_module": "_register_erase_node_hook _unregister_erase_node_hook",
    "torch.fx.passes._tensorify_python_scalars": "_tensorify_impl",
    "torch._dynamo.output_graph": (
        "install_global_unsafe root_tx "
        "compile_subgraph_reason current_tx install_global is_root_tracer resolve_source_value"
    ),
    "torch._dynamo.symbolic_convert": "log_graph_break symbolic_torch_function_state",
    "torch._dynamo.variables.torch_function": "in_torch_function_mode call_torch_function_mode",
    "torch._functorch._aot_autograd.schemas": (
        "static_input_indices input_info mutation_type NOT_MUTATED num_outputs_aliased "
        "num_intermediate_bases dynamic_outputs grad_enabled_mutation"
    ),
    "torch._functorch._aot_autograd.utils": "_boxed_call",
    "torch._ops:OpOverload": "_op _schema",
    "torch._tensor": "_backward_hooks",
    "torch.overrides": "_is_zerotensor",
    "torch._subclasses.fake_tensor": "fake_device _has_symbolic_sizes_strides",
    "torch.storage": "_cdata",
    "torch.fx.experimental.symbolic_shapes": "var_to_range ignore_fresh_unbacked_symbols",
    "torch.fx.graph": "_codegen",
    "torch.nn:Module": "_call_impl",
}


def names_of_pytorch(path):
    """Each dotted name that `path` spells out or imports from PyTorch."""
    names = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "torch":
            names.update(f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute):
            text = re.sub(r"^(?=fx\.|nn\.)", "torch.", ast.unparse(node))
            names.update(re.findall(r"^torch[.\w]+$", text))
    return names


def private_names(path):
    """The names of operators are public, whatever they start with."""
    names = names_of_pytorch(path)
    return {n for n in names if re.search(r"\._(?!_)", n) and not n.startswith("torch.ops.")}


def test_no_other_file_has_a_private_name():
    others = [path for path in INTERNALS.parent.rglob("*.py") if path.parent != INTERNALS]
    assert {path.name: names for path in others if (names := private_names(path))} == {}


@pytest.mark.parametrize("name", sorted(set().union(*map(private_names, INTERNALS.glob("*.py")))))
def test_pytorch_still_has_the_name(name):
    assert pkgutil.resolve_name(name) is not None, f"PyTorch {torch.__version__} has no {name}"


@pytest.mark.parametrize("owner", MEMBERS)
def test_pytorch_still_has_the_members(owner):
    words = set(re.findall(r"\w+", inspect.getsource(pkgutil.resolve_name(owner))))
    assert [name for name in MEMBERS[owner].split() if name not in words] == []
