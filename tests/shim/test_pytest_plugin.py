"""`pytest --warplift`, on a suite that calls the driver through ctypes."""

import os
import subprocess
import sys

import pytest

from tests.shim.running import EXEC, SECONDS
from tests.support.sweeps import sweep
from tests.support.toolchain import cubin

KERNEL = 'extern "C" __global__ void put(int *out, int at) { out[at] = 7 + threadIdx.x; }'
SUITE = """
from ctypes import *
import os, pytest

@pytest.fixture(scope="module")
def put():
    cuda, (context, module, kernel, array) = CDLL("libcuda.so.1"), (c_void_p() for _ in range(4))
    assert not cuda.cuInit(0)
    cuda.cuDevicePrimaryCtxRetain(byref(context), 0)
    cuda.cuCtxSetCurrent(context)
    assert not cuda.cuModuleLoad(byref(module), os.environb[b"CUBIN"])
    cuda.cuModuleGetFunction(byref(kernel), module, b"put")
    cuda.cuMemAlloc_v2(byref(array), 4)

    def launch(at, waits=True, threads=1):
        index, result = c_int(at), c_int()
        values = (c_void_p * 2)(addressof(array), addressof(index))
        assert not cuda.cuLaunchKernel(kernel, 1, 1, 1, threads, 1, 1, 0, None, values, None)
        assert not (waits and cuda.cuMemcpyDtoH_v2(byref(result), array, 4))
        return result.value

    return launch

def test_first(put): assert put(0) == 7
def test_fault_that_it_sees(put): put(1)
def test_between(put): assert put(0) == 7
def test_fault_that_it_never_sees(put): put(2, waits=False)
def test_last(put): assert put(0) == 7
"""


def run_suite(folder, suite, *options, under=()):
    (folder / "test_suite.py").write_text(suite)
    plain = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "warplift.pytest_plugin"}
    environment = os.environ | plain | {"CUBIN": str(cubin(KERNEL, 120))}
    command = [*under, sys.executable, "-m", "pytest", "-v", *options, "test_suite.py"]
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=SECONDS
    )


@pytest.mark.parametrize(
    ("options", "under"),
    [(["--warplift"], []), pytest.param([], EXEC, marks=pytest.mark.every_arch)],
)
def test_a_fault_fails_only_the_test_that_caused_it(tmp_path, options, under):
    done = run_suite(tmp_path, SUITE, *options, under=under)
    lines = [
        line.split() for line in done.stdout.splitlines() if line.startswith("test_suite.py::")
    ]
    assert [words[1] for words in lines] == ["PASSED", "FAILED", "PASSED", "FAILED", "PASSED"]
    for byte in (4, 8):
        assert f"put: out-of-bounds store at byte {byte} of allocation 1" in done.stdout
    assert done.returncode == 1


def test_the_option_chooses_the_gpu(tmp_path):
    done = run_suite(tmp_path, SUITE, "--warplift=sm_90", "-k", "first")
    assert "there is no code for sm_90, only cubin for sm_120" in done.stderr


def test_it_does_nothing_unless_asked(tmp_path):
    suite = "import os\ndef test_plain(): assert 'warplift' not in os.getenv('LD_PRELOAD', '')"
    assert run_suite(tmp_path, suite).returncode == 0


RACING = """
def test_race(put): put(0, threads=2)
def test_the_same_again(put): put(0, threads=2)
def test_none(put): assert put(0) == 7
"""
OWN_OPTION = "def pytest_addoption(parser): parser.addoption('--sanitize', action='store_true')"


@pytest.mark.parametrize("conftest", sweep([""], [OWN_OPTION]))
def test_a_finding_fails_each_test_that_has_it(tmp_path, conftest):
    (tmp_path / "conftest.py").write_text(conftest)
    suite = SUITE.partition("def test_first")[0] + RACING
    done = run_suite(tmp_path, suite, "--warplift", "--sanitize")
    assert "2 failed, 1 passed" in done.stdout, done.stdout + done.stderr
    assert "test_none PASSED" in done.stdout and "race between" in done.stdout
