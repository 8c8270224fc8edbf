"""Lays out shared memory, and finds the variable that each access is for, so that overruns show.

An address keeps its variable through casts, offsets, choices and calls. One that is masked, kept in
memory or made of two variables has none, and may lie anywhere in shared memory.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from warplift.frontends.ptx.declarations import MOST_BYTES, Variable
from warplift.frontends.ptx.errors import Refusal
from warplift.ir import ops
from warplift.ir.arrays import SharedArray, in_array
from warplift.ir.core import Global, Module, Value, const
from warplift.ir.types import GENERIC, I1, I32, SHARED

_CASTS = frozenset({
    ops.ZEXT, ops.SEXT, ops.TRUNC, ops.HIGH, ops.PACK, ops.BITCAST, ops.PTRTOINT, ops.INTTOPTR,
    ops.SPACECAST,
})  # fmt: skip
_CHOICES = frozenset({ops.PHI, ops.SELECT, ops.ARGUMENT, ops.RESULT})
# What may be taken from an address: an index, or the start of the window. Not another address.
_DISTANCES = frozenset({ops.CONST, ops.MUL, ops.SHL, ops.AND, ops.SPECIAL, ops.PTRTOINT})


def placeholder() -> Value:
    """An i32 whose value is set, through `forward`, once every function has been lifted."""
    return Value(ops.ARGUMENT, I32)


class SharedMemory:
    """One global that holds a kernel's shared variables, in the order of their first use."""

    def __init__(self, kernel: str) -> None:
        self._all = Global(f"{kernel}_shared", "shared", 0, 16)
        self.address = self._all.address
        self.static_bytes = placeholder()  # the dynamic bytes come after these
        self._offsets: dict[Variable, int] = {}
        self._starts: dict[Variable, Value] = {}  # placeholders, as constants could not be traced
        self._dynamic_align = 1

    def offset_of(self, variable: Variable) -> Value:
        """Extern variables of no size all name the dynamic bytes."""
        shared = self._all
        shared.align = max(shared.align, variable.align)
        if variable.extern:
            if variable.size:
                raise Refusal(f"{variable.name} is defined in another module")
            self._dynamic_align = max(self._dynamic_align, variable.align, 16)
        elif variable not in self._offsets:
            self._offsets[variable] = shared.size + -shared.size % variable.align
            shared.size = self._offsets[variable] + variable.size
            if shared.size > MOST_BYTES["shared"]:
                raise Refusal(f"it has more than {MOST_BYTES['shared']} bytes of shared memory")
        return self._starts.setdefault(variable, placeholder())

    def fix_size(self) -> None:
        self._all.size += -self._all.size % self._dynamic_align
        self.static_bytes.forward = const(I32, self._all.size)

    def fix_offsets(self, module: Module) -> None:
        """Marks each access with its variable, and then makes the offsets constants. Needs SSA."""
        arrays = {
            start: SharedArray(v.name, self._offsets.get(v, self._all.size), v.size or None)
            for v, start in self._starts.items()
        }
        if len(arrays) == 1:  # it may go on into the dynamic bytes, as in recompiled code
            arrays = {start: array._replace(size=None) for start, array in arrays.items()}
        if arrays:
            _mark_accesses(module, arrays)
            for start, array in arrays.items():
                start.forward = const(I32, array.start)
            for function in module.functions:
                function.resolve_operands()


def _mark_accesses(module: Module, starts: Mapping[Value, SharedArray]) -> None:
    """`starts` are the values that stand for the arrays' addresses."""
    inputs = dict(_inputs(module))
    arrays = _trace(starts, inputs)
    for value in (value for function in module.functions for value in function.values()):
        if not value.op.pure and value.op not in _CHOICES and value.op is not ops.CALL:
            addresses = value.args[:1] if value.op in ops.GUARDED else value.args
            found = {arrays.get(x) for x in addresses if x.type in (SHARED, GENERIC)}
            if len(found) == 1 and (array := found.pop()) and value.location:
                value.location = in_array(value.location, array)


def _inputs(module: Module) -> Iterator[tuple[Value, Sequence[Value]]]:
    """Each value that could be an address, with what it is made of."""
    given: dict[Value, list[Value]] = defaultdict(list)
    ends = {f: [v for v in f.values() if v.op is ops.RETURN] for f in module.functions[1:]}
    for value in (value for function in module.functions for value in function.values()):
        if value.op is ops.CALL:
            for argument, x in zip(value.callee.arguments, value.args):
                given[argument].append(x)
        elif value.op is ops.RESULT:
            yield value, [end.args[value.imm] for end in ends[value.args[0].callee]]
        elif (value.op.pure or value.op is ops.PHI) and value.type is not I1:
            yield value, value.args[1:] if value.op is ops.SELECT else value.args
    yield from given.items()


def _trace(
    starts: Mapping[Value, SharedArray], inputs: Mapping[Value, Sequence[Value]]
) -> dict[Value, SharedArray | None]:
    """For each value that depends on any array's address, the one that it points into, or None."""
    users: dict[Value, list[Value]] = defaultdict(list)
    for value, args in inputs.items():
        for arg in args:
            users[arg].append(value)
    arrays: dict[Value, SharedArray | None] = dict(starts)

    def spread(work: list[Value]) -> None:
        for value in work:
            for user in users[value]:
                if user not in arrays or arrays[user] not in (None, arrays[value]):
                    arrays[user] = None if user in arrays else arrays[value]
                    work.append(user)

    spread(list(starts))
    lost = [x for x in arrays if x not in starts and not _inherits(x, inputs[x], arrays)]
    arrays.update(dict.fromkeys(lost))
    spread(lost)
    return arrays


def _inherits(value: Value, args: Sequence[Value], traced: Mapping[Value, object]) -> bool:
    if value.op in _CASTS or value.op in _CHOICES:
        return all(arg in traced or arg.op is ops.UNDEF for arg in args)
    if value.op is ops.SUB:
        return args[1] not in traced and args[1].op in _DISTANCES
    return value.op in (ops.ADD, ops.ELEMENT) and sum(arg in traced for arg in args) == 1
