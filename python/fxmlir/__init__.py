"""Splits a PyTorch graph between a device and the host."""

from fxmlir._native import Error
from fxmlir.decoration import patch
from fxmlir.importer import to_mlir
from fxmlir.loader import from_mlir
from fxmlir.marks import annotate, preserve
from fxmlir.opaque_calls import opaque
from fxmlir.program import refresh
from fxmlir.report.data import Report, explain
from fxmlir.target import Target

__all__ = [
    "Error",
    "Report",
    "Target",
    "annotate",
    "explain",
    "from_mlir",
    "opaque",
    "patch",
    "preserve",
    "refresh",
    "to_mlir",
]
