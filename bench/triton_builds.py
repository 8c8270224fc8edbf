"""Builds Triton's matmul and attention for Hopper and Blackwell, and checks them against NumPy.

It needs `pip install triton`, and no GPU. Each build runs from its cubin and from its PTX.
"""

import argparse
import fnmatch
import math
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import warplift
from bench import triton_kernels as kernels

_SWIZZLES = (0, 32, 64, 128)  # in bytes, by Triton's number
# For sm_90, Triton specialises warps only if the kernel makes its own descriptors.
_BEYOND_TRITON = {(f"{name}-descriptors-specialised", 90) for name in ("matmul", "attention")}


class Described(NamedTuple):
    """An array that goes as a tensor descriptor."""

    array: np.ndarray
    block: tuple[int, int]


class Case(NamedTuple):
    function: triton.JITFunction
    grid: tuple[int, int]
    args: list
    constants: dict
    options: dict
    out: np.ndarray
    expected: np.ndarray


def _random(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float16)


def matmul(maps: str = "", specialise: bool = False, **options: int) -> Case:
    """No size is a multiple of its tile's."""
    m, n, k, M, N, K = 304, 208, 336, 128 * options.get("num_ctas", 1), 128, 64
    a, b, c = _random(m, k), _random(k, n), np.zeros((m, n), np.float16)
    function, args = kernels.matmul_describing if maps else kernels.matmul, [a, b, c, m, n, k]
    constants = {"M": M, "N": N, "K": K} | ({"SPECIALISE": specialise} if maps else {})
    if maps == "host":
        function = kernels.matmul_described
        args = [Described(a, (M, K)), Described(b, (K, N)), Described(c, (M, N)), k]
    grid, expected = (-(-m // M), -(-n // N)), a.astype(float) @ b.astype(float)
    return Case(function, grid, args, constants, options, c, expected)


def attention(maps: str = "", specialise: bool = False, **options: int) -> Case:
    length, M, N, D = 384, 128, 64, 64
    q, k, v = _random(3, length, D)
    out, constants = np.zeros_like(q), {"M": M, "N": N, "D": D}
    function, arrays = kernels.attention, [q, k, v, out]
    if maps:
        function, constants["SPECIALISE"] = kernels.attention_describing, specialise
    if maps == "host":
        function = kernels.attention_described
        arrays = [Described(x, (rows, D)) for x, rows in zip(arrays, (M, N, N, M))]
    shares = np.tril(np.exp(q.astype(float) @ k.astype(float).T / math.sqrt(D)))
    expected = shares @ v / shares.sum(axis=1, keepdims=True)
    args = [*arrays, length, math.log2(math.e) / math.sqrt(D)]
    return Case(function, (length // M, 1), args, constants, options, out, expected)


CASES = {
    "matmul": lambda: matmul(),
    "matmul-clusters": lambda: matmul(num_ctas=2),
    "matmul-descriptors": lambda: matmul("host"),
    "matmul-descriptors-clusters": lambda: matmul("host", num_ctas=2),
    "matmul-descriptors-specialised": lambda: matmul("host", specialise=True),
    "matmul-device-descriptors": lambda: matmul("device"),
    "matmul-device-descriptors-specialised": lambda: matmul("device", specialise=True),
    "attention": lambda: attention(),
    "attention-descriptors": lambda: attention("host"),
    "attention-descriptors-specialised": lambda: attention("host", specialise=True),
    "attention-device-descriptors-specialised": lambda: attention("device", specialise=True),
    "attention-clusters": lambda: attention(num_ctas=2),
}


def _type_of(arg: object) -> str:
    if isinstance(arg, Described):
        return f"tensordesc<fp16[{', '.join(map(str, arg.block))}]>"
    return "*fp16" if isinstance(arg, np.ndarray) else "i32" if isinstance(arg, int) else "fp32"


def build(case: Case, arch: int):
    types = dict(zip(case.function.arg_names, map(_type_of, case.args)))
    aligned = (n for n, type in enumerate(types.values()) if type in ("*fp16", "i32"))
    hints = {(number,): [["tt.divisibility", 16]] for number in aligned}
    signature = types | dict.fromkeys(case.constants, "constexpr")
    source = ASTSource(case.function, signature, case.constants, hints)
    options = {"num_stages": 2} | case.options
    return triton.compile(source, GPUTarget("cuda", arch, 32), options)


def _arguments(case: Case, metadata, blocks: int) -> list:
    """As Triton's launcher passes them."""
    args, maps = [], iter(metadata.tensordesc_meta or ())
    for arg in case.args:
        if isinstance(arg, Described):
            facts, (rows, columns) = next(maps), arg.array.shape
            swizzle = _SWIZZLES[facts["swizzle"]]
            args.append(warplift.TensorMap(arg.array, facts["block_size"], swizzle=swizzle))
            args += [np.int32(rows), np.int32(columns), np.int64(columns), np.int64(1)]
        else:
            args.append({int: np.int32, float: np.float32}.get(type(arg), np.asarray)(arg))
    scratch = np.zeros(blocks * metadata.global_scratch_size + 128, np.uint8)
    return [*args, scratch[-scratch.ctypes.data % 128 :], None]


def run(case: Case, built, path: Path) -> str:
    metadata, started = built.metadata, time.perf_counter()
    grid = case.grid[0] * metadata.num_ctas, case.grid[1]
    case.out[...] = np.nan
    try:
        warplift.load(path)[metadata.name].launch(
            grid,
            32 * metadata.num_warps,
            *_arguments(case, metadata, math.prod(grid)),
            shared_bytes=metadata.shared,
            cluster=metadata.num_ctas if metadata.num_ctas > 1 else None,
            timeout=60,
        )
    except warplift.Error as error:
        return f"{type(error).__name__}: {error}"
    close = np.isclose(case.out, case.expected, rtol=2e-3, atol=2e-3)
    return (
        f"ok {time.perf_counter() - started:.1f} s"
        if close.all()
        else f"WRONG: {1 - close.mean():.1%}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-k", default="*", metavar="GLOB", help="the builds to run, as 'matmul*.90.cubin'")
    add("--keep", type=Path, metavar="DIR", help="write the cubins and the PTX there")
    options, outcomes = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as temporary:
        for name, arch, level in (
            (name, arch, level)
            for name in CASES
            for arch in (90, 100, 120)
            for level in ("cubin", "ptx")
        ):
            path = Path(options.keep or temporary, f"{name}.{arch}.{level}")
            if fnmatch.fnmatch(path.name, options.k) and (name, arch) not in _BEYOND_TRITON:
                code = (built := build(case := CASES[name](), arch)).asm[level]
                path.write_bytes(code if level == "cubin" else code.encode())
                outcomes.append(run(case, built, path))
                print(f"{path.name:44} {outcomes[-1]}", flush=True)
    passed = sum(outcome.startswith("ok") for outcome in outcomes)
    print(f"{passed} of {len(outcomes)} match NumPy")
    return passed < len(outcomes)


if __name__ == "__main__":
    sys.exit(main())
