"""cuBLAS's routines against their definitions. Elements that one must not read are NaNs."""

import ctypes
from itertools import product

import numpy as np
from blas_client import *  # noqa: F403

# ruff: noqa: F405


def case_gemm():
    for (letter, dtype), first, second in product(TYPES.items(), (N, T, H), (N, T, H)):
        a, b, c = random(dtype, 5, 7), random(dtype, 7, 3), random(dtype, 5, 3)
        alpha, beta = random(dtype, 2)
        x, y, z = matrix(under(first, a), 2), matrix(under(second, b), 1), matrix(c, 3)
        name = letter + "gemm_v2" + "_64" * (first == T)
        run(name, first, second, 5, 3, 7, alpha, x, len(x) + 2, y, len(y) + 1, beta, z, 8)
        close(z, alpha * times(a, b) + beta * c)


def case_zeros_hide_what_they_multiply():
    a, c = matrix(integers(2, 2)), matrix(np.full((2, 2), np.nan, np.float32))
    zero, one, two = np.float32([0, 1, 2])
    run("Sgemm_v2", N, N, 2, 2, 2, one, a, 2, a, 2, zero, c, 2)
    same(c, wanted := times(a, a))
    run("Sgemm_v2", N, N, 2, 2, 2, zero, 0, 2, 0, 2, two, c, 2)
    run("Sgemm_v2", N, N, 2, 2, 0, one, 0, 2, 0, 1, two, c, 2)
    run("Sgemm_v2", N, N, 0, 2, 2, one, 0, 1, 0, 2, two, 0, 1)
    same(c, 4 * wanted)


def case_large_products_are_shared_out():
    for count, m, n, k in [(1, 300, 513, 450), (1, 513, 300, 450), (5, 250, 250, 250)]:
        a, b, probe = integers(count, m, k), integers(count, k, n), integers(count, n, 1)
        c, (one, zero) = matrix(np.zeros((count, m, n), np.float32)), np.float32([1, 0])
        operands = matrix(a), m, m * k, matrix(b), k, k * n, zero, c, m, m * n
        run("SgemmStridedBatched", N, N, m, n, k, one, *operands, count)
        same(times(c, probe), times(a, times(b, probe)))


def case_mixed_types():
    a, b, c = integers(2, 4, 8), integers(2, 8, 4), integers(2, 4, 4)
    stored = {R_16F: np.float16, R_32F: np.float32, R_8I: np.int8, R_32I: np.int32, R_16BF: bfloats}
    forms = [(COMPUTE_16F, R_16F, R_16F, R_16F), (COMPUTE_32I, R_32I, R_8I, R_32I)]
    forms += [(COMPUTE_TF32, R_32F, R_32F, R_32F), (COMPUTE_32F, R_32F, R_8I, R_32F)]
    forms += [(COMPUTE_32F, R_32F, x, y) for x in (R_16F, R_16BF) for y in (x, R_32F)]
    for compute, scale, given, kept in forms:
        x, y = matrix(stored[given](a)), matrix(stored[given](b))
        z, w = matrix(stored[kept](c)), matrix(stored[kept](c))
        start, beta, end = (N, N, 4, 4, 8, stored[scale](2)), stored[scale](-1), (2, compute, -1)
        factors = x, given, 4, 32, y, given, 8, 32
        run("GemmStridedBatchedEx", *start, *factors, beta, z, kept, 4, 16, *end)
        factors = listed(x), given, 4, listed(y), given, 8
        run("GemmBatchedEx_64", *start, *factors, beta, listed(w), kept, 4, *end)
        same([z, w], 2 * [stored[kept](2 * times(a, b) - c)])
    x, y, z = (matrix(each[0], dtype=np.float16) for each in (a, b, c))
    run("Hgemm", N, N, 4, 4, 8, np.float16(1), x, 4, y, 8, np.float16(0), z, 4)
    run(
        "SgemmEx",
        N,
        N,
        4,
        4,
        8,
        np.float32(1),
        x,
        R_16F,
        4,
        y,
        R_16F,
        8,
        np.float32(1),
        z,
        R_16F,
        4,
    )
    same(z, 2 * times(a[0], b[0]))
    pair, z, (one, zero) = shared([3, -2], np.int8), shared([0], np.complex64), np.complex64([1, 0])
    run("CgemmEx", N, N, 1, 1, 1, one, pair, C_8I, 1, pair, C_8I, 1, zero, z, C_32F, 1)
    same(z, (3 - 2j) ** 2)


