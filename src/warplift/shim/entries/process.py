"""Initialisation, versions, errors, and finding functions by name."""

import os
import re
from functools import cache

from warplift.shim.caller import Caller
from warplift.shim.headers import api, names
from warplift.shim.link import Pointer
from warplift.shim.native.protocol import STUB_BYTES
from warplift.shim.registry import mapped_file
from warplift.shim.status import CudaError, require
from warplift.shim.table import entry

_PER_THREAD = 2  # among the flags of a search by name
_FOUND, _UNKNOWN, _TOO_NEW = range(3)
# They ask for the private tables, and do as well without.
_COMPILERS = re.compile(r"libnv(rtc|JitLink|vm|fatbin)\b")
# Programs and their tests look for these words. The others are made from the names.
_DESCRIPTIONS = {
    0: "no error",
    1: "invalid argument",
    2: "out of memory",
    3: "initialization error",
    9: "invalid configuration argument",
    13: "invalid device symbol",
    100: "no CUDA-capable device is detected",
    101: "invalid device ordinal",
    201: "invalid device context",
    209: "no kernel image is available for execution on the device",
    400: "invalid resource handle",
    500: "named symbol not found",
    600: "device not ready",
    700: "an illegal memory access was encountered",
    701: "too many resources requested for launch",
    710: "device-side assert triggered",
    719: "unspecified launch failure",
    720: "too many blocks in cooperative launch",
    800: "operation not permitted",
    801: "operation not supported",
    900: "operation not permitted when stream is capturing",
    999: "unknown error",
}


@entry("cuInit", early=True)
def initialise(c: Caller, flags: int) -> None:
    require(not flags)
    if not c.driver.is_initialised:
        c.driver.initialise(c.link)


@entry("cuDriverGetVersion cudaDriverGetVersion", early=True)
def driver_version(c: Caller, version: Pointer) -> None:
    version.set(api("driver").version)


@entry("cudaRuntimeGetVersion", early=True)
def runtime_version(c: Caller, version: Pointer) -> None:
    version.set(c.declared.api.version)


@entry("cuProfilerStart cuProfilerStop cudaProfilerStart cudaProfilerStop")
def mark_profile(c: Caller) -> None:
    """As with CUDA when no profiler is attached, they do nothing."""


@entry("cudaGetLastError cudaPeekAtLastError", early=True)
def sticky_error(c: Caller) -> None:
    """The client keeps each thread's last error, and asks only if there may be a sticky one."""
    c.driver.note_refusal(c, False)
    c.usable(c.stack[-1] if c.stack else c.driver.primary)


def _error_name(c: Caller, code: int) -> str | None:
    if not c.is_runtime:
        return names("CUresult", "").get(code)
    return next((k for k, v in c.declared.api.enums["cudaError"].items() if v == code), None)


def _description(c: Caller, code: int) -> str | None:
    if (name := _error_name(c, code)) is None:
        return None
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z][a-z]+", re.sub("^(CUDA_ERROR|cudaError)", "", name))
    return _DESCRIPTIONS.get(code, " ".join(words).lower())


@entry("cuGetErrorName cuGetErrorString", early=True)
def driver_error_text(c: Caller, code: int, result: Pointer) -> None:
    text = (_error_name if c.declared.name.endswith("Name") else _description)(c, code)
    result.set(c.text(text) if text else 0)
    require(text)


@entry("cudaGetErrorName cudaGetErrorString", early=True)
def runtime_error_text(c: Caller, code: int) -> int:
    text = (_error_name if c.declared.name.endswith("Name") else _description)(c, code)
    return c.text(text or "unrecognized error code")


@cache
def _stub_offsets() -> dict[str, int]:
    return {symbol: STUB_BYTES * number for number, symbol in enumerate(api("driver").symbols)}


def _find(c: Caller, name: Pointer, result: Pointer, version: int, per_thread: bool) -> int:
    """The newest form of a function that a program for that version of CUDA knows."""
    driver, wanted = api("driver"), name.text()
    require(version <= driver.version or version // 1000 == driver.version // 1000)
    tables = [wanted + "_per_thread"] * per_thread + [wanted]
    forms = [[s for since, s in driver.versions.get(key, ()) if since <= version] for key in tables]
    # Graphics has no versions here, and refuses whichever is meant.
    forms.append([wanted] * (driver.signatures.get(wanted, ()) is None))
    if symbol := next((each[-1] for each in forms if each), None):
        result.set(c.driver.program.routines["first_stub"] + _stub_offsets()[symbol])
        return _FOUND
    result.set(0)
    return _TOO_NEW if wanted in driver.versions else _UNKNOWN


@entry("cuGetProcAddress cuGetProcAddress_v2", early=True)
def find_for_driver(
    c: Caller, name: Pointer, result: Pointer, version: int, flags: int, how: Pointer | None = None
) -> None:
    outcome = _find(c, name, result, version, flags == _PER_THREAD)
    if how is None:
        require(outcome == _FOUND, "NOT_FOUND")
    else:
        how.set_if_given(outcome)


@entry("cudaGetDriverEntryPointByVersion", early=True)
def find_for_runtime(
    c: Caller, name: Pointer, result: Pointer, version: int, flags: int, how: Pointer
) -> None:
    per_thread = flags == _PER_THREAD or (not flags and c.declared.per_thread)
    how.set_if_given(_find(c, name, result, version, per_thread))


@entry("cudaGetDriverEntryPoint", early=True)
def find_for_this_runtime(
    c: Caller, name: Pointer, result: Pointer, flags: int, how: Pointer
) -> None:
    find_for_runtime(c, name, result, c.declared.api.version, flags, how)


@entry("cuGetExportTable cudaGetExportTable", early=True)
def refuse_private_table(c: Caller, table: Pointer, key: Pointer) -> None:
    """NVIDIA does not document these tables, so warplift has none. It says who asked."""
    table.set_if_given(0)
    path = mapped_file(c.driver.program.process, c.request[3]) or "the program"
    name = os.path.basename(path)
    if _COMPILERS.match(name):
        raise CudaError("NOT_SUPPORTED")
    if name.startswith("libcudart.so"):
        cure = "It is NVIDIA's own runtime, loaded by its path: have the program load it by name"
    elif re.match(r"libcu[a-zA-Z_]+\.so\.\d|libn(pp|v|ccl)", name):
        cure = (
            "NVIDIA's libraries need NVIDIA's driver, though `warplift.load` can run their kernels"
        )
    else:
        cure = (
            "It has a static copy of the CUDA runtime. Build it with `nvcc -cudart shared`, or with"
            " CMAKE_CUDA_RUNTIME_LIBRARY=Shared"
        )
    c.driver.journal.unsupported(c.declared.name)
    why = f"{path} called {c.declared.name}, a private interface of NVIDIA's driver. {cure}"
    raise CudaError("NOT_SUPPORTED", why=why)
