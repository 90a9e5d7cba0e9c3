"""Every private PyTorch name that fxmlir relies on.

`test/python/test_internals.py` fails with the name when a release changes one. Dynamo takes a
second to import, so each function imports what it needs.
"""

import functools
import re
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from traceback import FrameSummary
from types import CodeType, FrameType, MethodType
from typing import Any, NamedTuple, TypeVar

import torch
from torch import fx, nn
from torch._compile import _disable_dynamo
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

Function = TypeVar("Function", bound=Callable[..., Any])

OpOverload = torch._ops.OpOverload
OpOverloadPacket = torch._ops.OpOverloadPacket
HigherOrderOperator = torch._ops.HigherOrderOperator
ORDERED = torch._library.effects.EffectType.ORDERED
ORIGIN_KEYS = ("custom", "stack_trace", "nn_module_stack", "fwd_nn_module_stack")  # Of `meta`.
tree_flatten = pytree.tree_flatten
tree_leaves = pytree.tree_leaves
tree_map_only = pytree.tree_map_only
tree_unflatten = pytree.tree_unflatten


# Operators.


def schema_of(op: OpOverload) -> torch.FunctionSchema:
    return op._schema


def has_registered_effect(op: OpOverload) -> bool:
    from torch._higher_order_ops.effects import _get_effect

    return _get_effect(op) is not None


def is_wrapped_effect(node: fx.Node) -> bool:
    """Whether `node` is `with_effects(token, op, ...)`, which gives a token, then the results."""
    return isinstance(node.target, HigherOrderOperator) and node.target.name() == "with_effects"


def switches_state(target: object) -> bool:
    """Whether Dynamo writes this call where a scope such as `no_grad` or `autocast` changes."""
    name = getattr(target, "__name__", "")
    module = getattr(target, "__module__", None) or ""
    words = ("_set_", "set_", "_enter_", "_exit_", "_vmap_", "_grad_", "_jvp_", "_saved_tensors_")
    return module.startswith("torch.") and name.startswith(words)


def returns_nothing(target: object) -> bool:
    return isinstance(target, OpOverload) and not target._schema.returns


def returns_list(target: object) -> bool:
    returns = target._schema.returns if isinstance(target, OpOverload) else ()
    return len(returns) == 1 and isinstance(returns[0].type, torch.ListType)


@functools.lru_cache(maxsize=4096)
def is_size_query(op: object) -> bool:
    return str(op).startswith("aten.sym_")


def operator_names() -> list[str]:
    """Every registered op, as "aten.add" and as "aten.add.Tensor"."""
    names = [name.replace("::", ".") for name in torch._C._dispatch_get_all_op_names()]
    overloads = [name if name.count(".") > 1 else f"{name}.default" for name in names]
    return [*overloads, *{name.rpartition(".")[0] for name in overloads}]


def is_composite(op: OpOverload) -> bool:
    """Whether the kernel of `op` only calls other ops."""
    return op._can_decompose()


def forget_signature(function: object) -> None:
    """PyTorch 2.15 remembers a function's parameters, even after its code is swapped."""
    if functions := sys.modules.get("torch._dynamo.variables.functions"):
        functions._spec_cache.pop(function, None)


def direct_call(target: object) -> Callable[..., Any] | None:
    """What an op forwards its calls to. Going there at once saves a third of a small op's time."""
    return target._op if type(target) is OpOverload else None


def decompositions() -> dict[Any, Callable[..., Any]]:
    """PyTorch's own account of ATen ops in other ops, and of its primitives in ATen ops."""
    from torch._decomp import decomposition_table

    packets = [getattr(torch.ops.prims, name) for name in torch.ops.prims]
    primitives = {op.default: op.impl_aten for op in packets if hasattr(op, "impl_aten")}
    return {**decomposition_table, **primitives}


