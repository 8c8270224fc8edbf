"""cuBLASLt's descriptors: records of attributes.

One that is created lives here, behind a handle. One that is initialised lies in the program's own
memory, which may copy it, so the records fit in the room that the header gives them.
"""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from typing import Any

from warplift.shim.blas.call import Call, function
from warplift.shim.headers import api
from warplift.shim.status import CudaError, NotSupported, require

_API = api("cublas13")
_HANDLES = range(1 << 56, 1 << 64)  # no address is among them


class Kind:
    def __init__(self, tag: bytes, enum: str, prefix: str, fields: str, **defaults: int) -> None:
        """The attributes' types and defaults are only in the header's comments."""
        declared = [("tag", ctypes.c_char * 4)]
        for line in fields.strip().splitlines():
            type_name, *names = line.split()
            declared += [(name, _API.type(type_name)) for name in names]
        members = {"_pack_": 1, "_layout_": "ms", "_fields_": declared}
        self.record: Any = type(enum, (ctypes.Structure,), members)
        self.defaults = {"tag": tag, **defaults}
        self.names = {number: name for name, number in _API.enums[enum].items()}
        self.fields = {
            number: field
            for number, name in self.names.items()
            if hasattr(self.record, field := name.removeprefix(prefix).lower())
        }


MATMUL = Kind(
    b"LtMm",
    "cublasLtMatmulDescAttributes_t",
    "CUBLASLT_MATMUL_DESC_",
    """
    i32 compute_type scale_type pointer_mode transa transb transc fill_mode epilogue
    i32 sm_count_target bias_data_type epilogue_aux_data_type batch_invariance_flags
    i32 a_scale_mode b_scale_mode c_scale_mode d_scale_mode d_out_scale_mode epilogue_aux_scale_mode
    i64 bias_batch_stride epilogue_aux_ld epilogue_aux_batch_stride alpha_vector_batch_stride
    ptr bias_pointer epilogue_aux_pointer epilogue_aux_scale_pointer epilogue_aux_amax_pointer
    ptr a_scale_pointer b_scale_pointer c_scale_pointer d_scale_pointer d_out_scale_pointer
    ptr amax_d_pointer
    i8 fast_accum
    """,
    fill_mode=_API.constants["CUBLAS_FILL_MODE_FULL"],
    epilogue=_API.constants["CUBLASLT_EPILOGUE_DEFAULT"],
    batch_invariance_flags=_API.constants["CUBLASLT_BATCH_INVARIANCE_UNSET"],
    bias_data_type=-1,
    epilogue_aux_data_type=-1,
)
LAYOUT = Kind(
    b"LtLa",
    "cublasLtMatrixLayoutAttribute_t",
    "CUBLASLT_MATRIX_LAYOUT_",
    """
    i32 type order batch_count batch_mode
    i64 rows cols ld strided_batch_offset plane_offset
    """,
    batch_count=1,
)
PREFERENCE = Kind(
    b"LtPr",
    "cublasLtMatmulPreferenceAttributes_t",
    "CUBLASLT_MATMUL_PREF_",
    """
    u32 search_mode reduction_scheme_mask a_equals_b
    u32 min_alignment_a_bytes min_alignment_b_bytes min_alignment_c_bytes min_alignment_d_bytes
    u64 max_workspace_bytes impl_mask
    f32 max_waves_count
    """,
    reduction_scheme_mask=_API.constants["CUBLASLT_REDUCTION_SCHEME_MASK"],
    impl_mask=-1,
    **{f"min_alignment_{name}_bytes": 256 for name in "abcd"},
)
TRANSFORM = Kind(
    b"LtTr",
    "cublasLtMatrixTransformDescAttributes_t",
    "CUBLASLT_MATRIX_TRANSFORM_DESC_",
    "i32 scale_type pointer_mode transa transb",
)
ALGORITHM = Kind(
    b"LtAl",
    "cublasLtMatmulAlgoConfigAttributes_t",
    "CUBLASLT_ALGO_CONFIG_",
    """
    i32 id tile_id splitk_num reduction_scheme cta_swizzling custom_option stages_id
    u16 inner_shape_id cluster_shape_id
    """,
    splitk_num=1,
)
_KINDS = {
    "LtMatmulDesc": MATMUL,
    "LtMatrixLayout": LAYOUT,
    "LtMatmulPreference": PREFERENCE,
    "LtMatrixTransformDesc": TRANSFORM,
}
_CONFIGURED = {**_KINDS, "LtMatmulAlgoConfig": ALGORITHM}
_FIELDS = {"computetype": "compute_type", "scaletype": "scale_type"}  # where parameters differ


@dataclass(eq=False)
class _Created:
    record: Any
    handle: int = 0


def record_of(call: Call, name: str, kind: Kind) -> Any:
    """That which a parameter stands for. It may change once the call is over."""
    address, found = call.arguments[name], None
    if created := call.caller.handles.find(address, _Created):
        found = created.record
    elif address and address not in _HANDLES:
        found = kind.record.from_buffer_copy(
            call.caller.link.read(address, ctypes.sizeof(kind.record))
        )
    is_known = isinstance(found, kind.record) and found.tag == kind.defaults["tag"]
    call.require(is_known, f"{name} has not been created or initialised")
    return found


def _subject(call: Call, ending: str) -> tuple[str, Kind]:
    """The descriptor is the first parameter."""
    return next(iter(call.arguments)), _CONFIGURED[call.function.routine.removesuffix(ending)]


def _fresh(call: Call, kind: Kind) -> Any:
    given = {_FIELDS.get(name, name): value for name, value in call.arguments.items()}
    return kind.record(
        **kind.defaults, **{k: x for k, x in given.items() if hasattr(kind.record, k)}
    )


@function(" ".join(f"{name}Create" for name in _KINDS))
def create(call: Call) -> None:
    name, kind = _subject(call, "Create")
    call.pointer(name).set(call.caller.handles.of(_Created(_fresh(call, kind))))


@function(" ".join(f"{name}Init_internal" for name in _KINDS))
def initialise(call: Call) -> None:
    name, kind = _subject(call, "Init_internal")
    require(call.arguments[name])
    require(call.size >= ctypes.sizeof(kind.record), "OUT_OF_MEMORY")
    call.caller.link.write(call.arguments[name], bytes(_fresh(call, kind)))


@function(" ".join(f"{name}Destroy" for name in _KINDS))
def destroy(call: Call) -> None:
    """Like `free`, it takes a null pointer."""
    if handle := call.arguments[_subject(call, "Destroy")[0]]:
        call.caller.handles.drop(call.caller.get(handle, _Created, "INVALID_VALUE"))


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
    record, field, link = record_of(call, name, kind), _field(call, kind), call.caller.link
    _check_buffer(call, kind, field.size)
    data = link.read(call.buf, field.size)
    if call.arguments[name] in _HANDLES:
        ctypes.memmove(ctypes.addressof(record) + field.offset, data, field.size)
    else:
        link.write(call.arguments[name] + field.offset, data)


@function(" ".join(f"{name}GetAttribute" for name in _CONFIGURED))
def get_attribute(call: Call) -> None:
    """With a size of 0, it only tells the size."""
    name, kind = _subject(call, "GetAttribute")
    record, field = record_of(call, name, kind), _field(call, kind)
    if call.sizeinbytes or not call.sizewritten:
        _check_buffer(call, kind, field.size)
        call.caller.link.write(call.buf, bytes(record)[field.offset :][: field.size])
    call.pointer("sizewritten").set_if_given(field.size)
