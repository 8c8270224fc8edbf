"""Matrix products and fused attention in Triton, for `triton_builds.py`."""

import triton
import triton.language as tl


@triton.jit
def matmul(a, b, c, m, n, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    rows = tl.program_id(0) * M + tl.arange(0, M)[:, None]
    columns = tl.program_id(1) * N + tl.arange(0, N)[None, :]
    total = tl.zeros((M, N), tl.float32)
    for start in range(0, k, K):
        depths = start + tl.arange(0, K)
        left = tl.load(a + rows * k + depths[None, :], (rows < m) & (depths[None, :] < k), 0.0)
        right = tl.load(
            b + depths[:, None] * n + columns, (depths[:, None] < k) & (columns < n), 0.0
        )
        total = tl.dot(left, right, total)
    tl.store(c + rows * n + columns, total.to(tl.float16), (rows < m) & (columns < n))


@triton.jit
def matmul_described(
    a, b, c, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, SPECIALISE: tl.constexpr
):
    row, column = tl.program_id(0) * M, tl.program_id(1) * N
    total = tl.zeros((M, N), tl.float32)
    for step in tl.range(tl.cdiv(k, K), warp_specialize=SPECIALISE):
        total = tl.dot(a.load([row, step * K]), b.load([step * K, column]), total)
    c.store([row, column], total.to(tl.float16))


@triton.jit
def matmul_describing(
    a, b, c, m, n, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, SPECIALISE: tl.constexpr
):
    """It makes its tensor maps on the device."""
    left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [M, K])
    right = tl.make_tensor_descriptor(b, [k, n], [n, 1], [K, N])
    matmul_described(
        left, right, tl.make_tensor_descriptor(c, [m, n], [n, 1], [M, N]), k, M, N, K, SPECIALISE
    )


@triton.jit
def attend(scores, values, most, weight, total):
    """One step of the online softmax. The scores are in powers of two."""
    new_most = tl.maximum(most, tl.max(scores, 1))
    shares, decay = tl.exp2(scores - new_most[:, None]), tl.exp2(most - new_most)
    total = tl.dot(shares.to(tl.float16), values, total * decay[:, None])
    return new_most, weight * decay + tl.sum(shares, 1), total


@triton.jit
def attention(q, k, v, out, length, scale, M: tl.constexpr, N: tl.constexpr, D: tl.constexpr):
    """Causal, for one head."""
    rows, features = tl.program_id(0) * M + tl.arange(0, M)[:, None], tl.arange(0, D)[None, :]
    queries = tl.load(q + rows * D + features)
    most, weight = tl.full((M,), -1e30, tl.float32), tl.zeros((M,), tl.float32)
    total = tl.zeros((M, D), tl.float32)
    for start in range(0, tl.minimum(length, (tl.program_id(0) + 1) * M), N):
        keys = start + tl.arange(0, N)
        places = keys[:, None] * D + features
        scores = tl.dot(queries, tl.load(k + places).T) * scale
        scores = tl.where(keys[None, :] <= rows, scores, -1e30)
        most, weight, total = attend(scores, tl.load(v + places), most, weight, total)
    tl.store(out + rows * D + features, (total / weight[:, None]).to(tl.float16))


@triton.jit
def attention_described(
    q, k, v, out, length, scale,
    M: tl.constexpr, N: tl.constexpr, D: tl.constexpr, SPECIALISE: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0) * M
    # Splitting `row + rows` between two warpgroups, Triton 3.9 would add the second's start twice.
    queries, rows = q.load([row, 0]), tl.arange(0, M)[:, None]
    most, weight = tl.full((M,), -1e30, tl.float32), tl.zeros((M,), tl.float32)
    total = tl.zeros((M, D), tl.float32)
    for start in tl.range(0, tl.minimum(length, row + M), N, warp_specialize=SPECIALISE):
        scores = tl.dot(queries, k.load([start, 0]).T) * scale
        scores = tl.where(start - row + tl.arange(0, N)[None, :] <= rows, scores, -1e30)
        most, weight, total = attend(scores, v.load([start, 0]), most, weight, total)
    out.store([row, 0], (total / weight[:, None]).to(tl.float16))


@triton.jit
def attention_describing(
    q, k, v, out, length, scale,
    M: tl.constexpr, N: tl.constexpr, D: tl.constexpr, SPECIALISE: tl.constexpr,
):  # fmt: skip
    attention_described(
        tl.make_tensor_descriptor(q, [length, D], [D, 1], [M, D]),
        tl.make_tensor_descriptor(k, [length, D], [D, 1], [N, D]),
        tl.make_tensor_descriptor(v, [length, D], [D, 1], [N, D]),
        tl.make_tensor_descriptor(out, [length, D], [D, 1], [M, D]),
        length, scale, M, N, D, SPECIALISE,
    )  # fmt: skip
