"""Random predicated code does the same once its guards are branches."""

import random

from tests.support.interpreter import effects
from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.copy import copy_module
from warplift.ir.core import TRUE, Function, Module, const
from warplift.ir.ops import IntCC
from warplift.ir.text import parse
from warplift.ir.types import GLOBAL, I32, SHARED
from warplift.ir.verify import verify
from warplift.passes.legalize.guards import expand_guards


def predicated_code(rng):
    """Two blocks of accesses to a few words, under a few tests and their combinations."""
    function = Function("f", results=[I32] * 3)
    pointers = [function.add_argument(type) for type in (GLOBAL, SHARED)]
    words = [function.add_argument(I32) for _ in range(3)]
    b, tests = Builder(function.add_block()), []

    def word():
        return rng.choice(words[-5:])

    def test():
        if not tests or rng.random() < 0.1:
            tests.append(b.icmp(IntCC.SLT, word(), const(I32, 5)))
        x, kind = rng.choice(tests[-4:]), rng.random()
        if kind < 0.2:
            tests.append(b.binary(rng.choice((ops.AND, ops.OR)), x, rng.choice(tests)))
            return tests[-1]
        if kind < 0.4:
            return b.icmp(x.attr.negated, *x.args) if x.op is ops.ICMP else b.not_(x)
        return x

    for step in range(40):
        address, kind = b.offset(rng.choice(pointers), rng.randrange(3), I32), rng.random()
        guard = test() if rng.random() < 0.9 else TRUE
        if kind < 0.3:
            loaded = b.load(I32, address, guard)
            words.append(b.select(guard, b.add(loaded, word()), word()) if kind < 0.2 else loaded)
        elif kind < 0.55:
            b.store(address, word(), guard)
        else:
            words.append(b.select(guard, word(), word()) if kind < 0.75 else b.mul(word(), word()))
        if step == 30:
            b.jump(after := function.add_block())
            b.block = after
    b.end(ops.RETURN, *rng.sample(words, 3))
    return Module([function])


def by_space(module, seed):
    stores, results = effects(module, seed)
    return sorted(stores, key=lambda store: store[0][0]), results


def test_random_code_does_the_same():
    for number in range(30):
        original = predicated_code(random.Random(number))
        expand_guards((module := copy_module(original)).kernel)
        verify(module)
        assert all(v.args[-1] is TRUE for v in module.kernel.values() if v.op in ops.GUARDED)
        for seed in range(6):
            assert by_space(module, seed) == by_space(original, seed), (number, seed)


def test_volatile_accesses_under_opposite_guards_keep_their_order():
    kernel = parse("""kernel @"f"(%s: ptr.shared, %c: i1) i32 {
entry:
  %d = xor i1 %c, i1 1
  store [block volatile] %s, i32 1, %c
  %x = load i32 [block volatile] %s, %d
  return %x
}""").kernel
    expand_guards(kernel)
    store, load = (v.block for v in kernel.values() if v.op in ops.GUARDED)
    assert store.succs == load.preds