def case_sums_are_wide_and_rounded_once():
    ones, z = shared(bfloats([1, 1, 1])), shared([0], np.uint16)
    for terms, wanted in [((256, 1, 1), 258), ((256, 1, 0), 256), ((256, 2, 1), 260)]:
        operands = shared(bfloats(terms)), R_16BF, 1, ones, R_16BF, 3, np.float32(0), z, R_16BF, 1
        run("GemmEx", N, N, 1, 1, 3, np.float32(1), *operands, COMPUTE_32F, -1)
        same(z, bfloats(wanted))
    x, z = shared(np.full(4001, 127, np.int8)), shared([0], np.int32)
    operands = x, R_8I, 4001, x, R_8I, 4001, np.int32(0), z, R_32I, 1
    run("GemmEx", T, N, 1, 1, 4001, np.int32(1), *operands, COMPUTE_32I, -1)
    same(z, 4001 * 127 * 127)


def case_groups():
    shapes = [(2, 3, 4), (2, 3, 4), (5, 1, 2)]
    a, b = (
        [matrix(integers(m, k)) for m, _, k in shapes],
        [matrix(integers(k, n)) for _, n, k in shapes],
    )
    c = [matrix(integers(m, n)) for m, n, _ in shapes]
    plain, m, n, k, sizes = np.int32([[N, N], [2, 5], [3, 1], [4, 2], [2, 1]])
    operands = listed(a), m, listed(b), k, np.float32([0, 0]), listed(c), m
    run("SgemmGroupedBatched", plain, plain, m, n, k, np.float32([2, 3]), *operands, 2, sizes)
    for alpha, x, y, z in zip((2, 2, 3), a, b, c):
        same(z, alpha * times(x, y))


def case_reductions():
    for (letter, dtype), step in product(TYPES.items(), (1, 3)):
        a, b, real = random(dtype, 9), random(dtype, 9), np.finfo(dtype).dtype
        x, y, sizes = vector(a, step)[0], vector(b, -2)[0], abs(a.real) + abs(a.imag)
        both = {"C": "Sc", "Z": "Dz"}.get(letter, letter)
        for name, given in (
            {"dotu": a, "dotc": a.conj()} if letter in "CZ" else {"dot": a}
        ).items():
            run(f"{letter}{name}_v2", 9, x, step, y, -2, found := np.zeros((), dtype))
            close(found, sum(given * b))
        for name, wanted in {"asum": sum(sizes), "nrm2": sum(abs(a) ** 2) ** 0.5}.items():
            run(f"{both}{name}_v2", 9, x, step, found := np.zeros((), real))
            close(found, wanted)
        for name, pick in {"amax": max, "amin": min}.items():
            run(f"I{letter.lower()}{name}_v2_64", 9, x, step, found := np.full((), -1))
            same(found, 1 + list(sizes).index(pick(sizes)))
    run("Snrm2_v2", 2, huge := shared([3e30, 4e30], np.float32), 1, found := np.zeros((), "f4"))
    close(found, 5e30)
    for n, step in [(0, 1), (2, -1)]:
        run("Isamax_v2", n, huge, step, found := np.full(2, 7, np.int32))
        same(found, [0, 7])
    halves = shared([2048, 1, 1], np.float16), R_16F, 1
    run("AsumEx", 3, *halves, found := np.zeros((), "f2"), R_16F, R_32F)
    same(found, 2050)
    run(
        "DotEx",
        2,
        *(2 * (shared(bfloats([3, 4])), R_16BF, 1)),
        found := bfloats([0]),
        R_16BF,
        R_32F,
    )
    same(found, bfloats(25))