@contextmanager
def as_outside_any_operator() -> Iterator[None]:
    """Turns autograd and `__torch_function__` back on inside the kernel of an operator."""
    keys = torch._C.DispatchKey
    with ExitStack() as stack:
        for key in (keys.AutogradFunctionality, keys.AutogradOther, keys.ADInplaceOrView):
            stack.enter_context(torch._C._SetExcludeDispatchKeyGuard(key, False))
        stack.enter_context(torch._C._EnableTorchFunction())
        yield


def without_torch_function() -> AbstractContextManager[object]:
    """Turns off every `__torch_function__`, and so the cost of the marks in force."""
    return torch._C.DisableTorchFunction()


# Tensors, real and fake.


def storage_of(tensor: torch.Tensor) -> int:
    """Equal for two live tensors, real or fake, if they share their storage."""
    return tensor.untyped_storage()._cdata


def device_of(tensor: torch.Tensor) -> torch.device:
    """Quicker than the property of a fake tensor."""
    return getattr(tensor, "fake_device", None) or tensor.device


def has_symbolic_layout(tensor: torch.Tensor) -> bool:
    return tensor._has_symbolic_sizes_strides or type(tensor.storage_offset()) is not int


def expression_of(number: torch.SymInt) -> tuple[Any, Callable[[Any], bool]]:
    """The SymPy expression of `number`, and whether a symbol in it is never negative."""
    ranges = number.node.shape_env.var_to_range if number.node.shape_env else {}
    return number.node.expr, lambda symbol: symbol in ranges and bool(ranges[symbol].lower >= 0)


def unbacked_symbols(values: object) -> set[object]:
    """The symbols in `values` that stand for sizes which depend on data."""
    from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

    return set(free_unbacked_symbols(values))


def memory_order(tensor: torch.Tensor) -> tuple[int, ...]:
    """The axes of `tensor`, from the largest stride to the smallest."""
    order, _ = torch._prims_common.compute_elementwise_output_logical_to_physical_perm(tensor)
    return tuple(order)


def has_gradient_hooks(tensor: torch.Tensor) -> bool:
    return bool(tensor._backward_hooks)


def with_tensors(
    module: nn.Module, tensors: dict[str, torch.Tensor]
) -> AbstractContextManager[None]:
    """Replaces some parameters and buffers of `module` for a while."""
    return torch.nn.utils.stateless._reparametrize_module(module, tensors, tie_weights=True)


def is_fake(value: object) -> bool:
    return isinstance(value, torch._subclasses.FakeTensor)


def faked(mode: Any, tensor: torch.Tensor) -> torch.Tensor:
    return tensor if is_fake(tensor) else mode.from_tensor(tensor, static_shapes=True)


@contextmanager
def fake_mode_for(values: object) -> Iterator[Any]:
    """Enters the fake tensor mode of `values`, or else a new one, and lets it take real tensors."""
    from torch._subclasses import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    fakes = [leaf for leaf in tree_leaves(values) if is_fake(leaf)]
    active = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE)
    mode: Any = fakes[0].fake_mode if fakes else active or FakeTensorMode(shape_env=ShapeEnv())
    before, mode.allow_non_fake_inputs = mode.allow_non_fake_inputs, True
    try:
        with mode, mode.shape_env.ignore_fresh_unbacked_symbols():
            yield mode
    finally:
        mode.allow_non_fake_inputs = before


# Tracers other than Dynamo.


def unusual_codegen(graph: fx.Graph) -> object:
    """What makes `graph` take and return nested values, or None."""
    codegen = graph._codegen
    return None if type(codegen) is fx.graph.CodeGen else codegen


def is_recording() -> bool:
    """Whether `make_fx` or `torch.export` is recording the operators that this thread runs."""
    return _proxy_mode() is not None


def in_forward_differentiation() -> bool:
    return torch.autograd.forward_ad._current_level >= 0


