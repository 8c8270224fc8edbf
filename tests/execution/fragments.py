"""How PTX lays out matrices and small floats, and kernels that try an instruction at a time."""

import functools
import itertools
import re
from dataclasses import dataclass

import numpy as np

from tests.execution.conftest import read

LANES = np.arange(32)
GROUP, PLACE = LANES // 4, LANES % 4
MOST_WORDS = 40  # that a lane reads or writes for one instruction
BITS = {
    "f64": 64,
    "f32": 32,
    "s32": 32,
    "tf32": 32,
    "f16": 16,
    "bf16": 16,
    "s4": 4,
    "u4": 4,
    "b1": 1,
}


def bits_of(kind):
    return BITS.get(kind, 8)


def small_floats(kind):
    """The value of each code of a format like e4m3."""
    exponent_bits, fraction_bits = int(kind[1]), int(kind[3])
    exponent, fraction = np.divmod(
        np.arange(2 ** (exponent_bits + fraction_bits)), 2**fraction_bits
    )
    scale = 2.0 ** (np.maximum(exponent, 1) - (2 ** (exponent_bits - 1) - 1))
    sizes = ((exponent > 0) + fraction / 2**fraction_bits) * scale
    if kind == "e5m2":
        sizes[-4:] = np.inf, np.nan, np.nan, np.nan
    elif kind == "e4m3":
        sizes[-1] = np.nan
    return np.concatenate([sizes, -sizes])


def encode(numbers, kind):
    """The bits of numbers that a format holds exactly."""
    if kind[0] == "e":
        codes = (numbers[..., None] == small_floats(kind)).argmax(-1)
        return codes << 2 if kind == "e2m1" else codes  # mma wants it in the middle of a byte
    if kind in ("f16", "f64"):
        size = bits_of(kind) // 8
        return numbers.astype(f"f{size}").view(f"u{size}")
    if kind in ("f32", "tf32", "bf16"):
        return numbers.astype("f4").view("u4") >> 32 - bits_of(kind)
    return numbers.astype("i8") % 2 ** bits_of(kind)


def words(codes, bits):
    """Pack each row of codes into 32-bit words."""
    spelt = codes.astype("u8")[..., None] >> np.arange(bits, dtype="u8") & 1
    flat = spelt.astype("u1").reshape(len(codes), -1)
    return np.ascontiguousarray(np.packbits(flat, axis=1, bitorder="little")).view("u4")


