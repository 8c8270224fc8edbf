"""The ops that the pass leaves for a target, and the bits of a tag.

A *mask* has a one for each undefined bit of a value. A *tag* is a word that says where those came
from, and is zero if there are none. Of two tags the greater is the graver, so `umax` joins them.
"""

from typing import NamedTuple

from warplift.ir.op import Op, Option
from warplift.ir.types import I1, I32, Type

COMPUTED = 1 << 31  # it is the result of arithmetic, and no mere copy
SOLID = 1 << 30  # the load had no defined byte, so this is not the padding of a struct
SCRATCH = 1 << 29  # it is from shared memory, the stack or a register, and not from device memory
SITE_AT, SITE_BITS = 14, 15  # one more than the load's site; those beyond the greatest share it
THREAD_AT, THREAD_BITS = 4, 10  # the thread that loaded it, in its block
BYTES = 0xF  # free in a register; a tag that stands alone for a word keeps its undefined bytes here


class Use(Option):
    """What an undefined value must not reach."""

    BRANCH, GUARD, ADDRESS = "a branch", "the guard of an access", "an address"
    OPERAND, OUTPUT = "an operand", "the output"


def site_bits(site: int) -> int:
    return min(site + 1, (1 << SITE_BITS) - 1) << SITE_AT


class ShadowLoad(NamedTuple):
    address: Type
    size: int  # in bytes
    rare: bool = False  # its guard is true only where something is undefined

    @property
    def words(self) -> int:
        return max(self.size // 4, 1)

    @property
    def operand_types(self) -> tuple[Type, ...]:
        """The site, the address and the guard."""
        return I32, self.address, I1

    @property
    def result_types(self) -> tuple[Type, ...]:
        """A mask for each word, and then a tag for each."""
        return (I32,) * (2 * self.words)


class ShadowStore(NamedTuple):
    address: Type
    size: int
    defined: bool = False  # it has no operands for a tag and masks
    message: bool = False  # it is for other threads of the launch, so device memory is no output
    rare: bool = False  # as for a load

    @property
    def operand_types(self) -> tuple[Type, ...]:
        """The site, the address, a tag, a mask for each word, and the guard."""
        shadow = () if self.defined else (I32,) * (1 + max(self.size // 4, 1))
        return I32, self.address, *shadow, I1


SHADOW_LOAD = Op(
    "shadow_load", "* -> void", "What a load would find undefined.", "reads", attr=ShadowLoad
)
SHADOW_STORE = Op(
    "shadow_store", "* -> void", "Notes what a store leaves undefined.", "writes", attr=ShadowStore
)
UNDEFINED_USE = Op(
    "undefined_use", "i32 i32 i1 -> void", "A finding: (site, tag, guard).", "writes"
)
