"""Reads of the constant banks: the driver's values, parameters, literals and addresses."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable

from warplift.binary.cubin import Symbol
from warplift.frontends.sass.data import USER_BANK, code_address
from warplift.frontends.sass.syntax import Refusal
from warplift.frontends.sass.thread import Thread
from warplift.ir import ops
from warplift.ir.core import ONE, ZERO, Value, const, signed
from warplift.ir.op import Op
from warplift.ir.ops import Approx, Cluster, IntCC, Rounding, Special
from warplift.ir.registers import read_gpu_register
from warplift.ir.types import F32, GENERIC, I32, I64, INTEGERS, PARAM, Type

Reader = Callable[[Thread], Value]  # emits the code for a value that the driver or the GPU gives
_CONSTANT = re.compile(r"\bc\[(0x[0-9a-f]+)\] ?\[(?:(?:U?RZ\+)?(-?0x[0-9a-f]+)\]|U?RZ\]|())")
_RESERVED_BYTES = 0x400  # of each block's shared memory, from sm_80


class NeedsParametersInMemory(Exception):
    """The code takes the address of parameters that all looked like scalars."""


def special(register: Special | Cluster) -> Reader:
    op: Op = ops.CLUSTER if isinstance(register, Cluster) else ops.SPECIAL
    return lambda thread: thread.b.emit(op, I32, attr=register)


def _sizes(start: int, registers: tuple[Special, ...]) -> dict[int, Reader]:
    return {start + 4 * axis: special(register) for axis, register in enumerate(registers)}


def _generic_address(thread: Thread, pointer: Value) -> Value:
    return thread.b.cast(thread.b.cast(pointer, GENERIC), I64)


def _pair(start: int, read: Reader) -> dict[int, Reader]:
    return {start: lambda t: t.b.low(read(t)), start + 4: lambda t: t.b.high(read(t))}


def _stack_top(thread: Thread) -> Value:
    return const(I32, thread.kernel.stack_bytes)


def _local_window(thread: Thread) -> Value:
    return _generic_address(thread, thread.frame())


def shared_window(thread: Thread) -> Value:
    """The generic address of the kernel's first byte of shared memory."""
    return _generic_address(thread, thread.kernel.shared.address)


def _reserved_bytes(thread: Thread) -> Value:
    return const(I32, _RESERVED_BYTES if thread.kernel.cubin.version >= 80 else 0)


def shared_bytes(thread: Thread) -> Value:
    """A block's total shared memory: its own, rounded up, and what the driver reserves."""
    b, unit = thread.b, 128 if thread.kernel.cubin.version >= 80 else 256
    needed = b.add(thread.b.special(Special.DYNAMIC_SMEM_SIZE), thread.kernel.info.shared_bytes)
    return b.add(b.and_(b.add(needed, unit - 1), -unit), _reserved_bytes(thread))


def _variables_window(thread: Thread) -> Value:
    """The generic address of the `__constant__` variables."""
    data = thread.kernel.data
    if USER_BANK not in data.cubin.sections:  # an empty range, which the code may still test for
        return const(I64, 0)
    bank = data.bank_global(data.bank(3, thread.kernel.info.name))
    return _generic_address(thread, bank.address)


def _parameters_window(thread: Thread) -> Value:
    """The generic address of the parameters, through which `__grid_constant__` ones are reached."""
    number = _struct_at(thread, 0)
    address = _generic_address(thread, thread.parameter(number))
    return thread.b.add(address, -thread.kernel.info.parameters[number].offset)


def _bank_window(thread: Thread) -> Value:
    """The generic address of bank 0, by which code before sm_90 reaches the parameters."""
    return thread.b.add(_parameters_window(thread), -thread.kernel.info.parameter_base)


def _parameter_bytes(thread: Thread) -> int:
    return max(map(sum, thread.kernel.info.parameters), default=0)


def _parameters_end(thread: Thread) -> Value:
    return thread.b.add(_parameters_window(thread), _parameter_bytes(thread))


