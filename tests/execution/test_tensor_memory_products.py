"""The products that work in tensor memory, against NumPy. Small numbers keep every sum exact."""

from typing import NamedTuple

import numpy as np
import pytest

import warplift
from tests.execution.tensor_memory import LANE, Program, State, layout, packed

MORE = pytest.mark.every_arch
# The columns of A, the metadata and the scales. D starts at 0.
A_AT, METADATA_AT, SCALES_AT = 256, 272, (280, 288)
# The code in an instruction descriptor; and the bits of the exponent and the fraction.
FORMATS = {
    "f16": (0, 5, 10), "bf16": (1, 8, 7), "tf32": (2, 8, 23), "u8": (0, 0, 7), "s8": (1, 0, 7),
    "e4m3": (0, 4, 3), "e5m2": (1, 5, 2), "e2m3": (3, 2, 3), "e3m2": (4, 3, 2), "e2m1": (5, 2, 1),
}  # fmt: skip
SUMS = {"f16": (0, np.float16), "f32": (1, np.float32), "s32": (2, np.int32)}
SCALES = {"mxf8f6f4": 1, "mxf4": 2, "mxf4nvf4": 4}  # to a row


def bits_of(format):
    return 1 + sum(FORMATS[format][1:])


def encode(numbers, format):
    """Whole numbers of magnitude up to 4."""
    _, exponent, fraction = FORMATS[format]
    if not exponent:
        return numbers.astype(np.int8).view(np.uint8)
    significand, power = np.frexp(abs(numbers))
    codes = (power - 3 + (1 << exponent - 1) + 2 * significand) * 2.0**fraction * (numbers != 0)
    codes = codes.astype(np.uint32) | (numbers < 0).astype(np.uint32) << exponent + fraction
    return codes.astype(f"u{max(bits_of(format) // 8, 1)}")


