"""Binary decision diagrams, and integer arithmetic on vectors of them.

Words have their bits interleaved, with the high ones nearest the root. Sums, masks and comparisons
of a few words then take a few nodes for each bit, and equal functions are the same node.
"""

from __future__ import annotations

Bit = int  # a node
Word = list[Bit]  # the low bit first
NO, YES = 0, 1
MOST_WORDS = 16
_MOST_STEPS = 100_000


class TooHard(Exception):
    """The question is beyond what can be decided at a small cost."""


class Bits:
    def __init__(self) -> None:
        self._nodes: list[tuple[int, Bit, Bit]] = [(-1, NO, NO), (-1, YES, YES)]
        self._numbers: dict[tuple[int, Bit, Bit], Bit] = {}
        self._choices: dict[tuple[Bit, Bit, Bit], Bit] = {}
        self._limit = _MOST_STEPS

    def is_spent(self) -> bool:
        return len(self._choices) > self._limit

    def renew(self) -> None:
        """Starts on an unrelated question. What was worked out serves again, unless it is much."""
        if len(self._choices) > 4 * _MOST_STEPS:
            del self._nodes[YES + 1 :]
            self._numbers, self._choices = {}, {}
        self._limit = len(self._choices) + _MOST_STEPS

    def _node(self, level: int, low: Bit, high: Bit) -> Bit:
        if low == high:
            return low
        key = level, low, high
        if (node := self._numbers.get(key)) is None:
            node = self._numbers[key] = len(self._nodes)
            self._nodes.append(key)
        return node

    def variable(self, number: int, width: int) -> Word:
        if number >= MOST_WORDS:
            raise TooHard
        return [self._node(bit * MOST_WORDS + number, NO, YES) for bit in range(width)]

    def choose(self, test: Bit, yes: Bit, no: Bit) -> Bit:
        """It recurses no deeper than its operands have variables."""
        if test <= YES or yes == no:
            return yes if test else no
        if yes == YES and no == NO:
            return test
        key = test, yes, no
        if (known := self._choices.get(key)) is None:
            if len(self._choices) > self._limit:
                raise TooHard
            (a, a0, a1), (b, b0, b1), (c, c0, c1) = map(self._nodes.__getitem__, key)
            top = max(a, b, c)
            if a != top:
                a0 = a1 = test
            if b != top:
                b0 = b1 = yes
            if c != top:
                c0 = c1 = no
            known = self._node(top, self.choose(a0, b0, c0), self.choose(a1, b1, c1))
            self._choices[key] = known
        return known

    def not_(self, x: Bit) -> Bit:
        return self.choose(x, NO, YES)

    def and_(self, x: Bit, y: Bit) -> Bit:
        return self.choose(x, y, NO)

    def or_(self, x: Bit, y: Bit) -> Bit:
        return self.choose(x, YES, y)

    def xor(self, x: Bit, y: Bit) -> Bit:
        return self.choose(x, self.not_(y), y)

    def implies(self, x: Bit, y: Bit) -> bool:
        return self.choose(x, y, YES) == YES

    def select(self, test: Bit, yes: Word, no: Word) -> Word:
        return [self.choose(test, x, y) for x, y in zip(yes, no)]

    def add(self, x: Word, y: Word, carry: Bit = NO) -> Word:
        total = []
        for a, b in zip(x, y):
            differ = self.xor(a, b)
            total.append(self.xor(differ, carry))
            carry = self.choose(differ, carry, a)
        return total

    def subtract(self, x: Word, y: Word) -> Word:
        return self.add(x, [self.not_(bit) for bit in y], YES)

    def add_multiple(self, x: Word, y: Word, times: int) -> Word:
        if abs(times).bit_count() > 2:
            raise TooHard
        for shift in range(abs(times).bit_length()):
            if abs(times) >> shift & 1:
                x = (self.add if times > 0 else self.subtract)(x, [NO] * shift + y)
        return x

    def equal(self, x: Word, y: Word) -> Bit:
        same = YES
        for a, b in zip(x, y):
            same = self.choose(self.xor(a, b), NO, same)
        return same

    def less(self, x: Word, y: Word, signed: bool) -> Bit:
        below = NO
        for place, (a, b) in enumerate(zip(x, y), 1):
            below = self.choose(self.xor(a, b), a if signed and place == len(x) else b, below)
        return below


def constant(number: int, width: int) -> Word:
    return [number >> bit & 1 for bit in range(width)]


def resized(x: Word, width: int, signed: bool = False) -> Word:
    return x[:width] + [x[-1] if signed else NO] * (width - len(x))
