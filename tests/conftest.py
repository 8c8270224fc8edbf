from pathlib import Path

import pytest
from toolchain import cubin

import warplift

# Blackwell's tensor memory is refused, so a file with this has one kernel that lifts and one not.
PARTLY_LIFTABLE = r"""
extern "C" __global__ void plain(int *out) { *out = 7; }
extern "C" __global__ void tensor_memory(unsigned *out, unsigned address) {
  unsigned word;
  asm volatile("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1];" : "=r"(word) : "r"(address));
  *out = word;
}
"""


def pytest_addoption(parser):
    parser.addoption("--every-arch", action="store_true", help="run tests/execution on all seven")
    parser.addoption("--device", default="cpu", help="where tests/execution launches its kernels")


@pytest.fixture(scope="session")
def sample_path():
    return cubin(Path(__file__).with_name("sample.cu").read_text())


@pytest.fixture(scope="session")
def sample(sample_path):
    return warplift.load(sample_path)


@pytest.fixture(scope="session")
def partly_liftable():
    return cubin(PARTLY_LIFTABLE, "100a")
