"""Warpgroup MMA. The layouts are written here as the PTX manual and CuTe give them."""

import functools
import re
import subprocess
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warplift
from tests.compare.measuring import column, compare
from tests.execution import tensor_model as model
from tests.execution.conftest import read
from tests.execution.fragments import bits_of, encode, words
from tests.frontends.ptx.texts import HEADING, kernel, module_text, saved
from tests.support.toolchain import CUDA, build, ptxas

ARCH = "90a"
IMAGE = 0x4000  # the bytes of shared memory that a product has
B_START = 0x2800
WORDS = 32  # that a thread has for each product: C, then A, the descriptors and the layout
MODES = {16: 0, 128: 1, 64: 2, 32: 3}  # by the swizzle's width

# From (thread, value) to row + 64 * column, as CuTe's shapes and strides.
C_LAYOUT = (4, 8, 4, 2, 2, 32), (128, 1, 16, 64, 8, 512)
E_LAYOUTS = {
    8: ((2, 2, 8, 4, 32), (8, 2048, 1, 16, 64)),
    16: ((2, 2, 8, 4, 16, 2), (1024, 0, 1, 16, 64, 8)),
    32: ((2, 2, 8, 4, 8, 2), (512, 0, 1, 16, 64, 8)),
}


def offsets(shape, strides, count):
    """A layout's first `count` offsets. Its first mode changes fastest."""
    return np.dot(strides, np.unravel_index(np.arange(count), shape, order="F"))


def fragment(matrix, layout, count):
    """Each thread's `count` elements."""
    return matrix.ravel("F")[offsets(*layout, 128 * count)].reshape(count, 128).T


def a_layout(bits):
    run = 32 // bits
    return (4, 8, 4, run, 2, 2), (64 * run, 1, 16, 64, 8, 256 * run)


