"""Rewrites structured statements into their usual forms: `for`, `while`, `?:` and early exits."""

from __future__ import annotations

from collections import Counter
from itertools import takewhile

from warplift.targets.cuda_cpp import pointers
from warplift.targets.cuda_cpp import syntax as cpp
from warplift.targets.cuda_cpp.syntax import Assign, Body, Expr, If, Kind, Loop, Statement, Variable

_LARGEST_CHOICE, _LARGEST_TEST = 32, 48  # in parts of an expression
_MOST_STEPS = 3
_FURTHEST_START = 64


def polish(body: Body) -> Body:
    reads = Counter(x for statement in cpp.walk(body) for x in cpp.variables_read(statement))
    return _polished(body, reads)


def _polished(body: Body, reads: Counter[Variable]) -> Body:
    result: Body = []
    for statement in body:
        statement = cpp.with_bodies(
            statement, [_polished(inner, reads) for inner in statement.bodies()]
        )
        if isinstance(statement, If):
            _add_if(result, statement)
        elif isinstance(statement, Loop) and statement.test is None:
            _add_loop(result, statement)
        elif isinstance(statement, cpp.Switch):
            idle = cpp.Case((), [cpp.BREAK])
            result.append(cpp.Switch(statement.selector, [c for c in statement.cases if c != idle]))
        elif isinstance(statement, cpp.Jump) and result and _only_jumps(result[-1], statement):
            result[-1] = statement
        elif result and (merged := _passed_on(result[-1], statement, reads)):
            result[-1] = merged
        else:
            result.append(statement)
    return result


def _only_jumps(statement: Statement, jump: Statement) -> bool:
    is_same = isinstance(statement, If) and (statement.then, statement.otherwise) == ([jump], [])
    return is_same and not any(test.has_call for test in statement.expressions())


def _passed_on(first: Statement, second: Statement, reads: Counter[Variable]) -> Statement | None:
    """One statement, if the second only stores or returns what the first has just chosen."""
    variable = cpp.assigned(first)
    if not isinstance(first, Assign) or not variable or reads[variable] != 1:
        return None
    if isinstance(second, cpp.Return) and second.value and second.value.variable is variable:
        return cpp.Return(first.value) if first.value.type == variable.type else None
    if not isinstance(second, Assign) or second.value.variable is not variable or second.is_copy:
        return None
    is_alike = second.target.type.unqualified == variable.type
    is_free = first.value.kind is Kind.CONDITIONAL and not second.target.has_call
    is_free = is_free and not (
        first.value.has_call and any(x.may_touch_memory for x in second.target.operands)
    )
    return Assign(second.target, first.value, second.location) if is_alike and is_free else None


def _add_if(result: Body, statement: If) -> None:
    test, then, otherwise = statement.test, statement.then, statement.otherwise
    if not then and not otherwise:
        result += [statement] * test.has_call
        return
    if otherwise and _reads_better_inverted(test, then, otherwise):
        test, then, otherwise = cpp.negated(test), otherwise, then
    if otherwise and not cpp.falls_through(then):
        result += [If(test, then), *otherwise]
    elif choice := _as_choice(test, then, otherwise or result[-1:], not otherwise):
        result[len(result) - (not otherwise) :] = [choice]
    elif (
        not otherwise
        and len(then) == 1
        and isinstance(inner := then[0], If)
        and (not inner.otherwise and len(test.parts()) + len(inner.test.parts()) <= _LARGEST_TEST)
    ):
        result.append(If(cpp.logical("&&", test, inner.test), inner.then))
    else:
        result.append(If(test, then, otherwise))


def _reads_better_inverted(test: Expr, then: Body, otherwise: Body) -> bool:
    """An arm that leaves comes first, an `else if` last, and otherwise the positive test."""
    if not then or cpp.falls_through(then) != cpp.falls_through(otherwise):
        return cpp.falls_through(then)
    chains = [len(arm) == 1 and isinstance(arm[0], If) for arm in (then, otherwise)]
    if chains[0] != chains[1]:
        return chains[0]
    return test.is_prefix("!") or test.is_binary("!=", ">=", "||")


