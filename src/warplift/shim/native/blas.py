"""The entries of the cuBLAS functions that `blas.ll` answers, and the tables that it reads."""

import ctypes
from pathlib import Path
from string import Template

from warplift.shim.headers import BlasApi, api
from warplift.shim.native.blas_records import (
    DESCRIPTORS,
    SESSION_TAG,
    SESSION_WORDS,
    WORKSPACE_ALIGNMENT,
    Kind,
)

_MOST_GIVEN, _MOST_ATTRIBUTES, _MOST_BYTES = 4, 64, 256
_WORD, _INT = -1, 0xFFFF_FFFF
# Each one's setting, the bits that are its argument, its largest usual value, and bits never set.
_SETTERS = {
    "cublasSetStream_v2": ("Stream", _WORD, _WORD, 0),
    "cublasSetWorkspace_v2": ("Workspace", _WORD, _WORD, WORKSPACE_ALIGNMENT - 1),
    "cublasSetPointerMode_v2": ("PointerMode", _INT, 1, 0),
    "cublasSetMathMode": ("MathMode", _INT, 19, 0b1100),
}
_ROUTINES = {
    "Create": "create_descriptor",
    "Destroy": "destroy_descriptor",
    "SetAttribute": "set_attribute",
}
# By symbol: the routine that answers it, and what that takes after the call's arguments.
SHORTCUTS = {
    f"cublas{name}{ending}": (routine, f"ptr @{name}")
    for name in DESCRIPTORS
    for ending, routine in _ROUTINES.items()
} | {
    symbol: ("change_setting", ", ".join(f"i64 {x}" for x in (SESSION_WORDS[name], *limits)))
    for symbol, (name, *limits) in _SETTERS.items()
}
_ENTRY = """
define i64 @warplift_{symbol}(ptr nest %stub, ${{WORDS}}) nounwind {{
${{GATHER}}
  %is_done = call i1 @{routine}(ptr %at0, {more})
  br i1 %is_done, label %done, label %ask
done:
  ret i64 0
ask:
  %result = call i64 @forward(ptr %stub, ptr null, ptr %caller, ptr %request)
  ret i64 %result
}}
"""


def text() -> str:
    """It has the same blanks as `client.ll`."""
    routines = Template(Path(__file__).with_name("blas.ll").read_text(encoding="utf-8")).substitute(
        MOST_GIVEN=_MOST_GIVEN,
        MOST_ATTRIBUTES=_MOST_ATTRIBUTES,
        MOST_BYTES=_MOST_BYTES,
        SESSION_TAG=SESSION_TAG,
    )
    entries = (_ENTRY.format(symbol=x, routine=y, more=z) for x, (y, z) in SHORTCUTS.items())
    return "".join([routines, *(_table(*each) for each in DESCRIPTORS.items()), *entries])


def _table(name: str, kind: Kind) -> str:
    declared = api("cublas13")
    assert isinstance(declared, BlasApi)
    given = [kind.field_for(x) for x in declared.parameter_names[f"cublas{name}Create"].split()[1:]]
    fields = [*given, *[None] * (_MOST_GIVEN - len(given))]
    fields += map(kind.fields.get, range(_MOST_ATTRIBUTES))
    data = ctypes.sizeof(kind.record).to_bytes(8, "little")
    for each in (field and getattr(kind.record, field) for field in fields):
        data += bytes([each.offset, each.size] if each else 2)
    data += bytes(kind.record(**kind.defaults)).ljust(_MOST_BYTES, b"\0")
    escaped = "".join(f"\\{byte:02X}" for byte in data)
    return f'@{name} = internal constant [{len(data)} x i8] c"{escaped}", align 8\n'
