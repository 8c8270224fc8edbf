"""Calls cuBLAS through ctypes, on NumPy arrays in managed memory. It needs none of its headers."""

import ctypes
import sys
import traceback

import numpy as np

runtime, blas, lt = (ctypes.CDLL(f"lib{name}.so.13") for name in ("cudart", "cublas", "cublasLt"))
generator = np.random.default_rng(16)
TYPES = {"S": np.float32, "D": np.float64, "C": np.complex64, "Z": np.complex128}
N, T, H = range(3)
LOWER, UPPER = LEFT, RIGHT = range(2)
R_32F, R_64F, R_16F, R_8I, C_32F, C_8I, R_32I, R_16BF = 0, 1, 2, 3, 4, 7, 10, 14
E4M3, E5M2, E2M1 = 28, 29, 33
COMPUTE_16F, COMPUTE_32F, COMPUTE_32I, COMPUTE_TF32 = 64, 68, 72, 77
NOT_INITIALIZED, INVALID_VALUE, EXECUTION_FAILED, NOT_SUPPORTED = 1, 7, 13, 15


def status(name, *args):
    """An array is passed by its address, as is a NumPy scalar, which then lies on the host."""
    library = lt if name.startswith("cublasLt") else blas if name.startswith("cublas") else runtime
    kept = [np.array(x) if isinstance(x, np.generic) else x for x in args]
    words = (x.ctypes.data if isinstance(x, np.ndarray) else x for x in kept)
    return getattr(library, name)(*map(ctypes.c_int64, words))


def call(name, *args):
    assert (found := status(name, *args)) == 0, f"{name} gave {found}"


def made(name, *args):
    call(name, result := np.zeros((), np.int64), *args)
    return int(result)


HANDLE = made("cublasCreate_v2")


def run(name, *args):
    call("cublas" + name, HANDLE, *args)
    call("cudaDeviceSynchronize")


def shared(values, dtype=None):
    """A copy in an allocation of exactly its size."""
    values = np.asarray(values, dtype)
    memory = (ctypes.c_char * values.nbytes).from_address(
        made("cudaMallocManaged", values.nbytes, 1)
    )
    (copy := np.ndarray(values.shape, values.dtype, memory))[...] = values
    return copy


def matrix(values, padding=0, dtype=None):
    """By columns, with NaNs between them; or a batch of such."""
    *batch, rows, columns = values.shape
    padded = np.full(
        (*batch, columns, rows + padding), np.nan if padding else 0, dtype or values.dtype
    )
    padded[..., :rows] = values.mT
    return shared(padded)[..., :rows].mT


def vector(values, step):
    """What to pass, and the elements in their order."""
    memory = shared(np.full(1 + (len(values) - 1) * abs(step), np.nan, values.dtype))
    memory[::step] = values
    return memory, memory[::step]


def listed(batch):
    return shared([each.ctypes.data for each in batch])


def random(dtype, *shape):
    values = generator.normal(size=shape) + 1j * generator.normal(size=shape)
    return (values if np.dtype(dtype).kind == "c" else values.real).astype(dtype)[()]


def integers(*shape, dtype=np.float32):
    """Their products and sums are exact in any type."""
    return generator.integers(-3, 4, shape).astype(dtype)


def under(operation, values):
    return [values, values.mT, values.mT.conj()][operation]


def times(a, b):
    """With no BLAS, and in double precision."""
    return (a[..., None] * b[..., None, :, :].astype(np.result_type(b, np.float64))).sum(-2)


def close(found, wanted):
    tolerance = 300 * np.finfo(np.asarray(found).dtype).eps
    np.testing.assert_allclose(found, wanted, tolerance, tolerance, equal_nan=False)


def same(found, wanted):
    np.testing.assert_array_equal(found, wanted)


def bfloats(values):
    """Of values that need no rounding."""
    return (np.asarray(values, np.float32).view(np.uint32) >> 16).astype(np.uint16)


def main(names):
    """Runs the functions whose names start with `case_`, and prints how each went."""
    for name in sys.argv[1:]:
        try:
            names[f"case_{name}"]()
            print(f"{name}: ok", flush=True)
        except Exception:
            print(f"{name}: failed", flush=True)
            traceback.print_exc()
