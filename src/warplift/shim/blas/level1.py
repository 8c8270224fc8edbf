"""BLAS's level 1: routines on vectors."""

from __future__ import annotations

import math

import numpy as np

from warplift.shim.blas.call import Call, routine
from warplift.shim.blas.elements import BF16, C32, C64, F16, F32, F64, Array, element_of
from warplift.shim.blas.operands import Operand
from warplift.shim.status import NotSupported

# The types that may go with each type of vector.
_COMPANIONS = {x: (x, F32) for x in (F16, BF16, F32, C32)} | {x: (x, F64) for x in (F64, C64)}
# The flags of a modified rotation: which of its matrix's elements are given.
_WHOLE, _OFF_DIAGONAL, _DIAGONAL, _IDENTITY = -1, 0, 1, -2
_GIVEN = {_WHOLE: [1, 2, 3, 4], _OFF_DIAGONAL: [2, 3], _DIAGONAL: [1, 4], _IDENTITY: []}
_GAMMA = 4096.0  # its scales are kept within a factor of this, squared, of 1


def _check_types(call: Call) -> None:
    """Those of an `Ex` form are floats of one precision, and none is more complex than x."""
    given = {x: element_of(call.arguments[x]) for x in call.arguments if x.endswith("type")}
    for name, each in given.items():
        first = given.get("xtype") or next(iter(given.values()))
        is_fitting = each in _COMPANIONS.get(first, ()) and (name != "ytype" or each == first)
        if name == "resulttype" and call.has("y"):
            is_fitting &= each.is_complex == first.is_complex
        if not is_fitting:
            types = ", ".join(f"CUDA_{x.name}" for x in given.values())
            raise NotSupported(f"{call.function.symbol} with {types}")


def _pair(call: Call) -> tuple[Operand, Operand]:
    _check_types(call)
    return call.vector("x", max(call.n, 0)), call.vector("y", max(call.n, 0))


def _single(call: Call) -> Operand:
    """It is empty unless its increment is positive."""
    _check_types(call)
    return call.vector("x", max(call.n, 0) if call.incx > 0 else 0)


def magnitudes(values: Array) -> Array:
    """As BLAS compares and adds them."""
    return np.abs(values.real) + np.abs(values.imag) if values.dtype.kind == "c" else np.abs(values)


@routine("copy swap")
def move(call: Call) -> None:
    (x, y), swaps = _pair(call), call.function.routine == "swap"

    def work() -> None:
        source, target = x.view("write" if swaps else "read"), y.view("write")
        kept = target.copy()
        target[...] = source
        if swaps:
            source[...] = kept

    call.enqueue(work)


@routine("scal")
def scale(call: Call) -> None:
    x, (alpha,) = _single(call), call.scalars("alpha")
    call.enqueue(lambda: x.store(alpha.load() * x.load()))


@routine("axpy")
def add_multiple(call: Call) -> None:
    (x, y), (alpha,) = _pair(call), call.scalars("alpha")
    call.enqueue(lambda: alpha.load().any() and y.store(alpha.load() * x.load() + y.load()))


@routine("dot dotu dotc")
def dot(call: Call) -> None:
    (x, y), (result,) = _pair(call), call.results("result")
    conjugates = call.function.routine == "dotc"

    def work() -> None:  # NumPy adds in pairs, whose error grows like that of a GPU's tree
        result.store(np.sum((x.load().conj() if conjugates else x.load()) * y.load()))

    call.enqueue(work)


@routine("asum")
def absolute_sum(call: Call) -> None:
    x, (result,) = _single(call), call.results("result")
    call.enqueue(lambda: result.store(magnitudes(x.load()).sum()))


@routine("nrm2")
def norm(call: Call) -> None:
    x, (result,) = _single(call), call.results("result")

    def work() -> None:
        sizes = np.abs(x.load())
        _, exponent = np.frexp(sizes.max(initial=0))  # scaled, so that no square overflows
        result.store(np.ldexp(np.sqrt(np.square(np.ldexp(sizes, -exponent)).sum()), exponent))

    call.enqueue(work)


@routine("amax amin")
def find_extreme(call: Call) -> None:
    """The first of them, counting from 1."""
    x, (result,) = _single(call), call.results("result")
    find = np.argmax if call.function.routine == "amax" else np.argmin
    call.enqueue(lambda: result.store(np.array(x.shape[1] and find(magnitudes(x.load())) + 1)))


