"""Makes the libraries from `client.ll` and the headers' names, with no C compiler."""

import ctypes
import errno
import mmap
import signal
import socket
from pathlib import Path
from string import Template

from warplift.shim.headers import APIS, BLAS_APIS, Api, api
from warplift.shim.native import blas, protocol
from warplift.shim.native.linker import SharedLibrary
from warplift.targets.backend import compile_for_library
from warplift.targets.isolation import compile_isolated, stop_idle

_COMPLAINT = "warplift: this process cannot reach its `warplift exec`, so every CUDA call will fail"
_NO_CUPTI = "warplift: CUPTI cannot run here, so a profile shows no kernels; try `exec --report`"
_MAP_NORESERVE = 0x4000
_HINTS = """
    IGNORE ACCESS_POLICY_WINDOW SYNCHRONIZATION_POLICY PROGRAMMATIC_STREAM_SERIALIZATION PRIORITY
    CLUSTER_SCHEDULING_POLICY_PREFERENCE MEM_SYNC_DOMAIN PREFERRED_SHARED_MEMORY_CARVEOUT
"""
# The functions that the client does more for than to pass them on.
NATIVE = {
    "cuLaunchKernel": "launch_driver",
    "cuLaunchKernelEx": "launch_configured",
    "cudaLaunchKernel": "launch_runtime",
    "cudaLaunchKernelExC": "launch_configured",
    "cudaGetDevice": "get_device",
    "cudaGetErrorName": "call_for_text",
    "cudaGetErrorString": "call_for_text",
    "cudaGetLastError": "get_error",
    "cudaPeekAtLastError": "peek_error",
    "cublasGetStatusName": "call_for_text",
    "cublasGetStatusString": "call_for_text",
    "cublasLtGetStatusName": "call_for_text",
    "cublasLtGetStatusString": "call_for_text",
    "__cudaLaunchKernel": "launch_runtime",
    "__cudaInitModule": "call_for_success",
    "__cudaGetKernel": "get_kernel",
    "__cudaPushCallConfiguration": "push_configuration",
    "__cudaPopCallConfiguration": "pop_configuration",
    "__cudaRegisterFatBinary": "register_fatbin",
    "__cudaRegisterFatBinaryEnd": "end_registration",
    "__cudaRegisterFunction": "register_function",
    "__cudaRegisterVar": "register_variable",
    "__cudaRegisterManagedVar": "register_managed",
    "__cudaUnregisterFatBinary": "unregister",
    **{symbol: symbol for symbol in blas.SHORTCUTS},
}


def build_libraries() -> dict[str, bytes]:
    """By file name. The client is in `libcuda`, on which the others depend."""
    client, redirection = (
        compile_isolated(compile_for_library, text, "x86_64-unknown-linux-gnu")
        for text in (_client_text(), _redirection_text())
    )
    stop_idle()
    redirector = SharedLibrary(protocol.REDIRECTOR, ["libdl.so.2", "libc.so.6"], {}, redirection)
    libraries = {protocol.REDIRECTOR: redirector.file(versioned=False)}
    for each in map(api, APIS):
        needed = ["libcuda.so.1"] if each.is_runtime else ["libpthread.so.0", "libc.so.6"]
        code, stubs = b"" if each.is_runtime else client, _stubs(each)
        for name, symbols in each.libraries.items():
            library = SharedLibrary(name, needed, {x: stubs[x] for x in symbols}, code)
            libraries[name] = library.file(versioned=each.is_runtime)
    return libraries


def _redirection_text() -> str:
    names = [name for each in BLAS_APIS for name in api(each).libraries]
    room = max(map(len, names)) + 1
    padded = (name + "\\00" * (room - len(name)) for name in names)
    rows = ", ".join(f'[{room} x i8] c"{each}"' for each in padded)
    text = Path(__file__).with_name("redirection.ll").read_text(encoding="utf-8")
    message = {"NO_CUPTI": _NO_CUPTI, "NO_CUPTI_BYTES": len(_NO_CUPTI) + 1}
    return Template(text).substitute(message, NAMES=rows, COUNT=len(names), NAME_BYTES=room)


def _stubs(declared: Api) -> dict[str, tuple[int, str]]:
    first = APIS.index(declared.name) << 16
    return {
        symbol: (number, "warplift_" + NATIVE.get(declared.declaration(symbol).name, "call"))
        for number, symbol in enumerate(declared.symbols, first)
    }


def _client_text() -> str:
    words = range(protocol.ARGUMENT_WORDS)
    gather = ["%request = alloca %request", "%caller = call ptr @llvm.returnaddress(i32 0)"]
    for n in words:
        gather.append(f"%at{n} = getelementptr %request, ptr %request, i32 0, i32 4, i32 {n}")
        gather.append(f"store i64 %a{n}, ptr %at{n}")
    enums = protocol.Message, protocol.Command, protocol.Registration, protocol.State
    constants: dict[str, object] = {x.name: x.value for e in (*enums, protocol.Control) for x in e}
    codes, driver = api("runtime13").constants, api("driver")
    constants |= {
        "WORDS": ", ".join(f"i64 %a{n}" for n in words),
        "ARGUMENT_WORDS": len(words),
        "GATHER": "\n".join(gather),
        "ROUTINES": ", ".join(f"ptr @{name}" for name in protocol.ROUTINES),
        "ROUTINE_COUNT": len(protocol.ROUTINES),
        "SOCKET_VARIABLE": protocol.ADDRESS_VARIABLE,
        "SOCKET_VARIABLE_BYTES": len(protocol.ADDRESS_VARIABLE) + 1,
        "COMPLAINT": _COMPLAINT,
        "COMPLAINT_BYTES": len(_COMPLAINT) + 1,
        "REQUEST_BYTES": protocol.REQUEST.size,
        "POST_BYTES": protocol.POST.size,
        "MOST_POST_BYTES": protocol.POST.size + protocol.MOST_POSTED_BYTES,
        "MOST_REGISTRATIONS": protocol.MOST_REGISTRATIONS,
        "REGISTRATIONS_BYTES": protocol.MOST_REGISTRATIONS * protocol.REGISTRATION.size,
        "HINTS": sum(1 << driver.constants[f"CU_LAUNCH_ATTRIBUTE_{x}"] for x in _HINTS.split()),
        "ATTRIBUTE_BYTES": ctypes.sizeof(driver.type("CUlaunchAttribute_st")),
        "UNKNOWN": codes["cudaErrorUnknown"],
        "NOT_READY": codes["cudaErrorNotReady"],
        "MISSING_CONFIGURATION": codes["cudaErrorMissingConfiguration"],
        "EINTR": errno.EINTR,
        "EFAULT": errno.EFAULT,
        "SIG_SETMASK": int(signal.SIG_SETMASK),
        "STREAM_CLOEXEC": socket.SOCK_STREAM | socket.SOCK_CLOEXEC,
        "PRIVATE_ANONYMOUS": mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE,
    }
    for name in ("AF_UNIX", "MSG_NOSIGNAL", "SOL_SOCKET", "SO_PEERCRED"):
        constants[name] = int(getattr(socket, name))
    text = Path(__file__).with_name("client.ll").read_text(encoding="utf-8")
    return Template(text + blas.text()).substitute(constants)