def case_vector_updates():
    for letter, dtype in TYPES.items():
        a, b, alpha = random(dtype, 6), random(dtype, 6), random(dtype)
        (x, xs), (y, ys) = vector(a, 2), vector(b, -3)
        run(letter + "axpy_v2", 6, alpha, x, 2, y, -3)
        run(letter + "scal_v2", 6, alpha, x, 2)
        run(letter + "swap_v2", 6, x, 2, y, -3)
        close(xs, alpha * a + b)
        close(ys, alpha * a)
        run(letter + "copy_v2", 6, x, 2, y, -3)
        same(ys, xs)
    run("Csscal_v2", 1, np.float32(2), x := shared([1 + 2j], np.complex64), 1)
    y = shared([1, 2], np.float16)
    run("AxpyEx", 2, np.float32(3), R_32F, shared([1, 1], "f2"), R_16F, 1, y, R_16F, 1, R_32F)
    same([*x, *y], [2 + 4j, 4, 5])


def case_rotations():
    for (letter, dtype), pair in product(TYPES.items(), [(3, 4), (-4, 3), (0, 2), (2, 0)]):
        given = np.array(pair, dtype) * (np.exp([1j, 2j]).astype(dtype) if letter in "CZ" else 1)
        a, b, s = (np.array(x, dtype) for x in (*given, 0))
        run(letter + "rotg_v2", a, b, c := np.zeros((), np.finfo(dtype).dtype), s)
        run(letter + "rot_v2", 1, x := shared(given[:1]), 1, y := shared(given[1:]), 1, c, s)
        close(np.array([*x, *y, abs(a)], dtype), [a, 0, np.hypot(*pair)])
        if letter == "D":
            close(b, {(3, 4): 1 / 0.6, (-4, 3): -0.6, (0, 2): 1, (2, 0): 0}[pair])
    for given in [
        (2, 3, 5, 1),
        (2, 3, 1, 5),
        (1e-9, 1e9, 7e9, 1),
        (1e9, 1e-9, 1, 7e9),
        (1, 2, 3, 0),
    ]:
        d1, d2, x1, y1 = (np.array(x, np.float64) for x in given)
        run("Drotmg_v2", d1, d2, x1, y1, param := np.full(5, np.nan))
        x, y = shared([given[2], 1.0]), shared([given[3], 2.0])
        run("Drotm_v2", 2, x, 1, y, 1, param)
        close([x[0] / x1, y[0] * (d2 / d1) ** 0.5 / x1], [1, 0])
        close((d1 * x[1] ** 2 + d2 * y[1] ** 2) / (given[0] + 4 * given[1]), 1)


def _stored(a, form, below, above):
    """The arguments for a matrix's band, and what the band's elements become."""
    rows, columns = a.shape
    places = [(i, j) for j in range(columns) for i in range(rows) if -above <= i - j <= below]
    if form == "p":
        memory = shared([a[each] for each in places])
        return (memory,), lambda whole: (memory, [whole[each] for each in places])
    kept = np.full((below + above + 1 if form == "b" else rows, columns), np.nan, a.dtype)
    for i, j in places:
        kept[above + i - j if form == "b" else i, j] = a[i, j]
    memory = matrix(kept, 1)
    return (memory, len(kept) + 1), lambda whole: (memory, np.where(np.isnan(kept), kept, whole))


def _band(a, below, above):
    return np.tril(np.triu(a, -below), above)