def is_tracing_symbolically() -> bool:
    """Whether `symbolic_trace` is running, on any thread."""
    return bool(fx._symbolic_trace.is_fx_symbolic_tracing())


def _proxy_mode() -> Any:
    key = torch._C._TorchDispatchModeKey.PROXY
    return torch._ops._get_dispatch_mode_pre_dispatch(key) or torch._C._get_dispatch_mode(key)


def trace_without_guards(
    function: Callable[..., Any], values: list[object], decompositions: Any
) -> fx.GraphModule:
    """Traces `function` on fresh fake tensors like `values`. Raises if it would add a guard."""
    from torch._dispatch.python import enable_python_dispatcher
    from torch.fx.experimental.proxy_tensor import make_fx

    def fresh(tensor: torch.Tensor) -> torch.Tensor:
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype)

    with (
        fake_mode_for(values) as mode,
        mode.shape_env.error_on_new_guards(),
        enable_python_dispatcher(),
        torch._C._DisableAutocast(),
        torch.no_grad(),
    ):
        return make_fx(function, decompositions)(*tree_map_only(torch.Tensor, fresh, values))


# AOTAutograd.


Compiler = Callable[[fx.GraphModule], Callable[[list[Any]], Any]]


def aot_backend(forward: Compiler, backward: Compiler) -> Callable[..., Any]:
    """A Dynamo backend that compiles ATen graphs: not decomposed, and with input writes kept.

    Dynamo's own `aot_autograd` imports much of Inductor, and wraps each call once more.
    """
    from torch._dynamo.utils import counters, flatten_graph_inputs
    from torch._functorch.aot_autograd import aot_module_simplified

    _keep_origins_of_float_arithmetic()

    def taking_a_list(run: Any) -> Any:
        run._boxed_call = True
        return run

    # Autograd calls these when Dynamo may be watching.
    @torch.compiler.disable
    def compile_backward(graph_module: fx.GraphModule, example_inputs: object) -> Any:
        return taking_a_list(torch.compiler.disable(backward(graph_module)))

    def backend(graph_module: fx.GraphModule, example_inputs: Any) -> Any:
        if any(isinstance(item, (list, tuple, dict)) for item in example_inputs):
            return flatten_graph_inputs(graph_module, example_inputs, backend)
        # Dynamo's splitter for DistributedDataParallel tells by this count that AOTAutograd ran.
        counters["aot_autograd"]["total"] += 1
        return aot_module_simplified(
            graph_module,
            example_inputs,
            fw_compiler=lambda graph, _: taking_a_list(forward(graph)),
            bw_compiler=compile_backward,
            keep_inference_input_mutations=True,
        )

    return backend


def weight_indices() -> list[int]:
    """Which inputs of the forward graph that is being compiled are parameters or buffers."""
    context = torch._guards.TracingContext.try_get()
    metadata = context and context.fw_metadata
    return list(metadata.static_input_indices) if metadata else []


def position_in_dynamo(placeholder: fx.Node) -> int | None:
    """Which input of Dynamo's graph an input of AOTAutograd's forward graph is."""
    return getattr(placeholder.meta.get("desc"), "idx", None)


@functools.cache
def _keep_origins_of_float_arithmetic() -> None:
    """AOTAutograd rewrites the ops that take a varying float, and drops their metadata."""
    from torch.fx.passes import _tensorify_python_scalars as module

    rewrite = module._tensorify_impl

    def rewrite_and_keep(graph_module: fx.GraphModule, *arguments: Any) -> None:
        known = set(graph_module.graph.nodes)

        def pass_on(origin: fx.Node) -> None:
            node = origin.next  # What replaces a node is put after it.
            while node not in known and node.op == "call_function":
                node.meta |= {key: origin.meta[key] for key in ORIGIN_KEYS if key in origin.meta}
                known.add(node)
                node = node.next

        graph_module._register_erase_node_hook(pass_on)
        try:
            rewrite(graph_module, *arguments)
        finally:
            graph_module._unregister_erase_node_hook(pass_on)
        for node in graph_module.graph.nodes:
            pass_on(node)

    module._tensorify_impl = rewrite_and_keep  # type: ignore[assignment]


