"""Gathers the registers of a matrix or a texel into one vector, so that an op has one result.

A product then reads `sums = mma(a, b, sums)`, and a loop carries one variable for all the sums.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from warplift.ir import ops
from warplift.ir.builder import Builder, Rules
from warplift.ir.core import Block, Function, Value, const, undef
from warplift.ir.ops import IntCC
from warplift.ir.types import F32, F64, I1, I32, I64, VOID, Type, vector
from warplift.passes.simplify.cleanup import remove_unused
from warplift.targets.cuda_cpp.operations.instructions import INSTRUCTION, Instruction, name_for
from warplift.targets.inline_ptx.assembly import ASSEMBLY, Assembly
from warplift.targets.inline_ptx.asynchronous import COUNT_ARRIVALS

_GROUP = re.compile(r"\{(\$\d+(?:, \$\d+)+)\}(?!\])")  # but not the coordinates in an address
_NAMES = {"": "pin_registers", COUNT_ARRIVALS: "mbarrier_arrive"}


def bundle_registers(function: Function) -> None:
    if function.has(ASSEMBLY):
        _Bundler(function).run()
        remove_unused(function)


def _element_for(types: Sequence[Type]) -> Type:
    return types[0] if len(set(types)) == 1 and types[0] in (F32, F64, I64) else I32


def _groups(assembly: Assembly, args: Sequence[Value]) -> dict[int, int]:
    """Where each run of operands that becomes a vector starts, and its length."""
    found = {0: assembly.updated} if assembly.updated > 1 else {}
    first = len(assembly.result_types) - assembly.updated  # the number that the operands start at
    for listed in _GROUP.findall(assembly.text):
        positions = [int(number[1:]) - first for number in listed.split(", ")]
        start, count = positions[0], len(positions)
        if start >= assembly.updated and positions == [*range(start, start + count)]:
            if {args[n].type.bits for n in positions} in ({32}, {64}):
                found[start] = count
    return found


def _uncast(value: Value) -> Value:
    while (value := value.resolved()).op is ops.BITCAST:
        value = value.args[0]
    return value


class _Bundler:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._outputs: dict[Value, list[Value]] = defaultdict(list)
        self._unfinished: list[tuple[Value, Sequence[Value]]] = []  # each phi, and those it joins
        self._extracts: dict[Block, list[Value]] = defaultdict(list)  # of those phis

    def run(self) -> None:
        function = self._function
        for value in function.values():
            if value.op is ops.OUTPUT:
                self._outputs[value.args[0]].append(value)
        for block in function.blocks:
            b, body, block.body = Builder(block, Rules()), block.body, []
            for value in body:
                b.location = value.location
                if value.op is ASSEMBLY:
                    self._replace(b, value)
                elif value.op is not ops.OUTPUT:
                    block.body.append(value)
        for whole, phis in self._unfinished:  # which may grow meanwhile
            assert whole.block is not None
            whole.args = [
                self._bundle_at_end(block, [phi.args[n] for phi in phis], whole.type)
                for n, block in enumerate(whole.block.preds)
            ]
        for block, extracts in self._extracts.items():
            block.phis = [phi for phi in block.phis if phi.forward is None]
            block.body[:0] = extracts
        function.resolve_operands()

    def _replace(self, b: Builder, value: Value) -> None:
        assembly, given = value.attr_as(Assembly), value.args
        groups, args, position = _groups(assembly, given), [], 0
        while position < len(given):
            run = given[position : position + groups.get(position, 1)]
            type = vector(_element_for([x.type for x in run]), len(run))
            args.append(self._bundle(b, run, type) if position in groups else run[0])
            position += len(run)
        types, used = assembly.result_types, {output.imm for output in self._outputs[value]}
        name = _NAMES.get(assembly.text) or name_for(assembly.text)
        name += "_anew" * (name.startswith("wgmma_m") and not assembly.updated)
        instruction = Instruction(name, assembly.text, updates=assembly.updated > 0)
        is_uniform = {type.bits for type in types} in ({32}, {64})
        if len(types) < 2:
            type = types[0] if types else VOID
        elif is_uniform or len(used) != 1:
            type = vector(_element_for(types), len(types))
            instruction = instruction._replace(outputs=() if is_uniform else types)
        else:
            type = types[index := min(used)]
            instruction = instruction._replace(outputs=types, given=index)
        result = b.emit(INSTRUCTION, type, *args, attr=instruction)
        is_bundle = len(types) > 1 and instruction.given < 0
        for output in self._outputs[value]:
            output.forward = _element(b, result, output) if is_bundle else result

    def _bundle_at_end(self, block: Block, parts: Sequence[Value], type: Type) -> Value:
        terminator = block.body.pop()
        b = Builder(block, Rules())
        b.location = terminator.location
        whole = self._bundle(b, parts, type)
        block.body.append(terminator)
        return whole

    def _bundle(self, b: Builder, given: Sequence[Value], type: Type) -> Value:
        parts, element = [_uncast(part) for part in given], type.element
        first = parts[0]
        if all(part.op is ops.UNDEF for part in parts):
            return undef(type)
        if all(part.op is ops.CONST for part in parts):
            return const(type, sum(part.imm << n * element.bits for n, part in enumerate(parts)))
        if first.op is ops.EXTRACT and (whole := first.args[0]).type.bits == type.bits:
            places = [(x.args[0], x.imm) if x.op is ops.EXTRACT else None for x in parts]
            if places == [(whole, n) for n in range(type.count)]:
                return b.cast(whole, type)
        are_phis = all(part.op is ops.PHI and part.block is first.block for part in parts)
        if are_phis and len(set(parts)) == len(parts):
            return self._join_phis(parts, type)
        return b.vector([b.cast(part, element) for part in parts])

    def _join_phis(self, phis: Sequence[Value], type: Type) -> Value:
        block = phis[0].block
        assert block is not None
        whole = block.add_phi(type, (), phis[0].location)
        self._unfinished.append((whole, phis))
        for index, phi in enumerate(phis):
            made = [Value(ops.EXTRACT, type.element, (whole,), index, phi.location)]
            if phi.type is not type.element:
                made.append(Value(ops.BITCAST, phi.type, (made[0],), None, phi.location))
            for value in made:
                value.block = block
            self._extracts[block] += made
            phi.forward = made[-1]
        return whole


def _element(b: Builder, bundle: Value, output: Value) -> Value:
    word = b.extract(bundle, output.imm)
    if output.type is I1:
        return b.icmp(IntCC.NE, word, 0)
    return b.field(word, 0, output.type)
