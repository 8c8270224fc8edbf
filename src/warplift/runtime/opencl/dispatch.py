"""Gives a built kernel its arrays, runs it, and waits."""

from __future__ import annotations

import ctypes
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from warplift.errors import KernelFault, UnsupportedError
from warplift.runtime.arguments import Array
from warplift.runtime.opencl.devices import Device, calling_opencl, pyopencl
from warplift.runtime.threads import Task

_abandoned: list[object] = []  # the memory of kernels that may still be running


def ends_in_time(call: Callable[[], object], seconds: float | None) -> bool:
    """Makes the call in another thread, since OpenCL answers neither Ctrl-C nor a timeout."""
    errors: list[Exception] = []

    def work() -> None:
        try:
            with calling_opencl():
                call()
        except Exception as error:
            errors.append(error)

    ended = Task(work).wait(time.monotonic() + (seconds or math.inf))
    if errors:
        raise errors[0]
    return ended


class Dispatch:
    """One launch. Its arrays are used in place if the device shares memory, and else copied."""

    def __init__(self, device: Device, owners: object) -> None:
        """`owners` keep alive the memory that the kernel may reach."""
        self._device, self._owners = device, owners
        self._queue = device.take_queue()
        self._copies: dict[tuple[int, int], tuple[Array, Any]] = {}

    def pointer(self, array: Array) -> Any:
        if not array.data.nbytes:
            return None
        if self._device.shares_memory:
            return pyopencl().SVM(_bytes_at(array.address, array.data.nbytes))
        return self.copy(array)

    def copy(self, array: Array) -> Any:
        cl, (name, data, start) = pyopencl(), array
        extent = start, start + data.nbytes
        for (first, end), (other, _) in self._copies.items():
            if (first, end) != extent and first < extent[1] and start < end:
                raise UnsupportedError(f"{name} overlaps {other.name}, and the device gets copies")
        if extent not in self._copies:
            flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
            buffer = cl.Buffer(self._device.context, flags, hostbuf=_bytes_at(start, data.nbytes))
            self._copies[extent] = array, buffer
        elif data.flags.writeable:
            self._copies[extent] = array, self._copies[extent][1]
        return self._copies[extent][1]

    def run(
        self, kernel: Any, grid: Sequence[int], block: Sequence[int], timeout: float | None
    ) -> None:
        cl, sizes = pyopencl(), [blocks * threads for blocks, threads in zip(grid, block)]
        event = cl.enqueue_nd_range_kernel(self._queue, kernel, sizes, block)
        try:
            self._wait(event, timeout)
        except BaseException:
            _abandoned.append(self)
            raise
        for (_, data, start), buffer in self._copies.values():
            if data.flags.writeable:
                cl.enqueue_copy(self._queue, _bytes_at(start, data.nbytes), buffer)
        self._device.idle_queues.append(self._queue)

    def _wait(self, event: Any, timeout: float | None) -> None:
        def finish() -> None:
            with suppress(pyopencl().Error):  # the event says what went wrong
                self._queue.finish()

        if not ends_in_time(finish, timeout):
            raise KernelFault(f"it passed its timeout of {timeout:g} s, and OpenCL cannot stop it")
        if code := event.command_execution_status:
            raise KernelFault(f"the OpenCL device failed with the error {code}")


def _bytes_at(address: int, size: int) -> Any:
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))
