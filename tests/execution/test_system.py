"""128-bit atomics, atomic extremes of halves, `multimem`, `fma.oob` and the driver's registers."""

import functools
import re
import subprocess
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warplift
from tests.execution.conftest import read
from tests.execution.inputs import random_bits
from tests.frontends.ptx.texts import HEADING
from tests.support.toolchain import CUDA, ptxas

ARCH = "100a"
COMBINED = [
    "add.acc::f32.v4.bf16x2 {r0, r1, r2, r3}, [own]",
    "acquire.gpu.min.s64 d0, [own + 16]",
    "relaxed.cta.max.v2.f16 {h0, h1}, [own + 24]",
    "add.acc::f16.v2.e4m3x4 {r4, r5}, [own + 32]",
    "global.or.b32 r6, [own + 40]",
    "add.f32 r7, [own + 44]",
]
KERNELS = {
    # Each thread adds 2^64 + 2^63 by compare-and-swap, and passes its number on in shared memory.
    "swaps": """
        .shared .align 16 .b8 cell[16];
        setp.eq.u32 p, t, 0; @p st.shared.v2.b64 [cell], {-1, -1}; bar.sync 0;
        mov.b64 d0, 0; mov.b64 d1, 0;
      again:
        add.cc.u64 d2, d0, 0x8000000000000000; addc.u64 d3, d1, 1;
        mov.b128 q0, {d0, d1}; mov.b128 q1, {d2, d3}; atom.sys.cas.b128 q0, [data], q0, q1;
        mov.b128 {d2, d3}, q0; setp.ne.u64 p, d2, d0; setp.ne.or.u64 p, d3, d1, p;
        mov.b128 {d0, d1}, q0; @p bra again;
        cvt.u64.u32 d0, t; not.b64 d1, d0; mov.b128 q0, {d0, d1};
        setp.ne.u32 p, t, 5; @p atom.shared.exch.b128 q0, [cell], q0;
        mov.u32 r0, %ctaid.x; mad.wide.u32 own, r0, 16, own; st.global.b128 [own + 16], q0""",
    # The last thread holds the first back, in the same warp.
    "waits": """
        mov.b64 d0, 7; mov.b128 q0, {d0, d0}; setp.eq.u32 p, t, 0; @p bra spin;
        setp.eq.u32 p, t, 63; @p atom.global.exch.b128 q1, [data], q0; ret;
      spin:
        atom.global.cas.b128 q1, [data], q0, q0; mov.b128 {d0, d1}, q1;
        setp.ne.u64 p, d1, 7; @p bra spin; st.global.b128 [data + 16], q1""",
    "extremes": """
        ld.global.v4.b32 {r0, r1, r2, r3}, [own + 16]; mov.b32 {h0, h1}, r0;
        atom.global.max.noftz.v2.f16 {h0, h1}, [own], {h0, h1};
        red.min.noftz.v2.bf16x2 [own + 8], {r2, r3}; st.global.v2.b16 [own + 16], {h0, h1}""",
    "copies": "".join(f"multimem.ld_reduce.{form}; " for form in COMBINED)
    + """
        multimem.st.release.sys.v4.f32 [own + 64], {r0, r1, r2, r3};
        multimem.st.u64 [own + 80], d0; multimem.st.v2.f16 [own + 88], {h0, h1};
        multimem.st.global.v2.e4m3x4 [own + 96], {r4, r5}; multimem.red.add.u32 [own + 104], r6;
        multimem.st.relaxed.gpu.f32 [own + 108], r7""",
    "marked": """
        ld.global.v4.b32 {r0, r1, r2, r3}, [own]; mov.b32 {h0, h1}, r0; mov.b32 {h2, h3}, r1;
        fma.rn.oob.relu.f16x2 r4, r0, r1, r2; fma.rn.oob.bf16 h0, h0, h2, h3;
        st.global.b32 [own + 16], r4; st.global.b16 [own + 20], h0""",
    "registers": """
        mov.u64 d0, %gridid; mov.u64 d1, %current_graph_exec; mov.u64 d2, %pm1_64;
        mov.u32 r0, %envreg3; mov.u32 r1, %pm7; mov.b64 d3, {r0, r1};
        st.global.v2.b64 [own], {d0, d1}; st.global.v2.b64 [own + 16], {d2, d3}""",
}
TEXT = HEADING.format(ARCH) + "".join(
    f""".visible .entry {name}(.param .u64 pointer) {{
        .reg .pred p; .reg .b16 h<4>; .reg .b32 r<8>, t; .reg .b64 d<4>, data, own; .reg .b128 q<2>;
        ld.param.u64 data, [pointer]; mov.u32 t, %tid.x; mad.wide.u32 own, t, 128, data;
        {body};
    }}\n"""
    for name, body in KERNELS.items()
)


@functools.cache
def built(levels):
    first, *again = levels.split()
    module = read(TEXT, ARCH, first)
    return read(module.ptx(), ARCH, *again) if again else module


@pytest.fixture(
    params=[
        "sass",
        "ptx",
        *(pytest.param(x, marks=pytest.mark.every_arch) for x in ("sass sass", "ptx sass", "cuda")),
    ]
)
def module(request):
    return built(request.param)


def rows(count, dtype):
    """128 bytes for each thread, aligned for any access."""
    memory = np.zeros(128 * count + 16, "u1")
    return memory[-memory.ctypes.data % 16 :][: 128 * count].view(dtype).reshape(count, -1)


def test_128_bits_are_swapped_whole(module):
    data = rows(41, "u8")
    module["swaps"].launch(7, 40, data, timeout=60)
    assert int(data[0, 0]) + (int(data[0, 1]) << 64) == 7 * 40 * (2**64 + 2**63)
    for low, high in data[:40, 2:].reshape(40, 7, 2).transpose(1, 2, 0).view("i8"):
        assert low[5] == 5
        assert low.min() == -1
        assert len(set(low)) == 40
        assert_array_equal(high, np.where(low < 0, -1, ~low))


