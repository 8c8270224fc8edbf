"""Programs that check CUDA's interfaces from the inside. Each runs once, for all its cases."""

import shutil
import sys

import pytest

from tests.runtime.cpu.test_waiting_blocks import SOURCE as WAITING_BLOCKS
from tests.shim.running import case_names, outcomes, program, run, source
from tests.support.sweeps import sweep
from tests.support.toolchain import CUDA, cubin, nvcc

KERNELS = """
__device__ int factor = 2;
extern "C" __global__ void scale(int by, int *x) { *x *= by * factor; }
"""
CALLER = """
extern __device__ int square(int);
extern "C" __global__ void through(int by, int *x) { *x = by * square(*x); }
"""
CALLEE = "__device__ int square(int x) { return x * x; }"
PER_THREAD = "-gencode", "arch=compute_75,code=sm_80", "--default-stream", "per-thread"


def assert_all_pass(name, done):
    assert outcomes(done) == dict.fromkeys(case_names(name), "ok"), done.stderr


@pytest.mark.parametrize(("release", "flags"), [(13, ()), (12, PER_THREAD)], ids=["13", "12"])
def test_the_runtime(release, flags):
    done = run(program("runtime", *flags, release=release), *case_names("runtime"))
    assert_all_pass("runtime", done)
    assert "hello from registered memory\nregistered_memory" in done.stdout
    assert done.returncode == 0


def test_the_driver(tmp_path):
    """`exec` also lets a program link with the driver where there is none."""
    files = {
        "kernels.cubin": cubin(KERNELS, 80),
        "kernels.fatbin": nvcc(KERNELS, "-arch=sm_80", "-fatbin", suffix=".fatbin"),
        "kernels.ptx": nvcc(KERNELS, "-arch=sm_75", "-ptx", suffix=".ptx"),
        "caller.ptx": nvcc(CALLER, "-arch=sm_80", "-ptx", "-rdc=true", suffix=".ptx"),
        "callee.cubin": cubin(CALLEE, 80, "-rdc=true"),
    }
    for name, path in files.items():
        shutil.copy(path, tmp_path / name)
    (tmp_path / "driver.cpp").write_text(source("driver"))
    steps = '"$0" -w driver.cpp -lcuda -o driver && ./driver "$@"'
    words = "sh", "-c", steps, CUDA / "bin" / "nvcc", *case_names("driver")
    assert_all_pass("driver", run("--arch", "sm_80", *words, cwd=tmp_path))


@pytest.mark.parametrize("release", sweep([13], [12]))
def test_arrays_and_textures(release):
    flags = "-arch=sm_90", "-Xlinker=--export-dynamic"  # so that the driver's names stay open
    done = run(program("textures", *flags, release=release), *case_names("textures"))
    assert_all_pass("textures", done)
    assert done.returncode == 1  # for the faults of the last cases


@pytest.mark.parametrize("level", sweep(["sass"], ["ptx"]))
def test_clusters(level):
    done = run("--level", level, program("clusters", "-arch=sm_90"), *case_names("clusters"))
    assert_all_pass("clusters", done)


@pytest.mark.parametrize("arch", sweep([], [75, 90]))
def test_thrust_and_cub(arch):
    done = run(program("algorithms", f"-arch=sm_{arch}"), *case_names("algorithms"))
    assert_all_pass("algorithms", done)


PYTHON_CLIENT = """
import sys
import numpy as np
import warplift

x = np.array([1, 0, 0, 0], np.int32)
warplift.load(sys.argv[1])["smooth"].launch(4, 1, x, 1, device="cuda")
print(x)
"""


def test_a_python_client():
    """warplift's own `cuda` device is one, by way of NVIDIA's bindings. It is cooperative."""
    done = run(sys.executable, "-c", PYTHON_CLIENT, cubin(WAITING_BLOCKS))
    assert (done.stdout, done.stderr) == ("[0 0 3 1]\n", "")
