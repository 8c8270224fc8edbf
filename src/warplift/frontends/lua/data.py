"""The types of data in memory: scalars, records and arrays, as a kernel's arguments have them."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any, Literal, NamedTuple

from warplift.ir.types import F16, F32, F64, I8, I16, I32, I64, Type

# A launch whose sizes and integers are below this is indexed in 32 bits, with room for sums.
SMALL = 1 << 30

# Fields that no program can name: one that a kernel cannot read and only carries along, and the
# number of the Lua table that a record stands for.
HIDDEN = "\0"
IDENTITY = HIDDEN + "identity"
# The one field of the record that stands for a list, in an array of results.
ROW = "\ud800"  # no Lua string decodes to it
# The low bits of an identity. It is negative for a table that a kernel made, and 0 if unknown.
HAS_EQ, HAS_METATABLE, IDENTITY_STEP = 1, 2, 4


def is_named(key: Hashable) -> bool:
    """Whether a program may have this key."""
    return isinstance(key, int) or (isinstance(key, str) and not key.startswith(HIDDEN))


class Scalar(NamedTuple):
    name: str
    type: Type
    kind: Literal["signed", "unsigned", "float", "boolean", "number"]
    optional: bool = False  # a field that may be nil: its value, then 1 if it has one

    def __str__(self) -> str:
        return self.name + "?" * self.optional

    @property
    def required(self) -> Scalar:
        return self._replace(optional=False)

    @property
    def size(self) -> int:
        return self.type.size * (1 + (self.kind == "number") + self.optional)

    @property
    def is_integer(self) -> bool:
        return self.kind in ("signed", "unsigned")

    @property
    def limits(self) -> tuple[int, int]:
        """Of the Lua integers that it takes. u64 takes any, as Lua writes 2^64 - 1 as -1."""
        least = 0 if self.kind == "unsigned" and self.type is not I64 else -self.type.sign_bit
        return least, least + self.type.mask


BOOLEAN = Scalar("boolean", I8, "boolean")
INTEGER = Scalar("i64", I64, "signed")
FLOAT = Scalar("number", F64, "float")  # a plain float, which is weakly typed
NUMBER = Scalar("number", I64, "number")  # a plain integer or float: its bits, then 1 if a float
NOTHING = Scalar("nothing", I64, "signed")  # what an empty table holds
SCALARS: dict[str, Scalar] = {
    **{type.name: Scalar(type.name, type, "signed") for type in (I8, I16, I32, I64)},
    **{f"u{t.bits}": Scalar(f"u{t.bits}", t, "unsigned") for t in (I8, I16, I32, I64)},
    **{type.name: Scalar(type.name, type, "float") for type in (F16, F32, F64)},
    "boolean": BOOLEAN,
    "bool": BOOLEAN,
}
U64 = SCALARS["u64"]


class Field(NamedTuple):
    name: str
    offset: int
    element: Element
    shape: tuple[int, ...] = ()  # if it is an array itself


class Record(NamedTuple):
    fields: tuple[Field, ...]
    size: int

    def __str__(self) -> str:
        fields = (f"{f.name}: {f.element}{'[]' * len(f.shape)}" for f in self.named)
        return "{" + ", ".join(fields) + "}"

    @property
    def named(self) -> list[Field]:
        return [field for field in self.fields if is_named(field.name)]

    def field(self, name: object) -> Field | None:
        return next((field for field in self.fields if field.name == name), None)


Element = Scalar | Record


class Argument(NamedTuple):
    """The type of an argument, on which a kernel is specialised. A scalar goes by value."""

    element: Element
    rank: int = 0
    small: bool = False  # its value, or its size in bytes, is below SMALL
    fortran: bool = False  # the first index varies fastest
    inferred: bool = False  # its elements widen to what is stored in them
    plain: bool = False  # it is a copy of a Lua table, whose records have identities
    region: Hashable = None  # the same for the arguments that may overlap

    def __str__(self) -> str:
        return f"{self.element}{'[]' * self.rank}"

    @property
    def by_value(self) -> bool:
        return not self.rank and isinstance(self.element, Scalar)


class Scratch(NamedTuple):
    """The key of a hidden parameter that the launch fills with zeros."""

    purpose: Literal["identities", "marks", "replaced", "output"]
    array: Hashable = None  # the key of the parameter whose bytes it mirrors
    fields: tuple[str, ...] = ()


def alignment(element: Element) -> int:
    if isinstance(element, Scalar):
        return element.type.size
    return max((alignment(field.element) for field in element.fields), default=1)


def as_in_c(members: list[tuple[str, Element, tuple[int, ...]]]) -> Record:
    """Lays out a record as C does, with each field at the next multiple of its alignment."""
    fields, end = [], 0
    for name, element, shape in members:
        fields.append(Field(name, end + -end % alignment(element), element, shape))
        end = fields[-1].offset + strides(element.size, (1, *shape))[0]
    return Record(tuple(fields), end + -end % alignment(Record(tuple(fields), 0)))


def strides(size: int, shape: tuple[int, ...]) -> list[int]:
    steps = [size]
    for length in shape[:0:-1]:
        steps.insert(0, steps[0] * length)
    return steps[: len(shape)]


def from_numpy(dtype: Any) -> Element | None:
    """Gives the element type for a dtype, or None if kernels have no such type."""
    if dtype.names is None:
        return BOOLEAN if dtype.kind == "b" else SCALARS.get(f"{dtype.kind}{8 * dtype.itemsize}")
    fields = []
    for name in dtype.names:
        member, offset, *_ = dtype.fields[name]
        if (element := from_numpy(member.base)) is not None:
            fields.append(Field(name, offset, element, member.shape))
        elif member.itemsize:
            unit = math.gcd(8, member.itemsize)
            words = SCALARS[f"i{8 * unit}"], (member.itemsize // unit,)
            fields.append(Field(f"{HIDDEN}{name}: {member}", offset, *words))
    record = Record(tuple(fields), dtype.itemsize)
    return record if record.named else None


def to_numpy(element: Element) -> Any:
    """Gives an element type in a form that `numpy.dtype` takes."""
    if isinstance(element, Scalar) and element.optional:
        return [("value", to_numpy(element.required)), ("present", f"i{element.type.size}")]
    if element == NUMBER:
        return [("bits", "i8"), ("is_float", "i8")]
    if isinstance(element, Scalar):
        letter = {"signed": "i", "unsigned": "u", "float": "f", "boolean": "b"}[element.kind]
        return f"{letter}{element.size}"
    return {
        "names": [field.name for field in element.fields],
        "formats": [(to_numpy(field.element), field.shape) for field in element.fields],
        "offsets": [field.offset for field in element.fields],
        "itemsize": element.size,
    }


def widest(a: Scalar, b: Scalar) -> Scalar | None:
    """Gives the type that holds the values of both, or None for a boolean and a number."""
    if a.optional or b.optional:
        found = widest(a.required, b.required)
        return found and found._replace(optional=True)
    if a == b or NOTHING in (a, b):
        return b if a == NOTHING else a
    if BOOLEAN in (a, b):
        return None
    return next((SCALARS[name] for name in ("f64", "f32") if SCALARS[name] in (a, b)), NUMBER)
