"""BLAS's level 3, and cuBLAS's other routines on whole matrices."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from warplift.shim.blas.call import Call, Work, routine
from warplift.shim.blas.elements import C32, Array, Element
from warplift.shim.blas.operands import CONJUGATED, PLAIN, TRANSPOSED, Operand, Values
from warplift.shim.blas.products import check_types, combine, product, sum_type

LOWER = LEFT = 0  # as in `cublasFillMode_t` and `cublasSideMode_t`
_PANEL = 64  # rows of a triangular system that are solved between two products


def _sums(call: Call) -> Element:
    """The type in which a product is summed, which alpha and beta have too."""
    a, c = call.element("a"), call.element("c")
    sums = sum_type(call.computetype, c) if call.has("computetype") else call.element("alpha")
    check_types(sums, a, call.element("b"), c)
    return sums


def _gemm(call: Call, sums: Element, alpha: Values, beta: Values) -> Work:
    m, n, k = call.sizes("m n k")
    a, b = (
        call.matrix("a", m, k, call.choice("transa")),
        call.matrix("b", k, n, call.choice("transb")),
    )
    return updating(call.matrix("c", m, n), alpha, lambda: product(a.load(), b.load(), sums), beta)


def updating(c: Operand, alpha: Values, term: Callable[[], Array], beta: Values) -> Work:
    """C = alpha × term + beta × C."""
    return lambda: 0 in c.shape or c.store(combine(alpha, term, beta, c))


@routine("gemm gemm3m")
def gemm(call: Call) -> None:
    sums = _sums(call)
    call.enqueue(_gemm(call, sums, *call.scalars("alpha beta", sums)))


@routine("gemmgrouped")
def gemm_groups(call: Call) -> None:
    """Each group is a batch. All but the matrices' addresses are in arrays on the host."""
    count, types = call.at_least("group_count", 0), call.function.types
    names = ["transa", "transb", "m", "n", "k", "lda", "ldb", "ldc"]
    columns = {name: call.pointer(f"{name}_array").read(count) for name in names}
    columns["batchcount"] = call.pointer("group_size").read(count)
    function = call.function._replace(types=types | {"alpha": types["alpha_array"]})
    sums, done, steps = _sums(Call(call.caller, function, call.arguments)), 0, []
    for index in range(count):
        given = call.arguments | {name: column[index] for name, column in columns.items()}
        given |= {name: given[name] + 8 * done for name in "abc"}
        for name in ("alpha", "beta"):
            given[name] = given[f"{name}_array"] + index * sums.stored.itemsize
        group = Call(call.caller, function, given)
        steps.append(_gemm(group, sums, *group.on_host("alpha beta", sums)))
        done += group.count
    call.enqueue(lambda: [step() for step in steps])


def triangle(order: int, is_lower: bool) -> Array:
    mask = np.tri(order, dtype=bool)
    return mask if is_lower else mask.T


def _with_real_diagonal(matrices: Array) -> Array:
    return np.where(np.eye(matrices.shape[1], dtype=bool), matrices.real, matrices)


@routine("symm hemm")
def symmetric_product(call: Call) -> None:
    (m, n), is_left = call.sizes("m n"), call.choice("side") == LEFT
    order, is_lower = m if is_left else n, call.choice("uplo") == LOWER
    a, b, c = call.matrix("a", order, order), call.matrix("b", m, n), call.matrix("c", m, n)
    is_hermitian = call.function.routine == "hemm"

    def term() -> Array:
        half = _with_real_diagonal(a.load()) if is_hermitian else a.load()
        whole = np.where(
            triangle(order, is_lower), half, half.mT.conj() if is_hermitian else half.mT
        )
        return product(whole, b.load()) if is_left else product(b.load(), whole)

    alpha, beta = call.scalars("alpha beta")
    call.enqueue(updating(c, alpha, term, beta))


