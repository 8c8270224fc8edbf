"""A kernel's launch as an operation: checked as CUDA checks it, compiled, and run in a stream."""

from __future__ import annotations

import math
import operator
import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from warplift.binary.names import demangle
from warplift.errors import Error, InputError, KernelFault
from warplift.runtime.cpu.launcher import CpuKernel, StreamLauncher
from warplift.runtime.geometry import MAX_BLOCK, MAX_GRID, Extent
from warplift.runtime.streams import Stream
from warplift.shim.caller import Caller
from warplift.shim.clusters import (
    ClusterRequest,
    check_grid,
    lacks_shape,
    resident_clusters,
    shape_for,
)
from warplift.shim.code import Function
from warplift.shim.driver import Driver
from warplift.shim.graph import Operation
from warplift.shim.objects import CudaContext
from warplift.shim.progress import compiling
from warplift.shim.report import Journal
from warplift.shim.status import CudaError, require
from warplift.targets.cpu.layout import Variant

_END, _BUFFER, _BUFFER_SIZE = range(3)  # the keys in a launch's `extra`


class Runner:
    """Runs a compiled kernel, and keeps its record."""

    def __init__(self, name: str, launcher: StreamLauncher, journal: Journal) -> None:
        self._name, self._launcher, self._journal = name, launcher, journal
        self._record = journal.kernel(name)

    def run(self, grid: Extent, parameters: bytes, cooperative: bool = False) -> None:
        record = self._record
        record.launches += 1
        try:
            seconds = self._launch(grid, parameters, cooperative)
        except KernelFault as fault:
            self._journal.fault(self._name, str(fault))
            raise
        record.seconds += seconds

    def _launch(self, grid: Extent, parameters: bytes, cooperative: bool) -> float:
        return self._launcher.run(grid, parameters, cooperative)


class _SanitizingRunner(Runner):
    def __init__(
        self,
        name: str,
        launcher: StreamLauncher,
        driver: Driver,
        kernel: CpuKernel,
        variant: Variant,
    ) -> None:
        super().__init__(name, launcher, driver.journal)
        self._driver, self._kernel, self._variant = driver, kernel, variant

    def _launch(self, grid: Extent, parameters: bytes, cooperative: bool) -> float:
        """A kernel that must run in the program, to reach its registered memory, runs unseen."""
        sanitizer, start = self._driver.sanitizer, time.perf_counter()
        assert sanitizer
        if self._driver.memory.process:
            sanitizer.launched_unseen()
            plain = self._variant._replace(sanitize=False, unwritten=False)
            return StreamLauncher(self._kernel.compiled(plain, grid)).run(
                grid, parameters, cooperative
            )
        found = self._launcher.inspect(grid, parameters, cooperative)
        sanitizer.launched(self._name, found.findings, found.footprint)
        if found.fault:
            raise found.fault
        return time.perf_counter() - start


class _TracingRunner(Runner):
    def __init__(
        self, function: Function, launcher: StreamLauncher, driver: Driver, variant: Variant
    ) -> None:
        super().__init__(function.name, launcher, driver.journal)
        assert driver.tracer
        self._trace = partial(driver.tracer.launch, function, launcher, variant)

    def _launch(self, grid: Extent, parameters: bytes, cooperative: bool) -> float:
        start = time.perf_counter()
        self._trace((grid, parameters, cooperative))
        return time.perf_counter() - start


class Attributes(NamedTuple):
    """Those of a launch's attributes that do more than tune it."""

    cooperative: bool = False
    clusters: ClusterRequest = ClusterRequest()


PLAIN = Attributes()


@dataclass
class KernelLaunch(Operation):
    type = "KERNEL"
    driver: Driver
    context: CudaContext
    function: Function
    named_as: int  # the handle or address that the program gave
    grid: Extent
    block: Extent
    shared_bytes: int
    parameters: bytes
    attributes: Attributes = PLAIN
    runner: Runner | None = None  # a graph's node has none until it is told the shape it needs
    cluster: Extent | None = None
    shown: Any = None  # a copy of the parameters that the program has been given pointers into

    @property
    def blocks(self) -> Extent:
        """The grid, even if the kernel's counts clusters."""
        if not (self.function.clusters.block and self.cluster):
            return self.grid
        x, y, z = map(operator.mul, self.grid, self.cluster)
        return x, y, z

    def submit(self, stream: Stream) -> None:
        if self.runner is None:
            why = f"{self.function.name}: its node was never given a shape for its clusters"
            raise CudaError("INVALID_CLUSTER_SIZE", why=why)
        together = self.attributes.cooperative
        stream.submit(partial(self.runner.run, self.blocks, self.parameters, together))

    def changed_to(self, other: Operation) -> Operation:
        assert isinstance(other, KernelLaunch)
        clusters = (other if other.attributes.clusters.shape else self).attributes.clusters
        return other.for_node(self.attributes._replace(clusters=clusters))

    def for_node(self, attributes: Attributes) -> KernelLaunch:
        """A node is made first, and given its attributes one at a time."""
        if lacks_shape(self.function, attributes.clusters):
            return replace(self, attributes=attributes, runner=None)
        return self.compiled(attributes)

    def compiled(self, attributes: Attributes) -> KernelLaunch:
        function, driver = self.function, self.driver
        cluster = shape_for(driver.gpu, function, attributes.clusters)
        launch = replace(self, attributes=attributes, cluster=cluster)
        require(all(map(operator.le, launch.blocks, MAX_GRID)), runtime="InvalidConfiguration")
        if cluster:
            check_grid(function, launch.blocks, cluster)
        if attributes.cooperative:
            size = math.prod(cluster or ())
            each = function.resident_blocks(driver.gpu, math.prod(self.block), self.shared_bytes)
            most = size * resident_clusters(driver.gpu, size, each)
            require(math.prod(launch.blocks) <= most, "COOPERATIVE_LAUNCH_TOO_LARGE")
        variant = Variant(self.block, self.shared_bytes, driver.options.checked, cluster)
        if driver.sanitizer:
            variant = variant._replace(sanitize=True, unwritten=True)
        launcher = _launcher(driver, self.context, function, variant, launch.blocks)
        if driver.sanitizer:
            kernel = self.context.kernels[function]
            launch.runner = _SanitizingRunner(function.name, launcher, driver, kernel, variant)
        elif driver.tracer:
            launch.runner = _TracingRunner(function, launcher, driver, variant)
        else:
            launch.runner = Runner(function.name, launcher, driver.journal)
        return launch


