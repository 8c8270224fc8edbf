"""The records that cuBLAS's handles and cuBLASLt's descriptors point to.

A descriptor lies in the program's own memory, and fits in the room that the header gives it. A
handle's words lie in the arena. Each starts with a tag, and `blas.ll` fills them in too.
"""

from __future__ import annotations

import ctypes
from typing import Any

from warplift.shim.headers import api

_API = api("cublas13")
_WORDS, _COUNTS = range(1 << 64), range(1 << 31)

WORKSPACE_ALIGNMENT = 256
# The values that each may have. Only the first two change what a routine does.
SETTINGS = {
    "Stream": _WORDS,
    "PointerMode": range(2),
    "Workspace": _WORDS[::WORKSPACE_ALIGNMENT],
    "MathMode": [mode | flags for mode in range(5) for flags in (0, 8, 16, 24)],
    "AtomicsMode": range(2),
    "SmCountTarget": _COUNTS,
    "EmulationStrategy": range(3),
    "FixedPointEmulationMantissaControl": range(2),
    "FixedPointEmulationMaxMantissaBitCount": _COUNTS,
    "FixedPointEmulationMantissaBitOffset": range(-1 << 31, 1 << 31),
}
SESSION_TAG = int.from_bytes(b"Blas", "little")
SESSION_WORDS = {name: index for index, name in enumerate(["tag", "handle", *SETTINGS])}


class Kind:
    def __init__(self, tag: bytes, enum: str, prefix: str, fields: str, **defaults: int) -> None:
        """The attributes' types and defaults are only in the header's comments."""
        declared = [("tag", ctypes.c_char * 4)]
        for line in fields.strip().splitlines():
            type_name, *names = line.split()
            declared += [(name, _API.type(type_name)) for name in names]
        members = {"_pack_": 1, "_layout_": "ms", "_fields_": declared}
        self.record: Any = type(enum, (ctypes.Structure,), members)
        self.tag, self.defaults = tag, {"tag": tag, **defaults}
        self.names = {number: name for name, number in _API.enums[enum].items()}
        self.fields = {
            number: field
            for number, name in self.names.items()
            if hasattr(self.record, field := name.removeprefix(prefix).lower())
        }

    def field_for(self, parameter: str) -> str | None:
        """That which a parameter of its `Create` function sets."""
        return next((x for x in self.fields.values() if x.replace("_", "") == parameter), None)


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
DESCRIPTORS = {
    "LtMatmulDesc": MATMUL,
    "LtMatrixLayout": LAYOUT,
    "LtMatmulPreference": PREFERENCE,
    "LtMatrixTransformDesc": TRANSFORM,
}
