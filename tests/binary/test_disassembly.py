"""Of a large cubin, nvdisasm lists only what is needed."""

import re
import subprocess

import numpy as np
import pytest

import warplift
from tests.support.toolchain import cubin
from warplift.binary.tools import find_nvdisasm
from warplift.frontends.sass import listing

SOURCE = """
__device__ __noinline__ int twice(int x) { return 2 * x; }
__device__ __noinline__ int odd(int x) { return twice(x) + 1; }
extern "C" __global__ void calls(int *out) { *out = odd(*out); }
extern "C" __global__ void small(int *out) { *out = 7; }
extern "C" __global__ void loops(int *out) { while (*out % 5) *out += out[1]; }
"""


@pytest.fixture
def runs(empty_cache, monkeypatch):
    """The functions that each run of nvdisasm lists, when any cubin counts as large."""
    found, nvdisasm = [], listing.nvdisasm

    def watched(*arguments):
        text = nvdisasm(*arguments)
        found.append(set(re.findall(r"\.section\t\.text\.(\w+)", text)))
        return text

    monkeypatch.setattr(listing, "nvdisasm", watched)
    monkeypatch.setattr(listing, "_NOT_WORTH_LEAVING", 0)
    return found


def test_a_launch_lists_its_kernel_and_callees_and_the_next_brings_the_small_ones(runs):
    path, out = cubin(SOURCE, 90, "-rdc=true"), np.array([20, 2], np.int32)
    (module := warplift.load(path))["calls"].launch(1, 1, out)
    assert (out[0], runs) == (41, [{"calls", "_Z3oddi", "_Z5twicei"}])
    module["loops"].launch(1, 1, out)
    assert (out[0], runs[1:]) == (45, [{"loops", "small"}])
    warplift.load(path)["small"].launch(1, 1, out)
    assert (out[0], len(runs)) == (7, 2)

    def instructions(text):
        return re.findall(r"/\*\w{4}\*/.*;", re.sub(r"\.L_x_\d+", "", text))

    whole = subprocess.check_output([find_nvdisasm(), "-c", "-ndf", path], text=True)
    unit = module["calls"]._unit
    pieces = [unit.listing(name) for name, part in unit.cubin.sections.items() if part.is_code]
    assert instructions("".join(pieces)) == instructions(whole)
