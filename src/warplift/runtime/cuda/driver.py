"""The CUDA driver, through cuda-bindings, with its status codes turned into errors."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from warplift import forks
from warplift.errors import Error, KernelFault, UnsupportedError

_OLDEST_DRIVER = 12000
_PORTABLE_CLUSTER = 8  # blocks
_LOG_BYTES = 4096
_LONGEST_PAUSE = 0.005  # in seconds, between looks at a running kernel


def _bindings() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError:
        raise UnsupportedError(
            "running on cuda needs the cuda-bindings package: pip install 'warplift[cuda]'"
        ) from None
    return driver


@cache
def first_gpu() -> Gpu:
    """CUDA_VISIBLE_DEVICES decides which GPU is the first."""
    return Gpu(_bindings())


os.register_at_fork(after_in_child=first_gpu.cache_clear)


class Gpu:
    """A GPU's primary context, in which other libraries' pointers and handles are valid too."""

    def __init__(self, api: Any) -> None:
        self.api = api
        try:
            self.call("cuInit", 0)
        except (RuntimeError, OSError, UnsupportedError) as reason:
            raise UnsupportedError(
                "there is no working NVIDIA driver with a GPU here: install one, or run on the cpu"
                f" device ({reason})"
            ) from None
        self.driver_version: int = self.call("cuDriverGetVersion")  # 12080 is CUDA 12.8
        if self.driver_version < _OLDEST_DRIVER:
            raise UnsupportedError("the NVIDIA driver is older than CUDA 12.0: update it")
        self._device = self.call("cuDeviceGet", 0)
        major, minor = (self.attribute(f"COMPUTE_CAPABILITY_{n}") for n in ("MAJOR", "MINOR"))
        self.version = 10 * major + minor
        self._context = self.call("cuDevicePrimaryCtxRetain", self._device)
        self._lock = forks.RenewedLock()
        self._running = False  # a launch has started, and nobody has seen it end
        self._pending_frees: list[Callable[[], object]] = []

    def call(self, name: str, *args: object) -> Any:
        status, *results = getattr(self.api, name)(*args)
        self._check(status, UnsupportedError, f"{name} failed")
        return results[0] if results else None

    def _check(self, status: Any, kind: type[Error], what: str) -> None:
        if status != self.api.CUresult.CUDA_SUCCESS:
            _, words = self.api.cuGetErrorString(status)
            reason = f"{words.decode()} ({status.name})" if words else status
            raise kind(f"{what}: {reason}")

    def attribute(self, name: str) -> int:
        attribute = getattr(self.api.CUdevice_attribute, "CU_DEVICE_ATTRIBUTE_" + name)
        return int(self.call("cuDeviceGetAttribute", attribute, self._device))

    @contextmanager
    def acquired(self) -> Iterator[None]:
        """Gives this thread the GPU. Launches take turns, as they share the module's variables."""
        with self._lock:
            self.call("cuCtxPushCurrent", self._context)
            try:
                if self._running and not self._is_idle("an earlier kernel faulted on the GPU"):
                    raise KernelFault("an earlier kernel is still running on the GPU")
                yield
            finally:
                while self._pending_frees and not self._running:
                    self._pending_frees.pop()()
                self.api.cuCtxPopCurrent()

    # Releasing waits for the GPU, and the collector may ask for it in any thread. So it is put
    # off until a thread that holds an idle GPU lets go.

    def free(self, address: int) -> None:
        self._pending_frees.append(lambda: self.api.cuMemFree(address))

    def unload(self, module: Any) -> None:
        self._pending_frees.append(lambda: self.api.cuModuleUnload(module))

    def release(self, function: str, handle: Any) -> None:
        self._pending_frees.append(lambda: getattr(self.api, function)(handle))

    def allocate(self, size: int) -> int:
        return int(self.call("cuMemAlloc", max(size, 1)))

    def upload(self, address: int, host_address: int, size: int) -> None:
        if size:
            self.call("cuMemcpyHtoD", address, host_address, size)

    def download(self, address: int, host_address: int, size: int) -> None:
        if size:
            self.call("cuMemcpyDtoH", host_address, address, size)

    def load(self, ptx: str) -> Any:
        log, names = bytearray(_LOG_BYTES), self.api.CUjit_option
        options = [names.CU_JIT_ERROR_LOG_BUFFER, names.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        values = [log, len(log)]
        status, module = self.api.cuModuleLoadDataEx(ptx.encode() + b"\0", 2, options, values)
        message = " ".join(log.partition(b"\0")[0].decode(errors="replace").split())
        self._check(status, UnsupportedError, f"the driver cannot compile it [{message}]")
        return module

    def find_variable(self, module: Any, name: str) -> int | None:
        status, address, _ = self.api.cuModuleGetGlobal(module, name.encode())
        if status == self.api.CUresult.CUDA_ERROR_NOT_FOUND:
            return None
        self._check(status, UnsupportedError, f"the driver cannot find {name}")
        return int(address)

    def allow_shared(self, function: Any, size: int) -> None:
        """Opts the kernel in to more than 48 KB of shared memory."""
        limit = self.api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        (status,) = self.api.cuFuncSetAttribute(function, limit, size)
        self._check(status, UnsupportedError, f"this GPU cannot give it {size} more shared bytes")

    def start(
        self,
        function: Any,
        shape: tuple[int, ...],
        shared: int,
        parameters: int,
        together: bool,
        cluster: tuple[int, int, int] | None,
    ) -> None:
        """Launches on the default stream, which keeps the kernel in order with the copies."""
        if cluster and (cluster != (1, 1, 1) or self.version >= 90):
            config = self._in_clusters(function, shape, shared, together, cluster)
            (status,) = self.api.cuLaunchKernelEx(config, function, parameters, 0)
        elif together:
            (status,) = self.api.cuLaunchCooperativeKernel(function, *shape, shared, 0, parameters)
        else:
            (status,) = self.api.cuLaunchKernel(function, *shape, shared, 0, parameters, 0)
        self._check(status, UnsupportedError, "this GPU cannot launch it")
        self._running = True

    def _in_clusters(
        self,
        function: Any,
        shape: tuple[int, ...],
        shared: int,
        together: bool,
        cluster: tuple[int, int, int],
    ) -> Any:
        api, names = self.api, self.api.CUlaunchAttributeID
        large = api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
        if math.prod(cluster) > _PORTABLE_CLUSTER:
            self.call("cuFuncSetAttribute", function, large, 1)
        sizes, cooperation = api.CUlaunchAttribute(), api.CUlaunchAttribute()
        sizes.id, given = names.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, sizes.value.clusterDim
        given.x, given.y, given.z = cluster
        cooperation.id = names.CU_LAUNCH_ATTRIBUTE_COOPERATIVE
        cooperation.value.cooperative = int(together)
        config = api.CUlaunchConfig()
        config.gridDimX, config.gridDimY, config.gridDimZ = shape[:3]
        config.blockDimX, config.blockDimY, config.blockDimZ = shape[3:]
        config.sharedMemBytes, config.attrs, config.numAttrs = shared, [sizes, cooperation], 2
        return config

    def wait(self, timeout: float | None) -> None:
        """Polls until the kernel ends, so that Ctrl-C is answered."""
        began = time.monotonic()
        while not self._is_idle("it faulted on the GPU"):
            waited = time.monotonic() - began
            if timeout is not None and waited > timeout:
                raise KernelFault(
                    f"it ran past its timeout of {timeout:g} s; a GPU cannot stop a kernel, so it"
                    " goes on until it ends or this process does"
                )
            time.sleep(min(waited / 8, _LONGEST_PAUSE))

    def _is_idle(self, fault: str) -> bool:
        (status,) = self.api.cuStreamQuery(0)
        if status == self.api.CUresult.CUDA_ERROR_NOT_READY:
            return False
        (status,) = self.api.cuStreamSynchronize(0)  # this is what prints printf's output
        self._check(status, KernelFault, f"{fault}, which this process cannot use again")
        self._running = False
        return True