# What Dynamo traces, and what it skips.


def constant_when_compiled(function: Function) -> Function:
    """`torch.compiler.assume_constant_result`, without importing Dynamo."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def never_compile(code: CodeType, *, nor_callees: bool = False) -> None:
    """Keeps Dynamo from compiling `code` as a frame."""
    from torch._dynamo.eval_frame import set_code_exec_strategy
    from torch._dynamo.types import FrameAction, FrameExecStrategy

    callees = FrameAction.SKIP if nor_callees else FrameAction.DEFAULT
    set_code_exec_strategy(code, FrameExecStrategy(FrameAction.SKIP, callees))


def is_compiler_attribute(name: str) -> bool:
    """Whether a wrapper that copied this attribute would be bypassed by Dynamo."""
    return name.startswith(("_torchdynamo", "_dynamo"))


def uncompiled(module: nn.Module) -> nn.Module:
    """The module inside the result of `torch.compile(module)`, or else `module`."""
    inner = module._modules.get("_orig_mod")
    return module if inner is None else inner


@_disable_dynamo
def call_uncompiled(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls `function` so that Dynamo compiles none of its frames."""
    return function(*args, **kwargs)


@constant_when_compiled
def is_in_torch_compile() -> bool:
    """Whether this thread is compiling a frame, for a backend and not for export."""
    return torch._guards.CompileContext.try_get() is not None and not torch.compiler.is_exporting()


def at_compile_time(function: Callable[..., Any], values: list[object]) -> Any:
    """`function(*values)`. Dynamo calls it once, on the real objects, and guards on those.

    The result lives as long as the compiled code. A value made in compiled code breaks the graph.
    """
    if not torch.compiler.is_dynamo_compiling():
        return function(*values)
    result = None
    torch._dynamo.comptime.comptime(_evaluate_in_dynamo)
    return result


def _is_untouched_container(variable: Any) -> bool:
    return not variable.is_realized() and issubclass(variable.peek_type(), (list, dict, set))


def is_lasting_container(value: object) -> bool:
    """Whether Dynamo found this list, dict or set in an attribute, a global or a closure, and the
    compiled code has not looked into it."""
    result = False
    if torch.compiler.is_dynamo_compiling():
        torch._dynamo.comptime.comptime(_judge_container_in_dynamo)
    return result


def _judge_container_in_dynamo(context: Any) -> None:
    from torch._dynamo.source import AttrSource, GlobalSource
    from torch._dynamo.variables import ConstantVariable

    local = context._i_will_not_complain_if_bc_breaks_InstructionTranslator().symbolic_locals
    if _is_untouched_container(local["value"]):
        source = local["value"].original_source()
        is_cell = getattr(source, "is_derefed_cell_contents", False)
        lasts = is_cell or isinstance(source, (AttrSource, GlobalSource))
        local["result"] = ConstantVariable.create(lasts)


def _evaluate_in_dynamo(context: Any) -> None:
    from torch._dynamo.guards import GuardBuilder, install_guard
    from torch._dynamo.source import ConstantSource, GlobalSource
    from torch._dynamo.variables.tensor import SymNodeVariable
    from torch._dynamo.variables.user_defined import UserDefinedObjectVariable

    def real(lazy: Any) -> object:
        if _is_untouched_container(lazy):
            install_guard(lazy.original_source().make_guard(GuardBuilder.ID_MATCH))
            return lazy.peek_value()
        variable = lazy.realize()
        if isinstance(variable, SymNodeVariable):
            return variable.evaluate_expr()
        if variable.source and not isinstance(variable.source, ConstantSource):
            value = frame.output.resolve_source_value(variable.source)
            if not isinstance(value, (int, float, complex, str, bytes, MethodType, type(None))):
                install_guard(variable.source.make_guard(GuardBuilder.ID_MATCH))
            return value
        if not variable.is_python_constant():
            kind = variable.python_type_name()
            context.graph_break(f"an opaque call takes a {kind} that the compiled code made")
        return variable.as_python_constant()

    frame = context._i_will_not_complain_if_bc_breaks_InstructionTranslator()
    local = frame.symbolic_locals
    result = local["function"].as_python_constant()(*map(real, local["values"].items))
    source = GlobalSource(frame.output.install_global("__fxmlir_constant", result))
    local["result"] = UserDefinedObjectVariable(result, source=source)


