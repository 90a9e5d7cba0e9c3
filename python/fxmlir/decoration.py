"""Applies a decoration to a function, a class, one module, or somebody else's function.

A module is decorated by giving it a subclass of its class. Replacing its `forward` instead would
make a deep copy run on the original's weights.
"""

import functools
import inspect
import itertools
import os
import types
import weakref
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import torch
from torch import fx, nn
from torch.nn.utils import parametrize

from fxmlir.internals.dynamo import (
    forget_signature,
    is_compiler_attribute,
    never_compile,
    uncompiled,
)
from fxmlir.internals.modes import UNPATCHED

Decorated = TypeVar("Decorated")
Function = Callable[..., Any]


class Decoration:
    """What `annotate`, `preserve` and `opaque` do to a callable. Hashable and picklable."""

    # A class holds one decoration of each depth, and the deepest is nearest to its own code.
    depth: ClassVar[int]
    methods: ClassVar[tuple[str, ...]] = ("__call__", "forward")
    # Whether it does the same when Dynamo starts to trace only inside its wrapper.
    holds_from_outside: ClassVar[bool] = False

    def wrap(self, function: Function) -> Function:
        """Returns a new function that calls `function`."""
        raise NotImplementedError

    def wrap_method(self, method: Function) -> Function:
        """The same, for a function whose first argument is the decorated object."""
        return self.wrap(method)

    def replacing(self, earlier: Any) -> "Decoration":
        """What holds when this is applied to a class that has `earlier`, of the same depth."""
        return self


Decorations = tuple[Decoration, ...]

_DECORATIONS = "_fxmlir_decorations"
_OWN_METHODS = "_fxmlir_methods"
_BASE = "_fxmlir_base"
_subclasses: weakref.WeakValueDictionary[tuple[type, Decorations], type]
_subclasses = weakref.WeakValueDictionary()
_patch_numbers = itertools.count()
_LIBRARIES = tuple(os.path.dirname(path) + os.sep for path in (torch.__file__, __file__))


def qualified_name(subject: Any) -> str:
    """The name by which IR, `host` patterns and messages know a class or a function."""
    named = subject if hasattr(subject, "__qualname__") else type(subject)
    return f"{named.__module__}.{named.__qualname__}"


def is_users_file(path: str) -> bool:
    """Whether `path` is neither PyTorch's nor fxmlir's."""
    return not path.startswith(_LIBRARIES)


def _is_users_function(function: Any) -> bool:
    """Dynamo compiles such a function as a frame, whoever calls it."""
    function = inspect.unwrap(function)
    return (
        isinstance(function, types.FunctionType)
        and is_users_file(function.__code__.co_filename)
        and not inspect.isgeneratorfunction(function)
    )


def decorate(subject: Decorated, decoration: Decoration) -> Decorated:
    """Changes a class or a module in place. For any other callable, returns a wrapper."""
    if isinstance(subject, type):
        _decorate_class(subject, _with(vars(subject).get(_DECORATIONS, ()), decoration))
    elif isinstance(subject, nn.Module):
        module = uncompiled(subject)
        if isinstance(module, fx.GraphModule):
            raise TypeError(
                "a GraphModule rewrites its own class, so it cannot be changed in place; "
                "decorate the module or the function that calls it"
            )
        module.__class__ = _class_for_instance(type(module), decoration)
    elif isinstance(subject, (staticmethod, classmethod)):
        return type(subject)(decorate(subject.__func__, decoration))
    elif callable(subject):
        skips = decoration.holds_from_outside and _is_users_function(subject)
        return _disguised(decoration.wrap(subject), subject, skips)  # type: ignore[return-value]
    else:
        raise TypeError(f"expected a function, a class or a module, not {type(subject).__name__}")
    return subject


def _disguised(wrapper: Function, original: Function, skips_frame: bool) -> Function:
    """With `skips_frame`, a graph break in `original` does not make Dynamo compile the wrapper."""
    functools.update_wrapper(wrapper, original, updated=())
    if isinstance(original, types.FunctionType):
        for name, value in vars(original).items():
            if not is_compiler_attribute(name):
                vars(wrapper).setdefault(name, value)
    # Dynamo counts recompiles per code object.
    wrapper.__code__ = wrapper.__code__.replace()
    if skips_frame:
        never_compile(wrapper.__code__)
    return wrapper


def _with(decorations: Decorations, new: Decoration) -> Decorations:
    by_depth = {decoration.depth: decoration for decoration in decorations}
    by_depth[new.depth] = new.replacing(by_depth[new.depth]) if new.depth in by_depth else new
    return tuple(by_depth[depth] for depth in sorted(by_depth, reverse=True))


