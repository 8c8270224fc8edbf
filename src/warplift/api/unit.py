"""One cubin, which is read, disassembled and lifted only as far as it is asked about."""

from __future__ import annotations

import threading
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from warplift.binary.container import read_cubin
from warplift.binary.cubin import Cubin, KernelInfo
from warplift.ir.core import Module, collector_paused
from warplift.passes.pipeline import run_passes
from warplift.sass.data import Data
from warplift.sass.lifter import lift_kernel
from warplift.sass.listing import Listing

if TYPE_CHECKING:
    from warplift.runtime.storage import Storage


class Unit:
    def __init__(self, path: Path, arch: str, without: Collection[str] = ()) -> None:
        self.cubin: Cubin = read_cubin(path)
        self.arch = arch
        self.data = Data(self.cubin)
        self.lock = threading.RLock()  # its kernels share `data` and `storage`
        self._without = without

    @cached_property
    def listing(self) -> Listing:
        return Listing(self.cubin)

    @cached_property
    def storage(self) -> Storage:
        from warplift.runtime.storage import Storage  # lifting has no need of NumPy

        return Storage()

    def lift(self, info: KernelInfo) -> Module:
        with self.lock, collector_paused():
            module = lift_kernel(self.data, self.listing, info)
            run_passes(module, self._without)
        return module
