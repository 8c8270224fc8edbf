"""Random counted loops as CUDA kernels, of the kinds that nvcc and ptxas unroll."""

import random

HEADS = [
    "for (int i = 0; i < n; i++)", "for (int i = m; i < n; i++)", "for (int i = m; i <= n; i++)",
    "for (int i = n; i > 0; i--)", "for (int i = n - 1; i >= m; i--)",
    "for (int i = t; i < n; i += 2)", "for (long long i = 0; i < n; i++)",
    "for (unsigned i = 1; i < (n & 63); i++)", "for (int i = 0; i < 6; i++)",
    "for (int i = 0; i < 16; i++)", "for (int i = 32; i > 1; i /= 2)",
]  # fmt: skip
INDICES = ["i", "i", "i + 1", "i + t", "2 * i", "n - i", "i * m", "t", "q[i] & 7"]
STATEMENTS = [
    "x += a[{0}] * y;", "x = fmaxf(x, o[{0}]);", "o[{0}] = x + a[{1}];", "o[{0}] += 1;",
    "y = x; x = a[{0}];", "u += q[{0}];", "u = u * 3 + q[{0}];", "v ^= u + i;", "q[{0}] = u + i;",
    "v = u; u = q[{0}] + 1;", "if (a[{0}] > 1) u++;", "if (q[{0}] > u) u = q[{0}], v = i;",
    "if (i < m) o[{0}] = y;", "if (q[{0}] & 1) {{ o[{1}] = x / (m | 1); v += i; }} else x -= 1;",
    "u += m;", "x += __shfl_xor_sync(~0u, x, i);",
]  # fmt: skip
KERNEL = """extern "C" __global__ void k{seed}(float *o, const float *a, int *q, int n, int m) {{
    int t = threadIdx.x, u = m, v = 0;
    float x = 0, y = 0.5f;
    {head} {{ {body} }}
    o[t + 500] = x + y, q[t + 500] = u ^ v;
}}
"""


def kernel_source(seed):
    rng = random.Random(seed)
    chosen = rng.sample(STATEMENTS, rng.randint(1, 3))
    body = " ".join(text.format(*rng.choices(INDICES, k=2)) for text in chosen)
    return KERNEL.format(seed=seed, head=rng.choice(HEADS), body=body)