# The frame that Dynamo is compiling.


def frames_inside_compile() -> list[FrameType]:
    """The frames under way inside the outermost `torch.compile`, outermost first."""
    frames: list[FrameType] = []
    inside = 0
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_code.co_name == "compile_wrapper":
            inside = len(frames)
        frames.append(frame)
        frame = frame.f_back
    return frames[:inside][::-1]


def calling_modules() -> list[nn.Module]:
    """The modules whose calls are under way inside `torch.compile`, outermost first."""
    code = nn.Module._call_impl.__code__
    found = [frame.f_locals["self"] for frame in frames_inside_compile() if frame.f_code is code]
    return [module for module in found if uncompiled(module) is module]


def locals_being_compiled() -> Mapping[str, Any] | None:
    """The variables of the frame that Dynamo is compiling, if it is."""
    from torch._dynamo.symbolic_convert import tls

    frame = getattr(tls, "current_tx", None)
    return frame.f_locals if frame else None


def guard_compiled_frame(holds: Callable[[Mapping[str, Any]], bool], description: str) -> None:
    """Makes Dynamo reuse the code that it is compiling only if `holds(the frame's variables)`."""
    from torch._dynamo.guards import install_guard
    from torch._dynamo.source import GlobalStateSource

    def add(builder: Any, guard: Any) -> None:
        builder.guard_manager.root.add_lambda_guard(holds, [description], guard.user_stack)

    install_guard(GlobalStateSource().make_guard(add))


def input_names(graph_module: fx.GraphModule) -> list[str]:
    """The inputs of Dynamo's graph, as the user's code spells them."""
    names = []
    for node in graph_module.graph.find_nodes(op="placeholder"):
        source = getattr(node.meta.get("grapharg"), "source", None)
        names.append(re.sub(r"^[LG]\['(\w+)'\]", r"\1", source.name) if source else node.name)
    return names


def ends_in_graph_break(graph_module: fx.GraphModule) -> bool:
    """For a graph that Dynamo has just given to a backend."""
    reason = getattr(graph_module, "compile_subgraph_reason", None)
    return bool(reason and reason.graph_break)


class Interruption(NamedTuple):
    """Why Dynamo stopped tracing."""

    cause: str
    stack: list[FrameSummary]  # The user's frames, outermost first.


def _interruption(error: Any) -> Interruption:
    # "A break in a loop" is the consequence of an earlier error, which has the line.
    while getattr(earlier := error.__cause__ or error.__context__, "real_stack", None):
        error = earlier
    headline, *details = str(getattr(error, "msg", error)).strip().splitlines() or [""]
    explanations = [line.partition("Explanation: ")[2] for line in details]
    cause = ": ".join(filter(None, [headline.rstrip("."), next(filter(None, explanations), "")]))
    return Interruption(cause, list(getattr(error, "real_stack", None) or ()))


def function_at(file: str, line: int) -> str | None:
    """The function that holds a line, with the classes around it."""
    from torch._dynamo.funcname_cache import get_funcname

    return get_funcname(file, line)