def case_general_matrices_and_vectors():
    for (letter, dtype), operation in product(TYPES.items(), (N, T, H)):
        a, (alpha, beta) = _band(random(dtype, 4, 7), 2, 1), random(dtype, 2)
        b, c = (random(dtype, n) for n in under(operation, a).shape[::-1])
        wanted = alpha * times(under(operation, a), b[:, None])[:, 0] + beta * c
        forms = {"gemv": (alpha, matrix(a, 1), 5), "gbmv": (2, 1, alpha, *_stored(a, "b", 2, 1)[0])}
        for name, given in forms.items():
            y, ys = vector(c, 2)
            run(f"{letter}{name}_v2", operation, 4, 7, *given, vector(b, -1)[0], -1, beta, y, 2)
            close(ys, wanted)
        name = {"C": "gerc", "Z": "geru"}.get(letter, "ger")
        b, c, z = random(dtype, 4), random(dtype, 7), matrix(a, 1)
        run(f"{letter}{name}_v2", 4, 7, alpha, vector(b, -2)[0], -2, shared(c), 1, z, 5)
        close(z, a + alpha * np.outer(b, c.conj() if letter == "C" else c))
    a, b, (one, zero) = integers(3, 2, 4), integers(3, 4, 1), np.float32([1, 0])
    y, x = matrix(integers(3, 2, 1)), listed(matrix(np.float16(b[:, ::-1])))
    run(
        "HSSgemvBatched",
        N,
        2,
        4,
        one,
        listed(matrix(np.float16(a))),
        2,
        x,
        -1,
        zero,
        listed(y),
        1,
        3,
    )
    operands = matrix(bfloats(a)), 2, 8, matrix(bfloats(b)), 1, 4, one, y, 1, 2
    run("TSSgemvStridedBatched", N, 2, 4, one, *operands, 3)
    same(y, 2 * times(a, b))


def _triangles():
    for (letter, dtype), side, form in product(TYPES.items(), (LOWER, UPPER), "fbp"):
        width = 2 if form == "b" else 4
        sizes, band = (5, 2) if form == "b" else (5,), (0, width) if side else (width, 0)
        yield letter, dtype, side, form, sizes, band


def case_triangular_matrices_and_vectors():
    for letter, dtype, side, form, sizes, band in _triangles():
        for operation, is_unit in product((N, T, H), (0, 1)):
            a, b = (
                _band(random(dtype, 5, 5) / 4 + 2 * np.eye(5, dtype=dtype), *band),
                random(dtype, 5),
            )
            given = _stored(a + np.diag(np.full(5, np.nan if is_unit else 0, dtype)), form, *band)[
                0
            ]
            a = np.where(np.eye(5) * is_unit, 1, a)
            name, (x, xs) = f"{letter}t{form.replace('f', 'r')}", vector(b, -2)
            run(name + "mv_v2", side, operation, is_unit, *sizes, *given, x, -2)
            close(xs, times(under(operation, a), b[:, None])[:, 0])
            run(name + "sv_v2", side, operation, is_unit, *sizes, *given, x, -2)
            close(xs, b)
    a = integers(5, 5)
    run("Strttp", UPPER, 5, matrix(a), 5, packed := shared(np.zeros(15, np.float32)))
    same(packed, _stored(a, "p", 0, 4)[0][0])
    run("Stpttr", UPPER, 5, packed, z := matrix(0 * a), 5)
    same(z, np.triu(a))


def case_symmetric_matrices_and_vectors():
    for letter, dtype, side, form, sizes, band in _triangles():
        a, (b, c), (alpha, beta) = random(dtype, 5, 5), random(dtype, 2, 5), random(dtype, 2)
        a = _band(a + a.T.conj(), max(band), max(band))
        noisy = a + np.eye(5, dtype=dtype) * (1j if letter in "CZ" else 0)  # taken to be real
        name = letter + ("he" if letter in "CZ" else "sy")
        name = name if form == "f" else name[:2] + form
        (given, becomes), x, (y, ys) = _stored(noisy, form, *band), vector(b, 2)[0], vector(c, -1)
        run(name + "mv_v2", side, *sizes, alpha, *given, x, 2, beta, y, -1)
        close(ys, alpha * times(a, b[:, None])[:, 0] + beta * c)
        if form != "b":
            run(name + "r_v2", side, 5, beta.real, x, 2, *given)
            run(name + "r2_v2", side, 5, alpha, x, 2, shared(c), 1, *given)
            half = alpha * np.outer(b, c.conj())
            found, wanted = becomes(a + beta.real * np.outer(b, b.conj()) + half + half.T.conj())
            close(np.nan_to_num(found, nan=9), np.nan_to_num(wanted, nan=9))