def _transform(x: Operand, y: Operand, *matrix: Array | float) -> None:
    """The matrix is given by rows."""
    first, second = x.load(), y.load()
    values = matrix[0] * first + matrix[1] * second, matrix[2] * first + matrix[3] * second
    x.store(values[0])
    y.store(values[1])


@routine("rot")
def rotate(call: Call) -> None:
    (x, y), (c, s) = _pair(call), call.scalars("c s")

    def work() -> None:
        cosine, sine = c.load().real, s.load()
        _transform(x, y, cosine, sine, -sine.conj(), cosine)

    call.enqueue(work)


@routine("rotm")
def rotate_modified(call: Call) -> None:
    (x, y), (param,) = _pair(call), call.scalars("param", length=5)

    def work() -> None:
        flag, h11, h21, h12, h22 = param.load().ravel()
        if flag == _OFF_DIAGONAL:
            h11 = h22 = 1.0
        elif flag > 0:
            h12, h21 = 1.0, -1.0
        if flag != _IDENTITY:
            _transform(x, y, h11, h12, h21, h22)

    call.enqueue(work)


@routine("rotg")
def make_rotation(call: Call) -> None:
    _check_types(call)
    operands = call.results("a b c s")

    def work() -> None:
        a, b = (each.load().item() for each in operands[:2])
        found = _complex_rotation(a, b) if operands[0].element.is_complex else _real_rotation(a, b)
        for each, value in zip(operands, found):
            each.store(np.array(value))

    call.enqueue(work)


def _real_rotation(a: float, b: float) -> tuple[float, ...]:
    """r, then the z from which the rotation can be recovered, its cosine and its sine."""
    if b == 0:
        return a, 0, 1, 0
    r = math.copysign(math.hypot(a, b), a if abs(a) > abs(b) else b)
    cosine, sine = a / r, b / r
    return r, sine if abs(a) > abs(b) else 1 / cosine if cosine else 1, cosine, sine


def _complex_rotation(a: complex, b: complex) -> tuple[complex, ...]:
    if a == 0:
        return b, b, 0, 1
    size = math.hypot(a.real, a.imag)
    length, phase = math.hypot(size, b.real, b.imag), a / size
    return phase * length, b, size / length, phase * b.conjugate() / length


@routine("rotmg")
def make_modified_rotation(call: Call) -> None:
    _check_types(call)
    changed, (y1,) = call.results("d1 d2 x1"), call.scalars("y1")
    (param,) = call.results("param", 5)

    def work() -> None:
        d1, d2, x, y = (each.load().astype(np.float64).ravel()[0] for each in (*changed, y1))
        flag, matrix, values = _modified_rotation(d1, d2, x, y)
        kept = param.load().ravel().copy()
        kept[0], kept[_GIVEN[flag]] = flag, np.append(0, matrix.T)[_GIVEN[flag]]
        param.store(kept[:, None])
        for each, value in zip(changed, values):
            each.store(np.array(value))

    call.enqueue(work)


def _modified_rotation(d1: float, d2: float, x: float, y: float) -> tuple[int, Array, list[float]]:
    """Lawson, Hanson, Kincaid and Krogh's: its flag, its matrix, and the new d1, d2 and x."""
    impossible = _WHOLE, np.zeros((2, 2)), [0.0, 0.0, 0.0]
    if d1 < 0:
        return impossible
    if d2 * y == 0:
        return _IDENTITY, np.eye(2), [d1, d2, x]
    if abs(d1 * x * x) > abs(d2 * y * y):
        flag, matrix = _OFF_DIAGONAL, np.array([[1, d2 * y / (d1 * x)], [-y / x, 1]])
    elif d2 < 0:
        return impossible
    else:
        flag, matrix = _DIAGONAL, np.array([[d1 * x / (d2 * y), 1], [-1, x / y]])
        d1, d2, x = d2, d1, y
    if (determinant := matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0]) <= 0:
        return impossible
    scales, x = [d1 / determinant, d2 / determinant], x * determinant
    for row in range(2):
        while 0 < (size := abs(scales[row])) < math.inf and not _GAMMA**-2 < size < _GAMMA**2:
            factor = _GAMMA if size > 1 else 1 / _GAMMA
            flag, scales[row], matrix[row] = _WHOLE, scales[row] / factor**2, matrix[row] * factor
            x *= factor if row == 0 else 1
    return flag, matrix, [*scales, x]
