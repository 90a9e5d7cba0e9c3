"""Splits a PyTorch graph between a device and the host."""

from fxmlir.decoration import patch
from fxmlir.marks import annotate, preserve

__all__ = ["annotate", "patch", "preserve"]
