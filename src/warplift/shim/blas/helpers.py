"""What cuBLAS calls its helper functions: handles and their settings, versions, and copies."""

from warplift.shim.blas.call import Call, Session, function
from warplift.shim.entries.copies import TO_DEVICE, TO_HOST, make_copy, perform
from warplift.shim.headers import api
from warplift.shim.native.blas_records import SETTINGS
from warplift.shim.transfers import Box, Size


@function("Create LtCreate")
def create(call: Call) -> None:
    call.start()
    call.pointer("handle").set(Session(call.caller).address)


@function("Destroy LtDestroy")
def destroy(call: Call) -> None:
    """cuBLAS documents that it synchronises the device, and programs rely on that."""
    c, call.session["tag"] = call.caller, 0
    c.handles.drop(call.session)
    if not c.driver.captures:
        c.wait_for_context(c.current())


@function(" ".join(f"Set{name}" for name in SETTINGS))
def change_setting(call: Call) -> None:
    name, (_, (parameter, value), *_) = call.function.routine[3:], call.arguments.items()
    why = "is not aligned" if name == "Workspace" else f"cannot be {value}"
    call.require(value in SETTINGS[name], f"{parameter} {why}")
    call.session[name] = value


@function(" ".join(f"Get{name}" for name in SETTINGS if name != "Workspace"))
def show_setting(call: Call) -> None:
    _, result = call.arguments
    call.pointer(result).set(call.session[call.function.routine[3:]])


@function("GetVersion")
def get_version(call: Call) -> None:
    call.pointer("version").set(version(call))


def version(call: Call) -> int:
    return call.caller.declared.api.version


function("LtGetVersion")(version)


@function("GetProperty LtGetProperty")
def get_property(call: Call) -> None:
    call.require(0 <= call.type < 3, f"{call.type} is no libraryPropertyType")
    call.pointer("value").set(version(call) // 100 ** (2 - call.type) % 100)


@function("GetCudartVersion LtGetCudartVersion")
def runtime_version(call: Call) -> int:
    return api(f"runtime{version(call) // 10000}").version


@function("GetStatusName GetStatusString LtGetStatusName LtGetStatusString")
def describe_status(call: Call) -> int:
    statuses = call.caller.declared.api.enums["cublasStatus_t"]
    text = next((name for name, x in statuses.items() if x == call.status), "<unknown>")
    if call.function.routine.endswith("String"):
        text = text.removeprefix("CUBLAS_STATUS_").replace("_", " ").lower()
    return call.caller.text(text)


@function("SetVector GetVector SetVectorAsync GetVectorAsync")
def copy_vector(call: Call) -> None:
    _copy(call, 1, call.at_least("n", 0), call.at_least("incx", 1), call.at_least("incy", 1))


@function("SetMatrix GetMatrix SetMatrixAsync GetMatrixAsync")
def copy_matrix(call: Call) -> None:
    rows, columns = call.sizes("rows cols")
    _copy(call, rows, columns, *(call.at_least(x, max(rows, 1)) for x in ("lda", "ldb")))


def _copy(call: Call, rows: int, columns: int, source_step: int, target_step: int) -> None:
    call.start()
    item, types = call.at_least("elemsize", 1), call.function.types
    source, target, *_ = (call.arguments[name] for name, type in types.items() if type == "ptr")
    boxes = Box(target, target_step * item), Box(source, source_step * item)
    direction = TO_DEVICE if call.function.routine.startswith("Set") else TO_HOST
    copy = make_copy(call.caller, *boxes, Size(rows * item, columns), direction)
    perform(call.caller, copy, call.arguments.get("stream"))
