"""Streams, and the host's functions and single words in them."""

from typing import Any

from warplift.runtime.streams import Stream
from warplift.shim.caller import PER_THREAD, Caller
from warplift.shim.entries.contexts import PRIORITIES
from warplift.shim.headers import names
from warplift.shim.link import Pointer
from warplift.shim.objects import CudaStream
from warplift.shim.signals import HostCall, call_from_stream
from warplift.shim.status import NotSupported, require, sticky_error
from warplift.shim.table import entry
from warplift.shim.transfers import Box, Size, WordAccess, WordAccesses, place_of

_NON_BLOCKING = 1
_TESTS = ("GEQ", "EQ", "AND", "NOR")


@entry("cuStreamCreate cuStreamCreateWithPriority")
@entry("cudaStreamCreate cudaStreamCreateWithFlags cudaStreamCreateWithPriority")
def create(c: Caller, result: Pointer, flags: int = 0, priority: int = 0) -> None:
    require(flags in (0, _NON_BLOCKING) and result)
    queue = Stream(c.driver.open(context := c.context).streams, blocking=not flags)
    stream = CudaStream(context, queue, flags, min(max(priority, PRIORITIES[0]), PRIORITIES[-1]))
    context.owned.add(stream)
    result.set(c.handles.of(stream))


@entry("cuStreamDestroy cuStreamDestroy_v2 cudaStreamDestroy")
def destroy(c: Caller, handle: int) -> None:
    """Its work still runs."""
    require(handle > PER_THREAD, "INVALID_HANDLE")
    stream = c.get(handle, CudaStream)
    if stream.capture and stream is stream.capture.streams[0]:
        c.driver.end_capture(stream.capture)
    c.driver.drop_plans()
    c.handles.drop(stream)
    stream.context.owned.discard(stream)
    stream.queue.close()


@entry("cuStreamSynchronize cudaStreamSynchronize")
def synchronise(c: Caller, handle: int) -> None:
    c.synchronise(c.stream(handle))


@entry("cuStreamQuery cudaStreamQuery")
def query(c: Caller, handle: int) -> None:
    c.forbid_capture([c.capture_of(stream := c.stream(handle))])
    require((end := stream.queue.frontier()).reached, "NOT_READY")
    c.has_seen(end.steps)
    c.print_output()
    c.usable(stream.context)


@entry("cuStreamGetFlags cudaStreamGetFlags")
def get_flags(c: Caller, handle: int, result: Pointer) -> None:
    result.set(c.stream(handle).flags)


@entry("cuStreamGetPriority cudaStreamGetPriority")
def get_priority(c: Caller, handle: int, result: Pointer) -> None:
    result.set(c.stream(handle).priority)


@entry("cuStreamGetId cudaStreamGetId")
def get_id(c: Caller, handle: int, result: Pointer) -> None:
    result.set(c.stream(handle).id)


@entry("cuStreamGetDevice cudaStreamGetDevice")
def get_device(c: Caller, handle: int, result: Pointer) -> None:
    c.stream(handle)
    result.set(0)


@entry("cuStreamGetCtx cuStreamGetCtx_v2")
def get_context(c: Caller, handle: int, result: Pointer, green: Pointer | None = None) -> None:
    result.set_if_given(c.handles.of(c.stream(handle).context))
    if green:
        green.set(0)


@entry("cuStreamSetAttribute cudaStreamSetAttribute")
def set_attribute(c: Caller, handle: int, which: int, value: Pointer) -> None:
    require(which in names("CUlaunchAttributeID", ""))
    c.stream(handle).attributes[which] = bytes(value.get())


@entry("cuStreamGetAttribute cudaStreamGetAttribute")
def get_attribute(c: Caller, handle: int, which: int, result: Pointer) -> None:
    stream, value = c.stream(handle), result.type()
    require(name := names("CUlaunchAttributeID", "CU_LAUNCH_ATTRIBUTE_").get(which))
    if name == "PRIORITY":
        value.priority = stream.priority
    kept = stream.attributes.get(which)
    result.set(result.type.from_buffer_copy(kept) if kept else value)


@entry("cuStreamCopyAttributes cudaStreamCopyAttributes")
def copy_attributes(c: Caller, target: int, source: int) -> None:
    c.stream(target).attributes = dict(c.stream(source).attributes)


# Host functions


def host_call(c: Caller, function: int, data: int) -> HostCall:
    require(function)
    c.driver.program.expect_agents(c.link)
    return HostCall(c.driver, function, data)


@entry("cuLaunchHostFunc cuLaunchHostFunc_v2 cudaLaunchHostFunc cudaLaunchHostFunc_v2")
def launch_host_function(c: Caller, handle: int, function: int, data: int, mode: int = 0) -> None:
    c.enqueue(c.stream(handle), host_call(c, function, data))


@entry("cuStreamAddCallback cudaStreamAddCallback")
def add_callback(c: Caller, handle: int, function: int, data: int, flags: int) -> None:
    """Unlike a host function, it is called after a fault too, and told of it."""
    require(function and not flags)
    c.forbid_capture([c.capture_of(stream := c.stream(handle))])
    driver, device = c.driver, c.driver.open(stream.context)
    driver.program.expect_agents(c.link)

    def call() -> None:
        status = sticky_error(device.failure).code(False) if device.failure else 0
        call_from_stream(driver, function, handle, status, data)

    stream.queue.submit(call, cleans_up=True)


# Single words


def _word_access(c: Caller, address: int, size: int, value: int, test: int | None) -> WordAccess:
    require(not address % size and (test is None or test & 0xFF < len(_TESTS)))
    place_of(c.driver, Box(address), Size(size), test is None, must_know=True)
    name = None if test is None else _TESTS[test & 0xFF]
    return WordAccess(address, size, value % (1 << 8 * size), name)


def word_accesses(c: Caller, operations: list[Any]) -> WordAccesses:
    accesses = []
    for each in operations:
        name = names("CUstreamBatchMemOpType", "CU_STREAM_MEM_OP_").get(each.operation, "")
        if name.startswith(("WAIT", "WRITE")):
            word, size = each.waitValue, int(name[-2:]) // 8
            test = word.flags if name.startswith("WAIT") else None
            accesses.append(_word_access(c, word.address, size, word.value64, test))
        elif name != "BARRIER":  # a stream's accesses are all in order here
            require(name)
            raise NotSupported(f"CU_STREAM_MEM_OP_{name}")
    return WordAccesses(c.driver, accesses)


@entry("cuStreamWaitValue32 cuStreamWaitValue32_v2 cuStreamWaitValue64 cuStreamWaitValue64_v2")
@entry("cuStreamWriteValue32 cuStreamWriteValue32_v2 cuStreamWriteValue64 cuStreamWriteValue64_v2")
def access_word(c: Caller, handle: int, address: int, value: int, flags: int) -> None:
    size, test = 8 if "64" in c.declared.name else 4, flags if "Wait" in c.declared.name else None
    access = _word_access(c, address, size, value, test)
    c.enqueue(c.stream(handle), WordAccesses(c.driver, [access]))


@entry("cuStreamBatchMemOp cuStreamBatchMemOp_v2")
def access_words(c: Caller, handle: int, count: int, operations: Pointer, flags: int) -> None:
    require(count < 256 and not flags)
    c.enqueue(c.stream(handle), word_accesses(c, operations.read(count)))
