"""Records products of the tensor cores where models of them are least sure.

Every element is drawn alike, so the inputs need no layout: they are the threads' registers.
"""

from typing import NamedTuple

import numpy as np

from bench.on_gpu.launching import agreement, build, record
from warplift.runtime.cuda.driver import first_gpu


class Float(NamedTuple):
    exponent: int  # in bits
    fraction: int

    @property
    def bits(self):
        return 1 + self.exponent + self.fraction


FLOATS = {
    "f32": Float(8, 23), "tf32": Float(8, 23), "f16": Float(5, 10), "bf16": Float(8, 7),
    "e4m3": Float(4, 3), "e5m2": Float(5, 2),
}  # fmt: skip
# The range of the factors' exponents and of the addend's, from the bias. They are then clamped.
CASES = {
    "close": ((-1, 1), (-1, 1)),
    "far apart": ((-8, 7), (-14, 14)),
    "large addend": ((-2, 2), (8, 26)),
    "no addend": ((-4, 4), None),
    "subnormal factors": ((-127, -125), (-127, -126)),
    "subnormal sums": ((-70, -62), (-127, -124)),
    "small halves": ((-14, -6), (-15, -13)),
    "overflow": ((61, 64), (125, 127)),
    "sparse": ((-6, 6), (-6, 6)),
    "special": ((-1, 1), (-1, 1)),
}
_KERNEL = """
extern "C" __global__ void {name}(const uint4 *a, const uint2 *b, uint4 *c) {{
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  uint4 d = c[i];
  {body}
  c[i] = d;
}}
"""
_SUMS = '"+r"(d.x), "+r"(d.y), "+r"(d.z), "+r"(d.w) : "r"(a[i].x), "r"(a[i].y), "r"(a[i].z), "r"(a[i].w)'  # fmt: skip  # noqa: E501
_MMA = """asm("mma.sync.aligned.m16n8k{k}.row.col.{sum}.{factor}.{factor}.{sum} {d}, {{%4, %5, %6, %7}},"
      " {{%8, %9}}, {d};" : {sums}, "r"(b[i].x), "r"(b[i].y));"""  # noqa: E501
# B is the first 256 bytes of the block's part of b: two core matrices, with no swizzle.
_WGMMA = """__shared__ __align__(128) uint2 tile[128];
  tile[threadIdx.x] = b[i];
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  unsigned long long descriptor = __cvta_generic_to_shared(tile) >> 4 | 8 << 16 | 16ull << 32;
  asm volatile("wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n8k{k}.{sum}.{factor}"
      ".{factor} {d}, {{%4, %5, %6, %7}}, %8, 1, 1, 1{transpose}; wgmma.commit_group.sync.aligned;"
      " wgmma.wait_group.sync.aligned 0;" : {sums}, "l"(descriptor) : "memory");"""


def forms_for(version):
    """Each is an instruction, and the types of its factors and of its sums."""
    factors = ["f16", "bf16", "tf32"] * (version >= 80) + ["e4m3", "e5m2"] * (version >= 89)
    pairs = [
        (x, sum) for x in factors for sum in ("f32", "f16")[: 1 if x in ("bf16", "tf32") else 2]
    ]
    return [(kind, *pair) for kind in ["mma"] + ["wgmma"] * (version == 90) for pair in pairs]


def source_of(kind, factor, sum):
    body = (_MMA if kind == "mma" else _WGMMA).format(
        k=256 // FLOATS[factor].bits,
        factor=factor,
        sum=sum,
        d="{%0, %1}" if sum == "f16" else "{%0, %1, %2, %3}",
        sums=_SUMS,
        transpose=", 0" * (FLOATS[factor].bits == 16),
    )
    return _KERNEL.format(name=f"{kind}_{factor}_{sum}", body=body)


def draw(rng, type, words, case, exponents):
    format = FLOATS[type]
    count, top = words * 32 // format.bits, (1 << format.exponent) - 1
    if exponents is None:
        return np.zeros(words, np.uint32)
    low, high = np.clip(np.add(exponents, top // 2), 0, top - 1)
    exponent = rng.integers(low - (low == high == top - 1), high + (high == 0) + 1, count)
    magnitude = exponent << format.fraction | rng.integers(1 << format.fraction, size=count)
    if case == "sparse":
        magnitude *= rng.random(count) < 0.35
    if case == "special":  # zeros, infinities and NaNs, of which a sum meets about one
        specials = [0, top << format.fraction, (1 << format.bits - 1) - 1]
        is_special = rng.random(count) < format.bits / 400
        magnitude = np.where(is_special, rng.choice(specials, count), magnitude)
    bits = rng.integers(2, size=count) << format.bits - 1 | magnitude
    return bits.astype(f"u{format.bits // 8}").view(np.uint32)


def run(log):
    version, threads = first_gpu().version, 128
    forms = forms_for(version)
    if log.quick:
        forms = forms[:1] + forms[1:][-1:]
    module = build("".join(source_of(*form) for form in forms), specific=version == 90)
    for kind, factor, sum in forms:
        rng, name = np.random.default_rng(0), f"{kind}_{factor}_{sum}"
        a, b, c = (
            np.stack([draw(rng, type, threads * words, case, CASES[case][which]) for case in CASES])
            for type, words, which in ((factor, 4, 0), (factor, 2, 0), (sum, 4, 1))
        )
        ours = record(module[name], len(CASES), threads, (a, b), d := c.copy())
        a, b, c, d = (each.reshape(len(CASES), threads, -1) for each in (a, b, c, d))
        used = np.s_[..., : 2 if sum == "f16" else 4]
        log.keep(f"tensor_cores.{name}", a=a, b=b, c=c[used], d=d[used])
        ours = None if ours is None else ours.reshape(d.shape)[used]
        wrong = (
            []
            if ours is None
            else [x for x, *two in zip(CASES, ours, d[used]) if (two[0] != two[1]).any()]
        )
        log.row("Tensor cores", form=name, **agreement(ours, d[used]), differs_in=", ".join(wrong))
