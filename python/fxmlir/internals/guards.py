"""A quicker way to learn that Dynamo's guards pass, for the frames that fxmlir compiled.

Dynamo keeps a tree of managers. Each stands for one object, holds leaf guards on it, and reaches
its children through accessors. This writes the accessors and leaves that it knows as flat steps for
`native/replay.c`, from a frame that passed. The others stay in a pruned copy of the tree. Steps and
copy together imply the whole tree, and whenever they fail the whole tree decides.
"""

import copy
import enum
import gc
import re
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import FunctionType, MappingProxyType, MethodType, NoneType
from typing import Any, NamedTuple

import torch

from fxmlir import _native

_Kind = enum.IntEnum(
    "_Kind",
    "CONSTANT ITEM ATTRIBUTE TYPE DICT "
    "IS SAME EQUALS LENGTH CONTAINS KEYS LACKS ABSENT ARGUMENT DISTINCT CALL",
    start=0,
)

_MAPPINGS = (dict, OrderedDict, MappingProxyType)
_SEQUENCES = (tuple, list, torch.Size)
_IMMUTABLE = (NoneType, bool, int, float, str, torch.dtype, torch.device)
# The accessors that read one attribute, and the objects on which that is all that they do.
_ATTRIBUTES: dict[str, tuple[str, tuple[type, ...]]] = {
    "CodeGuardAccessor": ("__code__", (FunctionType, MethodType)),
    "ClosureGuardAccessor": ("__closure__", (FunctionType, MethodType)),
    "FuncDefaultsGuardAccessor": ("__defaults__", (FunctionType, MethodType)),
    "FuncKwDefaultsGuardAccessor": ("__kwdefaults__", (FunctionType, MethodType)),
    "TypeDictGuardAccessor": ("__dict__", (type,)),
    "TypeMROGuardAccessor": ("__mro__", (type,)),
}
_IDENTITIES = ("ID_MATCH", "NONE_MATCH", "TRUE_MATCH", "FALSE_MATCH")
# Dynamo shows keys and sizes only as text.
_NAMED_ITEM = re.compile(r"(?:DictGetItem|FrameLocals)GuardAccessor\((?:key=)?'([^'\\]*)'[,)]")
_NUMBERED_ITEM = re.compile(r"(?:Tuple|List)?GetItemGuardAccessor\((\d+)\)")
_CONTAINED = re.compile(r"(?:not )?___dict_contains\('(\w+)', ")
_ABSENT = re.compile(r"not hasattr\([^#]*, '(\w+)'\)\s*(?:#|$)")
_UNMARKED = re.compile(r"hasattr\([^#]*, '(\w+)'\) == False")
_EXTENTS = re.compile(r"size=\[([\w, ]*)\], stride=\[([\w, ]*)\]\)")


class _Value(NamedTuple):
    number: int  # Its place among the values of a replay.
    example: Any


def _is_immutable(value: Any) -> bool:
    if type(value) in (tuple, torch.Size):
        return all(map(_is_immutable, value))
    return type(value) in _IMMUTABLE


def _has_signed_zero(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_has_signed_zero, value))
    return type(value) is float and value == 0


def _extents(text: str) -> list[int | None]:
    return [None if item == "None" else int(item) for item in re.findall(r"\w+", text)]


