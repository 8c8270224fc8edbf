"""Code that counts on a warp's lanes keeping in step gives a GPU's answers on OpenCL."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warplift
from tests.support.toolchain import nvcc, ptxas
from warplift.targets.spirv.compile import Variant, translate

T = np.arange(64)
DATA = T // 32 * 32 + (T * 5 + 3) % 32  # each warp's own indices, shuffled
WARPS, QUARTERS = DATA.reshape(2, 32), DATA.reshape(4, 16)
EXPECTED = {
    "unrolled_sum": [DATA.sum(), *DATA[1:]],
    "scan_in_a_loop": WARPS.cumsum(1).ravel(),
    "rotate_global": [*np.roll(QUARTERS[0], 4), *np.roll(QUARTERS[1], 5), *WARPS[1]],
    "last_write_wins": np.where(T % 2, DATA, -DATA[T | 1])[T ^ 3],
    "count_then_tell": np.where(T % 32 < 16, 0, T % 8 + 2),
    "count_then_read": WARPS.sum(1).repeat(32),
    "lock_within_a_warp": [DATA.sum()] * 64,
    "guarded_nop": np.argsort(DATA),
    "plain_swap": WARPS[:, ::-1].ravel(),
    "tiles": 3 * DATA,
    "halving": [DATA.sum()] * 64,
    "doubling_scan": WARPS.cumsum(1).ravel(),
}


@pytest.fixture(scope="module", params=["ptx", "sass"])
def module(request):
    source = Path(__file__).with_name("lockstep.cu").read_text()
    ptx = nvcc(source, "-arch=sm_80", "-ptx", suffix=".ptx")
    return warplift.load(ptx if request.param == "ptx" else ptxas(ptx.read_text()))


@pytest.mark.parametrize("name", EXPECTED)
def test_results(opencl, module, name):
    data = np.concatenate([DATA, 0 * DATA]).astype(np.int32)
    module[name].launch(1, 64, data, 32, device="opencl", timeout=30)
    assert_array_equal(data[:64], EXPECTED[name])


@pytest.mark.parametrize("name", ["tiles", "halving", "unrolled_sum", "scan_in_a_loop"])
def test_usual_kernels_need_no_coroutine(module, name):
    program = translate(module[name]._lifted, Variant((64, 1, 1)))
    assert "exchange" not in [variable.name for variable in program.globals]