def lay_out(image, start, codes, bits, transposed, width, phase):
    """Stores a matrix whose swizzle starts `phase` rows of 128 bytes on. Gives its descriptor."""
    if bits == 1:
        codes, bits = words(codes, 1).view("u1"), 8
    (lines, k), size = codes.shape, bits // 8
    run, start = width // size, start + 128 * phase
    if transposed:
        pieces = 144 if width == 16 else 8 * width
        groups = pieces * -(-lines // run)
        across = offsets((run, lines), (size, pieces), lines)
        along = offsets((8, k), (width, groups), k)
        leading, stride = (groups, pieces) if width == 16 else (pieces, groups)
    else:
        leading, stride = (144, 576) if width == 16 else (16, 8 * width)
        across = offsets((8, lines), (width, stride), lines)
        along = offsets((16 // size, k), (size, leading), k)
        along += max(width - k * size, 0)  # as a later step through a wider tile
    places = across[:, None] + along
    first, places = places[0, 0], places ^ (places >> 3 & width - 16)
    image.view(f"u{size}")[(start + places) // size] = codes
    fields = (start + first) // 16, leading // 16, stride // 16, 2 * phase | MODES[width] << 14
    return np.array(fields, "u2").view("u4")


@dataclass(frozen=True)
class Product:
    types: str  # of the sums, A and B
    n: int = 8
    options: str = ""

    def __str__(self):
        return f"{self.types} {self.options}"

    def has(self, option):
        return option in self.options.split()

    @property
    def kinds(self):
        return self.types.split(".")[:3]

    @property
    def bits(self):
        return bits_of(self.kinds[1])

    @property
    def k(self):
        return 256 // self.bits << self.has("sparse")

    @property
    def registers(self):
        return self.n * bits_of(self.kinds[0]) // 64

    def ptx(self):
        has = self.has
        name = f"wgmma.mma_async{'.sp' * has('sparse')}.sync.aligned.m64n{self.n}k{self.k}"
        sums = ", ".join(f"w{n}" for n in range(self.registers))
        operands = [f"{{{sums}}}", "{w20, w21, w22, w23}" if has("registers") else "a", "b"]
        operands += ["w28", int(has("selector"))] * has("sparse")
        operands.append("adds" if has("maybe") else int(not has("fresh")))
        if self.kinds[0] != "s32":
            operands += [-1 if has("-a") else 1, -1 if has("-b") else 1]
        if self.bits == 16:
            operands += [int(has("aT")), int(has("bT"))][has("registers") :]
        return f"{name}.{self.types} {', '.join(map(str, operands))}"

    def thin_out(self, a, rng):
        """A with its zeros, and each thread's word that says where its elements belong."""
        size = 2 if self.bits == 32 else 4
        kept = np.sort(rng.random((64, self.k // size, size)).argsort()[..., : size // 2])
        whole = np.zeros((64, self.k // size, size), int)
        np.put_along_axis(whole, kept, a.reshape(kept.shape), -1)
        nibbles = np.where(kept[..., 0], 14, 4) if size == 2 else kept[..., 0] | kept[..., 1] << 2
        fields = nibbles[..., None] >> np.arange(0, 4, 4 // size)  # a part for each column
        layout = fragment(fields.reshape(64, -1), E_LAYOUTS[self.bits], 8 * size)
        layout = words(layout % 2 ** (4 // size), 4 // size)[:, 0]
        unselected = (np.arange(128) // 2 % 2 != self.has("selector")) & (self.bits > 8)
        return whole.reshape(64, -1), np.where(unselected, 0x44444444, layout)

    def sum_words(self, codes):
        return words(fragment(codes, C_LAYOUT, self.n // 2), bits_of(self.kinds[0]))

    def inputs(self, rng, a, b, c, width=128, phase=0):
        """Shared memory and each thread's words, for the bits of the three matrices."""
        image, given = rng.integers(0, 256, IMAGE, "u1"), np.zeros((128, WORDS), "u4")
        width = 64 if width == 32 and self.has("sparse") else width  # a line of B must fit
        given[:, : self.registers] = self.sum_words(c)
        if self.has("registers"):
            given[:, 20:24] = words(fragment(a, a_layout(self.bits), 128 // self.bits), self.bits)
        else:
            given[:, 24:26] = lay_out(image, 0, a, self.bits, self.has("aT"), width, phase)
        given[:, 26:28] = lay_out(image, B_START, b, self.bits, self.has("bT"), width, phase)
        return image, given

    def example(self, rng, width, phase, adds):
        """Inputs of small integers, whose sums are exact, and the words of their product."""
        (sums, *kinds), has = self.kinds, self.has
        ranges = {"b1": (0, 2), "u8": (0, 256), "s8": (-128, 128)}
        shapes = (64, self.k >> has("sparse")), (self.n, self.k)
        a, b = (rng.integers(*ranges.get(kind, (-4, 5)), x) for kind, x in zip(kinds, shapes))
        c = rng.integers(-99, 99, (64, self.n))
        if sums == "s32":  # near its limits
            c = (c * 1000) % 2**32 - 2**31
        image, given = self.inputs(rng, *map(encode, (a, b, c), (*kinds, sums)), width, phase)
        if has("sparse"):
            a, given[:, 28] = self.thin_out(a, rng)
        d = a @ b.T * (-1) ** (has("-a") + has("-b"))
        d += c * (adds if has("maybe") else not has("fresh"))
        d = d.clip(-(2**31), 2**31 - 1) if "satfinite" in self.types else d
        return image, given, self.sum_words(encode(d, sums))


USUAL = (
    Product("f32.f16.f16", 24, "maybe -a bT"),
    Product("f16.f16.f16", 16, "aT -b"),
    Product("f32.bf16.bf16", 8, "sparse selector registers bT"),
    Product("f32.tf32.tf32", 8, "registers fresh -a"),
    Product("f32.e4m3.e5m2", 16, "-b"),
    Product("s32.s8.u8.satfinite", 8, "sparse"),
    Product("s32.b1.b1.and.popc", 8),
)
OTHERS = (
    Product("f32.bf16.bf16", 40, "aT bT"),
    Product("f16.f16.f16", 8, "sparse aT maybe"),
    Product("f32.tf32.tf32", 16, "sparse selector"),
    Product("f16.e5m2.e4m3", 8, "sparse registers"),
    Product("s32.u8.s8", 24, "registers"),
    Product("s32.b1.b1.and.popc", 16, "registers fresh"),
)
FENCE = "wgmma.fence.sync.aligned"
FINISH = "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0"
START = f"""
  .shared .align 4 .b32 before[3]; .shared .align 1024 .b8 tile[{IMAGE}];
  .reg .b32 w<{WORDS}>, t, base, at, low; .reg .b64 a, b, from, own; .reg .pred adds, more;
  mov.u32 t, %tid.x; st.shared.b32 [before], t;
  mov.u32 base, tile; and.b32 low, base, 0x3ffff; shr.u32 low, low, 4;"""


def statements(number, product):
    start = 4 * 128 * WORDS * number
    return [
        f"mul.lo.u32 at, t, 16; copy{number}: cvt.u64.u32 a, at; add.u64 a, a, from",
        f"ld.global.v4.b32 {{w0, w1, w2, w3}}, [a + {IMAGE * number}]; add.u32 w4, at, base",
        "st.shared.v4.b32 [w4], {w0, w1, w2, w3}; add.u32 at, at, 2048",
        f'setp.lt.u32 more, at, {IMAGE}; .pragma "nounroll"; @more bra copy{number}',
        "fence.proxy.async; bar.sync 0",
        *(f"ld.global.b32 w{n}, [own + {start + 4 * n}]" for n in range(29)),
        "add.u32 w24, w24, low; add.u32 w26, w26, low",
        "mov.b64 a, {w24, w25}; mov.b64 b, {w26, w27}",
        f"{FENCE}; {product.ptx()}; {FINISH}; bar.sync 0",
        *(f"st.global.b32 [own + {start + 4 * n}], w{n}" for n in range(product.registers)),
    ]


def products_text(products):
    body = ";\n  ".join(line for n, each in enumerate(products) for line in statements(n, each))
    return f"""{HEADING.format(ARCH)}
.visible .entry k(.param .u64 images, .param .u64 given, .param .u32 flag) {{ {START}
  ld.param.u64 from, [images]; ld.param.u64 own, [given]; mad.wide.u32 own, t, {4 * WORDS}, own;
  ld.param.u32 at, [flag]; setp.ne.u32 adds, at, 0;
  {body};
}}"""


@functools.cache
def built(text, levels):
    """Read at the first level and, if there is a second, recompiled and read again at that."""
    first, *again = levels.split()
    module = read(text, ARCH, first)
    return (read(module.ptx(), ARCH, *again) if again else module)["k"]


def sometimes(*values):
    return pytest.param(*values, marks=pytest.mark.every_arch)


@pytest.mark.parametrize(
    ("products", "levels"),
    [
        (USUAL, "ptx sass"),
        *(sometimes(USUAL, levels) for levels in ("sass", "ptx", "sass sass", "cuda")),
        *(sometimes(OTHERS, levels) for levels in ("sass", "ptx", "sass sass", "ptx sass", "cuda")),
    ],
    ids=lambda x: x if isinstance(x, str) else len(x),
)
def test_products_in_every_layout(products, levels):
    rng, kernel = np.random.default_rng(1), built(products_text(products), levels)
    for width, phase in (16, 0), (32, 0), (64, 0), (128, 0), (32, 1), (64, 3), (128, 5):
        adds = int(width > 32)
        images, given, expected = zip(*(p.example(rng, width, phase, adds) for p in products))
        given = np.stack(given)
        kernel.launch(1, 128, np.stack(images).view("u4"), given, np.int32(adds), timeout=60)
        for product, found, wanted in zip(products, given, expected):
            assert_array_equal(found[:, : product.registers], wanted, f"{product} {width} {phase}")


@pytest.mark.parametrize("style", ["spread", "special"])
def test_floats_have_hoppers_bits(style):
    rng, expected = np.random.default_rng(2), {}
    images, given = np.zeros((len(USUAL), IMAGE), "u1"), np.zeros((len(USUAL), 128, WORDS), "u4")
    for number, product in enumerate(USUAL):
        (sums, left, right), has = product.kinds, product.has
        if sums == "s32" or has("sparse"):
            continue
        a = model.random_codes(rng, (64, product.k), left, style)
        b = model.random_codes(rng, (product.n, product.k), right, style)
        c = model.random_codes(rng, (64, product.n), sums, style, is_sum=True)
        images[number], given[number] = product.inputs(rng, a, b, c)
        rows = model.numbers(a ^ has("-a") << product.bits - 1, left)
        columns = model.numbers(b ^ has("-b") << product.bits - 1, right)
        add = functools.partial(model.dot, model.rule_for("hopper", left), sums=sums)
        expected[number] = product.sum_words(
            model.product(add, rows, columns, c * (not has("fresh")))
        )
    kernel = built(products_text(USUAL), "ptx sass")
    kernel.launch(1, 128, images.view("u4"), given, np.int32(1), timeout=60)
    for number, wanted in expected.items():
        assert_array_equal(given[number, :, : wanted.shape[1]], wanted, str(USUAL[number]))


def test_a_matrix_beyond_shared_memory_is_a_fault():
    kernel = built(products_text(USUAL), "ptx sass")
    images, given = np.zeros((len(USUAL), IMAGE), "u1"), np.zeros((len(USUAL), 128, WORDS), "u4")
    given[0, :, 25] = 0x3FFF  # the stride of A
    with pytest.raises(warplift.KernelFault, match=r"out-of-bounds.*GMMA"):
        kernel.launch(1, 128, images.view("u4"), given, np.int32(0), timeout=60)


def group_instructions(cubin):
    """With their modifiers, whatever their registers."""
    command = [CUDA / "bin" / "nvdisasm", "-c", "-ndf", cubin]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    found = re.findall(r"\*/ +(?:@\S+ )?((?:[HIQB]GMMA|WARPGROUP|USETMAXREG).*?);", text)
    return Counter(re.sub(r"\b(U?[RP])\d+|\.reuse| ", r"\1", each) for each in found)


@pytest.mark.parametrize("level", ["sass", sometimes("ptx")])
def test_each_instruction_compiles_back(level):
    text = products_text(USUAL + OTHERS)
    before = group_instructions(ptxas(text, ARCH))
    assert sum(n for name, n in before.items() if "GMMA" in name) == len(USUAL + OTHERS)
    assert group_instructions(ptxas(read(text, ARCH, level).ptx(), ARCH)) == before


# A is ones, and the second warpgroup fills B with 1, 2, 3 and so on. Thread 0 gives B back for its
# whole warpgroup, whose other warps lag. Sums change places, and one is kept across a product.
ONES = "{one, one, one, one}"
PIPELINE = f"""{HEADING.format(ARCH)}
.visible .entry k(.param .u64 out, .param .u32 count) .maxntid 256 .maxnreg 64 {{
  .shared .align 128 .b8 tile[256]; .shared .align 8 .b64 full, empty; .shared .b32 step;
  .reg .b32 t, round, rounds, phase, at, one; .reg .b16 half; .reg .b64 b, own;
  .reg .f32 x<4>, y<4>, old<4>, total; .reg .pred first, p;
  mov.u32 t, %tid.x; setp.eq.u32 first, t, 0; mov.u32 round, 0; ld.param.u32 rounds, [count];
  @first mbarrier.init.shared.b64 [full], 128; @first mbarrier.init.shared.b64 [empty], 1;
  st.shared.b32 [step], 1; bar.sync 0; mov.u32 at, tile; setp.lt.u32 p, t, 128; @p bra consumer;
  setmaxnreg.dec.sync.aligned.u32 24; mad.lo.u32 at, t, 2, at;
fill:
  add.u32 round, round, 1; and.b32 phase, round, 1;
vacant:
  mbarrier.try_wait.parity.shared.b64 p, [empty], phase; @!p bra vacant;
  cvt.rn.f16.u32 half, round; st.shared.b16 [at + -256], half; fence.proxy.async;
  mbarrier.arrive.shared.b64 _, [full]; setp.lt.u32 p, round, rounds; @p bra fill;
  ret;
consumer:
  setmaxnreg.inc.sync.aligned.u32 96; mov.b32 one, 0x3c003c00; mov.f32 total, 0.0;
  bfe.u32 at, at, 4, 14; or.b32 at, at, 0x80000; mov.b64 b, {{at, 8}};
  {"".join(f"cvt.rn.f32.u32 x{n}, t; mov.f32 y{n}, {n}.0; " for n in range(4))}
use:
  and.b32 phase, round, 1;
filled:
  mbarrier.try_wait.parity.shared.b64 p, [full], phase; @!p bra filled;
  and.b32 at, t, 96; shl.b32 at, at, 2;
lag:
  ld.volatile.shared.b32 phase, [step]; sub.s32 at, at, phase; setp.gt.s32 p, at, 0; @p bra lag;
  {"".join(f"mov.f32 old{n}, x{n}; " for n in range(4))} {FENCE};
  wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {{x0, x1, x2, x3}}, {ONES}, b, 1, 1, 1, 0;
  wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {{y0, y1, y2, y3}}, {ONES}, b, 1, -1, 1, 0;
  {FINISH}; @first mbarrier.arrive.shared.b64 _, [empty];
  add.rn.f32 total, total, old1; mov.f32 old0, x0; mov.f32 x0, y3; mov.f32 y3, old0;
  and.b32 at, t, 3; setp.ne.u32 p, at, round; @p bra next; neg.f32 x2, x2; mov.f32 y1, x1;
next:
  add.u32 round, round, 1; setp.lt.u32 p, round, rounds; @p bra use;
  ld.param.u64 own, [out]; mad.wide.u32 own, t, 48, own; st.global.f32 [own + 32], total;
  st.global.v4.f32 [own], {{x0, x1, x2, x3}}; st.global.v4.f32 [own + 16], {{y0, y1, y2, y3}};
}}"""


@pytest.mark.parametrize("levels", ["ptx", "sass", sometimes("sass sass"), sometimes("cuda")])
def test_sums_go_round_a_loop_that_waits_for_its_matrices(levels):
    out, threads = np.zeros((128, 12), "f4"), np.arange(128)
    built(PIPELINE, levels).launch(1, 256, out, np.int32(5), timeout=60)
    x, y, total = np.tile(threads, (4, 1)), np.tile(np.arange(4), (128, 1)).T, 0
    for round in range(5):
        total = total + x[1]
        x, y = x + 16 * (round + 1), y - 16 * (round + 1)
        x[0], y[3] = y[3].copy(), x[0].copy()
        chosen = threads % 4 == round
        x[2, chosen], y[1, chosen] = -x[2, chosen], x[1, chosen]
    assert_array_equal(out[:, :9].T, [*x, *y, total])


# A and B are ones. Unoptimised, a function closes its group with one more product, of nothing.
IN_FUNCTION = module_text(
    """.shared .align 128 .b32 tile[128];
    mov.u32 r0, tile; mad.lo.u32 r1, lane, 4, r0; st.shared.b32 [r1], 0x3c003c00;
    fence.proxy.async; bar.sync 0; bfe.u32 r0, r0, 4, 14; mov.b64 d0, {r0, 0};
    call (r2), product, (d0); st.global.b32 [out], r2;""",
    f""".func (.reg .b32 x) product(.reg .b64 both) {{ .reg .b32 y; {FENCE};
    wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {{x, y}}, both, both, 0, 1, 1, 0, 0;
    {FINISH}; }}""",
    ARCH,
)


def test_a_debug_build_multiplies_in_a_function():
    command, out = [CUDA / "bin" / "ptxas", "-arch", f"sm_{ARCH}", "-g"], np.zeros(2, "f2")
    warplift.load(build(IN_FUNCTION, ".ptx", command, ".cubin"))["k"].launch(1, 128, out.view("u4"))
    assert out.tolist() == [16, 16]


def test_a_warp_that_lacks_lanes_is_a_fault():
    with pytest.raises(warplift.KernelFault, match="needs all the lanes"):
        built(products_text(OTHERS[-1:]), "ptx").launch(
            1, 40, np.zeros(IMAGE // 4, "u4"), np.zeros((40, WORDS), "u4"), np.int32(0)
        )


@pytest.mark.every_arch
def test_compare_counts_the_products():
    report = compare(saved(PIPELINE), "k", 1, 256, np.zeros((128, 12), "f4"), np.int32(5))
    assert report["outputs_match"]
    assert column(report["ptx"], "warp_instructions", "mma_async") == [4 * 5] * 2
    assert column(report["sass"], "warp_instructions", "HGMMA") == [4 * 5] * 2


def test_opencl_refuses_them_by_name():
    with pytest.raises(warplift.UnsupportedError, match="warpgroup MMA"):
        built(products_text(OTHERS[-1:]), "ptx").spirv()


def test_the_trade_of_registers_compiles_back():
    recompiled = read(PIPELINE, ARCH, "sass").ptx()
    assert ".maxnreg 64" in recompiled
    found = group_instructions(ptxas(recompiled, ARCH))
    assert {"USETMAXREG.DEALLOC.CTAPOOL0x18", "USETMAXREG.TRY_ALLOC.CTAPOOLUP,0x60"} <= found.keys()
    with pytest.raises(warplift.UnsupportedError, match="sm_100 has nothing for"):
        read(PIPELINE, ARCH, "sass").ptx("sm_100")


@pytest.mark.parametrize(
    ("form", "reason"),
    [
        ("m64n8k16.f16.bf16.bf16 {r0, r1}, d0, d1, 1, 1, 1, 0, 0", "types do not fit"),
        ("m64n8k8.f32.f16.f16 {r0, r1, r2, r3}, d0, d1, 1, 1, 1, 0, 0", "shape does not fit"),
        ("m64n8k8.f32.tf32.tf32 {r0, r1, r2, r3}, d0, d1, 1, 2, 1", "neither 1 nor -1"),
        ("m64n16k8.f32.tf32.tf32 {r0, r1, r2, r3}, d0, d1, 1, 1, 1", "4 registers where 8"),
    ],
)
def test_a_product_that_does_not_exist_is_refused(form, reason):
    with pytest.raises(warplift.UnsupportedError, match=reason):
        kernel(f"wgmma.mma_async.sync.aligned.{form};", arch=ARCH).llvm()
