"""Reading a graph's nodes back, and the attributes of its kernels."""

import ctypes
import struct
from types import SimpleNamespace
from typing import Any

from warplift.shim.caller import Caller
from warplift.shim.entries import copies
from warplift.shim.entries.graphs import (
    node_of,
    type_number,
)
from warplift.shim.entries.launches import attribute_name, with_attribute
from warplift.shim.entries.nodes import MEMBERS, graph_functions
from warplift.shim.graph import Child, Operation
from warplift.shim.launches import KernelLaunch
from warplift.shim.link import Pointer
from warplift.shim.objects import Kind
from warplift.shim.signals import HostCall, RecordEvent, WaitEvent
from warplift.shim.status import NotSupported, require
from warplift.shim.table import entry
from warplift.shim.transfers import Allocate, Copy, Corner, Fill, Free, Place


def _show_kernel(c: Caller, launch: KernelLaunch, record: Any) -> None:
    count = len(parameters := launch.function.parameters)
    if launch.shown is None:
        launch.shown = shown = c.driver.arena.host.zeros(16 * count + len(launch.parameters) + 1)
        pointers = [shown.ctypes.data + 16 * count + offset for offset, _ in parameters]
        shown.data[:-1] = struct.pack(f"{count}Q{8 * count}x", *pointers) + launch.parameters
    record.func = launch.named_as if c.is_runtime else c.handles.of(launch.function)
    record.sharedMemBytes, record.kernelParams = launch.shared_bytes, launch.shown.ctypes.data
    if c.is_runtime:
        record.gridDim, record.blockDim = launch.grid, launch.block
        return
    record.gridDimX, record.gridDimY, record.gridDimZ = launch.grid
    record.blockDimX, record.blockDimY, record.blockDimZ = launch.block
    record.kern = record.func


def _show_corner(c: Caller, corner: Corner, record: Any, side: str) -> None:
    array, x, y, z, texel_bytes = corner
    if c.is_runtime:
        fields = {"Array": array, "Pos": (x // texel_bytes, y, z)}
    else:
        fields = {"Array": array, "MemoryType": copies.ARRAY, "XInBytes": x, "Y": y, "Z": z}
    for field, value in fields.items():
        setattr(record, side + field, value)


def _show_copy(c: Caller, copy: Copy, record: Any) -> None:
    record, size = getattr(record, "copyParams", record), copy.size
    sides = {"dst": (copy.target, copy.target_place), "src": (copy.source, copy.source_place)}
    for side, (box, place) in sides.items():
        if box.corner:
            _show_corner(c, box.corner, record, side)
            continue
        rows = box.layer_pitch // box.pitch if box.pitch else 0
        if c.is_runtime:
            setattr(record, f"{side}Ptr", (box.address, box.pitch, size.width, rows))
            continue
        type, name = (copies.DEVICE, "Device") if place is Place.DEVICE else (copies.HOST, "Host")
        for field, value in {
            "MemoryType": type,
            name: box.address,
            "Pitch": box.pitch,
            "Height": rows,
        }.items():
            setattr(record, side + field, value)
    if c.is_runtime:
        to_device, to_host = (place is Place.DEVICE for _, place in sides.values())
        texel = max(box.corner.texel_bytes if box.corner else 1 for box, _ in sides.values())
        record.extent = size.width // texel, size.height, size.depth
        record.kind = to_device * copies.TO_DEVICE + to_host * copies.TO_HOST
    else:
        record.WidthInBytes, record.Height, record.Depth = size


def _show(c: Caller, does: Operation, record: Any) -> None:
    match does:
        case KernelLaunch():
            _show_kernel(c, does, record)
        case Copy():
            _show_copy(c, does, record)
        case Fill():
            record.dst, record.pitch, record.value = *does.target[:2], does.value
            record.elementSize = does.item
            record.width, record.height = does.size.width // does.item, does.size.height
        case HostCall():
            record.fn, record.userData = does.function, does.data
        case Child():
            record.graph = c.handles.of(does.bodies[0])
        case RecordEvent() | WaitEvent():
            record.event = does.event.handle
        case Allocate():
            record.bytesize, record.dptr = does.block.size, does.block.address
            record.poolProps.allocType = 2 if does.block.kind is Kind.MANAGED else 1
            record.poolProps.location.type = 2 if does.block.kind is Kind.PINNED else 1
        case Free():
            record.dptr = does.block.address
        case _ if does.type != "EMPTY":
            raise NotSupported(f"reading back a graph's {does.type.lower()} node")


def _shower(type: str, endings: str, field: str = "") -> None:
    """With a `field`, the function gives just that word of the record."""

    @entry(graph_functions(endings))
    def show_node(c: Caller, handle: int, result: Pointer | int) -> None:
        require((does := node_of(c, handle).operation).type == type)
        place = result if isinstance(result, Pointer) else c.pointer(result, "ptr")
        _show(c, does, record := SimpleNamespace() if field else place.type())
        place.set(getattr(record, field) if field else record)


_shower("KERNEL", "KernelNodeGetParams KernelNodeGetParams_v2")
_shower("MEMCPY", "MemcpyNodeGetParams")
_shower("MEMSET", "MemsetNodeGetParams")
_shower("HOST", "HostNodeGetParams")
_shower("MEM_ALLOC", "MemAllocNodeGetParams")
_shower("MEM_FREE", "MemFreeNodeGetParams", "dptr")
_shower("GRAPH", "ChildGraphNodeGetGraph", "graph")
_shower("EVENT_RECORD", "EventRecordNodeGetEvent", "event")
_shower("WAIT_EVENT", "EventWaitNodeGetEvent", "event")


@entry("cuGraphNodeGetParams cudaGraphNodeGetParams")
def show_any_node(c: Caller, handle: int, result: Pointer) -> None:
    record = result.type(type_number(node := node_of(c, handle)))
    _show(c, node.operation, getattr(record, MEMBERS[node.operation.type][0]))
    result.set(record)


# The attributes of a kernel's node


def _launch_of(c: Caller, handle: int) -> KernelLaunch:
    require(isinstance(launch := node_of(c, handle).operation, KernelLaunch))
    assert isinstance(launch, KernelLaunch)
    return launch


@entry("cuGraphKernelNodeSetAttribute cudaGraphKernelNodeSetAttribute")
def set_attribute(c: Caller, handle: int, which: int, value: Pointer) -> None:
    node, launch, given = node_of(c, handle), _launch_of(c, handle), value.get()
    node.operation = launch.for_node(with_attribute(launch.attributes, which, given))
    node.attributes[which] = bytes(given)


@entry("cuGraphKernelNodeGetAttribute cudaGraphKernelNodeGetAttribute")
def get_attribute(c: Caller, handle: int, which: int, result: Pointer) -> None:
    launch, kept = _launch_of(c, handle), node_of(c, handle).attributes.get(which, b"")
    value = result.type.from_buffer_copy(kept.ljust(ctypes.sizeof(result.type), b"\0"))
    if (name := attribute_name(which)) == "COOPERATIVE":
        value.cooperative = launch.attributes.cooperative
    elif name == "CLUSTER_DIMENSION":
        value.clusterDim = launch.attributes.clusters.shape or (0, 0, 0)
    result.set(value)


@entry("cuGraphKernelNodeCopyAttributes cudaGraphKernelNodeCopyAttributes")
def copy_attributes(c: Caller, target: int, source: int) -> None:
    node = node_of(c, target)
    node.operation = _launch_of(c, target).for_node(_launch_of(c, source).attributes)
    node.attributes = dict(node_of(c, source).attributes)
