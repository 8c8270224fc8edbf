"""What the decompiler is told of an op that is no C++ operator, and what that adds to a file."""

from __future__ import annotations

import re
from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from warplift.ir.types import Type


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


class Helper(NamedTuple):
    """A definition for the top of the file. In its text, $name stands for its name."""

    name: str
    text: str
    headers: tuple[str, ...] = ()


class Spelling(NamedTuple):
    """An op as a postfix expression: a call, a member or a name.

    In the template, {0} and so on are the value's operands, each there once at most, and $name is
    the helper's name. Only a template that starts with an operand needs it in parentheses.
    """

    template: str
    operands: tuple[Operand | None, ...] = ()  # None, or too few, for those that it leaves out
    result: Sign = Sign.ANY  # never ANY for an integer wider than a bool; a pointer is a void*
    helper: Helper | None = None
    headers: tuple[str, ...] = ()
    negated: bool = False  # the op is the logical not of this


class Preamble:
    """The headers and helpers of one file. No helper gets a name in `taken`."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._headers: set[str] = set()
        self._helpers: dict[Helper, str] = {}
        self._templates: dict[Spelling, str] = {}
        self.names: set[str] = set()  # those that the spellings so far mention: no variable's

    def copy(self) -> Preamble:
        twin = Preamble()
        vars(twin).update({name: part.copy() for name, part in vars(self).items()})
        return twin

    def use(self, spelling: Spelling) -> str:
        """Its template, for `str.format`."""
        if spelling not in self._templates:
            template = spelling.template
            self._headers.update(spelling.headers)
            if spelling.helper:
                template = template.replace("$name", self._define(spelling.helper), 1)
            self.names.update(re.findall(r"(?<![\w.])[A-Za-z_]\w*", template.partition('"')[0]))
            self._templates[spelling] = template
        return self._templates[spelling]

    def _define(self, helper: Helper) -> str:
        if helper not in self._helpers:
            name, number = helper.name, 1
            while name in self._taken:
                name = f"{helper.name}_{(number := number + 1)}"
            self._taken.add(name)
            self._helpers[helper] = name
            self._headers.update(helper.headers)
        return self._helpers[helper]

    def text(self) -> str:
        """Empty, or ending in a blank line."""
        includes = "\n".join(f"#include <{header}>" for header in sorted(self._headers))
        helpers = [helper.text.replace("$name", name) for helper, name in self._helpers.items()]
        return "".join(section + "\n\n" for section in (includes, *helpers) if section)
