"""Occupancy, against NVIDIA's own calculator built for the host."""

import itertools
import re
import subprocess

import numpy as np

import warplift
from tests.frontends.ptx.texts import HEADING, saved
from tests.support.toolchain import CUDA, build
from warplift.runtime.gpus import GPUS

CALCULATOR = r"""
#include <cstdio>
#include <cuda_occupancy.h>
int main() {
  cudaOccDeviceProp gpu; cudaOccFuncAttributes kernel; cudaOccDeviceState state; cudaOccResult r;
  int threads; size_t shared;
  while (scanf("%d %d %d %zu %zu %d %d %zu %d", &gpu.computeMajor, &gpu.computeMinor,
               &gpu.maxThreadsPerMultiprocessor, &gpu.sharedMemPerMultiprocessor,
               &gpu.reservedSharedMemPerBlock, &threads, &kernel.numRegs, &shared,
               &kernel.numBlockBarriers) == 9) {
    gpu.maxThreadsPerBlock = kernel.maxThreadsPerBlock = 1024, gpu.warpSize = 32, gpu.numSms = 1;
    gpu.regsPerBlock = gpu.regsPerMultiprocessor = 65536, gpu.sharedMemPerBlock = 48 << 10;
    gpu.sharedMemPerBlockOptin = gpu.sharedMemPerMultiprocessor - gpu.reservedSharedMemPerBlock;
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN, kernel.maxDynamicSharedSizeBytes = shared;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&r, &gpu, &kernel, &state, threads, shared))
      return 1;
    printf("%d %d %d %d %d %d\n", r.activeBlocksPerMultiprocessor, r.blockLimitWarps,
           r.blockLimitRegs, r.blockLimitSharedMem, r.blockLimitBlocks, r.blockLimitBarriers);
  }
}"""
LIMITS = "warps", "registers", "shared memory", "blocks", "barriers"
NAMED = """.visible .entry k(.param .u64 out) { .shared .b32 s[100]; .reg .b32 r; .reg .b64 d;
  ld.param.u64 d, [out]; st.shared.u32 [s], 1; bar.sync 6, 64; ld.shared.u32 r, [s];
  st.global.u32 [d], r; ret; }"""


def calculated(cases):
    """The blocks and the limiters, for each GPU, threads, registers, shared bytes and barriers."""
    program = build(CALCULATOR, ".cc", ["g++", "-I", CUDA / "include"], ".exe")
    rows = (
        (*divmod(gpu.version, 10), gpu.threads, gpu.shared_bytes, gpu.reserved_shared_bytes, *needs)
        for gpu, *needs in cases
    )
    given = "".join(" ".join(map(str, row)) + "\n" for row in rows)
    lines = subprocess.check_output([program], input=given, text=True).splitlines()
    results = (map(int, line.split()) for line in lines)
    return [(n, [x for x, own in zip(LIMITS, each) if own == n]) for n, *each in results]


def test_the_limits_of_every_gpu():
    threads, registers = (1, 33, 96, 256, 650, 1024), (8, 33, 64, 65, 129, 255)
    needs = threads, registers, (0, 1, 3200, 20_000, 65_536, 200_000), (0, 1, 3, 16)
    cases = list(itertools.product(GPUS.values(), *needs))
    for (gpu, *case), (blocks, limiters) in zip(cases, calculated(cases), strict=True):
        limits = gpu.block_limits(*case)
        assert min(limits.values()) == blocks, (gpu, case)
        assert [name for name in limits if limits[name] == blocks] == limiters, (gpu, case)


def test_a_launch_has_the_occupancy_of_what_ptxas_reports(tmp_path):
    path, made = saved(HEADING.format(80) + NAMED), tmp_path / "k.cubin"
    command = [CUDA / "bin" / "ptxas", "-v", "-arch=sm_90", path, "-o", made]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    registers, barriers, shared = map(int, re.findall(r"(\d+) (?:regis|barr|bytes smem)", said))
    kernels, out = [warplift.load(each)["k"] for each in (path, made)], np.zeros(1, np.int32)
    cases = [(GPUS[90], 64, registers, shared + dynamic, barriers) for dynamic in (0, 40_000)]
    assert [limiters for _, limiters in calculated(cases)] == [["barriers"], ["shared memory"]]
    for dynamic, (blocks, (limiter,)) in zip((0, 40_000), calculated(cases)):
        found = warplift.compare(*kernels, 1, 64, out, shared_bytes=dynamic)
        assert found.figures["resident_blocks"] == (blocks, blocks)
        assert found.figures["occupancy"] == (blocks * 2 / 64,) * 2
        assert found.first["occupancy_limiter"] == found.second["occupancy_limiter"] == limiter
        assert re.search(rf"Limited by \* +{limiter} +{limiter}", str(found))
