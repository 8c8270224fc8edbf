"""Launches kernels once each in a new process, and prints the seconds that each took.

`start_up.py` runs it, as `first_launch.py SIDE FOLDER KERNEL...`. NumPy and the inputs are loaded
before the clock starts. Each side's own imports come after, and so count against its first kernel.
"""

import pickle
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.workloads import Workload

Launches = list[tuple[Path, Workload]]


def with_warplift(launches: Launches) -> Iterator[None]:
    import warplift

    for path, work in launches:
        kernel = warplift.load(path.with_suffix(".cubin"))[path.name]
        kernel.launch(work.grid, work.block, *work.arguments)
        yield


def with_intel(launches: Launches) -> Iterator[None]:
    import pyopencl as cl

    (platform,) = (each for each in cl.get_platforms() if each.name == "Intel(R) OpenCL")
    context = cl.Context(platform.get_devices()[:1])
    queue, flags = cl.CommandQueue(context), cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
    for path, work in launches:
        program = cl.Program(context, path.with_suffix(".cl").read_text()).build()
        kernel = cl.Kernel(program, path.name)
        bound = [
            cl.Buffer(context, flags, hostbuf=value) if isinstance(value, np.ndarray) else value
            for value in work.arguments
        ]
        kernel.set_args(*bound)
        threads = [blocks * size for blocks, size in zip(work.grid, work.block)]
        cl.enqueue_nd_range_kernel(queue, kernel, threads, work.block)
        output = work.arguments[-1]
        cl.enqueue_map_buffer(queue, bound[-1], cl.map_flags.READ, 0, output.shape, output.dtype)
        yield


def _read(path: Path) -> Workload:
    """Its arrays map their files, and so are aligned to pages, as Intel's runtime wants."""
    count, pickled = pickle.loads(path.with_suffix(".launch").read_bytes())
    buffers = [np.memmap(path.with_suffix(f".{n}"), mode="c") for n in range(count)]
    for buffer in buffers:
        buffer[::4096] += 0  # so that neither side pays for the first touch
    return pickle.loads(pickled, buffers=buffers)


def write(path: Path, work: Workload) -> None:
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(work, 5, buffer_callback=buffers.append)
    path.with_suffix(".launch").write_bytes(pickle.dumps((len(buffers), pickled)))
    for n, buffer in enumerate(buffers):
        path.with_suffix(f".{n}").write_bytes(buffer.raw())


def main(side: str, folder: str, *names: str) -> None:
    launches = [(Path(folder, name), _read(Path(folder, name))) for name in names]
    start = time.perf_counter()
    for _ in {"warplift": with_warplift, "Intel": with_intel}[side](launches):
        print(time.perf_counter() - start)
        start = time.perf_counter()
    for path, work in launches:
        if mismatch := work.mismatch(work.arguments[-1]):
            sys.exit(f"{path.name}, with {side}: {mismatch}")


if __name__ == "__main__":
    main(*sys.argv[1:])
