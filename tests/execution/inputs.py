"""CUDA sources, and operands that sit on the edges of integer arithmetic."""

import itertools
import random
from pathlib import Path

import numpy as np


def cuda_source(name):
    return Path(__file__).with_name(name).read_text()


def signed(value, bits=32):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def unsigned(value, bits=32):
    return value % (1 << bits)


def integer(value, kind):
    """The low bits of `value`, read as a PTX type such as "s16" or "u32"."""
    return (signed if kind[0] == "s" else unsigned)(value, int(kind[1:]))


def saturate(value, kind):
    lowest = -(1 << int(kind[1:]) - 1) if kind[0] == "s" else 0
    return max(lowest, min(value, lowest + (1 << int(kind[1:])) - 1))


def integer_edges(bits):
    half, top = 1 << bits // 2, 1 << bits - 1
    values = (0, 1, 2, 3, 7, -1, -2, top - 1, top, top + 1, half - 1, half, half // 2, -half)
    return [unsigned(value, bits) for value in values]


def random_integer(rng, bits):
    """Of any magnitude and either sign, which uniform bits almost never are."""
    length = rng.choice((bits, rng.randint(1, bits)))
    return unsigned(rng.getrandbits(length) * rng.choice((1, -1)), bits)


def integer_rows(bits, operands, extra=400):
    """Every pair of edges in the first two operands, then random rows."""
    rng, edges = random.Random(bits + operands), integer_edges(bits)
    rows = [
        (*pair, *rng.choices(edges, k=operands))[:operands]
        for pair in itertools.product(edges, repeat=min(operands, 2))
    ]
    return rows + [tuple(random_integer(rng, bits) for _ in range(operands)) for _ in range(extra)]


def random_bits(shape, dtype=np.uint32, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, endpoint=True)
