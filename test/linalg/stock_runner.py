"""A target that runs the linalg form of each launch in stock mlir-runner."""

import json
import re
import shlex
import subprocess

import torch

import fxmlir
from fxmlir import spelling
from harness import ROOT

LIBRARIES = "/usr/lib/llvm-22/lib"
BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def documented_pipeline():
    text = (ROOT / "docs/linalg.md").read_text()
    return shlex.split(re.search(r"mlir-opt-22 (--[^|]*)\|", text)[1].replace("\\", " "))


def tensor_type(shape, dtype):
    """Upstream has no unsigned type and no size expression."""
    sizes = tuple(size if isinstance(size, int) else None for size in shape)
    return spelling.tensor_type(torch.int8 if dtype == torch.uint8 else dtype, sizes)


def bits_dtype(dtype):
    return BITS[dtype.itemsize] if dtype.is_floating_point or dtype == torch.uint8 else dtype


def constant(name, tensor, value):
    """Elements go in and out as their bits, which loses nothing."""
    bits = tensor.contiguous().view(bits_dtype(tensor.dtype))
    written, known = (tensor_type(tensor.shape, x.dtype) for x in (bits, tensor))
    elements = json.dumps(bits.tolist()) if bits.numel() else ""
    return f"""
        {name}.bits = arith.constant dense<{elements}> : {written}
        {name}.known = arith.bitcast {name}.bits : {written} to {known}
        {name} = tensor.cast {name}.known : {known} to {tensor_type(value.shape, value.dtype)}"""


def printing(index, value):
    given, bits, wide = (
        tensor_type(value.shape, dtype)
        for dtype in (value.dtype, bits_dtype(value.dtype), torch.int64)
    )
    widen = "bitcast" if bits == wide else "extsi"
    return f"""
        %bits{index} = arith.bitcast %results#{index} : {given} to {bits}
        %wide{index} = arith.{widen} %bits{index} : {bits} to {wide}
        %any{index} = tensor.cast %wide{index} : {wide} to tensor<*xi64>
        call @printMemrefI64(%any{index}) : (tensor<*xi64>) -> ()"""


def main_function(launch, tensors):
    names = [f"%input{index}" for index in range(len(tensors))]
    inputs, results = (
        ", ".join(tensor_type(value.shape, value.dtype) for value in values)
        for values in (launch.inputs, launch.results)
    )
    return f"""
      func.func private @printMemrefI64(tensor<*xi64> {{bufferization.access = "read"}})
      func.func @start() {{{"".join(map(constant, names, tensors, launch.inputs))}
        %results:{len(launch.results)} = call @main({", ".join(names)}) : ({inputs}) -> ({results})
        {"".join(printing(index, value) for index, value in enumerate(launch.results))}
        return
      }}"""


def read_tensor(printed, value):
    header, data = printed.split("data =")
    shape = json.loads(re.search(r"sizes = (\[.*?\])", header)[1])
    bits = torch.tensor([int(number) for number in re.findall(r"-?\d+", data)], dtype=torch.int64)
    return bits.to(bits_dtype(value.dtype)).view(value.dtype).reshape(shape)


def output_of(command, text):
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stdout[-500:] + done.stderr[:2000])
    return done.stdout


class StockRunner(fxmlir.Target):
    def accepts(self, op):
        return op.name.startswith("device.")

    def compile(self, launch):
        head, _, tail = launch.to_mlir("linalg").partition("module {")
        libraries = f"{LIBRARIES}/libmlir_runner_utils.so,{LIBRARIES}/libmlir_c_runner_utils.so"
        # A failed assertion aborts, which would lose its message in a buffer.
        runner = [
            "stdbuf",
            "-oL",
            "mlir-runner-22",
            "-e=start",
            "--entry-point-result=void",
            f"--shared-libs={libraries}",
        ]

        def run(*tensors):
            program = f"{head}module {{{main_function(launch, tensors)}{tail}"
            printed = output_of(runner, output_of(["mlir-opt-22", *documented_pipeline()], program))
            return list(map(read_tensor, printed.split("Unranked Memref")[1:], launch.results))

        return run