def factor_words(codes, bits):
    """Each lane's words of A, or of B transposed."""
    run = max(32 // bits, 1)
    pieces = [
        codes[(GROUP + top)[:, None], left + run * PLACE[:, None] + np.arange(run)]
        for left in range(0, codes.shape[1], 4 * run)
        for top in range(0, codes.shape[0], 8)
    ]
    return words(np.hstack(pieces), bits)


def sum_words(codes, bits):
    """Each lane's words of C or D."""
    return words(np.hstack(codes.reshape(-1, 32, 2)), bits)


def factor_fragment(matrix, kind):
    return factor_words(encode(matrix, kind), bits_of(kind))


def sum_fragment(matrix, kind):
    return sum_words(encode(matrix, kind), bits_of(kind))


def sparse_rows(rng, rows, k, bits):
    """The k of each element that a row keeps, and the two-bit numbers that say so."""
    chunks = k * bits // (64 if bits >= 16 else 32)
    choices = [(0, 1), (2, 3)] if bits == 32 else [(x, y) for y in range(4) for x in range(y)]
    indices = rng.choice(choices, (rows, chunks))
    present = (indices[..., None] == np.arange(4)).any(2).reshape(rows, -1)
    present = present[:, ::2] if bits == 32 else present.repeat(k // chunks // 4, 1)
    return present.nonzero()[1].reshape(rows, -1), indices.reshape(rows, -1)


def sparse_layout(rng, k, bits, selector):
    """The same for 16 rows, with the numbers in each lane's word."""
    places, indices = sparse_rows(rng, 16, k, bits)
    by_row = indices.reshape(2, 8, -1, 8 if bits >= 16 else 16)  # half, group, lane, index
    held = by_row.transpose(1, 2, 0, 3).reshape(8, -1, 16)
    layout = rng.integers(0, 4, (8, 4, 16))
    layout[:, selector * held.shape[1] : (selector + 1) * held.shape[1]] = held
    return places, words(layout.reshape(32, 16), 2)


@dataclass
class Case:
    """PTX that makes `expected` in registers o0 and on from `given` in i0 and on, a row a lane.

    The pairs of those that are doubles are also named di0, di2, do0 and so on.
    """

    ptx: str
    given: np.ndarray
    expected: np.ndarray
    since: int = 75

    def statements(self, number):
        start = number * 32 * 4 * MOST_WORDS
        inputs, outputs = range(self.given.shape[1]), range(self.expected.shape[1])
        doubles = sorted(set(re.findall(r"\bd([io])(\d+)", self.ptx)))
        pairs = [(side, f"d{side}{n}", f"{{{side}{n}, {side}{int(n) + 1}}}") for side, n in doubles]
        return [
            *(f"ld.global.b32 i{n}, [source + {start + 4 * n}]" for n in inputs),
            *(f"mov.b64 {double}, {pair}" for side, double, pair in pairs if side == "i"),
            self.ptx,
            *(f"mov.b64 {pair}, {double}" for side, double, pair in pairs if side == "o"),
            *(f"st.global.b32 [target + {start + 4 * n}], o{n}" for n in outputs),
        ]


def registers(side, counts, doubles=False):
    """Vectors of so many words each, one after another."""
    ends = list(itertools.accumulate(counts))
    return [
        "{" + ", ".join("d" * doubles + f"{side}{n}" for n in range(start, end, 1 + doubles)) + "}"
        for start, end in zip([0, *ends], ends)
    ]


def quad_case(a_order, b_order, d_kind, c_kind, a, b, c, d):
    """m8n8k4 on halves, from the bits of four each of A, B, C and D."""
    lane, four, eight = LANES[:, None], np.arange(4), np.arange(8)
    pair, low, upper = lane // 4 % 4, lane % 4, lane // 16 * 4
    left = a[pair, low + upper, four] if a_order == "row" else a[pair, four + upper, low]
    right = b[pair, low, four + upper] if b_order == "row" else b[pair, four, low + upper]

    def held(matrix, kind):
        row, column = (lane & 1) + (eight & 2) + upper, (eight & 5) + (lane & 2)
        part = matrix[pair, row, column] if kind == "f32" else matrix[pair, low + upper, eight]
        return words(part, bits_of(kind))

    given, expected = [words(left, 16), words(right, 16), held(c, c_kind)], held(d, d_kind)
    operands = registers("o", [expected.shape[1]]) + registers("i", [x.shape[1] for x in given])
    name = f"mma.sync.aligned.m8n8k4.{a_order}.{b_order}.{d_kind}.f16.f16.{c_kind}"
    return Case(f"{name} {', '.join(operands)}", np.hstack(given), expected)


def kernel_text(cases, arch):
    body = ";\n  ".join(line for n, case in enumerate(cases) for line in case.statements(n))
    return f"""
.version 9.0
.target sm_{arch}
.address_size 64
.visible .entry cases(.param .u64 given, .param .u64 results) {{
  .shared .align 16 .b8 tile[512];
  .reg .b32 i<{MOST_WORDS}>, o<{MOST_WORDS}>, lane, row, own;
  .reg .b64 di<{MOST_WORDS}>, do<{MOST_WORDS}>, source, target;
  mov.u32 lane, %tid.x;
  mov.u32 own, tile;
  mad.lo.u32 own, lane, 16, own;
  ld.param.u64 source, [given];
  ld.param.u64 target, [results];
  mad.wide.u32 source, lane, {4 * MOST_WORDS}, source;
  mad.wide.u32 target, lane, {4 * MOST_WORDS}, target;
  {body};
  ret;
}}
"""


@functools.cache
def assembled(text, arch, level="sass"):
    (kernel,) = read(text, arch, level).kernels
    return kernel


def mistakes(kernel, cases, device="cpu"):
    """The PTX of each case that gives a wrong word."""
    given = np.zeros((len(cases), 32, MOST_WORDS), "u4")
    results = np.zeros_like(given)
    for rows, case in zip(given, cases):
        rows[:, : case.given.shape[1]] = case.given
    kernel.launch(1, 32, given, results, timeout=60, device=device)
    return [
        case.ptx
        for rows, case in zip(results, cases)
        if (rows[:, : case.expected.shape[1]] != case.expected).any()
    ]
