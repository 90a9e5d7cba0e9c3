"""The options of the backend, checked."""

import difflib
import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from fxmlir import _native
from fxmlir.target import Target, adapt


@dataclass(frozen=True)
class Options:
    target: str | Target = "cpu"
    target_options: tuple[tuple[str, str], ...] = ()
    host: tuple[str, ...] = ()
    strict: bool = False
    freeze: bool = False
    passes: tuple[str, ...] = ()
    plugins: tuple[str, ...] = ()
    dump: str | None = None

    @classmethod
    def parse(cls, given: Mapping[str, Any] | None) -> Self:
        """Reads the `options` of `torch.compile`. None stands for the default."""
        known = [field.name for field in fields(cls)]
        values = {}
        for name, value in (given or {}).items():
            if name not in known:
                near = difflib.get_close_matches(str(name), known, n=1)
                hint = f"did you mean {near[0]!r}?" if near else f"it has {', '.join(known)}"
                raise ValueError(f"fxmlir has no option {name!r}; {hint}")
            if value is not None:
                values[name] = _READERS[name](name, value)
        return cls(**values)

    def device(self) -> _native.Device:
        if not isinstance(self.target, Target):
            return _open(self.target, self.target_options)
        if self.target_options:
            raise ValueError(
                "a fxmlir.Target takes no target_options; pass them to its constructor"
            )
        return adapt(self.target)


@functools.cache
def _open(name: str, options: tuple[tuple[str, str], ...]) -> _native.Device:
    """Graphs share a device, and with it the target's queue, buffers and compiled kernels."""
    return _native.Device.open(name, options)


def _refuse(name: str, wanted: str, value: object) -> TypeError:
    return TypeError(f"fxmlir's option {name!r} must be {wanted}, not {value!r}")


def _flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise _refuse(name, "True or False", value)
    return value


def _text(name: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise _refuse(name, "a string or a path", value)
    return os.fsdecode(value)


def _texts(name: str, value: object) -> tuple[str, ...]:
    items: Any = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise _refuse(name, "a list of strings", value)
    return tuple(map(os.fsdecode, items))


def _target(name: str, value: object) -> str | Target:
    if isinstance(value, Target):
        return value
    if not isinstance(value, str | os.PathLike):
        raise _refuse(name, "'cpu', 'opencl', a library's path or a fxmlir.Target instance", value)
    return os.fsdecode(value)


def _settings(name: str, value: object) -> tuple[tuple[str, str], ...]:
    if not isinstance(value, Mapping):
        raise _refuse(name, "a dict", value)
    return tuple(
        (str(key), str(item).lower() if isinstance(item, bool) else str(item))
        for key, item in value.items()
    )


_READERS: dict[str, Any] = {
    "target": _target,
    "target_options": _settings,
    "host": _texts,
    "strict": _flag,
    "freeze": _flag,
    "passes": _texts,
    "plugins": _texts,
    "dump": _text,
}
