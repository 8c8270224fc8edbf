"""Executable graphs. One runs in its stream a node at a time, each after its dependencies."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from warplift.runtime.streams import Point
from warplift.shim.branches import Branches
from warplift.shim.caller import Caller
from warplift.shim.entries.graphs import discard, graph_of, node_of
from warplift.shim.graph import Child, Conditional, Graph, Nested, Node, Operation
from warplift.shim.link import Pointer
from warplift.shim.objects import new_id
from warplift.shim.status import CudaError, NotSupported, require
from warplift.shim.table import entry
from warplift.shim.transfers import Allocate, Free

_AUTO_FREE, _DEVICE_LAUNCH = 1, 4  # flags
_TOPOLOGY_CHANGED, _TYPE_CHANGED = 2, 3  # the results of an update
_SWITCHABLE = ("KERNEL", "MEMCPY", "MEMSET")
_IN_CONDITIONALS = (*_SWITCHABLE, "EMPTY", "CONDITIONAL")


@dataclass(eq=False)
class Executable:
    graph: Graph  # its own copy
    flags: int
    twins: dict[Node, Node] = field(default_factory=dict)  # by the nodes of the original
    order: list[Node] = field(default_factory=list)
    branches: Branches = field(default_factory=Branches)
    last: Point | None = None  # the end of its latest launch
    handle: int = 0


def _executable(c: Caller, handle: int) -> Executable:
    return c.get(handle, Executable, "INVALID_VALUE")


def _check(graph: Graph) -> None:
    """Finds cycles, and what a conditional node may not hold."""
    for each in graph.with_children():
        for node in each.in_order():
            if isinstance(node.operation, Conditional):
                inner = (x for body in node.operation.bodies for x in body.flattened())
                require(all(x.operation.type in _IN_CONDITIONALS for x in inner))


@entry("cuGraphInstantiateWithFlags cudaGraphInstantiate cudaGraphInstantiateWithFlags")
def instantiate(c: Caller, result: Pointer, handle: int, flags: int) -> None:
    if flags & _DEVICE_LAUNCH:
        raise NotSupported("a graph that the device launches")
    require(result and flags < 16)
    _check(original := graph_of(c, handle))
    made = Executable(original.copy(new_id), flags)
    made.order = made.graph.flattened()
    made.twins = {n.original: n for g in made.graph.with_children() for n in g.nodes if n.original}
    result.set(c.handles.of(made))


@entry("cuGraphInstantiate cuGraphInstantiate_v2")
def instantiate_with_log(
    c: Caller, result: Pointer, handle: int, culprit: Pointer, log: Pointer, room: int
) -> None:
    culprit.set_if_given(0)
    log.write_text("", room * bool(log))
    instantiate(c, result, handle, 0)


@entry("cuGraphInstantiateWithParams cudaGraphInstantiateWithParams")
def instantiate_with(c: Caller, result: Pointer, handle: int, parameters: Pointer) -> None:
    given = parameters.get()
    given.result_out = 1  # an error, unless the next call returns
    parameters.set(given)
    instantiate(c, result, handle, given.flags)
    given.result_out = 0
    parameters.set(given)


@entry("cuGraphExecDestroy cudaGraphExecDestroy")
def destroy(c: Caller, handle: int) -> None:
    c.handles.drop(executable := _executable(c, handle))
    discard(c, executable.graph)


@entry("cuGraphExecGetFlags cudaGraphExecGetFlags")
def get_flags(c: Caller, handle: int, result: Pointer) -> None:
    result.set(_executable(c, handle).flags)


@entry("cuGraphExecGetId cudaGraphExecGetId")
def get_id(c: Caller, handle: int, result: Pointer) -> None:
    result.set(_executable(c, handle).graph.id)


@entry("cuGraphUpload cudaGraphUpload")
def upload(c: Caller, handle: int, stream: int) -> None:
    """Its kernels were compiled when their nodes were made."""
    _executable(c, handle)
    c.stream(stream)


@entry("cuGraphLaunch cudaGraphLaunch")
def launch(c: Caller, handle: int, where: int) -> None:
    executable, stream = _executable(c, handle), c.stream(where)
    c.forbid_capture([c.capture_of(stream)])
    operations = [node.operation for node in executable.order if node.enabled]
    held = [x.block for x in operations if isinstance(x, Allocate) and x.block.was_launched]
    if not executable.flags & _AUTO_FREE and any(not block.is_freed for block in held):
        raise CudaError(why="a graph is launched again, but what it allocated has not been freed")
    if executable.last:  # launches of one graph never overlap
        stream.queue.follow(executable.last)
    for graph in executable.graph.with_children() if c.driver.conditions else ():
        for condition in graph.conditions:
            if condition.default is not None:
                stream.queue.submit(partial(condition.word.fill, condition.default))
    if ordering := c.driver.memory.ordering:
        executable.branches.submit(executable.graph, stream.queue, ordering)
    else:
        for operation in operations:
            operation.submit(stream.queue)
    executable.last = stream.queue.end


def _differences(old: Graph, new: Graph) -> tuple[int, Node | None]:
    """Why one cannot take the other's place, and the node at fault; or 0."""
    if len(old.nodes) != len(new.nodes):
        return _TOPOLOGY_CHANGED, None
    twins = dict(zip(new.nodes, old.nodes))
    for node, twin in twins.items():
        if {twins[each] for each in node.dependencies} != twin.dependencies.keys():
            return _TOPOLOGY_CHANGED, node
        if node.operation.type != twin.operation.type:
            return _TYPE_CHANGED, node
        if len(node.operation.graphs) != len(twin.operation.graphs):
            return _TOPOLOGY_CHANGED, node
        for pair in zip(twin.operation.graphs, node.operation.graphs):
            if (found := _differences(*pair))[0]:
                return found
    return 0, None


