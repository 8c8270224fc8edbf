"""Recompiles a lifted kernel for the GPU at hand, and launches it there."""

import re
import weakref
from contextlib import ExitStack, suppress
from dataclasses import replace

import numpy as np

from warplift.errors import InputError, UnsupportedError
from warplift.ir import ops
from warplift.ir.copy import copy_module
from warplift.ir.core import Global, Module, Value, collector_paused, const
from warplift.runtime.cuda import copies
from warplift.runtime.cuda.copies import Span, translate
from warplift.runtime.cuda.driver import first_gpu
from warplift.runtime.cuda.images import ImageCopy
from warplift.runtime.cuda.tensor_maps import encode
from warplift.runtime.launch import Launch
from warplift.runtime.storage import Storage
from warplift.runtime.tensor_maps import TensorMap
from warplift.runtime.textures import Image
from warplift.targets.architectures import check_architecture
from warplift.targets.nvvm.module import to_ptx
from warplift.targets.preparation import synchronises_grid


def architecture_for(version: int) -> str:
    """The GPU's own, with all its features; or else the nearest before it, whose PTX it can run."""
    for arch in (f"sm_{version}a", *(f"sm_{older}" for older in range(version, 0, -1))):
        with suppress(InputError):
            check_architecture(arch)
            return arch
    raise UnsupportedError(f"the GPU is an sm_{version}, and warplift needs sm_75 or later")


def for_driver(ptx: str, driver_version: int) -> str:
    """Lowers the PTX's version to the driver's, which would refuse a newer one unread."""
    major, minor = driver_version // 1000, driver_version % 1000 // 10
    if major >= 13:
        return ptx
    readable = minor if minor < 6 else minor - 1  # CUDA 12.6 brought no new PTX
    if readable < 6:  # it has no fence that only acquires or only releases
        ptx = re.sub(r"\bfence\.(?:acquire|release)\.", "fence.acq_rel.", ptx)
    return re.sub(r"(?m)^\.version .*", f".version 8.{readable}", ptx, count=1)


class CudaKernel:
    def __init__(self, module: Module, storage: Storage) -> None:
        self._gpu = gpu = first_gpu()
        self._storage, self._together = storage, synchronises_grid(module)
        self._offsets = [argument.slot.offset for argument in module.kernel.arguments]
        arch = architecture_for(gpu.version)
        with gpu.acquired():
            places = {v: self._place(v) for v in module.globals() if v.space != "shared"}
            with collector_paused():
                ptx = to_ptx([_with_addresses(module, places)], arch)
            loaded = gpu.load(for_driver(ptx, gpu.driver_version))
            weakref.finalize(self, gpu.unload, loaded)
            self._function = gpu.call("cuModuleGetFunction", loaded, module.kernel.name.encode())
            self._banks = {
                variable: address
                for variable, place in places.items()
                if place.op is ops.SYMBOL and place is not variable.address
                if (address := gpu.find_variable(loaded, variable.name))
            }

    def _place(self, variable: Global) -> Value:
        """The address by which the recompiled code knows a variable."""
        if variable.space == "constant" and variable.fixed and not variable.pointers:
            return variable.address
        self._storage[variable]  # from now on, every launch copies it
        if variable.space == "constant":
            return Global(variable.name, "constant", variable.size, variable.align).address
        address = copies.variable_address(self._gpu, self._storage, variable)
        return const(variable.address.type, address)

    def run(self, launch: Launch) -> None:
        if launch.reachable:
            raise UnsupportedError(
                "cuda cannot follow pointers to the host's arrays, so it refuses `reachable`:"
                " pass the arrays as arguments, or run on cpu"
            )
        gpu, arrays = self._gpu, launch.arguments.arrays
        with gpu.acquired(), ExitStack() as cleanup:
            variables = copies.VariableCopies(gpu, self._storage, self._banks)
            variables.upload()
            spans = list(variables.spans.values())  # an argument may be a view of a variable
            apart = [array for array in arrays.values() if not translate(spans, array.address)]
            spans += copies.upload_arrays(gpu, apart, cleanup)
            images = {
                offset: ImageCopy(gpu, each, cleanup)
                for offset, each in launch.arguments.objects.items()
                if isinstance(each, Image)
            }
            self._start(launch, spans, images)
            gpu.wait(launch.timeout)
            variables.download()
            results = {(a.address, a.data.nbytes) for a in apart if a.data.flags.writeable}
            for address, size in results:
                gpu.download(translate(spans, address), address, size)
            for image in images.values():
                image.download()

    def _start(self, launch: Launch, spans: list[Span], images: dict[int, ImageCopy]) -> None:
        data = np.frombuffer(bytearray(launch.arguments.data), np.uint8)
        for offset, array in launch.arguments.arrays.items():
            data[offset : offset + 8].view(np.uint64)[0] = translate(spans, array.address)
        for offset, each in launch.arguments.objects.items():
            if isinstance(each, TensorMap):
                moved = replace(
                    each.description, address=translate(spans, each.description.address)
                )
                encoded = np.frombuffer(encode(self._gpu, moved), np.uint8)
                data[offset : offset + encoded.size] = encoded
        for offset, image in images.items():
            data[offset : offset + 8].view(np.uint64)[0] = image.handle
        parameters = np.array([data.ctypes.data + offset for offset in self._offsets], np.uint64)
        if launch.shared_bytes:
            self._gpu.allow_shared(self._function, launch.shared_bytes)
        shape = (*launch.grid, *launch.block)
        given = launch.shared_bytes, parameters.ctypes.data
        self._gpu.start(self._function, shape, *given, self._together, launch.cluster)


def _with_addresses(module: Module, places: dict[Global, Value]) -> Module:
    module = copy_module(module)
    module.grid_of_clusters = False  # a launch's grid counts blocks, and so must the driver
    addresses = {variable.address: place for variable, place in places.items()}
    for function in module.functions:
        for value in function.values():
            value.args = [addresses.get(arg, arg) for arg in value.args]
    return module
