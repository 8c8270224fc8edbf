"""What this CPU can do, and compiling LLVM IR for it."""

import ctypes
import weakref
from collections.abc import Callable
from functools import cache
from itertools import takewhile
from typing import Any

from warplift import forks
from warplift.cache import Key, read, remember
from warplift.errors import UnsupportedError
from warplift.targets.backend import Host, binding, compile_for_cpu, compile_quickly, target_machine
from warplift.targets.isolation import compile_isolated

_TELLING = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU ")
_SOURCE_FILES = tuple(f"targets/{name}.py" for name in ("backend", "errata", "outlining"))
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


def has_fast_gathers(host: Host) -> bool:
    """Intel's cores from Golden Cove on. Microcode has slowed the earlier ones', as AMD's are."""
    return "+avxvnni" in host.features.split(",") and not host.name.startswith("znver")


@cache
def processor() -> str:
    """Tells this CPU from other kinds, as `host` does, but without loading LLVM."""
    with open("/proc/cpuinfo", errors="replace") as lines:
        first = takewhile(str.strip, lines)
        return "".join(line for line in first if line.startswith(_TELLING))


def object_code(text: str) -> bytes:
    return _compiled(compile_for_cpu, text)


def quick_code(text: str) -> bytes:
    return _compiled(compile_quickly, text)


def cached_object_code(text: str) -> bytes | None:
    return read(_key(compile_for_cpu, text), _SOURCE_FILES)


def _compiled(how: Callable[[str, Host], bytes], text: str) -> bytes:
    return remember(_key(how, text), lambda: compile_isolated(how, text, host()), _SOURCE_FILES)


def _key(how: Callable[[str, Host], bytes], text: str) -> Key:
    return how.__name__, host(), binding().llvm_version_info, text


class MachineCode:
    """`run(launch, worker)` takes blocks from the launch until none is left, or one faults."""

    def __init__(self, code: bytes, address: int = 0) -> None:
        """With the `address` of its entry, the code is in memory already."""
        self.object, self.address = code, address or self._load(code)
        signature = ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p
        self.run = ctypes.CFUNCTYPE(*signature)(self.address)
        self.run_briefly = ctypes.PYFUNCTYPE(*signature)(self.address)  # it keeps Python's lock

    def _load(self, code: bytes) -> int:
        with _LLVM_LOCK:
            llvm = binding()
            # llvmlite's own memory manager keeps the sections close, as quick code needs.
            empty, machine = llvm.parse_assembly(""), target_machine(host())
            engine = llvm.create_mcjit_compiler(empty, machine, use_lmm=True)
            weakref.finalize(self, _unload, engine).atexit = False  # a thread may still run it
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            return int(engine.get_function_address("run_blocks"))


def _unload(engine: Any) -> None:
    with _LLVM_LOCK:
        engine.close()
