"""Tensor copies in a block. A box is a NumPy slice, and a swizzle is the manual's table."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.execution.copier import (
    DONE,
    UNTOUCHED,
    Copier,
    aligned,
    faults,
    holding,
    noise,
    on_each_build,
)
from warplift import KernelFault, TensorMap

pytestmark = on_each_build


def tensor(count):
    return f"[map, {{{', '.join(f'c{n}' for n in range(count))}}}]"


def load(rank, mode="tile", offsets=0, only=None):
    name = f"cp.async.bulk.tensor.{rank}d.shared::cta.global.{mode}.{DONE}"
    extra = f", {{{', '.join(f'h{n}' for n in range(offsets))}}}" * bool(offsets)
    return f"{name} [place], {tensor(5 if '4' in mode else rank)}, [bar]{extra}", only


def store(rank, mode="tile", update="", only=None):
    name = f"cp{'.reduce' * bool(update)}.async.bulk.tensor.{rank}d.global.shared::cta{update}"
    return f"{name}.{mode}.bulk_group {tensor(5 if '4' in mode else rank)}, [place]", only


FORMS = {
    **{f"load {rank}": load(rank) for rank in (1, 2, 3, 5)},
    **{f"store {rank}": store(rank) for rank in (2, 3)},
    **{update: store(2, update=f".{update}") for update in ("add", "min")},
    **{f"im2col {rank}": load(rank, "im2col", rank - 2) for rank in (4, 5)},
    "col2im": store(4, "im2col_no_offs"),
    "gather": load(2, "tile::gather4", only=["100a", "120a"]),
    "scatter": store(2, "tile::scatter4", only=["100a"]),
    "wide": load(4, "im2col::w", 2, only=["100a", "120a"]),
    "wide 128": load(3, "im2col::w::128", 2, only=["100a"]),
    "prefetch": (f"cp.async.bulk.prefetch.tensor.2d.L2.global {tensor(2)}", None),
}
# For each line of 128 bytes in turn, which 16 bytes of it come to lie at each place.
PATTERNS = {
    0: ["01234567"],
    32: ["01234567", "10325476"],
    64: ["01234567", "10325476", "23016745", "32107654"],
    128: [
        "01234567", "10325476", "23016745", "32107654",
        "45670123", "54761032", "67452301", "76543210",
    ],
    "128_atom_32": ["01234567", "23016745", "45670123", "67452301"],
    "128_atom_64": ["01234567", "45670123"],
}  # fmt: skip
PATTERNS["128_atom_32_flip_8"] = PATTERNS["128_atom_32"]


@pytest.fixture
def copy(arch, target, level):
    return Copier(FORMS, arch, target, level)


def swizzled(rows, swizzle=0, offset=0):
    """Shared memory with these rows, each of which starts a new span of the swizzle."""
    rows = np.ascontiguousarray(rows).view(np.uint8)
    rows = rows.reshape(-1, rows.shape[-1])
    gap = max((128 if isinstance(swizzle, str) else swizzle) - rows.shape[1], 0)
    padded = np.pad(rows, ((0, 0), (0, gap)), constant_values=UNTOUCHED)
    lines = holding(padded, offset).reshape(-1, 8, 2, 8)
    for number, order in zip(range(len(lines)), itertools.cycle(PATTERNS[swizzle])):
        flips = swizzle == "128_atom_32_flip_8" and number % 2
        lines[number] = lines[number][list(map(int, order)), :: -1 if flips else 1]
    return lines.ravel()


def cut(array, start, box, steps=None, fill=0):
    """The box that starts there, with NumPy's order of dimensions."""
    padded = np.pad(array, [(size, size) for size in box], constant_values=fill)
    ranges = zip(start, box, steps or itertools.repeat(1))
    return padded[tuple(slice(at + size, at + 2 * size, step) for at, size, step in ranges)]


def assert_loads(copy, form, tensor_map, at, expected, swizzle=0, offsets=(), offset=0):
    found = copy(form, tensor_map, at[::-1], offsets, awaited=expected.nbytes, offset=offset)
    assert_array_equal(found, swizzled(expected, swizzle, offset))


