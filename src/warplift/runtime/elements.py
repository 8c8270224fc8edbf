"""Detects an array argument whose dtype cannot be the element type that the kernel works on."""

from typing import Any

import numpy as np

from warplift.analysis.accesses import moved_type
from warplift.analysis.parameter_uses import ParameterUses, Role, Use, byte_strides
from warplift.ir.core import Slot, Value
from warplift.ir.types import BF16, F16, F32, F64, INTEGERS, Type
from warplift.runtime.dlpack import BFLOAT16
from warplift.runtime.signatures import Declared, Form

FLOATS = {type.size: type for type in (F16, F32, F64)}


def element_of(dtype: np.dtype[Any]) -> Type | None:
    """The IR's type for a dtype, or None if it is no number, such as a record."""
    if dtype.kind == "V":
        return BF16 if dtype == BFLOAT16 or dtype.name == "bfloat16" else None
    if dtype.kind in "fc":
        return FLOATS.get(dtype.itemsize // (2 if dtype.kind == "c" else 1))
    return INTEGERS.get(8 * dtype.itemsize) if dtype.kind in "iub" else None


def other_element(
    dtype: np.dtype[Any], pointer: Value, slot: Slot, declared: Declared, usage: ParameterUses
) -> Type | None:
    """The element type that the kernel uses, if that is certain and conflicts with `dtype`.

    Bytes, unsigned integers and records may hold anything.
    """
    given = element_of(dtype)
    if given is None or given.size == 1 or dtype.kind == "u":
        return None
    stated = declared.type if declared.form is Form.POINTER else None
    recovered = next(iter(slot.pointees), None)
    if any(type and _holds(given, type) for type in (stated, recovered)):
        return None
    uses = _uses(usage, pointer)
    accesses = usage.accesses(pointer)
    sizes = {use.type.size for use in uses}
    moved = {moved_type(access).element for access in accesses}
    shown = {r.type for r in uses} | {type for type in moved if type.size not in sizes}
    if not accesses or any(_holds(given, type) for type in shown):
        return None
    if stated or len(sizes) > 1:
        return stated
    strides = set(byte_strides(accesses))
    for role, type in uses:
        is_checksum = role is Role.SUM and given.kind == "float"
        # The high half of a float also reads as a bf16, and each half of a long as an int.
        may_be_part = type.size < given.size and (type.kind == "int" or type is BF16)
        if type.size > 1 and not is_checksum and (not may_be_part or type.size in strides):
            return type
    is_confirmed = recovered and recovered.kind == "float" and recovered.size in strides
    return recovered if is_confirmed else None


def _uses(usage: ParameterUses, pointer: Value) -> list[Use]:
    """The uses of the elements that show a type. Integer ops on floats only edit their bits."""
    uses = usage.of_elements(pointer)
    floats = {use.type.size for use in uses if use.role is Role.FLOAT}
    telling = [
        use
        for use in uses
        if use.role is Role.FLOAT or (use.role is not Role.BITS and use.type.size not in floats)
    ]
    return sorted(telling, key=lambda use: (use.role.value, use.type.name))


def _holds(given: Type, wanted: Type) -> bool:
    if given.kind == wanted.kind == "float":
        return given is wanted
    is_pair = given.kind == "int" and wanted.kind == "float" and (given.size, wanted.size) == (4, 2)
    return given.size == wanted.size or is_pair
