"""A module's variables in global and constant memory, as IR globals with their initial values."""

import math
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import count

from warplift.frontends.ptx.body import Body, parse_body
from warplift.frontends.ptx.declarations import MOST_BYTES, Variable
from warplift.frontends.ptx.errors import Malformed, Refusal, unreadable
from warplift.frontends.ptx.expressions import NAME, Reference, bits_of, evaluate
from warplift.frontends.ptx.source import Routine, Source
from warplift.frontends.ptx.types import whole
from warplift.ir.core import Global, Part

_PLAIN_BYTES = re.compile(r"\{(?:\s*+(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)\s*+(?:,|(?=\})))++\}")
_PIECES = re.compile(r"[{}]|[^{},]++")
_DECLARES_CONSTANT = re.compile(r"\.(?<![\w.]\.)const\b")
_BANK = -1  # the number of constant memory's global
_SCOPE = 1 << 32  # the numbers that the module, and then each function, has for its variables
_MOVED_NAME = re.compile(rf"mov\.[bsu]64\s[^,;]*+,\s*+({NAME})")


def code_address(routine: Routine) -> int:
    """Code is not in memory here, so a function pointer is just a number that identifies it."""
    return routine.number + 1 << 8


class Data:
    """Makes each global on first use. Kernels of one module share them.

    Constant memory is one array, so that an address in it is an offset, which fits in 32 bits.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self._globals: dict[Variable, Global] = {}
        self._sources: dict[Global, Variable] = {}
        self._outermost = source.variables()
        self._numbers = {variable: n for n, variable in enumerate(self._outermost)}
        self._bodies: dict[Routine, Body] = {}
        self._filled: set[Global] = set()

    def body(self, routine: Routine) -> Body:
        """Parses a body. It is cached if it has global variables, whose identity must last."""
        body = self._bodies.get(routine) or parse_body(self.source, routine)
        if any(variable.space in ("global", "const") for variable in body.variables):
            self._bodies[routine] = body
            self._numbers.update(zip(body.variables, count((routine.number + 1) * _SCOPE)))
        return body

    def variables(self) -> list[Variable]:
        """The variables that the source declared `__device__` or `__constant__`."""
        return [v for v in self._outermost if v.space in ("global", "const") and not v.extern]

    @cached_property
    def _constants(self) -> dict[Variable, int]:
        """The offset of each constant variable in the bank."""
        declaring = [r for r in self.source.routines() if _DECLARES_CONSTANT.search(r.text)]
        inner = [variable for routine in declaring for variable in self.body(routine).variables]
        offsets, end = {}, 0
        for variable in (*self.variables(), *inner):
            if variable.space == "const":
                offsets[variable] = end + -end % variable.align
                end = offsets[variable] + variable.size
        if end > MOST_BYTES["const"]:
            raise Refusal(f"the module has more than {MOST_BYTES['const']} bytes of constants")
        return offsets

    @cached_property
    def _bank(self) -> Global:
        size = max((start + each.size for each, start in self._constants.items()), default=0)
        align = max([16, *(each.align for each in self._constants)])
        parts = tuple(Part(each.name, start, each.size) for each, start in self._constants.items())
        return Global("constant3", "constant", size, align, parts=parts)

    def bank(self) -> Global:
        self._fill(self._bank, self._constants)
        return self._bank

    def place(self, variable: Variable) -> tuple[Global, int]:
        """The global that holds a variable, and the variable's offset in it."""
        holder, offset = self.locate(variable)
        self._fill(holder, self._members(variable))
        return holder, offset

    def number_of(self, variable: Global) -> int | None:
        """A number for a global that is the same in every process, or None if it is not ours."""
        if variable.space == "constant":
            return _BANK
        source = self._sources.get(variable)
        return None if source is None else self._numbers[source]

    def global_numbered(self, number: int) -> Global:
        if number == _BANK:
            return self.bank()
        scope, index = divmod(number, _SCOPE)
        if not scope:
            return self.place(self._outermost[index])[0]
        routine = next(each for each in self.source.routines() if each.number == scope - 1)
        return self.place(self.body(routine).variables[index])[0]

    def _members(self, variable: Variable) -> dict[Variable, int]:
        return self._constants if variable.space == "const" else {variable: 0}

    def locate(self, variable: Variable) -> tuple[Global, int]:
        """As `place`, but leaves the global uninitialised."""
        if variable.extern:
            raise Refusal(f"{variable.name} is defined in another module")
        if variable.space == "const":
            return self._bank, self._constants[variable]
        if variable.space != "global":
            raise Refusal(f"{variable.name} is not in global or constant memory")
        if variable not in self._globals:
            outermost = self.source.symbols.get(variable.name) is variable
            name = variable.name if outermost else f"{variable.name}${variable.line}"
            self._globals[variable] = Global(
                name, "global", variable.size, variable.align, managed=variable.managed
            )
            self._sources[self._globals[variable]] = variable
        return self._globals[variable], 0

    def _fill(self, first: Global, members: dict[Variable, int]) -> None:
        """Initialises a global, and every global that its initial value points to."""
        work, seen = [(first, members)], set()
        for holder, variables in work:
            if holder in self._filled or holder in seen:
                continue
            seen.add(holder)
            image = _Image(self)
            for variable, start in variables.items():
                try:
                    image.add(variable, start)
                except Malformed as problem:
                    raise problem.at(self.source.name, variable.line) from None
            holder.data = bytes(image.data)
            holder.pointers = {
                place: (target, start + offset)
                for place, (variable, offset) in image.pointers.items()
                for target, start in [self.locate(variable)]
            }
            work += [(self.locate(v)[0], self._members(v)) for v, _ in image.pointers.values()]
        self._filled |= seen

    @cached_property
    def address_taken(self) -> list[Routine]:
        """The device functions that a pointer may hold, even one that another kernel stored."""
        names = set(_MOVED_NAME.findall(self.source.text))
        for initializer in re.findall(r"=[^;]*+", self.source.text):
            names.update(re.findall(NAME, initializer))
        named = (symbol for name, symbol in self.source.symbols.items() if name in names)
        return list(dict.fromkeys(r for r in named if isinstance(r, Routine) and not r.is_kernel))


