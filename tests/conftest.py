import gc

import pytest

import warplift
from tests.spirv.khronos import validate
from tests.support.toolchain import SAMPLE, cubin
from warplift.passes import steps
from warplift.runtime import devices
from warplift.runtime.cpu.launcher import CpuKernel
from warplift.runtime.opencl.devices import choose_device
from warplift.targets.spirv.module import SpirvWriter

steps.verify_always = True

# Only the driver knows %aggr_smem_size, so a file with this has one kernel that lifts and one not.
PARTLY_LIFTABLE = r"""
extern "C" __global__ void plain(int *out) { *out = 7; }
extern "C" __global__ void unknowable(unsigned *out) {
  asm volatile("mov.u32 %0, %%aggr_smem_size;" : "=r"(*out));
}
"""


def pytest_addoption(parser):
    parser.addoption("--every-arch", action="store_true", help="sweep over all architectures")
    parser.addoption("--device", default="cpu", help="where tests/execution launches its kernels")
    parser.addoption("--update", action="store_true", help="rewrite the results in .ir files")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("every_arch"):
        further = [item for item in items if item.get_closest_marker("every_arch")]
        config.hook.pytest_deselected(items=further)
        items[:] = [item for item in items if not item.get_closest_marker("every_arch")]


def pytest_collection_finish():
    # The tables of cases are large and last to the end, so the collector need not walk them.
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def _private_cache(request, tmp_path_factory):
    """The tests of one run share a cache, across workers too, whatever the user has set."""
    own = tmp_path_factory.getbasetemp()
    run = own.parent if hasattr(request.config, "workerinput") else own
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WARPLIFT_CACHE_DIR", str(run / "cache"))
        patch.delenv("WARPLIFT_CACHE_SIZE", raising=False)
        patch.delenv("WARPLIFT_NO_CACHE", raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def _always_translated():
    """Tests verify each step and pretend to be on other CPUs, so here the cache skips no steps."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(devices, "CpuKernel", lambda module, storage, _: CpuKernel(module, storage))
        yield


@pytest.fixture
def optimised(monkeypatch):
    """Otherwise a small launch runs in quickly compiled code."""
    monkeypatch.setenv("WARPLIFT_OPTIMISE", "always")


@pytest.fixture(params=["always", "never"], ids=["optimised", "quick"])
def each_tier(request, monkeypatch):
    monkeypatch.setenv("WARPLIFT_OPTIMISE", request.param)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """The folder of a cache that only this test uses."""
    monkeypatch.setenv("WARPLIFT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def opencl(monkeypatch):
    """The first OpenCL device. Every module that is launched is validated first."""
    try:
        found = choose_device("")
    except warplift.UnsupportedError as reason:
        pytest.skip(str(reason))
    binary = SpirvWriter.binary
    monkeypatch.setattr(SpirvWriter, "binary", lambda writer: validate(binary(writer)))
    return found


@pytest.fixture(scope="session")
def sample_path():
    return cubin(SAMPLE)


@pytest.fixture(scope="session")
def sample(sample_path):
    return warplift.load(sample_path)


@pytest.fixture(scope="session")
def partly_liftable():
    return cubin(PARTLY_LIFTABLE)
