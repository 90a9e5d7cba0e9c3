"""`opaque`: a call that is one node in any graph, and runs as Python.

The node is the operator `fxmlir::opaque`, whose effect keeps it in order. It takes the call's
tensors and integers, and the key of a `Call` that holds the rest. In training each run records a
tape of its own, which its last result, the handle, keeps alive for `fxmlir::opaque_backward`.
"""

import itertools
import threading
import uuid
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, fx, nn

from fxmlir import effects, trial
from fxmlir._native import Error
from fxmlir.decoration import Decoration, Function, decorate, qualified_name
from fxmlir.internals.dynamo import (
    at_compile_time,
    call_uncompiled,
    is_in_torch_compile,
    is_lasting_container,
)
from fxmlir.internals.operators import ORDERED, as_outside_any_operator
from fxmlir.internals.tensors import (
    fake_mode_for,
    has_gradient_hooks,
    memory_order,
    storage_of,
    tree_flatten,
    tree_leaves,
    tree_unflatten,
    unbacked_symbols,
    with_tensors,
)
from fxmlir.internals.tracers import is_recording, is_tracing_symbolically

Subject = TypeVar("Subject")

# Stand-ins for the leaves of arguments and results that pass through the operator.
_TENSOR, _INTEGER = "fxmlir tensor", "fxmlir integer"
_CONTAINER = "fxmlir container"  # Stands for one that is passed as itself, and is not flattened.
# An input that needs a gradient, so that there is a backward pass for weights in a closure.
_ANCHOR = torch.zeros((), requires_grad=True)


class _Result(NamedTuple):
    shape: tuple[Any, ...]  # None for a size that depends on data.
    order: tuple[int, ...]  # Of its axes in memory.
    dtype: torch.dtype
    device: torch.device
    needs_gradient: bool


class _Tape(NamedTuple):
    inputs: list[Tensor]
    results: list[Tensor]


@dataclass
class _Whole:
    """Hides a container from Dynamo, which would guard on its contents."""

    container: object


class _Thread(threading.local):
    is_in_body = False


_thread = _Thread()
_calls: weakref.WeakValueDictionary[str, "Call"] = weakref.WeakValueDictionary()
_exported_calls: list["Call"] = []  # An exported graph has only their keys.
_tapes: dict[int, _Tape] = {}
_handles = itertools.count()


def _state_of(module: nn.Module) -> dict[str, Tensor]:
    return dict([*module.named_parameters(), *module.named_buffers()])


