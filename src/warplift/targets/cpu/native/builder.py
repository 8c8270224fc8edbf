"""A structured builder of LLVM functions, for routines that need loops and raw memory.

A type is LLVM's own text, as "i32", "ptr" or "<8 x float>". A Python number takes the type of the
operand beside it, and a scalar beside a vector is spread over it. Nothing is vectorised or unrolled
later, so a routine says what it wants. LLVM's rules hold: a wide shift is poison.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from warplift.ir.core import signed

_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}
_VECTOR = re.compile(r"<(\d+) x (\w+)>")


def vector_of(element: str, count: int) -> str:
    """A count of 0 gives the scalar."""
    return f"<{count} x {element}>" if count else element


def _parts(type: str) -> tuple[str, int]:
    found = _VECTOR.fullmatch(type)
    return (found[2], int(found[1])) if found else (type, 0)


def _bits(element: str) -> int:
    return _FLOAT_BITS.get(element) or (64 if element == "ptr" else int(element[1:]))


def _literal(element: str, number: float) -> str:
    if element in _FLOAT_BITS:
        if element == "float":
            (number,) = struct.unpack("f", struct.pack("f", number))
        return f"0x{struct.pack('>d', number).hex().upper()}"
    if element == "ptr":
        return f"inttoptr (i64 {number} to ptr)"
    assert isinstance(number, int), number
    bits = _bits(element)
    return str(signed(number & (1 << bits) - 1, bits))


def _operator(on_integers: str, on_floats: str = "", swap: bool = False) -> _Binary:
    def apply(x: Expr, y: Operand) -> Expr:
        if x.type == "ptr":
            return x.offset(y if on_integers == "add" else -y)
        x, y = x.code.alike(x, y)[:: -1 if swap else 1]
        return x.code.let(x.type, f"{on_floats if x.is_float else on_integers} {x}, {y.name}")

    return apply


def _comparison(on_integers: str, on_floats: str = "") -> _Binary:
    def apply(x: Expr, y: Operand) -> Expr:
        x, y = x.code.alike(x, y)
        test = f"fcmp {on_floats}" if x.is_float else f"icmp {on_integers}"
        return x.code.let(vector_of("i1", x.count), f"{test} {x}, {y.name}")

    return apply


def _extreme(on_integers: str, on_floats: str = "") -> _Binary:
    def apply(x: Expr, y: Operand) -> Expr:
        x, y = x.code.alike(x, y)
        return x.code.intrinsic(on_floats if x.is_float else on_integers, x.type, x, y)

    return apply


class Expr:
    """An LLVM value. `//`, `%` and `>>` are unsigned; `<` and its like are signed, or ordered."""

    def __init__(self, code: FunctionBuilder, type: str, name: str) -> None:
        self.code, self.type, self.name = code, type, name
        self.element, self.count = _parts(type)
        self.is_float = self.element in _FLOAT_BITS

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("it is known only at run time")

    __add__ = __radd__ = _operator("add", "fadd")  # on a pointer, in bytes
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __and__ = __rand__ = _operator("and")
    __or__ = __ror__ = _operator("or")
    __xor__ = __rxor__ = _operator("xor")
    __sub__, __rsub__ = _operator("sub", "fsub"), _operator("sub", "fsub", swap=True)
    __lshift__, __rlshift__ = _operator("shl"), _operator("shl", swap=True)
    __rshift__, __rrshift__ = _operator("lshr"), _operator("lshr", swap=True)
    __floordiv__, __rfloordiv__ = _operator("udiv"), _operator("udiv", swap=True)
    __truediv__, __rtruediv__ = _operator("", "fdiv"), _operator("", "fdiv", swap=True)
    __mod__ = _operator("urem")
    ashr = _operator("ashr")

    __lt__, __le__ = _comparison("slt", "olt"), _comparison("sle", "ole")
    __gt__, __ge__ = _comparison("sgt", "ogt"), _comparison("sge", "oge")
    eq, ne = _comparison("eq", "oeq"), _comparison("ne", "une")
    ult, ule, ugt = map(_comparison, ("ult", "ule", "ugt"))
    min, max = _extreme("smin", "minimumnum"), _extreme("smax", "maximumnum")
    umin = _extreme("umin")

    def __invert__(self) -> Expr:
        return self ^ -1

    def __neg__(self) -> Expr:
        return self.code.let(self.type, f"fneg {self}") if self.is_float else 0 - self

    def field(self, start: int, width: int) -> Expr:
        return self >> start & (1 << width) - 1

    def select(self, yes: Operand, no: Operand, type: str = "i32") -> Expr:
        """`type` is for a choice between two numbers."""
        if not isinstance(yes, Expr) and not isinstance(no, Expr):
            yes = self.code.const(type, yes)
        yes, no = self.code.alike(yes, no)
        if self.count and not yes.count:
            yes, no = yes.splat(self.count), no.splat(self.count)
        return self.code.let(yes.type, f"select {self}, {yes}, {no}")

    def to(self, element: str, signed: bool = False) -> Expr:
        """The same number, in each element. A float too large for an integer saturates."""
        type, wider = vector_of(element, self.count), _bits(element) > _bits(self.element)
        if type == self.type:
            return self
        if "ptr" in (element, self.element):
            verb = "inttoptr" if element == "ptr" else "ptrtoint"
        elif element in _FLOAT_BITS:
            resizes = "fpext" if wider else "fptrunc"
            verb = resizes if self.is_float else "sitofp" if signed else "uitofp"
        elif self.is_float:
            return self.code.intrinsic(f"fpto{'us'[signed]}i.sat", type, self)
        else:
            verb = "trunc" if not wider else "sext" if signed else "zext"
        return self.code.let(type, f"{verb} {self} to {type}")

    def cast(self, type: str) -> Expr:
        """The same bits. For a vector, a scalar type of its elements' size names the element."""
        if self.count and not _parts(type)[1] and _bits(type) == _bits(self.element):
            type = vector_of(type, self.count)
        return self if type == self.type else self.code.let(type, f"bitcast {self} to {type}")

    # Vectors

    def splat(self, count: int) -> Expr:
        return self.code.const(vector_of(self.type, 1), 0).insert(0, self).shuffle([0] * count)

    def __getitem__(self, index: Operand) -> Expr:
        return self.code.let(self.element, f"extractelement {self}, {self.code.index(index)}")

    def insert(self, index: Operand, item: Expr) -> Expr:
        return self.code.let(self.type, f"insertelement {self}, {item}, {self.code.index(index)}")

    def shuffle(self, indices: Sequence[int], second: Expr | None = None) -> Expr:
        operands = f"{self}, {self.type} {'poison' if second is None else second.name}"
        text = f"shufflevector {operands}, {self.code.listed('i32', indices)}"
        return self.code.let(vector_of(self.element, len(indices)), text)

    def reduce(self, operation: str) -> Expr:
        """With one of LLVM's reductions, such as "or", "add" or "smax"."""
        return self.code.intrinsic(f"vector.reduce.{operation}", self.element, self)

    # Pointers

    def offset(self, count: Operand) -> Expr:
        return self.code.let("ptr", f"getelementptr i8, {self}, {self.code.index(count)}")

    def load(self, type: str) -> Expr:
        return self.code.let(type, f"load {type}, {self}, align 1")

    def store(self, item: Expr) -> None:
        self.code.do(f"store {item}, {self}, align 1")

    def copy_from(self, source: Expr, size: Operand) -> None:
        """The two must not overlap."""
        self._fill(size, lambda at, type: (source + at).load(type))

    def clear(self, size: Operand) -> None:
        self._fill(size, lambda _, type: self.code.const(type, 0))

    def _fill(self, size: Operand, item: Callable[[Expr, str], Expr]) -> None:
        """In loops, since the code may run where no C library is linked."""
        end = self.code.index(size)
        with self.code.loop(end & -16, step=16) as at:
            (self + at).store(item(at, "<16 x i8>"))
        with self.code.loop(end, end & -16) as at:
            (self + at).store(item(at, "i8"))


