"""Reads what a cubin's .nv.info sections say of its kernels: parameters, sizes and bounds."""

import struct
from collections import defaultdict
from itertools import pairwise

from warplift.binary.cubin import INSTRUCTION_BYTES, Cubin, KernelInfo, Parameter, Section
from warplift.binary.eiattr import NUMBERS, attribute_refusal
from warplift.binary.linking import lay_out

_UNKNOWN = 0xFFFFFFFF
_MBARRIER_INIT = 0  # a kind of mbarrier instruction
_SPILL = 1  # a kind of annotation
# Records of .nv.compat, whose others only say which GPUs can load it.
_ACCELERATOR_TARGET, _ISA_CLASS = 0x09, 0x02
_FAMILY = 2  # a class
_MULTIMEM = 0x4 | 0x8  # the flags of a grid that uses such addresses, and that writes to them
_TENSOR_MEMORY_FRAGMENTS = range(4, 8)  # for one block and for a pair, in two versions
_ANY_REGISTERS = 255
_MOST_THREADS = 1024
_DRIVER_SPACES = {1: "local", 2: "shared"}  # that a parameter may point into
# Each is several times what any GPU allows.
_MOST_SHARED_BYTES, _MOST_STACK_BYTES, _MOST_VARIABLE_BYTES = 1 << 20, 1 << 22, 1 << 40

Records = dict[int, list[tuple[int, ...]]]


def describe_kernels(cubin: Cubin) -> None:
    """Fills in `cubin.kernels`. Raises ValueError for what no compiler would write."""
    for symbol in cubin.symbols:
        if symbol.is_kernel and symbol.section and symbol.size:
            instructions = symbol.size // INSTRUCTION_BYTES
            cubin.kernels[symbol.name] = KernelInfo(symbol.name, symbol.section, instructions)
    for name, section in cubin.sections.items():
        owner = name.removeprefix(".nv.info.")
        if name == ".nv.compat":
            needs = _records(section)
            cubin.specific |= needs[_ACCELERATOR_TARGET] == [(1,)]
            cubin.family = cubin.version >= 100 and needs[_ISA_CLASS] == [(_FAMILY,)]
        elif name == ".nv.info":
            _read_module(cubin, _records(section))
        elif owner != name and (code := cubin.sections.get(f".text.{owner}")):
            records = _records(section)
            _read_code(code, records)
            if kernel := cubin.kernels.get(owner):
                _read_parameters(kernel, records)
                _read_launch_bounds(kernel, records)
    for name, kernel in cubin.kernels.items():
        if shared := cubin.sections.get(f".nv.shared.{name}"):
            kernel.shared_bytes = max(shared.size - cubin.reserved_shared, 0)
    if not cubin.linked:
        lay_out(cubin)
    _check(cubin)


def _records(section: Section) -> Records:
    """The words of each record, by attribute. A short record's value is in its size field."""
    records, data, position = defaultdict(list), section.data, 0
    while position < len(data):
        form, attribute, size = struct.unpack_from("<BBH", data, position)
        position += 4
        if form == 4:
            records[attribute].append(struct.unpack_from(f"<{size // 4}I", data, position))
            position += size
        else:
            records[attribute].append((size,))
    return records


def _refusals(records: Records) -> list[str]:
    reasons = [
        reason for number in records if records[number] and (reason := attribute_refusal(number))
    ]
    reasons += [
        f"the driver starts it with code of kind {kind}, which is not documented"
        for kind in sum(records[NUMBERS["AT_ENTRY_FRAGMENTS"]], ())
        if kind not in _TENSOR_MEMORY_FRAGMENTS
    ]
    return reasons + [
        f"the flags {flags:#x} of EIATTR_GRID_ATTRIBUTES are not documented"
        for flags in sum(records[NUMBERS["GRID_ATTRIBUTES"]], ())
        if flags & ~_MULTIMEM
    ]


def _read_module(cubin: Cubin, records: Records) -> None:
    for reason in _refusals(records):
        for section in cubin.sections.values():
            section.refusals.append(reason)
    cubin.separate_samplers = bool(records[NUMBERS["TEXMODE_INDEPENDENT"]])
    for index, size in records[NUMBERS["FRAME_SIZE"]]:
        if code := cubin.symbols[index].section:
            code.frame_bytes = max(code.frame_bytes, size)
        if kernel := cubin.kernels.get(cubin.symbols[index].name):
            kernel.frame_bytes = size
    for index, size in records[NUMBERS["MIN_STACK_SIZE"]]:
        if kernel := cubin.kernels.get(cubin.symbols[index].name):
            kernel.stack_bytes = None if size == _UNKNOWN else size
    for index, count in records[NUMBERS["REGCOUNT"]]:
        if kernel := cubin.kernels.get(cubin.symbols[index].name):
            kernel.registers = count