class _Writer:
    def __init__(self, frame: Mapping[str, Any], global_scope: dict[str, Any]) -> None:
        self.steps: list[tuple[int, int, object, int]] = []
        self.frame, self.global_scope = _Value(0, frame), global_scope
        self.parents: dict[Any, Any] = {}  # Of every manager.
        self.unwritten: set[Any] = set()  # The managers with a leaf that no step implies.
        self.misses_a_tensor = False
        self._values: dict[object, _Value] = {}
        self._tests: set[object] = set()
        self._sets: dict[frozenset[str], frozenset[str]] = {}  # Shared, to stay in the cache.
        self._at_address: dict[int, _Value] = {}
        self._tensors: dict[int, tuple[torch.Tensor, list[int | None], list[int | None]]] = {}
        self._relations: dict[Any, list[tuple[Any, _Value | None]]] = defaultdict(list)

    def write(self, root: Any) -> None:
        """The variables with the fewest guards go first, since inputs are what mostly differs."""
        self.unwritten.add(root)
        for child in sorted(self._children(root, self.frame), key=lambda c: _size_of(c[0])):
            pending = deque([child])
            while pending:
                manager, value = pending.popleft()
                pending += self._children(manager, self._write_leaves(manager, value))
            self._check_tensors()
        for leaf, sides in self._relations.items():
            values = [value for _, value in sides if value]
            if len(values) < len(sides):
                self.unwritten.update(manager for manager, _ in sides)
            elif type(leaf).__name__ == "NO_TENSOR_ALIASING":
                self.steps += [(_Kind.ARGUMENT, value.number, None, 0) for value in values]
                self.steps.append((_Kind.DISTINCT, 0, None, 0))
            else:
                for value in values[1:]:
                    self._test(_Kind.SAME, value, number=values[0].number)

    def _read(self, kind: _Kind, subject: _Value, operand: object, example: object) -> _Value:
        key = kind, subject.number, id(operand) if kind is _Kind.CONSTANT else operand
        if key not in self._values:
            self._values[key] = _Value(len(self._values) + 1, example)
            self.steps.append((kind, subject.number, operand, id(type(example))))
        return self._values[key]

    def _test(self, kind: _Kind, subject: _Value, operand: object = None, number: int = 0) -> bool:
        if (key := (kind, subject.number, operand, number)) not in self._tests:
            self._tests.add(key)
            self.steps.append((kind, subject.number, operand, number))
        return True

    def _item(self, subject: _Value, key: object) -> _Value:
        return self._read(_Kind.ITEM, subject, key, subject.example[key])

    def _dict(self, subject: _Value) -> _Value:
        found = object.__getattribute__(subject.example, "__dict__")
        return self._read(_Kind.DICT, subject, None, found)

    def _access(self, accessor: Any, subject: _Value) -> _Value | None:
        name, text, example = type(accessor).__name__, accessor.repr(), subject.example
        if type(example) in _MAPPINGS and (match := _NAMED_ITEM.match(text)):
            return self._item(subject, sys.intern(match[1]))
        if type(example) in _SEQUENCES and (match := _NUMBERED_ITEM.fullmatch(text)):
            return self._item(subject, int(match[1]))
        if text == "GlobalsGuardAccessor":
            return self._read(_Kind.CONSTANT, subject, self.global_scope, self.global_scope)
        if name == "GetGenericDictGuardAccessor" and not isinstance(example, type):
            return self._dict(subject)
        if name == "TypeGuardAccessor":
            # Each value's type has been checked, so one instance stands for all.
            if id(type(example)) not in self._at_address:
                read = self._read(_Kind.TYPE, subject, None, type(example))
                self._at_address[id(type(example))] = read
            return self._at_address[id(type(example))]
        # Dynamo reads a tensor's attributes with `__torch_function__` turned off.
        if name == "GetAttrGuardAccessor" and not isinstance(example, torch.Tensor):
            attribute = sys.intern(accessor.get_attr_name())
        elif name in _ATTRIBUTES and isinstance(example, _ATTRIBUTES[name][1]):
            attribute = _ATTRIBUTES[name][0]
        else:
            return None
        return self._read(_Kind.ATTRIBUTE, subject, attribute, getattr(example, attribute))

    def _entries(self, manager: Any, value: _Value | None) -> Iterator[tuple[Any, _Value | None]]:
        """The children of a manager that checks a dict's length and reaches entries by place."""
        keys = tuple(value.example) if value else ()
        if value and type(value.example) is dict and all(type(key) is str for key in keys):
            self._test(_Kind.KEYS, value, keys)
        else:
            value = None
            self.unwritten.add(manager)
        for place, (of_key, of_value) in manager.get_key_value_managers().items():
            if of_key:
                yield of_key, value and self._read(_Kind.CONSTANT, value, keys[place], keys[place])
            if of_value:
                yield of_value, value and self._item(value, keys[place])

    def _children(self, manager: Any, value: _Value | None) -> list[tuple[Any, _Value | None]]:
        """Each with its value, or None where no step reaches it."""
        if _has_entries(manager):
            children = list(self._entries(manager, value))
        else:
            pairs = zip(manager.get_child_managers(), manager.get_accessors(), strict=True)
            children = [(child, value and self._access(way, value)) for child, way in pairs]
        self.parents |= {child: manager for child, _ in children}
        return children

    def _write_leaves(self, manager: Any, value: _Value | None) -> _Value | None:
        """Returns the value, or an earlier one that is known to be the same object."""
        is_pinned = False
        for leaf in manager.get_leaf_guards():
            name = type(leaf).__name__
            is_pinned |= name == "ID_MATCH"
            if name in ("OBJECT_ALIASING", "NO_TENSOR_ALIASING"):
                self._relations[leaf].append((manager, value))
            elif not (value and self._write_leaf(name, leaf, value)):
                self.unwritten.add(manager)
                self.misses_a_tensor |= name == "TENSOR_MATCH"
        if not value:
            self.unwritten.add(manager)
        elif is_pinned or isinstance(value.example, type):  # Many classes have the same bases.
            self._test(_Kind.IS, value, number=id(value.example))
            return self._at_address.setdefault(id(value.example), value)
        return value

    def _write_leaf(self, name: str, leaf: Any, value: _Value) -> bool:
        """Returns whether the steps now imply `leaf`."""
        example = value.example
        if name in _IDENTITIES:
            return self._test(_Kind.IS, value, number=id(example))
        if name == "EQUALS_MATCH" and _is_immutable(example):
            kind = _Kind.IS if _has_signed_zero(example) else _Kind.EQUALS
            return self._test(kind, value, example, id(example))
        if name in ("LENGTH_CHECK", "DICT_LENGTH") and type(example) in _MAPPINGS + _SEQUENCES:
            return self._test(_Kind.LENGTH, value, number=len(example))
        if name == "DICT_CONTAINS" and type(example) in _MAPPINGS:
            if match := _CONTAINED.match(leaf.verbose_code_parts()[0]):
                return self._test(_Kind.CONTAINS, value, sys.intern(match[1]), match[1] in example)
        elif name == "NO_HASATTR" and not isinstance(example, torch.Tensor):
            if match := _ABSENT.match(leaf.verbose_code_parts()[0]):
                return self._test(_Kind.ABSENT, value, sys.intern(match[1]))
        elif name == "TENSOR_MATCH":
            return self._note_tensor(value, leaf.verbose_code_parts()[0])
        elif name == "DIMENSION_DYNAMIC_MARKING_GUARD":
            return self._write_unmarked(value, leaf.verbose_code_parts())
        return name == "TYPE_MATCH"

    def _write_unmarked(self, tensor: _Value, conditions: list[str]) -> bool:
        names = frozenset(match[1] for text in conditions if (match := _UNMARKED.match(text)))
        if len(names) != len(conditions):
            return False
        return self._test(_Kind.LACKS, self._dict(tensor), self._sets.setdefault(names, names))

    def _note_tensor(self, value: _Value, description: str) -> bool:
        tensor, match = value.example, _EXTENTS.search(description)
        if not (match and tensor.is_cpu and tensor.layout == torch.strided) or tensor.is_nested:
            return False
        self._tensors[value.number] = tensor, _extents(match[1]), _extents(match[2])
        return True

    def _check_tensors(self) -> None:
        from torch._C._dynamo.guards import TensorGuards

        if self._tensors:
            tensors, sizes, strides = map(list, zip(*self._tensors.values(), strict=True))
            guards = TensorGuards(*tensors, dynamic_dims_sizes=sizes, dynamic_dims_strides=strides)
            self.steps += [(_Kind.ARGUMENT, number, None, 0) for number in self._tensors]
            self.steps.append((_Kind.CALL, 0, guards.check, 0))
            self._tensors.clear()


