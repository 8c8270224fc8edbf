"""Tensor memory's allocation, loads, stores and copies, against CuTe's layouts."""

import numpy as np
import pytest

import warplift
from tests.execution.tensor_memory import LANE, Program, State, layout, load, packed
from tests.frontends.ptx.texts import module_text, saved
from tests.support.toolchain import CUDA, TOOLS, build, ptxas
from warplift.ir import text as text_form

MORE = pytest.mark.every_arch
WAYS = [
    "ptx",
    "sass-again",
    *(pytest.param(way, marks=MORE) for way in ("sass", "ptx-again", "cuda")),
]
RARELY = [pytest.param(way, marks=MORE) for way in ("sass", "ptx", "sass-again")]
FOUR = "{v0, v1, v2, v3}"
ASIDE = 64  # the column where registers are shown

# The offsets, as lane << 16 | column, of each thread and of each of its four registers.
SHAPES = {
    "32x32b.x4": (layout([32], [LANE]), layout([4], [1])),
    "16x64b.x4": (layout([2, 2, 8], [8 * LANE, 1, LANE]), layout([4], [2])),
    "16x128b.x2": (layout([4, 8], [1, LANE]), layout([2, 2], [8 * LANE, 4])),
    "16x256b.x1": (layout([4, 8], [2, LANE]), layout([2, 2], [1, 8 * LANE])),
    "16x32bx2.x4": (layout([16, 2], [LANE, 0]), layout([4], [1])),
}
SPLIT = 11


def transfer(shape, packs):
    """Loads and shows registers, and then stores them 32 columns on."""
    split, start = f", {SPLIT}" * ("x2." in shape), 3 + 16 * LANE * shape.startswith("16")
    return (
        f"tcgen05.ld.sync.aligned.{shape}{'.pack::16b' * packs}.b32 {FOUR}, [own+{start}]{split};"
        "tcgen05.wait::ld.sync.aligned;"
        f"tcgen05.st.sync.aligned.32x32b.x4.b32 [own+{ASIDE}], {FOUR};"
        f"tcgen05.st.sync.aligned.{shape}{'.unpack::16b' * packs}.b32"
        f" [own+{start + 32}]{split}, {FOUR}; tcgen05.wait::st.sync.aligned;"
    )


