"""Times the benchmark's kernels on the GPU: recompiled, against the originals."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import warplift
from bench.on_gpu.launching import ORIGINAL, RECOMPILED, launch, runner
from bench.timing import cubin_of
from bench.workloads import WORKLOADS
from warplift.runtime.cuda.driver import first_gpu

REPEATS = 15
# Filling it empties the cache, and keeps the GPU busy while Python queues the launch.
FILLER_BYTES = 512 << 20


def best_microseconds(kernel, way, work, repeats, filler):
    """It takes over the runner's own start, so that the arguments are copied only once."""
    gpu, made, times = first_gpu(), runner(kernel, way), []
    start = made._start

    def start_repeatedly(*args):
        began, ended = (gpu.call("cuEventCreate", 0) for _ in range(2))
        for _ in range(repeats):
            gpu.call("cuMemsetD8Async", filler[0], 0, filler[1], 0)
            gpu.call("cuEventRecord", began, 0)
            start(*args)
            gpu.call("cuEventRecord", ended, 0)
            gpu.call("cuEventSynchronize", ended)
            times.append(1000 * gpu.call("cuEventElapsedTime", began, ended))

    made._start = start_repeatedly
    launch(kernel, way, work.grid, work.block, *work.arguments[:-1], work.arguments[-1].copy())
    return min(times)


def mismatch(kernel, way, work):
    output = work.arguments[-1].copy()
    launch(kernel, way, work.grid, work.block, *work.arguments[:-1], output)
    return work.mismatch(output)


def run(log):
    gpu, ratios = first_gpu(), []
    names, repeats, size = (["triad"], 1, 16) if log.quick else (WORKLOADS, REPEATS, FILLER_BYTES)
    with gpu.acquired():
        filler = gpu.allocate(size), size

    def prepared(name):
        return name, cubin_of(name, gpu.version), WORKLOADS[name](np.random.default_rng(0))

    with ThreadPoolExecutor(8) as pool:
        everything = list(pool.map(prepared, names))
    for name, binary, work in everything:
        kernel, ways = warplift.load(binary)[name], (ORIGINAL, RECOMPILED)
        wrong = [f"{way}: {why}" for way in ways if (why := mismatch(kernel, way, work))]
        old, new = (best_microseconds(kernel, way, work, repeats, filler) for way in ways)
        ratios.append(new / old)
        times = {"original": f"{old:.1f}", "recompiled": f"{new:.1f}", "ratio": f"{new / old:.2f}"}
        log.row("Times", bool(wrong), kernel=name, **times, wrong="; ".join(wrong))
    log.row("Times", kernel="geometric mean", ratio=f"{math.prod(ratios) ** (1 / len(ratios)):.2f}")