class Call:
    """One traced call: what is constant in its arguments, and the form of its results."""

    def __init__(
        self, function: Function, result: Function | None, form: Any, *leaves: Any
    ) -> None:
        self.function, self.result = function, result
        self.is_method, self.structure = form
        self.leaves = [leaf.container if isinstance(leaf, _Whole) else leaf for leaf in leaves]
        self.is_module = self.is_method and isinstance(leaves[0], nn.Module)
        self.name = qualified_name(type(leaves[0]) if self.is_method else function)
        # Unique, so that no cache of PyTorch's takes one call for another.
        self.key = f"{self.name} {uuid.uuid4().hex[:12]}"
        self.has_gradients = torch.is_grad_enabled()
        self.autocast = torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu")
        self.results: list[_Result] = []
        self.result_leaves: tuple[Any, ...] = ()
        self.result_structure: Any = None
        _calls[self.key] = self
        if not is_in_torch_compile():
            _exported_calls.append(self)

    @contextmanager
    def arguments(
        self, tensors: Sequence[Tensor], integers: Sequence[int]
    ) -> Iterator[tuple[Any, Any]]:
        """Gives args and kwargs, with the modules and PyTorch's modes as they were when traced."""
        given: dict[str, Iterator[Any]] = {_TENSOR: iter(tensors), _INTEGER: iter(integers)}
        leaves = [next(given[v]) if isinstance(v, str) and v in given else v for v in self.leaves]
        with ExitStack() as stack:
            for module in (leaf for leaf in self.leaves if isinstance(leaf, nn.Module)):
                pairs = zip(_state_of(module).items(), given[_TENSOR], strict=False)
                if changed := {name: new for (name, old), new in pairs if new is not old}:
                    stack.enter_context(with_tensors(module, changed))
            stack.enter_context(as_outside_any_operator())
            stack.enter_context(torch.set_grad_enabled(self.has_gradients))
            stack.enter_context(torch.autocast("cpu", *self.autocast))
            stack.callback(setattr, _thread, "is_in_body", _thread.is_in_body)
            _thread.is_in_body = True
            yield tree_unflatten(leaves, self.structure)

    def run(self, tensors: Sequence[Tensor], integers: Sequence[int]) -> list[Tensor]:
        with self.arguments(tensors, integers) as (args, kwargs):
            before = self._contents(args, kwargs)
            value = call_uncompiled(self.function, *args, **kwargs)
            if self._contents(args, kwargs) != before:
                raise Error(
                    f"the opaque {self.name} changed a list or dict among its arguments, of which "
                    "it has only a copy; return the change, or keep the container in a module, a "
                    "global or a closure"
                )
        return self.checked_results(value)

    def _contents(self, args: Any, kwargs: Any) -> object:
        """Differs if a container that was rebuilt for the call has changed."""
        if not any(isinstance(item, (list, dict, tuple)) for item in (*args, *kwargs.values())):
            return None
        whole = set(map(id, self.leaves))
        leaves, structure = tree_flatten((args, kwargs), lambda item: id(item) in whole)
        return [*map(id, leaves)], structure

    def learn_results(self, inputs: list[Tensor], integers: Sequence[int]) -> None:
        """Calls `result`, or else the body, on fake tensors."""
        with (
            fake_mode_for(inputs),
            self.arguments(inputs, integers) as (args, kwargs),
            trial.fakes_taken_back(self.leaves),
        ):
            if self.result:
                value = self.result(*args[int(self.is_method) :], **kwargs)
            else:
                value = self._try_body(args, kwargs)
        leaves, self.result_structure = tree_flatten(value)
        if any(isinstance(leaf, (torch.SymInt, torch.SymFloat, torch.SymBool)) for leaf in leaves):
            raise Error(f"the opaque {self.name} returns a number that varies; return a tensor")
        self.result_leaves = tuple(_TENSOR if isinstance(v, Tensor) else v for v in leaves)
        for leaf in filter(trial.holds_fake, self.result_leaves):
            raise Error(
                f"the opaque {self.name} returns tensors inside a {type(leaf).__name__}; use a "
                "tuple, list or dict, or a class that torch.export.register_dataclass knows"
            )
        known = unbacked_symbols([*inputs, *integers])
        assumed = bool(self.result) and any(t.requires_grad for t in inputs)
        self.results = [
            _Result(
                tuple(size if unbacked_symbols(size) <= known else None for size in t.shape),
                memory_order(t),
                t.dtype,
                t.device,
                self.has_gradients
                and (t.requires_grad or (assumed and (t.is_floating_point() or t.is_complex()))),
            )
            for t in leaves
            if isinstance(t, Tensor)
        ]

    def _try_body(self, args: Any, kwargs: Any) -> object:
        try:
            return self.function(*args, **kwargs)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise Error(
            f"the opaque {self.name} cannot run on fake tensors, to give the shapes of its results "
            f"({cause}); use opaque(..., result=fn), where fn takes the same arguments and returns "
            "empty tensors"
        )

    def checked_results(self, value: object) -> list[Tensor]:
        """The tensors in `value`, which must have the form that the graph was traced with."""
        leaves, structure = tree_flatten(value)
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        constants = tuple(_TENSOR if isinstance(leaf, Tensor) else leaf for leaf in leaves)
        if structure != self.result_structure or constants != self.result_leaves:
            actual = tree_unflatten(constants, structure)
            traced = tree_unflatten(self.result_leaves, self.result_structure)
            raise Error(
                f"the opaque {self.name} returned {actual}, but was compiled for {traced}: "
                "only the contents of its tensors may vary"
            )
        for tensor, expected in zip(tensors, self.results, strict=True):
            sizes = zip(tensor.shape, expected.shape, strict=False)
            if (tensor.dtype, tensor.dim()) != (expected.dtype, len(expected.shape)) or any(
                isinstance(wanted, int) and size != wanted for size, wanted in sizes
            ):
                raise Error(
                    f"the opaque {self.name} returned {tensor.dtype} {list(tensor.shape)}, but was "
                    f"compiled for {expected.dtype} {list(expected.shape)}; check its `result`"
                )
        return tensors


def _find(key: str) -> Call:
    if key not in _calls:
        raise Error(
            f"the opaque call {key} belongs to another process, or to code that was dropped"
        )
    return _calls[key]


def _leaves_of_tape(tensors: Sequence[Tensor], needs_gradient: Sequence[bool]) -> list[Tensor]:
    """A parameter stands for itself where it can, since other threads may be using its module."""
    leaves, seen = [], set()
    for tensor, needed in zip(tensors, needs_gradient, strict=True):
        is_own = isinstance(tensor, nn.Parameter) and not has_gradient_hooks(tensor)
        is_kept = not needed or (is_own and id(tensor) not in seen)
        leaves.append(tensor if is_kept else tensor.detach().requires_grad_())
        seen.add(id(tensor))
    return leaves