def _as_choice(test: Expr, then: Body, otherwise: Body, is_before: bool) -> Assign | None:
    """One assignment for two. With `is_before`, the second is a default that precedes the `if`."""
    if len(then) != 1 or len(otherwise) != 1:
        return None
    (yes,), (no,) = then, otherwise
    if not (isinstance(yes, Assign) and isinstance(no, Assign)) or yes.target != no.target:
        return None
    variable = yes.target.variable
    if not variable or sum(len(x.parts()) for x in (test, yes.value, no.value)) > _LARGEST_CHOICE:
        return None
    if is_before and (not no.is_copy or variable in (*test.variables(), *yes.value.variables())):
        return None
    choice = pointers.choice(test, yes.value, no.value, variable.type)
    return Assign(yes.target, choice, yes.location)


def _exit_test(statement: Statement) -> Expr | None:
    """The condition for going on, if the statement only leaves the loop otherwise."""
    is_exit = (
        isinstance(statement, If) and statement.then == [cpp.BREAK] and not statement.otherwise
    )
    return cpp.negated(statement.test) if isinstance(statement, If) and is_exit else None


def _add_loop(result: Body, loop: Loop) -> None:
    body, step, continues = loop.body, loop.step, any(s.continues for s in loop.body)
    if not continues:
        body, step = body + step, []
    if body and (test := _exit_test(body[0])):
        body = body[1:]
        if not continues:
            body, step = _split_step(body, test)
        result.append(Loop(body, test, _take_start(result, test, step), step, unroll=loop.unroll))
    elif body and not continues and (test := _exit_test(body[-1])):
        result.append(Loop(body[:-1], test, tests_last=True, unroll=loop.unroll))
    else:
        result.append(Loop(body, step=step, unroll=loop.unroll))


def _split_step(body: Body, test: Expr) -> tuple[Body, Body]:
    """Takes the last updates for a `for`, if the very last changes what the test reads."""
    changed = set(map(cpp.assigned, cpp.walk(body)))
    count = sum(1 for _ in takewhile(lambda each: _is_step(each, changed), reversed(body)))
    if not count or cpp.assigned(body[-1]) not in test.variables():
        return body, []
    if count > min(_MOST_STEPS, len(set(map(cpp.assigned, body[-count:])))):
        count = 1  # two changes of one variable must keep their order
    return body[:-count], body[-1:] + body[-count:-1]


def _is_step(statement: Statement, changed: set[Variable | None]) -> bool:
    """Whether it moves a counter or a pointer by what the loop does not change."""
    variable = cpp.assigned(statement)
    if not isinstance(statement, Assign) or not variable or variable.type.base.kind == "float":
        return False
    value = statement.value.operands[0] if statement.value.is_prefix("&") else statement.value
    is_plain = value.kind is Kind.BINARY or (
        value is not statement.value and value.text == cpp.INDEX
    )
    is_own = changed.intersection(value.variables()) == {variable} and len(value.parts()) < 8
    return is_plain and is_own and not any(part.may_touch_memory for part in value.operands)


def _take_start(before: Body, test: Expr, step: Body) -> Body:
    """Removes the assignment that starts a counter, if it can move past those after it."""
    counters = set(map(cpp.assigned, step)).intersection(test.variables())
    passed: list[Assign] = []
    for statement in before[: -_FURTHEST_START - 1 : -1]:
        if not isinstance(statement, Assign) or not (variable := cpp.assigned(statement)):
            break
        if variable in counters and all(_commute(statement, other) for other in passed):
            return [before.pop(-1 - len(passed))]
        passed.append(statement)
    return []


def _commute(x: Assign, y: Assign) -> bool:
    if x.value.may_touch_memory and y.value.may_touch_memory:
        return False
    pairs = ((x, y), (y, x))
    return all(cpp.assigned(a) not in (cpp.assigned(b), *b.value.variables()) for a, b in pairs)
