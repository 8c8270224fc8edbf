"""Finds the 64-bit values that machine code keeps as two words.

Wherever two words are used as one value, `join` looks for a 64-bit expression that equals them. It
follows dataflow, since ptxas schedules the halves far apart. Every rule is an identity, so a poor
choice of partners costs only readability.
"""

from __future__ import annotations

import itertools

from warplift.analysis.word_uses import Uses
from warplift.ir import ops
from warplift.ir.builder import IDENTITIES, Builder, Rules
from warplift.ir.core import ZERO, Function, Module, Value, const
from warplift.ir.identities import complement_of, is_const
from warplift.ir.op import Op
from warplift.ir.ops import CONST, IntCC
from warplift.ir.types import I32, I64
from warplift.passes.lift.wide import shapes
from warplift.passes.lift.wide.reuse import Joined, reuse_joined
from warplift.passes.lift.wide.shapes import is_sign_of, operands_of
from warplift.passes.lift.wide.signatures import join_signatures
from warplift.passes.rewrite import rewrite
from warplift.passes.simplify.cleanup import clean_up

_MAX_DEPTH = 48
_MAX_PERMUTED = 3
_BITWISE = (ops.AND, ops.OR, ops.XOR)
_FROM_MEMORY = (ops.LOAD, ops.EXTRACT, ops.READ)
_MAX_CALL_ROUNDS = 4  # each takes a pair one call further up or down
_CARRIES = Rules()


def join_words(module: Module) -> bool:
    changed, rounds, reused = module.functions, 0, []
    while changed:
        joined = {function: _Joiner(function).run() for function in changed}
        clean_up(module)
        reused = [reuse_joined(function, wholes) for function, wholes in joined.items()]
        rounds += 1
        changed = join_signatures(module) if rounds < _MAX_CALL_ROUNDS else []
    return any(reused)


def _carry_above(value: Value, threshold: int) -> Value | None:
    """The number of carries, if `value` is the extended predicate `carries > threshold`."""
    if value.op is not ops.ZEXT or (test := value.args[0]).op is not ops.ICMP:
        return None
    count, limit = test.args
    is_carry = count.op is ops.HIGH and count.args[0].op is ops.ADD_WIDE
    return count if is_carry and test.attr is IntCC.UGT and is_const(limit, threshold) else None


def _most_carries(count: Value) -> int:
    def upper_bound(term: Value) -> int:
        if term.op is ops.HIGH and term.args[0].op is ops.ADD_WIDE:
            return len(term.args[0].args) - 1
        if term.op is ops.ZEXT:
            return term.args[0].type.mask
        return term.imm if term.op is CONST else I32.mask

    return sum(map(upper_bound, count.args[0].args)) >> 32


@_CARRIES.on(ops.ZEXT)
def _one_carry(_: Builder, value: Value) -> Value | None:
    for threshold in (0, 1) if value.type is I32 else ():
        if (count := _carry_above(value, threshold)) and _most_carries(count) <= 1:
            return ZERO if threshold else count
    return None


@_CARRIES.on(ops.ADD)
def _two_carries(_: Builder, value: Value) -> Value | None:
    for first, second in (value.args, value.args[::-1]):
        count = _carry_above(first, 0)
        if count and count is _carry_above(second, 1) and _most_carries(count) <= 2:
            return count
    return None


@_CARRIES.on(ops.FSHL)
def _shifted_out_of_one_word(b: Builder, value: Value) -> Value | None:
    """The high word of an extended word that is scaled. LEA.HI spells a plain sign this way too."""
    high, low, count = value.args
    if count.op is not CONST or not 0 < count.imm < 32:
        return None
    if high is ZERO:
        return b.lshr(low, 32 - count.imm)
    return b.ashr(low, 32 - count.imm) if is_sign_of(high, low) else None


