"""Random programs, judged by a vector clock for each thread and a list of every access."""

import functools
import itertools

import numpy as np
import pytest

import warplift
from tests.frontends.ptx.texts import ptx, saved

BLOCKS, THREADS, BYTES = 3, 128, 1024
LOAD, STORE, ATOMIC, BARRIER, PAIRS, LANES = range(6)

# A step is a kind and a number: an access's size, or how threads are grouped. It has an offset for
# each thread, or -1.
SOURCE = """
extern "C" __global__ void k(const int2 *steps, int count, const int *offsets, char *memory,
                             int in_shared, int *out) {
  __shared__ long long tile[128];
  int t = threadIdx.x, i = blockIdx.x * 128 + t, sum = tile[t] = 0;
  __syncthreads();
  if (in_shared) memory = (char *)tile;
  #pragma unroll 1
  for (int n = 0; n < count; n++) {
    int kind = steps[n].x, size = steps[n].y, offset = offsets[n * 384 + i];
    char *at = memory + offset;
    long long own = (n + 1) * 0x0101010101010101;
    if (kind == 3) __syncthreads();
    if (kind == 4) asm volatile("bar.sync %0, 64;" ::"r"(2 * size + (t / 32 / (3 - size) & 1)));
    if (kind == 5) __syncwarp((0xffffffffu >> 32 - size) << (t % 32 & -size));
    asm volatile("" ::: "memory");
    if (offset < 0) continue;
    if (kind == 0) sum += size == 1 ? *at : size == 4 ? *(int *)at : *(long long *)at % 1001;
    if (kind == 1 && size == 1) *at = own;
    if (kind == 1 && size == 4) *(int *)at = own;
    if (kind == 1 && size == 8) *(long long *)at = own;
    if (kind == 2) atomicAdd((int *)at, 1);
  }
  out[i] = sum;
}
"""


@functools.cache
def kernel():
    return warplift.load(saved(ptx(SOURCE)))["k"]


def groups(kind, size):
    """For each thread, a number that it shares with those that it meets."""
    i = np.arange(BLOCKS * THREADS)
    if kind == PAIRS:
        return i // THREADS * 2 + (i // 32 // (3 - size) & 1)
    return i // (THREADS if kind == BARRIER else size)


def random_offsets(rng, kind, size):
    """Some neighbouring threads have neighbouring elements, or all read the same."""
    offsets, count = np.full(BLOCKS * THREADS, -1), rng.choice([1, 1, 3, 8, 32, 70])
    first = rng.choice([0, 5, 16, 32, 64, 96]) + THREADS * (rng.random() < 0.15)
    stride = rng.choice([1, 1, 1, 0]) if kind != STORE else 1
    start = rng.choice([0, 4, 8, 64, 128, 256]) // size
    offsets[first : first + count] = (start + stride * np.arange(count)) * size
    return offsets


def random_program(rng, in_shared):
    """Global memory keeps two readers, which is enough only if threads meet in nested groups."""
    weights = np.array([5, 2, 1, 2, 3 * in_shared, 2])
    for kind in rng.choice(6, rng.integers(3, 10), p=weights / weights.sum()):
        sizes = {LOAD: [1, 4, 4, 8], STORE: [1, 4, 4, 8], PAIRS: [1, 2], LANES: [16, 32]}
        size = rng.choice(sizes.get(kind, [4]))
        yield kind, size, random_offsets(rng, kind, size)


def has_race(program, in_shared):
    known, accesses = np.eye(BLOCKS * THREADS, dtype=int), []
    for kind, size, offsets in program:
        if kind >= BARRIER:
            for members in (groups(kind, size) == group for group in set(groups(kind, size))):
                known[members] = known[members].max(0)
            known += np.eye(len(known), dtype=int)
            continue
        threads = np.flatnonzero(offsets >= 0)
        starts = offsets[threads] + in_shared * BYTES * (threads // THREADS)
        accesses.append((kind, threads, starts, starts + size, known[threads]))
    for first, second in itertools.combinations(accesses, 2):
        (kind, threads, starts, ends, before), (other, _, lows, highs, after) = first, second
        overlap = (starts[:, None] < highs) & (lows < ends[:, None])
        unordered = before[np.arange(threads.size), threads][:, None] > after[:, threads].T
        if (kind != other or kind == STORE) and (overlap & unordered).any():
            return True
    return False


@pytest.mark.parametrize("in_shared", [False, True])
def test_a_race_is_found_just_when_there_is_one(in_shared):
    outcomes = []
    for seed in range(250):
        program = list(random_program(np.random.default_rng(seed), in_shared))
        steps = np.array([step[:2] for step in program], np.int32)
        offsets = np.array([step[2] for step in program], np.int32)
        memory, out = np.zeros(BYTES, np.int8), np.zeros(BLOCKS * THREADS, np.int32)
        given = steps, len(steps), offsets, memory, int(in_shared), out
        try:
            kernel().launch(BLOCKS, THREADS, *given, sanitize=True)
            found = ""
        except warplift.KernelFault as fault:
            found = str(fault)
        assert bool(found) == has_race(program, in_shared), f"seed {seed}: {found}"
        outcomes.append(bool(found))
    assert 0.2 < np.mean(outcomes) < 0.8
