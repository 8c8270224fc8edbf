"""Arithmetic, wide accesses and atomics that came with Hopper and Blackwell."""

import functools
import operator
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.execution import ieee
from tests.execution.conftest import Device, build_name
from tests.execution.float_forms import result, rounded
from tests.execution.float_inputs import fma_rows
from tests.execution.ieee import BF16, F16, F32
from tests.execution.inputs import cuda_source, integer, integer_rows, random_bits, saturate
from tests.execution.tables import Form, Table, allows, kernels, table_name


def saturating(name, kind, count=1):
    bits = 32 // count

    def meaning(a, b, _):
        lanes = [[integer(x >> bits * n, kind) for x in (a, b)] for n in range(count)]
        results = [saturate(getattr(operator, name)(*lane), kind) % 2**bits for lane in lanes]
        return sum(lane << bits * n for n, lane in enumerate(results))

    return Form(f"{name}.sat.{kind}{f'x{count}' * (count > 1)} %0, %1, %2", meaning, since=120)


def packing(kind):
    bits = int(kind[1:])

    def meaning(a, b, c):
        high, low = (saturate(integer(x, "s32"), kind) % 2**bits for x in (a, b))
        return (c << bits | high) << bits | low

    return Form(f"cvt.pack.sat.{kind}.s32.b32", meaning)


def carryless(half, shift):
    def meaning(a, b, c):
        rows = (a << n for n in range(64) if b >> n & 1)
        return functools.reduce(operator.xor, rows, 0) >> shift ^ c

    return Form(f"clmad.{half}.u64", meaning)


def mixed(format_, name, mode, *modifiers):
    """On the high half of the first operand, the low half of the second, and the third."""

    def meaning(a, b, c):
        halves = [format_.decode(a >> 16), format_.decode(b & 0xFFFF)][: 1 + (name == "fma")]
        return result(F32, getattr(ieee, name)(*halves, F32.decode(c), mode), mode, modifiers)

    mnemonic = ".".join((name, mode, *modifiers, "f32", format_.name))
    unpack = "mov.b32 {h0, h1}, %1; mov.b32 {h2, h3}, %2;"
    return Form(f"{unpack} {mnemonic} %0, h1, {'h2, ' * (name == 'fma')}%3", meaning)


@dataclass(frozen=True)
class Words:
    """What is expected of each word of a 64-bit result."""

    low: object
    high: object

    def __contains__(self, bits):
        return allows(self.low, bits & 0xFFFF_FFFF, 32) and allows(self.high, bits >> 32, 32)


def on_pairs(mnemonic, first="%1, %2", values=lambda a, b: (a, b)):
    """An operation on the pair `first`, the third operand twice, and (second, first)."""
    count = 3 if mnemonic.startswith("fma") else 2

    def meaning(a, b, c):
        return Words(*map(rounded(F32, mnemonic), *[values(a, b), (c, c), (b, a)][:count]))

    pairs = f"mov.b64 x0, {{{first}}}; mov.b64 x1, {{%3, %3}}; mov.b64 x2, {{%2, %1}}"
    operands = ", ".join(f"x{n}" for n in range(count))
    ptx = f".reg .b64 x<3>; neg.f32 t2, %2; {pairs}; {mnemonic}.f32x2 %0, {operands}"
    return Form(ptx, meaning, 64)


TABLES = [
    Table(
        "saturated",
        (32, 32, 32),
        integer_rows(32, 3, 100),
        [
            *(saturating("add", *lanes) for lanes in [("u32",), ("s16", 2), ("u16", 2), ("s8", 4)]),
            *(saturating("sub", *lanes) for lanes in [("s32",), ("s8", 4), ("u8", 4)]),
            *map(packing, ("u4", "s4", "u2", "s2")),
        ],
    ),
    Table(
        "carryless",
        (64, 64, 64),
        integer_rows(64, 3, 50),
        [carryless("lo", 0), carryless("hi", 64)],
    ),
    Table(
        "floats",
        (32, 32, 32),
        fma_rows(F32, 20)[::3],
        [
            mixed(F16, "add", "rn"),
            mixed(BF16, "sub", "rz", "sat"),
            mixed(F16, "fma", "rp"),
            mixed(BF16, "fma", "rm"),
            *map(on_pairs, ("add.rn", "sub.rm", "mul.rz.ftz", "fma.rz")),
            on_pairs("fma.rp", "%1, t2", lambda a, b: (a, b ^ F32.sign)),
            on_pairs("fma.rn", "t2, %1", lambda a, b: (b ^ F32.sign, a)),
        ],
    ),
]
SOURCE = kernels(TABLES) + cuda_source("recent.cu")


@pytest.fixture(params=[("100",), ("120f",), ("120f", None, "ptx")], ids=build_name)
def blackwell(request):
    device = Device(SOURCE, *request.param)
    device.arch = int(request.param[0][:3])
    return device


@pytest.mark.parametrize("table", TABLES, ids=table_name)
def test_instructions(blackwell, table):
    mistakes = table.mistakes(blackwell)
    assert not mistakes, mistakes


def test_256_bit_accesses_whole_and_with_holes(blackwell):
    memory = random_bits(32 * 8 * 4 + 8)
    data = memory[-memory.ctypes.data % 32 // 4 :][: 32 * 8 * 4].reshape(4, 32, 8)
    expected = data.copy()
    expected[1] = data[0, :, ::-1]
    expected[2][:, [0, 3, 4, 5, 6, 7]] = data[3][:, [7, 5, 2, 1, 1, 7]]
    blackwell.launch("eight_words", 1, 32, data)
    assert_array_equal(data, expected)


def test_vector_atomics_add_element_by_element(blackwell):
    singles, halves = np.arange(4, dtype=np.float32), np.arange(8, dtype=np.float16)
    old = np.zeros((40, 4), np.float32)
    blackwell.launch("vector_sums", 1, 40, singles, halves, old)
    assert_array_equal(singles, np.arange(4) + 40 * np.arange(1, 5))
    assert_array_equal(halves, np.arange(8) + 40 * np.array([1, 2, 3, 4, 3, 4, 1, 2]))
    assert_array_equal(np.sort(old, 0), np.arange(4) + np.outer(np.arange(40), np.arange(1, 5)))


def test_cache_hints_change_nothing(blackwell):
    data = np.arange(256, dtype=np.int32)
    blackwell.launch("hints", 1, 32, data)
    assert_array_equal(data, np.arange(256) + (np.arange(256) < 32))
