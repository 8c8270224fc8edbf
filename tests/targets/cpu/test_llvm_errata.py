"""Code that LLVM is known to compile wrongly for x86, and random code of the same sort."""

import itertools

import pytest

from tests.support.hosts import compile_for, runnable_hosts
from tests.support.narrow_expressions import Program

pytestmark = pytest.mark.usefixtures("each_tier")


@pytest.fixture(autouse=True, params=runnable_hosts(), ids=lambda host: host.name)
def _each_host(request, monkeypatch):
    compile_for(monkeypatch, request.param)


@pytest.mark.parametrize("bits", [32, 64])
def test_upper_parts_of_narrow_products(bits):
    program = Program()
    counts = [count for count in (16, 17, 31, 32, 48, 63) if count < bits]
    for sign, size, count in itertools.product("su", (8, 16), counts):
        x, y = (program.input(row, sign, size, bits) for row in range(2))
        product = program.binary("mul.lo", sign, x, y)
        program.store(program.shift("shr", sign, product, count), size)
    assert not program.failures()


def test_products_and_shifts_that_only_the_optimiser_makes():
    p = Program()
    x, y = (p.input(row, "s", 16, 64) for row in range(2))
    tripled = p.binary("add", "s", p.shift("shl", "s", x, 1), x)
    p.store(p.shift("shr", "u", tripled, 20), 16)
    product, zero = p.binary("mul.lo", "s", x, y), p.constant(64, 0)
    p.store(p.if_less("s", product, zero, p.constant(16, 1), p.constant(16, 0)), 16)
    assert not p.failures()


def test_random_narrow_expressions():
    """bench/fuzz_narrow.py runs many more."""
    program = Program()
    program.add_random(40)
    assert not program.failures()
