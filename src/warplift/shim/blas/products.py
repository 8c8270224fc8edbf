"""Matrix products: the types that they may have, and their arithmetic."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from warplift.shim.blas.elements import BF16, C8, C32, C64, F16, F32, F64, I8, I32, Array, Element
from warplift.shim.blas.operands import Operand, Values
from warplift.shim.headers import api
from warplift.shim.status import CudaError, NotSupported

# By the type of the sums: the types of the factors, each with those that the result may have.
_TYPES: dict[Element, dict[Element, tuple[Element, ...]]] = {
    F16: {F16: (F16,)},
    F32: {F16: (F16, F32), BF16: (BF16, F32), F32: (F32,), I8: (F32,)},
    C32: {C8: (C32,), C32: (C32,)},
    F64: {F64: (F64,)},
    C64: {C64: (C64,)},
    I32: {I8: (I32,)},
}
# Each faster or emulated form allows, and never demands, less precision than the plain one.
_COMPUTE_TYPES = {
    number: {"16F": F16, "32F": F32, "64F": F64, "32I": I32}[name.split("_")[2]]
    for name, number in api("cublas13").enums["cublasComputeType_t"].items()
}
_LEAST_SHARED = 1 << 25  # multiplications; fewer are not worth waking a thread for
_LEAST_COLUMNS, _MOST_PIECES = 128, 16


def sum_type(compute_type: int, result: Element) -> Element:
    if not (real := _COMPUTE_TYPES.get(compute_type)):
        raise CudaError(why=f"{compute_type} is no cublasComputeType_t")
    return {F32: C32, F64: C64}.get(real, real) if result.is_complex else real


def check_types(sums: Element, a: Element, b: Element, result: Element) -> None:
    if a != b or result not in _TYPES[sums].get(a, ()):
        raise unsupported_types(sums, a, b, result)


def unsupported_types(sums: Element, a: Element, b: Element, result: Element) -> NotSupported:
    factors = f"CUDA_{a.name} and CUDA_{b.name}"
    return NotSupported(f"a product of {factors}, summed in {sums.name[2:]}, as CUDA_{result.name}")


def combine(alpha: Values, term: Callable[[], Array], beta: Values, c: Operand) -> Array:
    """alpha × term + beta × C. As in BLAS, what a zero multiplies is not even read."""
    first, second = _scaled(alpha.load(), term), _scaled(beta.load(), c.load)
    if first is None:
        return np.zeros(c.shape, c.element.wide) if second is None else second
    return first if second is None else first + second


def _scaled(factor: Array, term: Callable[[], Array]) -> Array | None:
    if factor.size > 1:
        return np.where(factor == 0, 0, factor * term()) if factor.any() else None
    value = factor.item()
    return None if value == 0 else term() if value == 1 else factor * term()


def product(a: Array, b: Array, sums: Element | None = None) -> Array:
    """Of two batches. Like cuBLAS's matrices, the result lies by columns."""
    if sums == I32:  # doubles hold these sums exactly, and NumPy has no BLAS for integers
        return product(a.astype(np.float64), b.astype(np.float64)).astype(np.int64).astype(np.int32)
    left, right = b.mT, a.mT
    count, (columns, depth), rows = max(len(a), len(b)), left.shape[1:], right.shape[2]
    # The pieces do not depend on the number of cores, so neither do the sums.
    pieces = min(count * columns * depth * rows // _LEAST_SHARED, _MOST_PIECES)
    if pieces < 2:
        return np.matrix_transpose(left @ right)
    result = np.empty((count, columns, rows), np.result_type(a, b))
    if len(a) == len(b) >= pieces:
        parts = [np.array_split(each, pieces) for each in (left, right, result)]
    elif columns >= rows:
        pieces = max(min(pieces, columns // _LEAST_COLUMNS), 1)
        parts = [
            np.array_split(left, pieces, 1),
            [right] * pieces,
            np.array_split(result, pieces, 1),
        ]
    else:
        pieces = max(min(pieces, rows // _LEAST_COLUMNS), 1)
        parts = [
            [left] * pieces,
            np.array_split(right, pieces, 2),
            np.array_split(result, pieces, 2),
        ]
    list(_workers().map(_multiply, *parts))
    return result.mT


def _multiply(left: Array, right: Array, result: Array) -> None:
    with np.errstate(all="ignore"):
        np.matmul(left, right, out=result)


@cache
def _workers() -> ThreadPoolExecutor:
    """The helper starts NumPy's BLAS with no threads of its own."""
    return ThreadPoolExecutor(len(os.sched_getaffinity(0)))