def watch_frames(
    compiling: Callable[[], AbstractContextManager[object]],
    observe: Callable[[CodeType, list[Interruption], bool], None],
) -> None:
    """From now on Dynamo compiles each frame inside `compiling()`, and then calls `observe`.

    That gets the code that will run, its graph breaks, and whether it is left uncompiled.
    """
    from torch._dynamo import convert_frame, exc, symbolic_convert

    convert = convert_frame.ConvertFrameAssert.__call__
    log = symbolic_convert.InstructionTranslatorBase.log_graph_break
    logged: ContextVar[list[Any]] = ContextVar("fxmlir.logged")

    def log_and_keep(frame: Any, code_options: Any, reason: str, exc: Any) -> None:
        logged.get([]).append(exc)
        log(frame, code_options, reason, exc)

    def convert_and_observe(converter: Any, frame: Any, *args: Any, **kwargs: Any) -> Any:
        token = logged.set([])
        try:
            with compiling():
                result = convert(converter, frame, *args, **kwargs)
        except (exc.Unsupported, exc.UserError) as error:
            observe(frame.f_code, [_interruption(error)], True)
            raise
        else:
            code = result.guarded_code.code if result.guarded_code else frame.f_code
            observe(code, [_interruption(error) for error in logged.get()], False)
            return result
        finally:
            logged.reset(token)

    convert_frame.ConvertFrameAssert.__call__ = convert_and_observe  # type: ignore[method-assign, assignment]
    symbolic_convert.InstructionTranslatorBase.log_graph_break = log_and_keep  # type: ignore[method-assign, assignment]


# The hooks that carry marks.


class SilentMode(TorchFunctionMode):
    """A mode that changes no op, and that tracers only report to `watch_nodes`.

    Dynamo carries a mode across graph breaks and guards on its type, provided that it does not
    override `__enter__` or `__exit__`.
    """

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        # PyTorch takes a mode off its stack while the mode runs.
        suspended = _suspended.modes
        suspended.append(self)
        try:
            return getattr(func, UNPATCHED, func)(*args, **(kwargs or {}))
        finally:
            suspended.pop()


# The attribute of a patched function that holds its own body. A function that hands itself to the
# modes in force has been through its patch already.
UNPATCHED = "_fxmlir_unpatched"


class _Suspended(threading.local):
    def __init__(self) -> None:
        self.modes: list[SilentMode] = []
        self.variables: list[Any] = []


_suspended = _Suspended()


# A mode in force: its type, an object that stands for the instance, and whether it was entered
# before the graph began.
ActiveMode = tuple[type[SilentMode], object, bool]


def _mode_type(variable: Any) -> Any:
    return variable.python_type() if variable.is_realized() else variable.peek_type()


def _is_silent(variable: Any) -> bool:
    return issubclass(_mode_type(variable), SilentMode)


def _modes_of_dynamo(frame: Any) -> list[ActiveMode]:
    from torch._dynamo.source import TorchFunctionModeStackSource

    variables = [*_suspended.variables, *frame.symbolic_torch_function_state.mode_stack]
    return [
        (_mode_type(variable), variable, isinstance(variable.source, TorchFunctionModeStackSource))
        for variable in variables
        if _is_silent(variable)
    ]


def _modes_of_thread() -> list[ActiveMode]:
    modes = [*torch.overrides._get_current_function_mode_stack(), *reversed(_suspended.modes)]
    return [(type(mode), mode, False) for mode in modes if isinstance(mode, SilentMode)]


@contextmanager
def _silent_modes_suspended(stack: Any) -> Iterator[None]:
    before, outer = list(stack), _suspended.variables
    _suspended.variables = outer + before
    stack.clear()
    stack.extend(variable for variable in before if not _is_silent(variable))
    try:
        yield
    finally:
        stack.clear()
        stack.extend(before)
        _suspended.variables = outer


