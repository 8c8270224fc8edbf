"""Sets up the sanitizer's library for one launch, and reads what it has found."""

from __future__ import annotations

import ctypes
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from warplift.errors import UnsupportedError
from warplift.instrument.sites import Queue, Watch
from warplift.runtime.geometry import Extent
from warplift.runtime.sanitizer.arena import Arena
from warplift.runtime.sanitizer.footprints import Footprint
from warplift.runtime.sanitizer.stamps import StampFormat
from warplift.targets.cpu.abi import TENSOR_BYTES, aligned
from warplift.targets.cpu.layout import Layout
from warplift.targets.cpu.native.structs import Struct
from warplift.targets.cpu.sanitizer import records
from warplift.targets.cpu.sanitizer.library import library
from warplift.targets.cpu.sanitizer.records import Failure, Part
from warplift.targets.cpu.shadow_abi import RUN, TENSOR_MEMORY_AT, Entry

_ZEROS_BYTES = 1 << 15  # enough to stand in for a plane, or for any other record
_CALL = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int32)
_FAILURES = {
    Failure.OUT_OF_MEMORY: "the sanitizer has run out of address space",
    Failure.OUT_OF_TIME: "its threads synchronise more often than the sanitizer can count",
}


class Hooks(NamedTuple):
    """Addresses in the launch's own memory."""

    stop: int
    give_way: int
    workspace: int  # 0 unless it is cooperative


class Tables:
    """A kernel's sites, as the library reads them."""

    def __init__(self, watch: Watch) -> None:
        self.sites = np.zeros(len(watch.sites) + 1, records.SiteRow.dtype())
        self.sites["traits"][:-1] = [site.traits for site in watch.sites]
        self.sites["queue"][:-1] = [site.queue for site in watch.sites]
        self.sites["region"][: len(watch.regions)] = watch.regions
        self.pitch = len(watch.leads) // 8 + 1
        rows = b"".join(row.to_bytes(self.pitch, "little") for row in [*watch.leads, 0])
        self.leads = np.frombuffer(rows, np.uint8)


class Shadow:
    """The launch's `shadow` field takes its `address`. It must be closed."""

    def __init__(self, layout: Layout, tables: Tables, grid: Extent, cores: int, hooks: Hooks):
        assert layout.watch
        self.format, self._tables = StampFormat(layout, layout.watch, grid), tables
        entries, self._arena, self._used = library(), Arena.take(), 0
        self.address, (self._header,) = self._arena.start, self._take(records.Shadow, 1)
        entries.run_briefly(self.address, 0)
        self._rows = self._take(records.FindingRow, records.MOST_FINDINGS)
        zeros_at = self._reserve(_ZEROS_BYTES)
        settings = {
            **self._kernel_settings(layout.watch),
            **self._block_settings(layout),
            "locks": cores > 1,
            "stop": hooks.stop,
            "give_way": hooks.give_way,
            "grid_counter": hooks.workspace and hooks.workspace + 4,
            "top": self._arena.top,
            "zeros": self.address + zeros_at,
            "findings": self._rows.ctypes.data,
            "limit": self._arena.limit,
            "untouched": self.address + self._arena.dirty_bytes,
            "cursor": self.address + self._used,
        }
        for name, setting in settings.items():
            self._header[name] = setting

    def _reserve(self, size: int) -> int:
        start, self._used = self._used, aligned(self._used + size)
        self._arena.bytes[start : self._used] = 0
        return start

    def _take(self, struct: type[Struct], count: int) -> NDArray[Any]:
        dtype = struct.dtype()
        return np.frombuffer(
            self._arena.bytes.data, dtype, count, self._reserve(count * dtype.itemsize)
        )

    def _kernel_settings(self, watch: Watch) -> dict[str, object]:
        format, tables = self.format, self._tables
        warps = format.layout.warps * format.layout.cluster_size
        times = format.channels[Queue.MBARRIER] * warps + format.mbarrier_channels
        threads = format.bits_of(Part.THREAD, Part.CHANNEL, Part.RANK, Part.CLUSTER)
        return {
            "sites": tables.sites.ctypes.data,
            "leads": tables.leads.ctypes.data,
            "leads_pitch": tables.pitch,
            "in_order": watch.in_order,
            "has_clocks": watch.has_clocks,
            "publishes": watch.has_global_flags,
            "starts": format.starts,
            "masks": format.masks,
            "who": threads | records.SPREAD,
            "channels": np.array(format.channels).astype(np.uint32),
            "mbarrier_channels": format.mbarrier_channels,
            "clock_bytes": records.Clock.SIZE + aligned(4 * times, 32),
            "trie_levels": -(-format.widths[Part.CLUSTER] // records.TRIE_BITS),
        }

    def _block_settings(self, layout: Layout) -> dict[str, object]:
        shared_end = layout.shared_origin + layout.shared_bytes
        end = TENSOR_MEMORY_AT + TENSOR_BYTES if layout.has_tensor_memory else shared_end
        return {
            "warps": layout.warps,
            "cluster_size": layout.cluster_size,
            "cluster_shape": layout.cluster,
            "grid_of_clusters": self.format.grid_of_clusters,
            "block_pages": (end >> records.PAGE_BITS) + 1,
            "block_bytes": layout.block_bytes,
            "shared_at": (layout.shared_at - layout.shared_origin) % (1 << 64),
            "shared_end": shared_end,
        }

    def _call(self, entry: Entry, argument: int = 0) -> None:
        _CALL(int(self._header["entries"][entry]))(self.address, argument)

    def finish(self, has_ended: bool) -> NDArray[Any]:
        """Gives the rows of its findings, once no core is at work any more."""
        self._call(Entry.FINISH, has_ended)
        self._raise_failure()
        return self._rows[: self._header["finding_count"]].copy()

    def footprint(self) -> Footprint:
        start = self.used_bytes
        self._call(Entry.TRACE_FOOTPRINT)
        self._raise_failure()
        runs = self._arena.bytes[start : self.used_bytes].view(RUN).copy()
        return Footprint(runs, self.format.access)

    def _raise_failure(self) -> None:
        if failure := Failure(self._header["failure"]):
            raise UnsupportedError(_FAILURES[failure])

    @property
    def used_bytes(self) -> int:
        return int(self._header["cursor"]) - self.address

    def close(self) -> None:
        self._call(Entry.FINISH, False)
        self._arena.give_back(self.used_bytes)