def test_boxes_of_each_rank_and_at_each_edge(copy):
    cases = [
        ((100,), "u1", (48,), [(-16,), (32,), (64,), (96,)]),
        ((9, 40), "u2", (4, 16), [(2, 8), (-1, -8), (7, 32), (9, 0)]),
        ((3, 5, 6), "u8", (2, 3, 4), [(0, 1, 2), (2, -2, 4)]),
        ((2, 3, 2, 4, 8), "u4", (2, 2, 1, 3, 4), [(0, 1, 1, 0, 4), (1, 2, 0, 2, 4)]),
    ]
    for shape, dtype, box, starts in cases:
        array = noise(shape, dtype)
        for at in starts:
            assert_loads(copy, f"load {len(box)}", TensorMap(array, box), at, cut(array, at, box))
    assert_array_equal(copy("prefetch", TensorMap(noise((4, 16)), (4, 16))), holding())


def test_a_view_with_a_ragged_edge_and_element_strides(copy):
    """A load fills from the edge on, but a store writes 16 bytes at a time, within the array."""
    whole, box, steps, at = noise((6, 11, 16), np.uint16), (5, 7, 16), (2, 3, 1), (1, 5, 0)
    view = whole[:, 1:, :13]
    tensor_map, expected = TensorMap(view, box, element_strides=steps), whole.copy()
    assert_loads(copy, "load 3", tensor_map, at, cut(view, at, box, steps))
    data = noise((3, 3, 16), np.uint16, seed=1)
    copy("store 3", tensor_map, at[::-1], held=data)
    expected[1::2, 6::3] = data[:, :2]
    assert_array_equal(whole, expected)
    copy("store 3", TensorMap(view, (1, 1, 16)), (0, 9, 5), held=data)
    assert_array_equal(whole[5, 10], [*data[0, 0, :13], *expected[5, 10, 13:]])