def _weights_in_closure(tape: _Tape) -> list[Tensor]:
    """The tensors that need a gradient and that the body did not get as arguments."""
    pending: list[Any] = [result.grad_fn for result in tape.results]
    seen, found = {None}, []
    while pending:
        if (step := pending.pop()) not in seen:
            seen.add(step)
            pending.extend(earlier for earlier, _ in step.next_functions)
            found += [step.variable] if hasattr(step, "variable") else []
    given = set(map(id, tape.inputs))
    return [tensor for tensor in found if id(tensor) not in given]


def _fresh(tensor: Tensor, order: tuple[int, ...], taken: set[int]) -> Tensor:
    """An operator's results have the layout that it promised, and storage of their own."""
    tensor = tensor.detach().resolve_conj().resolve_neg()
    is_laid_out = tensor.permute(order).is_contiguous() and tensor.storage_offset() == 0
    if not is_laid_out or storage_of(tensor) in taken:
        empty = torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype, device=tensor.device)
        tensor = empty.copy_(tensor)
    taken.add(storage_of(tensor))
    return tensor


def _storages(tensors: Sequence[Tensor]) -> set[int]:
    return {storage_of(tensor) for tensor in tensors if tensor.layout == torch.strided}


# The tag keeps tracers from running it early on constant tensors.
@torch.library.custom_op(
    "fxmlir::opaque", mutates_args=(), tags=(torch.Tag.nondeterministic_seeded,)
)
def _forward(
    key: str, tensors: Sequence[Tensor], integers: Sequence[int], needs_gradient: Sequence[bool]
) -> list[Tensor]:
    call, inputs = _find(key), _leaves_of_tape(tensors, needs_gradient)
    results = call.run(inputs, integers)
    number = next(_handles)
    handle = torch.tensor(number, device="cpu")
    if any(result.needs_gradient for result in call.results):
        _tapes[number] = _Tape(list(itertools.compress(inputs, needs_gradient)), results)
        weakref.finalize(handle.untyped_storage(), _tapes.pop, number)
    taken = _storages(tensors)
    laid_out = zip(results, call.results, strict=True)
    return [*(_fresh(tensor, form.order, taken) for tensor, form in laid_out), handle]


@_forward.register_fake
def _(
    key: str, tensors: Sequence[Tensor], integers: Sequence[int], needs_gradient: Sequence[bool]
) -> list[Tensor]:
    call, context = _find(key), torch.library.get_ctx()
    if call.result_structure is None:
        call.learn_results(_leaves_of_tape([t.detach() for t in tensors], needs_gradient), integers)
    results = [
        torch.empty_permuted(
            [context.new_dynamic_size() if size is None else size for size in form.shape],
            form.order,
            dtype=form.dtype,
            device=form.device,
        )
        for form in call.results
    ]
    return [*results, torch.empty((), dtype=torch.int64, device="cpu")]


@torch.library.custom_op("fxmlir::opaque_backward", mutates_args=())
def _backward(handle: Tensor, gradients: Sequence[Tensor], like: Sequence[Tensor]) -> list[Tensor]:
    tape = _tapes[int(handle)]
    wanted = [result.requires_grad for result in tape.results]
    roots, seeds = (list(itertools.compress(items, wanted)) for items in (tape.results, gradients))
    found: Sequence[Tensor] = [torch.zeros_like(tensor) for tensor in like if not roots]
    with as_outside_any_operator():
        if others := _weights_in_closure(tape):
            torch.autograd.backward(roots, seeds, retain_graph=True, inputs=others)
        if roots and tape.inputs:
            found = torch.autograd.grad(
                roots, tape.inputs, seeds, retain_graph=True, materialize_grads=True
            )
    taken = _storages(gradients)
    return [_fresh(item.to_dense(), tuple(range(item.dim())), taken) for item in found]


@_backward.register_fake
def _(handle: Tensor, gradients: Sequence[Tensor], like: Sequence[Tensor]) -> list[Tensor]:
    return [tensor.new_empty(tensor.shape) for tensor in like]


def _save(ctx: Any, inputs: Any, output: list[Tensor]) -> None:
    key, tensors, ctx.integers, ctx.needs_gradient = inputs
    results = zip(output, _find(key).results, strict=False)
    ctx.mark_non_differentiable(*(tensor for tensor, form in results if not form.needs_gradient))
    ctx.save_for_backward(output[-1], *itertools.compress(tensors, ctx.needs_gradient))


def _differentiate(ctx: Any, gradients: list[Tensor]) -> tuple[Any, ...]:
    handle, *like = ctx.saved_tensors
    found = iter(_backward(handle, gradients[:-1], like))
    of_tensors = [next(found) if needed else None for needed in ctx.needs_gradient]
    # PyTorch takes an empty list for a list of tensors.
    return None, of_tensors, None if ctx.integers else [], None


