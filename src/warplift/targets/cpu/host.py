"""What this CPU can do, and compiling LLVM IR for it."""

import ctypes
import weakref
from functools import cache
from itertools import takewhile
from typing import Any

from warplift import forks
from warplift.cache import remember
from warplift.errors import UnsupportedError
from warplift.targets.backend import Host, binding, compile_for_cpu, target_machine
from warplift.targets.isolation import compile_isolated

_TELLING = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU ")
_SOURCE_FILES = ("targets/backend.py", "targets/errata.py")  # all that turns text into code
_LLVM_LOCK = forks.lock()  # round every call, since a fork must not find llvmlite's own lock held


@cache
def host() -> Host:
    with _LLVM_LOCK:
        llvm = binding()
        triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features()
        found = Host(triple, llvm.get_host_cpu_name(), features.flatten())
    # Without these LLVM would call library routines that a JIT does not have.
    modern_x86 = found.family == "x86_64" and all(map(features.get, ("avx2", "fma", "f16c")))
    if not modern_x86 and found.family != "aarch64":
        raise UnsupportedError("running kernels needs AArch64, or x86-64 with AVX2, FMA and F16C")
    return found


@cache
def processor() -> str:
    """Tells this CPU from other kinds, as `host` does, but without loading LLVM."""
    with open("/proc/cpuinfo", errors="replace") as lines:
        first = takewhile(str.strip, lines)
        return "".join(line for line in first if line.startswith(_TELLING))


def object_code(text: str) -> bytes:
    key = ("cpu", host(), binding().llvm_version_info, text)
    return remember(key, lambda: compile_isolated(compile_for_cpu, text, host()), _SOURCE_FILES)


class MachineCode:
    """`run(launch, worker)` takes blocks from the launch until none is left, or one faults."""

    def __init__(self, code: bytes, address: int = 0) -> None:
        """With the `address` of its entry, the code is in memory already."""
        self.object, address = code, address or self._load(code)
        signature = ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p
        self.run = ctypes.CFUNCTYPE(*signature)(address)
        self.run_briefly = ctypes.PYFUNCTYPE(*signature)(address)  # it keeps Python's lock

    def _load(self, code: bytes) -> int:
        with _LLVM_LOCK:
            llvm = binding()
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine(host()))
            weakref.finalize(self, _unload, engine).atexit = False  # a thread may still run it
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            return int(engine.get_function_address("run_blocks"))


def _unload(engine: Any) -> None:
    with _LLVM_LOCK:
        engine.close()
