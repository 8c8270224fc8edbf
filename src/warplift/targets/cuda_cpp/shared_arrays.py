"""Splits shared memory into the source's arrays, if every access says which one it is for."""

from warplift.ir import cfg, ops
from warplift.ir.arrays import SharedArray, array_of
from warplift.ir.builder import Builder
from warplift.ir.core import Function, Global, Module, Part, Value
from warplift.ir.types import SHARED, Type


def split_shared_memory(module: Module) -> None:
    """It comes first, since later steps may give an access the location of another."""
    arrays: dict[Value, SharedArray] = {}
    whole = next((each for each in module.globals() if each.space == "shared"), None)
    if whole is None:
        return
    for function in module.functions:
        cfg.sort_blocks(function)
        addresses = {whole.address}
        for value in function.values():
            if value.op is ops.ELEMENT and value.args[0] in addresses:
                addresses.add(value)
        for value in function.values():
            is_access = value.op in ops.GUARDED and value.args[0].type is SHARED
            if is_access and value.args[0] in addresses and (array := array_of(value)):
                arrays[value] = array
            elif is_access or (value not in addresses and not addresses.isdisjoint(value.args)):
                return
            if is_access and not addresses.isdisjoint(value.args[1:]):
                return
    parts = {array.start: _global(array, whole) for array in arrays.values()}
    for function in module.functions if len(parts) > 1 else ():
        _readdress(function, {access: (a.start, parts[a.start]) for access, a in arrays.items()})


def _global(array: SharedArray, whole: Global) -> Global:
    size, align = array.size or 0, min(array.start & -array.start or whole.align, whole.align)
    return Global(array.name, "shared", size, align, parts=(Part(array.name, 0, size),))


def _readdress(function: Function, homes: dict[Value, tuple[int, Global]]) -> None:
    for block in function.blocks:
        b, body, block.body = Builder(block), block.body, []
        for value in body:
            if value in homes:
                (start, variable), steps, b.location = homes[value], [value], value.location
                while steps[-1].args[0].op is ops.ELEMENT:
                    steps.append(steps[-1].args[0])
                address = variable.address
                for step in reversed(steps[1:]):
                    address = b.offset(address, step.args[1], step.attr_as(Type))
                value.args = [b.offset(address, -start), *value.args[1:]]
            block.body.append(value)
