"""Finds what may be the iterations of a loop: periodic writes, recurrences and long sums."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import reduce
from math import inf

from warplift.analysis.aliasing import is_ordinary_load
from warplift.ir import ops
from warplift.ir.types import VOID
from warplift.passes.rolling.alignment import Seed, Shapes, addends
from warplift.passes.rolling.terms import Term, Terms, below, is_polynomial
from warplift.passes.rolling.traces import ROLLABLE, base_of

FEWEST = 3  # iterations
_LONGEST_PERIOD = 16
_LONGEST_CHAIN = 1024
_STRIDES = (2, 3, 4, 5, 7, 8, 16)  # of an inner loop, or of a vector


def find_seeds(terms: Terms, shapes: Shapes, order: dict[Term, int]) -> list[list[list[Seed]]]:
    """Groups of repetitions that are as long and lie together, each as its seeds. Longest first."""
    found = [*_periodic_writes(order), *([seed] for seed in _chains(order))]
    found += [[seed] for seed in _sums(terms, shapes, order)]

    def extent(seeds: list[Seed]) -> tuple[int, int]:
        places = [
            order.get(x) or order.get(x.args[0], 0) for seed in seeds for x in seed.row if x.args
        ]
        return min(places, default=0), max(places, default=0)

    groups: list[list[list[Seed]]] = []
    last: dict[int, tuple[list[list[Seed]], int]] = {}  # by length: the latest group and its end
    for seeds in sorted(found, key=extent):
        (start, end), count = extent(seeds), len(seeds[0].row)
        if count not in last or last[count][1] < start:
            groups.append([])
            last[count] = groups[-1], end
        last[count][0].append(seeds)
        last[count] = last[count][0], max(end, last[count][1])
    return sorted(groups, key=lambda group: -sum(len(x.row) for seeds in group for x in seeds))


def _best_period(signs: Sequence[Hashable], start: int) -> tuple[int, int]:
    """The period that covers the most from `start`, and how often it repeats."""
    best = 1, 1
    for period in range(1, min(_LONGEST_PERIOD, (len(signs) - start) // FEWEST) + 1):
        end = start + period
        while end < len(signs) and signs[end] == signs[end - period]:
            end += 1
        count = (end - start) // period
        if count >= FEWEST and count * period > best[0] * best[1]:
            best = period, count
    return best


def _periodic_writes(order: dict[Term, int]) -> Iterator[list[Seed]]:
    writes = [term for term in order if not term.op.pure and not is_ordinary_load(term)]
    signs = [
        (x.op, x.attr, base_of(x.args[0]) if x.op in ops.GUARDED else None)
        if x.op in ROLLABLE
        else x
        for x in writes
    ]
    start = 0
    while start < len(writes):
        period, count = _best_period(signs, start)
        if count >= FEWEST and _stores_otherwise(writes[start], writes[start + period]):
            count = period = 1  # it only sets things up, and would put the rest out of phase
        run = writes[start : start + period * count]
        if count >= FEWEST:
            yield [Seed(tuple(run[phase::period])) for phase in range(period)]
        start += len(run)


def _stores_otherwise(first: Term, second: Term) -> bool:
    return first.op is ops.STORE and is_ordinary_load(first.args[1]) != is_ordinary_load(
        second.args[1]
    )


class Spines:
    """Each term's deepest operand, which in a recurrence is what the iteration before left."""

    def __init__(self, roots: Sequence[Term], starts: Sequence[Term] | None = None) -> None:
        """With `starts`, only the ways down to those count."""
        height = dict.fromkeys(starts or (), 0)
        self.down: dict[Term, Term] = {}
        for term in below(roots):
            is_index = is_polynomial(term.type) and not term.data
            if starts is None and (is_index or not term.args or is_ordinary_load(term)):
                height[term] = 0
            elif reached := [arg for arg in term.args if arg in height]:
                self.down[term] = max(reached, key=height.__getitem__)
                height[term] = height[self.down[term]] + 1

    def from_(self, term: Term, most: float = inf) -> list[Term]:
        spine: list[Term] = []
        while term in self.down and len(spine) < most:
            spine.append(term)
            term = self.down[term]
        return spine


def _chains(order: dict[Term, int]) -> Iterator[Seed]:
    spines, covered = Spines(list(order)), set[Term]()
    for term in reversed(order):
        if term in covered or term.type is VOID:
            continue
        near = spines.from_(term, 2 * _LONGEST_PERIOD + 1)
        if sum(x.op is term.op for x in near) < FEWEST:
            continue
        for most in (FEWEST * _LONGEST_PERIOD, _LONGEST_CHAIN):
            spine = spines.from_(term, most)
            period, count = _best_period([(x.op, x.type, x.attr) for x in spine], 0)
            if count < FEWEST:
                break
        else:
            covered.update(spine[: period * count])
            yield Seed(tuple(spine[: period * count : period][::-1]))


def _sums(terms: Terms, shapes: Shapes, order: dict[Term, int]) -> Iterator[Seed]:
    covered = set[Term]()
    for total in reversed(order):
        if total.data and total.type.kind == "int" and len(total.parts or ()) > FEWEST:
            if covered.issuperset(atom for atom in total.args if atom.data):
                continue
            covered.update(total.args)
            by_length = defaultdict(list)
            for group in addends(terms, shapes, total):
                by_length[len(group)].append(group)
            if max(by_length, default=0) >= FEWEST:
                yield sum_seed(terms, total, by_length[max(by_length)], max(by_length))


def sum_seed(terms: Terms, total: Term, groups: list[list[Term]], count: int) -> Seed:
    """Each iteration adds an equal share of each group."""
    shares = [
        [
            x
            for group in groups
            for x in group[n * len(group) // count : (n + 1) * len(group) // count]
        ]
        for n in range(count)
    ]
    row = tuple(reduce(terms.add, share) for share in shares)
    return Seed(row, reduce(terms.difference, row, total))


def variations(
    terms: Terms, seeds: list[Seed], aligns: Callable[[list[Seed]], object]
) -> Iterator[list[Seed]]:
    """The seeds, then longer iterations, and then the most of them at or near the end."""
    count = len(seeds[0].row)
    yield seeds
    for stride in _STRIDES:
        if count % stride == 0 and count // stride >= FEWEST:
            yield [part for seed in seeds for part in _strided(terms, seed, stride)]
    for end in (count,) if any(seed.start for seed in seeds) else (count, count - 1):
        fits, fails = FEWEST - 1, end + (end < count)
        while fails - fits > 1:  # the fewest first, which most that look periodic fail
            length = FEWEST if fits < FEWEST else (fits + fails) // 2
            if aligns([_slice(terms, seed, end - length, end) for seed in seeds]):
                fits = length
            else:
                fails = length
        if fits >= FEWEST:
            yield [_slice(terms, seed, end - fits, end) for seed in seeds]


def _strided(terms: Terms, seed: Seed, stride: int) -> list[Seed]:
    row = seed.row
    if seed.start:
        shares = (reduce(terms.add, row[n : n + stride]) for n in range(0, len(row), stride))
        return [Seed(tuple(shares), seed.start)]
    return [
        Seed(row[phase::stride])
        for phase in range(stride)
        if not row[0].op.pure or phase == stride - 1
    ]


def _slice(terms: Terms, seed: Seed, start: int, end: int) -> Seed:
    return Seed(seed.row[start:end], seed.start and reduce(terms.add, seed.row[:start], seed.start))
