"""The SPIR-V target, judged by spirv-val and run on an OpenCL device.

`pytest tests/execution --device opencl` runs the whole execution suite there.
"""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warplift
from tests.frontends.ptx.texts import kernel
from tests.spirv.khronos import validate
from tests.support.random_programs.compare import Comparison
from tests.support.random_programs.program import generate, render
from tests.support.toolchain import ROOT, cubin
from warplift.cli import main
from warplift.runtime.opencl import devices as opencl_devices
from warplift.runtime.opencl import launcher

TESTS = ROOT / "tests"
VIEW = np.dtype([("data", "u8"), ("length", "i4")], align=True)


@pytest.fixture
def module(opencl):
    return warplift.load(cubin(Path(__file__).with_name("opencl.cu").read_text()))


@pytest.mark.parametrize(
    "name", ["targets/spirv/opencl.cu", "execution/control.cu", "execution/warp.cu"]
)
def test_whole_modules_are_valid(name):
    assert validate(warplift.load(cubin((TESTS / name).read_text())).spirv())


@pytest.mark.filterwarnings("ignore:Non-empty compiler output")
def test_a_module_runs_with_the_kernels_own_parameters(opencl, sample):
    cl, x = opencl_devices.pyopencl(), np.arange(64, dtype=np.float32)
    queue, y = cl.CommandQueue(opencl.context), np.ones_like(x)
    buffers = [cl.Buffer(opencl.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=a) for a in (x, y)]
    program = cl.Program(opencl.context, sample["saxpy"].spirv()).build()
    program.saxpy(queue, (64,), (32,), np.int32(50), np.float32(2), *buffers)
    cl.enqueue_copy(queue, y, buffers[1])
    assert_array_equal(y, np.where(x < 50, 2 * x + 1, 1))


def test_threads_may_return_before_a_barrier(module):
    values = np.arange(96, dtype=np.int32)
    module["reverse_survivors"].launch(1, (16, 6), values, 70, device="opencl")
    assert_array_equal(values, [*(np.arange(70)[::-1] + 24_000), *range(70, 96)])


@pytest.mark.parametrize("sub_groups", [False, True])
def test_warps_span_the_rows_of_a_block(module, opencl, monkeypatch, sub_groups):
    monkeypatch.setattr(opencl, "may_have_warps", sub_groups and opencl.may_have_warps)
    values = np.arange(64, dtype=np.int32)
    module["warp_sums"].launch(1, (16, 4), values, device="opencl")
    assert_array_equal(values, np.arange(64).reshape(2, 32).sum(1).repeat(32) + 16)


def test_a_negated_float_crosses_a_barrier(module):
    values, negated = np.arange(1, 129, dtype=np.float32), np.zeros(128, np.float32)
    module["negate_before_barrier"].launch(1, 128, values, negated, device="opencl")
    assert_array_equal([values, negated], [-np.arange(1, 129)] * 2)


def test_a_shuffle_in_a_branch(module):
    lanes = np.arange(64, dtype=np.int32)
    module["odd_lanes_swap"].launch(1, 64, values := lanes.copy(), device="opencl")
    assert_array_equal(values, np.where(lanes & 1, lanes ^ 2, lanes))


def test_a_lock_contended_within_a_warp(module):
    lock, total = np.zeros((2, 1), np.int32)
    module["count_under_lock"].launch(3, 40, lock, total, device="opencl")
    assert total == 3 * sum(range(40))


def test_floats_are_rounded_as_written(module):
    x, y = np.random.default_rng(0).integers(2**32, size=(2, 2**16), dtype=np.uint32).view("f4")
    module["exact"].launch(2**10, 64, x, y, out := np.zeros((3, 2**16), "f4"), device="opencl")
    with np.errstate(all="ignore"):
        assert_array_equal(out, [x * y - x, x / y, np.sqrt(y)])


@pytest.mark.parametrize("local_bytes", [512, 32768])  # with no room for spills, and with room
def test_offsets_wrap_and_sums_cross_barriers(module, opencl, monkeypatch, local_bytes):
    monkeypatch.setattr(opencl, "local_bytes", local_bytes)
    values = np.arange(384, dtype=np.float32) ** 2
    first, second, third = values.reshape(3, 128)[:, ::-1].copy()
    module["walk_tile"].launch(1, (32, 4), values, 2**30 + 127, 3, device="opencl")
    assert_array_equal(values[:128], second - first - third)


def test_a_crash_of_the_compiler_is_worked_around(module, opencl, monkeypatch):
    if not opencl.is_intel_cpu:
        pytest.skip("it is a fault of Intel's CPU runtime")
    built, build = [], launcher.build_isolated

    def crash_once(binary, *rest):
        built.append(binary)
        if len(built) == 1:
            raise warplift.UnsupportedError("its process died")
        return build(binary, *rest)

    monkeypatch.setattr(launcher, "build_isolated", crash_once)
    values = np.arange(64, dtype=np.int32)
    module["swap_and_add"].launch(1, 64, values, 3, device="opencl")
    assert_array_equal(values, 4 * (np.arange(64) + (np.arange(64) ^ 1)))
    assert built[0] != built[1]


