"""Events."""

from warplift.runtime.streams import Stream
from warplift.shim.caller import Caller
from warplift.shim.link import Pointer
from warplift.shim.objects import Event
from warplift.shim.signals import REACHED, RECORDED, RecordEvent, WaitEvent
from warplift.shim.status import require
from warplift.shim.table import entry

NO_TIMING, INTERPROCESS = 2, 4
_EXTERNAL = 1  # a capture makes a node of it, and not an edge


@entry("cuEventCreate cudaEventCreate cudaEventCreateWithFlags")
def create(c: Caller, result: Pointer, flags: int = 0) -> None:
    require(result and flags < 8 and (flags & NO_TIMING or not flags & INTERPROCESS))
    event = Event(c.context, flags)
    if flags & INTERPROCESS:
        event.counts = c.driver.arena.host.zeros(16).view("u8")
    event.context.owned.add(event)
    result.set(c.handles.of(event))


@entry("cuEventDestroy cuEventDestroy_v2 cudaEventDestroy")
def destroy(c: Caller, handle: int) -> None:
    c.handles.drop(event := c.get(handle, Event))
    event.context.owned.discard(event)


@entry("cuEventRecord cuEventRecordWithFlags cudaEventRecord cudaEventRecordWithFlags")
def record(c: Caller, handle: int, where: int, flags: int = 0) -> None:
    event, stream = c.get(handle, Event), c.stream(where)
    require(event.context is stream.context, "INVALID_HANDLE")
    require(flags in (0, _EXTERNAL))
    if (capture := c.capture_of(stream)) and not flags:
        event.captured = capture, list(stream.dependencies)
    else:
        require(capture or not flags, "ILLEGAL_STATE")
        c.enqueue(stream, RecordEvent(event))


@entry("cuStreamWaitEvent cudaStreamWaitEvent")
def wait_in_stream(c: Caller, where: int, handle: int, flags: int) -> None:
    """Waiting for a captured event makes a stream join that capture."""
    event, stream = c.get(handle, Event), c.stream(where)
    require(flags in (0, _EXTERNAL))
    own = c.capture_of(stream)
    if flags or not event.captured:
        require(own or not flags, "ILLEGAL_STATE")
        if own and not flags:
            own.invalidated = bool(event.record)
            require(not event.record, "STREAM_CAPTURE_ISOLATION")
        else:
            c.enqueue(stream, WaitEvent(event))
        return
    capture, nodes = event.captured
    require(not capture.is_over)
    if own and own is not capture:
        own.invalidated = capture.invalidated = True
    require(own in (None, capture), "STREAM_CAPTURE_MERGE")
    c.forbid_capture([capture] * (stream is stream.context.legacy))
    if own is None:
        stream.capture, stream.dependencies = capture, []
        capture.streams.append(stream)
    stream.dependencies = list(dict.fromkeys(stream.dependencies + nodes))


def _uncaptured(c: Caller, handle: int) -> Event:
    event = c.get(handle, Event)
    if event.captured and not event.captured[0].is_over:
        event.captured[0].invalidated = True
    require(not event.captured, "CAPTURED_EVENT")
    c.usable(event.context)
    return event


def _is_reached(c: Caller, event: Event) -> bool:
    if event.counts is not None:
        if event.counts[REACHED] < event.counts[RECORDED]:
            return False
    elif event.record and not event.record.point.reached:
        return False
    if event.record and event.record.point.reached:
        c.has_seen(event.record.point.steps)
    return True


@entry("cuEventQuery cudaEventQuery")
def query(c: Caller, handle: int) -> None:
    require(_is_reached(c, event := _uncaptured(c, handle)), "NOT_READY")
    c.usable(event.context)


@entry("cuEventSynchronize cudaEventSynchronize")
def synchronise(c: Caller, handle: int) -> None:
    event = _uncaptured(c, handle)
    if event.counts is None:
        c.wait(event.context, [event.record.point] if event.record else [])
    else:
        WaitEvent(event).submit(waiter := Stream(c.driver.open(event.context).streams, False))
        waiter.close()
        c.wait(event.context, [waiter.end])
    c.usable(event.context)


@entry("cuEventElapsedTime cuEventElapsedTime_v2 cudaEventElapsedTime cudaEventElapsedTime_v2")
def elapsed(c: Caller, milliseconds: Pointer, start: int, end: int) -> None:
    first, second = _uncaptured(c, start), _uncaptured(c, end)
    require(first.record and second.record, "INVALID_HANDLE")
    require(not (first.flags | second.flags) & NO_TIMING, "INVALID_HANDLE")
    require(_is_reached(c, first) and _is_reached(c, second), "NOT_READY")
    assert first.record and second.record
    milliseconds.set(1000 * (second.record.time - first.record.time))
