"""Conversions that round with random bits, against exact fractions."""

import bisect
import functools
import math
import re
from fractions import Fraction

import numpy as np
import pytest

from tests.execution import ieee
from tests.execution.fragments import Case, assembled, kernel_text, mistakes, small_floats
from tests.execution.tensor_model import FIELDS

FORMS = [
    "f16x2", "relu.satfinite.f16x2", "bf16x2", "satfinite.bf16x2", "satfinite.e4m3x4",
    "relu.satfinite.e5m2x4", "satfinite.e3m2x4", "satfinite.e2m3x4", "satfinite.e2m1x4",
]  # fmt: skip
EDGES = [0.0, -0.0, math.inf, -math.inf, math.nan, 1e-40, -3.4e38, 65519.0]


@functools.cache
def steps(kind):
    """The finite magnitudes in order, and then the next, to which one might round up."""
    if kind in ("f16", "bf16"):
        format = ieee.F16 if kind == "f16" else ieee.BF16
        sizes = [format.decode(code) for code in range(format.infinity)]
    else:
        sizes = [float(x) for x in np.split(small_floats(kind), 2)[0] if math.isfinite(x)]
    return [*sizes, 2 * sizes[-1] - sizes[-2]]


def convert(x, kind, form, chance):
    """It goes away from zero if what is cut and the `chance` make a whole step."""
    sizes, sign = steps(kind), (1 << sum(FIELDS[kind]))
    if math.isnan(x):
        return sign - 1
    negative, code = math.copysign(1, x) < 0, bisect.bisect(sizes, abs(x)) - 1
    if code + 1 < len(sizes):
        code += (
            Fraction(abs(x) - sizes[code]) / Fraction(sizes[code + 1] - sizes[code]) + chance >= 1
        )
    code = min(code, len(sizes) - 1 - ("satfinite" in form))
    return 0 if negative and "relu" in form else code | sign * negative


def chances(kind, word):
    """For each operand in order, as a GB300 was measured to take them."""
    bits = f"{word:032b}"
    if kind in ("f16", "bf16"):
        fields = [half[3 * (kind == "f16") :] for half in (bits[:16], bits[16:])]
    else:
        pairs = [bits[:16], bits[16:]]
        if kind == "e2m1":
            pairs = [bits[:8] + bits[16:24], bits[8:16] + bits[24:]]
        fields = [field for pair in pairs for field in (pair[::-1], pair)]
    return [Fraction(int(field, 2), 2 ** len(field)) for field in fields]


def case(form, seed):
    rng, kind, count = np.random.default_rng(seed), form.split(".")[-1][:-2], int(form[-1])
    least, most = math.log2(steps(kind)[1]) - 3, min(math.log2(steps(kind)[-1]) + 0.3, 127.9)
    x = rng.choice([-1, 1], (32, count)) * 2 ** rng.uniform(least, most, (32, count))
    x.flat[rng.choice(x.size, len(EDGES), replace=False)] = EDGES
    x, random, expected = x.astype("f4"), rng.integers(0, 2**32, (32, 1)), []
    random[:4, 0] = 0, 0, 2**32 - 1, 2**32 - 1
    width = 4 if kind == "e2m1" else 32 // count
    for numbers, (word,) in zip(x.tolist(), random.tolist()):
        codes = [convert(y, kind, form, p) for y, p in zip(numbers, chances(kind, word))]
        expected.append([sum(code << width * n for n, code in enumerate(codes[::-1]))])
    sources = "i0, i1, i2" if count == 2 else "{i0, i1, i2, i3}, i4"
    ptx = f"cvt.rs.{form}.f32 o0, {sources}"
    if kind == "e2m1":
        ptx = f".reg .b16 four; {ptx.replace('o0', 'four')}; cvt.u32.u16 o0, four"
    return Case(ptx, np.hstack([x.view("u4"), random]), np.array(expected))


TRIALS = [[case(form, seed) for form in FORMS] for seed in range(4)]


def build(level):
    return assembled(kernel_text(TRIALS[0], "100a"), "100a", level)


def wrong(kernel):
    return [form for cases in TRIALS for form in mistakes(kernel, cases)]


@pytest.mark.parametrize("level", [pytest.param("sass", marks=pytest.mark.every_arch), "ptx"])
def test_each_form_agrees_with_exact_fractions(level):
    assert not wrong(build(level))


def test_each_form_recompiles_to_one_instruction():
    ptx = build("sass").ptx()
    assert len(re.findall(r"cvt\.rs", ptx)) == len(FORMS)
    assert not wrong(assembled(ptx, "100a"))
    assert build("sass").ptx("sm_103a").count("cvt.rs") == len(FORMS)


@pytest.mark.every_arch
def test_a_gpu_that_lacks_it_gets_integer_arithmetic():
    assert not wrong(assembled(build("sass").ptx("sm_100f"), "100f"))
