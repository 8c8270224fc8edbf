"""Runs one thread of a kernel on small numbers, so that loops end and arrays overlap."""

import random
import struct
from contextlib import suppress

from tests.support.interpreter import Ended, Thread
from warplift.ir import ops
from warplift.passes.rolling.marks import UNROLL

COUNTS = (-(2**31), -3, 0, 1, 2, 3, 4, 5, 7, 8, 12, 13, 15, 16, 17, 23, 31, 32, 39)


class SmallThread(Thread):
    """Each word starts as a small float. It also notes what it reads and exchanges."""

    def __init__(self, seed):
        super().__init__(seed)
        self.read, self.exchanges = set(), []

    def step(self, value, args, known):
        if value.op is UNROLL:
            return None
        if value.op in (ops.SHUFFLE, ops.BARRIER, ops.SYNC_WARP, ops.SQRT, ops.APPROX):
            self.exchanges += [(value.op, *args, len(self.stores))] * (not value.op.pure)
            return hash(tuple(args)) % 1000
        return super().step(value, args, known)

    def load(self, access, address):
        places = self.places(access, address, access.type.size)
        for space, at in places[::4]:
            word = struct.pack("<f", (hash((self.seed, at)) % 41 - 8) / 7)
            for n, byte in enumerate(word):
                self.memory.setdefault((space, at + n), byte)
        self.read.update(places)
        return int.from_bytes([self.memory[place] for place in places], "little")


def run(module, seed, numbers):
    thread = SmallThread(seed)
    with suppress(Ended):
        thread.call(module.kernel, numbers)
    return thread


def arguments(kernel, seed):
    """Pointers are equal, or a few elements apart, about half of the time."""
    rng = random.Random(seed)
    places = (0, 0, 4, 12, 1 << 20, 2 << 20, 3 << 20)
    return [
        (1 << 32) + rng.choice(places) if x.type.kind == "pointer" else rng.choice(COUNTS)
        for x in kernel.arguments
    ]


def assert_same(original, rolled, seed, numbers=None):
    """The same bytes are written and exchanged, and no others are read."""
    numbers = numbers or arguments(original.kernel, seed)
    before, after = run(original, seed, numbers), run(rolled, seed, numbers)
    assert dict(after.stores) == dict(before.stores), numbers
    assert after.exchanges == before.exchanges and after.read <= before.read, numbers
