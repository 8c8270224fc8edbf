"""Accesses that the CPU target checks and moves together, and comparisons that it makes as sets."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warplift
from tests.support.toolchain import cubin
from warplift.targets.cpu import host
from warplift.targets.cpu.writer import code

pytestmark = pytest.mark.usefixtures("optimised")

# Thread (x, y) of a 16×4 block, numbered t, loads at these distances from an index.
PATTERNS = {
    "stencil": ("t", (1, 0, 2)),
    "pixels": ("3 * (y * pitch + x)", (0, 1, 2)),
    "far_rows": ("t * pitch", (0, 2, 1, 3, 4, 6)),
    "records": ("7 * t", (0, 2, 1, 3, 5, 4)),
    "remainders": ("y * pitch + (x + 5) % pitch", (0, 1)),
    "hashed": ("t * 37 % 64", (1, 0)),
    "clamped": ("y * pitch + min(x + 3, pitch - 4)", (0, 1)),
    "one_for_each_row": ("y * pitch", (0, 1, 3)),
}
TYPES = {"uchar": "u1", "ushort": "u2", "uint": "u4", "ulong": "u8"}
USUAL = [("remainders", "ulong"), ("pixels", "uchar"), ("far_rows", "uint"), ("records", "uint")]
PITCH = 19

SOURCE = """
typedef unsigned char uchar;
extern "C" __global__ void {name}_{type}(
    int pitch, const bool *wanted, const {type} *from, ulong *sums, {type} *triples) {{
  int x = threadIdx.x, y = threadIdx.y, t = y * 16 + x;
  if (!wanted[t]) return;
  const {type} *own = from + ({index});
  {type} items[] = {{{loads}}};
  ulong sum = 0;
  for ({type} item : items) sum = 3 * sum + (item >> 1);
  sums[t] = sum;
  {type} *triple = triples + 3 * (y * pitch + x);
  triple[2] = items[0], triple[0] = items[1], triple[1] = sum;
}}"""

OTHERS = """
extern "C" __global__ void gathers(int *indices, float *table, double *wide, float *out) {
  int t = blockIdx.x * 32 + threadIdx.x, i = indices[t];
  if (i >= 0) out[3 * t] = table[i] + wide[(size_t)i * i];
}
extern "C" __global__ void aliases(int *in, int *same, int *out) {
  int t = threadIdx.x, before = in[t], next = in[t + 64];
  same[t + 64] = -t;
  out[t] = before + 2 * next + 3 * in[t + 64] + 4 * in[t + 128];
}
extern "C" __global__ void overlaps(int pitch, int *out) {
  __shared__ volatile int cells[96];  // machine code does not say that these are volatile
  int x = threadIdx.x, y = threadIdx.y, t = 16 * y + x, at = 32 + y * pitch + 2 * x;
  for (int n = t; n < 96; n += 32) cells[n] = 0;
  cells[at] = 1;
  cells[at + 1] = 2;
  for (int n = t; n < 96; n += 32) out[n] = cells[n];
}
extern "C" __global__ void compares(unsigned row, int n, volatile int *out) {
  int t = threadIdx.x, i = 64 * row + t;
  if (i < n) out[0 + t] = 1;
  if (n <= i) out[64 + t] = 1;
  if (i == n) out[128 + t] = 1;
  if ((unsigned)i > (unsigned)n) out[192 + t] = 1;
  if ((size_t)i <= n) out[256 + t] = 1;
}
extern "C" __global__ void shortcuts(float *in, float *sums, float *roots) {
  int i = blockIdx.x * 256 + threadIdx.x;
  sums[i] = __fmaf_rd(__saturatef(in[i]), 252.0f, 12582913.0f);
  roots[i] = rsqrtf(in[i]);
}"""


def source_of(name, type):
    index, distances = PATTERNS[name]
    loads = ", ".join(f"own[{distance}]" for distance in distances)
    return SOURCE.format(name=name, type=type, index=index, loads=loads)


def load(name, type=None):
    if type is None or (name, type) in USUAL:
        source = "".join(itertools.starmap(source_of, USUAL)) + OTHERS
    else:
        source = "".join(source_of(name, each) for each in TYPES)
    return warplift.load(cubin(source))[f"{name}_{type}" if type else name]


def places(name):
    """Of each thread's loads, and of its triple."""
    y, x = np.divmod(t := np.arange(64), 16)
    index = eval(PATTERNS[name][0], {"t": t, "x": x, "y": y, "pitch": PITCH, "min": np.minimum})
    return index[:, None] + PATTERNS[name][1], 3 * (y * PITCH + x)[:, None] + [2, 0, 1]


