"""Functions, and the order of their blocks."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from typing import Self

from warplift.errors import InputError
from warplift.spirv.builder.block import Block
from warplift.spirv.builder.body import Body
from warplift.spirv.builder.encoder import Parent
from warplift.spirv.generated.enums import FunctionControl, Op
from warplift.spirv.operands import Input, Label, Routine, Type, Value, Words


class Function(Routine):
    """It can be called as soon as it exists, before it has a body."""

    module: Parent

    def __init__(self, module: Parent, name: str, type: Type, control: FunctionControl) -> None:
        super().__init__(module)
        self.name, self.type = name, type
        self.parameters = tuple(Value(module, parameter) for parameter in type.operands[1:])
        inputs = module._inputs(Op.Function, (control, type))
        self._head: Words = [Op.Function, type.operands[0], self, *inputs]
        self._variables: list[Words] = []
        self._blocks: list[Block] = []
        self._is_imported = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        for block in self._blocks:
            block.__exit__(error)

    def block(self, name: str | None = None) -> Block:
        """A new block. The first is the entry; the others can be made and filled in any order."""
        block = Block(self)
        self._blocks.append(block)
        return block.named(name) if name else block

    def body(self) -> Body:
        """The whole function as structured code, for use in a `with`."""
        if self._blocks:
            raise InputError(f"the function {self.name} has blocks already")
        return Body(self)

    def variable(self, pointer_type: Type, initializer: Input | None = None) -> Value:
        """OpVariable, which goes to the start of the entry block."""
        inputs = self.module._variable_inputs(pointer_type, initializer)
        variable = Value(self.module, pointer_type)
        self._variables.append([Op.Variable, pointer_type, variable, *inputs])
        return variable

    def _instructions(self) -> Iterator[Words]:
        self.__exit__(None)
        if self._is_imported == bool(self._blocks):
            trouble = "is imported, and has blocks" if self._blocks else "has no block"
            raise InputError(f"the function {self.name} {trouble}")
        yield self._head
        for parameter in self.parameters:
            yield [Op.FunctionParameter, parameter.type, parameter]
        for block in self._ordered_blocks():
            yield [Op.Label, block]
            if block is self._blocks[0]:
                yield from self._variables
            yield from block._phis
            yield from block._body
        yield [Op.FunctionEnd]

    def _ordered_blocks(self) -> Iterator[Block]:
        """As they were made, but each waits for a predecessor, and so for its dominators."""
        rank: dict[Label, int] = {block: number for number, block in enumerate(self._blocks)}
        seen: set[int] = set()
        for start in rank.values():  # after the entry, these are the unreachable ones
            ready = [start] if start not in seen else []
            seen.add(start)
            while ready:
                block = self._blocks[heapq.heappop(ready)]
                yield block
                for target in block._body[-1]:
                    if isinstance(target, Label) and rank.get(target) not in seen:
                        if target not in rank:
                            raise InputError(f"{self.name} branches into another function")
                        seen.add(rank[target])
                        heapq.heappush(ready, rank[target])
