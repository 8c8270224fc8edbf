"""One thread of the program, as the functions that it calls see it."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager

from warplift.errors import KernelFault
from warplift.runtime.context import Context
from warplift.runtime.ordering import Step
from warplift.runtime.streams import Point, Stream
from warplift.shim.code import Function, Library
from warplift.shim.driver import Driver
from warplift.shim.graph import Capture, Operation
from warplift.shim.headers import Declaration
from warplift.shim.link import Link, Pointer, Request
from warplift.shim.native.protocol import Registration
from warplift.shim.objects import CudaContext, CudaStream, Held
from warplift.shim.registry import Fatbin
from warplift.shim.status import CudaError, require, sticky_error

LEGACY, PER_THREAD = 1, 2  # the handles of the default streams
GLOBAL, THREAD_LOCAL, RELAXED = range(3)  # the modes of a capture
MOST_QUEUED = 4096  # in a stream; after that the program waits, as it would for a GPU
_ERROR_LEVEL = 0  # of a message in the log
_PATIENCE = 0.2  # seconds between looks at whether the user has interrupted
_GRACE = 2.0  # seconds that kernels may go on for after that


class Caller:
    declared: Declaration  # the function that it is in
    request: Request

    def __init__(self, driver: Driver, link: Link) -> None:
        self.driver, self.link, self.handles = driver, link, driver.handles
        self.allocator = driver.allocator
        self.stack: list[CudaContext] = []
        self.capture_mode = GLOBAL
        self._own_streams: dict[Context, CudaStream] = {}

    @property
    def is_runtime(self) -> bool:
        return self.declared.api.is_runtime

    def pointer(self, address: int, type: str) -> Pointer:
        return Pointer(self.link, self.declared.api.type(type), address)

    def get(self, handle: int, kind: type[Held], error: str = "INVALID_HANDLE") -> Held:
        return self.handles.get(handle, kind, error)

    def text(self, text: str) -> int:
        """A C string that the program may keep."""
        return self.driver.arena.constant(text.encode(errors="surrogateescape"))

    def unlocked(self) -> AbstractContextManager[None]:
        return self.driver.unlocked()

    def log(self, reason: str) -> None:
        """Has this thread tell the program's callbacks why its call is failing."""
        if not (reason and (callbacks := list(self.driver.log_callbacks))):
            return
        text = f"warplift: {reason}".encode(errors="replace")
        (message := self.driver.arena.host.zeros(len(text) + 1)).data[:-1] = text
        with self.unlocked():
            for each in callbacks:
                self.link.call(
                    each.function, each.data, _ERROR_LEVEL, message.ctypes.data, len(text)
                )

    # Contexts

    def current(self) -> CudaContext:
        """The runtime takes the primary context if the thread has none."""
        driver = self.driver
        if self.is_runtime:
            if not self.stack:
                self.stack.append(driver.primary)
            if self.stack[-1] is driver.primary:
                driver.runtime_uses_primary = True
                driver.open(driver.primary)
        require(self.stack, "INVALID_CONTEXT")
        require(self.stack[-1].device, "CONTEXT_IS_DESTROYED")
        return self.stack[-1]

    @property
    def context(self) -> CudaContext:
        """The current one, unless it has a sticky error."""
        return self.usable(self.current())

    def check_context(self) -> None:
        """For a call that needs a usable context, though it takes nothing from it."""
        self.usable(self.current())

    def usable(self, context: CudaContext) -> CudaContext:
        if context.device and context.device.failure:
            self.print_output()
            failure, faults = context.device.failure, self.driver.journal.recent_faults
            reason = faults[-1] if faults and isinstance(failure, KernelFault) else ""
            raise sticky_error(failure).logging(reason)
        return context

    def given_context(self, handle: int) -> CudaContext:
        """The current one, for a null handle."""
        found = self.get(handle, CudaContext, "INVALID_CONTEXT") if handle else self.current()
        require(found.device, "CONTEXT_IS_DESTROYED")
        return found

    # Streams

    def stream(self, handle: int) -> CudaStream:
        if handle > PER_THREAD:
            stream = self.get(handle, CudaStream)
            if self.is_runtime and not self.stack:
                self.current()
            self.usable(stream.context)
            return stream
        context = self.context
        if handle == LEGACY or not (handle or self.declared.per_thread):
            return context.legacy
        device = self.driver.open(context)
        if device not in self._own_streams:
            self._own_streams[device] = CudaStream(context, Stream(device.streams))
            context.owned.add(self._own_streams[device])
        return self._own_streams[device]

    def leave(self) -> None:
        """The thread has ended."""
        for stream in self._own_streams.values():
            stream.context.owned.discard(stream)
            stream.queue.close()

    def enqueue(self, stream: CudaStream, operation: Operation) -> None:
        if capture := self.capture_of(stream):
            stream.dependencies = [capture.graph.add(operation, stream.dependencies)]
            return
        operation.submit(queue := stream.queue)
        if queue.pending > MOST_QUEUED:
            self.wait(stream.context, [Point(queue, queue.submitted - MOST_QUEUED // 2)])

    def capture_of(self, stream: CudaStream) -> Capture | None:
        """Raises if a capture forbids giving the stream work."""
        if stream is stream.context.legacy and self.driver.captures:
            if spoilt := self.blocking_captures(stream.context):
                for capture in spoilt:
                    capture.invalidated = True
                raise CudaError("STREAM_CAPTURE_IMPLICIT")
        require(not (stream.capture and stream.capture.invalidated), "STREAM_CAPTURE_INVALIDATED")
        return stream.capture

    def blocking_captures(self, context: CudaContext) -> list[Capture]:
        """Those with a stream that the context's legacy stream would wait for."""
        return [
            capture
            for capture in self.driver.captures
            if any(s.queue.blocking and s.context is context for s in capture.streams)
        ]

    def forbid_capture(self, captures: Iterable[Capture | None]) -> None:
        if spoilt := [capture for capture in captures if capture]:
            for capture in spoilt:
                capture.invalidated = True
            raise CudaError("STREAM_CAPTURE_UNSUPPORTED")

    def forbid_unsafe_call(self) -> None:
        """A call that takes effect at once would not be repeated by the graph."""
        if self.capture_mode != RELAXED:
            self.forbid_capture(
                capture
                for capture in self.driver.captures
                if (capture.thread is self and capture.mode != RELAXED)
                or capture.mode == self.capture_mode == GLOBAL
            )

    # Waiting

    def wait(self, context: CudaContext, points: Iterable[Point]) -> None:
        """Then shows what kernels have printed, as CUDA does. It does not raise their faults."""
        began = time.monotonic()
        for point in points:
            if not point.reached:
                with self.unlocked():
                    while not point.wait(_PATIENCE):
                        self._heed_interrupt(context, began)
            self.has_seen(point.steps)
        self.print_output()

    def has_seen(self, steps: Sequence[Step]) -> None:
        """The program knows that they are done, so they happen before all that it gives next."""
        if steps and self.driver.memory.ordering:
            self.driver.memory.ordering.tell_host(steps)

    def _heed_interrupt(self, context: CudaContext, began: float) -> None:
        """A program such as Python answers Ctrl-C only once this call has returned."""
        latest = time.monotonic() - _GRACE
        if context.device and any(began < each < latest for each in self.driver.interrupts):
            why = "the program was interrupted while it waited, so its kernels are stopped"
            context.device.fail(CudaError("LAUNCH_TIMEOUT", why=why))

    def synchronise(self, stream: CudaStream) -> None:
        self.forbid_capture([self.capture_of(stream)])
        self.wait(stream.context, [stream.queue.frontier()])
        self.usable(stream.context)

    def wait_for_context(self, context: CudaContext) -> None:
        streams = context.device and context.device.streams
        steps = streams.ordering.unseen(streams) if streams and streams.ordering else []
        self.wait(context, streams.ends() if streams else ())
        self.has_seen(steps)

    def print_output(self) -> None:
        if self.driver.printed or self.driver.complaints:
            self.driver.print_output(self.link)

    # Code

    def library(self, fatbin: Fatbin) -> Library:
        if fatbin.library is None:
            fatbin.library = self.driver.load(self.driver.registry.members(self.link, fatbin))
        return fatbin.library

    def function(self, handle: int) -> Function:
        """By its handle, or by the address of the host's stub for it."""
        symbol = self.driver.registry.symbols.get(handle)
        if not symbol or symbol.kind != Registration.FUNCTION:
            if function := self.handles.find(handle, Function):
                return function
            raise CudaError("INVALID_HANDLE", runtime="InvalidDeviceFunction")
        if symbol.function is None:
            library, name = self.library(symbol.fatbin), symbol.read_name(self.link)
            require(name in library.kernel_names, "NOT_FOUND", runtime="InvalidDeviceFunction")
            symbol.function = library.function(name)
        return symbol.function

    def variable(self, host: int) -> tuple[int, int]:
        """The address and size of a variable, by the address that the host has for it."""
        context, symbol = self.context, self.driver.registry.symbols.get(host)
        if symbol and symbol.kind != Registration.FUNCTION:
            library = self.library(symbol.fatbin)
            return library.variable(
                symbol.read_name(self.link), self.driver.storage(context, library)
            )
        if managed := self.driver.memory.find(host):  # the host knows those by their real address
            if managed.address == host and host in self.driver.arena.host.range:
                return host, managed.size
        raise CudaError("NOT_FOUND", runtime="InvalidSymbol")
