"""The routine that multiplies matrices in memory, called directly."""

import subprocess
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.execution import tensor_model as model
from tests.execution.fragments import sparse_rows, words
from tests.targets.cpu.test_hosts import OTHER_HOSTS
from warplift.ir.ops import Combine, Cores, Format
from warplift.ir.types import F16, F32, I32
from warplift.targets.backend import compile_for_cpu
from warplift.targets.cpu.host import MachineCode, object_code
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.routine import Library, Routine
from warplift.targets.cpu.native.tensor_cores import Factor, Tile, multiply

ENTRY = """
define i32 @run_blocks(ptr %table, ptr %unused) {
  call { i1 } @product(ptr null, ptr null, ptr null, i32 0, i32 -1, i32 0, ptr %table)
  ret i32 0
}
attributes #0 = { nounwind "no-builtins" "prefer-vector-width"="512" }
"""
UNTOUCHED = 0xDEADBEEF


def text_for(tile):
    """It reads every argument from a table of 64-bit words."""
    r = Routine(Library())
    table = Expr(r, "ptr", "%table")
    places = (table + offset for offset in range(0, 256, 8))
    rows, columns, d, pitch = (next(places).load(type) for type in ("i32", "i32", "ptr", "i32"))
    types = "ptr", "i32", "i1", "i1", "i32", "ptr", "ptr"
    a, b = (Factor(*(next(places).load(type) for type in types)) for _ in "ab")
    multiply(r, tile, rows, columns, a, b, d, pitch)
    r.finish("product", [table], [])
    return "\n".join([*r.library.functions.values(), ENTRY])


def factor(codes, bits, transposed=False, negate=False, format=0, scales=0, layout=0):
    memory = words(codes.T if transposed else codes, bits)
    return [memory, memory.strides[0], transposed, negate, format, scales, layout]


def run(code, a, b, c):
    d = np.pad(c.astype("u4"), (0, 8), constant_values=UNTOUCHED)
    fields = [*c.shape, d, d.strides[0], *a, *b]
    table = np.array([x.ctypes.data if isinstance(x, np.ndarray) else x for x in fields], "u8")
    code.run(table.ctypes.data, None)
    assert (d[-8:] == UNTOUCHED).all() and (d[:, -8:] == UNTOUCHED).all()
    return d[:-8, :-8]


HALVES, FP8 = (Format.F16, Format.BF16), (Format.E4M3, Format.E5M2)
TF32, FP4, BYTES = (Format.TF32,), (Format.E2M1,), (Format.U8, Format.S8)
FLOATS = {
    "halves": Tile(Cores.HOPPER, 16, HALVES, HALVES, F32),
    "hopper's fp8": Tile(Cores.HOPPER, 32, FP8, FP8, F32),
    "sparse": Tile(Cores.BLACKWELL, 64, (*FP8, *FP4), FP8, F16, sparse=True),
    "tf32": Tile(Cores.BLACKWELL, 8, TF32, TF32, F32),
    "scaled fp8": Tile(Cores.BLACKWELL, 32, FP8, FP4, F32, scale=Format.UE8M0),
    "scaled fp4": Tile(
        Cores.BLACKWELL, 64, FP4, FP4, F32, scale=Format.UE4M3, scale_block=16, packed=True
    ),
}


def random_factor(rng, tile, side, count, style):
    """Its arguments, and its lines of numbers."""
    formats, k = tile.b if side else tile.a, tile.k >> (tile.sparse and not side)
    format, negate = rng.integers(len(formats)), rng.integers(2)
    codes, scales = model.random_codes(rng, (count, k), formats[format], style), 0
    lines = model.numbers(codes ^ negate << sum(model.FIELDS[formats[format]]), formats[format])
    if tile.scale:
        scales = model.random_scales(rng, (count, 4), tile.scale, style).astype("u1")
        lines = model.scaled(
            lines, scales[:, : tile.k // tile.scale_block], tile.scale, tile.packed
        )
    transposed = not tile.packed and rng.integers(2)
    return factor(codes, tile.bits, transposed, negate, format, scales), lines


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.every_arch] * (n > 0)) for n, name in enumerate(FLOATS)],
)
def test_floats_agree_with_the_model(name):
    tile, rng = FLOATS[name], np.random.default_rng(1)
    code, sums = MachineCode(object_code(text_for(tile))), tile.sums.name
    rule = model.rule_for(tile.cores, "fp4" if tile.packed else tile.a[0])
    for style, shape in zip(model.STYLES, [(72, 24), *[(8, 8), (16, 24)] * 3], strict=True):
        (a, rows), (b, columns) = (random_factor(rng, tile, n, shape[n], style) for n in (0, 1))
        c, places = model.random_codes(rng, shape, sums, style, is_sum=True), None
        if tile.sparse:
            places, indices = sparse_rows(rng, shape[0], tile.k, tile.bits)
            a[-1] = words(indices, 2)
        expected = model.product(partial(model.dot, rule, sums=sums), rows, columns, c, places)
        assert_array_equal(run(code, a, b, c), expected, style)


def test_bytes_saturate():
    rng, tile = np.random.default_rng(2), Tile(Cores.HOPPER, 32, BYTES, BYTES, I32, saturate=True)
    a, b = rng.integers(0, 256, (16, 32)), rng.integers(-128, 128, (24, 32))
    c = rng.choice([-1, 1], (16, 24)) * (2**31 - rng.integers(1, 10**5, (16, 24)))
    d = run(MachineCode(object_code(text_for(tile))), factor(a, 8), factor(b, 8, True, format=1), c)
    assert_array_equal(d.view("i4"), np.clip(a @ b.T + c, -(2**31), 2**31 - 1))


def test_bits_are_counted():
    rng, bits = np.random.default_rng(3), (Format.B1,)
    a, b, c = (rng.integers(0, 2, shape) for shape in [(16, 256), (8, 256), (16, 8)])
    code = MachineCode(object_code(text_for(Tile(Cores.HOPPER, 256, bits, bits, I32, Combine.AND))))
    assert_array_equal(run(code, factor(a, 1), factor(b, 1), c), a @ b.T + c)


@pytest.mark.parametrize("other", OTHER_HOSTS, ids=lambda other: other.name)
def test_code_for_another_host_calls_no_library(tmp_path, other):
    tile = Tile(Cores.HOPPER, 32, FP8[:1], FP8[:1], F16)
    (tmp_path / "tile.o").write_bytes(compile_for_cpu(text_for(tile), other))
    symbols = subprocess.check_output(["readelf", "-sW", tmp_path / "tile.o"], text=True)
    assert "run_blocks" in symbols
    assert {line.split()[-1] for line in symbols.splitlines() if " UND " in line} == {"UND"}
