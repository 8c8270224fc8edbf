"""The table of spellings, which each family's file adds to."""

from collections.abc import Callable
from typing import TypeVar

from warplift.ir.core import Value
from warplift.ir.op import Op
from warplift.targets.cuda_cpp.operations.spelling import Spelling

Speller = Callable[[Value], Spelling | None]  # None where an operator of C++ means the same
_Speller = TypeVar("_Speller", bound=Speller)

SPELLERS: dict[Op, Speller] = {}


def spells(*spelled: Op) -> Callable[[_Speller], _Speller]:
    def register(speller: _Speller) -> _Speller:
        SPELLERS.update(dict.fromkeys(spelled, speller))
        return speller

    return register
