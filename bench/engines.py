"""The ways to run a model that the benchmarks compare."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

Function = Callable[..., Any]


def _call(function: Function, *args: Any) -> Any:
    return function(*args)


@dataclass
class Work:
    """What is timed: `step(the model as an engine runs it, *args)` for each `args` of `inputs`."""

    model: Function
    inputs: list[tuple[Any, ...]]
    step: Function = _call
    tolerance: float = 1e-4  # Against eager: largest error over largest value.
    dynamic: bool = False
    trains: bool = False
    threads: int | None = None  # In place of the run's.


def _compiled(backend: str, work: Work, **options: Any) -> Function:
    # PyTorch's default, unless it would turn to symbolic sizes for a second input.
    dynamic = work.dynamic or (False if len(work.inputs) > 1 else None)
    return torch.compile(work.model, backend=backend, dynamic=dynamic, options=options or None)


def _onnx_runtime(work: Work, isa: str) -> Function:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    settings.intra_op_num_threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/model.onnx"
        torch.onnx.export(work.model, work.inputs[0], path, external_data=False, verbose=False)
        session = onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])
    names = [item.name for item in session.get_inputs()]

    def run(*args: torch.Tensor) -> torch.Tensor:
        feed = {name: tensor.numpy() for name, tensor in zip(names, args, strict=True)}
        return torch.from_numpy(session.run(None, feed)[0])

    return run


ENGINES: dict[str, Callable[[Work, str], Function]] = {
    "eager": lambda work, isa: work.model,
    "aot_eager": lambda work, isa: _compiled("aot_eager", work),
    "inductor": lambda work, isa: _compiled("inductor", work),
    "frozen": lambda work, isa: _compiled("inductor", work, freezing=True),
    "onnxruntime": _onnx_runtime,
    "fxmlir": lambda work, isa: _compiled("fxmlir", work, target_options={"isa": isa}),
}

# What holds PyTorch's kernels, and the code that Inductor generates, to an instruction set.
ENVIRONMENTS = {
    "native": {},
    "avx2": {
        "ATEN_CPU_CAPABILITY": "avx2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "TORCHINDUCTOR_CPP_MARCH": "x86-64-v3",
    },
}
NOT_HELD = (
    "ONNX Runtime has no switch for its instruction set, so it is not held. MKL, which does "
    "PyTorch's matrix products, obeys its switch only on Intel processors."
)
