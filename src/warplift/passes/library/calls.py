"""The ops for calls of CUDA's mathematical library. Only the C++ target has them."""

from typing import NamedTuple

from warplift.ir.core import Function
from warplift.ir.op import Op
from warplift.ir.types import Type


class Pair(NamedTuple):
    """A function such as `sincosf`, which takes a number and gives two through pointers."""

    name: str
    type: Type

    @property
    def operand_types(self) -> tuple[Type, ...]:
        return (self.type,)

    @property
    def result_types(self) -> tuple[Type, ...]:
        return self.type, self.type


# nvcc may fuse a product into a function's first sum, or its last product into a sum that follows.
# Neither is what these ops mean.
LIBRARY = Op("library", "F ... -> F", "The function of this name, as nvcc has it.", attr=str)
LIBRARY_PAIR = Op("library_pair", "* -> void", "One with two results.", attr=Pair)
# Until `call_helpers` makes it a call, it can be moved and rolled like any other pure op.
HELPER = Op("helper", "F F -> F", "The result of a pure function.", attr=Function)