def check(kernel, name, type, checked=True):
    rng, (loaded, stored) = np.random.default_rng(0), places(name)
    for share in (1, 0.8, 0.1):
        wanted = rng.random(64) < share
        # The arrays end with the last active lane's data, so idle lanes may lie outside.
        source, triples = (
            rng.integers(np.iinfo(TYPES[type]).max, size=at[wanted].max() + 1, dtype=TYPES[type])
            for at in (loaded, stored)
        )
        items, sums, right_triples = source[loaded[wanted]], np.zeros(64, "u8"), triples.copy()
        right_sums = sums.copy()
        for column in items.T:
            right_sums[wanted] = 3 * right_sums[wanted] + (column >> 1)
        right_triples[stored[wanted]] = np.c_[items[:, :2], right_sums[wanted].astype(items.dtype)]
        # Later blocks find the arrays that the first has remembered.
        kernel.launch(4, (16, 4), PITCH, wanted, source, sums, triples, checked=checked)
        assert_array_equal(sums, right_sums)
        assert_array_equal(triples, right_triples)


def check_faults(kernel, name, type):
    loaded, stored = places(name)
    for verb, at, argument in (("load", loaded, 3), ("store", stored, 5)):
        source, triples = (np.zeros(x.max() + (x is not at), TYPES[type]) for x in (loaded, stored))
        y, x = divmod(int(at.max(1).argmax()), 16)
        where = f"byte {at.max() * source.itemsize} of argument {argument}"
        message = rf"out-of-bounds {verb} at {where}.*thread \({x}, {y}, 0\)"
        with pytest.raises(warplift.KernelFault, match=message):
            kernel.launch(1, (16, 4), PITCH, np.ones(64, bool), source, np.zeros(64, "u8"), triples)


def with_avx512s_moves(monkeypatch):
    """LLVM has another way to do them on any CPU."""
    monkeypatch.setattr(host.Host, "has_masked_moves", True)
    monkeypatch.setattr(code, "has_fast_gathers", lambda _: True)


@pytest.mark.parametrize(("name", "type"), USUAL)
def test_each_member_moves_its_own_elements_and_has_its_own_faults(name, type):
    check(kernel := load(name, type), name, type)
    check_faults(kernel, name, type)


def test_quick_code_moves_records_too(monkeypatch):
    monkeypatch.setenv("WARPLIFT_OPTIMISE", "never")
    check(load("records", "uint"), "records", "uint")


@pytest.mark.every_arch
@pytest.mark.parametrize(("name", "type"), list(itertools.product(PATTERNS, TYPES)))
@pytest.mark.parametrize("masked", [False, True])
def test_every_pattern_and_type(monkeypatch, name, type, masked):
    if masked:
        with_avx512s_moves(monkeypatch)
    check(load(name, type), name, type, checked=masked == (type in ("uchar", "ulong")))


def test_gathers_and_stores_with_gaps_as_on_avx512(monkeypatch):
    with_avx512s_moves(monkeypatch)
    rng, out = np.random.default_rng(0), np.zeros(3 * 256, "f4")
    indices, table, wide = rng.integers(-9, 30, 256, "i4"), rng.random(30, "f4"), rng.random(900)
    load("gathers").launch(8, 32, indices, table, wide, out)
    expected = np.where(indices >= 0, table[indices] + wide[indices**2], 0).astype("f4")
    assert_array_equal(out.reshape(-1, 3), np.c_[expected, np.zeros((256, 2))])


def test_a_load_stays_on_its_side_of_a_store_that_may_alias():
    x, out, t = np.arange(192, dtype="i4"), np.zeros(64, "i4"), np.arange(64)
    load("aliases").launch(1, 64, x, x, out)
    assert_array_equal(out, t + 2 * (t + 64) - 3 * t + 4 * (t + 128))


def test_a_warps_later_store_wins_where_its_rows_overlap():
    kernel = load("overlaps")
    for pitch in (1, 31, 32, -1, -31, -32):
        out, expected = np.zeros((2, 96), "i4")
        firsts = 32 + np.arange(2)[:, None] * pitch + 2 * np.arange(16)
        expected[firsts], expected[firsts + 1] = 1, 2
        kernel.launch(1, (16, 2), pitch, out)
        assert_array_equal(out, expected)


def test_comparisons_with_the_threads_index_hold_at_the_ends_of_the_range():
    kernel = load("compares")
    for row, n in itertools.product([0, 2**25 - 1, 2**25, 2**26 - 1], [0, 31, 32, 45, 2**31 - 1]):
        for limit in (np.int32(n), ~np.int32(n)):
            i, out = (64 * row + np.arange(64)).astype("i4"), np.zeros((5, 64), "i4")
            kernel.launch(1, 64, np.uint32(row), limit, out)
            unsigned = i.view("u4") > limit.view("u4"), i.astype("u8") <= limit.astype("u8")
            assert_array_equal(out, [i < limit, limit <= i, i == limit, *unsigned])


def test_the_shortcuts_for_exp_and_rsqrt_keep_every_bit():
    steps = (np.arange(256, dtype="f4") / 252).view("i4")[:, None] + np.arange(-2, 2, dtype="i4")
    x = np.r_[steps.ravel(), np.arange(0, 2**32, 2**17).astype("i4")].view("f4")
    sums, roots = np.zeros((2, x.size), "f4")
    load("shortcuts").launch(x.size // 256, 256, x, sums, roots)
    with np.errstate(all="ignore"):
        shares = np.nan_to_num(x.astype("f8")).clip(0, 1)
        assert_array_equal(sums, np.floor(shares * 252) + 12582913)
        assert_array_equal(roots, 1 / np.sqrt(x))
