"""cuBLASLt's products against their definitions."""

from itertools import product

import numpy as np
from blas_client import *  # noqa: F403

# ruff: noqa: F405

ORDER, BATCH_COUNT, BATCH_STRIDE, BATCH_MODE = 1, 5, 6, 8
ATTRIBUTES = {
    "pointer_mode": 2, "transa": 3, "transb": 4, "epilogue": 7, "bias": 8, "bias_stride": 10,
    "aux": 11, "aux_ld": 12, "a_scale": 17, "b_scale": 18, "d_scale": 20, "amax": 21,
    "a_mode": 31, "b_mode": 32,
}  # fmt: skip
RELU, BIAS, DRELU, BGRAD, GELU, DGELU, AUX, BGRADA, BGRADB = 2, 4, 136, 16, 32, 192, 128, 256, 512
ONE, ZERO = np.float32([1, 0])


def change(kind, descriptor, attribute, value):
    """An array stands for its address, and a plain integer is an `int`."""
    value = np.int64(value.ctypes.data) if isinstance(value, np.ndarray) else value
    value = np.int32(value) if isinstance(value, int) else value
    call(f"cublasLt{kind}SetAttribute", descriptor, attribute, value, value.nbytes)


def described(values, type=R_32F):
    """An array and its layout."""
    rows, columns = values.shape[-2:]
    down, across = (each // values.itemsize for each in values.strides[-2:])
    is_by_rows = across == 1 and down > 1
    layout = made("cublasLtMatrixLayoutCreate", type, rows, columns, down if is_by_rows else across)
    change("MatrixLayout", layout, ORDER, int(is_by_rows))
    if values.ndim == 3:
        change("MatrixLayout", layout, BATCH_COUNT, len(values))
        change("MatrixLayout", layout, BATCH_STRIDE, np.int64(values.strides[0] // values.itemsize))
    return values, layout


def multiply(a, b, d, c=None, alpha=ONE, beta=ZERO, types=(COMPUTE_32F, R_32F), **attributes):
    """As PyTorch does it: by a heuristic, with the handle of cuBLAS."""
    a, b, c, d = (
        x if isinstance(x, tuple) else described(x) for x in (a, b, d if c is None else c, d)
    )
    operation, preference = (
        made("cublasLtMatmulDescCreate", *types),
        made("cublasLtMatmulPreferenceCreate"),
    )
    for name, value in attributes.items():
        change("MatmulDesc", operation, ATTRIBUTES[name], value)
    change("MatmulPreference", preference, 1, np.int64(1 << 20))
    found, count, layouts = np.ones(24, "i4"), np.zeros((), "i4"), (a[1], b[1], c[1], d[1])
    call("cublasLtMatmulAlgoGetHeuristic", HANDLE, operation, *layouts, preference, 3, found, count)
    same([count, *found[16:19]], [1, 0, 0, 0])
    call("cublasLtMatmul", HANDLE, operation, alpha, *a, *b, beta, *c, *d, found, 0, 0, 0)
    call("cublasLtMatmulDescDestroy", operation)
    call("cudaDeviceSynchronize")


def result(*shape, dtype=np.float32):
    return matrix(np.zeros(shape, dtype))


def case_layouts():
    a, b, c, bias = integers(2, 5, 7), integers(2, 7, 3), integers(2, 5, 3), integers(2, 5, 1)
    for first, second, lay in product((N, T), (N, T), (shared, lambda x: matrix(x, 2))):
        operands = lay(under(first, a)), matrix(under(second, b), 1), (d := lay(0 * c)), matrix(c)
        biased = {"epilogue": BIAS, "bias": shared(bias), "bias_stride": np.int64(5)}
        multiply(*operands, np.float32(2), np.float32(3), transa=first, transb=second, **biased)
        same(d, 2 * times(a, b) + 3 * c + bias)
    x, layout = described(matrix(a))
    change("MatrixLayout", layout, BATCH_MODE, 1)
    multiply((listed(x[::-1]), layout), matrix(b), d)
    same(d, times(a[::-1], b))
    a, b = random("c8", 4, 2), random("c8", 3, 4)
    operands = [described(x, C_32F) for x in (matrix(a), matrix(b), result(2, 3, dtype="c8"))]
    multiply(*operands, None, *np.complex64([1, 0]), (COMPUTE_32F, C_32F), transa=H, transb=H)
    close(operands[2][0], times(under(H, a), under(H, b)))


def case_pointer_modes():
    a, b, c, (u, v) = integers(3, 4), integers(4, 2), integers(3, 2), integers(2, 3, 1)
    for mode, alpha, beta in [(1, u[:1], v[:1]), (2, u, v), (3, u, 0 * v), (4, u, v[0, 0])]:
        scalars = shared(alpha), beta if mode == 4 else 0 if mode == 3 else shared(beta)
        multiply(matrix(a), matrix(b), d := matrix(c), None, *scalars, pointer_mode=mode)
        same(d, alpha * times(a, b) + beta * c)


def gelu(x):
    return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


def case_epilogues():
    a, b, bias = (
        matrix(random("f4", 11, 4)),
        matrix(random("f4", 4, 3)),
        shared(random("f4", 11, 1)),
    )
    sums, d, gradient = times(a, b), result(11, 3), shared(np.zeros(11, "f4"))
    mask, kept = shared(np.zeros((3, 16), "u1")), matrix(np.zeros((11, 3), "f4"), 5)
    masked, remembered = (
        {"aux": mask, "aux_ld": np.int64(128)},
        {"aux": kept, "aux_ld": np.int64(16)},
    )
    for with_bias, with_aux in product((0, BIAS), (0, AUX)):
        given = sums + bias * bool(with_bias)
        multiply(a, b, d, epilogue=RELU | with_bias | with_aux, bias=bias, **masked)
        close(d, np.maximum(given, 0))
        multiply(a, b, d, epilogue=GELU | with_bias | with_aux, bias=bias, **remembered)
        close(d, gelu(given))
    close(kept, given)
    same([[mask[j, i // 8] >> i % 8 & 1 for j in range(3)] for i in range(11)], given > 0)
    slope = (gelu(given + 1e-6) - gelu(given - 1e-6)) / 2e-6
    for epilogue, aux, factor in [(DRELU, masked, given > 0), (DGELU, remembered, slope)]:
        multiply(a, b, d, epilogue=epilogue | BGRAD, bias=gradient, **aux)
        close(d, sums * factor)
        close(gradient, (sums * factor).sum(1))
    for epilogue, wanted in [(BGRADA, a.sum(1)), (BGRADB, b.sum(0))]:
        multiply(a, b, d, epilogue=epilogue, bias=(gradient := shared(0 * wanted)))
        close(d, sums)
        close(gradient, wanted)


def case_bytes():
    a, b = (described(matrix(np.int8(x)), R_8I) for x in ([[100, 100], [1, 2]], [[3, -3], [1, -1]]))
    d = described(result(2, 2, dtype="i4"), R_32I)
    multiply(a, b, d, None, *np.int32([1, 0]), (COMPUTE_32I, R_32I))
    same(d[0], [[400, -400], [5, -5]])
    d = described(result(2, 2, dtype="i1"), R_8I)
    multiply(a, b, d, None, np.float32(0.5), ZERO, (COMPUTE_32I, R_32F))
    same(d[0], [[127, -128], [2, -2]])


def e4m3(code):
    exponent, fraction = code >> 3 & 15, code & 7
    size = (8 + fraction) * 2.0 ** (exponent - 10) if exponent else fraction / 512
    return np.nan if code & 127 == 127 else -size if code & 128 else size


def case_every_float_of_8_bits():
    codes, one = np.arange(256, dtype="u1")[None], described(shared([[0x38]], "u1"), E4M3)
    halves = (codes.astype("u2") << 8).view("f2")
    for type, wanted in [(E4M3, [list(map(e4m3, range(256)))]), (E5M2, halves)]:
        multiply(described(matrix(codes), type), one, d := result(256, 1), transa=T)
        same(d.T, wanted)
    c, d = described(result(1, 1, dtype="u2"), R_16BF), described(shared([[0]], "u1"), E4M3)
    for given, wanted in [
        (17, 16),
        (19, 20),
        (17.1, 18),
        (-1000, -448),
        (2**-10, 0),
        (0.003, 2**-8),
    ]:
        scales = {"a_scale": shared([given], "f4"), "b_scale": shared([4], "f4")}
        largest = shared([0], "f4")
        multiply(one, one, d, c, d_scale=shared([0.25], "f4"), amax=largest, **scales)
        same([e4m3(int(d[0][0, 0])), *largest], [wanted, abs(4 * np.float32(given))])


def _tiled(scales):
    """By the formula in cuBLAS's manual."""
    across = -(-scales.shape[1] // 4)
    memory = np.zeros(-(-len(scales) // 128) * across * 512, "u1")
    for (outer, inner), scale in np.ndenumerate(scales):
        tile = outer // 128 * across + inner // 4
        memory[tile * 512 + outer % 32 * 16 + outer % 128 // 32 * 4 + inner % 4] = scale
    return shared(memory)


def case_scales_of_rows_and_blocks():
    m, n, k, values = 132, 4, 256, np.vectorize(e4m3)
    a, b = (generator.choice(np.uint8([0, 0x38, 0x40, 0xB8]), (x, k)) for x in (m, n))

    def check(factors, wanted, **scales):
        multiply(*factors, d := result(m, n), transa=T, **scales)
        same(d, times(wanted[0], wanted[1].T))

    factors, x, y = [described(matrix(each.T), E4M3) for each in (a, b)], values(a), values(b)
    u, v = integers(m, 1), integers(n, 1)
    check(factors, (x * u, y * v), a_scale=shared(u), b_scale=shared(v), a_mode=3, b_mode=3)
    u, v = integers(2, 2), integers(n, 2)
    wanted = x * np.kron(u, np.ones((128, 128)))[:m], y * v.repeat(128, 1)
    check(factors, wanted, a_scale=matrix(u.T, 2), b_scale=matrix(v), a_mode=5, b_mode=4)
    u, v = (generator.integers(126, 130, (rows, k // 32)) for rows in (m, n))
    wanted = [each * 2.0 ** (scale.repeat(32, 1) - 127) for each, scale in [(x, u), (y, v)]]
    check(factors, wanted, a_scale=_tiled(u), b_scale=_tiled(v), a_mode=2, b_mode=2)
    sizes, factors, wanted, scales = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6]), [], [], []
    for rows in (m, n):
        codes = generator.integers(0, 16, (rows, k), "u1")
        layout = made("cublasLtMatrixLayoutCreate", E2M1, k, rows, k)
        factors.append((shared(codes[:, ::2] | codes[:, 1::2] << 4), layout))
        scales.append(generator.choice([0x30, 0x38, 0x3C], (rows, k // 16)))
        wanted.append(np.append(sizes, -sizes)[codes] * values(scales[-1]).repeat(16, 1))
    check(factors, wanted, a_scale=_tiled(scales[0]), b_scale=_tiled(scales[1]), a_mode=1, b_mode=1)


def case_descriptors_in_the_programs_memory():
    operation, layout, a, d = (
        np.zeros(32, "u8"),
        np.zeros(8, "u8"),
        matrix(integers(2, 2)),
        result(2, 2),
    )
    call("cublasLtMatmulDescInit_internal", operation, 256, COMPUTE_32F, R_32F)
    call("cublasLtMatrixLayoutInit_internal", layout, 64, R_32F, 2, 2, 2)
    call("cublasLtMatmulPreferenceInit_internal", np.zeros(8, "u8"), 64)
    change("MatrixLayout", by_rows := layout.copy(), ORDER, 1)
    handle, found, size = made("cublasLtCreate"), np.zeros((), "i4"), np.zeros((), "u8")
    call(
        "cublasLtMatmulAlgoInit",
        handle,
        COMPUTE_32F,
        *[R_32F] * 5,
        0,
        algorithm := np.zeros(8, "u8"),
    )
    operands = ONE, a, by_rows, a, layout, ZERO, 0, layout, d, layout
    call("cublasLtMatmul", handle, operation, *operands, algorithm, 0, 0, 0)
    call("cublasLtDestroy", handle)
    same(d, times(a.T, a))
    call("cublasLtMatmulDescGetAttribute", operation, ATTRIBUTES["epilogue"], found, 4, size)
    same([found, size], [1, 4])
    call("cublasLtMatrixLayoutGetAttribute", layout, BATCH_STRIDE, 0, 0, size)
    same(size, 8)


def case_transform():
    a, b, d = integers(3, 2), integers(2, 3), described(shared(np.zeros((2, 3), "f2")), R_16F)
    change(
        "MatrixTransformDesc", operation := made("cublasLtMatrixTransformDescCreate", R_32F), 2, T
    )
    terms = np.float32(2), *described(matrix(a)), ONE, *described(matrix(b))
    run("LtMatrixTransform", operation, *terms, *d, 0)
    same(d[0], 2 * a.T + b)


def case_statuses():
    operation = made("cublasLtMatmulDescCreate", COMPUTE_32F, R_32F)
    square, oblong = described(result(2, 2)), described(result(2, 3))

    def attempt(a, operation=operation, handle=HANDLE):
        operands = ONE, *a, *square, ZERO, *square, *square
        return status("cublasLtMatmul", handle, operation, *operands, 0, 0, 0, 0)

    assert attempt(square) == 0 and attempt(square, handle=0) == NOT_INITIALIZED
    assert attempt(oblong) == attempt(square, square[1]) == attempt((0, 0)) == INVALID_VALUE
    assert attempt(described(result(2, 2), R_16F)) == NOT_SUPPORTED
    change("MatrixLayout", oblong[1], ORDER, 2)
    assert attempt(oblong) == NOT_SUPPORTED
    for attribute, size in [(3, 8), (999, 4)]:
        assert (
            status("cublasLtMatmulDescSetAttribute", operation, attribute, ZERO, size)
            == INVALID_VALUE
        )
    call("cublasLtMatmulDescDestroy", operation)
    assert status("cublasLtMatmulDescDestroy", square[1]) == INVALID_VALUE
    assert status("cublasLtMatmulDescCreate", 0, COMPUTE_32F, R_32F) == INVALID_VALUE


main(globals())