def extent(dim3: Any) -> Extent:
    return dim3.x, dim3.y, dim3.z


def extents(record: Any) -> tuple[Extent, Extent]:
    """The grid and the block, from a record of the driver's or of the runtime's."""
    if hasattr(record, "gridDim"):
        return extent(record.gridDim), extent(record.blockDim)
    grid = record.gridDimX, record.gridDimY, record.gridDimZ
    return grid, (record.blockDimX, record.blockDimY, record.blockDimZ)


def read_launch(
    c: Caller,
    context: CudaContext,
    handle: int,
    shape: tuple[Extent, Extent],
    shared_bytes: int,
    values: int,
    extra: int = 0,
) -> KernelLaunch:
    """It is not yet compiled. `values` and `extra` are CUDA's two ways to give the parameters."""
    function, (grid, block), gpu = c.function(handle), shape, c.driver.gpu
    if block == (1, 1, 1):
        block = function.clusters.block or block
    sizes, threads = zip(grid + block, MAX_GRID + MAX_BLOCK), math.prod(block)
    is_possible = all(1 <= size <= most for size, most in sizes) and threads <= 1024
    require(is_possible, runtime="InvalidConfiguration")
    require(threads <= (function.resources.max_threads or threads))
    require(threads <= function.most_threads(gpu), "LAUNCH_OUT_OF_RESOURCES")
    require(shared_bytes <= function.most_dynamic_bytes)
    parameters = _read_parameters(c, function, values, extra)
    return KernelLaunch(c.driver, context, function, handle, grid, block, shared_bytes, parameters)


def _read_parameters(c: Caller, function: Function, values: int, extra: int) -> bytes:
    packed = bytearray(function.parameter_bytes)
    require(not (values and extra))
    if extra:
        given = {}
        while (key := c.pointer(extra, "ptr").get()) != _END:
            require(key in (_BUFFER, _BUFFER_SIZE))
            given[key], extra = c.pointer(extra + 8, "ptr").get(), extra + 16
        size = c.pointer(given.get(_BUFFER_SIZE, 0), "u64").get() if packed else 0
        require(size >= len(packed))
        return bytes(c.pointer(given.get(_BUFFER, 0), "u8").read(len(packed)))
    addresses = c.pointer(values, "ptr").read(len(function.parameters))
    require(all(addresses))
    pieces = c.link.read_all([(at, size) for at, (_, size) in zip(addresses, function.parameters)])
    for (offset, size), piece in zip(function.parameters, pieces):
        packed[offset : offset + size] = piece
    return bytes(packed)


def _launcher(
    driver: Driver, context: CudaContext, function: Function, variant: Variant, grid: Extent
) -> StreamLauncher:
    """Compiles it on first use. Other threads' calls go on meanwhile."""
    if known := context.launchers.get(key := (function, variant)):
        return known
    require(device := context.device, "CONTEXT_IS_DESTROYED")
    record, storage = (
        driver.journal.kernel(function.name),
        driver.storage(context, function.library),
    )
    start = time.perf_counter()
    try:
        with driver.unlocked(), compiling(function.name):
            module = function.for_sanitizer if variant.sanitize else function.lifted()
            require(module.block in (None, variant.block))
            identity = function.unit.cache_key, function.name, variant.sanitize, bool(driver.tracer)
            if driver.tracer:
                module = driver.tracer.kernel(function).module
            kernel = context.kernels.get(function) or CpuKernel(module, storage, identity)
            if driver.sanitizer:
                driver.sanitizer.prepare()
            compiled = kernel.compiled(variant, None if driver.tracer else grid)
    except Error as error:
        reason = str(error).removeprefix(f"{function.name}: ")
        driver.journal.refusal(function.name, reason)
        is_bad_ptx = isinstance(error, InputError) and function.unit.level == "ptx"
        refused = CudaError("INVALID_PTX" if is_bad_ptx else "NOT_SUPPORTED")
        raise refused.logging(f"cannot run {demangle(function.name)}: {reason}") from None
    finally:
        record.compile_seconds += time.perf_counter() - start
    require(context.device is device, "CONTEXT_IS_DESTROYED")
    context.kernels[function] = kernel
    return context.launchers.setdefault(key, StreamLauncher(compiled))
