"""All that CUDA knows about one process."""

from __future__ import annotations

import ctypes
import mmap
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from warplift.binary.member import Member
from warplift.errors import KernelFault
from warplift.runtime.context import Context
from warplift.runtime.gpus import GPUS, Gpu, nearest_gpu
from warplift.runtime.memory import Allocation, Bytes
from warplift.runtime.storage import Storage
from warplift.shim.allocator import Allocator
from warplift.shim.arena import call_own
from warplift.shim.code import Library, choose, gpu_for
from warplift.shim.graph import Capture, Condition
from warplift.shim.link import Hangup, Link, Request
from warplift.shim.native.linker import link_image
from warplift.shim.native.protocol import Control, State
from warplift.shim.objects import CudaContext, CudaStream, Handles, LogCallback, Plan
from warplift.shim.options import Options
from warplift.shim.program import READ_EXECUTE, Program
from warplift.shim.registry import Registry
from warplift.shim.report import Journal
from warplift.shim.status import CudaError, require
from warplift.targets.cpu.host import MachineCode

if TYPE_CHECKING:
    from warplift.shim.tracing import Tracer

DEFAULT_HEAP_BYTES = 8 << 20


class _Context(Context):
    def __init__(self, driver: Driver) -> None:
        super().__init__(driver.memory, driver.printed.append)
        self._driver, self.heap_bytes = driver, DEFAULT_HEAP_BYTES

    def new_heap_memory(self) -> Bytes:
        return self._driver.arena.blocks.zeros(self.heap_bytes)

    def complain(self, line: str) -> None:
        self._driver.complaints.append(line.encode())

    def load_code(self, code: bytes) -> MachineCode:
        """Without LLVM, which would take a tenth of a small program's time to load."""
        pages = mmap.mmap(-1, len(link_image(code, 0)[0]), mmap.MAP_PRIVATE)
        base = ctypes.addressof(ctypes.c_char.from_buffer(pages))
        pages[:], entry = link_image(code, base)
        require(not call_own("mprotect", base, len(pages), READ_EXECUTE), "NOT_PERMITTED")
        weakref.finalize(loaded := MachineCode(code, entry), pages.close).atexit = False
        return loaded

    def fail(self, error: Exception) -> None:
        if not isinstance(error, KernelFault | CudaError | Hangup):
            self._driver.report_bug()
        elif isinstance(error, CudaError) and error.why:
            self._driver.journal.say(error.why)
        super().fail(error)
        self._driver.fail()