class _Joiner:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.b = Builder(function.blocks[0])
        self.joined: Joined = {}
        self.words: dict[Value, tuple[Value, Value]] = {}
        self.unfilled: list[tuple[Value, Value, Value]] = []
        self.depth = 0
        self.uses = Uses(function)

    def run(self) -> Joined:
        rules = Rules({ops.PACK: (self.on_pack,), ops.ICMP_CHAIN: (self.on_comparison,)})
        b = self.b = rewrite(self.function, IDENTITIES.then(_CARRIES).then(rules))
        while self.unfilled:
            phi, low, high = self.unfilled.pop()
            assert phi.block is not None
            args = []
            for b.block, pair in zip(phi.block.preds, zip(low.args, high.args)):
                end = b.block.body.pop()
                b.location = end.location
                args.append(self.join(*pair))
                b.block.body.append(end)
            phi.args = args
        self.function.resolve_operands()
        del self.b  # its rules lead back here, and the cycle would keep every replaced value
        return self.joined

    def on_pack(self, b: Builder, value: Value) -> Value | None:
        self.b = b
        # A pair that is only stored may as well be two neighbouring words.
        if self.depth or not (value in self.uses.whole or self.is_one_value(value)):
            return None
        return self.join(*value.args)

    def on_comparison(self, b: Builder, value: Value) -> Value | None:
        self.b, order = b, value.attr_as(IntCC)
        x_high, y_high, tie = value.args
        if tie.op is not ops.ICMP or tie.args[0].type is not I32:
            return None
        (x, y), below = operands_of(tie), tie.attr_as(IntCC)
        if order.is_equality:
            if below is not order:
                return None
            straight = self.affinity(x, x_high) + self.affinity(y, y_high)
            if self.affinity(y, x_high) + self.affinity(x, y_high) > straight:
                x, y = y, x
        elif not below.is_signed and not below.is_equality:
            # The low words may be compared the other way round, and they alone can find equality.
            if below.is_less != order.is_less:
                x, y, below = y, x, below.swapped
            order = IntCC.of(below.relation, order.is_signed)
        else:
            return None
        return b.icmp(order, self.join(x, x_high), self.join(y, y_high))

    # Which words go together

    def affinity(self, low: Value, high: Value, depth: int = 3) -> int:
        """From 0 (nothing relates them) to 4 (they are plainly the words of one value)."""
        if low.op is ops.TRUNC and shapes.terms_beside(high, low.args[0]) is not None:
            return 4
        if (low, high) in self.joined or is_sign_of(high, low) or self.shift_of(low, high):
            return 4
        if shapes.is_variable_shift(low, high) or shapes.as_rotation(low, high):
            return 4
        if high.op is CONST:
            return 3 if low.op is CONST else int(high is ZERO or complement_of(low) is not None)
        if pairs := self.alternatives(low, high):
            return max(2, *(self.affinity(*pair, depth - 1) for pair in pairs[:3])) if depth else 2
        if low.op is high.op and low.op in _BITWISE and depth:
            return self.affinity(low.args[0].resolved(), high.args[0].resolved(), depth - 1)
        return 0

    def alternatives(self, low: Value, high: Value) -> list[tuple[Value, Value]]:
        """The pairs that twin phis or twin selects choose among."""
        if low.op is ops.PHI and high.op is ops.PHI and low.block is high.block and low is not high:
            return list(zip(operands_of(low), operands_of(high)))
        if low.op is ops.SELECT and high.op is ops.SELECT and low.args[0] is high.args[0]:
            return list(zip(operands_of(low)[1:], operands_of(high)[1:]))
        return []

    def is_one_value(self, pack: Value) -> bool:
        """Whether, on some path, the words are those of one value.

        Words that were loaded together may be two floats, unless nothing ever takes one alone.
        """
        pairs, copied, floats = [tuple(pack.args)], False, False
        for low, high in pairs:
            if more := self.alternatives(low, high):
                pairs += [pair for pair in more if pair not in pairs and len(pairs) < 64]
            elif self.affinity(low, high, 1) == 4:
                whole = low.args[0] if low.op is ops.TRUNC and high.op is ops.HIGH else low
                if whole.op not in _FROM_MEMORY or whole in self.uses.whole or whole in self.words:
                    return True
                copied = True
            else:
                floats |= ops.BITCAST in (low.op, high.op)
        if len(pairs) == 1 and not floats and pack.args[1] is ZERO:
            return True
        return copied and not floats and pack in self.uses.copied

    def shift_of(self, low: Value, high: Value) -> tuple[Op, Value, Value | None, int] | None:
        """The op, words and count of the constant shift that gives this pair; None is a sign."""
        if scaled := shapes.as_scaled(low):
            x, count = scaled
            funnel = shapes.as_funnel(high)
            if funnel and funnel[0] is x and funnel[2] == count:
                return ops.SHL, x, funnel[1], count
            spills = high.op in (ops.LSHR, ops.ASHR) and is_const(high.args[1], 32 - count)
            if spills and high.args[0].resolved() is x and 0 < count < 32:
                return ops.SHL, x, ZERO if high.op is ops.LSHR else None, count
        if (funnel := shapes.as_funnel(low)) and high.op in (ops.LSHR, ops.ASHR):
            x, top, count = funnel
            if high.args[0].resolved() is top and is_const(high.args[1], 32 - count):
                return high.op, x, top, 32 - count
        return None

    # Building the 64-bit value

    def join(self, low: Value, high: Value) -> Value:
        low, high, b = low.resolved(), high.resolved(), self.b
        whole = self.joined.get((low, high))
        if whole is not None and (whole.block is None or whole.block.dominates(b.block)):
            return whole
        self.depth += 1
        user, b.location = b.location, high.location or b.location
        whole = self.search(low, high) if self.depth < _MAX_DEPTH else None
        whole = whole or b.pack(low, high)
        b.location = user
        self.depth -= 1
        if whole.op is not ops.PACK:
            self.joined[low, high] = whole
        self.words.setdefault(whole, (low, high))
        return whole

    def search(self, low: Value, high: Value) -> Value | None:
        b = self.b
        if low.op is ops.TRUNC and (terms := shapes.terms_beside(high, low.args[0])) is not None:
            whole = low.args[0]
            if whole.op is not ops.ADD_WIDE:
                return self.adjust(whole, terms)
            # A negation that was taken out of a difference is in no block yet.
            return self.add(whole, [b.place(t) if t.args and not t.block else t for t in terms])
        if high is ZERO or is_sign_of(high, low):
            return b.resize(low, I64, signed=high is not ZERO)
        if shift := self.shift_of(low, high):
            op, x, top, count = shift
            return b.shift(op, self.join(x, top) if top else b.resize(x, I64, True), count)
        if rotation := shapes.as_rotation(low, high):
            whole, count = self.join(*rotation[:2]), rotation[2]
            return b.or_(b.shl(whole, count), b.lshr(whole, 64 - count))
        if pairs := self.alternatives(low, high):
            if low.op is ops.PHI:
                in_flight = low in self.uses.in_flight or high in self.uses.in_flight
                return None if in_flight else self.join_phis(low, high)
            return b.select(low.args[0].resolved(), *(self.join(*pair) for pair in pairs))
        if low.op is CONST and high.op is ops.SELECT:  # as between 1.0 and 0.0
            test, *arms = operands_of(high)
            if all(arm.op is CONST for arm in arms):
                return b.select(test, *(b.pack(low, arm) for arm in arms))
        return self.completed(low, high) or self.bitwise(low, high)

    def join_phis(self, low: Value, high: Value) -> Value:
        block = low.block
        assert block is not None
        phi = block.add_phi(I64, (), low.location)
        self.unfilled.append((phi, low, high))
        for word, op in ((low, ops.TRUNC), (high, ops.HIGH)):
            block.phis.remove(word)
            word.forward = Value(op, I32, (phi,), None, word.location)
            word.forward.block = block
            block.body.insert(0, word.forward)
        return phi

    def add(self, wide: Value, highs: list[Value]) -> Value:
        """A carry chain: match each low term with its high one."""
        lows, b = operands_of(wide), self.b
        added = self.take_products(lows, highs)
        negated, number = [], 0
        for low, high in self.partners(lows, highs):
            inverse = complement_of(low)
            if low.op is CONST and high.op is CONST:
                number += high.imm << 32 | low.imm
            elif inverse and (complement_of(high) or is_const(high, -1)):
                negated.append(self.join(inverse, b.not_(high)))
                number -= 1  # ~x is -x - 1
            else:
                added.append(self.join(low, high))
        total = const(I64, 0 if added else number)
        for term in added:
            total = b.add(total, term)
        for term in negated:
            total = b.sub(total, term)
        return b.add(total, number) if added else total

    def partners(self, lows: list[Value], highs: list[Value]) -> list[tuple[Value, Value]]:
        """Matches low terms with high terms by affinity, padding the shorter list with zeros."""
        size = max(len(lows), len(highs))
        lows, highs = (words + [ZERO] * (size - len(words)) for words in (lows, highs))
        pairs = []
        while len(lows) > _MAX_PERMUTED:
            low, high = max(itertools.product(lows, highs), key=lambda pair: self.affinity(*pair))
            lows.remove(low)
            highs.remove(high)
            pairs.append((low, high))
        orders = dict.fromkeys(itertools.permutations(highs))
        best = max(orders, key=lambda order: sum(map(self.affinity, lows, order)))
        return [*pairs, *zip(lows, best)]

    def take_products(self, lows: list[Value], highs: list[Value]) -> list[Value]:
        """Remove the products whose cross terms are among the high terms of a longer sum."""
        products = []
        for low in [low for low in lows if low.op is ops.TRUNC]:
            top = next((h for h in highs if h.op is ops.HIGH and h.args[0] is low.args[0]), None)
            if top and len(highs) > len(lows):
                others = highs.copy()
                others.remove(top)
                rest = shapes.leaves_of(others)
                count, product = len(rest), self.multiply(low.args[0], rest)
                if product and len(rest) < count:
                    lows.remove(low)
                    highs[:] = rest
                    products.append(product)
        return products

    def adjust(self, whole: Value, terms: list[Value]) -> Value | None:
        if not terms:
            return whole
        terms = shapes.leaves_of(terms)
        product = self.multiply(whole, terms)
        return None if terms else product

    def multiply(self, whole: Value, terms: list[Value]) -> Value | None:
        """A 64-bit product is the product of the low words, with cross terms in its high word.

        `whole` is that product, perhaps added to something. The cross terms leave `terms`.
        """
        b = self.b
        parts = operands_of(whole) if whole.op is ops.ADD else [whole]
        product = parts.pop(0 if parts[-1].op is CONST else -1)
        factors = [self.unsigned_word(x) for x in product.args] if product.op is ops.MUL else []
        if not (factors and (x := factors[0]) and (y := factors[1])):
            return None
        x_high, y_high = self.take_high(terms, x, y), self.take_high(terms, y, x)
        product = b.mul(self.join(x, x_high), self.join(y, y_high))
        return b.add(parts[0], product) if parts else product

    def unsigned_word(self, value: Value) -> Value | None:
        if value.op is CONST:
            return const(I32, value.imm) if value.imm <= I32.mask else None
        is_word = value.op is ops.ZEXT and value.args[0].type is I32
        return value.args[0].resolved() if is_word else None

    def take_high(self, terms: list[Value], low: Value, known: Value) -> Value:
        """Remove the multiple of `known` whose other factor goes best with `low`, and give that."""
        found = {term: other for term in terms if (other := shapes.other_factor(term, known))}
        if not found:
            return ZERO
        term = max(found, key=lambda term: self.affinity(low, found[term]))
        terms.remove(term)
        return found[term]

    def completed(self, low: Value, high: Value) -> Value | None:
        """The 64-bit op that gives one word, if the other is that op on its operands' words."""
        whole, word, side = (high, low, 0) if high.op is ops.HIGH else (low, high, 1)
        if whole.op is not ops.HIGH and whole.op is not ops.TRUNC:
            return None
        whole = whole.args[0]
        separable = (ops.LSHR, ops.ASHR) if side else (ops.SHL, ops.MUL)
        if word.op is not whole.op or word.op not in separable:
            return None
        for narrow, wide in zip(operands_of(word), operands_of(whole)):
            if wide.type is I64 and narrow is not self.words.get(wide, (None, None))[side]:
                wide = self.b.high(wide) if side else self.b.low(wide)
            if wide.type is I32 and wide is not narrow:
                return None
        return whole

    def bitwise(self, low: Value, high: Value) -> Value | None:
        op = low.op if low.op in _BITWISE else high.op
        if op not in _BITWISE:
            return None
        neutral = const(I32, -(op is ops.AND))
        (x, y), (x_high, y_high) = (
            operands_of(w) if w.op is op else (w, neutral) for w in (low, high)
        )
        straight = self.affinity(x, x_high), self.affinity(y, y_high)
        crossed = self.affinity(x, y_high), self.affinity(y, x_high)
        if sum(crossed) > sum(straight):
            x_high, y_high, straight = y_high, x_high, crossed
        if min(straight) < 1 or sum(straight) < 5:
            return None
        return self.b.binary(op, self.join(x, x_high), self.join(y, y_high))
