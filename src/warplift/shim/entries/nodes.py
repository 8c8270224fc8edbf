"""Each kind of node: its operation from the records that describe it.

A kind has one reader, and CUDA has three uses for it: to add a node, to change one, and to change
one in an executable graph.
"""

from collections.abc import Callable
from typing import Any

from warplift.shim.caller import Caller
from warplift.shim.entries import copies
from warplift.shim.entries.executables import change_executable
from warplift.shim.entries.graphs import (
    discard,
    edge_data,
    graph_of,
    has_memory_nodes,
    node_of,
    nodes_at,
)
from warplift.shim.entries.pools import kind_at, plan_allocation, plan_free
from warplift.shim.entries.streams import host_call, word_accesses
from warplift.shim.graph import Child, Conditional, Graph, Operation
from warplift.shim.headers import is_declared, names
from warplift.shim.launches import PLAIN, extents, read_launch
from warplift.shim.link import Pointer
from warplift.shim.objects import Event, new_id
from warplift.shim.signals import RecordEvent, WaitEvent
from warplift.shim.status import NotSupported, require
from warplift.shim.table import entry
from warplift.shim.transfers import Allocate, Box, Free, Size

Reader = Callable[..., Operation]
_MOVE = 1  # the parent takes over a child graph


def _kernel(c: Caller, given: Any) -> Operation:
    handle = given.func or getattr(given, "kern", 0)
    context = c.given_context(getattr(given, "ctx", 0) * (not given.func))
    values = given.kernelParams, given.extra
    launch = read_launch(c, context, handle, extents(given), given.sharedMemBytes, *values)
    return launch.for_node(PLAIN)


def _copy(c: Caller, given: Any, context: int = 0) -> Operation:
    return copies.for_later(c, copies.described_copy(c, getattr(given, "copyParams", given)))


def _plain_copy(c: Caller, target: int, source: int, size: int, direction: int) -> Operation:
    return copies.for_later(c, copies.make_copy(c, Box(target), Box(source), Size(size), direction))


def _symbol_copy(c: Caller, *given: int) -> Operation:
    return copies.for_later(c, copies.symbol_copy(c, *given))


def _fill(c: Caller, given: Any, context: int = 0) -> Operation:
    size = Size(given.width * given.elementSize, given.height)
    return copies.make_fill(c, Box(given.dst, given.pitch), size, given.value, given.elementSize)


def _host(c: Caller, given: Any) -> Operation:
    return host_call(c, given.fn, given.userData)


def _child(c: Caller, given: Any) -> Operation:
    graph = graph_of(c, getattr(given, "graph", given))
    if getattr(given, "ownership", 0) == _MOVE:
        return Child([graph])
    require(not has_memory_nodes(graph), "NOT_SUPPORTED")
    return Child([graph.copy(new_id)])


def _conditional(c: Caller, given: Any) -> Operation:
    kind = names("CUgraphConditionalNodeType", "CU_GRAPH_COND_TYPE_").get(given.type, "")
    most = {"IF": 2, "WHILE": 1, "SWITCH": 1 << 16}.get(kind, 0)
    require(1 <= given.size <= most and given.handle in c.driver.conditions)
    bodies = [Graph(new_id()) for _ in range(given.size)]
    handles = c.driver.arena.host.zeros(8 * given.size).view("u8")
    handles[:] = [c.handles.of(body) for body in bodies]
    given.phGraph_out = handles.ctypes.data
    return Conditional(bodies, kind, c.driver.conditions[given.handle], handles)


def _record(c: Caller, given: Any) -> Operation:
    return RecordEvent(c.get(getattr(given, "event", given), Event))


def _wait(c: Caller, given: Any) -> Operation:
    return WaitEvent(c.get(getattr(given, "event", given), Event))


def _allocate(c: Caller, given: Any) -> Operation:
    kind = kind_at(given.poolProps.location, given.poolProps.allocType)
    given.dptr = (planned := plan_allocation(c, given.bytesize, kind)).block.address
    return planned


def _free(c: Caller, given: Any) -> Operation:
    return plan_free(c, getattr(given, "dptr", given))


def _words(c: Caller, given: Any) -> Operation:
    operations = c.pointer(given.paramArray, "CUstreamBatchMemOpParams_union").read(given.count)
    return word_accesses(c, operations)