def _bank_size(thread: Thread) -> Value:
    return const(I32, thread.kernel.info.parameter_base + _parameter_bytes(thread))


def _descriptor(_: Thread) -> Value:
    """A memory descriptor: a cache policy that accesses name, but that changes no result."""
    return const(I64, 0)


def _aliases_stay_in_gpu(_: Thread) -> Value:
    """If so, `fence.proxy.alias` takes a narrower fence. The wider one is always right."""
    return ZERO


def _cluster_reciprocal(axis: str) -> Reader:
    """A float just above one over the size: a block's index times it truncates to the quotient."""

    def reciprocal(thread: Thread) -> Value:
        b, size = thread.b, special(Cluster(f"cluster_nctaid.{axis}"))(thread)
        near = b.bits(b.approx(Approx.RCP, b.emit(ops.UITOF, F32, size, attr=Rounding.NEAREST)))
        exact = b.icmp(IntCC.EQ, b.and_(size, b.add(size, -1)), 0)
        return b.select(exact, near, b.add(near, 2))

    return reciprocal


def _cluster_shape(sizes: int, reciprocals: int, counts: int, blocks: int) -> dict[int, Reader]:
    readers = {blocks: special(Cluster.NCTARANK)}
    for index, axis in enumerate("xyz"):
        readers[sizes + 4 * index] = special(Cluster(f"cluster_nctaid.{axis}"))
        readers[reciprocals + 4 * index] = _cluster_reciprocal(axis)
        readers[counts + 4 * index] = special(Cluster(f"nclusterid.{axis}"))
    return readers


def gpu_register(register: str) -> Reader:
    return lambda thread: read_gpu_register(thread.b, register)


def _environment(start: int) -> dict[int, Reader]:
    """The first ten %envreg registers. The driver uses some later ones for itself."""
    return {start + 4 * number: gpu_register(f"envreg{number}") for number in range(10)}


def _is_explicit_cluster(thread: Thread) -> Value:
    return ONE if thread.kernel.module.explicit_cluster else special(Cluster.IS_EXPLICIT)(thread)


def _reserved_scratch(thread: Thread) -> Value:
    """Where cooperative groups keeps the state of tiles wider than a warp.

    Only a GPU's driver reserves room for it, so the kernel gets some after its dynamic bytes.
    """
    b, kernel = thread.b, thread.kernel
    kernel.shared.size = kernel.info.shared_bytes + _RESERVED_BYTES
    end = kernel.cubin.reserved_shared + kernel.info.shared_bytes
    return b.and_(b.add(thread.b.special(Special.DYNAMIC_SMEM_SIZE), end + 15), -16)


