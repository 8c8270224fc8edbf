"""A stand-in for cuda.bindings.driver.

It compiles PTX with ptxas, and runs what ptxas made on the CPU, in memory that only its copy
functions reach. Every call must fit the signature of the real function.
"""

import ctypes
import inspect
import subprocess

import numpy as np
from cuda.bindings import driver as real

import warplift
from tests.support.toolchain import CUDA

Status = real.CUresult
OK = Status.CUDA_SUCCESS
DEFAULT_SHARED_BYTES, MOST_SHARED_BYTES = 48 * 1024, 99 * 1024


class MockDriver:
    """The module, as warplift sees it."""

    def __init__(self, gpu):
        self._gpu = gpu

    def __getattr__(self, name):
        if not name.startswith("cu"):
            return getattr(real, name)

        def call(*args):
            inspect.signature(getattr(real, name)).bind(*args)
            needs_context = name.startswith(("cuMem", "cuModule", "cuFunc", "cuLaunch", "cuStream"))
            assert self._gpu.contexts or not needs_context
            return getattr(self._gpu, name)(*args)

        return call


class MockGpu:
    def __init__(self, folder, version=86, driver_version=13000):
        self.folder, self.version, self.driver_version = folder, version, driver_version
        self.contexts = 0
        self.memory = {}  # the allocations, by address
        self.banks = []
        self.texts = []  # the PTX that was loaded
        self.downloaded = 0
        self.shared_limits = {}
        self.status = OK  # of the stream
        self.hangs = False

    def cuInit(self, flags):
        return (OK,)

    def cuDriverGetVersion(self):
        return OK, self.driver_version

    def cuGetErrorString(self, status):
        return OK, status.name.lower().encode()

    def cuDeviceGet(self, ordinal):
        return OK, real.CUdevice(ordinal)

    def cuDeviceGetAttribute(self, attribute, device):
        parts = dict(zip(("MAJOR", "MINOR"), divmod(self.version, 10)))
        return OK, parts[attribute.name.removeprefix("CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_")]

    def cuDevicePrimaryCtxRetain(self, device):
        return OK, real.CUcontext(1)

    def cuCtxPushCurrent(self, context):
        self.contexts += 1
        return (OK,)

    def cuCtxPopCurrent(self):
        self.contexts -= 1
        return OK, real.CUcontext(1)

    def cuMemAlloc(self, size):
        assert size > 0
        raw = np.full(size + 256, 0xA5, np.uint8)
        block = raw[-raw.ctypes.data % 256 :][:size]
        self.memory[block.ctypes.data] = block
        return OK, real.CUdeviceptr(block.ctypes.data)

    def cuMemFree(self, address):
        assert self.status != Status.CUDA_ERROR_NOT_READY, "this would wait for the kernel"
        del self.memory[address]
        return (OK,)

    def _holds(self, address, size):
        blocks = [*self.memory.values(), *self.banks]
        return any(0 <= address - block.ctypes.data <= block.size - size for block in blocks)

    def cuMemcpyHtoD(self, device, host, size):
        assert self._holds(device, size) and not self._holds(host, size)
        ctypes.memmove(device, host, size)
        return (OK,)

    def cuMemcpyDtoH(self, host, device, size):
        assert self._holds(device, size) and not self._holds(host, size)
        ctypes.memmove(host, device, size)
        self.downloaded += size
        return (OK,)

    def cuModuleLoadDataEx(self, image, count, options, values):
        assert image.endswith(b"\0") and count == len(options) == len(values)
        self.texts.append(image[:-1].decode())
        source = self.folder / f"{len(self.texts)}.ptx"
        source.write_text(self.texts[-1])
        command = [CUDA / "bin" / "ptxas", f"-arch=sm_{self.version}{'a' * (self.version >= 90)}"]
        done = subprocess.run([*command, source, "-o", f"{source}.cubin"], capture_output=True)
        if done.returncode:
            log = dict(zip(options, values))[real.CUjit_option.CU_JIT_ERROR_LOG_BUFFER]
            log[: len(done.stderr)] = done.stderr
            return Status.CUDA_ERROR_INVALID_PTX, None
        return OK, warplift.load(f"{source}.cubin")

    def cuModuleUnload(self, module):
        return (OK,)

    def cuModuleGetFunction(self, module, name):
        return OK, module[name.decode()]

    def cuModuleGetGlobal(self, module, name):
        if (bank := module.variables.get(name.decode())) is None:
            return Status.CUDA_ERROR_NOT_FOUND, None, None
        self.banks.append(bank)
        return OK, real.CUdeviceptr(bank.ctypes.data), bank.size

    def cuFuncSetAttribute(self, kernel, attribute, size):
        assert attribute.name == "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES"
        if size > MOST_SHARED_BYTES:
            return (Status.CUDA_ERROR_INVALID_VALUE,)
        self.shared_limits[kernel] = size
        return (OK,)

    def cuLaunchKernelEx(self, config, kernel, parameters, extra):
        shape = [getattr(config, f"{of}Dim{axis}") for of in ("grid", "block") for axis in "XYZ"]
        sizes = config.attrs[0].value.clusterDim
        rest = *shape, config.sharedMemBytes, 0, parameters, extra
        return self.cuLaunchKernel(kernel, *rest, cluster=(sizes.x, sizes.y, sizes.z))

    def cuLaunchKernel(self, kernel, *rest, cluster=None):
        *shape, shared, _, parameters, _ = rest
        if shared > self.shared_limits.get(kernel, DEFAULT_SHARED_BYTES):
            return (Status.CUDA_ERROR_INVALID_VALUE,)
        pointers = (ctypes.c_void_p * len(kernel.params)).from_address(parameters)
        args = [np.void(ctypes.string_at(at, p.size)) for at, p in zip(pointers, kernel.params)]
        memory = [*self.memory.values(), *self.banks]
        try:
            options = {"shared_bytes": shared, "reachable": memory, "cluster": cluster}
            kernel.launch(shape[:3], shape[3:], *args, **options)
        except warplift.KernelFault:
            self.status = Status.CUDA_ERROR_ILLEGAL_ADDRESS
        if self.hangs:
            self.status = Status.CUDA_ERROR_NOT_READY
        return (OK,)

    def cuStreamQuery(self, stream):
        return (self.status,)

    def cuStreamSynchronize(self, stream):
        assert self.status != Status.CUDA_ERROR_NOT_READY, "this would wait for the kernel"
        return (self.status,)
