"""Kernels with one bug each, which must be found, and their mended twins, which must pass."""

import functools
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warplift
from tests.frontends.ptx.texts import ptx, saved
from tests.support.toolchain import ptxas

BUGS = Path(__file__).with_name("bugs")
BUILDS = [(80, "sass"), (90, "sass"), (120, "sass"), (90, "ptx")]
BUILDS_OF = {
    **dict.fromkeys(["shared", "global", "copies", "uninitialised", "members"], BUILDS),
    "lanes": BUILDS[-1:],  # machine code has no sign of a __syncwarp among converged lanes
    "hopper": BUILDS[1:],
}
DECLARED = re.compile(r"^// (\w+).*\n(?:BUG|CLUSTERED)\((\w+)\)", re.M)

i = np.arange(512)
t, start = i % 128, i // 128 * 128
mirrored = start + 127 - t


def per(size, values):
    """The sum of each group of so many threads, in each of its threads."""
    return values.reshape(-1, size).sum(1).repeat(size)


def first(*values):
    return np.concatenate([*map(np.ravel, values), np.zeros(512, int)])[:512]


# What each mended kernel leaves in `out`.
RESULTS = {
    "read_before_write": mirrored + 1,
    "broadcast": i // 128 + 1,
    "overwritten_while_read": start + ((t ^ 1) + 32) % 128 + 2,
    "one_barrier_in_a_loop": 3 * (mirrored + 1) + 3,
    "tree_reduction": per(128, i + 1),
    "scan_in_place": (i + 1).reshape(4, 128).cumsum(1).ravel(),
    "reduction_buffer_used_twice": per(128, abs(i + 1 - per(128, i + 1) // 128)),
    "cleared_by_the_first_warp": per(128, i + 1),
    "atomics_before_clearing": np.full(512, 8),
    "histogram_without_atomics": 4 * (start + t % 32 + 1) + 192,
    "lanes_store_to_one_word": i // 32 * 32 + 1,
    "overlapping_bytes": ((i ^ 1) + 2) % 256,
    "barrier_of_other_warps": (i ^ 32) + 1,
    "written_after_arriving": np.where(t < 64, 0, i - 63),
    "syncwarp_between_warps": (i ^ 16) + 1,
    "fence_for_a_barrier": start + (t + 96) % 128 + 1,
    "late_halo": 2 * i + 4,
    "sum_without_atomics": first(10),
    "neighbour_in_another_block": start + (t + 1) % 128 + 1,
    "global_between_warps": (i ^ 64) + 1,
    "every_block_does_the_one_job": first(i[:128] + 1),
    "block_scoped_atomic": first((i + 1).sum()),
    "cleared_beside_atomics": first((i + 1).sum()),
    "flag_with_no_fence": first(7),
    "flag_with_a_block_fence": first(7),
    "written_after_the_release": first(7),
    "release_with_no_acquire": first(7),
    "relaxed_lock": first(10),
    "two_locks_for_one_sum": first(10),
    "last_block_with_no_release": first(10),
    "last_block_with_no_acquire": first(10),
    "signal_ahead_of_the_block": first(i[:128] + 1),
    "blocks_in_turn": first((i + 1).reshape(4, 128).sum(0)),
    "copy_read_before_its_wait": i + 1,
    "barrier_before_the_wait": mirrored + 1,
    "one_group_too_many_in_flight": i + 1,
    "copy_never_committed": i + 1,
    "source_changed_in_flight": i + 1,
    "stage_refilled_while_read": 3 * (mirrored + 1) + 3,
    "bins_never_cleared": np.full(512, 8),
    "sums_of_absent_warps": per(128, i + 1),
    "padding_with_no_weight": np.where(127 - t < 100, 2 * (mirrored + 1), 0),
    "branch_on_garbage": first(512),
    "address_from_garbage": 128 - (t ^ 1),
    "stack_partly_filled": i + (i + 1) % 16 + 1,
    "half_of_a_word": (i ^ 1) + 1,
    "garbage_copied_first": start + 128 - (t & ~1),
    "left_by_another_block": 128 - t,
    "upper_half_with_the_lower_mask": (i ^ 8) + 1,
    "shuffle_from_outside_the_mask": np.where(i % 32 < 16, i + 5, 0),
    "barrier_inside_a_bounds_check": np.where(t < 100, (i ^ 1) + 1, 0),
    "warp_synchronous_reduction": first(per(32, i + 1)[::32]),
    "syncwarp_of_half_the_lanes": (i ^ 8) + 1,
    "written_after_the_mbarrier": mirrored + 1,
    "bulk_copy_read_early": i + 1,
    "second_copy_not_awaited": i + 5,
    "bulk_source_reused": i + 1,
    "partner_read_after_a_block_barrier": (i ^ 128) + 1,
    "relaxed_cluster_barrier": (i ^ 128) + 1,
}


def cases():
    """By default each file has one build, so that nvcc runs once for it."""
    for number, (file, builds) in enumerate(BUILDS_OF.items()):
        for build in builds:
            marks = () if build == builds[number % len(builds)] else pytest.mark.every_arch
            for kind, name in DECLARED.findall((BUGS / f"{file}.cu").read_text()):
                id = f"{name}-{build[0]}-{build[1]}"
                yield pytest.param(file, build, kind, name, marks=marks, id=id)


@functools.cache
def load(file, arch, level):
    text = ptx((BUGS / "twins.h").read_text() + (BUGS / f"{file}.cu").read_text(), arch)
    return warplift.load(ptxas(text, arch) if level == "sass" else saved(text))


def run(kernel):
    out, state = np.zeros((2, 512), np.int32)
    given = np.arange(1, 1025, dtype=np.int32)
    kernel.launch(4, 128, out, given, state, sanitize=True, timeout=60)
    return out


@pytest.mark.parametrize(("file", "build", "kind", "name"), list(cases()))
def test_a_bug_is_found_and_its_mended_twin_passes(file, build, kind, name):
    module = load(file, *build)
    assert_array_equal(run(module[f"{name}_mended"]), RESULTS[name])
    with pytest.raises(warplift.KernelFault) as fault:
        run(module[name])
    assert kind in str(fault.value).replace(name, "")
