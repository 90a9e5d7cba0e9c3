"""Splits a PyTorch graph between a device and the host."""

try:
    from fxmlir._native import Error
except ImportError as error:
    from fxmlir_tools import advice

    raise ImportError(advice(error)) from error
from fxmlir.decoration import patch
from fxmlir.importer import to_mlir
from fxmlir.loader import from_mlir
from fxmlir.marks import annotate, preserve
from fxmlir.mismatch import Mismatch, find_mismatch
from fxmlir.opaque_calls import opaque
from fxmlir.partitioning import partition
from fxmlir.program import refresh
from fxmlir.report.data import Report, explain
from fxmlir.target import Costs, Launch, Op, Target, Value

__all__ = [
    "Costs",
    "Error",
    "Launch",
    "Mismatch",
    "Op",
    "Report",
    "Target",
    "Value",
    "annotate",
    "explain",
    "find_mismatch",
    "from_mlir",
    "opaque",
    "partition",
    "patch",
    "preserve",
    "refresh",
    "to_mlir",
]
