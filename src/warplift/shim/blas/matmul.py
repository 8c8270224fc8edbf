"""cuBLASLt's operations. It has one algorithm here, which needs no workspace."""

from __future__ import annotations

from typing import Any

import numpy as np

from warplift.shim.blas.call import Call, function
from warplift.shim.blas.descriptors import records_of
from warplift.shim.blas.elements import (
    BF16,
    C8,
    E2M1,
    F16,
    F32,
    I8,
    I32,
    Array,
    Element,
    element_of,
)
from warplift.shim.blas.epilogues import Epilogue, Output
from warplift.shim.blas.operands import CONJUGATED, PLAIN, TRANSPOSED, HostValues, Operand, Values
from warplift.shim.blas.products import check_types, combine, product, sum_type, unsupported_types
from warplift.shim.blas.scaling import Factor
from warplift.shim.native.blas_records import ALGORITHM, LAYOUT, MATMUL, PREFERENCE, TRANSFORM, Kind
from warplift.shim.status import NotSupported

_BY_COLUMNS, _BY_ROWS = range(2)  # as in `cublasLtOrder_t`
_STRIDED, _LISTED = range(2)  # as in `cublasLtBatchMode_t`
_HOST, _DEVICE, _VECTORS, _VECTOR_AND_ZERO, _VECTOR_AND_HOST = range(5)  # where alpha and beta are


def _matrix(call: Call, records: dict[str, Any], name: str, operation: int = PLAIN) -> Operand:
    """A heuristic is given layouts, and no addresses."""
    layout = records[f"{name}desc"]
    if layout.order not in (_BY_COLUMNS, _BY_ROWS) or layout.plane_offset:
        raise NotSupported("a tiled or planar layout of cuBLASLt")
    if layout.batch_mode not in (_STRIDED, _LISTED):
        raise NotSupported("a grouped batch of cuBLASLt")
    shown, shape = name.upper(), (layout.batch_count, layout.rows, layout.cols)
    call.require(min(shape) >= 0, f"{shown} has a negative size")
    call.require(PLAIN <= operation <= CONJUGATED, f"{shown}'s operation cannot be {operation}")
    least = layout.cols if layout.order == _BY_ROWS else layout.rows
    is_repeated = name == "c" and layout.ld == 0 and call.has("ddesc")
    call.require(layout.ld >= least or is_repeated, f"{shown}'s ld must be {least} or more")
    down, across = (layout.ld, 1) if layout.order == _BY_ROWS else (1, layout.ld)
    element, address = element_of(layout.type), call.arguments.get(name, 0)
    steps, is_listed = (layout.strided_batch_offset, down, across), layout.batch_mode == _LISTED
    driver, user = call.caller.driver, call.function.symbol
    found = Operand(driver, shown, element, address, shape, steps, is_listed, user=user)
    return found.under(operation)


def _scalars(call: Call, mode: int, element: Element, d: Operand, stride: int = 0) -> list[Values]:
    """Alpha and beta. A vector has one for each row."""
    if mode == _HOST:
        return call.on_host("alpha beta", element)
    call.require(_HOST < mode <= _VECTOR_AND_HOST, f"there is no pointer mode {mode}")
    count, length, _ = (1, 1, 1) if mode == _DEVICE else d.shape
    alpha, beta = (call.on_device(x, element, call.arguments[x], length) for x in ("alpha", "beta"))
    if mode == _VECTOR_AND_ZERO:
        return [alpha, HostValues(element, np.zeros((1, 1, 1), element.stored))]
    if mode == _VECTOR_AND_HOST:
        alpha = alpha._replace(shape=(count, length, 1), steps=(stride, 1, 0))
        return [alpha, *call.on_host("beta", element)]
    return [alpha, beta]


def _check_types(sums: Element, scale: Element, *matrices: Element) -> None:
    a, b, c, d = matrices
    if a.is_tiny and b.is_tiny:
        is_fitting = sums == scale == F32 and (a == E2M1) == (b == E2M1) and d != E2M1
        is_fitting &= c in (F16, BF16, F32) and (d == c or d.is_tiny)
    elif sums == I32 and d == I8:
        is_fitting = scale == F32 and a == b == c == I8
    else:
        check_types(sums, a, b, d)
        is_fitting = scale == sums and c == d
    if not is_fitting:
        error = unsupported_types(sums, a, b, d)
        raise NotSupported(f"{error.what}, with C of CUDA_{c.name} and alpha of CUDA_{scale.name}")


class Matmul:
    """D = epilogue(alpha × A × B + beta × C). It keeps nothing that the program could change."""

    def __init__(self, call: Call, parameter: str, **others: Kind) -> None:
        """`parameter` is its descriptor. The call's other records are only checked."""
        layouts = {f"{name}desc": LAYOUT for name in "abcd"}
        records = records_of(call, **{parameter: MATMUL}, **layouts, **others)
        self.settings = settings = records[parameter]
        a, b = (
            _matrix(call, records, "a", settings.transa),
            _matrix(call, records, "b", settings.transb),
        )
        c, d = _matrix(call, records, "c"), _matrix(call, records, "d")
        (count, m, n), k = d.shape, a.shape[2]
        if [x.shape[1:] for x in (a, b, c)] != [(m, k), (k, n), (m, n)]:
            shapes = ", ".join(f"{x.name} is {x.shape[1]} by {x.shape[2]}" for x in (a, b, c, d))
            call.require(False, f"the shapes do not fit: after transposition, {shapes}")
        call.require(all(x.shape[0] in (1, count) for x in (a, b, c)), "the batch counts differ")
        self.sums = sum_type(settings.compute_type, d.element)
        self.scale = element_of(settings.scale_type)
        _check_types(self.sums, self.scale, a.element, b.element, c.element, d.element)
        _check_settings(call, settings, a.element)
        b = b.under(TRANSPOSED)._replace(is_conjugated=b.is_conjugated)
        self.a = Factor(a, settings.a_scale_mode, settings.a_scale_pointer)
        self.b = Factor(b, settings.b_scale_mode, settings.b_scale_pointer)
        self.c, self.d = c, Output(call, d, settings.d_scale_pointer, settings.amax_d_pointer)
        self.epilogue = Epilogue(call, settings, a.element, c.element, d)

    def _product(self) -> Array:
        sums = product(self.a.load(), self.b.load().mT, self.sums).astype(
            self.scale.wide, copy=False
        )
        return self.b.scale(self.a.scale(sums).mT).mT

    def run(self, alpha: Values, beta: Values) -> None:
        if 0 in (shape := self.d.operand.shape):
            return
        values = np.broadcast_to(combine(alpha, self._product, beta, self.c), shape)
        self.d.store(self.epilogue.apply(values))
        for step, factor in {"BGRADA": self.a, "BGRADB": self.b}.items():
            if step in self.epilogue.steps:
                self.epilogue.store_gradient(factor.scale(factor.load()))


