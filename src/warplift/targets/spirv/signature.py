"""A SPIR-V kernel's parameters in the IR's terms, so that a launch binds them as any others."""

from warplift.errors import UnsupportedError
from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.core import Field, Function, Module, Slot
from warplift.ir.types import F16, F32, F64, GLOBAL, INTEGERS, PARAM, SHARED, Type
from warplift.spirv.enums import StorageClass
from warplift.spirv.kernels import DataType, EntryPoint

UNTYPED = "warplift.untyped"  # names a lifted parameter of which only the size is known

_FLOATS = {type.size: type for type in (F16, F32, F64)}
_POINTERS = {
    StorageClass.CrossWorkgroup: GLOBAL,
    StorageClass.UniformConstant: GLOBAL,
    StorageClass.Workgroup: SHARED,
}


class Signature:
    """`module` has a kernel with the same parameters and shape of block, which does nothing."""

    def __init__(self, entry: EntryPoint) -> None:
        self.entry, kernel, end = entry, Function(entry.name), 0
        self.module = Module([kernel], block=entry.local_size)
        Builder(kernel.add_block()).end(ops.EXIT)
        for number, (declared, name) in enumerate(zip(entry.parameters, entry.parameter_names), 1):
            if declared.storage is StorageClass.Function and declared.element:  # it goes by value
                declared = declared.element
            slot = Slot(end + -end % declared.align, declared.size)
            if scalar := _field(declared):
                slot.known, slot.pointees = name != UNTYPED, scalar.pointees
            elif declared.size and declared.kind in ("vector", "array", "struct"):
                slot.fields = _fields(declared)
            else:
                raise UnsupportedError(
                    f"parameter {number} of {entry.name} is of a type that no launch can pass:"
                    f" {declared.kind}"
                )
            kernel.add_argument(scalar.type if scalar else PARAM, slot)
            end = slot.offset + slot.size


def _number(declared: DataType | None) -> Type | None:
    if declared and declared.kind == "int":
        return INTEGERS.get(8 * declared.size)
    return _FLOATS.get(declared.size) if declared and declared.kind == "float" else None


def _field(declared: DataType) -> Field | None:
    if declared.storage is None or declared.storage not in _POINTERS:
        return Field(number) if (number := _number(declared)) else None
    element = declared.element
    while element and element.kind in ("vector", "array"):
        element = element.element
    return Field(_POINTERS[declared.storage], tuple(filter(None, [_number(element)])))


def _fields(declared: DataType) -> dict[int, Field]:
    """A lifted kernel's struct is only an array of bytes, which says nothing of its fields."""
    if declared.kind == "struct" and all(scalar.size == 1 for _, scalar in declared.scalars):
        return {}
    fields = ((offset, _field(scalar)) for offset, scalar in declared.scalars)
    return {offset: field or Field(GLOBAL) for offset, field in fields}
