"""Batches of matrices in the program's memory. A vector is a matrix of one column."""

from __future__ import annotations

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from warplift.runtime.memory import Allocation
from warplift.runtime.unwritten import Span
from warplift.shim.blas import registered
from warplift.shim.blas.elements import I64, Array, Element
from warplift.shim.driver import Driver
from warplift.shim.status import CudaError
from warplift.shim.transfers import Box, Size, place_of

PLAIN, TRANSPOSED, CONJUGATED = range(3)  # as in `cublasOperation_t`


class Fault(Exception):
    """What would have stopped one of cuBLAS's kernels."""

    def __init__(self, message: str, code: str = "ILLEGAL_ADDRESS") -> None:
        self.message, self.code = message, code


class Operand(NamedTuple):
    """Its memory is checked when it is touched, in the stream, as a kernel's would be."""

    driver: Driver
    name: str  # for messages
    element: Element
    address: int
    shape: tuple[int, int, int]  # matrices, rows and columns
    steps: tuple[int, int, int]  # along each, in elements
    is_listed: bool = False  # then the address is of an array of the matrices' addresses
    skipped: int = 0  # elements, from each matrix's address to its first
    is_conjugated: bool = False
    user: str = ""  # the function, if it uses every element, so that the sanitizer can check them

    def under(self, operation: int) -> Operand:
        if operation == PLAIN:
            return self
        (count, rows, columns), (stride, down, across) = self.shape, self.steps
        return self._replace(
            shape=(count, columns, rows),
            steps=(stride, across, down),
            is_conjugated=operation == CONJUGATED and self.element.is_complex,
        )

    def load(self) -> Array:
        """It may be the memory itself, so it must not be changed."""
        views = self._views("read")
        values = self.element.decode(views[0] if len(views) == 1 else np.concatenate(views))
        return values.conj() if self.is_conjugated else values

    def store(self, values: Array, where: Array | bool = True) -> None:
        raw, views = self.element.encode(np.asarray(values)), self._views("write", where)
        if len(views) == 1:
            np.copyto(views[0], raw, where=where)
            return
        for view, matrix in zip(views, np.broadcast_to(raw, self.shape)):
            np.copyto(view, matrix, where=where)

    def view(self, verb: str = "read") -> Array:
        """The memory of its one matrix."""
        return self._views(verb)[0].squeeze(0)

    def _views(self, verb: str, where: Array | bool = True) -> list[Array]:
        views, sanitizer = self._find_views(verb), self.driver.sanitizer
        for view in views if sanitizer and 0 not in self.shape else ():
            assert sanitizer
            span = Span(view.ctypes.data, (*view.shape, view.itemsize), (*view.strides, 1))
            if self.user:
                sanitizer.used(self.user, self.name, span, verb == "write")
            if verb == "write":
                sanitizer.define(span, np.expand_dims(where, -1))
        return views

    def _find_views(self, verb: str) -> list[Array]:
        """One of all the matrices, or one of each."""
        count, size = self.shape[0], self.element.stored.itemsize
        if 0 in self.shape:
            return [np.empty(self.shape, self.element.stored)]
        if self.is_listed:
            listed = Operand(self.driver, f"{self.name}'s array", I64, self.address, *dense(count))
            addresses = listed.view()[:, 0].tolist()
        else:
            try:
                return [self._checked(self.name, self.address, count, verb)]
            except Fault:
                if count == 1:
                    raise
            # A stride may lead from one allocation to another.
            addresses = (self.address + n * self.steps[0] * size for n in range(count))
        return [self._checked(f"{self.name}[{n}]", x, 1, verb) for n, x in enumerate(addresses)]

    def _checked(self, name: str, address: int, count: int, verb: str) -> Array:
        shape, size = (count, *self.shape[1:]), self.element.stored.itemsize
        strides = tuple(step * size * (length > 1) for length, step in zip(shape, self.steps))
        address += self.skipped * size
        start, end = address, address + size
        for length, stride in zip(shape, strides):
            if stride < 0:
                start += (length - 1) * stride
            else:
                end += (length - 1) * stride
        found = _allocation(self.driver, name, verb, start, end - start)
        if address % self.element.stored.alignment:
            raise Fault(f"misaligned {verb} of {name}, at {address:#x}", "MISALIGNED_ADDRESS")
        if found.foreign:
            copy = registered.copy_of(
                self.driver.program, start, end - start, size, verb == "write"
            )
            return np.ndarray(shape, self.element.stored, copy, address - start, strides)
        interface = {"shape": shape, "strides": strides, "data": (address, False), "version": 3}
        interface["typestr"] = self.element.stored.str
        return np.asarray(SimpleNamespace(__array_interface__=interface))


def dense(length: int, count: int = 1) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
    """The shape and steps of vectors that lie end to end."""
    return (count, length, 1), (length, 1, 0)


def _allocation(driver: Driver, name: str, verb: str, start: int, size: int) -> Allocation:
    """That in which an access starts, if it is allowed."""
    if not (found := driver.memory.find(start)):
        if freed := driver.memory.find_freed(start):
            raise Fault(f"use after free: {verb} of {name}, in {freed.name}")
        raise Fault(f"{verb} of {name} at {start:#x}, which is not memory of the device")
    if verb == "write" and not found.writable:
        raise Fault(f"write of {name}, in {found.name}, which is read-only")
    if not found.holds(start, size):
        try:  # it may run on into neighbouring mappings
            place_of(driver, Box(start), Size(size), verb == "write", must_know=True)
        except CudaError:
            where = f"{size} bytes at byte {start - found.address} of {found.name}"
            raise Fault(
                f"out-of-bounds {verb} of {name}: {where}, which has {found.size}"
            ) from None
    return found


class HostValues(NamedTuple):
    """A copy of a few numbers that the program keeps on the host. It is used like an operand."""

    element: Element
    raw: Array

    @classmethod
    def of(cls, element: Element, data: bytes) -> HostValues:
        return cls(element, np.frombuffer(bytearray(data), element.stored).reshape(1, -1, 1))

    def load(self) -> Array:
        return self.element.decode(self.raw)

    def store(self, values: Array) -> None:
        self.raw[...] = self.element.encode(np.asarray(values))


Values = Operand | HostValues