# The member of the general record for each type of node, and its reader.
MEMBERS: dict[str, tuple[str, Reader]] = {
    "KERNEL": ("kernel", _kernel),
    "MEMCPY": ("memcpy", _copy),
    "MEMSET": ("memset", _fill),
    "HOST": ("host", _host),
    "GRAPH": ("graph", _child),
    "CONDITIONAL": ("conditional", _conditional),
    "EMPTY": ("type", lambda *_: Operation()),
    "WAIT_EVENT": ("eventWait", _wait),
    "EVENT_RECORD": ("eventRecord", _record),
    "MEM_ALLOC": ("alloc", _allocate),
    "MEM_FREE": ("free", _free),
    "BATCH_MEM_OP": ("memOp", _words),
}


def _any_kind(c: Caller, given: Any) -> Operation:
    require(type := names("CUgraphNodeType", "CU_GRAPH_NODE_TYPE_").get(given.type, ""))
    if type not in MEMBERS:
        raise NotSupported(f"a graph's {type.lower()} node")
    member, read = MEMBERS[type]
    return read(c, getattr(given, member))


def _read(c: Caller, read: Reader, args: tuple[Any, ...]) -> Operation:
    if c.is_runtime:
        c.check_context()
    given = [arg.get() if isinstance(arg, Pointer) else arg for arg in args]
    operation = read(c, *given)
    if isinstance(operation, Allocate | Conditional):  # the record now has what it made
        args[0].set(given[0])
    return operation


def _serve(read: Reader, add: str, change: str = "") -> None:
    """The functions that add such a node and that change it, as `graph_functions` takes them."""

    def add_node(c: Caller, result: Pointer, handle: int, after: Pointer, *rest: Any) -> None:
        data, (count, *args) = (rest[0], rest[1:]) if isinstance(rest[0], Pointer) else (None, rest)
        graph, dependencies = graph_of(c, handle), nodes_at(c, after, count)
        require(result and len(set(dependencies)) == count)
        node = graph.add(_read(c, read, tuple(args)), dependencies)
        node.dependencies = dict(zip(dependencies, edge_data(data, count)))
        result.set(c.handles.of(node))

    def change_node(c: Caller, handle: int, *args: Any) -> None:
        node, operation = node_of(c, handle), _read(c, read, args)
        require(operation.type == node.operation.type)
        require(not isinstance(operation, Allocate | Free | Conditional), "NOT_SUPPORTED")
        for graph in node.operation.graphs:
            discard(c, graph)
        node.operation = node.operation.changed_to(operation)

    def change_executable_node(c: Caller, executable: int, handle: int, *args: Any) -> None:
        change_executable(c, executable, node_of(c, handle), _read(c, read, args))

    change_in_executable = " ".join(f"Exec{ending}" for ending in change.split())
    handlers: list[Callable[..., None]] = [add_node, change_node, change_executable_node]
    for handler, endings in zip(handlers, (add, change, change_in_executable)):
        entry(graph_functions(endings))(handler)


def graph_functions(endings: str) -> str:
    """The driver's and the runtime's functions whose names go on so after `Graph`."""
    symbols = (f"{start}Graph{ending}" for ending in endings.split() for start in ("cu", "cuda"))
    return " ".join(filter(is_declared, symbols))


_serve(_any_kind, "AddNode AddNode_v2 AddNode_v3", "NodeSetParams NodeSetParams_v2")
_serve(_kernel, "AddKernelNode AddKernelNode_v2", "KernelNodeSetParams KernelNodeSetParams_v2")
_serve(_copy, "AddMemcpyNode", "MemcpyNodeSetParams")
_serve(_plain_copy, "AddMemcpyNode1D", "MemcpyNodeSetParams1D")
_serve(_symbol_copy, "AddMemcpyNodeToSymbol", "MemcpyNodeSetParamsToSymbol")
_serve(_symbol_copy, "AddMemcpyNodeFromSymbol", "MemcpyNodeSetParamsFromSymbol")
_serve(_fill, "AddMemsetNode", "MemsetNodeSetParams")
_serve(_host, "AddHostNode", "HostNodeSetParams")
_serve(_words, "AddBatchMemOpNode", "BatchMemOpNodeSetParams")
_serve(_record, "AddEventRecordNode", "EventRecordNodeSetEvent")
_serve(_wait, "AddEventWaitNode", "EventWaitNodeSetEvent")
_serve(_child, "AddChildGraphNode", "ChildGraphNodeSetParams")
_serve(lambda _: Operation(), "AddEmptyNode")
_serve(_allocate, "AddMemAllocNode")
_serve(_free, "AddMemFreeNode")