def _undecorated_method(cls: type, name: str) -> Any:
    if name in vars(cls):
        return vars(cls)[name]
    found = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
    if not isinstance(found, types.FunctionType):
        return found

    # Looked up on each call, because tracers replace `nn.Module.__call__`.
    def inherited(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(self, cls):
            return getattr(super(cls, self), name)(*args, **kwargs)
        return found(self, *args, **kwargs)  # A lazy module has just changed its class.

    return _disguised(inherited, found, _is_users_function(getattr(cls, "forward", None)))


def _entry_methods(cls: Any) -> tuple[str, ...]:
    # Calling an instance of an autograd function is an error, and nothing to decorate.
    if issubclass(cls, torch.autograd.Function):
        return ("forward",)
    # The `kernels` library turns functions of transformers into modules, whose `forward` calls
    # itself without end once it is no longer `type(self).forward`.
    home = getattr(getattr(cls, "forward", None), "__globals__", {}).get("__name__", "")
    return ("__call__",) if home.startswith("kernels.") else Decoration.methods


def _decorate_class(cls: Any, decorations: Decorations) -> None:
    if _OWN_METHODS not in vars(cls):
        names = _entry_methods(cls)
        found = {name: method for name in names if (method := _undecorated_method(cls, name))}
        if not found:
            raise TypeError(f"{cls.__qualname__} has neither `__call__` nor `forward`")
        setattr(cls, _OWN_METHODS, found)
    setattr(cls, _DECORATIONS, decorations)
    has_users_forward = _is_users_function(getattr(cls, "forward", None))
    for name, method in vars(cls)[_OWN_METHODS].items():
        for decoration in decorations:
            if name not in decoration.methods and "forward" in vars(cls)[_OWN_METHODS]:
                continue
            if isinstance(method, (staticmethod, classmethod)):
                method = decorate(method, decoration)
            else:
                skips = decoration.holds_from_outside and has_users_forward
                method = _disguised(decoration.wrap_method(method), method, skips)
        setattr(cls, name, method)
    # A lazy module takes this class when it first runs.
    if becomes := getattr(cls, "cls_to_become", None):
        cls.cls_to_become = functools.reduce(_class_for_instance, decorations, becomes)


def _class_for_instance(cls: type, decoration: Decoration) -> type:
    if cls.__module__ == parametrize.__name__:
        # `remove_parametrizations` edits a module's own class, then goes back to its base.
        return type(
            cls.__name__, (_class_for_instance(cls.__bases__[0], decoration),), {**vars(cls)}
        )
    if _BASE in vars(cls):
        return _subclass(vars(cls)[_BASE], _with(vars(cls)[_DECORATIONS], decoration))
    return _subclass(cls, (decoration,))


def _subclass(base: Any, decorations: Decorations) -> type:
    if known := _subclasses.get((base, decorations)):
        return known

    def reduce(self: nn.Module, protocol: int) -> tuple[Any, ...]:
        make, arguments, *state = base.__reduce_ex__(self, protocol)
        arguments = tuple(base if item is subclass else item for item in arguments)
        return (_rebuild, (make, arguments, decorations), *state)

    # Tracers recognise stock modules by these names.
    names = {"__module__": base.__module__, "__qualname__": base.__qualname__}
    subclass = type(base.__name__, (base,), {**names, _BASE: base, "__reduce_ex__": reduce})
    _decorate_class(subclass, decorations)
    _subclasses[base, decorations] = subclass
    return subclass


def _rebuild(make: Function, arguments: tuple[Any, ...], decorations: Decorations) -> Any:
    """Pickles of decorated modules name this function."""
    module = make(*arguments)
    module.__class__ = _subclass(type(module), decorations)
    return module


def _redirecting_code(original: types.CodeType, name: str) -> types.CodeType:
    """Code that calls the global `name`, with as many free variables as `original` has."""
    cells = ", ".join(f"cell{index}" for index in range(len(original.co_freevars)))
    source = (
        f"def outer({cells}):\n"
        f"    def redirect(*args, **kwargs):\n"
        f"        return {name}(*args, **kwargs)\n"
        f"        [{cells}]\n"
    )
    code = compile(source, __file__, "exec")
    for _ in ("outer", "redirect"):
        code = next(item for item in code.co_consts if isinstance(item, types.CodeType))
    return code.replace(co_name=original.co_name, co_qualname=original.co_qualname)


def _patch_module(module: nn.Module, decorator: Function) -> Callable[[], None]:
    """Some libraries, such as transformers, turn a function into a module of the same name."""
    before = type(module)
    if decorator(module) is not module:
        raise TypeError("to patch a module, the decorator must change it in place, as a mark does")
    patched = type(module)

    def undo() -> None:
        if type(module) not in (patched, before):
            raise RuntimeError(f"undo the later patch of {before.__qualname__} first")
        module.__class__ = before

    return undo


def patch(function: Function, decorator: Callable[[Function], Function]) -> Callable[[], None]:
    """Decorates a Python function or a module in place, so that all its callers see the change.

    Returns a function that undoes it.
    """
    if isinstance(function, nn.Module):
        return _patch_module(uncompiled(function), decorator)
    target = getattr(function, "__func__", function)
    if not isinstance(target, types.FunctionType):
        raise TypeError(
            f"patch takes a function written in Python, not {function!r}; for a class, "
            "call the decorator on it; for an operator, use the `host` option"
        )
    body = types.FunctionType(
        target.__code__, target.__globals__, None, target.__defaults__, target.__closure__
    )
    body.__kwdefaults__, body.__qualname__ = target.__kwdefaults__, target.__qualname__
    vars(body).update(vars(target))
    name = f"__fxmlir_patch_{next(_patch_numbers)}"
    target.__globals__[name] = decorator(body)
    redirect = target.__code__ = _redirecting_code(body.__code__, name)
    forget_signature(target)
    target.__defaults__ = target.__kwdefaults__ = None
    added = {"__wrapped__": body, UNPATCHED: getattr(body, UNPATCHED, body)}
    vars(target).update(added)

    def undo() -> None:
        if name not in target.__globals__:
            return
        if target.__code__ is not redirect:
            raise RuntimeError(f"undo the later patch of {target.__qualname__} first")
        target.__code__ = body.__code__
        forget_signature(target)
        target.__defaults__, target.__kwdefaults__ = body.__defaults__, body.__kwdefaults__
        for key in added:
            delattr(target, key)
        vars(target).update(vars(body))
        del target.__globals__[name]

    return undo
