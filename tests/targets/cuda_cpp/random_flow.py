"""Random control flow and integer arithmetic, as PTX and as Python that computes the same.

Any block may jump to any other, so the graphs are often irreducible. Backward jumps burn fuel.
"""

import operator
import random
from collections.abc import Callable
from typing import NamedTuple

WORDS, LONGS, FUEL = 4, 2, 12
EDGES = [0, 1, 2, 7, 16, 255, 0x7FFF, 0xFFFF, 2**31 - 1, 2**31, 2**32 - 2, 2**32 - 1]
RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
REGISTERS = {32: [f"%r{n}" for n in range(WORDS)], 64: [f"%d{n}" for n in range(LONGS)]}


def signed(x, bits):
    return (x + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


class Line(NamedTuple):
    ptx: str
    run: Callable  # on the registers; a jump gives its label


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def operand(self, bits):
        if self.random.random() < 0.3:
            return str(self.random.choice([*EDGES, 2**bits - 1, 2 ** (bits - 1)]))
        return self.random.choice(REGISTERS[bits])

    def arithmetic(self):
        pick = self.random.choice
        n = pick([32, 32, 64])
        x, y, count, divisor = pick(REGISTERS[n]), self.operand(n), pick(range(n)), pick([2, 3, 7])
        word, long, narrow = pick(REGISTERS[32]), pick(REGISTERS[64]), pick([8, 16])
        other = pick(REGISTERS[32])
        forms = {
            f"add.s{n} @, {x}, {y}": lambda r: r[x] + r[y],
            f"sub.s{n} @, {y}, {x}": lambda r: r[y] - r[x],
            f"mul.lo.s{n} @, {x}, {y}": lambda r: r[x] * r[y],
            f"neg.s{n} @, {x}": lambda r: -r[x],
            f"not.b{n} @, {x}": lambda r: ~r[x],
            f"and.b{n} @, {x}, {y}": lambda r: r[x] & r[y],
            f"or.b{n} @, {x}, {y}": lambda r: r[x] | r[y],
            f"xor.b{n} @, {x}, {y}": lambda r: r[x] ^ r[y],
            f"shl.b{n} @, {x}, {count}": lambda r: r[x] << count,
            f"shr.u{n} @, {x}, {count}": lambda r: r[x] >> count,
            f"shr.s{n} @, {x}, {count}": lambda r: signed(r[x], n) >> count,
            f"div.u{n} @, {x}, {divisor}": lambda r: r[x] // divisor,
            f"rem.s{n} @, {x}, {divisor}": lambda r: _remainder(signed(r[x], n), divisor),
            f"mov.b{n} @, {y}": lambda r: r[y],
            f"cvt.s{n}.s{narrow} @, {word}": lambda r: signed(r[word], narrow),
            f"cvt.u{n}.u{narrow} @, {word}": lambda r: r[word] % 2**narrow,
        }
        if n == 32:
            forms[f"cvt.u32.u64 @, {long}"] = lambda r: r[long]
        else:
            forms[f"cvt.s64.s32 @, {word}"] = lambda r: signed(r[word], 32)
            forms[f"mul.wide.u32 @, {word}, {other}"] = lambda r: r[word] * r[other]
        (text, compute), target = pick(list(forms.items())), pick(REGISTERS[n])
        return Line(text.replace("@", target), lambda r: r.update({target: compute(r) % 2**n}))

    def test(self):
        n, relation = self.random.choice([32, 32, 64]), self.random.choice(list(RELATIONS))
        x, y, kind = self.random.choice(REGISTERS[n]), self.operand(n), self.random.choice("su")

        def run(r):
            sides = (signed(r[each], n) if kind == "s" else r[each] for each in (x, y))
            r["%p"] = RELATIONS[relation](*sides)

        return Line(f"setp.{relation}.{kind}{n} %p, {x}, {y}", run)

    def statement(self):
        line, chance = self.arithmetic(), self.random.random()
        if chance < 0.15:
            return [self.test(), Line(f"@%p {line.ptx}", lambda r: r["%p"] and line.run(r))]
        slot, word = self.random.randrange(WORDS), self.random.choice(REGISTERS[32])
        if chance < 0.25:
            store = f"st.global.u32 [%a+{4 * slot}], {word}"
            return [Line(store, lambda r: r.update({slot: r[word]}))]
        if chance < 0.35:
            load = f"ld.global.u32 {word}, [%a+{4 * slot}]"
            return [Line(load, lambda r: r.update({word: r[slot]}))]
        return [line]

    def block(self, number, count):
        lines = [x for _ in range(self.random.choice([0, 0, 1, 2, 4])) for x in self.statement()]
        ahead = [self.random.randint(number + 1, min(number + 4, count)) for _ in range(3)]
        chance, back = self.random.random(), self.random.randint(max(number - 4, 0), number)
        if chance < 0.2:
            burn = Line("sub.s32 %f, %f, 1", lambda r: r.update({"%f": r["%f"] - 1}))
            left = Line("setp.gt.s32 %p, %f, 0", lambda r: r.update({"%p": r["%f"] > 0}))
            return [*lines, burn, left, _branch(back)]
        if chance < 0.3:
            word, targets = self.random.choice(REGISTERS[32]), ", ".join(f"B{n}" for n in ahead)
            text = (
                f"T{number}: .branchtargets {targets}; rem.u32 %t, {word}, 3; brx.idx %t, T{number}"
            )
            return [*lines, Line(text, lambda r: ahead[r[word] % 3])]
        if chance < 0.4:
            return [*lines, Line(f"bra B{ahead[0]}", lambda r: ahead[0])]
        return [*lines, self.test(), _branch(ahead[0])]


def _remainder(x, y):
    return abs(x) % y * (1 if x > 0 else -1)


def _branch(target):
    return Line(f"@%p bra B{target}", lambda r: target if r["%p"] else None)


class Registers(dict):
    def __missing__(self, literal):
        return int(literal)


class Program:
    """It works on 8 words of memory, then its words, and then its long words."""

    def __init__(self, seed, blocks):
        generator, self.name = Generator(seed), f"flow{seed}"
        self.blocks = [generator.block(number, blocks) for number in range(blocks)]

    def ptx(self):
        places = {x: (32, 32 + 4 * n) for n, x in enumerate(REGISTERS[32])}
        places |= {x: (64, 32 + 4 * WORDS + 8 * n) for n, x in enumerate(REGISTERS[64])}
        lines = [
            f".visible .entry {self.name}(.param .u64 memory) {{",
            f".reg .pred %p; .reg .b32 %r<{WORDS}>, %f, %t; .reg .b64 %d<{LONGS}>, %a;",
            f"ld.param.u64 %a, [memory]; cvta.to.global.u64 %a, %a; mov.b32 %f, {FUEL};",
            *(f"ld.global.u{bits} {x}, [%a+{at}];" for x, (bits, at) in places.items()),
        ]
        for number, block in enumerate([*self.blocks, []]):
            lines += [f"B{number}:", *(line.ptx + ";" for line in block)]
        lines += [f"st.global.u{bits} [%a+{at}], {x};" for x, (bits, at) in places.items()]
        return "\n".join([*lines, "ret; }", ""])

    def run(self, words):
        """The words afterwards."""
        r = Registers({"%f": FUEL, **dict(enumerate(words[:8]))})
        r.update(zip(REGISTERS[32], words[8:]))
        pairs = words[8 + WORDS :]
        r.update({x: pairs[2 * n] | pairs[2 * n + 1] << 32 for n, x in enumerate(REGISTERS[64])})
        number = 0
        while number < len(self.blocks):
            jumps = [line.run(r) for line in self.blocks[number]]
            number = jumps[-1] if type(jumps[-1]) is int else number + 1
        halves = [half for x in REGISTERS[64] for half in (r[x] % 2**32, r[x] >> 32)]
        return [*(r[n] for n in range(8)), *(r[x] for x in REGISTERS[32]), *halves]
