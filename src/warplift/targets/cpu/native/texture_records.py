"""Finds and reads the record of a texture or a surface. `numerics/texture_descriptor.py` has it."""

import numpy as np

from warplift.numerics.texture_descriptor import INDEX_BITS, LEVEL, RECORD, TABLE
from warplift.targets.cpu.native.builder import Expr, Operand
from warplift.targets.cpu.native.routine import Routine


class Fields:
    """A struct in memory. Subscripting loads a field, or an element of one, as an integer."""

    def __init__(self, pointer: Expr, layout: np.dtype[np.void] = RECORD) -> None:
        self.pointer, self._layout = pointer, layout

    def address(self, name: str) -> Expr:
        assert self._layout.fields is not None
        return self.pointer + int(self._layout.fields[name][1])

    def __getitem__(self, key: str | tuple[str, int]) -> Expr:
        name, index = (key, 0) if isinstance(key, str) else key
        size = self._layout[name].base.itemsize
        return (self.address(name) + index * size).load(f"i{8 * size}")

    def level(self, number: Operand) -> "Fields":
        return Fields(self.address("levels") + number * LEVEL.itemsize, LEVEL)


def table(r: Routine) -> Fields:
    return Fields(r.field("launch", "textures").to("ptr"), TABLE)


def find(r: Routine, handle: Expr, *kinds: str) -> Fields:
    """Faults unless it is a live "texture" or "surface", as `kinds` allow."""
    word, head = handle.to("i32"), table(r)
    reason = f"{{:#x}} is no {' or '.join(kinds)} object, or one whose memory or handle was freed"
    index = (word & (1 << INDEX_BITS) - 1).to("i64")
    r.trap_unless(index.ult(head["count"]) & word.ne(0), reason, word)
    record = Fields(head["records"].to("ptr") + index * RECORD.itemsize)
    r.trap_unless(record[kinds[0]].eq(word) | record[kinds[-1]].eq(word), reason, word)
    return record