def _has_entries(manager: Any) -> bool:
    return hasattr(manager, "get_key_value_managers")


def _size_of(manager: Any) -> int:
    if _has_entries(manager):
        return 1 + sum(_size_of(v) for _, v in manager.get_key_value_managers().values() if v)
    return 1 + sum(map(_size_of, manager.get_child_managers()))


def _replay_of(
    root: Any, variables: Mapping[str, Any], global_scope: dict[str, Any]
) -> _native.Replay | None:
    if not root.check(variables):
        return None
    writer = _Writer(variables, global_scope)
    with torch._C.DisableTorchFunction():
        writer.write(root)
    # A copied leaf would read a tensor's dispatch keys as of the last check of the whole tree.
    if writer.misses_a_tensor:
        return None
    kept = set()
    for manager in writer.unwritten:
        while manager and manager not in kept:
            kept.add(manager)
            manager = writer.parents.get(manager)
    rest = root.clone_manager(kept.__contains__)
    replay = _native.Replay(writer.steps, rest.check, root.check)
    # If both pass now, the steps hold the values that the leaves want.
    return replay if replay(variables) and not replay.misses and root.check(variables) else None


@contextmanager
def _without_collections() -> Iterator[None]:
    """After a compile, short-lived objects would set off a full one, of a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.collect(0)
            gc.enable()


def replay_guards(guards: Any, frame: Any) -> None:
    """Changes Dynamo's wrapper of the guards of `frame`, before it enters Dynamo's cache."""
    from torch._C._dynamo.guards import RootGuardManager

    with _without_collections():
        replay = _replay_of(guards.root, frame.f_locals, frame.f_globals)
    if replay:
        whole = copy.copy(guards)
        for method in ("check_verbose", "clone_with_chosen_sources", "collect_diff_guard_sources"):
            setattr(guards, method, getattr(whole, method))
        guards.replay, guards.root = replay, RootGuardManager()
        guards.root.add_lambda_guard(replay, ["the guards that TORCH_LOGS=guards shows"], None)