_forward.register_autograd(_differentiate, setup_context=_save)
for _operator in (_forward, _backward):
    _operator.register_effect(ORDERED)


def _record(
    function: Function, result: Function | None, is_method: bool, args: Any, kwargs: Any
) -> Any:
    """Puts the operator in the graph. Dynamo traces this."""
    containers = []

    def stand_in(value: object) -> object:
        if not is_lasting_container(value):
            return value
        containers.append(at_compile_time(_Whole, [value]))
        return _CONTAINER

    given = tuple([stand_in(v) for v in args]), {key: stand_in(v) for key, v in kwargs.items()}
    leaves, structure = tree_flatten(given)
    tensors, integers, constants = [], [], []
    for leaf in leaves:
        if leaf is _CONTAINER:
            constants.append(containers.pop(0))
        elif isinstance(leaf, Tensor):
            tensors.append(leaf)
            constants.append(_TENSOR)
        elif type(leaf) is int or isinstance(leaf, torch.SymInt):
            integers.append(leaf)
            constants.append(_INTEGER)
        else:
            constants.append(leaf)
    for leaf in leaves:
        if isinstance(leaf, nn.Module):
            tensors.extend(_state_of(leaf).values())
    call = at_compile_time(Call, [function, result, (is_method, structure), *constants])
    needs_gradient = [torch.is_grad_enabled() and tensor.requires_grad for tensor in tensors]
    if torch.is_grad_enabled() and not any(needs_gradient) and is_in_torch_compile():
        tensors, needs_gradient = [*tensors, _ANCHOR], [*needs_gradient, False]
    results = iter(torch.ops.fxmlir.opaque.default(call.key, tensors, integers, needs_gradient))
    leaves = [next(results) if leaf == _TENSOR else leaf for leaf in call.result_leaves]
    return tree_unflatten(leaves, call.result_structure)


@dataclass(frozen=True)
class _Opaque(Decoration):
    depth = 2
    result: Function | None

    def wrap(self, function: Function, *, is_method: bool = False) -> Function:
        result = self.result

        def opaque_call(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_dynamo_compiling():
                return _record(function, result, is_method, args, kwargs)
            return call_uncompiled(
                _dispatch, opaque_call, function, result, is_method, args, kwargs
            )

        return opaque_call

    def wrap_method(self, method: Function) -> Function:
        return self.wrap(method, is_method=True)


def _dispatch(
    wrapper: Function,
    function: Function,
    result: Function | None,
    is_method: bool,
    args: Any,
    kwargs: Any,
) -> Any:
    """What a call does outside Dynamo."""
    if _thread.is_in_body:
        return function(*args, **kwargs)
    if is_recording():
        return _record(function, result, is_method, args, kwargs)
    if is_tracing_symbolically():
        for leaf in tree_leaves((args, kwargs)):
            if isinstance(leaf, fx.Proxy):
                tracer: Any = leaf.tracer
                path = is_method and args[0] is not tracer.root and tracer.path_of_module(args[0])
                if path:
                    return tracer.create_proxy("call_module", path, args[1:], kwargs)
                if not is_method:
                    return tracer.create_proxy("call_function", wrapper, args, kwargs)
    return function(*args, **kwargs)


def opaque(subject: Subject, result: Function | None = None) -> Subject:
    """Makes each call of a function, a class or a module one node, which is never traced.

    `result` takes the same arguments and returns empty tensors like the real results. Without it
    the body runs once more for each compile, on fake tensors.
    """
    if torch.compiler.is_dynamo_compiling():
        return _Opaque(result).wrap(subject)  # type: ignore[arg-type, return-value]
    if result is not None and not callable(result):
        raise TypeError(f"`result` must be a function that returns empty tensors, not {result!r}")
    return decorate(subject, _Opaque(result))


class Runner(nn.Module):
    """What IR calls for an opaque module: an attribute of the root that runs the operator."""

    def __init__(self, call: Call) -> None:
        super().__init__()
        self.call = call

    def forward(self, *args: Any) -> Any:
        return _forward(*args)


def call_of(node: fx.Node) -> Call | None:
    """The call that `node` runs, if it is an opaque one."""
    return _find(str(node.args[0])) if node.target is torch.ops.fxmlir.opaque.default else None


def effects_of(node: fx.Node) -> effects.Effects | None:
    """An opaque body may write any of its tensors, whatever the operator's schema says."""
    if node.target is torch.ops.fxmlir.opaque.default:
        return effects.Effects((), effects.nodes_in(node.args[1]), "ordered")
    return None