def test_every_swizzle(copy):
    """It goes by the address, so a box that starts mid-pattern is out of phase."""
    array = noise((24, 96), np.uint16)
    for swizzle, offset, narrow in itertools.product(list(PATTERNS)[1:], (0, 384), (1, 2)):
        box = 19, (64 if isinstance(swizzle, str) else swizzle // 2) // narrow
        tensor_map = TensorMap(array, box, swizzle=swizzle)
        expected = cut(array, (7, 40), box)
        assert_loads(copy, "load 2", tensor_map, (7, 40), expected, swizzle, offset=offset)
        if swizzle != "128_atom_32_flip_8":
            out = aligned(np.zeros(box, np.uint16))
            held = swizzled(expected, swizzle, offset)
            copy("store 2", TensorMap(out, box, swizzle=swizzle), held=held, offset=offset)
            assert_array_equal(out, expected)


def test_floats_are_filled_with_nans_and_rounded_to_tf32(copy):
    words = [0x3F801000, 0x3F803000, 0xBF801001, 0x3F800FFF, 0x7F7FFFFF, 0x00001800, 0xFF800001]
    rounded = [0x3F800000, 0x3F804000, 0xBF802000, 0x3F800000, 0x7F800000, 0x00002000, 0x7FFFE000]
    array = aligned(np.array([words], np.uint32)).view(np.float32)
    for type, row in (("f32", words), ("f32_ftz", words), ("tf32", rounded)):
        expected = cut(np.array([row], np.uint32), (0, 0), (2, 8), fill=0x7FF77FF7)
        assert_loads(
            copy, "load 2", TensorMap(array, (2, 8), type=type, fill=np.nan), (0, 0), expected
        )


def test_narrow_elements(copy):
    packed = noise((3, 192))
    assert_loads(
        copy, "load 2", TensorMap(packed, (2, 64), type="b4x16"), (1, 32), packed[1:, 16:48]
    )
    for type, size in (("b4x16_p64", 8), ("b6x16_p32", 12)):
        tensor_map = TensorMap(packed, (2, 128), type=type, swizzle=128)
        groups = cut(packed, (2, 8 * size), (2, 8 * size)).reshape(2, 8, size)
        spread = np.pad(groups, ((0, 0), (0, 0), (0, 16 - size)), constant_values=UNTOUCHED)
        found = copy("load 2", tensor_map, (128, 2), awaited=groups.size)
        assert_array_equal(found, swizzled(spread.reshape(2, 128), 128))
    items, out = noise((2, 128)), aligned(np.zeros((2, 96), np.uint8))
    copy("store 2", TensorMap(out, (2, 128), type="b6x16_p32"), held=items)
    bits = np.unpackbits(items[..., None], axis=-1, count=6, bitorder="little").reshape(2, -1)
    assert_array_equal(out, np.packbits(bits, axis=-1, bitorder="little"))


def test_an_interleaved_tensor_is_counted_in_slices(copy):
    for size, swizzle in ((16, 0), (32, 32)):
        array = noise((3, 2, 9, size // 2), np.uint16)  # NC/8WC8, or NC/16WC16
        options = {"interleave": size, "swizzle": swizzle, "element_strides": (1, 1, 2)}
        expected = cut(array, (1, 1, -1, 0), (2, 1, 8, size // 2), (1, 1, 2, 1))
        assert_loads(
            copy, "load 3", TensorMap(array, (2, 1, 8), **options), (1, 1, -1), expected, swizzle
        )


def test_reductions_take_the_type_of_the_map(copy):
    cases = [("add", "f2", np.add), ("add", "f4", np.add), ("add", "u8", np.add)]
    for form, dtype, combine in [*cases, ("min", "i4", np.minimum), ("min", "u4", np.minimum)]:
        rng = np.random.default_rng(0)
        whole, data = (aligned(rng.integers(-999, 999, (4, 16)).astype(dtype)) for _ in range(2))
        expected = whole.copy()
        expected[2:, 8:] = combine(whole[2:, 8:], data[:2, :8])
        copy(form, TensorMap(whole, (4, 16)), (8, 2), held=data)
        assert_array_equal(whole, expected)
    for type, total in (("f32", 2), ("f32_ftz", 0)):
        tiny = aligned(np.ones((1, 4), np.uint32))
        copy("add", TensorMap(tiny, (1, 4), type=type), held=tiny)
        assert tiny.tolist() == [[total] * 4]


def test_four_rows_are_gathered(copy):
    array, rows = noise((9, 48), np.uint16), [7, 0, 9, 7]
    expected = np.concatenate([cut(array, (row, 24), (1, 32)) for row in rows])
    tensor_map = TensorMap(array, (1, 32), swizzle=64)
    assert_loads(copy, "gather", tensor_map, [*rows[::-1], 24], expected, 64)
    with faults("needs a box of one row, not of 2"):
        copy("gather", TensorMap(array, (2, 32)))


def test_four_rows_are_scattered(copy):
    out, data = aligned(np.zeros((6, 32), np.uint8)), noise((4, 16))
    copy("scatter", TensorMap(out, (1, 16)), (16, 4, 6, 0, 2), held=data)
    expected = np.zeros_like(out)
    expected[[4, 0, 2], 16:] = data[[0, 2, 3]]
    assert_array_equal(out, expected)


def test_im2col_lays_out_the_windows_of_a_convolution(copy):
    """A filter of 3 in each dimension, over images with a border of 1."""
    for shape, stride in (((2, 5, 7, 16), 1), ((3, 6, 7, 16), 2), ((2, 3, 4, 3, 16), 1)):
        images, count = noise(shape, np.uint16), len(shape) - 2
        corners = {"lower": [-1] * count, "upper": [-1] * count}
        tensor_map = TensorMap(
            images, (40, 8), element_strides=(1, *[stride] * count, 1), **corners
        )
        padded = np.pad(images, [(0, 4), *[(1, 1)] * count, (0, 0)])
        for tap in ((0, 0, 0), (2, 1, 0), (1, 2, 2)):
            tap = tap[:count]
            ranges = (slice(at, at + size, stride) for at, size in zip(tap, shape[1:]))
            column = padded[(slice(None), *ranges, slice(8, 16))]
            image, *first = np.unravel_index(9, column.shape[:-1])
            at = [image, *(stride * each - 1 for each in first), 8]
            expected = column.reshape(-1, 8)[9:49]
            assert_loads(copy, f"im2col {len(shape)}", tensor_map, at, expected, offsets=tap[::-1])


def test_im2col_of_an_interleaved_tensor(copy):
    images = noise((2, 2, 3, 4, 8), np.uint16)  # NC/8HWC8
    tensor_map = TensorMap(images, (16, 8), interleave=16, lower=(0, 0))
    expected = images[:, 1].reshape(-1, 8)[6:22]
    assert_loads(copy, "im2col 4", tensor_map, (0, 1, 1, 2), expected)


def test_im2col_stores_pixels_back(copy):
    images, data = aligned(np.zeros((2, 3, 4, 16), np.uint8)), noise((14, 16))
    copy("col2im", TensorMap(images, (14, 16), lower=(0, 1)), (0, 2, 2, 0), held=data)
    expected = np.zeros((18, 16), np.uint8)
    expected[7:] = data[:11]
    assert_array_equal(images[:, :, 1:].reshape(18, 16), expected)
    assert not images[:, :, 0].any()


def test_wide_im2col_stays_at_one_height(copy):
    images = noise((4, 3, 7, 64))
    tensor_map = TensorMap(images, (12, 64), swizzle=64, lower=-1, upper=0, wide=True)
    row = np.pad(images[:, 2], ((0, 0), (0, 1), (0, 0))).reshape(-1, 64)  # from -1, shifted by 1
    assert_loads(copy, "wide", tensor_map, (1, 2, 2, 0), row[11:25], 64, offsets=(2, 1))


def test_wide_im2col_has_a_halo_for_each_32_pixels(copy):
    images = noise((3, 50, 64))
    tensor_map, row = TensorMap(images, (1, 64), swizzle=64, wide=True), images.reshape(-1, 64)[5:]
    expected = row[[*range(128), 32, 64, 96, 128, 33, 65, 97, 129]]
    assert_loads(copy, "wide 128", tensor_map, (0, 5, 0), expected, 64, offsets=(2, 0))


def test_a_bad_copy_faults(copy):
    array = noise((8, 32))
    good = TensorMap(array, (4, 16))
    with faults("a tensor map is all zeros"):
        copy("load 2")
    with faults("a copy in 3 dimensions was given a tensor map with 2"):
        copy("load 3", good)
    with faults("needs an im2col tensor map"):
        copy("im2col 4", TensorMap(noise((2, 2, 2, 16)), (1, 1, 1, 16)))
    with faults("starts outside the corners"):
        copy("im2col 4", TensorMap(noise((2, 2, 2, 16)), (1, 16), lower=(0, 0)), (0, 2, 0, 0))
    with faults("starts at element 8 of a row"):
        copy("load 2", good, (8, 0))
    with faults("negative coordinate -1"):
        copy("store 2", good, (0, -1))
    with faults("misaligned .* shared memory"):
        copy("load 2", good, offset=64)
    with faults("out-of-bounds .* shared memory"):
        copy("store 2", TensorMap(array, (256, 256)))
    with faults("element type 0 cannot be reduced with add"):
        copy("add", good)
    with faults("in no argument and no array listed as reachable"):
        copy("load 2", np.void(bytes(TensorMap(np.zeros((8, 1 << 20), np.uint8)[4:], (4, 16)))))
    array.flags.writeable = False
    with faults("argument 1, which has 256 bytes and is read-only"):
        copy("store 2", TensorMap(array, (4, 16)))


def test_a_map_of_random_bits_faults_or_stays_in_bounds(copy):
    array, rng, reasons = noise((64, 64)), np.random.default_rng(0), set()
    good = TensorMap(array, (8, 32), swizzle=32)
    for bits in rng.integers(0, 8 * 64, (150, 3)):
        whole = int.from_bytes(bytes(good), "little") ^ sum({1 << int(bit) for bit in bits})
        try:
            copy("store 2", np.void(whole.to_bytes(128, "little")), (16, 3), memory=array)
        except KernelFault as fault:
            reasons.add(str(fault).partition(", at")[0][:40])
    assert len(reasons) > 8
