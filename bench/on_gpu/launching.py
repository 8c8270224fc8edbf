"""Launches a kernel in three ways: on `cpu`, as NVIDIA's own code on the GPU, and recompiled."""

import ctypes
from functools import cache

import numpy as np

import warplift
from tests.support.toolchain import cubin
from warplift.api.variables import Variables
from warplift.runtime.arguments import Argument
from warplift.runtime.cuda.driver import first_gpu
from warplift.runtime.cuda.launcher import CudaKernel
from warplift.runtime.storage import Storage
from warplift.shim.code import runs_on
from warplift.targets.preparation import synchronises_grid

ORIGINAL, RECOMPILED = "original", "cuda"
SECONDS = 60  # for one launch
_launch = warplift.Kernel.launch


@cache
def _loaded(unit):
    with (gpu := first_gpu()).acquired():
        return gpu.call("cuModuleLoadData", unit.member.content() + b"\0")


class Original(CudaKernel):
    """Runs the code that a kernel was lifted from. Its arguments travel as those of `cuda` do."""

    def __init__(self, kernel):
        unit, module, gpu = kernel._unit, kernel._lifted, first_gpu()
        if unit.member.kind not in ("cubin", "ptx") or not runs_on(unit.member, gpu.version):
            raise warplift.UnsupportedError(f"this GPU cannot run code for {unit.arch}")
        if module.grid_of_clusters or any(variable.pointers for variable in module.globals()):
            raise warplift.UnsupportedError("its grid or its variables cannot be passed on")
        self._gpu, self._storage, self._banks = gpu, Storage(), {}
        self._together = synchronises_grid(module)
        self._offsets = [argument.slot.offset for argument in module.kernel.arguments]
        loaded, own = _loaded(unit), Variables([unit])
        with gpu.acquired():
            self._function = gpu.call("cuModuleGetFunction", loaded, kernel.name.encode())
            places = [(gpu.find_variable(loaded, name), name) for name in unit.variable_names()]
        self._variables = [(address, own[name]) for address, name in places if address]

    def run(self, launch):
        self._move_variables(self._gpu.upload)
        super().run(launch)
        self._move_variables(self._gpu.download)

    def _move_variables(self, move):
        with self._gpu.acquired():
            for address, data in self._variables:
                move(address, data.ctypes.data, data.size)


def runner(kernel, way):
    if way == ORIGINAL and way not in kernel._runners:
        kernel._runners[way] = Original(kernel)
    return kernel._runner(way)


def launch(kernel, way, grid, block, *args, **options):
    runner(kernel, way)
    _launch(kernel, grid, block, *args, **{"timeout": SECONDS, **options, "device": way})


class Outputs:
    """All the memory that a launch may write, so that each way can start from the same."""

    def __init__(self, kernel, args):
        arrays = [x for arg in args for x in (arg.arrays if isinstance(arg, Argument) else [arg])]
        for variable in kernel._lifted.globals():
            if variable.space != "shared":
                arrays.append(kernel._unit.storage[variable])
        self._arrays = [x for x in arrays if isinstance(x, np.ndarray) and x.flags.writeable]

    def save(self):
        return [array.copy() for array in self._arrays]

    def restore(self, saved):
        for array, copy in zip(self._arrays, saved):
            if array.flags.c_contiguous:  # this also restores the padding of records
                ctypes.memmove(array.ctypes.data, copy.ctypes.data, array.nbytes)
            else:
                array[...] = copy


def _bits(array):
    size = array.itemsize if array.itemsize in (1, 2, 4, 8) else 1
    return np.frombuffer(array.tobytes(), f"u{size}")


def difference(on_cpu, on_gpu):
    """Describes the first between two lists of arrays, or gives "" if there is none."""
    for number, pair in enumerate(zip(on_cpu, on_gpu)):
        ours, theirs = map(_bits, pair)
        if (wrong := np.flatnonzero(ours != theirs)).size:
            at = wrong[0]
            return (
                f"{wrong.size} of {ours.size} in array {number}; item {at} is {theirs[at]:#x},"
                f" and {ours[at]:#x} on cpu"
            )
    return ""


def in_three_ways(kernel, grid, block, *args, **options):
    """Gives for each of the GPU's ways its difference from `cpu`, its refusal or its fault.

    The arrays are left with the first results that differ, for a test to judge. If the original did
    not run they are those of `cpu`, since another architecture may rightly give others.
    """
    outputs, found = Outputs(kernel, args), {}
    before = outputs.save()
    launch(kernel, "cpu", grid, block, *args, **options)
    expected = kept = outputs.save()
    for way in (ORIGINAL, RECOMPILED):
        outputs.restore(before)
        try:
            launch(kernel, way, grid, block, *args, **options)
            results = outputs.save()
            found[way] = difference(expected, results)
            if way == ORIGINAL or found[ORIGINAL] == "":
                kept = results
        except warplift.UnsupportedError as refusal:
            found[way] = refusal
        except warplift.KernelFault as fault:
            found[way] = fault
            break
    outputs.restore(kept)
    return found


def build(source, specific=False):
    """For the GPU at hand; if `specific`, with what only it has."""
    return warplift.load(cubin(source, f"{first_gpu().version}{'a' * specific}", "-w"))


def record(kernel, grid, block, inputs, output):
    """Runs the original, whose last argument is `output`. Gives that of `cpu`, or None."""
    ours = output.copy()
    launch(kernel, ORIGINAL, grid, block, *inputs, output)
    try:
        launch(kernel, "cpu", grid, block, *inputs, ours)
    except (warplift.UnsupportedError, warplift.KernelFault):
        return None
    return ours


def agreement(ours, theirs, *inputs):
    """The cells of a row. Each of `inputs` has an item for each result."""
    if ours is None:
        return {"same_on_cpu": "did not run"}
    wrong = np.flatnonzero((ours := _bits(ours)) != (theirs := _bits(theirs)))
    cells = {"same_on_cpu": f"{ours.size - wrong.size} of {ours.size}"}
    if wrong.size:
        at = wrong[0]
        given = ", ".join(f"{each[at]:#x}" for each in inputs) or f"item {at}"
        cells["first_difference"] = f"{given} gives {theirs[at]:#x}, and {ours[at]:#x} on cpu"
    return cells