# From sm_100 a launch may have clusters of two sizes, and the code picks its facts by SR_CgaSize.
_BY_CLUSTER_SIZE: dict[int, Reader] = {
    **_environment(0x250),
    0x27C: _reserved_scratch,
    **_cluster_shape(0x2A0, 0x2B0, 0x2C0, 0x2CC),
    0x2AC: special(Special.DYNAMIC_SMEM_SIZE),
}
_VARIABLES_WINDOW = {70: 0x50, 80: 0x50, 90: 0xD0, 100: 0x120}
_SINCE_70 = {
    **_sizes(0x0, ops.NTID),
    **_sizes(0xC, ops.NCTAID),
    **_pair(0x20, _local_window),
    0x28: _stack_top,
    0x2C: special(Special.DYNAMIC_SMEM_SIZE),
    **_pair(0x30, gpu_register("gridid")),
    0x10C: special(Special.NSMID),
}
_BEFORE_90 = {
    **_SINCE_70,
    **_pair(0x18, shared_window),
    **_pair(0x40, _bank_window),
    **_pair(_VARIABLES_WINDOW[70], _variables_window),
    **_environment(0x88),
}
# By the first architecture that has each layout.
_DRIVER_BANK: dict[int, dict[int, Reader]] = {
    70: {**_BEFORE_90, 0x114: _bank_size, **_pair(0x120, gpu_register("current_graph_exec"))},
    80: {
        **_BEFORE_90,
        0x114: _reserved_bytes,
        **_pair(0x118, _descriptor),
        0x124: _reserved_scratch,
        0x128: _aliases_stay_in_gpu,
        0x12C: _bank_size,
        **_pair(0x130, gpu_register("current_graph_exec")),
    },
    90: {
        **_SINCE_70,
        **_environment(0x40),
        0x6C: _reserved_scratch,
        **_pair(_VARIABLES_WINDOW[90], _variables_window),
        0x114: _reserved_bytes,
        0x140: _is_explicit_cluster,
        0x18C: _aliases_stay_in_gpu,
        **_pair(0x190, gpu_register("current_graph_exec")),
        **_cluster_shape(0x144, 0x150, 0x15C, 0x188),
        **_pair(0x198, _parameters_window),
        **_pair(0x1A0, _parameters_end),
        **_pair(0x208, _descriptor),
    },
    100: {
        **_sizes(0x360, ops.NTID),
        **_sizes(0x370, ops.NCTAID),
        **_pair(_VARIABLES_WINDOW[100], _variables_window),
        **_pair(0x140, gpu_register("gridid")),
        0x16C: _reserved_bytes,
        0x2D0: special(Special.NSMID),
        0x2D8: _aliases_stay_in_gpu,
        **_pair(0x2E8, gpu_register("current_graph_exec")),
        **_BY_CLUSTER_SIZE,
        **_pair(0x2F8, _local_window),
        **_pair(0x348, _parameters_window),
        **_pair(0x350, _parameters_end),
        **_pair(0x358, _descriptor),
        0x36C: _is_explicit_cluster,
        0x37C: _stack_top,
    },
}


def read_bank(thread: Thread, bank: int, offset: int, index: Value, type: Type) -> Value:
    """Reads an integer of up to 64 bits, at `offset + index` in a bank."""
    if index.op is ops.CONST:
        offset, index = offset + index.imm, ZERO
    offset &= 0xFFFF  # large offsets are printed as negative ones
    b = thread.b
    if bank == 0:
        if index is ZERO or _is_chosen_by_cluster_size(thread, offset):
            return _read_bank_0(thread, offset, type)
        if choice := _choice_of_constants(index):
            test, *arms = choice.args
            yes, no = (read_bank(thread, 0, offset, b.resize(arm, I32), type) for arm in arms)
            return b.select(test, yes, no)
        return _read_indexed_parameter(thread, offset, index, type)
    section = thread.kernel.data.bank(bank, thread.kernel.info.name)
    if index is ZERO and (relocation := section.relocations.get(offset & ~7)) and bank != 3:
        address = symbol_address(thread, relocation.symbol, relocation.addend)
        return address if type is I64 else (b.high if offset & 4 else b.low)(address)
    base = thread.kernel.data.bank_global(section).address
    if index is ZERO and bank != 3:
        return const(type, int.from_bytes(section.data[offset : offset + type.size], "little"))
    offset = offset if index is ZERO else signed(offset, 16)
    return b.emit(ops.READ, type, b.offset(b.offset(base, index), offset))


def _choice_of_constants(index: Value) -> Value | None:
    """The select behind an index that picks one of a few parameters."""
    whole = index.args[0] if index.op is ops.TRUNC else index
    if whole.op is not ops.SELECT:
        return None
    fixed = all(arm.op is ops.CONST or _choice_of_constants(arm) for arm in whole.args[1:])
    return whole if fixed else None


def _is_chosen_by_cluster_size(thread: Thread, offset: int) -> bool:
    if offset not in _BY_CLUSTER_SIZE or thread.kernel.cubin.version < 100:
        return False
    return any("SR_CgaSize" in text for _, text in thread.code.instructions)


def symbol_address(thread: Thread, symbol: Symbol, addend: int) -> Value:
    if symbol.is_function and symbol.section:
        return const(I64, code_address(symbol.section, symbol.offset + addend))
    if symbol.is_function:  # no code has the section index 0, so these numbers are free
        return const(I64, thread.kernel.cubin.symbols.index(symbol))
    variable, offset = thread.kernel.data.place(symbol)
    b = thread.b
    address = b.offset(variable.address, offset + addend)
    return b.cast(address if variable.space == "global" else b.cast(address, GENERIC), I64)


