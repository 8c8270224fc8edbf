"""Simulates the study's kernels at both levels in Accel-Sim, which must have been built already."""

import gc
import math
import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from warplift.compare.builds import Build
from warplift.compare.harness import Call
from warplift.compare.tracing import write_trace
from warplift.trace.folder import LIST

MODELS = {"sm_75": "SM75_RTX2060", "sm_86": "SM86_RTX3070"}  # its newest tested ones
# The launches are small, so they get what they can fill: a multiprocessor and a memory channel.
_OPTIONS = (
    "-gpgpu_n_clusters 1 -gpgpu_n_mem 1 -gpgpu_memory_partition_indexing 0"
    " -gpgpu_kernel_launch_latency 0"
)
_MOST_THREADS = 2048
_LINE = re.compile(rb"(?m)^[0-9a-f]+ ([0-9a-f]{8}) ")


class Timing(NamedTuple):
    cycles: int
    warp_instructions: int


def first_blocks(call: Call) -> Call:
    """The corner of its grid that has at most so many threads, since simulating is slow."""
    width, height, *_ = *np.atleast_1d(call.grid).tolist(), 1
    most = _MOST_THREADS // math.prod(np.atleast_1d(call.block).tolist())
    width = min(width, most)
    return replace(call, grid=(width, min(height, most // width)))


class Simulator:
    def __init__(self, program: Path) -> None:
        """Its models are looked for in the folders above the program."""
        self.program = program.resolve()
        roots = (each for each in self.program.parents if (each / "configs/tested-cfgs").is_dir())
        if not self.program.is_file() or not (root := next(roots, None)):
            sys.exit(f"{program} is no accel-sim.out below a gpu-simulator folder")
        self.root = root

    def time(self, build: Build, call: Call, registers: int, model: str) -> Timing:
        """Exits unless the simulator counts the instructions and the lanes that the trace has."""
        with tempfile.TemporaryDirectory() as name:
            gc.collect()  # the last launch's memory is freed, so this one has the same addresses
            written = write_trace(build, call, Path(name), registers, False, False)
            masks = _LINE.findall(Path(name, "kernel-1.traceg").read_bytes())
            said = self._run(Path(name), model)
        keys = "gpu_tot_sim_cycle", "gpgpu_n_tot_w_icount", "gpu_tot_sim_insn"
        if not all(found := [re.search(rf"{key} = +(\d+)", said) for key in keys]):
            sys.exit(f"Accel-Sim did not finish {build}:\n{said[-1000:]}")
        cycles, *counted = (int(each[1]) for each in found)
        wanted = [written.warp_instructions, sum(int(mask, 16).bit_count() for mask in masks)]
        if counted != wanted:
            sys.exit(f"Accel-Sim counts {counted} instructions, and not {wanted}, in {build}")
        return Timing(cycles, written.warp_instructions)

    def _run(self, folder: Path, model: str) -> str:
        core = self.root / "gpgpu-sim/configs/tested-cfgs" / model / "gpgpusim.config"
        units = self.root / "configs/tested-cfgs" / model / "trace.config"
        options = "-config", core, "-config", units, *_OPTIONS.split()
        command = self.program, "-trace", folder / LIST, *options
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        return done.stdout + done.stderr