@routine("syrk herk syrk3m herk3m syr2k her2k syrkx herkx")
def rank_update(call: Call) -> None:
    name, (n, k), operation = call.function.routine, call.sizes("n k"), call.choice("trans")
    is_hermitian, is_lower = name.startswith("her"), call.choice("uplo") == LOWER
    a, c = call.matrix("a", n, k, operation), call.matrix("c", n, n)
    b = call.matrix("b", n, k, operation) if call.has("b") else a
    if c.element.is_complex:
        is_fitting = operation != (TRANSPOSED if is_hermitian else CONJUGATED)
        call.require(is_fitting, f"trans cannot be {operation}")
    if call.has("atype"):
        check_types(C32, a.element, a.element, c.element)
    alpha, beta = call.scalars("alpha beta")

    def mirrored(matrices: Array) -> Array:
        return matrices.mT.conj() if is_hermitian else matrices.mT

    def work() -> None:
        values = np.zeros(c.shape, c.element.wide)
        if (factor := alpha.load()).any():
            values = factor * product(a.load(), mirrored(b.load()))
            values = values + mirrored(values) if name.endswith("2k") else values
        if (factor := beta.load()).any():
            values = values + factor * (_with_real_diagonal(c.load()) if is_hermitian else c.load())
        c.store(_with_real_diagonal(values) if is_hermitian else values, triangle(n, is_lower))

    call.enqueue(work)


def solve_triangular(a: Array, b: Array, is_lower: bool, is_unit: bool = False) -> Array:
    """X for which A × X = B, by substitution. It reads only one triangle of A."""
    if not is_lower:
        return solve_triangular(a[:, ::-1, ::-1].copy(), b[:, ::-1], True, is_unit)[:, ::-1]
    x = np.array(b, order="C")
    for first in range(0, x.shape[1], _PANEL):
        end = min(first + _PANEL, x.shape[1])
        x[:, first:end] -= a[:, first:end, :first] @ x[:, :first]
        for row in range(first, end):
            x[:, row, None] -= a[:, row, None, first:row] @ x[:, first:row]
            if not is_unit:
                x[:, row] /= a[:, row, row, None]
    return x


def _multiply_triangular(a: Array, b: Array, is_lower: bool, is_unit: bool) -> Array:
    order = a.shape[1]
    a = np.where(triangle(order, is_lower), a, 0)
    return product(np.where(np.eye(order, dtype=bool), 1, a) if is_unit else a, b)


@routine("trsm trmm")
def triangular(call: Call) -> None:
    (m, n), is_left = call.sizes("m n"), call.choice("side") == LEFT
    order, operation, is_unit = m if is_left else n, call.choice("trans"), bool(call.choice("diag"))
    is_lower = (call.choice("uplo") == LOWER) == (operation == PLAIN)
    a, b = call.matrix("a", order, order, operation), call.matrix("b", m, n)
    c = call.matrix("c", m, n) if call.has("c") else b
    apply = _multiply_triangular if call.has("c") else solve_triangular
    (alpha,) = call.scalars("alpha")

    def work() -> None:
        if not (factor := alpha.load()).any() or 0 in c.shape:
            c.store(np.zeros(()))
            return
        given = b.load() if factor.item() == 1 else factor * b.load()
        if is_left:
            c.store(apply(a.load(), given, is_lower, is_unit))
        else:
            c.store(apply(a.load().mT, given.mT, not is_lower, is_unit).mT)

    call.enqueue(work)


@routine("geam")
def add_matrices(call: Call) -> None:
    (m, n), operations = call.sizes("m n"), (call.choice("transa"), call.choice("transb"))
    a, b = (call.matrix(name, m, n, each) for name, each in zip("ab", operations))
    c, (alpha, beta) = call.matrix("c", m, n), call.scalars("alpha beta")
    for each in (a, b):
        is_fitting = each.address != c.address or each.steps == c.steps or 0 in c.shape
        call.require(is_fitting, f"{each.name} is also C, so it needs C's ld and no transposition")
    call.enqueue(lambda: c.store(combine(alpha, a.load, beta, b)))


@routine("dgmm")
def scale_by_diagonal(call: Call) -> None:
    (m, n), is_left = call.sizes("m n"), call.choice("mode") == LEFT
    a, c = call.matrix("a", m, n), call.matrix("c", m, n)
    x = call.vector("x", m) if is_left else call.vector("x", n).under(TRANSPOSED)
    call.enqueue(lambda: 0 in c.shape or c.store(a.load() * x.load()))
