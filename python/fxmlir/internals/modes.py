"""The hooks by which every tracer carries marks to the nodes that it makes."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any

import torch
from torch import fx
from torch.overrides import TorchFunctionMode

from fxmlir.internals.aot import keep_origins_of_float_arithmetic
from fxmlir.internals.dynamo import never_compile
from fxmlir.internals.tensors import tree_leaves
from fxmlir.internals.tracers import proxy_mode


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
    keep_origins_of_float_arithmetic()


def show_nodes(value: object, observe: Callable[[list[fx.Node], list[ActiveMode]], None]) -> None:
    """If `value` is being traced, shows `observe` the nodes of its tensors and the silent modes."""
    if torch.compiler.is_dynamo_compiling():
        torch._dynamo.comptime.comptime(_show_nodes_of_dynamo)
        return
    from torch.fx.experimental.proxy_tensor import get_proxy_slot

    leaves = tree_leaves(value)
    if mode := proxy_mode():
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
