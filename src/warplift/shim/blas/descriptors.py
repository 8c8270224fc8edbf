"""cuBLASLt's descriptors. `native/blas.ll` answers the calls that make and change them."""

from __future__ import annotations

import ctypes
from typing import Any

from warplift.shim.blas.call import Call, function
from warplift.shim.native.blas_records import ALGORITHM, DESCRIPTORS, Kind
from warplift.shim.status import CudaError, NotSupported, require

_CONFIGURED = {**DESCRIPTORS, "LtMatmulAlgoConfig": ALGORITHM}


def records_of(call: Call, **kinds: Kind) -> dict[str, Any]:
    """Copies of what the parameters point to, from one exchange with the program."""
    for name in kinds:
        call.require(call.arguments[name], f"{name} is null")
    spans = [(call.arguments[name], ctypes.sizeof(kind.record)) for name, kind in kinds.items()]
    found = {}
    for (name, kind), data in zip(kinds.items(), call.caller.link.read_all(spans)):
        call.require(data.startswith(kind.tag), f"{name} has not been created or initialised")
        found[name] = kind.record.from_buffer_copy(data)
    return found


def _subject(call: Call, ending: str) -> tuple[str, Kind]:
    """The descriptor is the first parameter."""
    return next(iter(call.arguments)), _CONFIGURED[call.function.routine.removesuffix(ending)]


@function(" ".join(f"{name}Create" for name in DESCRIPTORS))
def fail_to_create(call: Call) -> None:
    require(call.arguments[_subject(call, "Create")[0]])
    raise CudaError("OUT_OF_MEMORY")


@function(" ".join(f"{name}Destroy" for name in DESCRIPTORS))
def fail_to_destroy(call: Call) -> None:
    """Like `free`, it takes a null pointer."""
    name, _ = _subject(call, "Destroy")
    call.require(not call.arguments[name], f"{name} has not been created")


@function(" ".join(f"{name}Init_internal" for name in DESCRIPTORS))
def initialise(call: Call) -> None:
    name, kind = _subject(call, "Init_internal")
    require(call.arguments[name])
    require(call.size >= ctypes.sizeof(kind.record), "OUT_OF_MEMORY")
    given = {field: x for key, x in call.arguments.items() if (field := kind.field_for(key))}
    call.caller.link.write(call.arguments[name], bytes(kind.record(**kind.defaults, **given)))


def _field(call: Call, kind: Kind) -> Any:
    if call.attr in kind.fields:
        return getattr(kind.record, kind.fields[call.attr])
    if call.attr in kind.names:
        raise NotSupported(kind.names[call.attr])
    raise CudaError(why=f"{call.function.symbol}: there is no attribute {call.attr}")


def _check_buffer(call: Call, kind: Kind, size: int) -> None:
    if not call.buf or call.sizeinbytes != size:
        call.require(False, f"{kind.names[call.attr]} needs a buffer of {size} bytes")


@function(" ".join(f"{name}SetAttribute" for name in _CONFIGURED))
def set_attribute(call: Call) -> None:
    name, kind = _subject(call, "SetAttribute")
    records_of(call, **{name: kind})
    field, link = _field(call, kind), call.caller.link
    _check_buffer(call, kind, field.size)
    link.write(call.arguments[name] + field.offset, link.read(call.buf, field.size))


@function(" ".join(f"{name}GetAttribute" for name in _CONFIGURED))
def get_attribute(call: Call) -> None:
    """With a size of 0, it only tells the size."""
    name, kind = _subject(call, "GetAttribute")
    record, field = records_of(call, **{name: kind})[name], _field(call, kind)
    if call.sizeinbytes or not call.sizewritten:
        _check_buffer(call, kind, field.size)
        call.caller.link.write(call.buf, bytes(record)[field.offset :][: field.size])
    call.pointer("sizewritten").set_if_given(field.size)
