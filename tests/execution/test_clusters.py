"""Thread-block clusters: their shape, their barrier, each other's memory, and launch control."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warplift
from tests.execution.conftest import Device, build_name
from tests.execution.inputs import cuda_source, random_bits
from tests.frontends.ptx.texts import kernel
from warplift.runtime.cpu.launcher import usable_cores

SOURCE = cuda_source("clusters.cu")
BUILDS = [("100a",), ("100a", None, "ptx")]
MORE = [
    (90,),
    (90, 90),
    (90, 90, "sass", "ptx"),
    ("120a",),
    ("100a", "100a"),
    ("100a", "100a", "ptx"),
    ("100a", "cuda"),
]


@pytest.fixture(
    params=BUILDS + [pytest.param(build, marks=pytest.mark.every_arch) for build in MORE],
    ids=build_name,
)
def gpu(request):
    return Device(SOURCE, *request.param)


@pytest.mark.parametrize("cluster", [None, (3, 2, 2)])
def test_a_block_knows_its_place(gpu, cluster):
    grid, size = np.array([6, 4, 2]), np.array(cluster or (1, 1, 1))
    out = np.zeros((2, 4, 6, 15), np.uint32)
    gpu.launch("places", grid, 1, out, cluster=cluster)
    for z, y, x in np.ndindex(2, 4, 6):
        which, within = np.divmod([x, y, z], size)
        rank = np.ravel_multi_index(within, size, order="F")
        expected = [rank, size.prod(), *within, *size, *which, *grid // size, bool(cluster)]
        assert out[z, y, x].tolist() == expected


def test_blocks_count_into_each_others_memory(gpu):
    values = random_bits((2, 3, 70))
    out, facts = np.zeros((2, 3, 16), np.uint32), np.zeros_like(values)
    gpu.launch("histogram", 6, 70, values, out, facts, cluster=3)
    for counted, given in zip(out, values % 48):
        bins = np.bincount(given.ravel(), minlength=48).reshape(3, 16)
        assert_array_equal(counted, np.roll(bins, -1, axis=0))
    owner = values % 48 // 16
    assert_array_equal(facts, 100 * owner + 10 + (owner == np.c_[:3]))


def test_blocks_send_rows_round_a_ring(gpu):
    rows = random_bits((3, 4, 32, 2))
    out, least = np.zeros_like(rows), np.zeros(3, np.int32)
    gpu.launch("ring", 12, 32, rows, out, least)
    assert_array_equal(out, np.roll(rows, 1, axis=1))
    assert_array_equal(least, rows[..., 0].view(np.int32).min(axis=(1, 2)))


def test_a_block_beyond_the_cluster_is_a_fault(gpu):
    out = np.zeros(1, np.int32)
    gpu.launch("stray", 2, 64, out, np.int32(1), cluster=2)
    assert out[0] == 7
    with pytest.raises(warplift.KernelFault, match=r"out-of-bounds load .* block 2 of a cluster"):
        gpu.launch("stray", 2, 64, out, np.int32(2), cluster=2)
    with pytest.raises(warplift.KernelFault, match="deadlock"):
        gpu.launch("stray", 2, 64, out, np.int32(-1), cluster=2)


def test_a_cluster_that_waits_gives_way(gpu):
    out = np.zeros(2 * usable_cores() + 2, np.int32)
    gpu.launch("await_last", out.size, 1, np.zeros(1, np.int32), out)
    assert (out == 7).all()


def test_a_generic_mbarrier_may_be_in_another_block():
    body = "mapa.u64 d0, out, 1; mbarrier.arrive.release.cluster.b64 _, [d0];"
    assert "mbarrier.arrive.shared::cluster" in kernel(body).ptx()


def test_clusters_take_over_the_work_of_others(gpu):
    if gpu.arch == 90:
        pytest.skip("sm_90 has no launch control")
    visits, started = np.zeros((3, 5, 8), np.uint32), np.zeros(1, np.uint32)
    gpu.launch("steal", (8, 5, 3), 1, visits, started)
    assert (visits == 1).all()
    assert started[0] < visits.size


@pytest.mark.parametrize(
    ("name", "grid", "cluster", "message"),
    [
        ("ring", 8, 2, "requires clusters of 4 blocks, not 2"),
        ("ring", 6, None, "do not make whole"),
        ("histogram", (8, 4), (8, 4), "at most 16 blocks, not 32"),
        ("histogram", 4, 0, "cluster.x must be an integer"),
    ],
)
def test_a_wrong_shape_is_refused(name, grid, cluster, message):
    with pytest.raises(warplift.InputError, match=message):
        Device(SOURCE, "100a").launch(name, grid, 32, None, None, None, cluster=cluster)
