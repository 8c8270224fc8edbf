"""Asynchronous copies and mbarriers, in the forms that they take before and since sm_90."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.execution.conftest import Device, build_name
from tests.execution.inputs import cuda_source, random_bits

SOURCE = cuda_source("asynchronous.cu")
SINCE_90 = [(90,), (120,), (120, None, "ptx")]


@pytest.fixture(
    params=[
        (80,),
        (120,),
        (80, 90),
        (90, 120),
        (80, None, "ptx"),
        (120, None, "ptx"),
        *(pytest.param((arch, "cuda"), marks=pytest.mark.every_arch) for arch in (80, 90)),
    ],
    ids=build_name,
)
def gpu(request):
    return Device(SOURCE, *request.param)


def test_copies_fill_with_zeros_and_read_no_further(gpu):
    rows, out, t = random_bits((34, 16), np.uint8), np.zeros((4, 34, 16), np.uint8), np.c_[:34]
    # Thread 1 asks for one byte of row 32, and thread 0 for none of row 33.
    gpu.launch("partial_copies", 1, 34, rows.ravel()[: 32 * 16 + 1].copy(), out)
    byte = np.arange(16)
    for copied, size in zip(out, (16, 8, 4)):
        expected = np.where(byte < size, np.where(byte < t % 17, rows[::-1], 0), 255)
        assert_array_equal(copied, expected)
    assert_array_equal(out[3], np.where(t % 3, np.where(t % 2, 0, rows[::-1]), 255))


def test_a_pipeline_hands_rows_from_one_warp_to_another(gpu):
    rows, out = random_bits((9, 32)), np.zeros(32, np.uint32)
    gpu.launch("pipeline", 1, 64, rows, np.int32(9), out)
    expected = np.zeros_like(out)
    for step, row in enumerate(rows):
        expected = expected * 33 + np.roll(row, -step)
    assert_array_equal(out, expected)


def test_threads_drop_out_of_a_barrier(gpu):
    values = random_bits(70)
    expected = values.copy()
    gpu.launch("dwindling_barrier", 1, 70, values)
    for left in range(70, 0, -10):
        expected[:left] += np.roll(expected[:left], -33)
    assert_array_equal(values, expected)


def test_a_phase_ends_with_its_last_arrival_and_byte(gpu):
    out = np.full(6, 99, np.uint32)
    gpu.launch("states", 1, 1, np.uint32(7), out)
    assert out.tolist() == [7, 7 - 3, 0, 0, 1, 7 - 2]


def test_lanes_count_on_barriers_of_their_own(gpu):
    counts, out = random_bits(32) % 9 + 1, np.zeros(32, np.uint32)
    gpu.launch("barrier_per_lane", 1, 32, counts, out)
    assert_array_equal(out, counts)


@pytest.mark.parametrize("build", SINCE_90, ids=build_name)
def test_each_group_elects_one_of_its_members(build):
    out = np.full((2, 2, 32), 99, np.uint32)
    Device(SOURCE, *build).launch("elections", 1, 64, out)
    for leaders, chosen in zip(*out):
        assert_array_equal(chosen, leaders == np.arange(32))
        for group in np.split(chosen, [5]):
            assert group.sum() == 1
        assert len(set(leaders)) == 2


@pytest.mark.parametrize("build", SINCE_90, ids=build_name)
def test_each_block_is_a_cluster_of_its_own(build):
    out = np.full((3, 5, 6), 99, np.uint32)
    Device(SOURCE, *build).launch("place_in_cluster", (5, 3), 1, out)
    assert out.tolist() == [[[5, x, y, 1, 0, 1] for x in range(5)] for y in range(3)]


def test_the_parameters_are_told_from_other_memory(gpu):
    out = np.full(3, 99, np.int32)
    gpu.launch("tell_parameters", 1, 3, np.zeros((), "i4,i4,i4,i4")[()], out)
    assert out.tolist() == [1, 1, 0]


def test_wide_tiles_have_scratch_of_their_own(gpu):
    values = random_bits((2, 64))
    expected = values.sum(axis=1, dtype=np.uint32, keepdims=True) ^ values[::-1, ::-1]
    gpu.launch("wide_tiles", 1, 128, values, shared_bytes=512)
    assert_array_equal(values, expected)
