"""The memory in which a traced launch prints its lines, and the callback that empties it."""

import ctypes

import numpy as np

from warplift.runtime.arguments import address_of
from warplift.runtime.cpu.counters import give_to_blocks
from warplift.runtime.cpu.launch_memory import LaunchMemory
from warplift.runtime.memory import aligned_zeros
from warplift.targets.cpu.writer.probes import BUFFERED_EVENTS
from warplift.targets.cpu.writer.traces import EVENTS_BYTES, Recording, Stretch
from warplift.trace.blocks import BlockWriter
from warplift.trace.lines import Templates

TEXT_BYTES = 4 << 20
_STRETCHES = 1 << 14
_CALLBACK = ctypes.CFUNCTYPE(None)


class Recorder:
    """All the blocks share it, so they must run on one core. That also fixes their order."""

    def __init__(self, templates: Templates, writer: BlockWriter, memory: LaunchMemory) -> None:
        self._writer, self._memory = writer, memory
        self._failure: BaseException | None = None
        self._text = np.empty(TEXT_BYTES + BUFFERED_EVENTS * templates.longest, np.uint8)
        self._stretches = np.zeros(_STRETCHES, Stretch.dtype())
        self._stretches["block"][0] = 2**64 - 1  # the first is no warp's, and stays empty
        self._callback = _CALLBACK(self._drain)
        self._bytes = aligned_zeros(EVENTS_BYTES + Recording.dtype().itemsize)
        self._record = record = self._bytes[EVENTS_BYTES:].view(Recording.dtype())
        record["templates"], record["text"] = address_of(templates.table), address_of(self._text)
        record["stretch"] = address_of(self._stretches)
        record["last_stretch"] = address_of(self._stretches[-1:])
        record["drain"] = ctypes.cast(self._callback, ctypes.c_void_p).value
        record["text_limit"] = TEXT_BYTES
        workers, step = memory.workers, memory.compiled.layout.block_bytes
        give_to_blocks(memory, range(workers.start, workers.stop, step), address_of(self._bytes))

    def _drain(self) -> None:
        """No exception can pass through compiled code, so one stops the launch and is kept."""
        first = address_of(self._stretches)
        count = (int(self._record["stretch"][0]) - first) // self._stretches.itemsize
        self._record["stretch"] = first
        try:
            if self._failure is None:
                self._writer.add(self._text.data, self._stretches[1 : count + 1].tolist())
        except BaseException as failure:
            self._failure = failure
            self._memory.stop()

    def finish(self) -> None:
        self._drain()
        if self._failure:
            raise self._failure
        self._writer.finish()

    def close(self) -> None:
        """Breaks the cycle that would keep its buffers until the next collection."""
        del self._callback