def _hide_silent_modes_from_dynamo() -> None:
    """Makes Dynamo trace the same graph with and without silent modes, and as quickly."""
    from torch._dynamo.variables.torch_function import SymbolicTorchFunctionState as State

    call_mode = State.call_torch_function_mode

    def in_mode(state: Any) -> bool:
        return not all(map(_is_silent, state.mode_stack))

    def call_other_mode(state: Any, *arguments: Any) -> Any:
        with _silent_modes_suspended(state.mode_stack):
            return call_mode(state, *arguments)

    State.in_torch_function_mode = in_mode  # type: ignore[method-assign, assignment]
    State.call_torch_function_mode = call_other_mode  # type: ignore[method-assign, assignment]
    never_compile(SilentMode.__torch_function__.__code__)


def _allow_silent_modes_in_subgraphs() -> None:
    """Dynamo refuses side effects inside `checkpoint` or `cond`; a `with` there leaves none."""
    from torch._dynamo.variables import ConstantVariable
    from torch._dynamo.variables.torch_function import TorchFunctionModeVariable as Variable

    def unrecorded(recorded: Any, change: Callable[[Any, Any], None]) -> Any:
        def method(variable: Any, frame: Any, *arguments: Any) -> Any:
            if frame.output.is_root_tracer() or not _is_silent(variable):
                return recorded(variable, frame, *arguments)
            change(frame.symbolic_torch_function_state.mode_stack, variable)
            return ConstantVariable.create(None)

        return method

    Variable.enter = unrecorded(Variable.enter, lambda stack, mode: stack.append(mode))  # type: ignore[method-assign]
    Variable.exit = unrecorded(Variable.exit, lambda stack, _: stack.pop())  # type: ignore[method-assign]


def _guard_types_of_silent_modes() -> None:
    """Dynamo would reuse code for any mode that it finds in the same variable or attribute."""
    from torch._dynamo.guards import GuardBuilder, install_guard
    from torch._dynamo.source import TypeSource
    from torch._dynamo.variables.torch_function import TorchFunctionModeVariable as Variable

    initialise = Variable.__init__

    def initialise_and_guard(variable: Any, value: Any, source: Any = None, **rest: Any) -> None:
        if source is not None and isinstance(value, SilentMode):
            install_guard(source.make_guard(GuardBuilder.TYPE_MATCH))
            rest.setdefault("cls_source", TypeSource(source))
        initialise(variable, value, source, **rest)

    Variable.__init__ = initialise_and_guard  # type: ignore[method-assign, assignment]


def _note_entered_modes() -> None:
    """Keeps, for the two functions below, the modes of the `with` blocks that Dynamo traces."""
    from torch._dynamo.variables.torch_function import NoEnterTorchFunctionMode
    from torch._dynamo.variables.torch_function import TorchFunctionModeVariable as Variable

    enter = Variable.enter

    def enter_and_note(variable: Any, frame: Any) -> Any:
        output = frame.output
        if _is_silent(variable):
            compile_id = torch._guards.CompileContext.current_compile_id()
            _modes_entered_by(output.root_tx.f_code)[compile_id].add(_mode_type(variable))
        elif isinstance(variable.value, NoEnterTorchFunctionMode):
            output.fxmlir_resumed_blocks = getattr(output, "fxmlir_resumed_blocks", 0) + 1
        return enter(variable, frame)

    Variable.enter = enter_and_note  # type: ignore[method-assign, assignment]


def _modes_entered_by(code: CodeType) -> defaultdict[object, set[type]]:
    """For each compile of `code` that entered any, the earliest first."""
    from torch._dynamo.code_context import code_context

    context: Any = code_context.get_context(code)
    return context.setdefault("fxmlir.modes", defaultdict(set))


