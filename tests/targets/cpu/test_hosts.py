"""The CPU target on hosts other than this one, and in a process with other float modes."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warplift
from tests.support.hosts import compile_for
from tests.support.random_programs.compare import Comparison, device_binary
from tests.support.random_programs.program import generate
from tests.support.toolchain import build
from warplift.targets.cpu import host
from warplift.targets.cpu.compile import Variant, translate

pytestmark = pytest.mark.usefixtures("optimised")

OTHER_HOSTS = [
    host.Host("x86_64-unknown-linux-gnu", "znver4", "+avx512bw"),
    host.Host("aarch64-unknown-linux-gnu", "neoverse-n1", ""),
]


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("checked", [False, True])
def test_partial_warps_with_and_without_masked_moves(sample_path, monkeypatch, masked, checked):
    monkeypatch.setattr(host.Host, "has_masked_moves", masked)
    x, y = np.arange(128, dtype=np.float32), np.ones(128, np.float32)
    warplift.load(sample_path)["saxpy"].launch(2, 64, 77, 2.0, x, y, checked=checked)
    assert_array_equal(y, np.where(x < 77, 2 * x + 1, 1))


def test_a_random_program_with_the_other_kind_of_moves(monkeypatch):
    monkeypatch.setattr(host.Host, "has_masked_moves", not host.host().has_masked_moves)
    kernels = generate(1)
    assert Comparison(kernels, 80).differences(kernels[3]) == []


@pytest.mark.skipif(host.host().family != "x86_64", reason="it runs x86-64 code")
def test_a_random_program_with_nothing_newer_than_avx2(monkeypatch):
    oldest = host.Host(host.host().triple, "x86-64", "+avx2,+fma,+f16c")
    compile_for(monkeypatch, oldest)
    kernels = generate(1)
    assert Comparison(kernels, 80).differences(kernels[3]) == []


@pytest.mark.parametrize("other", OTHER_HOSTS, ids=lambda other: other.name)
def test_code_for_another_host_calls_no_library(monkeypatch, tmp_path, other):
    compile_for(monkeypatch, other)
    kernels = generate(1)
    lifted = warplift.load(device_binary(kernels, 80))[kernels[3].name]._lifted
    text = translate(lifted, Variant((16, 4, 1), 1024, True)).text
    (tmp_path / "kernel.o").write_bytes(host.object_code(text))
    symbols = subprocess.check_output(["readelf", "-sW", tmp_path / "kernel.o"], text=True)
    undefined = {line.split()[-1] for line in symbols.splitlines() if " UND " in line}
    assert "run_blocks" in symbols
    assert undefined <= {"UND", "memset", "memcpy"}


def test_subnormals_survive_a_fast_math_library(sample_path):
    library = build("int unused;", ".c", ["gcc", "-shared", "-fPIC", "-ffast-math"], ".so")
    script = """
import ctypes, sys, numpy as np, warplift
ctypes.CDLL(sys.argv[1])
x, y = np.array([3], np.uint32), np.array([4], np.uint32)
warplift.load(sys.argv[2])["saxpy"].launch(1, 1, 1, 2.0, x, y)
print(y[0])
"""
    assert subprocess.check_output([sys.executable, "-c", script, library, sample_path]) == b"10\n"
