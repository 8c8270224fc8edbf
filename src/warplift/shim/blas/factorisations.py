"""cuBLAS's batched routines from LAPACK: LU and QR, and what they solve."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from warplift.shim.blas.call import BadArgument, Call, routine
from warplift.shim.blas.elements import I32, Array
from warplift.shim.blas.level1 import magnitudes
from warplift.shim.blas.level3 import solve_triangular
from warplift.shim.blas.operands import PLAIN, Fault, Operand, dense
from warplift.shim.status import NotSupported

_LARGEST_INVERTED = 32  # by `matinvBatched`


def _integers(call: Call, name: str, length: int = 1) -> Operand | None:
    """So many for each problem, on the device. None for a null pointer."""
    address, layout = call.arguments[name], dense(length, call.count)
    return Operand(call.caller.driver, name, I32, address, *layout) if address else None


@contextmanager
def _reporting(call: Call) -> Iterator[None]:
    """`info`, on the host, gets 0, or the negated position of a parameter that is at fault."""
    try:
        yield
    except BadArgument as error:
        call.pointer("info").set_if_given(-list(call.arguments).index(error.parameter))
        raise
    call.pointer("info").set(0)


def _first_zero(factors: Array) -> Array:
    """On each diagonal, counting from 1; or 0."""
    is_zero = np.diagonal(factors, axis1=1, axis2=2) == 0
    return np.expand_dims(np.pad(is_zero, [(0, 0), (1, 0)]).argmax(1), (1, 2))


def _swap_rows(matrices: Array, row: int, others: Array) -> None:
    each = np.arange(len(matrices))
    matrices[each, row], matrices[each, others] = matrices[each, others], matrices[each, row]


def _factor_lu(given: Array, pivots_rows: bool) -> tuple[Array, Array]:
    """L and U in one matrix, and the row that each was exchanged with, counting from 1."""
    a = np.array(given, order="C")
    pivots = np.zeros((*a.shape[:2], 1), np.int64)
    for k in range(a.shape[1]):
        if pivots_rows:
            _swap_rows(a, k, best := k + np.argmax(magnitudes(a[:, k:, k]), axis=1))
            pivots[:, k, 0] = best + 1
        a[:, k + 1 :, k] /= np.where(a[:, k, k] == 0, 1, a[:, k, k])[:, None]
        a[:, k + 1 :, k + 1 :] -= a[:, k + 1 :, k, None] * a[:, None, k, k + 1 :]
    return a, pivots


def _solve_lu(factors: Array, pivots: Array | None, given: Array, is_plain: bool = True) -> Array:
    """Unless it is plain, the factors have been transposed."""
    x, order = given.copy(), factors.shape[1]
    if pivots is not None and ((pivots < 1) | (pivots > order)).any():
        raise Fault(f"a pivot is not a row from 1 to {order}")
    exchanges = [] if pivots is None else [(k, pivots[:, k, 0] - 1) for k in range(order)]
    for exchange in exchanges if is_plain else ():
        _swap_rows(x, *exchange)
    x = solve_triangular(factors, solve_triangular(factors, x, True, is_plain), False, not is_plain)
    for exchange in () if is_plain else reversed(exchanges):
        _swap_rows(x, *exchange)
    return x


@routine("getrf")
def factor_lu(call: Call) -> None:
    n = call.at_least("n", 0)
    a, pivots, info = call.matrix("a", n, n), _integers(call, "p", n), _integers(call, "info")

    def work() -> None:
        factors, rows = _factor_lu(a.load(), pivots is not None)
        a.store(factors)
        if pivots:
            pivots.store(rows)
        if info:
            info.store(_first_zero(factors))

    call.enqueue(work)


@routine("getrs")
def solve_lu(call: Call) -> None:
    with _reporting(call):
        operation, (n, columns) = call.choice("trans"), call.sizes("n nrhs")
        a, b = call.matrix("a", n, n, operation), call.matrix("b", n, columns)
        pivots, is_plain = _integers(call, "devipiv", n), operation == PLAIN
    call.enqueue(
        lambda: b.store(_solve_lu(a.load(), pivots.load() if pivots else None, b.load(), is_plain))
    )


@routine("getri matinv")
def invert(call: Call) -> None:
    n, is_factored = call.at_least("n", 0), call.has("p")
    call.require(is_factored or n <= _LARGEST_INVERTED, f"n must be at most {_LARGEST_INVERTED}")
    a, result = call.matrix("a", n, n), call.matrix("c" if is_factored else "ainv", n, n)
    given, info = _integers(call, "p", n) if is_factored else None, _integers(call, "info")

    def work() -> None:
        factors, pivots = a.load(), given.load() if given else None
        if not is_factored:
            factors, pivots = _factor_lu(factors, True)
        if info:
            info.store(_first_zero(factors))
        identities = np.broadcast_to(np.eye(n, dtype=factors.dtype), factors.shape)
        result.store(_solve_lu(factors, pivots, identities))

    call.enqueue(work)


def _factor_qr(a: Array) -> tuple[Array, Array]:
    """R with the reflectors' vectors below it, and their factors, as LAPACK has them."""
    transposed, factors = np.linalg.qr(a, mode="raw")
    return transposed.mT, factors[..., None]


@routine("geqrf")
def factor_qr(call: Call) -> None:
    with _reporting(call):
        m, n = call.sizes("m n")
        a, tau = call.matrix("a", m, n), call.vector("tau", min(m, n))

    def work() -> None:
        if 0 not in a.shape:
            for operand, values in zip((a, tau), _factor_qr(a.load())):
                operand.store(values)

    call.enqueue(work)


@routine("gels")
def least_squares(call: Call) -> None:
    with _reporting(call):
        operation, (m, n, columns) = call.choice("trans"), call.sizes("m n nrhs")
        a, c = call.matrix("a", m, n), call.matrix("c", m, columns)
        info = _integers(call, "devinfoarray")
    if operation != PLAIN or m < n:  # nor does cuBLAS have these
        raise NotSupported(f"{call.function.symbol} of a transposed or wide matrix")

    def work() -> None:
        if 0 in a.shape:
            return
        (factors, tau), x = _factor_qr(a.load()), c.load().copy()
        for k in range(n):
            (vector := factors[:, k:, k, None].copy())[:, 0] = 1
            x[:, k:] -= tau[:, k, None].conj() * vector * (vector.conj().mT @ x[:, k:])
        x[:, :n] = solve_triangular(factors[:, :n], x[:, :n], False)
        a.store(factors)
        c.store(x)
        if info:
            info.store(_first_zero(factors))

    call.enqueue(work)
