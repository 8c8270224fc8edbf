"""Prints the syntax tree. Earlier steps bound its depth, so this may recurse."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from warplift.errors import printable
from warplift.targets.cuda_cpp import syntax as cpp
from warplift.targets.cuda_cpp.operations import Preamble, spell_type
from warplift.targets.cuda_cpp.syntax import Body, CType, Expr, Kind, Statement

COLUMNS, INDENT = 100, "  "
_LEVELS = ["||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %"]
_BINDING = {sign: level for level, signs in enumerate(_LEVELS, 1) for sign in signs.split()}
_UNARY, _TIGHTEST = len(_LEVELS) + 1, len(_LEVELS) + 2
_BITWISE = ("|", "^", "&", "<<", ">>")
_COMPOUND = (*_BITWISE, "+", "-", "*", "/", "%")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[(\[{]|[)\]}]|, |; | [?:] | [-+*/%&|^<>=!]{1,3} ')
_BREAKS = {";": -3, ",": -2, "?": -1, ":": -1, **_BINDING}


def comment(text: str) -> str:
    """One line. A backslash at its end would take the next line into the comment."""
    text = printable(text).rstrip()
    return f"// {text}{'.' * text.endswith(chr(92))}".rstrip()


def wrapped(line: str) -> list[str]:
    """Breaks a long line after the loosest operators that there are."""
    margin = " " * (len(line) - len(line.lstrip()) + 2 * len(INDENT))
    breaks, lines, start = list(_breaks(line)) if len(line) > COLUMNS else [], list[str](), 0
    while len(lead := margin * bool(lines)) + len(line) - start > COLUMNS:
        breaks = [each for each in breaks if each[0] > start]
        room = start + COLUMNS + 1 - len(lead)
        fitting = [each for each in breaks if each[0] <= room] or breaks[:1]
        if not fitting:
            break
        late = [each for each in fitting if each[0] > room - COLUMNS * 2 // 3] or fitting
        end = min(reversed(late), key=lambda each: each[1])[0]
        lines.append(lead + line[start:end].rstrip())
        start = end
    return [*lines, lead + line[start:]]


def _breaks(line: str) -> Iterator[tuple[int, tuple[int, int]]]:
    """Each place where a line may end, with how tightly the text is bound there."""
    depth, has_broken = 0, False
    for token in _TOKEN.finditer(line):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] == "(" and token.start() > COLUMNS // 2 and not has_broken:  # a long name's
            yield token.end(), (depth, _TIGHTEST)
        elif token[0].endswith(" "):
            has_broken = True
            yield token.end(), (depth, _BREAKS.get(token[0].strip(), _TIGHTEST))


def _binding(x: Expr) -> int:
    if x.kind is Kind.BINARY:
        return _BINDING[x.text]
    if x.kind is Kind.CONDITIONAL:
        return 0
    is_unary = x.kind is Kind.PREFIX or x.kind is Kind.CAST or x.text[:1] in ("-", "!")
    return _UNARY if is_unary else _TIGHTEST


def _is_unclear(outer: Expr, inner: Expr) -> bool:
    """Whether few readers would be sure how the two operators bind."""
    if inner.kind is not Kind.BINARY:
        return False
    if outer.text in cpp.COMPARISONS:
        return inner.text in (*cpp.COMPARISONS, *_BITWISE)
    if outer.text == "||":
        return inner.text == "&&"
    return outer.text in _BITWISE and (inner.text != outer.text or outer.text in ("<<", ">>"))


class Printer:
    def __init__(self, preamble: Preamble, sources: bool = False) -> None:
        self._preamble = preamble
        self._sources = sources

    def type(self, type: CType) -> str:
        qualifiers = "const " * type.const + "volatile " * type.volatile
        if type.pointee:
            return f"{self.type(type.pointee)}* {qualifiers}".rstrip()
        if type.base.kind == "void":
            return qualifiers + (type.struct or "void")
        return qualifiers + self._preamble.use(spell_type(type.base, type.signed))

    def declaration(self, variable: cpp.Variable) -> str:
        return f"{self.type(variable.type)} {variable.name}"

    def expression(self, x: Expr, binding: int = 0) -> str:
        text = self._bare(x)
        return f"({text})" if binding and _binding(x) < binding else text

    def _bare(self, x: Expr) -> str:
        if x.variable:
            return x.variable.name
        if x.kind is Kind.LITERAL or x.kind is Kind.OBJECT:
            return x.text
        if x.kind is Kind.POSTFIX:
            leading = [x.text.startswith(f"{{{n}}}") for n in range(len(x.operands))]
            return x.text.format(
                *map(self.expression, x.operands, [_TIGHTEST * n for n in leading])
            )
        if x.kind is Kind.CAST:
            if (type := self.type(x.type)).isidentifier():
                return f"{type}({self.expression(x.operands[0])})"
            return f"({type}){self.expression(x.operands[0], _UNARY)}"
        if x.kind is Kind.PREFIX:
            inner = self.expression(x.operands[0], _UNARY)
            return f"{x.text}({inner})" if inner[0] == x.text else x.text + inner
        if x.kind is Kind.CONDITIONAL:
            test, yes, no = x.operands
            return f"{self.expression(test, 1)} ? {self.expression(yes, 1)} : {self.expression(no)}"
        left, right = (
            self.expression(part, _UNARY if _is_unclear(x, part) else _BINDING[x.text] + side)
            for side, part in enumerate(x.operands)
        )
        return f"{left} {x.text} {right}"

    def _assignment(self, statement: cpp.Assign) -> str:
        target, value = statement.target, statement.value
        if statement.declares and target.variable:
            return f"{self.declaration(target.variable)} = {self.expression(value)}"
        place = self.expression(target)
        if update := _update(target, value):
            operator, amount = update
            if operator in "+-" and amount.text == "1":
                return self.expression(target, _TIGHTEST) + operator * 2
            return f"{place} {operator}= {self.expression(amount)}"
        return f"{place} = {self.expression(value)}"

    def _simple(self, statement: Statement) -> str | None:
        """The text of a statement that holds no other, without its semicolon."""
        match statement:
            case cpp.Assign():
                return self._assignment(statement)
            case cpp.Evaluate(value):
                return self.expression(value)
            case cpp.Declare(variable):
                return self.declaration(variable)
            case cpp.Return(result):
                return f"return {self.expression(result)}" if result else "return"
            case cpp.Jump(keyword):
                return keyword
            case cpp.Goto(label):
                return f"goto {label.name}"
        return None

    def _note(self, statement: Statement) -> str:
        has_source = self._sources and isinstance(statement, cpp.Assign | cpp.Evaluate)
        location = getattr(statement, "location", None) if has_source else None
        return "  " + comment(location.comment()) if location else ""

    def lines(self, body: Body, margin: str = INDENT) -> list[str]:
        lines: list[str] = []
        for type, alike in groupby(body, key=self._declared_type):
            if type:
                texts = [
                    text.removeprefix(type + " ") for text in filter(None, map(self._simple, alike))
                ]
                lines += wrapped(f"{margin}{type} {', '.join(texts)};")
            else:
                lines += self._lines(alike, margin)
        return lines

    def _declared_type(self, statement: Statement) -> str:
        """If it is a declaration short enough to share its line with its neighbours."""
        type = statement.variable.type if isinstance(statement, cpp.Declare) else None
        if isinstance(statement, cpp.Assign) and statement.declares and statement.is_copy:
            type = statement.target.type
        return self.type(type) if type and not type.pointee else ""

    def _lines(self, body: Iterable[Statement], margin: str) -> list[str]:
        lines: list[str] = []
        for statement in body:
            if (text := self._simple(statement)) is not None:
                lines += wrapped(f"{margin}{text};")
                lines[-1] += self._note(statement)
            elif isinstance(statement, cpp.Labelled):
                lines.append(f"{margin[len(INDENT) :]}{statement.label.name}:;")
            elif isinstance(statement, cpp.If):
                lines += self._if(statement, margin)
            elif isinstance(statement, cpp.Loop):
                lines += self._loop(statement, margin)
            elif isinstance(statement, cpp.Switch):
                lines += self._switch(statement, margin)
        return lines

    def _one_line(self, head: str, body: Body) -> str | None:
        text = self._simple(body[0]) if len(body) == 1 else None
        if text is None or len(head) + len(text) + 2 > COLUMNS or _declares(body):
            return None
        return f"{head} {text};{self._note(body[0])}"

    def _block(self, head: str, body: Body, margin: str) -> list[str]:
        return [*wrapped(f"{margin}{head} {{"), *self.lines(body, margin + INDENT)]

    def _if(self, statement: cpp.If, margin: str) -> list[str]:
        arms: list[tuple[str, Body]] = []
        rest: Body = [statement]
        while len(rest) == 1 and isinstance(inner := rest[0], cpp.If):
            arms.append((f"{'else ' * bool(arms)}if ({self.expression(inner.test)})", inner.then))
            rest = inner.otherwise
        arms += [("else", rest)] * bool(rest)
        short = [self._one_line(margin + head, body) for head, body in arms]
        if all(short):
            return list(filter(None, short))
        blocks = (self._block("} " * bool(n) + h, body, margin) for n, (h, body) in enumerate(arms))
        return [*(line for block in blocks for line in block), margin + "}"]

    def _list(self, statements: Iterable[Statement]) -> str:
        return ", ".join(filter(None, map(self._simple, statements)))

    def _loop(self, loop: cpp.Loop, margin: str) -> list[str]:
        # The original is unrolled as far as its compiler wanted, and nvcc would do it again.
        pragma = f"{margin}#pragma unroll {loop.unroll or ''}".rstrip()
        test = self.expression(loop.test) if loop.test else ""
        if loop.tests_last:
            ending = wrapped(f"{margin}}} while ({test});")
            return [*[pragma] * (test != "false"), *self._block("do", loop.body, margin), *ending]
        head = f"while ({test or 'true'})"
        if loop.start or loop.step:
            head = f"for ({self._list(loop.start)}; {test}; {self._list(loop.step)})"
        if line := self._one_line(margin + head, loop.body):
            return [pragma, line]
        if not loop.body:
            return [pragma, *wrapped(f"{margin}{head} {{}}")]
        return [pragma, *self._block(head, loop.body, margin), margin + "}"]

    def _switch(self, switch: cpp.Switch, margin: str) -> list[str]:
        lines = wrapped(f"{margin}switch ({self.expression(switch.selector)}) {{")
        inner = margin + INDENT
        for values, body in switch.cases:
            *others, head = [f"case {self.expression(value)}:" for value in values] or ["default:"]
            lines += [inner + other for other in others]
            if line := self._short_case(inner + head, body):
                lines.append(line)
            elif _declares(body):
                lines += [*self._block(head, body, inner), inner + "}"]
            else:
                lines += [inner + head, *self.lines(body, inner + INDENT)]
        return [*lines, margin + "}"]

    def _short_case(self, head: str, body: Body) -> str | None:
        if len(body) == 2 and body[1] is cpp.BREAK and not self._sources:
            head, body = self._one_line(head, body[:1]) or "", body[1:]
        return self._one_line(head, body) if head else None


def _declares(body: Body) -> bool:
    return any(
        isinstance(s, cpp.Declare) or (isinstance(s, cpp.Assign) and s.declares) for s in body
    )


def _update(target: Expr, value: Expr) -> tuple[str, Expr] | None:
    """The operator and the operand of a compound assignment, if one says the same."""
    if value.is_prefix("&") and value.operands[0].text == cpp.INDEX:
        base, index = value.operands[0].operands
        return ("+", index) if base == target else None
    if not value.is_binary(*_COMPOUND):
        return None
    (x, y), target = value.operands, replace(target, type=target.type.unqualified)
    if x == target:
        return value.text, y
    return (value.text, x) if y == target and value.text in "+*&|^" else None
