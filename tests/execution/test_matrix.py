"""The tensor cores' products, and the instructions that move their matrices."""

import functools
import re
from fractions import Fraction

import numpy as np
import pytest

import warplift
from tests.execution import ieee
from tests.execution.fragments import (
    GROUP,
    LANES,
    PLACE,
    Case,
    assembled,
    bits_of,
    encode,
    factor_fragment,
    kernel_text,
    mistakes,
    quad_case,
    registers,
    small_floats,
    sparse_layout,
    sum_fragment,
)
from tests.support.toolchain import cubin

rng = np.random.default_rng(0)
SPECIFIC = 121  # `since` for what needs sm_120a


def factors(shape, kind, sums):
    """Floats are few and close enough that sums of their products are exact."""
    if kind[0] in "sub" and kind != "bf16":
        least = -(2 ** (bits_of(kind) - 1)) * (kind[0] == "s")
        return rng.integers(least, least + 2 ** bits_of(kind), shape)
    if sums == "f16":
        return rng.integers(-3, 4, shape).astype(float)
    if kind[0] == "e":
        values = small_floats(kind)
        return rng.choice(values[np.isin(values, np.arange(-255, 256) / 8)], shape)
    return rng.integers(-255, 256, shape) / 4


def multiply(name, sums, a, b, c, d, since, more=(), selector=()):
    given = [a, b, sum_fragment(c, sums)]
    expected, doubles = sum_fragment(d, sums), sums == "f64"
    operands = registers("o", [expected.shape[1]], doubles)
    operands += registers("i", [part.shape[1] for part in given], doubles)
    operands += [f"i{sum(part.shape[1] for part in given)}", *selector] * len(more)
    return Case(f"{name} {', '.join(operands)}", np.hstack([*given, *more]), expected, since)


def addend(m, sums):
    """With a half in each float, no sum is a zero, whose sign would be open."""
    return rng.integers(-100, 100, (m, 8)) + (sums != "s32") / 2 + (sums == "f32") / 256


def dense(m, k, sums, a_kind, b_kind, since, option=""):
    a, b, c = factors((m, k), a_kind, sums), factors((k, 8), b_kind, sums), addend(m, sums)
    d, before, after = a @ b + c, option, ""
    if option == ".satfinite":
        c = rng.choice([-1, 1], (m, 8)) * (2**31 - 1 - abs(c))
        d = np.clip(a @ b + c, -(2**31), 2**31 - 1)
    elif a_kind == "b1":
        before, after = "", f"{option}.popc"
        d = d if option == ".and" else (a[:, :, None] ^ b).sum(1) + c
    name = f"mma.sync.aligned.m{m}n8k{k}.row.col{before}.{sums}.{a_kind}.{b_kind}.{sums}{after}"
    left = factor_fragment(a, a_kind)
    if a_kind == "tf32":  # the bits that it has no room for do not count
        left |= rng.integers(0, 2**13, left.shape, "u4")
    return multiply(name, sums, left, factor_fragment(b.T, b_kind), c, d, since)


def rounded_doubles(mode, suffix):
    a, b, c = (rng.standard_normal(shape) for shape in [(8, 4), (4, 8), (8, 8)])
    d = c.copy()
    for row, column, k in np.ndindex(8, 8, 4):
        exact = Fraction(a[row, k]) * Fraction(b[k, column]) + Fraction(d[row, column])
        d.view("u8")[row, column] = ieee.F64.encode(exact, mode)
    name = f"mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64{suffix}"
    return multiply(name, "f64", factor_fragment(a, "f64"), factor_fragment(b.T, "f64"), c, d, 80)


