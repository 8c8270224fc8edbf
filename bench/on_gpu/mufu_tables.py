"""Derives the tables of MUFU from its results.

A table's row and a 17-bit x give the integer Y = a + b·x + c·Q(x), which stands for Y / 2^40 and is
cut toward zero to a float. Q is a square without its low partial products.
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

ONE = 0x3F80_0000
ROWS = {"rcp": 128, "rsqrt": 128, "sqrt": 128, "ex2": 64, "lg2": 64, "sin": 64}
_TURNS_PER_RADIAN = float(np.uint32(0x3E22_F983).view(np.float32))  # `sin.approx` multiplies by it
_NEAR = sorted(product(range(-2, 3), repeat=2), key=lambda pair: abs(pair[0]) + abs(pair[1]))


class Row(NamedTuple):
    least: int  # a is somewhere between these
    greatest: int
    b: int
    c: int


@cache
def truncated_squares():
    x, total = np.arange(1 << 17), 0
    for i, j in product(range(17), repeat=2):
        power = 2 * i if i == j else i + j + 1
        if i <= j and power >= 19:
            total = total + ((x >> i & x >> j & 1) << power - 19)
    return total


def inputs_of(table, row):
    """Each x of a row, and the bits of a float that leads to it."""
    if table == "rcp":
        x = np.arange(0, 1 << 17, 2)
        return x, (ONE + (row << 16) + x // 2).astype(np.uint32)
    x = np.arange(1 << 17)
    if table == "sin":
        turns = ((row << 17) + x + 0.5) / 2**25
        return x, (turns / _TURNS_PER_RADIAN).astype(np.float32).view(np.uint32)
    if table in ("rsqrt", "lg2") and not row:  # their results for 1 do not come from the table
        x = x[1:]
    return x, (ONE + (row << 17) + x).astype(np.uint32)


def bounds_of(table, results):
    """The least and the greatest Y that each result may have been cut from."""
    scale = 2.0**39 if table == "ex2" else 2.0**40
    with np.errstate(invalid="ignore"):
        low, above = (
            np.ceil(bits.view(np.float32).astype(np.float64) * scale).astype(np.int64)
            for bits in (results, results + np.uint32(1))
        )
    if table == "lg2":  # it drops four bits first
        above += -above % 16
    return low, above - 1


def fit(table, x, results):
    """The row that gives exactly these results, or None."""
    (low, high), q = bounds_of(table, results), truncated_squares()[x]
    terms = np.stack([np.ones(len(x)), x / 2**17, q / 2**15])
    middle = (low - low[0]) / 2 + (high - low[0]) / 2
    _, b, c = np.linalg.solve(terms @ terms.T, terms @ middle) / (1, 2**17, 2**15)
    if not max(abs(b), abs(c)) < 2**31:
        return None
    for more_b, more_c in _NEAR:
        linear, square = round(b) + more_b, round(c) + more_c
        rest = linear * x + square * q
        least, greatest = int((low - rest).max()), int((high - rest).min())
        if least <= greatest:
            return Row(least, greatest, linear, square)
    return None
