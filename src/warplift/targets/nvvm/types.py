"""Types and constants, as LLVM writes them for NVPTX."""

from functools import cache

from warplift.ir.types import Type
from warplift.targets.llvm import FLOAT_NAMES, literal

_SPACES = {"global": 1, "shared": 3, "constant": 4, "local": 5}


@cache
def llvm_type(type: Type) -> str:
    if type.kind == "vector":
        return f"<{type.count} x {llvm_type(type.element)}>"
    if type.kind == "pointer":
        return f"ptr addrspace({_SPACES[type.space]})" if type.space in _SPACES else "ptr"
    return FLOAT_NAMES.get(type, type.name)


def llvm_constant(type: Type, bits: int) -> str:
    if type.kind == "pointer":
        return f"inttoptr (i64 {bits} to {llvm_type(type)})" if bits else "null"
    if type.kind != "vector":
        return literal(type, bits)
    element = type.element
    items = [bits >> n * element.bits & element.mask for n in range(type.count)]
    return (
        f"<{', '.join(f'{llvm_type(element)} {llvm_constant(element, item)}' for item in items)}>"
    )
