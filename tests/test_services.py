"""printf, assert, malloc and free."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from toolchain import cubin, ptxas

import warplift

SOURCE = Path(__file__).with_name("sample.cu").read_text()


@pytest.fixture(params=[(75,), (120,), (90, "-G")], ids=str, scope="module")
def module(request):
    return warplift.load(cubin(SOURCE, *request.param))


def check_greeting(kernel, capsys):
    kernel.launch(3, 2, np.frombuffer("Zoë\0".encode(), np.uint8), -(2**40), 3.14159)
    rest = "Zoë|Z   |z -1099511627776 0x00ff     3.14 3.141590e+00 100%\n"
    assert capsys.readouterr().out == "".join(f"{b}.{t} {rest}" for b in range(3) for t in (0, 1))


def test_printf(module, capsys):
    check_greeting(module["greet"], capsys)


def test_printf_survives_recompiling(sample, capsys):
    check_greeting(warplift.load(ptxas(sample["greet"].ptx("sm_90")))["greet"], capsys)


def test_a_string_with_no_end_is_a_fault(sample):
    with pytest.raises(warplift.KernelFault, match="out-of-bounds read of text"):
        sample["greet"].launch(1, 1, np.full(4, 65, np.uint8), 0, 0.0)


def test_a_failed_assert_gives_its_text_line_and_thread(module):
    values = np.ones(40, np.int32)
    module["check_positive"].launch(1, 40, values)
    values[33] = 0
    line = SOURCE[: SOURCE.index("assert(values")].count("\n") + 1
    message = rf"`values\[threadIdx.x\] > 0` failed in .*check_positive.*:{line}\).*thread \(33,"
    with pytest.raises(warplift.KernelFault, match=message):
        module["check_positive"].launch(1, 40, values)


def test_the_heap_lasts_between_launches(module):
    refused, sums = np.zeros(1, bool), np.zeros(64, np.int32)
    module["build_lists"].launch(1, 64, refused)
    module["sum_lists"].launch(1, 64, sums)
    assert refused
    assert_array_equal(sums, np.cumsum(range(64)))
    with pytest.raises(warplift.KernelFault, match="which is not allocated"):
        module["sum_lists"].launch(1, 64, sums)
