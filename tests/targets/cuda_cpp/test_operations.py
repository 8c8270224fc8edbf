"""How the decompiler spells ops. `tests/execution` runs every op through it, with --every-arch."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warplift
from tests.support.promises import broken_promises
from tests.support.toolchain import cubin
from warplift.ir.types import F16, F32, F64
from warplift.targets.cuda_cpp.operations.types import float_literal

SOURCE = Path(__file__).with_name("operations.cu").read_text()
RANDOM = np.random.default_rng(0)


@pytest.fixture(scope="module")
def text():
    return warplift.load(cubin(SOURCE)).cuda()


@pytest.fixture(scope="module")
def again(text):
    return warplift.load(cubin(text))


def body(text, kernel):
    return re.search(rf"__global__ void {kernel}\(.*?\n}}", text, re.S)[0]


@pytest.mark.parametrize(
    ("kernel", "names"),
    [
        ("lanes", "__shfl_down_sync __any_sync __syncthreads_count __threadfence"),
        ("lanes", "atomicAdd_block atomicMax_system __umulhi __byte_perm"),
        ("halves", "__floats2half2_rn __hadd2 __hmul2_rn __float2int_rd"),
        ("speaks", "printf __assert_fail"),
    ],
)
def test_an_op_has_the_name_that_its_source_gave_it(text, kernel, names):
    assert set(names.split()) <= set(re.findall(r"\w+(?=\()", body(text, kernel)))


def test_only_helpers_have_asm(text):
    assert "asm" in text and "asm" not in text[text.index("__global__") :]


def test_scopes_and_fences_are_kept(text):
    assert broken_promises(cubin(SOURCE), cubin(text)) == []


def test_lanes_work_together(again):
    x = RANDOM.integers(1, 90, 32, np.int32)
    out, total = np.zeros((3, 32), np.int32), np.zeros(2, np.uint32)
    again["lanes"].launch(1, 32, x, out, total)
    assert_array_equal(out[0, ::8], x.reshape(4, 8).sum(1))
    assert (out[1] == 2).all() and (out[2] == (x % 2).sum()).all()
    assert total.tolist() == [(x * 15 // 16).sum(), 0x12_0000 + x.max()]


def test_a_helper_gives_way_to_a_kernel_of_its_name(again):
    counts = np.array([0, 1, 31, 32, 33, 2**31], np.uint32)
    words = np.full(len(counts), 3, np.uint32)
    again["shift_left"].launch(1, len(counts), words, counts)
    assert words.tolist() == [3, 6, 2**31, 0, 0, 0]


def test_halves_round_twice_and_conversions_saturate(again):
    pairs, floats = RANDOM.normal(size=64).astype("f2"), RANDOM.normal(size=64).astype("f4")
    expected, wholes = (
        pairs * floats.astype("f2") + np.tile(np.float16([0.1, -3]), 32),
        np.zeros(32, "i4"),
    )
    again["halves"].launch(1, 32, pairs, floats, wholes)
    assert_array_equal(pairs, expected)
    scaled = np.floor(floats[:32] * np.float32(3e9)).astype("f8")
    assert_array_equal(wholes, scaled.clip(-(2**31), 2**31 - 1))


def test_a_loop_carries_the_sums_of_a_product_in_one_variable(text, again):
    assert re.search(r"\b(\w+) = mma_m16n8k16\w+\([^;]*\b\1\);", body(text, "products"))
    a, b = (RANDOM.integers(-4, 5, (3, rows, 16)).astype("f2") for rows in (16, 8))
    # Lane 4g + q has the elements 2q and 2q + 1 of row g in each 8 by 8 tile.
    a_lanes = a.reshape(3, 2, 8, 2, 4, 2).transpose(0, 2, 4, 3, 1, 5).copy()
    b_lanes = b.reshape(3, 8, 2, 4, 2).transpose(0, 1, 3, 2, 4).copy()
    d = np.zeros((8, 4, 2, 2), "f4")
    again["products"].launch(1, 32, a_lanes.view("u4"), b_lanes.view("u4"), d, 3)
    assert_array_equal(d.transpose(2, 0, 1, 3).reshape(16, 8), np.einsum("nik,njk->ij", a, b))


def test_printf_and_assert_keep_their_texts(text, again, capsys):
    assert '%*d %.2f %lld %s%c\\n"' in body(text, "speaks")
    format = np.frombuffer(b"<%x>\n\0", np.uint8)
    again["speaks"].launch(1, 1, 26, 0.25, -(2**40), format)
    expected = '{0} "$Vector" \\ ??/ é\0017   26 0.25 -1099511627776 %d!\n<1a>\n'
    assert capsys.readouterr().out == expected
    with pytest.raises(warplift.KernelFault, match=r'`number != 13 && "it is \\"unlucky\\""`'):
        again["speaks"].launch(1, 1, 13, 0.0, 0, format)


@pytest.mark.parametrize(("type", "dtype"), [(F16, "f2"), (F32, "f4"), (F64, "f8")])
def test_a_literal_is_as_short_as_numpy_prints_it(type, dtype):
    numbers = np.frombuffer(RANDOM.bytes(500 * type.size), dtype)
    for number in numbers[np.isfinite(numbers)]:
        literal = float_literal(type, int(number.view(f"u{type.size}")))
        assert float(literal.removesuffix("f")) == float(np.format_float_scientific(number))
