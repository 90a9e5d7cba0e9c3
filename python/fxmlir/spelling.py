"""How strings, numbers, attributes and tensor types are written in IR."""

import functools
import math
import re
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from fxmlir.internals.tensors import device_of, expression_of, has_symbolic_layout

OBJECT = "!fx.object"

_CPU = torch.device("cpu")
_ELEMENT_TYPES = {
    torch.bool: "i1",
    torch.uint8: "ui8",
    torch.uint16: "ui16",
    torch.uint32: "ui32",
    torch.uint64: "ui64",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.complex32: "complex<f16>",
    torch.complex64: "complex<f32>",
    torch.complex128: "complex<f64>",
    torch.float8_e4m3fn: "f8E4M3FN",
    torch.float8_e4m3fnuz: "f8E4M3FNUZ",
    torch.float8_e5m2: "f8E5M2",
    torch.float8_e5m2fnuz: "f8E5M2FNUZ",
    torch.float8_e8m0fnu: "f8E8M0FNU",
}
_NEEDS_ESCAPE = re.compile(r"[^ !#-\[\]-~]")
_BARE_KEY = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)
_INFIX = {
    "Add": " + ",
    "Mul": "*",
    "FloorDiv": "//",
    "CleanDiv": "//",
    "Mod": "%",
    "PythonMod": "%",
}

Extent = int | str


@functools.lru_cache(maxsize=4096)
def string(text: str) -> str:
    """A string literal. Whatever is not plain ASCII is escaped, byte by byte."""

    def escape(match: re.Match[str]) -> str:
        return "".join(f"\\{byte:02X}" for byte in match[0].encode(errors="surrogatepass"))

    return f'"{_NEEDS_ESCAPE.sub(escape, text)}"'


def real(number: float) -> str:
    """A float as an argument of a call."""
    text = float.__repr__(number)
    if math.isnan(number) and math.copysign(1, number) < 0:
        return "-nan"
    return text.replace("e", ".0e") if "." not in text else text


def attribute(value: object) -> str:
    """`value` as a builtin attribute. None is `unit`, and bytes are an attribute's text."""
    if isinstance(value, int):
        return "true" if value is True else "false" if value is False else str(value)
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(attribute, value))}]"
    if isinstance(value, str):
        return string(value)
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, float):
        return real(value) if math.isfinite(value) else f"0x{struct.pack('>d', value).hex()} : f64"
    if isinstance(value, Mapping):
        return f"{{{', '.join(entries(value))}}}"
    assert value is None
    return "unit"


def entries(attributes: Mapping[str, object]) -> list[str]:
    """The entries of an attribute dictionary."""
    return [
        key(name) if value is None else f"{key(name)} = {attribute(value)}"
        for name, value in attributes.items()
    ]


@functools.lru_cache(maxsize=4096)
def key(name: str) -> str:
    return name if _BARE_KEY.fullmatch(name) else string(name)


def _expression(term: Any, is_natural: Callable[[Any], bool]) -> str | None:
    kind = type(term).__name__
    if term.is_Integer:
        return f"({term})" if term < 0 else str(term)
    if term.is_Symbol:
        return str(term) if is_natural(term) else None
    parts = [part for item in term.args if (part := _expression(item, is_natural))]
    if len(parts) != len(term.args):
        return None
    if kind in ("Min", "Max"):
        return functools.reduce(lambda a, b: f"{kind.lower()}({a}, {b})", parts)
    if kind in ("Pow", "PowByNatural") and term.args[1].is_Integer and term.args[1] > 0:
        return f"({parts[0]}**{parts[1]})"
    if kind in ("Add", "Mul") or (kind in _INFIX and not term.args[1].is_negative):
        return f"({_INFIX[kind].join(parts)})"
    return parts[0] if kind == "Identity" else None


def extent(number: int | torch.SymInt) -> Extent | None:
    """A number, or an expression; None for one that IR cannot hold."""
    if isinstance(number, int):
        return number
    term, is_natural = expression_of(number)
    if term.is_Integer:
        return int(term)
    text = _expression(term, is_natural)
    return text[1:-1] if text and text[0] == "(" else text


class Layout(NamedTuple):
    """What IR says about one value."""

    type: str
    strides: tuple[Extent, ...] | None = None  # None if contiguous.
    offset: Extent = 0
    obstacle: str = ""  # Why no device can take it.


def _obstacle(tensor: torch.Tensor) -> str:
    if tensor.is_nested:
        return "a nested tensor"
    if tensor.layout != torch.strided:
        return "a tensor of the mkldnn layout" if tensor.is_mkldnn else "a sparse tensor"
    if tensor.is_quantized:
        return "a quantised tensor"
    if tensor.dtype not in _ELEMENT_TYPES:
        return f"a tensor of {tensor.dtype}"
    if (device := device_of(tensor)) != _CPU and device.type != "cpu":
        return f"a tensor on another device ({device})"
    return "a lazily negated tensor" if tensor.is_neg() else ""


@functools.lru_cache(maxsize=4096)
def tensor_type(dtype: torch.dtype, shape: tuple[Extent | None, ...]) -> str:
    dimensions = "".join(f"{size}x" if isinstance(size, int) else "?x" for size in shape)
    expressions = [string(size) for size in shape if isinstance(size, str)]
    sizes = f", #fx.sizes<{', '.join(expressions)}>" if expressions and None not in shape else ""
    return f"tensor<{dimensions}{_ELEMENT_TYPES[dtype]}{sizes}>"


def _has_default_strides(sizes: Sequence[Any], strides: tuple[Extent | None, ...]) -> bool:
    """Unlike `is_contiguous`, this adds no guard, and counts the strides of extents 0 and 1."""
    expected: Any = 1
    for size, stride in zip(reversed(sizes), reversed(strides), strict=True):
        if stride != extent(expected):
            return False
        expected = expected * (max(size, 1) if isinstance(size, int) else size)
    return True


def _tensor_layout(dtype: torch.dtype, sizes: Sequence[Any], steps: Any, start: Any) -> Layout:
    shape, strides, offset = tuple(map(extent, sizes)), tuple(map(extent, steps)), extent(start)
    if offset is None or None in strides or None in shape:
        unknown = tensor_type(dtype, shape if None in shape else (None,) * len(shape))
        return Layout(unknown, obstacle="a tensor whose sizes IR cannot express")
    stated: Any = None if _has_default_strides(sizes, strides) else strides
    return Layout(tensor_type(dtype, shape), stated, offset)


_static_layout = functools.lru_cache(maxsize=4096)(_tensor_layout)


def layout(value: object) -> Layout:
    """Describes the example value of a node."""
    if isinstance(value, torch.Tensor):
        if obstacle := _obstacle(value):
            return Layout(OBJECT, obstacle=obstacle)
        describe: Any = _tensor_layout if has_symbolic_layout(value) else _static_layout
        return describe(value.dtype, value.shape, value.stride(), value.storage_offset())
    if isinstance(value, (int, torch.SymInt)) and not isinstance(value, bool):
        size = extent(value)
        is_size = isinstance(size, str) or (size is not None and abs(size) < 2**63)
        return Layout(f'!fx.size<"{size}">' if is_size else OBJECT)
    return Layout(OBJECT)
