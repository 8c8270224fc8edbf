"""Decompiled files, built again by nvcc, have the same symbols, layouts and results."""

import re
from pathlib import Path

import numpy as np
import pytest

import warplift
from tests.support.toolchain import ROOT, cubin, nvcc
from warplift.errors import UnsupportedError

SOURCE = Path(__file__).with_name("declarations.cu").read_text()
SETTINGS = np.dtype(
    [("tag", "i1"), ("scale", "f8"), ("offsets", "i2", 6), ("values", "u8"), ("unread", "i4", 3)],
    align=True,
)


@pytest.fixture(scope="module")
def original():
    return warplift.load(cubin(SOURCE))


@pytest.fixture(scope="module")
def rebuilt(original):
    return warplift.load(cubin(original.cuda()))


def test_kernels_keep_their_symbols_parameters_and_bounds(original, rebuilt):
    def facts(module):
        return {
            k.name: ([(p.offset, p.size) for p in k.params], k.max_threads, k.shared_bytes)
            for k in module.kernels
        }

    assert facts(rebuilt) == facts(original)


def test_a_struct_has_fields(original, rebuilt):
    values, out = np.arange(8, dtype="f4"), np.zeros(8)
    settings = np.array((-3, 0.5, [1, -2, 3, -4, 5, -6], values.ctypes.data, 0), SETTINGS)
    rebuilt["weigh"].launch(1, 8, np.int8(2), settings[()], 7, out, reachable=[values])
    expected = 0.5 * (-1 + settings["offsets"][np.arange(7) % 6]) + values[:7]
    assert out.tolist() == [*expected, 0]
    text = original["weigh"].cuda()
    assert "// void filters::weigh<6>(char, Settings, unsigned int, double*)" in text
    assert re.search(r"struct Settings \{\n  signed char field_0;\n  double field_8;\n", text)


def test_variables_keep_their_symbols_and_values(original, rebuilt):
    assert sorted(rebuilt.variables) == sorted(original.variables)
    rebuilt.variables["deltas"].view("i2")[1] = 100
    out = np.zeros(8, "f4")
    rebuilt["tables"].launch(1, 4, np.arange(4, dtype="i4"), out)
    letters = b'say "??/"\\'[::3]
    sums = np.array([-5, 100, 7, -5]) + np.arange(4) ** 2 + list(letters)
    assert out.tolist() == np.array([0.1, -2.5, 1e30, 1e-40, *sums], "f4").tolist()


def test_a_table_and_a_wide_index_are_named_as_in_the_source(original, rebuilt):
    x = np.array([1, 4, 2, 3, 1], "i4")
    rebuilt["strided"].launch(1, 2, x, np.uint64(len(x)))
    assert x.tolist() == [12, 17, 13, 15, 12]
    text = original["strided"].cuda()
    assert re.search(r"primes\[\w+\[i\] - 1\]", text) and "i += stride" in text


def test_shared_arrays_are_apart_where_that_is_proved(original, rebuilt):
    x, out, i = np.arange(32, dtype="f4") * 1.5, np.zeros(32, "f4"), np.arange(32)
    rebuilt["two_arrays"].launch(1, 32, x, out)
    assert out.tolist() == (x[::-1] / 2 * np.floor(x[i ^ 1])).tolist()
    declared = re.findall(r"__shared__ (\w+) \w+\[(\d+)\]", original["two_arrays"].cuda())
    assert declared == [("float", "32"), ("int", "32")]


def test_shared_arrays_have_the_names_that_ptx_gives():
    module = warplift.load(nvcc(SOURCE, "-arch=sm_90", "-ptx", suffix=".ptx"))
    assert "__shared__ float halves[32];" in module["two_arrays"].cuda()
    assert "extern __shared__" in module["static_and_dynamic"].cuda()


def test_dynamic_shared_memory_follows_the_static(rebuilt):
    x, i = np.arange(32, dtype="i4"), np.arange(32)
    rebuilt["static_and_dynamic"].launch(1, 32, x, shared_bytes=128)
    assert x.tolist() == (3 * (i ^ 1) - (i ^ 2)).tolist()


def test_products_are_not_fused(rebuilt):
    near = np.float32(1 + 2**-12)
    x = np.array([near, near, -1, 0, 0, 0, 3e38], "f4")
    rebuilt["unfused"].launch(1, 1, x)
    assert x[4:6].tolist() == [near * near - np.float32(1), np.inf]


def test_an_index_may_wrap(rebuilt):
    out = np.zeros(1, "i4")
    rebuilt["wrapping_index"].launch(1, 1, np.array([42], "i4"), 1 << 15, 1 << 17, out)
    assert out[0] == 42


def test_a_function_may_recurse_and_have_two_results(rebuilt):
    out = np.zeros((6, 2), "i4")
    rebuilt["recursion"].launch(1, 6, out)
    assert out.tolist() == [[0, 1], [1, 2], [7, 16], [2, 4], [5, 16], [8, 16]]


LUA = """
local gpu = require "warplift"
---@param x i32[]
---@param n integer
local function triangles(x, n)
  local i, total = gpu.global_id(), 0
  for j = 1, i do total = total + j % n end
  if i <= #x then x[i] = total end
end
return { triangles = triangles }
"""


def test_a_lua_kernel_can_be_decompiled(tmp_path):
    (tmp_path / "k.lua").write_text(LUA)
    again = warplift.load(cubin(warplift.load(tmp_path / "k.lua").cuda()))
    x = np.zeros(5, "i4")
    again["triangles"].launch(1, 8, x, np.int64(3), np.int64(len(x)))
    assert x.tolist() == np.cumsum(np.arange(1, 6) % 3).tolist()


def ptx_with(*names):
    body = ".reg .b64 %a; .reg .f32 %x; ld.param.u64 %a, [p]; ld.f32 %x, [%a];"
    body += "fma.rn.f32 %x, %x, %x, %x; st.f32 [%a], %x; ret;"
    entries = "".join(f".visible .entry {name}(.param .u64 p) {{ {body} }}\n" for name in names)
    return warplift.load(f".version 8.0\n.target sm_90\n.address_size 64\n{entries}".encode())


def test_a_kernel_may_be_named_like_something_of_cudas():
    names = ["exp", "index", "float4", "threadIdx", "EOF", "inout", "a$b"]
    again = warplift.load(nvcc(ptx_with(*names).cuda(), "-arch=sm_90", "-c", suffix=".o"))
    assert {kernel.name for kernel in again.kernels} == set(names)
    x = np.array([3], "f4")
    again["exp"].launch(1, 1, x)
    assert x[0] == 12


@pytest.mark.parametrize(
    ("name", "reason"),
    [("new", "cannot declare"), ("fmaf", "needs CUDA's")],
)
def test_a_name_that_cannot_be_kept_is_refused(name, reason):
    with pytest.raises(UnsupportedError, match=f"{name}: .* {reason}"):
        ptx_with(name).cuda()


def test_parameters_have_the_names_of_debug_information():
    module = warplift.load(cubin((ROOT / "examples" / "saxpy.cu").read_text(), 90, "-G"))
    assert re.search(r"saxpy\(int n, float a, const float\* x, float\* y\)", module.cuda())


def test_the_manual_shows_what_the_decompiler_writes():
    page = (ROOT / "docs" / "decompiler.md").read_text()
    source, decompiled = re.findall(r"(?ms)^```cuda\n(.*?)^```$", page)[:2]
    assert source in (ROOT / "bench" / "kernels" / "reduction.cu").read_text()
    assert warplift.load(cubin(source)).cuda() == decompiled
