"""Run one of cuBLAS's tensor-core GEMM kernels on this CPU, straight from NVIDIA's library.

    uv run --with nvidia-cublas==13.11.0.59 python examples/cublas_gemm.py

No GPU or driver is needed. Compiling the kernel's 5,800 instructions takes several seconds.

The kernel computes D = alpha * A * B + beta * C for groups of half-precision matrices. Its one
parameter is an undocumented struct. `kernel.params` shows the types of the fields, and their
meanings were read from `warplift lift`. Another version of cuBLAS may have moved them.
"""

from importlib.metadata import distribution

import numpy as np

import warplift

library = distribution("nvidia-cublas").locate_file("nvidia/cu13/lib/libcublas.so.13")
name = "Kernel2I65cutlass_80_tensorop_f16_s16816gemm_f16_grouped_128x64_64x3_align8"
kernel = warplift.load(library, arch="sm_90")[f"_ZN7cutlass7{name}EEvNT_6ParamsE"]
(struct,) = kernel.params
print(kernel, struct.type, sep="\n")

m, n, k = 200, 136, 104  # rows must be multiples of 8 elements long
alpha, beta = 0.5, -2.0
rng = np.random.default_rng(0)
a, b, c = (rng.standard_normal(shape).astype(np.float16) for shape in [(m, k), (k, n), (m, n)])
d = np.zeros_like(c)

# Nearly every field points to an array, with an entry for each group or for each matrix in one.
arrays = {
    0x18: np.float32([alpha]),
    0x20: np.float32([beta]),
    0x38: np.uint64([a.ctypes.data]),
    0x40: np.uint64([b.ctypes.data]),
    0x48: np.uint64([c.ctypes.data]),
    0x50: np.uint64([d.ctypes.data]),
    0x58: np.int64([k]),  # the length of a row of A, then of B, C and D
    0x60: np.int64([n]),
    0x68: np.int64([n]),
    0x70: np.int64([n]),
    0x78: np.int32([m]),
    0x80: np.int32([n]),
    0x88: np.int32([k]),
    0x98: np.int32([1]),  # the products in the group
    0xC8: np.int32([1]),  # A is stored by rows
    0xD0: np.int32([1]),  # and so is B
}
fields = np.zeros(struct.size // 8, np.uint64)
for offset, array in arrays.items():
    fields[offset // 8] = array.ctypes.data
fields[0x90 // 8] = 1  # the number of groups

kernel.launch(
    4,  # any number of blocks will do: they share out the tiles
    128,
    np.void(fields.tobytes()),
    shared_bytes=3 * (128 + 64) * 64 * 2,  # three stages of a tile of A and of B, as its name says
    reachable=[a, b, c, d, *arrays.values()],
)

expected = alpha * a.astype(np.float64) @ b.astype(np.float64) + beta * c.astype(np.float64)
np.testing.assert_allclose(d, expected, rtol=2**-10, atol=1e-4)  # the last bit of a half
print(f"{m} x {n} x {k} agrees with NumPy to {abs(d - expected).max():.1e}")
