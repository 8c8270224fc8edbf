"""A basic block, and its phis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol, Self

from warplift.errors import InputError
from warplift.spirv import tables
from warplift.spirv.builder.encoder import Encoder, Parent, Result
from warplift.spirv.builder.numbers import as_value
from warplift.spirv.generated.core import BlockInstructions
from warplift.spirv.generated.enums import Op
from warplift.spirv.layout import TERMINATORS
from warplift.spirv.operands import Input, Label, Type, Value, Words

_TERMINATORS = frozenset(i.opcode for i in tables.BY_OPCODE.values() if i.name in TERMINATORS)


class Blocks(Protocol):
    """What a block needs of its function."""

    module: Parent
    name: str
    type: Type
    _blocks: list[Block]

    def block(self, name: str | None = None) -> Block: ...
    def variable(self, pointer_type: Type, initializer: Input | None = None) -> Value: ...


class Phi(Value):
    __slots__ = ("_words",)
    _words: Words
    module: Parent

    def add(self, value: Input, parent: Label) -> Self:
        """Says which value comes from the block `parent`."""
        value = as_value(self.module, self.type, value)
        self._words += self.module._inputs(Op.Phi, [[(value, parent)]])
        return self


class Block(Label, Encoder, BlockInstructions):
    """Has a method for every instruction that stands in a block."""

    module: Parent

    def __init__(self, function: Blocks) -> None:
        super().__init__(function.module)
        self.function, self._returns = function, function.type.operands[0]
        self._phis: list[Words] = []
        self._body: list[Words] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is None and not self.terminated:
            raise InputError(f"block %{self.id} of {self.function.name} has no terminator")

    @property
    def terminated(self) -> bool:
        return bool(self._body) and self._body[-1][0] in _TERMINATORS

    def phi(self, result_type: Type, *incoming: tuple[Input, Label]) -> Phi:
        """OpPhi, which goes to the start of the block. `Phi.add` takes the later edges."""
        type = self._own_type("OpPhi", result_type)
        pairs = [(as_value(self.module, type, value), parent) for value, parent in incoming]
        inputs, phi = self._inputs(Op.Phi, [pairs]), Phi(self.module, type)
        phi._words = [Op.Phi, result_type, phi, *inputs]
        self._phis.append(phi._words)
        return phi

    def switch(self, selector: Value, default: Label, *cases: tuple[int, Label]) -> None:
        """OpSwitch. Each literal is as wide as the selector."""
        words: Words = [Op.Switch, *self._inputs(Op.Switch, (selector, default))]
        for literal, target in cases:
            words += self.module._number(selector.type, literal)
            words += self._inputs(Op.Branch, [target])
        self._place(words)

    def _place(self, words: Words) -> None:
        body = self._body
        if body and body[-1][0] in _TERMINATORS:
            name = tables.BY_OPCODE[int(words[0])].name
            raise InputError(f"{name}: block %{self.id} of {self.function.name} has ended already")
        body.append(words)

    def _define(self, head: Words, inputs: Words, make: Callable[[], Result]) -> Result:
        result = make()
        self._place([*head, result, *inputs])
        return result
