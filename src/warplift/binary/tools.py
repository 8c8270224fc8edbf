"""Runs nvdisasm, which may crash, hang or grow without end on a damaged cubin."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from warplift.errors import InputError, UnsupportedError

TOOL_VARIABLE, TIMEOUT_VARIABLE = "WARPLIFT_NVDISASM", "WARPLIFT_NVDISASM_TIMEOUT"
# Each is over ten times what nvdisasm takes.
_START_SECONDS, _BYTES_PER_SECOND = 15, 50_000
_START_MEMORY, _MEMORY_PER_BYTE = 4 << 30, 1000
_chores: ContextVar[tuple[Callable[[], object], ...]] = ContextVar("chores", default=())


@contextmanager
def meanwhile(chore: Callable[[], object]) -> Iterator[None]:
    """Within this context, the thread does the chore whenever it has just started nvdisasm.

    That takes half a second to list anything, which is time enough to load what comes next.
    """
    token = _chores.set((*_chores.get(), chore))
    try:
        yield
    finally:
        _chores.reset(token)


def find_tool(name: str) -> str | None:
    """The path of one of CUDA's programs: from NVIDIA's wheel, else from PATH."""
    # Not by importing `nvidia`: one of its wheels makes it a plain package, which hides the rest.
    folders = [os.path.join(root, "nvidia", "cu13", "bin") for root in sys.path if root]
    return shutil.which(name, path=os.pathsep.join(folders + os.get_exec_path()))


def find_nvdisasm() -> str:
    """The path of the nvdisasm that the user names, or else of the installed one."""
    if named := os.environ.get(TOOL_VARIABLE):
        if not (found := shutil.which(os.path.expanduser(named))):
            raise InputError(f"{named}, which is named as nvdisasm, is not a program")
        return found
    if not (found := find_tool("nvdisasm")):
        raise UnsupportedError("nvdisasm is missing: pip install nvidia-cuda-nvdisasm")
    return found


def nvdisasm(name: str, cubin: bytes, *flags: str) -> str:
    """Disassembles a cubin. A failure is reported as damage to the cubin."""
    return _run([find_nvdisasm(), *flags], name, cubin).decode(errors="replace")


def _run(command: list[str], name: str, cubin: bytes) -> bytes:
    seconds = _timeout(len(cubin))
    with open(os.memfd_create("cubin"), "wb") as file:
        file.write(cubin)
        file.flush()
        with _start(command, file.fileno()) as tool:
            memory = _START_MEMORY + _MEMORY_PER_BYTE * len(cubin)
            for limit, most in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_AS, memory)):
                with suppress(OSError, ValueError):  # it has ended, or has a lower limit already
                    resource.prlimit(tool.pid, limit, (most, most))
            try:
                for chore in _chores.get():
                    chore()
                output, errors = tool.communicate(timeout=seconds)
            except subprocess.TimeoutExpired:
                raise InputError(
                    f"{name}: nvdisasm did not finish in {seconds:.0f} s, so the cubin may be"
                    f" damaged; {TIMEOUT_VARIABLE} sets the limit"
                ) from None
            finally:
                tool.kill()
    if tool.returncode < 0:
        reason = signal.strsignal(-tool.returncode)
        raise InputError(f"{name}: nvdisasm crashed ({reason}), so the cubin may be damaged")
    if tool.returncode:
        lines = errors.decode(errors="replace").strip().splitlines() or ["it gives no reason"]
        raise InputError(f"{name}: nvdisasm cannot read it: {lines[-1].split(' : ')[-1].strip()}")
    return output


def _start(command: list[str], descriptor: int) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            [*command, f"/proc/self/fd/{descriptor}"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=[descriptor],
        )
    except OSError as error:
        raise InputError(f"cannot run {command[0]}: {error.strerror}") from None


def _timeout(size: int) -> float:
    if not (text := os.environ.get(TIMEOUT_VARIABLE)):
        return _START_SECONDS + size / _BYTES_PER_SECOND
    if not (text.isascii() and text.isdigit() and 0 < int(text) <= 1_000_000):
        raise InputError(f"{TIMEOUT_VARIABLE} is {text!r}; write a whole number of seconds")
    return int(text)