def _half(a, side):
    return matrix(np.where(np.tri(len(a)) if side == LOWER else np.tri(len(a)).T, a, np.nan), 1)


def case_symmetric_matrices():
    kinds = [("Ssy", T), ("Dsy", T), ("Csy", T), ("Che", H), ("Zhe", H)]
    for (name, mirror), side, is_turned in product(kinds, (LOWER, UPPER), (0, 1)):
        dtype, operation = TYPES[name[0]], mirror * is_turned
        (a, b), c, (alpha, beta) = random(dtype, 2, 4, 3), random(dtype, 4, 4), random(dtype, 2)
        c, real = c + under(mirror, c), np.real if mirror == H else np.asarray
        x, y = ((matrix(under(operation, each)), 3 if is_turned else 4) for each in (a, b))
        term = alpha * times(a, under(mirror, b))
        for ending, given, wanted in [
            ("rk_v2", (real(alpha), *x), real(alpha) * times(a, under(mirror, a))),
            ("r2k_v2", (alpha, *x, *y), term + under(mirror, term)),
            ("rkx", (real(alpha).astype(dtype), *x, *x), real(alpha) * times(a, under(mirror, a))),
        ]:
            run(name + ending, side, operation, 4, 3, *given, real(beta), z := _half(c, side), 5)
            close(
                np.nan_to_num(z, nan=9), np.nan_to_num(_half(wanted + real(beta) * c, side), nan=9)
            )
        a, b = (a.T, b.T) if is_turned else (a, b)
        operands = _half(c, side), 5, matrix(a), len(a), beta, (z := matrix(b)), len(a)
        run(name + "mm_v2", is_turned, side, *a.shape, alpha, *operands)
        close(z, alpha * (times(a, c) if is_turned else times(c, a)) + beta * b)


def case_triangular_matrices():
    for letter, hand, side, operation, is_unit in product("SZ", *[(0, 1)] * 2, (N, T, H), (0, 1)):
        dtype, n = TYPES[letter], 70 if operation == T else 4
        a, alpha = random(dtype, n, n) / n + 2 * np.eye(n, dtype=dtype), dtype(1.5)
        b = random(dtype, *((3, n) if hand == RIGHT else (n, 3)))
        whole = under(
            operation, np.where(np.eye(n) * is_unit, 1, np.triu(a) if side else np.tril(a))
        )
        start, x, z = (hand, side, operation, is_unit, *b.shape, alpha), _half(a, side), matrix(b)
        run(letter + "trmm_v2", *start, x, n + 1, z, len(b), z, len(b))
        close(z, alpha * (times(b, whole) if hand == RIGHT else times(whole, b)))
        other = matrix(2 * z)
        run(letter + "trsmBatched", *start, listed([x, x]), n + 1, listed([z, other]), len(b), 2)
        close([z, other], [alpha**2 * b, 2 * alpha**2 * b])


def case_sums_and_diagonals():
    a, b, (alpha, beta) = random("c8", 3, 2), random("c8", 2, 3), random("c8", 2)
    run("Cgeam", H, N, 2, 3, alpha, matrix(a), 3, beta, z := matrix(b), 2, z, 2)
    close(z, alpha * a.T.conj() + beta * b)
    run("Cdgmm", RIGHT, 2, 3, matrix(b), 2, vector(a[:, 0], -2)[0], -2, z, 2)
    close(z, b * a[:, 0])
    run("Cdgmm", LEFT, 2, 3, matrix(b), 2, shared(a[0]), 1, z, 2)
    close(z, b * a[0][:, None])