def places_read(instructions: Iterable[str], version: int) -> set[tuple[int, int | None]]:
    """The bank and offset of each constant that some code reads. None is any offset."""
    places: set[tuple[int, int | None]] = set()
    for found in _CONSTANT.finditer("\n".join(instructions)):
        bank, offset = int(found[1], 16), int(found[2] or "0", 16) & 0xFFFF
        places.add((bank, offset if found[3] is None else None))
        if (bank, offset) == (0, _VARIABLES_WINDOW[_layout_of(version)]):
            places.add((3, None))
    return places


def _layout_of(version: int) -> int:
    return max(first for first in _DRIVER_BANK if first <= version)


def _read_bank_0(thread: Thread, offset: int, type: Type) -> Value:
    info, b = thread.kernel.info, thread.b
    if info.parameters and offset >= info.parameter_base:
        return _read_parameters(thread, offset - info.parameter_base, type)
    if type is I64:
        return b.pack(_read_bank_0(thread, offset, I32), _read_bank_0(thread, offset + 4, I32))
    read = _DRIVER_BANK[_layout_of(thread.kernel.cubin.version)].get(offset & ~3)
    if read is None:
        raise Refusal(f"the meaning of c[0x0][{offset:#x}] is not known")
    return b.field(read(thread), 8 * (offset & 3), type)


def _read_parameters(thread: Thread, start: int, type: Type) -> Value:
    """Reads at an offset in the parameters. It may take part of one, or span several."""
    b, parameters = thread.b, thread.kernel.info.parameters
    end = start + type.size
    first = max(bisect_right(parameters, start, key=lambda parameter: parameter.offset) - 1, 0)
    offset, size = parameters[first]
    if offset <= start and end <= offset + size:
        return _read_within(thread, first, start - offset, type)
    if type.size == 1:
        if start >= sum(parameters[-1]) + 16:
            raise Refusal("it reads beyond the kernel's parameters")
        return const(type, 0)
    half = INTEGERS[type.bits // 2]
    low = _read_parameters(thread, start, half)
    high = _read_parameters(thread, start + half.size, half)
    if type is I64:
        return b.pack(low, high)
    return b.or_(b.resize(low, type), b.shl(b.resize(high, type), half.bits))


def _read_within(thread: Thread, number: int, start: int, type: Type) -> Value:
    b, argument = thread.b, thread.parameter(number)
    offset, size = thread.kernel.info.parameters[number]
    cell = start - (offset + start) % 8
    if argument.type is PARAM:
        # Words are read in aligned pairs, so that the two halves of a 64-bit field find each other.
        if type is not I32 or not 0 <= cell <= size - 8:
            return b.emit(ops.READ, type, b.offset(argument, start))
        argument = b.emit(ops.READ, I64, b.offset(argument, cell))
        start -= cell
    if argument.type is I64 and type is not I64:
        argument, start = (b.high if start & 4 else b.low)(argument), start & 3
    return b.field(argument, 8 * start, type)


def _struct_at(thread: Thread, start: int) -> int:
    """The number of the last struct parameter that starts by this offset, or else of the first."""
    parameters = thread.kernel.info.parameters
    structs = [n for n, a in enumerate(thread.kernel.arguments) if a.type is PARAM]
    if not structs:
        raise NeedsParametersInMemory if parameters else Refusal("the kernel has no parameters")
    return max((n for n in structs if parameters[n].offset <= start), default=structs[0])


def _read_indexed_parameter(thread: Thread, offset: int, index: Value, type: Type) -> Value:
    info, b = thread.kernel.info, thread.b
    start = offset - info.parameter_base
    number = _struct_at(thread, start)
    address = b.offset(thread.parameter(number), index)
    return b.emit(ops.READ, type, b.offset(address, start - info.parameters[number].offset))