def _take_over(old: Graph, new: Graph) -> None:
    for mine, theirs in zip(old.with_children(), new.with_children()):
        for twin, node in zip(mine.nodes, theirs.nodes):
            bodies, twin.operation = list(twin.operation.graphs), node.operation
            if isinstance(node.operation, Nested):
                twin.operation = replace(node.operation, bodies=bodies)
        mine.conditions = list(theirs.conditions)
        released, mine.user_objects = mine.user_objects, dict(theirs.user_objects)
        for held, count in theirs.user_objects.items():
            held.references += count
        for held, count in released.items():
            held.release(count)


@entry("cuGraphExecUpdate cuGraphExecUpdate_v2 cudaGraphExecUpdate")
def update(c: Caller, handle: int, graph: int, outcome: Pointer, *rest: Any) -> None:
    old, new = _executable(c, handle).graph, graph_of(c, graph)
    reason, node = _differences(old, new)
    culprit = c.handles.of(node) if node else 0
    if rest:
        outcome.set(culprit)
        rest[0].set(reason)
    else:
        outcome.fill(result=reason, errorNode=culprit)
    require(not reason, "GRAPH_EXEC_UPDATE_FAILURE")
    _take_over(old, new)


def _twin(c: Caller, handle: int, node: Node) -> Node:
    require(node in (twins := _executable(c, handle).twins))
    return twins[node]


def change_executable(c: Caller, handle: int, node: Node, operation: Operation) -> None:
    twin = _twin(c, handle, node)
    require(operation.type == twin.operation.type and not isinstance(operation, Allocate | Free))
    require(not isinstance(operation, Conditional), "NOT_SUPPORTED")
    if isinstance(operation, Child):
        (old,), (new,) = twin.operation.graphs, operation.graphs
        if is_alike := not _differences(old, new)[0]:
            _take_over(old, new)
        discard(c, new)
        require(is_alike)
    else:
        twin.operation = twin.operation.changed_to(operation)


@entry("cuGraphNodeSetEnabled cudaGraphNodeSetEnabled")
def set_enabled(c: Caller, handle: int, node: int, enabled: int) -> None:
    require((twin := _twin(c, handle, node_of(c, node))).operation.type in _SWITCHABLE)
    twin.enabled = bool(enabled)


@entry("cuGraphNodeGetEnabled cudaGraphNodeGetEnabled")
def get_enabled(c: Caller, handle: int, node: int, result: Pointer) -> None:
    require((twin := _twin(c, handle, node_of(c, node))).operation.type in _SWITCHABLE)
    result.set(twin.enabled)