def test_a_loop_on_128_bits_gives_way(module):
    data = rows(1, "u8")
    module["waits"].launch(1, 64, data, timeout=60)
    assert_array_equal(data[0, :5], [7, 7, 7, 7, 0])


def test_a_swap_of_128_bits_is_checked():
    with pytest.raises(warplift.KernelFault, match="misaligned"):
        built("sass")["waits"].launch(1, 64, rows(1, "u8")[0, 1:], timeout=60)
    with pytest.raises(warplift.KernelFault, match="out-of-bounds"):
        built("sass")["waits"].launch(1, 64, rows(1, "u8")[0, :1], timeout=60)


def extreme(choose, x, y, infinity):
    """On the bits of 16-bit floats, where -0 is below +0 and a NaN loses."""
    x, y = x.astype(int), y.astype(int)
    x_is_nan, y_is_nan = (x & 0x7FFF) > infinity, (y & 0x7FFF) > infinity
    takes_x = choose(*(np.where(n < 0x8000, n, 0x7FFF - n) for n in (x, y)))
    return np.select([x_is_nan & y_is_nan, y_is_nan | takes_x & ~x_is_nan], [0x7FFF, x], y)


def test_atomic_extremes_of_halves(module, device="cpu"):
    edges = [0, 0x8000, 1, 0x8001, 0x3C00, 0xBC01, 0x7C00, 0xFC00, 0x7F80, 0xFF80, 0x7FC1, 0xFFFF]
    data = rows(144, "u2")
    x, y = (each.reshape(-1, 1) for each in np.meshgrid(edges, edges))
    data[:, :8], data[:, 8:16] = x, y
    data[:, 1:16:2] = data[::-1, :16:2]
    old = data.copy()
    module["extremes"].launch(1, 144, data.view("u4"), device=device)
    for start, stop, choose, infinity in (0, 2, np.greater, 0x7C00), (4, 8, np.less, 0x7F80):
        found, given = data[:, start:stop], (old[:, start:stop], old[:, 8 + start : 8 + stop])
        if device == "opencl":  # which may give any NaN
            found[found & 0x7FFF > infinity] = 0x7FFF
        assert_array_equal(found, extreme(choose, *given, infinity))
    assert_array_equal(data[:, 8:10], old[:, :2])


def test_multimem_has_one_copy(module, device="cpu"):
    data = rows(40, "u4")
    data[:, :16], data[:, 26] = random_bits(40 * 16).reshape(40, 16), 5
    expected = data.copy()
    expected[:, 16:28] += data[:, :12]
    expected[:, 23] = 0
    module["copies"].launch(1, 40, data, device=device)
    assert_array_equal(data, expected)


def test_the_out_of_bounds_nan_gives_zero(module, device="cpu"):
    marked, nan = 0x7FF7, 0x7FFF
    two, three, minus_three, six, eight = np.array([2, 3, -3, 6, 8], "f2").view("u2")
    # In bf16, `two` is 2, `three` is 32 and `minus_three` is -32. Its addend is y's high half.
    cases = [
        ((two, two, three, minus_three, two, two), (eight, 0, 0x4200)),
        ((marked, two, three, three, two, 0), (0, six, 0)),
        ((two, 0x7FF6, marked, three, two, two), (0, nan, 0)),
        ((0x7FF6, two, two, two, two, two), (nan, six, nan)),
    ]
    data = rows(len(cases), "u2")
    data[:, :6], expected = zip(*cases)
    module["marked"].launch(1, len(cases), data.view("u4"), device=device)
    assert_array_equal(data[:, 8:11], expected)


def test_each_launch_has_the_next_number(module):
    first, second = rows(40, "u8"), rows(40, "u8")
    first[:] = second[:] = 9
    module["registers"].launch(1, 40, first)
    module["registers"].launch(1, 40, second)
    assert first[0, 0] > 0
    assert_array_equal(second[:, :4], np.tile([first[0, 0] + 1, 0, 0, 0], (40, 1)))


@pytest.mark.every_arch
@pytest.mark.usefixtures("opencl")
def test_on_opencl():
    test_atomic_extremes_of_halves(built("sass"), "opencl")
    test_multimem_has_one_copy(built("sass"), "opencl")
    test_the_out_of_bounds_nan_gives_zero(built("sass"), "opencl")


@pytest.mark.parametrize("name", ["waits", "registers"])
def test_what_opencl_lacks_is_refused(name):
    with pytest.raises(warplift.UnsupportedError, match="OpenCL cannot run"):
        built("sass")[name].spirv()


def own_instructions(cubin):
    command = [CUDA / "bin" / "nvdisasm", "-c", "-ndf", cubin]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    found = re.findall(r"ATOM\S*128\S*|LDGMC\S+|HFMA2\S*OOB|SR_PM\d|\.M(?:IN|AX)\.B?F16", text)
    return Counter(found).keys()


@pytest.mark.parametrize("level", ["sass", "ptx"])
def test_each_instruction_compiles_back(level):
    before = own_instructions(ptxas(TEXT, ARCH))
    assert len(before) == 16
    recompiled = built(level).ptx()
    assert own_instructions(ptxas(recompiled, ARCH)) == before
    assert all(name in recompiled for name in ("%gridid", "%envreg3", "%current_graph_exec"))


@pytest.mark.parametrize("name", ["swaps", "extremes", "copies", "marked"])
def test_an_older_gpu_is_refused(name):
    with pytest.raises(warplift.UnsupportedError, match="sm_89 has nothing for"):
        built("sass")[name].ptx("sm_89")
