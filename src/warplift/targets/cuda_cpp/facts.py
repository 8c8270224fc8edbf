"""What is worked out about a module's values before any of it is written."""

import re
from collections.abc import Sequence

from warplift.ir import ops
from warplift.ir.core import Module, Value
from warplift.ir.types import F32
from warplift.targets.cuda_cpp.addresses import Addresses
from warplift.targets.cuda_cpp.fusion import fusable_ops
from warplift.targets.cuda_cpp.intervals import Intervals, whole
from warplift.targets.cuda_cpp.operations import Spelling, spell, unfused_product
from warplift.targets.cuda_cpp.operations.integers import plain_magnitude
from warplift.targets.cuda_cpp.operations.spelling import FREE, call
from warplift.targets.cuda_cpp.pointees import Pointees, is_volatile, moved_value
from warplift.targets.cuda_cpp.signs import Signs
from warplift.targets.cuda_cpp.syntax import CType

_INTEGER = re.compile(r"(?:(?:unsigned|signed|char|short|int|long|const|volatile) ?)+\*?")
_DECLARED = 2  # votes


class Facts:
    """`declared` are the C++ types of the kernel's parameters, if its symbol gives them."""

    def __init__(self, module: Module, declared: Sequence[str] = ()) -> None:
        self.module = module
        self.intervals = {function: Intervals(function, module) for function in module.functions}
        self.spellings: dict[Value, Spelling] = {}  # of the ops that are no C++ operator
        for function in module.functions:
            unfused = fusable_ops(function)
            for value in function.values():
                if value.op is not ops.EXIT or function is not module.kernel:
                    if spelling := _spelling(value, value in unfused, self.intervals[function]):
                        self.spellings[value] = spelling
        self.addresses = Addresses(module.functions)
        self.signs = Signs(module, self.spellings, self.intervals)
        self.pointees = Pointees(module, self.addresses, self.spellings, self.signs)
        if len(declared) == len(module.kernel.arguments):
            for argument, type in zip(module.kernel.arguments, declared):
                self._take_sign(argument, type)
        self.pointees.spread_signs()
        self.restricted = {a for a in module.kernel.arguments if self._is_invariant(a)}
        for argument in self.restricted:
            for load in self.pointees.usage(argument).accesses:
                self.spellings.pop(load, None)

    def _take_sign(self, argument: Value, declared: str) -> None:
        if _INTEGER.fullmatch(declared):
            is_pointer = argument.type.kind == "pointer"
            accesses = self.pointees.usage(argument).accesses
            for value in map(moved_value, accesses) if is_pointer else [argument]:
                self.signs.vote(value, -_DECLARED if "unsigned" in declared else _DECLARED)

    def _is_invariant(self, argument: Value) -> bool:
        return argument.type.kind == "pointer" and self.pointees.usage(argument).is_invariant

    def type_of(self, value: Value) -> CType:
        return self.pointees.type_of(value)

    def operands(self, value: Value) -> list[Value]:
        """The values that its expression mentions."""
        if address := self.addresses.steps.get(value):
            return [address.root, *(index for index, _ in address.terms)]
        if spelling := self.spellings.get(value):
            return [arg for arg, operand in zip(value.args, spelling.operands) if operand]
        return list(value.args)


def _spelling(value: Value, is_fusable: bool, intervals: Intervals) -> Spelling | None:
    if is_volatile(value):
        return None
    if value.op is ops.ABS and value.block:
        if intervals.at(value.args[0], value.block)[0] > whole(value.type)[0]:
            return plain_magnitude(value)
    spelling = spell(value)
    if spelling or not is_fusable:
        return spelling
    if value.op is ops.FDIV:
        return call("__fdiv_rn" if value.type is F32 else "__ddiv_rn", FREE, FREE)
    return unfused_product(value)