def _leave_modes_when_a_graph_raises() -> None:
    """After a graph break inside `with mode`, Dynamo would leave the mode in force for ever."""
    from torch._dynamo.output_graph import OutputGraph

    install = OutputGraph.install_global_unsafe

    def install_protected(output: Any, name: str, value: Any) -> None:
        def run(*inputs: Any) -> Any:
            try:
                return value(*inputs)
            except BaseException:
                for _ in range(blocks):
                    torch._C._pop_torch_function_stack()
                raise

        never_compile(run.__code__)
        blocks = getattr(output, "fxmlir_resumed_blocks", 0)
        install(output, name, run if blocks and name.startswith("__compiled_fn") else value)

    OutputGraph.install_global_unsafe = install_protected  # type: ignore[method-assign, assignment]


def _limit_recompiles_per_mode_stack() -> None:
    """Gives a function Dynamo's whole recompile limit for each set of modes, around it or in it."""
    from torch._dynamo import cache_size

    counts = cache_size._has_same_id_matched_objs

    def counts_under_these_modes(frame: Any, cache_entry: Any) -> bool:
        # Which modes the next compile will enter is not known, so the last one stands for it.
        entered = _modes_entered_by(frame.f_code)
        last = next(reversed(entered.values()), None)
        if not counts(frame, cache_entry) or entered.get(cache_entry.compile_id, last) != last:
            return False
        checks = cache_entry.guard_manager.closure_vars or {}
        same_modes = checks.get("___check_torch_function_mode_stack")
        return same_modes is None or bool(same_modes())

    cache_size._has_same_id_matched_objs = counts_under_these_modes


def watch_nodes(observe: Callable[[fx.Node, list[ActiveMode]], None]) -> None:
    """From now on, shows `observe` each node that any tracer makes under silent modes.

    The modes come outermost first. `__torch_function__` alone would miss `x[i] = v`, unpacking,
    size arithmetic, `allow_in_graph` calls and the operators of `symbolic_trace`.
    """
    from torch._dynamo.output_graph import SubgraphTracer

    create_node = fx.proxy.TracerBase.create_node

    def create_and_observe(tracer: Any, *args: Any, **kwargs: Any) -> fx.Node:
        node = create_node(tracer, *args, **kwargs)
        if node.op.startswith("call_"):
            if isinstance(tracer, SubgraphTracer):
                modes = _modes_of_dynamo(tracer.output_graph.current_tx)
            else:
                modes = _modes_of_thread()
            if modes:
                observe(node, modes)
        return node

    fx.proxy.TracerBase.create_node = create_and_observe  # type: ignore[method-assign, assignment]
    _hide_silent_modes_from_dynamo()
    _allow_silent_modes_in_subgraphs()
    _guard_types_of_silent_modes()
    _note_entered_modes()
    _leave_modes_when_a_graph_raises()
    _limit_recompiles_per_mode_stack()
    _keep_origins_of_float_arithmetic()


def show_nodes(value: object, observe: Callable[[list[fx.Node], list[ActiveMode]], None]) -> None:
    """If `value` is being traced, shows `observe` the nodes of its tensors and the silent modes."""
    if torch.compiler.is_dynamo_compiling():
        torch._dynamo.comptime.comptime(_show_nodes_of_dynamo)
        return
    from torch.fx.experimental.proxy_tensor import get_proxy_slot

    leaves = tree_leaves(value)
    if mode := _proxy_mode():
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        leaves = [get_proxy_slot(item, mode.tracer, None, lambda s: s.proxy) for item in tensors]
    if nodes := [leaf.node for leaf in leaves if isinstance(leaf, fx.Proxy)]:
        observe(nodes, _modes_of_thread())


def _show_nodes_of_dynamo(context: Any) -> None:
    frame = context._i_will_not_complain_if_bc_breaks_InstructionTranslator()
    value, nodes = frame.symbolic_locals["value"], []

    def collect(variable: Any) -> None:
        if variable.is_realized() and variable.is_tensor():
            nodes.append(variable.as_proxy().node)

    value.visit(collect, value, side_effects=frame.output.side_effects)
    frame.symbolic_locals["observe"].get_function()(nodes, _modes_of_dynamo(frame))
