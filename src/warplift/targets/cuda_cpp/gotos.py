"""Removes forward gotos, by nesting what they skip, by `break` and `continue`, or with a flag."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import copy

from warplift.targets.cuda_cpp import syntax as cpp
from warplift.targets.cuda_cpp.syntax import BOOL, Body, If, Label, Statement, Variable

DEEPEST = 48  # beyond this, a goto stays
_DEEPEST_TO_READ = 6
_MOST_FLAG_TESTS = 3
_MOST_COPIED = 4  # statements that are repeated to save a flag
_SHORT = 3  # statements that read better in an `if` than after an early `return`


class _Stuck(Exception):
    pass


class Sequence:
    """A list of statements that grows at its end."""

    def __init__(self) -> None:
        self.body: Body = []
        self._first: dict[Label, int] = {}  # no goto to a label comes before this statement

    def extend(self, statements: Iterable[Statement]) -> None:
        for statement in statements:
            for label in statement.targets:
                self._first[label] = min(self._first.get(label, len(self.body)), len(self.body))
            self.body.append(statement)

    def arrive(self, label: Label, shortcut: Statement | None = None) -> None:
        """The label is here. `shortcut` is a `continue` or a `return` that leads here too."""
        start = min(self._first.pop(label, len(self.body)), len(self.body))
        skipped = self.body[start:]
        del self.body[start:]
        stray = [s.label for s in skipped if isinstance(s, cpp.Labelled)]
        is_entered = any(self._first.get(other, start) < start for other in stray)
        self.extend(_without_gotos(skipped, label, shortcut, is_entered))


def _without_gotos(body: Body, label: Label, shortcut: Statement | None, is_entered: bool) -> Body:
    """With `is_entered`, a goto from before leads into the body, which so cannot be nested."""
    once = None
    is_closed = not any(s.breaks or s.continues or s.targets - {label} for s in body)
    if is_closed and not shortcut and not is_entered:
        once = cpp.Loop(body, cpp.boolean(False), tests_last=True)
    attempts = [(body, _DEEPEST_TO_READ), (Body([once]), DEEPEST)] if once else []
    for attempt, deepest in [*attempts, (body, DEEPEST)]:
        try:
            return _Removal(label, shortcut, deepest).run(attempt)
        except _Stuck:
            continue
    if shortcut:
        body = _replaced(body, label, lambda: [shortcut], isinstance(shortcut, cpp.Return))
    while body and body[-1] == cpp.Goto(label):
        body = body[:-1]
    return [*body, cpp.Labelled(label)] if any(label in s.targets for s in body) else body


def _replaced(body: Body, label: Label, make: Callable[[], Body], in_loops: bool) -> Body:
    result: Body = []
    for statement in body:
        if label not in statement.targets or (isinstance(statement, cpp.Loop) and not in_loops):
            result.append(statement)
        elif isinstance(statement, cpp.Goto):
            result += make()
        else:
            inner = [_replaced(each, label, make, in_loops) for each in statement.bodies()]
            result.append(cpp.with_bodies(statement, inner))
    return result


def _size(body: Body, enough: int) -> int:
    return sum(1 for _ in zip(range(enough), cpp.walk(body[:enough])))


class _Removal:
    """Rewrites statements so that running off their end is what reaches the label."""

    def __init__(self, label: Label, shortcut: Statement | None, deepest: int) -> None:
        self._label, self._shortcut, self._deepest = label, shortcut, deepest
        self._flag = cpp.name(Variable(BOOL, "done"))
        self._flag_tests = 0

    def run(self, body: Body) -> Body:
        result = self._leave(body, 0, False)
        if self._flag_tests > _MOST_FLAG_TESTS or any(s.depth > 2 * DEEPEST for s in result):
            raise _Stuck
        return [cpp.Assign(self._flag, cpp.boolean(False)), *result] if self._flag_tests else result

    def _leave(self, body: Body, depth: float, is_flagged: bool) -> Body:
        """With `is_flagged`, each goto already sets the flag."""
        if depth > self._deepest:
            raise _Stuck
        result: Body = []
        for index, statement in enumerate(body):
            if self._label not in statement.targets:
                result.append(statement)
            elif index == len(body) - 1:
                result += self._leave_last(statement, depth, is_flagged)
            elif self._shortcut and self._prefers_shortcut(statement, body, index, depth):
                result += self._jump([statement], self._shortcut, is_flagged)
            else:
                rest = body[index + 1 :]
                if any(isinstance(other, cpp.Labelled) for other in rest):
                    raise _Stuck
                return result + self._skip(statement, rest, depth, is_flagged)
        return result

    def _prefers_shortcut(self, statement: Statement, body: Body, index: int, depth: float) -> bool:
        if not isinstance(statement, If) or depth >= _DEEPEST_TO_READ // 2:
            return True
        if all(map(cpp.falls_through, statement.bodies())):
            return True
        if self._shortcut is cpp.CONTINUE:
            return False
        enough = _SHORT + 1 + 4 * (_size([statement], 20) - 2)
        return _size(body[index + 1 : index + 2 + enough], enough + 1) > enough

    def _leave_last(self, statement: Statement, depth: float, is_flagged: bool) -> Body:
        if isinstance(statement, cpp.Goto):
            return []
        if isinstance(statement, If):
            arms = (self._leave(arm, depth, is_flagged) for arm in statement.bodies())
            return [cpp.conditionally(statement.test, *arms)]
        inner = [self._jump(body, cpp.BREAK, is_flagged) for body in statement.bodies()]
        return [cpp.with_bodies(statement, inner)]

    def _skip(self, statement: Statement, rest: Body, depth: float, is_flagged: bool) -> Body:
        """The statement has a goto that skips the rest."""
        if isinstance(statement, If):
            then, otherwise = statement.then, statement.otherwise
            arms = None
            if not cpp.falls_through(then) or not cpp.falls_through(otherwise):
                arms = [arm + rest if cpp.falls_through(arm) else arm for arm in (then, otherwise)]
            elif _is_copyable(rest) and len(rest) * (_ways_out([statement]) - 1) <= _MOST_COPIED:
                arms = [_appended(arm, rest) for arm in (then, otherwise)]
            if arms:
                is_else_if = isinstance(rest[0], If) and len(then) > 1  # which is not indented
                deeper = depth + (
                    _DEEPEST_TO_READ / DEEPEST if is_else_if and self._deepest < DEEPEST else 1
                )
                left = (self._leave(arm, deeper, is_flagged) for arm in arms)
                return [cpp.conditionally(statement.test, *left)]
        first = self._with_flag(statement, is_flagged)
        return [*first, If(cpp.negated(self._flag), self._leave(rest, depth + 1, is_flagged))]

    def _with_flag(self, statement: Statement, is_flagged: bool) -> Body:
        """Its gotos set the flag, and lead to just after it."""
        self._flag_tests += 1
        if self._flag_tests > _MOST_FLAG_TESTS:
            raise _Stuck

        def flagged() -> Body:
            return [cpp.Assign(self._flag, cpp.boolean(True)), cpp.Goto(self._label)]

        (statement,) = (
            [statement] if is_flagged else _replaced([statement], self._label, flagged, True)
        )
        return self._leave_last(statement, 0, True)

    def _jump(self, body: Body, jump: Statement, is_flagged: bool) -> Body:
        """Writes each goto as this jump. One that an inner loop would catch needs the flag."""
        result: Body = []
        for statement in body:
            is_caught = isinstance(statement, cpp.Loop) or (
                isinstance(statement, cpp.Switch) and jump is cpp.BREAK
            )
            if self._label not in statement.targets:
                result.append(statement)
            elif isinstance(statement, cpp.Goto):
                result.append(jump)
            elif is_caught and isinstance(self._shortcut, cpp.Return):
                result += _replaced([statement], self._label, lambda: [cpp.Return()], True)
            elif is_caught and not statement.falls_through:
                result += [*self._leave_last(statement, 0, is_flagged), jump]
            elif is_caught:
                result += [*self._with_flag(statement, is_flagged), If(self._flag, [jump])]
            else:
                inner = [self._jump(each, jump, is_flagged) for each in statement.bodies()]
                result.append(cpp.with_bodies(statement, inner))
        return result


def _is_copyable(body: Body) -> bool:
    """A call may be a collective, which all its lanes must reach at one place."""
    is_flat = len(body) <= _MOST_COPIED and not any(statement.depth for statement in body)
    return is_flat and not any(x.has_call for statement in body for x in statement.expressions())


def _ways_out(body: Body) -> int:
    if body and isinstance(last := body[-1], If) and last.targets:
        return sum(map(_ways_out, last.bodies()))
    return cpp.falls_through(body)


def _appended(body: Body, rest: Body) -> Body:
    """Puts `rest` at each place where the body runs off its end."""
    if body and isinstance(last := body[-1], If) and last.targets:
        return [*body[:-1], If(last.test, *(_appended(arm, rest) for arm in last.bodies()))]
    copies = [copy(s) if isinstance(s, cpp.Assign) else s for s in rest]
    return body + copies if cpp.falls_through(body) else body
