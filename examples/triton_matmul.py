"""Compile a Triton matmul for an A100, and run its machine code on this CPU.

    uv run --with triton python examples/triton_matmul.py

Neither step needs a GPU or PyTorch. warplift sees only the cubin.
"""

import tempfile
from pathlib import Path

import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

import warplift

TILE, DEPTH = 64, 32


@triton.jit
def matmul(a, b, c, m, n, k, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, DEPTH):
        steps = start + tl.arange(0, DEPTH)
        across, down = steps[None, :], steps[:, None]
        left = tl.load(a + rows * k + across, (rows < m) & (across < k), 0.0)
        right = tl.load(b + down * n + columns, (down < k) & (columns < n), 0.0)
        total = tl.dot(left, right, total)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


source = triton.compiler.ASTSource(
    matmul,
    signature={"a": "*fp16", "b": "*fp16", "c": "*fp32", "m": "i32", "n": "i32", "k": "i32"},
    constexprs={"TILE": TILE, "DEPTH": DEPTH},
    # With addresses and sizes that are multiples of 16, Triton pipelines its loads with cp.async.
    attrs={(index,): [["tt.divisibility", 16]] for index in range(6)},
)
compiled = triton.compile(source, GPUTarget("cuda", 80, 32), {"enable_fp_fusion": True})

m, n, k = 208, 144, 176
rng = np.random.default_rng(0)
a = rng.standard_normal((m, k)).astype(np.float16)
b = rng.standard_normal((k, n)).astype(np.float16)
c = np.zeros((m, n), np.float32)

with tempfile.TemporaryDirectory() as folder:
    cubin = Path(folder, "matmul.cubin")
    cubin.write_bytes(compiled.asm["cubin"])
    kernel = warplift.load(cubin)["matmul"]
    print(kernel, [str(param.type) for param in kernel.params])
    scratch = [0] * (len(kernel.params) - 6)  # Triton adds pointers that this kernel never uses
    grid, block = (triton.cdiv(m, TILE), triton.cdiv(n, TILE)), 32 * compiled.metadata.num_warps
    kernel.launch(grid, block, a, b, c, m, n, k, *scratch, shared_bytes=compiled.metadata.shared)

expected = a.astype(np.float64) @ b.astype(np.float64)
np.testing.assert_allclose(c, expected, atol=1e-3)
print(f"{m} x {n} x {k} agrees with NumPy to {abs(c - expected).max():.1e}")