Operand = Expr | int | float
_Binary = Callable[[Expr, Operand], Expr]


class Variable:
    """Holds a value across branches and loops."""

    def __init__(self, first: Expr) -> None:
        self._type, self._place = first.type, first.code.allocate(first.type)
        self.set(first)

    def get(self) -> Expr:
        return self._place.load(self._type)

    def set(self, item: Operand) -> None:
        code = self._place.code
        self._place.store(item if isinstance(item, Expr) else code.const(self._type, item))


class FunctionBuilder:
    """The body of one function."""

    def __init__(self) -> None:
        self._allocations: list[str] = []
        self._lines: list[str] = []
        self._count = 0

    def text(self, signature: str) -> str:
        return "\n".join([f"define internal {signature} {{", *self._allocations, *self._lines, "}"])

    def _fresh(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def do(self, instruction: str) -> None:
        self._lines.append("  " + instruction)

    def let(self, type: str, instruction: str) -> Expr:
        """Any instruction with a result. An `Expr` prints as its type and its name."""
        self.do(f"{(name := self._fresh('%t'))} = {instruction}")
        return Expr(self, type, name)

    def call(self, name: str, type: str, *arguments: Expr) -> Expr:
        text = f"call {type} @{name}({', '.join(map(str, arguments))})"
        if type != "void":
            return self.let(type, text)
        self.do(text)
        return Expr(self, type, "")

    def intrinsic(self, name: str, type: str, *arguments: Expr) -> Expr:
        """As "fma" or "cttz". LLVM's parser declares it, and adds the types to its name."""
        return self.call(f"llvm.{name}", type, *arguments)

    # Values

    def const(self, type: str, number: float) -> Expr:
        element, count = _parts(type)
        text = _literal(element, number)
        return Expr(self, type, f"splat ({element} {text})" if count else text)

    def listed(self, element: str, numbers: Sequence[float]) -> Expr:
        items = ", ".join(f"{element} {_literal(element, number)}" for number in numbers)
        return Expr(self, vector_of(element, len(numbers)), f"<{items}>")

    def index(self, number: Operand) -> Expr:
        """A signed count, as an i64."""
        return number.to("i64", True) if isinstance(number, Expr) else self.const("i64", number)

    def alike(self, x: Operand, y: Operand) -> tuple[Expr, Expr]:
        if not isinstance(x, Expr):
            assert isinstance(y, Expr)
            return self.const(y.type, x), y
        if not isinstance(y, Expr):
            return x, self.const(x.type, y)
        assert x.element == y.element, f"{x.type} beside {y.type}"
        if x.count != y.count:
            return (x, y.splat(x.count)) if x.count else (x.splat(y.count), y)
        return x, y

    def allocate(self, type: str) -> Expr:
        self._allocations.append(f"  {(name := self._fresh('%a'))} = alloca {type}, align 64")
        return Expr(self, "ptr", name)

    def scratch(self, size: int) -> Expr:
        """So many bytes of the stack, which hold anything at first."""
        return self.allocate(f"[{size} x i8]")

    def variable(self, first: Expr) -> Variable:
        return Variable(first)

    # Control

    def _start(self, label: str) -> None:
        self._lines.append(label + ":")

    @contextmanager
    def _arm(self, label: str, following: str) -> Iterator[None]:
        self._start(label)
        yield
        self.do(f"br label %{following}")

    def _branch(self, condition: Expr, likely: bool | None = None) -> tuple[str, str]:
        yes, no = self._fresh("yes"), self._fresh("no")
        weights = "i32 1000, i32 1" if likely else "i32 1, i32 1000"
        hint = "" if likely is None else f', !prof !{{!"branch_weights", {weights}}}'
        self.do(f"br {condition}, label %{yes}, label %{no}{hint}")
        return yes, no

    @contextmanager
    def when(self, condition: Expr, likely: bool | None = None) -> Iterator[None]:
        yes, no = self._branch(condition, likely)
        with self._arm(yes, no):
            yield
        self._start(no)

    @contextmanager
    def either(
        self, condition: Expr, likely: bool | None = None
    ) -> Iterator[tuple[AbstractContextManager[None], AbstractContextManager[None]]]:
        """`with r.either(c) as (yes, no)`, and within it `with yes` and `with no`."""
        (yes, no), end = self._branch(condition, likely), self._fresh("end")
        yield self._arm(yes, end), self._arm(no, end)
        self._start(end)

    @contextmanager
    def repeat(self, condition: Callable[[], Expr]) -> Iterator[None]:
        """A while loop."""
        self.do(f"br label %{(head := self._fresh('head'))}")
        self._start(head)
        body, end = self._branch(condition())
        with self._arm(body, head):
            yield
        self._start(end)

    @contextmanager
    def loop(self, stop: Operand, start: Operand = 0, step: Operand = 1) -> Iterator[Expr]:
        """Counts upward, as an i32 unless a limit has another type."""
        type = next((x.type for x in (stop, start) if isinstance(x, Expr)), "i32")
        counter = self.variable(start if isinstance(start, Expr) else self.const(type, start))
        with self.repeat(lambda: counter.get() < stop):
            yield (index := counter.get())
            counter.set(index + step)

    @contextmanager
    def set_bits(self, mask: Expr) -> Iterator[Expr]:
        """Loops over the positions of the ones, from the lowest."""
        left = self.variable(mask)
        with self.repeat(lambda: left.get().ne(0)):
            left.set((now := left.get()) & now - 1)
            yield self.intrinsic("cttz", mask.type, now, self.const("i1", 1))

    def leave(self, instruction: str) -> None:
        """Ends the function. What follows in the same arm is never reached."""
        self.do(instruction)
        self._start(self._fresh("dead"))
