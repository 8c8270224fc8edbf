"""What the decompiler is told of an op that is no C++ operator, and what that adds to a file."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from warplift.ir.types import Type

_COLUMNS = 100


class Sign(Enum):
    ANY = "any"  # the op says nothing of it, or it is no integer
    SIGNED = "signed"
    UNSIGNED = "unsigned"
    SAME = "same"  # either, but the same wherever one spelling has it


class Operand(NamedTuple):
    """How C++ must hold an operand, whose IR type says the rest."""

    sign: Sign = Sign.ANY  # of an integer, or of the one that a pointer points to
    exact: bool = False  # it picks an overload, so an implicit conversion will not do
    pointee: Type | None = None  # None takes a pointer to anything
    written: bool = False  # the pointer may not be to const


FREE = Operand()
SIGNED, UNSIGNED = Operand(Sign.SIGNED), Operand(Sign.UNSIGNED)


class Helper(NamedTuple):
    """A definition for the top of the file."""

    name: str
    text: str


class Spelling(NamedTuple):
    """An op as a postfix expression: a call, a member or a name.

    In the template, {0} and so on are the value's operands, each there once at most. Only a
    template that starts with an operand needs it in parentheses. There and in the helpers' texts, a
    $ goes before a helper's name, which may have to change.
    """

    template: str
    operands: tuple[Operand | None, ...] = ()  # None, or too few, for those that it leaves out
    result: Sign = Sign.ANY  # never ANY for an integer wider than a bool; a pointer is a void*
    helpers: tuple[Helper, ...] = ()  # each after those that it uses
    headers: tuple[str, ...] = ()
    negated: bool = False  # the op is the logical not of this

    def needing(self, *others: Spelling) -> Spelling:
        """With the helpers and headers of the others too."""
        every = *others, self
        return self._replace(
            helpers=tuple(dict.fromkeys(helper for each in every for helper in each.helpers)),
            headers=tuple(dict.fromkeys(header for each in every for header in each.headers)),
        )


def call(name: str, *operands: Operand, result: Sign = Sign.ANY) -> Spelling:
    """A function of the value's first operands, in their order."""
    places = ", ".join(f"{{{n}}}" for n in range(len(operands)))
    return Spelling(f"{name}({places})", operands, result)


def define(signature: str, *body: str, template: str = "") -> Helper:
    """A function. In its signature, a $ goes before its name."""
    lines = [f"template <{template}>"] * bool(template)
    head = f"__device__ __forceinline__ {signature} {{"
    if len(head) > _COLUMNS:
        name, _, parameters = head.partition("(")
        lines += [name + "("]
        listed = re.sub(r"(?<!,) ", "\0", parameters)  # it breaks only after a comma
        lines += ["    " + row.replace("\0", " ") for row in textwrap.wrap(listed, _COLUMNS - 4)]
    else:
        lines.append(head)
    lines += [*(f"  {line}" for line in body), "}"]
    return Helper(re.findall(r"\$(\w+)\(", signature)[0], "\n".join(lines))


def call_helper(helper: Helper, *operands: Operand, result: Sign = Sign.ANY) -> Spelling:
    return call("$" + helper.name, *operands, result=result)._replace(helpers=(helper,))


class Preamble:
    """The headers and helpers of one file. No helper gets a name in `taken`."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._headers: set[str] = set()
        self._helpers: dict[Helper, str] = {}
        self._definitions: list[str] = []
        self._templates: dict[Spelling, str] = {}
        self.names: set[str] = set()  # those that the spellings so far mention: no variable's

    def copy(self) -> Preamble:
        twin = Preamble()
        vars(twin).update({name: part.copy() for name, part in vars(self).items()})
        return twin

    def reserve(self, names: Iterable[str]) -> None:
        """No later helper gets one of these."""
        self._taken.update(names)

    def use(self, spelling: Spelling) -> str:
        """Its template, for `str.format`."""
        if spelling not in self._templates:
            names: dict[str, str] = {}
            for helper in spelling.helpers:
                names[helper.name] = self._helpers.get(helper) or self._free_name(helper.name)
                if helper not in self._helpers:
                    self._helpers[helper] = names[helper.name]
                    self._definitions.append(_named(helper.text, names))
            self._headers.update(spelling.headers)
            self._templates[spelling] = template = _named(spelling.template, names)
            self.names.update(re.findall(r"(?<![\w.])[A-Za-z_]\w*", template.partition('"')[0]))
        return self._templates[spelling]

    def _free_name(self, wanted: str) -> str:
        name, number = wanted, 1
        while name in self._taken:
            name = f"{wanted}_{(number := number + 1)}"
        self._taken.add(name)
        self.names.add(name)
        return name

    def text(self) -> str:
        """Empty, or ending in a blank line."""
        includes = "\n".join(f"#include <{header}>" for header in sorted(self._headers))
        return "".join(section + "\n\n" for section in (includes, *self._definitions) if section)


def _named(text: str, names: dict[str, str]) -> str:
    return re.sub(r"\$(\w+)", lambda found: names.get(found[1], found[0]), text)
