"""Compiles saxpy.cu to GPU machine code, lifts that to LLVM IR, and runs it on the CPU.

uv run python examples/saxpy.py
"""

import subprocess
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

import warplift

nvcc = Path(sysconfig.get_path("purelib"), "nvidia", "cu13", "bin", "nvcc")
source = Path(__file__).with_suffix(".cu")

with tempfile.TemporaryDirectory() as folder:
    cubin = Path(folder, "saxpy.cubin")
    subprocess.run([nvcc, "-arch=sm_90", "-cubin", source, "-o", cubin], check=True)
    kernel = warplift.load(cubin)["saxpy"]

print(kernel.llvm())
print("Recovered parameters:", ", ".join(param.type for param in kernel.params))

x, y = np.arange(1000, dtype=np.float32), np.ones(1000, np.float32)
kernel.launch(4, 256, 1000, 2.5, x, y)
np.testing.assert_array_equal(y, 2.5 * x + 1)
print("y =", y[:4], "... as NumPy has it")