# The row that each lane gets.
COPIES = {
    "128x256b": layout([128], [1]),
    "128x128b.b8x16.b6x16_p32": layout([128], [1]),
    "4x256b": np.where(np.arange(128) % 32, -1, np.arange(128) // 32),
    "64x128b.warpx2::02_13": layout([64, 2], [1, 0]),
    "64x128b.warpx2::01_23.b8x16.b4x16_p64": layout([32, 2, 2], [1, 0, 32]),
    "32x128b.warpx4": layout([32, 4], [1, 0]),
}
SHIFT = "tcgen05.shift.GROUP.down [t+8];"
ANYWHERE = f"tcgen05.ld.sync.aligned.16x256b.x1.b32 {FOUR}, [x0]; st.global.b32 [cells], v0;"


def copy(name):
    return f"tcgen05.cp.GROUP.{name} [t+24], db;"


TRANSFERS = [(shape, packs) for shape in SHAPES for packs in (False, True)]
SINGLE = Program((*map(copy, COPIES), SHIFT), (*(transfer(*each) for each in TRANSFERS), ANYWHERE))
PAIR = Program(SINGLE.by_one, pair=True)


@pytest.mark.parametrize("way", WAYS)
def test_loads_and_stores(way):
    for shape, packs in TRANSFERS:
        state, (threads, registers) = State(), SHAPES[shape]
        lanes, columns = np.divmod(threads[:, None] + registers, LANE)
        columns = 3 + (columns << packs) + SPLIT * ("x2." in shape) * (np.arange(32)[:, None] > 15)
        lanes = lanes + 16 * shape.startswith("16") + 32 * np.arange(4)[:, None, None]
        want = state.cells[0].copy()
        held = want[lanes, columns]
        if packs:
            held = held & 0xFFFF | want[lanes, columns + 1] << 16
            halves = want.view(np.uint16)[:, ::2]
            halves[lanes, columns + 32], halves[lanes, columns + 33] = held & 0xFFFF, held >> 16
        else:
            want[lanes, columns + 32] = held
        want[:, ASIDE : ASIDE + 4] = held.reshape(128, 4)
        assert np.array_equal(SINGLE.run(way, transfer(shape, packs), state)[0], want), shape


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("program", [SINGLE, pytest.param(PAIR, marks=MORE)], ids=["1", "2"])
def test_copies_and_shifts(program, way):
    for name, rows in COPIES.items():
        state, size = State(program.pair), 32 if "256b" in name else 16
        bits, want = 6 if "b6x" in name else 4 if "b4x" in name else 8, state.cells.copy()
        for block, cells in enumerate(want):
            codes = state.random.integers(0, 1 << bits, (rows.max() + 1, size), np.uint8)
            state.stage(block, 1, packed(codes, bits, padded=True), swizzle=16 if bits < 8 else 64)
            words = (codes << 2 * (bits == 4)).view(np.uint32)
            cells[rows >= 0, 24 : 24 + size // 4] = words[rows[rows >= 0]]
        assert np.array_equal(program.run(way, copy(name), state), want), name
    quarters = (want := state.cells.copy()).reshape(-1, 32, want.shape[-1])
    quarters[:, :-1, 8:16] = quarters[:, 1:, 8:16]
    assert np.array_equal(program.run(way, SHIFT, state), want)


@pytest.mark.parametrize(
    ("address", "message"),
    [(505, "past the end"), (17 * LANE, "not all this warp's"), (32 * LANE, "not all this warp's")],
)
def test_bad_addresses(address, message):
    state = State()
    state.words[0] = address
    with pytest.raises(warplift.KernelFault, match=message):
        SINGLE.run("ptx", ANYWHERE, state)


EXTREMES = {
    "max.u32": lambda x: x.max(1),
    "min.s32": lambda x: x.view(np.int32).min(1),
    "max.f32": lambda x: np.fmax.reduce(x.view(np.float32), 1),
    "min.abs.NaN.f32": lambda x: abs(x.view(np.float32)).min(1),
}


def reduction(name):
    return (
        f"tcgen05.ld.red.sync.aligned.32x32b.x4.{name} {FOUR}, v4, [own];"
        f"tcgen05.st.sync.aligned.32x32b.x2.b32 [own+{ASIDE}], {{v3, v4}};"
    )


@pytest.mark.parametrize("way", RARELY)
def test_loads_with_extremes(way):
    program, state = Program(by_warps=tuple(map(reduction, EXTREMES)), arch="103a"), State()
    words = state.cells[0, :, :4]
    words &= 0xBFFF_FFFF
    words[0], words[1, 2], words[2, 0] = 0xFFC0_0001, 0x7FC0_0000, 0xFF80_0000
    for name, extreme in EXTREMES.items():
        want = extreme(words)
        want = np.where(np.isnan(want), 0x7FFF_FFFF, want.view(np.uint32))
        got = program.run(way, reduction(name), state)[0, :, ASIDE : ASIDE + 2]
        assert np.array_equal(got, np.stack([words[:, 3], want], 1)), name


# Each pair of words is a count of columns and what to do with it, and gets the address if any.
ALLOCATING = module_text(
    """
    .shared .b32 taken;
next:
    ld.global.v2.b32 {r0, r1}, [out]; bar.warp.sync -1;
    setp.eq.u32 p, r0, 0; @p ret;
    setp.eq.u32 p, r1, -2; @p tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;
    setp.ge.s32 p, r1, 0; @p tcgen05.dealloc.cta_group::1.sync.aligned.b32 r1, r0;
    setp.ne.u32 p, r1, -1; @p bra done;
    tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [taken], r0;
    ld.shared.b32 r1, [taken]; st.global.b32 [out+4], r1; bar.warp.sync -1;
done:
    add.u64 out, out, 8; bra next;
    """,
    arch="100f",
)
TAKE, GIVE_UP = -1, -2


def assembled_by_cuda_12(text, arch):
    older = text.replace(".version 9.0", ".version 8.8")
    return build(older, ".ptx", [TOOLS / "ptxas", "-arch", f"sm_{arch}"], ".cubin")


def assembled_with_checks(text, arch):
    command = [CUDA / "bin" / "ptxas", "-arch", f"sm_{arch}", "--g-tensor-memory-access-check"]
    return build(text, ".ptx", command, ".cubin")


@pytest.mark.parametrize("assemble", [ptxas, assembled_by_cuda_12, lambda text, _: saved(text)])
def test_allocation(assemble):
    kernel = warplift.load(assemble(ALLOCATING, "100f"))["k"]

    def addresses(*steps):
        words = np.array([*steps, (0, 0)], np.int32)
        kernel.launch(1, 32, words, timeout=60)
        return [int(got) for (_, what), (_, got) in zip(steps, words) if what == TAKE]

    steps = (32, TAKE), (128, TAKE), (64, TAKE), (32, 0), (256, TAKE), (64, TAKE)
    assert addresses(*steps) == [0, 128, 64, 256, 0]
    for message, steps in {
        "no power of 2": [(96, TAKE)],
        "not free": [(512, TAKE), (32, TAKE)],
        "given up": [(1, GIVE_UP), (32, TAKE)],
        "from 0x20 that was not allocated": [(64, TAKE), (32, 32)],
        "from 0x0 that was not allocated": [(32, TAKE), (64, 0)],
    }.items():
        with pytest.raises(warplift.KernelFault, match=message):
            addresses(*steps)


@pytest.mark.parametrize(
    ("assemble", "arch"),
    [
        (assembled_by_cuda_12, "100a"),
        (assembled_with_checks, "100f"),
        pytest.param(ptxas, "110a", marks=MORE),
    ],
)
def test_the_allocator_of_a_pair_is_written_once(assemble, arch):
    text = Program(pair=True, arch=arch).text
    written = warplift.load(assemble(text, arch)).ptx()
    for name in ("alloc", "dealloc", "relinquish_alloc_permit"):
        assert written.count(f"tcgen05.{name}.cta_group::2") == 1
    assert "atom" not in written and "st.async" not in written
    ptxas(written, arch)


# Lanes that missed a release would leave the elected one waiting. A barrier's count lets them part.
RELEASING = module_text(
    """
    .shared .b32 taken; setp.lt.u32 p, lane, 32;
    @p tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [taken], 512;
    bar.sync 0; ld.shared.b32 r0, [taken];
    @p tcgen05.dealloc.cta_group::1.sync.aligned.b32 r0, 512;
    bar.sync 1, 64;
    @p tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [taken], 32;
    @p tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;
    bar.sync 0; ld.shared.b32 r0, [taken]; st.global.b32 [out], r0;
    """,
    arch="100a",
)


def test_a_debug_build_releases_with_the_whole_warp():
    command = [CUDA / "bin" / "ptxas", "-arch", "sm_100a", "-g"]
    out = np.ones(1, np.int32)
    warplift.load(build(RELEASING, ".ptx", command, ".cubin"))["k"].launch(1, 64, out, timeout=60)
    assert out[0] == 0


def test_the_text_form_is_read_back():
    shown = text_form.show(load(SINGLE, "ptx")._lifted)
    assert text_form.show(text_form.parse(shown)) == shown


def test_refusals():
    exclusive = ALLOCATING.replace("9.0", "9.4").replace("tcgen05.alloc", "tcgen05.alloc.exclusive")
    for path in (ptxas(exclusive, "100f"), saved(exclusive)):
        with pytest.raises(warplift.UnsupportedError, match="exclusive"):
            warplift.load(path).ptx()
    with pytest.raises(warplift.UnsupportedError, match=r"sm_120a has nothing for .*tcgen05"):
        load(SINGLE, "ptx").ptx("sm_120a")
