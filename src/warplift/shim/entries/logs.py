"""The error log's callbacks, through which a program can add the reason to its own messages."""

from warplift.shim.caller import Caller
from warplift.shim.link import Pointer
from warplift.shim.objects import LogCallback
from warplift.shim.status import require
from warplift.shim.table import entry


@entry("cuLogsRegisterCallback cudaLogsRegisterCallback", early=True)
def register(c: Caller, function: int, data: int, handle: Pointer) -> None:
    require(function)
    c.driver.log_callbacks.append(callback := LogCallback(function, data))
    handle.set_if_given(c.handles.of(callback))


@entry("cuLogsUnregisterCallback cudaLogsUnregisterCallback", early=True)
def unregister(c: Caller, handle: int) -> None:
    c.driver.log_callbacks.remove(callback := c.get(handle, LogCallback, "INVALID_VALUE"))
    c.handles.drop(callback)
