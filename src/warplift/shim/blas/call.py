"""One call of cuBLAS: its arguments by the header's names, and the work that it gives a stream."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from warplift.runtime.streams import Stream
from warplift.shim.blas.elements import DECLARED, Element, element_of
from warplift.shim.blas.operands import PLAIN, Fault, HostValues, Operand, Values, dense
from warplift.shim.blas.registered import writing_back
from warplift.shim.caller import Caller
from warplift.shim.graph import Operation
from warplift.shim.link import Pointer
from warplift.shim.native.blas_records import SESSION_TAG, SESSION_WORDS
from warplift.shim.report import Journal
from warplift.shim.status import CudaError

Work = Callable[[], object]
Handler = Callable[["Call"], int | None]

FUNCTIONS: dict[str, Handler] = {}
ROUTINES: dict[str, Handler] = {}
_CHOICES = {"trans": 3, "transa": 3, "transb": 3, "uplo": 2, "diag": 2, "side": 2, "mode": 2}


def function(names: str) -> Callable[[Handler], Handler]:
    """Each name is less `cublas`, `_v2` and `_64`. A handler that gives None has succeeded."""
    return lambda handler: _register(FUNCTIONS, names, handler)


def routine(names: str) -> Callable[[Handler], Handler]:
    """The handler of `gemm` serves every type, and the batched and `Ex` forms too."""
    return lambda handler: _register(ROUTINES, names, handler)


def _register(table: dict[str, Handler], names: str, handler: Handler) -> Handler:
    table.update(dict.fromkeys(names.split(), handler))
    return handler


class BadArgument(CudaError):
    def __init__(self, symbol: str, parameter: str, why: str) -> None:
        super().__init__(why=f"{symbol}: {parameter} {why}")
        self.parameter = parameter


class Function(NamedTuple):
    symbol: str
    routine: str  # the name under which its handler was found
    types: dict[str, str]  # of the parameters


class Session:
    """What one of cuBLAS's handles stands for. The handle is the address of its words."""

    def __init__(self, caller: Caller) -> None:
        memory = caller.driver.arena.host.zeros(8 * len(SESSION_WORDS))
        self._words, self.address, self.handle = memory.data.cast("Q"), memory.ctypes.data, 0
        self["tag"], self["handle"] = SESSION_TAG, caller.handles.of(self)

    @staticmethod
    def at(caller: Caller, address: int) -> Session:
        if (place := address + 8 * SESSION_WORDS["handle"]) in caller.driver.arena.host.range[:-8]:
            found = caller.handles.find(ctypes.c_uint64.from_address(place).value, Session)
            if found and found.address == address:
                return found
        raise CudaError("NOT_INITIALIZED")

    def __getitem__(self, name: str) -> int:
        return self._words[SESSION_WORDS[name]]

    def __setitem__(self, name: str, value: int) -> None:
        self._words[SESSION_WORDS[name]] = value % (1 << 64)


@dataclass
class Computation(Operation):
    """In a graph and in a report it stands for the kernels that cuBLAS would launch."""

    type: ClassVar[str] = "KERNEL"
    journal: Journal
    name: str
    work: Work

    def submit(self, stream: Stream) -> None:
        stream.submit(self._run)

    def _run(self) -> None:
        record, began = self.journal.kernel(self.name), time.perf_counter()
        record.launches += 1
        try:
            with np.errstate(all="ignore"), writing_back():
                self.work()
        except Fault as fault:
            self.journal.fault(self.name, fault.message)
            raise CudaError(fault.code) from None
        except MemoryError:
            self.journal.fault(self.name, "the host has too little memory for it")
            raise CudaError("LAUNCH_FAILED") from None
        finally:
            record.seconds += time.perf_counter() - began


