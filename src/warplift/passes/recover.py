"""Recovers types by constraint propagation.

The first lift holds everything as integers, with a cast wherever an instruction wants more. Moves,
selects, phis, loads, stores, shuffles and calls do not care what they carry: they are the
variables. Every other definition or use seeds a type. Pointers are solved first, since they decide
which sums are addresses; then floats, helped by what else lies behind the same pointer.

All casts are then dropped, and one is put back for each other type that a value is used as.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable
from itertools import repeat

from warplift.infer import Seed, Solution, Solver
from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.core import Conflict, Function, Location, Module, Value, const, undef
from warplift.ir.types import GENERIC, GLOBAL, I1, I8, I64, PARAM, Type, vector
from warplift.passes.addressing import use_elements
from warplift.passes.pointers import find_bases

Types = Solver[Type, Location | None]
_CASTS = frozenset({ops.BITCAST, ops.PTRTOINT, ops.INTTOPTR})
_ACCESSES = frozenset({ops.LOAD, ops.READ, ops.STORE, ops.ATOMIC, ops.CMPXCHG})
# The operands that have the type of the value itself.
_CARRIED = {
    ops.PHI: slice(None), ops.SELECT: slice(1, 3), ops.STORE: slice(1, 2), ops.SHUFFLE: slice(0, 1),
    ops.VECTOR: slice(None), ops.EXTRACT: slice(None), ops.LOAD: slice(0), ops.READ: slice(0),
    ops.RESULT: slice(0),
}  # fmt: skip
# Integer code also takes floats and pointers apart with these, so they say less.
_BITWISE = frozenset({
    ops.AND, ops.OR, ops.XOR, ops.LSHR, ops.TRUNC, ops.HIGH, ops.PACK, ops.ZEXT, ops.PERMUTE,
})  # fmt: skip
_WEAK, _STRONG, _ADDRESS = 1, 3, 8


def recover_types(module: Module) -> None:
    _Recovery(module).run()


def _uncast(value: Value) -> Value:
    while value.op in _CASTS:
        value = value.args[0]
    return value


def _scalar(type: Type) -> Type:
    """What a variable stands for: the type itself, or the element of a wide vector."""
    return type.element if type.bits > 32 else type


def _own_type(value: Value) -> Type:
    return value.args[1].type if value.op is ops.STORE else value.type


def _join_spaces(a: Type, b: Type) -> Type | None:
    return GENERIC if {a, b} == {GLOBAL, GENERIC} else None


class _Recovery:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.values = [value for function in module.functions for value in function.values()]
        self.variables: set[Value] = set()
        # For each user, the variable whose type each operand must have, or None if it is fixed.
        self.carriers: dict[Value, list[Hashable]] = {}
        self.decided: dict[Hashable, Seed[Type, Location | None]] = {}
        self.roots: dict[Value, Value] = {}  # a union-find forest of pointers into one array
        self.bases: dict[Value, int] = {}

    def run(self) -> None:
        for function in self.module.functions:
            self.find_variables(function)
        self.solve_pointers()
        pointees = self.solve_the_rest()
        self.describe_parameters(pointees)
        elements = self.choose_elements(pointees)
        self.apply()
        for function in self.module.functions:
            use_elements(function, elements)

    def find_variables(self, function: Function) -> None:
        self.variables.update(a for a in function.arguments if self.is_open(a.type))
        for value in function.values():
            op, carriers = value.op, [None] * len(value.args)
            if op is ops.CALL or op is ops.RETURN:
                slots = value.attr.arguments if op is ops.CALL else range(len(value.args))
                self.carriers[value] = [
                    (slot if op is ops.CALL else (function, slot)) if self.is_open(a.type) else None
                    for slot, a in zip(slots, value.args)
                ]
            elif op in _CARRIED and self.is_open(_own_type(value)):
                self.variables.add(value)
                carriers[_CARRIED[op]] = [value] * len(carriers[_CARRIED[op]])  # type: ignore[list-item]
                self.carriers[value] = list(carriers)

    @staticmethod
    def is_open(type: Type) -> bool:
        return type.element.kind == "int" and type is not I1

    def constraints(self, solver: Types, width: int | None) -> None:
        """Seeds and links for the variables of one width, or of all."""
        variables = self.variables
        for value in self.values:
            if value.op in _CASTS:
                continue
            if value.op is ops.RESULT and value in variables:
                solver.link(value, (value.args[0].attr, value.attr))
            carriers = self.carriers.get(value)
            for index, arg in enumerate(value.args):
                if width and arg.type.element.bits != width:
                    continue
                source, carrier = _uncast(arg), carriers and carriers[index]
                if source in variables and _scalar(source.type).bits == _scalar(arg.type).bits:
                    if carrier:
                        solver.link(carrier, source)
                    else:
                        self.seed(solver, source, arg.type, value)
                elif carrier and source.op is not ops.CONST and source.op is not ops.UNDEF:
                    self.seed(solver, carrier, source.type, source)

    @staticmethod
    def seed(solver: Types, variable: Hashable, type: Type, witness: Value) -> None:
        weight = (
            _ADDRESS if type.kind == "pointer" else _WEAK if witness.op in _BITWISE else _STRONG
        )
        solver.seed(variable, _scalar(type), weight, witness.location)

    def solve_pointers(self) -> None:
        for function in self.module.functions:
            self.bases |= find_bases(function)
        compared = [v for v in self.values if v.op is ops.ICMP and v.args[0].type is I64]
        compared = [value for value in compared if value.attr[0] != "s"]
        for value in compared:
            self.carriers[value] = [value, value]
        for value, position in self.bases.items():
            self.carriers[value] = [None, value] if position else [value, None]
        self.variables.update(compared, self.bases)

        solver: Types = Solver(_join_spaces)
        self.constraints(solver, 64)
        solution = solver.solve()
        self.decided = {v: s for v, s in solution.decided.items() if s.fact.kind == "pointer"}
        self.record(solution, of_pointers=True)
        for value in (*compared, *self.bases):
            if value not in self.decided:
                self.variables.discard(value)
                del self.carriers[value]

    def solve_the_rest(self) -> dict[Value, Counter[Type]]:
        """Gives, for the root of each family of pointers, the types found behind it."""
        pointers = self.decided
        for value in self.values:
            if value in pointers and value.op is not ops.ICMP and value.op is not ops.STORE:
                for arg, carrier in zip(value.args, self.carriers[value]):
                    if carrier and (source := _uncast(arg)) in pointers and source.type is I64:
                        self.roots[self.root(source)] = self.root(value)
            elif value.op is ops.CALL:
                for arg, parameter in zip(value.args, value.attr.arguments):
                    if parameter in pointers and _uncast(arg) in pointers:
                        self.roots[self.root(_uncast(arg))] = self.root(parameter)
        saved = self.variables, self.carriers
        self.variables = self.variables.difference(pointers)
        self.carriers = {
            value: [None if carrier in pointers else carrier for carrier in carriers]
            for value, carriers in self.carriers.items()
        }
        solver: Types = Solver()
        self.constraints(solver, None)
        self.variables, self.carriers = saved

        accesses = [v for v in self.values if v.op in _ACCESSES and v.args[0].type is not PARAM]
        for access in accesses:
            if access not in pointers:
                type = _scalar(_own_type(access))
                if access not in self.variables and access.op is not ops.CMPXCHG:
                    solver.seed(access, type, _STRONG, access.location)
                solver.hint(access, (self.root(self.base_of(access)), type.bits))
        solution = solver.solve()
        self.decided = {v: s for v, s in solution.decided.items() if s.fact.kind != "pointer"}
        self.decided |= pointers
        self.record(solution, of_pointers=False)

        pointees: dict[Value, Counter[Type]] = defaultdict(Counter)
        for access in accesses:
            seed, type = self.decided.get(access), _own_type(access).element
            if seed or type.bits < 32:  # a word that is only copied could be anything
                found = seed.fact.element if seed else type
                pointees[self.root(self.base_of(access))][found] += seed.weight if seed else _WEAK
        return pointees

    def record(self, solution: Solution[Type, Location | None], of_pointers: bool) -> None:
        self.module.conflicts += [
            Conflict(chosen.fact, other.fact, chosen.evidence, other.evidence)
            for _, chosen, other in solution.clashes
            if ("pointer" in (chosen.fact.kind, other.fact.kind)) == of_pointers
        ]

    @staticmethod
    def base_of(access: Value) -> Value:
        address = _uncast(access.args[0])
        while address.op is ops.ELEMENT:
            address = address.args[0]
        return address

    def root(self, value: Value) -> Value:
        roots = self.roots
        while (parent := roots.get(value, value)) is not value:
            roots[value] = grandparent = roots.get(parent, parent)
            value = grandparent
        return value

    def type_of(self, variable: Hashable, old: Type) -> Type:
        seed = self.decided.get(variable)
        if seed is None:
            return old
        return vector(seed.fact, old.count) if old.bits > 32 and old.count > 1 else seed.fact

    def describe_parameters(self, pointees: dict[Value, Counter[Type]]) -> None:
        def pointee(value: Value) -> Type | None:
            found = pointees.get(self.root(value))
            return found.most_common(1)[0][0] if found else None

        for argument in self.module.kernel.arguments:
            argument.attr.known = argument in self.decided
            argument.attr.pointee = pointee(argument)
        for read in self.module.kernel.values():
            if read.op is ops.READ and read.args[0].type is PARAM:
                (base,), offset = read.args, 0
                while base.op is ops.ELEMENT and base.args[1].op is ops.CONST:
                    base, offset = base.args[0], offset + base.args[1].attr
                if base.op is ops.ARGUMENT:
                    base.attr.fields[offset] = self.type_of(read, read.type), pointee(read)

    def choose_elements(self, pointees: dict[Value, Counter[Type]]) -> dict[Value, Type]:
        """The type that each address counts in: what is accessed there, or else its pointee."""
        elements = {}
        for value in self.bases:
            if found := pointees.get(self.root(value)):
                elements[value] = found.most_common(1)[0][0]
        for access in self.values:
            if access.op in _ACCESSES:
                address = _uncast(access.args[0])
                while address not in elements and (
                    address.op is ops.ELEMENT or address in self.bases
                ):
                    elements[address] = self.type_of(access, _own_type(access)).element
                    address = address.args[self.bases.get(address, 0)]
        return elements

    def apply(self) -> None:
        wanted = {
            value: [
                self.type_of(carrier, arg.type) if carrier else arg.type
                for arg, carrier in zip(value.args, self.carriers.get(value) or repeat(None))
            ]
            for value in self.values
            if value.op not in _CASTS
        }
        for function in self.module.functions:
            function.results = [
                self.type_of((function, n), t) for n, t in enumerate(function.results)
            ]
        for value in self.variables:
            if value.op is ops.RESULT:
                value.type = value.args[0].attr.results[value.attr]
            elif value.op is not ops.STORE and value.op is not ops.ICMP:
                value.type = self.type_of(value, value.type)
        for function in self.module.functions:
            self.recast(function, wanted)

    def recast(self, function: Function, wanted: dict[Value, list[Type]]) -> None:
        """Each cast goes straight after the definition, where it serves every use."""
        needed: dict[Value, dict[Type, Value]] = defaultdict(dict)
        for value in function.values():
            if value in wanted:
                args = []
                for arg, type in zip(value.args, wanted[value]):
                    arg = _uncast(arg)
                    if arg.type is not type:
                        if arg.op is ops.CONST or arg.op is ops.UNDEF:
                            arg = undef(type) if arg.op is ops.UNDEF else const(type, arg.attr)
                        else:
                            arg = needed[arg].setdefault(type, Value(ops.UNDEF, type))
                    args.append(arg)
                value.args = args

        b = Builder(function.blocks[0])
        at_entry = [value for value in needed if value.block is None]
        for block in function.blocks:
            b.block, body, block.body = block, block.body, []
            for value in (*at_entry, *block.phis, *body):
                b.location = value.location
                if value.op in _CASTS:
                    continue
                if value in self.bases and value in self.decided:
                    _to_element(b, value, self.bases[value])
                if value.block is not None and value.op is not ops.PHI:
                    block.body.append(value)
                for type, placeholder in needed.get(value, {}).items():
                    placeholder.forward = b.cast(value, type)
            at_entry = []
        function.resolve_operands()


def _to_element(b: Builder, value: Value, position: int) -> None:
    base, offset = value.args[position], value.args[1 - position].resolved()
    value.args = (base, b.neg(offset) if value.op is ops.SUB else offset)
    value.op, value.attr = ops.ELEMENT, I8