def test_the_sign_of_a_negation_that_overflows(opencl, tmp_path):
    negations = ["neg.s32 y, x;", "mul.lo.s32 y, x, -1;", "not.b32 y, x; add.s32 y, y, 1;"]
    code = "".join(
        f"ld.global.u32 x, [at+{4 * n}]; {negation} shr.s32 y, y, 31;"
        f" st.global.u32 [at+{4 * n}], y;"
        for n, negation in enumerate(negations)
    )
    (tmp_path / "k.ptx").write_text(f""".version 8.0
        .target sm_80
        .address_size 64
        .entry k(.param .u64 p) {{
        .reg .b64 at; .reg .b32 x, y; ld.param.u64 at, [p]; {code} ret; }}""")
    values = np.full(3, -(2**31), np.int32)
    warplift.load(tmp_path / "k.ptx")["k"].launch(1, 1, values, device="opencl")
    assert_array_equal(values, -1)


def test_a_random_program_agrees_with_its_host_build(opencl):
    kernels = generate(4)  # less those with barriers for part of a block, which are refused
    runnable = [k for k in kernels if not re.search(r"wait_for\(|arrive\(", render(k.code))]
    assert Comparison(kernels, 90).differences(runnable[0], "opencl") == []


@pytest.mark.parametrize("shares_memory", [False, True])
def test_arrays_and_variables_get_their_results(opencl, sample_path, monkeypatch, shares_memory):
    monkeypatch.setattr(opencl, "shares_memory", shares_memory and opencl.shares_memory)
    module, values = warplift.load(sample_path), np.ones(32, np.float32)
    module["saxpy"].launch(1, 32, 32, 2.0, values, values, device="opencl")
    module.variables["weights"].view(np.int32)[0] = 1000
    module["weigh"].launch(1, 4, device="opencl")
    assert_array_equal(values, 3)
    assert module.variables["total"].view(np.int32) == 1109

    view = np.array((values.ctypes.data, 32), VIEW)[()]
    if opencl.shares_memory:
        module["negate"].launch(1, 32, view, reachable=[values], device="opencl")
        assert_array_equal(values, -3)
        module["negate"].launch(1, 32, (values, 32), device="opencl")
        assert_array_equal(values, 3)
    else:
        with pytest.raises(warplift.UnsupportedError, match="refuses `reachable`"):
            module["negate"].launch(1, 32, view, reachable=[values], device="opencl")
        with pytest.raises(warplift.UnsupportedError, match="arrays in structs"):
            module["negate"].launch(1, 32, (values, 32), device="opencl")


def test_traps_and_deadlocks_are_faults(module, sample):
    with pytest.raises(warplift.KernelFault, match=r"a trap, at 0x"):
        sample["trap_at"].launch(1, 64, 5, device="opencl")
    with pytest.raises(warplift.KernelFault, match="deadlock"):
        module["never_meet"].launch(1, 32, np.zeros(1, np.int32), device="opencl")


def test_what_opencl_lacks_is_refused_by_name(sample):
    for name, reason in (("greet", "vprintf"), ("wait_for_nobody", "part of a block")):
        with pytest.raises(warplift.UnsupportedError, match=reason):
            sample[name].spirv()


def test_a_device_is_chosen_by_number_or_name(opencl, sample, capsys):
    assert main(["devices"]) == 0
    (line,) = [line for line in capsys.readouterr().out.splitlines() if opencl.name in line]
    values = np.ones(32, np.int32)
    for choice in (line.split()[0], f"opencl:{opencl.name[:3].lower()}"):
        sample["math::scale<int>"].launch(1, 32, values, 3, device=choice)
    assert_array_equal(values, 9)
    with pytest.raises(warplift.InputError, match="no OpenCL device matches '99'"):
        sample["math::scale<int>"].launch(1, 32, values, 3, device="opencl:99")


def test_lift_writes_the_kernels_that_opencl_can_run(sample_path, tmp_path, capsys):
    assert main(["lift", str(sample_path), "-o", str(tmp_path / "out.spv")]) == 1
    assert "greet" in capsys.readouterr().err
    assert b"saxpy" in validate((tmp_path / "out.spv").read_bytes())


@pytest.mark.usefixtures("opencl")
def test_a_wide_multiple_of_the_index_keeps_its_factor():
    code = kernel(
        """cvt.s64.s32 d1, lane; shl.b64 d2, d1, 4; add.u64 d3, out, d2;
        cvt.u32.u64 r1, d2; cvt.s64.s32 d4, r1; st.global.u64 [d3], d4;
        shl.b64 d5, d1, 35; shr.s64 d6, d5, 32; st.global.u64 [d3 + 8], d6;"""
    )
    code.launch(1, 96, out := np.zeros((96, 2), np.int64), device="opencl")
    assert out.tolist() == [[16 * lane, 8 * lane] for lane in range(96)]
