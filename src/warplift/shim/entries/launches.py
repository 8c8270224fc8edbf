"""Launching kernels."""

import struct
from typing import Any

from warplift.runtime.geometry import Extent
from warplift.shim.caller import Caller
from warplift.shim.clusters import ANY_SIZE
from warplift.shim.headers import names
from warplift.shim.launches import PLAIN, Attributes, KernelLaunch, extent, extents, read_launch
from warplift.shim.link import Pointer
from warplift.shim.native.protocol import MOST_POSTED_BYTES, PLAN, Control
from warplift.shim.objects import CudaStream, Event, Plan
from warplift.shim.signals import RecordEvent
from warplift.shim.status import CudaError, NotSupported, require
from warplift.shim.table import entry


def _launch(
    c: Caller,
    function: int,
    shape: tuple[Extent, Extent],
    shared: int,
    handle: int,
    values: Pointer,
    extra: Pointer | None = None,
    attributes: Attributes = PLAIN,
) -> None:
    driver = c.driver
    epoch, stream = driver.control[Control.EPOCH], c.stream(handle)
    given = values.address, extra.address if extra else 0
    launch = read_launch(c, stream.context, function, shape, shared, *given).compiled(attributes)
    c.enqueue(stream, launch)
    if driver.launches_block and not stream.capture:
        c.synchronise(stream)
    elif c.request[2] and not driver.captures:
        _leave_plan(c, c.request[2], epoch, stream, launch)


def _leave_plan(c: Caller, at: int, epoch: int, stream: CudaStream, launch: KernelLaunch) -> None:
    """With it, the thread's next such launch need not wait for an answer."""
    parameters, size = launch.function.parameters, len(launch.parameters)
    # Nothing would check that a later grid makes whole clusters.
    if size <= MOST_POSTED_BYTES and launch.runner and not launch.cluster:
        words = [len(parameters), size, *(word for each in parameters for word in each)]
        layout = c.driver.arena.constant(struct.pack(f"{len(words)}Q", *words))
        c.driver.plans[at] = Plan(stream.queue, launch.runner.run, size)
        c.link.write(at, PLAN.pack(epoch, layout))


@entry("cudaLaunchKernel __cudaLaunchKernel cudaLaunchCooperativeKernel")
def launch_for_runtime(
    c: Caller, function: int, grid: Any, block: Any, values: Pointer, shared: int, handle: int
) -> None:
    shape, together = (extent(grid), extent(block)), "Cooperative" in c.declared.name
    try:
        _launch(c, function, shape, shared, handle, values, None, Attributes(together))
    except CudaError as error:
        # The code that nvcc writes for <<<>>> drops the result.
        is_dropped = c.declared.name[0] == "_" or (c.declared.api.version < 13000 and not together)
        if error.name == "NOT_SUPPORTED" and is_dropped:
            c.driver.note_refusal(c, True)
        raise


@entry("cuLaunchKernel cuLaunchCooperativeKernel")
def launch_for_driver(c: Caller, function: int, *args: Any) -> None:
    shared, handle, values, *extra = args[6:]
    together = "Cooperative" in c.declared.name
    shape = args[:3], args[3:6]
    _launch(
        c,
        function,
        shape,
        shared,
        handle,
        values,
        extra[0] if extra else None,
        Attributes(together),
    )


def attribute_name(which: int) -> str:
    name = names("CUlaunchAttributeID", "CU_LAUNCH_ATTRIBUTE_").get(which, "MAX")
    require(name != "MAX")
    return name


def with_attribute(before: Attributes, which: int, value: Any) -> Attributes:
    """Most only tune, as a preferred shape of cluster does. What cannot be obeyed is refused."""
    match attribute_name(which):
        case "COOPERATIVE":
            return before._replace(cooperative=bool(value.cooperative))
        case "CLUSTER_DIMENSION":
            shape = extent(value.clusterDim)
            clusters = before.clusters._replace(shape=shape if any(shape) else None)
            return before._replace(clusters=clusters)
        case "PORTABLE_CLUSTER_SIZE_MODE":
            require((mode := int.from_bytes(bytes(value)[:4], "little")) <= ANY_SIZE)
            return before._replace(clusters=before.clusters._replace(mode=mode))
        case "DEVICE_UPDATABLE_KERNEL_NODE" if value.deviceUpdatableKernelNode.deviceUpdatable:
            raise NotSupported("a graph that the device updates")
    return before


class Configuration:
    """A cudaLaunchConfig_t or a CUlaunchConfig."""

    def __init__(self, c: Caller, pointer: Pointer) -> None:
        given = pointer.get()
        self.shape, self.attributes, self.events = extents(given), PLAIN, list[int]()
        self.shared_bytes: int = given.dynamicSmemBytes if c.is_runtime else given.sharedMemBytes
        self.stream: int = given.stream if c.is_runtime else given.hStream
        kind = "cudaLaunchAttribute_st" if c.is_runtime else "CUlaunchAttribute_st"
        for each in c.pointer(given.attrs, kind).read(given.numAttrs):
            value = each.val if c.is_runtime else each.value
            self.attributes = with_attribute(self.attributes, each.id, value)
            if attribute_name(each.id).endswith("_EVENT"):
                self.events.append(value.programmaticEvent.event)


@entry("cuLaunchKernelEx cudaLaunchKernelExC")
def launch_configured(
    c: Caller, configuration: Pointer, function: int, values: Pointer, extra: Pointer | None = None
) -> None:
    given = Configuration(c, configuration)
    handle, events = given.stream, [c.get(event, Event) for event in given.events]
    _launch(c, function, given.shape, given.shared_bytes, handle, values, extra, given.attributes)
    for event in events:  # it may come at any time up to the kernel's end
        if (stream := c.stream(handle)).capture:
            event.captured = stream.capture, list(stream.dependencies)
        else:
            RecordEvent(event).submit(stream.queue)
