"""The machine's peak of f32 multiply-adds."""

import ctypes
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_ARCHITECTURES = {"native": "native", "avx2": "x86-64-v3"}
_ROUNDS, _ATTEMPTS = 10_000_000, 15


def flops_per_second(threads: int, isa: str) -> float:
    """The best of several attempts."""
    flags = ["-std=c23", "-O2", "-ffp-contract=fast", f"-march={_ARCHITECTURES[isa]}"]
    source = Path(__file__).with_name("fma_peak.c")
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/peak.so"
        subprocess.run(["cc", *flags, "-shared", "-fPIC", source, "-o", library], check=True)
        loop = ctypes.CDLL(library).multiplyAdd
    loop.argtypes, loop.restype = [ctypes.c_int64], ctypes.c_int64
    rates = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(_ATTEMPTS):
            start = time.perf_counter()
            done = sum(pool.map(loop, [_ROUNDS] * threads))
            rates.append(done / (time.perf_counter() - start))
    return max(rates)
