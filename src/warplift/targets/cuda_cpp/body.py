"""Writes a function's body: its blocks as statements, and then those as structured C++."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from warplift.ir import ops
from warplift.ir.core import Block, Function, Value
from warplift.passes.rolling.marks import UNROLL
from warplift.targets.cuda_cpp import integers
from warplift.targets.cuda_cpp import syntax as cpp
from warplift.targets.cuda_cpp.coalescing import coalesce
from warplift.targets.cuda_cpp.declarations import declare
from warplift.targets.cuda_cpp.expressions import Expressions
from warplift.targets.cuda_cpp.facts import Facts
from warplift.targets.cuda_cpp.flow import Code, Flow
from warplift.targets.cuda_cpp.layouts import Layout
from warplift.targets.cuda_cpp.operations import Preamble
from warplift.targets.cuda_cpp.pointers import converted
from warplift.targets.cuda_cpp.polish import polish
from warplift.targets.cuda_cpp.roles import Roles
from warplift.targets.cuda_cpp.schedule import Schedule
from warplift.targets.cuda_cpp.signatures import Signature
from warplift.targets.cuda_cpp.structure import structure
from warplift.targets.cuda_cpp.syntax import Assign, Body, CType, Expr, Kind, Statement, Variable


class BodyWriter:
    def __init__(
        self,
        function: Function,
        facts: Facts,
        roles: Roles,
        layouts: Mapping[Value, Layout],
        signatures: Mapping[Function, Signature],
        preamble: Preamble,
    ) -> None:
        self._function, self._facts, self._signatures = function, facts, signatures
        self._schedule = Schedule(function, facts)
        parameters = zip(function.arguments, signatures[function].parameters)
        self._variables = {
            argument: each for argument, each in parameters if argument not in layouts
        }
        for group in coalesce(function, self._schedule, self._type_of):
            variable = Variable(self._type_of(group[0]), roles.of_variable(group))
            self._variables.update(dict.fromkeys(group, variable))
        self._write = Expressions(function, facts, self._variables, layouts, signatures, preamble)

    def _type_of(self, value: Value) -> CType:
        is_call = value.op is ops.CALL
        return self._signatures[value.callee].result if is_call else self._facts.type_of(value)

    def body(self) -> Body:
        """Its variables are declared, and have no names yet."""
        flow = Flow()
        twins = {block: flow.add(self._code(block)) for block in self._function.blocks}
        for block, twin in twins.items():
            self._write.block = block
            for successor in block.succs:
                source = twin
                if copies := self._copies(block, successor):
                    if len(block.succs) == 1:
                        flow.code[twin].statements += copies
                    else:
                        flow.link(twin, source := flow.add(Code(copies)))
                flow.link(source, twins[successor])
        flow.simplify()
        body = polish(structure(flow))
        declare(body)
        return body

    def _code(self, block: Block) -> Code:
        self._write.block, end = block, block.terminator
        values = self._schedule.statements[block]
        code = Code([self._statement(value) for value in values if value.op is not UNROLL])
        code.unroll = next((value.imm for value in values if value.op is UNROLL), 1)
        if end.op is ops.BRANCH:
            code.test = self._write.of(end.args[0])
        elif end.op is ops.SWITCH:
            self._switch(code, end, len(block.succs))
        elif end.op is ops.RETURN and end.args:
            code.statements.append(cpp.Return(self._results(end)))
        elif end in self._facts.spellings:
            code.statements.append(cpp.Evaluate(self._write.definition(end), end.location, False))
        return code

    def _statement(self, value: Value) -> Statement:
        write = self._write
        if variable := self._variables.get(value):
            result = converted(write.definition(value), variable.type)
            return Assign(cpp.name(variable), result, value.location)
        if value.op is ops.STORE and value not in self._facts.spellings:
            place = write.accessed(value)
            return Assign(place, converted(write.of(value.args[1]), place.type), value.location)
        return cpp.Evaluate(write.definition(value), value.location)

    def _switch(self, code: Code, end: Value, ways: int) -> None:
        (selector,) = end.args
        x = self._write.of(selector)
        type = CType(selector.type, x.type.signed and x.type.base.bits >= selector.type.bits)
        code.test = x if x.type == type else integers.cast(x, type)
        values: list[list[Expr]] = [[] for _ in range(ways)]
        for bits, way in sorted(end.attr_as(ops.Cases)):
            values[way] += [integers.exactly(integers.literal(bits), type)] * bool(way)
        if ways == 2 and len(values[1]) == 1:
            code.test = integers.equality("!=", code.test, values[1][0], selector.type)
        else:
            code.cases = list(map(tuple, values))

    def _results(self, end: Value) -> Expr:
        signature = self._signatures[self._function]
        given = [(self._write.of(x), each.type) for x, each in zip(end.args, signature.results)]
        if len(given) == 1:
            return converted(*given[0])
        # Braces allow no conversion that may narrow.
        parts = [integers.typed(x, t) if t.is_integer else converted(x, t) for x, t in given]
        places = ", ".join(f"{{{number}}}" for number in range(len(parts)))
        return Expr(Kind.POSTFIX, signature.result, f"{{{{{places}}}}}", tuple(parts))

    def _copies(self, source: Block, target: Block) -> Body:
        """What the phis need on an edge, in an order that reads each variable before it is set."""
        index = target.preds.index(source) if target.phis else 0
        pending: dict[Variable, Expr] = {}
        for phi in target.phis:
            variable, x = self._variables[phi], self._write.of(phi.args[index])
            if phi.args[index].op is ops.UNDEF and not _needs_zero(phi, target):
                variable.default = x
            elif x.variable is not variable:
                pending[variable] = x
        readers = Counter(x.variable for x in pending.values())
        ready, copies = [variable for variable in pending if not readers[variable]], Body()
        saved: dict[Variable | None, Expr] = {}
        while pending:
            if not ready:  # only cycles are left
                ready = [first := next(iter(pending))]
                saved[first] = cpp.name(Variable(first.type, "saved"))
                copies.append(Assign(saved[first], cpp.name(first), is_copy=True))
            for variable in ready:
                x = pending.pop(variable)
                value = converted(saved.get(x.variable, x), variable.type)
                copies.append(Assign(cpp.name(variable), value, is_copy=True))
                readers[x.variable] -= 1
                if x.variable and x.variable in pending and not readers[x.variable]:
                    ready.append(x.variable)
            ready = []
        return copies


def _needs_zero(phi: Value, block: Block) -> bool:
    """Whether an undefined operand is set on its edge, and not where the variable is declared.

    That gives `c ? x : 0` for a lone phi. And a loop's variable must be mentioned before the loop.
    """
    entering = [x for x, source in zip(phi.args, block.preds) if not block.dominates(source)]
    return len(block.phis) == 1 or all(x.op is ops.UNDEF for x in entering)
