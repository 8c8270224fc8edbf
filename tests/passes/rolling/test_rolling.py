"""Compiled loops roll up into the loops of their source, and still do the same."""

from functools import cache
from pathlib import Path

import pytest

import warplift
from tests.passes.rolling.random_loops import kernel_source
from tests.passes.rolling.threads import arguments, assert_same
from tests.support.toolchain import ARCHITECTURES, cubin
from warplift.analysis.loops import find_loops
from warplift.ir import ops
from warplift.ir.copy import copy_module
from warplift.ir.text import parse
from warplift.ir.verify import verify
from warplift.passes.rolling.repeats import roll_repeats
from warplift.passes.rolling.unrolled import roll_loops
from warplift.passes.simplify.cleanup import clean_up

SOURCE = Path(__file__).with_name("loops.cu").read_text()
GREATEST, LEAST = 2**31 - 1, -(2**31)
# The loops and the loads of each kernel's source.
SHAPES = {
    "integer_sum": (1, 1), "shifted_copy": (1, 1), "nearest": (1, 1), "between": (1, 1),
    "inclusive": (1, 1), "branches": (1, 2), "tree": (1, 4), "ladder": (1, 1), "taps": (2, 2),
    "tile": (1, 3), "wavefront": (1, 7), "loads_first": (0, 6),
}  # fmt: skip
ARCHES = [pytest.param(a, marks=[pytest.mark.every_arch] * (a != 90)) for a in ARCHITECTURES]


def rolled_copy(original):
    module = copy_module(original)
    for step in (roll_loops, roll_repeats):
        step(module.kernel)
        verify(module)
        clean_up(module)
    return module


@cache
def kernels(arch):
    return warplift.load(cubin(SOURCE, arch))


@cache
def both(name, arch):
    original = kernels(arch)[name]._lifted
    return original, rolled_copy(original)


@pytest.mark.parametrize("arch", ARCHES)
@pytest.mark.parametrize("name", SHAPES)
def test_a_kernel_gets_the_loops_of_its_source(name, arch):
    original, rolled = both(name, arch)
    loads = sum(value.op is ops.LOAD for value in rolled.kernel.values())
    assert (len(find_loops(rolled.kernel)), loads) == SHAPES[name]
    for seed, count in enumerate((LEAST, 0, 1, 6, 31)):
        assert_same(
            original, rolled, seed, [*arguments(original.kernel, seed)[:3], count, seed - 2]
        )


@pytest.mark.parametrize("arch", ARCHES)
@pytest.mark.parametrize("name", ["between", "inclusive"])
def test_bounds_at_the_ends_of_the_integers(name, arch):
    original, rolled = both(name, arch)
    ranges = [(GREATEST - n, GREATEST) for n in (0, 5, 21)] + [(LEAST, LEAST + 19), (9, LEAST)]
    for start, end in ranges:
        assert_same(original, rolled, 0, [*arguments(original.kernel, 0)[:3], end, start])


def test_a_range_that_ptxas_cuts_short_stays_as_short():
    original, rolled = both("between", 90)
    assert_same(original, rolled, 0, [*arguments(original.kernel, 0)[:3], GREATEST, -7])


@pytest.mark.parametrize("arch", ARCHES)
def test_copies_whose_indices_wrap_differently_are_not_merged(arch):
    """The unrolled copies step a pointer, where the remainder works out a 32-bit index."""
    original, rolled = both("column", arch)
    for count in (3, 7, 22):
        assert_same(original, rolled, 0, [*arguments(original.kernel, 0)[:3], count, 2**30 + 1])


TWICE = """kernel @"f"(%p: ptr.global, %n: i32) {{
entry:
  %count = and i32 %n, i32 {mask}
  %none = icmp i1 [eq] %count, i32 0
  branch %none -> end loop
loop: entry loop
  %i = phi i32 i32 0, %next
  %at = phi ptr.global %p, %on
  store [thread] %at, %i, i1 1
  %second = element ptr.global [i32] %at, i64 {second}
  %odd = add i32 %i, i32 1
  store [thread] %second, %odd, i1 1
  %on = element ptr.global [i32] %at, i64 2
  %next = add i32 %i, i32 2
  %more = icmp i1 [ult] %next, %count
  branch %more -> loop end
end: entry loop
  exit
}}"""


@pytest.mark.parametrize(("mask", "second", "stores"), [(30, 1, 1), (31, 1, 2), (30, 3, 2)])
def test_a_loop_of_two_copies_rolls_only_if_they_are_all_its_iterations(mask, second, stores):
    original = parse(TWICE.format(mask=mask, second=second))
    rolled = rolled_copy(original)
    assert sum(value.op is ops.STORE for value in rolled.kernel.values()) == stores
    for count in range(6):
        assert_same(original, rolled, 0, [64, count])


def test_what_the_last_trip_began_with_is_not_taken_for_what_it_left():
    original = parse("""kernel @"f"(%p: ptr.global, %n: i32) {
entry:
  %low = and i32 %n, i32 7
  %count = add i32 %low, i32 1
  jump -> loop
loop: entry loop
  %left = phi i32 %count, %fewer
  %at = phi ptr.global %p, %on
  %x = phi i32 %n, %squared
  %before = xor i32 %x, i32 5
  store [thread] %at, %before, i1 1
  %squared = mul i32 %x, %x
  %on = element ptr.global [i32] %at, i64 1
  %fewer = add i32 %left, i32 0xffffffff
  %more = icmp i1 [ne] %fewer, i32 0
  branch %more -> loop end
end: loop
  store [thread] %on, %before, i1 1
  exit
}""")
    assert_same(original, rolled_copy(original), 0, [64, 3])


@pytest.mark.every_arch
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_random_loops_do_the_same(arch):
    source = "".join(kernel_source(arch * 100 + n) for n in range(24))
    for kernel in warplift.load(cubin(source, arch)).kernels:
        original = kernel._lifted
        rolled = rolled_copy(original)
        for seed, count in enumerate((-3, 1, 2, 7, 21, 37)):
            pointers = arguments(original.kernel, seed)[:3]
            assert_same(original, rolled, seed, [*pointers, count, seed - 2])
