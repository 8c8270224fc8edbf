"""A value's shadow, and the ways in which shadows combine."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from warplift.instrument.definedness.ops import BYTES, COMPUTED
from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.core import ZERO, Value, const
from warplift.ir.ops import IntCC
from warplift.ir.types import I1, I32, INTEGERS, Type


class Shadow(NamedTuple):
    """Most results of arithmetic are undefined in all their bits or in none, and need no mask."""

    tag: Value
    mask: Value | None = None
    computed: bool = True  # if so, the tag need not say it

    @property
    def is_defined(self) -> bool:
        return self.tag is ZERO


DEFINED = Shadow(ZERO)


def wholly(tag: Value, type: Type) -> Shadow:
    """Of a value that has no defined bit."""
    return Shadow(tag) if type is I1 else Shadow(tag, const(INTEGERS[type.bits], -1), False)


class ShadowBuilder(Builder):
    def is_set(self, x: Value) -> Value:
        return x if x.type is I1 else self.icmp(IntCC.NE, x, 0)

    def mask_of(self, shadow: Shadow, type: Type) -> Value:
        return shadow.mask or self.resize(self.is_set(shadow.tag), INTEGERS[type.bits], True)

    def full_tag(self, shadow: Shadow) -> Value:
        """A tag that says itself whether the value is computed."""
        if not shadow.computed:
            return shadow.tag
        return self.select(self.is_set(shadow.tag), self.or_(shadow.tag, COMPUTED), 0)

    def tags_alike(self, shadows: Sequence[Shadow]) -> tuple[list[Value], bool]:
        """Tags that can be mixed, and whether they leave it unsaid that they are computed."""
        if all(shadow.computed for shadow in shadows):
            return [shadow.tag for shadow in shadows], True
        return [self.full_tag(shadow) for shadow in shadows], False

    def gravest(self, tags: Iterable[Value]) -> Value:
        joined = ZERO
        for tag in dict.fromkeys(tags):
            if tag is not ZERO:
                joined = tag if joined is ZERO else self.binary(ops.UMAX, joined, tag)
        return joined

    def smeared(self, *shadows: Shadow) -> Shadow:
        """Of a result in which any undefined bit of these may change every bit."""
        return Shadow(self.gravest(shadow.tag for shadow in shadows))

    def gathered(self, mask: Value, *sources: Shadow) -> Shadow:
        """Of a result that has all the bits of the sources."""
        tags, computed = self.tags_alike(sources)
        return Shadow(self.gravest(tags), mask, computed)

    def picked(self, mask: Value, *sources: Shadow) -> Shadow:
        """Of a result that has some of their bits."""
        tag, _, computed = self.gathered(mask, *sources)
        tag = self.select(self.is_set(mask), tag, 0)
        return Shadow(tag) if mask.type is I1 or tag is ZERO else Shadow(tag, mask, computed)

    def unless(self, harmless: Value, shadow: Shadow) -> Shadow:
        return Shadow(self.select(harmless, ZERO, shadow.tag))

    def spoiled(self, shadow: Shadow, type: Type, *controls: Shadow) -> Shadow:
        """The same, unless the operands that steer its op are undefined."""
        if (control := self.smeared(*controls)).is_defined:
            return shadow
        if shadow.mask is None:
            return self.smeared(shadow, control)
        return self.gathered(self.or_(shadow.mask, self.mask_of(control, type)), shadow, control)

    def chosen(self, condition: Value, yes: Shadow, no: Shadow, type: Type) -> Shadow:
        tags, computed = self.tags_alike([yes, no])
        if yes.mask is None and no.mask is None:
            return Shadow(self.select(condition, *tags))
        mask = self.select(condition, self.mask_of(yes, type), self.mask_of(no, type))
        return Shadow(self.select(condition, *tags), mask, computed)

    def piece(self, shadow: Shadow, start: int, bits: int) -> Shadow:
        """So many of its bits, from `start` up."""
        if shadow.mask is None:
            return shadow
        return self.picked(self.field(shadow.mask, start, INTEGERS[bits]), shadow)

    def side_by_side(self, parts: Sequence[Shadow], bits: int, type: Type) -> Shadow:
        """Fields of so many bits each, from the lowest."""
        mask = const(INTEGERS[type.bits], 0)
        for number, part in enumerate(parts):
            field = self.resize(part.mask, mask.type) if part.mask else self.mask_of(part, type)
            mask = self.or_(mask, self.shl(self.and_(field, (1 << bits) - 1), number * bits))
        return self.gathered(mask, *parts)

    # A word's shadow as one word, for memory that has room for no more

    def packed(self, shadow: Shadow) -> Value:
        """A byte with any defined bit counts as defined."""
        if shadow.mask is None:
            return self.select(self.is_set(shadow.tag), self.or_(shadow.tag, COMPUTED | BYTES), 0)
        bytes_ = ZERO
        for n in range(4):
            whole = self.icmp(IntCC.EQ, self.and_(shadow.mask, 0xFF << 8 * n), 0xFF << 8 * n)
            bytes_ = self.or_(bytes_, self.shl(self.resize(whole, I32), n))
        return self.select(self.is_set(bytes_), self.or_(self.full_tag(shadow), bytes_), 0)

    def unpacked(self, word: Value) -> Shadow:
        ones = self.and_(self.mul(self.and_(word, BYTES), 0x20_4081), 0x0101_0101)
        return Shadow(self.and_(word, ~BYTES), self.mul(ones, 0xFF), False)
