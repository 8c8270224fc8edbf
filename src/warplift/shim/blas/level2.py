"""BLAS's level 2: a matrix and vectors.

A matrix with a structure is taken a column at a time. So one loop serves the full, banded and
packed forms, and touches only the elements that they hold.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from warplift.shim.blas.call import Call, routine
from warplift.shim.blas.elements import Array
from warplift.shim.blas.level3 import LOWER, updating
from warplift.shim.blas.operands import CONJUGATED, PLAIN, Operand
from warplift.shim.blas.products import product


class Column(NamedTuple):
    number: int
    rows: slice
    values: Array  # the memory itself

    @property
    def diagonal(self) -> int:
        """Its place among the values."""
        return int(self.number - self.rows.start)

    def beside_diagonal(self) -> tuple[slice, Array]:
        """The other rows and values, in a triangle."""
        if self.diagonal:
            return slice(self.rows.start, self.number), self.values[:-1]
        return slice(self.number + 1, self.rows.stop), self.values[1:]


class Band(NamedTuple):
    """The diagonals of a matrix that are stored. A triangle is a band too."""

    operand: Operand
    form: str  # "b" if it lies by diagonals, "p" if its columns are packed; else they are whole
    rows: int
    columns: int
    below: int
    above: int

    def each_column(self, verb: str = "read") -> Iterator[Column]:
        memory, packed = self.operand.view(verb), 0
        for number in range(min(self.columns, self.rows + self.above)):
            first, end = max(number - self.above, 0), min(number + self.below + 1, self.rows)
            if self.form == "p":
                values = memory[packed : (packed := packed + end - first), 0]
            else:
                shift = self.above - number if self.form == "b" else 0
                values = memory[first + shift : end + shift, number]
            yield Column(number, slice(first, end), values)


def _triangle(call: Call, form: str) -> Band:
    n = call.at_least("n", 0)
    width = call.at_least("k", 0) if form == "b" else n
    if form == "p":
        operand = call.vector("ap", n * (n + 1) // 2)
    else:
        operand = call.matrix("a", width + 1 if form == "b" else n, n)
    sides = (width, 0) if call.choice("uplo") == LOWER else (0, width)
    return Band(operand, form, n, n, *sides)


def _structured(call: Call) -> Band:
    """A routine's second letter tells the form."""
    return _triangle(call, call.function.routine[1])


def _vector(call: Call, name: str, length: int) -> Operand:
    call.require(call.arguments[f"inc{name}"], f"inc{name} cannot be 0")
    return call.vector(name, length)


@routine("gemv gbmv")
def general_product(call: Call) -> None:
    (m, n), operation = call.sizes("m n"), call.choice("trans")
    rows, depth = (m, n) if operation == PLAIN else (n, m)
    x, y = _vector(call, "x", depth), _vector(call, "y", rows if depth else 0)
    alpha, beta = call.scalars("alpha beta")
    if call.has("kl"):
        below, above = call.sizes("kl ku")
        band = Band(call.matrix("a", below + above + 1, n), "b", m, n, below, above)
        call.enqueue(updating(y, alpha, lambda: _band_product(band, operation, x), beta))
    else:
        a = call.matrix("a", rows, depth, operation)
        call.enqueue(updating(y, alpha, lambda: product(a.load(), x.load().copy()), beta))


def _band_product(band: Band, operation: int, vector: Operand) -> Array:
    x = vector.view()[:, 0]
    y = np.zeros(band.rows if operation == PLAIN else band.columns, x.dtype)
    for number, rows, values in band.each_column():
        if operation == PLAIN:
            y[rows] += values * x[number]
        else:
            y[number] = (values.conj() if operation == CONJUGATED else values) @ x[rows]
    return y[:, None]


@routine("symv hemv sbmv hbmv spmv hpmv")
def symmetric_product(call: Call) -> None:
    band, is_hermitian = _structured(call), call.function.routine[0] == "h"
    given, result = _vector(call, "x", band.rows), _vector(call, "y", band.rows)

    def term() -> Array:
        y = np.zeros_like(x := given.view()[:, 0])
        for column in band.each_column():
            (rows, values), middle = column.beside_diagonal(), column.values[column.diagonal]
            y[rows] += values * x[column.number]
            mirrored, middle = (values.conj(), middle.real) if is_hermitian else (values, middle)
            y[column.number] += mirrored @ x[rows] + middle * x[column.number]
        return y[:, None]

    alpha, beta = call.scalars("alpha beta")
    call.enqueue(updating(result, alpha, term, beta))


@routine("trmv tbmv tpmv trsv tbsv tpsv")
def triangular(call: Call) -> None:
    band, operation, is_unit = _structured(call), call.choice("trans"), call.choice("diag")
    vector, solves = _vector(call, "x", band.rows), call.function.routine.endswith("sv")
    # It works in place, so a product must use an element before it changes, and a solution after.
    goes_forward = ((call.uplo == LOWER) == (operation == PLAIN)) == solves

    def work() -> None:
        x, columns = vector.view("write")[:, 0], list(band.each_column())
        for column in columns if goes_forward else reversed(columns):
            if operation == CONJUGATED:
                column = column._replace(values=column.values.conj())
            (rows, values), at = column.beside_diagonal(), column.number
            middle = 1 if is_unit else column.values[column.diagonal]
            if operation != PLAIN:
                rest = values @ x[rows]
                x[at] = (x[at] - rest) / middle if solves else x[at] * middle + rest
            elif solves:
                x[at] /= middle
                x[rows] -= values * x[at]
            else:
                x[rows] += values * x[at]
                x[at] *= middle

    call.enqueue(work)


@routine("ger geru gerc")
def outer_product(call: Call) -> None:
    (m, n), conjugates = call.sizes("m n"), call.function.routine == "gerc"
    a, x, y = call.matrix("a", m, n), _vector(call, "x", m), _vector(call, "y", n)
    (alpha,) = call.scalars("alpha")

    def work() -> None:
        if 0 not in a.shape and (factor := alpha.load()).any():
            row = factor * (y.load().conj() if conjugates else y.load())
            a.store(a.load() + (row * x.load().mT).mT)

    call.enqueue(work)


@routine("syr her spr hpr syr2 her2 spr2 hpr2")
def rank_update(call: Call) -> None:
    band, is_double = _structured(call), call.has("y")
    is_hermitian = call.function.routine[0] == "h"
    first, (alpha,) = _vector(call, "x", band.rows), call.scalars("alpha")
    second = _vector(call, "y", band.rows) if is_double else first
    mirrored = np.conj if is_hermitian else np.asarray

    def work() -> None:
        if not (factor := alpha.load()[0, 0, 0]):
            return
        x, y = factor * first.view()[:, 0], second.view()[:, 0]
        for column in band.each_column("write"):
            number, rows, values = column
            values += x[rows] * mirrored(y[number])
            if is_double:
                values += y[rows] * mirrored(x[number])
            if is_hermitian:
                values.imag[column.diagonal] = 0

    call.enqueue(work)


@routine("tpttr trttp")
def repack(call: Call) -> None:
    source, target = (_triangle(call, form) for form in call.function.routine[1::3])

    def work() -> None:
        for given, wanted in zip(source.each_column(), target.each_column("write")):
            wanted.values[:] = given.values

    call.enqueue(work)