def sparse(k, sums, a_kind, b_kind, selector, since, option=""):
    kept, b, c = (
        factors((16, k // 2), a_kind, sums),
        factors((k, 8), b_kind, sums),
        addend(16, sums),
    )
    bits = bits_of(a_kind)
    places, layout = sparse_layout(rng, k, bits, selector)
    a = np.zeros((16, k))
    np.put_along_axis(a, places, kept, 1)
    types = f"{sums}.{a_kind}.{b_kind}.{sums}"
    name = f"mma.sp::ordered_metadata.sync.aligned.m16n8k{k}.row.col{option}.{types}"
    left, right = factor_fragment(kept, a_kind), factor_fragment(b.T, b_kind)
    return multiply(name, sums, left, right, c, a @ b + c, since, [layout], [str(selector)])


def in_quads(a_order, b_order, d_kind, c_kind):
    a, b = factors((4, 8, 4), "f16", "f16"), factors((4, 4, 8), "f16", "f16")
    c = addend(32, "f16").reshape(4, 8, 8)
    codes = encode(a, "f16"), encode(b, "f16"), encode(c, c_kind), encode(a @ b + c, d_kind)
    return quad_case(a_order, b_order, d_kind, c_kind, *codes)


def random_rows():
    """32 rows of 16 bytes, and the row that each lane will name."""
    return rng.integers(0, 256, (32, 16), "u1"), rng.permutation(32)


def by_lane(matrices):
    """Each matrix of 8 rows of 16 bytes is one word in each lane."""
    return np.ascontiguousarray(matrices).reshape(-1, 32, 4).view("u4")[..., 0].T


def transposed_halves(rows):
    return np.ascontiguousarray(rows.view("u2").reshape(-1, 8, 8).swapaxes(1, 2)).view("u1")


ADDRESS = "sub.u32 row, {0}, lane; mad.lo.u32 row, row, 16, own"
SYNC = "bar.warp.sync -1"


def load(shape, count, element, since):
    stored, picks = random_rows()
    rows, total = stored[picks], count * (2 if shape.startswith("m16") else 1)
    if packed := re.search(r"b(\d)x16_p", element):
        spelt = np.unpackbits(rows, axis=1, bitorder="little")[:, : 16 * int(packed[1])]
        rows = np.packbits(spelt.reshape(32, 16, -1), axis=2, bitorder="little")[..., 0]
    if shape.endswith("trans"):
        rows = (
            transposed_halves(rows) if element == "b16" else rows.reshape(2, 16, 16).swapaxes(1, 2)
        )
    (targets,) = registers("o", [total])
    ptx = [
        f"{SYNC}; st.shared.v4.b32 [own], {{i0, i1, i2, i3}}; {SYNC}; {ADDRESS.format('i4')}",
        f"ldmatrix.sync.aligned.{shape}.x{count}.shared.{element} {targets}, [row]",
    ]
    picks[8 * total :] = 12345 if since > 75 else 0  # from sm_80, the other lanes' do not matter
    given = np.hstack([stored.view("u4"), picks[:, None]])
    return Case("; ".join(ptx), given, by_lane(rows)[:, :total], since)


def store(shape, count, element, since):
    rows, picks = random_rows()
    held = transposed_halves(rows) if shape == "m8n8.trans" else rows
    if element == "b8":  # the rows are the columns of a matrix that is laid out as D is
        byte = np.arange(4)
        held = rows.reshape(4, 8, 16)[
            :, 2 * PLACE[:, None] + byte % 2, GROUP[:, None] + byte // 2 * 8
        ]
    expected = np.zeros_like(rows)
    expected[picks[: 8 * count]] = rows[: 8 * count]
    (sources,) = registers("i", [count])
    ptx = [
        f"{SYNC}; st.shared.v4.b32 [own], {{0, 0, 0, 0}}; {SYNC}; {ADDRESS.format('i4')}",
        f"stmatrix.sync.aligned.{shape}.x{count}.shared.{element} [row], {sources}",
        f"{SYNC}; ld.shared.v4.b32 {{o0, o1, o2, o3}}, [own]",
    ]
    given = np.hstack([by_lane(held), picks[:, None]])
    return Case("; ".join(ptx), given, expected.view("u4"), since)


def transpose():
    rows = random_rows()[0][:8]
    ptx = "movmatrix.sync.aligned.m8n8.trans.b16 o0, i0"
    return Case(ptx, by_lane(rows), by_lane(transposed_halves(rows)))


ANY_FORMAT = ".kind::f8f6f4"
GROUPS = {
    "floats": [
        dense(16, 8, "f16", "f16", "f16", 75),
        dense(16, 8, "f32", "f16", "f16", 75),
        dense(16, 16, "f16", "f16", "f16", 80),
        dense(16, 16, "f32", "f16", "f16", 80),
        *(dense(16, k, "f32", "bf16", "bf16", 80) for k in (8, 16)),
        *(dense(16, k, "f32", "tf32", "tf32", 80) for k in (4, 8)),
    ],
    "doubles": [
        rounded_doubles("rn", ""),
        rounded_doubles("rz", ".rz"),
        *(dense(16, k, "f64", "f64", "f64", 90) for k in (4, 8, 16)),
    ],
    "integers": [
        dense(8, 16, "s32", "s8", "u8", 75),
        dense(8, 16, "s32", "s8", "s8", 75, ".satfinite"),
        dense(8, 32, "s32", "u4", "s4", 75),
        dense(16, 16, "s32", "u8", "u8", 80),
        dense(16, 32, "s32", "u8", "s8", 80, ".satfinite"),
        dense(16, 64, "s32", "s4", "u4", 80),
    ],
    "bits": [
        dense(8, 128, "s32", "b1", "b1", 75, ".xor"),
        dense(16, 256, "s32", "b1", "b1", 80, ".and"),
    ],
    "small floats": [
        dense(16, 32, "f32", "e4m3", "e5m2", 89),
        dense(16, 16, "f16", "e5m2", "e4m3", 89),
        dense(16, 32, "f32", "e2m1", "e3m2", SPECIFIC, ANY_FORMAT),
        dense(16, 32, "f32", "e2m3", "e4m3", SPECIFIC, ANY_FORMAT),
    ],
    "sparse": [
        sparse(16, "f32", "f16", "f16", 3, 80),
        sparse(32, "f32", "bf16", "bf16", 1, 80),
        sparse(8, "f32", "tf32", "tf32", 2, 80),
        sparse(16, "f32", "tf32", "tf32", 1, 80),
        sparse(32, "s32", "s8", "u8", 1, 80),
        sparse(64, "s32", "u4", "s4", 1, 80),
    ],
    "sparse small floats": [
        sparse(64, "f32", "e4m3", "e5m2", 0, 89),
        sparse(64, "f16", "e2m1", "e3m2", 0, SPECIFIC, ANY_FORMAT),
    ],
    "quads": [
        in_quads("row", "col", "f32", "f32"),
        in_quads("col", "row", "f16", "f16"),
        in_quads("row", "row", "f32", "f16"),
    ],
    "moves": [
        transpose(),
        load("m8n8", 1, "b16", 80),
        load("m8n8", 4, "b16", 75),
        load("m8n8.trans", 2, "b16", 75),
        load("m16n16.trans", 2, "b8", SPECIFIC),
        load("m16n16.trans", 1, "b8x16.b4x16_p64", SPECIFIC),
        load("m8n16", 4, "b8x16.b6x16_p32", SPECIFIC),
        store("m8n8", 4, "b16", 90),
        store("m8n8.trans", 2, "b16", 90),
        store("m16n8.trans", 2, "b8", SPECIFIC),
    ],
}


@functools.cache
def build(group, arch, level="sass"):
    version = SPECIFIC if arch == "120a" else arch
    cases = [case for case in GROUPS[group] if case.since <= version]
    return assembled(kernel_text(cases, arch), arch, level), cases


@pytest.mark.parametrize(
    ("group", "arch"),
    [
        ("floats", 80), ("doubles", 90), ("integers", 80), ("small floats", "120a"), ("sparse", 80),
        ("sparse small floats", "120a"), ("bits", 80), ("quads", 75), ("moves", "120a"),
    ],
)  # fmt: skip
def test_each_form_recompiles_to_one_instruction_that_agrees_with_numpy(group, arch):
    kernel, cases = build(group, arch)
    ptx = kernel.ptx()
    assert len(re.findall(r"mma\.|matrix\.", ptx)) == len(cases)
    assert not mistakes(assembled(ptx, arch), cases)


@pytest.mark.every_arch
@pytest.mark.parametrize("group", GROUPS)
def test_each_form_agrees_with_numpy_by_way_of_cuda(group):
    assert not mistakes(*build(group, "120a", "cuda"))


@pytest.mark.parametrize("group", GROUPS)
def test_each_form_agrees_with_numpy_as_ptx(group):
    assert not mistakes(*build(group, "120a", "ptx"))


@pytest.mark.parametrize(("group", "arch"), [("bits", 120), ("sparse small floats", 90)])
def test_what_ptxas_builds_from_other_forms_agrees_too(group, arch):
    """NVIDIA's emulation of one form by another checks both layouts."""
    assert not mistakes(*build(group, arch))


@pytest.mark.parametrize(("group", "arch"), [("doubles", 80), ("moves", 90)])
def test_an_older_gpu_gets_shuffles(group, arch):
    kernel, cases = build(group, arch)
    assert not mistakes(assembled(kernel.ptx("sm_75"), 75), cases)


def test_lanes_that_took_a_lock_in_turn_meet_again():
    case = dense(16, 8, "f32", "f16", "f16", 75)
    case.ptx = f"""
        .reg .pred busy; st.shared.b32 [tile], 0; {SYNC};
        wait: atom.shared.cas.b32 row, [tile], 0, 1; setp.ne.u32 busy, row, 0; @busy bra wait;
        membar.cta; atom.shared.exch.b32 row, [tile], 0; {case.ptx}"""
    assert not mistakes(assembled(kernel_text([case], 80), 80), [case])


@pytest.mark.parametrize(("step", "problem"), [(512, "out-of-bounds"), (8, "misaligned")])
def test_a_bad_row_address_faults(step, problem):
    ptx = "add.u32 row, own, i0; ldmatrix.sync.aligned.m8n8.x1.shared.b16 {o0}, [row]"
    case = Case(ptx, step * (LANES[:, None] == 5), np.zeros((32, 1)))
    with pytest.raises(warplift.KernelFault, match=rf"{problem} load.*LDSM.*thread \(5,"):
        mistakes(assembled(kernel_text([case], 80), 80), [case])


RESTARTING = r"""
extern "C" __global__ void restarting(const unsigned *a, const unsigned *b, float4 *out, int n) {
  float4 d = {};
#pragma unroll 1
  for (int i = 0; i < n; i++) {
    if (i % 4 == 0) d = {};
    asm("mma.sync.aligned.m16n8k16.row.col.f32.e4m3.e4m3.f32"
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(d.x), "+f"(d.y), "+f"(d.z), "+f"(d.w)
        : "r"(a[2 * threadIdx.x]), "r"(a[2 * threadIdx.x + 1]), "r"(b[threadIdx.x]));
  }
  out[threadIdx.x] = d;
}
"""


def test_a_predicate_operand_restarts_the_sum():
    a, b = factors((16, 16), "e4m3", "f16"), factors((16, 8), "e4m3", "f16")  # Ada keeps 13 bits
    kernel, out = warplift.load(cubin(RESTARTING, 89))["restarting"], np.zeros((32, 4), "f4")
    kernel.launch(1, 32, factor_fragment(a, "e4m3"), factor_fragment(b.T, "e4m3"), out, 7)
    np.testing.assert_array_equal(out, sum_fragment(3 * a @ b, "f32").view("f4"))
