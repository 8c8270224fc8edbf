"""Bulk copies of plain bytes, their reductions, and the copies that go to other blocks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warplift
from tests.execution.copier import DONE, Copier, aligned, faults, holding, noise, on_each_build

pytestmark = on_each_build
BLACKWELL = ("100a", "120a")
OUT, REDUCE = "global.shared::cta.bulk_group", "cp.reduce.async.bulk"
REDUCTIONS = {
    "add.u32": ("u4", np.add),
    "add.u64": ("u8", np.add),
    "min.s32": ("i4", np.minimum),
    "max.u32": ("u4", np.maximum),
    "max.s64": ("i8", np.maximum),
    "xor.b64": ("u8", np.bitwise_xor),
    "and.b32": ("u4", np.bitwise_and),
    "inc.u32": ("u4", lambda old, limit: np.where(old >= limit, 0, old + 1)),
    "dec.u32": ("u4", lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1)),
    "add.f32": ("f4", np.add),
    "add.f64": ("f8", np.add),
    "add.noftz.f16": ("f2", np.add),
    "min.f16": ("f2", np.fmin),
}
FORMS = {
    "load": (f"cp.async.bulk.shared::cta.global.{DONE} [place], [memory], size, [bar]", None),
    "loose": (
        f"cp.async.bulk.shared::cta.global.{DONE}.ignore_oob [place], [start], size, 3, 9, [bar]",
        None,
    ),
    "store": (f"cp.async.bulk.{OUT} [memory], [place], size", None),
    "masked": (f"cp.async.bulk.{OUT}.cp_mask [memory], [place], size, bits", BLACKWELL),
    "zero": ("st.bulk.weak.shared::cta [place], size, 0", BLACKWELL),
    "prefetch": ("cp.async.bulk.prefetch.L2.global [memory], size", None),
    **{
        name: (f"{REDUCE}.{OUT}.{name} [memory], [place], size", None)
        for name in (*REDUCTIONS, "add.noftz.bf16", "max.bf16")
    },
}
ACROSS, MULTICAST = f"shared::cluster.shared::cta.{DONE}", "multicast::cluster"
TENSOR = f"cp.async.bulk.tensor.2d.shared::cluster.global.{DONE}"
BOX = "[map, {c0, c1}]"
CLUSTER_FORMS = {
    "far": (f"cp.async.bulk.shared::cluster.global.{DONE} [far], [memory], size, [far_bar]", None),
    "multicast": (
        f"cp.async.bulk.shared::cluster.global.{DONE}.{MULTICAST}"
        " [place], [memory], size, [bar], bits",
        None,
    ),
    "send": (f"cp.async.bulk.{ACROSS} [far], [own], size, [far_bar]", None),
    "send sums": (f"{REDUCE}.{ACROSS}.add.s32 [far], [own], size, [far_bar]", None),
    "boxes": (f"{TENSOR}.{MULTICAST} [place], {BOX}, [bar], bits", None),
    "pair": (f"{TENSOR}.cta_group::2 [place], {BOX}, [far_bar]", ["100a"]),
    "pairs": (f"{TENSOR}.{MULTICAST}.cta_group::2 [place], {BOX}, [far_bar], bits", ["100a"]),
}


@pytest.fixture
def copy(arch, target, level):
    return Copier(FORMS, arch, target, level)


@pytest.fixture
def cluster(arch, target, level):
    return Copier(CLUSTER_FORMS, arch, target, level, blocks=4)


def test_bytes_go_both_ways(copy):
    data, out = noise(4112), aligned(np.zeros(4200, np.uint8))
    assert_array_equal(
        copy("load", memory=data, size=4112, awaited=4112, offset=48), holding(data, 48)
    )
    copy("store", memory=out, held=holding(data, 16), size=4112, offset=16)
    assert_array_equal(out, np.pad(data, (0, 88)))
    assert_array_equal(copy("prefetch", memory=data, size=32), holding())


def test_a_load_may_ignore_the_bytes_beyond_its_array(copy):
    if copy.is_recompiled:
        pytest.skip("LLVM's PTX cannot say so")
    data = noise(48)[3:39]
    assert_array_equal(copy("loose", memory=data, size=48, awaited=48)[3:39], data)
    with faults("out-of-bounds access at byte 36 of argument 3"):
        copy("loose", memory=data, size=64, awaited=64)


def test_a_mask_picks_bytes_of_each_sixteen(copy):
    """Those that it leaves out need not exist."""
    data, out = noise(48), aligned(np.zeros(43, np.uint8))
    copy("masked", memory=out, held=data, size=48, mask=0x0516)
    assert_array_equal(out, np.where(np.isin(np.r_[:43] % 16, [1, 2, 4, 8, 10]), data[:43], 0))
    with faults("out-of-bounds access at byte 43 of argument 3"):
        copy("masked", memory=out, size=48, mask=0x0800)


def test_shared_memory_is_cleared(copy):
    assert_array_equal(copy("zero", size=40, offset=8), holding(np.zeros(40, np.uint8), 8))


def test_reductions(copy):
    for name, (dtype, combine) in REDUCTIONS.items():
        old, operand = noise(512, dtype), noise(512, dtype, seed=1)
        old[:16], operand[:16] = np.divmod(np.r_[:16], 4)
        if old.dtype.kind == "f":  # subnormals count, and a NaN is a quiet one
            old[16] = operand[16] = np.finfo(dtype).smallest_subnormal
            old[np.isnan(old)] = operand[np.isnan(operand)] = np.nan
        with np.errstate(all="ignore"):
            expected = combine(old, operand)
        copy(name, memory=old, held=operand, size=old.nbytes)
        assert_array_equal(old, expected, name)


def test_reductions_of_bfloat16(copy):
    """The sums are exact in a double, and are then rounded to 8 bits, ties to even."""
    rng = np.random.default_rng(0)
    x, y = np.ldexp(rng.integers(-255, 256, (2, 512)), rng.integers(-6, 6, (2, 512)))
    fraction, exponent = np.frexp(x + y)
    sums = np.ldexp(np.rint(256 * fraction), exponent - 8)

    def bits(numbers):
        return aligned((np.float32(numbers).view(np.uint32) >> 16).astype(np.uint16))

    for name, expected in (("add.noftz.bf16", sums), ("max.bf16", np.maximum(x, y))):
        copy(name, memory=(out := bits(x)), held=bits(y), size=1024)
        assert_array_equal(out, bits(expected), name)


def test_a_bad_copy_faults(copy):
    data = noise(64)
    with faults("out-of-bounds access at byte 64 of argument 3"):
        copy("load", memory=data, size=80, awaited=80)
    with faults("out-of-bounds access at byte 64 of argument 3"):
        copy("store", memory=data, size=80)
    with faults("misaligned access at byte 0 of argument 3"):
        copy("store", memory=data[8:], size=16)
    with faults("misaligned .* shared memory"):
        copy("load", memory=data, size=16, awaited=16, offset=8)
    with faults("out-of-bounds .* shared memory"):
        copy("store", memory=data, size=64, offset=1 << 16)
    data.flags.writeable = False
    with faults("read-only"):
        copy("add.u32", memory=data, size=16)
    if copy.level == "ptx" and not copy.is_recompiled:  # machine code has the size in units of 16
        with faults("24 bytes, is not a multiple of 16"):
            copy("load", memory=data, size=24, awaited=24)


def test_a_load_goes_to_other_blocks(cluster):
    data, none = noise(256), holding()
    common = {"memory": data, "size": 256, "offset": 32, "issuers": [0, 1, 0, 0]}
    found = cluster("far", to=3, signalled=3, awaited=[0, 0, 0, 256], **common)
    assert_array_equal(found, [none, none, none, holding(data, 32)])
    found = cluster("multicast", mask=0b0101, awaited=[256, 0, 256, 0], **common)
    assert_array_equal(found, [holding(data, 32), none] * 2)
    with faults("mask 0x11 names a block beyond the cluster"):
        cluster("multicast", mask=0x11, **common)


def test_blocks_copy_and_add_into_each_other(cluster):
    """Each sends the start of its memory to the next block."""
    data, ring = noise((4, 128), np.int32), [1, 2, 3, 0]
    common = {"held": data, "size": 256, "awaited": 256, "to": ring, "signalled": ring}
    for form, kept in (("send", 0), ("send sums", 1)):
        expected = data.copy()
        expected[:, 64:] = kept * data[:, 64:] + np.roll(data[:, :64], 1, axis=0)
        assert_array_equal(cluster(form, offset=256, **common), list(map(holding, expected)))


def test_boxes_go_to_several_blocks(cluster):
    tensor, none = noise((8, 16)), holding()
    tensor_map = warplift.TensorMap(tensor, (2, 16))
    first = holding(tensor[3:5], 128)
    found = cluster(
        "boxes", tensor_map, (0, 3), offset=128, mask=0b1110, issuers=[1, 0, 0, 0],
        awaited=[0, 32, 32, 32],
    )  # fmt: skip
    assert_array_equal(found, [none, first, first, first])


def test_one_block_of_a_pair_hears_of_both_boxes(cluster):
    tensor = noise((8, 16))
    tensor_map = warplift.TensorMap(tensor, (2, 16))
    rows = [holding(tensor[n : n + 2]) for n in range(4)]
    found = cluster(
        "pair", tensor_map, (0, np.r_[:4]), signalled=[0, 0, 3, 3], awaited=[64, 0, 0, 64]
    )
    assert_array_equal(found, rows)
    found = cluster(
        "pairs", tensor_map, (0, np.r_[:4]), mask=[0b0101, 0b1010, 0, 0], issuers=[1, 1, 0, 0],
        signalled=0, awaited=[64, 0, 64, 0],
    )  # fmt: skip
    assert_array_equal(found, rows[:2] * 2)