class Case(NamedTuple):
    kind: str = "f16"
    m: int = 128
    n: int = 24
    a: str = "f16"
    b: str = "f16"
    sums: str = "f32"
    swizzle: int = 128
    flags: str = ""  # words, as tested with `has`
    hint: str = ""

    def has(self, flag):
        return flag in self.flags.split()

    @property
    def descriptor(self):
        codes = [1 if "mxf4" in self.kind else FORMATS[each][0] for each in (self.a, self.b)]
        bits = codes[0] << 7 | codes[1] << 10 | self.n >> 3 << 17 | self.m >> 4 << 24
        named = {"selector": 0, "sp": 2, "saturate": 3, "-a": 13, "-b": 14, "ta": 15, "tb": 16}
        bits |= sum(1 << at for flag, at in named.items() if self.has(flag))
        if self.kind not in SCALES:
            return bits | SUMS[self.sums][0] << 4
        return bits | (not self.has("e4m3")) << 23 | self.byte(0) << 29 | self.byte(1) << 4

    def byte(self, side):
        return {1: (3, 1), 2: (0, 2), 4: (0, 0)}[SCALES[self.kind]][side]

    @property
    def half_lane(self):
        return 16 * (self.m == 64 and not self.has("ws"))

    @property
    def step(self):
        name = f"mma{'.ws' * self.has('ws')}{'.sp' * self.has('sp')}.GROUP.kind::{self.kind}"
        lane, before, after = self.half_lane * LANE, "", ""
        if self.kind in SCALES:
            name += f".block_scale.block{16 if self.kind == 'mxf4nvf4' else 32}"
            before = "[t+{}], [t+{}], ".format(*SCALES_AT)
        elif self.has("mask") and not self.has("ws"):
            before = f"{{{', '.join(f'x{n}' for n in range(4 << self.has('pair')))}}}, "
        after = ", wide" * (self.has("mask") and self.has("ws")) + ", 2" * self.has("quarter")
        a = f"[t+{A_AT + lane}]" if self.has("tmem") else "da"
        descriptor = "x7" if self.has("dynamic") else self.descriptor
        operands = f"[t+{lane}], {a}, db, {f'[t+{METADATA_AT}], ' * self.has('sp')}{descriptor}"
        adds = int(not self.has("fresh"))
        return f"tcgen05.{name}{self.hint} {operands}, {before}{adds}{after};"

    def places(self):
        """The lane and column of each element of a block's D."""
        rows = self.m >> self.has("pair")
        if self.half_lane:
            lanes, columns = 16 + layout([16, 4], [1, 32]), layout([self.n], [1]) << 7
        else:
            lanes, columns = (
                layout([rows], [1]),
                layout([self.n * rows // 128, 128 // rows], [128, rows]),
            )
        offsets = lanes[:, None] + columns
        return offsets % 128, offsets // 128


def stage(case, state, block, side, numbers):
    format = (case.a, case.b)[side]
    items, bits = encode(numbers, format), bits_of(format)
    if side or not case.has("tmem"):
        items = packed(items, bits, padded="mxf4" not in case.kind) if bits < 8 else items
        state.stage(block, side, items, case.swizzle, case.has(("ta", "tb")[side]))
        return
    items = packed(items, 4, False) if "mxf4" in case.kind else items << 2 * (bits == 4)
    lanes = case.places()[0]
    for copy in np.unique(lanes, axis=1).T:  # each quarter reads its own lanes
        state.cells[block, copy, A_AT : A_AT + 8] = items.view(np.uint32)


def spread_out(case, state, block, kept):
    """Chooses where each row's elements belong, and gives the whole of A."""
    rows, tf32 = len(kept), case.a == "tf32"
    units = np.split(kept, 16 if bits_of(case.a) > 8 and not tf32 else 8 if tf32 else 32, 1)
    groups = 8 if tf32 else len(units) // 2
    choices = [(0, 1), (2, 3)] if tf32 else [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)]
    chosen = state.random.choice(choices, (rows, groups))
    whole = np.zeros((rows, groups, 2 if tf32 else 4, units[0].shape[1]))
    at = chosen[..., :1] // 2 if tf32 else chosen
    np.put_along_axis(whole, at[..., None], kept.reshape(rows, groups, at.shape[-1], -1), 2)
    if groups == 8:  # in nibbles, with 128 lanes to each
        places = layout([8, 2, rows // 16], [1, 512, 16])[:, None] + layout([4, 2], [128, 8])
    else:
        places = layout([rows], [1])[:, None] + layout([16], [128])
    nibbles = np.zeros((16, 128), np.uint8)
    for start in range(0, 128, rows):
        nibbles.flat[places + start] = chosen[..., 0] | chosen[..., 1] << 2
    first = METADATA_AT + case.has("selector")
    state.cells[block, :, first : first + 2] = packed(nibbles.T, 4, False).view(np.uint32)
    return whole.reshape(rows, -1)


def scaled(case, state, blocks, side, numbers, quarters=range(4)):
    count = SCALES[case.kind]
    powers = state.random.integers(-2, 3, (len(numbers), count))
    codes = (powers + 7 << 3) + 4 if case.has("e4m3") else powers + 127
    columns, lanes = np.divmod(np.arange(len(numbers))[:, None], 32)
    bytes_ = 4 * (SCALES_AT[side] + columns) + case.byte(side) + np.arange(count)
    for block in blocks:
        for quarter in quarters:
            state.cells.view(np.uint8)[block, lanes + 32 * quarter, bytes_] = codes
    factors = 2.0**powers * (1.5 if case.has("e4m3") else 1)
    return numbers * factors.repeat(numbers.shape[1] // count, 1)


def small(state, format, *shape):
    return state.random.integers(0 if format == "u8" else -4, 5, shape).astype(float)


def right_factor(case, state, k):
    blocks, shift = len(state.cells), 2 * (case.has("ws") and case.has("mask"))
    b = small(state, case.b, case.n + shift, k)
    for block, half in enumerate(np.split(b, blocks)):
        stage(case, state, block, 1, half)
    if shift:  # the fourth example in PTX's manual
        state.words[:2] = 0x01020100, 0b0011 | 1 << 7 | 2 << 8 | 3 << 16 | shift << 24
        patterns = "1110000", "1100001", "0011100", "0001110"
        zeros = np.concatenate([np.resize(list(each), case.n // 4) for each in patterns]) == "1"
        b = b[shift:] * ~zeros[:, None]
    if case.kind in SCALES:
        parts = np.split(b, 128 * blocks // case.m)
        quarters = np.split(np.arange(4), len(parts))
        parts = [scaled(case, state, range(blocks), 1, *each) for each in zip(parts, quarters)]
        b = np.concatenate(parts)
    return -b if case.has("-b") else b


def check(case, program, way):
    state, type = State(program.pair), SUMS[case.sums][1]
    k = 64 if "mxf4" in case.kind else 256 // max(bits_of(case.a), 8)
    if case.has("mask"):
        state.words[:] = state.random.integers(0, 1 << 32, 8)
    if case.has("dynamic"):
        state.words[7] = case.descriptor
    b, (lanes, columns), sums = right_factor(case, state, k << case.has("sp")), case.places(), []

    def words(numbers):
        return numbers.astype(type).view(f"u{type().itemsize}")

    for block, cells in enumerate(state.cells):
        a, c = small(state, case.a, len(lanes), k), 4 * small(state, "s8", *lanes.shape)
        stage(case, state, block, 0, a)
        a = spread_out(case, state, block, a) if case.has("sp") else a
        a = scaled(case, state, [block], 0, a) if case.kind in SCALES else a
        c = c + np.sign(c) * (2**31 - 17) * case.has("saturate")
        cells[lanes, columns] = words(c)
        d = (-a if case.has("-a") else a) @ b.T
        d = d + (0 if case.has("fresh") else c / 4 if case.has("quarter") else c)
        if case.has("mask") and not case.has("ws"):
            d = np.where(state.words[4 * block + lanes // 32] >> lanes % 32 & 1, c, d)
        sums.append(words(np.clip(d + 0, -(2**31), 2**31 - 1)))
    want = state.cells.copy()
    want[:, lanes, columns] = sums
    if "ashift" in case.hint:
        quarters = want.reshape(-1, 32, want.shape[-1])[..., A_AT : A_AT + 8]
        quarters[:, :-1] = quarters[:, 1:]
    assert np.array_equal(program.run(way, case.step, state), want), case


E4M3, E2M1 = {"a": "e4m3", "b": "e4m3"}, {"a": "e2m1", "b": "e2m1"}
GROUPS = {
    "usual": [
        Case(n=256, swizzle=32),
        Case(flags="fresh ta tb -a", swizzle=64, n=40, hint=".collector::a::fill"),
        Case(m=64, flags="tmem mask quarter", swizzle=16),
        Case(m=32, n=64, flags="ws mask", hint=".collector::b2::lastuse"),
        Case("mxf8f6f4", n=72, a="e2m1", b="e3m2", flags="sp"),
    ],
    "pair": [
        Case(m=256, n=48, flags="pair mask tb", swizzle=32),
        Case(m=128, n=32, flags="pair tmem -b"),
    ],
    "types": [
        Case(a="bf16", b="bf16", flags="dynamic tb", swizzle=16),
        Case(sums="f16", flags="dynamic quarter"),
        Case("tf32", m=64, n=32, a="tf32", b="tf32", flags="ta tb"),
        Case("tf32", a="tf32", b="tf32", flags="tmem", hint=".ashift"),
        Case("f8f6f4", a="e5m2", b="e4m3", n=16, flags="dynamic ta tb"),
        Case("f8f6f4", a="e2m3", b="e2m1", sums="f16", flags="dynamic -b"),
        Case("f8f6f4", a="e2m1", b="e3m2", flags="dynamic tmem"),
        Case("i8", a="s8", b="u8", sums="s32"),
        Case("i8", m=64, n=128, a="u8", b="s8", sums="s32", flags="ws tmem saturate"),
        Case("mxf8f6f4", n=192, a="e4m3", b="e2m1", flags="dynamic"),
        Case("mxf4", **E2M1, flags="-a"),
        Case("mxf4nvf4", n=256, **E2M1, swizzle=64, flags="e4m3 tmem"),
        Case("mxf4nvf4", **E2M1, flags="fresh"),
    ],
    "sparse": [
        Case(flags="sp selector"),
        Case(m=64, n=64, a="bf16", b="bf16", flags="sp ws tb"),
        Case("tf32", a="tf32", b="tf32", flags="sp tmem"),
        Case("f8f6f4", **E4M3, flags="sp"),
        Case("i8", m=32, n=64, a="s8", b="s8", sums="s32", flags="sp ws"),
        Case("mxf4", **E2M1, flags="sp"),
        Case("mxf4nvf4", **E2M1, flags="sp e4m3"),
    ],
    "more pairs": [
        Case(m=256, n=32, flags="pair sp"),
        Case("mxf8f6f4", m=256, n=192, **E4M3, flags="pair"),
        Case("mxf4nvf4", m=128, n=128, **E2M1, flags="pair e4m3"),
    ],
}
USUAL = {("usual", "ptx-again"), ("pair", "sass-again")}


def program_of(cases):
    return Program(tuple(dict.fromkeys(case.step for case in cases)), pair=cases[0].has("pair"))


@pytest.mark.parametrize(
    ("group", "way"),
    [
        pytest.param(group, way, marks=() if (group, way) in USUAL else MORE)
        for group in GROUPS
        for way in ("sass", "ptx", "sass-again", "ptx-again", "cuda")
    ],
)
def test_products(group, way):
    for case in GROUPS[group]:
        check(case, program_of(GROUPS[group]), way)


def test_a_sum_is_cut_and_not_rounded():
    """Each product keeps 25 bits below the largest term, and the sum then keeps 23."""
    case, state = GROUPS["usual"][0], State()
    a, b = np.zeros((128, 16), np.float16), np.full((case.n, 16), 2**-12, np.float16)
    a[0, :3], a[1, :4], a[2] = 2**-13, 2**-13, 2**-14
    state.stage(0, 0, a)
    state.stage(0, 1, b)
    state.cells.view(np.float32)[...] = 1
    got = program_of(GROUPS["usual"]).run("ptx-again", case.step, state).view(np.float32)
    assert got[0, :3, 0].tolist() == [1, 1 + 2**-23, 1]


@MORE
@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case(m=256), "no valid shape"),
        (Case(n=264), "no valid shape"),
        (Case(a="bf16", b="bf16", sums="f16"), "not one of kind f16"),
        (Case(m=64, flags="sp"), "sparse A is not supported"),
        (Case(), "swizzle mode 3"),
    ],
)
def test_bad_descriptors(case, message):
    state = State()
    state.words[7], state.descriptors = case.descriptor, [3 << 61] * 2
    with pytest.raises(warplift.KernelFault, match=message):
        program_of(GROUPS["types"]).run("sass", GROUPS["types"][0].step, state)