class Driver:
    """A call holds `lock` except while it waits. Streams' threads never take it."""

    def __init__(self, program: Program, link: Link, options: Options, journal: Journal) -> None:
        self.program, self.options, self.journal = program, options, journal
        self.lock = threading.Lock()
        self.allocator = Allocator(program, link, journal, options.sanitize)
        self.sanitizer = self.allocator.sanitizer
        self.tracer: Tracer | None = None
        if options.tracing:
            from warplift.shim import tracing  # other programs do not load it

            self.tracer = tracing.Tracer(options.tracing, journal)
        self.arena, self.memory = self.allocator.arena, self.allocator.memory
        self._control_words = self.arena.host.zeros(8 * len(Control))
        self.control = self._control_words.data.cast("Q")
        program.set_state(link, State.CONTROL, self._control_words.ctypes.data)
        self.handles, self.registry = Handles(), Registry(program)
        self.gpu: Gpu = GPUS[90]
        self.is_initialised = self.launches_block = self.runtime_uses_primary = False
        self.primary, self.primary_users = CudaContext(), 0
        self.contexts: list[CudaContext] = []
        self.captures: list[Capture] = []
        # By the addresses that are their handles, for as long as a graph has them.
        self.conditions = weakref.WeakValueDictionary[int, Condition]()
        self.lost_conditions: list[tuple[Allocation, object]] = []  # each with its memory
        self.plans: dict[int, Plan] = {}  # by the address of the client's copy
        self.unnoticed: set[object] = set()  # the threads that have not seen their refusals
        self.log_callbacks: list[LogCallback] = []
        self.printed: list[bytes] = []
        self.complaints: list[bytes] = []  # for the program's standard error
        self.answer_in_callback: Callable[[Link, Request], int]
        self.interrupts: list[float] = []  # when the user pressed Ctrl-C
        self._signalling, self._printing = threading.Lock(), threading.Lock()

    def initialise(self, link: Link) -> None:
        if self.program.was_forked:
            why = "a child that was forked after CUDA was initialised cannot use it; spawn one"
            raise CudaError("NOT_INITIALIZED", why=why)
        visible = self.program.variable(link, "CUDA_VISIBLE_DEVICES")
        first = "0" if visible is None else visible.partition(",")[0].strip()
        if first != "0" and not first.startswith("GPU-"):
            raise CudaError("NO_DEVICE", why=f"CUDA_VISIBLE_DEVICES={visible} hides device 0")
        self.launches_block = self.program.variable(link, "CUDA_LAUNCH_BLOCKING") == "1"
        self.launches_block |= bool(self.tracer)  # so that a trace has the program's own order
        if self.options.arch:
            self.gpu = nearest_gpu(self.options.arch)
        else:
            with suppress(CudaError):  # a launch will say what is wrong with its code
                self.gpu = gpu_for(self.registry.own_code(link))
        self.allocator.capacity = self.gpu.memory_bytes
        self.program.set_state(link, State.INITIALISED, True)
        self.is_initialised = True

    @contextmanager
    def unlocked(self) -> Iterator[None]:
        self.lock.release()
        try:
            yield
        finally:
            self.lock.acquire()

    def drop_plans(self) -> None:
        """From now on each launch is checked again."""
        with self._signalling:
            self.control[Control.EPOCH] += 1

    def note_refusal(self, thread: object, is_unnoticed: bool) -> None:
        """A refused launch counts as a fault, unless its thread asks for its last error."""
        (self.unnoticed.add if is_unnoticed else self.unnoticed.discard)(thread)
        self._show_failures()

    def _show_failures(self) -> None:
        with self._signalling:
            is_stuck = any(each.device and each.device.failure for each in self.contexts)
            self.control[Control.FAILED] = is_stuck or bool(self.unnoticed)

    def fail(self) -> None:
        self._show_failures()
        self.drop_plans()

    def report_unnoticed(self) -> None:
        if self.unnoticed:
            self.journal.fault("", "a kernel did not run, and the program never asked about it")
            self.unnoticed.clear()

    def forgive(self) -> list[str]:
        """Ends any sticky error, and gives the faults since the last time. Streams must be idle."""
        self.report_unnoticed()
        faults = self.journal.take_recent_faults()
        for device in (context.device for context in self.contexts):
            if device and device.failure:
                faults = faults or [getattr(device.failure, "why", "") or "CUDA's work failed"]
                device.recover()
        self._show_failures()
        return faults

    def report_bug(self) -> None:
        self.journal.fault("", f"a bug in warplift; please report it:\n{traceback.format_exc()}")

    def print_output(self, link: Link) -> None:
        with self._printing:
            for stream, pieces in {"stdout": self.printed, "stderr": self.complaints}.items():
                text = b"".join(pieces[: (count := len(pieces))])
                del pieces[:count]
                if text:
                    (buffer := self.arena.host.zeros(len(text))).data[:] = text
                    self.program.print(link, stream, buffer.ctypes.data, len(text))

    def call_back(self, function: int, *args: int) -> None:
        """Has an agent call one of the program's functions, after showing what kernels printed."""
        with self.program.agent() as link:
            self.print_output(link)
            link.call(function, *args, serve=lambda request: self.answer_in_callback(link, request))

    def end_capture(self, capture: Capture) -> None:
        for stream in capture.streams:
            stream.capture, stream.dependencies = None, []
        capture.is_over = True
        self.captures.remove(capture)

    # Contexts

    def open(self, context: CudaContext) -> Context:
        if context.device is None:
            context.device = _Context(self)
            context.legacy = CudaStream(context, context.device.streams.legacy)
            self.contexts.append(context)
        return context.device

    def close(self, context: CudaContext) -> None:
        """Its streams must be idle."""
        if context.device is None:
            return
        if self.sanitizer:
            self.sanitizer.note_leaks(context)
        for block in list(context.blocks):
            self.allocator.free(block)
        for held in list(context.owned):
            if isinstance(held, Library):
                self.unload(held)
            elif isinstance(held, CudaStream):
                held.queue.close()
            self.handles.drop(held)
        while context.images:
            self.memory.textures.remove(context.images.popitem()[0])
        for storage in context.storages.values():
            storage.unload()
        for table in (context.owned, context.storages, context.kernels, context.launchers):
            table.clear()
        context.device.close()
        context.device, context.settings = None, {}
        self.contexts.remove(context)
        self.captures = [c for c in self.captures if c.streams[0].context is not context]
        self._show_failures()
        self.drop_plans()

    # Code

    def load(self, members: list[Member]) -> Library:
        return Library(choose(members, self.gpu, self.options), Storage(Context(self.memory)))

    def storage(self, context: CudaContext, library: Library) -> Storage:
        if library not in context.storages:
            context.storages[library] = Storage(self.open(context), library.managed)
        return context.storages[library]

    def unload(self, library: Library) -> None:
        """Its variables last until the work that was given so far is done."""
        for context in self.contexts:
            context.owned.discard(library)
            for function in library.functions:
                context.kernels.pop(function, None)
            for key in [key for key in context.launchers if key[0].library is library]:
                del context.launchers[key]
        storages = [c.storages.pop(library) for c in self.contexts if library in c.storages]
        for storage in (*storages, library.managed):
            self.after_all_work(storage.unload)
        for function in library.functions:
            self.handles.drop(function)
        self.handles.drop(library)
        self.drop_plans()

    def free_lost_conditions(self) -> None:
        """The garbage collector only lists them, since it may run while a lock is held."""
        lost = [self.lost_conditions.pop() for _ in range(len(self.lost_conditions))]

        def free() -> None:
            for allocation, _ in lost:
                self.memory.remove(allocation)

        if lost:
            self.after_all_work(free)

    def after_all_work(self, action: Callable[[], object]) -> None:
        """Does it now if every stream is idle, and otherwise in a thread that waits for them."""
        ends = [end for context in self.contexts for end in self.open(context).streams.ends()]
        if not ends:
            action()
            return

        def wait_and_act() -> None:
            for end in ends:
                end.wait()
            action()

        threading.Thread(target=wait_and_act, daemon=True).start()