def _check_settings(call: Call, settings: Any, a: Element) -> None:
    if settings.transc != PLAIN or settings.fill_mode != MATMUL.defaults["fill_mode"]:
        raise NotSupported("a product of cuBLASLt with a transposed or triangular C")
    modes = settings.c_scale_mode, settings.d_scale_mode, settings.epilogue_aux_scale_mode
    if any(modes) or settings.d_out_scale_mode or settings.d_out_scale_pointer:
        raise NotSupported("a result of cuBLASLt with a scale for each block")
    is_scaled = settings.a_scale_pointer or settings.b_scale_pointer or settings.d_scale_pointer
    call.require(a.is_tiny or not is_scaled, "only floats of 8 bits or fewer may have scales")


@function("LtMatmul")
def multiply(call: Call) -> None:
    matmul = Matmul(call, "computedesc", **({"algo": ALGORITHM} if call.algo else {}))
    mode, stride = matmul.settings.pointer_mode, matmul.settings.alpha_vector_batch_stride
    alpha, beta = _scalars(call, mode, matmul.scale, matmul.d.operand, stride)
    call.enqueue(lambda: matmul.run(alpha, beta))


def _algorithm() -> bytes:
    return bytes(ALGORITHM.record(**ALGORITHM.defaults))


@function("LtMatmulAlgoGetHeuristic LtMatmulAlgoGetHeuristicForStream")
def choose_algorithm(call: Call) -> None:
    call.at_least("requestedalgocount", 1)
    call.pointer("returnalgocount").set(0)
    Matmul(call, "operationdesc", preference=PREFERENCE)
    call.pointer("heuristicresultsarray").fill(wavesCount=1)
    call.caller.link.write(call.heuristicresultsarray, _algorithm())
    call.pointer("returnalgocount").set(1)


@function("LtMatmulAlgoCheck LtMatmulAlgoCheckForStream")
def check_algorithm(call: Call) -> None:
    """The result's own algorithm is left as it is."""
    Matmul(call, "operationdesc", algo=ALGORITHM)
    result = call.pointer("result")
    result.fill(algo=result.get().algo, wavesCount=1)


def _check_given_types(call: Call) -> None:
    scale, *matrices = (element_of(call.arguments[f"{x}type"]) for x in ("scale", *"abcd"))
    _check_types(sum_type(call.computetype, matrices[-1]), scale, *matrices)


@function("LtMatmulAlgoGetIds")
def list_algorithms(call: Call) -> None:
    call.at_least("requestedalgocount", 1)
    _check_given_types(call)
    call.pointer("algoidsarray").set(0)
    call.pointer("returnalgocount").set(1)


@function("LtMatmulAlgoInit")
def initialise_algorithm(call: Call) -> None:
    _check_given_types(call)
    call.require(call.algoid == 0, f"there is no algorithm {call.algoid} here, only 0")
    call.pointer("algo").fill()
    call.caller.link.write(call.algo, _algorithm())


@function("LtMatrixTransform")
def transform(call: Call) -> None:
    """C = alpha × A + beta × B. A matrix with no address and no layout is left out."""
    given = [x for x in "ab" if call.arguments[x] or call.arguments[f"{x}desc"]]
    layouts = {f"{name}desc": LAYOUT for name in (*given, "c")}
    records = records_of(call, transformdesc=TRANSFORM, **layouts)
    settings, c = records["transformdesc"], _matrix(call, records, "c")
    scale, terms = element_of(settings.scale_type), []
    if (mode := settings.pointer_mode) not in (_HOST, _DEVICE):
        raise NotSupported("cublasLtMatrixTransform with vectors of scales")
    for name in given:
        matrix = _matrix(call, records, name, getattr(settings, f"trans{name}"))
        call.require(matrix.shape == c.shape, f"{matrix.name} and C differ in shape")
        types = matrix.element, c.element, scale
        if C8 in types or any(x.is_tiny or x.is_complex != scale.is_complex for x in types):
            raise NotSupported(f"transforming CUDA_{matrix.element.name} to CUDA_{c.element.name}")
        factor = "alpha" if name == "a" else "beta"
        on_device = call.on_device(factor, scale, call.arguments[factor])
        terms.append((on_device if mode == _DEVICE else call.on_host(factor, scale)[0], matrix))

    def work() -> None:
        values = (x.load() * y.load().astype(scale.wide) for x, y in terms if x.load().any())
        c.store(sum(values, np.zeros((), scale.wide)))

    call.enqueue(work)
