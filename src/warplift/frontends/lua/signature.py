"""A kernel's parameters: those that it is given, and hidden ones that the compiler adds."""

from collections.abc import Hashable
from typing import NamedTuple

from warplift.frontends.lua import coerce, data, memory
from warplift.frontends.lua.data import SMALL, Argument, Record, Scalar
from warplift.frontends.lua.emitter import ANY, Emitter
from warplift.frontends.lua.inference import Inference
from warplift.frontends.lua.output import Prints
from warplift.frontends.lua.values import LuaValue, Origin
from warplift.ir import ops
from warplift.ir.core import Module, Slot, Value
from warplift.ir.types import GLOBAL, I64, Type


class Parameter(NamedTuple):
    key: Hashable  # an argument's position, the path to a value in the interpreter, or a Scratch
    type: Argument
    value: Value


class Signature:
    def __init__(self, name: str, inference: Inference, has_scratch: bool) -> None:
        self.name, self._inference = name, inference
        self.has_scratch = has_scratch  # warplift launches it, so can give it scratch arrays
        self.parameters: list[Parameter] = []
        self.lengths: list[Value] = []  # of the arrays, which are passed after the parameters
        self.regions: dict[Hashable, list[Argument]] = {}  # the arrays that may overlap
        self.written: set[tuple[Hashable, tuple[str, ...]]] = set()  # keys, and their fields
        self.prints = Prints()

    def bind(self, b: Emitter, key: Hashable, name: str, argument: Argument) -> LuaValue:
        """Adds a parameter, and gives it as a Lua value."""
        if argument.inferred:
            argument = argument._replace(element=self._inference.element(key, argument.element))
        element = argument.element
        if isinstance(element, Scalar) and not argument.rank:
            value = _argument(element.type, known=element != data.FLOAT)
            self.parameters.append(Parameter(key, argument, value))
            b.set_range(value, (-SMALL, SMALL) if argument.small else ANY)
            return coerce.from_data(b, value, element)
        value = _argument(GLOBAL, (element.type,) if isinstance(element, Scalar) else ())
        self.parameters.append(Parameter(key, argument, value))
        limits = (0, SMALL if argument.small else 1 << 60)
        lengths = [b.set_range(_argument(I64), limits) for _ in range(argument.rank)]
        self.lengths += lengths
        # The size of inferred records was not known when they were taken to be small.
        small = argument.small and not (argument.inferred and isinstance(element, Record))
        region = key if argument.region is None else argument.region
        origin = Origin(
            name, key, "global", small, argument.inferred, False, argument.plain, region
        )
        self.regions.setdefault(region, []).append(argument)
        return memory.contiguous(b, origin, element, value, lengths, argument.fortran)

    def require_alike(self, b: Emitter, origin: Origin, replaced: bool) -> None:
        """Refuses overlapping arguments that stores could not keep right: fields are told apart by
        their names, and a lone record has no holder to give a snapshot to."""
        sharing = self.regions.get(origin.region, [])
        if len({x.element for x in sharing}) > 1 or (
            replaced and len(sharing) > 1 and not all(x.rank for x in sharing)
        ):
            b.refuse(
                "the kernel moves the records of an array, and is also given a part of that array;"
                " pass a copy of the part, or its index"
            )


def _argument(type: Type, pointees: tuple[Type, ...] = (), known: bool = True) -> Value:
    """A weak float's type is not `known` until `narrow_floats` has settled it."""
    return Value(ops.ARGUMENT, type, (), Slot(0, type.size, known, pointees))


def lay_out(module: Module) -> None:
    """Gives each argument its place among a launch's bytes, once its type is final."""
    end = 0
    for argument in module.kernel.arguments:
        size = argument.type.size
        argument.attr = Slot(end + -end % size, size, True, argument.slot.pointees)
        end = argument.slot.offset + size
