"""Writes the files that the manual's examples use into the current folder.

uv run python examples/make_inputs.py
"""

import subprocess
import sysconfig
from pathlib import Path

import numpy as np

nvcc = Path(sysconfig.get_path("purelib"), "nvidia", "cu13", "bin", "nvcc")
source = Path(__file__).with_name("saxpy.cu")

BUILDS = {
    "saxpy.cubin": ["-cubin", "-arch=sm_90"],
    "saxpy.ptx": ["-ptx", "-arch=sm_90"],
    "saxpy.fatbin": [
        "-fatbin",
        "-gencode=arch=compute_75,code=sm_75",
        "-gencode=arch=compute_90,code=[sm_90,compute_90]",
    ],
}
for name, flags in BUILDS.items():
    subprocess.run([nvcc, *flags, source, "-o", name], check=True)

np.save("x.npy", np.arange(1000, dtype=np.float32))
np.save("y.npy", np.ones(1000, np.float32))
print("Wrote", *BUILDS, "x.npy y.npy")