def case_lu():
    for letter, dtype in TYPES.items():
        a = (random(dtype, 3, 5, 5) / 4 + 3 * np.eye(5, dtype=dtype))[:, [2, 0, 4, 1, 3]]
        x, pivots, info = matrix(a, 1), shared(np.zeros((3, 5), "i4")), shared([9] * 3, "i4")
        run(letter + "getrfBatched", 5, listed(x), 6, pivots, info, 3)
        same(info, 0)
        same(pivots, [[2, 4, 4, 5, 5]] * 3)
        close(times(np.tril(x, -1) + np.eye(5), np.triu(x)).astype(dtype), a[:, [1, 3, 0, 4, 2]])
        for operation in (N, T, H):
            z, code = matrix(b := random(dtype, 3, 5, 2)), np.ones((), "i4")
            operands = listed(x), 6, pivots, listed(z), 5
            run(letter + "getrsBatched", operation, 5, 2, *operands, code, 3)
            close(times(under(operation, a), z).astype(dtype), b)
            same(code, 0)
        run(letter + "getriBatched", 5, listed(x), 6, pivots, listed(y := matrix(a)), 5, info, 3)
        run(letter + "matinvBatched", 5, listed(matrix(a)), 5, listed(z := matrix(a)), 5, info, 3)
        close([y, z], 2 * [np.linalg.inv(a)])
    run("DgetrfBatched", 2, listed(x := matrix(np.array([[[1.0, 2], [3, 6]]]))), 2, 0, info, 1)
    same(x[0], [[1, 2], [3, 0]])
    same(info[0], 2)
    assert status("cublasDgetrsBatched", HANDLE, N, 2, 1, 0, 1, 0, 0, 2, code, 1) == INVALID_VALUE
    same(code, -5)


def case_qr():
    for letter, dtype in TYPES.items():
        a, b = random(dtype, 2, 6, 3), random(dtype, 2, 6, 2)
        x, tau, code = matrix(a, 1), shared(np.zeros((2, 3), dtype)), np.ones((), "i4")
        run(letter + "geqrfBatched", 6, 3, listed(x), 7, listed(tau), code, 2)
        whole, vectors = np.triu(x), np.tril(x, -1) + np.eye(6, 3)
        for k in (2, 1, 0):
            v = vectors[:, :, k, None]
            whole = whole - tau[:, k, None, None] * times(v, times(under(H, v), whole))
        close(whole.astype(dtype), a)
        z, info = matrix(b), shared([9, 9], "i4")
        run(letter + "gelsBatched", N, 6, 3, 2, listed(matrix(a)), 6, listed(z), 6, code, info, 2)
        close(z[:, :3], [np.linalg.lstsq(*each)[0] for each in zip(a, b)])
        same([*info, code], 0)


def case_copies():
    device, a = made("cudaMalloc", 4 * 11), integers(3, 3)
    call("cublasSetMatrix", 2, 3, 4, a, 3, device, 4)
    call("cublasGetVector_64", 3, 4, device + 4, 4, found := np.zeros(6, "f4"), 2)
    same(found[::2], a[:, 1])
    same(found[1::2], 0)
    call("cublasSetVectorAsync", 2, 4, np.float32([8, 9]), 1, device, 1, 0)
    call("cublasGetMatrixAsync", 2, 2, 4, device, 4, found, 2, 0)
    call("cudaDeviceSynchronize")
    same(found[:4], [8, 9, *a[1, :2]])
    assert status("cublasSetVector", 12, 4, np.zeros(12, "f4"), 1, device, 1) == INVALID_VALUE


def case_registered_memory():
    memory = integers(3, 4, 4)
    (a, b, c), wanted = memory.mT, memory.copy()
    call("cudaHostRegister", memory, memory.nbytes, 0)
    wanted[2].T[:3] += a[:3] @ b
    run("Sgemm_v2", N, N, 3, 4, 4, np.float32(1), a, 4, b, 4, np.float32(1), c, 4)
    same(memory, wanted)
    wanted[0, 0] = wanted[0, 0, ::-1]
    run("Sswap_v2", 2, a, 1, a[2:], -1)
    same(memory, wanted)
    call("cudaHostUnregister", memory)


