"""A target for people who have an MLIR compiler: stock tools run the linalg form of each launch.

torch.compile(model, backend="fxmlir", options={"target": MlirRunner()})

Each call starts `mlir-runner` on a function that reads the inputs, calls the launch and writes the
results. A real target would keep the compiled code loaded.
"""

import array
import functools
import io
import math
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

import torch

import fxmlir

PIPELINE = """--convert-elementwise-to-linalg --one-shot-bufferize=bufferize-function-boundaries
    --convert-linalg-to-loops --memref-expand --expand-strided-metadata --lower-affine
    --convert-scf-to-cf --arith-expand --convert-math-to-llvm --convert-math-to-libm
    --convert-to-llvm --reconcile-unrealized-casts"""
RUNNER = "-O1 -e=start --entry-point-result=void"
UTILITIES = "--shared-libs=/usr/lib/llvm-22/lib/libmlir_c_runner_utils.so"
FLOATS = {torch.float16: "f16", torch.bfloat16: "bf16", torch.float32: "f32", torch.float64: "f64"}
Shape = Sequence[int | str]


def shaped(kind: str, shape: Shape, dtype: torch.dtype) -> str:
    element = FLOATS.get(dtype, "i1" if dtype == torch.bool else f"i{8 * dtype.itemsize}")
    return f"{kind}<{''.join(f'{n}x' if isinstance(n, int) else '?x' for n in shape)}{element}>"


def transfer(call: str, buffer: str, buffer_type: str, size: str) -> str:
    return f"""
      {buffer}.at = memref.extract_aligned_pointer_as_index {buffer} : {buffer_type} -> index
      func.call @{call}(%{call}, {buffer}.at, {size}) : (index, index, index) -> index"""


def reading(name: str, value: fxmlir.Value, shape: Shape) -> str:
    buffer, tensor = (shaped(kind, shape, value.dtype) for kind in ("memref", "tensor"))
    return f"""
      {name}.m = memref.alloc() : {buffer}
      {name}.size = arith.constant {math.prod(map(int, shape)) * value.dtype.itemsize} : index
      {transfer("read", f"{name}.m", buffer, f"{name}.size")}
      {name}.t = bufferization.to_tensor {name}.m restrict : {buffer} to {tensor}
      {name} = tensor.cast {name}.t : {tensor} to {shaped("tensor", value.shape, value.dtype)}"""


def writing(name: str, result: str, value: fxmlir.Value) -> str:
    """Writes each extent as 64 bits, and then the elements in row-major order."""
    buffer, tensor = (shaped(kind, value.shape, value.dtype) for kind in ("memref", "tensor"))
    text = f"\n{name}.size0 = arith.constant {value.dtype.itemsize} : index"
    for axis in range(len(value.shape)):
        text += f"""
          {name}.axis{axis} = arith.constant {axis} : index
          {name}.n{axis} = tensor.dim {result}, {name}.axis{axis} : {tensor}
          {name}.size{axis + 1} = arith.muli {name}.size{axis}, {name}.n{axis} : index
          func.call @writeExtent({name}.n{axis}) : (index) -> ()"""
    unknown = [f"{name}.n{axis}" for axis, n in enumerate(value.shape) if isinstance(n, str)]
    return f"""{text}
      {name} = memref.alloc({", ".join(unknown)}) : {buffer}
      bufferization.materialize_in_destination {result} in writable {name}
        : ({tensor}, {buffer}) -> ()
      {transfer("write", name, buffer, f"{name}.size{len(value.shape)}")}"""


def start_function(launch: fxmlir.Launch, shapes: Sequence[Shape]) -> str:
    names = [f"%input{index}" for index in range(len(shapes))]
    inputs, results = (
        ", ".join(shaped("tensor", value.shape, value.dtype) for value in values)
        for values in (launch.inputs, launch.results)
    )
    return f"""
      func.func private @read(index, index, index) -> index
      func.func private @write(index, index, index) -> index
      func.func private @writeExtent(%n: index) {{
        %write = arith.constant 1 : index
        %size = arith.constant 8 : index
        %m = memref.alloca() : memref<index>
        memref.store %n, %m[] : memref<index>
        {transfer("write", "%m", "memref<index>", "%size")}
        return
      }}
      func.func @start() {{
        %read = arith.constant 0 : index
        %write = arith.constant 1 : index
        {"".join(map(reading, names, launch.inputs, shapes))}
        %all:{len(launch.results)} = call @main({", ".join(names)}) : ({inputs}) -> ({results})
        {"".join(writing(f"%result{i}", f"%all#{i}", v) for i, v in enumerate(launch.results))}
        return
      }}
    """


def output_of(*command: str | Path, given: IO[bytes] | None = None) -> bytes:
    done = subprocess.run(command, stdin=given, capture_output=True, check=False)
    if done.returncode:
        words = (done.stderr[:600] + done.stdout[-200:]).decode(errors="replace")
        raise RuntimeError(f"{command[0]} failed: {words}")
    return done.stdout


def read_result(output: IO[bytes], value: fxmlir.Value) -> torch.Tensor:
    shape = array.array("q", output.read(8 * len(value.shape))).tolist()
    data = bytearray(output.read(math.prod(shape) * value.dtype.itemsize))
    flat = torch.frombuffer(data, dtype=value.dtype) if data else torch.empty(0, dtype=value.dtype)
    return flat.view(shape)


class MlirRunner(fxmlir.Target):
    def accepts(self, op: fxmlir.Op) -> bool:
        return op.name.startswith("device.")

    def compile(self, launch: fxmlir.Launch) -> Callable[..., list[torch.Tensor]]:
        before, opening, functions = launch.to_mlir("linalg").partition("module {")
        folder = tempfile.TemporaryDirectory()

        @functools.lru_cache
        def program_for(*shapes: Shape) -> Path:
            path = Path(tempfile.mkdtemp(dir=folder.name), "launch.mlir")
            path.write_text(before + opening + start_function(launch, shapes) + functions)
            path.write_bytes(output_of("mlir-opt-22", *PIPELINE.split(), path))
            return path

        def run(*tensors: torch.Tensor) -> list[torch.Tensor]:
            program = program_for(*(tensor.shape for tensor in tensors))
            with tempfile.TemporaryFile() as inputs:
                for tensor in tensors:
                    flat = tensor.new_empty(tensor.numel()).copy_(tensor.flatten())
                    inputs.write(flat.view(torch.uint8).numpy())
                inputs.seek(0)
                output = output_of(
                    "mlir-runner-22", *RUNNER.split(), UTILITIES, program, given=inputs
                )
            return list(map(functools.partial(read_result, io.BytesIO(output)), launch.results))

        return run