class _Image:
    """Initial bytes, and the addresses of variables that belong among them."""

    def __init__(self, data: Data) -> None:
        self.module = data
        self.data = bytearray()
        self.pointers: dict[int, tuple[Variable, int]] = {}

    def put(self, place: int, content: bytes) -> None:
        self.data += bytes(max(place - len(self.data), 0))
        self.data[place : place + len(content)] = content

    def add(self, variable: Variable, start: int) -> None:
        text, size = variable.initializer, variable.data.bits // 8
        if size == 1 and len(variable.shape) == 1 and _PLAIN_BYTES.fullmatch(text):
            content = bytes(map(int, text[1:-1].split(",")))  # tables have thousands
            if len(content) > variable.size:
                raise Malformed(f"{variable.name} has too many initial values")
            self.put(start, content)
            return
        for index, item in _initial_values(variable):
            value, place = evaluate(item), start + index * size
            if isinstance(value, Reference):
                self.add_address(value, place, size)
            else:
                bits = bits_of(value, whole(variable.data) if size <= 8 else variable.type)
                self.put(place, bits.to_bytes(size, "little"))

    def add_address(self, reference: Reference, place: int, size: int) -> None:
        target, byte = self.module.source.symbols.get(reference.name), reference.byte
        if target is None:
            raise Malformed(f"{reference.name} is not declared")
        if reference.register:
            raise Malformed(f"the index {reference.register} is not a constant")
        if isinstance(target, Routine):
            number = code_address(target)
        else:
            offset = reference.offset + reference.elements * target.data.bits // 8
            if reference.generic or target.space != "const" or self.module.source.passes_constants:
                if size != (8 if byte is None else 1):
                    raise Refusal(f"the address of {target.name} does not fit in {size} bytes")
                if not byte:  # a pointer that is not aligned comes as its eight bytes in turn
                    self.pointers[place] = target, offset
                elif self.pointers.get(place - byte) != (target, offset):
                    raise Refusal(f"only a part of the address of {target.name} is wanted")
                number = 0
            else:
                number = self.module.locate(target)[1] + offset
        self.put(place, (number >> 8 * (byte or 0) & (1 << 8 * size) - 1).to_bytes(size, "little"))


def _initial_values(variable: Variable) -> Iterator[tuple[int, str]]:
    """Yields the index and text of each initial value. Braces hold a row, which may end early."""
    shape, index = variable.shape, 0
    ends = [math.prod(shape)]
    for piece in _PIECES.findall(variable.initializer):
        if piece == "{" and len(ends) <= len(shape):
            ends.append(min(index + math.prod(shape[len(ends) - 1 :]), ends[-1]))
        elif piece == "}" and len(ends) > 1:
            index = ends.pop()
        elif piece in "{}":
            raise unreadable("initial value", variable.initializer)
        elif not piece.isspace():
            if index >= ends[-1]:
                raise Malformed(f"{variable.name} has too many initial values")
            yield index, piece
            index += 1