class Call:
    """Its arguments are its attributes, in lower case. `Aarray` is `a`."""

    session: Session

    def __init__(self, caller: Caller, function: Function, arguments: dict[str, int]) -> None:
        self.caller, self.function, self.arguments = caller, function, arguments
        self._results: list[tuple[int, HostValues]] = []

    def __getattr__(self, name: str) -> int:
        return self.arguments[name]

    def has(self, name: str) -> bool:
        return name in self.arguments

    def pointer(self, name: str) -> Pointer:
        return self.caller.pointer(self.arguments[name], self.function.types[name][:-1])

    def require(self, condition: object, why: str) -> None:
        if not condition:
            raise CudaError(why=f"{self.function.symbol}: {why}")

    def at_least(self, name: str, least: int) -> int:
        if (value := self.arguments[name]) < least:
            raise BadArgument(
                self.function.symbol, name, f"is {value}, but must be {least} or more"
            )
        return value

    def sizes(self, names: str) -> list[int]:
        return [self.at_least(name, 0) for name in names.split()]

    def choice(self, name: str) -> int:
        if not 0 <= (value := self.arguments[name]) < _CHOICES[name]:
            raise BadArgument(self.function.symbol, name, f"cannot be {value}")
        return value

    def start(self) -> None:
        """For a function that may be the program's first use of CUDA."""
        if not self.caller.driver.is_initialised:
            self.caller.driver.initialise(self.caller.link)
        self.caller.check_context()

    # Operands

    @property
    def count(self) -> int:
        """Of the problems in its batch."""
        return self.at_least("batchcount", 0) if self.has("batchcount") else 1

    def element(self, name: str) -> Element:
        """Of what a parameter points to."""
        if declared := DECLARED.get(self.function.types[name].rstrip("*")):
            return declared
        typed = next(x for x in (f"{name}type", "abtype" * (name in "ab"), "cstype") if self.has(x))
        return element_of(self.arguments[typed])

    def matrix(self, name: str, rows: int, columns: int, operation: int = PLAIN) -> Operand:
        """The sizes are those that it has after the operation."""
        if operation != PLAIN:
            rows, columns = columns, rows
        lead = self.at_least(f"ld{name}", max(rows, 1))
        return self._operand(name, 0, rows, columns, 1, lead).under(operation)

    def vector(self, name: str, length: int) -> Operand:
        """With a negative increment, its first element is the last in memory."""
        step = self.arguments.get(f"inc{name}", 1)
        return self._operand(name, (1 - length) * min(step, 0), length, 1, step, 0)

    def _operand(self, name: str, first: int, rows: int, columns: int, *steps: int) -> Operand:
        element, address = self.element(name), self.arguments[name]
        is_listed = self.function.types[name].endswith(("**", "ptr*"))
        stride = self.arguments.get(f"stride{name}", 0)
        shown = name.upper() if name in ("a", "b", "c", "ap") else name
        layout = (self.count, rows, columns), (stride, steps[0], steps[1])
        found = Operand(self.caller.driver, shown, element, address, *layout, is_listed, first)
        is_partial = name in ("a", "c", "ap") and (self.has("uplo") or self.has("kl"))
        return found if is_partial else found._replace(user=self.function.symbol)

    def on_device(self, name: str, element: Element, address: int, length: int = 1) -> Operand:
        driver, user = self.caller.driver, self.function.symbol
        return Operand(driver, name, element, address, *dense(length), user=user)

    def on_host(self, names: str, element: Element | None = None, length: int = 1) -> list[Values]:
        """They are read now, in one exchange with the program."""
        elements = {name: element or self.element(name) for name in names.split()}
        spans = [(self._host_address(x), length * e.stored.itemsize) for x, e in elements.items()]
        return list(map(HostValues.of, elements.values(), self.caller.link.read_all(spans)))

    def _host_address(self, name: str) -> int:
        self.require(address := self.arguments[name], f"{name} is null")
        is_devices = address in self.caller.driver.arena.device_range
        self.require(not is_devices, f"{name} is on the device, but must be on the host")
        return address

    def scalars(self, names: str, element: Element | None = None, length: int = 1) -> list[Values]:
        """They lie where the handle's pointer mode says."""
        if not self.session["PointerMode"]:
            return self.on_host(names, element, length)
        for name in names.split():
            self.require(self.arguments[name], f"{name} is null")
        return [
            self.on_device(name, element or self.element(name), self.arguments[name], length)
            for name in names.split()
        ]

    def results(self, names: str, length: int = 1) -> list[Values]:
        """Like scalars. If they are on the host, the call waits for them."""
        found = self.scalars(names, length=length)
        for name, values in zip(names.split(), found):
            if isinstance(values, HostValues):
                self._results.append((self.arguments[name], values))
        return found

    # Streams

    def enqueue(self, work: Work) -> None:
        c, driver = self.caller, self.caller.driver
        stream = c.stream(self.arguments.get("stream", self.session["Stream"]))
        if self._results:
            c.forbid_capture([c.capture_of(stream)])
        c.enqueue(stream, Computation(driver.journal, self.function.symbol, work))
        if self._results or (driver.launches_block and not stream.capture):
            c.synchronise(stream)
        for address, values in self._results:
            c.link.write(address, values.raw.tobytes())
