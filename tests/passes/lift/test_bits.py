"""Arithmetic on decision diagrams, against Python's on every pair of small numbers."""

from itertools import product

import pytest

from warplift.ir.core import signed
from warplift.passes.lift.proofs.bits import Bits, TooHard, constant

WIDTH = 4


def test_each_operation_holds_for_just_the_inputs_that_python_says():
    bits = Bits()
    x, y = (bits.variable(n, WIDTH) for n in range(2))
    words = bits.add(x, y), bits.subtract(x, y), bits.add_multiple(x, y, -6)
    tests = bits.equal(x, y), bits.less(x, y, signed=False), bits.less(x, y, signed=True)
    for a, b in product(range(1 << WIDTH), repeat=2):
        given = bits.equal(x + y, constant(a, WIDTH) + constant(b, WIDTH))
        for word, number in zip(words, (a + b, a - b, a - 6 * b)):
            assert bits.implies(given, bits.equal(word, constant(number, WIDTH)))
        outcomes = [bits.implies(given, test) for test in tests]
        assert outcomes == [a == b, a < b, signed(a, WIDTH) < signed(b, WIDTH)]


def test_it_gives_up_on_a_function_that_has_no_small_diagram():
    bits = Bits()
    x = bits.variable(0, 64)
    with pytest.raises(TooHard):
        bits.equal(x, x[::-1])