def _read_code(code: Section, records: Records) -> None:
    code.refusals += _refusals(records)
    for words in records[NUMBERS["INDIRECT_BRANCH_TARGETS"]]:
        while words:
            address, _, count = words[:3]
            code.branch_targets[address], words = words[3 : 3 + count], words[3 + count :]
    addresses = sum(records[NUMBERS["COOP_GROUP_INSTR_OFFSETS"]], ())
    masks = sum(records[NUMBERS["COOP_GROUP_MASK_REGIDS"]], ()) or [_UNKNOWN] * len(addresses)
    for address, mask in zip(addresses, masks):
        code.collectives[address] = mask & 0xFF if mask >> 8 == 0x50000 else None
    for words in records[NUMBERS["MBARRIER_INSTR_OFFSETS"]]:
        kinds = zip(words[::4], words[3::4])
        code.mbarrier_inits.update(at for at, kind in kinds if kind & 0xFF == _MBARRIER_INIT)
    for words in records[NUMBERS["IGNOREOOB_CP_ASYNC_BULK_INSTR_OFFSETS"]]:
        code.overhanging_copies.update(words)
    for words in records[NUMBERS["ANNOTATIONS"]]:
        code.spills.update(at for kind, at in zip(words[::2], words[1::2]) if kind == _SPILL)


def _read_parameters(kernel: KernelInfo, records: Records) -> None:
    found = [(place >> 16, size >> 18) for _, place, size in records[NUMBERS["KPARAM_INFO"]]]
    for _, place, size in records[NUMBERS["KPARAM_INFO_V2"]]:
        found.append((place >> 16, size & 0xFFFF))
    kernel.parameters = [Parameter(*entry) for entry in sorted(found)]
    for _, place in records[NUMBERS["PARAM_CBANK"]]:
        kernel.parameter_base = place & 0xFFFF
    spaces = [size >> 8 & 15 for _, _, size in records[NUMBERS["KPARAM_INFO"]]]
    spaces += [size >> 24 & 15 for _, _, size in records[NUMBERS["KPARAM_INFO_V2"]]]
    for space in filter(None, map(_DRIVER_SPACES.get, spaces)):
        kernel.code.refusals.append(f"only a driver can give a parameter that is .ptr.{space}")


def _read_launch_bounds(kernel: KernelInfo, records: Records) -> None:
    for x, y, z in records[NUMBERS["MAX_THREADS"]] + records[NUMBERS["REQNTID"]]:
        kernel.max_threads = min(x * y * z, _MOST_THREADS)
    for x, y, z in records[NUMBERS["REQNTID"]]:
        kernel.block = x, y, z
    for (count,) in records[NUMBERS["MAXREG_COUNT"]]:
        kernel.max_registers = count if count < _ANY_REGISTERS else 0
    for (count,) in records[NUMBERS["MAX_CLUSTER_RANK"]]:
        kernel.max_cluster_blocks = count
    kernel.explicit_cluster = bool(records[NUMBERS["EXPLICIT_CLUSTER"]])
    kernel.grid_of_clusters = bool(records[NUMBERS["BLOCKS_ARE_CLUSTERS"]])
    for x, y, z in records[NUMBERS["CTA_PER_CLUSTER"]]:
        kernel.cluster = x, y, z


def _check(cubin: Cubin) -> None:
    for symbol in cubin.symbols:
        section = symbol.section
        if section and section.name.startswith(".nv.shared.reserved"):  # the linker places these
            continue
        if section and symbol.size and not symbol.is_shared:
            if not symbol.offset + symbol.size <= section.size <= _MOST_VARIABLE_BYTES:
                raise ValueError(f"{symbol.name} lies outside its section")
            if section.align & section.align - 1:
                raise ValueError(f"section {section.name} has an impossible alignment")
    for name, kernel in cubin.kernels.items():
        if not kernel.code.is_code:
            raise ValueError(f"{name} has no code")
        if 0 in (*(kernel.block or ()), *(kernel.cluster or ())):
            raise ValueError(f"{name} has an empty block or cluster")
        if kernel.grid_of_clusters and not (kernel.block and kernel.cluster):
            raise ValueError(f"{name} counts its grid in clusters, but lacks their shape")
        if kernel.shared_bytes > _MOST_SHARED_BYTES:
            raise ValueError(f"{name} has an impossible amount of shared memory")
        if max(kernel.frame_bytes, kernel.stack_bytes or 0) > _MOST_STACK_BYTES:
            raise ValueError(f"{name} has an impossible stack")
        if any(sum(first) > second.offset for first, second in pairwise(kernel.parameters)):
            raise ValueError(f"the parameters of {name} overlap")
