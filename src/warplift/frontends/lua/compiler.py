"""Walks the syntax of a Lua function, and has the parts of the compiler write its IR."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, repeat
from typing import NoReturn

from warplift.frontends.lua import calls, coerce, operators
from warplift.frontends.lua import syntax as s
from warplift.frontends.lua import values as v
from warplift.frontends.lua.builtins import elementary, standard
from warplift.frontends.lua.builtins.registry import BUILTINS, Call
from warplift.frontends.lua.calls import Inliner
from warplift.frontends.lua.emitter import Emitter, PathEnded, integer
from warplift.frontends.lua.flow import Edge, Flow, Split, State, Target
from warplift.frontends.lua.host import Constants, Host
from warplift.frontends.lua.inference import Budget, Inference
from warplift.frontends.lua.loops import Loops
from warplift.frontends.lua.memory import Allocator
from warplift.frontends.lua.parser import Chunk
from warplift.frontends.lua.printing import PRINT, Printer
from warplift.frontends.lua.records.marks import Marks, Site
from warplift.frontends.lua.records.stores import Stores
from warplift.frontends.lua.scopes import Scopes
from warplift.frontends.lua.signature import Signature
from warplift.frontends.lua.tables import GROWING, Tables
from warplift.frontends.lua.values import Builtin, Closure, LuaValue, Static, Values, Variant
from warplift.ir.core import Function, Value


@dataclass
class Round:
    """What a kernel and its recursive functions share while they are compiled once."""

    inference: Inference
    signature: Signature
    allocator: Allocator
    small_grid: bool
    budget: Budget = field(default_factory=Budget)
    constants: Constants = field(default_factory=dict)
    sites: list[Site] = field(default_factory=list)
    recursive: dict[Hashable, Function] = field(default_factory=dict)
    seen: dict[s.Variable, Values] = field(default_factory=dict)
    used: dict[s.Function, Chunk] = field(default_factory=dict)


class Compiler:
    """Writes one function of the IR: the kernel, or a recursive function that it calls."""

    def __init__(self, round: Round, b: Emitter, context: int = 0) -> None:
        self._round, self._budget, self.b = round, round.budget, b
        self.flow = Flow(b, round.inference, round.budget, context)
        self.host = Host(b, round.inference, round.signature, round.constants)
        self.scopes = Scopes(self.flow, self.host, round.seen)
        self.loops = Loops(self.scopes, round.budget, self.block)
        self.inliner = Inliner(self.scopes, round.used, self.block)
        self.tables = Tables(self.flow, self.host, self.loops.needs_constant)
        self.stores = Stores(self.tables, Marks(self.flow, self.host, round.sites))
        self.printer = Printer(self.flow, self.host, self.expression, self._values)

    # Statements

    def block(self, statements: list[s.Statement]) -> None:
        """Compiles statements. Their locals are left on the stack, for the next join to cut."""
        with self._budget.nested():
            if any(isinstance(statement, s.Label) for statement in statements):
                self.loops.labelled(statements, self.statement)
            else:
                for statement in statements:
                    self.statement(statement)

    def statement(self, node: s.Statement) -> None:
        b = self.b
        b.move_to(node.at)
        match node:
            case s.Local():
                if node.closes:
                    b.refuse("a <close> variable needs a metatable, which a kernel cannot use")
                values = v.adjusted(b, self._values(node.values), len(node.variables))
                b.move_to(node.at)
                for variable, value, source in zip(node.variables, values, _sources(node.values)):
                    self.scopes.declare(variable, value, source)
            case s.Assign():
                self._assign(node)
            case s.CallStatement():
                self._values([node.call])
            case s.If():
                depth, block = len(self.flow.stack), self.block
                arms = [(partial(self._split, x), partial(block, body)) for x, body in node.arms]
                done = self.flow.switch(arms, partial(block, node.otherwise))
                b.move_to(node.at)
                self.flow.join(done, depth)
            case s.Loop():
                self._loop(node)
            case s.Goto():
                self.flow.jump(self.scopes.frame.labels[node.label])
            case s.Return():
                self.scopes.frame.returning = node.values[0] if len(node.values) == 1 else None
                results = self._values(node.values)
                b.move_to(node.at)
                self.scopes.return_(results)

    def _assign(self, node: s.Assign) -> None:
        """Everything is evaluated first. Like Lua, it then assigns from the right."""
        flow, depth, operands = self.flow, len(self.flow.stack), []
        for target in node.targets:
            if isinstance(target, s.Index):
                if _appends(target):
                    self.b.refuse(GROWING)
                flow.stack += self._pair(self.expression(target.table), target.key, strings=True)
                operands += [target.table, target.key]
        end = len(flow.stack)
        flow.stack += v.adjusted(self.b, self._values(node.values), len(node.targets))
        flow.stack[depth:end] = map(self._reloaded, operands, flow.stack[depth:end])
        for target, source in reversed(list(zip(node.targets, _sources(node.values)))):
            self.b.move_to(target.at)
            if isinstance(target, s.Index):
                end -= 2
                table, key = flow.stack[end : end + 2]
                self.stores.store(table, key, flow.stack.pop(), target, source)
            elif isinstance(target, s.Name):
                self.scopes.assign(target.variable, flow.stack.pop(), source)
        flow.pop(depth)

    # Loops

    def _loop(self, node: s.Loop) -> None:
        end = Target(len(self.flow.stack))
        run = {"while": self._while, "repeat": self._repeat, "for": self._for, "in": self._for_in}
        with self.scopes.reaching({"break": end}), suppress(PathEnded):
            run[node.kind](node, end)
        self.b.move_to(node.at)
        self.flow.join(end.edges, end.depth)

    def _while(self, node: s.Loop, end: Target) -> None:
        header = self.loops.open(node)
        onward, leaving = self._split(node.heads[0])
        end.edges += leaving
        self.flow.join(onward, end.depth)
        self.loops.iteration(node, [])
        self.flow.close_loop(header)

    def _repeat(self, node: s.Loop, end: Target) -> None:
        header = self.loops.open(node)
        self.block(node.body)
        leaving, onward = self._split(node.heads[0])
        end.edges += leaving
        self.flow.join(onward, end.depth)
        self.flow.close_loop(header)

    def _for_in(self, node: s.Loop, end: Target) -> None:
        b, flow = self.b, self.flow
        flow.stack += v.adjusted(b, self._values(node.heads), 3)
        b.move_to(node.at)
        step, subject, control = range(end.depth, end.depth + 3)
        if [item.form for _, item in v.cases(flow.stack[step])] == [standard.ELEMENTS]:
            self._over_list(node, end, subject)
        header = self.loops.open(node, control)
        values = self._invoke(flow.stack[step], flow.stack[subject:], node.heads[0]) or [v.nil(b)]
        flow.stack += values
        flow.jump_unless(b.not_(operators.equal(self.tables, values[0], v.nil(b))), end)
        values = [v.refine(b, value) for value in flow.pop(control + 1)]
        flow.stack[control] = values[0]
        self.loops.iteration(node, values)
        flow.close_loop(header)

    def _over_list(self, node: s.Loop, end: Target, subject: int) -> NoReturn:
        """Makes `ipairs` a counted loop, which is right unless the list has a gap, or grows."""
        b, flow, index = self.b, self.flow, self.tables.index
        in_memory = all(isinstance(item, v.View) for _, item in v.cases(flow.stack[subject]))
        last = self.tables.length(flow.stack[subject], node.heads[0])
        finished = Target(len(flow.stack))

        def element(counter: Value) -> Values:
            key = v.of_integer(b.at, counter)
            found = index(flow.stack[subject], key)
            if not in_memory:
                b.refuse_if(v.nil_test(b, found), "this loop meets a nil in the midst of its list")
            return [key, found]

        with suppress(PathEnded):
            self.loops.count(node, finished, (integer(1), last.integer, integer(1)), element)
        flow.join(finished.edges, finished.depth)
        if any(isinstance(item.form, v.Table) for _, item in v.cases(flow.stack[subject])):
            beyond = v.of_integer(b.at, b.add(last.integer, 1))
            b.refuse_if(b.not_(v.nil_test(b, index(flow.stack[subject], beyond))), GROWING)
        flow.jump(end)

    def _for(self, node: s.Loop, end: Target) -> None:
        heads = [*node.heads, s.Literal(node.at, 1)][:3]
        bounds = [coerce.number(self.b, self.expression(x), "`for`", x) for x in heads]
        self.b.move_to(node.at)
        self.loops.numeric(node, end, *bounds)

    # Expressions

    def _values(self, nodes: Sequence[s.Expression], strings: bool = False) -> Values:
        """Evaluates a list. Values wait on the stack, as later ones may rename their tables."""
        depth, last = len(self.flow.stack), []
        for node in nodes[:-1]:
            self.flow.stack.append(self.expression(node, strings))
        if nodes and isinstance(nodes[-1], s.Call):
            last = self._call(nodes[-1])
        elif nodes and isinstance(nodes[-1], s.Varargs):
            last = [self.flow.stack[slot] for slot in self.scopes.frame.varargs]
        elif nodes:
            last = [self.expression(nodes[-1], strings)]
        return self.flow.pop(depth) + last

    def _pair(
        self, first: LuaValue, second: s.Expression, strings: bool
    ) -> tuple[LuaValue, LuaValue]:
        self.flow.stack.append(first)
        other = self.expression(second, strings)
        return self.flow.stack.pop(), other

    def _reloaded(self, node: s.Expression, value: LuaValue) -> LuaValue:
        """Reads a captured local again: Lua sees what a call in a later operand did to it."""
        while isinstance(node, s.Unary) and node.operator == "()":
            node = node.operand
        if isinstance(node, s.Name) and node.variable.captured:
            if node.variable not in self.scopes.frame.closure.function.upvalues:
                return self.scopes.load(node.variable, self.expression)
        return value

    def expression(self, node: s.Expression, strings: bool = False) -> LuaValue:
        """Evaluates to one value. `strings` allows a string where it is only a name, as a key."""
        with self._budget.nested():
            self.b.move_to(node.at)
            match node:
                case s.Literal():
                    if isinstance(node.value, str) and not strings:
                        self.b.refuse(coerce.NO_STRINGS)
                    return v.literal(self.b.at, node.value)
                case s.Name():
                    return self.scopes.load(node.variable, self.expression)
                case s.Index():
                    table, key = self._pair(self.expression(node.table, True), node.key, True)
                    self.b.move_to(node.at)
                    return self.tables.index(self._reloaded(node.table, table), key, node.table)
                case s.Binary(operator="and" | "or"):
                    depth = len(self.flow.stack)
                    yes, no = self._split(node, strings)
                    self.flow.join(yes + no, depth + 1)
                    return self.flow.stack.pop()
                case s.Binary():
                    return self._chain(node)
                case s.Unary():
                    value = self.expression(node.operand, strings and node.operator == "()")
                    self.b.move_to(node.at)
                    return operators.unary(self.tables, node, value)
                case s.Constructor():
                    return self._construct(node)
                case s.Function():
                    return self.scopes.closure(node)
            return v.adjusted(self.b, self._values([node]), 1)[0]

    def _construct(self, node: s.Constructor) -> LuaValue:
        listed = bool(node.entries) and node.entries[-1][0] is None
        nodes = [part for entry in node.entries for part in entry if part]
        if any(isinstance(n, s.Literal) and isinstance(n.value, str) for _, n in node.entries):
            self.b.refuse(coerce.NO_STRINGS)
        values = iter(self._values(nodes if listed else [*nodes, s.Literal(node.at, None)], True))
        self.b.move_to(node.at)
        fields: dict[Hashable, LuaValue] = {}
        elements: Values = []
        for key, _ in node.entries[: len(node.entries) - listed]:
            if key is None:
                elements.append(next(values))
            elif (constant := coerce.constant_key(self.b, next(values))) is None:
                self.b.refuse("the keys of a kernel's table must be constant integers or names")
            else:
                fields[constant] = next(values)
        fields.update(enumerate(elements + list(values) * listed, 1))
        is_list = any(isinstance(key, int) for key in fields)
        return self.flow.new_table(fields, State.FIXED if is_list else State.OPEN)

    def _chain(self, node: s.Binary) -> LuaValue:
        """Evaluates a run of binary operators in a loop, so that a long sum is not deep."""
        links = [node]
        while isinstance(left := links[-1].left, s.Binary) and left.operator not in ("and", "or"):
            links.append(left)
        value = self.expression(left, links[-1].operator in ("==", "~="))
        for link in reversed(links):
            x, y = self._pair(value, link.right, link.operator in ("==", "~="))
            self.b.move_to(link.at)
            value = operators.binary(
                self.tables, link, self._reloaded(link.left, x), y, self.library
            )
        return value

    def _split(self, node: s.Expression, strings: bool = False) -> Split:
        """Branches on a condition, and leaves its value on the stack of each path."""
        with self._budget.nested():
            if isinstance(node, s.Binary) and node.operator in ("and", "or"):
                return self._short_circuit(node, strings)
            if isinstance(node, s.Unary) and node.operator == "()":
                return self._split(node.operand, strings)
            if isinstance(node, s.Unary) and node.operator == "not":
                no, yes = self._split(node.operand)
                true, false = v.literal(node.at, True), v.literal(node.at, False)
                return _pushed(yes, true, instead=True), _pushed(no, false, instead=True)
            try:
                value = self.expression(node, strings)
            except PathEnded:
                return [], []
            yes, no = self.flow.fork(v.truth(self.b, value))
            return _pushed(yes, v.assuming(value, True)), _pushed(no, v.assuming(value, False))

    def _short_circuit(self, node: s.Binary, strings: bool) -> Split:
        depth, operands = len(self.flow.stack), [node.right]
        while isinstance(node.left, s.Binary) and node.left.operator == node.operator:
            node = node.left
            operands.append(node.right)
        order = 1 if node.operator == "and" else -1
        onward, decided = self._split(node.left, strings)[::order]
        while onward and operands:
            self.flow.join(onward, depth)
            onward, more = self._split(operands.pop(), strings)[::order]
            decided += more
        return (onward, decided) if order > 0 else (decided, onward)

    # Calls

    def _call(self, node: s.Call) -> Values:
        b, flow = self.b, self.flow
        depth, callee = len(flow.stack), self.expression(node.callee, strings=True)
        b.move_to(node.at)
        if node.method:
            flow.stack.append(self.tables.index(callee, Static(b.at, node.method), node.callee))
        elif isinstance(callee, Static) and callee.form == PRINT:
            return self.printer.call(node)
        elif isinstance(callee, Static) and isinstance(callee.form, Builtin):
            standard.require_supported(b, callee.form.name)  # before its arguments are refused
        elif isinstance(callee, Static) and callee.why == coerce.UNDEFINED:
            b.refuse(f"there is no function `{s.spell(node.callee)}` for a kernel to call")
        flow.stack.append(callee)
        flow.stack += self._values(node.arguments, strings=True)
        callee, *arguments = flow.pop(depth)
        b.move_to(node.at)
        with flow.within(node):
            results = self._invoke(callee, arguments, node)
        b.move_to(node.at)
        return results

    def _invoke(self, callee: LuaValue, arguments: Values, node: s.Expression) -> Values:
        named = node.callee if isinstance(node, s.Call) and not node.method else None
        *others, (_, last) = v.cases(coerce.narrow(self.b, callee, "function", "a call", named))
        if not others:
            return self._call_one(last, arguments, node)
        flow, depth = self.flow, len(self.flow.stack)

        def run(function: Variant) -> None:
            with flow.within(function.form):
                flow.stack.extend(self._call_one(function, arguments, node))

        arms = [(partial(flow.fork, test), partial(run, function)) for test, function in others]
        return flow.join_results(flow.switch(arms, partial(run, last)), depth)

    def _call_one(self, callee: Variant, arguments: Values, node: s.Expression) -> Values:
        b, round = self.b, self._round
        if isinstance(callee.form, Builtin):
            standard.require_supported(b, name := callee.form.name)
            parts = b, self.flow, self.tables, self.stores, round.allocator, self.library
            results = BUILTINS[name](b, Call(*parts, round.small_grid, name, arguments, node))
            return results if isinstance(results, list) else [results]
        assert isinstance(callee.form, Closure)
        self.inliner.loop_if_tail_call(callee.form, arguments, node)
        if callee.form.function not in round.inference.recursive:
            return self.inliner.inline(callee.form, arguments)
        point = callee.form.function, callee.form.outer, len(arguments)
        passed = calls.pass_arguments(self.flow, self.host, point, callee.form, arguments)
        if point not in round.recursive:
            self._compile_recursive(point)
        return calls.call(self.flow, point, round.recursive[point], passed)

    def _compile_recursive(self, point: Hashable) -> None:
        round = self._round
        function = Function(f"{round.signature.name}_recursive{len(round.recursive)}")
        round.recursive[point] = function
        inner = Compiler(round, self.b.for_callee(function), round.inference.name(point))
        with suppress(PathEnded):
            first = v.nil(inner.b)  # shows that it returns, even with no results
            results = inner.inliner.inline(*calls.prologue(inner.flow, inner.host, point))
            calls.epilogue(inner.flow, point, [first, *results])
        inner.b.finish()

    def library(self, name: str, *operands: Value) -> Value:
        """Applies a function of elementary.lua, which sees and renames none of the tables here."""
        if constant := elementary.folded(name, operands):
            return constant
        b, flow, budget = self.b, self.flow, self._budget
        reader, functions = elementary.library()
        callee = self.host.closure(functions[name.encode()], (), reader)
        saved = flow.pop(0), flow.tables, b.in_library, b.checked, budget.nesting
        flow.tables, b.in_library, b.checked, budget.nesting = {}, True, False, 0
        try:
            with flow.within((name, operands[0].type)):
                given: Values = [v.of_float(b.at, x, weak=False) for x in operands]
                return coerce.number(b, self.inliner.inline(callee, given)[0], name).real
        finally:
            flow.stack[:], flow.tables, b.in_library, b.checked, budget.nesting = saved


def _pushed(edges: list[Edge], value: LuaValue, instead: bool = False) -> list[Edge]:
    """Gives the paths with the value on top of their stacks, or `instead` of what is there."""
    return [e._replace(stack=(*e.stack[: len(e.stack) - instead], value)) for e in edges]


def _sources(values: list[s.Expression]) -> Iterator[s.Source]:
    return chain(values, repeat(None))


def _appends(target: s.Index) -> bool:
    """Whether the target has the shape `t[#t + 1]`."""
    match target.key:
        case s.Binary(operator="+", left=s.Unary(operator="#") as length, right=s.Literal(value=1)):
            return s.spell(length.operand) == s.spell(target.table)
    return False
