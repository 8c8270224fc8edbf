"""Tells which values a function uses as 32-bit words, and which as 64-bit values."""

from collections import defaultdict
from collections.abc import Iterable

from warplift.ir import cfg, ops
from warplift.ir.core import Function, Value
from warplift.ir.types import F64, I32, I64, SHARED

# These take a value without caring what it is.
_MOVES = frozenset({ops.PACK, ops.PHI, ops.SELECT, ops.CALL, ops.RETURN, ops.SHUFFLE})
_NEUTRAL = frozenset({ops.STORE, ops.VECTOR, ops.TRUNC, ops.HIGH})


def moved_into(values: Iterable[Value]) -> set[Value]:
    """These values, and all that reach them through phis and selects."""
    return cfg.reachable(values, lambda x: x.args if x.op is ops.PHI or x.op is ops.SELECT else ())


def source_of(value: Value) -> Value:
    """The load, if `value` is one element of it."""
    return value.args[0] if value.op is ops.EXTRACT else value


def edited_double(pack: Value) -> bool:
    """Whether a pair is a double whose high word was changed, as to set its sign or exponent."""
    words = [pack.args[0]]
    for word in words:
        if word.op is ops.TRUNC:
            whole = word.args[0]
            if whole.op is ops.BITCAST and whole.args[0].type is F64:
                return True
        elif (word.op is ops.PHI or word.op is ops.SELECT) and len(words) < 16:
            words += word.args
    return False


class Uses:
    def __init__(self, function: Function) -> None:
        self.whole: set[Value] = set()  # 64-bit values that are more than stored or taken apart
        self.copied: set[Value] = set()  # stored pairs whose words are never used alone
        self.in_flight: set[Value] = set()  # accumulators that a wgmma may still be writing
        stored: list[tuple[Value, Value]] = []
        for value in function.values():
            if value.op is ops.STORE:
                address, data, _ = value.args
                parts = data.args if data.op is ops.VECTOR else (data,)
                stored += [(address, part) for part in parts if _is_chosen_pair(part)]
            elif value.op is ops.OUTPUT and value.args[0].op is ops.GROUP_MMA:
                self.in_flight.add(value)
            elif value.op not in _NEUTRAL:
                for arg in value.args:
                    if arg.type is I64:
                        self.whole.add(arg)
        if stored:
            self._find_copies(function, stored)
        if self.in_flight:
            self._follow_in_flight(function)

    def _follow_in_flight(self, function: Function) -> None:
        """Adds their copies. Packing one reads it, and ptxas would then wait for the product."""
        movers = defaultdict(list)
        for value in function.values():
            for arg in value.args if value.op in (ops.PHI, ops.SELECT, ops.BITCAST) else ():
                movers[arg].append(value)
        self.in_flight = cfg.reachable(self.in_flight, movers.__getitem__)

    def _find_copies(self, function: Function, stored: list[tuple[Value, Value]]) -> None:
        values = list(function.values())
        alone = moved_into(
            arg for value in values if value.op not in _MOVES for arg in value.args
            if arg.type is I32
        )  # fmt: skip
        taken_apart = {
            source_of(word.args[0]) for word in alone if word.op in (ops.TRUNC, ops.HIGH)
        }
        # What is staged in shared memory has the size that it is read back in.
        balance = sum(
            -load.type.size if load.type.bits <= 32 or load in taken_apart else load.type.size
            for load in values
            if load.op is ops.LOAD and load.args[0].type is SHARED
        )
        self.copied = {
            pack
            for address, pack in stored
            if (address.type is not SHARED or balance >= 0)
            and all(word.op is ops.CONST or word not in alone for word in pack.args)
        }


def _is_chosen_pair(value: Value) -> bool:
    return value.op is ops.PACK and value.args[0].op in (ops.PHI, ops.SELECT)
