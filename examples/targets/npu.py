"""A device with one fused unit and an adder. PyTorch stands in for its kernels.

torch.compile(model, backend="fxmlir", options={"target": Npu()})
"""

from collections.abc import Callable
from typing import ClassVar

import torch

import fxmlir

KERNELS: dict[str, Callable[..., torch.Tensor]] = {
    "linear_relu": lambda bias, x, weight: torch.addmm(bias, x, weight).relu(),
    "device.add": torch.add,
}


class Npu(fxmlir.Target):
    patterns: ClassVar = {"linear_relu": ["aten.addmm", "aten.relu"]}

    def accepts(self, op: fxmlir.Op) -> bool | str:
        if op.name not in KERNELS:
            return "it has no unit for that"
        if any(value.dtype != torch.float32 for value in op.inputs):
            return "it computes only in float32"
        if any(isinstance(size, str) for size in op.results[0].shape):
            return "it needs fixed shapes"
        if any(step.name == "aten.addmm.default" and step.attributes for step in op.steps):
            return "it cannot scale a product"
        return True

    def compile(self, launch: fxmlir.Launch) -> Callable[..., list[torch.Tensor]]:
        def run(*inputs: torch.Tensor) -> list[torch.Tensor]:
            values = dict(zip(launch.inputs, inputs, strict=True))
            for op in launch.ops:
                result = KERNELS[op.name](*(values[value] for value in op.inputs))
                values[op.results[0]] = result.reshape(op.results[0].shape)
            return [values[value] for value in launch.results]

        return run