def case_streams_and_graphs():
    handle, stream = made("cublasCreate_v2"), made("cudaStreamCreateWithFlags", 1)
    call("cublasSetStream_v2", handle, stream)
    call("cublasGetStream_v2", handle, found := np.zeros((), np.int64))
    assert found == stream
    x, squared, alpha = shared([1, 2], "f4"), shared([0], "f4"), np.array(2, "f4")
    call("cudaStreamBeginCapture", stream, 0)
    call("cublasSscal_v2", handle, 2, alpha, x, 1)
    call("cublasSetPointerMode_v2", handle, 1)
    call("cublasSdot_v2", handle, 2, x, 1, x, 1, squared)
    call("cublasSscal_v2", handle, 2, squared, x, 1)
    call("cudaStreamEndCapture", stream, found)
    executable, alpha[()] = made("cudaGraphInstantiate", int(found), 0), 0
    same(x, [1, 2])
    call("cudaGraphLaunch", executable, stream)
    call("cudaGraphLaunch", executable, stream)
    call("cublasSetPointerMode_v2", handle, 0)
    call("cublasSasum_v2", handle, 2, x, 1, alpha)
    same(alpha, 3 * 80 * 32000)
    call("cudaStreamBeginCapture", stream, 0)
    assert status("cublasSasum_v2", handle, 2, x, 1, alpha) == EXECUTION_FAILED
    assert status("cudaStreamEndCapture", stream, found) and status("cudaGetLastError")
    call("cublasDestroy_v2", handle)
    assert status("cublasSetStream_v2", handle, 0) == NOT_INITIALIZED


def case_statuses():
    one, a = np.float32(1), matrix(integers(4, 4))
    good = [HANDLE, N, N, 4, 4, 4, one, a, 4, a, 4, one, a, 4]
    on_device = made("cudaMalloc", 4)
    for place, bad in [(1, 3), (3, -1), (6, 0), (6, on_device), (8, 3), (13, 0)]:
        assert status("cublasSgemm_v2", *good[:place], bad, *good[place + 1 :]) == INVALID_VALUE
    assert status("cublasSgemm_v2", 0, *good[1:]) == NOT_INITIALIZED
    assert status("cublasSgemv_v2", HANDLE, N, 4, 4, one, a, 4, a, 0, one, a, 1) == INVALID_VALUE
    operands = a, R_64F, 1, a, R_32F, 1, one, a, R_32F, 1, COMPUTE_32F, -1
    assert status("cublasGemmEx", HANDLE, N, N, 1, 1, 1, one, *operands) == NOT_SUPPORTED
    assert status("cublasSetPointerMode_v2", HANDLE, 2) == INVALID_VALUE
    for mode, wanted in [(19, 0), (4, 0), (5, INVALID_VALUE), (0, 0)]:
        assert status("cublasSetMathMode", HANDLE, mode) == wanted
        call("cublasGetMathMode", HANDLE, found := np.zeros((), "i4"))
        same(found, 4 if wanted else mode)
    assert status("cublasSetEnvironmentMode") == NOT_SUPPORTED  # cuSOLVER links to it
    assert status("cublasSetWorkspace_v2", HANDLE, on_device + 4, 0) == INVALID_VALUE
    assert status("cublasXtCreate", 0) == status("cublasXtCreate", 0) == NOT_SUPPORTED
    call("cudaGetLastError")  # cuBLAS's statuses are not the runtime's errors


def case_read_only_memory_is_not_written():
    call("cudaHostRegister", x := np.ones(2, "f4"), x.nbytes, 8)
    call("cublasSscal_v2", HANDLE, 2, np.float32(2), x, 1)
    assert status("cudaDeviceSynchronize") == 700
    same(x, 1)
    assert ctypes.CDLL(None).warplift_recover(text := ctypes.create_string_buffer(200), 200)
    assert text.value.endswith(b"which is read-only")
    call("cudaHostUnregister", x)


def case_an_overrun_is_a_fault():
    """Its error is sticky, so it comes last."""
    a, one = made("cudaMalloc", 60), np.float32(1)
    call("cublasSgemm_v2", HANDLE, N, N, 4, 1, 4, one, a, 4, a, 4, one, a, 4)
    assert status("cudaDeviceSynchronize") == 700
    assert status("cublasSscal_v2", HANDLE, 1, one, a, 1) == EXECUTION_FAILED


main(globals())
